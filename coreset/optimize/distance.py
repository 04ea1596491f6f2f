"""Distances between rows: Euclidean, with each category standing for its one-hot columns.

Rows run along the last axis of every array, so that the distances from one row to all the others vectorise.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from math import ceil, prod
from typing import NamedTuple, TypeVar

import numpy as np
from numpy.typing import NDArray

from coreset.arrays import Float32Array, Float64Array, IntArray
from coreset.runtime.compute import kernel, kernel_step, thread_map
from coreset.runtime.process import PROCESS

Scalar = TypeVar("Scalar", bound=np.generic)
UInt16Array = NDArray[np.uint16]
CodeArray = NDArray[np.uint8]  # The levels of categories, each recoded to fit in a byte.
# A float32 distance read as an integer, which sorts as the distance does, with a row's index in its lowest bits.
# One integer minimum then finds both the least distance and its row.
PackedArray = NDArray[np.int32]

CODE_COUNT = 256  # How many different codes a category can have.
UNROLL = 4  # A kernel's inner loop takes this many dimensions at once.
_BLOCK = 64  # The bytes in a cache line, and also the rows in one step of the widest vector instructions.
_CHUNK_ROWS = 4_096  # `cross_distances` yields this many rows at a time.
_TILE_ROWS = 2_048  # `scan_pairs` visits about this many rows at a time, so that they stay in the processor's cache.
_NEIGHBOUR_COUNT = 16  # `scan_pairs` deals the rows into this many buckets, and finds the nearest row of each.
_NO_NEIGHBOUR = np.int32(0x7F000000)  # A packed distance that is larger than any real one.


class PaddedCloud(NamedTuple):
    """A point cloud laid out for the kernels: padded with zeros, with each dimension starting on a cache line.

    It holds working space, so only one thread may use it at a time.
    """

    coordinates: Float32Array
    codes: CodeArray
    mismatch_weights: UInt16Array  # Half of the squared distance that a mismatch of each category adds.
    buffer: UInt16Array  # Working space, with one value for each row.


@dataclass(frozen=True)
class PointCloud:
    """Rows as points, with numeric coordinates and categorical codes."""

    coordinates: Float32Array  # (coordinates, rows)
    codes: CodeArray  # (categories, rows)
    mismatch_costs: Float32Array  # The squared distance that a mismatch of each category adds.

    @classmethod
    def blank(cls, row_count: int) -> "PointCloud":
        """Return points with no dimensions, between which every distance is zero."""
        return cls(np.empty((0, row_count), np.float32), np.empty((0, row_count), np.uint8), np.empty(0, np.float32))

    def __len__(self) -> int:
        return self.codes.shape[1]

    def take(self, indices: IntArray) -> "PointCloud":
        return PointCloud(self.coordinates.take(indices, 1), self.codes.take(indices, 1), self.mismatch_costs)

    def head(self, count: int) -> "PointCloud":
        """Return a copy of the first rows."""
        return PointCloud(self.coordinates[:, :count].copy(), self.codes[:, :count].copy(), self.mismatch_costs)

    def top_coordinates(self, count: int) -> "PointCloud":
        """Keep only the `count` coordinates that vary most, as judged from a few hundred rows."""
        if len(self.coordinates) <= count:
            return self
        variances = self.coordinates[:, :: len(self) // 256 + 1].var(1)
        return replace(self, coordinates=self.coordinates[np.argsort(-variances, kind="stable")[:count]])

    @cached_property
    def typical_distance(self) -> float:
        """An estimate of the mean distance between two rows. It serves as a unit, so it is 1 if all rows are equal."""
        sample = self.take(np.arange(0, len(self), len(self) // 128 + 1))
        count = len(sample)
        return float(scan_pairs(sample, np.full(count, 1 / count), count).potential.mean()) or 1.0

    def padded(self) -> PaddedCloud:
        codes = _pad(self.codes)
        category_count = len(self.mismatch_costs)
        max_weight = 2**15 - category_count // 4  # The kernels add up the weights in 16 bits.
        weights = np.zeros(len(codes), np.uint16)
        weights[:category_count] = np.minimum(np.rint(self.mismatch_costs / 2), max_weight)
        buffer = aligned_array(codes.shape[1:], np.uint16)
        return PaddedCloud(_pad(self.coordinates, min_dimensions=UNROLL), codes, weights, buffer)


def aligned_array(shape: tuple[int, ...], dtype: type[Scalar], zeroed: bool = True) -> NDArray[Scalar]:
    """Return an array that starts on a cache line. A vector load that straddles two lines costs half as much again."""
    size = prod(shape) * np.dtype(dtype).itemsize
    allocate = np.zeros if zeroed else np.empty
    raw = allocate(size + _BLOCK, np.uint8)
    address = raw.__array_interface__["data"][0]
    start = -address % _BLOCK
    return raw[start : start + size].view(dtype).reshape(shape)


def padded_zeros(dimensions: int, row_count: int, dtype: type[Scalar]) -> NDArray[Scalar]:
    """Return zeros of at least this shape, so that a kernel can take both axes in whole steps."""
    return aligned_array((dimensions + -dimensions % UNROLL, padded_length(row_count)), dtype)


def _pad(values: NDArray[Scalar], min_dimensions: int = 0) -> NDArray[Scalar]:
    """Pad an array of shape (dimensions, rows) with zeros."""
    dimensions, row_count = values.shape
    result = padded_zeros(max(min_dimensions, dimensions), row_count, values.dtype.type)
    result[:dimensions, :row_count] = values
    return result


def padded_length(row_count: int) -> int:
    """Round a number of rows up to whole blocks."""
    return row_count + -row_count % _BLOCK


@kernel_step
def sum_mismatches(codes: CodeArray, weights: UInt16Array, query: int, start: int, out: UInt16Array) -> None:
    """Fill `out` with the weighted Hamming distances from the row `query` to the rows from `start` on."""
    for i in range(len(out)):
        out[i] = 0
    for k in range(0, len(codes), UNROLL):
        x0, x1, x2, x3 = codes[k, start:], codes[k + 1, start:], codes[k + 2, start:], codes[k + 3, start:]
        q0, q1, q2, q3 = codes[k, query], codes[k + 1, query], codes[k + 2, query], codes[k + 3, query]
        w0, w1, w2, w3 = weights[k], weights[k + 1], weights[k + 2], weights[k + 3]
        for i in range(len(out)):
            out[i] += w0 * (x0[i] != q0) + w1 * (x1[i] != q1) + w2 * (x2[i] != q2) + w3 * (x3[i] != q3)


@kernel_step
def distances_from(cloud: PaddedCloud, query: int, start: int, out: Float32Array) -> None:
    """Fill `out` with the distances from the row `query` to the rows from `start` on."""
    coordinates, codes, mismatch_weights, mismatches = cloud
    sum_mismatches(codes, mismatch_weights, query, start, mismatches[: len(out)])
    for k in range(0, len(coordinates), UNROLL):
        four = coordinates[k : k + UNROLL]
        x0, x1, x2, x3 = four[0, start:], four[1, start:], four[2, start:], four[3, start:]
        q0, q1, q2, q3 = four[0, query], four[1, query], four[2, query], four[3, query]
        is_last = k + UNROLL == len(coordinates)
        for i in range(len(out)):
            # The first step starts from the categories' part, and the last takes the root.
            total = out[i] if k else np.float32(2) * np.float32(mismatches[i])
            d0, d1, d2, d3 = x0[i] - q0, x1[i] - q1, x2[i] - q2, x3[i] - q3
            total += d0 * d0 + d1 * d1 + d2 * d2 + d3 * d3
            out[i] = np.sqrt(total) if is_last else total


def cross_distances(anchors: PointCloud, cloud: PointCloud) -> Iterator[Float32Array]:
    """Yield the distances from the anchors to one chunk of the cloud's rows after another: (anchors, chunk rows)."""
    for start in range(0, len(cloud), _CHUNK_ROWS):
        chunk = slice(start, start + _CHUNK_ROWS)
        coordinates = np.hstack([cloud.coordinates[:, chunk], anchors.coordinates])
        codes = np.hstack([cloud.codes[:, chunk], anchors.codes])
        joined = PointCloud(coordinates, codes, cloud.mismatch_costs)
        distances = np.empty((len(anchors), len(joined) - len(anchors)), np.float32)
        _fill_cross_distances(joined.padded(), distances)
        yield distances


