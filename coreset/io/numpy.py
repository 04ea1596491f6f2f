"""NumPy arrays as tables, in memory or in .npy and .npz files. Nothing in a file is ever unpickled."""

import mmap
import zipfile
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from shutil import copyfileobj
from tokenize import TokenError
from typing import IO, NamedTuple

import numpy as np
import pyarrow as pa
from numpy.lib import format as npy

from coreset.arrays import IntArray, rows_in_range
from coreset.errors import CoresetError
from coreset.io.files import InputFile, create_zip_member
from coreset.io.interop import from_numpy
from coreset.io.table import BytesLike, ColumnNames, ExtraColumns, Table, check_width, select_columns, unique_names
from coreset.runtime.compute import check_memory, current_limits

NamedArrays = Mapping[str, np.ndarray]

_TRANSPOSE_STRIP_BYTES = 128 << 10  # A strip of this size fits the processor's cache.


class ArrayTable(Table):
    """Named arrays that share their first axis.

    A matrix or a structured array gives several columns, with the array's name as their prefix. A single array has the
    empty name. With `as_vectors`, a matrix gives one column that holds a vector in each row.
    """

    name = "the array"
    format = "array"
    suffix = ".npy"

    def __init__(self, arrays: NamedArrays, as_vectors: bool = False) -> None:
        if any(array.ndim == 0 for array in arrays.values()):
            raise CoresetError(f"{self.name} is a single value. Give an array of rows.")
        self._arrays = arrays
        self.row_count = len(next(iter(arrays.values())))
        self._set_schema({name: array[:0] for name, array in arrays.items()}, as_vectors)

    def _set_schema(self, empty_arrays: NamedArrays, as_vectors: bool) -> None:
        """Work out the columns from arrays that have the right shapes and types, but no rows."""
        self._as_vectors = as_vectors
        self.row_bytes = sum(array.itemsize * int(np.prod(array.shape[1:])) for array in empty_arrays.values())
        if not as_vectors:
            check_width(self.name, sum(array.shape[1] for array in empty_arrays.values() if array.ndim == 2))
        proposed = {name: self._column_names(name, array) for name, array in empty_arrays.items()}
        column_names = unique_names(column for columns in proposed.values() for column in columns)
        remaining = iter(column_names)
        self._columns_by_array = {name: [next(remaining) for _ in columns] for name, columns in proposed.items()}
        column_types = [data_type for array in empty_arrays.values() for data_type in self._column_types(array)]
        self.schema = pa.schema(zip(column_names, column_types, strict=True))

    def _is_split_into_columns(self, array: np.ndarray) -> bool:
        return array.ndim == 2 and not self._as_vectors

    def _column_names(self, name: str, array: np.ndarray) -> list[str]:
        if not array.dtype.names and not self._is_split_into_columns(array):
            return [name or "0"]
        prefix = f"{name}." if name else ""
        return [f"{prefix}{column}" for column in array.dtype.names or range(array.shape[1])]

    def _column_types(self, empty_array: np.ndarray) -> list[pa.DataType]:
        if self._is_split_into_columns(empty_array) and not empty_array.dtype.names:
            return [from_numpy(empty_array.reshape(-1)).type] * empty_array.shape[1]
        return [column.type for column in self._to_columns(empty_array)]

    def _to_columns(self, array: np.ndarray) -> list[pa.Array]:
        if array.dtype.names:
            return [from_numpy(array[field]) for field in array.dtype.names]
        if not self._is_split_into_columns(array):
            return [from_numpy(array)]
        row_count, column_count = array.shape
        values = from_numpy(_transpose(array).reshape(-1))
        return [values.slice(column * row_count, row_count) for column in range(column_count)]

    def _read_array(self, name: str, size: int, start: int) -> Iterator[np.ndarray]:
        """Yield one array's rows from `start` on, `size` at a time."""
        array = self._arrays[name]
        return (_read_rows(array, slice(first, first + size)) for first in range(start, len(array), size))

    def _take_from_array(self, name: str, rows: IntArray) -> Iterator[np.ndarray]:
        """Yield one array's rows with these sorted numbers. Every array is cut into the same chunks."""
        return self._take_in_batches(self._arrays[name], rows)

    def _take_in_batches(self, array: np.ndarray, rows: IntArray) -> Iterator[np.ndarray]:
        for start, rows_in_batch in self._rows_by_batch(rows):
            if len(rows_in_batch):
                yield _read_rows(array, start + rows_in_batch)

    def _rows_by_batch(self, rows: IntArray) -> Iterator[tuple[int, IntArray]]:
        """Yield the start of each batch up to the last of these rows, and those in the batch, counted from there."""
        for start in range(0, rows[-1] + 1, self.batch_size):
            yield start, rows_in_range(rows, start, start + self.batch_size)

    def _arrays_holding(self, columns: ColumnNames) -> list[str]:
        if not columns:
            return list(self._columns_by_array)
        wanted = set(columns)
        return [name for name, its_columns in self._columns_by_array.items() if not wanted.isdisjoint(its_columns)]

    def read_chunks(self, size: int, start: int, columns: ColumnNames) -> Iterator[pa.Table]:
        streams = {name: self._read_array(name, size, start) for name in self._arrays_holding(columns)}
        return self._to_arrow(streams, columns)

    def take_chunks(self, rows: IntArray, columns: ColumnNames = None) -> Iterator[pa.Table]:
        streams = {name: self._take_from_array(name, rows) for name in self._arrays_holding(columns)}
        return self._to_arrow(streams, columns)

    def _to_arrow(self, streams: Mapping[str, Iterator[np.ndarray]], columns: ColumnNames) -> Iterator[pa.Table]:
        """Put the corresponding chunks of several arrays side by side, as Arrow tables."""
        column_names = [column for name in streams for column in self._columns_by_array[name]]
        for arrays in zip(*streams.values(), strict=True):
            arrow_columns = [column for array in arrays for column in self._to_columns(array)]
            yield select_columns(pa.Table.from_arrays(arrow_columns, column_names), columns)

    def fingerprint_parts(self) -> Iterator[BytesLike]:
        for name in self._columns_by_array:
            for chunk in self._read_array(name, self.batch_size, 0):
                yield repr((chunk.dtype, chunk.shape)).encode()
                yield np.ascontiguousarray(chunk).view(np.uint8).data

    def _drop_columns(self, name: str, chunk: np.ndarray, drop: Sequence[str]) -> np.ndarray:
        """Return a chunk of the named array without the dropped columns."""
        columns = self._columns_by_array[name]
        kept = [position for position, column in enumerate(columns) if column not in drop]
        if len(kept) == len(columns):
            return chunk
        if chunk.dtype.names:
            from numpy.lib.recfunctions import repack_fields

            return repack_fields(chunk[[chunk.dtype.names[position] for position in kept]])
        return chunk[:, kept]


