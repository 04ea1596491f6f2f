"""Improve the drawn rows by swaps: shard after shard."""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from coreset.arrays import BoolArray, factorize_jointly
from coreset.model.reference import FrequencyVectors
from coreset.optimize import tuning
from coreset.optimize.axes import column_axes, key_axes, latent_axes
from coreset.optimize.distance import PointCloud
from coreset.optimize.pool import CandidatePool, Metric
from coreset.optimize.shard_energy import Rows, ShardEnergy
from coreset.optimize.shards import Shard, lay_out
from coreset.optimize.tour import Tour
from coreset.optimize.traits import disagreement
from coreset.runtime.compute import thread_map


@dataclass(frozen=True)
class RefinementGoal:
    """What a refinement matches beside the columns' histograms and totals."""

    match_joint: bool = True  # whole rows, hard rows and the latent axes
    latent_weight: float = 1.0  # a factor for the latent axes' weight
    freeze_latent_below: float = 0  # latent bins that are owed fewer rows keep the counts that were drawn


def refine(
    pool: CandidatePool,
    metric: Metric,
    wanted: FrequencyVectors,
    goal: RefinementGoal,
    random: np.random.Generator,
    jobs: int,
) -> BoolArray:
    """The subset's rows, less the pinned ones. `wanted` is the reference's frequency vectors, as rows of the subset."""
    if goal.freeze_latent_below:
        is_kept = np.take_along_axis(wanted.latent, pool.latent, 1) < goal.freeze_latent_below
        cells = factorize_jointly(np.vstack([pool.stratum + 1, is_kept * (pool.latent + 1)]))
        pool = replace(pool, stratum=np.where(pool.stratum < 0, -1, cells))
    cloud = metric.cloud(pool.coordinates, pool.levels, pool.mass)
    scale = cloud.usual_distance()
    histograms = [*column_axes(pool, metric, wanted.columns, tuning.COLUMN_WEIGHT * scale), key_axes(pool, scale)]
    if goal.match_joint:
        histograms.append(latent_axes(pool, wanted.latent, goal.latent_weight * tuning.LATENT_WEIGHT))
        hardness = disagreement(pool, cloud, metric, random, jobs) if metric.has_label else None
        rows = Rows(cloud, scale, metric.tails(pool.coordinates), hardness)
        shards = lay_out(pool, cloud, metric.farness(pool.coordinates), random)
        _match(shards, rows, Tour(histograms, pool.kept, jobs))
    else:
        shards = lay_out(pool, PointCloud.blank(len(pool)), np.ones(len(pool)), random)
        # One shard that made up all the lack would take in near twins together.
        Tour(histograms, pool.kept, jobs, is_gentle=True).mend(list(map(ShardEnergy.blank, shards)))
    chosen = np.zeros(len(pool), bool)
    chosen[np.concatenate([shard.chosen for shard in shards])] = True
    return chosen


def _match(shards: list[Shard], rows: Rows, tour: Tour) -> None:
    """Other threads survey the shards that are to come, while this one swaps."""
    energies = thread_map(partial(ShardEnergy.of, rows=rows), shards, tour.jobs, spare=1)
    size = sum(len(shard.chosen) for shard in shards)
    # Early sweeps accept small losses, which leads out of poor local optima (Dueck and Scheuer, 1990).
    slacks = np.linspace(tuning.SLACK, 0, int(tuning.SWEEPS * tuning.effort(size)))
    visited = tour.match(shards, energies, slacks)
    if shards[0].peers < size:  # a stratum cannot make up for bins that it does not reach
        *columns, latent = tour.histograms
        replace(tour, histograms=[*columns, latent.times(tuning.MENDING_STRESS)]).mend(visited)
