"""Reading a table or a query from a SQL database: the parts that all engines share, and SQLite and DuckDB files.

Every database is opened read-only, and every value arrives exactly: one that Arrow's types would alter becomes text.
"""

import marshal
import re
import sqlite3
import tempfile
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import closing, contextmanager
from glob import escape
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from coreset.errors import CoresetError, Option, changed_data_error, did_you_mean, pluralize
from coreset.io.files import InputFile
from coreset.io.interop import import_optional
from coreset.io.locks import copy_keeping_locks, is_working_file
from coreset.io.paths import summarize_error
from coreset.io.streams import SpooledTable
from coreset.io.table import Table
from coreset.io.text_files import unknown_encoding_error
from coreset.options import ReadOptions
from coreset.runtime.storage import TemporaryFolder

if TYPE_CHECKING:
    from duckdb import DuckDBPyRelation
    from duckdb.sqltypes import DuckDBPyType

QualifiedName = tuple[str, ...]  # This is the name of the schema, if the database has schemas, and that of the table.

_MAX_LISTED_TABLES = 20  # An error message names at most this many tables.
_FETCH_ROWS = 2048  # This many rows are fetched at a time.
_PYTHON_DAYS = range(-719_162, 2_932_897)  # These are the days of the years 1 to 9999, counted from 1970.
_UNITS_PER_SECOND = {"s": 1, "ms": 10**3, "us": 10**6, "ns": 10**9}

# The lexical units of SQL. A semicolon or a comment marker within quotes is only text.
_SQL_TOKEN = re.compile(
    r"""(?P<filler> [\s;] | --[^\n]* | /\*.*?\*/ )
    | [eE]'(?:\\.|''|[^'\\])*' | '[^']*' | "[^"]*" | `[^`]*` | (?P<tag>\$\w*\$).*?(?P=tag) | \w[\w$]* | .""",
    re.VERBOSE | re.DOTALL,
)

_SQLITE_TABLES = (
    r"SELECT name FROM sqlite_master WHERE type IN ('table', 'view') AND name NOT LIKE 'sqlite\_%' ESCAPE '\'"
)
_DUCKDB_TABLES = (
    "SELECT table_schema, table_name FROM information_schema.tables WHERE table_catalog = current_database()"
)
# By default DuckDB caches the whole table, and each of its threads needs a share of the memory.
DUCKDB_SETTINGS = {"memory_limit": "400MB", "threads": 2, "autoinstall_known_extensions": False}
# Arrow would get values of these types incomplete or in DuckDB's own encoding, or Parquet could not hold them.
_DUCKDB_TYPES_READ_AS_TEXT = {"time with time zone", "uhugeint", "bignum", "bit", "interval", "union", "variant"}


class Statement(NamedTuple):
    """The SQL that gives the rows, and the names that they go by."""

    sql: str
    name: str  # Messages call the rows by this name.
    stem: str  # Outputs are named after this.


class NeedsTextError(Exception):
    """The column at this position has a value that only text can hold, so the statement must be run again."""

    def __init__(self, position: int) -> None:
        self.position = position


class DatabaseTable(SpooledTable):
    """The result of a statement. It runs only once, since a query has no stable order and a table may change."""

    from_database = True

    def __init__(
        self, chunks: Iterable[pa.Table], statement: Statement, format: str, paths: Sequence[Path] = ()
    ) -> None:
        super().__init__(chunks, statement.name, format, paths)
        self.stem = statement.stem
        self.read_options = ("encoding",) if format == "SQLite" else ()
        self.decimal = "."  # Numbers that arrive as text were formatted by the database.


def choose_statement(database: str, reading: ReadOptions, list_tables: Callable[[], list[QualifiedName]]) -> Statement:
    """Return the user's query, or else a SELECT of the table that they named, or of the database's only table."""
    if reading.query:
        return Statement(_trim_query(reading.query[0]), f"the query on {database}", "query")
    tables = sorted(list_tables())
    if not tables:
        raise CoresetError(f"{database} has no tables.")
    candidates = _tables_named(str(reading.table[0]), tables, database) if reading.table else tables
    if len(candidates) > 1:
        listed = ", ".join(f'"{name}"' for name in _display_names(candidates)[:_MAX_LISTED_TABLES])
        if len(candidates) > _MAX_LISTED_TABLES:
            listed += ", ..."
        raise CoresetError(
            f"{database} has {len(candidates):,} tables: {listed}. Choose one with ",
            Option("table"),
            ", or give a ",
            Option("query"),
            ".",
        )
    [table] = candidates
    quoted_name = ".".join(map(quote_identifier, table))
    return Statement(f"SELECT * FROM {quoted_name}", f"{table[-1]} in {database}", table[-1])


