"""Rows that must be in, must stay out, or stand for their duplicates."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np

from coreset.arrays import BoolArray, Float64Array, IntArray, no_rows, rows_in_range
from coreset.features.space import EncodedRows


class Standing(NamedTuple):
    """For each row of a partition."""

    weight: Float64Array  # how much it counts in the reference
    free: BoolArray  # whether it may be drawn
    pinned: BoolArray


@dataclass(frozen=True)
class Removal:
    """Rows that stay out for one reason."""

    reason: str  # "excluded", "copy" of an excluded row, or "like" a row of a benchmark
    source: str  # the name of the table that gave the reason
    rows: IntArray
    sources: IntArray | None = None  # for each, the row of that table,
    similarity: Float64Array | None = None  # and how alike the two are


@dataclass(frozen=True)
class Marks:
    """Row numbers are sorted."""

    pinned: IntArray = field(default_factory=no_rows)
    excluded: IntArray = field(default_factory=no_rows)  # still part of the reference
    removed: IntArray = field(default_factory=no_rows)  # as if the parent did not have them
    originals: IntArray | None = None  # with --unique, the one row that stands for each set of duplicates,
    copies: Float64Array | None = None  # and the weight of that whole set
    tilt: Callable[[EncodedRows], Float64Array] | None = None  # a factor for each row's weight, toward a target
    removals: tuple[Removal, ...] = ()  # why the excluded rows are
    unlabelled: int = 0  # how many rows were removed for having no label to learn

    def across(self, starts: range) -> Iterator["Marks"]:
        """Those of each partition, numbered from its start."""
        for start in starts:
            span = start, start + starts.step
            pinned, excluded, removed = (
                rows_in_range(rows, *span) for rows in (self.pinned, self.excluded, self.removed)
            )
            local = Marks(pinned, excluded, removed, tilt=self.tilt)
            if self.originals is not None and self.copies is not None:
                copies = self.copies[slice(*np.searchsorted(self.originals, span))]
                local = replace(local, originals=rows_in_range(self.originals, *span), copies=copies)
            yield local

    def standing(self, count: int, weights: Float64Array | None) -> Standing:
        """Of a partition's `count` rows, which have these weights or else 1 each."""
        weight = np.ones(count) if weights is None else weights.copy()
        free, pinned = weight > 0, np.zeros(count, bool)
        if self.originals is not None:
            weight[:] = 0
            weight[self.originals] = self.copies
        weight[self.removed] = 0
        pinned[self.pinned] = True
        free[self.excluded] = False
        return Standing(weight, free & (weight > 0) & ~pinned, pinned)
