"""A sample's columns as the values to estimate, and as the slices to estimate them in."""

from collections import Counter
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from coreset.arrays import BoolArray, Float64Array
from coreset.errors import CoresetError, did_you_mean
from coreset.features.cell_values import factorize_levels, factorize_values, is_case_sensitive
from coreset.io.interop import ArrowArray
from coreset.io.table import Table
from coreset.io.value_formats import (
    ValueFormat,
    identity_format,
    infer_answer_format,
    infer_format,
    is_missing,
    parse_answers,
)

_MOST_SLICES = 1_000


@dataclass(frozen=True)
class Answers:
    """Each array has a value for each row. Where a row has none, `values` is NaN and the others are its limits."""

    name: str
    values: Float64Array
    least: Float64Array
    most: Float64Array
    span: tuple[int, int] | None  # the range of a rate, or of the difference of two

    @classmethod
    def of(cls, name: str, values: Float64Array) -> "Answers":
        is_empty = np.isnan(values)
        if is_empty.all():
            raise CoresetError(f'"{name}" is empty. Fill it in for the rows that were drawn.')
        span = (0, 1) if np.isin(values[~is_empty], (0, 1)).all() else None
        least, most = (np.where(is_empty, limit, values) for limit in span or (np.nan, np.nan))
        return cls(name, values, least, most, span)

    @property
    def empty(self) -> int:
        return int(np.isnan(self.values).sum())

    def __sub__(self, other: "Answers") -> "Answers":
        span = (-1, 1) if self.span and other.span else None
        limits = self.least - other.most, self.most - other.least
        return Answers(f"{self.name} - {other.name}", self.values - other.values, *limits, span)


def cells_of(table: Table, column: str | int) -> ArrowArray:
    return table.take(np.arange(table.row_count), [table.find_column(column)]).column(0)


def read_column(table: Table, column: str | int) -> Answers:
    """`COLUMN=VALUE` is whether a row has that value."""
    name, has_value, value = str(column).partition("=")
    if has_value and column not in table.schema.names:
        return Answers.of(str(column), _holds(cells_of(table, name), name, value, table.decimal))
    name = table.find_column(column)
    return read_cells(cells_of(table, name), name, table.decimal)


def read_cells(cells: ArrowArray, name: str, decimal: str | None = None) -> Answers:
    values = parse_answers(cells, infer_answer_format(cells, name, decimal))
    for row in np.flatnonzero(~np.isfinite(values)).tolist():
        cell = cells[row].as_py()
        if cell is not None and not is_missing(str(cell)):
            raise CoresetError(
                f'"{name}" holds "{str(cell)[:40]}", which is not a finite number, a yes or a no. '
                f'Mend that cell, or ask for the rate of one value: "{name}=VALUE".'
            )
    return Answers.of(name, values)


def slices_of(cells: ArrowArray, name: str, decimal: str | None = None) -> dict[str, BoolArray]:
    """The rows that have each value, the commonest first."""
    which, words = factorize_levels(cells, _spelling(cells, name, decimal), case_sensitive=_are_codes(cells))
    if len(words) > _MOST_SLICES:
        raise CoresetError(f'"{name}" has {len(words):,} values, and --by takes a column of up to {_MOST_SLICES:,}.')
    counts = np.bincount(which)
    order = sorted(range(len(words)), key=lambda level: (-counts[level], words[level]))
    return {words[level]: which == level for level in order}


def _holds(cells: ArrowArray, name: str, value: str, decimal: str | None) -> Float64Array:
    """A value that no row has may be a slip of the pen, so it gets no rate."""
    slices = slices_of(cells, name, decimal)
    is_empty = slices.pop("", False)
    asked = factorize_values(pa.array([value]), _spelling(cells, name, decimal))[1][0]
    alike = [word for word in slices if word == asked] or [word for word in slices if word.lower() == asked.lower()]
    if not alike:
        raise CoresetError(f'No row has "{value}" in "{name}". {did_you_mean(value, slices)}')
    return np.where(is_empty, np.nan, slices[alike[0]])


def _spelling(cells: ArrowArray, name: str, decimal: str | None) -> ValueFormat:
    if pa.types.is_nested(cells.type):
        raise CoresetError(f'"{name}" holds lists. Name a column with one value in each row.')
    return identity_format(infer_format(cells, name, decimal, dates="day-first"))  # dates stay as they are written


def _are_codes(cells: ArrowArray) -> bool:
    which, words = factorize_values(cells, ValueFormat("text"))
    return is_case_sensitive(Counter(words[level] for level in which.tolist()))
