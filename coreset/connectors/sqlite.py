"""SQLite files, in which every cell has a type of its own."""

import marshal
import sqlite3
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import closing
from functools import partial
from typing import Any

import pyarrow as pa

from coreset.connectors.databases import DatabaseRows, choose_statement
from coreset.errors import CoresetError
from coreset.io.files import InputFile
from coreset.io.paths import summarize_error
from coreset.io.table import Table
from coreset.options import ReadOptions

_FETCHED_ROWS = 2048
_TABLES = r"SELECT name FROM sqlite_master WHERE type IN ('table', 'view') AND name NOT LIKE 'sqlite\_%' ESCAPE '\'"
_LONG = "long"  # the kind of a whole number that a double would round


def open_sqlite(source: InputFile, reading: ReadOptions) -> Table:
    try:
        with source.on_disk() as path, closing(sqlite3.connect(f"{path.as_uri()}?mode=ro", uri=True)) as connection:
            connection.setlimit(sqlite3.SQLITE_LIMIT_ATTACHED, 0)  # or a query could write to another file
            statement = choose_statement(source.name, reading, lambda: connection.execute(_TABLES).fetchall())
            # An index that covers every column would give the rows in its own order.
            cursor = connection.execute(statement.sql if reading.query else f"{statement.sql} NOT INDEXED")
            return DatabaseRows(_pieces(cursor), statement, "SQLite", source.paths)
    except sqlite3.Error as error:
        raise CoresetError(f"Cannot read {source.name}: {summarize_error(error)}.") from error


def _pieces(cursor: sqlite3.Cursor) -> Iterator[pa.Table]:
    """The cells wait in a file until the last row has had its say in the columns' types."""
    names = [column[0] for column in cursor.description or ()]
    kinds: list[set[object]] = [set() for _ in names]
    sizes = []
    with tempfile.TemporaryFile() as file:
        for rows in iter(partial(cursor.fetchmany, _FETCHED_ROWS), []):
            columns = list(zip(*rows, strict=True))
            kinds = [known | _kinds_of(cells) for known, cells in zip(kinds, columns, strict=True)]
            sizes.append(file.write(marshal.dumps(columns)))
        file.seek(0)
        for size in sizes:
            yield pa.Table.from_arrays(list(map(_to_arrow, marshal.loads(file.read(size)), kinds)), names)


def _kinds_of(cells: Sequence[Any]) -> set[object]:
    kinds: set[object] = set(map(type, cells))
    kinds.discard(type(None))
    has_long = int in kinds and any(type(cell) is int and abs(cell) > 2**53 for cell in cells)
    return kinds | {_LONG} if has_long else kinds


def _to_arrow(cells: Sequence[Any], kinds: set[object]) -> pa.Array:
    """Numbers that share a column with text or bytes, or that a double would round, are spelt out in full."""
    if kinds <= {int, _LONG}:
        return pa.array(cells, pa.int64())
    if kinds <= {int, float}:
        return pa.array(cells, pa.float64())
    if not kinds <= {str, bytes}:
        cells = [repr(cell) if isinstance(cell, int | float) else cell for cell in cells]
    return pa.array(cells, pa.binary() if bytes in kinds else pa.string())
