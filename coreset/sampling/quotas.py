"""Read the subset's size, and allocate it to the strata: proportionally, within bounds, and rounded without bias."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from coreset.arrays import Float64Array, IntArray, factorize, factorize_jointly, stable_argsort
from coreset.errors import CoresetError, Option
from coreset.optimize.allocation import allocate_proportionally, systematic_round
from coreset.options import parse_share

_EPSILON = 1e-9  # Quotas that differ by less than this differ only by rounding.
_MAX_RAKING_STEPS = 100
_MAX_RAKING_FACTOR = 1e9  # Minimums that cannot all be met would raise the factors without end.
_NEAR_MINIMUM = 10  # A level with fewer rows than this to spare might fall below its minimum by rounding or by swaps.
_MAX_RECEIVERS = 200  # This many strata are tried for a row that some level lacks.


@dataclass(frozen=True)
class Strata:
    """Totals for each stratum. A stratum is the rows that agree on the class and on every further stratum column."""

    levels: IntArray  # Each stratum's level of each column, with shape (columns, strata). The class comes first.
    weight: Float64Array  # The sampling weight of all its rows.
    free_weight: Float64Array  # The sampling weight of the rows that may be chosen.
    free: Float64Array  # The number of rows that may be chosen.
    kept: Float64Array  # The number of rows that must be chosen.

    @property
    def classes(self) -> IntArray:
        return self.levels[0]

    @property
    def capacity(self) -> Float64Array:
        """The largest number of rows that each stratum can give."""
        return self.kept + self.free

    def merged(self, levels: IntArray) -> tuple["Strata", IntArray]:
        """Merge the strata that have equal `levels`. Return the result, and each old stratum's index in it."""
        merged_index = factorize_jointly(levels)
        firsts = np.unique(merged_index, return_index=True)[1]
        sums = (np.bincount(merged_index, values) for values in (self.weight, self.free_weight, self.free, self.kept))
        return Strata(levels[:, firsts], *sums), merged_index


@dataclass(frozen=True)
class QuotaRequest:
    """What the quotas must satisfy."""

    size: int
    min_per_class: int | None = None  # It applies to each level of every stratum column.
    balance: bool = False
    class_weights: Float64Array | None = None  # The proportions of the classes, in place of the dataset's own.
    class_bounds: tuple[Float64Array, Float64Array] | None = None  # The fewest and the most rows of each class.
    is_probability_sample: bool = False  # If so, every free row must keep a positive inclusion probability.


@dataclass(frozen=True)
class Quotas:
    """How many rows to choose from each stratum, in addition to its kept rows."""

    request: QuotaRequest
    strata: Strata  # The pooled strata, in which the rare levels of each column are merged.
    pooled_index: IntArray  # For each counted stratum, its index in `strata`.
    expected: Float64Array  # Each stratum's quota before rounding.
    rounded: IntArray
    rounding_order: IntArray  # Each stratum's position in the systematic rounding.
    class_quotas: Float64Array  # The quota of each class before pooling, its kept rows included.
    is_disproportionate: bool  # Whether the options changed the proportions of the strata.
    tight_levels: IntArray  # The levels of `strata` plus 1 where they are near `min_per_class`, and otherwise 0.

    def search_strata(self) -> IntArray:
        """Return a number for each stratum. Within a class, all those with a quota of under one row share one.

        A level that is near its minimum shares none with another, so that no swap can take a row from it.
        """
        has_whole_row = self.expected + self.strata.kept >= 1 - _EPSILON
        own_numbers = np.arange(1, len(has_whole_row) + 1)
        return factorize_jointly(np.array([self.strata.classes, *self.tight_levels, has_whole_row * own_numbers]))


