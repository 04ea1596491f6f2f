"""Find the rows of totals and subtotals that a report puts among its data.

A label is not evidence enough, since a company may be called Total and a total may be called "Gesamt". So a row is only
taken for a total if its numbers are the sums of other rows.
"""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import islice

import numpy as np
import pyarrow as pa

from coreset.arrays import BoolArray, Float64Array, IntArray, no_rows
from coreset.errors import pluralize
from coreset.io.interop import combine_chunks, from_strings
from coreset.io.layout import TAIL_ROWS, Row, holds_values
from coreset.io.numbers import match_regex
from coreset.io.table import Table
from coreset.io.value_formats import ValueFormat, parse_numbers

_TOTAL_LABEL = r"(?i)^\W*(sub-?)?totals?\b|\b((sub-?)?totals?|sum)\W*$"
_MAX_LABEL_LENGTH = 80  # A longer cell is text that happens to hold the word.
_MAX_NUMBER_LENGTH = 40  # Cells are cut to this length before they are parsed.
_MAX_COLUMNS = 64  # Only the first columns are added up.
_ROUNDING_TOLERANCE = 1e-3  # A total of rounded numbers may differ from their sum by this share.
_EXACT_TOLERANCE = 1e-9  # This allows only for floating-point error.
_OUTLIER_FACTOR = 1.5  # A row is suspected of being a total if its numbers are this many times its neighbours'.
_MIN_TERMS = 10  # A column needs more nonzero cells than this, or its numbers may add up by chance.
_MAX_SPANNED_TOTALS = 200  # A subtotal may span this many other subtotals.


@dataclass(frozen=True)
class _ColumnSums:
    """The sums from one pass over a table. Its candidates are the rows that are labelled as subtotals would be."""

    candidates: list[int]  # Their row numbers.
    candidate_values: Float64Array  # Their numbers, with shape (candidates, columns).
    sums_above: Float64Array  # The sums of the other rows above each, with shape (candidates, columns).
    sums: Float64Array  # The sums of all the other rows, with shape (columns,).
    term_counts: IntArray  # The number of nonzero cells in each column.


def has_total_label(row: Row) -> bool:
    return any(re.search(_TOTAL_LABEL, cell) for cell in row[:_MAX_COLUMNS] if len(cell) < _MAX_LABEL_LENGTH)


def find_totals(table: Table, head: Sequence[Row], tail: Sequence[Row]) -> tuple[IntArray, list[str]]:
    """Return the row numbers of a table's totals, and notes on them for the user.

    `head` and `tail` are its first and last rows. The whole table is read only if the very first or last row looks
    like a total.
    """
    number_format = ValueFormat("number", table.decimal or ".")
    suspects = _find_suspects(table.row_count, head, tail, number_format)
    if not suspects:
        return no_rows(), []

    # Subtotals are labelled as the grand total is: with the word, or else with nothing.
    is_labelled = any(map(has_total_label, suspects.values()))
    mark_candidates = _have_total_label if is_labelled else partial(_have_no_label, _find_label_columns(head))
    with np.errstate(all="ignore"):
        column_sums = _sum_columns(table, number_format, mark_candidates)
        totals = _find_subtotals(column_sums, min_columns=1 if is_labelled else 2)
        totals |= {index for index, row in suspects.items() if _is_grand_total(row, column_sums, number_format)}

    notes = [f"Passed over {pluralize(len(totals), 'total row')}."] if totals else []
    kept = set(column_sums.candidates) - totals
    if is_labelled and kept and column_sums.candidate_values.any():
        notes.append(f'Kept {pluralize(len(kept), "row")} with the word "total", since the sums do not bear it out.')
    return np.array(sorted(totals), np.int64), notes


def _find_suspects(
    row_count: int, head: Sequence[Row], tail: Sequence[Row], number_format: ValueFormat
) -> dict[int, Row]:
    """Return the first and the last row, by row number, if they are labelled as totals or have outsize numbers."""
    if row_count <= 2 or not head or not tail:
        return {}
    rows_from_end = {0: head[:TAIL_ROWS], row_count - 1: tail[::-1]}
    return {
        index: rows[0]
        for index, rows in rows_from_end.items()
        if has_total_label(rows[0]) or _first_is_outlier(rows, number_format)
    }


def _first_is_outlier(rows: Sequence[Row], number_format: ValueFormat) -> bool:
    """Test whether at least half the numbers of the first row are well above those of all the other rows."""
    magnitudes = np.abs(np.nan_to_num(_parse_rows(rows, number_format), posinf=0, neginf=0))
    is_larger = magnitudes[0] / _OUTLIER_FACTOR > magnitudes[1:].max(axis=0, initial=0)
    return bool(2 * is_larger.sum() >= max(1, np.count_nonzero(magnitudes[0])))


