"""Find the rows that an option such as `--keep-rows` refers to: by number, by mask, by content or by key."""

import re
from collections.abc import Iterator, Mapping, Set, Sized
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from coreset.arrays import BoolArray, HashArray, IntArray, no_rows
from coreset.dataset.dataset import check_index_order, name_apart
from coreset.dataset.hashing import hash_cells
from coreset.dataset.matching import EqualRows, RowMatcher
from coreset.dataset.resaved import is_missing_cell
from coreset.errors import CoresetError, Option, pluralize
from coreset.features.columns import match_names
from coreset.io.files import database_header
from coreset.io.interop import from_objects, is_frame, is_instance_of, take_rows
from coreset.io.table import Table
from coreset.options import ResourceOptions
from coreset.runtime.progress import log
from coreset.sources import open_table

if TYPE_CHECKING:
    import pandas as pd

_TABLE_ATTRIBUTES = ("columns", "column_names", "tocsr", "schema")  # A table has one, and a list of numbers has none.
_MIN_COLUMNS_FOR_EDITS = 3
# An id, such as an invoice number, fits at most so many rows or this share of them. A label's class fits more.
_MAX_ROWS_PER_ID = 4
_MAX_SHARE_PER_ID = 1 / 2_000
_KEY = Option("key")


class EarlierRows(NamedTuple):
    """The rows of an earlier selection, with the positions that they had in its data."""

    table: Table
    positions: IntArray
    labels: "pd.Index | None"  # If that data came from pandas, these are from its index.


class FoundRows(NamedTuple):
    """The result of a lookup."""

    rows: IntArray  # Sorted positions in the table.
    subset: Table | None  # The rows that were looked up, or None if numbers or a mask were given.
    unmatched: IntArray  # The positions in `subset` of the rows that were not found.
    sources: IntArray = no_rows()  # Unless the lookup excludes, the position in `subset` of each of `rows`.
    vague_columns: tuple[str, ...] = ()  # If the shared columns do not identify rows, these are their names.


