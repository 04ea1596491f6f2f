"""Find the rows of a table that `--keep-rows` or `--exclude-rows` refers to: by number, by mask or by content."""

import re
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from coreset.arrays import BoolArray, HashArray, IntArray, no_rows, splitmix64
from coreset.dataset.dataset import check_index_order
from coreset.dataset.hashing import RowHasher, holds_image_paths
from coreset.dataset.partitions import Partitions, as_read
from coreset.errors import CoresetError, Option, pluralize
from coreset.features.alignment import align_column
from coreset.features.cell_values import hash_cells, is_case_sensitive
from coreset.features.columns import Column, match_names
from coreset.features.table_sample import TableSample
from coreset.io.interop import is_instance_of, take_rows
from coreset.io.table import Table
from coreset.options import ResourceOptions
from coreset.runtime.progress import log
from coreset.sources import open_table

_TABLE_ATTRIBUTES = ("columns", "column_names", "tocsr", "schema")  # A table has one, and a list of numbers has none.
_MIN_COLUMNS_FOR_EDITS = 3
_STAGE = "Finding rows"


class FoundRows(NamedTuple):
    """The result of a lookup."""

    rows: IntArray  # Sorted positions in the table.
    subset: Table | None  # The rows that were looked up by content, or None if numbers or a mask were given.
    unmatched: IntArray  # The positions in `subset` of the rows that were not found.


def find_rows(
    given: object,
    table: Table,
    option: Option,
    taken: IntArray,
    resources: ResourceOptions,
    allow_edits: bool = False,
) -> FoundRows:
    """Find the rows that are given as row numbers, a mask, a file of either, a `Selection` or an earlier subset.

    Among equal rows, those that are not in `taken` are preferred. With `allow_edits`, a row of a subset is also found
    if one of its cells has been changed since.
    """
    numbers = _read_row_numbers(Path(given)) if isinstance(given, str | Path) else _as_row_numbers(given, table)
    if numbers is None:
        return _find_subset(open_table(given), table, taken, resources, allow_edits)
    if _is_mask(numbers):
        if len(numbers) != table.row_count:
            rows = pluralize(table.row_count, "row")
            raise CoresetError(
                option, f" is a mask of {len(numbers):,} values for {rows}. Give one a row, and no header."
            )
        check_index_order("mask", given, table.index)
        numbers = np.flatnonzero(numbers)
    outside = numbers[(numbers < 0) | (numbers >= table.row_count)]
    if len(outside):
        raise CoresetError(
            option, f" names row {outside[0]}, and those of {table.name} are 0 to {table.row_count - 1}."
        )
    return FoundRows(np.unique(numbers), None, no_rows())


def _is_mask(numbers: IntArray) -> bool:
    """Booleans are a mask, and so is a long list of only 0 and 1: nobody lists the first two rows that often."""
    return bool(numbers.dtype == bool or (len(numbers) > 2 and np.isin(numbers, (0, 1)).all()))


def _read_row_numbers(path: Path) -> IntArray | None:
    """Return the numbers in a file, or None unless every line is a whole number."""
    if not path.is_file():
        return None
    with path.open("rb") as file:
        head = file.read(4_096).removeprefix(b"\xef\xbb\xbf")
        if not re.fullmatch(rb"[\d\s-]*", head):
            return None
        text = head + file.read()
    is_list = all(re.fullmatch(rb"\s*(-?\d{1,18})?\s*", line) for line in text.splitlines())
    return np.array(text.split(), np.int64) if is_list else None


def _as_row_numbers(given: Any, table: Table) -> IntArray | None:
    """Return the row numbers or the mask that an object holds, or None if it holds rows."""
    if is_instance_of(given, "pandas", "Index") and table.index is not None:
        if not table.index.is_unique or not given.isin(table.index).all():
            raise CoresetError(
                "Rows given as an index must each name one row of the data. Give their positions instead."
            )
        return np.asarray(table.index.get_indexer(given), np.int64)
    if any(hasattr(given, name) for name in _TABLE_ATTRIBUTES):
        return None
    if hasattr(given, "new_indices"):  # It is a Selection.
        given = given.indices
    values = np.asarray(list(given) if isinstance(given, set) else given)
    if values.ndim != 1:
        return None
    if len(values) and _are_booleans(values):
        return values.astype(bool)
    return values.astype(np.int64) if values.dtype.kind in "iu" or not len(values) else None


