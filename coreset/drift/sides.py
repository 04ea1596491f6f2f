"""The two data sets of a comparison, with the evidence on every axis and the rules to judge it by."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from coreset.drift.evidence import Evidence
from coreset.drift.other import Other
from coreset.drift.rules import Rules
from coreset.features.space import FeatureSpace
from coreset.model.fitted import FittedModel
from coreset.report.histograms import HistogramPair

LOST, RETYPED, LARGE, BROKEN = DRIFTING = "lost", "retyped", "large", "broken"
DETECTABLE, ALIKE, CONTINUES, UNJUDGED = "detectable", "alike", "continues", "not judged"
WORST_FIRST = (*DRIFTING, DETECTABLE, ALIKE, CONTINUES, UNJUDGED)


@dataclass(frozen=True)
class Sides:
    parent: FittedModel
    other: Other
    evidence: Evidence
    rules: Rules

    @cached_property
    def space(self) -> FeatureSpace:
        reference = self.parent
        return reference.space.with_edges(reference.profiled.edges)

    @cached_property
    def places(self) -> dict[str, list[int]]:
        """Each column's axes. Those of a wide run of columns are under the empty name."""
        found: dict[str, list[int]] = {}
        for place, axis in enumerate(self.space.axes):
            found.setdefault(axis.name, []).append(place)
        return found

    def status_at(self, place: int, tolerance: float) -> str:
        if self.evidence.p_values[place] >= self.rules.alpha:
            return ALIKE
        return LARGE if self.evidence.sizes[place] >= tolerance - 1e-12 else DETECTABLE

    def worst_place(self, name: str) -> int:
        tolerance, gaps = self.rules.tolerance_of(name), self.evidence.gaps
        return min(self.places[name], key=lambda place: rank(self.status_at(place, tolerance), float(gaps[place])))

    def pair_at(self, place: int) -> HistogramPair:
        axis = self.space.axes[place]
        ours, theirs = self.evidence.parent[place], self.other.survey.counts[place]
        return HistogramPair(axis, self.space.by_name[axis.name], ours, theirs, self.other.words.get(axis.name, {}))

    @cached_property
    def means(self) -> list[tuple[float, float]]:
        """The parent's and the other's on each of the space's axes, or NaN for an axis of no numbers."""
        numbers = list(zip(self.parent.profiled.survey.means, self.other.survey.means, strict=True))
        return numbers + [(np.nan, np.nan)] * (len(self.space.axes) - len(numbers))


def rank(status: str, gap: float) -> tuple[int, float]:
    """The worst sorts first: by gap within each status, so that a gap of mere chance never outranks a real one."""
    return WORST_FIRST.index(status), -gap
