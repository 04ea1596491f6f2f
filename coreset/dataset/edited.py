"""Rows of an earlier subset in which one cell has been changed since, such as a label that was corrected."""

from functools import partial

import numpy as np
import pyarrow as pa

from coreset.arrays import HashArray, IntArray, splitmix64
from coreset.dataset.hashing import RowHasher
from coreset.dataset.passes import Passes
from coreset.io.table import Table
from coreset.options import ResourceOptions

_LEAST_COLUMNS = 3


def find_edited(
    table: Table, ours: RowHasher, sought: pa.Table, theirs: RowHasher, resources: ResourceOptions
) -> tuple[IntArray, IntArray]:
    """The table's rows that differ from a sought one in a single column, and the places of those sought.

    Where several rows fit so, the other columns do not tell which is meant, and none is given.
    """
    if len(ours.columns) < _LEAST_COLUMNS:
        return np.empty(0, np.int64), np.empty(0, np.int64)
    keys = _without_each_column(theirs, sought)
    passes = Passes(table, list(ours.columns), lambda batch, start: (batch, start), resources)
    found = passes.run("Finding rows", partial(_fitting, ours, np.unique(keys)))
    rows, hashes = map(np.concatenate, zip(*found, strict=True))
    hashes, firsts, counts = np.unique(hashes, return_index=True, return_counts=True)
    is_found = np.isin(keys, hashes[counts == 1]).any(0)
    return np.unique(rows[firsts[counts == 1]]), np.flatnonzero(is_found)


def _fitting(hasher: RowHasher, sought: HashArray, part: tuple[pa.Table, int], _: None) -> tuple[IntArray, HashArray]:
    batch, start = part
    keys = _without_each_column(hasher, batch)
    is_sought = sought[np.searchsorted(sought, keys).clip(max=len(sought) - 1)] == keys
    return start + np.nonzero(is_sought)[1], keys[is_sought]


def _without_each_column(hasher: RowHasher, batch: pa.Table) -> HashArray:
    """(columns, rows): a hash of each row's other cells."""
    salts = splitmix64(np.arange(1, len(hasher.columns) + 1, dtype=np.uint64))[:, None]
    cells = splitmix64(np.array([hasher.of_column(batch, name) for name in hasher.columns]) + salts)
    return np.asarray(cells.sum(0) - cells)
