"""Conversions between Arrow, NumPy and Python values that import no other library.

pyarrow's own conversions import pandas, which takes 0.3 seconds. These go through the arrays' buffers instead.
"""

import sys
from collections.abc import Callable, Iterable, Sequence
from importlib import import_module
from types import ModuleType
from typing import Any, TypeAlias

import numpy as np
import pyarrow as pa
from numpy.typing import DTypeLike, NDArray

from coreset.arrays import BoolArray, IntArray
from coreset.errors import CoresetError

ArrowArray: TypeAlias = pa.Array | pa.ChunkedArray

_PLAIN_TYPES = {pa.string_view().id: pa.large_string(), pa.binary_view().id: pa.large_binary()}


def is_instance_of(data: object, module: str, *class_names: str) -> bool:
    """Test for a library's classes without importing it. A library that was never imported has no instances."""
    if module not in sys.modules:
        return False
    return isinstance(data, tuple(getattr(sys.modules[module], name) for name in class_names))


def is_frame(data: object) -> bool:
    """Return whether this is a data frame of pandas, or of any library that exports tables to Arrow."""
    exports_to_arrow = hasattr(data, "__arrow_c_stream__") and hasattr(data, "schema")
    return exports_to_arrow or is_instance_of(data, "pandas", "DataFrame")


def is_map_style_dataset(data: object) -> bool:
    """Return whether this is a torch dataset whose items are fetched by position."""
    module = "torch.utils.data"
    return is_instance_of(data, module, "Dataset") and not is_instance_of(data, module, "IterableDataset")


def import_optional(module: str, extra: str, data_name: str) -> ModuleType:
    """Import a library that only some data needs, or tell the user which of our extras installs it."""
    try:
        return import_module(module)
    except ImportError as error:
        library = module.partition(".")[0]
        raise CoresetError(
            f'Reading {data_name} needs {library}. In the project\'s folder, run: pip install ".[{extra}]"'
        ) from error


def to_numpy(data: Any) -> np.ndarray:
    """Convert an array-like or a torch tensor. A memory map stays one."""
    if not is_instance_of(data, "torch", "Tensor"):
        return data if isinstance(data, np.memmap) else np.asarray(data)
    tensor = data.detach().cpu()
    if tensor.is_floating_point() and tensor.element_size() < 4:  # NumPy has no bfloat16 or float8.
        tensor = tensor.float()
    return tensor.numpy()


def from_numpy(values: np.ndarray) -> pa.Array:
    """Return an Arrow array with one value for each row. Any further dimensions become one list of fixed size."""
    if values.ndim > 1:
        list_size = int(np.prod(values.shape[1:]))
        return pa.FixedSizeListArray.from_arrays(from_numpy(values.reshape(-1)), list_size)
    if values.dtype.kind == "c":
        raise CoresetError("Complex numbers are not supported. Give their real and imaginary parts as two columns.")
    if values.dtype.kind not in "biuf":
        return from_objects(values)
    # Arrow holds only the machine's own byte order, and no long doubles.
    dtype = values.dtype.newbyteorder("=") if values.itemsize <= 8 else np.dtype(np.float64)
    data = np.packbits(values, bitorder="little") if dtype.kind == "b" else np.ascontiguousarray(values, dtype)
    return pa.Array.from_buffers(pa.from_numpy_dtype(dtype), len(values), [None, pa.py_buffer(data)])


def from_objects(values: Iterable[object]) -> pa.Array:
    """Return an Arrow array of any Python values. Values of mixed types become strings."""
    try:
        return pa.array(values, from_pandas=True)
    except (pa.ArrowException, OverflowError, TypeError, ValueError):
        return pa.array([None if _is_missing(value) else str(value) for value in values], pa.string())


def _is_missing(value: object) -> bool:
    is_nan = isinstance(value, float) and value != value
    return value is None or is_nan or type(value).__name__ in ("NAType", "NaTType")


def from_strings(strings: Sequence[str]) -> pa.Array:
    """Return an Arrow array of strings. A character that UTF-8 cannot encode becomes a question mark."""
    encoded = [string.encode(errors="replace") for string in strings]
    offsets = np.cumsum([0, *map(len, encoded)], dtype=np.int32)
    buffers = [None, pa.py_buffer(offsets), pa.py_buffer(b"".join(encoded))]
    return pa.Array.from_buffers(pa.string(), len(strings), buffers)


