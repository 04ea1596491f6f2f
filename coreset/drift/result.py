"""The result of `compare`, and its verdict: the outcome, and a sentence that explains it."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from coreset.arrays import Float64Array
from coreset.divergence import DivergenceScorer, normalize
from coreset.drift.findings import (
    BROKEN,
    CLUSTER_AXIS,
    CONTINUES,
    DRIFT,
    DRIFTING,
    ERROR_AXIS,
    LARGE,
    LOST,
    NOT_JUDGED,
    PASS,
    RETYPED,
    TOO_FEW_ROWS,
    AxisFinding,
    AxisTests,
    ColumnFinding,
    Thresholds,
)
from coreset.drift.report import ComparisonFigures, comparison_document, overview_document, overview_records
from coreset.drift.significance import random_divergences
from coreset.drift.text import PhraseFinding
from coreset.errors import pluralize
from coreset.io.table import Table
from coreset.options import ModelOptions, ScoringOptions
from coreset.report import Reportable, make_data_frame
from coreset.report.document import Document, Facts

if TYPE_CHECKING:
    from pandas import DataFrame

_GROSS_DISTANCE = 0.3  # If the rows could not show even this distance to be significant, they are too few to pass.
_HINT_P_VALUE = 0.05  # The verdict calls a p-value between alpha and this a hint.
_MAX_NAMED_DRIFTING = 3  # The verdict names this many columns of each status.
_MAX_NAMED_NOT_JUDGED = 8
_MAX_NAME_LENGTH = 40


@dataclass(frozen=True, repr=False, eq=False)
class Comparison(Reportable):
    """How far the current data, Q, lies from the reference data, P."""

    verdict: str
    """The outcome and its reasons, in words."""
    outcome: str
    """One of "drift", "too few rows" and "pass"."""
    drift: bool
    """Whether a distance is both significant and large, or a column is lost, retyped or broken."""
    passed: bool
    """Whether there is no drift and there were enough rows to tell. This is what an automatic check should ask."""
    enough_rows: bool
    p_value: float
    """The p-value of the whole comparison, adjusted for all the columns and learnt axes."""
    not_judged: list[str]
    """The columns that had no part in the outcome."""
    columns: list[ColumnFinding]
    """The findings on the columns, the worst first."""
    learnt: list[AxisFinding]
    """The findings on the latent axes, the reconstruction error, the clusters, and a wide table's summaries."""
    phrases: list[PhraseFinding]
    """The phrases that grew and then those that shrank, in each text column that differs. A model file gives none."""
    copies: Facts | None
    """How many of Q's `rows` have a duplicate in P, and `by` what they were matched. None if they were not counted."""
    p_frequencies: Float64Array
    """P's frequency vectors, of shape (latent axes, bins)."""
    q_frequencies: Float64Array
    per_axis: Float64Array
    """The divergence of Q from P on each latent axis."""
    divergence: float

    _tests: AxisTests
    _scorer: DivergenceScorer
    _current_name: str
    _notes: Sequence[str]
    _inputs: Sequence[Path | str] = ()

    def __repr__(self) -> str:
        return f"Comparison(divergence {self.divergence:.2g}. {self.verdict})"

    @cached_property
    def random(self) -> dict[str, float | None]:
        """The median divergence of as many random rows: `separate` ones from P's source, and a `subset` of P."""
        reference = self._tests.reference
        first = reference.latent_axes.start - reference.learnt_axes.start
        training_counts = reference.profiled.training_counts[first : first + reference.latent_dim]
        return random_divergences(self._scorer, training_counts[:, : reference.bin_count], self._tests.current.rows)

    def to_frame(self) -> "DataFrame":
        """Return `columns` as a pandas table."""
        return make_data_frame(self.columns)

    def to_dict(self) -> Facts:
        """Return the facts that `--json` prints."""
        tests, scoring = self._tests, self._scorer.scoring
        reference, thresholds = tests.reference, tests.thresholds
        return {
            "p": {"name": reference.name, "rows": reference.rows, "frequencies": self.p_frequencies.tolist()},
            "q": {"name": self._current_name, "rows": tests.current.rows, "frequencies": self.q_frequencies.tolist()},
            "verdict": self.verdict,
            "outcome": self.outcome,
            "drift": self.drift,
            "passed": self.passed,
            "enough_rows": self.enough_rows,
            "detectable": self.p_value < thresholds.alpha,
            "p_value": self.p_value,
            "tolerance": thresholds.tolerance,
            "column_tolerances": dict(thresholds.column_tolerances),
            "alpha": thresholds.alpha,
            "measure": scoring.measure if isinstance(scoring.measure, str) else "custom",
            "combine": scoring.combine,
            "divergence": self.divergence,
            "per_axis": self.per_axis.tolist(),
            "random": self.random,
            "learnt": [dict(axis) for axis in self.learnt],
            "columns": [dict(column) for column in self.columns],
            "phrases": [dict(phrase) for phrase in self.phrases],
            "copies": self.copies,
            "not_judged": self.not_judged,
            "extra_columns": tests.alignment.extra,
            "not_compared": self._not_compared(),
            "cached": reference.cached,
            "notes": list(self._notes),
        }

    def _not_compared(self) -> list[dict[str, str]]:
        """List P's columns that have no finding, each with the reason."""
        compared = {column.name for column in self.columns}
        return [
            {"name": column.name, "kind": "ignored", "reason": "by request" if column.is_tracked else column.reason}
            for column in self._tests.space.columns
            if column.name not in compared
        ]

    def to_document(self, **outputs: object) -> Document:
        return comparison_document(self.to_dict() | outputs, self._load_figures)

    def _load_figures(self) -> ComparisonFigures:
        tests = self._tests
        return ComparisonFigures(
            tests.column_histograms, tests.reference.error_axis, tests.counts(ERROR_AXIS), tests.counts(CLUSTER_AXIS)
        )


