"""Link the rows that must not be on both sides of a split, because any one of their texts or images matches.

Each way of matching gives *keys*: numbers that rows share if, for example, they hold near-duplicates of one text, in
whichever column. The clusters are the connected components of the rows and their keys.
"""

from collections.abc import Iterator
from functools import partial
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from coreset.arrays import BoolArray, HashArray, IntArray, splitmix64
from coreset.duplicates.clusters import DuplicateClusters, cluster_within_memory, first_equal_rows, number_clusters
from coreset.duplicates.columns import EMBEDDINGS, IMAGES, TEXTS, DuplicateCriteria, TableContent
from coreset.duplicates.hashing import (
    NumberedColumnsHasher,
    SignatureHasher,
    TextHasher,
    VectorHasher,
    check_signature_memory,
    hash_values,
    map_batches,
)
from coreset.duplicates.images import PhotoHasher, list_images, photo_name
from coreset.duplicates.letters import build_hash_table, find_slots
from coreset.duplicates.lsh import merge_clusters
from coreset.duplicates.quotations import find_quotations, hash_quotable
from coreset.duplicates.signatures import Signatures
from coreset.io.table import Table
from coreset.options import ResourceOptions

_MIN_LINKING_LETTERS = 8  # Unrelated rows share shorter texts, such as "Yes".
# A key is a stock value, such as a refusal or a placeholder image, if more distinct rows have it than both of these.
_MAX_SHARING_ROWS = 50
_MAX_SHARING_SHARE = 0.05


class _Keys(NamedTuple):
    rows: IntArray
    values: IntArray
    can_link: BoolArray  # Where this is false, the key links only rows whose other keys are equal too.
    is_own: BoolArray  # Where this is false, the key is that of another row's text, which this row quotes.


