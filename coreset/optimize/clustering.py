"""Cut rows into compact pieces, by splitting again and again where two clusters part."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from coreset.arrays import Float32Array, Float64Array, IntArray, shuffled_argsort
from coreset.optimize import tuning
from coreset.optimize.allocation import systematic_round
from coreset.optimize.distance import PointCloud
from coreset.optimize.pool import CandidatePool, Metric
from coreset.runtime.compute import kernel, kernel_step, thread_map

_MOST_DIMENSIONS = 32
_PROBE = 256  # the most rows from which a direction is found
_LEAST_SIDE = 0.42
_DEEPEST = _NOISE = 4_096
_PARTS, _PIECES_A_PART = 6, 100  # many pieces are cut from a few large parts, side by side

Rows = NDArray[np.uint32]


class Points(NamedTuple):
    """A cloud with its rows along the first axis."""

    coordinates: Float32Array
    codes: NDArray[np.uint8]
    gaps: Float32Array


class Direction(NamedTuple):
    along: Float32Array  # a part for each coordinate,
    levels: Float32Array  # and one for each level of each category


class Scratch(NamedTuple):
    keys: Float64Array  # each row's place along a direction
    weights: Float64Array
    spare: Rows
    noise: Float64Array
    stops: IntArray  # the stack of where the pieces still to be cut end


def cut(cloud: PointCloud, weight: Float64Array, most: float, random: np.random.Generator, jobs: int = 1) -> IntArray:
    """Each row's piece, of at most `most` weight unless it is one row. Pieces with near numbers lie near each other."""
    if weight.sum() <= most:
        return np.zeros(len(weight), np.int64)
    coordinates, count = cloud.leading(_MOST_DIMENSIONS).coordinates, len(weight)
    points = Points(np.ascontiguousarray(coordinates.T), np.ascontiguousarray(cloud.codes.T), cloud.gaps)
    noise, piece = random.random(_NOISE) - 0.5, np.empty(count, np.int64)

    def cut_up(rows: Rows, most: float = most) -> int:
        """Sorts the rows by their pieces, and returns how many there are."""
        direction = Direction(np.empty(len(coordinates), np.float32), np.zeros((len(cloud.codes), 256), np.float32))
        stops = np.full(_DEEPEST, len(rows))
        scratch = Scratch(np.empty(len(rows)), np.empty(len(rows)), np.empty_like(rows), noise, stops)
        return int(_cut(points, direction, scratch, weight, float(most), rows, piece))

    order, share = np.arange(count, dtype=np.uint32), weight.sum() / _PARTS
    if share < _PIECES_A_PART * most:
        cut_up(order)
        return piece
    cut_up(order, share)
    part = piece.copy()
    parts = np.split(order, np.cumsum(np.bincount(part))[:-1])
    pieces = list(thread_map(cut_up, parts, jobs, len(parts)))
    return piece + (np.cumsum(pieces) - pieces)[part]


