"""A hash of each row, by which equal rows are recognised within a table and across tables."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import compress

import numpy as np
import pyarrow as pa

from coreset.arrays import HashArray, splitmix64
from coreset.features.cell_values import hash_cells
from coreset.features.columns import Column
from coreset.features.embeddings import content_hashes
from coreset.io.table import IMAGE_PATHS_KEY, Table


@dataclass(frozen=True)
class RowHasher:
    """Hashes the values of some columns, whatever format they are written in."""

    columns: dict[str, Column]  # The keys are the table's own names for them.
    is_lenient: bool = False  # Whether to ignore the precision that a spreadsheet loses.
    image_folder: Table | None = None  # If it is given, its images are hashed by their bytes and not by their paths.

    def select_columns(self, mask: Sequence[bool]) -> "RowHasher":
        return replace(self, columns=dict(compress(self.columns.items(), mask)))

    def hash_rows(self, batch: pa.Table) -> HashArray:
        hashes = np.zeros(len(batch), np.uint64)
        for name in self.columns:
            hashes = splitmix64(hashes + self.hash_column(batch, name) + np.uint64(1))
        return hashes

    def hash_column(self, batch: pa.Table, name: str) -> HashArray:
        if self.image_folder and holds_image_paths(self.image_folder, name):
            return content_hashes("image", batch[name].to_pylist(), self.image_folder)
        column = self.columns[name]
        return hash_cells(batch[name], column.format, column.case_sensitive, self.is_lenient)


def holds_image_paths(table: Table, name: str) -> bool:
    return IMAGE_PATHS_KEY in (table.schema.field(name).metadata or {})