def _read_rows(array: np.ndarray, rows: slice | IntArray) -> np.ndarray:
    """Return some rows of an array. A memory map then releases its pages, which would otherwise pile up in memory."""
    buffer: object = array
    while isinstance(buffer, np.ndarray):
        buffer = buffer.base
    # Releasing the pages of a copy-on-write map would discard the caller's changes.
    is_shared_map = isinstance(array, np.memmap) and array.mode != "c"
    if not (is_shared_map and isinstance(buffer, mmap.mmap) and hasattr(mmap, "MADV_DONTNEED")):
        return np.asarray(array[rows])
    copied_rows = np.array(array[rows])
    buffer.madvise(mmap.MADV_DONTNEED)
    return copied_rows


def _transpose(matrix: np.ndarray) -> np.ndarray:
    """Return the transpose in C order. Copying it in strips is several times as fast as copying it at once."""
    if matrix.flags.f_contiguous:
        return matrix.T
    transposed = np.empty(matrix.shape[::-1], matrix.dtype)
    strip_rows = max(64, _TRANSPOSE_STRIP_BYTES // max(1, matrix[:1].nbytes))
    for start in range(0, len(matrix), strip_rows):
        transposed[:, start : start + strip_rows] = matrix[start : start + strip_rows].T
    return transposed


class NpyHeader(NamedTuple):
    """The description of an array that stands at the start of a .npy file."""

    shape: tuple[int, ...]
    fortran_order: bool
    dtype: np.dtype

    @property
    def nbytes(self) -> int:
        return self.dtype.itemsize * int(np.prod(self.shape, dtype=object))  # Python's integers cannot overflow.


def _read_header(file: IO[bytes]) -> NpyHeader:
    read = npy.read_array_header_1_0 if npy.read_magic(file) == (1, 0) else npy.read_array_header_2_0
    return NpyHeader(*read(file))


class NumpyFile(ArrayTable):
    """A .npy file, or a .npz archive of several arrays.

    The largest array sets the number of rows. Arrays of another length give no columns, and are written whole.
    """

    def __init__(self, source: InputFile, as_vectors: bool = False) -> None:
        self.source = source
        self.name = source.name
        self.paths = source.paths
        self._is_archive = source.compression == ".zip"
        self.format = "NumPy archive" if self._is_archive else "NumPy array"
        self.suffix = ".npz" if self._is_archive else ".npy"
        self._loaded: dict[str, np.ndarray] = {}

        names = [member.removesuffix(".npy") for member in source.members()] if self._is_archive else [""]
        self._headers = {name: self._load_header(name) for name in names}
        largest = max(self._headers.values(), key=lambda header: (bool(header.shape), header.nbytes))
        if not largest.shape:
            raise CoresetError(f"{self.name} holds a single value. Save an array of rows.")
        self.row_count = largest.shape[0]
        empty_arrays = {
            name: np.empty((0, *header.shape[1:]), header.dtype)
            for name, header in self._headers.items()
            if header.shape[:1] == (self.row_count,)
        }
        self._set_schema(empty_arrays, as_vectors)
        if others := [name for name in names if name not in empty_arrays]:
            arrays = f"Arrays that do not have {self.row_count:,} rows"
            self.notes = [f"{arrays} are ignored, and are copied whole to the output: {', '.join(others)}."]

    def __getstate__(self) -> dict[str, object]:
        return self.__dict__ | {"_loaded": {}}

    @contextmanager
    def _open(self, name: str) -> Iterator[IO[bytes]]:
        """Open one array as a .npy stream."""
        with self.source.reading_errors(SyntaxError, TokenError, KeyError), self.source.open_raw() as file:
            if self._is_archive:
                with zipfile.ZipFile(file) as archive, archive.open(f"{name}.npy") as member:
                    yield member
            elif self.source.compression:
                with self.source.on_disk() as path, path.open("rb") as uncompressed:
                    yield uncompressed
            else:
                yield file

    def _load_header(self, name: str) -> NpyHeader:
        with self._open(name) as file:
            header = _read_header(file)
        if header.dtype.hasobject:
            raise CoresetError(
                f"{self.name} holds pickled Python objects, which are never loaded. "
                "Save numbers or strings instead, as in array.astype(str)."
            )
        return header

    def _map_or_load(self, name: str) -> np.ndarray | None:
        """Return the whole array, memory-mapped or in memory, or None if it is too large and must be streamed."""
        self.source.check_unchanged()
        if self.paths and not self.source.compression:
            with self.source.reading_errors():
                return np.load(self.source.path, mmap_mode="r", allow_pickle=False)
        header = self._headers[name]
        # An array in Fortran order cannot be streamed by rows.
        should_load = header.nbytes <= self.source.max_cached_bytes or header.fortran_order
        if should_load and name not in self._loaded:
            check_memory(header.nbytes, current_limits().memory, f"Reading {self.name}")
            with self._open(name) as file:
                self._loaded[name] = npy.read_array(file, allow_pickle=False)
        return self._loaded.get(name)

    def _stream(self, name: str, size: int, start: int) -> Iterator[np.ndarray]:
        with self._open(name) as file:
            header = _read_header(file)
            row_bytes = header.nbytes // self.row_count
            file.seek(file.tell() + start * row_bytes)
            for first in range(start, self.row_count, size):
                count = min(size, self.row_count - first)
                yield np.frombuffer(file.read(count * row_bytes), header.dtype).reshape(count, *header.shape[1:])

    def _read_array(self, name: str, size: int, start: int) -> Iterator[np.ndarray]:
        array = self._map_or_load(name)
        if array is None:
            yield from self._stream(name, size, start)
            return
        for first in range(start, self.row_count, size):
            self.source.check_unchanged()
            yield _read_rows(array, slice(first, first + size))

    def _take_from_array(self, name: str, rows: IntArray) -> Iterator[np.ndarray]:
        array = self._map_or_load(name)
        if array is not None:
            return self._take_in_batches(array, rows)
        batches = zip(self._rows_by_batch(rows), self._stream(name, self.batch_size, 0), strict=False)
        return (batch[rows_in_batch] for (_, rows_in_batch), batch in batches if len(rows_in_batch))

    def fingerprint_parts(self) -> Iterator[BytesLike]:
        return self.source.raw_blocks()

    def can_copy(self) -> bool:
        return True

    def copy_to(self, rows: IntArray, file: IO[bytes], drop: Sequence[str], extra: ExtraColumns) -> None:
        if self._is_archive:
            self._copy_archive(rows, file, drop, extra)
        elif extra:
            raise CoresetError(f'A .npy file cannot hold the added column "{next(iter(extra))}". Write a .npz file.')
        else:
            write_npy_chunks(file, self._output_chunks("", rows, drop), len(rows))

    def _copy_archive(self, rows: IntArray, file: IO[bytes], drop: Sequence[str], extra: ExtraColumns) -> None:
        with zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED) as archive:
            for name in self._headers:
                if name not in self._columns_by_array:
                    with self._open(name) as original, create_zip_member(archive, f"{name}.npy") as member:
                        copyfileobj(original, member)
                elif not set(self._columns_by_array[name]).issubset(drop):
                    write_npz_member(archive, name, self._output_chunks(name, rows, drop), len(rows))
            for name, values in extra.items():
                write_npz_member(archive, name, [values], len(rows))

    def _output_chunks(self, name: str, rows: IntArray, drop: Sequence[str]) -> Iterator[np.ndarray]:
        return (self._drop_columns(name, chunk, drop) for chunk in self._take_from_array(name, rows))


def write_npy_chunks(file: IO[bytes], chunks: Iterable[np.ndarray], row_count: int) -> None:
    """Write one array in the .npy format, given chunks of its rows."""
    for index, chunk in enumerate(chunks):
        if index == 0:
            header = {
                "descr": npy.dtype_to_descr(chunk.dtype),
                "fortran_order": False,
                "shape": (row_count, *chunk.shape[1:]),
            }
            npy.write_array_header_1_0(file, header)
        file.write(chunk.tobytes())


def write_npz_member(archive: zipfile.ZipFile, name: str, chunks: Iterable[np.ndarray], row_count: int) -> None:
    """Add one array to a .npz archive, given chunks of its rows."""
    with create_zip_member(archive, f"{name}.npy") as member:
        write_npy_chunks(member, chunks, row_count)
