"""Greedy k-center (Gonzalez, 1985): choose, again and again, the row that is farthest from all the chosen ones.

The algorithm is lazy here, and still exact. Distances only shrink as centres are added, so the farthest few thousand
rows can be traversed on their own for as long as they beat all the other rows. One pass then brings every row's
distance up to date with matrix products. The rows come in blocks, which need not be in memory together.
"""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import NamedTuple, TypeVar

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from coreset.arrays import BoolArray, Float32Array, Float64Array, IntArray, no_rows, rows_in_range
from coreset.io.interop import view_values
from coreset.runtime.compute import kernel, kernel_step, thread_map

Result = TypeVar("Result")
LevelArray = NDArray[np.uint32]

_MISMATCH_COST = np.float32(2)  # The squared distance between two levels of a category, as with one-hot columns.
_CANDIDATE_VALUES = 1 << 18  # The candidates hold about this many numbers, so that they stay in the processor's cache.
_MIN_CANDIDATES = 2_048
_MAX_CANDIDATES = 32_768
_TILE_CENTRES = 256  # One matrix product takes this many centres,
_TILE_PAIRS = 1 << 17  # and as many rows as make this many pairs.
_DUPLICATE_WINDOW = 16_384
_NOT_FREE = np.float32(-1)


class Points(NamedTuple):
    """Rows with numeric coordinates and categories. The distance between them is Euclidean."""

    coordinates: Float32Array  # (rows, dimensions)
    levels: LevelArray  # (rows, categories)


class PointBlock(NamedTuple):
    """Consecutive rows, with the state of the traversal, which is changed in place."""

    coordinates: Float32Array
    levels: LevelArray
    weights: Float64Array
    # A row's priority is its distance, but at most this: infinity, 0 for a duplicate, or -1 if it cannot be chosen.
    max_priority: Float32Array
    distances: Float32Array  # The squared distance to the nearest centre.
    nearest: NDArray[np.int32]  # That centre's position in the order of choosing.


def make_block(points: Points, weights: Float64Array, is_free: BoolArray) -> PointBlock:
    """Start the traversal of some rows. Duplicates are chosen last, so that they do not crowd out other candidates."""
    max_priority = np.select([~is_free, _find_duplicates(points, is_free)], [_NOT_FREE, 0], np.inf).astype(np.float32)
    distances = np.full(len(weights), np.inf, np.float32)
    return PointBlock(*points, weights, max_priority, distances, np.zeros(len(weights), np.int32))


def _find_duplicates(points: Points, is_free: BoolArray) -> BoolArray:
    """Mark the free rows that repeat an earlier free row. To save memory, only rows close together are compared."""
    is_duplicate, free = np.zeros(len(is_free), bool), np.flatnonzero(is_free)
    for first in range(0, len(free), _DUPLICATE_WINDOW):
        rows = free[first : first + _DUPLICATE_WINDOW]
        words = np.hstack([points.coordinates[rows].view(np.uint32), points.levels[rows]])
        keys = pa.Array.from_buffers(pa.binary(words[0].nbytes), len(rows), [None, pa.py_buffer(words.tobytes())])
        codes = view_values(keys.dictionary_encode().indices, np.int32)  # They rise in order of first appearance.
        is_duplicate[rows] = np.diff(np.maximum.accumulate(codes), prepend=-1) == 0
    return is_duplicate