def _parse_rows(rows: Sequence[Row], number_format: ValueFormat) -> Float64Array:
    """Return the rows' numbers with shape (rows, columns), and NaN for the other cells."""
    cells = from_strings([cell[:_MAX_NUMBER_LENGTH] for row in rows for cell in row[:_MAX_COLUMNS]])
    return parse_numbers(cells, number_format).reshape(len(rows), -1)


def _find_label_columns(rows: Sequence[Row]) -> list[int]:
    """Return the positions of the columns that hold words."""
    columns = islice(zip(*rows, strict=True), _MAX_COLUMNS)
    return [position for position, cells in enumerate(columns) if any(cells) and not holds_values(cells)]


def _have_total_label(batch: pa.Table) -> BoolArray:
    has_label = np.zeros(len(batch), bool)
    for column in _string_columns(batch):
        has_label |= match_regex(column, _TOTAL_LABEL)
    return has_label


def _have_no_label(label_columns: list[int], batch: pa.Table) -> BoolArray:
    """Mark the rows that are empty in every column of words. If there is no such column, no row is marked."""
    columns = _string_columns(batch.select(label_columns))
    if not columns:
        return np.zeros(len(batch), bool)
    return np.all([match_regex(column, r"^\s*$") for column in columns], axis=0)


def _string_columns(batch: pa.Table) -> list[pa.Array]:
    return [combine_chunks(column) for column in batch.columns if pa.types.is_string(column.type)]


def _sum_columns(
    table: Table, number_format: ValueFormat, mark_candidates: Callable[[pa.Table], BoolArray]
) -> _ColumnSums:
    """Add up the table's columns in one pass, leaving out the candidates and noting the running sums at each."""
    names = table.schema.names[:_MAX_COLUMNS]
    sums = np.zeros(len(names))
    term_counts = np.zeros(len(names), np.int64)
    masks, candidate_values, sums_above = [], [], []
    for batch in table.batches(table.batch_size, 0, names):
        values = np.nan_to_num(np.column_stack([parse_numbers(column, number_format) for column in batch.columns]))
        is_candidate = mark_candidates(batch)
        running_sums = sums + np.cumsum(values * ~is_candidate[:, None], axis=0)
        masks.append(is_candidate)
        candidate_values.append(values[is_candidate])
        sums_above.append(running_sums[is_candidate])
        sums = running_sums[-1]
        term_counts += np.count_nonzero(values, axis=0)
    candidates = np.flatnonzero(np.concatenate(masks)).tolist()
    return _ColumnSums(candidates, np.vstack(candidate_values), np.vstack(sums_above), sums, term_counts)


def _find_subtotals(column_sums: _ColumnSums, min_columns: int) -> set[int]:
    """Return the candidates that hold numbers, provided that every one adds up in at least `min_columns` columns.

    A candidate adds up if it is the sum of all the rows, or of those between it and another candidate or an end.
    """
    sums = column_sums.sums
    running_sums = np.vstack([np.zeros_like(sums), column_sums.sums_above, sums])
    subtotals = set()
    for index, values in enumerate(column_sums.candidate_values):
        if not values.any():
            continue
        sums_here = running_sums[index + 1]
        spans_above = sums_here - running_sums[max(0, index - _MAX_SPANNED_TOTALS) : index + 1]
        spans_below = running_sums[index + 2 : index + _MAX_SPANNED_TOTALS] - sums_here
        if _count_matching_columns(values, np.vstack([spans_above, spans_below, sums])).max() < min_columns:
            return set()
        subtotals.add(column_sums.candidates[index])
    return subtotals


def _is_grand_total(row: Row, column_sums: _ColumnSums, number_format: ValueFormat) -> bool:
    """Test whether a row is the sum of all the others.

    Without the word "total", two columns must add up. One is enough beside an empty cell, or beside a label if its sum
    is exact.
    """
    values = _parse_rows([row], number_format)[0]
    sums_of_others = column_sums.sums + column_sums.candidate_values.sum(axis=0) - values
    if has_total_label(row):
        return bool(_count_matching_columns(values, sums_of_others))
    sums_of_others = np.where(column_sums.term_counts > _MIN_TERMS, sums_of_others, np.nan)
    if _count_matching_columns(values, sums_of_others) >= 2:
        return True
    tolerance = _EXACT_TOLERANCE if all(row) else _ROUNDING_TOLERANCE
    return bool(np.isnan(values).any() and _count_matching_columns(values, sums_of_others, tolerance))


def _count_matching_columns(
    values: Float64Array, sums: Float64Array, tolerance: float = _ROUNDING_TOLERANCE
) -> IntArray:
    """Count the nonzero values, of shape (columns,), that equal each row of sums, of shape (..., columns).

    A row of totals may hold some averages too, so not all values need match. Fewer than half count as none.
    """
    is_nonzero = np.abs(values) > 0
    counts = np.isclose(sums[..., is_nonzero], values[is_nonzero], rtol=tolerance, atol=0).sum(axis=-1)
    return np.where(2 * counts >= is_nonzero.sum(), counts, 0)
