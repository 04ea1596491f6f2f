"""Units: the rows that must lie in one part, as they are of one family of copies, of one group, or linked by both."""

from dataclasses import dataclass
from zlib import crc32

import numpy as np
import pyarrow as pa

from coreset.arrays import HashArray, IntArray, factorize, splitmix64
from coreset.dataset.encoded import EncodedParent
from coreset.dataset.roles import Key
from coreset.duplicates.clusters import DuplicateClusters
from coreset.duplicates.columns import ROWS
from coreset.features.cell_values import fold_case
from coreset.optimize.groups import Groups


@dataclass(frozen=True)
class Units:
    numbers: IntArray  # each row's, from 0
    noun: str  # what they are, for messages
    way_out: str  # the flag that does without them


def find_units(parent: EncodedParent, families: DuplicateClusters | None) -> Units | None:
    """None if every row may go its own way."""
    if not families or not families.duplicate_count:
        return Units(_group_numbers(parent), "groups", "no --group") if parent.parent.group else None
    way_out = "no --unique" if families.basis == ROWS else "--no-find-copies"
    if not parent.parent.group:
        return Units(families.labels, "families of copies", way_out)
    return Units(_linked(_group_numbers(parent), families.labels), "groups joined by their copies", way_out)


def _group_numbers(parent: EncodedParent) -> IntArray:
    table, roles = parent.parent.table, parent.encoding.roles
    batches = enumerate(table.batches(table.batch_size, 0, [str(parent.parent.group)]))
    hashes = np.concatenate([roles.groups_in(batch, number * table.batch_size) for number, batch in batches])
    return np.unique(hashes, return_inverse=True)[1]


def _linked(groups: IntArray, families: IntArray) -> IntArray:
    """Groups that have a family in common become one."""
    from scipy.sparse import coo_array
    from scipy.sparse.csgraph import connected_components

    member = np.empty(families.max() + 1, np.int64)
    member[families] = groups
    count = groups.max() + 1
    links = coo_array((np.ones(len(groups), bool), (groups, member[families])), (count, count))
    return np.asarray(connected_components(links, directed=False)[1][groups], np.int64)


def as_groups(units: Units, parent: EncodedParent, least_rows: float) -> Groups:
    """Each unit's class is the rarest stratum among its rows. A class's strata of under `least_rows` count as one."""
    keys = parent.encoding.roles.keys
    classes, strata = _strata(parent, keys[:1] if parent.parent.group else keys)
    is_small = np.bincount(strata)[strata] < least_rows
    strata = factorize(np.where(is_small, classes, classes.max() + 1 + strata))[1]
    ranks = np.argsort(np.argsort(-np.bincount(strata), kind="stable"))
    rarest = np.zeros(units.numbers.max() + 1, np.int64)
    np.maximum.at(rarest, units.numbers, ranks[strata])
    return Groups(np.bincount(units.numbers), factorize(rarest)[1])


def _strata(parent: EncodedParent, keys: tuple[Key, ...]) -> tuple[IntArray, IntArray]:
    """Each row's class and stratum. Only the keys' columns are read, since encoding a text costs far more."""
    table = parent.parent.table
    if not keys:
        return np.zeros(table.row_count, np.int64), np.zeros(table.row_count, np.int64)
    batches = table.batches(table.batch_size, 0, list(dict.fromkeys(key.column.name for key in keys)))
    hashes = np.hstack([[_hash_levels(batch, keys[:1]), _hash_levels(batch, keys)] for batch in batches])
    return np.unique(hashes[0], return_inverse=True)[1], np.unique(hashes[1], return_inverse=True)[1]


def _hash_levels(batch: pa.Table, keys: tuple[Key, ...]) -> HashArray:
    hashes = np.zeros(len(batch), np.uint64)
    for key in keys:
        which, names = key.levels(batch)
        levels = np.array([crc32(fold_case(name, key.column.case_sensitive).encode()) for name in names], np.uint64)
        hashes = splitmix64(hashes + levels[which] + np.uint64(1))
    return hashes
