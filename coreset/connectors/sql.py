"""Reading a table or a query from a SQL database: the parts that all engines share, and SQLite and DuckDB files.

Every database is opened read-only, and every value arrives exactly: one that Arrow's types would alter becomes text.
"""

import marshal
import tempfile
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import closing
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

import pyarrow as pa

from coreset.errors import CoresetError, Option, did_you_mean
from coreset.io.files import InputFile
from coreset.io.interop import import_optional
from coreset.io.paths import summarize_error
from coreset.io.streams import SpooledTable
from coreset.io.table import Table
from coreset.options import ReadOptions
from coreset.runtime.storage import TemporaryFolder

if TYPE_CHECKING:
    import sqlite3

    from duckdb import DuckDBPyRelation
    from duckdb.sqltypes import DuckDBPyType

QualifiedName = tuple[str, ...]  # This is the name of the schema, if the database has schemas, and that of the table.

_MAX_LISTED_TABLES = 20  # An error message names at most this many tables.
_FETCH_ROWS = 2048  # This many rows are fetched at a time.

_SQLITE_TABLES = (
    r"SELECT name FROM sqlite_master WHERE type IN ('table', 'view') AND name NOT LIKE 'sqlite\_%' ESCAPE '\'"
)
_DUCKDB_TABLES = (
    "SELECT table_schema, table_name FROM information_schema.tables WHERE table_catalog = current_database()"
)
# By default DuckDB caches the whole table, and each of its threads needs a share of the memory.
_DUCKDB_SETTINGS = {"memory_limit": "400MB", "threads": 2, "autoinstall_known_extensions": False}
# Arrow would get values of these types incomplete or in DuckDB's own encoding, or Parquet could not hold them.
_DUCKDB_TYPES_READ_AS_TEXT = {"time with time zone", "uhugeint", "bignum", "bit", "interval", "union", "variant"}


class Statement(NamedTuple):
    """The SQL that gives the rows, and the names that they go by."""

    sql: str
    name: str  # Messages call the rows by this name.
    stem: str  # Outputs are named after this.


class DatabaseTable(SpooledTable):
    """The result of a statement. It runs only once, since a query has no stable order and a table may change."""

    from_database = True

    def __init__(
        self, chunks: Iterable[pa.Table], statement: Statement, format: str, paths: Sequence[Path] = ()
    ) -> None:
        super().__init__(chunks, statement.name, format, paths)
        self.stem = statement.stem
        self.decimal = "."  # Numbers that arrive as text were formatted by the database.


def choose_statement(database: str, reading: ReadOptions, list_tables: Callable[[], list[QualifiedName]]) -> Statement:
    """Return the user's query, or else a SELECT of the table that they named, or of the database's only table."""
    if reading.query:
        return Statement(reading.query[0], f"the query on {database}", "query")
    tables = sorted(list_tables())
    if not tables:
        raise CoresetError(f"{database} has no tables.")
    candidates = _tables_named(str(reading.table[0]), tables, database) if reading.table else tables
    if len(candidates) > 1:
        listed = ", ".join(f'"{name}"' for name in _display_names(candidates)[:_MAX_LISTED_TABLES])
        if len(candidates) > _MAX_LISTED_TABLES:
            listed += ", ..."
        raise CoresetError(
            f"{database} has {len(candidates):,} tables: {listed}. Name one with ",
            Option("table"),
            ", or give a ",
            Option("query"),
            ".",
        )
    [table] = candidates
    quoted_name = ".".join(map(_quote_identifier, table))
    return Statement(f"SELECT * FROM {quoted_name}", f"{table[-1]} in {database}", table[-1])


def _quote_identifier(name: str) -> str:
    escaped = name.replace('"', '""')
    return f'"{escaped}"'


def _tables_named(name: str, tables: list[QualifiedName], database: str) -> list[QualifiedName]:
    """Return the tables that a name may mean, with or without its schema. Letter case is ignored if none matches."""
    for normalize in (str, str.casefold):
        matches = [table for table in tables if normalize(name) in (normalize(table[-1]), normalize(".".join(table)))]
        if matches:
            return matches
    raise CoresetError(f'{database} has no table "{name}". {did_you_mean(name, _display_names(tables))}')


def _display_names(tables: list[QualifiedName]) -> list[str]:
    """Return the names of the tables, with their schemas only if those differ."""
    has_one_schema = len({table[:-1] for table in tables}) == 1
    return [table[-1] if has_one_schema else ".".join(table) for table in tables]


