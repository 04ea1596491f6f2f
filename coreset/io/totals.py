"""The totals and subtotals that a report puts among its rows. A firm may be called Total, so they must add up."""

import re
from collections.abc import Callable, Sequence
from functools import partial
from itertools import islice

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from coreset.arrays import BoolArray, IntArray
from coreset.errors import pluralize
from coreset.io.interop import combine_chunks, from_strings
from coreset.io.layout import TAIL_ROWS, Row, holds_values
from coreset.io.numbers import matches
from coreset.io.table import Table
from coreset.io.value_formats import ValueFormat, parse_numbers

Numbers = NDArray[np.float64]

_TOTAL = r"(?i)^\W*(sub-?)?totals?\b|\b((sub-?)?totals?|sum)\W*$"
_COLUMNS = 64
_ROUNDING = 1e-3
_FEWEST_TERMS = 10  # with fewer, small numbers add up by chance
_NEARBY = 200  # how many other totals a subtotal may span


def says_total(row: Row) -> bool:
    return any(re.search(_TOTAL, cell) for cell in row[:_COLUMNS] if len(cell) < 80)


def find_totals(table: Table, head: Sequence[Row], tail: Sequence[Row]) -> tuple[IntArray, list[str]]:
    """Their positions, and notes. The table is read through only if its first or its last row looks like one."""
    spelling = ValueFormat("number", table.decimal or ".")
    ends = {0: head[:TAIL_ROWS], table.row_count - 1: tail[::-1]} if table.row_count > 2 and head and tail else {}
    suspects = {at: rows[0] for at, rows in ends.items() if says_total(rows[0]) or _stands_out(rows, spelling)}
    if not suspects:
        return np.empty(0, np.int64), []
    is_named = any(map(says_total, suspects.values()))
    with np.errstate(all="ignore"):
        ledger = _Ledger(table, spelling, _are_named if is_named else partial(_are_unnamed, _label_columns(head)))
        totals = ledger.subtotals(fewest_columns=1 if is_named else 2)
        totals |= {at for at, row in suspects.items() if ledger.is_grand_total(_numbers([row], spelling)[0], row)}
    notes = [f"Passed over {pluralize(len(totals), 'total row')}."] if totals else []
    if is_named and ledger.claims.any() and (kept := set(ledger.marked) - totals):
        notes.append(f'Kept {pluralize(len(kept), "row")} with the word "total", since the sums do not bear it out.')
    return np.array(sorted(totals), np.int64), notes


def _label_columns(rows: Sequence[Row]) -> list[int]:
    columns = islice(zip(*rows, strict=True), _COLUMNS)
    return [place for place, cells in enumerate(columns) if any(cells) and not holds_values(cells)]


def _are_named(batch: pa.Table) -> BoolArray:
    found = [matches(combine_chunks(column), _TOTAL) for column in batch.columns if pa.types.is_string(column.type)]
    return np.any([np.zeros(len(batch), bool), *found], axis=0)


def _are_unnamed(labels: list[int], batch: pa.Table) -> BoolArray:
    """Which rows have nothing in the columns of words, if there are any."""
    columns = [combine_chunks(column) for column in batch.select(labels).columns if pa.types.is_string(column.type)]
    gaps = [matches(column, r"^\s*$") for column in columns]
    return np.all([np.full(len(batch), bool(gaps)), *gaps], axis=0)


def _numbers(rows: Sequence[Row], spelling: ValueFormat) -> Numbers:
    cells = from_strings([cell[:40] for row in rows for cell in row[:_COLUMNS]])
    return parse_numbers(cells, spelling).reshape(len(rows), -1)


def _stands_out(rows: Sequence[Row], spelling: ValueFormat) -> bool:
    """Whether half the numbers of the first of these rows are well above those of all the others."""
    sizes = np.abs(np.nan_to_num(_numbers(rows, spelling), posinf=0, neginf=0))
    are_larger = sizes[0] / 1.5 > sizes[1:].max(axis=0, initial=0)
    return bool(2 * are_larger.sum() >= max(1, np.count_nonzero(sizes[0])))


def _agreement(claimed: Numbers, sums: Numbers, tolerance: float = _ROUNDING) -> NDArray[np.int64]:
    """In how many columns each row of sums is the claimed one. Under half is none, as the rest may be averages."""
    given = np.abs(claimed) > 0
    counts = np.isclose(sums[..., given], claimed[given], rtol=tolerance, atol=0).sum(axis=-1)
    return np.where(2 * counts >= given.sum(), counts, 0)


class _Ledger:
    """One pass over the table: the sums of its plain rows, and of those above each row that is marked as a total."""

    def __init__(self, table: Table, spelling: ValueFormat, are_marked: Callable[[pa.Table], BoolArray]) -> None:
        names = table.schema.names[:_COLUMNS]
        self.plain_sums, self.terms = np.zeros(len(names)), np.zeros(len(names))
        marks, claims, above = [], [], []
        for batch in table.batches(table.batch_size, 0, names):
            values = np.nan_to_num(np.column_stack([parse_numbers(column, spelling) for column in batch.columns]))
            is_marked = are_marked(batch)
            running = self.plain_sums + np.cumsum(values * ~is_marked[:, None], axis=0)
            marks.append(is_marked)
            claims.append(values[is_marked])
            above.append(running[is_marked])
            self.plain_sums = running[-1]
            self.terms += np.count_nonzero(values, axis=0)
        self.marked = np.flatnonzero(np.concatenate(marks)).tolist()
        self.claims, self.above = np.vstack(claims), np.vstack(above)

    def subtotals(self, fewest_columns: int) -> set[int]:
        """The marked rows, if every one is the sum of a stretch of rows just above or below it."""
        bounds = np.vstack([np.zeros_like(self.plain_sums), self.above, self.plain_sums])
        for at, claimed in enumerate(self.claims):
            upwards = self.above[at] - bounds[max(0, at - _NEARBY) : at + 1]
            downwards = bounds[at + 2 : at + _NEARBY] - self.above[at]
            columns = _agreement(claimed, np.vstack([upwards, downwards, self.plain_sums])).max()
            if claimed.any() and columns < fewest_columns:
                return set()
        return {row for row, claimed in zip(self.marked, self.claims, strict=True) if claimed.any()}

    def is_grand_total(self, claimed: Numbers, row: Row) -> bool:
        """Without the word "total", two columns must add up, or one beside a gap, or one exactly beside a label."""
        others = self.plain_sums + self.claims.sum(axis=0) - claimed
        if says_total(row):
            return bool(_agreement(claimed, others))
        others = np.where(self.terms > _FEWEST_TERMS, others, np.nan)
        is_exact = _agreement(claimed, others, 1e-9 if all(row) else _ROUNDING) and np.isnan(claimed).any()
        return bool(is_exact or _agreement(claimed, others) >= 2)
