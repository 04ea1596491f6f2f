"""The rows of one table that are like rows of another."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from coreset.arrays import IntArray
from coreset.dataset.hashing import RowHasher
from coreset.duplicates.columns import (
    EMBEDDINGS,
    ROWS,
    TEXTS,
    Content,
    DuplicateCriteria,
    find_content,
    usual_words,
    width_of,
)
from coreset.duplicates.equal import hash_rows
from coreset.duplicates.hashing import Sketcher, each_batch, fit_texts, fit_vectors
from coreset.duplicates.lsh import INDEX_BYTES, Index
from coreset.duplicates.signatures import Sketches
from coreset.errors import CoresetError
from coreset.features.alignment import match_names, with_format_of
from coreset.features.text import is_binary
from coreset.features.type_inference import ColumnSpec
from coreset.io.table import Table
from coreset.options import ResourceOptions
from coreset.runtime.compute import check_memory


class IncomparableError(CoresetError):
    """Two tables have no columns by which their rows could be alike."""


@dataclass(frozen=True)
class Matches:
    rows: IntArray  # sorted, and each once
    sources: IntArray  # for each, the row of the other table that it is most like
    similarity: NDArray[np.float64]
    basis: str  # "images", "texts", "embeddings", or "rows" for equal rows


class _Side(NamedTuple):
    table: Table
    sketcher: Sketcher
    sketch: Callable[[pa.Table], tuple[Sketches, IntArray]]


def find_contaminated(table: Table, other: Table, criteria: DuplicateCriteria, resources: ResourceOptions) -> Matches:
    """The table's rows of which any text column or turn is like any of the other's, whatever their names."""
    return _Pair(table, other, criteria, resources, by_pieces=True).matches(of_other=False)


def find_duplicates_of(table: Table, other: Table, criteria: DuplicateCriteria, resources: ResourceOptions) -> Matches:
    """The table's rows that are copies of the other's, as within a family."""
    return _Pair(table, other, criteria, resources, by_pieces=False).matches(of_other=False)


def find_duplicates_in(table: Table, other: Table, criteria: DuplicateCriteria, resources: ResourceOptions) -> Matches:
    """The other's rows that are copies of the table's. The criteria still name the table's columns."""
    return _Pair(table, other, criteria, resources, by_pieces=False).matches(of_other=True)


class _Pair:
    """Two tables, and the surest way of knowing a copy that both allow."""

    def __init__(
        self, table: Table, other: Table, criteria: DuplicateCriteria, resources: ResourceOptions, by_pieces: bool
    ):
        self.criteria, self.resources, self.by_pieces = criteria, resources, by_pieces
        self.ours = find_content(table, criteria.column_spec, criteria.roles)
        self.theirs = find_content(other, ColumnSpec(tuple(other.schema.names), frozenset(), {}, None, None))
        self.same_names = match_names(self.ours.names_by_basis[ROWS], other.schema.names)

    def matches(self, of_other: bool) -> Matches:
        if self.ours.basis == ROWS:
            hashes = [hash_rows(table, hasher, self.resources) for table, hasher in self._hashers()]
            return _equal_matches(*(reversed(hashes) if of_other else hashes))
        for way in self.ours.names_by_basis:
            sides = self._text_sides() if way == TEXTS else self._vector_sides(way)
            if sides:
                asking, indexed = reversed(sides) if of_other else sides
                return _near_matches(asking, indexed, way, self.criteria.near, self.resources)
        raise self._mismatch(f"has no {self.ours.basis} like those")

    def _text_sides(self) -> list[_Side]:
        """What is boilerplate in either table counts in neither."""
        names = self.ours.names_by_basis[TEXTS]
        is_whole = not self.by_pieces and all(name in self.same_names for name in names)
        their_names = [self.same_names[name] for name in names] if is_whole else self._their_text_names()
        if not their_names:
            return []
        ours = fit_texts(self.ours.sample.cells.select(names), self.criteria.roles)
        theirs = fit_texts(self.theirs.sample.cells.select(their_names), self.criteria.roles)
        if is_whole:
            theirs = replace(theirs, columns=dict(zip(their_names, ours.columns.values(), strict=True)))
        boilerplate = np.union1d(ours.boilerplate, theirs.boilerplate)
        sides = []
        for content, sketcher in ((self.ours, ours), (self.theirs, theirs)):
            sketcher = replace(sketcher, boilerplate=boilerplate)
            sides.append(_Side(content.sample.table, sketcher, sketcher.rows if is_whole else sketcher.pieces))
        return sides

    def _their_text_names(self) -> list[str]:
        """In a few rows, or short ones, no column may read as text. Then it is the one with the most words."""
        cells = self.theirs.sample.cells
        namesakes = [self.same_names[name] for name in self.ours.names_by_basis[TEXTS] if name in self.same_names]
        texts = [column.name for column in self.theirs.matched if column.kind == "text"]
        if namesakes or texts:
            return list(dict.fromkeys(namesakes + texts))
        worded = [name for name in cells.schema.names if _holds_words(self.theirs, name)]
        return sorted(worded, key=lambda name: usual_words(cells[name]))[-1:]

    def _vector_sides(self, way: str) -> list[_Side]:
        """Columns are paired by name, or failing that in order."""
        names, their_names = self.ours.names_by_basis[way], self.theirs.names_by_basis.get(way, [])
        pairs = match_names(names, their_names) or dict(zip(names, their_names, strict=False))
        if way == EMBEDDINGS:
            widths = {name: width_of(self.ours.sample.cells[name]) for name in names}
            pairs = {name: to for name, to in pairs.items() if width_of(self.theirs.sample.cells[to]) == widths[name]}
        if way == ROWS or not pairs:
            return []
        ours = fit_vectors(self.ours, list(pairs), self.criteria)
        columns = {pairs[name]: fitted for name, fitted in ours.columns.items()}
        theirs = replace(ours, columns=columns, table=self.theirs.sample.table)
        return [_Side(sketcher.table, sketcher, sketcher.rows) for sketcher in (ours, theirs)]

    def _hashers(self) -> list[tuple[Table, RowHasher]]:
        """The other table may lack the label, and may have been through a spreadsheet."""
        ours, theirs = {}, {}
        for column in self.ours.matched:
            name = self.same_names.get(column.name)
            if name and (spelt := with_format_of(column, self.theirs.sample, name)):
                ours[column.name], theirs[name] = column, spelt
            elif column.name != self.criteria.column_spec.label:
                raise self._mismatch(f'has no column like "{column.name}"')
        if not ours:
            raise self._mismatch("has no column like those")
        return [(self.ours.sample.table, RowHasher(ours, True)), (self.theirs.sample.table, RowHasher(theirs, True))]

    def _mismatch(self, fault: str) -> IncomparableError:
        return IncomparableError(
            f"{self.theirs.sample.table.name} {fault} of {self.ours.sample.table.name}, so their rows cannot be "
            "compared. Name the columns that both have with --columns, or a column of text with --as COLUMN=text."
        )


