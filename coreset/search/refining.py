"""Improve the drawn rows by swaps: first each shard by itself, then one after another for the whole's histograms."""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from coreset.model.reference import Counts
from coreset.runtime.parallel import in_threads
from coreset.search import tuning
from coreset.search.axes import Axes, column_axes, key_axes, unordered_axes
from coreset.search.distance import Cloud
from coreset.search.metric import Metric
from coreset.search.pool import Mask, Pool
from coreset.search.quotas import combinations
from coreset.search.shard_energy import Rows, ShardEnergy
from coreset.search.shards import Shard, lay_out
from coreset.search.shares import Floats
from coreset.search.traits import disagreement


@dataclass(frozen=True)
class Goal:
    """What a refinement matches beside the columns' histograms and totals."""

    is_joint: bool = True  # whole rows, hard rows and the latent axes
    latent_stress: float = 1.0  # a factor for the latent axes' weight
    keeps_latent: bool = False  # whether a row may give way only to one in the same latent bins


def refine(pool: Pool, metric: Metric, wanted: Counts, goal: Goal, random: np.random.Generator, jobs: int) -> Mask:
    """The subset's rows, less the pinned ones. `wanted` is the reference's frequency vectors, as rows of the subset."""
    if goal.keeps_latent:
        cells = combinations(np.vstack([pool.stratum + 1, pool.latent]))
        pool = replace(pool, stratum=np.where(pool.stratum < 0, -1, cells))
    cloud = metric.cloud(pool.coordinates, pool.levels, pool.mass)
    scale = cloud.usual_distance()
    histograms = [*column_axes(pool, metric, wanted.columns, tuning.COLUMN_WEIGHT * scale), key_axes(pool, scale)]
    if goal.is_joint:
        hardness = disagreement(pool, cloud, metric, random, jobs) if metric.has_label else None
        rows = Rows(cloud, scale, metric.tails(pool.coordinates), hardness)
        shards = lay_out(pool, cloud, metric.farness(pool.coordinates), random)
        energies = list(in_threads(partial(_solve_alone, rows, histograms), shards, jobs, len(shards)))
        latent_weight = goal.latent_stress * tuning.LATENT_WEIGHT * scale / len(pool.latent)
        histograms.append(unordered_axes(pool.latent, wanted.latent, latent_weight))
    else:
        shards = lay_out(pool, Cloud.blank(len(pool)), np.ones(len(pool)), random)
        energies = [ShardEnergy.blank(shard.with_few_offers(random)) for shard in shards]
    _mend_in_turn(energies, histograms, pool.pinned, jobs)
    chosen = np.zeros(len(pool), bool)
    chosen[np.concatenate([shard.chosen for shard in shards])] = True
    return chosen


def _solve_alone(rows: Rows, histograms: list[Axes], shard: Shard) -> ShardEnergy:
    """Early sweeps accept small losses, which leads out of poor local optima (Dueck and Scheuer, 1990)."""
    energy = ShardEnergy.of(shard, rows)
    local = [axes.wanting(axes.count(shard.places, shard.mass), tuning.FIRST) for axes in histograms if tuning.FIRST]
    energy.lower(local, np.linspace(tuning.SLACK, 0, tuning.SWEEPS))
    return energy


def _mend_in_turn(energies: list[ShardEnergy], histograms: list[Axes], pinned: Mask, jobs: int) -> None:
    """Each shard makes up what it can of the counts that the whole subset lacks. Many shards go in waves."""
    chosen = np.concatenate([np.flatnonzero(pinned), *(energy.shard.chosen for energy in energies)])
    lacking = [axes.wanted - axes.count(chosen) for axes in histograms]
    for wave in np.array_split(np.arange(len(energies)), min(len(energies), tuning.WAVES)):
        mend = partial(_mend, histograms, [counts / len(wave) for counts in lacking])
        left = in_threads(mend, [energies[number] for number in wave], min(jobs, len(wave)))
        lacking = [sum(counts) for counts in zip(*left, strict=True)]


def _mend(histograms: list[Axes], lacking: list[Floats], energy: ShardEnergy) -> list[Floats]:
    """Gives what still lacks."""
    shard = energy.shard
    local = [axes.wanting(axes.count(shard.chosen) + more) for axes, more in zip(histograms, lacking, strict=True)]
    energy.lower(local, np.zeros(tuning.MENDING))
    return [axes.wanted - axes.count(shard.chosen) for axes in local]