def _trim_query(sql: str) -> str:
    """Remove the semicolons and comments at the end of a query, so that it can be used as a subquery."""
    ends = [token.end() for token in _SQL_TOKEN.finditer(sql) if not token["filler"]]
    if not ends:
        raise CoresetError(Option("query"), " holds no statement. Give one, such as SELECT * FROM orders.")
    return sql[: ends[-1]]


def quote_identifier(name: str) -> str:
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


def _check_is_main_file(source: InputFile) -> None:
    if is_working_file(source.path):
        raise CoresetError(f"{source.name} is a database's log or lock file. Give the database file beside it.")


def open_sqlite(source: InputFile, reading: ReadOptions) -> Table:
    """Read a table or a query from a SQLite file."""
    _check_is_main_file(source)
    try:
        with source.on_disk() as path, connect_to_sqlite(path.resolve(), source.name) as connection:
            connection.setlimit(sqlite3.SQLITE_LIMIT_ATTACHED, 0)  # Otherwise a query could write to another file.
            statement = choose_statement(source.name, reading, lambda: connection.execute(_SQLITE_TABLES).fetchall())
            # An index that covers every column would return the table's rows in its own order.
            sql = statement.sql if reading.query else f"{statement.sql} NOT INDEXED"
            try:
                return DatabaseTable(sqlite_chunks(connection.execute(sql)), statement, "SQLite", source.paths)
            except sqlite3.OperationalError as error:
                if "decode" not in str(error):
                    raise
            # Decoding each cell in Python is slow, so it is done only for a table that needs it.
            decoder = connection.text_factory = _FallbackDecoder(reading.encoding or "cp1252")
            table = DatabaseTable(sqlite_chunks(connection.execute(sql)), statement, "SQLite", source.paths)
            table.notes = [f"Read {pluralize(decoder.count, 'cell')} with invalid UTF-8 as {decoder.encoding}."]
            return table
    except (sqlite3.Error, UnicodeError) as error:
        raise CoresetError(f"Cannot read {source.name}: {summarize_error(error)}.") from error


@contextmanager
def connect_to_sqlite(path: Path, name: str) -> Iterator[sqlite3.Connection]:
    """Provide a read-only connection, even to a database in WAL mode whose folder cannot be written to.

    There SQLite cannot create the file that holds its locks. That the file is missing shows that no one else is
    connected, so we read without locks, and check afterwards that nothing has been written meanwhile.
    """
    uri = f"{path.as_uri()}?mode=ro"
    with closing(sqlite3.connect(uri, uri=True)) as connection:
        if _can_lock(connection):
            yield connection
            return
    log = Path(f"{path}-wal")
    with _checking_unchanged(name, path, log):
        # An immutable connection would miss the rows in the log. In exclusive mode, its index is kept in memory.
        uri += "&vfs=unix-none" if log.exists() else "&immutable=1"
        with closing(sqlite3.connect(uri, uri=True)) as connection:
            connection.execute("PRAGMA locking_mode = EXCLUSIVE")
            yield connection


def _can_lock(connection: sqlite3.Connection) -> bool:
    try:
        connection.execute("PRAGMA schema_version").fetchall()
    except sqlite3.OperationalError as error:
        if error.sqlite_errorcode not in (sqlite3.SQLITE_READONLY_DIRECTORY, sqlite3.SQLITE_CANTOPEN):
            raise
        return False
    return True


@contextmanager
def _checking_unchanged(name: str, *files: Path) -> Iterator[None]:
    """Refuse what was read from a database without a lock, if any of its files changed meanwhile."""

    def stamps() -> list[tuple[int, int]]:
        statuses = [file.stat() for file in files if file.exists()]
        return [(status.st_size, status.st_mtime_ns) for status in statuses]

    before = stamps()
    yield
    if stamps() != before:
        raise changed_data_error(name)


