"""A hash for each row, by which equal rows are known."""

from dataclasses import dataclass
from itertools import compress
from typing import NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from coreset.features.keys import hash_cells, mix
from coreset.features.kinds import Column

Hashes = NDArray[np.uint64]


class Hashed(NamedTuple):
    hashes: Hashes
    batch: pa.Table
    start: int


@dataclass(frozen=True)
class Hasher:
    columns: dict[str, Column]  # under the table's own names
    roughly: bool = False  # for rows that may have been through a spreadsheet

    def only(self, is_kept: list[bool]) -> "Hasher":
        return Hasher(dict(compress(self.columns.items(), is_kept)), self.roughly)

    def __call__(self, batch: pa.Table, start: int) -> Hashed:
        hashes = np.zeros(len(batch), np.uint64)
        for name, column in self.columns.items():
            hashes = mix(hashes + hash_cells(batch[name], column.spelling, column.cased, self.roughly) + np.uint64(1))
        return Hashed(hashes, batch, start)
