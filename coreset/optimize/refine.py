"""Improve a random subset by swaps, until it looks like the reference distribution.

`shards.py` cuts the pool into regions, `objective.py` says what each should match, and `swaps.py` does the swapping.
The histograms belong to the whole subset. So after their early sweeps, which run side by side, the shards take turns,
and each hands on to the next the deficit: the counts that the whole subset still lacks.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import islice
from math import ceil
from typing import TYPE_CHECKING

import numpy as np

from coreset.arrays import BoolArray, Float64Array, factorize_jointly
from coreset.divergence import FrequencyVectors
from coreset.optimize import tuning
from coreset.optimize.distance import PointCloud
from coreset.optimize.objective import (
    HistogramTargets,
    JointObjective,
    ShardObjective,
    column_histograms,
    label_disagreement,
    latent_histograms,
    stratification_histograms,
)
from coreset.optimize.pool import CandidatePool, Metric
from coreset.optimize.shards import Shard, build_shards
from coreset.optimize.swaps import SwapDescent
from coreset.runtime.compute import thread_map

if TYPE_CHECKING:
    from coreset.optimize.domains import DomainTargets

_WAVE_DISTANCES = 9_000_000  # The shards of one wave hold at most about this many distances, to bound the memory.

Targets = Sequence["HistogramTargets | DomainTargets"]
Counts = list[Float64Array]  # An array of shape (axes, bins) for each of a visit's `histograms`.


@dataclass(frozen=True)
class RefinementGoal:
    """What a refinement matches, in addition to the columns' histograms."""

    match_joint: bool = True  # Whether to match the joint distribution, the tails, hardness and the latent axes.
    latent_weight: float = 1.0  # A factor on the usual weight of the latent axes.
    freeze_latent_below: float = 0  # A latent bin whose target count is below this keeps the count that it has.
    effort: int = 1  # A factor on the time that it may take.