class _FallbackDecoder:
    """A decoder for SQLite's text, which may be any bytes. It counts the cells that are not UTF-8."""

    def __init__(self, encoding: str) -> None:
        self.encoding = encoding
        self.count = 0

    def __call__(self, content: bytes) -> str:
        try:
            return content.decode()
        except UnicodeDecodeError:
            self.count += 1
        try:
            return content.decode(self.encoding, "backslashreplace")
        except LookupError:
            raise unknown_encoding_error(self.encoding) from None


class _LargeInteger:
    """The marker, in a set of types, for an integer that a float64 would round."""


def sqlite_chunks(cursor: sqlite3.Cursor) -> Iterator[pa.Table]:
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
    _check_is_main_file(source)
    duckdb = import_optional("duckdb", "sql", source.name)
    spill_folder = TemporaryFolder()  # A large join or sort spills to disk here.
    config = DUCKDB_SETTINGS | {"temp_directory": str(spill_folder.path)}
    try:
        with unused_duckdb_file(source) as path, duckdb.connect(path, read_only=True, config=config) as connection:
            connection.execute("SET TimeZone = 'UTC'; SET enable_progress_bar = false")
            statement = choose_statement(source.name, reading, lambda: connection.execute(_DUCKDB_TABLES).fetchall())
            # A read-only connection would still let COPY write other files.
            statement_types = [parsed.type for parsed in connection.extract_statements(statement.sql)]
            if statement_types != [duckdb.StatementType.SELECT]:
                raise CoresetError(Option("query"), f" takes one SELECT statement, since {source.name} is read-only.")
            relation = connection.sql(statement.sql)
            casts = [_duckdb_cast(sql_type) for sql_type in relation.types]
            while True:
                try:
                    return DatabaseTable(_duckdb_chunks(relation, casts), statement, "DuckDB", source.paths)
                except NeedsTextError as error:
                    casts[error.position] = "::VARCHAR"
    except (duckdb.Error, pa.ArrowException, OSError) as error:
        raise CoresetError(f"Cannot read {source.name}: {summarize_error(error)}.") from error


@contextmanager
def unused_duckdb_file(source: InputFile) -> Iterator[Path]:
    """Provide the database's file, or a copy of it and its write-ahead log if the calling process has it open.

    DuckDB refuses a second connection whose settings differ from the caller's. If the caller has attached the file,
    even the attempt releases their lock.
    """
    if not source.database_header:
        with source.on_disk() as path:
            yield path
        return
    original = source.path.resolve()
    folder = TemporaryFolder()
    with _checking_unchanged(source.name, original):
        copy_keeping_locks([original, *original.parent.glob(f"{escape(original.name)}.wal*")], folder.path)
    yield folder.path / original.name


def _duckdb_chunks(relation: "DuckDBPyRelation", casts: Sequence[str]) -> Iterator[pa.Table]:
    # The columns are selected by position, because their names may repeat.
    expressions = [f"#{position}{cast}" for position, cast in enumerate(casts, 1)]
    for batch in relation.project(", ".join(expressions)).to_arrow_reader(_FETCH_ROWS):
        for position, column in enumerate(batch.columns):
            if _has_extreme_date(column):
                raise NeedsTextError(position)
        yield pa.Table.from_arrays(batch.columns, relation.columns)


def _has_extreme_date(values: pa.Array) -> bool:
    """Return whether a date, at any depth, is infinite or outside the years 1 to 9999 that Python can hold."""
    if pa.types.is_struct(values.type):
        return any(map(_has_extreme_date, values.flatten()))
    if pa.types.is_nested(values.type):
        return _has_extreme_date(values.values)
    is_date = pa.types.is_date32(values.type)
    if not (is_date or pa.types.is_timestamp(values.type)) or values.null_count == len(values):
        return False
    extremes = pc.min_max(values.view(pa.int32() if is_date else pa.int64())).as_py().values()
    units_per_day = 1 if is_date else 86_400 * _UNITS_PER_SECOND[values.type.unit]
    # DuckDB exports infinity as the largest integer, which in nanoseconds would be a day in 2262.
    return any(abs(value) == 2**63 - 1 or value // units_per_day not in _PYTHON_DAYS for value in extremes)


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