def _are_booleans(values: NDArray[Any]) -> bool:
    if values.dtype == object:  # Objects such as pandas' NA cannot be compared with a number.
        return all(isinstance(value, int | float | np.bool_ | np.number) and value in (0, 1) for value in values)
    return values.dtype.kind in "bf" and bool(((values == 0) | (values == 1)).all())


class _LookupSide(NamedTuple):
    """One side of a lookup by content. The two sides' hashers give equal hashes for equal rows."""

    table: Table
    hasher: RowHasher

    def partitions(self, resources: ResourceOptions) -> Partitions[pa.Table]:
        return Partitions(self.table, list(self.hasher.columns), as_read, resources)


def _find_subset(
    subset: Table, table: Table, taken: IntArray, resources: ResourceOptions, allow_edits: bool
) -> FoundRows:
    searched, sought = _pair_columns(table, subset)
    if not searched.hasher.columns:
        return FoundRows(no_rows(), subset, np.arange(subset.row_count))
    rows, unmatched = _find_equal_rows(searched, sought, taken, resources)
    if allow_edits and len(unmatched) and len(searched.hasher.columns) >= _MIN_COLUMNS_FOR_EDITS:
        edited_rows, is_found = _find_edited_rows(searched, sought, unmatched, resources)
        rows, unmatched = np.union1d(rows, edited_rows), unmatched[~is_found]
    return FoundRows(rows, subset, unmatched)


def _pair_columns(table: Table, subset: Table) -> tuple[_LookupSide, _LookupSide]:
    """Choose the columns that both tables have and that can identify a row."""
    pairs = match_names(table.schema.names, subset.schema.names)
    table_sample, subset_sample = TableSample(table, list(pairs)), TableSample(subset, list(pairs.values()))
    table_columns, subset_columns = {}, {}
    for name, subset_name in pairs.items():
        cells, subset_cells = table_sample.cells[name], subset_sample.cells[subset_name]
        if pa.types.is_nested(cells.type) != pa.types.is_nested(subset_cells.type):
            continue  # A list that was written to CSV is text there.
        column = _identifying_column(table_sample, name)
        subset_column = align_column(column, subset_sample, subset_name) or column
        if not _was_filled_in(_is_missing(cells, column), _is_missing(subset_cells, subset_column)):
            table_columns[name], subset_columns[subset_name] = column, subset_column
    have_images = any(
        holds_image_paths(table, name) and holds_image_paths(subset, pairs[name]) for name in table_columns
    )
    table_hasher = RowHasher(table_columns, is_lenient=True, image_folder=table if have_images else None)
    subset_hasher = RowHasher(subset_columns, is_lenient=True, image_folder=subset if have_images else None)
    return _LookupSide(table, table_hasher), _LookupSide(subset, subset_hasher)


def _identifying_column(sample: TableSample, name: str) -> Column:
    if pa.types.is_nested(sample.cells[name].type):
        return Column(name, "category")
    value_format = sample.infer_format(name)
    case_sensitive = value_format.value_type == "text" and is_case_sensitive(sample.counts(name, value_format))
    return Column(name, "category", value_format, case_sensitive=case_sensitive)


def _is_missing(cells: pa.ChunkedArray, column: Column) -> BoolArray:
    return np.asarray(hash_cells(cells, column.format, column.case_sensitive, lossy=True) == 0)


def _was_filled_in(missing_in_table: BoolArray, missing_in_subset: BoolArray) -> bool:
    """Whether a column, such as a label, is often empty in the table and clearly less often in the subset."""
    table_share, noise = missing_in_table.mean(), 1 / len(missing_in_subset) ** 0.5
    return bool(missing_in_table.all() or (table_share > 0.3 and missing_in_subset.mean() < table_share - noise))


