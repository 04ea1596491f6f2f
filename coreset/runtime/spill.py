"""Arrays that many passes need, held in memory up to a budget and in temporary files beyond it."""

from collections.abc import Callable
from functools import cached_property
from itertools import count
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from coreset.errors import CoresetError
from coreset.runtime.storage import TemporaryFolder

Arrays = TypeVar("Arrays", bound=tuple[NDArray[Any], ...])  # A named tuple of arrays.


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
