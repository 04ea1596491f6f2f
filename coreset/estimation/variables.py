"""Read a sample's columns as numbers, as classes, or as the slices to estimate in."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from coreset.arrays import BoolArray, Float64Array
from coreset.errors import CoresetError, Option, did_you_mean
from coreset.features.categorical import MISSING, factorize_levels, factorize_values, is_case_sensitive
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

_MAX_SLICES = 1_000  # A column with more distinct values is refused as a source of slices.
_TEXT = ValueFormat("text")


def read_cells(table: Table, column: str | int) -> ArrowArray:
    """Return one whole column of the table."""
    return table.take(np.arange(table.row_count), [table.find_column(column)]).column(0)


@dataclass(frozen=True)
class Variable:
    """A value for each row of a sample. The rows may come in several files, each with a format of its own."""

    column: str
    pieces: Sequence[tuple[ArrowArray, str | None]]  # The cells of each file, and its decimal mark.
    wanted: str | None = None  # With `COLUMN=VALUE`, the variable is whether a row has this value.

    @classmethod
    def read(cls, tables: Sequence[Table], given: str | int) -> "Variable":
        """Read a column by its name or position, or as `COLUMN=VALUE`."""
        name, equals_sign, value = str(given).partition("=")
        has_value = bool(equals_sign) and given not in tables[0].schema.names
        column = tables[0].find_column(name if has_value else given)
        pieces = [(read_cells(table, column), table.decimal) for table in tables]
        return cls(column, pieces, value if has_value else None)

    @property
    def name(self) -> str:
        return self.column if self.wanted is None else f"{self.column}={self.wanted}"

    @cached_property
    def parsed(self) -> Float64Array:
        """The values as numbers, with 1 for yes and 0 for no. An empty cell, or any other word, is NaN."""
        if self.wanted is not None:
            return self._indicator(self.wanted)
        formats = [infer_answer_format(cells, self.column, decimal) for cells, decimal in self.pieces]
        return np.concatenate(list(map(parse_answers, (cells for cells, _ in self.pieces), formats)))

    @cached_property
    def first_non_number(self) -> str | None:
        """The first cell that is not empty, a finite number, a yes or a no."""
        rows = np.flatnonzero(~np.isfinite(self.parsed))
        if not len(rows):
            return None
        return next((word for word in self.words[rows].tolist() if not is_missing(word)), None)

    def numbers(self) -> Float64Array:
        """Return the values as numbers, with NaN for an empty cell. Words other than yes and no are refused."""
        if self.first_non_number is not None:
            raise CoresetError(
                f'"{self.name}" holds "{self.first_non_number[:40]}", which is not a finite number, a yes or a no. '
                f'Fix that cell, or estimate the share of one value with "{self.name}=VALUE".'
            )
        if np.isnan(self.parsed).all():
            raise CoresetError(f'"{self.name}" is empty. Fill it in for the rows that were drawn.')
        return self.parsed

    @property
    def is_written_as_yes_or_no(self) -> bool:
        """Whether the cells themselves show that the variable is binary. A column of zeros might be money."""
        return self.wanted is not None or any(word[:1].isalpha() and not is_missing(word) for word in set(self.words))

    @cached_property
    def words(self) -> NDArray[np.object_]:
        """Each cell as normalised text, in which "1.0" is "1" and an empty cell is `MISSING`."""
        pieces = [factorize_values(cells, self._category_format(cells, decimal)) for cells, decimal in self.pieces]
        return np.concatenate([np.array(values, object)[codes] for codes, values in pieces])

    def slices(self) -> dict[str, BoolArray]:
        """Return a mask of the rows that have each distinct value, with the commonest value first."""
        if self.wanted is None:
            levels = unify_case(self.words)
        else:
            levels = np.select([self.parsed == 1, self.parsed == 0], ["true", "false"], MISSING).astype(object)
        counts = Counter(levels.tolist())
        if len(counts) > _MAX_SLICES:
            cause = f'"{self.name}" has {len(counts):,} values, and '
            raise CoresetError(cause, Option("by"), f" takes a column of up to {_MAX_SLICES:,}.")
        return {level: levels == level for level in sorted(counts, key=lambda level: (-counts[level], level))}

    def _indicator(self, value: str) -> Float64Array:
        """Return 1 where a row has the value, 0 where it has another, and NaN where it is empty.

        A value that no row has may be a typing error, so it is refused instead of getting a rate of 0.
        """
        levels = unify_case(self.words)
        known = sorted(set(levels.tolist()) - {MISSING})
        wanted = factorize_values(pa.array([value]), self._category_format(*self.pieces[0]))[1][0]
        matches = [wanted] if wanted in known else [level for level in known if level.lower() == wanted.lower()]
        if not matches:
            raise CoresetError(f'No row has "{value}" in "{self.column}". {did_you_mean(value, known)}')
        return np.where(levels == MISSING, np.nan, levels == matches[0])

    def _category_format(self, cells: ArrowArray, decimal: str | None) -> ValueFormat:
        """Return the format in which the cells are compared with each other. Dates stay as they are written."""
        if pa.types.is_nested(cells.type):
            raise CoresetError(f'"{self.column}" holds lists. Name a column with one value in each row.')
        return identity_format(infer_format(cells, self.column, decimal, date_order="day-first"))


def unify_case(words: NDArray[np.object_]) -> NDArray[np.object_]:
    """Write each value as it first appears, unless letter case distinguishes the values."""
    codes, levels = factorize_levels(pa.array(words, pa.string()), _TEXT, is_case_sensitive(Counter(words.tolist())))
    return np.array(levels, object)[codes]
