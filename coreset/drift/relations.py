"""Measure how closely two columns are related, and find the pairs that are related enough to check.

Each measure is near 0 for unrelated columns, and 1 (or -1) if one column determines the other. It is returned with
the effective number of rows behind it.
"""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import pairwise, permutations

import numpy as np

from coreset.arrays import Float64Array, IntArray
from coreset.model.profile import Figure

_MAX_COLUMNS = 64  # Relations are looked for among this many columns.
_MAX_RELATIONS = 64
_MAX_PARTNERS = 2  # Each column keeps its relations with this many others.
_MIN_STRENGTH = 0.25  # The loss of a weaker relation could not be told from sampling noise.
_MIN_STANDARD_ERRORS = 5
_MIN_ROWS = 8
_MAX_NUMERIC_GROUPS = 32  # A numeric column with no more values than this also groups the rows, as a category does.
_GROUPING_GAIN = 0.1  # The correlation is preferred, unless grouping finds a relation that is stronger by this.
_UNKNOWN = np.nan, 0.0


@dataclass(frozen=True)
class CodedColumn:
    """A column whose distinct values are numbered in order. Missing numbers count as one value above all others."""

    codes: IntArray
    counts: IntArray  # This is the number of rows with each code.
    ranks: Float64Array | None  # Only numbers have these midranks, which are centred and have a norm of 1.
    missing_code: int  # It is -1 if no value is missing.

    @classmethod
    def of(cls, values: np.ndarray) -> "CodedColumn":
        """Code a column of floats, or of the hashes of any other values, in which 0 stands for a missing one."""
        return cls.of_periods(values, [slice(0, len(values))])[0]

    @classmethod
    def of_periods(cls, values: np.ndarray, periods: Sequence[slice]) -> "list[CodedColumn]":
        """Code each of the consecutive slices of a column on its own. Only the sorting loops over them."""
        is_numeric = values.dtype.kind == "f"
        is_missing = np.isnan(values) if is_numeric else values == 0
        keys = np.where(is_missing, np.inf, np.minimum(values, np.finfo(float).max)) if is_numeric else values
        starts = np.array([period.start for period in periods])
        order = np.concatenate([period.start + keys[period].argsort() for period in periods])
        ordered = keys[order]
        is_new = np.append(True, ordered[1:] != ordered[:-1])
        is_new[starts] = True
        runs = np.flatnonzero(is_new)
        counts = np.diff(runs, append=len(values))
        codes = np.empty(len(values), np.int64)
        codes[order] = is_new.cumsum() - 1
        midranks = runs + counts / 2
        is_missing_run = is_missing[order[runs]]
        missing_counts = np.add.reduceat(is_missing, starts, dtype=np.int64).tolist()

        columns = []
        run_bounds = pairwise([*np.searchsorted(runs, starts).tolist(), len(runs)])
        for period, (first, stop), missing_count in zip(periods, run_bounds, missing_counts, strict=True):
            period_codes = codes[period] - first
            ranks, missing_code = None, 0
            if is_numeric:
                middle = (period.start + period.stop - missing_count) / 2
                ranks = np.where(is_missing_run[first:stop], 0, midranks[first:stop] - middle)[period_codes]
                ranks /= (ranks @ ranks) ** 0.5 or 1
                missing_code = stop - first - 1
            columns.append(cls(period_codes, counts[first:stop], ranks, missing_code if missing_count else -1))
        return columns

    @property
    def varied_rows(self) -> int:
        """The number of rows that differ from the commonest value, doubled. Only they can show a relation."""
        return min(len(self.codes), 2 * int(len(self.codes) - self.counts.max()))


def measure_relation(kind: str, column: CodedColumn, other: CodedColumn) -> tuple[float, float]:
    """Return how well `other` predicts `column`, or NaN if too few rows can tell."""
    if kind == "agreement":
        return _agreement(column, other)
    rows = min(column.varied_rows, other.varied_rows)
    if kind == "explained":
        rows = min(rows, len(other.codes) - len(other.counts))  # A row that is alone in its group shows nothing.
    if rows < _MIN_ROWS:
        return _UNKNOWN
    assert column.ranks is not None
    if kind == "explained":
        return _correlation_ratio(column.ranks, other), rows
    assert other.ranks is not None
    return min(1.0, max(-1.0, float(column.ranks @ other.ranks))), rows


def _correlation_ratio(ranks: Float64Array, groups: CodedColumn) -> float:
    """Return the root of the adjusted share of the ranks' variance that the groups explain."""
    between = (np.bincount(groups.codes, ranks) ** 2 / groups.counts).sum()
    adjusted = 1 - (1 - between) * (len(ranks) - 1) / (len(ranks) - len(groups.counts))
    return float(np.sqrt(np.clip(adjusted, 0, 1)))


def _agreement(column: CodedColumn, groups: CodedColumn) -> tuple[float, float]:
    """Return the root of the kappa statistic for a row having the same value as another of its group.

    Rows without a group are left out, since they have nothing in common.
    """
    is_used = (groups.counts[groups.codes] > 1) & (groups.codes != groups.missing_code)
    codes, group_codes = column.codes[is_used], groups.codes[is_used]
    counts = np.bincount(codes, minlength=1)
    rows = min(len(codes) / 2, 2 * (len(codes) - counts.max()))
    if rows < _MIN_ROWS:
        return _UNKNOWN
    cells, cell_counts = np.unique(group_codes * len(counts) + codes, return_counts=True)
    observed = (cell_counts * (cell_counts - 1) / (groups.counts[cells // len(counts)] - 1)).sum() / len(codes)
    expected = counts @ (counts - 1) / (len(codes) * (len(codes) - 1))
    return float(np.sqrt(np.clip((observed - expected) / (1 - expected), 0, 1))), float(rows)


def find_relations(values: Mapping[str, np.ndarray]) -> list[Figure]:
    """Return each column's strongest relations in a sample, the strongest first."""
    columns = {name: CodedColumn.of(values[name]) for name in list(values)[:_MAX_COLUMNS]}
    best: dict[tuple[str, ...], tuple[float, Figure]] = {}
    for name, other_name in permutations(columns, 2):
        pair = tuple(sorted((name, other_name)))
        for kind in _applicable_kinds(columns[name], columns[other_name]):
            strength, rows = measure_relation(kind, columns[name], columns[other_name])
            score = abs(strength) + (_GROUPING_GAIN if kind == "correlation" else 0)
            is_clear = abs(strength) >= _MIN_STRENGTH and strength**2 * rows**0.5 >= _MIN_STANDARD_ERRORS / 2
            if is_clear and (pair not in best or score > best[pair][0]):
                best[pair] = score, Figure(kind, name, other_name, value=strength)

    partners = Counter[str]()
    relations = []
    for _, relation in sorted(best.values(), key=lambda item: -item[0]):
        if min(partners[relation.column], partners[relation.other_column]) < _MAX_PARTNERS:
            partners.update((relation.column, relation.other_column))
            relations.append(relation)
    return relations[:_MAX_RELATIONS]


def _applicable_kinds(column: CodedColumn, other: CodedColumn) -> list[str]:
    can_group = other.ranks is None or len(other.counts) <= _MAX_NUMERIC_GROUPS
    if column.ranks is None:
        return ["agreement"] if can_group else []
    kinds = [] if other.ranks is None else ["correlation"]
    return [*kinds, "explained"] if can_group else kinds