@dataclass(frozen=True)
class RowLookup:
    """Finds the rows of a table that one option refers to."""

    table: Table
    option: Option
    resources: ResourceOptions
    key: tuple[str, ...] = ()  # With these columns, a row is identified by them alone.
    excludes: bool = False  # To exclude too many rows is safer than too few, so edited rows and shared keys match too.
    taken: IntArray = field(default_factory=no_rows)  # Among equal rows, those that are not in here are preferred.
    ignored: tuple[str, ...] = ()  # These columns of the table are not compared.

    def find(self, given: Any) -> FoundRows:
        """Find the rows that are given as row numbers, a mask, a file of either, `EarlierRows` or an earlier subset."""
        if isinstance(given, EarlierRows):
            return self._find_by_key(given.table) if self.key else self._find_earlier(given)
        if isinstance(given, str | Path):
            numbers = _read_row_numbers(Path(given))
        else:
            numbers = _as_row_numbers(given, self.table, self.option)
        if numbers is None:
            return self.find_table(open_table(given))
        if len(numbers) and not _is_mask(numbers) and self._holds_keys(given):
            return self._find_by_key(open_table(given.to_frame()))
        return FoundRows(self._check_numbers(numbers, given), None, no_rows())

    def find_table(self, subset: Table) -> FoundRows:
        """Find the rows of an open table, by their key or else by their content."""
        return self._find_by_key(subset) if self.key else self._find_by_content(subset)

    def _holds_keys(self, given: Any) -> bool:
        """Whether whole numbers are a Series or an Index with the key's name. Any other column's name is refused.

        Such a name does not tell what the numbers are: `df["id"]` holds values, and `df["id"].argsort()` positions.
        """
        name = given.name if hasattr(given, "to_frame") else None
        is_level = self.table.index is not None and name in self.table.index.names
        if not isinstance(name, str) or (is_level and is_instance_of(given, "pandas", "Index")):
            return False
        if match_names(self.key, [name]):
            return True
        is_column = bool(match_names(self.table.schema.names, [name]))
        if is_column or is_level:
            as_values = "values.to_frame()" if is_column else "pandas.Index(values)"
            raise CoresetError(
                self.option,
                f' holds numbers that could be row numbers or values of "{name}". '
                f"Pass {as_values} if they are values, or values.to_numpy() if they are row numbers.",
            )
        return False

    def _check_numbers(self, numbers: IntArray, given: object) -> IntArray:
        """Return the sorted rows that a mask or a list of row numbers names."""
        table, option = self.table, self.option
        if _is_mask(numbers):
            if len(numbers) != table.row_count:
                rows = pluralize(table.row_count, "row")
                raise CoresetError(
                    option,
                    f" is a mask of {len(numbers):,} values, but {table.name} has {rows}. "
                    "Give one value for each row, with no header.",
                )
            check_index_order("mask", given, table.index)
            return np.flatnonzero(numbers)
        if self.key and len(numbers) and not is_instance_of(given, "pandas", "Index"):
            raise CoresetError(
                option,
                f' holds bare numbers, which could be row numbers or values of "{self.key[0]}". '
                "Give keys in a table with that column, or row numbers as a mask.",
            )
        outside = numbers[(numbers < 0) | (numbers >= table.row_count)]
        if len(outside):
            raise CoresetError(
                option,
                f" names row {outside[0]}, but the rows of {table.name} are numbered 0 to {table.row_count - 1}.",
            )
        return np.unique(numbers)

    def _name_of(self, subset: Table) -> str:
        return name_apart(subset, self.table, self.option)

    def _matcher(self, subset: Table, names: Mapping[str, str]) -> RowMatcher:
        return RowMatcher(self.table, subset, names, self.resources)

    def _find_by_key(self, subset: Table) -> FoundRows:
        """Find the rows that have the subset's keys. A key that is listed twice counts once."""
        names = match_names(self.key, subset.schema.names)
        if absent := [name for name in self.key if name not in names]:
            raise CoresetError(
                f'{self._name_of(subset)} has no column "{absent[0]}", which ', _KEY, " needs to find its rows."
            )
        _check_keys_are_filled(subset, self._name_of(subset), list(names.values()))
        equal = self._matcher(subset, names).find_equal()
        self._check_unambiguous(np.flatnonzero(equal.is_ambiguous), subset)
        sources = equal.sources
        counts = np.bincount(sources, minlength=1)
        if counts.max() > 1 and not self.excludes:
            first, second = equal.rows[sources == counts.argmax()][:2]
            raise CoresetError(
                _KEY,
                f" must identify each row, but rows {first} and {second} of {self.table.name} have the same key. "
                "Name more columns, as in ",
                Option("key", f"{self.key[0]},COLUMN"),
                ".",
            )
        distinct = np.sort(np.unique(equal.sought_hashes, return_index=True)[1])
        return FoundRows(equal.rows, subset, distinct[~equal.is_found[distinct]], sources)

    def _find_earlier(self, earlier: EarlierRows) -> FoundRows:
        """Find a selection's rows at their former positions, which tells equal rows apart, or else by their content."""
        subset, names = earlier.table, _shared_columns(self.table, earlier.table)
        for positions in self._likely_positions(earlier) if names else ():
            unchanged = self._unchanged_columns(subset, positions, names)
            found = FoundRows(np.sort(positions), subset, no_rows(), np.argsort(positions))
            if len(unchanged) == len(names):
                return found
            # A column such as a model's score may be computed afresh. The others suffice if they fit no further rows.
            if len(unchanged) > len(names) / 2:
                fitting_rows = self._matcher(subset, unchanged).find_equal().rows
                if len(fitting_rows) == len(positions):
                    return found
        return self._find_by_content(subset, is_earlier=True)

    def _likely_positions(self, earlier: EarlierRows) -> Iterator[IntArray]:
        """Yield the positions that a selection's labels now have, and then those that its rows had, if they exist."""
        index = self.table.index
        if earlier.labels is not None and index is not None and earlier.labels.is_unique and index.is_unique:
            positions = np.asarray(index.get_indexer(earlier.labels), np.int64)
            if positions.min() >= 0 and not np.array_equal(positions, earlier.positions):
                yield positions
        if earlier.positions[-1] < self.table.row_count:
            yield earlier.positions

    def _unchanged_columns(self, subset: Table, positions: IntArray, names: Mapping[str, str]) -> dict[str, str]:
        """Return the columns in which each row of the subset has the same cell as the row at its position."""
        hasher, subset_hasher = self._matcher(subset, names).hashers
        order = np.argsort(positions)
        cells = self.table.take(positions[order], list(names))
        subset_cells = take_rows(subset.take(np.arange(subset.row_count), list(names.values())), order)
        return {
            name: other
            for name, other in names.items()
            if np.array_equal(hasher.hash_column(cells, name), subset_hasher.hash_column(subset_cells, other))
        }

    def _find_by_content(self, subset: Table, is_earlier: bool = False) -> FoundRows:
        """Find rows by the columns that both tables have. Retry the rest without any column that was filled in."""
        found = FoundRows(no_rows(), subset, np.arange(subset.row_count))
        names = {name: other for name, other in _shared_columns(self.table, subset).items() if name not in self.ignored}
        if not names:
            return found
        matcher = self._matcher(subset, names)
        equal = matcher.find_equal()
        are_repeated = 2 * len(names) <= len(self.table.schema) and not _are_mostly_distinct(equal.sought_hashes)
        # Columns whose values repeat, in either table, do not identify rows. Beside other columns they may be only a
        # label that both tables happen to have. On their own they list the values to exclude, such as customers.
        have_other_columns = len(names) < min(len(subset.schema), len(self.table.schema))
        if self.excludes and have_other_columns and (are_repeated or self._fit_many_rows(equal)):
            return found._replace(vague_columns=tuple(names))
        if self.excludes and are_repeated:
            self._check_unambiguous(np.flatnonzero(equal.is_ambiguous), subset)
            return FoundRows(equal.rows, subset, np.flatnonzero(~equal.is_found))
        found = self._assign(found, equal, matcher)
        if len(found.unmatched) and 0 < len(stable := _stable_columns(matcher, is_earlier)) < len(names):
            matcher = self._matcher(subset, stable)
            equal = matcher.find_equal()
            found = self._assign(found, equal, matcher)
        self._check_unambiguous(found.unmatched[equal.is_ambiguous[found.unmatched]], subset)
        if self.excludes and len(found.unmatched) and len(matcher.names) >= _MIN_COLUMNS_FOR_EDITS:
            edited_rows, is_found = matcher.find_edited(found.unmatched)
            found = FoundRows(np.union1d(found.rows, edited_rows), subset, found.unmatched[~is_found])
        return found

    def _fit_many_rows(self, equal: EqualRows) -> bool:
        """Whether a typical sought row fits more rows than an id would."""
        counts = np.unique(equal.hashes, return_counts=True)[1]
        return bool(len(counts) and np.median(counts) > max(_MAX_ROWS_PER_ID, _MAX_SHARE_PER_ID * self.table.row_count))

    def _assign(self, found: FoundRows, equal: EqualRows, matcher: RowMatcher) -> FoundRows:
        """Give each unmatched row one of the rows that equal it. A row that is sought twice takes two.

        If only some columns were compared, any of the rows that fit may be the one meant, so all are excluded. That
        would be wrong where the columns have so few values that they do not even tell the sought rows apart.
        """
        sought_hashes = equal.sought_hashes[found.unmatched]
        is_free = np.isin(equal.hashes, sought_hashes) & ~np.isin(equal.rows, found.rows)
        order = np.flatnonzero(is_free)[np.argsort(np.isin(equal.rows[is_free], self.taken), kind="stable")]
        rows, hashes = equal.rows[order], equal.hashes[order]
        partners = _find_partners(hashes, sought_hashes)
        is_assigned = partners >= 0
        is_partial = len(matcher.names) < len(self.table.schema) - len(self.ignored)
        if is_partial and self.excludes and _are_mostly_distinct(equal.sought_hashes):
            is_assigned[:] = True
        elif is_partial and not is_assigned.all():
            count = pluralize(len(np.unique(hashes[~is_assigned])), "row")
            message = "For %s of %s, several rows of %s match in the shared columns. The first match is taken."
            log.warning(message, count, self._name_of(matcher.sought), self.table.name)
        unmatched = np.delete(found.unmatched, partners[partners >= 0])
        all_rows = np.concatenate([found.rows, rows[is_assigned]])
        sources = np.concatenate([found.sources, found.unmatched[partners[is_assigned]]])
        order = np.argsort(all_rows)
        return FoundRows(all_rows[order], found.subset, unmatched, sources[order])

    def _check_unambiguous(self, ambiguous: IntArray, subset: Table) -> None:
        if len(ambiguous):
            raise CoresetError(
                f"Row {ambiguous[0]} of {self._name_of(subset)} has lost digits or leading zeros, so it matches "
                f"several rows of {self.table.name}. Give ",
                self.option,
                " the file as it was first written, or name an intact column with ",
                _KEY,
                ".",
            )


