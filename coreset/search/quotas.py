"""How many rows each stratum gets."""

from dataclasses import dataclass

import numpy as np

from coreset.errors import CoresetError
from coreset.search.shares import Floats, Ints, compact, round_fairly, share_out, stable_order


@dataclass(frozen=True)
class Strata:
    """A stratum is the rows that agree on every key: the class, any further columns, then how outlying they are."""

    keys: Ints  # (keys, strata), each numbered from 0
    weight: Floats  # how much of the reference lies in each
    free: Ints  # rows that may be chosen
    pinned: Ints  # rows that must be

    @property
    def classes(self) -> Ints:
        return self.keys[0]


@dataclass(frozen=True)
class Demand:
    size: int
    min_per_class: int | None = None
    balance: bool = False
    class_shares: Floats | None = None  # in place of the reference's own
    every_class: bool = True  # a row for each class, when the size allows
    equal_chance: bool = False  # round at random


@dataclass(frozen=True)
class Quotas:
    rows: Ints  # for each stratum, pinned rows included
    mass: Floats  # for each stratum, how many subset rows one unit of weight stands for
    bent: bool  # whether the class shares were changed on purpose


def allot(strata: Strata, demand: Demand, random: np.random.Generator) -> Quotas:
    """Classes first, then the further keys within them, then the outlying rows within those."""
    weight = np.bincount(strata.classes, strata.weight)
    owed, bent = _class_shares(strata, demand, weight)
    depths = sorted({1, len(strata.keys) - 1, len(strata.keys)})
    cell, totals = np.zeros(len(strata.weight), np.int64), np.array([demand.size])
    for depth in depths:
        finer = combinations(strata.keys[:depth])
        member = np.unique(finer, return_index=True)[1]  # any one stratum of each finer cell
        least, most = (np.bincount(finer, rows) for rows in (strata.pinned, strata.pinned + strata.free))
        shares = owed if depth == 1 else share_out(np.bincount(finer, strata.weight), cell[member], totals, least, most)
        if demand.equal_chance:
            totals = round_at_random(shares, cell[member], random)
        else:
            totals = _round_to_margins(shares, cell[member], totals, strata.keys[1:depth, member])
        cell = finer
    mass = (owed if bent else weight * demand.size / weight.sum()) / np.maximum(weight, 1e-300)
    return Quotas(totals[cell], mass[strata.classes], bent)


def _class_shares(strata: Strata, demand: Demand, weight: Floats) -> tuple[Floats, bool]:
    pinned, most = (np.bincount(strata.classes, rows) for rows in (strata.pinned, strata.pinned + strata.free))
    _check_size(demand.size, int(pinned.sum()), int(most.sum()))
    wanted = weight if demand.class_shares is None else demand.class_shares
    wanted = (wanted > 0).astype(float) if demand.balance else wanted
    least = np.maximum(pinned, np.minimum(most, demand.min_per_class or (wanted > 0) * demand.every_class))
    if least.sum() > demand.size and demand.min_per_class:
        raise CoresetError(
            f"--min-per-class {demand.min_per_class} needs {least.sum():,.0f} rows for the {len(least):,} classes, "
            f"and --size is {demand.size:,}. Raise one or lower the other."
        )
    least = least if least.sum() <= demand.size else pinned
    whole = np.zeros(len(wanted), np.int64), np.array([demand.size])
    is_raised = bool(
        demand.min_per_class and (np.minimum(most, demand.min_per_class) > share_out(wanted, *whole)).any()
    )
    return share_out(wanted, *whole, least, most), demand.balance or is_raised or demand.class_shares is not None


def _check_size(size: int, pinned: int, most: int) -> None:
    if pinned > size:
        raise CoresetError(f"--keep-rows holds {pinned:,} rows, more than --size {size:,}, which counts them.")
    if most < size:
        raise CoresetError(
            f"--size {size:,} is more than the {most:,} rows that --exclude-rows, --unique and weights of 0 leave."
        )


def combinations(keys: Ints) -> Ints:
    """Number the distinct combinations of the keys, in their order."""
    cell = keys[0]
    for key in keys[1:]:
        cell = compact(cell * (key.max() + 1) + key)[1]
    return cell


def round_at_random(shares: Floats, group: Ints, random: np.random.Generator) -> Ints:
    order, rounded = stable_order(group), np.empty(len(shares), np.int64)
    rounded[order] = round_fairly(shares[order], group[order], random)
    return rounded


def _round_to_margins(shares: Floats, group: Ints, totals: Ints, margins: Ints) -> Ints:
    """Round down, then give each group's spare rows to the cells whose own share and whose keys are owed most."""
    rounded = (shares + 1e-9).astype(np.int64)
    fractions, spare = shares - rounded, totals - np.bincount(group, rounded, len(totals))
    owed = [np.bincount(key, fractions) for key in margins]
    claims = np.where((fractions > 1e-9) & (spare[group] > 0), fractions, -np.inf)
    for _ in range(int(spare.sum())):
        cell = int(np.argmax(claims + sum(own[key] for own, key in zip(owed, margins, strict=True))))
        rounded[cell], claims[cell] = rounded[cell] + 1, -np.inf
        spare[group[cell]] -= 1
        if not spare[group[cell]]:
            claims[group == group[cell]] = -np.inf
        for own, key in zip(owed, margins, strict=True):
            own[key[cell]] -= 1
    return rounded