def allocate_quotas(strata: Strata, request: QuotaRequest, rng: np.random.Generator) -> Quotas:
    """Allocate rows to the classes first, and then to the strata within each class."""
    _check_size(request.size, int(strata.kept.sum()), int(strata.capacity.sum()))
    has_further_minimums = bool(request.min_per_class) and len(strata.levels) > 1
    allocate = _allocate_with_minimums if has_further_minimums else _allocate_to_strata
    stratum_quotas, class_quotas, is_disproportionate = allocate(strata, request)

    levels = strata.levels
    if not has_further_minimums:
        levels = np.array([_pool_rare_levels(column, stratum_quotas) for column in levels])
    if request.class_bounds is not None or request.balance:
        levels = np.vstack([strata.classes, levels[1:]])  # Each class must get its own quota, so none is pooled.
    pooled, pooled_index = strata.merged(levels)
    expected = np.maximum(np.bincount(pooled_index, stratum_quotas) - pooled.kept, 0)
    tight_levels = pooled.levels[:0]
    if has_further_minimums:
        tight_levels = (pooled.levels + 1) * (_spare_rows(pooled, expected, request) < _NEAR_MINIMUM)

    blocks = pooled.classes
    if request.is_probability_sample:  # Only this rounding is unbiased, so it must keep the tight levels' totals too.
        for column in tight_levels[::-1]:
            blocks = np.where(column > 0, blocks.max() + column, blocks)
    rounded, rounding_order = _round_by_block(expected, blocks, rng)
    if not request.is_probability_sample:
        class_totals = np.bincount(pooled.classes, rounded)
        if is_disproportionate:  # Expecting the rounded totals lets the weights restore each class's share exactly.
            expected = allocate_proportionally(expected, pooled.classes, class_totals, 0.0, pooled.free)
        if len(levels) > 1:
            rounded = _round_to_margins(expected, pooled.levels, class_totals, rng)
    if has_further_minimums:
        rounded = _restore_minimums(pooled, expected, rounded, request)
        if (expected[rounded > 0] < _EPSILON).any():  # A chosen row must have had a positive probability.
            expected = rounded.astype(float)
    return Quotas(
        request,
        pooled,
        pooled_index,
        expected,
        rounded,
        rounding_order,
        class_quotas,
        is_disproportionate,
        tight_levels,
    )


class _Allocation(NamedTuple):
    """Quotas before rounding, with the kept rows included."""

    stratum_quotas: Float64Array
    class_quotas: Float64Array
    is_disproportionate: bool


def _allocate_to_strata(strata: Strata, request: QuotaRequest) -> _Allocation:
    class_quotas, is_disproportionate = _allocate_to_classes(strata.merged(strata.levels[:1])[0], request)
    weights = _allocation_weights(strata, strata.classes, class_quotas, request)
    quotas = allocate_proportionally(weights, strata.classes, class_quotas, strata.kept, strata.capacity)
    return _Allocation(quotas, class_quotas, is_disproportionate)


def _allocate_with_minimums(strata: Strata, request: QuotaRequest) -> _Allocation:
    """Give every level of the further columns its minimum too, by raking with factors of at least 1."""
    columns = strata.levels[1:]
    minimums = [_level_minimums(strata, column, request) for column in columns]
    for column, minimum in zip(columns, minimums, strict=True):
        _check_minimums(np.maximum(minimum, np.bincount(column, strata.kept)), request)
    level_factors, factors = [np.ones(len(minimum)) for minimum in minimums], np.ones(len(strata.weight))
    for _ in range(_MAX_RAKING_STEPS):
        raked = replace(strata, weight=strata.weight * factors, free_weight=strata.free_weight * factors)
        allocation = _allocate_to_strata(raked, request)
        change = np.ones(len(factors))
        for column, minimum, level_factor in zip(columns, minimums, level_factors, strict=True):
            rows = np.maximum(np.bincount(column, allocation.stratum_quotas * change), _EPSILON)
            step = np.clip(minimum / rows, 1 / level_factor, _MAX_RAKING_FACTOR / level_factor)
            level_factor *= step
            change *= step[column]
        if np.abs(change - 1).max() < _EPSILON:
            break
        factors = np.minimum(factors * change, _MAX_RAKING_FACTOR)
    return allocation._replace(is_disproportionate=allocation.is_disproportionate or factors.max() > 1 + _EPSILON)


