"""Align another table with a fitted feature space, so that it is read with the reference table's types and scales.

The other table may name its columns in another case, write its numbers, dates and booleans differently, lack some
columns, or hold another type of value in them.
"""

from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa

from coreset.features.columns import EMBEDDED_KINDS, Column, match_names
from coreset.features.space import FeatureSpace
from coreset.features.table_sample import TableSample
from coreset.features.type_inference import infer_nested_kind
from coreset.io.interop import ArrowArray
from coreset.io.table import Table
from coreset.io.value_formats import COMPACT_DATE, ONE_OR_ZERO, SUFFIXED, TRUE_OR_FALSE, ValueFormat, unparsed_values

ALIGNMENT_SAMPLE_ROWS = 4_096
_OPTIONAL_REASONS = ("by request", "in --features")  # A column that is ignored for these reasons may be absent.


@dataclass(frozen=True)
class Alignment:
    """How another table's columns correspond to those of the reference."""

    space: FeatureSpace  # The reference's space, with the other table's value formats.
    sources: dict[str, str]  # For each reference column that can be read, its name in the other table.
    missing: list[str]  # The reference columns that the other table lacks.
    retyped: list[str]  # The reference columns that hold another type of value in the other table.
    extra: list[str]  # The other table's columns that the reference lacks.


def align(space: FeatureSpace, table: Table) -> Alignment:
    """Align a table with the space, judging by a sample of its rows."""
    names = match_names(space.names, table.schema.names)
    return align_sample(space, TableSample(table, list(names.values()), ALIGNMENT_SAMPLE_ROWS))


def align_sample(space: FeatureSpace, sample: TableSample) -> Alignment:
    """Align the sample's table with the space. The sample must hold each column that the two have in common."""
    other_names = sample.table.schema.names
    pairs = match_names(space.by_name, other_names)
    not_binary = {axis.name for axis in space.numbers if len(axis.edges) > 2 or not 0 <= axis.centre <= 1}
    aligned, retyped = {}, []
    for name in space.names:
        if name not in pairs:
            continue
        column = align_column(space.by_name[name], sample, pairs[name])
        became_boolean = column and column.format.notation == TRUE_OR_FALSE and name in not_binary
        if column is None or became_boolean or _has_other_width(space, column, sample.cells[pairs[name]]):
            retyped.append(name)
        else:
            aligned[name] = column
    required = [column.name for column in space.columns if column.reason not in _OPTIONAL_REASONS]
    paired_names = set(pairs.values())
    return Alignment(
        space=replace(space, columns=[aligned.get(column.name, column) for column in space.columns]),
        sources={name: pairs[name] for name in aligned},
        missing=[name for name in required if name not in pairs],
        retyped=retyped,
        extra=[name for name in other_names if name not in paired_names],
    )


def _has_other_width(space: FeatureSpace, column: Column, cells: ArrowArray) -> bool:
    """Return whether the cells are dense vectors of another length than the reference column's."""
    if column.kind != "vector" or pa.types.is_map(cells.type):
        return False
    from coreset.features.vector import vector_width

    embedder = next(block.embedder for block in space.blocks if block.embedder and block.name == column.name)
    return vector_width(cells) != embedder.width


def align_column(column: Column, sample: TableSample, source: str) -> Column | None:
    """Return a reference column with the format of the sample's column `source`, or None if their types differ."""
    cells = sample.cells[source]
    is_nested = pa.types.is_nested(cells.type)
    if column.kind in EMBEDDED_KINDS:
        holds_vectors = is_nested and infer_nested_kind(cells) == "vector"
        return column if holds_vectors == (column.kind == "vector") else None
    if is_nested:
        return None

    other_format = _infer_format_like(column.format, sample, source)
    reference_type, other_type = column.format.value_type, other_format.value_type
    if other_type == reference_type:
        return replace(column, format=other_format)
    if reference_type == "text":
        return column
    accepts_any_value = column.kind == "category" or reference_type == "boolean"
    if accepts_any_value or (column.reason == "empty" and other_type != "text"):
        return replace(column, format=other_format)
    if other_type != "text":
        return None
    # What looks like text may be numbers or dates with many unparsed values among them.
    parsed_count = np.count_nonzero(~np.isnan(sample.numbers(source, column.format)))
    return column if len(unparsed_values(cells, column.format)) <= parsed_count else None


def _infer_format_like(reference: ValueFormat, sample: TableSample, source: str) -> ValueFormat:
    """Infer a column's format. The reference format settles what is ambiguous, and alone defines the sentinel."""
    table = sample.table
    inferred = sample.infer_format(source, table.decimal or reference.decimal, table.dates or reference.date_order)
    if (reference.value_type, inferred.value_type, inferred.notation) == ("boolean", "number", ""):
        return ValueFormat("boolean", inferred.decimal, notation=ONE_OR_ZERO)
    if (reference.value_type, inferred.value_type) == ("number", "boolean"):
        return ValueFormat("number", notation=TRUE_OR_FALSE)
    if reference.value_type == "number" and inferred.notation == COMPACT_DATE:
        inferred = ValueFormat("number")
    if reference.notation == SUFFIXED and inferred.value_type == "number":
        inferred = replace(inferred, notation=inferred.notation or SUFFIXED, unit=reference.unit or inferred.unit)
    return replace(inferred, sentinel=reference.sentinel)
