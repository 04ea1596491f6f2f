"""Rows that must be in, must stay out, or stand for their duplicates."""

from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from coreset.search.pool import Mask
from coreset.search.shares import Floats, Ints


def no_rows() -> Ints:
    return np.empty(0, np.int64)


class Standing(NamedTuple):
    """For each row of a partition."""

    weight: Floats  # how much it counts in the reference
    appeal: Floats  # how much of the reference it may be drawn for; 0 if it may not be
    pinned: Mask


@dataclass(frozen=True)
class Marks:
    """Sorted row numbers."""

    pinned: Ints = field(default_factory=no_rows)
    excluded: Ints = field(default_factory=no_rows)
    originals: Ints | None = None  # with --unique, the one row of each set of duplicates that may be drawn,
    copies: Floats | None = None  # and the weight of that whole set
    excluded_count: bool = True  # whether excluded rows are still part of the reference

    def within(self, start: int, stop: int) -> "Marks":
        """Those of one partition, numbered from its start."""
        pinned, excluded, originals = (
            slice(*np.searchsorted(rows, (start, stop)))
            for rows in (self.pinned, self.excluded, no_rows() if self.originals is None else self.originals)
        )
        return Marks(
            self.pinned[pinned] - start,
            self.excluded[excluded] - start,
            None if self.originals is None else self.originals[originals] - start,
            None if self.copies is None else self.copies[originals],
            self.excluded_count,
        )

    def standing(self, weight: Floats) -> Standing:
        appeal, pinned = weight.copy(), np.zeros(len(weight), bool)
        if self.originals is not None:
            appeal[:] = 0
            appeal[self.originals] = self.copies
        appeal[self.pinned], appeal[self.excluded], pinned[self.pinned] = 0, 0, True
        if not self.excluded_count:
            weight = weight.copy()
            weight[self.excluded] = 0
        return Standing(weight, appeal, pinned)
