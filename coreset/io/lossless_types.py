"""Give types to a text file's columns when its rows are written to a typed format such as Parquet.

This is far stricter than the inference that is used for sampling. A column gets a type only if no value would change,
so "007" and "1,234" stay strings.
"""

from collections.abc import Iterable

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from coreset.io.interop import from_numpy, map_strings, to_mask
from coreset.io.numbers import ends_in_digit, match_regex, to_decimal_points
from coreset.io.value_formats import is_missing

# These are the strings that each type holds without loss. A column gets the first type that fits.
_PATTERNS = {
    pa.int64(): r"^(?:0|-?[1-9]\d{0,17})$",
    pa.float64(): r"^-?(?:0|[1-9]\d{0,14}|(?:0|[1-9]\d{0,15})?\.\d{1,22}|\d(?:\.\d{1,18})?[eE][-+]?[0-2]?\d?\d|inf)$",
    pa.bool_(): r"^(?i:true|false)$",
}


def infer_lossless_types(chunks: Iterable[pa.Table], decimal: str | None) -> dict[str, pa.DataType]:
    """Return a type for each column that can have one. All the chunks' columns must hold strings."""
    names: list[str] = []
    fits = np.ones((len(_PATTERNS), 1), bool)  # The first chunk broadcasts this to the shape (types, columns).
    has_values = np.zeros(1, bool)
    for chunk in chunks:
        names = chunk.column_names
        cells = _concatenate_columns(chunk, decimal)
        is_null = to_mask(cells.is_null()).reshape(len(names), -1)
        matches = np.array([match_regex(cells, pattern).reshape(is_null.shape) for pattern in _PATTERNS.values()])
        fits = fits & (matches | is_null).all(axis=2)
        has_values = has_values | ~is_null.all(axis=1)
    types = list(_PATTERNS)
    typed_columns = np.flatnonzero(fits.any(axis=0) & has_values)
    return {names[column]: types[fits[:, column].argmax()] for column in typed_columns}


def cast_columns(chunk: pa.Table, types: dict[str, pa.DataType], decimal: str | None) -> pa.Table:
    """Cast columns of strings to the types that `infer_lossless_types` gave them."""
    if not types:
        return chunk
    cells = _concatenate_columns(chunk.select(list(types)), decimal)
    columns = dict(zip(chunk.column_names, chunk.columns, strict=True))
    for position, (name, arrow_type) in enumerate(types.items()):
        columns[name] = cells.slice(position * len(chunk), len(chunk)).cast(arrow_type)
    return pa.table(columns)


def _concatenate_columns(chunk: pa.Table, decimal: str | None) -> pa.Array:
    """Return all the columns end to end: trimmed, with decimal points, and null where a value is missing.

    A table may have thousands of columns, and one call to Arrow is much faster than one for each.
    """
    cells = pa.concat_arrays(
        [array for column in chunk.columns for array in column.chunks] or [pa.nulls(0, pa.string())]
    )
    may_be_missing = ~ends_in_digit(cells)
    is_null = np.zeros(len(cells), bool)
    is_null[may_be_missing] = map_strings(cells.filter(from_numpy(may_be_missing)), is_missing) != 0  # Nulls give NaN.
    trimmed = pc.ascii_trim_whitespace(to_decimal_points(cells, decimal or "."))
    return pc.if_else(from_numpy(is_null), pa.nulls(len(cells), pa.string()), trimmed)