def combine_chunks(array: ArrowArray) -> pa.Array:
    """Return one contiguous array. Nothing is copied unless there are several chunks."""
    if not isinstance(array, pa.ChunkedArray):
        return array
    if array.num_chunks == 0:
        return pa.nulls(0, array.type)
    return array.chunk(0) if array.num_chunks == 1 else pa.concat_arrays(array.chunks)


def view_values(array: pa.Array, dtype: DTypeLike) -> np.ndarray:
    """Return a NumPy view of an array of fixed-width values. The values at its nulls are arbitrary."""
    if not len(array):
        return np.empty(0, dtype)
    return np.frombuffer(array.buffers()[1], dtype, array.offset + len(array))[array.offset :]


def to_floats(array: pa.Array) -> NDArray[np.float64]:
    """Convert numbers or booleans to float64, with NaN for nulls. The result may be a read-only view."""
    floats = array if array.type == pa.float64() else array.cast(pa.float64(), safe=False)
    values = view_values(floats, np.float64)
    return np.where(to_mask(array.is_valid()), values, np.nan) if array.null_count else values


def to_mask(flags: pa.Array) -> BoolArray:
    """Convert Arrow booleans to a NumPy mask, with False for nulls."""
    mask = view_values(flags.cast(pa.uint8()), np.bool_)
    return mask & to_mask(flags.is_valid()) if flags.null_count else mask


def to_python_values(array: ArrowArray) -> list[object]:
    """Convert values to Python's. A date that Python cannot hold, such as one after the year 9999, becomes text."""
    try:
        return array.to_pylist()
    except (OverflowError, ValueError):
        if len(array) > 1:
            return [value for row in range(len(array)) for value in to_python_values(array.slice(row, 1))]
        return [" ".join(pa.repeat(array[0], 1).to_string()[1:-1].split())]


def list_lengths(lists: pa.Array) -> IntArray:
    """Return the length of each list, with 0 for nulls."""
    import pyarrow.compute as pc

    return np.nan_to_num(to_floats(pc.list_value_length(lists))).astype(np.int64)


def map_distinct(array: pa.Array, convert: Callable[[pa.Array], NDArray[np.float64]]) -> NDArray[np.float64]:
    """Convert an array to floats by calling `convert` on its distinct values only. Nulls give NaN."""
    encoded = array.dictionary_encode()
    was_encoded = encoded is array
    codes = view_values(encoded.indices, encoded.type.index_type.to_pandas_dtype() if was_encoded else np.int32)
    if encoded.null_count:
        codes = np.where(to_mask(encoded.indices.is_valid()), codes.astype(np.int64), -1)
    return np.append(convert(encoded.dictionary), np.nan)[codes]


def map_strings(array: pa.Array, convert: Callable[[str], float]) -> NDArray[np.float64]:
    """Convert strings to floats by calling `convert` once for each distinct string. Nulls give NaN."""

    def convert_all(strings: pa.Array) -> NDArray[np.float64]:
        return np.array([convert(string) for string in strings.to_pylist()], np.float64)

    return map_distinct(array, convert_all)


def cast_table(table: pa.Table, schema: pa.Schema, data_name: str) -> pa.Table:
    """Cast a table to the schema that it shares with others. A value that does not fit is refused, never altered."""
    if table.schema.equals(schema):
        return table
    columns = []
    for field, column in zip(schema, table.columns, strict=True):
        try:
            columns.append(column.cast(field.type))
        except pa.ArrowException as error:
            raise CoresetError(
                f'Column "{field.name}" of {data_name} has a value that does not fit {field.type}, '
                "the type of its other rows. Give the whole column one type."
            ) from error
    return pa.Table.from_arrays(columns, schema=schema)


def take_rows(table: pa.Table, rows: IntArray) -> pa.Table:
    """Return the rows with these numbers, whatever the types of the columns."""
    try:
        return table.take(from_numpy(rows))
    except pa.ArrowNotImplementedError:
        # Arrow cannot take from string views or run-end encoded arrays. Slicing them is slow if the rows are many.
        plain = pa.schema([field.with_type(_PLAIN_TYPES.get(field.type.id, field.type)) for field in table.schema])
        if plain != table.schema and 100 * len(rows) > len(table):
            return take_rows(table.cast(plain), rows).cast(table.schema)
        consecutive_runs = np.split(rows, np.flatnonzero(np.diff(rows) != 1) + 1)
        return pa.concat_tables(table.slice(run[0], len(run)) for run in consecutive_runs).combine_chunks()
