"""The first pass: the parent's exact frequency vectors, and its strata across all partitions."""

from dataclasses import dataclass
from functools import partial

import numpy as np

from coreset.errors import CoresetError
from coreset.features.keys import fold
from coreset.features.space import Strays, add_strays
from coreset.pipeline.marks import Marks, Standing
from coreset.pipeline.parts import Encoding, Part
from coreset.pipeline.passes import Passes
from coreset.pipeline.targeting import Likeness
from coreset.reference.model import Counts, Reference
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
    briefs = marks.across(passes.starts)
    counts, strays, keys, sums = reference.counts, Strays(), [], []
    cased = [key.column.cased for key in encoding.roles.keys] or [True]
    levels: list[dict[str, tuple[int, str]]] = [{} for _ in cased]
    for tally in passes.run("Counting", partial(_tally, reference, likeness), briefs):
        counts = tally.counts + counts if tally.counts and counts else counts or tally.counts
        add_strays(strays, tally.strays)
        for own, names, known, is_cased in zip(tally.keys, tally.levels, levels, cased, strict=False):
            numbers = {
                level: known.setdefault(fold(names[level], is_cased), (len(known), names[level]))[0]
                for level in np.unique(own).tolist()
            }
            own[:] = [numbers[level] for level in own.tolist()]
        _check_strata(max(tally.keys.shape[1], *map(len, levels)), encoding)
        keys.append(tally.keys)
        sums.append(tally.sums)
    every = np.hstack(keys)
    stratum = combinations(every)
    _check_strata(int(stratum.max()), encoding)
    assert counts is not None
    return Census(
        counts, strays, [name for _, name in levels[0].values()], every[:, np.unique(stratum, return_index=True)[1]],
        stratum, np.hstack(sums), np.cumsum([0, *(own.shape[1] for own in keys)]),
    )  # fmt: skip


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
    return _Tally(counts, part.points.strays, part.keys.copy(), part.levels, np.array(sums, float))


def _check_strata(count: int, encoding: Encoding) -> None:
    if count > MOST_STRATA:
        names = " and ".join(f'"{key.column.name}"' for key in encoding.roles.keys)
        raise CoresetError(f"The values of {names} make over {MOST_STRATA:,} strata. Give --label or --stratify fewer.")
