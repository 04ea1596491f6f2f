"""Swap descent on the energy distance (Székely and Rizzo, 2013) between one shard and its chosen rows.

With cost(x) the sum of mass(p) d(x, p) over the reference less the sum of d(x, s) over the chosen rows, putting j
in the place of i lowers the energy in proportion to cost(i) - cost(j) - d(i, j).
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from coreset.runtime.kernel import kernel
from coreset.runtime.parallel import side_by_side
from coreset.search.distance import LANE, Lanes, aligned, distances, whole_lanes
from coreset.search.shares import Floats, Ints

_TILE = 1_024  # reference rows at a time, so that they stay in the processor's cache
# In each sweep, the loss that a swap may bring, as a share of the distance between neighbours (threshold accepting:
# Dueck and Scheuer, 1990). It leads out of poor local optima. The first sweep only measures.
COOLING = (0, 0.14, 0.12, 0.1, 0.08, 0.05, 0.02, 0)
_TAKEN = np.float32(1e18)


class Offers(NamedTuple):
    """For each candidate, the swap that it would be best in."""

    cost: NDArray[np.float32]
    slot: NDArray[np.int32]  # whose place it would take; its own if it is chosen
    link: NDArray[np.float32]  # its distance to the row in that place

    def limit(self, chosen: Ints, count: int) -> float:
        """The loss below which lie `count` of the swaps."""
        if count + len(chosen) >= len(self.cost):
            return np.inf
        losses = self.cost + self.link - self.cost[chosen][self.slot]
        return float(np.partition(losses, count + len(chosen))[count + len(chosen)])


def survey(
    lanes: Lanes, mass: Floats, candidates: int, hands: int = 1, jobs: int = 1
) -> tuple[NDArray[np.float32], NDArray[np.float32]]:
    """For each of the first rows: its weighted distance to all the rows, and its distance to the nearest other.

    The tiles are dealt into `hands`, which run side by side.
    """
    masses = aligned((len(lanes.scratch),), np.float32)
    fields, nearests, buffers = aligned((3, hands, len(masses)), np.float32)
    masses[: len(mass)], nearests[:] = mass, _TAKEN

    def run(hand: int) -> None:
        sums = fields[hand], nearests[hand].view(np.int32), buffers[hand], buffers[hand].view(np.int32)
        _survey(lanes.for_thread(), masses, len(mass), candidates, hand, hands, *sums)

    side_by_side(run, range(hands), jobs)
    return fields[:, :candidates].sum(0), nearests[:, :candidates].min(0)


def descend(lanes: Lanes, field: NDArray[np.float32], chosen: Ints, firsts: Ints, stops: Ints, slack: Floats) -> Offers:
    """Improve `chosen` in place, a sweep for each `slack`. Slot s takes candidates from `firsts[s]` to `stops[s]`."""
    count = len(field)
    apart = aligned((len(chosen), whole_lanes(count)), np.float32, np.empty)
    cost, barred = aligned((2, whole_lanes(count)), np.float32)
    cost[:count] = field
    _descend(lanes, cost, chosen, firsts, stops, slack.astype(np.float32), apart, barred)
    slot = np.zeros(count, np.int32)
    _best_slots(cost, chosen, firsts, stops, apart, np.full(count, _TAKEN, np.float32), slot)
    slot[chosen] = np.arange(len(chosen))
    return Offers(cost[:count], slot, apart[slot, np.arange(count)])


@kernel
def _survey(
    lanes: Any, mass: Any, count: int, candidates: int, hand: int, hands: int,
    field: Any, nearest: Any, buffer: Any, bits: Any,
) -> None:  # fmt: skip
    """A pair in two lanes is measured once, for both its rows. Positive floats are ordered as their bits are."""
    for tile in range(hand * _TILE, count, hands * _TILE):
        stop = min(tile + _TILE, len(mass))
        for query in range(min(candidates, stop)):
            lane = query - query % LANE
            start = max(tile, lane)
            out, masses, total, least = buffer[: stop - start], mass[start:], np.float32(0), nearest[query]
            distances(lanes, query, start, out)
            for i in range(len(out)):
                total += masses[i] * out[i]
            if start == lane:
                out[query - start] = _TAKEN
            for i in range(min(stop, count) - start):
                least = min(least, bits[i])
            field[query] += total
            nearest[query] = least
            later = max(tile, lane + LANE)
            fields, nearests, own = field[later:], nearest[later:], mass[query]
            outs, out_bits = buffer[later - start :], bits[later - start :]
            for i in range(min(stop, candidates) - later):
                fields[i] += own * outs[i]
                nearests[i] = min(nearests[i], out_bits[i])


@kernel
def _descend(lanes: Any, cost: Any, chosen: Any, firsts: Any, stops: Any, slack: Any, apart: Any, barred: Any) -> None:
    """Each slot in turn takes its best candidate. Its distances are kept, so only a swap measures any."""
    for sweep in range(len(slack)):
        swaps = 0
        for slot in range(len(chosen)):
            row = apart[slot]
            if sweep:
                first = firsts[slot]
                best = _best_offer(
                    cost[chosen[slot]] + slack[sweep], cost[first : stops[slot]], row[first:], barred[first:]
                )
                if best < 0:
                    continue
                for i in range(len(cost)):
                    cost[i] += row[i]
                barred[chosen[slot]], chosen[slot] = 0, first + best
            distances(lanes, chosen[slot], np.int64(0), row)
            for i in range(len(cost)):
                cost[i] -= row[i]
            barred[chosen[slot]] = _TAKEN
            swaps += 1
        if swaps <= len(chosen) // 50:
            break


@kernel
def _best_offer(own: Any, cost: Any, apart: Any, barred: Any) -> Any:
    """The candidate that gains most, or -1 if none gains more than rounding. A gain's low bits hold its place."""
    bar, best, low = own - np.float32(2e-4), np.int32(0), np.int32(1)
    while low < len(cost):
        low = np.int32(2 * low + 1)
    for i in range(len(cost)):
        gain = np.float32(bar - cost[i] - apart[i] - barred[i]).view(np.int32)
        best = max(best, np.int32(gain & ~low | np.int32(i)))
    return best & low if best > low else -1


@kernel
def _best_slots(cost: Any, chosen: Any, firsts: Any, stops: Any, apart: Any, least: Any, slots: Any) -> None:
    for slot in range(len(chosen)):
        first, own = firsts[slot], cost[chosen[slot]]
        row, leasts, bests = apart[slot, first : stops[slot]], least[first:], slots[first:]
        for i in range(len(row)):
            bests[i] = np.int32(slot) if row[i] - own < leasts[i] else bests[i]
            leasts[i] = min(leasts[i], row[i] - own)
