"""The text in a column's cells, however they are nested."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from coreset.tables.bridge import Cells, from_numpy, from_strings, to_floats, whole

_TEXT = pa.large_string()
_NOTHING, _BREAK = from_strings(["", "\n"]).cast(_TEXT)
_MARKUP = frozenset({"role", "from", "type"})  # the fields of a chat's turn that every chat has alike


def texts_of(cells: Cells) -> pa.LargeStringArray:
    """A list's or a struct's values make a line each. A missing value is an empty text."""
    cells = whole(cells)
    kind = cells.type
    if pa.types.is_dictionary(kind):
        return texts_of(cells.dictionary_decode())
    if pa.types.is_struct(kind):
        parts = [texts_of(part) for field, part in zip(kind, cells.flatten(), strict=True) if _is_content(field, kind)]
        return pc.binary_join_element_wise(*parts, _BREAK) if parts else _empty(cells)
    if pa.types.is_map(kind):
        return texts_of(cells.cast(pa.list_(pa.struct([kind.key_field, kind.item_field]))))
    if pa.types.is_nested(kind):
        lengths = np.nan_to_num(to_floats(pc.list_value_length(cells))).astype(np.int64)
        lists = pa.LargeListArray.from_arrays(from_numpy(np.append(0, lengths.cumsum())), texts_of(cells.flatten()))
        return pc.binary_join(lists, _BREAK)
    return _empty(cells) if is_binary(kind) else pc.coalesce(cells.cast(_TEXT), _NOTHING)


def is_binary(kind: pa.DataType) -> bool:
    return kind in (pa.binary(), pa.large_binary(), pa.binary_view())


def _is_content(field: pa.Field, kind: pa.StructType) -> bool:
    return field.name not in _MARKUP or not {"content", "value", "text"} & {other.name for other in kind}


def _empty(cells: pa.Array) -> pa.LargeStringArray:
    return pa.repeat(_NOTHING, len(cells))
