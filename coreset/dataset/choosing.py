"""The trials over every partition, then the winner refined."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial, reduce
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from coreset.dataset.parts import Part, metric_of
from coreset.dataset.passes import Passes
from coreset.dataset.planning import Brief, Plan, Seed
from coreset.divergence.counting import count_bins
from coreset.divergence.measures import Scorer
from coreset.model.reference import Counts, Reference
from coreset.options import Scoring
from coreset.runtime.parallel import job_count
from coreset.runtime.progress import advance
from coreset.search.axes import Wanted
from coreset.search.cells import spread_sample, thin, thinning_chance
from coreset.search.distance import Metric
from coreset.search.pool import Mask, Pool, join
from coreset.search.refining import balance, refine
from coreset.search.settling import settle
from coreset.search.shares import Floats, Ints

AS_DRAWN, REFINE, BALANCE, SPREAD = "as drawn", "refine", "balance", "spread"
_ROUND_VALUES = 10_000_000  # what the search holds at once
_POOL_FACTOR, _LEAST_POOL = 16, 16_384
_ROUND_ROWS = (40_000, 300_000)


@dataclass(frozen=True)
class Chosen:
    rows: Ints
    strata: Ints  # each row's
    counts: Counts


@dataclass(frozen=True)
class Outcome:
    chosen: Chosen
    wanted: Counts  # the reference's frequency vectors
    scorer: Scorer
    trial_scores: Floats
    refined: bool


def choose(
    passes: Passes[Part],
    plan: Plan,
    reference: Reference,
    wanted: Counts | None,
    scoring: Scoring,
    trials: int,
    way: str,
) -> Outcome:
    """`wanted` is None when weights or bent shares make the reference differ from the parent."""
    if plan.target:
        wanted = reference.count(plan.target.bins, plan.target.latent, plan.target.mass)
    trial = partial(_try, reference, trials, passes.inner_jobs, wanted is None)
    latent, weighted = reduce(_Tried.plus, passes.run("Trials", trial, plan.briefs))
    wanted = wanted or weighted
    assert wanted is not None
    scorer = Scorer(wanted.latent, scoring)
    scores = scorer(latent)
    job = _Job(reference, metric_of(reference.space, reference.bin_count), way, int(np.argmin(scores)), plan.size)
    chosen = _improve(passes, plan, job, _Whole(wanted, scorer, scores.min(), plan.target))
    if way == REFINE and scorer(chosen.counts.latent) > scores.min():
        way, chosen = AS_DRAWN, _improve(passes, plan, replace(job, way=AS_DRAWN), None)
    return Outcome(chosen, wanted, scorer, scores, way == REFINE)


class _Tried(NamedTuple):
    latent: NDArray[Any]  # every trial's counts
    weighted: Counts | None  # the reference's, if they are not known yet

    def plus(self, other: "_Tried") -> "_Tried":
        return _Tried(self.latent + other.latent, self.weighted and other.weighted and self.weighted + other.weighted)


def _try(reference: Reference, trials: int, jobs: int, weigh: bool, part: Part, brief: Brief) -> _Tried:
    pool, lottery = brief.stage(part)
    counts = lottery.count(pool.latent, reference.bin_count, trials, jobs)
    pinned = count_bins(pool.latent.take(brief.marks.pinned, 1), reference.bin_count)
    return _Tried(counts + pinned, reference.count(pool.bins, pool.latent, pool.mass) if weigh else None)


@dataclass(frozen=True)
class _Whole:
    """What a round can use when it holds the whole subset."""

    wanted: Counts
    scorer: Scorer
    bar: float
    target: Pool | None


@dataclass(frozen=True)
class _Job:
    reference: Reference
    metric: Metric
    way: str
    winner: int
    size: int

    @property
    def factor(self) -> float:
        """How many rows of the reference the search keeps for each row of the subset."""
        return max(_POOL_FACTOR, _LEAST_POOL / self.size)

    def gather(self, factor: float, jobs: int, part: Part, brief: Brief) -> Pool:
        """A partition's rows with the winner's marked, thinned to `factor` for each row of the subset."""
        pool, lottery = brief.stage(part)
        if self.way == SPREAD:
            cloud = self.metric.cloud(pool.coordinates, pool.bins)
            return replace(pool, drawn=spread_sample(cloud, pool.stratum, pool.chance, brief.random(1), jobs))
        pool = replace(pool, drawn=np.zeros(len(pool), bool))
        pool.drawn[lottery.draw(self.winner)] = True
        return pool if self.way == AS_DRAWN else self.thinned(pool, factor, brief.random(1), jobs)

    def thinned(self, pool: Pool, factor: float, random: np.random.Generator, jobs: int) -> Pool:
        chance = thinning_chance(pool, factor)
        if chance is None:
            return pool
        return thin(pool, self.metric.cloud(pool.coordinates, pool.bins), chance, random, jobs)

    def alone(self, jobs: int, part: Part, brief: Brief) -> Chosen:
        return self.finish(self.gather(self.factor, jobs, part, brief), brief.seed, jobs, None)

    def finish(self, pool: Pool, seed: Seed, jobs: int, whole: _Whole | None) -> Chosen:
        chosen = pool.drawn
        if self.way in (REFINE, BALANCE) and chosen.any():
            random = np.random.default_rng((*seed, 2))
            counts = whole.wanted if whole else self.reference.count(pool.bins, pool.latent, pool.mass)
            pool = self.thinned(pool, self.factor, random, jobs)
            if whole and whole.target:
                pool = join([replace(pool, mass=np.zeros(len(pool))), whole.target])
            chosen = self._search(pool, counts, random, jobs, whole)
        places = np.flatnonzero(chosen | pool.pinned)
        return Chosen(
            pool.rows[places],
            pool.stratum[places],
            self.reference.count(pool.bins.take(places, 1), pool.latent.take(places, 1)),
        )

    def _search(self, pool: Pool, counts: Counts, random: np.random.Generator, jobs: int, whole: _Whole | None) -> Mask:
        scale = (pool.drawn.sum() + pool.pinned.sum()) / (counts.rows or 1)
        wanted = Wanted(counts.latent * scale, counts.columns * scale, whole is not None)
        if self.way == BALANCE:
            return balance(pool, self.metric, wanted, random)
        chosen = refine(pool, self.metric, wanted, random, jobs)
        return settle(pool, chosen, whole.scorer, whole.bar, random) if whole else chosen


def _improve(passes: Passes[Part], plan: Plan, job: _Job, whole: _Whole | None) -> Chosen:
    """Partitions are thinned, and as many as the search can hold are refined together, in a round."""
    space, rows = job.reference.space, passes.table.row_count
    width = space.dimensions + len(space.axes) // 2
    room = float(np.clip(_ROUND_VALUES // max(1, width), *_ROUND_ROWS))
    pooled = min(rows, job.factor * job.size)
    if job.way in (AS_DRAWN, SPREAD) or (pooled > room and pooled / len(plan.briefs) > room / 2):
        return collect(passes.run("Refining", partial(job.alone, passes.inner_jobs), plan.briefs))
    factor = job.factor if len(plan.briefs) == 1 else max(job.factor, room / 2 / job.size)
    pools = passes.run("Thinning", partial(job.gather, factor, passes.inner_jobs), plan.briefs)
    rounds, jobs = int(np.ceil(pooled / room)), job_count(passes.resources.jobs)

    def finished() -> Iterator[Chosen]:
        for own in np.array_split(np.arange(len(plan.briefs)), rounds):
            pool = join([next(pools) for _ in own])
            if rounds == 1:
                advance("Refining")
            yield job.finish(pool, plan.briefs[own[0]].seed, jobs, whole if rounds == 1 else None)
        next(pools, None)  # so that the pass ends

    return collect(finished())


def collect(found: Iterator[Chosen]) -> Chosen:
    """A bytearray grows in place, where joining a list of arrays would hold a large subset twice."""
    rows, strata, counts = bytearray(), bytearray(), None
    for chosen in found:
        rows += chosen.rows.astype(np.int64, copy=False).tobytes()
        strata += chosen.strata.astype(np.uint16).tobytes()
        counts = counts + chosen.counts if counts else chosen.counts
    assert counts is not None
    return Chosen(np.frombuffer(rows, np.int64), np.frombuffer(strata, np.uint16), counts)
