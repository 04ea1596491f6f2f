"""What `compare` returns."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from coreset.comparison import verdict
from coreset.comparison.evidence import weigh
from coreset.comparison.fitted import FittedModel
from coreset.comparison.options import Judging
from coreset.comparison.verdict import Finding
from coreset.divergence.measures import Floats, Scorer, shares
from coreset.divergence.significance import chance_scores
from coreset.features.alignment import Alignment
from coreset.features.kinds import Column
from coreset.model.profile import Survey
from coreset.options import Scoring
from coreset.report.columns import column_facts
from coreset.report.histograms import Pair
from coreset.report.reportable import Reportable

if TYPE_CHECKING:
    from coreset.report.page import Page

_CHARTED_COLUMNS, _DRIVERS, _LEAST_INFLUENCE = (4, 12), 3, 0.05
_ERROR = Column("reconstruction error", "number")


@dataclass(frozen=True)
class Other:
    """A data set, read with the parent's model."""

    name: str
    inputs: Sequence[Path]
    notes: Sequence[str]
    aligned: Alignment
    survey: Survey


class Comparison(Reportable):
    """How far one data set, Q, lies from another, P."""

    def __init__(self, parent: FittedModel, other: Other, scoring: Scoring, judging: Judging):
        reference, profile, aligned = parent.reference, parent.reference.profiled, other.aligned
        self._parent, self._other, self._judging = parent, other, judging
        self._inputs, self._space = [*parent.inputs, *other.inputs], reference.space.with_edges(profile.edges)
        self._evidence = evidence = weigh(reference, other.survey, {*aligned.lost, *aligned.retyped})
        self._ranks = evidence.detectable(judging).astype(int) + evidence.large(judging)
        ours, theirs = (
            own.counts[reference.latent_axes, : reference.bin_count] for own in (profile.survey, other.survey)
        )
        self._scorer = Scorer(ours, scoring)
        self.p_frequencies: Floats = shares(ours)
        """P's frequency vectors, of shape (latent axes, bins)."""
        self.q_frequencies: Floats = shares(theirs)
        self.per_axis: Floats = self._scorer.per_axis(theirs)
        self.divergence = float(self._scorer(theirs))
        self.p_value = float(evidence.p_values.min())
        """The verdict's: it weighs the columns and the learnt axes together."""
        self.columns: list[Finding] = verdict.worst_first([*self._broken_columns(), *self._read_columns()])
        """Worst first, each with its name, kind, status, gap, p_value and change."""
        self.learnt: list[Finding] = list(self._learnt_axes())
        """The latent axes, the reconstruction error, the clusters, and a wide table's summaries."""
        self.drift = verdict.is_drift([*self.columns, *self.learnt])
        """Whether a gap is both detectable and large, or a column is lost or retyped."""
        self.verdict = verdict.verdict_of(self.columns, verdict.worst_first(self.learnt), self.p_value, judging)

    def __repr__(self) -> str:
        return f"Comparison(divergence {self.divergence:.2g}. {self.verdict})"

    @cached_property
    def random(self) -> dict[str, float | None]:
        """The median divergence of as many random rows: `separate` ones from P's source, and a `subset` of P."""
        reference = self._parent.reference
        trained = reference.profiled.trained[reference.latent_axes.start - reference.learnt_axes.start :]
        return chance_scores(
            self._scorer, trained[: len(self.per_axis), : reference.bin_count], self._other.survey.rows
        )

    def to_dict(self) -> dict[str, Any]:
        """What `--json` prints."""
        parent, other, scoring = self._parent, self._other, self._scorer.scoring
        return {
            "p": {"name": parent.name, "rows": parent.rows, "frequencies": self.p_frequencies.tolist()},
            "q": {"name": other.name, "rows": other.survey.rows, "frequencies": self.q_frequencies.tolist()},
            "verdict": self.verdict,
            "drift": self.drift,
            "detectable": self.p_value < self._judging.alpha,
            "p_value": self.p_value,
            **vars(self._judging),
            "measure": scoring.measure if isinstance(scoring.measure, str) else "custom",
            "combine": scoring.combine,
            "divergence": self.divergence,
            "per_axis": self.per_axis.tolist(),
            "random": self.random,
            "learnt": self.learnt,
            "columns": self.columns,
            "extra_columns": other.aligned.extra,
            "not_compared": column_facts([own for own in self._space.columns if not own.watched]),
            "cached": parent.cached,
            "notes": [*(f"P: {own}" for own in parent.notes), *(f"Q: {own}" for own in other.notes)],
        }

    def _pages(self) -> "list[Page]":
        from coreset.comparison.page import comparison_page

        shown = [own for own in self.columns if own["status"] not in (*verdict.BROKEN, verdict.CONTINUES)]
        count = np.clip(sum(own["status"] != verdict.ALIKE for own in shown), *_CHARTED_COLUMNS)
        columns = [self._pair(self._places[own["name"]]).bars() | own for own in shown[:count]]
        error = Pair(self._parent.reference.error, _ERROR, self._evidence.parent[-2], self._other.survey.counts[-2])
        clusters = shares(np.array([self._evidence.parent[-1], self._other.survey.counts[-1]]))
        return [comparison_page(self.to_dict(), columns, error.bars(), clusters)]

    def _finding(self, place: int) -> Finding:
        status = (verdict.ALIKE, verdict.DETECTABLE, verdict.LARGE)[self._ranks[place]]
        evidence = self._evidence
        return {"status": status, "gap": float(evidence.gaps[place]), "p_value": float(evidence.p_values[place])}

    @cached_property
    def _places(self) -> dict[str, int]:
        """The worst axis of each column that was read. A wide run's is under the empty name."""
        axes, gaps = self._space.axes, self._evidence.gaps
        ordered = sorted(range(len(axes)), key=lambda place: (self._ranks[place], gaps[place]))
        return {axes[place].name: place for place in ordered}

    def _pair(self, place: int) -> Pair:
        axis, other = self._space.axes[place], self._other
        words = other.aligned.unnamed.get(axis.name, {})
        is_learnt = place >= self._parent.reference.learnt_axes.start
        ours = self._evidence.parent if is_learnt else self._parent.reference.profiled.survey.counts
        return Pair(axis, self._space.by_name[axis.name], ours[place], other.survey.counts[place], words)

    def _broken_columns(self) -> Iterable[Finding]:
        aligned, changes = self._other.aligned, ("Q has no such column", "Q holds another kind of value")
        for status, names, change in zip(verdict.BROKEN, (aligned.lost, aligned.retyped), changes, strict=True):
            for name in names:
                kind = self._space.by_name[name].kind
                yield {"name": name, "kind": kind, "status": status, "gap": 1.0, "p_value": None, "change": change}

    def _read_columns(self) -> Iterable[Finding]:
        means = dict(
            enumerate(zip(self._parent.reference.profiled.survey.means, self._other.survey.means, strict=True))
        )
        for name in self._other.aligned.sources:
            place = self._places[name]
            found = {"name": name, "kind": self._space.by_name[name].kind, **self._finding(place)}
            found["change"] = self._pair(place).change(means.get(place, (np.nan, np.nan)))
            if name in self._evidence.continuing and not self._ranks[place]:
                found["status"] = verdict.CONTINUES
            yield found

    def _learnt_axes(self) -> Iterable[Finding]:
        latent = self._parent.reference.latent_axes
        for axis, place in enumerate(range(latent.start, latent.stop)):
            yield {"name": f"latent axis {axis + 1}", **self._finding(place), "drivers": self._drivers(axis)}
        yield {"name": _ERROR.name, **self._finding(latent.stop), "drivers": []}
        yield {"name": "clusters of rows", **self._finding(latent.stop + 1), "drivers": []}
        if "" in self._places:
            yield {"name": "the wide columns together", **self._finding(self._places[""]), "drivers": []}

    def _drivers(self, axis: int) -> list[str]:
        """The columns that settle most of a latent axis in P. Those that differ in Q come first."""
        influence, axes = self._parent.reference.profiled.influence[axis], self._space.axes
        order = np.lexsort((-influence, self._ranks[: len(axes)] == 0))
        names = (axes[place].name for place in order[influence[order] >= _LEAST_INFLUENCE])
        return [name for name in dict.fromkeys(names) if name][:_DRIVERS]


class Comparisons(list[Comparison], Reportable):
    """A list with a comparison for each Q."""

    def __init__(self, comparisons: Iterable[Comparison]):
        super().__init__(comparisons)
        self._inputs = [path for own in self for path in own._inputs]

    @property
    def drift(self) -> bool:
        return any(own.drift for own in self)

    def to_dict(self) -> dict[str, Any]:
        """What `--json` prints."""
        return {"drift": self.drift, "comparisons": [own.to_dict() for own in self]}

    def _pages(self) -> "list[Page]":
        return [page for own in self for page in own._pages()]
