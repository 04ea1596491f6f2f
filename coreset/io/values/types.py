"""What an Arrow type says of its values."""

import pyarrow as pa


def typed_kind(kind: pa.DataType) -> str | None:
    """What the type alone says, or None for strings."""
    if pa.types.is_dictionary(kind):
        return typed_kind(kind.value_type)
    if isinstance(kind, pa.BaseExtensionType):
        return typed_kind(kind.storage_type)
    if (
        pa.types.is_floating(kind)
        or pa.types.is_integer(kind)
        or pa.types.is_decimal(kind)
        or pa.types.is_duration(kind)
    ):
        return "number"
    if pa.types.is_string(kind) or pa.types.is_large_string(kind) or pa.types.is_string_view(kind):
        return None
    if pa.types.is_timestamp(kind) or pa.types.is_date(kind) or pa.types.is_time(kind):
        return "date"
    return "boolean" if pa.types.is_boolean(kind) else "text"


def as_strings(cells: pa.Array) -> pa.Array:
    if pa.types.is_dictionary(cells.type):
        return as_strings(cells.dictionary).take(cells.indices)
    return cells if cells.type in (pa.string(), pa.large_string()) else cells.cast(pa.large_string())
