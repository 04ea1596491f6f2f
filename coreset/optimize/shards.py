"""A pool in shards that are small enough to search, each with its candidates and its slots."""

from dataclasses import dataclass

import numpy as np

from coreset.arrays import BoolArray, Float64Array, IntArray, factorize, run_starts, shuffled_argsort, stable_argsort
from coreset.optimize import tuning
from coreset.optimize.allocation import allocate_proportionally, systematic_round
from coreset.optimize.clustering import cut
from coreset.optimize.distance import PointCloud
from coreset.optimize.pool import FAR, CandidatePool
from coreset.optimize.swaps import Slots


@dataclass(frozen=True)
class Shard:
    places: IntArray  # in the pool: the candidates stratum by stratum, then the rows that are only reference
    mass: Float64Array  # for each of those, with the pinned rows taken off; it adds up to the number of slots
    stands_for: Float64Array  # for each candidate, the slots that it stands for
    slots: Slots
    peers: int  # the subset's rows that are matched together with its own: its stratum's, if that has several shards

    @property
    def candidates(self) -> IntArray:
        return self.places[: len(self.stands_for)]

    @property
    def chosen(self) -> IntArray:
        return self.places[self.slots.chosen]


def _cut_up(cloud: PointCloud, chance: Float64Array, is_far: BoolArray, random: np.random.Generator) -> IntArray:
    """Far rows stay together. Spread over the shards, each would be owed a fraction of one, and round it by itself."""
    if chance.sum() <= tuning.SHARD_ROWS or not 1 <= chance[is_far].sum() <= chance.sum() / 2:
        return cut(cloud, chance, tuning.SHARD_ROWS, random)
    piece, taken = np.empty(len(chance), np.int64), 0
    for rows in (np.flatnonzero(is_far), np.flatnonzero(~is_far)):
        piece[rows] = taken + cut(cloud.take(rows), chance[rows], tuning.SHARD_ROWS, random)
        taken = piece[rows].max() + 1
    return piece


