"""The optimiser: swap descent on the energy distance (Székely and Rizzo, 2013) between a reference and a subset.

Let cost(x) be the sum of mass(p) d(x, p) over the reference, minus the sum of d(x, s) over the subset. Replacing the
row i by the row j then lowers the energy in proportion to cost(i) - cost(j) - d(i, j). This is the only swap loop.
What it matches depends only on the terms that the caller adds up to the distance d.
"""

from typing import NamedTuple

import numpy as np

from coreset.arrays import Float32Array, Float64Array, IntArray
from coreset.optimize.distance import (
    UNROLL,
    CodeArray,
    PaddedCloud,
    PointCloud,
    UInt16Array,
    aligned_array,
    distances_from,
    padded_length,
    padded_zeros,
    sum_mismatches,
)
from coreset.runtime.compute import kernel, kernel_step

_SELECTED_PENALTY = np.float32(1e18)  # Added to the cost of a selected row, so that it is not selected twice.
_MIN_GAIN = np.float32(2e-4)  # A smaller gain may be a rounding error.


class HistogramTerms(NamedTuple):
    """The part of the distance that matches histograms. It is in whole units, as 16-bit integers add twice as fast."""

    positions: (
        UInt16Array  # (ordered axes, candidates). Two rows are as far apart as their positions, which are below 2**15.
    )
    codes: CodeArray  # (unordered axes, candidates)
    mismatch_weights: UInt16Array  # The distance that a mismatch adds on each unordered axis.
    unit: np.float32  # The distance that one unit stands for.

    @classmethod
    def blank(cls, count: int) -> "HistogramTerms":
        """Return the terms of no histograms, for `count` candidates."""
        positions, codes = padded_zeros(0, count, np.uint16), padded_zeros(0, count, np.uint8)
        return cls(positions, codes, np.empty(0, np.uint16), np.float32(0))


class DistanceTerms(NamedTuple):
    """The terms that add up to the distance d between two candidates. Any of them may be empty."""

    cloud: PaddedCloud  # The Euclidean distance, which matches the joint distribution.
    histograms: HistogramTerms
    moments: Float32Array  # (moments, candidates), mostly zeros. Their squared differences match their totals.
    squared_norms: Float32Array  # Each candidate's sum of squared moments.
    cross_products: Float32Array  # (candidates, candidates). For dense moments, -2 times their inner products.

    @classmethod
    def of(cls, cloud: PointCloud, histograms: HistogramTerms, moments: Float32Array) -> "DistanceTerms":
        no_products = np.empty((0, 0), np.float32)
        return cls(cloud.padded(), histograms, np.ascontiguousarray(moments), (moments**2).sum(0), no_products)

    @classmethod
    def squared_euclidean(cls, points: Float32Array) -> "DistanceTerms":
        """Return the terms that match the sum of a few thousand points of many dimensions: (points, dimensions)."""
        products = points @ points.T
        squared_norms = products.diagonal().copy()
        products *= -2
        count = len(points)
        blank = cls.of(PointCloud.blank(count), HistogramTerms.blank(count), np.empty((0, count), np.float32))
        return blank._replace(squared_norms=squared_norms, cross_products=products)


class Slots(NamedTuple):
    """The subset as slots. Slot k holds one candidate, and may take any in the range `starts[k]:stops[k]`."""

    selected: IntArray
    starts: IntArray
    stops: IntArray


class SwapDescent:
    """Improves `slots.selected` in place. It keeps its distances, so it can go on after the reference has changed."""

    def __init__(self, terms: DistanceTerms, potential: Float64Array, slots: Slots, max_distance: float = 0):
        """`potential` is each candidate's weighted sum of distances to the reference."""
        self._terms, self._slots, self._max_distance = terms, slots, np.float32(max_distance)
        length = padded_length(len(potential))
        self._distances = aligned_array((len(slots.selected), length), np.float32, zeroed=False)
        self._cost, self._penalty = aligned_array((2, length), np.float32)
        self._is_measured = False
        self.add_potential(potential)

    def add_potential(self, potential: Float64Array) -> None:
        self._cost[: len(potential)] += potential - potential.mean()

    def sweep(self, thresholds: Float64Array) -> None:
        """Sweep over the slots once for each of the `thresholds`.

        In a sweep, a swap may bring a loss of that share of the distance between its two rows, counted up to
        `max_distance` (threshold accepting: Dueck and Scheuer, 1990). Equal rows are never swapped for each other.
        """
        state = self._cost, self._distances, self._penalty, self._is_measured
        _swap_loop(self._terms, self._slots, thresholds.astype(np.float32), self._max_distance, *state)
        self._is_measured = True


