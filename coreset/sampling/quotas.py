"""How many rows each stratum gets."""

from dataclasses import dataclass

import numpy as np

from coreset.arrays import Float64Array, IntArray, factorize, factorize_jointly, stable_argsort
from coreset.errors import CoresetError
from coreset.optimize.allocation import allocate_proportionally, systematic_round


@dataclass(frozen=True)
class Strata:
    """A stratum is the rows that agree on every key: the class, then any further columns."""

    keys: IntArray  # (keys, strata), each numbered from 0
    weight: Float64Array  # how much of the reference lies in each,
    free_weight: Float64Array  # and in its rows that may be chosen
    free: Float64Array  # how many rows may be chosen,
    pinned: Float64Array  # and how many must be

    @property
    def classes(self) -> IntArray:
        return self.keys[0]

    def merged(self, keys: IntArray) -> tuple["Strata", IntArray]:
        """The strata that these coarser keys give, and which of them each of the present ones joins."""
        joins = factorize_jointly(keys)
        members = np.unique(joins, return_index=True)[1]
        sums = (np.bincount(joins, values) for values in (self.weight, self.free_weight, self.free, self.pinned))
        return Strata(keys[:, members], *sums), joins


@dataclass(frozen=True)
class QuotaRequest:
    size: int
    min_per_class: int | None = None
    balance: bool = False
    class_shares: Float64Array | None = None  # in place of the reference's own
    bounds: tuple[Float64Array, Float64Array] | None = None  # the least and the most rows of each class
    by_lot: bool = False  # every free row keeps its chance, whatever is pinned or excluded


@dataclass(frozen=True)
class Quotas:
    """The arrays have an entry for each of `strata`, and leave out the pinned rows."""

    strata: Strata  # with the rare levels of each key pooled
    joins: IntArray  # for each of the strata that were given, its place among those
    shares: Float64Array  # what each is owed,
    rows: IntArray  # and that in whole rows
    class_shares: Float64Array  # what each of the classes that were given is owed, pinned rows included
    bent: bool  # whether the class shares were changed on purpose
    turns: IntArray  # when each was rounded, which made up for the one before

    @property
    def loosened(self) -> IntArray:
        """For refinement, each class's strata that are owed under one row are one. It keeps each key's shares."""
        is_owed = self.shares + self.strata.pinned >= 1 - 1e-9
        return factorize_jointly(np.array([self.strata.classes, is_owed * np.arange(1, len(is_owed) + 1)]))


def allocate_quotas(strata: Strata, demand: QuotaRequest, random: np.random.Generator) -> Quotas:
    """Classes first, then the further keys within them."""
    classes = strata.merged(strata.keys[:1])[0]
    _check_size(demand.size, int(classes.pinned.sum()), int((classes.pinned + classes.free).sum()))
    class_shares, bent = _class_shares(classes, demand)
    wanted = _claims(strata, strata.classes, class_shares, demand)
    owed = allocate_proportionally(wanted, strata.classes, class_shares, strata.pinned, strata.pinned + strata.free)
    keys = np.array([_pool_rare(key, owed) for key in strata.keys])
    if demand.bounds is not None or demand.balance:
        keys[0] = strata.classes
    pooled, joins = strata.merged(keys)
    shares = np.maximum(np.bincount(joins, owed) - pooled.pinned, 0)
    rows, turns = _round_by_class(shares, pooled.classes, random)
    if bent and not demand.by_lot:  # so that the weights restore each class's share exactly
        shares = allocate_proportionally(shares, pooled.classes, np.bincount(pooled.classes, rows), maximum=pooled.free)
    if len(keys) > 1 and not demand.by_lot:
        rows = _round_to_margins(shares, pooled.keys, np.bincount(pooled.classes, rows), random)
    return Quotas(pooled, joins, shares, rows, class_shares, bent, turns)


