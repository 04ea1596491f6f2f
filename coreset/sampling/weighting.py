"""Weights under which the subset's means are the reference's.

A row's weight is its own over its chance (Horvitz and Thompson, 1952). Kept and excluded rows and a target leave parts
of the reference with too little chance, so a subset for likeness is then raked to the reference's histograms (Deming
and Stephan, 1940).
"""

from itertools import starmap

import numpy as np

from coreset.arrays import BinArray, BoolArray, Float64Array, IntArray
from coreset.model.reference import FrequencyVectors
from coreset.optimize.pool import CandidatePool, Metric
from coreset.sampling.planning import Plan
from coreset.sampling.subset import Subset

_MOST_AXES, _MOST_GROUPS, _ROWS_A_GROUP, _ROUNDS = 64, 20, 20, 8
_LEAST_WEIGHT = 1e-9  # so that a kept row of no weight can still stand in where there is no other


def axes_to_mend(metric: Metric, plan: Plan) -> list[int]:
    marks = plan.census.marks
    if plan.demand.by_lot or not (len(marks.pinned) or len(marks.excluded) or marks.tilt):
        return []
    return metric.spaced_axes(_MOST_AXES)


def weights_of(subset: Subset, reference: FrequencyVectors, metric: Metric, plan: Plan) -> tuple[Float64Array, float]:
    """Weights with a mean of 1, and the largest share of the reference that they leave misplaced on any axis."""
    axes = axes_to_mend(metric, plan)
    if not axes or subset.lesson:
        is_even = subset.weights.min() == subset.weights.max()
        weights = np.broadcast_to(1.0, len(subset.rows)) if is_even else subset.weights / subset.weights.mean()
        return weights, subset.unreached
    margins = _margins(subset.bins, reference.scaled(len(subset.rows)), axes, metric)
    is_pinned = np.isin(subset.rows, plan.census.marks.pinned)
    weights, misplaced = _raked(subset.weights + _LEAST_WEIGHT, is_pinned, margins)
    return weights, max(misplaced, subset.unreached, _beyond(plan.census.counts, reference, axes))


def _beyond(parent: FrequencyVectors, reference: FrequencyVectors, axes: list[int]) -> float:
    """The largest share of the reference that lies, on any axis, where the parent has no row."""
    return float((reference.columns * (parent.columns == 0))[axes].sum(1).max() / reference.rows)


def crowding(pool: CandidatePool, wanted: FrequencyVectors, metric: Metric) -> Float64Array:
    """For each row, the part of it that is pinned beyond what its region is owed. No other row should make up for it.

    They could only by leaving some region empty, and then no weights would be true.
    """
    axes, pinned = metric.spaced_axes(_MOST_AXES), np.flatnonzero(pool.kept)
    spare = np.zeros(len(pool))
    owed = np.full(len(pinned), np.inf)
    for axis in axes:
        owed = np.minimum(owed, _owed_each(pool.bins[axis, pinned], wanted.columns[axis], axis in metric.ordered_axes))
    for _ in range(_ROUNDS):
        spare[pinned] = 1 - np.minimum(1, owed * (1 - spare.sum() / wanted.rows))
    return spare


def _owed_each(bins: BinArray, wanted: Float64Array, is_ordered: bool) -> Float64Array:
    """For each pinned row, its part of what is owed to the stretch of its group that the pinned rows span.

    So the largest values of a tail, kept on purpose, do not stand for the rest of it.
    """
    (group, rows), ends = _margin(bins, wanted, is_ordered), _ends(wanted, is_ordered)
    first, last = np.full(len(rows), np.inf), np.zeros(len(rows))
    np.minimum.at(first, group, (ends - wanted)[bins])
    np.maximum.at(last, group, ends[bins])
    return np.minimum(rows, last - first + 1)[group] / np.bincount(group)[group]


def _ends(wanted: Float64Array, is_ordered: bool) -> Float64Array:
    """The wanted rows up to the end of each bin. Levels go from the commonest down."""
    order = np.arange(len(wanted)) if is_ordered else np.argsort(-wanted, kind="stable")
    return np.cumsum(wanted[order])[np.argsort(order)]


def _margins(
    bins: BinArray, wanted: FrequencyVectors, axes: list[int], metric: Metric
) -> list[tuple[IntArray, Float64Array]]:
    found = zip(bins, wanted.columns[axes], np.isin(axes, metric.ordered_axes), strict=True)
    return list(starmap(_margin, found))


def _margin(bins: BinArray, wanted: Float64Array, is_ordered: bool) -> tuple[IntArray, Float64Array]:
    """Each row's group of bins, and each group's wanted rows. Thin groups would make the weights wild."""
    rows = max(_ROWS_A_GROUP, wanted.sum() / _MOST_GROUPS)
    group = ((_ends(wanted, is_ordered) - wanted / 2) // rows).astype(np.int64)
    group = group.clip(max=max(0, int(wanted.sum() / rows + 1e-6) - 1))
    return group[bins], np.bincount(group, wanted)


def _raked(
    weights: Float64Array, is_pinned: BoolArray, margins: list[tuple[IntArray, Float64Array]]
) -> tuple[Float64Array, float]:
    """Pinned rows were not drawn and may be unlike any other, so they gain weight only where no drawn row can."""
    weights = weights / weights.mean()
    for _ in range(_ROUNDS):
        for group, wanted in margins:
            is_fixed = is_pinned & (np.bincount(group, ~is_pinned) > 0)[group]
            fixed, free = (np.bincount(group, weights * rows, len(wanted)) for rows in (is_fixed, ~is_fixed))
            factors = np.maximum(wanted - fixed, 0) / np.maximum(free, 1e-300)
            weights = np.where(is_fixed, weights, weights * factors[group] + _LEAST_WEIGHT)
    weights /= weights.mean()
    misplaced = (np.abs(np.bincount(group, weights, len(wanted)) - wanted).sum() / 2 for group, wanted in margins)
    return weights, float(max(misplaced) / len(weights))
