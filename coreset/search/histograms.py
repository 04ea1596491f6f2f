"""The last pass, over all shards at once: swaps that bring the subset's histograms to the reference's.

Each axis adds a term to the distance between rows. On an ordered axis it is the gap between the two bins' levels,
which makes the energy Cramér's distance. On another it is the two bins' levels added, unless they are one bin,
which makes it a weighted squared error of the counts. Either way a swap's gain is a look-up in the frequency vectors.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from coreset.divergence.counting import Bins, count_bins
from coreset.runtime.kernel import kernel
from coreset.search.distance import Lanes, distances
from coreset.search.shares import Floats, Ints
from coreset.search.swaps import Offers


@dataclass(frozen=True)
class Axes:
    bins: Bins  # (axes, candidates)
    wanted: Floats  # (axes, width): the counts to reach
    levels: Floats  # (axes, width)
    ordered: bool


def ordered_axes(bins: Bins, wanted: Floats, shape: Floats, weight: Floats | float) -> Axes:
    """Steps follow the root of `shape`, the reference's counts, so that no heavy value takes all the weight."""
    steps = np.sqrt(shape)
    steps /= np.maximum(steps.sum(1, keepdims=True), 1e-300)
    return Axes(bins, wanted, np.reshape(weight, (-1, 1)) * (np.cumsum(steps, 1) - steps / 2), ordered=True)


def unordered_axes(bins: Bins, wanted: Floats, weight: Floats | float) -> Axes:
    return Axes(bins, wanted, np.broadcast_to(weight / 2, wanted.shape), ordered=False)


class Histograms:
    """The axes side by side, with each bin's cost given the rows that are chosen."""

    def __init__(self, families: list[Axes], chosen: Ints):
        families = sorted(families, key=lambda axes: not axes.ordered)
        self.ordered = sum(len(axes.bins) for axes in families if axes.ordered)
        self.bins = np.ascontiguousarray(np.vstack([axes.bins for axes in families]).T)
        self.widths = np.concatenate([axes.bins.max(1, initial=0) for axes in families]).astype(np.int64) + 1
        self.levels = _stack([axes.levels for axes in families])
        self.cost = _stack([_costs(axes, chosen) for axes in families])

    def stress(self, count: int, factor: float) -> None:
        """Make the last `count` unordered axes weigh more."""
        self.levels[-count:] *= factor
        self.cost[-count:] *= factor

    def improve(
        self, chosen: Ints, offers: Offers, lanes: Lanes, bounds: Ints, stake: float, limit: float = np.inf
    ) -> None:
        """One sweep, in place, over the offers that cost the shards' energy at most `limit`. `stake` is its weight."""
        rows = np.empty((2, int(np.diff(bounds).max())), np.float32)
        axes = self.bins, self.levels, self.cost, self.widths, self.ordered
        _sweep(*axes, chosen, *offers, np.float32(stake), np.float32(limit), lanes, bounds, rows)


def _costs(axes: Axes, chosen: Ints) -> Floats:
    lacking = axes.wanted - count_bins(axes.bins.take(chosen, 1), axes.wanted.shape[1])
    if not axes.ordered:
        return -2 * axes.levels * lacking
    rises = 2 * np.cumsum(lacking, 1)[:, :-1] * np.diff(axes.levels)
    return np.column_stack([np.zeros(len(rises)), np.cumsum(rises, 1)])


def _stack(tables: list[Floats]) -> NDArray[np.float32]:
    stacked = np.zeros((sum(map(len, tables)), max(table.shape[1] for table in tables)), np.float32)
    for table, stop in zip(tables, np.cumsum([len(table) for table in tables]), strict=True):
        stacked[stop - len(table) : stop, : table.shape[1]] = table
    return stacked


@kernel
def _sweep(
    bins: Any, levels: Any, bin_cost: Any, widths: Any, ordered: int, chosen: Any, cost: Any, slots: Any, links: Any,
    stake: Any, limit: Any, lanes: Any, bounds: Any, rows: Any,
) -> None:  # fmt: skip
    for shard in range(len(bounds) - 1):
        first, stop = bounds[shard], bounds[shard + 1]
        for new in range(first, stop):
            slot = slots[new]
            old = chosen[slot]
            loss = cost[new] + links[new] - cost[old]
            if (
                old == new
                or loss > limit
                or stake * loss + _loss(bins[old], bins[new], levels, bin_cost, ordered) > -1e-3
            ):
                continue
            _move(bins[old], bins[new], levels, bin_cost, widths, ordered)
            chosen[slot], slots[old] = new, slot
            if stake:
                gone, come = rows[0, : stop - first], rows[1, : stop - first]
                distances(lanes, old, first, gone)
                distances(lanes, new, first, come)
                costs, own_links, own_slots = cost[first:], links[first:], slots[first:]
                for i in range(len(gone)):
                    costs[i] += gone[i] - come[i]
                    own_links[i] = come[i] if own_slots[i] == slot else own_links[i]


@kernel
def _loss(old: Any, new: Any, levels: Any, cost: Any, ordered: int) -> Any:
    loss = np.float32(0)
    for axis in range(len(old)):
        a, b = old[axis], new[axis]
        apart = abs(levels[axis, a] - levels[axis, b]) if axis < ordered else levels[axis, a] + levels[axis, b]
        loss += cost[axis, b] - cost[axis, a] + apart * np.float32(a != b)
    return loss


@kernel
def _move(old: Any, new: Any, levels: Any, cost: Any, widths: Any, ordered: int) -> None:
    for axis in range(len(old)):
        level, own = levels[axis], cost[axis]
        gone, come = level[old[axis]], level[new[axis]]
        if axis >= ordered:
            own[old[axis]] -= gone + gone
            own[new[axis]] += come + come
        elif gone != come:
            for i in range(widths[axis]):
                own[i] += abs(level[i] - gone) - abs(level[i] - come)
