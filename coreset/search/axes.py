"""Which histograms the last pass matches, and how much each one weighs."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from coreset.divergence.counting import count_bins
from coreset.search.distance import Metric
from coreset.search.histograms import Axes, ordered_axes, unordered_axes
from coreset.search.layout import Goal, Layout
from coreset.search.pool import Pool
from coreset.search.shares import Floats

_CATEGORY_WEIGHT = 1 / 3  # the mean gap between two rows' ranks, so that a category counts as a number does
_WORTH_A_ROW = 0.15
_TRAIT_BINS = 32


@dataclass(frozen=True)
class Wanted:
    """The reference's frequency vectors, as rows of the subset."""

    latent: Floats
    columns: Floats
    is_whole: bool  # or else one round's part of it


def column_axes(pool: Pool, metric: Metric, wanted: Floats, goal: Goal, layout: Layout, weight: float) -> list[Axes]:
    """The numbers and the categories, which share `weight` equally. A block's few axes get a dimension's share each."""
    of_block = weight / max(1, len(metric.searched_axes), len(pool.coordinates))
    columns = sum(axis < metric.category_axes.stop for axis in metric.searched_axes)
    weight = of_block if columns == len(metric.searched_axes) else weight / (columns + 1)
    categories, pooling = metric.category_axes, metric.pooling(wanted)
    numbers = [axis for axis in metric.searched_axes if not categories.start <= axis < categories.stop]
    owed, owed_levels = (_still_owed(wanted[own], pool.bins[own], pool, goal) for own in (numbers, categories))
    bins, codes = (pool.bins[own].take(layout.candidates, 1) for own in (numbers, categories))
    pooled = np.empty((len(pooling), 256))
    for place, (table, counts) in enumerate(zip(pooling, owed_levels, strict=True)):
        codes[place], pooled[place] = table.take(codes[place]), np.bincount(table, counts[: len(table)], 256)
    return [
        ordered_axes(bins, owed, wanted[numbers], np.where(np.array(numbers) < categories.stop, weight, of_block)),
        unordered_axes(codes, pooled, _CATEGORY_WEIGHT * weight),
    ]


def latent_axes(pool: Pool, wanted: Floats, goal: Goal, layout: Layout, weight: float) -> Axes:
    """Near zero, KL is each count's squared error over the count. An empty bin costs far more than that."""
    rarity = np.clip(wanted.mean() / np.maximum(wanted, 1e-9), 0.5, 4)
    owed = _still_owed(np.where(wanted > _WORTH_A_ROW, np.maximum(wanted, 1), wanted), pool.latent, pool, goal)
    return unordered_axes(pool.latent.take(layout.candidates, 1), owed, weight * rarity / len(wanted))


def trait_axis(values: NDArray[np.float32], layout: Layout, weight: float) -> Axes:
    """For something known only of the candidates, which are a random sample and so stand in for the reference."""
    edges = np.sort(values)[np.arange(1, _TRAIT_BINS) * len(values) // _TRAIT_BINS]
    bins = np.searchsorted(edges, values).astype(np.uint16)[None]
    wanted = count_bins(bins, _TRAIT_BINS, layout.stands_for)
    return ordered_axes(bins, wanted, wanted, weight)


def _still_owed(wanted: Floats, bins: NDArray[np.uint16], pool: Pool, goal: Goal) -> Floats:
    """What the slots must hold, given the pinned rows and whether the slots are the rows to drop."""
    settled = np.flatnonzero(pool.pinned | (pool.chance > 0) if goal.flipped else pool.pinned)
    owed = wanted - count_bins(bins.take(settled, 1), wanted.shape[1])
    return -owed if goal.flipped else owed
