"""The result of `compare`, for one dataset and for several."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from coreset.arrays import Float64Array
from coreset.divergence import DivergenceScorer, normalize
from coreset.drift.findings import (
    CLUSTER_AXIS,
    CONTINUES,
    DRIFT,
    ERROR_AXIS,
    PASS,
    Alarm,
    AxisFinding,
    AxisTests,
    ColumnFinding,
    PeriodFinding,
)
from coreset.drift.monitoring import PeriodCheck
from coreset.drift.period_report import period_records, timeline_charts
from coreset.drift.report import ComparisonFigures, comparison_document, overview_document, overview_records
from coreset.drift.significance import random_divergences
from coreset.drift.text import PhraseFinding
from coreset.drift.verdict import Findings, describe_not_judged, judge_periods, judge_samples
from coreset.io.table import Table
from coreset.options import ModelOptions, ScoringOptions
from coreset.report import Reportable, make_data_frame
from coreset.report.document import BandChart, Document, Facts

if TYPE_CHECKING:
    from pandas import DataFrame


@dataclass(frozen=True, repr=False, eq=False)
class Comparison(Reportable):
    """How far the current data (`q`) has drifted from the reference (`p`)."""

    verdict: str
    """The outcome and its reasons, in words."""
    outcome: str
    """One of "drift", "too few rows" and "pass"."""
    drift: bool
    """Whether a statistic left its normal range, a distribution changed much, or a data-quality check failed."""
    passed: bool
    """Whether there is no drift and there were enough rows to tell. This is what an automatic check should ask."""
    enough_rows: bool
    rule: str
    """What decided the outcome: the reference's "history", or tests that treat the datasets as two random "samples"."""
    period: str | None
    """The length of the history's periods, such as "day"."""
    periods: list[PeriodFinding]
    """The outcome for each period of the current data. It is empty without a history."""
    alarms: list[Alarm]
    """The statistics that lie outside their normal ranges, in all periods."""
    p_value: float
    """The p-value of the two-sample tests, adjusted for all the columns and learnt axes. A history overrules it."""
    not_judged: list[str]
    """The columns that had no part in the outcome."""
    columns: list[ColumnFinding]
    """The findings on the columns, the worst first."""
    learnt: list[AxisFinding]
    """The findings on the latent axes, the reconstruction error, the clusters, and a wide table's summaries."""
    phrases: list[PhraseFinding]
    """The phrases that grew and then those that shrank, in each text column that differs. A model file gives none."""
    copies: Facts | None
    """How many current `rows` have a duplicate in the reference, and `by` what they matched. None if not counted."""
    p_frequencies: Float64Array
    """The reference's frequency vectors, of shape (latent axes, bins)."""
    q_frequencies: Float64Array
    per_axis: Float64Array
    """The divergence of the current data from the reference on each latent axis."""
    divergence: float

    _tests: AxisTests
    _scorer: DivergenceScorer
    _current_name: str
    _notes: Sequence[str]
    _period_check: PeriodCheck | None
    _inputs: Sequence[Path | str] = ()

    def __repr__(self) -> str:
        return f"Comparison(divergence {self.divergence:.2g}. {self.verdict})"

    @cached_property
    def random(self) -> dict[str, float | None]:
        """The median divergence of as many random rows: `separate` new ones, and a `subset` of the reference."""
        reference = self._tests.reference
        first = reference.latent_axes.start - reference.learnt_axes.start
        training_counts = reference.profiled.training_counts[first : first + reference.latent_dim]
        return random_divergences(self._scorer, training_counts[:, : reference.bin_count], self._tests.current.rows)

    def to_frame(self) -> "DataFrame":
        """Return a pandas table with a row for each period if there are several, and otherwise for each column."""
        if len(self.periods) > 1:
            return make_data_frame(period_records(self.to_dict()["periods"]))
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
            "rule": self.rule,
            "period": self.period,
            "periods": [dict(period) | {"alarms": list(map(dict, period.alarms))} for period in self.periods],
            "alarms": [dict(alarm) for alarm in self.alarms],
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
        """List the reference's columns that have no finding, each with the reason."""
        compared = {column.name for column in self.columns} | (self._tests.space.by_name.keys() - self.not_judged)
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
            tests.column_histograms,
            tests.reference.error_axis,
            tests.counts(ERROR_AXIS),
            tests.counts(CLUSTER_AXIS),
            _chart_periods([self]),
        )


class Comparisons(list[Comparison], Reportable):
    """A list with a comparison for each current dataset."""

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
        """Return a pandas table with a row for each dataset, or for each period of one that has several."""
        return make_data_frame(overview_records(self.to_dict()))

    def to_dict(self) -> Facts:
        """Return the facts that `--json` prints."""
        comparisons = [comparison.to_dict() for comparison in self]
        return {"drift": self.drift, "passed": self.passed, "comparisons": comparisons}

    def to_document(self, **outputs: object) -> Document:
        documents = [comparison.to_document() for comparison in self]
        return overview_document(self.to_dict() | outputs, documents, lambda: _chart_periods(self))


def _chart_periods(comparisons: Iterable[Comparison]) -> list[BandChart]:
    return timeline_charts([each._period_check for each in comparisons if each._period_check])


def build_comparison(
    current_table: Table,
    tests: AxisTests,
    scoring: ScoringOptions,
    findings: Findings,
) -> Comparison:
    """Reach the verdict on the findings, and measure the divergence on the latent axes."""
    reference, current, check = tests.reference, tests.current, findings.period_check
    outcome, verdict, enough_rows = judge_periods(check, findings) if check else judge_samples(tests, findings)
    judged = {column.name for column in findings.columns if column.status != CONTINUES}
    if check:
        judged |= {figure.column for figure in check.norms.figures} - tests.thresholds.ignored
    not_judged = [name for name in tests.space.by_name if name not in judged]
    not_judged += tests.alignment.extra

    latent_bins = reference.latent_axes, slice(reference.bin_count)
    reference_counts = reference.profiled.histograms.counts[latent_bins]
    current_counts = current.counts[latent_bins]
    scorer = DivergenceScorer(reference_counts, scoring.under(ModelOptions(preset=reference.settings["preset"])))
    return Comparison(
        verdict=verdict + describe_not_judged(not_judged, findings),
        outcome=outcome,
        drift=outcome == DRIFT,
        passed=outcome == PASS,
        enough_rows=enough_rows,
        rule="history" if check else "samples",
        period=check.norms.period.name if check else None,
        periods=check.periods if check else [],
        alarms=findings.alarms,
        p_value=findings.p_value,
        not_judged=not_judged,
        columns=findings.columns,
        learnt=findings.learnt,
        phrases=findings.phrases,
        copies=findings.duplicates,
        p_frequencies=normalize(reference_counts),
        q_frequencies=normalize(current_counts),
        per_axis=scorer.per_axis(current_counts),
        divergence=float(scorer(current_counts)),
        _tests=tests,
        _scorer=scorer,
        _current_name=current_table.name,
        _notes=findings.notes,
        _period_check=check,
        _inputs=current_table.inputs,
    )
