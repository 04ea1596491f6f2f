"""The uniform sample of a table from which the column types, the scales and the encoder are fitted."""

from collections import Counter
from collections.abc import Sequence

import numpy as np
import pyarrow as pa

from coreset.arrays import BoolArray, Float64Array, IntArray
from coreset.features.categorical import count_values
from coreset.io.interop import take_rows
from coreset.io.table import SPARSE_WIDTH_KEY, Table
from coreset.io.value_formats import ValueFormat, infer_format, parse_numbers
from coreset.runtime.compute import make_room

_MAX_ROWS = 16_384
_MIN_ROWS = 2_048  # However wide the rows are, the limits on cells and bytes leave this many.
MAX_SAMPLE_CELLS = 4_000_000
_MAX_BYTES_PER_CELL = 12  # This limits the sample's memory where cells are large, as documents and images are.
_ASSUMED_LIST_LENGTH = 256  # A nested cell counts as this many values, unless the schema gives its length.
_HELD_OUT_SHARE = 0.25
_WORKING_BYTES_PER_CELL = 24
_WORKING_BYTES_PER_ROW = 240


class TableSample:
    """A sample of rows in the table's order. It is the same for every seed, and it parses each column at most once.

    Attributes:
        rows: The sampled row numbers.
        cells: The named columns of those rows.
        is_held_out: A mask of the sampled rows that nothing is trained on.
    """

    def __init__(
        self, table: Table, names: Sequence[str], max_rows: int = _MAX_ROWS, max_cells: int = MAX_SAMPLE_CELLS
    ):
        self.table = table
        self.rows = stratified_rows(table.row_count, sample_size(table, names, max_rows, max_cells))
        make_room()
        self.cells = table.take(self.rows, names or table.schema.names[:1])
        self.is_held_out = _held_out_mask(len(self.rows))
        self._numbers: dict[tuple[str, ValueFormat], Float64Array] = {}
        self._counts: dict[str, Counter[str]] = {}

    def take(self, indices: IntArray) -> pa.Table:
        """Return the rows at these sorted positions within the sample."""
        return self.cells if len(indices) == len(self.rows) else take_rows(self.cells, indices)

    def infer_format(self, name: str, decimal: str | None = None, dates: str | None = None) -> ValueFormat:
        """Infer how a column's values are written. `decimal` and `dates` default to the table's settings."""
        return infer_format(self.cells[name], name, decimal or self.table.decimal, dates or self.table.dates)

    def numbers(self, name: str, value_format: ValueFormat) -> Float64Array:
        """Return a column as numbers, with NaN for the missing and the unparsed values."""
        if (name, value_format) not in self._numbers:
            self._numbers[name, value_format] = parse_numbers(self.cells[name], value_format)
        return self._numbers[name, value_format]

    def counts(self, name: str, value_format: ValueFormat) -> Counter[str]:
        """Count how often each normalised value occurs in a column."""
        if name not in self._counts:
            self._counts[name] = count_values(self.cells[name], value_format)
        return self._counts[name]


def sample_size(table: Table, names: Sequence[str], max_rows: int, max_cells: int) -> int:
    """Return how many rows a `TableSample` of these columns has."""
    rows_within_cells = max_cells // count_cells_per_row(table.schema, names)
    rows_within_bytes = _MAX_BYTES_PER_CELL * max_cells // table.row_bytes
    return min(table.row_count, max_rows, max(_MIN_ROWS, min(rows_within_cells, rows_within_bytes)))


def working_row_bytes(cell_bytes: Sequence[int], cells: int) -> int:
    """Estimate the memory for a row: twice its size while it is read, and a copy of the column that is being encoded.

    `cell_bytes` has the size of each column's cell, or else that of the whole row. `cells` counts the row's values.
    """
    return 2 * sum(cell_bytes) + max(cell_bytes) + _WORKING_BYTES_PER_CELL * cells + _WORKING_BYTES_PER_ROW


def stratified_rows(total: int, size: int) -> IntArray:
    """Draw one random row from each of `size` equal ranges, so that a sorted file is covered evenly."""
    if total <= size:
        return np.arange(total)
    bounds = np.arange(size + 1) * total // size
    offsets = np.random.default_rng(0).random(size) * np.diff(bounds)
    return bounds[:-1] + offsets.astype(np.int64)


def training_rows(total: int, size: int) -> IntArray:
    """Return the rows that a `TableSample` of this size does not hold out."""
    return stratified_rows(total, size)[~_held_out_mask(size)]


def _held_out_mask(size: int) -> BoolArray:
    is_held_out = np.random.default_rng(1).random(size) < _HELD_OUT_SHARE
    is_held_out[:1] = False  # There must be a row to train on.
    return is_held_out


def count_cells_per_row(schema: pa.Schema, names: Sequence[str]) -> int:
    """Estimate from the schema alone how many values a row holds in these columns."""
    return max(1, sum(_count_cells(schema.field(name)) for name in names))


def _count_cells(field: pa.Field) -> int:
    if pa.types.is_fixed_size_list(field.type):
        return int(field.type.list_size)
    is_sparse = SPARSE_WIDTH_KEY in (field.metadata or {})
    return _ASSUMED_LIST_LENGTH if pa.types.is_nested(field.type) or is_sparse else 1
