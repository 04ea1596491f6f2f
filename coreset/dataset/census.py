"""The first pass: the parent's exact frequency vectors, and its strata across all partitions."""

from dataclasses import dataclass
from functools import partial

import numpy as np

from coreset.dataset.marks import Marks, Standing
from coreset.dataset.parts import Encoding, Part
from coreset.dataset.passes import Passes
from coreset.dataset.targeting import Likeness
from coreset.errors import CoresetError
from coreset.features.keys import fold
from coreset.features.space import Strays, add_strays
from coreset.model.reference import Counts, Reference
from coreset.search.quotas import Strata, combinations
from coreset.search.shares import Floats, Ints

MOST_STRATA = 60_000
_ROWS, _WEIGHT, _APPEAL, _FREE, _PINNED = range(5)


@dataclass(frozen=True)
class Census:
    """An entry is one stratum's rows in one partition. Entries are listed partition by partition."""

    counts: Counts
    strays: Strays
    class_names: list[str]
    keys: Ints  # (keys and the ring, strata)
    stratum: Ints  # each entry's
    sums: Floats  # (5, entries): rows, weight, appeal, free rows and pinned rows
    bounds: Ints  # where each partition's entries begin

    @property
    def strata(self) -> Strata:
        weight, free, pinned = (np.bincount(self.stratum, self.sums[kind]) for kind in (_WEIGHT, _FREE, _PINNED))
        return Strata(self.keys, weight, free.astype(np.int64), pinned.astype(np.int64))

    @property
    def class_rows(self) -> Ints:
        return np.bincount(self.keys[0, self.stratum], self.sums[_ROWS]).astype(np.int64)

    def claims(self, mass: Floats) -> tuple[Floats, Floats]:
        """For each entry: the rows that it is owed beyond its pinned ones, and the most that it can give."""
        return np.maximum(self.sums[_APPEAL] * mass[self.stratum] - self.sums[_PINNED], 0), self.sums[_FREE]


def standing_of(part: Part, marks: Marks, likeness: Likeness | None) -> Standing:
    standing = marks.standing(np.ones(len(part)) if part.weights is None else part.weights)
    if likeness is None:
        return standing
    ratio = likeness(part.points)
    return Standing(standing.weight * ratio, standing.appeal * ratio, standing.pinned)


def take_census(
    passes: Passes[Part], encoding: Encoding, marks: Marks | None = None, likeness: Likeness | None = None
) -> Census:
    reference, marks = encoding.reference, marks or Marks()
    levels = [_Levels(key.column.cased) for key in encoding.roles.keys] or [_Levels(cased=True)]
    counts, strays, keys, sums = reference.counts, Strays(), [], []
    for tally in passes.run("Counting", partial(_tally, reference, likeness), marks.across(passes.starts)):
        counts = tally.counts + counts if tally.counts and counts else counts or tally.counts
        add_strays(strays, tally.strays)
        numbered = [
            known.number(own, names) for known, own, names in zip(levels, tally.keys, tally.levels, strict=False)
        ]
        keys.append(np.array([*numbered, tally.keys[-1]]))
        sums.append(tally.sums)
        _check_strata(max(tally.keys.shape[1], *(len(known.names) for known in levels)), encoding)
    every, bounds = np.hstack(keys), np.cumsum([0, *(own.shape[1] for own in keys)])
    stratum = combinations(every)
    _check_strata(int(stratum.max()), encoding)
    assert counts is not None
    distinct = every[:, np.unique(stratum, return_index=True)[1]]
    return Census(counts, strays, levels[0].names, distinct, stratum, np.hstack(sums), bounds)


class _Levels:
    """One key's levels, numbered in the order in which the partitions bring them."""

    def __init__(self, cased: bool):
        self.cased, self.names, self._numbers = cased, list[str](), dict[str, int]()

    def number(self, levels: Ints, names: list[str]) -> Ints:
        """A partition's own numbers as the whole parent's."""
        numbers = np.zeros(len(names), np.int64)
        for level in np.unique(levels).tolist():
            numbers[level] = self._numbers.setdefault(fold(names[level], self.cased), len(self.names))
            if numbers[level] == len(self.names):
                self.names.append(names[level])
        return numbers[levels]


@dataclass(frozen=True)
class _Tally:
    counts: Counts | None  # None when the model has them already
    strays: Strays
    keys: Ints
    levels: list[list[str]]
    sums: Floats


def _tally(reference: Reference, likeness: Likeness | None, part: Part, marks: Marks) -> _Tally:
    weight, appeal, pinned = standing_of(part, marks, likeness)
    sums = [np.bincount(part.stratum, own) for own in (None, weight, appeal + weight * pinned, appeal > 0, pinned)]
    counts = None if reference.counts else reference.count(part.points.bins, part.latent)
    return _Tally(counts, part.points.strays, part.keys, part.levels, np.array(sums, float))


def _check_strata(count: int, encoding: Encoding) -> None:
    if count > MOST_STRATA:
        names = " and ".join(f'"{key.column.name}"' for key in encoding.roles.keys)
        raise CoresetError(f"The values of {names} make over {MOST_STRATA:,} strata. Give --label or --stratify fewer.")
