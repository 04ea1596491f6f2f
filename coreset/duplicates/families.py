"""Families of exact and near copies within one table."""

from dataclasses import dataclass

import numpy as np

from coreset.arrays import IntArray
from coreset.dataset.hashing import RowHasher
from coreset.duplicates.content import ROWS, Content, Criteria, find_content
from coreset.duplicates.equal import hash_rows
from coreset.duplicates.neighbours import link_families
from coreset.duplicates.sketchers import Sketcher, each_batch, fit_sketcher
from coreset.duplicates.sketches import SKETCH_BYTES, Sketches
from coreset.io.table import Table
from coreset.options import ResourceOptions
from coreset.runtime.memory import check_memory, spare_bytes
from coreset.runtime.parallel import job_count

_LINKING_BYTES = 80  # for each row, beside its sketch
_SORTING_BYTES = 56  # for each row and thread


@dataclass(frozen=True)
class DuplicateClusters:
    numbers: IntArray  # each row's family. They count from 0, in the order of their first rows.
    way: str  # "images", "texts", "embeddings", or "rows" for equal rows
    columns: list[str]  # those that were compared
    crowded: int  # different rows that were so alike that they had to be nearer than was asked

    @property
    def sizes(self) -> IntArray:
        return np.bincount(self.numbers)

    @property
    def copy_count(self) -> int:
        """The rows beyond the first of each family."""
        return len(self.numbers) - len(self.sizes)


def find_families(table: Table, criteria: Criteria, resources: ResourceOptions) -> DuplicateClusters:
    return families_in(find_content(table, criteria.wishes, criteria.roles), criteria, resources)


def families_in(content: Content, criteria: Criteria, resources: ResourceOptions) -> DuplicateClusters:
    """A copy of a copy is in the family too, as long as that makes no crowd."""
    table = content.sample.table
    if content.way == ROWS:
        firsts, crowded = _first_equal_rows(content, resources), 0
    else:
        sketches = _sketch_all(table, fit_sketcher(content, content.way, criteria), resources)
        fitting = spare_bytes(resources.memory) // (_SORTING_BYTES * table.row_count) - 1
        firsts, crowded = link_families(sketches, criteria.near, max(1, min(job_count(resources.jobs), fitting)))
    numbers = np.cumsum(firsts == np.arange(len(firsts))) - 1
    return DuplicateClusters(numbers[firsts], content.way, content.names[content.way], crowded)


def _first_equal_rows(content: Content, resources: ResourceOptions) -> IntArray:
    table = content.sample.table
    if not content.matched:
        return np.arange(table.row_count)
    hashes = hash_rows(table, RowHasher({column.name: column for column in content.watched}), resources)
    _, firsts, which = np.unique(hashes, return_index=True, return_inverse=True)
    return firsts[which]


def _sketch_all(table: Table, sketcher: Sketcher, resources: ResourceOptions) -> Sketches:
    held = table.row_count * SKETCH_BYTES * len(sketcher.columns)
    check_memory(held + table.row_count * _LINKING_BYTES, resources.memory, "Finding copies")
    sketches = Sketches.blank(table.row_count, len(sketcher.columns))
    for start, (found, rows) in each_batch(table, sketcher, sketcher.rows, resources, held):
        sketches.put(start + rows, found)
    return sketches
