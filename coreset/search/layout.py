"""Which rows of each shard start chosen, which are candidates, and which are only reference."""

from dataclasses import dataclass

import numpy as np

from coreset.search.pool import Mask, Pool
from coreset.search.shares import Floats, Ints, order_by, round_fairly, run_starts, share_out, stable_order

_LEAST_CANDIDATES = 2_000


@dataclass(frozen=True)
class Goal:
    """A pool's task with the pinned rows taken off. Above a half, the rows to drop are chosen instead."""

    mass: Floats  # may be negative
    chance: Floats
    start: Mask
    flipped: bool


def goal_of(pool: Pool) -> Goal:
    mass, free = pool.mass - pool.pinned, pool.chance > 0
    if 2 * pool.drawn.sum() <= free.sum():
        return Goal(mass, pool.chance, pool.drawn, flipped=False)
    return Goal(free - mass, np.where(free, np.maximum(1 - pool.chance, 1e-9), 0), free & ~pool.drawn, flipped=True)


@dataclass(frozen=True)
class Layout:
    """Candidates are listed shard by shard, and stratum by stratum within a shard."""

    candidates: Ints  # places in the pool
    bounds: Ints  # where each shard's candidates begin
    others: Ints  # the places of the rest, also by shard
    other_bounds: Ints
    chosen: Ints  # for each slot, a position among the candidates,
    firsts: Ints  # and the run of those that may take it
    stops: Ints
    stands_for: Floats  # how many slots each candidate stands for; 0 if it is only there as the best trial's


def lay_out(goal: Goal, stratum: Ints, shard: Ints, random: np.random.Generator, candidates_a_row: int) -> Layout:
    """A cell is one stratum's free rows in one shard. Its quota starts with the best trial's rows in it."""
    shards, free = int(shard.max()) + 1, np.flatnonzero(goal.chance)
    waits = random.standard_exponential(len(free)) * goal.chance.max() / goal.chance[free]
    cell_key = stratum[free] * shards + shard[free]
    order = order_by(2 * cell_key + ~goal.start[free], 0.99 * waits / (1 + waits))
    free, starts = free[order], run_starts(cell_key[order])
    sizes = np.diff(starts, append=len(free))
    quota = _cell_quotas(goal, stratum, shard, free, starts, sizes, random)
    offered = np.minimum(sizes, quota * max(candidates_a_row, _LEAST_CANDIDATES // int(quota.sum())))
    by_shard = stable_order(shard[free[starts]])
    quota, offered, starts = quota[by_shard], offered[by_shard], starts[by_shard]
    firsts = np.cumsum(offered) - offered
    candidates = free[_runs(starts, offered)]
    is_other = goal.mass != 0
    is_other[candidates] = False
    others = np.flatnonzero(is_other)
    others = others[stable_order(shard[others])]
    bounds, other_bounds = (np.searchsorted(shard[own], np.arange(shards + 1)) for own in (candidates, others))
    slots = _runs(firsts, quota), np.repeat(firsts, quota), np.repeat(firsts + offered, quota)
    return Layout(candidates, bounds, others, other_bounds, *slots, np.repeat(quota / np.maximum(offered, 1), offered))


def _cell_quotas(
    goal: Goal, stratum: Ints, shard: Ints, free: Ints, starts: Ints, sizes: Ints, random: np.random.Generator
) -> Ints:
    """Each stratum's rows go to the shards as their chances say, less where pinned rows have already served."""
    need = np.maximum(np.bincount(shard, goal.mass), 0) / np.maximum(np.bincount(shard, goal.chance), 1e-9)
    wanted = np.add.reduceat(goal.chance[free], starts) * need[shard[free[starts]]]
    strata, totals = stratum[free[starts]], np.bincount(stratum, goal.start)
    return round_fairly(share_out(wanted, strata, totals, most=sizes), strata, random)


def _runs(starts: Ints, lengths: Ints) -> Ints:
    """The ranges that begin at `starts`, one after another."""
    return np.arange(lengths.sum()) + np.repeat(starts - (np.cumsum(lengths) - lengths), lengths)