def _number_shards(pool: CandidatePool, cloud: PointCloud, is_far: BoolArray, random: np.random.Generator) -> IntArray:
    """Each row's shard. A large stratum is cut up by itself, and small ones share a shard, each of them whole."""
    if (pool.stratum < 0).any():  # a target's rows are in no stratum, and must lie with the candidates near them
        return cut(cloud, pool.probability, tuning.SHARD_ROWS, random)
    quotas = np.bincount(pool.stratum, pool.selected)
    is_large = quotas >= tuning.LEAST_ALONE
    small_rows = np.cumsum(np.where(is_large, 0, quotas))
    shard = ((small_rows - 1) // tuning.SHARD_ROWS).clip(0).astype(np.int64)[pool.stratum]
    order = stable_argsort(pool.stratum)
    bounds = np.searchsorted(pool.stratum[order], np.arange(len(quotas) + 1))
    taken = int(shard.max()) + 1
    for stratum in np.flatnonzero(is_large):
        rows = order[bounds[stratum] : bounds[stratum + 1]]
        pieces = _cut_up(cloud.take(rows), pool.probability[rows], is_far[rows], random)
        shard[rows] = taken + pieces
        taken += int(pieces.max()) + 1
    return shard


@dataclass(frozen=True)
class Cells:
    """A cell is one stratum's free rows in one shard."""

    places: IntArray  # of the free rows, cell by cell and in random order within each
    cell: IntArray  # for each of those
    quotas: IntArray  # for each cell


def lay_out(pool: CandidatePool, cloud: PointCloud, farness: Float64Array, random: np.random.Generator) -> list[Shard]:
    """Rows are offered as candidates in proportion to their chance and their `farness`, so that tails have a choice."""
    shard = _number_shards(pool, cloud, farness > FAR, random)
    cells = _find_cells(pool, shard, random)
    stands_for = _offer(pool, cells, farness, random)
    is_candidate = ((stands_for > 0) | pool.selected)[cells.places] & (cells.quotas[cells.cell] > 0)
    no_cell = len(cells.quotas)  # that of the rows that are only reference
    cell_of = np.full(len(pool), no_cell)
    cell_of[cells.places[is_candidate]] = cells.cell[is_candidate]
    stratum_rows = np.bincount(pool.stratum[pool.selected])
    shards = []
    for places in _by_shard(pool, shard, cell_of, no_cell, random):
        candidates = places[cell_of[places] < no_cell]
        if len(candidates):
            slots = _first_slots(cell_of[candidates], cells.quotas)
            size = len(slots.chosen)
            mass = _adding_up(pool.mass[places] - pool.kept[places], size)
            peers = max(size, stratum_rows[pool.stratum[candidates[0]]])
            shards.append(Shard(places, mass, _adding_up(stands_for[candidates], size), slots, peers))
    return shards


def _find_cells(pool: CandidatePool, shard: IntArray, random: np.random.Generator) -> Cells:
    """Each stratum's rows go to the shards as their chances say, less where pinned rows have already served."""
    places = np.flatnonzero(pool.probability)
    cell = factorize(pool.stratum[places] * (shard.max() + 1) + shard[places])[1]
    order = shuffled_argsort(cell, random)
    places, cell = places[order], cell[order]
    members = places[run_starts(cell)]
    unserved = np.maximum(np.bincount(shard, pool.mass - pool.kept), 0)
    need = unserved / np.maximum(np.bincount(shard, pool.probability), 1e-9)
    wanted = np.bincount(cell, pool.probability[places]) * need[shard[members]]
    totals = np.bincount(pool.stratum[pool.selected], minlength=pool.stratum.max() + 1)
    shares = allocate_proportionally(wanted, pool.stratum[members], totals, most=np.bincount(cell))
    return Cells(places, cell, systematic_round(shares, pool.stratum[members], random))


def _offer(pool: CandidatePool, cells: Cells, farness: Float64Array, random: np.random.Generator) -> Float64Array:
    """A fair sample of each cell. Gives for each row the slots that it stands for, or 0 if it is not in it."""
    candidates_a_slot = int(tuning.CANDIDATES * tuning.effort(cells.quotas.sum()))
    counts = np.minimum(np.bincount(cells.cell), cells.quotas * candidates_a_slot)
    chance = pool.probability[cells.places]
    offer = allocate_proportionally(chance * farness[cells.places], cells.cell, counts, most=1)
    stands_for = np.zeros(len(pool))
    stands_for[cells.places] = systematic_round(offer, cells.cell, random) * chance / np.maximum(offer, 1e-300)
    return stands_for


def _by_shard(
    pool: CandidatePool, shard: IntArray, cell_of: IntArray, no_cell: int, random: np.random.Generator
) -> list[IntArray]:
    """Each shard's places, cell by cell. In a cell the drawn rows come first, and the seed orders the rest."""
    places = np.flatnonzero((cell_of < no_cell) | (pool.mass != pool.kept))
    places = places[shuffled_argsort(2 * cell_of[places] + ~pool.selected[places], random)]
    places = places[stable_argsort(shard[places])]
    return np.split(places, run_starts(shard[places])[1:])


def _first_slots(cells: IntArray, quotas: IntArray) -> Slots:
    """Each cell's slots start with its first candidates."""
    firsts = run_starts(cells)
    stops = np.append(firsts[1:], len(cells))
    counts = quotas[cells[firsts]]
    chosen = np.arange(counts.sum()) + np.repeat(firsts - (np.cumsum(counts) - counts), counts)
    return Slots(chosen, np.repeat(firsts, counts), np.repeat(stops, counts))


def _adding_up(mass: Float64Array, total: int) -> Float64Array:
    """The energy is a distance only between two things of equal mass."""
    positive = np.maximum(mass, 0) if mass.max() > 0 else np.ones(len(mass))
    return mass + positive * ((total - mass.sum()) / positive.sum())
