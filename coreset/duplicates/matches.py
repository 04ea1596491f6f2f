"""Find the rows of one table that duplicate rows of another, for decontamination and to count data leakage.

One table's signatures go into an LSH index, and the other table is streamed past it, so only the first is in memory.
"""

from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from coreset.arrays import Float64Array, IntArray
from coreset.dataset.matching import find_equal_rows
from coreset.duplicates.columns import (
    EMBEDDINGS,
    ROWS,
    TEXTS,
    DuplicateCriteria,
    TableContent,
    infer_content,
    mean_word_count,
    vector_width,
)
from coreset.duplicates.hashing import SignatureHasher, TextHasher, VectorHasher, map_batches
from coreset.duplicates.lsh import INDEX_BYTES, LshIndex
from coreset.duplicates.signatures import Signatures
from coreset.errors import CoresetError, Option
from coreset.features.alignment import align_column
from coreset.features.cell_values import is_binary
from coreset.features.columns import ColumnSpec, match_names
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
    """Find the table's rows in which any text column or turn resembles any of the benchmark's, whatever their names."""
    return _TablePair(table, benchmark, criteria, by_segments=True).match(resources)


def find_duplicates_of(table: Table, other: Table, criteria: DuplicateCriteria, resources: ResourceOptions) -> Matches:
    """Find the table's rows that are duplicates of the other's, by the rule that holds within a cluster."""
    return _TablePair(table, other, criteria).match(resources)


def find_duplicates_in(table: Table, other: Table, criteria: DuplicateCriteria, resources: ResourceOptions) -> Matches:
    """Find the other's rows that are duplicates of the table's. The criteria still name the columns of `table`."""
    return _TablePair(table, other, criteria).match(resources, query_other=True)


class _TablePair:
    """Pairs up the columns of two tables, so that their rows are hashed in the same way."""

    def __init__(self, table: Table, other: Table, criteria: DuplicateCriteria, by_segments: bool = False):
        self.criteria = criteria
        self.by_segments = by_segments
        self.content = infer_content(table, criteria.column_spec, criteria.roles)
        every_column = ColumnSpec(tuple(other.schema.names), frozenset(), {}, None, None)
        self.other_content = infer_content(other, every_column)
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

    def _signature_hashers(self) -> tuple[str, SignatureHasher, SignatureHasher]:
        """Return the first basis that both tables allow, and a hasher for each table."""
        for basis in self.content.names_by_basis:
            if basis == ROWS:
                continue
            hashers = self._text_hashers() if basis == TEXTS else self._vector_hashers(basis)
            if hashers:
                return basis, hashers[0], hashers[1]
        raise self._incomparable(f"has no {self.content.basis} like those")

    def _text_hashers(self) -> tuple[TextHasher, TextHasher] | None:
        """Compare the texts column by column if both tables have the same columns, and otherwise by segments."""
        names = self.content.names_by_basis[TEXTS]
        by_segments = self.by_segments or any(name not in self.other_name_of for name in names)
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
        namesakes = [self.other_name_of[name] for name in names if name in self.other_name_of]
        texts = [column.name for column in self.other_content.matched if column.kind == "text"]
        if namesakes or texts:
            return list(dict.fromkeys(namesakes + texts))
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
                raise self._incomparable(f'has no column like "{column.name}"')
        if not names:
            raise self._incomparable("has no column like those")
        return names

    def _incomparable(self, problem: str) -> IncomparableError:
        return IncomparableError(
            f"{self.other_content.table.name} {problem} of {self.content.table.name}, so their rows cannot be "
            "compared. Name the columns that both have with ",
            Option("columns"),
            ", or a column of text with ",
            Option("kinds"),
            " COLUMN=text.",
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
        check_memory(needed_bytes, resources.memory, f"Looking for the rows of {table.name}")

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
    best_first = matched[np.argsort(-nearest.similarity[matched], kind="stable")]
    _, first_of_each_row = np.unique(rows[best_first], return_index=True)
    best = best_first[first_of_each_row]
    return rows[best], nearest.rows[best], nearest.similarity[best]
