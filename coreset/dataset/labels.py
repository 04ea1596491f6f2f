"""What is known about a pool in which few rows have a label: the labels so far, and a model's predictions."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa

from coreset.arrays import BoolArray, Float64Array, IntArray, no_rows
from coreset.errors import CoresetError, Option
from coreset.io.interop import combine_chunks, to_floats
from coreset.io.table import Table
from coreset.io.value_formats import infer_format, parse_numbers

_PROBABILITIES = Option("probabilities")


@dataclass(frozen=True)
class KnownLabels:
    """The rows that have a label so far."""

    name: str | None  # The label's column, which the pool need not have.
    rows: IntArray  # They are sorted.
    values: Float64Array  # Each row's number, or its index in `class_names`.
    class_names: list[str] | None  # They are None if the label is a number.
    is_latest: BoolArray  # Whether the last of the `--labels` files gave the row its first label.

    def filter(self, mask: BoolArray) -> "KnownLabels":
        return replace(self, rows=self.rows[mask], values=self.values[mask], is_latest=self.is_latest[mask])


NO_LABELS = KnownLabels(None, no_rows(), np.zeros(0), [], np.zeros(0, bool))


@dataclass(frozen=True)
class Probabilities:
    """The columns, of the pool or of a table with the same rows, that hold a model's probability of each class."""

    table: Table
    names: Sequence[str]

    def read(self, rows: IntArray) -> Float64Array:
        """Return the sorted rows' probabilities, with shape (rows, classes). A single column means two classes."""
        cells, columns = self.table.take(rows, self.names), []
        for name in self.names:
            column = combine_chunks(cells[name])
            if not pa.types.is_nested(column.type):
                columns.append(parse_numbers(column, infer_format(column, name, self.table.decimal, None)))
            elif (
                hasattr(column, "value_lengths") and not column.null_count and len(column.value_lengths().unique()) == 1
            ):
                columns.append(to_floats(column.flatten()).reshape(len(rows), -1))
            else:
                raise CoresetError(_PROBABILITIES, f' needs lists of one length, but those in "{name}" differ.')
        matrix = np.column_stack(columns)
        is_valid = (matrix >= 0) & (matrix <= 1 + 1e-6)
        if not is_valid.all():
            row, value = rows[is_valid.all(1).argmin()], matrix[~is_valid][0]
            content = "no number" if np.isnan(value) else f"{value:g}"
            raise CoresetError(_PROBABILITIES, f" needs numbers from 0 to 1, but row {row:,} has {content}.")
        return matrix if matrix.shape[1] > 1 else np.hstack([matrix, 1 - matrix])
