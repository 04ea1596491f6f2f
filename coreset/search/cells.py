"""Sampling with exact chances, spread evenly over the space: one row from each compact cell."""

from dataclasses import replace

import numpy as np

from coreset.search.distance import Cloud
from coreset.search.pool import Mask, Pool
from coreset.search.shards import cut
from coreset.search.shares import Floats, Ints, order_by, round_fairly

_WORTH_THINNING = 0.7
_THINNING_CELL = 4
_ROUGH_FACTOR = 300  # plain random thinning, down to so many rows for each of the subset's, adds 0.003 to the energy
_RARELY = 1e-9


def spread_sample(
    cloud: Cloud, stratum: Ints, chance: Floats, random: np.random.Generator, jobs: int = 1, cell: float = 1
) -> Mask:
    """Each row is taken with exactly its chance, so any mean over the sample is unbiased."""
    piece = cut(cloud, chance, cell, random, jobs)
    order = order_by(stratum * (piece.max(initial=0) + 1) + piece, random.random(len(piece)))
    taken = np.empty(len(chance), bool)
    taken[order] = round_fairly(chance[order], stratum[order], random)
    return taken


def thinning_chance(pool: Pool, factor: float) -> Floats | None:
    """The chance that leaves `factor` rows for each row of the subset, or None if that is most of them."""
    chance = np.minimum(1, factor * np.maximum(pool.mass, pool.chance))
    return chance if chance.sum() < _WORTH_THINNING * len(pool) else None


def thin(pool: Pool, cloud: Cloud, chance: Floats, random: np.random.Generator, jobs: int) -> Pool:
    """Fewer rows that stand for the same reference. The pinned rows and the best trial's come along, weightless."""
    rough = np.minimum(1, _ROUGH_FACTOR * np.maximum(pool.mass, pool.chance))
    if rough.mean() < _WORTH_THINNING / 2:
        taken = random.random(len(pool)) < (rough := np.maximum(rough, chance))
        some = np.flatnonzero(taken)
        taken[some] = spread_sample(
            cloud.take(some), pool.stratum[some], chance[some] / rough[some], random, jobs, _THINNING_CELL
        )
    else:
        taken = spread_sample(cloud, pool.stratum, chance, random, jobs, _THINNING_CELL)
    places = np.flatnonzero(taken | pool.pinned | pool.drawn)
    kept, scale = pool.take(places), taken[places] / np.maximum(chance[places], 1e-300)
    return replace(kept, mass=kept.mass * scale, chance=np.maximum(kept.chance * scale, kept.drawn * _RARELY))