def nearest_anchors(anchors: PointCloud, cloud: PointCloud) -> IntArray:
    """Return the index of each row's nearest anchor. The distances are packed, as `argmin` is slow along this axis."""
    index_mask = np.int32((1 << len(anchors).bit_length()) - 1)
    indices = np.arange(len(anchors), dtype=np.int32)[:, None]
    nearest = []
    for distances in cross_distances(anchors, cloud):
        packed: PackedArray = distances.view(np.int32)
        packed &= ~index_mask
        packed |= indices
        nearest.append(packed.min(0) & index_mask)
    return np.concatenate(nearest, dtype=np.int64)


@kernel
def _fill_cross_distances(cloud: PaddedCloud, out: Float32Array) -> None:
    """The cloud holds the rows of the chunk, followed by the anchors."""
    for anchor in range(len(out)):
        distances_from(cloud, out.shape[1] + anchor, np.int64(0), out[anchor])


class PairScan(NamedTuple):
    """What `scan_pairs` finds for each query row."""

    potential: Float32Array  # The sum of the distances to all rows, each weighted by its mass.
    nearest: PackedArray  # (neighbours, queries)
    distance_mask: np.int32  # The bits of `nearest` that hold the distance. The others hold the neighbour's index.

    @property
    def neighbour_distances(self) -> Float32Array:
        """The distances to the neighbours, in no particular order: (neighbours, queries)."""
        return (self.nearest & self.distance_mask).view(np.float32)

    @property
    def neighbours(self) -> NDArray[np.int32]:
        """The neighbours' indices, nearest first: (queries, neighbours)."""
        return np.sort(np.ascontiguousarray(self.nearest.T)) & ~self.distance_mask


