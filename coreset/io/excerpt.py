"""Some of a table's rows, held in memory as a table of their own."""

from collections.abc import Iterator

import pyarrow as pa

from coreset.arrays import IntArray
from coreset.io.table import Columns, Table, only


class Excerpt(Table):
    def __init__(self, table: Table, rows: IntArray) -> None:
        self.name, self.format, self.schema, self.paths = table.name, table.format, table.schema, table.paths
        self.decimal, self.dates, self.untyped = table.decimal, table.dates, table.untyped
        self.row_count, self.row_bytes, self.cells = len(rows), table.row_bytes, table.take(rows)

    def pieces(self, size: int, start: int, columns: Columns) -> Iterator[pa.Table]:
        yield only(self.cells, columns).slice(start)
