"""NumPy arrays that share their first axis, as a table."""

import io
import mmap
import zipfile
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from shutil import copyfileobj
from tokenize import TokenError
from typing import IO, Any, NamedTuple

import numpy as np
import pyarrow as pa
from numpy.lib import format as npy
from numpy.typing import NDArray

from coreset.arrays import IntArray, rows_in_range
from coreset.errors import CoresetError
from coreset.io.files import InputFile, zip_member
from coreset.io.interop import from_numpy, from_objects
from coreset.io.table import ColumnNames, ExtraColumns, Table, check_width, select_columns, unique_names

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

    def to_arrow(self, arrays: Arrays, columns: ColumnNames) -> pa.Table:
        parts = [column for array in arrays.values() for column in self._columns(array)]
        return select_columns(
            pa.Table.from_arrays(parts, [name for key in arrays for name in self.columns_of[key]]), columns
        )

    def _needed(self, columns: ColumnNames) -> list[str]:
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
        return ((at, rows_in_range(rows, at, at + self.batch_size)) for at in range(0, rows[-1] + 1, self.batch_size))

    def read_chunks(self, size: int, start: int, columns: ColumnNames) -> Iterator[pa.Table]:
        return self._join({name: self.runs(name, size, start) for name in self._needed(columns)}, columns)

    def take_chunks(self, rows: IntArray, columns: ColumnNames = None) -> Iterator[pa.Table]:
        return self._join({name: self.picked(name, rows) for name in self._needed(columns)}, columns)

    def _join(self, streams: Mapping[str, Iterator[NDArray[Any]]], columns: ColumnNames) -> Iterator[pa.Table]:
        for parts in zip(*streams.values(), strict=True):
            yield self.to_arrow(dict(zip(streams, parts, strict=True)), columns)

    def fingerprint_parts(self) -> Iterator[Any]:
        for name in self.columns_of:
            for run in self.runs(name, self.batch_size, 0):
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


"""NumPy's .npy and .npz files. Nothing in them is ever unpickled."""


class Header(NamedTuple):
    shape: tuple[int, ...]
    fortran: bool
    dtype: np.dtype[Any]

    @property
    def size(self) -> int:
        return self.dtype.itemsize * int(np.prod(self.shape, dtype=object))


