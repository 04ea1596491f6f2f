"""What every source of rows offers: a stream of Arrow batches that can be read again."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

Rows = NDArray[np.int64]

IMAGE_PATHS = b"coreset.images"  # field metadata of a column that is known to hold image paths
SPARSE_WIDTH = b"coreset.sparse"  # field metadata of a map<int32, float> column: the matrix's width


@dataclass(frozen=True)
class Reading:
    """Overrides for how a file is read. None means that it is found from the file."""

    separator: str | None = None
    encoding: str | None = None
    header: bool | None = None
    skip: int | None = None
    decimal: str | None = None
    sheet: str | None = None


class Table(ABC):
    """Rows in a fixed order. A table of files pickles small, so that a worker can read its own rows."""

    name: str  # how messages call it
    format: str
    schema: pa.Schema  # names are unique and not empty; a text file's cells are strings, as typed
    row_count: int
    row_bytes: int  # a row's rough size in Arrow's memory
    paths: Sequence[Path] = ()  # the files that it is read from
    notes: Sequence[str] = ()  # what was passed over, a sentence each
    label: str | None = None  # the column that the source itself marks as the label
    decimal: str | None = None  # the decimal mark to assume where a column's own values leave it open

    @abstractmethod
    def batches(self, size: int, start: int = 0, columns: Sequence[str] | None = None) -> Iterator[pa.Table]:
        """The rows from `start` on, exactly `size` at a time until the last batch."""

    @abstractmethod
    def fingerprint(self) -> str:
        """A hash of the content and of how it is read."""

    def take(self, rows: Rows, columns: Sequence[str] | None = None) -> pa.Table:
        """The rows at these sorted positions."""
        raise NotImplementedError

    def subset(self, rows: Rows, drop: Sequence[str] = ()) -> Any:
        """The rows at these sorted positions in the caller's own type; for a file, a typed Arrow table."""
        raise NotImplementedError

    def find(self, column: str | int) -> str:
        """The column that a user means by a name, in any letter case, or by a position such as -1."""
        raise NotImplementedError
