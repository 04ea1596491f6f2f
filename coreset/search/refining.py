"""Improve the best trial by swaps: within shards for the joint distribution, then across them for the histograms."""

from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from coreset.runtime.parallel import side_by_side
from coreset.search.axes import Wanted, column_axes, latent_axes, trait_axis
from coreset.search.distance import Cloud, Metric, cross_distances
from coreset.search.hardness import hardness
from coreset.search.histograms import Histograms
from coreset.search.layout import Goal, Layout, goal_of, lay_out
from coreset.search.pool import Mask, Pool
from coreset.search.shards import cut
from coreset.search.shares import Floats
from coreset.search.swaps import Offers, descend, survey

# A shard's edge costs more energy the more dimensions it has, and time grows with its size.
_SHARD_ROWS_A_DIMENSION, _SHARD_ROWS = 64, (400, 900)
_CANDIDATES = 8  # for each row owed
# Models of labelled images and text learn more from rows that are matched to their near neighbours.
_WIDE, _WIDE_CANDIDATES, _BEND = 64, 12, 1.5
# Weights in the last pass. These are shares of the usual distance between any two rows,
_COLUMNS, _HARDNESS = 2.0, (0.9, 0.3, 1.5)
# and these of that between neighbours, which is what a swap costs.
_LATENT, _ISOLATION = 0.15, 0.15
_ROWS_IN_CLASS = (15, 35)
_SMALL_SHARE = 0.1  # with no label, only subsets this small, the kind that models are scored on, pay for isolation
# The energy's weight in each sweep, and a factor for the latent axes'. The swaps that cost least go first.
_SWEEPS = ((6, 1), (3, 1), (1.5, 1), (1, 4), (1, 4), (1, 3))
_OFFERS_A_ROW, _LEAST_OFFERS = (
    1,
    8_000,
)  # a larger subset has no more bins to mend, so only its cheapest swaps are tried
_BALANCING_SWEEPS = 24


def refine(pool: Pool, metric: Metric, wanted: Wanted, random: np.random.Generator, jobs: int) -> Mask:
    """The coreset's rows, less the pinned ones."""
    goal = goal_of(pool)
    if not goal.start.any():
        return pool.drawn
    cloud = metric.cloud(pool.coordinates, pool.bins, wanted.columns)
    shard = cut(cloud, goal.chance, np.clip(_SHARD_ROWS_A_DIMENSION * cloud.dimensions, *_SHARD_ROWS), random)
    is_local = metric.has_label and cloud.dimensions >= _WIDE
    layout = lay_out(goal, pool.stratum, shard, random, _WIDE_CANDIDATES if is_local else _CANDIDATES)
    bent = replace(cloud, bend=_BEND / _usual_distance(cloud)) if is_local else cloud
    offers, nearest, reach = _solve_shards(bent, goal.mass, layout, jobs)
    local = float(np.clip(np.minimum(nearest, reach).mean(), 0.05 * reach, reach))
    axes = column_axes(pool, metric, wanted.columns, goal, layout, _COLUMNS * reach)
    axes.append(latent_axes(pool, wanted.latent, goal, layout, _LATENT * local))
    if not metric.has_label:
        axes += [trait_axis(nearest, layout, _ISOLATION * local)] * (len(layout.chosen) < _SMALL_SHARE * len(pool))
    elif weight := reach * _room_for_hard_rows(metric, wanted):
        traits = [nearest, *hardness(cloud, metric, pool.mass, layout.candidates, random, jobs)]
        axes += [trait_axis(own, layout, share * weight) for own, share in zip(traits, _HARDNESS, strict=True)]
    lanes = bent.take(layout.candidates).lanes()
    histograms = Histograms(axes, layout.chosen)
    limit = offers.limit(layout.chosen, max(_LEAST_OFFERS, _OFFERS_A_ROW * len(layout.chosen)))
    for stake, stress in _SWEEPS:
        histograms.stress(len(pool.latent), stress)
        histograms.improve(layout.chosen, offers, lanes, layout.bounds, stake, limit)
    return _result(pool, goal, layout)


def balance(pool: Pool, metric: Metric, wanted: Wanted, random: np.random.Generator) -> Mask:
    """Match the columns' histograms alone. No row is chosen for being near another, so no model is flattered."""
    goal = goal_of(pool)
    if not goal.start.any():
        return pool.drawn
    layout = lay_out(goal, pool.stratum, np.zeros(len(pool), np.int64), random, _CANDIDATES)
    histograms = Histograms(column_axes(pool, metric, wanted.columns, goal, layout, 100), layout.chosen)
    nothing = np.zeros(len(layout.candidates), np.float32)
    nowhere = Cloud(np.empty((0, 0), np.float32), np.empty((0, 0), np.uint8), nothing[:0]).lanes()
    stop = np.searchsorted(layout.firsts, np.arange(len(nothing)), "right")
    first = np.searchsorted(layout.firsts, layout.firsts[stop - 1])
    for _ in range(_BALANCING_SWEEPS):
        slots = first + (random.random(len(nothing)) * (stop - first)).astype(np.int64)
        slots[layout.chosen] = np.arange(len(layout.chosen))
        histograms.improve(layout.chosen, Offers(nothing, slots, nothing), nowhere, layout.bounds, 0)
    return _result(pool, goal, layout)


def _usual_distance(cloud: Cloud) -> float:
    some = cloud.take(np.arange(0, len(cloud), len(cloud) // 128 + 1))
    return float(next(cross_distances(some, some)).mean()) or 1.0


def _room_for_hard_rows(metric: Metric, wanted: Wanted) -> float:
    """From 0 to 1. A class of a dozen rows needs every one to be typical of it, or models learn less."""
    if metric.label is None:
        return 1.0
    rows = wanted.columns[metric.category_axes][metric.label]
    return float(np.interp(rows @ rows / rows.sum(), _ROWS_IN_CLASS, (0, 1)))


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
        local, chosen = cloud.take(places).lanes(), layout.chosen[slots] - own.start
        field, nearest[own] = survey(local, _adding_up(mass[places], len(chosen)), own.stop - own.start)
        found = descend(local, field, chosen, layout.firsts[slots] - own.start, layout.stops[slots] - own.start)
        layout.chosen[slots] = chosen + own.start
        offers.cost[own], offers.slot[own], offers.link[own] = found.cost, found.slot + slots.start, found.link
        return float(np.abs(field).mean())

    sizes = np.diff(slot_bounds)
    largest_first = np.argsort(-sizes, kind="stable")[: np.count_nonzero(sizes)].tolist()
    reach = sum(side_by_side(solve, largest_first, jobs)) / len(layout.chosen)
    return offers, nearest, reach or 1.0


def _adding_up(mass: Floats, total: int) -> Floats:
    """The energy is a distance only between two things of equal mass."""
    positive = np.maximum(mass, 0) if mass.max() > 0 else np.ones(len(mass))
    return mass + positive * ((total - mass.sum()) / positive.sum())