def _find_equal_rows(
    searched: _LookupSide, sought: _LookupSide, taken: IntArray, resources: ResourceOptions
) -> tuple[IntArray, IntArray]:
    """Return the matching rows of the searched table, and the sought rows that have no match.

    A row that is sought twice takes two matches. Text is slow to hash, so rows are first filtered by a hash of their
    other columns.
    """
    is_fast = [column.format.value_type != "text" for column in searched.hasher.columns.values()]
    hashed = sought.partitions(resources).map(_STAGE, partial(_fast_and_full_hashes, sought.hasher, is_fast))
    fast_hashes, full_hashes = map(np.concatenate, zip(*hashed, strict=True))
    hashes, sought_ids, counts = np.unique(full_hashes, return_inverse=True, return_counts=True)

    task = partial(_match_batch, searched.hasher, is_fast, np.unique(fast_hashes), hashes, counts + len(taken) + 1)
    partitions = searched.partitions(resources)
    rows, ids = map(np.concatenate, zip(*partitions.map(_STAGE, task, partitions.starts), strict=True))
    ambiguous = int((np.bincount(ids, minlength=len(counts)) > counts).sum())
    if ambiguous and len(searched.hasher.columns) < len(searched.table.schema):
        message = "%s of %s fit several rows on the shared columns. The first are taken."
        log.warning(message, pluralize(ambiguous, "row"), sought.table.name)

    order = np.lexsort((rows, np.isin(rows, taken), ids))
    rows, ids = _first_per_id(rows[order], ids[order], counts)
    order = np.argsort(sought_ids, kind="stable")
    matched, _ = _first_per_id(order, sought_ids[order], np.bincount(ids, minlength=len(counts)))
    return np.sort(rows), np.delete(np.arange(len(sought_ids)), matched)


def _fast_and_full_hashes(hasher: RowHasher, is_fast: list[bool], batch: pa.Table) -> tuple[HashArray, HashArray]:
    return hasher.select_columns(is_fast).hash_rows(batch), hasher.hash_rows(batch)


def _match_batch(
    hasher: RowHasher,
    is_fast: list[bool],
    fast_hashes: HashArray,
    hashes: HashArray,
    limits: IntArray,
    batch: pa.Table,
    start: int,
) -> tuple[IntArray, IntArray]:
    """Return the first rows that have each of `hashes`, up to its limit, and the index of each row's hash."""
    candidates, _ = _search_sorted(fast_hashes, hasher.select_columns(is_fast).hash_rows(batch))
    matches, ids = _search_sorted(hashes, hasher.hash_rows(take_rows(batch, candidates)))
    order = np.argsort(ids, kind="stable")
    return _first_per_id(start + candidates[matches[order]], ids[order], limits)


def _search_sorted(sorted_hashes: HashArray, hashes: HashArray) -> tuple[IntArray, IntArray]:
    """Return the flat positions of the hashes that are among the sorted ones, and the index of each there."""
    ids = np.minimum(np.searchsorted(sorted_hashes, hashes.ravel()), len(sorted_hashes) - 1)
    positions = np.flatnonzero(sorted_hashes[ids] == hashes.ravel())
    return positions, ids[positions]


def _first_per_id(rows: IntArray, sorted_ids: IntArray, limits: IntArray) -> tuple[IntArray, IntArray]:
    is_early = np.arange(len(rows)) - np.searchsorted(sorted_ids, sorted_ids) < limits[sorted_ids]
    return rows[is_early], sorted_ids[is_early]


def _find_edited_rows(
    searched: _LookupSide, sought: _LookupSide, unmatched: IntArray, resources: ResourceOptions
) -> tuple[IntArray, BoolArray]:
    """Return the rows that differ from an unmatched one in a single cell, and which unmatched rows have such a row.

    Where several rows fit, the other columns do not tell which is meant, and none is returned.
    """
    keys = _leave_one_out_hashes(sought.hasher, sought.table.take(unmatched, list(sought.hasher.columns)))
    partitions = searched.partitions(resources)
    matches = partitions.map(_STAGE, partial(_match_edited, searched.hasher, np.unique(keys)), partitions.starts)
    rows, hashes = map(np.concatenate, zip(*matches, strict=True))
    hashes, firsts, counts = np.unique(hashes, return_index=True, return_counts=True)
    return np.unique(rows[firsts[counts == 1]]), np.asarray(np.isin(keys, hashes[counts == 1]).any(0))


def _match_edited(hasher: RowHasher, keys: HashArray, batch: pa.Table, start: int) -> tuple[IntArray, HashArray]:
    positions, ids = _search_sorted(keys, _leave_one_out_hashes(hasher, batch))
    return start + positions % len(batch), keys[ids]


def _leave_one_out_hashes(hasher: RowHasher, batch: pa.Table) -> HashArray:
    """Hash each row once for every column, without that column. The shape is (columns, rows)."""
    salts = splitmix64(np.arange(1, len(hasher.columns) + 1, dtype=np.uint64))[:, None]
    cell_hashes = splitmix64(np.array([hasher.hash_column(batch, name) for name in hasher.columns]) + salts)
    return np.asarray(cell_hashes.sum(0) - cell_hashes)
