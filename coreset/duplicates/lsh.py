"""The sketches that are near one another, found without comparing every pair.

Each round reads the slots in another order and sorts the rows by what they hold first, as in an LSH forest (Bawa,
Condie and Ganesan, 2005). A row is compared only with the few beside it, so a crowd of like rows costs no extra time.
"""

from threading import Lock
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from coreset.arrays import IntArray, splitmix64
from coreset.duplicates.signatures import SKETCH_BYTES, SLOTS, Sketches, scatter
from coreset.duplicates.similarity import similarity
from coreset.runtime.compute import kernel, thread_map
from coreset.runtime.progress import report_progress

ROUNDS = 32  # for each column
INDEX_BYTES = 3 * SKETCH_BYTES + 16 * ROUNDS  # for each sketch, while an index is built

_WINDOW = 8
_HEAD_SLOTS = 3  # rows are compared only if their keys' upper halves, which hash these, are equal
_TAIL_SLOTS = 10  # the lower half has three bits of each of these, and puts the nearest rows side by side
_LEAST_CROWD, _CROWD_SHARE = 100, 0.05  # of the different rows
_ATTEMPTS = 3  # what is still a crowd after these keeps only its equal rows together


class Nearest(NamedTuple):
    rows: IntArray
    similarity: NDArray[np.float64]  # 0 where no row was met


class _Sorted(NamedTuple):
    keys: NDArray[np.uint64]
    rows: IntArray


def link_families(sketches: Sketches, near: float, jobs: int) -> tuple[IntArray, int]:
    """For each row, the first row that a chain of copies leads to; and how many different rows were in crowds.

    A crowd is a chain too long to be one thing's copies. Its rows are linked afresh, each time with half the leeway.
    """
    equals, rows = _find_equals(sketches)
    parents, most = np.arange(len(equals)), max(_LEAST_CROWD, _CROWD_SHARE * len(rows))
    crowded = 0
    for _ in range(_ATTEMPTS):
        _link(sketches, rows, near, parents, jobs)
        rows = rows[np.bincount(parents[rows])[parents[rows]] > most]
        if not len(rows):
            break
        crowded = max(crowded, len(rows))
        parents[rows] = rows
        near = (near + 1) / 2
    return parents[equals], crowded


def _link(sketches: Sketches, rows: IntArray, near: float, parents: IntArray, jobs: int) -> None:
    rounds, linking = _rounds(sketches), Lock()

    def link_round(turn: int) -> None:
        ordered = _sort(sketches, rows, turn)
        with linking:
            _link_neighbours(sketches, ordered, near, parents)

    for done, _ in enumerate(thread_map(link_round, rounds, jobs), 1):
        report_progress("Finding copies", len(parents) * done // len(rounds), len(parents))
    _flatten(parents)


class Index:
    """Sketches among which the nearest to another is looked up."""

    def __init__(self, sketches: Sketches):
        distinct = _find_equals(sketches)[1]
        self._sketches = sketches
        self._orders = [_sort(sketches, distinct, turn) for turn in _rounds(sketches)]

    def nearest(self, queries: Sketches) -> Nearest:
        found = Nearest(np.zeros(len(queries.slots), np.int64), np.zeros(len(queries.slots)))
        filled = np.flatnonzero(queries.is_filled())
        for turn, ordered in enumerate(self._orders):
            asked = _sort(queries, filled, turn)
            _look_around(self._sketches, ordered, queries, asked, np.searchsorted(ordered.keys, asked.keys), found)
        return found


def _rounds(sketches: Sketches) -> range:
    return range(ROUNDS * sketches.slots.shape[1])


def _find_equals(sketches: Sketches) -> tuple[IntArray, IntArray]:
    """Each row's first equal, and those firsts. They are in an order that their contents decide, not the file."""
    hashes = np.zeros(len(sketches.slots), np.uint64)
    for column in range(sketches.slots.shape[1]):
        for words in (sketches.numbers[:, column], *sketches.slots[:, column].view(np.uint64).T):
            hashes = splitmix64(hashes + words + np.uint64(1))
    equals, filled = np.arange(len(hashes)), np.flatnonzero(sketches.is_filled())
    _, firsts, which = np.unique(hashes[filled], return_index=True, return_inverse=True)
    equals[filled] = filled[firsts][which]
    return equals, filled[firsts]


def _sort(sketches: Sketches, rows: IntArray, turn: int) -> _Sorted:
    """Every other round sorts by the numbers too, which parts the texts of one template."""
    keys = np.empty(len(sketches.slots), np.uint64)
    column, order = turn // ROUNDS, np.random.default_rng(turn).permutation(SLOTS)
    _fill_keys(sketches, column, order, turn % 2, keys)
    keys = keys[rows]
    places = np.argsort(keys, kind="stable")
    return _Sorted(keys[places], rows[places])


@kernel
def _fill_keys(sketches: Sketches, column: int, order: Any, with_numbers: int, keys: Any) -> None:
    for row in range(len(keys)):
        head = np.uint64(with_numbers * sketches.numbers[row, column])
        tail = met = 0
        for slot in order:
            value = sketches.slots[row, column, slot]
            if not value:
                continue
            if met < _HEAD_SLOTS:
                head = scatter(head + np.uint64(slot << 8 | value))
            else:
                tail |= (value & 7) << 3 * (_HEAD_SLOTS + _TAIL_SLOTS - 1 - met)
            met += 1
            if met == _HEAD_SLOTS + _TAIL_SLOTS:
                break
        keys[row] = head << np.uint64(32) | np.uint64(tail)


@kernel
def _start_alike(key: np.uint64, other: np.uint64) -> bool:
    return bool(key >> np.uint64(32) == other >> np.uint64(32))


@kernel
def _link_neighbours(sketches: Sketches, ordered: _Sorted, near: float, parents: Any) -> None:
    for place in range(len(ordered.rows)):
        for before in range(max(0, place - _WINDOW), place):
            if _start_alike(ordered.keys[place], ordered.keys[before]):
                row, other = ordered.rows[place], ordered.rows[before]
                if similarity(sketches, row, sketches, other) >= near:
                    roots = _root(parents, row), _root(parents, other)
                    parents[max(roots)] = min(roots)


@kernel
def _root(parents: Any, row: int) -> int:
    while parents[row] != row:
        parents[row] = parents[parents[row]]
        row = parents[row]
    return row


@kernel
def _flatten(parents: Any) -> None:
    for row in range(len(parents)):
        parents[row] = parents[parents[row]]  # a parent comes before its child, so it is done


@kernel
def _look_around(
    sketches: Sketches, ordered: _Sorted, queries: Sketches, asked: _Sorted, places: Any, found: Nearest
) -> None:
    for at, query in enumerate(asked.rows):
        for place in range(max(0, places[at] - _WINDOW), min(len(ordered.rows), places[at] + _WINDOW)):
            if _start_alike(asked.keys[at], ordered.keys[place]):
                nearness = similarity(queries, query, sketches, ordered.rows[place])
                if nearness > found.similarity[query]:
                    found.rows[query] = ordered.rows[place]
                    found.similarity[query] = nearness
