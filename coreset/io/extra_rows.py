"""Find the rows that are not data: comments, repeated headers, a legend below the table, totals and a second table.

A label alone does not identify a total, since a company may be called Total and a total may be called "Gesamt". So a
row counts as a total only if its numbers are the sums of other rows.
"""

import re
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import islice, pairwise

import numpy as np
import pyarrow as pa

from coreset.arrays import BoolArray, Float64Array, IntArray, no_rows
from coreset.errors import CoresetError, Option, pluralize, quote_row
from coreset.io.interop import combine_chunks, from_strings
from coreset.io.layout import COMMENT_MARK, Body, Layout, Row, RowType
from coreset.io.numbers import match_regex
from coreset.io.table import Table
from coreset.io.value_formats import ValueFormat, looks_like_value, parse_numbers

TAIL_ROWS = 60  # A first or last row is compared with this many neighbours, to see whether it may be a total.
ROWS_BELOW_BREAK = 5  # A second table is recognised from this many rows below a blank line or a title.

_MAX_LEGEND_ROWS = 1000
_LEGEND_LABEL = re.compile(
    r"(?i:sources?|notes?|legend|key)\b.*\s|\w[\w ]*:( |$)|\S+ = |[(\[]\w[)\]] |\*+\w|[©†]|\W{3,}$|\(.* .*\)$"
)
_PHRASE = re.compile(r"\S+ ")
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


def is_comment(row: Row, body: Body) -> bool:
    """Test whether a row that starts with a comment mark is one. A "#" also starts colours, tags and "#N/A"."""
    if len(row) != body.width:
        return True
    is_commented_out = body.starts_with_values and looks_like_value(row[0][1:].lstrip(row[0][0] + " "))
    is_remark = not row[0][1:2].isalnum() and not any(map(looks_like_value, row))
    is_padded = body.width > 2 and row[0][1:2] == " " and not any(row[1:])
    return is_commented_out or is_padded or (is_remark and body.starts_with_values)


def find_repeatable_rows(rows: Sequence[Row], layout: Layout) -> range:
    """Return the indices of the rows above the data that are skipped if they come again, as in concatenated files.

    There are none if the header could also be a row of data: in a list of words, or if its names are values.
    """
    body = layout.body
    if layout.header_row is None or not body.columns:
        return range(0)
    is_word_list = body.width == 1 and not body.starts_with_values and body.columns[0].sentence_share <= 0.5
    names_are_values = all(looks_like_value(name) for name in rows[layout.header_row] if name)
    return range(0) if is_word_list or names_are_values else range(layout.first_data_row)


def check_one_table(name: str, rows: Sequence[Row], header: Sequence[Row], body: Body) -> None:
    """Refuse rows among which other column names follow a blank line or a title, since those start another table.

    `rows` lie below the `header` and above any legend. Those that are far from a blank line or title may be left out.
    """
    for index, (previous, row) in enumerate(pairwise(rows), 1):
        names = [cell for cell in row if cell]
        if any(previous[1:]) or row in header or len(set(names)) < max(2, len(names)):
            continue
        has_names = body.classify(row) == RowType.NAMES and (body.count_odd_cells(row) > 1 or body.is_odd_pair(row))
        if has_names and any(looks_like_value(cell) for below in rows[index + 1 : index + 3] for cell in below):
            raise CoresetError(
                f"{name} has a second table, which starts at {quote_row(row)}. Save each table as a file, or pass ",
                Option("header", True),
                " to read that line as a row.",
            )


def find_legend(rows_from_end: Iterable[Row], body: Body, footer: int | None) -> list[Row]:
    """Return the lines below the data, given a file's rows from the last one up. `footer` is their number, if known.

    A legend lies below the last row that is surely data, and starts with a line that is surely not.
    """
    tail: list[Row] = []
    filled_count = 0
    for row in rows_from_end:
        tail.append(row)
        if filled_count == footer or (footer is None and (len(tail) > _MAX_LEGEND_ROWS or _is_data(row, body))):
            break
        filled_count += any(row)
    else:
        if footer is not None:
            return tail[::-1]
    tail.reverse()
    first_cells = Counter(row[0] for row in tail)
    for index, (previous, row) in enumerate(pairwise(tail), 1):
        is_category = first_cells[row[0]] > 1 and (any(previous) or row[0] == tail[0][0])
        if footer is not None or (not is_category and _starts_legend(row, previous, body)):
            return tail[index:]
    return []