def _level_minimums(strata: Strata, column: IntArray, request: QuotaRequest) -> Float64Array:
    return np.minimum(np.bincount(column, strata.capacity), request.min_per_class or 0)


def _spare_rows(strata: Strata, quotas: Float64Array, request: QuotaRequest) -> Float64Array:
    """Return how far each stratum's level of each column is above its minimum: (columns, strata)."""
    rows = quotas + strata.kept
    return np.array(
        [(np.bincount(column, rows) - _level_minimums(strata, column, request))[column] for column in strata.levels]
    )


def _restore_minimums(strata: Strata, expected: Float64Array, rounded: IntArray, request: QuotaRequest) -> IntArray:
    """Move single rows to the levels that rounding left short, from strata whose levels can spare them."""
    rounded = rounded.copy()
    while (spare := _spare_rows(strata, rounded, request)).min() < 0:
        short_levels = (spare < 0).sum(0) * (rounded < strata.free)
        receivers = np.lexsort((rounded - expected, -short_levels))[: np.count_nonzero(short_levels)]
        for receiver in receivers[:_MAX_RECEIVERS]:
            is_shared = strata.levels == strata.levels[:, [receiver]]
            is_gain = ((spare[:, [receiver]] < 0) & ~is_shared).any(0)
            donors = np.flatnonzero((rounded > 0) & is_gain & ((spare > 0) | is_shared).all(0))
            if len(donors):
                rounded[donors[np.argmax((rounded - expected + is_shared[0])[donors])]] -= 1
                rounded[receiver] += 1
                break
        else:
            raise CoresetError(
                Option("min_per_class", request.min_per_class),
                " for the classes of every column of ",
                Option("stratify"),
                f" needs more than {request.size:,} rows. Lower it, or raise ",
                Option("size"),
                ".",
            )
    return rounded


def _check_minimums(minimums: Float64Array, request: QuotaRequest) -> None:
    if minimums.sum() > request.size:
        raise CoresetError(
            Option("min_per_class", request.min_per_class),
            f" needs {minimums.sum():,.0f} rows for the {len(minimums):,} classes, and ",
            Option("size"),
            f" is {request.size:,}. Lower the minimum, or raise the size.",
        )


def _check_size(size: int, kept: int, capacity: int) -> None:
    if kept > size:
        raise CoresetError(
            Option("keep_rows"), f" has {kept:,} rows, more than ", Option("size", size), ", which includes them."
        )
    if capacity < size:
        cause = f" is more than the {capacity:,} rows that your other options leave to choose from. Lower it."
        raise CoresetError(Option("size", size), cause)


def _allocate_to_classes(classes: Strata, request: QuotaRequest) -> tuple[Float64Array, bool]:
    """Return each class's quota, its kept rows included, and whether the options made it disproportionate."""
    weights = classes.weight if request.class_weights is None else request.class_weights
    one_group, size = np.zeros(len(weights), np.int64), np.array([request.size])
    lower, upper = request.class_bounds or (classes.kept, classes.capacity)
    requested_minimum = np.minimum(upper, request.min_per_class or 0)
    lower = np.maximum(lower, requested_minimum)
    _check_minimums(lower, request)
    is_raised = requested_minimum > allocate_proportionally(weights, one_group, size) + _EPSILON
    if request.balance:
        weights = (weights > 0).astype(float)
    elif request.class_weights is None:
        weights = _allocation_weights(classes, one_group, size, request)
    return allocate_proportionally(weights, one_group, size, lower, upper), request.balance or bool(is_raised.any())


def _allocation_weights(strata: Strata, group: IntArray, totals: Float64Array, request: QuotaRequest) -> Float64Array:
    """Return the proportions in which the strata of each group share its total.

    Kept rows usually count toward their stratum's share. In a probability sample they do not, because they could then
    fill a stratum and leave its other rows with no probability.
    """
    if not request.is_probability_sample:
        return strata.weight
    return strata.kept + allocate_proportionally(strata.free_weight, group, totals - np.bincount(group, strata.kept))