def link_duplicates(
    content: TableContent,
    criteria: DuplicateCriteria,
    resources: ResourceOptions,
    max_cluster_rows: int,
    link_equal_rows: bool = False,
) -> DuplicateClusters:
    """Cluster the rows that share a text, an image or an embedding.

    Shared values can chain most of a table together. In a cluster of more than `max_cluster_rows`, the values that
    most rows share stop linking, until it falls apart. Rows that match in everything always stay together.
    """
    row_count = content.table.row_count
    linker = _Linker(content, criteria, resources)
    keys = _concatenate_keys(list(linker.find_keys()))
    whole_rows = _first_rows_with_same_keys(keys, row_count)
    first_rows = whole_rows
    if link_equal_rows:
        first_rows = merge_clusters(first_rows, np.arange(row_count), first_equal_rows(content, resources))

    # Equal rows have the same keys, so one of them stands for all.
    is_candidate = keys.can_link & (whole_rows[keys.rows] == keys.rows)
    values, rows = np.divmod(np.unique(keys.values[is_candidate] * row_count + keys.rows[is_candidate]), row_count)
    sharing_rows = np.bincount(values)[values]
    linked_rows = rows[np.searchsorted(values, values)]
    limit = max(_MAX_SHARING_ROWS, _MAX_SHARING_SHARE * np.count_nonzero(whole_rows == np.arange(row_count)))
    is_used = sharing_rows <= limit
    while True:
        linked = merge_clusters(first_rows, rows[is_used], linked_rows[is_used])
        is_chained = is_used & (sharing_rows > 1) & (np.bincount(linked)[linked[rows]] > max_cluster_rows)
        if not is_chained.any():
            break
        is_used &= ~(is_chained & (sharing_rows > max(1, 3 * sharing_rows[is_chained].max() // 4)))

    unlinked_count = len(np.unique(rows[np.isin(values, values[linked[rows] != linked[linked_rows]])]))
    basis, columns = content.linked_basis, content.linked_names
    return DuplicateClusters(number_clusters(linked), basis, columns, linker.oversized_rows, unlinked_count)


def _concatenate_keys(parts: list[_Keys]) -> _Keys:
    """Join the keys of several ways of matching, each with numbers of its own."""
    starts = np.cumsum([0, *(part.values.max(initial=0) + 1 for part in parts)])
    parts = [part._replace(values=part.values + start) for part, start in zip(parts, starts, strict=False)]
    return _Keys(*(np.concatenate(arrays) for arrays in zip(*parts, strict=True)))


def _first_rows_with_same_keys(keys: _Keys, row_count: int) -> IntArray:
    """Return the first row that has each row's own keys, in any order. A row without keys is like no other."""
    hashes = np.zeros(row_count, np.uint64)
    np.add.at(hashes, keys.rows[keys.is_own], splitmix64(keys.values[keys.is_own].astype(np.uint64) + np.uint64(1)))
    _, first_rows, inverse = np.unique(hashes, return_index=True, return_inverse=True)
    return np.where(hashes == 0, np.arange(row_count), first_rows[inverse])


class _Linker:
    """Finds the keys of one table's rows."""

    def __init__(self, content: TableContent, criteria: DuplicateCriteria, resources: ResourceOptions):
        self.content = content
        self.criteria = criteria
        self.resources = resources
        self.oversized_rows = 0

    @property
    def table(self) -> Table:
        return self.content.table

    def find_keys(self) -> Iterator[_Keys]:
        content, cells = self.content, self.content.sample.cells
        if names := [*content.names_by_basis.get(TEXTS, []), *content.short_texts]:
            yield self._text_keys(TextHasher.fit_for_linking(cells.select(names), self.criteria.roles))
        for name in (*content.names_by_basis.get(IMAGES, []), *content.names_by_basis.get(EMBEDDINGS, [])):
            yield self._vector_keys(VectorHasher.fit(content, [name], self.criteria))
        if content.numbered_columns:
            yield self._vector_keys(NumberedColumnsHasher.fit(content))
        if names := content.image_names:
            hasher = PhotoHasher.fit(cells.select(names), self.table, self.criteria.runtime.jobs)
            yield self._vector_keys(hasher)
            yield self._photo_name_keys(hasher)

    def _text_keys(self, hasher: TextHasher) -> _Keys:
        """Cluster the texts of all columns together, and find the rows that quote another row's text whole."""
        row_count, width = self.table.row_count, hasher.signature_count
        check_signature_memory(row_count * width, self.resources)
        signatures = Signatures.empty(row_count, width)
        text_hashes = np.zeros((row_count, width), np.uint64)
        batches = map_batches(partial(_hash_texts, hasher), self.table, hasher, self.resources, signatures.slots.nbytes)
        for start, (batch_signatures, batch_hashes) in batches:
            signatures.put(start + np.arange(len(batch_hashes)), batch_signatures)
            text_hashes[start : start + len(batch_hashes)] = batch_hashes
        signatures = signatures.stacked()
        labels = self._cluster(signatures)
        entries = np.flatnonzero(signatures.has_content())
        can_link = signatures.lengths[entries, 0] >= _MIN_LINKING_LETTERS
        del signatures

        quoting_rows, quoted_entries = self._find_quotations(hasher, text_hashes.ravel())
        return _Keys(
            rows=np.concatenate([entries // width, quoting_rows]),
            values=labels[np.concatenate([entries, quoted_entries])],
            can_link=np.concatenate([can_link, np.ones(len(quoting_rows), bool)]),
            is_own=np.arange(len(entries) + len(quoting_rows)) < len(entries),
        )

    def _find_quotations(self, hasher: TextHasher, text_hashes: HashArray) -> tuple[IntArray, IntArray]:
        """Return the rows that contain one of the hashed texts, and the index of that text."""
        entries = np.flatnonzero(text_hashes)
        table = build_hash_table(text_hashes[entries])
        entry_of_slot = np.zeros(len(table), np.int64)
        entry_of_slot[find_slots(table, text_hashes[entries])] = entries
        rows, quoted = [], []
        task = partial(_quotations_in_batch, hasher, table)
        for start, (batch_rows, slots) in map_batches(task, self.table, hasher, self.resources):
            rows.append(start + batch_rows)
            quoted.append(entry_of_slot[slots])
        return np.concatenate(rows), np.concatenate(quoted)

    def _vector_keys(self, hasher: SignatureHasher) -> _Keys:
        check_signature_memory(self.table.row_count, self.resources)
        batches = list(map_batches(hasher, self.table, hasher, self.resources))
        rows = np.concatenate([start + batch_rows for start, (_, batch_rows) in batches])
        signatures = Signatures.concatenate([batch_signatures for _, (batch_signatures, _) in batches], axis=0)
        del batches
        entries = np.flatnonzero(signatures.has_content())
        return _own_keys(rows[entries], self._cluster(signatures)[entries])

    def _photo_name_keys(self, hasher: PhotoHasher) -> _Keys:
        batches = list(map_batches(_hash_photo_names, self.table, hasher, self.resources))
        rows = np.concatenate([start + batch_rows for start, (_, batch_rows) in batches])
        hashes = np.concatenate([batch_hashes for _, (batch_hashes, _) in batches])
        keys = _own_keys(rows, np.unique(hashes, return_inverse=True)[1])
        # One image under many names makes equal rows, so names tell rows apart only if pixels may be lacking.
        return keys._replace(is_own=keys.is_own & bool(self.content.attachments))

    def _cluster(self, signatures: Signatures) -> IntArray:
        labels, oversized_rows = cluster_within_memory(signatures, self.criteria.min_similarity, self.resources)
        self.oversized_rows = max(self.oversized_rows, oversized_rows)
        return labels


def _own_keys(rows: IntArray, values: IntArray) -> _Keys:
    return _Keys(rows, values, np.ones(len(rows), bool), np.ones(len(rows), bool))


def _hash_texts(hasher: TextHasher, batch: pa.Table) -> tuple[Signatures, HashArray]:
    column_texts = hasher.read_texts(batch)
    return hasher.hash_texts(column_texts), np.column_stack([hash_quotable(texts) for texts in column_texts])


def _quotations_in_batch(hasher: TextHasher, table: HashArray, batch: pa.Table) -> tuple[IntArray, IntArray]:
    rows, slots = zip(*(find_quotations(texts, table) for texts in hasher.read_texts(batch)), strict=True)
    return np.concatenate(rows), np.concatenate(slots)


def _hash_photo_names(batch: pa.Table) -> tuple[HashArray, IntArray]:
    references, rows = list_images(batch)
    return hash_values(map(photo_name, references)), rows
