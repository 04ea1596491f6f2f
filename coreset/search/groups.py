"""Subsets of whole groups."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from coreset.search.pool import Mask
from coreset.search.shares import Floats, Ints, stable_order

_LAST_PICKS, _LAST_CHOICES = 4, 512
_SWEEPS = 8
_STAKES = ((0.1, 0.1), (1.0, 1.0), (10.0, 1e5))  # of a row too many in a class, and in all: the size comes to rule


@dataclass(frozen=True)
class Groups:
    sizes: Ints
    classes: Ints  # that of each one's first row
    pinned: Mask
    free: Mask

    def draw(self, size: int, random: np.random.Generator) -> Mask:
        """Random groups, with the classes taking turns in proportion, and the last few picked to fit the size."""
        order = random.permutation(np.flatnonzero(self.free))
        order = order[stable_order(self.classes[order])]
        sizes, classes = self.sizes[order], self.classes[order]
        totals = np.bincount(classes, sizes)
        before = np.cumsum(sizes) - sizes * random.random(len(order)) - (np.cumsum(totals) - totals)[classes]
        order = order[np.argsort(before / totals[classes])]
        chosen, lacking = self.pinned.copy(), size - self.sizes[self.pinned].sum()
        fitting = int(np.searchsorted(np.cumsum(self.sizes[order]), lacking, "right"))
        chosen[order[:fitting]], lacking = True, lacking - self.sizes[order[:fitting]].sum()
        rest = order[fitting : fitting + _LAST_CHOICES]
        for _ in range(min(_LAST_PICKS, len(rest))):
            best = int(np.argmin(np.abs(lacking - self.sizes[rest])))
            if abs(lacking - self.sizes[rest[best]]) >= abs(lacking) and chosen.any():
                break
            chosen[rest[best]], lacking, rest = True, lacking - self.sizes[rest[best]], np.delete(rest, best)
        return chosen


def improve_groups(features: Floats, class_rows: Floats, chosen: Mask, excess: Floats, class_excess: Floats) -> Mask:
    """Swap, add and drop groups to bring the sum of the chosen ones' features and rows to the reference's.

    `features` is (groups, any) and `class_rows` (groups, classes). The excesses are those of the subset as it starts.
    """
    sizes, compact = class_rows.sum(1), features.astype(np.float32)
    geometry, shares = compact @ compact.T, class_rows.astype(np.float32) @ class_rows.astype(np.float32).T
    start, chosen = chosen, chosen.copy()
    for class_stake, size_stake in _STAKES:
        change = chosen.astype(float) - start
        classes = class_excess + change @ class_rows
        pull = features @ (excess + change @ features) + class_stake * class_rows @ classes
        _descend(geometry + np.float32(class_stake) * shares, pull, sizes, size_stake, float(classes.sum()), chosen)
    return chosen


def _descend(gram: NDArray[np.float32], pull: Floats, sizes: Floats, stake: float, over: float, chosen: Mask) -> None:
    """The last index stands for no group, so that adding and dropping are swaps too."""
    gram, nothing = np.pad(gram, (0, 1)), len(chosen)
    pull, sizes, own, taken = (
        np.append(pull, 0),
        np.append(sizes, 0),
        gram.diagonal().astype(float),
        np.append(chosen, False),
    )
    for _ in range(_SWEEPS):
        swaps = 0
        for old in [*np.flatnonzero(taken).tolist(), nothing]:
            loss = (
                2 * (pull - pull[old] - gram[old])
                + own
                + own[old]
                + stake * ((over + sizes - sizes[old]) ** 2 - over**2)
            )
            loss[taken] = np.inf
            if old != nothing and taken.sum() == 1:
                loss[nothing] = np.inf
            new = int(np.argmin(loss))
            if loss[new] < -1e-6 * (1 + own[old]):
                pull += gram[new] - gram[old]
                over, swaps = over + sizes[new] - sizes[old], swaps + 1
                taken[old], taken[new] = False, new != nothing
        if not swaps:
            break
    chosen[:] = taken[:-1]
