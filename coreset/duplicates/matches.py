"""Find the rows of one table that duplicate rows of another, for decontamination and to count data leakage.

One table goes into an index, and the other is streamed past it, so only the first is in memory.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from coreset.arrays import Float64Array, IntArray
from coreset.dataset.matching import find_equal_rows
from coreset.duplicates.columns import (
    EMBEDDINGS,
    IMAGES,
    ROWS,
    TEXTS,
    DuplicateCriteria,
    TableContent,
    infer_content,
    mean_word_count,
)
from coreset.duplicates.decontamination import read_items, search_items
from coreset.duplicates.hashing import (
    NumberedColumnsHasher,
    SignatureHasher,
    TextHasher,
    VectorHasher,
    map_batches,
)
from coreset.duplicates.images import PhotoHasher
from coreset.duplicates.lsh import INDEX_BYTES, LshIndex
from coreset.duplicates.signatures import Signatures
from coreset.errors import CoresetError, Option
from coreset.features.alignment import align_column
from coreset.features.categorical import is_binary
from coreset.features.columns import ColumnSpec, match_names
from coreset.features.vector import vector_width
from coreset.io.table import Table
from coreset.options import ResourceOptions
from coreset.runtime.compute import check_memory


class IncomparableError(CoresetError):
    """Two tables have no columns by which their rows could be compared."""


@dataclass(frozen=True)
class Matches:
    """The rows of a table that have a duplicate in another table."""

    rows: IntArray  # They are sorted, and each occurs once.
    sources: IntArray  # For each of the rows, this is the most similar row of the other table.
    similarity: Float64Array
    basis: str  # It is "images", "texts", "embeddings", or "rows" for equal rows.


class _HashedTable(NamedTuple):
    table: Table
    hasher: SignatureHasher


def find_contaminated(
    table: Table, benchmark: Table, criteria: DuplicateCriteria, resources: ResourceOptions
) -> Matches:
    """Find the table's rows that contain a text of the benchmark, or have one of its images, embeddings or rows."""
    pair = _TablePair(table, benchmark, criteria)
    content, found = pair.content, []
    if content.linked_basis == ROWS or (content.basis == ROWS and pair.has_same_columns):
        found.append(pair.match(resources))
    for basis, hasher, other_hasher in pair.media_hashers():
        queries, indexed = _HashedTable(table, hasher), _HashedTable(benchmark, other_hasher)
        found.append(_match_similar(queries, indexed, basis, criteria.min_similarity, resources))
    if TEXTS in content.names_by_basis or content.short_texts:
        has_images = content.basis == pair.other_content.basis == IMAGES
        items = read_items(benchmark, content, criteria.roles, resources.memory, has_images)
        if len(items.rows):
            rows, sources, similarity = search_items(content, items, criteria.roles, criteria.min_similarity, resources)
            found.append(Matches(rows, sources, similarity, TEXTS))
        elif not found:
            raise IncomparableError(
                f"{pair.other_name} has no texts to look for in {table.name}, so ",
                Option("exclude_like"),
                " would exclude nothing. Give it a table with a column of questions or chats.",
            )
    if not found:
        raise pair.incomparable(content.linked_basis)
    return _best_matches(found)


def _best_matches(found: list[Matches]) -> Matches:
    """Join the results of several searches. A row that more than one found keeps its most similar source."""
    rows = np.concatenate([matches.rows for matches in found])
    sources = np.concatenate([matches.sources for matches in found])
    similarity = np.concatenate([matches.similarity for matches in found])
    best = _best_of_each_row(rows, similarity)
    return Matches(rows[best], sources[best], similarity[best], found[0].basis)


def _best_of_each_row(rows: IntArray, similarity: Float64Array) -> IntArray:
    """Return the index of each distinct row's highest similarity, in the order of the rows."""
    best_first = np.argsort(-similarity, kind="stable")
    return best_first[np.unique(rows[best_first], return_index=True)[1]]


def find_duplicates_of(table: Table, other: Table, criteria: DuplicateCriteria, resources: ResourceOptions) -> Matches:
    """Find the table's rows that are duplicates of the other's, in every text column or every image column."""
    return _TablePair(table, other, criteria).match(resources)


def find_duplicates_in(table: Table, other: Table, criteria: DuplicateCriteria, resources: ResourceOptions) -> Matches:
    """Find the other's rows that are duplicates of the table's. The criteria still name the columns of `table`."""
    return _TablePair(table, other, criteria).match(resources, query_other=True)


