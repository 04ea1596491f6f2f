"""A subset's gap to the parent in every column, from the values themselves. Histograms would hide part of it."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
import pyarrow as pa

from coreset.dataset.encoded import EncodedParent
from coreset.dataset.passes import Passes
from coreset.features.keys import distinct_keys, fold
from coreset.features.kinds import Column
from coreset.search.shares import Floats, Ints
from coreset.tables.bridge import Cells
from coreset.tables.values.spelling import parse_numbers


@dataclass(frozen=True)
class _Steps:
    """Kolmogorov-Smirnov, missing values last. The gap is largest at or just before one of the subset's values."""

    column: Column
    values: Floats

    @classmethod
    def of(cls, column: Column, cells: Cells) -> "_Steps":
        return cls(column, np.unique(parse_numbers(cells, column.spelling)))

    def count(self, cells: Cells) -> Ints:
        ordered = np.sort(parse_numbers(cells, self.column.spelling))
        return np.array([np.searchsorted(ordered, self.values, side) for side in ("left", "right")])

    def gap(self, excess: Floats) -> float:
        return float(np.abs(excess).max())


@dataclass(frozen=True)
class _Levels:
    """Total variation, which is what the subset has too much of. So only its own levels need counting."""

    column: Column
    names: list[str]

    @classmethod
    def of(cls, column: Column, cells: Cells) -> "_Levels":
        return cls(column, list(_level_counts(column, cells)))

    def count(self, cells: Cells) -> Ints:
        counts = _level_counts(self.column, cells)
        return np.array([counts.get(name, 0) for name in self.names])

    def gap(self, excess: Floats) -> float:
        return float(excess.clip(0).sum())


_MEASURES: dict[str, type[_Steps | _Levels]] = {"number": _Steps, "date": _Steps, "category": _Levels}


def exact_gaps(parent: EncodedParent, rows: Ints) -> dict[str, float]:
    """For each matched column of numbers, dates or categories. It takes one reading of the parent."""
    table, sources = parent.parent.table, parent.encoding.sources
    columns = {sources[column.name]: column for column in parent.reference.space.matched if column.kind in _MEASURES}
    if not columns:
        return {}
    chosen = table.take(rows, list(columns))
    measures = [_MEASURES[column.kind].of(column, chosen[name]) for name, column in columns.items()]
    excesses = [counts / len(rows) for counts in _count(measures, chosen, 0)]
    passes = Passes(table, list(columns), partial(_count, measures), parent.resources)
    for partition in passes.run("Checking", _as_counted):
        excesses = [excess - counts / table.row_count for excess, counts in zip(excesses, partition, strict=True)]
    return {measure.column.name: measure.gap(excess) for measure, excess in zip(measures, excesses, strict=True)}


def _count(measures: Sequence[_Steps | _Levels], batch: pa.Table, start: int) -> list[Ints]:
    return [measure.count(cells) for measure, cells in zip(measures, batch.columns, strict=True)]


def _as_counted(counts: list[Ints], _: None) -> list[Ints]:
    return counts


def _level_counts(column: Column, cells: Cells) -> dict[str, int]:
    which, words = distinct_keys(cells, column.spelling, column.cased)
    return {fold(word, column.cased): count for word, count in zip(words, np.bincount(which).tolist(), strict=True)}
