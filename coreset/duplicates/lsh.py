"""Find similar signatures without comparing every pair, by locality-sensitive hashing (LSH).

Each round reads the slots in another order and sorts the rows by the first slots that they have filled, as in an LSH
forest (Bawa, Condie and Ganesan, 2005). A row is compared only with the few beside it in that order, so a large group
of similar rows costs no extra time.
"""

from typing import NamedTuple

import numpy as np

from coreset.arrays import BoolArray, Float64Array, HashArray, IntArray, splitmix64
from coreset.duplicates.letters import mix_bits
from coreset.duplicates.signatures import SIGNATURE_BYTES, SLOTS, Signatures, similarity
from coreset.duplicates.wording import Wording
from coreset.runtime.compute import kernel, thread_map
from coreset.runtime.progress import report_progress

_ROUNDS_PER_COLUMN = 32
INDEX_BYTES = 3 * SIGNATURE_BYTES + 16 * _ROUNDS_PER_COLUMN  # Each signature takes this much while an index is built.

_WINDOW = 8  # A row is compared with this many rows on each side of it.
_BUCKET_SLOTS = 3  # The upper half of a sort key hashes this many slots. Only rows that agree in it are compared.
_ORDER_SLOTS = 10  # The lower half has three bits of each of this many more, which puts the nearest rows side by side.
MIN_OVERSIZED_ROWS = 100  # A cluster of up to this many distinct rows is never oversized.
OVERSIZED_SHARE = 0.05  # Nor is a cluster of up to this share of all distinct rows.
_MAX_ATTEMPTS = 3  # A cluster that is still oversized after these keeps only its equal rows together.


class Neighbours(NamedTuple):
    """The most similar indexed row for each query."""

    rows: IntArray
    similarity: Float64Array  # It is 0 where the search met no row.


class _SortedRows(NamedTuple):
    keys: HashArray
    rows: IntArray


def cluster_signatures(
    signatures: Signatures, min_similarity: float, jobs: int, wording: Wording | None = None
) -> tuple[IntArray, int]:
    """Cluster the rows by single linkage: a duplicate of a duplicate is in the same cluster.

    A chain of similar rows can grow too long to be the duplicates of one thing. The rows of such an oversized cluster
    are linked again, each time with a threshold that is halfway closer to 1. Given their `wording`, similar rows are
    linked only if they share it.

    Return the first row of each row's cluster, and the number of distinct rows that were in oversized clusters.
    """
    first_equal, rows = _find_equal_signatures(signatures, wording)
    max_size = max(MIN_OVERSIZED_ROWS, OVERSIZED_SHARE * len(rows))
    first_rows = np.arange(signatures.row_count)
    oversized_count = 0
    for _ in range(_MAX_ATTEMPTS):
        first_rows = _link_rows(signatures, rows, min_similarity, first_rows, jobs, wording)
        sizes = np.bincount(first_rows[rows])
        rows = rows[sizes[first_rows[rows]] > max_size]
        if not len(rows):
            break
        oversized_count = max(oversized_count, len(rows))
        first_rows[rows] = rows
        min_similarity = (min_similarity + 1) / 2
    return first_rows[first_equal], oversized_count


