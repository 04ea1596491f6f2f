"""The subset itself: the best trial, as it is or refined."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial
from math import ceil

import numpy as np

from coreset.dataset.encoded import EncodedParent
from coreset.dataset.parts import Part
from coreset.model.reference import FrequencyVectors
from coreset.optimize import tuning
from coreset.optimize.clustering import thin_pool
from coreset.optimize.pool import CandidatePool, Metric, concatenate_pools
from coreset.optimize.refine import RefinementGoal, refine
from coreset.runtime.progress import report_progress
from coreset.sampling.planning import PartitionQuota, Plan
from coreset.sampling.subset import Recorder, Subset, collect
from coreset.sampling.target import Target
from coreset.sampling.trials import Trials
from coreset.sampling.weighting import axes_to_mend, crowding

_ROUND_VALUES, _ROUND_ROWS = 10_000_000, (40_000, 300_000)  # what the search holds at once
# The divergence must not end above the best trial's. Each goal holds the latent axes more tightly than the last.
_GOALS = (
    RefinementGoal(),
    RefinementGoal(latent_weight=8, freeze_latent_below=2),
    RefinementGoal(freeze_latent_below=np.inf),
)


@dataclass(frozen=True)
class Choice:
    """All that the ways of choosing start from."""

    parent: EncodedParent
    plan: Plan
    trials: Trials
    target: Target | None = None

    @property
    def recorder(self) -> Recorder:
        census = self.plan.census
        return Recorder(self.parent.reference, len(census.class_names), axes_to_mend(self.parent.metric, self.plan))


def best_trial(choice: Choice) -> Subset:
    task = partial(_record_winner, choice.recorder, choice.trials.winner)
    return collect(choice.parent.run("Collecting", task, choice.plan.partitions))


def refined(choice: Choice) -> Subset:
    """The best trial, improved by swaps until it looks like the reference."""
    for goal in _GOALS:
        subset = collect(_refine_in_rounds(choice, goal))
        if choice.trials.are_beaten_by(subset.counts):
            break
    return replace(subset, is_refined=True)


def balanced(choice: Choice) -> Subset:
    """Only the columns are matched. No row is chosen for being near another, so no model is flattered."""
    return collect(_refine_in_rounds(choice, RefinementGoal(match_joint=False)))


def _refine_in_rounds(choice: Choice, goal: RefinementGoal) -> Iterator[Subset]:
    """Partitions are thinned to candidates, and as many as the search can hold are refined together, in a round."""
    parent, partitions, size = choice.parent, choice.plan.partitions, choice.plan.demand.size
    space = parent.reference.space
    room = float(np.clip(_ROUND_VALUES // max(1, space.dimensions + len(space.axes) // 2), *_ROUND_ROWS))
    factor = tuning.POOL_FACTOR * tuning.effort(size)
    rounds = min(len(partitions), ceil(min(parent.parent.table.row_count, factor * size) / room))
    # Thinning is better done across partitions, so each passes on as many rows as there is room for.
    first_factor = factor if len(partitions) == 1 else max(factor, room / 2 / size)
    task = partial(_candidates, parent.metric, choice.trials.winner, first_factor, parent.passes.inner_jobs)
    pools = parent.run("Thinning" if rounds == 1 else "Refining", task, partitions)
    for numbers in np.array_split(np.arange(len(partitions)), rounds):
        pool = concatenate_pools([next(pools) for _ in numbers])
        random = partitions[numbers[0]].random(2)
        if rounds == 1:
            report_progress("Refining")
        if pool.selected.any():
            pool = thin_pool(pool, parent.metric, factor, random, parent.jobs)
            pool, wanted = _with_reference(choice, pool, is_only_round=rounds == 1)
            pool = replace(pool, selected=refine(pool, parent.metric, wanted, goal, random, parent.jobs))
        yield choice.recorder(pool)
    next(pools, None)  # so that the pass ends


def _with_reference(choice: Choice, pool: CandidatePool, is_only_round: bool) -> tuple[CandidatePool, FrequencyVectors]:
    """The pool with the rows to match, and the frequency vectors to reach, as rows of the subset."""
    rows, reference = pool.selected.sum() + pool.kept.sum(), choice.parent.reference
    if choice.target:
        pool = concatenate_pools(
            [replace(pool, mass=np.zeros(len(pool))), choice.target.pool(choice.plan, pool, is_only_round)]
        )
    wanted = (choice.trials.wanted if is_only_round else reference.count(pool.bins, pool.latent, pool.mass)).scaled(
        rows
    )
    if pool.kept.any():
        spare = crowding(pool, wanted, choice.parent.metric)
        pool = replace(pool, mass=pool.mass * (1 - spare.sum() / rows) + spare)
        wanted = wanted.scaled(rows - spare.sum()) + reference.count(pool.bins, pool.latent, spare)
    return pool, wanted


def _winner_in(winner: int, part: Part, quota: PartitionQuota) -> CandidatePool:
    pool = quota.pool(part)
    pool.selected[quota.lottery(part).draw(winner)] = True
    return pool


def _candidates(
    metric: Metric, winner: int, factor: float, jobs: int, part: Part, quota: PartitionQuota
) -> CandidatePool:
    return thin_pool(_winner_in(winner, part, quota), metric, factor, quota.random(1), jobs)


def _record_winner(record: Recorder, winner: int, part: Part, quota: PartitionQuota) -> Subset:
    return record(_winner_in(winner, part, quota))