class _TablePair:
    """Pairs up the columns of two tables, so that their rows are hashed in the same way."""

    def __init__(self, table: Table, other: Table, criteria: DuplicateCriteria):
        self.criteria = criteria
        self.content = infer_content(table, criteria.column_spec, criteria.roles)
        every_column = ColumnSpec(tuple(other.schema.names), frozenset(), {}, None, None)
        self.other_content = infer_content(other, every_column)
        self.other_name = "the other table" if other.name == table.name else other.name
        self.other_name_of = match_names(self.content.names_by_basis[ROWS], other.schema.names)

    def match(self, resources: ResourceOptions, query_other: bool = False) -> Matches:
        """Match the rows on the most reliable basis that both tables allow.

        The result lists rows of the first table, or with `query_other` rows of the other.
        """
        if self.content.basis == ROWS:
            equal = find_equal_rows(self.content.table, self.other_content.table, self._plain_names(), resources)
            rows = np.flatnonzero(equal.is_found) if query_other else equal.rows
            return Matches(rows, equal.first_matches if query_other else equal.sources, np.ones(len(rows)), ROWS)

        basis, signature_hasher, other_signature_hasher = self._signature_hashers()
        queries = _HashedTable(self.content.table, signature_hasher)
        indexed = _HashedTable(self.other_content.table, other_signature_hasher)
        if query_other:
            queries, indexed = indexed, queries
        return _match_similar(queries, indexed, basis, self.criteria.min_similarity, resources)

    @property
    def has_same_columns(self) -> bool:
        """Whether the other table has all the matched columns, apart from the label."""
        return set(self.content.names_by_basis[ROWS]) - {self.criteria.column_spec.label} <= set(self.other_name_of)

    def media_hashers(self) -> Iterator[tuple[str, SignatureHasher, SignatureHasher]]:
        """Yield each way in which the tables' images or embeddings can be compared, with a hasher for each table."""
        content, other = self.content, self.other_content
        for basis in (IMAGES, EMBEDDINGS):
            if basis in content.names_by_basis and (hashers := self._vector_hashers(basis)):
                yield basis, *hashers
        if content.image_names and other.image_names:
            cells = content.sample.cells.select(content.image_names)
            photos = PhotoHasher.fit(cells, content.table, self.criteria.runtime.jobs)
            yield IMAGES, photos, replace(photos, names=other.image_names, table=other.table)
        if content.numbered_columns and all(column.name in self.other_name_of for column in content.numbered_columns):
            numbered = NumberedColumnsHasher.fit(content)
            other_columns = {self.other_name_of[name]: column for name, column in numbered.columns.items()}
            yield EMBEDDINGS, numbered, replace(numbered, columns=other_columns)

    def _signature_hashers(self) -> tuple[str, SignatureHasher, SignatureHasher]:
        """Return the first basis that both tables allow, and a hasher for each table."""
        for basis in self.content.names_by_basis:
            if basis == ROWS:
                continue
            hashers = self._text_hashers() if basis == TEXTS else self._vector_hashers(basis)
            if hashers:
                return basis, hashers[0], hashers[1]
        raise self.incomparable(self.content.basis)

    def _text_hashers(self) -> tuple[TextHasher, TextHasher] | None:
        """Compare the texts column by column if both tables have the same columns, and otherwise by segments."""
        names = self.content.names_by_basis[TEXTS]
        by_segments = any(name not in self.other_name_of for name in names)
        other_names = self._other_text_names() if by_segments else [self.other_name_of[name] for name in names]
        if not other_names:
            return None
        hasher = TextHasher.fit(self.content.sample.cells.select(names), self.criteria.roles)
        other_hasher = TextHasher.fit(self.other_content.sample.cells.select(other_names), self.criteria.roles)

        other_roles = other_hasher.roles_by_column
        if not by_segments:
            other_roles = dict(zip(other_names, hasher.roles_by_column.values(), strict=True))
        # What is boilerplate in either table counts in neither.
        boilerplate = np.union1d(hasher.boilerplate, other_hasher.boilerplate)
        return (
            TextHasher(hasher.roles_by_column, boilerplate, by_segments),
            TextHasher(other_roles, boilerplate, by_segments),
        )

    def _other_text_names(self) -> list[str]:
        """Return the other table's text columns.

        With few or short rows, no column may be recognised as text. The one with the most words is then taken.
        """
        names = self.content.names_by_basis[TEXTS]
        same_named = [self.other_name_of[name] for name in names if name in self.other_name_of]
        texts = [column.name for column in self.other_content.matched if column.kind == "text"]
        if same_named or texts:
            return list(dict.fromkeys(same_named + texts))
        cells = self.other_content.sample.cells
        candidates = [name for name in cells.schema.names if _holds_words(self.other_content, name)]
        candidates.sort(key=lambda name: mean_word_count(cells[name]))
        return candidates[-1:]

    def _vector_hashers(self, basis: str) -> tuple[VectorHasher, VectorHasher] | None:
        """Pair the image or embedding columns by name, or failing that in their order."""
        names = self.content.names_by_basis[basis]
        other_names = self.other_content.names_by_basis.get(basis, [])
        pairs = match_names(names, other_names) or dict(zip(names, other_names, strict=False))
        if basis == EMBEDDINGS:
            cells, other_cells = self.content.sample.cells, self.other_content.sample.cells
            pairs = {
                name: other_name
                for name, other_name in pairs.items()
                if vector_width(cells[name]) == vector_width(other_cells[other_name])
            }
        if not pairs:
            return None
        hasher = VectorHasher.fit(self.content, list(pairs), self.criteria)
        other_models = {pairs[name]: models for name, models in hasher.models_by_column.items()}
        return hasher, replace(hasher, models_by_column=other_models, table=self.other_content.table)

    def _plain_names(self) -> dict[str, str]:
        """Pair the plain columns. The other table may lack the label."""
        names = {}
        for column in self.content.matched:
            other_name = self.other_name_of.get(column.name)
            if other_name and align_column(column, self.other_content.sample, other_name):
                names[column.name] = other_name
            elif column.name != self.criteria.column_spec.label:
                raise self.incomparable(f'column "{column.name}"')
        if not names:
            raise self.incomparable("columns")
        return names

    def incomparable(self, unpaired: str) -> IncomparableError:
        """Return the error for another table that lacks something of the first, such as its "images"."""
        return IncomparableError(
            f"{self.other_name} has nothing that corresponds to the {unpaired} of "
            f"{self.content.table.name}, so their rows cannot be compared. Name the columns that both have with ",
            Option("columns"),
            ", or declare a text column with ",
            Option("kinds"),
            ".",
        )


