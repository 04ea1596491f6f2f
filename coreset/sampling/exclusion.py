"""The rows that must be in, and those that stay out: the excluded, their copies, and whatever resembles a benchmark."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from coreset.arrays import IntArray, no_rows
from coreset.dataset.finding import Found, find_rows
from coreset.dataset.marks import Marks, Removal
from coreset.duplicates.columns import ROWS, DuplicateCriteria
from coreset.duplicates.finder import DuplicateFinder
from coreset.duplicates.matches import IncomparableError, Matches, find_contaminated, find_duplicates_of
from coreset.errors import CoresetError, pluralize
from coreset.features.alignment import match_names
from coreset.io.table import Table
from coreset.options import ConstraintOptions
from coreset.runtime.progress import log
from coreset.sources import open_table

_KEEP, _EXCLUDE = "--keep-rows", "--exclude-rows"


def mark_rows(finder: DuplicateFinder, constraints: ConstraintOptions) -> Marks:
    pinned = _kept_rows(finder, constraints)
    removals = list(_named_rows(finder, constraints, pinned))
    if len(both := np.intersect1d(pinned, _rows_in(removals))):
        raise CoresetError(f"{_KEEP} and {_EXCLUDE} share {pluralize(len(both), 'row')}, such as row {both[0]}.")
    if len(_rows_in(removals)) and finder.finds_leakage:
        removals.append(_copies_of(_rows_in(removals), finder))
    removals += [_resembling(open_table(given), finder) for given in constraints.exclude_like]
    _check_kept(pinned, removals)
    return Marks(pinned, _rows_in(removals), removals=tuple(removals))


def _rows_in(removals: list[Removal]) -> IntArray:
    return np.unique(np.concatenate([no_rows(), *(removal.rows for removal in removals)]))


def _kept_rows(finder: DuplicateFinder, constraints: ConstraintOptions) -> IntArray:
    table, pinned = finder.parent.table.original, no_rows()
    for given in constraints.keep_rows:
        found = find_rows(given, table, _KEEP, no_rows(), finder.resources)
        if len(found.lacking):
            raise CoresetError(f"{_lack(found, table)}. Remove any edited column, or give {_KEEP} the row numbers.")
        pinned = np.union1d(pinned, found.rows)
    return pinned


def _named_rows(finder: DuplicateFinder, constraints: ConstraintOptions, taken: IntArray) -> Iterator[Removal]:
    for given in constraints.exclude_rows:
        found = find_rows(given, finder.parent.table.original, _EXCLUDE, taken, finder.resources, allows_edits=True)
        taken = np.union1d(taken, found.rows)
        yield Removal("excluded", found.subset.name if found.subset else "row numbers", found.rows)
        if found.subset:
            yield from _respelt_rows(found, found.subset, finder)


def _respelt_rows(found: Found, subset: Table, finder: DuplicateFinder) -> Iterator[Removal]:
    """The file's rows may be in the parent in other spellings. Where that cannot be told, few may be lacking."""
    table = finder.parent.table.original
    if finder.finds_leakage and (matches := _near_copies(subset, finder)) and _is_sure(matches, subset, finder):
        yield Removal("copy", subset.name, matches.rows, matches.sources, matches.similarity)
    elif 2 * len(found.lacking) > subset.row_count:
        raise CoresetError(
            f"{_lack(found, table)}, so {_EXCLUDE} cannot keep them out. Remove any edited column, or give the row "
            "numbers. For rows that need not be there, use --exclude-like."
        )
    elif len(found.lacking):
        log.warning(
            "%s, and has none that differs in only one cell. %s passes over them.", _lack(found, table), _EXCLUDE
        )


def _near_copies(subset: Table, finder: DuplicateFinder) -> Matches | None:
    try:
        matches = find_duplicates_of(finder.parent.table.original, subset, _own_criteria(finder), finder.resources)
    except IncomparableError:
        return None
    return None if matches.basis == ROWS else matches


def _is_sure(matches: Matches, subset: Table, finder: DuplicateFinder) -> bool:
    """That no copy was found proves nothing if the file's columns have other names: they may hold only ids."""
    names = finder.content.names_by_basis.get(matches.basis, [])
    return bool(len(matches.rows) or set(names) & set(subset.schema.names))


def _copies_of(excluded: IntArray, finder: DuplicateFinder) -> Removal:
    numbers = finder.clusters.labels
    source = np.full(numbers.max() + 1, -1)
    source[numbers[excluded[::-1]]] = excluded[::-1]
    rows = np.setdiff1d(np.flatnonzero(source[numbers] >= 0), excluded)
    return Removal("copy", finder.parent.table.name, rows, source[numbers[rows]])


def _resembling(other: Table, finder: DuplicateFinder) -> Removal:
    table = finder.parent.table
    try:
        matches = find_contaminated(table, other, finder.criteria, finder.resources)
    except IncomparableError:
        if not finder.parent.wishes.has_features:
            raise
        matches = find_contaminated(table.original, other, _own_criteria(finder), finder.resources)
    return Removal("like", other.name, matches.rows, matches.sources, matches.similarity)


def _own_criteria(finder: DuplicateFinder) -> DuplicateCriteria:
    """For the table's own columns, since another file has no `--features`."""
    wishes, names = finder.parent.wishes, finder.parent.table.original.schema.names
    wishes = replace(wishes, names=tuple(name for name in wishes.names if name in names), has_features=False)
    return replace(finder.criteria, column_spec=wishes)


def _lack(found: Found, table: Table) -> str:
    assert found.subset is not None
    if not match_names(table.schema.names, found.subset.schema.names):
        return f"{found.subset.name} shares no column with {table.name}"
    rows = pluralize(len(found.lacking), "row")
    return f"{table.name} lacks {rows} of {found.subset.name}, such as row {found.lacking[0]}"


def _check_kept(pinned: IntArray, removals: list[Removal]) -> None:
    for removal in removals:
        if len(both := np.intersect1d(pinned, removal.rows)):
            what = f"like one of {removal.source}" if removal.reason == "like" else "a copy of an excluded row"
            raise CoresetError(
                f"Row {both[0]} is in {_KEEP}, and is {what}. Take it and any others out, or raise --near."
            )
