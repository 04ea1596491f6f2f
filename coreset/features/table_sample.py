"""The uniform sample from which kinds, scales and the encoder are learnt."""

from collections import Counter
from collections.abc import Sequence

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from coreset.features.cell_values import distinct_words
from coreset.io.interop import take_rows
from coreset.io.table import SPARSE_WIDTH_KEY, Table
from coreset.io.value_formats import ValueFormat, infer_format, parse_numbers

_MOST_ROWS, _LEAST_ROWS, _MOST_CELLS = 16_384, 2_048, 4_000_000
_HELD_OUT = 0.25
_MOST_BYTES_A_CELL = 12
_CELLS_IN_LIST = 256  # assumed where the schema does not say


class TableSample:
    """Rows in the table's order, the same ones whatever the run's seed. Each column is parsed at most once."""

    def __init__(self, table: Table, names: Sequence[str], max_rows: int = _MOST_ROWS, max_cells: int = _MOST_CELLS):
        self.table = table
        size = min(max_rows, max(_LEAST_ROWS, max_cells // cell_count(table.schema, names)))
        size = min(size, max(_LEAST_ROWS, _MOST_BYTES_A_CELL * max_cells // table.row_bytes))  # documents, images
        self.rows = stratified_rows(table.row_count, size)
        self.cells = table.take(self.rows, names or table.schema.names[:1])
        self.is_held_out = _held_out(len(self.rows))  # nothing is trained on these
        self._numbers: dict[tuple[str, ValueFormat], NDArray[np.float64]] = {}
        self._counts: dict[str, Counter[str]] = {}

    def take(self, places: NDArray[np.int64]) -> pa.Table:
        return self.cells if len(places) == len(self.rows) else take_rows(self.cells, places)

    def infer_format(self, name: str, decimal: str | None = None, dates: str | None = None) -> ValueFormat:
        return infer_format(self.cells[name], name, decimal or self.table.decimal, dates or self.table.dates)

    def numbers(self, name: str, spelling: ValueFormat) -> NDArray[np.float64]:
        if (name, spelling) not in self._numbers:
            self._numbers[name, spelling] = parse_numbers(self.cells[name], spelling)
        return self._numbers[name, spelling]

    def counts(self, name: str, spelling: ValueFormat) -> Counter[str]:
        """How often each trimmed word occurs."""
        if name not in self._counts:
            which, words = distinct_words(self.cells[name], spelling)
            counts = self._counts[name] = Counter()
            for word, count in zip(words, np.bincount(which).tolist(), strict=True):
                counts[word] += count
        return self._counts[name]


def stratified_rows(total: int, size: int) -> NDArray[np.int64]:
    """One random row from each of `size` equal stretches, so that a sorted file is covered evenly."""
    if total <= size:
        return np.arange(total)
    bounds = np.arange(size + 1) * total // size
    return bounds[:-1] + (np.random.default_rng(0).random(size) * np.diff(bounds)).astype(np.int64)


def training_rows(total: int, size: int) -> NDArray[np.int64]:
    """Those rows of a sample of this size that were not held out."""
    return stratified_rows(total, size)[~_held_out(size)]


def _held_out(size: int) -> NDArray[np.bool_]:
    is_held = np.random.default_rng(1).random(size) < _HELD_OUT
    is_held[:1] = False
    return is_held


def cell_count(schema: pa.Schema, names: Sequence[str]) -> int:
    """How many values a row holds in these columns, by the schema alone."""
    return max(1, sum(_cells_in(schema.field(name)) for name in names))


def _cells_in(field: pa.Field) -> int:
    if pa.types.is_fixed_size_list(field.type):
        return int(field.type.list_size)
    return _CELLS_IN_LIST if pa.types.is_nested(field.type) or SPARSE_WIDTH_KEY in (field.metadata or {}) else 1
