"""The first pass: the parent's exact frequency vectors, and its strata across all partitions."""

from dataclasses import dataclass
from functools import partial

import numpy as np

from coreset.arrays import Float64Array, IntArray
from coreset.dataset.marks import Marks
from coreset.dataset.parts import Encoding, Part
from coreset.dataset.passes import Passes
from coreset.errors import CoresetError
from coreset.features.cell_values import fold_case
from coreset.features.space import UnparsedValues, add_unparsed
from coreset.model.reference import FrequencyVectors, Reference
from coreset.sampling.quotas import Strata

MOST_STRATA = 60_000


@dataclass(frozen=True)
class Census:
    """An entry is one stratum's rows in one partition. Entries are listed partition by partition."""

    marks: Marks
    counts: FrequencyVectors  # of every row,
    weighted: FrequencyVectors  # and with each counted by --weights
    strays: UnparsedValues
    class_names: list[str]
    class_rows: IntArray
    strata: Strata
    stratum: IntArray  # each entry's
    entries: Float64Array  # (4, entries): the sums that `Strata` holds, in its order
    starts: range  # each partition's first row,
    bounds: IntArray  # and its first entry
    leans: bool = False  # whether the strata's weights favour the doubtful rows

    def classes_across(self) -> list[IntArray]:
        """For each partition, the class of each of its own strata."""
        return np.split(self.strata.classes[self.stratum], self.bounds[1:-1])


def take_census(passes: Passes[Part], encoding: Encoding, marks: Marks) -> Census:
    levels = [_Levels(key.column.case_sensitive) for key in encoding.roles.keys] or [_Levels(cased=True)]
    counts, weighted, strays, keys, sums = encoding.reference.counts, None, UnparsedValues(), [], []
    for tally in passes.run("Counting", partial(_tally, encoding.reference), marks.across(passes.starts)):
        counts, weighted = _added(counts, tally.counts), _added(weighted, tally.weighted)
        add_unparsed(strays, tally.strays)
        keys.append(np.array(list(map(_Levels.number, levels, tally.keys, tally.levels))))
        sums.append(tally.sums)
        _check_strata(max(tally.keys.shape[1], *(len(known.names) for known in levels)), encoding)
    assert counts is not None
    rows, *entries = np.hstack(sums)
    by_entry = Strata(np.hstack(keys), *entries)
    strata, stratum = by_entry.merged(by_entry.keys)
    _check_strata(len(strata.weight), encoding)
    return Census(
        marks=marks,
        counts=counts,
        weighted=weighted or counts,
        strays=strays,
        class_names=levels[0].names,
        class_rows=np.bincount(by_entry.classes, rows).astype(np.int64),
        strata=strata,
        stratum=stratum,
        entries=np.array(entries),
        starts=passes.starts,
        bounds=np.cumsum([0, *(partition.shape[1] for partition in keys)]),
        leans=encoding.roles.certainty is not None,
    )


def _added(total: FrequencyVectors | None, more: FrequencyVectors | None) -> FrequencyVectors | None:
    return total + more if total and more else total or more


class _Levels:
    """One key's levels, numbered in the order in which the partitions bring them."""

    def __init__(self, cased: bool):
        self.cased, self.names, self._numbers = cased, list[str](), dict[str, int]()

    def number(self, levels: IntArray, names: list[str]) -> IntArray:
        """A partition's own numbers as the whole parent's."""
        numbers = np.zeros(len(names), np.int64)
        for level in np.unique(levels).tolist():
            numbers[level] = self._numbers.setdefault(fold_case(names[level], self.cased), len(self.names))
            if numbers[level] == len(self.names):
                self.names.append(names[level])
        return numbers[levels]


@dataclass(frozen=True)
class _Tally:
    counts: FrequencyVectors | None  # None when the model has them already
    weighted: FrequencyVectors | None  # None without --weights
    strays: UnparsedValues
    keys: IntArray
    levels: list[list[str]]
    sums: Float64Array  # for each stratum: its rows, then what `Strata` holds


def _tally(reference: Reference, part: Part, marks: Marks) -> _Tally:
    weight, free, pinned = part.standing(marks)
    sums = [np.bincount(part.stratum, values) for values in (None, weight, weight * free, free, pinned)]
    counts = None if reference.counts else reference.count(part.points.bins, part.latent)
    weighted = None if part.weights is None else reference.count(part.points.bins, part.latent, part.weights)
    return _Tally(counts, weighted, part.points.unparsed, part.keys, part.levels, np.array(sums, float))


def _check_strata(count: int, encoding: Encoding) -> None:
    if count > MOST_STRATA:
        names = " and ".join(f'"{key.column.name}"' for key in encoding.roles.keys)
        raise CoresetError(f"The values of {names} make over {MOST_STRATA:,} strata. Give --label or --stratify fewer.")
