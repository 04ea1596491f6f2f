"""Group the rows of one table into clusters of exact duplicates and near-duplicates."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from coreset.arrays import IntArray
from coreset.dataset.hashing import RowHasher
from coreset.duplicates.columns import ROWS, DuplicateCriteria, TableContent
from coreset.duplicates.hashing import SignatureHasher, fit_hasher, hash_plain_rows, map_batches
from coreset.duplicates.lsh import cluster_signatures
from coreset.duplicates.signatures import SIGNATURE_BYTES, Signatures
from coreset.errors import pluralize
from coreset.io.table import Table
from coreset.options import ResourceOptions
from coreset.runtime.compute import check_memory, job_count, spare_bytes

_LINKING_BYTES_PER_ROW = 80  # Clustering takes this much beside a row's signature.
_SORTING_BYTES_PER_ROW = 56  # Each thread takes this much more.


@dataclass(frozen=True)
class DuplicateClusters:
    """The duplicate cluster of every row. A row without duplicates is a cluster of its own."""

    labels: IntArray  # Clusters are numbered from 0, in the order of their first rows.
    basis: str  # It is "images", "texts", "embeddings", or "rows" for equal rows.
    columns: list[str]  # These are the columns that were compared.
    oversized_rows: int  # This many distinct rows formed oversized clusters, and were held to a stricter threshold.

    @property
    def sizes(self) -> IntArray:
        return np.bincount(self.labels)

    @property
    def duplicate_count(self) -> int:
        """The number of rows beyond the first of each cluster."""
        return len(self.labels) - len(self.sizes)


def find_clusters(content: TableContent, criteria: DuplicateCriteria, resources: ResourceOptions) -> DuplicateClusters:
    """Cluster a table's rows on the most reliable basis that it allows."""
    table = content.table
    if content.basis == ROWS:
        first_rows = _first_equal_rows(content, resources)
        oversized_rows = 0
    else:
        signatures = _hash_table(table, fit_hasher(content, criteria), resources)
        jobs_in_memory = spare_bytes(resources.memory) // (_SORTING_BYTES_PER_ROW * table.row_count) - 1
        jobs = max(1, min(job_count(resources.jobs), jobs_in_memory))
        first_rows, oversized_rows = cluster_signatures(signatures, criteria.min_similarity, jobs)

    is_first = first_rows == np.arange(table.row_count)
    labels = (np.cumsum(is_first) - 1)[first_rows]
    return DuplicateClusters(labels, content.basis, content.names_by_basis[content.basis], oversized_rows)


def _first_equal_rows(content: TableContent, resources: ResourceOptions) -> IntArray:
    """Return the first row that equals each row. With no column to compare, no two rows are equal."""
    if not content.matched:
        return np.arange(content.table.row_count)
    hasher = RowHasher([column.name for column in content.tracked])
    hashes = hash_plain_rows(content.table, hasher, resources)
    _, first_rows, inverse = np.unique(hashes, return_index=True, return_inverse=True)
    return first_rows[inverse]


def _hash_table(table: Table, hasher: SignatureHasher, resources: ResourceOptions) -> Signatures:
    signature_bytes = table.row_count * SIGNATURE_BYTES * len(hasher.names)
    check_memory(signature_bytes + table.row_count * _LINKING_BYTES_PER_ROW, resources.memory, "Finding copies")
    signatures = Signatures.empty(table.row_count, len(hasher.names))
    for start, (batch_signatures, rows) in map_batches(hasher, table, hasher, resources, signature_bytes):
        signatures.put(start + rows, batch_signatures)
    return signatures


def cluster_facts(clusters: DuplicateClusters) -> dict[str, Any]:
    """Return the figures that `--json` prints. Only clusters of two or more rows count as "families"."""
    sizes = clusters.sizes
    return {
        "by": clusters.basis,
        "columns": clusters.columns,
        "rows": clusters.duplicate_count,
        "families": int((sizes > 1).sum()),
        "largest": int(sizes.max()),
        "crowded": clusters.oversized_rows,
    }


def cluster_lines(facts: dict[str, Any]) -> list[str]:
    """Put the figures of `cluster_facts` into sentences."""
    if not facts["rows"]:
        return [f"No {facts['by']} are copies of one another."]
    relation = "equal to" if facts["by"] == ROWS else "exact or near copies of"
    clusters = f"{facts['families']:,} {'family' if facts['families'] == 1 else 'families'}"
    lines = [
        f"{facts['rows']:,} of the {facts['by']} are {relation} others, in {clusters} of up to {facts['largest']:,}."
    ]
    if facts["crowded"]:
        lines.append(f"{pluralize(facts['crowded'], 'row')} were so much alike that their copies had to be nearer.")
    return lines
