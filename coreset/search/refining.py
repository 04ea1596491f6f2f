"""Improve the best trial by swaps: within shards for the joint distribution, then across them for the histograms."""

from dataclasses import dataclass, replace

import numpy as np

from coreset.search.axes import Wanted, column_axes, latent_axes, trait_axis
from coreset.search.distance import Cloud, Metric, cross_distances
from coreset.search.hardness import hardness
from coreset.search.histograms import Axes, Histograms
from coreset.search.layout import Goal, Layout, goal_of, lay_out
from coreset.search.pool import Mask, Pool
from coreset.search.shards import cut
from coreset.search.solving import solve_shards
from coreset.search.swaps import Offers

# A shard's edge costs more energy the more dimensions it has, and time grows with its size.
_SHARD_ROWS_A_DIMENSION, _SHARD_ROWS = 64, (400, 550)
_COLUMNS = 1.8  # their weight in the last pass, as a share of the usual distance between any two rows
_LATENT, _ISOLATION = 0.1, 0.15  # as shares of that between neighbours, which is what a swap costs
# With no label, isolation is matched in subsets this small, the kind that models are scored on, and in rounds of a
# large one, whose biases would add up.
_SMALL_SHARE = 0.1
_ROWS_IN_CLASS = (15, 35)
# The energy's weight in each sweep, and a factor for the latent axes'. The swaps that cost least go first.
_SWEEPS = ((6, 1), (3, 1), (1.5, 1.5), (1, 4), (1, 4), (1, 4))
_OFFERS = 8_000  # or one for each row: a larger subset has no more bins to mend, so only its cheapest swaps are tried
_BALANCING_SWEEPS, _BALANCING_OFFERS = (10, 24), 2_000_000  # many rows have no more bins to mend than few


@dataclass(frozen=True)
class _Style:
    candidates: int  # for each row owed
    parting: float  # a factor for the squared distance between classes
    bend: float  # of the distance, at its usual value
    hardness: tuple[float, float, float]  # weights for the nearest row's distance, the neighbours', and their labels


# Models learn more when each class of a table is matched by itself, and no shard's edge runs through it.
_PLAIN = _Style(8, 6, 0, (0.7, 0.2, 1.5))
# Models of labelled images and text learn more from rows that are matched to their near neighbours.
_WIDE, _WIDE_DIMENSIONS = _Style(12, 1, 0.4, (0.5, 0.2, 0.7)), 64


def refine(pool: Pool, metric: Metric, wanted: Wanted, random: np.random.Generator, jobs: int) -> Mask:
    """The coreset's rows, less the pinned ones."""
    goal = goal_of(pool)
    if not goal.start.any():
        return pool.drawn
    cloud = metric.cloud(pool.coordinates, pool.bins, wanted.columns)
    style = _WIDE if metric.has_label and cloud.dimensions >= _WIDE_DIMENSIONS else _PLAIN
    cloud = replace(cloud, gaps=metric.parted(style.parting))
    shard = cut(cloud, goal.chance, np.clip(_SHARD_ROWS_A_DIMENSION * cloud.dimensions, *_SHARD_ROWS), random)
    layout = lay_out(goal, pool.stratum, shard, random, style.candidates)
    bent = replace(cloud, bend=style.bend / _usual_distance(cloud)) if style.bend else cloud
    offers, nearest, reach = solve_shards(bent, goal.mass, layout, jobs)
    local = float(np.clip(np.minimum(nearest, reach).mean(), 0.05 * reach, reach))
    axes = column_axes(pool, metric, wanted.columns, goal, layout, _COLUMNS * reach)
    if not metric.has_label and (len(layout.chosen) < _SMALL_SHARE * len(pool) or not wanted.is_whole):
        axes.append(trait_axis(nearest, layout, _ISOLATION * local))
    if metric.has_label and (weight := reach * _room_for_hard_rows(metric, wanted)):
        traits = [nearest, *hardness(cloud, metric, pool.mass, layout.candidates, random, jobs)]
        axes += [trait_axis(own, layout, share * weight) for own, share in zip(traits, style.hardness, strict=True)]
    _last_pass([*axes, latent_axes(pool, wanted.latent, goal, layout, _LATENT * local)], bent, layout, offers)
    return _result(pool, goal, layout)


def _last_pass(axes: list[Axes], cloud: Cloud, layout: Layout, offers: Offers) -> None:
    """The latent axes come last."""
    histograms, lanes = Histograms(axes, layout.chosen), cloud.take(layout.candidates).lanes()
    limit = offers.limit(layout.chosen, max(_OFFERS, len(layout.chosen)))
    for stake, stress in _SWEEPS:
        histograms.stress(len(axes[-1].bins), stress)
        histograms.improve(layout.chosen, offers, lanes, layout.bounds, stake, limit)


def balance(pool: Pool, metric: Metric, wanted: Wanted, random: np.random.Generator) -> Mask:
    """Match the columns' histograms alone. No row is chosen for being near another, so no model is flattered."""
    goal = goal_of(pool)
    if not goal.start.any():
        return pool.drawn
    layout = lay_out(goal, pool.stratum, np.zeros(len(pool), np.int64), random, _PLAIN.candidates)
    histograms = Histograms(column_axes(pool, metric, wanted.columns, goal, layout, 100), layout.chosen)
    nothing = np.zeros(len(layout.candidates), np.float32)
    nowhere = Cloud(np.empty((0, 0), np.float32), np.empty((0, 0), np.uint8), nothing[:0]).lanes()
    stop = np.searchsorted(layout.firsts, np.arange(len(nothing)), "right")
    first = np.searchsorted(layout.firsts, layout.firsts[stop - 1])
    for _ in range(np.clip(_BALANCING_OFFERS // len(nothing), *_BALANCING_SWEEPS)):
        slots = (first + random.random(len(nothing)) * (stop - first)).astype(np.int32)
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