def scan_pairs(cloud: PointCloud, mass: Float64Array, query_count: int, jobs: int = 1) -> PairScan:
    """Measure from the cloud's first rows to all of its rows, and keep only their potentials and their neighbours.

    A row's neighbours are the nearest row of each bucket. They always include its nearest row, and approximate the
    next nearest ones.
    """
    padded = cloud.padded()
    length = padded_length(len(cloud))
    padded_mass = aligned_array((length,), np.float32)
    padded_mass[: len(mass)] = mass
    row_tags = np.arange(length, dtype=np.int32)
    row_tags[len(mass) :] = _NO_NEIGHBOUR
    distance_mask = np.int32(-1 << length.bit_length())
    tile_rows = padded_length(ceil(length / max(1, length // _TILE_ROWS)))

    def scan_tile(start: int) -> PairScan:
        stop = min(start + tile_rows, length)
        potential, buffer = aligned_array((2, length), np.float32)
        scan = PairScan(potential[:query_count], np.full((_NEIGHBOUR_COUNT, query_count), _NO_NEIGHBOUR), distance_mask)
        own_cloud = padded._replace(buffer=aligned_array((stop - start,), np.uint16))
        _scan_tile(own_cloud, padded_mass, start, stop, scan, row_tags, buffer)
        return scan

    PROCESS.wait_for_compiler()
    tiles = thread_map(scan_tile, range(0, length, tile_rows), jobs, spare=1)
    potential, nearest, _ = next(tiles)
    for tile in tiles:
        potential += tile.potential
        np.minimum(nearest, tile.nearest, out=nearest)
    if (nearest >= _NO_NEIGHBOUR).any():  # Among few rows some buckets are empty, and a lone row has no neighbour.
        neighbour_count = max(1, min(_NEIGHBOUR_COUNT, len(mass) - _NEIGHBOUR_COUNT))
        nearest = np.sort(nearest, 0)[:neighbour_count]
        nearest[nearest >= _NO_NEIGHBOUR] = 0
    return PairScan(potential, nearest, distance_mask)


@kernel
def _scan_tile(
    cloud: PaddedCloud,
    mass: Float32Array,
    tile_start: int,
    stop: int,
    scan: PairScan,
    row_tags: PackedArray,
    buffer: Float32Array,
) -> None:
    """Fill in `scan` for one tile of rows. A pair of queries in different blocks is measured once, and counts for both.

    `row_tags` holds each row's index, and `_NO_NEIGHBOUR` for the padding.
    """
    potential, nearest, distance_mask = scan
    query_stop = min(len(potential), stop)
    bits = buffer.view(np.int32)
    minima = np.empty(_BLOCK, np.int32)
    for query in range(query_stop):
        block_start = query - query % _BLOCK
        start = max(tile_start, block_start)
        distances, masses, tags = buffer[: stop - start], mass[start:], row_tags[start:]
        distances_from(cloud, query, start, distances)

        # Count this query towards the queries of later blocks.
        later = max(tile_start, block_start + _BLOCK)
        later_potential, later_nearest = potential[later:], nearest[query % _NEIGHBOUR_COUNT, later:]
        query_mass = mass[query]
        later_distances, later_bits = buffer[later - start :], bits[later - start :]
        for i in range(query_stop - later):
            later_potential[i] += query_mass * later_distances[i]
        for i in range(query_stop - later):
            later_nearest[i] = min(later_nearest[i], np.int32(later_bits[i] & distance_mask | np.int32(query)))

        # Count the tile's rows towards this query.
        total = np.float32(0)
        for i in range(len(distances)):
            total += masses[i] * distances[i]
        potential[query] += total
        if start == block_start:
            bits[query - start] = _NO_NEIGHBOUR  # A row is not its own neighbour.
        for j in range(_BLOCK):
            minima[j] = _NO_NEIGHBOUR
        for block in range(len(distances) // _BLOCK):
            for j in range(_BLOCK):
                index = np.uint64(block * _BLOCK + j)  # Unsigned, so that numba need not allow for a negative one.
                minima[j] = min(minima[j], np.int32(bits[index] & distance_mask | tags[index]))
        for bucket in range(_NEIGHBOUR_COUNT):
            for j in range(_BLOCK // _NEIGHBOUR_COUNT):
                nearest[bucket, query] = min(nearest[bucket, query], minima[j * _NEIGHBOUR_COUNT + bucket])
