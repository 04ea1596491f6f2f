"""Improve the drawn rows by swaps, shard after shard. Each makes up for the counts that the earlier ones missed."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial, reduce
from itertools import islice

import numpy as np

from coreset.model.reference import Counts
from coreset.runtime.parallel import in_threads
from coreset.search import tuning
from coreset.search.axes import Axes, column_axes, key_axes, terms_of, trait_axis, unordered_axes
from coreset.search.distance import Cloud, Singles
from coreset.search.metric import Metric
from coreset.search.pool import Mask, Pool
from coreset.search.quotas import combinations
from coreset.search.shards import Shard, lay_out
from coreset.search.shares import Floats
from coreset.search.survey import survey
from coreset.search.swaps import Terms, descend
from coreset.search.traits import disagreement, isolation

_MOST_TAIL = 32  # the root of a shard's sum of squared tails; more would drown the other terms in rounding


@dataclass(frozen=True)
class Goal:
    """What a refinement matches beside the columns' histograms and totals."""

    is_joint: bool = True  # whole rows, hard rows and the latent axes
    latent_stress: float = 1.0  # a factor for the latent axes' weight
    keeps_latent: bool = False  # whether a row may give way only to one in the same latent bins


@dataclass(frozen=True)
class Surveyed:
    """A shard, with those terms of its energy that do not depend on the other shards."""

    shard: Shard
    cloud: Cloud  # of the candidates
    tails: Singles
    traits: list[Axes]
    field: Floats  # for each candidate, the sum of its Euclidean and tail terms to the reference
    slacks: Floats  # for each sweep, the loss that a swap may bring

    def improve(self, histograms: list[Axes], lacking: list[Floats]) -> list[Floats]:
        """Swap the chosen rows toward the shard's own counts plus those `lacking`, and give what then still lacks."""
        shard = self.shard
        local = [
            replace(axes, bins=axes.bins.take(shard.candidates, 1), wanted=axes.count(shard.places, shard.mass) + more)
            for axes, more in zip(histograms, lacking, strict=True)
        ]
        levels, caps, field = terms_of([*local, *self.traits])
        descend(Terms.of(self.cloud, levels, caps, self.tails), self.field + field, shard.slots, self.slacks)
        return [axes.wanted - axes.count(shard.slots.chosen) for axes in local]


def refine(pool: Pool, metric: Metric, wanted: Counts, goal: Goal, random: np.random.Generator, jobs: int) -> Mask:
    """The subset's rows, less the pinned ones. `wanted` is the reference's frequency vectors, as rows of the subset."""
    if goal.keeps_latent:
        cells = combinations(np.vstack([pool.stratum + 1, pool.latent]))
        pool = replace(pool, stratum=np.where(pool.stratum < 0, -1, cells))
    cloud = metric.cloud(pool.coordinates, pool.levels, pool.mass)
    scale = cloud.usual_distance()
    histograms = [*column_axes(pool, metric, wanted.columns, tuning.COLUMN_WEIGHT * scale), key_axes(pool, scale)]
    if not goal.is_joint:
        shards = [
            shard.for_balancing(random) for shard in lay_out(pool, Cloud.blank(len(pool)), np.ones(len(pool)), random)
        ]
        return _improve_in_turn(pool, shards, map(_unsurveyed, shards), histograms, jobs)

    latent_weight = goal.latent_stress * tuning.LATENT_WEIGHT * scale / len(pool.latent)
    histograms.append(unordered_axes(pool.latent, wanted.latent, latent_weight))
    hardness = disagreement(pool, cloud, metric, random, jobs) if metric.has_label else None
    shards = lay_out(pool, cloud, metric.farness(pool.coordinates), random)
    surveyed = in_threads(partial(_survey, cloud, metric.tails(pool.coordinates), hardness, scale), shards, jobs, 1)
    return _improve_in_turn(pool, shards, surveyed, histograms, jobs)


def _improve_in_turn(
    pool: Pool, shards: list[Shard], surveyed: Iterator[Surveyed], histograms: list[Axes], jobs: int
) -> Mask:
    """Many shards go in waves. Those of one wave work side by side, and share what the waves before them left."""
    lacking = _lacking(histograms, shards, pool.pinned)
    for wave in np.array_split(np.arange(len(shards)), min(len(shards), tuning.WAVES)):
        improve = partial(Surveyed.improve, histograms=histograms, lacking=[counts / len(wave) for counts in lacking])
        left = in_threads(improve, islice(surveyed, len(wave)), min(jobs, len(wave)))
        lacking = reduce(lambda total, more: list(map(np.add, total, more)), left)
    chosen = np.zeros(len(pool), bool)
    chosen[np.concatenate([shard.chosen for shard in shards])] = True
    return chosen


def _lacking(histograms: list[Axes], shards: list[Shard], pinned: Mask) -> list[Floats]:
    """What the subset would lack if each shard matched its own rows: thinning and whole quotas leave some."""
    places = np.concatenate([np.flatnonzero(pinned), *(shard.places for shard in shards)])
    mass = np.concatenate([np.ones(pinned.sum()), *(shard.mass for shard in shards)])
    return [axes.wanted - axes.count(places, mass) for axes in histograms]


def _unsurveyed(shard: Shard) -> Surveyed:
    nothing = np.empty((0, len(shard.candidates)), np.float32)
    return Surveyed(shard, Cloud.blank(len(shard.candidates)), nothing, [], nothing.sum(0), np.zeros(tuning.SWEEPS))


def _survey(cloud: Cloud, tails: Singles, hardness: Singles | None, scale: float, shard: Shard) -> Surveyed:
    cloud, count = cloud.take(shard.places), len(shard.candidates)
    tails, field = _tail_terms(tails.take(shard.places, 1), shard)
    found = survey(cloud, shard.mass, count)
    spacing = float(np.minimum(found.apart[:, 0], scale).mean())
    traits = [trait_axis(isolation(found), shard.stands_for, tuning.ISOLATION_WEIGHT * spacing)]
    if hardness is not None:
        traits.append(trait_axis(hardness[shard.candidates], shard.stands_for, tuning.DISAGREEMENT_WEIGHT * scale))
    # Early sweeps accept small losses, which leads out of poor local optima (Dueck and Scheuer, 1990).
    slacks = spacing * np.linspace(tuning.SLACK, 0, tuning.SWEEPS)
    return Surveyed(shard, cloud.first(count), tails, traits, field + found.field, slacks)


def _tail_terms(tails: Singles, shard: Shard) -> tuple[Singles, Floats]:
    """The candidates' tails, and for each the sum of its squared gaps to the reference's, less a constant."""
    tails = tails[tails.any(1)]
    tails = (
        tails / np.maximum(1, np.sqrt(tails**2 @ np.abs(shard.mass)) / _MOST_TAIL)[:, None] * tuning.TAIL_WEIGHT**0.5
    )
    totals = tails @ shard.mass
    tails = tails[:, : len(shard.candidates)]
    return tails.astype(np.float32), shard.mass.sum() * (tails**2).sum(0) - 2 * totals @ tails
