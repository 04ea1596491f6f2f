"""One look at every pair of a shard's rows: each candidate's distance to the reference, and its neighbours."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from coreset.arrays import Float32Array, Float64Array
from coreset.optimize.distance import LANE, Lanes, PointCloud, aligned, distances
from coreset.runtime.compute import kernel

Packed = NDArray[np.int32]  # a distance's bits, which sort as it does, with a row's place in the lowest of them

_HANDS = 16  # the rows are dealt into so many hands, and the nearest of each is a neighbour
_TILE = 2_048  # reference rows at a time, so that they stay in the processor's cache
_NOBODY = np.int32(0x7F000000)


class Survey(NamedTuple):
    field: Float32Array  # for each candidate, the sum of its distances to the reference's mass
    nearest: Packed  # (neighbours, candidates)
    distance_bits: np.int32

    @property
    def apart(self) -> Float32Array:
        """The distances to the neighbours, in no order."""
        return (self.nearest & self.distance_bits).view(np.float32)

    @property
    def neighbours(self) -> NDArray[np.int32]:
        """(candidates, neighbours): their places, the nearest first."""
        return np.sort(np.ascontiguousarray(self.nearest.T)) & ~self.distance_bits


class Findings(NamedTuple):
    """What the kernel adds to, for each row."""

    field: Float32Array
    nearest: Packed  # (hands, rows)
    places: Packed  # each row's own, or nobody's for the padding
    distance_bits: np.int32  # those that do not hold a place


def survey(cloud: PointCloud, mass: Float64Array, candidates: int) -> Survey:
    """The candidates are the cloud's first rows."""
    lanes = cloud.lanes()
    masses, field, buffer = aligned((3, len(lanes.scratch)), np.float32)
    masses[: len(mass)] = mass
    places = np.arange(len(masses), dtype=np.int32)
    places[len(mass) :] = _NOBODY
    distance_bits = np.int32(-1 << len(masses).bit_length())
    findings = Findings(field, np.full((_HANDS, len(masses)), _NOBODY), places, distance_bits)
    _survey(lanes, masses, candidates, findings, buffer)
    nearest = findings.nearest[:, :candidates]
    if (nearest >= _NOBODY).any():  # among few rows some hands are empty, and a lone row has no neighbour
        nearest = np.sort(nearest, 0)[: max(1, min(_HANDS, len(mass) - _HANDS))]
        nearest[nearest >= _NOBODY] = 0
    return Survey(field[:candidates], nearest, distance_bits)


@kernel
def _survey(lanes: Lanes, mass: Float32Array, candidates: int, findings: Findings, buffer: Float32Array) -> None:
    """A pair of candidates in two lanes is measured once, and counts for both."""
    field, nearest, places, distance_bits = findings
    bits, least = buffer.view(np.int32), np.empty(LANE, np.int32)
    for tile in range(0, len(mass), _TILE):
        stop = min(tile + _TILE, len(mass))
        for query in range(min(candidates, stop)):
            lane = query - query % LANE
            start = max(tile, lane)
            apart, masses, others = buffer[: stop - start], mass[start:], places[start:]
            distances(lanes, query, start, apart)

            # What the query is to the candidates in later lanes.
            later = max(tile, lane + LANE)
            fields, nearests, query_mass = field[later:], nearest[query % _HANDS, later:], mass[query]
            later_apart, later_bits = buffer[later - start :], bits[later - start :]
            for i in range(min(stop, candidates) - later):
                fields[i] += query_mass * later_apart[i]
            for i in range(min(stop, candidates) - later):
                nearests[i] = min(nearests[i], np.int32(later_bits[i] & distance_bits | np.int32(query)))

            # What the tile's rows are to the query.
            total = np.float32(0)
            for i in range(len(apart)):
                total += masses[i] * apart[i]
            field[query] += total
            if start == lane:
                bits[query - start] = _NOBODY
            for j in range(LANE):
                least[j] = _NOBODY
            for block in range(len(apart) // LANE):
                for j in range(LANE):
                    place = np.uint64(block * LANE + j)  # unsigned, so that numba need not allow for a negative one
                    least[j] = min(least[j], np.int32(bits[place] & distance_bits | others[place]))
            for hand in range(_HANDS):
                for j in range(LANE // _HANDS):
                    nearest[hand, query] = min(nearest[hand, query], least[j * _HANDS + hand])
