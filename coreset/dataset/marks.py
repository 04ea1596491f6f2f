"""Rows that must be in, must stay out, or stand for their duplicates."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np

from coreset.search.pool import Mask
from coreset.search.shares import Floats, Ints
from coreset.tables.table import within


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

    def across(self, starts: range) -> Iterator["Marks"]:
        """Those of each partition, numbered from its start."""
        for start in starts:
            stop = start + starts.step
            own = replace(self, pinned=within(self.pinned, start, stop), excluded=within(self.excluded, start, stop))
            if self.originals is not None and self.copies is not None:
                copies = self.copies[slice(*np.searchsorted(self.originals, (start, stop)))]
                own = replace(own, originals=within(self.originals, start, stop), copies=copies)
            yield own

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