@kernel
def _swap_loop(
    terms: DistanceTerms,
    slots: Slots,
    thresholds: Float32Array,
    max_distance: np.float32,
    cost: Float32Array,
    distances: Float32Array,
    penalty: Float32Array,
    is_measured: bool,
) -> None:
    """Let each slot in turn take its best candidate.

    `distances` has the shape (slots, candidates). It is kept up to date, so only a swap has to measure anything.
    """
    selected, starts, stops = slots
    for sweep in range(0 if is_measured else -1, len(thresholds)):  # Sweep -1 adds the rows that the slots start with.
        is_settled = sweep >= 0 and not thresholds[sweep]
        for slot in range(len(selected)):
            slot_distances, old, start = distances[slot], selected[slot], starts[slot]
            if sweep >= 0:
                costs, penalties = cost[start : stops[slot]], penalty[start:]
                best = _best_replacement(
                    cost[old], thresholds[sweep], max_distance, costs, slot_distances[start:], penalties
                )
                if best < 0:
                    continue
                for i in range(len(cost)):
                    cost[i] += slot_distances[i]
                penalty[old] = 0
                selected[slot] = start + best
                is_settled = False
            _add_to_subset(terms, selected[slot], slot_distances, cost, penalty)
        if is_settled:
            break


@kernel_step
def _add_to_subset(
    terms: DistanceTerms, new: int, distances: Float32Array, cost: Float32Array, penalty: Float32Array
) -> None:
    """Fill `distances` with those from the candidate `new` to every other, and subtract them from the costs."""
    distances_from(terms.cloud, new, np.int64(0), distances)
    # A squared difference is expanded as a² + b² - 2ab, so that a moment which is zero for this row can be skipped.
    for k in range(len(terms.moments)):
        moment = terms.moments[k]  # Iterating over the array would hide from numba that its rows are contiguous.
        factor = np.float32(-2) * moment[new]
        for i in range(len(moment) if factor else 0):
            distances[i] += factor * moment[i]
    positions, codes, mismatch_weights, unit = terms.histograms
    units = terms.cloud.buffer
    sum_mismatches(codes, mismatch_weights, new, np.int64(0), units)
    for k in range(0, len(positions), UNROLL):
        x0, x1, x2, x3 = positions[k], positions[k + 1], positions[k + 2], positions[k + 3]
        q0, q1, q2, q3 = x0[new], x1[new], x2[new], x3[new]
        for i in range(len(units)):
            units[i] += _abs_diff(x0[i], q0) + _abs_diff(x1[i], q1) + _abs_diff(x2[i], q2) + _abs_diff(x3[i], q3)
    for i in range(len(terms.cross_products)):
        distances[i] += terms.cross_products[new, i]
    squared_norms, new_squared_norm = terms.squared_norms, terms.squared_norms[new]
    for i in range(len(squared_norms)):
        distances[i] += squared_norms[i] + new_squared_norm + unit * np.float32(units[i])
        cost[i] -= distances[i]
    penalty[new] = _SELECTED_PENALTY


@kernel_step
def _abs_diff(a: np.uint16, b: np.uint16) -> np.uint16:
    return np.uint16(abs(np.int16(a - b)))


@kernel_step
def _best_replacement(
    old_cost: np.float32,
    threshold: np.float32,
    max_distance: np.float32,
    cost: Float32Array,
    distances: Float32Array,
    penalty: Float32Array,
) -> np.int32:
    """Return the index of the candidate that gains most, or -1 if none gains.

    Positive floats sort as their bits do. So each gain carries its index in its lowest bits, and one vectorised
    integer maximum finds both.
    """
    baseline = old_cost - _MIN_GAIN
    best = np.int32(0)
    index_mask = np.int32(1)
    while index_mask < len(cost):
        index_mask = np.int32(2 * index_mask + 1)
    for i in range(len(cost)):
        allowed_loss = threshold * min(distances[i], max_distance)
        gain = np.float32(baseline + allowed_loss - cost[i] - distances[i] - penalty[i]).view(np.int32)
        best = max(best, np.int32(gain & ~index_mask | np.int32(i)))
    return best & index_mask if best > index_mask else np.int32(-1)