def _are_mostly_distinct(hashes: HashArray) -> bool:
    return 2 * len(np.unique(hashes)) > len(hashes)


def _find_partners(hashes: HashArray, other_hashes: HashArray) -> IntArray:
    """Pair equal hashes of two arrays one to one and in order. Return each one's position in the other array, or -1."""
    order, other_order = np.argsort(hashes, kind="stable"), np.argsort(other_hashes, kind="stable")
    hashes, other_hashes = hashes[order], other_hashes[other_order]
    positions = np.searchsorted(other_hashes, hashes) + np.arange(len(hashes)) - np.searchsorted(hashes, hashes)
    is_paired = positions < np.searchsorted(other_hashes, hashes, "right")
    partners = np.full(len(hashes), -1)
    partners[order[is_paired]] = other_order[positions[is_paired]]
    return partners


def _shared_columns(table: Table, subset: Table) -> dict[str, str]:
    """Pair the columns that both tables have. A list that was written to CSV is text there, and is left out."""
    return {
        name: other
        for name, other in match_names(table.schema.names, subset.schema.names).items()
        if pa.types.is_nested(table.schema.field(name).type) == pa.types.is_nested(subset.schema.field(other).type)
    }


def _stable_columns(matcher: RowMatcher, is_earlier: bool) -> dict[str, str]:
    """Leave out the columns that were filled in since: in the subset, or if it is an earlier selection, in the data."""
    sample, subset_sample = matcher.samples
    stable = {}
    for name, other in matcher.names.items():
        is_missing = is_missing_cell(sample.cells[name])
        is_missing_in_subset = is_missing_cell(subset_sample.cells[other])
        if not _was_filled_in(is_missing, is_missing_in_subset) and not (is_earlier and is_missing_in_subset.all()):
            stable[name] = other
    return stable