class Comparisons(list[Comparison], Reportable):
    """A list with a comparison for each Q."""

    def __init__(self, comparisons: Iterable[Comparison]):
        super().__init__(comparisons)
        self._inputs = [path for comparison in self for path in comparison._inputs]

    @property
    def drift(self) -> bool:
        return any(comparison.drift for comparison in self)

    @property
    def passed(self) -> bool:
        return all(comparison.passed for comparison in self)

    def to_frame(self) -> "DataFrame":
        """Return a pandas table with a row for each Q."""
        return make_data_frame(overview_records(self.to_dict()))

    def to_dict(self) -> Facts:
        """Return the facts that `--json` prints."""
        comparisons = [comparison.to_dict() for comparison in self]
        return {"drift": self.drift, "passed": self.passed, "comparisons": comparisons}

    def to_document(self, **outputs: object) -> Document:
        return overview_document(self.to_dict() | outputs, [comparison.to_document() for comparison in self])


def build_comparison(
    current_table: Table,
    tests: AxisTests,
    scoring: ScoringOptions,
    columns: list[ColumnFinding],
    learnt: list[AxisFinding],
    phrases: list[PhraseFinding],
    duplicates: Facts | None,
    notes: Sequence[str],
) -> Comparison:
    """Reach the verdict on the findings, and measure the divergence on the latent axes."""
    reference, current = tests.reference, tests.current
    findings: list[ColumnFinding | AxisFinding] = [*columns, *learnt]
    p_value = min(finding.p_value for finding in findings if finding.p_value is not None)
    enough_rows = _has_enough_rows(reference.rows, current.rows, tests.thresholds.alpha)
    if any(finding.status in DRIFTING for finding in findings):
        outcome, verdict = DRIFT, _describe_drift(columns, learnt, p_value)
    elif not enough_rows:
        outcome, verdict = TOO_FEW_ROWS, _describe_too_few_rows(reference.rows, current.rows)
    else:
        outcome, verdict = PASS, _describe_pass(tests.thresholds, p_value)

    judged = {column.name for column in columns if column.status != CONTINUES}
    not_judged = [name for name in tests.space.by_name if name not in judged]
    not_judged += tests.alignment.extra

    latent_bins = reference.latent_axes, slice(reference.bin_count)
    reference_counts = reference.profiled.histograms.counts[latent_bins]
    current_counts = current.counts[latent_bins]
    scorer = DivergenceScorer(reference_counts, scoring.under(ModelOptions(preset=reference.settings["preset"])))
    return Comparison(
        verdict=verdict + _describe_not_judged(not_judged, learnt),
        outcome=outcome,
        drift=outcome == DRIFT,
        passed=outcome == PASS,
        enough_rows=enough_rows,
        p_value=p_value,
        not_judged=not_judged,
        columns=columns,
        learnt=learnt,
        phrases=phrases,
        copies=duplicates,
        p_frequencies=normalize(reference_counts),
        q_frequencies=normalize(current_counts),
        per_axis=scorer.per_axis(current_counts),
        divergence=float(scorer(current_counts)),
        _tests=tests,
        _scorer=scorer,
        _current_name=current_table.name,
        _notes=notes,
        _inputs=current_table.inputs,
    )