class FarthestFirstTraversal:
    """The centres that have been chosen among some blocks of rows.

    Attributes:
        centres: Their row numbers, in the order of choosing.
    """

    def __init__(self, loaders: Sequence[Callable[[], PointBlock]], starts: range, jobs: int):
        """Each loader returns the block that begins at the corresponding one of `starts`."""
        self.centres = no_rows()
        self._loaders = loaders
        self._starts = starts
        self._jobs = jobs
        first = loaders[0]()
        width = max(1, first.coordinates.shape[1] + first.levels.shape[1])
        self._candidate_count = min(_MAX_CANDIDATES, max(_MIN_CANDIDATES, _CANDIDATE_VALUES // width))

    def add(self, rows: IntArray) -> None:
        """Make these sorted rows centres, wherever they lie."""
        for first in range(0, len(rows), self._candidate_count):
            some_rows = rows[first : first + self._candidate_count]
            self._add_centres(some_rows, self._gather(some_rows))

    def add_farthest(self, max_count: int) -> None:
        """Take as many steps of the greedy algorithm as one pass allows, which is one at least if any row is free."""
        rows, priorities = no_rows(), np.empty(0, np.float32)
        for more_rows, more_priorities in self._map(partial(_farthest_rows, self._candidate_count)):
            rows, priorities = np.append(rows, more_rows), np.append(priorities, more_priorities)
            best = _largest(priorities, self._candidate_count)
            rows, priorities = rows[best], priorities[best]
        threshold = priorities.min() if len(rows) == self._candidate_count else np.float32(0)
        candidates = self._gather(rows)
        picks = np.empty(min(max_count, len(rows)), np.int64)
        picks = picks[: _traverse(*candidates, priorities, threshold, np.arange(len(rows)), picks)]
        self._add_centres(rows[picks], Points(candidates.coordinates[picks], candidates.levels[picks]))

    def radius(self) -> float:
        """Return the largest distance from a free row to its nearest centre."""
        largest = self._map(lambda block, _: block.distances.max(initial=0, where=block.max_priority >= 0))
        return float(max(largest)) ** 0.5

    def cluster_weights(self) -> Float64Array:
        """Return, for each centre, the total weight of the rows that are nearest to it. A tie goes to the earlier."""
        totals = self._map(lambda block, _: np.bincount(block.nearest, block.weights, len(self.centres)))
        return sum(totals, np.zeros(len(self.centres)))

    def _map(self, task: Callable[[PointBlock, int], Result]) -> Iterator[Result]:
        """Run the task on each block and the number of its first row."""
        blocks = zip(self._loaders, self._starts, strict=True)
        return thread_map(lambda item: task(item[0](), item[1]), blocks, self._jobs)

    def _gather(self, rows: IntArray) -> Points:
        """Return the points of some sorted rows."""

        def take(block: PointBlock, start: int) -> Points:
            positions = rows_in_range(rows, start, start + len(block.weights))
            return Points(block.coordinates[positions], block.levels[positions])

        coordinates, levels = zip(*self._map(take), strict=True)
        return Points(np.concatenate(coordinates), np.concatenate(levels))

    def _add_centres(self, rows: IntArray, centres: Points) -> None:
        for _ in self._map(partial(_update_block, rows, centres, len(self.centres))):
            pass
        self.centres = np.append(self.centres, rows)


def _largest(values: Float32Array, count: int) -> IntArray:
    """Return the sorted positions of the `count` largest values. Of equal values, the first are taken."""
    if len(values) <= count:
        return np.arange(len(values))
    least = np.partition(values, -count)[-count]
    is_taken = values > least
    is_taken[np.flatnonzero(values == least)[: count - np.count_nonzero(is_taken)]] = True
    return np.flatnonzero(is_taken)


def _farthest_rows(count: int, block: PointBlock, start: int) -> tuple[IntArray, Float32Array]:
    """Return the block's free rows with the highest priorities, and those priorities."""
    priorities = np.minimum(block.distances, block.max_priority)
    positions = _largest(priorities, count)
    positions = positions[priorities[positions] >= 0]
    return start + positions, priorities[positions]


def _update_block(rows: IntArray, centres: Points, first_number: int, block: PointBlock, start: int) -> None:
    """Bring a block up to date with new centres, which are these rows, and are numbered from `first_number`."""
    # The expansion |x|² - 2xc + |c|² is wrong by at most this share of |x|² + |c|², in single precision.
    tolerance = np.float32(centres.coordinates.shape[1] + 8) * np.finfo(np.float32).eps
    row_norms = _squared_norms(block.coordinates) * (1 - tolerance)
    for first in range(0, len(rows), _TILE_CENTRES):
        some_centres = slice(first, first + _TILE_CENTRES)
        coordinates, levels = centres.coordinates[some_centres], centres.levels[some_centres]
        factors, level_columns = np.ascontiguousarray(-2 * coordinates.T), levels.T.copy()
        norms = _squared_norms(coordinates) * (1 - tolerance)
        tile_rows = _TILE_PAIRS // len(coordinates)
        for first_row in range(0, len(row_norms), tile_rows):
            tile = slice(first_row, first_row + tile_rows)
            _find_nearer_centres(
                block.coordinates[tile] @ factors,
                (block.coordinates[tile], block.levels[tile], row_norms[tile]),
                (coordinates, levels, norms),
                level_columns,
                first_number + first,
                block.distances[tile],
                block.nearest[tile],
            )
    own = np.flatnonzero((rows >= start) & (rows < start + len(row_norms)))
    block.nearest[rows[own] - start] = first_number + own  # A centre stands for itself, even beside a duplicate.
    block.max_priority[rows[own] - start] = _NOT_FREE


def _squared_norms(coordinates: Float32Array) -> Float32Array:
    return np.einsum("ij,ij->i", coordinates, coordinates)


@kernel_step
def _squared_distance(
    coordinates: Float32Array,
    levels: LevelArray,
    row: int,
    other_coordinates: Float32Array,
    other_levels: LevelArray,
    other_row: int,
) -> np.float32:
    total = np.float32(0)
    for dimension in range(coordinates.shape[1]):
        difference = coordinates[row, dimension] - other_coordinates[other_row, dimension]
        total += difference * difference
    for category in range(levels.shape[1]):
        total += _MISMATCH_COST * np.float32(levels[row, category] != other_levels[other_row, category])
    return total


@kernel
def _traverse(
    coordinates: Float32Array,
    levels: LevelArray,
    priorities: Float32Array,
    threshold: np.float32,
    remaining: IntArray,
    picks: IntArray,
) -> int:
    """Fill `picks` with the farthest candidate in turn, while one reaches the threshold. Return how many it picked.

    `remaining` lists the candidates. Those that fall below the threshold leave it, and need no further updates.
    """
    remaining_count, farthest = len(remaining), 0
    for row in range(remaining_count):
        if priorities[row] > priorities[farthest]:
            farthest = row
    for step in range(len(picks)):
        if not remaining_count:
            return step
        centre = picks[step] = farthest
        survivor_count = 0
        for position in range(remaining_count):
            row = remaining[position]
            priorities[row] = min(
                priorities[row], _squared_distance(coordinates, levels, row, coordinates, levels, centre)
            )
            if row != centre and priorities[row] >= threshold:
                if not survivor_count or priorities[row] > priorities[farthest]:
                    farthest = row
                remaining[survivor_count] = row
                survivor_count += 1
        remaining_count = survivor_count
    return len(picks)


@kernel
def _find_nearer_centres(
    products: Float32Array,
    rows: tuple[Float32Array, LevelArray, Float32Array],
    centres: tuple[Float32Array, LevelArray, Float32Array],
    centre_level_columns: LevelArray,
    first_number: int,
    distances: Float32Array,
    nearest: NDArray[np.int32],
) -> None:
    """Update `distances` and `nearest`, given -2 times the products of the coordinates, with shape (rows, centres).

    `rows` and `centres` each hold coordinates, levels and slightly reduced squared norms. The products are too
    imprecise for points that are close together, so they only give lower bounds, which rule out nearly every centre.
    """
    coordinates, levels, norms = rows
    centre_coordinates, centre_levels, centre_norms = centres
    centre_count = len(centre_norms)
    for row in range(len(products)):
        for category in range(levels.shape[1]):
            level = levels[row, category]
            for centre in range(centre_count):
                products[row, centre] += _MISMATCH_COST * np.float32(centre_level_columns[category, centre] != level)
        limit = distances[row] - norms[row]
        may_be_nearer = False
        for centre in range(centre_count):
            may_be_nearer |= products[row, centre] + centre_norms[centre] < limit
        if not may_be_nearer:
            continue
        for centre in range(centre_count):
            if products[row, centre] + centre_norms[centre] < limit:
                distance = _squared_distance(coordinates, levels, row, centre_coordinates, centre_levels, centre)
                if distance < distances[row]:
                    distances[row] = distance
                    nearest[row] = first_number + centre
                    limit = distance - norms[row]