def _link_rows(
    signatures: Signatures,
    rows: IntArray,
    min_similarity: float,
    first_rows: IntArray,
    jobs: int,
    wording: Wording | None,
) -> IntArray:
    """Merge the clusters of those rows that are similar. A row's cluster is represented by its first row."""

    def find_links(round_number: int) -> tuple[IntArray, BoolArray]:
        ordered = _sort_rows(signatures, rows, round_number)
        is_linked = np.zeros((_WINDOW, len(rows)), bool)
        _mark_similar_neighbours(signatures, ordered, min_similarity, first_rows, is_linked)
        if wording:
            for distance, marks in enumerate(is_linked, 1):
                positions = np.flatnonzero(marks)
                marks[positions] = wording.is_shared(ordered.rows[positions], ordered.rows[positions - distance])
        return ordered.rows, is_linked

    rounds = _rounds(signatures)
    for done, (ordered_rows, is_linked) in enumerate(thread_map(find_links, rounds, jobs), 1):
        # Taking one distance at a time bounds the graph, and its memory, to one edge for each row.
        for distance in range(1, _WINDOW + 1):
            positions = np.flatnonzero(is_linked[distance - 1])
            first_rows = merge_clusters(first_rows, ordered_rows[positions], ordered_rows[positions - distance])
        report_progress("Finding duplicates", signatures.row_count * done // len(rounds), signatures.row_count)
    return first_rows


def merge_clusters(first_rows: IntArray, rows: IntArray, linked_rows: IntArray) -> IntArray:
    """Return each row's first row once the clusters of the linked pairs are merged into connected components."""
    edges = np.array([first_rows[rows], first_rows[linked_rows]])
    edges = edges[:, edges[0] != edges[1]]
    if not edges.size:
        return first_rows

    from scipy.sparse import coo_array
    from scipy.sparse.csgraph import connected_components

    # The graph has a node only for each cluster that an edge touches. The nodes are sorted, so a component's first
    # node is its first row.
    nodes, ends = np.unique(edges.ravel(), return_inverse=True)
    graph = coo_array((np.ones(edges.shape[1], bool), tuple(ends.reshape(2, -1))), (len(nodes), len(nodes)))
    _, components = connected_components(graph, directed=False)
    _, first_nodes = np.unique(components, return_index=True)
    merged = np.arange(len(first_rows))
    merged[nodes] = nodes[first_nodes][components]
    return merged[first_rows]


class LshIndex:
    """An index of signatures, in which the most similar one to a query is looked up."""

    def __init__(self, signatures: Signatures):
        _, distinct_rows = _find_equal_signatures(signatures)
        self._signatures = signatures
        self._orders = [_sort_rows(signatures, distinct_rows, round_number) for round_number in _rounds(signatures)]

    def nearest(self, queries: Signatures) -> Neighbours:
        best = Neighbours(np.zeros(queries.row_count, np.int64), np.zeros(queries.row_count))
        query_rows = np.flatnonzero(queries.has_content())
        for round_number, ordered in enumerate(self._orders):
            ordered_queries = _sort_rows(queries, query_rows, round_number)
            positions = np.searchsorted(ordered.keys, ordered_queries.keys)
            _search_windows(self._signatures, ordered, queries, ordered_queries, positions, best)
        return best


def _rounds(signatures: Signatures) -> range:
    return range(_ROUNDS_PER_COLUMN * signatures.column_count)


def _find_equal_signatures(signatures: Signatures, wording: Wording | None = None) -> tuple[IntArray, IntArray]:
    """Return the first row with each row's signature, and the first row of each distinct, non-empty signature.

    The distinct rows are ordered by their hashes, so that the order of the file decides nothing.
    """
    hashes = wording.hash_rows() if wording else np.zeros(signatures.row_count, np.uint64)
    for column in range(signatures.column_count):
        hashes += splitmix64(signatures.keys[:, column].astype(np.uint64))
        slot_words = signatures.slots[:, column].view(np.uint64).T
        for words in (signatures.digit_hashes[:, column], *slot_words):
            hashes = splitmix64(hashes + words + np.uint64(1))

    rows = np.flatnonzero(signatures.has_content())
    _, first_indices, inverse = np.unique(hashes[rows], return_index=True, return_inverse=True)
    distinct_rows = rows[first_indices]
    first_equal = np.arange(signatures.row_count)
    first_equal[rows] = distinct_rows[inverse]
    return first_equal, distinct_rows


def _sort_rows(signatures: Signatures, rows: IntArray, round_number: int) -> _SortedRows:
    """Sort the rows by this round's key.

    Every other round also sorts by the numbers in the texts, which separates texts that share a template.
    """
    column = round_number // _ROUNDS_PER_COLUMN
    slot_order = np.random.default_rng(round_number).permutation(SLOTS)
    uses_digits = round_number % 2 == 1
    keys = np.empty(signatures.row_count, np.uint64)
    _fill_sort_keys(signatures, column, slot_order, uses_digits, keys)
    keys = keys[rows]
    order = np.argsort(keys, kind="stable")
    return _SortedRows(keys[order], rows[order])


@kernel
def _fill_sort_keys(
    signatures: Signatures, column: int, slot_order: IntArray, uses_digits: bool, keys: HashArray
) -> None:
    for row in range(len(keys)):
        bucket = np.uint64(signatures.digit_hashes[row, column] if uses_digits else 0)
        bucket += np.uint64(signatures.keys[row, column]) << np.uint64(32)
        order_bits = 0
        slots_read = 0
        for slot in slot_order:
            value = signatures.slots[row, column, slot]
            if not value:
                continue
            if slots_read < _BUCKET_SLOTS:
                bucket = mix_bits(bucket + np.uint64(slot << 8 | value))
            else:
                order_bits |= (value & 7) << 3 * (_BUCKET_SLOTS + _ORDER_SLOTS - 1 - slots_read)
            slots_read += 1
            if slots_read == _BUCKET_SLOTS + _ORDER_SLOTS:
                break
        keys[row] = bucket << np.uint64(32) | np.uint64(order_bits)


@kernel
def _share_bucket(key: np.uint64, other_key: np.uint64) -> bool:
    return bool(key >> np.uint64(32) == other_key >> np.uint64(32))


@kernel
def _mark_similar_neighbours(
    signatures: Signatures, ordered: _SortedRows, min_similarity: float, first_rows: IntArray, is_linked: BoolArray
) -> None:
    """Set `is_linked[distance - 1, position]` where a row is similar to the one that far before it in the order.

    Rows that are known to share a cluster are not compared again. That knowledge may lag behind the other threads,
    which costs time but changes no cluster.
    """
    for position in range(len(ordered.rows)):
        for distance in range(1, min(_WINDOW, position) + 1):
            if not _share_bucket(ordered.keys[position], ordered.keys[position - distance]):
                break
            row, other_row = ordered.rows[position], ordered.rows[position - distance]
            if first_rows[row] != first_rows[other_row]:
                is_linked[distance - 1, position] = similarity(signatures, row, signatures, other_row) >= min_similarity


@kernel
def _search_windows(
    signatures: Signatures,
    ordered: _SortedRows,
    queries: Signatures,
    ordered_queries: _SortedRows,
    positions: IntArray,
    best: Neighbours,
) -> None:
    """Compare each query with the rows around its position in the sorted index, and update `best`."""
    for index, query in enumerate(ordered_queries.rows):
        start = max(0, positions[index] - _WINDOW)
        stop = min(len(ordered.rows), positions[index] + _WINDOW)
        for position in range(start, stop):
            if _share_bucket(ordered_queries.keys[index], ordered.keys[position]):
                score = similarity(queries, query, signatures, ordered.rows[position])
                if score > best.similarity[query]:
                    best.rows[query] = ordered.rows[position]
                    best.similarity[query] = score
