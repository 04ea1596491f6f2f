"""Another table, read with the parent's column kinds and scales."""

from collections.abc import Iterable
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa

from coreset.features.embedder import nested_kind, vector_width
from coreset.features.space import Block, FeatureSpace
from coreset.features.table_sample import TableSample
from coreset.features.type_inference import RICH_KINDS, Column
from coreset.io.table import Table
from coreset.io.value_formats import COMPACT_DATE, SUFFIXED, ValueFormat, unparsed_values

SAMPLED_ROWS = 4_096
_UNNEEDED = ("by request", "in --features")


@dataclass(frozen=True)
class Alignment:
    space: FeatureSpace  # the parent's, with the other table's spellings
    sources: dict[str, str]  # for each of the parent's columns that can be read, its name in the other table
    missing: list[str]  # the parent's columns that the other lacks
    retyped: list[str]  # those that hold another kind of thing there
    extra: list[str]  # the other's columns that the parent lacks


def match_names(names: Iterable[str], others: Iterable[str]) -> dict[str, str]:
    """Pair names that are equal, then those that differ only in letter case or surrounding spaces."""
    names, free = list(names), dict.fromkeys(others)
    folded = {other.strip().casefold(): other for other in free.keys() - set(names)}
    found = {name: name if name in free else folded.pop(name.strip().casefold(), None) for name in names}
    return {name: other for name, other in found.items() if other is not None}


def align(space: FeatureSpace, table: Table) -> Alignment:
    names = match_names(space.names, table.schema.names)
    return align_sample(space, TableSample(table, list(names.values()), SAMPLED_ROWS))


def align_sample(space: FeatureSpace, sample: TableSample) -> Alignment:
    """`sample` has each of the space's columns that its table has."""
    names = sample.table.schema.names
    pairs = match_names(space.by_name, names)
    sources = {name: pairs[name] for name in space.names if name in pairs}
    read = {name: with_format_of(space.by_name[name], sample, source) for name, source in sources.items()}
    read |= {block.name: None for block in space.blocks if read.get(block.name) and _is_resized(block, sample, sources)}
    paired = set(pairs.values())
    return Alignment(
        space=replace(space, columns=[read.get(column.name) or column for column in space.columns]),
        sources={name: source for name, source in sources.items() if read[name]},
        missing=[
            column.name for column in space.columns if column.name not in pairs and column.reason not in _UNNEEDED
        ],
        retyped=[name for name, column in read.items() if column is None],
        extra=[name for name in names if name not in paired],
    )


def _is_resized(block: Block, sample: TableSample, sources: dict[str, str]) -> bool:
    """Whether a column of vectors has another length than the parent's."""
    cells = sample.cells[sources[block.name]]
    if not block.embedder or block.embedder.kind != "vector" or pa.types.is_map(cells.type):
        return False
    return vector_width(cells) != block.embedder.width


def with_format_of(column: Column, sample: TableSample, source: str) -> Column | None:
    """The parent's column as the other table spells it, or None if it holds another kind of thing."""
    cells = sample.cells[source]
    is_nested = pa.types.is_nested(cells.type)
    if column.kind in RICH_KINDS:
        return column if (column.kind == "vector") == (is_nested and nested_kind(cells) == "vector") else None
    if is_nested:
        return None
    ours = column.format
    theirs = _spelling_beside(ours, sample, source)
    if theirs.value_type == ours.value_type:
        return replace(column, format=theirs)
    takes_any_value = column.kind == "category" or ours.value_type in ("text", "boolean")
    if takes_any_value or (column.reason == "empty" and theirs.value_type != "text"):
        return column if ours.value_type == "text" else replace(column, format=theirs)
    if theirs.value_type != "text":
        return None
    readable = int((~np.isnan(sample.numbers(source, ours))).sum())
    return column if len(unparsed_values(cells, ours)) <= readable else None


def _spelling_beside(ours: ValueFormat, sample: TableSample, source: str) -> ValueFormat:
    """The parent's spelling settles what this table's values leave open, and alone says which number is missing."""
    table = sample.table
    found = sample.infer_format(source, table.decimal or ours.decimal, table.dates or ours.date_order)
    if ours.value_type == "number" and found.notation == COMPACT_DATE:
        found = ValueFormat("number")
    if ours.notation == SUFFIXED and found.value_type == "number":
        found = replace(found, notation=found.notation or SUFFIXED, unit=ours.unit or found.unit)
    return replace(found, sentinel=ours.sentinel)