def _holds_words(content: TableContent, name: str) -> bool:
    arrow_type = content.sample.cells[name].type
    if pa.types.is_nested(arrow_type) or is_binary(arrow_type):
        return False
    return content.sample.infer_format(name).value_type == "text"


def _match_similar(
    queries: _HashedTable, indexed: _HashedTable, basis: str, min_similarity: float, resources: ResourceOptions
) -> Matches:
    index, indexed_rows = _build_index(indexed, resources)
    match_batch = partial(_match_batch, queries.hasher, index, min_similarity)
    rows, sources, similarities = [], [], []
    for start, (batch_rows, entries, similarity) in map_batches(match_batch, queries.table, queries.hasher, resources):
        rows.append(start + batch_rows)
        sources.append(indexed_rows[entries])
        similarities.append(similarity)
    return Matches(np.concatenate(rows), np.concatenate(sources), np.concatenate(similarities), basis)


def _build_index(indexed: _HashedTable, resources: ResourceOptions) -> tuple[LshIndex, IntArray]:
    """Return an index of the table's signatures, and the row that each of its entries is from."""
    table, hasher = indexed
    signature_batches, row_batches = [], []
    needed_bytes = 0
    for start, (signatures, rows) in map_batches(hasher, table, hasher, resources):
        signature_batches.append(signatures)
        row_batches.append(start + rows)
        needed_bytes += INDEX_BYTES * signatures.row_count * signatures.column_count
        bytes_to_come = needed_bytes * (table.row_count - start) // max(start, signatures.row_count, 1)
        check_memory(needed_bytes, resources.memory, f"Looking for the rows of {table.name}", later=bytes_to_come)

    # The entries are sorted by row, so that the first of several equal signatures does not depend on the batch size.
    rows = np.concatenate(row_batches)
    order = np.argsort(rows, kind="stable")
    return LshIndex(Signatures.concatenate(signature_batches, axis=0).take(order)), rows[order]


def _match_batch(
    hasher: SignatureHasher, index: LshIndex, min_similarity: float, batch: pa.Table
) -> tuple[IntArray, IntArray, Float64Array]:
    """Return the batch's rows that have a match, the index entry that each matches best, and their similarity."""
    signatures, rows = hasher(batch)
    nearest = index.nearest(signatures)
    matched = np.flatnonzero(nearest.similarity >= min_similarity)
    best = matched[_best_of_each_row(rows[matched], nearest.similarity[matched])]
    return rows[best], nearest.rows[best], nearest.similarity[best]
