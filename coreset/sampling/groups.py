"""A subset of whole groups: the trials, then the winner refined."""

from dataclasses import replace
from functools import partial

import numpy as np
from joblib import Parallel, delayed

from coreset.arrays import BoolArray, Float64Array, HashArray
from coreset.dataset.encoded import EncodedParent
from coreset.dataset.parts import Part
from coreset.divergence.divergence import DivergenceScorer
from coreset.errors import CoresetError
from coreset.optimize.allocation import allocate_proportionally
from coreset.options import ScoringOptions, SearchOptions
from coreset.sampling.choosing import Choice
from coreset.sampling.group_features import Geometry, Histograms
from coreset.sampling.group_list import GroupList, list_groups
from coreset.sampling.planning import PartitionQuota, Plan
from coreset.sampling.subset import Recorder, Subset, collect
from coreset.sampling.trials import Trials


def choose_groups(
    parent: EncodedParent, plan: Plan, search: SearchOptions, scoring: ScoringOptions
) -> tuple[Choice, Subset]:
    listed, size, counts = list_groups(parent, plan.census, with_latent=True), plan.demand.size, plan.census.counts
    _check(listed, size)
    draw = partial(_draw, listed, _owed(listed, size), plan.seed)
    scorer = DivergenceScorer(counts.latent, scoring)

    def score(trial: int) -> float:
        return float(scorer(listed.latent[draw(trial)].sum(0, dtype=float)))

    scores = np.array(Parallel(parent.jobs, backend="threading")(map(delayed(score), range(search.trials))))
    choice = Choice(parent, plan, Trials(scores, scorer, counts))
    winner = draw(choice.trials.winner)
    chosen = _refined(listed, choice, winner) if search.refine else winner
    sizes = listed.groups.sizes
    unreached = float(sizes[(sizes > size) & ~chosen].sum() / sizes.sum())
    return choice, replace(_rows_of(listed, choice, chosen), is_refined=chosen is not winner, unreached=unreached)


def _check(listed: GroupList, size: int) -> None:
    if both := (listed.pinned & listed.excluded).sum():
        raise CoresetError(f"{both:,} groups have rows in both --keep-rows and --exclude-rows.")
    if (kept := listed.groups.sizes[listed.pinned].sum()) > size:
        raise CoresetError(f"The groups in --keep-rows have {kept:,} rows, more than --size {size:,}.")
    if listed.excluded.all():
        raise CoresetError(f"All {len(listed.groups):,} groups of --group are excluded, so none is left to choose.")


def _owed(listed: GroupList, size: int) -> Float64Array:
    """For each class, the rows of its free groups that are to go in, and those that are to stay out."""
    groups = listed.groups
    rows, pinned, excluded = (
        np.bincount(groups.classes, groups.sizes * marked) for marked in (1, listed.pinned, listed.excluded)
    )
    taken = allocate_proportionally(rows, np.zeros(len(rows), np.int64), np.array([size]), pinned, rows - excluded)
    return np.column_stack([taken - pinned, rows - excluded - taken])


def _draw(listed: GroupList, owed: Float64Array, seed: tuple[int, ...], trial: int) -> BoolArray:
    free, chosen = np.flatnonzero(~listed.pinned & ~listed.excluded), listed.pinned.copy()
    wanted, spare = owed.sum(0)
    if wanted >= 0.5 and spare >= 0.5:
        random = np.random.default_rng((*seed, 3, trial))
        chosen[free] = listed.groups.take(free).assign(owed, np.zeros(len(owed), bool), random) == 0
    else:
        chosen[free] = wanted >= 0.5
    return chosen


def _refined(listed: GroupList, choice: Choice, winner: BoolArray) -> BoolArray:
    """The winner itself, if swaps bring neither its size nor its divergence closer."""
    parent, plan, trials = choice.parent, choice.plan, choice.trials
    features = Histograms.of(parent.metric, plan.census.counts), Geometry.of(parent)
    free, everything = ~listed.pinned & ~listed.excluded, np.ones(len(winner), bool)
    chosen = listed.improve(
        features, winner, free, everything, plan.demand.size, np.random.default_rng((*plan.seed, 4))
    )
    before, after = (abs(listed.groups.sizes[groups].sum() - plan.demand.size) for groups in (winner, chosen))
    is_closer = trials.scorer(listed.latent[chosen].sum(0, dtype=float)) <= trials.scores.min()
    return chosen if after < before or is_closer else winner


def _rows_of(listed: GroupList, choice: Choice, chosen: BoolArray) -> Subset:
    """A kept group stands for itself, and the others for all the rest."""
    sizes, pinned = listed.groups.sizes, listed.pinned
    weights = np.where(pinned, 1, sizes[~pinned].sum() / max(1, sizes[chosen & ~pinned].sum()))
    task = partial(_record, choice.recorder, listed.hashes[chosen], weights[chosen])
    return collect(choice.parent.run("Collecting", task, choice.plan.partitions))


def _record(record: Recorder, hashes: HashArray, weights: Float64Array, part: Part, quota: PartitionQuota) -> Subset:
    assert part.groups is not None
    group = np.searchsorted(hashes, part.groups).clip(max=len(hashes) - 1)
    return record(replace(quota.pool(part), selected=hashes[group] == part.groups, weight=weights[group]))
