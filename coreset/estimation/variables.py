"""Read a sample's columns as the variables to estimate, and as the slices to estimate them in."""

from collections import Counter
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from coreset.arrays import BoolArray, Float64Array
from coreset.errors import CoresetError, Option, did_you_mean
from coreset.features.categorical import factorize_levels, factorize_values, is_case_sensitive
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

Bounds = tuple[int, int]

RATE_BOUNDS = (0, 1)  # The range of a variable that is yes or no.
RATE_DIFFERENCE_BOUNDS = (-1, 1)  # The range of the difference between two such variables.
_MAX_SLICES = 1_000  # A column with more distinct values is refused as a source of slices.


@dataclass(frozen=True)
class StudyVariable:
    """The quantity whose mean or total is estimated, with a value for each row of the sample."""

    name: str
    values: Float64Array  # A missing value is NaN.
    lowest: Float64Array  # The values, with each missing one replaced by the lowest that it could be.
    highest: Float64Array  # The values, with each missing one replaced by the highest that it could be.
    bounds: Bounds | None  # The range of a rate or of a difference of rates. Other numbers have none.

    @classmethod
    def of(cls, name: str, values: Float64Array) -> "StudyVariable":
        """A variable whose values are all 0 or 1 is taken for a rate."""
        is_empty = np.isnan(values)
        if is_empty.all():
            raise CoresetError(f'"{name}" is empty. Fill it in for the rows that were drawn.')
        if not np.isin(values[~is_empty], RATE_BOUNDS).all():
            return cls(name, values, values, values, bounds=None)
        return cls(name, values, np.where(is_empty, 0, values), np.where(is_empty, 1, values), RATE_BOUNDS)

    @property
    def missing_count(self) -> int:
        return int(np.isnan(self.values).sum())

    def __sub__(self, other: "StudyVariable") -> "StudyVariable":
        return StudyVariable(
            name=f"{self.name} - {other.name}",
            values=self.values - other.values,
            lowest=self.lowest - other.highest,
            highest=self.highest - other.lowest,
            bounds=RATE_DIFFERENCE_BOUNDS if self.bounds and other.bounds else None,
        )


def read_cells(table: Table, column: str | int) -> ArrowArray:
    """Return one whole column of the table."""
    return table.take(np.arange(table.row_count), [table.find_column(column)]).column(0)


def read_variable(table: Table, column: str | int) -> StudyVariable:
    """Read a column of numbers or of yes and no. `COLUMN=VALUE` stands for whether a row has that value."""
    name, equals_sign, value = str(column).partition("=")
    if equals_sign and column not in table.schema.names:
        return StudyVariable.of(str(column), _indicator(read_cells(table, name), name, value, table.decimal))
    name = table.find_column(column)
    return parse_variable(read_cells(table, name), name, table.decimal)


def parse_variable(cells: ArrowArray, name: str, decimal: str | None = None) -> StudyVariable:
    """Parse cells as numbers or as yes and no. Any other cell that is not empty is refused."""
    values = parse_answers(cells, infer_answer_format(cells, name, decimal))
    for row in np.flatnonzero(~np.isfinite(values)).tolist():
        cell = cells[row].as_py()
        if cell is not None and not is_missing(str(cell)):
            raise CoresetError(
                f'"{name}" holds "{str(cell)[:40]}", which is not a finite number, a yes or a no. '
                f'Mend that cell, or ask for the rate of one value: "{name}=VALUE".'
            )
    return StudyVariable.of(name, values)


def find_slices(cells: ArrowArray, name: str, decimal: str | None = None) -> dict[str, BoolArray]:
    """Return a mask of the rows that have each distinct value, with the commonest value first."""
    codes, levels = factorize_levels(cells, _level_format(cells, name, decimal), _has_case_sensitive_levels(cells))
    if len(levels) > _MAX_SLICES:
        raise CoresetError(
            f'"{name}" has {len(levels):,} values, and ', Option("by"), f" takes a column of up to {_MAX_SLICES:,}."
        )
    counts = np.bincount(codes)
    order = sorted(range(len(levels)), key=lambda code: (-counts[code], levels[code]))
    return {levels[code]: codes == code for code in order}


def _indicator(cells: ArrowArray, name: str, value: str, decimal: str | None) -> Float64Array:
    """Return 1 where a row has the value, 0 where it has another, and NaN where it is empty.

    A value that no row has may be a typing error, so it is refused instead of getting a rate of 0.
    """
    slices = find_slices(cells, name, decimal)
    is_empty = slices.pop("", False)
    _, words = factorize_values(pa.array([value]), _level_format(cells, name, decimal))
    wanted = words[0]
    matches = [wanted] if wanted in slices else [level for level in slices if level.lower() == wanted.lower()]
    if not matches:
        raise CoresetError(f'No row has "{value}" in "{name}". {did_you_mean(value, slices)}')
    return np.where(is_empty, np.nan, slices[matches[0]])


def _level_format(cells: ArrowArray, name: str, decimal: str | None) -> ValueFormat:
    """Return the format in which the cells are compared with each other. Dates stay as they are written."""
    if pa.types.is_nested(cells.type):
        raise CoresetError(f'"{name}" holds lists. Name a column with one value in each row.')
    return identity_format(infer_format(cells, name, decimal, date_order="day-first"))


def _has_case_sensitive_levels(cells: ArrowArray) -> bool:
    codes, levels = factorize_values(cells, ValueFormat("text"))
    return is_case_sensitive(Counter(levels[code] for code in codes.tolist()))
