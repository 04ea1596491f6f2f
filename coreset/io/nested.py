"""Arrow's nested and rarer types, reduced to the flat columns of common types that features are made from.

The fields of a struct become columns with dotted names. Outputs keep the stored types.
"""

from collections.abc import Collection, Iterable, Iterator
from decimal import Decimal

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from coreset.io.interop import ArrowArray, combine_chunks, from_numpy, list_lengths


def leaf_fields(field: pa.Field, prefix: str = "") -> Iterator[pa.Field]:
    """Yield the fields of the columns that this field is flattened to."""
    if pa.types.is_struct(field.type):
        for child in field.type:
            yield from leaf_fields(child, f"{prefix}{field.name}.")
    elif prefix:
        yield field.with_name(prefix + field.name).with_nullable(True)
    else:
        yield field


def flatten(table: pa.Table) -> pa.Table:
    """Replace each struct column, at any depth, by a column for each of its fields."""
    while any(map(pa.types.is_struct, table.schema.types)):
        table = table.flatten()
    return table


def drop_columns(table: pa.Table, drop: Collection[str]) -> pa.Table:
    """Return the table without these columns, which may be the dotted names of fields in its structs."""
    if not drop:
        return table
    kept = _drop_fields(zip(table.schema, table.columns, strict=True), drop, prefix="")
    # Hugging Face's metadata lists the columns, so it would no longer be true.
    metadata = {key: value for key, value in (table.schema.metadata or {}).items() if key != b"huggingface"}
    return pa.Table.from_arrays(list(kept.values()), schema=pa.schema(list(kept), metadata or None))


def _drop_fields(
    columns: Iterable[tuple[pa.Field, ArrowArray]], drop: Collection[str], prefix: str
) -> dict[pa.Field, ArrowArray]:
    """Return the columns that remain at one level of nesting. A struct that loses all its fields is dropped too."""
    kept = {}
    for field, column in columns:
        dotted_name = prefix + field.name
        if dotted_name in drop:
            continue
        if pa.types.is_struct(field.type) and any(name.startswith(f"{dotted_name}.") for name in drop):
            struct = combine_chunks(column)
            children = [(child, struct.field(index)) for index, child in enumerate(field.type)]
            remaining = _drop_fields(children, drop, f"{dotted_name}.")
            if not remaining:
                continue
            column = pa.StructArray.from_arrays(remaining.values(), fields=list(remaining), mask=struct.is_null())
        kept[field.with_type(column.type)] = column
    return kept


def simplify_type(data_type: pa.DataType) -> pa.DataType:
    """Return the common type that stands in for this one. Most types stand for themselves."""
    if isinstance(data_type, pa.BaseExtensionType):
        return pa.string() if data_type.extension_name == "arrow.uuid" else simplify_type(data_type.storage_type)
    if pa.types.is_run_end_encoded(data_type):
        return simplify_type(data_type.value_type)
    if pa.types.is_map(data_type):  # Maps are reserved for the rows of sparse matrices.
        return pa.list_(simplify_type(_entry_type(data_type)))
    if pa.types.is_union(data_type) or pa.types.is_interval(data_type):
        return pa.string()
    if pa.types.is_dictionary(data_type):
        value_type = simplify_type(data_type.value_type)
        can_stay_encoded = value_type == data_type.value_type and not value_type.num_fields
        return data_type if can_stay_encoded else value_type
    children = [_simplify_field(data_type.field(index)) for index in range(data_type.num_fields)]
    if pa.types.is_struct(data_type):
        return pa.struct(children)
    if pa.types.is_fixed_size_list(data_type):
        return pa.list_(children[0], data_type.list_size)
    if pa.types.is_large_list(data_type) or pa.types.is_large_list_view(data_type):
        return pa.large_list(children[0])
    return pa.list_(children[0]) if children else data_type


def _entry_type(map_type: pa.MapType) -> pa.StructType:
    return pa.struct([map_type.key_field, map_type.item_field])


def _simplify_field(field: pa.Field) -> pa.Field:
    return field.with_type(simplify_type(field.type))


def simplify_schema(schema: pa.Schema) -> pa.Schema:
    return pa.schema(map(_simplify_field, schema), schema.metadata)


def simplify_table(table: pa.Table) -> pa.Table:
    """Convert each column to the type that `simplify_type` gives for it."""
    schema = simplify_schema(table.schema)
    columns = []
    for column, simple_type in zip(table.columns, schema.types, strict=True):
        if column.type != simple_type:
            column = pa.chunked_array([_simplify_array(chunk, simple_type) for chunk in column.chunks], simple_type)
        columns.append(column)
    return pa.Table.from_arrays(columns, schema=schema)


def _simplify_array(array: pa.Array, simple_type: pa.DataType) -> pa.Array:
    if array.type == simple_type:
        return array
    if isinstance(array, pa.ExtensionArray) and array.type.extension_name != "arrow.uuid":
        return _simplify_array(array.storage, simple_type)
    if pa.types.is_run_end_encoded(array.type):
        return _simplify_array(pc.run_end_decode(array), simple_type)
    if pa.types.is_dictionary(array.type):
        return _simplify_array(array.dictionary_decode(), simple_type)
    if pa.types.is_map(array.type):
        return _simplify_array(array.cast(pa.list_(_entry_type(array.type))), simple_type)
    if pa.types.is_struct(simple_type):
        children = [_simplify_array(array.field(index), field.type) for index, field in enumerate(simple_type)]
        return pa.StructArray.from_arrays(children, fields=list(simple_type), mask=array.is_null())
    if simple_type.num_fields:
        return _simplify_lists(array, simple_type)
    return pa.array([None if value is None else _format_value(value) for value in array.to_pylist()], pa.string())


def _simplify_lists(lists: pa.Array, simple_type: pa.DataType) -> pa.Array:
    offsets = from_numpy(np.append(0, list_lengths(lists).cumsum()))
    items = _simplify_array(lists.flatten(), simple_type.value_type)
    return pa.LargeListArray.from_arrays(offsets, items, mask=lists.is_null()).cast(simple_type)


def _format_value(value: object) -> str:
    """Return a value as text. An interval is written as an ISO 8601 duration."""
    if isinstance(value, pa.MonthDayNano):
        return f"P{value.months}M{value.days}DT{Decimal(value.nanoseconds) / 10**9:f}S"
    return str(value)
