"""Families of exact and near copies within one table."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from coreset.arrays import IntArray
from coreset.dataset.hashing import RowHasher
from coreset.duplicates.columns import ROWS, Content, DuplicateCriteria, find_content
from coreset.duplicates.equal import hash_rows
from coreset.duplicates.hashing import Sketcher, each_batch, fit_sketcher
from coreset.duplicates.lsh import link_families
from coreset.duplicates.signatures import SKETCH_BYTES, Sketches
from coreset.errors import pluralize
from coreset.io.table import Table
from coreset.options import ResourceOptions
from coreset.runtime.compute import check_memory, job_count, spare_bytes

_LINKING_BYTES = 80  # for each row, beside its sketch
_SORTING_BYTES = 56  # for each row and thread


@dataclass(frozen=True)
class DuplicateClusters:
    labels: IntArray  # each row's family. They count from 0, in the order of their first rows.
    basis: str  # "images", "texts", "embeddings", or "rows" for equal rows
    columns: list[str]  # those that were compared
    crowded: int  # different rows that were so alike that they had to be nearer than was asked

    @property
    def sizes(self) -> IntArray:
        return np.bincount(self.labels)

    @property
    def duplicate_count(self) -> int:
        """The rows beyond the first of each family."""
        return len(self.labels) - len(self.sizes)


def find_clusters(table: Table, criteria: DuplicateCriteria, resources: ResourceOptions) -> DuplicateClusters:
    return families_in(find_content(table, criteria.column_spec, criteria.roles), criteria, resources)


def families_in(content: Content, criteria: DuplicateCriteria, resources: ResourceOptions) -> DuplicateClusters:
    """A copy of a copy is in the family too, as long as that makes no crowd."""
    table = content.sample.table
    if content.basis == ROWS:
        firsts, crowded = _first_equal_rows(content, resources), 0
    else:
        sketches = _sketch_all(table, fit_sketcher(content, content.basis, criteria), resources)
        fitting = spare_bytes(resources.memory) // (_SORTING_BYTES * table.row_count) - 1
        firsts, crowded = link_families(sketches, criteria.near, max(1, min(job_count(resources.jobs), fitting)))
    numbers = np.cumsum(firsts == np.arange(len(firsts))) - 1
    return DuplicateClusters(numbers[firsts], content.basis, content.names_by_basis[content.basis], crowded)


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


def cluster_facts(families: DuplicateClusters) -> dict[str, Any]:
    """`rows` are those beyond the first of each family, and a lone row is no family here."""
    sizes = families.sizes
    return {
        "by": families.basis,
        "columns": families.columns,
        "rows": families.duplicate_count,
        "families": int((sizes > 1).sum()),
        "largest": int(sizes.max()),
        "crowded": families.crowded,
    }


def cluster_lines(facts: dict[str, Any]) -> list[str]:
    if not facts["rows"]:
        return [f"No {facts['by']} are copies of one another."]
    relation = "equal to" if facts["by"] == ROWS else "exact or near copies of"
    families = f"{facts['families']:,} {'family' if facts['families'] == 1 else 'families'}"
    lines = [
        f"{facts['rows']:,} of the {facts['by']} are {relation} others, in {families} of up to {facts['largest']:,}."
    ]
    if facts["crowded"]:
        lines.append(f"{pluralize(facts['crowded'], 'row')} were so much alike that their copies had to be nearer.")
    return lines
