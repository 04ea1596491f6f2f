"""One look at every pair of a shard's rows: each candidate's distance to the reference, and its neighbours."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from coreset.runtime.kernel import kernel
from coreset.search.distance import LANE, Cloud, Lanes, Singles, aligned, distances
from coreset.search.shares import Floats

Packed = NDArray[np.int32]  # a distance's bits, which sort as it does, with a row's place in the lowest of them

_HANDS = 16  # the rows are dealt into so many hands, and the nearest of each is a neighbour
_TILE = 1_024  # reference rows at a time, so that they stay in the processor's cache
_NOBODY = np.int32(0x7F000000)


class Survey(NamedTuple):
    field: Singles  # for each candidate, the sum of its distances to the reference's mass
    neighbours: NDArray[np.int32]  # (candidates, neighbours): their places, the nearest first
    apart: Singles  # and their distances


def survey(cloud: Cloud, mass: Floats, candidates: int) -> Survey:
    """The candidates are the cloud's first rows."""
    lanes = cloud.lanes()
    masses, field, buffer = aligned((3, len(lanes.scratch)), np.float32)
    masses[: len(mass)] = mass
    place_bits = np.int32((1 << len(masses).bit_length()) - 1)
    absent = np.where(np.arange(len(masses)) < len(mass), np.arange(len(masses)), _NOBODY).astype(np.int32)
    nearest = np.full((_HANDS, len(masses)), _NOBODY)
    _survey(lanes, masses, absent, place_bits, candidates, field, nearest, buffer)
    found = np.sort(np.ascontiguousarray(nearest[:, :candidates].T))[:, : max(1, min(_HANDS, len(mass) - _HANDS))]
    found[found >= _NOBODY] = 0  # a lone row has no neighbour
    return Survey(field[:candidates], found & place_bits, (found & ~place_bits).view(np.float32))


@kernel
def _survey(
    lanes: Lanes, mass: Singles, places: Packed, place_bits: np.int32, candidates: int,
    field: Singles, nearest: Packed, buffer: Singles,
) -> None:  # fmt: skip
    """A pair of candidates is measured once, for both."""
    bits, least = buffer.view(np.int32), np.empty(LANE, np.int32)
    distance_bits = np.int32(~place_bits)
    for tile in range(0, len(mass), _TILE):
        stop = min(tile + _TILE, len(mass))
        for query in range(min(candidates, stop)):
            lane = query - query % LANE
            start = max(tile, lane)
            out, masses, own_places = buffer[: stop - start], mass[start:], places[start:]
            distances(lanes, query, start, out)
            total = np.float32(0)
            for i in range(len(out)):
                total += masses[i] * out[i]
            field[query] += total
            later = max(tile, lane + LANE)
            fields, outs, own_mass = field[later:], buffer[later - start :], mass[query]
            for i in range(min(stop, candidates) - later):
                fields[i] += own_mass * outs[i]
            nearests, out_bits = nearest[query % _HANDS, later:], bits[later - start :]
            for i in range(min(stop, candidates) - later):
                nearests[i] = min(nearests[i], np.int32(out_bits[i] & distance_bits | np.int32(query)))
            if start == lane:
                bits[query - start] = _NOBODY
            for j in range(LANE):
                least[j] = _NOBODY
            for block in range(len(out) // LANE):
                for j in range(LANE):
                    place = np.uint64(block * LANE + j)  # unsigned, so that numba need not allow for a negative one
                    least[j] = min(least[j], np.int32(bits[place] & distance_bits | own_places[place]))
            for j in range(_HANDS):
                nearest[j, query] = min(
                    nearest[j, query], min(min(least[j], least[j + 16]), min(least[j + 32], least[j + 48]))
                )
