"""How the columns were read and matched, in plain values."""

from typing import Any

from coreset.divergence.gaps import gap, random_gap
from coreset.features.kinds import Column
from coreset.features.numbers import Numbers
from coreset.features.space import Space, Strays
from coreset.model.reference import Counts
from coreset.tables.table import counted
from coreset.tables.values.spelling import TAGGED

_MOST_STRAY_NOTES = _WORST_COLUMNS = 5


def column_facts(columns: list[Column]) -> list[dict[str, Any]]:
    return [{"name": column.name, "kind": column.kind, "reason": column.reason or None} for column in columns]


def stray_notes(strays: Strays) -> list[str]:
    notes = [
        f'"{name}" has {counted(count, "stray word")}, such as "{word[:40]}", read as missing.'
        for name, (count, word) in strays.items()
    ]
    more = len(notes) - _MOST_STRAY_NOTES
    return [*notes[:_MOST_STRAY_NOTES], *([f"So have {counted(more, 'more column')}."] if more > 0 else [])]


def tag_notes(columns: list[Column]) -> list[str]:
    names = [f'"{column.name}"' for column in columns if column.spelling.form == TAGGED and column.kind == "number"]
    return [f"Read as numbers, without their units or flags: {', '.join(names[:_MOST_STRAY_NOTES])}."] if names else []


def worst_columns(space: Space, wanted: Counts, counts: Counts, total: int) -> list[dict[str, Any]]:
    """The matched columns with the largest gaps, each beside the gap of as many random rows out of `total`."""
    gaps = {ordered: gap(wanted.columns, counts.columns, ordered) for ordered in (False, True)}
    matched, worst = {column.name for column in space.matched}, dict[str, tuple[float, int, bool]]()
    for place, axis in enumerate(space.axes):
        own = float(gaps[isinstance(axis, Numbers)][place]), place, isinstance(axis, Numbers)
        if axis.name in matched:
            worst[axis.name] = max(worst.get(axis.name, own), own)
    ranked = sorted(worst.items(), key=lambda item: -item[1][0])[:_WORST_COLUMNS]
    return [
        {"name": name, "gap": own, "random": random_gap(wanted.columns[place], round(counts.rows), total, ordered)}
        for name, (own, place, ordered) in ranked
    ]
