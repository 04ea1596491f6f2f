"""Random subsets of the whole parent, each scored by its divergence from the reference."""

from dataclasses import dataclass
from functools import partial, reduce
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from coreset.arrays import Float64Array
from coreset.dataset.encoded import EncodedParent
from coreset.dataset.parts import Part
from coreset.divergence.divergence import DivergenceScorer, count_bins
from coreset.model.reference import FrequencyVectors, Reference
from coreset.options import ScoringOptions
from coreset.sampling.planning import PartitionQuota, Plan
from coreset.sampling.target import Target


@dataclass(frozen=True)
class Trials:
    scores: Float64Array
    scorer: DivergenceScorer
    wanted: FrequencyVectors  # the frequency vectors to match

    @property
    def winner(self) -> int:
        return int(np.argmin(self.scores))

    def are_beaten_by(self, counts: FrequencyVectors) -> bool:
        return bool(self.scorer(counts.latent) <= self.scores.min())


def run_trials(
    parent: EncodedParent, plan: Plan, count: int, scoring: ScoringOptions, target: Target | None = None
) -> Trials:
    """Each partition draws its quota of every trial, and their counts are added."""
    is_reweighted = plan.is_reweighted and not target
    draw = partial(_draw, parent.reference, count, parent.passes.inner_jobs, is_reweighted)
    drawn = reduce(_Drawn.plus, parent.run("Trials", draw, plan.partitions))
    wanted = target.counts(parent.reference, plan) if target else drawn.wanted or plan.census.counts
    scorer = DivergenceScorer(wanted.latent, scoring)
    return Trials(scorer(drawn.latent), scorer, wanted)


class _Drawn(NamedTuple):
    latent: NDArray[Any]  # every trial's counts
    wanted: FrequencyVectors | None  # None if they are the parent's own

    def plus(self, other: "_Drawn") -> "_Drawn":
        return _Drawn(self.latent + other.latent, self.wanted and other.wanted and self.wanted + other.wanted)


def _draw(
    reference: Reference, count: int, jobs: int, is_reweighted: bool, part: Part, quota: PartitionQuota
) -> _Drawn:
    latent = quota.lottery(part).count(part.latent, reference.bin_count, count, jobs)
    pinned = count_bins(part.latent.take(quota.marks.pinned, 1), reference.bin_count)
    wanted = reference.count(part.points.bins, part.latent, quota.pool(part).mass) if is_reweighted else None
    return _Drawn(latent + pinned, wanted)