def _was_filled_in(missing_in_table: BoolArray, missing_in_subset: BoolArray) -> bool:
    """Whether a column, such as a label, is often empty in the table and clearly less often in the subset."""
    table_share, noise = missing_in_table.mean(), 1 / len(missing_in_subset) ** 0.5
    return bool(missing_in_table.all() or (table_share > 0.3 and missing_in_subset.mean() < table_share - noise))


def _check_keys_are_filled(subset: Table, subset_name: str, names: list[str]) -> None:
    for number, batch in enumerate(subset.batches(subset.batch_size, 0, names)):
        is_empty = np.all([hash_cells(cells) == 0 for cells in batch.columns], axis=0)
        if is_empty.any():
            row = number * subset.batch_size + int(is_empty.argmax())
            raise CoresetError(
                f"Row {row} of {subset_name} has no value for ", _KEY, ". Fill it in, or remove the row."
            )


def _is_mask(numbers: IntArray) -> bool:
    """Booleans are a mask, and so is a long list of only 0 and 1: nobody lists the first two rows that often."""
    return bool(numbers.dtype == bool or (len(numbers) > 2 and np.isin(numbers, (0, 1)).all()))


def _read_row_numbers(path: Path) -> IntArray | None:
    """Return the numbers in a file, or None unless every line is a whole number."""
    if not path.is_file() or database_header(path):
        return None
    with path.open("rb") as file:
        head = file.read(4_096).removeprefix(b"\xef\xbb\xbf")
        if not re.fullmatch(rb"[\d\s-]*", head):
            return None
        text = head + file.read()
    is_list = all(re.fullmatch(rb"\s*(-?\d{1,18})?\s*", line) for line in text.splitlines())
    return np.array(text.split(), np.int64) if is_list else None


def _as_row_numbers(given: Any, table: Table, option: Option) -> IntArray | None:
    """Return the row numbers or the mask that an object holds, or None if it holds rows."""
    if is_instance_of(given, "pandas", "Index") and table.index is not None:
        if not table.index.is_unique or not given.isin(table.index).all():
            raise CoresetError(
                f"Each label of a pandas Index must name exactly one row of {table.name}. Give row numbers instead."
            )
        return np.asarray(table.index.get_indexer(given), np.int64)
    if is_frame(given) and isinstance(given, Sized) and not len(given):
        return no_rows()
    if any(hasattr(given, name) for name in _TABLE_ATTRIBUTES):
        return None
    values = np.asarray(list(given) if isinstance(given, Set) else given)
    if values.ndim != 1:
        return None
    if values.dtype == object and (cells := from_objects(values)).type == pa.bool_() and cells.null_count:
        raise CoresetError(option, " is a mask with missing values. Replace them with True or False.")
    if len(values) and _are_booleans(values):
        return values.astype(bool)
    return values.astype(np.int64) if values.dtype.kind in "iu" or not len(values) else None


def _are_booleans(values: NDArray[Any]) -> bool:
    if values.dtype == object:  # Objects such as pandas' NA cannot be compared with a number.
        return all(isinstance(value, int | float | np.bool_ | np.number) and value in (0, 1) for value in values)
    return values.dtype.kind in "bf" and bool(((values == 0) | (values == 1)).all())
