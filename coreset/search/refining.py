"""Improve the best trial by swapping rows: within shards for the joint distribution, then across them for histograms."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from coreset.divergence.counting import count_bins
from coreset.runtime.parallel import in_threads
from coreset.search.distance import Cloud, Metric
from coreset.search.histograms import Axes, Histograms, ordered_axes, unordered_axes
from coreset.search.layout import Goal, Layout, goal_of, lay_out
from coreset.search.pool import Mask, Pool
from coreset.search.shards import cut
from coreset.search.shares import Floats
from coreset.search.swaps import Offers, descend, survey

T = dict(per=48, lo=160, hi=720, wc=1.0, cat=0.33, wl=0.05, wi=0.0, st=[4, 2, 1, 1, 1])
_BALANCING_SWEEPS = 24
_ISOLATION_BINS = 32


@dataclass(frozen=True)
class Wanted:
    """The reference's frequency vectors, as rows of the subset."""

    latent: Floats
    columns: Floats


def refine(pool: Pool, metric: Metric, wanted: Wanted, random: np.random.Generator, jobs: int) -> Mask:
    """The coreset's rows, less the pinned ones."""
    goal = goal_of(pool)
    if not goal.start.any():
        return pool.drawn
    cloud = metric.cloud(pool.coordinates, pool.bins, wanted.columns)
    dimensions = len(cloud.coordinates) + len(cloud.codes)
    shard = cut(cloud, goal.chance, np.clip(T["per"] * dimensions, T["lo"], T["hi"]), random)
    layout, cloud = lay_out(goal, pool.stratum, shard, random), cloud.padded()
    offers, nearest, reach = _solve_shards(cloud, goal.mass, layout, jobs)
    families = _families(pool, metric, wanted, goal, layout, reach)
    if T["wi"]:
        families.append(_isolation(nearest, layout, T["wi"] * reach))
    candidates = cloud.take(layout.candidates)
    Histograms(families, layout.chosen).improve(layout.chosen, offers, candidates, layout.bounds, T["st"])
    return _result(pool, goal, layout)


def balance(pool: Pool, metric: Metric, wanted: Wanted, random: np.random.Generator) -> Mask:
    """Match the columns' histograms alone. No row is chosen for being near another, so no model is flattered."""
    goal = goal_of(pool)
    if not goal.start.any():
        return pool.drawn
    layout = lay_out(goal, pool.stratum, np.zeros(len(pool), np.int64), random)
    histograms = Histograms(_families(pool, metric, wanted, goal, layout, len(metric.searched_axes))[:2], layout.chosen)
    every, nothing = np.arange(len(layout.candidates)), np.zeros(len(layout.candidates), np.float32)
    stop = np.searchsorted(layout.firsts, every, "right")
    first = np.searchsorted(layout.firsts, layout.firsts[stop - 1])
    nowhere = Cloud(np.empty((0, 0), np.float32), np.empty((0, 0), np.uint8), nothing)
    for _ in range(_BALANCING_SWEEPS):
        slots = first + (random.random(len(every)) * (stop - first)).astype(np.int64)
        slots[layout.chosen] = np.arange(len(layout.chosen))
        histograms.improve(layout.chosen, Offers(nothing, slots, nothing), nowhere, layout.bounds, [0])
    return _result(pool, goal, layout)


def _result(pool: Pool, goal: Goal, layout: Layout) -> Mask:
    chosen = np.zeros(len(pool), bool)
    chosen[layout.candidates[layout.chosen]] = True
    return (pool.chance > 0) & ~chosen if goal.flipped else chosen


def _solve_shards(cloud: Cloud, mass: Floats, layout: Layout, jobs: int) -> tuple[Offers, NDArray[np.float32], float]:
    """Improves `layout.chosen` in place. Also gives each candidate's isolation, and the usual distance between rows."""
    slot_bounds = np.searchsorted(layout.firsts, layout.bounds)
    count = len(layout.candidates)
    offers = Offers(np.empty(count, np.float32), np.empty(count, np.int64), np.empty(count, np.float32))
    nearest = np.empty(count, np.float32)

    def solve(shard: int) -> float:
        own, slots = slice(*layout.bounds[shard : shard + 2]), slice(*slot_bounds[shard : shard + 2])
        places = np.concatenate([layout.candidates[own], layout.others[slice(*layout.other_bounds[shard : shard + 2])]])
        local, chosen = cloud.take(places), layout.chosen[slots] - own.start
        field, nearest[own] = survey(local, _adding_up(mass[places], len(chosen)), own.stop - own.start)
        found = descend(local, field, chosen, layout.firsts[slots] - own.start, layout.stops[slots] - own.start)
        layout.chosen[slots] = chosen + own.start
        offers.cost[own], offers.slot[own], offers.link[own] = found.cost, found.slot + slots.start, found.link
        return float(np.abs(field).mean())

    sizes = np.diff(slot_bounds)
    largest_first = np.argsort(-sizes, kind="stable")[: np.count_nonzero(sizes)].tolist()
    reach = sum(in_threads(solve, largest_first, min(jobs, len(largest_first)))) / len(layout.chosen)
    return offers, nearest, reach or 1.0


def _adding_up(mass: Floats, total: int) -> Floats:
    """The energy is a distance only between two things of equal mass."""
    positive = np.maximum(mass, 0) if mass.max() > 0 else np.ones(len(mass))
    return mass + positive * ((total - mass.sum()) / positive.sum())


def _families(pool: Pool, metric: Metric, wanted: Wanted, goal: Goal, layout: Layout, reach: float) -> list[Axes]:
    """Numbers, categories and latent axes. Their weights are shares of `reach`, the usual distance between rows."""
    settled = np.flatnonzero(pool.pinned | (goal.flipped & (pool.chance > 0)))
    sign = -1 if goal.flipped else 1
    columns = sign * (wanted.columns - count_bins(pool.bins.take(settled, 1), metric.width))
    latent = sign * (wanted.latent - count_bins(pool.latent.take(settled, 1), metric.bin_count))
    bins, categories = pool.bins.take(layout.candidates, 1), range(len(pool.bins))[metric.category_axes]
    numbers = [axis for axis in metric.searched_axes if axis not in categories]
    pooling, weight = metric.pooling(wanted.columns), reach * T["wc"] / max(1, len(metric.searched_axes))
    codes = np.take_along_axis(pooling, bins[metric.category_axes], 1).astype(np.uint16)
    pooled = np.array(
        [
            np.bincount(own, counts[: len(own)], 256)
            for own, counts in zip(pooling, columns[metric.category_axes], strict=True)
        ]
    )
    # Near zero, KL is the squared error of each count over the count.
    rarity = np.clip(wanted.latent.mean() / np.maximum(wanted.latent, 1e-9), 0.5, 4)
    return [
        ordered_axes(bins[numbers], columns[numbers], wanted.columns[numbers], weight),
        unordered_axes(codes, pooled.reshape(-1, 256), T["cat"] * weight),
        unordered_axes(pool.latent.take(layout.candidates, 1), latent, T["wl"] * reach * rarity / len(latent)),
    ]


def _isolation(nearest: NDArray[np.float32], layout: Layout, weight: float) -> Axes:
    """Energy alone favours rows with close neighbours, which models find easy. This keeps the lonely ones' share."""
    edges = np.sort(nearest)[np.arange(1, _ISOLATION_BINS) * len(nearest) // _ISOLATION_BINS]
    bins = np.searchsorted(edges, nearest).astype(np.uint16)[None]
    wanted = count_bins(bins, _ISOLATION_BINS, layout.stands_for)
    return ordered_axes(bins, wanted, wanted, weight)