@kernel
def _cut(
    points: Points,
    direction: Direction,
    scratch: Scratch,
    weight: Float64Array,
    most: float,
    order: Rows,
    piece: IntArray,
) -> int:
    """Depth first."""
    keys, weights, spare, noise, stops = scratch
    start = depth = pieces = 0
    while depth >= 0:
        rows, total, left = order[start : stops[depth]], 0.0, 0
        for i in range(len(rows)):
            weights[i] = weight[rows[i]]
            total += weights[i]
        if total > most and len(rows) > 1 and depth + 1 < len(stops):
            probe = spare[: min(len(rows), 8 + len(rows) // 16, _PROBE)]
            for i in range(len(probe)):
                probe[i], keys[i] = rows[i * len(rows) // len(probe)], noise[i]
            middle = _aim(points, probe, direction, keys[: len(probe)])
            _project(points, rows, direction, keys)
            _forget(points.codes, probe, direction.levels)
            left = _split(rows, keys, weights, total, middle, noise, spare)
        if 0 < left < len(rows):
            depth += 1
            stops[depth] = start + left
        else:
            for row in rows:
                piece[row] = pieces
            start, depth, pieces = stops[depth], depth - 1, pieces + 1
    return pieces


@kernel_step
def _aim(points: Points, rows: Rows, direction: Direction, keys: Float64Array) -> float:
    """Power iteration toward the principal direction, then 2-means. Returns the key between the two clusters."""
    (coordinates, codes, gaps), (along, levels), middle = points, direction, 0.0
    for step in range(6 if len(rows) > 16 else 3):
        mean, size = 0.0, 1e-30
        for i in range(len(rows)):
            keys[i] = keys[i] if step < 4 else np.float64(keys[i] > middle)
            mean += keys[i] / len(rows)
        for i in range(len(rows)):
            size += abs(keys[i] - mean)
        _forget(codes, rows, levels)
        for k in range(len(along)):
            along[k] = 0
        for i in range(len(rows)):
            row, pull = rows[i], np.float32((keys[i] - mean) / size)
            for k in range(len(along)):
                along[k] += pull * coordinates[row, k]
            for k in range(len(gaps)):
                levels[k, codes[row, k]] += pull * gaps[k] * np.float32(0.5)
        _project(points, rows, direction, keys)
        middle = _between_clusters(keys)
    return middle


@kernel_step
def _forget(codes: NDArray[np.uint8], rows: Rows, levels: Float32Array) -> None:
    """Only the levels that these rows have can be other than zero."""
    for row in rows:
        for k in range(len(levels)):
            levels[k, codes[row, k]] = 0


@kernel_step
def _project(points: Points, rows: Rows, direction: Direction, keys: Float64Array) -> None:
    (coordinates, codes, _), (along, levels) = points, direction
    for i in range(len(rows)):
        key, row = np.float32(0), rows[i]
        for k in range(len(along)):
            key += along[k] * coordinates[row, k]
        for k in range(len(levels)):
            key += levels[k, codes[row, k]]
        keys[i] = key


@kernel_step
def _between_clusters(keys: Float64Array) -> float:
    total = 0.0
    for i in range(len(keys)):
        total += keys[i]
    middle = total / len(keys)
    for _ in range(3):
        above, count = 0.0, 0
        for i in range(len(keys)):
            above += keys[i] if keys[i] > middle else 0.0
            count += keys[i] > middle
        if 0 < count < len(keys):
            middle = (above / count + (total - above) / (len(keys) - count)) / 2
    return middle


@kernel_step
def _split(
    rows: Rows, keys: Float64Array, weights: Float64Array, total: float, middle: float, noise: Float64Array, spare: Rows
) -> int:
    """Put the rows below `middle` first, having moved it until neither side is too light. Returns their number."""
    reach = 1e-9
    for i in range(len(rows)):
        keys[i] += 1e-4 * noise[i & _NOISE - 1] - middle  # so that equal rows can be parted too
        reach += abs(keys[i]) * weights[i] * (4 / total)
    low, high, bar = -reach, reach, 0.0
    for _ in range(48):
        below = 0.0
        for i in range(len(rows)):
            below += weights[i] * (keys[i] < bar)
        if abs(below - total / 2) <= max(0.5, (0.5 - _LEAST_SIDE) * total):
            break
        low, high = (bar, high) if below < total / 2 else (low, bar)
        bar = (low + high) / 2
    left = right = np.uint64(0)
    for i in range(len(rows)):
        rows[left] = spare[right] = rows[i]
        left += np.uint64(keys[i] < bar)
        right += np.uint64(not keys[i] < bar)
    for i in range(right):
        rows[left + i] = spare[i]
    return int(np.int64(left))


"""Sampling with exact chances, spread evenly over the space: one row from each compact cell."""


_WORTH_THINNING = 0.7  # a step that would keep more of the rows costs more time than it saves
_RARELY = 1e-9


def spatially_balanced_sample(
    pool: CandidatePool, metric: Metric, chance: Float64Array, random: np.random.Generator, jobs: int, cell: float = 1
) -> IntArray:
    """The places of the rows drawn, cell by cell. Each row has exactly its chance, so weighted means are unbiased."""
    piece = cut(metric.cloud(pool.coordinates, pool.levels, chance), chance, cell, random, jobs)
    return _across_pieces(pool, piece, chance, random)


def score_stratified_sample(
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


def thin_pool(
    pool: CandidatePool, metric: Metric, factor: float, random: np.random.Generator, jobs: int
) -> CandidatePool:
    """About `factor` rows for each of the subset's, which stand for the same reference. The tails keep more."""
    if factor * pool.probability.sum() > _WORTH_THINNING * len(pool):
        return pool
    claim = np.maximum(pool.mass, pool.probability) * metric.farness(pool.coordinates)
    chance = np.minimum(1, factor * claim)
    rough = np.minimum(1, max(factor, tuning.ROUGH_FACTOR) * claim)
    if rough.mean() < _WORTH_THINNING / 2:
        some = np.flatnonzero(random.random(len(pool)) < rough)
        taken = some[
            spatially_balanced_sample(
                pool.take(some), metric, chance[some] / rough[some], random, jobs, tuning.THINNING_CELL
            )
        ]
    else:
        taken = spatially_balanced_sample(pool, metric, chance, random, jobs, tuning.THINNING_CELL)
    return _standing_for_all(pool, taken, chance[taken])


def _standing_for_all(pool: CandidatePool, taken: IntArray, chance: Float64Array) -> CandidatePool:
    """The pinned and the drawn rows come along, and stand for nothing unless they were taken too."""
    scale = np.zeros(len(pool))
    scale[taken] = 1 / chance
    places = np.flatnonzero((scale > 0) | pool.kept | pool.selected)
    kept, scale = pool.take(places), scale[places]
    return replace(
        kept, mass=kept.mass * scale, probability=np.maximum(kept.probability * scale, kept.selected * _RARELY)
    )
