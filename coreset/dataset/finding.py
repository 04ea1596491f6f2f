"""The parent's rows that `--keep-rows` and `--exclude-rows` mean."""

import re
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from coreset.arrays import HashArray, IntArray, no_rows
from coreset.dataset.edited import find_edited
from coreset.dataset.hashing import Hashed, RowHasher, holds_images
from coreset.dataset.parent import check_order
from coreset.dataset.passes import Passes
from coreset.errors import CoresetError, pluralize
from coreset.features.alignment import match_names, with_format_of
from coreset.features.cell_values import case_matters, hash_cells
from coreset.features.table_sample import TableSample
from coreset.features.type_inference import Column
from coreset.io.interop import is_instance_of, take_rows
from coreset.io.table import Table
from coreset.options import ResourceOptions
from coreset.runtime.progress import log
from coreset.sources import open_table

_TABLE_MARKS = ("columns", "column_names", "tocsr", "schema")  # what rows have, and row numbers do not


class Found(NamedTuple):
    rows: IntArray  # the parent's, sorted
    subset: Table | None  # None if row numbers were given
    lacking: IntArray  # the subset's rows that the parent lacks


def find_rows(
    given: Any, table: Table, flag: str, taken: IntArray, resources: ResourceOptions, allows_edits: bool = False
) -> Found:
    """From row numbers, a mask, a file of row numbers, an earlier `Selection` or the rows themselves."""
    numbers = _numbers_in_file(Path(given)) if isinstance(given, str | Path) else _numbers_in(given, table)
    if numbers is None:
        return _find_subset(open_table(given), table, taken, resources, allows_edits)
    if _is_mask(numbers):
        if len(numbers) != table.row_count:
            rows = pluralize(table.row_count, "row")
            raise CoresetError(
                f"{flag} is a mask of {len(numbers):,} values for {rows}. Give one a row, and no header."
            )
        check_order("mask", given, table.index)
        numbers = np.flatnonzero(numbers)
    if len(wrong := numbers[(numbers < 0) | (numbers >= table.row_count)]):
        raise CoresetError(f"{flag} names row {wrong[0]}, and those of {table.name} are 0 to {table.row_count - 1}.")
    return Found(np.unique(numbers), None, no_rows())


def _is_mask(numbers: IntArray) -> bool:
    """Truth values, or many of 0 and 1 alone. Nobody lists the first two rows that often."""
    return bool(numbers.dtype == bool or (len(numbers) > 2 and np.isin(numbers, (0, 1)).all()))


def _numbers_in_file(path: Path) -> IntArray | None:
    """None unless every line is a whole number."""
    if not path.is_file():
        return None
    with path.open("rb") as file:
        head = file.read(4_096).removeprefix(b"\xef\xbb\xbf")
        if not re.fullmatch(rb"[\d\s-]*", head):
            return None
        text = head + file.read()
    is_list = all(re.fullmatch(rb"\s*(-?\d{1,18})?\s*", line) for line in text.splitlines())
    return np.array(text.split(), np.int64) if is_list else None


def _numbers_in(given: Any, table: Table) -> IntArray | None:
    if is_instance_of(given, "pandas", "Index") and table.index is not None:
        if not table.index.is_unique or not given.isin(table.index).all():
            raise CoresetError(
                "Rows given as an index must each name one row of the data. Give their positions instead."
            )
        return np.asarray(table.index.get_indexer(given), np.int64)
    if any(hasattr(given, name) for name in _TABLE_MARKS):
        return None
    values = np.asarray(
        list(given) if isinstance(given, set) else given.indices if hasattr(given, "new_indices") else given
    )
    if values.ndim == 1 and len(values) and _are_truth_values(values):
        return values.astype(bool)
    return values.astype(np.int64) if values.ndim == 1 and (values.dtype.kind in "iu" or not len(values)) else None


def _are_truth_values(values: Any) -> bool:
    """Objects such as pandas' NA cannot be compared with a number."""
    if values.dtype == object:
        return all(isinstance(value, int | float | np.bool_ | np.number) and value in (0, 1) for value in values)
    return values.dtype.kind in "bf" and bool(((values == 0) | (values == 1)).all())


def _find_subset(subset: Table, table: Table, taken: IntArray, resources: ResourceOptions, allows_edits: bool) -> Found:
    ours, theirs = _shared_columns(table, subset)
    if not ours.columns:
        return Found(no_rows(), subset, np.arange(subset.row_count))
    rows, lacking = _find_equal(table, ours, subset, theirs, taken, resources)
    if allows_edits and len(lacking):
        edited, places = find_edited(table, ours, subset.take(lacking, list(theirs.columns)), theirs, resources)
        rows, lacking = np.union1d(rows, edited), np.delete(lacking, places)
    return Found(rows, subset, lacking)


