"""Sampling units: sets of rows that must lie in one part, because they share a group, a duplicate cluster, or both."""

from collections.abc import Sequence
from dataclasses import dataclass
from zlib import crc32

import numpy as np
import pyarrow as pa

from coreset.arrays import HashArray, IntArray, factorize, frequency_ranks, max_by_group, splitmix64
from coreset.dataset.auxiliary import StratumColumn
from coreset.duplicates.clusters import DuplicateClusters
from coreset.duplicates.columns import ROWS
from coreset.errors import Message, Option
from coreset.features.categorical import fold_case
from coreset.optimize.groups import Groups
from coreset.sampling.encoded import EncodedDataset, EncodedPartition


@dataclass(frozen=True)
class Units:
    """The unit of every row, and how messages refer to the units."""

    labels: IntArray  # Each row's unit, numbered from 0.
    noun: str
    alternative: Message  # This tells how to split without them.

    def in_partition(self, partition: EncodedPartition) -> IntArray:
        return self.labels[partition.start : partition.start + len(partition)]


def find_units(data: EncodedDataset, clusters: DuplicateClusters | None) -> Units | None:
    """Return the units, or None if every row may be placed on its own."""
    has_groups = data.dataset.group is not None
    if clusters is None or not clusters.duplicate_count:
        return Units(_group_labels(data), "groups", ("leave out ", Option("group"))) if has_groups else None
    alternative: Message = ("allow data leakage with ", Option("find_copies", False))
    if clusters.basis == ROWS:
        alternative = ("leave out ", Option("unique", True))
    if not has_groups:
        return Units(clusters.labels, "duplicate clusters", alternative)
    return Units(_link_groups(_group_labels(data), clusters.labels), "groups linked by duplicates", alternative)


def _group_labels(data: EncodedDataset) -> IntArray:
    hashes = data.read_column(str(data.dataset.group), data.auxiliary.read_groups)
    return np.unique(hashes, return_inverse=True)[1]


def _link_groups(groups: IntArray, clusters: IntArray) -> IntArray:
    """Merge the groups that have a duplicate cluster in common."""
    from scipy.sparse import coo_array
    from scipy.sparse.csgraph import connected_components

    cluster_group = np.empty(clusters.max() + 1, np.int64)  # One of the groups that each cluster touches.
    cluster_group[clusters] = groups
    count = groups.max() + 1
    links = coo_array((np.ones(len(groups), bool), (groups, cluster_group[clusters])), (count, count))
    _, components = connected_components(links, directed=False)
    return np.asarray(components[groups], np.int64)


def classify_units(units: Units, data: EncodedDataset, min_stratum_rows: float) -> Groups:
    """Return each unit's size and class, which is the rarest stratum among its rows.

    Within a class, all strata of fewer than `min_stratum_rows` rows count as one.
    """
    columns = data.auxiliary.strata[:1] if data.dataset.group else data.auxiliary.strata
    classes, strata = _read_strata(data, columns)
    is_small = np.bincount(strata)[strata] < min_stratum_rows
    strata = factorize(np.where(is_small, classes, classes.max() + 1 + strata))[1]
    rarest = max_by_group(frequency_ranks(np.bincount(strata))[strata], units.labels, units.labels.max() + 1)
    return Groups(np.bincount(units.labels), factorize(rarest)[1])


def _read_strata(data: EncodedDataset, columns: Sequence[StratumColumn]) -> tuple[IntArray, IntArray]:
    """Return each row's class and stratum. Only these columns are read, since encoding text costs far more."""
    table = data.table
    if not columns:
        return np.zeros(table.row_count, np.int64), np.zeros(table.row_count, np.int64)
    batches = table.batches(table.batch_size, 0, list(dict.fromkeys(stratum.column.name for stratum in columns)))
    hashes = np.hstack([[_hash_levels(batch, columns[:1]), _hash_levels(batch, columns)] for batch in batches])
    return np.unique(hashes[0], return_inverse=True)[1], np.unique(hashes[1], return_inverse=True)[1]


def _hash_levels(batch: pa.Table, columns: Sequence[StratumColumn]) -> HashArray:
    hashes = np.zeros(len(batch), np.uint64)
    for stratum in columns:
        levels, names = stratum.levels(batch)
        name_hashes = [crc32(fold_case(name, stratum.column.case_sensitive).encode()) for name in names]
        hashes = splitmix64(hashes + np.array(name_hashes, np.uint64)[levels] + np.uint64(1))
    return hashes