@dataclass(frozen=True)
class _Visit:
    """The settings of one visit to every shard."""

    histograms: Targets
    # The acceptance threshold of each sweep over a shard's slots, before and after the shard learns the deficit.
    early_thresholds: Float64Array
    late_thresholds: Float64Array
    is_rebalancing: bool = False  # Whether a shard starts from its present counts, and not from its reference's.
    is_damped: bool = False  # Whether a shard makes up only its share of the deficit, and not all that it can.

    @classmethod
    def matching(cls, histograms: Targets, budget: tuning.SearchBudget) -> "_Visit":
        """Early sweeps accept small losses, which leads out of poor local optima."""
        thresholds = np.linspace(tuning.INITIAL_THRESHOLD, 0, budget.sweeps)
        return cls(histograms, thresholds[: budget.early_sweeps], thresholds[budget.early_sweeps :])

    @classmethod
    def rebalancing(cls, histograms: Targets) -> "_Visit":
        return cls(histograms, np.zeros(0), np.zeros(tuning.SWEEPS // 2), is_rebalancing=True)

    @classmethod
    def balancing(cls, histograms: Targets, effort: int) -> "_Visit":
        """Match histograms alone. Only with more effort are there sweeps enough to accept losses."""
        thresholds = np.linspace(tuning.INITIAL_THRESHOLD * (1 - 1 / effort), 0, effort * tuning.SWEEPS // 2)
        # One shard that made up the whole deficit would take in many rows that are nearly equal.
        return cls(histograms, np.zeros(0), thresholds, is_rebalancing=True, is_damped=True)

    def baseline(self, shard: Shard) -> Float64Array:
        """Return the masses of the shard's rows, whose counts it should reach if there is no deficit."""
        return shard.selected_mass if self.is_rebalancing else shard.mass


@dataclass(frozen=True)
class _ShardSearch:
    """A shard that has had its early sweeps, and waits for the deficit."""

    objective: ShardObjective
    descent: SwapDescent
    histograms: Targets  # The visit's histograms, for the shard's rows.
    baseline: Float64Array


def refine(
    pool: CandidatePool,
    metric: Metric,
    reference: FrequencyVectors,
    goal: RefinementGoal,
    rng: np.random.Generator,
    jobs: int,
) -> BoolArray:
    """Return a better mask than `pool.selected`, with as many rows in each stratum.

    `reference` holds the histograms to match, scaled to the size of the subset with its kept rows.
    """
    if goal.freeze_latent_below:
        pool = _freeze_latent_bins(pool, reference.latent < goal.freeze_latent_below)
    cloud = metric.cloud(pool, pool.mass)
    size = int(pool.selected.sum())

    def column_targets(budget: tuning.SearchBudget) -> list[HistogramTargets]:
        weight = budget.weight_factor * tuning.COLUMN_WEIGHT * cloud.typical_distance
        columns = column_histograms(pool, metric, reference.columns, weight)
        strata = stratification_histograms(pool, cloud.typical_distance)
        return [histogram for histogram in (*columns, strata) if len(histogram.bins)]

    if not goal.match_joint:
        budget = tuning.search_budget(size, goal.effort)
        shards = build_shards(pool, PointCloud.blank(len(pool)), np.ones(len(pool)), budget, rng, jobs)
        visit = _Visit.balancing(column_targets(budget), goal.effort)
        spacing = tuning.BALANCING_SPACING * budget.weight_factor * tuning.COLUMN_WEIGHT * cloud.typical_distance
        _visit_shards(shards, lambda number: ShardObjective.blank(shards[number], spacing), visit, pool.kept, jobs)
        return _selected_mask(shards, len(pool))

    disagreement = label_disagreement(pool, cloud, metric, rng, jobs) if metric.has_label else None
    domains = []
    if len(pool.stratum_levels) > 1:
        from coreset.optimize.domains import domain_targets

        domains = domain_targets(pool, metric, cloud, cloud.typical_distance)

    # A shard with domains holds a number for every pair of its candidates, so it cannot afford to grow.
    budget = tuning.search_budget(size, goal.effort, max_growth=1 if domains else tuning.MAX_GROWTH)
    shards = build_shards(pool, cloud, metric.outlyingness(pool.coordinates), budget, rng, jobs)
    pairs_per_job = sum(shard.pair_count for shard in shards) / jobs
    tails = metric.tail_excesses(pool.coordinates)
    joint = JointObjective(cloud, tails, disagreement, budget.weight_factor, pairs_per_job)
    latent_weight = goal.latent_weight * budget.weight_factor * tuning.LATENT_WEIGHT
    latent = latent_histograms(pool, reference.latent, latent_weight)
    columns = column_targets(budget)
    visit = _Visit.matching([*columns, *domains, latent], budget)
    objectives = _visit_shards(shards, lambda number: joint.for_shard(shards[number]), visit, pool.kept, jobs)

    # A stratum cannot make up a deficit in bins that its rows do not reach. So unless the subset is one stratum or one
    # shard, every shard gets a second visit, with more weight on the latent axes.
    if shards[0].matched_size < size:
        visit = _Visit.rebalancing([*columns, *domains, latent.reweighted(tuning.REBALANCING_LATENT_FACTOR)])
        _visit_shards(shards, objectives.__getitem__, visit, pool.kept, jobs)
    return _selected_mask(shards, len(pool))


def _visit_shards(
    shards: list[Shard], objective_of: Callable[[int], ShardObjective], visit: _Visit, kept: BoolArray, jobs: int
) -> list[ShardObjective]:
    """Improve every shard in place, and return their objectives for another visit.

    Other threads start the shards to come, while this one finishes them in turn. If there are many shards, they finish
    in waves, whose members run side by side and share the deficit equally.
    """
    deficit = _initial_deficit(shards, visit, kept)
    max_wave = max(1, _WAVE_DISTANCES // max(len(shard.slots.selected) * len(shard.candidates) for shard in shards))
    upcoming = thread_map(lambda number: _start_shard(objective_of(number), visit), range(len(shards)), jobs, spare=2)
    visited: list[ShardObjective] = []
    while remaining := len(shards) - len(visited):
        wave = list(islice(upcoming, min(ceil(remaining / tuning.WAVE_DIVISOR), max_wave)))
        share_count = remaining if visit.is_damped else len(wave)
        finish = partial(_finish_shard, visit, [counts / share_count for counts in deficit])
        for surplus in thread_map(finish, wave, min(jobs, len(wave))):
            deficit = [lacking - gained for lacking, gained in zip(deficit, surplus, strict=True)]
        visited += [search.objective for search in wave]
    next(upcoming, None)  # This releases its threads.
    return visited


def _start_shard(objective: ShardObjective, visit: _Visit) -> _ShardSearch:
    """Run a shard's early sweeps, which aim at its baseline and so depend on no other shard."""
    shard = objective.shard
    baseline = visit.baseline(shard)
    histograms = [histogram.for_shard(shard, objective.spacing) for histogram in visit.histograms]
    targets = [replace(histogram, target=histogram.count(baseline)) for histogram in histograms]
    terms, potential = objective.with_histograms([target for target in targets if isinstance(target, HistogramTargets)])
    for target in targets:
        if not isinstance(target, HistogramTargets):
            terms, potential = target.add_to(terms, potential, shard)
    descent = SwapDescent(terms, potential, shard.slots, objective.spacing)
    descent.sweep(visit.early_thresholds)
    return _ShardSearch(objective, descent, histograms, baseline)


def _finish_shard(visit: _Visit, deficit: Counts, search: _ShardSearch) -> Counts:
    """Let a shard make up the deficit in its late sweeps, and return how far its counts end above its baseline."""
    shard = search.objective.shard
    potential = np.zeros(len(shard.candidates))
    for histogram, counts in zip(search.histograms, deficit, strict=True):
        histogram.add_potential(counts, potential)
    search.descent.add_potential(potential)
    search.descent.sweep(visit.late_thresholds)
    surplus = shard.selected_mass - search.baseline
    return [histogram.count(surplus) for histogram in search.histograms]


def _initial_deficit(shards: list[Shard], visit: _Visit, kept: BoolArray) -> Counts:
    """Return what the subset would lack if it held the kept rows and every shard reached exactly its baseline."""
    mass = kept.astype(float)
    for shard in shards:
        mass[shard.indices] += visit.baseline(shard)
    return [histogram.target - histogram.count(mass) for histogram in visit.histograms]


def _freeze_latent_bins(pool: CandidatePool, is_frozen: BoolArray) -> CandidatePool:
    """Split the strata so that no swap can change the count of a frozen bin. `is_frozen` is (latent axes, bins)."""
    is_in_frozen_bin = np.take_along_axis(is_frozen, pool.latent, 1)
    frozen_bins = is_in_frozen_bin * (pool.latent + 1)  # All other bins are merged as 0.
    strata = factorize_jointly(np.vstack([pool.stratum + 1, frozen_bins]))
    return replace(pool, stratum=np.where(pool.stratum < 0, -1, strata))


def _selected_mask(shards: list[Shard], row_count: int) -> BoolArray:
    mask = np.zeros(row_count, bool)
    for shard in shards:
        mask[shard.selected] = True
    return mask
