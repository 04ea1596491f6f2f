"""Sampling with exact chances, spread evenly over the space: one row from each compact cell."""

from dataclasses import replace

import numpy as np

from coreset.arrays import Float64Array, IntArray, shuffled_argsort
from coreset.optimize import tuning
from coreset.optimize.cutting import cut
from coreset.optimize.metric import Metric
from coreset.optimize.pool import CandidatePool
from coreset.optimize.shares import systematic_round

_WORTH_THINNING = 0.7  # a step that would keep more of the rows costs more time than it saves
_RARELY = 1e-9


def spread_sample(
    pool: CandidatePool, metric: Metric, chance: Float64Array, random: np.random.Generator, jobs: int, cell: float = 1
) -> IntArray:
    """The places of the rows drawn, cell by cell. Each row has exactly its chance, so weighted means are unbiased."""
    piece = cut(metric.cloud(pool.coordinates, pool.levels, chance), chance, cell, random, jobs)
    return _across_pieces(pool, piece, chance, random)


def graded_sample(
    pool: CandidatePool,
    metric: Metric,
    chance: Float64Array,
    grade: Float64Array,
    random: np.random.Generator,
    jobs: int,
) -> IntArray:
    """Like `spread_sample`, with cells that follow `grade`. The other columns only part the rows that tie on it."""
    nearby = cut(metric.cloud(pool.coordinates, pool.levels, chance), chance, 1, random, jobs)
    order = np.lexsort((random.random(len(grade)), nearby, grade, pool.stratum))
    piece = np.empty(len(order), np.int64)
    piece[order] = np.cumsum(chance[order]) - chance[order] / 2
    return _across_pieces(pool, piece, chance, random)


def _across_pieces(pool: CandidatePool, piece: IntArray, chance: Float64Array, random: np.random.Generator) -> IntArray:
    order = shuffled_argsort(pool.stratum * (piece.max(initial=0) + 1) + piece, random)
    return order[systematic_round(chance[order], pool.stratum[order], random) > 0]


def thin(pool: CandidatePool, metric: Metric, factor: float, random: np.random.Generator, jobs: int) -> CandidatePool:
    """About `factor` rows for each of the subset's, which stand for the same reference. The tails keep more."""
    if factor * pool.chance.sum() > _WORTH_THINNING * len(pool):
        return pool
    claim = np.maximum(pool.mass, pool.chance) * metric.farness(pool.coordinates)
    chance = np.minimum(1, factor * claim)
    rough = np.minimum(1, max(factor, tuning.ROUGH_FACTOR) * claim)
    if rough.mean() < _WORTH_THINNING / 2:
        some = np.flatnonzero(random.random(len(pool)) < rough)
        taken = some[
            spread_sample(pool.take(some), metric, chance[some] / rough[some], random, jobs, tuning.THINNING_CELL)
        ]
    else:
        taken = spread_sample(pool, metric, chance, random, jobs, tuning.THINNING_CELL)
    return _standing_for_all(pool, taken, chance[taken])


def _standing_for_all(pool: CandidatePool, taken: IntArray, chance: Float64Array) -> CandidatePool:
    """The pinned and the drawn rows come along, and stand for nothing unless they were taken too."""
    scale = np.zeros(len(pool))
    scale[taken] = 1 / chance
    places = np.flatnonzero((scale > 0) | pool.pinned | pool.drawn)
    kept, scale = pool.take(places), scale[places]
    return replace(kept, mass=kept.mass * scale, chance=np.maximum(kept.chance * scale, kept.drawn * _RARELY))