def _has_enough_rows(reference_rows: int, current_rows: int, alpha: float) -> bool:
    """Tell whether a gross distance in one column would be significant, by the Kolmogorov-Smirnov tail bound."""
    effective_rows = reference_rows * current_rows / (reference_rows + current_rows)
    return 2 * math.exp(-2 * effective_rows * _GROSS_DISTANCE**2) < alpha


def _describe_drift(columns: list[ColumnFinding], learnt: list[AxisFinding], p_value: float) -> str:
    by_status = {status: [column for column in columns if column.status == status] for status in DRIFTING}
    reasons = []
    if lost := by_status[LOST]:
        reasons.append(f"Q lacks {_list_columns(lost)}")
    if retyped := by_status[RETYPED]:
        reasons.append(f"Q holds another kind of value in {_list_columns(retyped)}")
    if large := by_status[LARGE]:
        distance = f"{large[0].gap:.2f}" if len(large) == 1 else f"up to {large[0].gap:.2f}"
        reasons.append(f"the gap is large in {_list_columns(large)} ({distance}, {_format_p_value(p_value)})")
    if broken := by_status[BROKEN]:
        worst = broken[0]
        if len(broken) == 1:
            reasons.append(f"{_list_columns(broken)} is broken ({worst.change})")
        else:
            reasons.append(f"{_list_columns(broken)} are broken (in {_quote(worst.name)}, {worst.change})")
    if not reasons:
        axis = max((axis for axis in learnt if axis.status == LARGE), key=lambda axis: axis.gap)
        evidence = f"{axis.name}: gap {axis.gap:.2f}, {_format_p_value(p_value)}"
        reasons.append(f"no single column's gap is large, but the rows as a whole differ ({evidence})")
    return f"Drift: {'; '.join(reasons)}."


def _describe_too_few_rows(reference_rows: int, current_rows: int) -> str:
    rows = f"{pluralize(current_rows, 'row')} in Q and {reference_rows:,} in P"
    return f"Too few rows to tell: with {rows}, even a gap of {_GROSS_DISTANCE} could be chance."


def _describe_pass(thresholds: Thresholds, p_value: float) -> str:
    evidence = _format_p_value(p_value)
    if p_value < thresholds.alpha:
        limit = "its tolerance" if thresholds.column_tolerances else f"{thresholds.tolerance:g}"
        return f"Detectable but small: the data differ ({evidence}), yet no sure gap reaches {limit}."
    if p_value < _HINT_P_VALUE:
        return f"No sure difference: {evidence} is a hint, and detectable means below {thresholds.alpha:g}."
    return f"No detectable difference ({evidence})."


def _describe_not_judged(names: list[str], learnt: list[AxisFinding]) -> str:
    items = _quote_first(names, _MAX_NAMED_NOT_JUDGED)
    if any(axis.status == NOT_JUDGED for axis in learnt):
        items.append("the rows as a whole")
    return f" Not judged: {_join_with_and(items)}." if items else ""


def _format_p_value(p_value: float) -> str:
    return "p < 1e-10" if p_value < 1e-10 else f"p = {p_value:.2g}"


def _list_columns(columns: list[ColumnFinding]) -> str:
    return _join_with_and(_quote_first([column.name for column in columns], _MAX_NAMED_DRIFTING))


def _quote_first(names: list[str], count: int) -> list[str]:
    """Quote the first few names, and add an item that counts the rest."""
    items = [_quote(name) for name in names[:count]]
    if len(names) > count:
        items.append(f"{len(names) - count:,} more")
    return items


def _quote(name: str) -> str:
    return f'"{name[:_MAX_NAME_LENGTH]}"'


def _join_with_and(items: list[str]) -> str:
    *others, last = items
    return f"{', '.join(others)} and {last}" if others else last
