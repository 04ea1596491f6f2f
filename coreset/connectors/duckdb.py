"""DuckDB files."""

from collections.abc import Iterator
from typing import Any

import pyarrow as pa

from coreset.connectors.databases import DatabaseRows, choose_statement
from coreset.connectors.extras import require
from coreset.errors import CoresetError
from coreset.io.files import InputFile
from coreset.io.paths import summarize_error
from coreset.io.table import Table
from coreset.options import ReadOptions
from coreset.runtime.temporary import Scratch

_FETCHED_ROWS = 2048
# Left to itself DuckDB caches the whole table, and each of its threads needs a share of the memory.
_SETTINGS = {"memory_limit": "400MB", "threads": 2, "autoinstall_known_extensions": False}
_TABLES = "SELECT table_schema, table_name FROM information_schema.tables WHERE table_catalog = current_database()"
# Types that Arrow would get in part or as DuckDB's own bytes, or that Parquet cannot hold.
_AS_TEXT = {"time with time zone", "uhugeint", "bignum", "bit", "interval", "union", "variant"}


def open_duckdb(source: InputFile, reading: ReadOptions) -> Table:
    duckdb, scratch = require("duckdb", "sql", source.name), Scratch(source.name)
    config = _SETTINGS | {"temp_directory": str(scratch.folder)}  # for a large join or sort
    try:
        with source.on_disk() as path, duckdb.connect(path, read_only=True, config=config) as connection:
            connection.execute("SET TimeZone = 'UTC'; SET enable_progress_bar = false")
            statement = choose_statement(source.name, reading, lambda: connection.execute(_TABLES).fetchall())
            # A connection that is read-only still lets COPY write other files.
            if [part.type for part in connection.extract_statements(statement.sql)] != [duckdb.StatementType.SELECT]:
                raise CoresetError(f"--query takes one SELECT statement, since {source.name} is only read.")
            return DatabaseRows(_pieces(connection.sql(statement.sql)), statement, "DuckDB", source.paths)
    except (duckdb.Error, pa.ArrowException, OSError) as error:
        raise CoresetError(f"Cannot read {source.name}: {summarize_error(error)}.") from error


def _pieces(relation: Any) -> Iterator[pa.Table]:
    columns = [_expression(position, kind) for position, kind in enumerate(relation.types, 1)]
    for batch in relation.project(", ".join(columns)).to_arrow_reader(_FETCHED_ROWS):
        yield pa.Table.from_arrays(batch.columns, relation.columns)


def _expression(position: int, kind: Any) -> str:
    if kind.id == "hugeint":  # Arrow gets it as this, unchecked
        return f"#{position}::DECIMAL(38, 0)"
    return f"#{position}::VARCHAR" if _needs_text(kind) else f"#{position}"


def _needs_text(kind: Any) -> bool:
    if kind.id in ("list", "array", "struct", "map"):
        return any(_needs_text(child) for _, child in kind.children if not isinstance(child, int))
    return kind.id in _AS_TEXT