def _holds_words(content: Content, name: str) -> bool:
    kind = content.sample.cells[name].type
    return (
        not pa.types.is_nested(kind) and not is_binary(kind) and content.sample.infer_format(name).value_type == "text"
    )


def _equal_matches(hashes: NDArray[np.uint64], others: NDArray[np.uint64]) -> Matches:
    known, firsts = np.unique(others, return_index=True)
    places = np.searchsorted(known, hashes).clip(max=len(known) - 1)
    rows = np.flatnonzero(known[places] == hashes)
    return Matches(rows, firsts[places[rows]], np.ones(len(rows)), ROWS)


def _near_matches(asking: _Side, indexed: _Side, way: str, near: float, resources: ResourceOptions) -> Matches:
    """Only the indexed side is held."""
    index, sources = _index_of(indexed, resources)
    task = partial(_best_in_batch, asking.sketch, index, near)
    found = [
        (start + rows, sources[places], similarity)
        for start, (rows, places, similarity) in each_batch(asking.table, asking.sketcher, task, resources)
    ]
    rows, sources, similarity = map(np.concatenate, zip(*found, strict=True))
    return Matches(rows, sources, similarity, way)


def _index_of(side: _Side, resources: ResourceOptions) -> tuple[Index, IntArray]:
    """With the row that each of its sketches is from."""
    sketches, sources, needed = [], [], 0
    for start, (found, rows) in each_batch(side.table, side.sketcher, side.sketch, resources):
        sketches.append(found)
        sources.append(start + rows)
        needed += INDEX_BYTES * found.numbers.size
        check_memory(needed, resources.memory, f"Looking for the rows of {side.table.name}")
    rows = np.concatenate(sources)
    order = np.argsort(rows, kind="stable")  # so that the first of equal sketches does not depend on the batches
    return Index(Sketches.stacked(sketches, axis=0).take(order)), rows[order]


def _best_in_batch(
    sketch: Callable[[pa.Table], tuple[Sketches, IntArray]], index: Index, near: float, batch: pa.Table
) -> tuple[IntArray, IntArray, NDArray[np.float64]]:
    sketches, rows = sketch(batch)
    nearest = index.nearest(sketches)
    near_enough = np.flatnonzero(nearest.similarity >= near)
    ranked = near_enough[np.argsort(-nearest.similarity[near_enough], kind="stable")]
    best = ranked[np.unique(rows[ranked], return_index=True)[1]]
    return rows[best], nearest.rows[best], nearest.similarity[best]
