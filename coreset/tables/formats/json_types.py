"""One Arrow type for the values that a JSON field takes. Where they have none in common, it is text."""

from functools import reduce
from typing import Any

import pyarrow as pa

from coreset.errors import CoresetError
from coreset.tables.reading import MAX_NESTING
from coreset.tables.writing.converting import as_json

_SCALARS = {type(None): pa.null(), bool: pa.bool_(), int: pa.int64(), float: pa.float64(), str: pa.string()}


def type_of(value: Any, name: str, depth: int = 0) -> pa.DataType:
    if depth > MAX_NESTING:
        raise CoresetError(f"{name} is nested deeper than the limit of {MAX_NESTING} levels.")
    if isinstance(value, dict):
        return pa.struct([(key, type_of(inner, name, depth + 1)) for key, inner in value.items()])
    if isinstance(value, list):
        return pa.list_(reduce(merge, dict.fromkeys(type_of(item, name, depth + 1) for item in value), pa.null()))
    return pa.string() if isinstance(value, int) and not -(2**63) <= value < 2**63 else _SCALARS[type(value)]


def merge(one: pa.DataType, other: pa.DataType) -> pa.DataType:
    if one == other or pa.types.is_null(other):
        return one
    if pa.types.is_null(one):
        return other
    if pa.types.is_struct(one) and pa.types.is_struct(other):
        fields = {field.name: field.type for field in one}
        return pa.struct(fields | {field.name: merge(fields.get(field.name, pa.null()), field.type) for field in other})
    if pa.types.is_list(one) and pa.types.is_list(other):
        return pa.list_(merge(one.value_type, other.value_type))
    return pa.float64() if {one, other} == {pa.int64(), pa.float64()} else pa.string()


def settle(kind: pa.DataType) -> pa.DataType:
    """Strings that Arrow took for times stay strings, and an object that never has a field is text too."""
    if pa.types.is_struct(kind) and kind.num_fields:
        return pa.struct([(field.name, settle(field.type)) for field in kind])
    if pa.types.is_list(kind):
        return pa.list_(settle(kind.value_type))
    return kind if kind in _SCALARS.values() else pa.string()


def conform(value: Any, kind: pa.DataType) -> Any:
    """The value as one of this type, which is wide enough for it."""
    if value is None:
        return None
    if pa.types.is_string(kind):
        return (value if isinstance(value, str) else as_json(value)).encode(errors="replace")
    if isinstance(value, dict):
        return {field.name: conform(value.get(field.name), field.type) for field in kind}
    if isinstance(value, list):
        return [conform(item, kind.value_type) for item in value]
    return float(value) if pa.types.is_floating(kind) else value
