"""The array types that all modules share, and small operations on arrays of integer keys and row numbers."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

BoolArray = NDArray[np.bool_]
IntArray = NDArray[np.int64]
Float32Array = NDArray[np.float32]
Float64Array = NDArray[Any]  # NumPy's own annotations often fail to see that a result is float64.
HashArray = NDArray[np.uint64]
BinArray = NDArray[np.uint16]  # Each row's bin on each histogram axis, with shape (axes, rows).


def no_rows() -> IntArray:
    return np.empty(0, np.int64)


def rows_in_range(rows: IntArray, start: int, stop: int) -> IntArray:
    """Return those of the sorted rows that lie in a range, counted from its start."""
    first, last = np.searchsorted(rows, (start, stop))
    return rows[first:last] - start


def run_starts(group: NDArray[Any]) -> IntArray:
    """Return the position at which each run of equal values begins."""
    return np.flatnonzero(np.concatenate([np.ones(min(1, len(group)), bool), group[1:] != group[:-1]]))


def positions_within(lengths: IntArray) -> IntArray:
    """Number the items of consecutive runs that have these lengths, from 0 in each run."""
    return np.arange(lengths.sum()) - np.repeat(np.cumsum(lengths) - lengths, lengths)


def stable_argsort(keys: IntArray) -> IntArray:
    """Return the order that sorts the keys. It takes 16 bits at a time, which NumPy sorts by radix in linear time."""
    most = int(keys.max(initial=0))
    if most >> 16:
        order = stable_argsort(keys & 0xFFFF)
        return order[stable_argsort(keys[order] >> 16)]
    return np.argsort(keys.astype(np.min_scalar_type(most)), kind="stable")


def shuffled_argsort(keys: IntArray, random: np.random.Generator) -> IntArray:
    """Return the order that sorts the keys, with equal keys in random order."""
    order = random.permutation(len(keys))
    return order[stable_argsort(keys[order])] if keys.any() else order


def factorize(keys: IntArray) -> tuple[IntArray, IntArray]:
    """Return the sorted distinct keys, and the position of each key among them."""
    if keys.max(initial=0) > 4 * len(keys):
        return np.unique(keys, return_inverse=True)
    is_used = np.bincount(keys) > 0
    return np.flatnonzero(is_used), (np.cumsum(is_used) - 1)[keys]


def factorize_jointly(keys: IntArray) -> IntArray:
    """Number the distinct combinations of several keys in sorted order: (keys, rows) in, (rows,) out."""
    codes = keys[0]
    for key in keys[1:]:
        codes = factorize(codes * (key.max() + 1) + key)[1]
    return codes


def splitmix64(values: NDArray[np.uint64]) -> NDArray[np.uint64]:
    """Hash each value without collisions (the SplitMix64 finaliser of Steele, Lea and Flood, 2014)."""
    values = (values ^ (values >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    values = (values ^ (values >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return values ^ (values >> np.uint64(31))


def frequency_ranks(counts: IntArray) -> IntArray:
    """Rank the counts, from 0 for the largest."""
    return np.argsort(np.argsort(-counts, kind="stable"))


def sum_by_group(values: NDArray[Any], group: IntArray, group_count: int) -> Float64Array:
    """Return the sum of each group's values. One group is the usual case, in which `bincount` is ten times slower."""
    return np.array([values.sum()], float) if group_count == 1 else np.bincount(group, values, group_count)


def max_by_group(values: IntArray, group: IntArray, group_count: int) -> IntArray:
    """Return the largest of each group's non-negative values, or 0 for a group that has none."""
    maxima = np.zeros(group_count, np.int64)
    np.maximum.at(maxima, group, values)
    return maxima