def _class_shares(classes: Strata, demand: QuotaRequest) -> tuple[Float64Array, bool]:
    """The rows that each class is owed, pinned ones included, and whether those are not the reference's shares."""
    wanted = classes.weight if demand.class_shares is None else demand.class_shares
    everything, size = np.zeros(len(wanted), np.int64), np.array([demand.size])
    least, most = demand.bounds or (classes.pinned, classes.pinned + classes.free)
    floor = np.minimum(most, demand.min_per_class or 0)
    least = np.maximum(least, floor)
    if least.sum() > demand.size:
        raise CoresetError(
            f"--min-per-class {demand.min_per_class} needs {least.sum():,.0f} rows for the {len(least):,} classes, "
            f"and --size is {demand.size:,}. Raise one or lower the other."
        )
    bent = demand.balance or bool((floor > allocate_proportionally(wanted, everything, size) + 1e-9).any())
    if demand.balance:
        wanted = (wanted > 0).astype(float)
    elif demand.class_shares is None:
        wanted = _claims(classes, everything, size, demand)
    return allocate_proportionally(wanted, everything, size, least, most), bent


def _claims(strata: Strata, group: IntArray, totals: Float64Array, demand: QuotaRequest) -> Float64Array:
    """Pinned rows count toward a stratum's share, except by lot: there they would leave its other rows no chance."""
    if not demand.by_lot:
        return strata.weight
    return strata.pinned + allocate_proportionally(
        strata.free_weight, group, totals - np.bincount(group, strata.pinned)
    )


def _check_size(size: int, pinned: int, most: int) -> None:
    if pinned > size:
        raise CoresetError(f"--keep-rows holds {pinned:,} rows, more than --size {size:,}, which counts them.")
    if most < size:
        raise CoresetError(
            f"--size {size:,} is more than the {most:,} rows that --exclude-rows, --unique and weights of 0 leave."
        )


def _pool_rare(key: IntArray, owed: Float64Array) -> IntArray:
    """Levels that are owed under one row share their rows, so that the search may choose which of them get one."""
    is_rare = np.bincount(key, owed) < 1 - 1e-9
    return factorize(np.where(is_rare[key], 0, key + 1))[1]


def round_at_random(shares: Float64Array, group: IntArray, random: np.random.Generator) -> IntArray:
    """Without bias, keeping each group's total."""
    order, rounded = stable_argsort(group), np.empty(len(shares), np.int64)
    rounded[order] = systematic_round(shares[order], group[order], random)
    return rounded


def _round_by_class(shares: Float64Array, classes: IntArray, random: np.random.Generator) -> tuple[IntArray, IntArray]:
    """Without bias, and each class's total to within a row. The seed orders the classes, never the file."""
    order = stable_argsort(random.permutation(classes.max() + 1)[classes])
    rounded = np.empty(len(shares), np.int64)
    rounded[order] = systematic_round(shares[order], np.zeros(len(shares), np.int64), random)
    return rounded, np.argsort(order)


def _round_to_margins(
    shares: Float64Array, keys: IntArray, class_rows: Float64Array, random: np.random.Generator
) -> IntArray:
    """Round down, then give each class's spare rows to the strata whose keys' levels are owed most."""
    classes, rounded = keys[0], (shares + 1e-9).astype(np.int64)
    fractions = shares - rounded
    spare = class_rows - np.bincount(classes, rounded)
    owed = [np.bincount(key, fractions) for key in keys[1:]]
    # A stratum's own claim is above 0 as often as its fraction says, so that small strata get their turn.
    claims = np.where((fractions > 1e-9) & (spare[classes] > 0), fractions - random.random(len(shares)), -np.inf)
    for _ in range(int(spare.sum())):
        stratum = int(np.argmax(claims + sum(levels[key] for levels, key in zip(owed, keys[1:], strict=True))))
        rounded[stratum] += 1
        claims[stratum] = -np.inf
        spare[classes[stratum]] -= 1
        if not spare[classes[stratum]]:
            claims[classes == classes[stratum]] = -np.inf
        for levels, key in zip(owed, keys[1:], strict=True):
            levels[key[stratum]] -= 1
    return rounded
