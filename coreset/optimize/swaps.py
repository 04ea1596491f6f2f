"""Swap descent on the energy distance (Székely and Rizzo, 2013) between a reference and the chosen rows.

With cost(x) the sum of mass(p) d(x, p) over the reference, less the sum of d(x, s) over the chosen rows, putting j
in the place of i lowers the energy in proportion to cost(i) - cost(j) - d(i, j). This is the only swap loop. What
is matched depends on the terms of d alone.
"""

from typing import NamedTuple

import numpy as np

from coreset.arrays import Float32Array, Float64Array, IntArray
from coreset.optimize.axes import AxisTerms
from coreset.optimize.distance import UNROLLED, Lanes, PointCloud, aligned, distances, weigh_mismatches, whole_lanes
from coreset.runtime.compute import kernel, kernel_step

_FAR = np.float32(1e18)
_ROUNDING = np.float32(2e-4)  # a smaller gain is no gain


class Terms(NamedTuple):
    """The distance d between candidates, as a sum. Any of the parts may have no rows."""

    lanes: Lanes  # the Euclidean distance, which matches the joint distribution
    axes: AxisTerms  # which match histograms
    moments: Float32Array  # (any, candidates): the squared gap, which matches a total. Most values are 0.
    squares: Float32Array  # each candidate's sum of squared moments
    table: Float32Array  # (candidates, candidates): for dense moments, their products worked out beforehand

    @classmethod
    def of(cls, cloud: PointCloud, axes: AxisTerms, moments: Float32Array) -> "Terms":
        no_table = np.empty((0, 0), np.float32)
        return cls(cloud.lanes(), axes, np.ascontiguousarray(moments), (moments**2).sum(0), no_table)

    @classmethod
    def of_squared_gaps(cls, points: Float32Array) -> "Terms":
        """For a few thousand points of very many dimensions, (points, dimensions), whose sum is to be matched."""
        table = points @ points.T
        squares = table.diagonal().copy()
        table *= -2
        count = len(points)
        blank = cls.of(PointCloud.blank(count), AxisTerms.blank(count), np.empty((0, count), np.float32))
        return blank._replace(squares=squares, table=table)


class Slots(NamedTuple):
    """Each holds one chosen row, and takes any of the candidates from its first to before its stop."""

    chosen: IntArray
    firsts: IntArray
    stops: IntArray


def descend(terms: Terms, field: Float64Array, slots: Slots, slacks: Float64Array, reach: float = 0) -> None:
    """Improve `slots.chosen` in place. `field` is each candidate's sum of distances to the reference.

    There is a sweep for each of the `slacks`. In it a swap may bring a loss of that share of the distance between the
    two rows, up to `reach`. So equal rows are never swapped for each other.
    """
    width = whole_lanes(len(field))
    apart = aligned((len(slots.chosen), width), np.float32, np.empty)
    cost, barred = aligned((2, width), np.float32)
    cost[: len(field)] = field - field.mean()
    _descend(terms, slots, slacks.astype(np.float32), np.float32(reach), cost, apart, barred)


@kernel
def _descend(
    terms: Terms,
    slots: Slots,
    slacks: Float32Array,
    reach: np.float32,
    cost: Float32Array,
    apart: Float32Array,
    barred: Float32Array,
) -> None:
    """Each slot in turn takes its best candidate. Its distances are kept in `apart`, so only a swap measures any."""
    chosen, firsts, stops = slots
    for slot in range(len(chosen)):
        _enter(terms, chosen[slot], apart[slot], cost, barred)
    for slack in slacks:
        swaps = 0
        for slot in range(len(chosen)):
            row, old, first = apart[slot], chosen[slot], firsts[slot]
            best = _best_offer(cost[old], slack, reach, cost[first : stops[slot]], row[first:], barred[first:])
            if best >= 0:
                for i in range(len(cost)):
                    cost[i] += row[i]
                barred[old] = 0
                chosen[slot] = first + best
                _enter(terms, chosen[slot], row, cost, barred)
                swaps += 1
        if not swaps and not slack:
            break


@kernel_step
def _enter(terms: Terms, new: int, row: Float32Array, cost: Float32Array, barred: Float32Array) -> None:
    """Count a candidate as chosen, and leave its distances in `row`."""
    distances(terms.lanes, new, np.int64(0), row)
    for moments in terms.moments:
        pull = np.float32(-2) * moments[new]
        for i in range(len(moments) if pull else 0):
            row[i] += pull * moments[i]
    (levels, codes, weights, unit), units = terms.axes, terms.lanes.scratch
    weigh_mismatches(codes, weights, new, np.int64(0), units)
    for k in range(0, len(levels), UNROLLED):
        a, b, c, d = levels[k], levels[k + 1], levels[k + 2], levels[k + 3]
        p, q, r, s = a[new], b[new], c[new], d[new]
        for i in range(len(units)):
            units[i] += _gap(a[i], p) + _gap(b[i], q) + _gap(c[i], r) + _gap(d[i], s)
    for i in range(len(terms.table)):
        row[i] += terms.table[new, i]
    squares, own_square = terms.squares, terms.squares[new]
    for i in range(len(squares)):
        row[i] += squares[i] + own_square + unit * np.float32(units[i])
        cost[i] -= row[i]
    barred[new] = _FAR


@kernel_step
def _gap(one: np.uint16, other: np.uint16) -> np.uint16:
    return np.uint16(max(one, other) - min(one, other))


@kernel_step
def _best_offer(
    old_cost: np.float32,
    slack: np.float32,
    reach: np.float32,
    cost: Float32Array,
    apart: Float32Array,
    barred: Float32Array,
) -> np.int32:
    """The candidate that gains most, or -1 if none gains. A gain's low bits hold its place, so one maximum serves."""
    bar, best, low = old_cost - _ROUNDING, np.int32(0), np.int32(1)
    while low < len(cost):
        low = np.int32(2 * low + 1)
    for i in range(len(cost)):
        forgiven = slack * min(apart[i], reach)
        gain = np.float32(bar + forgiven - cost[i] - apart[i] - barred[i]).view(np.int32)
        best = max(best, np.int32(gain & ~low | np.int32(i)))
    return best & low if best > low else np.int32(-1)