def open_sqlite(source: InputFile, reading: ReadOptions) -> Table:
    """Read a table or a query from a SQLite file."""
    import sqlite3

    try:
        with source.on_disk() as path, closing(sqlite3.connect(f"{path.as_uri()}?mode=ro", uri=True)) as connection:
            connection.setlimit(sqlite3.SQLITE_LIMIT_ATTACHED, 0)  # Otherwise a query could write to another file.
            statement = choose_statement(source.name, reading, lambda: connection.execute(_SQLITE_TABLES).fetchall())
            # An index that covers every column would return the table's rows in its own order.
            cursor = connection.execute(statement.sql if reading.query else f"{statement.sql} NOT INDEXED")
            return DatabaseTable(_sqlite_chunks(cursor), statement, "SQLite", source.paths)
    except sqlite3.Error as error:
        raise CoresetError(f"Cannot read {source.name}: {summarize_error(error)}.") from error


class _LargeInteger:
    """The marker, in a set of types, for an integer that a float64 would round."""


def _sqlite_chunks(cursor: "sqlite3.Cursor") -> Iterator[pa.Table]:
    """Yield a query's rows with one type for each column.

    In SQLite every value has its own type. So the rows wait in a temporary file until the last one has been seen.
    """
    names = [column[0] for column in cursor.description or ()]
    types_by_column: list[set[type]] = [set() for _ in names]
    chunk_sizes = []
    with tempfile.TemporaryFile() as file:
        while rows := cursor.fetchmany(_FETCH_ROWS):
            columns = list(zip(*rows, strict=True))
            for types, values in zip(types_by_column, columns, strict=True):
                types.update(_value_types(values))
            chunk_sizes.append(file.write(marshal.dumps(columns)))
        file.seek(0)
        for size in chunk_sizes:
            columns = marshal.loads(file.read(size))
            yield pa.Table.from_arrays(list(map(_sqlite_to_arrow, columns, types_by_column)), names)


def _value_types(values: Sequence[object]) -> set[type]:
    """Return the types of the values that are not null."""
    types: set[type] = set(map(type, values))
    types.discard(type(None))
    if int in types and any(type(value) is int and abs(value) > 2**53 for value in values):
        types.add(_LargeInteger)
    return types


def _sqlite_to_arrow(values: Sequence[object], column_types: set[type]) -> pa.Array:
    """Convert values to the type of their whole column. Numbers become text if no numeric type holds that column."""
    if column_types <= {int, _LargeInteger}:
        return pa.array(values, pa.int64())
    if column_types <= {int, float}:
        return pa.array(values, pa.float64())
    if not column_types <= {str, bytes}:
        values = [repr(value) if isinstance(value, int | float) else value for value in values]
    return pa.array(values, pa.binary() if bytes in column_types else pa.string())


def open_duckdb(source: InputFile, reading: ReadOptions) -> Table:
    """Read a table or a query from a DuckDB file."""
    duckdb = import_optional("duckdb", "sql", source.name)
    spill_folder = TemporaryFolder()  # A large join or sort spills to disk here.
    config = _DUCKDB_SETTINGS | {"temp_directory": str(spill_folder.path)}
    try:
        with source.on_disk() as path, duckdb.connect(path, read_only=True, config=config) as connection:
            connection.execute("SET TimeZone = 'UTC'; SET enable_progress_bar = false")
            statement = choose_statement(source.name, reading, lambda: connection.execute(_DUCKDB_TABLES).fetchall())
            # A read-only connection would still let COPY write other files.
            statement_types = [parsed.type for parsed in connection.extract_statements(statement.sql)]
            if statement_types != [duckdb.StatementType.SELECT]:
                raise CoresetError(Option("query"), f" takes one SELECT statement, since {source.name} is only read.")
            return DatabaseTable(_duckdb_chunks(connection.sql(statement.sql)), statement, "DuckDB", source.paths)
    except (duckdb.Error, pa.ArrowException, OSError) as error:
        raise CoresetError(f"Cannot read {source.name}: {summarize_error(error)}.") from error


def _duckdb_chunks(relation: "DuckDBPyRelation") -> Iterator[pa.Table]:
    # The columns are selected by position, because their names may repeat.
    expressions = [f"#{position}{_duckdb_cast(sql_type)}" for position, sql_type in enumerate(relation.types, 1)]
    for batch in relation.project(", ".join(expressions)).to_arrow_reader(_FETCH_ROWS):
        yield pa.Table.from_arrays(batch.columns, relation.columns)


def _duckdb_cast(sql_type: "DuckDBPyType") -> str:
    """Return the cast that gets a column to Arrow unaltered, or "" if it needs none."""
    if sql_type.id == "hugeint":  # Arrow would get this decimal type anyway, but without a check for overflow.
        return "::DECIMAL(38, 0)"
    return "::VARCHAR" if _must_be_text(sql_type) else ""


def _must_be_text(sql_type: "DuckDBPyType") -> bool:
    if sql_type.id in ("list", "array", "struct", "map"):
        # The children of an array include its length, which is a plain integer.
        return any(_must_be_text(child) for _, child in sql_type.children if not isinstance(child, int | list))
    return sql_type.id in _DUCKDB_TYPES_READ_AS_TEXT
