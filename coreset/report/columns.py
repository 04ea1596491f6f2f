"""How the columns were read and matched, in plain values."""

from collections.abc import Iterator
from typing import Any

from coreset.dataset.parts import Encoding
from coreset.divergence.divergence import histogram_distance, random_sample_distance
from coreset.errors import pluralize
from coreset.features.embedder import Embedder
from coreset.features.numeric import NumericAxis
from coreset.features.space import FeatureSpace, UnparsedValues
from coreset.features.table_sample import TableSample
from coreset.features.type_inference import Column
from coreset.io.value_formats import SUFFIXED
from coreset.model.reference import FrequencyVectors
from coreset.report.terminal import abbreviate_list, printable

_MOST_STRAY_NOTES = _WORST_COLUMNS = 5


def column_facts(columns: list[Column]) -> list[dict[str, Any]]:
    return [{"name": column.name, "kind": column.kind, "reason": column.reason or None} for column in columns]


def unparsed_notes(strays: UnparsedValues) -> list[str]:
    notes = [
        f'"{name}" has {pluralize(count, "stray word")}, such as "{word[:40]}", read as missing.'
        for name, (count, word) in strays.items()
    ]
    more = len(notes) - _MOST_STRAY_NOTES
    return [*notes[:_MOST_STRAY_NOTES], *([f"So have {pluralize(more, 'more column')}."] if more > 0 else [])]


def unit_notes(columns: list[Column]) -> list[str]:
    names = [f'"{column.name}"' for column in columns if column.format.notation == SUFFIXED and column.kind == "number"]
    return [f"Read as numbers, without their units or flags: {', '.join(names[:_MOST_STRAY_NOTES])}."] if names else []


def text_embedders(space: FeatureSpace) -> dict[str, Embedder]:
    return {block.name: block.embedder for block in space.blocks if block.embedder and block.embedder.kind == "text"}


def truncation_notes(encoding: Encoding) -> Iterator[str]:
    """How many texts were longer than a pretrained model reads. In a large table a sample shows it."""
    table = encoding.table
    for name, embedder in text_embedders(encoding.reference.space).items():
        if embedder.model is None or name not in encoding.sources:
            continue
        sample = TableSample(table, [encoding.sources[name]])
        if cut := embedder.count_truncated(sample.cells[0], table, encoding.means):
            about = "About " if len(sample.rows) < table.row_count else ""
            count = f"{about}{round(cut * table.row_count / len(sample.rows)):,} of the {table.row_count:,}"
            yield f'{count} texts in "{name}" were cut to fit the model, which read only their start.'


def worst_columns(
    space: FeatureSpace, wanted: FrequencyVectors, counts: FrequencyVectors, total: int
) -> list[dict[str, Any]]:
    """The matched columns with the largest gaps, each beside the gap of as many random rows out of `total`."""
    gaps = {ordered: histogram_distance(wanted.columns, counts.columns, ordered) for ordered in (False, True)}
    matched, worst = {column.name for column in space.matched}, dict[str, tuple[float, int, bool]]()
    for place, axis in enumerate(space.axes):
        own = float(gaps[isinstance(axis, NumericAxis)][place]), place, isinstance(axis, NumericAxis)
        if axis.name in matched:
            worst[axis.name] = max(worst.get(axis.name, own), own)
    ranked = sorted(worst.items(), key=lambda item: -item[1][0])[:_WORST_COLUMNS]
    return [
        {
            "name": name,
            "gap": own,
            "random": random_sample_distance(wanted.columns[place], round(counts.rows), total, ordered),
        }
        for name, (own, place, ordered) in ranked
    ]


def describe_columns(columns: list[dict[str, Any]]) -> list[str]:
    """How many columns of each kind are matched, and which are not."""
    kinds = [column["kind"] for column in columns if column["kind"] != "ignored"]
    left_out = [
        f"{printable(column['name'], 24)} ({column['reason']})" for column in columns if column["kind"] == "ignored"
    ]
    matched = ", ".join(f"{kinds.count(kind):,} {kind}" for kind in dict.fromkeys(kinds))
    return [f"matched: {matched or 'none'}", *([f"not matched: {abbreviate_list(left_out)}"] if left_out else [])]
