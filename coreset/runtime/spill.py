"""Arrays that many passes need, held in memory up to a budget and in temporary files beyond it."""

import mmap
import shutil
import tempfile
import weakref
from collections.abc import Callable
from contextlib import suppress
from dataclasses import fields, is_dataclass, replace
from functools import cached_property
from itertools import count
from pathlib import Path
from threading import Lock
from typing import Any, TypeVar

import numpy as np
import psutil
from numpy.typing import NDArray

from coreset.errors import CoresetError
from coreset.runtime.compute import spare_bytes
from coreset.runtime.storage import TemporaryFolder

Arrays = TypeVar("Arrays", bound=tuple[NDArray[Any], ...])  # A named tuple of arrays.
Value = TypeVar("Value")

_MAX_SPILL_BYTES = 20 * 10**9
_ALIGNMENT = 64  # Each array starts on a cache line.


class ArrayStore:
    """Keeps named tuples of arrays. A change to a loaded array lasts, whether it is in memory or in a file."""

    def __init__(self, max_bytes: int):
        self._spare_bytes = max_bytes
        self._file_numbers = count()

    def keep(self, arrays: Arrays) -> Callable[[], Arrays]:
        """Return a function that loads the arrays. A file takes memory only while its array is in use."""
        tuple_type: Callable[..., Arrays] = type(arrays)
        loaders = [self._keep_array(array) for array in arrays]
        return lambda: tuple_type(*(load() for load in loaders))

    @cached_property
    def _folder(self) -> TemporaryFolder:
        return TemporaryFolder()

    def _keep_array(self, array: NDArray[Any]) -> Callable[[], NDArray[Any]]:
        if array.nbytes <= max(0, self._spare_bytes):
            self._spare_bytes -= array.nbytes
            return lambda: array
        name, dtype, shape = str(next(self._file_numbers)), array.dtype, array.shape
        try:
            (self._folder.path / name).write_bytes(np.ascontiguousarray(array).data)
        except OSError as error:
            raise CoresetError(
                f"Cannot write a temporary file: {error.strerror}. Name another folder in TMPDIR."
            ) from error
        # The function refers to this store, which keeps the folder from being removed.
        return lambda: np.asarray(np.memmap(self._folder.path / name, dtype, "r+", shape=shape))


def spill_capacity() -> int:
    """Return how large a `SpillFile` may grow: to half of the free space, which on a RAM disk is that of the memory."""
    folder = Path(tempfile.gettempdir()).resolve()
    free = shutil.disk_usage(folder).free
    mounts = [mount for mount in psutil.disk_partitions(all=True) if folder.is_relative_to(mount.mountpoint)]
    if mounts and max(reversed(mounts), key=lambda mount: len(mount.mountpoint)).fstype in ("tmpfs", "ramfs"):
        free = min(free, spare_bytes(None))
    return min(_MAX_SPILL_BYTES, free // 2)


class SpillFile:
    """Holds the arrays of dataclasses that could be computed again, in a file that cannot outlive the process."""

    def __init__(self) -> None:
        self._lock = Lock()
        self._file = tempfile.TemporaryFile()  # noqa: SIM115
        weakref.finalize(self, self._file.close)

    def store(self, value: Value) -> Callable[[], Value] | None:
        """Return a function that loads the value. If the disk fills up, free it, and from then on return None."""
        with self._lock:
            if self._file.closed:
                return None
            try:
                start = self._pad(mmap.ALLOCATIONGRANULARITY)
                rebuild = self._write(value, start)
                size = self._pad(mmap.ALLOCATIONGRANULARITY) - start
                self._file.flush()
            except OSError:
                with suppress(OSError):
                    self._file.close()
                return None
        # A private mapping is read without a copy or a lock, and a change to it does not reach the file.
        return lambda: rebuild(mmap.mmap(self._file.fileno(), size, offset=start, access=mmap.ACCESS_COPY))

    def _write(self, value: Any, start: int) -> Callable[[mmap.mmap], Any]:
        """Write the value's arrays, and return a function that rebuilds it from the file's bytes from `start` on."""
        if is_dataclass(value) and not isinstance(value, type):
            parts = {field.name: self._write(getattr(value, field.name), start) for field in fields(value)}
            shell = replace(value, **dict.fromkeys(parts))
            return lambda data: replace(shell, **{name: rebuild(data) for name, rebuild in parts.items()})
        if not isinstance(value, np.ndarray) or not value.size:
            return lambda _: value
        # The layout is kept, since the rounding of matrix products depends on it.
        order: Any = "F" if np.isfortran(value) else "C"
        shape, dtype, offset = value.shape, value.dtype, self._pad(_ALIGNMENT) - start
        self._file.write(value.ravel(order).data)
        return lambda data: np.ndarray(shape, dtype, data, offset, order=order)

    def _pad(self, alignment: int) -> int:
        """Lengthen the file to a multiple of `alignment`, and return its length."""
        self._file.write(bytes(-self._file.tell() % alignment))
        return self._file.tell()
