"""NumPy's .npy and .npz files. Nothing in them is ever unpickled."""

import io
import zipfile
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from shutil import copyfileobj
from tokenize import TokenError
from typing import IO, Any, NamedTuple

import numpy as np
from numpy.lib import format as npy
from numpy.typing import NDArray

from coreset.arrays import IntArray
from coreset.errors import CoresetError
from coreset.io.formats.arrays import ArrayTable, read_rows
from coreset.io.storage import Source, zip_member
from coreset.io.table import Extra


class Header(NamedTuple):
    shape: tuple[int, ...]
    fortran: bool
    dtype: np.dtype[Any]

    @property
    def size(self) -> int:
        return self.dtype.itemsize * int(np.prod(self.shape, dtype=object))


class NumpyFile(ArrayTable):
    def __init__(self, source: Source, whole_rows: bool = False) -> None:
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
        with self.source.errors(SyntaxError, TokenError, KeyError), self.source.raw() as file:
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
            with self.source.errors():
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
        runs = zip(self.spans(rows), self._stream(name, self.pass_rows, 0), strict=False)
        return (run[local] for (_, local), run in runs if len(local))

    def content(self) -> Iterator[Any]:
        return self.source.raw_blocks()

    def can_copy(self) -> bool:
        return True

    def copy(self, rows: IntArray, file: IO[bytes], drop: Sequence[str], extra: Extra) -> None:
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
