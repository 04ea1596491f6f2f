"""Types for a text file's columns when they go to a typed format, given only where every value is kept."""

from collections.abc import Iterable

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from coreset.io.interop import from_numpy, map_strings, to_mask
from coreset.io.numbers import ends_in_digit, matches, with_points
from coreset.io.value_formats import is_missing

_PATTERNS = {
    pa.int64(): r"^(?:0|-?[1-9]\d{0,17})$",
    pa.float64(): r"^-?(?:0|[1-9]\d{0,14}|(?:0|[1-9]\d{0,15})?\.\d{1,22}|\d(?:\.\d{1,18})?[eE][-+]?[0-2]?\d?\d|inf)$",
    pa.bool_(): r"^(?i:true|false)$",
}

Types = dict[str, pa.DataType]


def infer_lossless_types(pieces: Iterable[pa.Table], decimal: str | None) -> Types:
    """For pieces whose columns are all strings."""
    names: list[str] = []
    fits, has_values = np.ones((len(_PATTERNS), 1), bool), np.zeros(1, bool)
    for piece in pieces:
        names, cells = piece.column_names, _values(piece, decimal)
        missing = to_mask(cells.is_null()).reshape(len(names), -1)
        has_values = has_values | ~missing.all(axis=1)
        fits = fits & [(matches(cells, own).reshape(missing.shape) | missing).all(axis=1) for own in _PATTERNS.values()]
    kinds = list(_PATTERNS)
    return {names[at]: kinds[fits[:, at].argmax()] for at in np.flatnonzero(fits.any(axis=0) & has_values)}


def cast_columns(piece: pa.Table, types: Types, decimal: str | None) -> pa.Table:
    if not types:
        return piece
    cells, columns = (
        _values(piece.select(list(types)), decimal),
        dict(zip(piece.column_names, piece.columns, strict=True)),
    )
    typed = {name: cells.slice(at * len(piece), len(piece)).cast(types[name]) for at, name in enumerate(types)}
    return pa.table(columns | typed)


def _values(piece: pa.Table, decimal: str | None) -> pa.Array:
    """The columns end to end, since there may be thousands: trimmed, with decimal points, and null where missing."""
    cells = pa.concat_arrays([chunk for column in piece.columns for chunk in column.chunks])
    missing = ~ends_in_digit(cells)
    missing[missing] = np.nan_to_num(map_strings(cells.filter(from_numpy(missing)), is_missing), nan=1) == 1
    trimmed = pc.ascii_trim_whitespace(with_points(cells, decimal or "."))
    return pc.if_else(from_numpy(missing), pa.nulls(len(cells), pa.string()), trimmed)