def _pool_rare_levels(levels: IntArray, quotas: Float64Array) -> IntArray:
    """Pool the levels with a quota of under one row, so that the search may choose which of them get a row."""
    is_rare = np.bincount(levels, quotas) < 1 - _EPSILON
    return factorize(np.where(is_rare[levels], 0, levels + 1))[1]


def round_within_groups(quotas: Float64Array, group: IntArray, rng: np.random.Generator) -> IntArray:
    """Round at random and without bias, keeping each group's total."""
    order = stable_argsort(group)
    rounded = np.empty(len(quotas), np.int64)
    rounded[order] = systematic_round(quotas[order], group[order], rng)
    return rounded


def _round_by_block(quotas: Float64Array, blocks: IntArray, rng: np.random.Generator) -> tuple[IntArray, IntArray]:
    """Round without bias, and the total of each block of strata to within a row. Also return each stratum's position.

    The seed orders the blocks, so their order in the file decides nothing.
    """
    order = stable_argsort(rng.permutation(blocks.max() + 1)[blocks])
    rounded = np.empty(len(quotas), np.int64)
    rounded[order] = systematic_round(quotas[order], np.zeros(len(quotas), np.int64), rng)
    return rounded, np.argsort(order)


def _round_to_margins(
    quotas: Float64Array, levels: IntArray, class_totals: Float64Array, rng: np.random.Generator
) -> IntArray:
    """Round down, then give each class's remaining rows to the strata whose levels are furthest below their totals."""
    classes, further_columns = levels[0], levels[1:]
    rounded = (quotas + _EPSILON).astype(np.int64)
    fractions = quotas - rounded
    remaining = class_totals - np.bincount(classes, rounded)
    deficits = [np.bincount(column, fractions) for column in further_columns]
    # A stratum's own priority is positive with a probability equal to its fraction, so small strata get rows too.
    is_open = (fractions > _EPSILON) & (remaining[classes] > 0)
    priority = np.where(is_open, fractions - rng.random(len(quotas)), -np.inf)
    for _ in range(int(remaining.sum())):
        level_deficit = sum(deficit[column] for deficit, column in zip(deficits, further_columns, strict=True))
        stratum = int(np.argmax(priority + level_deficit))
        rounded[stratum] += 1
        priority[stratum] = -np.inf
        remaining[classes[stratum]] -= 1
        if not remaining[classes[stratum]]:
            priority[classes == classes[stratum]] = -np.inf
        for deficit, column in zip(deficits, further_columns, strict=True):
            deficit[column[stratum]] -= 1
    return rounded


def _count_from_share(text: str, total: int, keyword: str) -> int:
    share = parse_share(text)
    if share > 1 and share.is_integer() and not text.endswith("%"):
        return int(share)  # This is a count written as a float, such as 1e3.
    if not 0 < share <= 1:
        rule = " takes a count such as 1000, or a share up to 100% such as 5% or 0.05"
        raise CoresetError(Option(keyword), f'{rule}, not "{text}".')
    return max(1, round(share * total))


def parse_size(size: int | float | str, total: int, name: str, keyword: str = "size") -> int:
    """Turn a count such as 1000, or a share such as 5% or 0.05, into a number of the `total` rows of table `name`."""
    if not isinstance(size, str) and getattr(size, "ndim", hasattr(size, "__len__")):
        cause = f" takes a count or a share, not a {type(size).__name__}. Give labels as "
        raise CoresetError(Option(keyword), cause, Option("label"), ".")
    text = str(size).strip().replace("_", "")
    # A comma separates thousands in "1,000", but is a decimal mark in "0,050" and "1,5".
    first, *thousands = text.split(",")
    is_grouped = all(len(digits) == 3 for digits in thousands) and not text.startswith("0,")
    digits = "".join([first, *thousands])
    count = int(digits) if is_grouped and digits.isdigit() else _count_from_share(text, total, keyword)
    if count < 1:
        raise CoresetError(Option(keyword, str(size)), " asks for no rows. Give 1 or more.")
    if count > total:
        raise CoresetError(Option(keyword, str(size)), f" is more than the {total:,} rows of {name}.")
    return count
