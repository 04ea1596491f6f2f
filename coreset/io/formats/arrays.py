"""NumPy arrays that share their first axis, as a table."""

import mmap
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from coreset.arrays import IntArray, rows_in_range
from coreset.errors import CoresetError
from coreset.io.bridge import from_numpy, from_objects
from coreset.io.table import Columns, Table, check_width, only, unique_names

Arrays = Mapping[str, NDArray[Any]]


class ArrayTable(Table):
    """Each array's name is the prefix of its columns. A lone array has the empty name."""

    name = "the array"
    format = "array"
    suffix = ".npy"

    def __init__(self, arrays: Arrays, whole_rows: bool = False) -> None:
        """With `whole_rows`, a matrix is one column of vectors."""
        self.arrays, self.whole_rows = arrays, whole_rows
        if any(array.ndim == 0 for array in arrays.values()):
            raise CoresetError(f"{self.name} is a single value, not rows.")
        self.describe({name: array[:0] for name, array in arrays.items()}, len(next(iter(arrays.values()))))

    def describe(self, empty: Arrays, row_count: int) -> None:
        """Set the schema from arrays of no rows."""
        self.row_count = row_count
        self.row_bytes = sum(array.itemsize * int(np.prod(array.shape[1:])) for array in empty.values())
        if not self.whole_rows:
            check_width(self.name, sum(array.shape[1] for array in empty.values() if array.ndim == 2))
        names = {name: self._names(name, array) for name, array in empty.items()}
        unique = iter(unique_names(column for columns in names.values() for column in columns))
        self.columns_of = {name: [next(unique) for _ in columns] for name, columns in names.items()}
        kinds = [kind for array in empty.values() for kind in self._types(array)]
        self.schema = pa.schema(zip((name for names in self.columns_of.values() for name in names), kinds, strict=True))

    def _is_split(self, array: NDArray[Any]) -> bool:
        return array.ndim == 2 and not self.whole_rows

    def _names(self, name: str, array: NDArray[Any]) -> list[str]:
        if not array.dtype.names and not self._is_split(array):
            return [name or "0"]
        return [f"{name}.{part}" if name else str(part) for part in array.dtype.names or range(array.shape[1])]

    def _types(self, empty: NDArray[Any]) -> list[pa.DataType]:
        if self._is_split(empty) and not empty.dtype.names:
            return [from_numpy(empty.reshape(-1)).type] * empty.shape[1]
        return [column.type for column in self._columns(empty)]

    def _columns(self, array: NDArray[Any]) -> list[pa.Array]:
        if array.dtype.names:
            return [from_numpy(array[field]) for field in array.dtype.names]
        if not self._is_split(array):
            return [from_numpy(array)]
        values = from_numpy(_transposed(array).reshape(-1))
        return [values.slice(at * len(array), len(array)) for at in range(array.shape[1])]

    def to_arrow(self, arrays: Arrays, columns: Columns) -> pa.Table:
        parts = [column for array in arrays.values() for column in self._columns(array)]
        return only(pa.Table.from_arrays(parts, [name for key in arrays for name in self.columns_of[key]]), columns)

    def _needed(self, columns: Columns) -> list[str]:
        return [name for name, own in self.columns_of.items() if not columns or not set(own).isdisjoint(columns)]

    def runs(self, name: str, size: int, start: int) -> Iterator[NDArray[Any]]:
        """One array's rows from `start` on, `size` at a time."""
        array = self.arrays[name]
        return (read_rows(array, slice(at, at + size)) for at in range(start, len(array), size))

    def picked(self, name: str, rows: IntArray) -> Iterator[NDArray[Any]]:
        """One array's rows at these sorted positions, in the same runs for every array."""
        array = self.arrays[name]
        return (read_rows(array, local + start) for start, local in self.spans(rows) if len(local))

    def spans(self, rows: IntArray) -> Iterator[tuple[int, IntArray]]:
        return ((at, rows_in_range(rows, at, at + self.pass_rows)) for at in range(0, rows[-1] + 1, self.pass_rows))

    def pieces(self, size: int, start: int, columns: Columns) -> Iterator[pa.Table]:
        return self._join({name: self.runs(name, size, start) for name in self._needed(columns)}, columns)

    def chosen(self, rows: IntArray, columns: Columns = None) -> Iterator[pa.Table]:
        return self._join({name: self.picked(name, rows) for name in self._needed(columns)}, columns)

    def _join(self, streams: Mapping[str, Iterator[NDArray[Any]]], columns: Columns) -> Iterator[pa.Table]:
        for parts in zip(*streams.values(), strict=True):
            yield self.to_arrow(dict(zip(streams, parts, strict=True)), columns)

    def content(self) -> Iterator[Any]:
        for name in self.columns_of:
            for run in self.runs(name, self.pass_rows, 0):
                yield repr((run.dtype, run.shape)).encode()
                yield np.ascontiguousarray(run).view(np.uint8)

    def less(self, name: str, array: NDArray[Any], drop: Sequence[str]) -> NDArray[Any]:
        """Some rows of the named array without the dropped columns."""
        kept = [at for at, column in enumerate(self.columns_of[name]) if column not in drop]
        if len(kept) == len(self.columns_of[name]):
            return array
        if array.dtype.names:
            from numpy.lib.recfunctions import repack_fields

            return repack_fields(array[[array.dtype.names[at] for at in kept]])
        return array[:, kept]


def read_rows(array: NDArray[Any], rows: slice | IntArray) -> NDArray[Any]:
    """Some rows of an array. A file that is mapped for reading gives its pages back, or they would pile up."""
    pages: Any = array
    while isinstance(pages, np.ndarray):
        pages = pages.base
    is_shared_map = isinstance(array, np.memmap) and isinstance(pages, mmap.mmap) and array.mode != "c"
    if not is_shared_map or not hasattr(mmap, "MADV_DONTNEED"):
        return np.asarray(array[rows])
    result = np.array(array[rows])
    pages.madvise(mmap.MADV_DONTNEED)
    return result


def _transposed(matrix: NDArray[Any]) -> NDArray[Any]:
    """Copied in strips that fit the processor's cache, which is several times as fast as all at once."""
    if matrix.flags.f_contiguous:
        return matrix.T
    result = np.empty(matrix.shape[::-1], matrix.dtype)
    step = max(64, (128 << 10) // max(1, matrix[:1].nbytes))
    for at in range(0, len(matrix), step):
        result[:, at : at + step] = matrix[at : at + step].T
    return result


def object_columns(array: NDArray[Any]) -> pa.Table:
    """An array of Python objects, each column with the type that its own values have."""
    columns = [array] if array.ndim == 1 else array.reshape(len(array), -1).T
    return pa.table({str(at): from_objects(column) for at, column in enumerate(columns)})