def _find_equal(
    table: Table, ours: RowHasher, subset: Table, theirs: RowHasher, taken: IntArray, resources: ResourceOptions
) -> tuple[IntArray, IntArray]:
    """The rows found, and those lacking. A row that the subset holds twice takes two, untaken ones first."""
    quick = [column.format.value_type != "text" for column in ours.columns.values()]
    passes = Passes(subset, list(theirs.columns), theirs.only(quick), resources)
    hashed = passes.run("Finding rows", partial(_both_hashes, theirs))
    sieve, hashes = map(np.concatenate, zip(*hashed, strict=True))
    sought, kinds, counts = np.unique(hashes, return_inverse=True, return_counts=True)
    task = partial(_matches, ours, sought, counts + len(taken) + 1, np.unique(sieve))
    matches = Passes(table, list(ours.columns), ours.only(quick), resources).run("Finding rows", task)
    rows, which = map(np.concatenate, zip(*matches, strict=True))
    if len(ours.columns) < len(table.schema) and (
        alike := int((np.bincount(which, minlength=len(counts)) > counts).sum())
    ):
        log.warning(
            "%s of %s fit several rows on the shared columns. The first are taken.",
            pluralize(alike, "row"),
            subset.name,
        )
    order = np.lexsort((rows, np.isin(rows, taken), which))
    rows, which = _first_of_each(rows[order], which[order], counts)
    by_kind = np.argsort(kinds, kind="stable")
    present = _first_of_each(by_kind, kinds[by_kind], np.bincount(which, minlength=len(counts)))[0]
    return np.sort(rows), np.delete(np.arange(len(kinds)), present)


def _shared_columns(table: Table, subset: Table) -> tuple[RowHasher, RowHasher]:
    pairs = match_names(table.schema.names, subset.schema.names)
    sample, other = TableSample(table, list(pairs)), TableSample(subset, list(pairs.values()))
    ours, theirs = {}, {}
    for name, source in pairs.items():
        if pa.types.is_nested(sample.cells[name].type) != pa.types.is_nested(other.cells[source].type):
            continue  # a list that was written to CSV is text there
        column = _as_key(sample, name)
        respelt = with_format_of(column, other, source) or column
        if not _was_filled_in(_is_missing(sample, name, column), _is_missing(other, source, respelt)):
            ours[name], theirs[source] = column, respelt
    are_folders = any(holds_images(table, name) and holds_images(subset, pairs[name]) for name in ours)
    return RowHasher(ours, True, table if are_folders else None), RowHasher(
        theirs, True, subset if are_folders else None
    )


def _as_key(sample: TableSample, name: str) -> Column:
    if pa.types.is_nested(sample.cells[name].type):
        return Column(name, "category")
    spelling = sample.infer_format(name)
    cased = spelling.value_type == "text" and case_matters(sample.counts(name, spelling))
    return Column(name, "category", spelling, case_sensitive=cased)


def _is_missing(sample: TableSample, name: str, column: Column) -> Any:
    return hash_cells(sample.cells[name], column.format, column.case_sensitive, roughly=True) == 0


def _was_filled_in(ours: Any, theirs: Any) -> bool:
    """A label that the parent often lacks, and the subset clearly less often, does not tell which row is which."""
    return bool(ours.all() or (ours.mean() > 0.3 and theirs.mean() < ours.mean() - 1 / len(theirs) ** 0.5))


def _both_hashes(whole: RowHasher, part: Hashed, _: None) -> tuple[HashArray, HashArray]:
    return part.hashes, whole(part.batch, part.start).hashes


def _matches(
    whole: RowHasher, sought: HashArray, most: IntArray, sieve: HashArray, part: Hashed, _: None
) -> tuple[IntArray, IntArray]:
    """The first `most` rows that have each hash, and which they have.

    Words are slow to hash, so `part` comes hashed by its other columns, and only rows that are in `sieve` go on.
    """
    passed = _found_in(sieve, part.hashes)[0]
    rows, which = _found_in(sought, whole(take_rows(part.batch, passed), part.start).hashes)
    order = np.argsort(which, kind="stable")
    return _first_of_each(passed[rows[order]] + part.start, which[order], most)


def _found_in(sought: HashArray, hashes: HashArray) -> tuple[IntArray, IntArray]:
    """The places of the hashes that are among the sorted `sought`, and which of those each is."""
    which = np.minimum(np.searchsorted(sought, hashes), len(sought) - 1)
    places = np.flatnonzero(sought[which] == hashes)
    return places, which[places]


def _first_of_each(rows: IntArray, which: IntArray, most: IntArray) -> tuple[IntArray, IntArray]:
    """`which` is sorted."""
    is_early = np.arange(len(rows)) - np.searchsorted(which, which) < most[which]
    return rows[is_early], which[is_early]
