"""What `compare` returns."""

from collections.abc import Iterable
from functools import cached_property
from typing import TYPE_CHECKING, Any

from coreset.arrays import Float64Array
from coreset.divergence.divergence import DivergenceScorer, normalize
from coreset.divergence.significance import chance_scores
from coreset.drift.findings import ColumnFinding
from coreset.drift.learnt import AxisFinding
from coreset.drift.report import ComparisonFigures, comparison_document, overview_document, overview_records
from coreset.drift.rows import RowFindings
from coreset.drift.sides import Sides
from coreset.drift.verdict import DRIFT, PASS, Verdict
from coreset.options import ModelOptions, ScoringOptions
from coreset.report import Reportable, make_data_frame
from coreset.report.document import Document
from coreset.report.histograms import HistogramPair

if TYPE_CHECKING:
    from pandas import DataFrame


class Comparison(Reportable):
    """How far one data set, Q, lies from another, P."""

    def __init__(
        self,
        sides: Sides,
        columns: list[ColumnFinding],
        learnt: list[AxisFinding],
        verdict: Verdict,
        scoring: ScoringOptions,
        rows: RowFindings,
    ):
        self.verdict: str = verdict.text
        self.outcome: str = verdict.outcome
        """One of "drift", "too few rows" and "pass"."""
        self.drift: bool = verdict.outcome == DRIFT
        """Whether a gap is both detectable and large, or a column is lost, retyped or broken."""
        self.passed: bool = verdict.outcome == PASS
        """What a gate should ask: there is no drift, and there were rows enough to tell."""
        self.enough_rows: bool = verdict.has_enough_rows
        self.p_value: float = verdict.p_value
        """The verdict's: it weighs the columns and the learnt axes together."""
        self.not_judged: list[str] = verdict.not_judged
        self.columns = columns
        """Worst first."""
        self.learnt = learnt
        """The latent axes, the reconstruction error, the clusters, and a wide table's summaries."""
        self.phrases = rows.phrases
        """Those that grew, then those that shrank, in each text column that differs. A model file can name none."""
        self.copies = rows.copies
        """How many of Q's `rows` have a copy in P, and `by` what they are known. None if they were not counted."""

        reference = sides.parent
        ours = reference.profiled.survey.counts[reference.latent_axes, : reference.bin_count]
        theirs = sides.other.survey.counts[reference.latent_axes, : reference.bin_count]
        self._scorer = DivergenceScorer(ours, scoring.under(ModelOptions(preset=reference.settings["preset"])))
        self.p_frequencies: Float64Array = normalize(ours)
        """P's frequency vectors, of shape (latent axes, bins)."""
        self.q_frequencies: Float64Array = normalize(theirs)
        self.per_axis: Float64Array = self._scorer.per_axis(theirs)
        self.divergence = float(self._scorer(theirs))

        self._sides, self._notes = sides, rows.notes
        self._inputs = [*sides.parent.inputs, *sides.other.inputs]

    def __repr__(self) -> str:
        return f"Comparison(divergence {self.divergence:.2g}. {self.verdict})"

    @cached_property
    def random(self) -> dict[str, float | None]:
        """The median divergence of as many random rows: `separate` ones from P's source, and a `subset` of P."""
        reference = self._sides.parent
        first = reference.latent_axes.start - reference.learnt_axes.start
        trained = reference.profiled.trained[first : first + len(self.per_axis), : reference.bin_count]
        return chance_scores(self._scorer, trained, self._sides.other.survey.rows)

    def to_frame(self) -> "DataFrame":
        """`columns` as a pandas table."""
        return make_data_frame(self.columns)

    def to_dict(self) -> dict[str, Any]:
        """What `--json` prints."""
        parent, other, rules = self._sides.parent, self._sides.other, self._sides.rules
        scoring = self._scorer.scoring
        return {
            "p": {"name": parent.name, "rows": parent.rows, "frequencies": self.p_frequencies.tolist()},
            "q": {"name": other.name, "rows": other.survey.rows, "frequencies": self.q_frequencies.tolist()},
            "verdict": self.verdict,
            "outcome": self.outcome,
            "drift": self.drift,
            "passed": self.passed,
            "enough_rows": self.enough_rows,
            "detectable": self.p_value < rules.alpha,
            "p_value": self.p_value,
            "tolerance": rules.tolerance,
            "column_tolerances": dict(rules.column_tolerances),
            "alpha": rules.alpha,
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
            "extra_columns": other.aligned.extra,
            "not_compared": self._not_compared(),
            "cached": parent.cached,
            "notes": [*(f"P: {note}" for note in parent.notes), *(f"Q: {note}" for note in other.notes), *self._notes],
        }

    def _not_compared(self) -> list[dict[str, str]]:
        """P's columns that have no finding."""
        found = {column.name for column in self.columns}
        return [
            {"name": column.name, "kind": "ignored", "reason": "by request" if column.is_tracked else column.reason}
            for column in self._sides.space.columns
            if column.name not in found
        ]

    def to_document(self, **outputs: object) -> Document:
        return comparison_document(self.to_dict() | outputs, self._load_figures)

    def _load_figures(self) -> ComparisonFigures:
        sides = self._sides
        p_counts, q_counts = sides.evidence.parent, sides.other.survey.counts

        def column_histograms(name: str) -> HistogramPair | None:
            return sides.pair_at(sides.worst_place(name)) if name in sides.places else None

        error_counts, cluster_counts = (p_counts[-2], q_counts[-2]), (p_counts[-1], q_counts[-1])
        return ComparisonFigures(column_histograms, sides.parent.error_axis, error_counts, cluster_counts)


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
        """A pandas table with a row for each Q."""
        return make_data_frame(overview_records(self.to_dict()))

    def to_dict(self) -> dict[str, Any]:
        """What `--json` prints."""
        comparisons = [comparison.to_dict() for comparison in self]
        return {"drift": self.drift, "passed": self.passed, "comparisons": comparisons}

    def to_document(self, **outputs: object) -> Document:
        return overview_document(self.to_dict() | outputs, [comparison.to_document() for comparison in self])
