"""Improve the drawn rows by swaps: shard after shard. Each makes up for the counts that the earlier ones missed."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from itertools import islice

import numpy as np

from coreset.model.reference import Counts
from coreset.runtime.parallel import in_threads
from coreset.search import tuning
from coreset.search.axes import Axes, column_axes, key_axes, latent_axes
from coreset.search.distance import Cloud
from coreset.search.metric import Metric
from coreset.search.pool import Mask, Pool
from coreset.search.quotas import combinations
from coreset.search.shard_energy import Rows, ShardEnergy
from coreset.search.shards import Shard, lay_out
from coreset.search.shares import Floats, Ints
from coreset.search.traits import disagreement

_MENDING_STRESS = 5
Aim = Callable[[Shard], tuple[Ints, Floats]]  # the places and the mass of the rows whose counts a shard is to reach


@dataclass(frozen=True)
class Goal:
    """What a refinement matches beside the columns' histograms and totals."""

    is_joint: bool = True  # whole rows, hard rows and the latent axes
    latent_stress: float = 1.0  # a factor for the latent axes' weight
    keeps_latent: float = 0  # latent bins that are owed fewer rows keep the counts that were drawn


@dataclass(frozen=True)
class Tour:
    """Visits the shards in turn, and hands on what the whole subset lacks. Many shards go in waves, side by side."""

    histograms: list[Axes]
    pinned: Mask
    jobs: int

    def mend(self, energies: list[ShardEnergy]) -> None:
        """Each shard keeps the counts that it has, and swaps only for those that the whole lacks."""
        shards = [energy.shard for energy in energies]
        self.visit(
            shards, iter(energies), lambda shard: (shard.chosen, np.ones(len(shard.chosen))), np.zeros(tuning.SWEEPS)
        )

    def visit(
        self, shards: list[Shard], energies: Iterator[ShardEnergy], aim: Aim, slacks: Floats
    ) -> list[ShardEnergy]:
        pinned = np.flatnonzero(self.pinned), np.ones(self.pinned.sum())
        places, mass = map(np.concatenate, zip(pinned, *map(aim, shards), strict=True))
        lacking = [axes.wanted - axes.count(places, mass) for axes in self.histograms]
        visited: list[ShardEnergy] = []
        for numbers in np.array_split(np.arange(len(shards)), min(len(shards), tuning.WAVES)):
            wave = list(islice(energies, len(numbers)))
            lower = partial(self._lower, aim, [counts / len(wave) for counts in lacking], slacks)
            left = in_threads(lower, wave, min(self.jobs, len(wave)))
            lacking = [np.sum(counts, 0) for counts in zip(*left, strict=True)]
            visited += wave
        return visited

    def _lower(self, aim: Aim, lacking: list[Floats], slacks: Floats, energy: ShardEnergy) -> list[Floats]:
        """Gives what still lacks."""
        places, mass = aim(energy.shard)
        pairs = zip(self.histograms, lacking, strict=True)
        local = [replace(axes, wanted=axes.count(places, mass) + more) for axes, more in pairs]
        energy.lower(local, slacks)
        return [axes.wanted - axes.count(energy.shard.chosen) for axes in local]


def refine(pool: Pool, metric: Metric, wanted: Counts, goal: Goal, random: np.random.Generator, jobs: int) -> Mask:
    """The subset's rows, less the pinned ones. `wanted` is the reference's frequency vectors, as rows of the subset."""
    if goal.keeps_latent:
        is_kept = np.take_along_axis(wanted.latent, pool.latent, 1) < goal.keeps_latent
        cells = combinations(np.vstack([pool.stratum + 1, is_kept * (pool.latent + 1)]))
        pool = replace(pool, stratum=np.where(pool.stratum < 0, -1, cells))
    cloud = metric.cloud(pool.coordinates, pool.levels, pool.mass)
    scale = cloud.usual_distance()
    histograms = [*column_axes(pool, metric, wanted.columns, tuning.COLUMN_WEIGHT * scale), key_axes(pool, scale)]
    if goal.is_joint:
        histograms.append(latent_axes(pool, wanted.latent, goal.latent_stress * tuning.LATENT_WEIGHT))
        hardness = disagreement(pool, cloud, metric, random, jobs) if metric.has_label else None
        rows = Rows(cloud, scale, metric.tails(pool.coordinates), hardness)
        shards = lay_out(pool, cloud, metric.farness(pool.coordinates), random)
        _match(shards, rows, Tour(histograms, pool.pinned, jobs))
    else:
        shards = lay_out(pool, Cloud.blank(len(pool)), np.ones(len(pool)), random)
        Tour(histograms, pool.pinned, jobs).mend([ShardEnergy.blank(shard.with_few_offers(random)) for shard in shards])
    chosen = np.zeros(len(pool), bool)
    chosen[np.concatenate([shard.chosen for shard in shards])] = True
    return chosen


def _match(shards: list[Shard], rows: Rows, tour: Tour) -> None:
    """Other threads survey the shards that are to come, while this one swaps."""
    energies = in_threads(partial(ShardEnergy.of, rows=rows), shards, tour.jobs, spare=1)
    # Early sweeps accept small losses, which leads out of poor local optima (Dueck and Scheuer, 1990).
    slacks = np.linspace(tuning.SLACK, 0, tuning.SWEEPS)
    visited = tour.visit(shards, energies, lambda shard: (shard.places, shard.mass), slacks)
    if shards[0].peers < sum(
        len(shard.chosen) for shard in shards
    ):  # a stratum cannot make up for bins that it does not reach
        *columns, latent = tour.histograms
        replace(tour, histograms=[*columns, latent.times(_MENDING_STRESS)]).mend(visited)
