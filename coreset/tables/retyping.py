"""Types for a text file's columns when they go to a typed format, given only where every value is kept."""

from collections.abc import Iterable

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from coreset.tables.bridge import by_word, from_numpy, whole
from coreset.tables.numbers import matches, with_points
from coreset.tables.spelling import is_missing

_PATTERNS = {
    pa.int64(): r"^(?:0|-?[1-9]\d{0,17})$",
    pa.float64(): r"^-?(?:0|[1-9]\d{0,14}|(?:0|[1-9]\d{0,15})?\.\d{1,22}|\d(?:\.\d{1,18})?[eE][-+]?[0-2]?\d?\d|inf)$",
    pa.bool_(): r"^(?i:true|false)$",
}

Types = dict[str, pa.DataType]


def find_types(pieces: Iterable[pa.Table], decimal: str | None) -> Types:
    possible: dict[str, list[pa.DataType]] = {}
    for piece in pieces:
        for field, column in zip(piece.schema, piece.columns, strict=True):
            if field.type == pa.string() and (kinds := possible.get(field.name, list(_PATTERNS))):
                cells = _values(whole(column), decimal).drop_null()
                if len(cells):
                    possible[field.name] = [kind for kind in kinds if matches(cells, _PATTERNS[kind]).all()]
    return {name: kinds[0] for name, kinds in possible.items() if kinds}


def retype(piece: pa.Table, types: Types, decimal: str | None) -> pa.Table:
    if not types:
        return piece
    columns = [
        _values(whole(column), decimal).cast(types[name]) if name in types else column
        for name, column in zip(piece.column_names, piece.columns, strict=True)
    ]
    return pa.Table.from_arrays(columns, piece.column_names)


def _values(cells: pa.Array, decimal: str | None) -> pa.Array:
    """Trimmed, with decimal points, and null where missing."""
    missing = ~matches(cells, r"[1-9]|0(?:[^/]|$)")
    missing[missing] = np.nan_to_num(by_word(cells.filter(from_numpy(missing)), is_missing), nan=1) == 1
    trimmed = pc.ascii_trim_whitespace(with_points(cells, decimal or "."))
    return pc.if_else(from_numpy(missing), pa.nulls(len(cells), pa.string()), trimmed)