def _is_data(row: Row, body: Body) -> bool:
    """Test whether a row is data, or else is so like it that it must be refused and not skipped."""
    value_count = sum(map(looks_like_value, row))
    if len(row) != body.width:
        return 2 * value_count > len(row) + 1
    if body.width == 1 or (body.starts_with_values and looks_like_value(row[0])):
        return bool(value_count) or not body.starts_with_values
    if 2 * sum(map(bool, row)) <= body.width or (_is_marked(row, body) and not value_count):
        return False
    return not any(column.value_type for column in body.columns.values()) or body.classify(row) == RowType.DATA


def _starts_legend(row: Row, previous: Row, body: Body) -> bool:
    """Test whether a line that is not surely data is set apart from the rows, marked as a note, or a phrase."""
    fits = len(row) == body.width
    if not any(row) or looks_like_value(row[0]) or (fits and body.classify(row) == RowType.DATA):
        return False
    if _is_marked(row, body):
        return not (fits and any(map(looks_like_value, row)))
    is_prose = " " in row[0] and not body.starts_with(_PHRASE)
    if fits and any(row[1:]):
        # Such a row is data with a misplaced word, unless it has more odd cells, or explains a flag of one letter.
        is_odd = is_prose or body.count_odd_cells(row) > 1 or len(row[0]) < 2 < len(row[1])
        return not any(previous) and is_odd and not any(map(looks_like_value, row))
    is_phrase = len(" ".join(row).split()) > 2 and body.width > 1 and not body.starts_with(_PHRASE)
    return is_phrase or (not any(previous) and (body.width > 1 or is_prose))


def _is_marked(row: Row, body: Body) -> bool:
    line = " ".join(row).strip()
    has_mark = any(mark.match(line) and not body.starts_with(mark) for mark in (_LEGEND_LABEL, COMMENT_MARK))
    return has_mark and not line.startswith("#")  # Those are comments, which have rules of their own.


def describe_layout(rows: Sequence[Row], layout: Layout) -> list[str]:
    """Return notes for the user on the rows above the data that were skipped, and on a missing header."""
    notes = []
    if titles := [row for row in rows[: layout.top_row] if any(row)]:
        notes.append(f"Skipped {pluralize(len(titles), 'line')} above the table, starting at {quote_row(titles[0])}.")
    if layout.is_given:
        return notes
    option = Option("header", True)
    if layout.header_row is None:
        notes.append(f"Found no header, so the columns are numbered from 0. If the first row is one, pass {option}.")
    else:
        for row in rows[layout.header_row + 1 : layout.first_data_row]:
            notes.append(f"Read {quote_row(row)} as part of the header. If it is a row of data, pass {option}.")
    return notes


def describe_legend(legend: Sequence[Row]) -> list[str]:
    lines = [row for row in legend if any(row)]
    if not lines:
        return []
    return [f"Skipped {pluralize(len(lines), 'line')} below the table, starting at {quote_row(lines[0])}."]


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

    notes = [f"Skipped {pluralize(len(totals), 'total row')}."] if totals else []
    kept = set(column_sums.candidates) - totals
    if is_labelled and kept and column_sums.candidate_values.any():
        notes.append(f'Kept {pluralize(len(kept), "row")} with the word "total", since the numbers do not add up.')
    return np.array(sorted(totals), np.int64), notes


def _find_suspects(
    row_count: int, head: Sequence[Row], tail: Sequence[Row], number_format: ValueFormat
) -> dict[int, Row]:
    """Return the first and the last row, by row number, if they are labelled as totals or have very large numbers."""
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
    return [
        position
        for position, cells in enumerate(columns)
        if any(cells) and 2 * sum(map(looks_like_value, cells)) <= sum(map(bool, cells))
    ]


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
