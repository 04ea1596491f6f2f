"""How the columns were read, in plain values."""

from typing import Any

from coreset.features.kinds import Column
from coreset.features.space import Strays
from coreset.tables.table import counted

_MOST_STRAY_NOTES = 5


def column_facts(columns: list[Column]) -> list[dict[str, Any]]:
    return [{"name": column.name, "kind": column.kind, "reason": column.reason or None} for column in columns]


def stray_notes(strays: Strays) -> list[str]:
    notes = [
        f'"{name}" has {counted(count, "stray word")}, such as "{word[:40]}", read as missing.'
        for name, (count, word) in strays.items()
    ]
    more = len(notes) - _MOST_STRAY_NOTES
    return [*notes[:_MOST_STRAY_NOTES], *([f"So have {counted(more, 'more column')}."] if more > 0 else [])]