class NumpyFile(ArrayTable):
    def __init__(self, source: InputFile, whole_rows: bool = False) -> None:
        self.source, self.name, self.paths, self.whole_rows = source, source.name, source.paths, whole_rows
        self.is_archive = source.compression == ".zip"
        self.format, self.suffix = ("NumPy archive", ".npz") if self.is_archive else ("NumPy array", ".npy")
        names = [name.removesuffix(".npy") for name in source.members()] if self.is_archive else [""]
        self.headers = {name: self._header(name) for name in names}
        self.held: dict[str, NDArray[Any]] = {}
        shape = max(self.headers.values(), key=lambda header: (bool(header.shape), header.size)).shape
        if not shape:
            raise CoresetError(f"{self.name} holds a single value, not rows.")
        aligned = {name: header for name, header in self.headers.items() if header.shape[:1] == shape[:1]}
        self.describe({name: np.empty((0, *own.shape[1:]), own.dtype) for name, own in aligned.items()}, shape[0])
        if others := [name for name in names if name not in aligned]:
            self.notes = [f"Not matched, and written whole, for want of {shape[0]:,} rows: {', '.join(others)}."]

    def __getstate__(self) -> dict[str, Any]:
        return self.__dict__ | {"held": {}}

    @contextmanager
    def _open(self, name: str) -> Iterator[IO[bytes]]:
        with self.source.reading_errors(SyntaxError, TokenError, KeyError), self.source.open_raw() as file:
            if self.is_archive:
                with zipfile.ZipFile(file) as archive, archive.open(f"{name}.npy") as member:
                    yield member
            else:
                yield io.BytesIO(b"".join(self.source.blocks())) if self.source.compression else file

    def _header(self, name: str) -> Header:
        with self._open(name) as file:
            header = _read_header(file)
        if header.dtype.hasobject:
            way_out = "Save numbers or strings instead, as in array.astype(str)."
            raise CoresetError(f"{self.name} holds pickled Python objects, which are never loaded. {way_out}")
        return header

    def _whole(self, name: str) -> NDArray[Any] | None:
        """The array mapped or in memory, or None if it has to be streamed."""
        self.source.check_unchanged()
        if self.paths and not self.source.compression:
            with self.source.reading_errors():
                return np.load(self.source.path, mmap_mode="r", allow_pickle=False)
        if name not in self.held and (self.headers[name].size <= self.source.room or self.headers[name].fortran):
            with self._open(name) as file:
                self.held[name] = npy.read_array(file, allow_pickle=False)
        return self.held.get(name)

    def runs(self, name: str, size: int, start: int) -> Iterator[NDArray[Any]]:
        array = self._whole(name)
        if array is None:
            yield from self._stream(name, size, start)
            return
        for at in range(start, self.row_count, size):
            self.source.check_unchanged()
            yield read_rows(array, slice(at, at + size))

    def _stream(self, name: str, size: int, start: int) -> Iterator[NDArray[Any]]:
        with self._open(name) as file:
            header = _read_header(file)
            row_bytes = header.size // self.row_count
            file.seek(file.tell() + start * row_bytes)
            for at in range(start, self.row_count, size):
                count = min(size, self.row_count - at)
                yield np.frombuffer(file.read(count * row_bytes), header.dtype).reshape(count, *header.shape[1:])

    def picked(self, name: str, rows: IntArray) -> Iterator[NDArray[Any]]:
        array = self._whole(name)
        if array is not None:
            return (read_rows(array, local + start) for start, local in self.spans(rows) if len(local))
        runs = zip(self.spans(rows), self._stream(name, self.batch_size, 0), strict=False)
        return (run[local] for (_, local), run in runs if len(local))

    def fingerprint_parts(self) -> Iterator[Any]:
        return self.source.raw_blocks()

    def can_copy(self) -> bool:
        return True

    def copy_to(self, rows: IntArray, file: IO[bytes], drop: Sequence[str], extra: ExtraColumns) -> None:
        def kept(name: str) -> Iterator[NDArray[Any]]:
            return (self.less(name, run, drop) for run in self.picked(name, rows))

        if not self.is_archive:
            if extra:
                raise CoresetError(f'A .npy file has no room for "{next(iter(extra))}". Write a .npz file with -o.')
            return write_npy(file, kept(""), len(rows))
        with zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED) as archive:
            for name in self.headers:
                if name not in self.columns_of:
                    with self._open(name) as original, zip_member(archive, f"{name}.npy") as member:
                        copyfileobj(original, member)
                elif not set(self.columns_of[name]) <= set(drop):
                    write_member(archive, name, kept(name), len(rows))
            for name, values in extra.items():
                write_member(archive, name, [values], len(rows))
        return None


def _read_header(file: IO[bytes]) -> Header:
    read = npy.read_array_header_1_0 if npy.read_magic(file) == (1, 0) else npy.read_array_header_2_0
    return Header(*read(file))


def write_npy(file: IO[bytes], runs: Iterable[NDArray[Any]], row_count: int) -> None:
    """One array from runs of its rows."""
    for at, run in enumerate(runs):
        if at == 0:
            shape = (row_count, *run.shape[1:])
            npy.write_array_header_1_0(
                file, {"descr": npy.dtype_to_descr(run.dtype), "fortran_order": False, "shape": shape}
            )
        file.write(run.tobytes())


def write_member(archive: zipfile.ZipFile, name: str, runs: Iterable[NDArray[Any]], row_count: int) -> None:
    with zip_member(archive, f"{name}.npy") as member:
        write_npy(member, runs, row_count)
