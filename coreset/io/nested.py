"""Structs as dotted column names."""

from collections.abc import Collection, Iterator
from decimal import Decimal

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from coreset.io.interop import combine_chunks, from_numpy, to_floats


def leaf_fields(field: pa.Field, prefix: str = "") -> Iterator[pa.Field]:
    """The columns that a field is flattened to."""
    if not pa.types.is_struct(field.type):
        yield field.with_name(prefix + field.name).with_nullable(True) if prefix else field
        return
    for child in field.type:
        yield from leaf_fields(child, f"{prefix}{field.name}.")


def flatten(piece: pa.Table) -> pa.Table:
    while any(map(pa.types.is_struct, piece.schema.types)):
        piece = piece.flatten()
    return piece


def drop_columns(piece: pa.Table, drop: Collection[str]) -> pa.Table:
    """The table less these columns, which may be fields of its structs."""
    if not drop:
        return piece
    kept = _prune(zip(piece.schema, piece.columns, strict=True), drop, "")
    # The metadata of pandas and its like lists the columns, so it no longer holds.
    metadata = {key: value for key, value in (piece.schema.metadata or {}).items() if key != b"huggingface"}
    return pa.Table.from_arrays(list(kept.values()), schema=pa.schema(list(kept), metadata or None))


def _prune(
    columns: Iterator[tuple[pa.Field, pa.Array]], drop: Collection[str], prefix: str
) -> dict[pa.Field, pa.Array]:
    kept = {}
    for field, column in columns:
        path = prefix + field.name
        if path in drop:
            continue
        if pa.types.is_struct(field.type) and any(name.startswith(f"{path}.") for name in drop):
            parent = combine_chunks(column)
            children = _prune(((child, parent.field(at)) for at, child in enumerate(field.type)), drop, f"{path}.")
            if not children:
                continue
            column = pa.StructArray.from_arrays(children.values(), fields=list(children), mask=parent.is_null())
        kept[field.with_type(column.type)] = column
    return kept


"""Arrow's rarer types as the common ones that columns are matched in. Outputs keep the stored type."""


def plain_type(kind: pa.DataType) -> pa.DataType:
    if isinstance(kind, pa.BaseExtensionType):
        return pa.string() if kind.extension_name == "arrow.uuid" else plain_type(kind.storage_type)
    if pa.types.is_run_end_encoded(kind):
        return plain_type(kind.value_type)
    if pa.types.is_map(kind):  # among matched columns, a map is a row of a sparse matrix
        return pa.list_(plain_type(pa.struct([kind.key_field, kind.item_field])))
    if pa.types.is_union(kind) or pa.types.is_interval(kind):
        return pa.string()
    if pa.types.is_dictionary(kind):
        values = plain_type(kind.value_type)
        return kind if values == kind.value_type and not values.num_fields else values
    children = [_plain_field(kind.field(at)) for at in range(kind.num_fields)]
    if pa.types.is_struct(kind):
        return pa.struct(children)
    if pa.types.is_fixed_size_list(kind):
        return pa.list_(children[0], kind.list_size)
    if pa.types.is_large_list(kind) or pa.types.is_large_list_view(kind):
        return pa.large_list(children[0])
    return pa.list_(children[0]) if children else kind


def _plain_field(field: pa.Field) -> pa.Field:
    return field.with_type(plain_type(field.type))


def plain_schema(schema: pa.Schema) -> pa.Schema:
    return pa.schema(map(_plain_field, schema), schema.metadata)


def plain_table(piece: pa.Table) -> pa.Table:
    schema = plain_schema(piece.schema)
    columns = [
        column if column.type == kind else pa.chunked_array([_convert(chunk, kind) for chunk in column.chunks], kind)
        for column, kind in zip(piece.columns, schema.types, strict=True)
    ]
    return pa.Table.from_arrays(columns, schema=schema)


def _convert(cells: pa.Array, kind: pa.DataType) -> pa.Array:
    """The cells in their plain type, `kind`."""
    if cells.type == kind:
        return cells
    if isinstance(cells, pa.ExtensionArray) and cells.type.extension_name != "arrow.uuid":
        return _convert(cells.storage, kind)
    if pa.types.is_run_end_encoded(cells.type):
        return _convert(pc.run_end_decode(cells), kind)
    if pa.types.is_dictionary(cells.type):
        return _convert(cells.dictionary_decode(), kind)
    if pa.types.is_map(cells.type):
        return _convert(cells.cast(pa.list_(pa.struct([cells.type.key_field, cells.type.item_field]))), kind)
    if pa.types.is_struct(kind):
        children = [_convert(cells.field(at), field.type) for at, field in enumerate(kind)]
        return pa.StructArray.from_arrays(children, fields=list(kind), mask=cells.is_null())
    return _convert_lists(cells, kind) if kind.num_fields else _as_words(cells)


def _convert_lists(cells: pa.Array, kind: pa.DataType) -> pa.Array:
    lengths = np.nan_to_num(to_floats(pc.list_value_length(cells))).astype(np.int64)
    offsets = from_numpy(np.append(0, lengths.cumsum()))
    items = _convert(cells.flatten(), kind.value_type)
    return pa.LargeListArray.from_arrays(offsets, items, mask=cells.is_null()).cast(kind)


def _as_words(cells: pa.Array) -> pa.Array:
    return pa.array([None if value is None else _word(value) for value in cells.to_pylist()], pa.string())


def _word(value: object) -> str:
    if isinstance(value, pa.MonthDayNano):  # as ISO 8601 spells it
        return f"P{value.months}M{value.days}DT{Decimal(value.nanoseconds) / 10**9:f}S"
    return str(value)
