"""Set cover: find few rows that together hold every item.

The problem is NP-hard. A greedy cover is improved by iterated local search, which drops some of its rows and repairs
it, as Jacobs and Brusco (1995) do.
"""

import numpy as np
from numpy.typing import NDArray

from coreset.arrays import Float64Array, IntArray, no_rows, stable_argsort

ItemArray = NDArray[np.int32]  # The item that each row holds in each column, or 0 for none: (rows, columns).

_MAX_ROUNDS = 200
_DROPPED_SHARE = 0.3  # A round drops each row of the cover with this probability.
_MAX_WORK = 30_000_000  # No round starts once the search has read this many cells,
_WORK_PER_STEP = 10_000  # with the fixed cost of each greedy step counted as this many.


def find_small_cover(items: ItemArray) -> IntArray:
    """Return the sorted positions of few rows that hold all the items. An item must occur in only one column."""
    if not items.any():
        return no_rows()
    search = _CoverSearch(items)
    rarity = 1 / np.sqrt(np.maximum(search.frequencies, 1))
    best = search.complete(no_rows(), rarity)
    # The items of one column need a row each.
    lower_bound = max(np.count_nonzero(np.unique(column)) for column in items[best].T)
    rng = np.random.default_rng(0)  # The size that is needed must not depend on the user's seed.
    for _ in range(_MAX_ROUNDS):
        if len(best) == lower_bound or search.work > _MAX_WORK:
            break
        cover = search.complete(best[rng.random(len(best)) > _DROPPED_SHARE], rarity * rng.lognormal(size=len(rarity)))
        if len(cover) <= len(best):
            best = cover
    return np.sort(best)


class _CoverSearch:
    """The rows that hold each item, and the work that has been spent on covering them."""

    def __init__(self, items: ItemArray):
        self.items = items
        self.frequencies = np.bincount(items.ravel())
        self.work = 0
        self._holders = stable_argsort(items.ravel().astype(np.int64)) // items.shape[1]
        self._holder_ends = np.cumsum(self.frequencies)

    def complete(self, rows: IntArray, values: Float64Array) -> IntArray:
        """Extend the rows to a cover. Take the rarest item that is left, in the row that adds the most value."""
        values = np.where(self.frequencies > 0, values, 0)
        values[0] = values[self.items[rows]] = 0
        cover = rows.tolist()
        missing = np.flatnonzero(values)
        for item in missing[stable_argsort(self.frequencies[missing])].tolist():
            if values[item]:
                holders = self._holders[self._holder_ends[item - 1] : self._holder_ends[item]]
                cover.append(holders[values[self.items[holders]].sum(1).argmax()])
                values[self.items[cover[-1]]] = 0
                self.work += len(holders) * self.items.shape[1] + _WORK_PER_STEP
        return self._without_redundant_rows(np.array(cover, np.int64))

    def _without_redundant_rows(self, cover: IntArray) -> IntArray:
        items = self.items[cover]
        counts = np.bincount(items.ravel())
        counts[0] = 2 * len(cover)  # No row is needed for the absence of an item.
        is_needed = (counts[items] == 1).any(1)
        for position in np.flatnonzero(~is_needed).tolist():
            is_needed[position] = (counts[items[position]] == 1).any()
            if not is_needed[position]:
                counts[items[position]] -= 1
        return cover[is_needed]
