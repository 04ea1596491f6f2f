"""The subset's places, and which rows may still fill them."""

from dataclasses import dataclass

import numpy as np

from coreset.arrays import BoolArray, Float32Array, IntArray

_ROWS_A_PLACE = 3


@dataclass(frozen=True)
class Demand:
    """The size and the quotas count the kept rows. The caller has checked that the rows can meet them."""

    size: int
    kept: IntArray | None = None
    strata: IntArray | None = None  # each row's, numbered from 0
    quotas: IntArray | None = None  # exactly how many rows each stratum gets; they add up to the size


class Places:
    """A subset as it fills. Without quotas, all rows are one stratum."""

    def __init__(self, demand: Demand, row_count: int) -> None:
        self.strata = np.zeros(row_count, np.int64) if demand.strata is None else demand.strata
        self.quotas = np.array([demand.size]) if demand.quotas is None else demand.quotas
        self.is_chosen = np.zeros(row_count, bool)
        if demand.kept is not None:
            self.is_chosen[demand.kept] = True

    @property
    def rows(self) -> IntArray:
        return np.flatnonzero(self.is_chosen)

    @property
    def room(self) -> IntArray:
        """Each stratum's empty places."""
        return self.quotas - np.bincount(self.strata[self.is_chosen], minlength=len(self.quotas))

    @property
    def is_free(self) -> BoolArray:
        return ~self.is_chosen & (self.room > 0)[self.strata]

    def offer(self, rows: IntArray) -> None:
        """Take these distinct rows in order, each if its stratum still has room."""
        self.is_chosen[self.first_of_each(rows[self.is_free[rows]], self.room)] = True

    def first_of_each(self, rows: IntArray, counts: IntArray) -> IntArray:
        """The first rows of each stratum, as many as its count."""
        rows = rows[np.argsort(self.strata[rows], kind="stable")]
        strata = self.strata[rows]
        place = np.arange(len(rows)) - np.searchsorted(strata, strata)
        return rows[place < counts[strata]]

    def eligible(self, is_confirmed: BoolArray, is_suspect: BoolArray, doubt: Float32Array) -> BoolArray:
        """The confirmed rows and, in a stratum that has too few, the least doubtful of the others.

        A subset of nearly all the confirmed rows would hold no hard ones, so each place is left a choice of several.
        Suspect rows come in only to fill the places.
        """
        by_trust = np.lexsort((doubt, is_suspect, ~is_confirmed))
        by_trust = by_trust[self.is_free[by_trust]]
        is_eligible = is_confirmed.copy()
        is_eligible[self.first_of_each(by_trust[~is_suspect[by_trust]], _ROWS_A_PLACE * self.room)] = True
        is_eligible[self.first_of_each(by_trust, self.room)] = True
        return is_eligible & self.is_free

    def part_of_room(self, parts: int, random: np.random.Generator) -> IntArray:
        """One of so many equal parts of the empty places, by stratum, so that the strata fill at the same pace."""
        empty = np.repeat(np.arange(len(self.quotas)), self.room)
        return np.bincount(empty[random.integers(parts) :: parts], minlength=len(self.quotas))
