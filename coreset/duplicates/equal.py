"""Plain rows, which are copies only if they are equal."""

import numpy as np

from coreset.arrays import HashArray
from coreset.dataset.hashing import Hashed, RowHasher
from coreset.dataset.passes import Passes
from coreset.io.table import Table
from coreset.options import ResourceOptions
from coreset.runtime.compute import check_memory

_BYTES_A_ROW = 64  # the hashes, and what sorting them takes


def hash_rows(table: Table, hasher: RowHasher, resources: ResourceOptions) -> HashArray:
    check_memory(_BYTES_A_ROW * table.row_count, resources.memory, "Finding equal rows")
    passes = Passes(table, list(hasher.columns), hasher, resources, result_bytes=16 * table.row_count)
    return np.concatenate(list(passes.run("Finding equal rows", _hashes_of)))


def _hashes_of(part: Hashed, _: None) -> HashArray:
    return part.hashes
