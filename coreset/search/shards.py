"""A pool in shards that are small enough to search, each with its candidates and its slots."""

from dataclasses import dataclass, replace

import numpy as np

from coreset.search import tuning
from coreset.search.cutting import cut
from coreset.search.distance import Cloud
from coreset.search.pool import Pool
from coreset.search.shares import Floats, Ints, compact, order_by, round_fairly, run_starts, share_out, stable_order
from coreset.search.swaps import Slots


@dataclass(frozen=True)
class Shard:
    places: Ints  # in the pool: the candidates stratum by stratum, then the rows that are only reference
    mass: Floats  # for each of those, with the pinned rows taken off; it adds up to the number of slots
    stands_for: Floats  # for each candidate, the slots that it stands for
    slots: Slots
    peers: int  # the subset's rows that are matched together with its own: its stratum's, if that has several shards

    @property
    def candidates(self) -> Ints:
        return self.places[: len(self.stands_for)]

    @property
    def chosen(self) -> Ints:
        return self.places[self.slots.chosen]

    def with_few_offers(self, random: np.random.Generator) -> "Shard":
        """Each slot sees a few random candidates. The best of many would bring near twins into a part together."""
        chosen, firsts, stops = self.slots
        firsts = random.integers(firsts, np.maximum(firsts + 1, stops - tuning.BALANCING_OFFERS + 1))
        return replace(self, slots=Slots(chosen, firsts, np.minimum(stops, firsts + tuning.BALANCING_OFFERS)))


def _number_shards(pool: Pool, cloud: Cloud, random: np.random.Generator) -> Ints:
    """Each row's shard. A large stratum is cut up by itself, and small ones share a shard, each of them whole."""
    if (pool.stratum < 0).any():  # a target's rows are in no stratum, and must lie with the candidates near them
        return cut(cloud, pool.chance, tuning.SHARD_ROWS, random)
    quotas = np.bincount(pool.stratum, pool.drawn)
    is_large = quotas >= tuning.LEAST_ALONE
    small_rows = np.cumsum(np.where(is_large, 0, quotas))
    shard = ((small_rows - 1) // tuning.SHARD_ROWS).clip(0).astype(np.int64)[pool.stratum]
    order = stable_order(pool.stratum)
    bounds = np.searchsorted(pool.stratum[order], np.arange(len(quotas) + 1))
    taken = int(shard.max()) + 1
    for stratum in np.flatnonzero(is_large):
        rows = order[bounds[stratum] : bounds[stratum + 1]]
        pieces = cut(cloud.take(rows), pool.chance[rows], tuning.SHARD_ROWS, random)
        shard[rows] = taken + pieces
        taken += int(pieces.max()) + 1
    return shard


def lay_out(pool: Pool, cloud: Cloud, appeal: Floats, random: np.random.Generator) -> list[Shard]:
    """A cell is one stratum's free rows in one shard. Rows are offered as candidates in proportion to `appeal`."""
    shard, free = _number_shards(pool, cloud, random), np.flatnonzero(pool.chance)
    cell = compact(pool.stratum[free] * (shard.max() + 1) + shard[free])[1]
    order = order_by(cell, random.random(len(free)))
    free, cell = free[order], cell[order]
    quotas = _cell_quotas(pool, shard, free, cell, random)
    candidates_a_slot = int(tuning.CANDIDATES * max(1, tuning.LEAST_SIZE / quotas.sum()))
    offered = np.minimum(np.bincount(cell), quotas * candidates_a_slot)
    offer = share_out(pool.chance[free] * appeal[free], cell, offered, most=1)
    is_offered = round_fairly(offer, cell, random) > 0
    stands_for = np.zeros(len(pool))
    stands_for[free] = is_offered * pool.chance[free] / np.maximum(offer, 1e-300)
    is_candidate = (is_offered | pool.drawn[free]) & (quotas[cell] > 0)

    cell_of = np.full(len(pool), len(quotas))  # the rows that are only reference come after every cell
    cell_of[free[is_candidate]] = cell[is_candidate]
    shards, drawn = [], np.bincount(pool.stratum[pool.drawn])
    for places in _by_shard(pool, shard, cell_of, len(quotas), random):
        cells = cell_of[places]
        if len(cells := cells[cells < len(quotas)]):
            slots = _first_slots(cells, quotas)
            mass = _adding_up(pool.mass[places] - pool.pinned[places], len(slots.chosen))
            candidates = _adding_up(stands_for[places[: len(cells)]], len(slots.chosen))
            shards.append(
                Shard(places, mass, candidates, slots, max(len(slots.chosen), drawn[pool.stratum[places[0]]]))
            )
    return shards


def _cell_quotas(pool: Pool, shard: Ints, free: Ints, cell: Ints, random: np.random.Generator) -> Ints:
    """Each stratum's rows go to the shards as their chances say, less where pinned rows have already served."""
    need = np.maximum(np.bincount(shard, pool.mass - pool.pinned), 0) / np.maximum(
        np.bincount(shard, pool.chance), 1e-9
    )
    members = free[run_starts(cell)]
    wanted = np.bincount(cell, pool.chance[free]) * need[shard[members]]
    totals = np.bincount(pool.stratum[pool.drawn], minlength=pool.stratum.max() + 1)
    shares = share_out(wanted, pool.stratum[members], totals, most=np.bincount(cell))
    return round_fairly(shares, pool.stratum[members], random)


def _by_shard(pool: Pool, shard: Ints, cell_of: Ints, cells: int, random: np.random.Generator) -> list[Ints]:
    """Each shard's places, cell by cell. In a cell the drawn rows come first, and the seed orders the rest."""
    places = np.flatnonzero((cell_of < cells) | (pool.mass != pool.pinned))
    places = places[order_by(2 * cell_of[places] + ~pool.drawn[places], random.random(len(places)))]
    places = places[stable_order(shard[places])]
    return np.split(places, run_starts(shard[places])[1:])


def _first_slots(cells: Ints, quotas: Ints) -> Slots:
    """Each cell's slots start with its first candidates."""
    firsts = run_starts(cells)
    stops = np.append(firsts[1:], len(cells))
    counts = quotas[cells[firsts]]
    chosen = np.arange(counts.sum()) + np.repeat(firsts - (np.cumsum(counts) - counts), counts)
    return Slots(chosen, np.repeat(firsts, counts), np.repeat(stops, counts))


def _adding_up(mass: Floats, total: int) -> Floats:
    """The energy is a distance only between two things of equal mass."""
    positive = np.maximum(mass, 0) if mass.max() > 0 else np.ones(len(mass))
    return mass + positive * ((total - mass.sum()) / positive.sum())
