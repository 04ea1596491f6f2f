"""Between NumPy and Arrow by way of buffers: pyarrow's own conversions import pandas, which takes 0.3 s."""

import sys
from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from coreset.errors import CoresetError

ArrowArray: TypeAlias = pa.Array | pa.ChunkedArray


def from_numpy(values: NDArray[Any]) -> pa.Array:
    """A column with a value for each row; further dimensions make one list of a fixed size."""
    if values.ndim > 1:
        return pa.FixedSizeListArray.from_arrays(from_numpy(values.reshape(-1)), int(np.prod(values.shape[1:])))
    if values.dtype.kind == "c":
        raise CoresetError("Complex numbers cannot be matched. Give their real and imaginary parts as columns.")
    if values.dtype.kind not in "biuf":
        return from_objects(values)
    dtype = values.dtype.newbyteorder("=") if values.itemsize <= 8 else np.dtype(np.float64)
    data = np.packbits(values, bitorder="little") if dtype.kind == "b" else np.ascontiguousarray(values, dtype)
    return pa.Array.from_buffers(pa.from_numpy_dtype(dtype), len(values), [None, pa.py_buffer(data)])


def from_objects(values: Any) -> pa.Array:
    """A column of whatever Python holds. Values of mixed types become text."""
    try:
        return pa.array(values, from_pandas=True)
    except (pa.ArrowException, OverflowError, TypeError, ValueError):
        return pa.array([None if _is_missing(value) else str(value) for value in values], pa.string())


def _is_missing(value: object) -> bool:
    return (
        value is None or type(value).__name__ in ("NAType", "NaTType") or (isinstance(value, float) and value != value)
    )


def from_strings(words: Sequence[str]) -> pa.Array:
    encoded = [word.encode(errors="replace") for word in words]
    offsets = np.cumsum([0, *map(len, encoded)], dtype=np.int32)
    return pa.Array.from_buffers(
        pa.string(), len(words), [None, pa.py_buffer(offsets), pa.py_buffer(b"".join(encoded))]
    )


def combine_chunks(cells: ArrowArray) -> pa.Array:
    if not isinstance(cells, pa.ChunkedArray):
        return cells
    if cells.num_chunks == 0:
        return pa.nulls(0, cells.type)
    return cells.chunk(0) if cells.num_chunks == 1 else pa.concat_arrays(cells.chunks)


def view_values(cells: pa.Array, dtype: Any) -> NDArray[Any]:
    """A view of a fixed-width column's values, whatever lies under its nulls."""
    if not len(cells):
        return np.empty(0, dtype)
    return np.frombuffer(cells.buffers()[1], dtype, cells.offset + len(cells))[cells.offset :]


def to_floats(cells: pa.Array) -> NDArray[np.float64]:
    """Numbers or booleans as float64, with NaN for nulls. The result may be a read-only view."""
    values = view_values(cells if cells.type == pa.float64() else cells.cast(pa.float64(), safe=False), np.float64)
    return np.where(to_mask(cells.is_valid()), values, np.nan) if cells.null_count else values


def to_mask(flags: pa.Array) -> NDArray[np.bool_]:
    """Booleans, with False for nulls."""
    mask = view_values(flags.cast(pa.uint8()), np.bool_)
    return mask & to_mask(flags.is_valid()) if flags.null_count else mask


def map_distinct(cells: pa.Array, convert: Callable[[pa.Array], NDArray[np.float64]]) -> NDArray[np.float64]:
    """Convert each distinct value once. Nulls give NaN."""
    coded = cells.dictionary_encode()
    codes = view_values(coded.indices, coded.type.index_type.to_pandas_dtype() if coded is cells else np.int32)
    if coded.null_count:
        codes = np.where(to_mask(coded.indices.is_valid()), codes.astype(np.int64), -1)
    return np.append(convert(coded.dictionary), np.nan)[codes]


def map_strings(cells: pa.Array, convert: Callable[[str], float]) -> NDArray[np.float64]:
    return map_distinct(cells, lambda words: np.array([convert(word) for word in words.to_pylist()], np.float64))


def cast_table(piece: pa.Table, schema: pa.Schema, name: str) -> pa.Table:
    """A piece with the types that it shares with others. A value that they cannot hold is refused, never altered."""
    if piece.schema.equals(schema):
        return piece
    columns = []
    for field, column in zip(schema, piece.columns, strict=True):
        try:
            columns.append(column.cast(field.type))
        except pa.ArrowException as error:
            fault = f'Column "{field.name}" of {name} has a value that does not fit {field.type}'
            raise CoresetError(f"{fault}, as other rows need. Give the column one type throughout.") from error
    return pa.Table.from_arrays(columns, schema=schema)


def take_rows(piece: pa.Table, rows: NDArray[np.int64]) -> pa.Table:
    try:
        return piece.take(from_numpy(rows))
    except pa.ArrowNotImplementedError:  # Arrow cannot take from views and run-end encodings, but it can slice them
        runs = np.split(rows, np.flatnonzero(np.diff(rows) != 1) + 1)
        return pa.concat_tables(piece.slice(run[0], len(run)) for run in runs).combine_chunks()


def is_instance_of(data: object, module: str, *names: str) -> bool:
    """A test of type that imports nothing: what was never imported has no instances."""
    return module in sys.modules and isinstance(data, tuple(getattr(sys.modules[module], name) for name in names))
