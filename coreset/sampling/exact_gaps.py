"""A subset's gap to the parent in every column, from the values themselves. Histograms would hide part of it."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial, reduce

import numpy as np
import pyarrow as pa

from coreset.arrays import Float64Array, IntArray
from coreset.dataset.encoded import EncodedParent
from coreset.dataset.passes import Passes
from coreset.features.cell_values import distinct_keys, fold_case
from coreset.features.type_inference import Column
from coreset.io.interop import ArrowArray
from coreset.io.value_formats import parse_numbers


@dataclass(frozen=True)
class ExactGap:
    gap: float
    level_shares: (
        Float64Array | None
    )  # of a category: the parent's share of each of the subset's levels, then of the rest


@dataclass(frozen=True)
class _Steps:
    """Kolmogorov-Smirnov, missing values last. The gap is largest at or just before one of the subset's values."""

    column: Column
    values: Float64Array

    @classmethod
    def of(cls, column: Column, cells: ArrowArray) -> "_Steps":
        return cls(column, np.unique(parse_numbers(cells, column.format)))

    def count(self, cells: ArrowArray) -> IntArray:
        ordered = np.sort(parse_numbers(cells, self.column.format))
        return np.array([np.searchsorted(ordered, self.values, side) for side in ("left", "right")])

    def gap(self, subset: Float64Array, parent: Float64Array) -> ExactGap:
        return ExactGap(float(np.abs(subset - parent).max()), None)


@dataclass(frozen=True)
class _Levels:
    """Total variation, which is what the subset has too much of. So only its own levels need counting."""

    column: Column
    names: list[str]

    @classmethod
    def of(cls, column: Column, cells: ArrowArray) -> "_Levels":
        return cls(column, list(_level_counts(column, cells)))

    def count(self, cells: ArrowArray) -> IntArray:
        counts = _level_counts(self.column, cells)
        return np.array([counts.get(name, 0) for name in self.names])

    def gap(self, subset: Float64Array, parent: Float64Array) -> ExactGap:
        return ExactGap(float((subset - parent).clip(0).sum()), np.append(parent, 1 - parent.sum()))


_MEASURES: dict[str, type[_Steps | _Levels]] = {"number": _Steps, "date": _Steps, "category": _Levels}


def exact_gaps(parent: EncodedParent, rows: IntArray) -> dict[str, ExactGap]:
    """For each matched column of numbers, dates or categories. It takes one reading of the parent."""
    table, sources = parent.parent.table, parent.encoding.sources
    columns = {sources[column.name]: column for column in parent.reference.space.matched if column.kind in _MEASURES}
    if not columns:
        return {}
    chosen = table.take(rows, list(columns))
    measures = [_MEASURES[column.kind].of(column, chosen[name]) for name, column in columns.items()]
    passes = Passes(table, list(columns), partial(_count, measures), parent.resources)
    in_parent = reduce(_added, passes.run("Checking", _as_counted))
    found = zip(measures, _count(measures, chosen, 0), in_parent, strict=True)
    return {
        measure.column.name: measure.gap(ours / len(rows), theirs / table.row_count) for measure, ours, theirs in found
    }


def _added(totals: list[IntArray], counts: list[IntArray]) -> list[IntArray]:
    return list(map(np.add, totals, counts))


def _count(measures: Sequence[_Steps | _Levels], batch: pa.Table, start: int) -> list[IntArray]:
    return [measure.count(cells) for measure, cells in zip(measures, batch.columns, strict=True)]


def _as_counted(counts: list[IntArray], _: None) -> list[IntArray]:
    return counts


def _level_counts(column: Column, cells: ArrowArray) -> dict[str, int]:
    which, words = distinct_keys(cells, column.format, column.case_sensitive)
    return {
        fold_case(word, column.case_sensitive): count
        for word, count in zip(words, np.bincount(which).tolist(), strict=True)
    }
