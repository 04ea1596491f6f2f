"""A hash for each row, by which equal rows are known."""

from dataclasses import dataclass, replace
from itertools import compress
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from coreset.arrays import HashArray, splitmix64
from coreset.features.cell_values import hash_cells
from coreset.features.embeddings import content_keys
from coreset.features.type_inference import Column
from coreset.io.table import IMAGE_PATHS_KEY, Table


class Hashed(NamedTuple):
    hashes: HashArray
    batch: pa.Table
    start: int


@dataclass(frozen=True)
class RowHasher:
    columns: dict[str, Column]  # under the table's own names
    roughly: bool = False  # for rows that may have been through a spreadsheet
    images: Table | None = None  # a folder, whose images are then known by their bytes and not by their paths

    def only(self, is_kept: list[bool]) -> "RowHasher":
        return replace(self, columns=dict(compress(self.columns.items(), is_kept)))

    def __call__(self, batch: pa.Table, start: int) -> Hashed:
        hashes = np.zeros(len(batch), np.uint64)
        for name in self.columns:
            hashes = splitmix64(hashes + self.of_column(batch, name) + np.uint64(1))
        return Hashed(hashes, batch, start)

    def of_column(self, batch: pa.Table, name: str) -> HashArray:
        if self.images and holds_images(self.images, name):
            return content_keys("image", batch[name].to_pylist(), self.images)
        return hash_cells(batch[name], self.columns[name].format, self.columns[name].case_sensitive, self.roughly)


def holds_images(table: Table, name: str) -> bool:
    return IMAGE_PATHS_KEY in (table.schema.field(name).metadata or {})
