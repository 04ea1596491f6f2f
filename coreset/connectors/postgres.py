"""Reading a table or a query from Postgres, through its ADBC driver.

Each column is fetched in a type that keeps every value. Some types, such as dates, have rare values that Arrow cannot
hold, such as infinity. The query reports any such value, and is then run again with that column as text.
"""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, NamedTuple

import pyarrow as pa

from coreset.connectors.sql import DatabaseTable, NeedsTextError, Statement, choose_statement
from coreset.errors import CoresetError
from coreset.io.interop import import_optional
from coreset.io.paths import display_name, summarize_error
from coreset.io.table import Table
from coreset.options import ReadOptions

if TYPE_CHECKING:
    from adbc_driver_manager.dbapi import Cursor

_LIST_TABLES = """SELECT nspname, relname FROM pg_class JOIN pg_namespace ON pg_namespace.oid = relnamespace
    WHERE relkind IN ('r', 'p', 'v', 'm', 'f') AND nspname !~ '^pg_' AND nspname <> 'information_schema'"""
_FIND_PGVECTOR = "SELECT extnamespace::regnamespace::text FROM pg_extension WHERE extname = 'vector'"
_SESSION_SETTINGS = (
    "TRANSACTION READ ONLY",
    "client_encoding = UTF8",
    "DateStyle = ISO",
    "TimeZone = UTC",
    "extra_float_digits = 3",
)
# A scan that joined another one would start in the middle of the table, and a parallel scan has no fixed order.
_ORDERED_SCAN_SETTINGS = ("synchronize_seqscans = off", "max_parallel_workers_per_gather = 0")
# The driver converts every value of these types exactly.
_EXACT_TYPES = {"bool", "int2", "int4", "int8", "float4", "float8", "text", "varchar", "bpchar", "name", "bytea"}
_DATE_TYPES = {"date", "timestamp", "timestamptz"}
_MAX_DECIMAL_PRECISION = 38  # Arrow's decimal128 holds this many digits.
_MAX_DENSE_DIMENSIONS = 16_000  # pgvector's dense type holds this many numbers.


class ColumnFetch(NamedTuple):
    """How to fetch one column."""

    cast: str = ""  # This SQL, such as ::text, is appended to the column's name.
    needs_text: str = ""  # This SQL condition, with {} for the column, is true of a value that only text can hold.
    decimal_type: pa.DataType | None = None  # The fetched text is converted to this type.


_FETCH_AS_TEXT = ColumnFetch(cast="::text")
# A number counts as exact if its float64 prints as the same number. A very long one would overflow.
_FETCH_AS_FLOAT = ColumnFetch(
    cast="::float8",
    needs_text="CASE WHEN length({0}::text) > 300 THEN true ELSE {0} <> {0}::float8::text::numeric END",
)


@contextmanager
def connect_to_postgres(url: str, action: str = "read") -> Iterator["Cursor"]:
    """Provide a cursor in a transaction. Any failure becomes one line that holds no password."""
    name = display_name(url)
    # From such a URL, libpq would look up a part of the password as a host name.
    if "@" in url and not re.fullmatch(r"\w+://[^@/]*@[^@]*", url):
        raise CoresetError(f"The URL of {name} has a misplaced @ or /. In a password, write them as %40 and %2F.")
    driver = import_optional("adbc_driver_postgresql.dbapi", "sql", name)
    try:
        with driver.connect(url) as connection, connection.cursor() as cursor:
            yield cursor
    except (driver.Error, pa.ArrowException, OSError) as error:
        cause = re.sub(r"^.*(?:ERROR:|FATAL:|\[libpq\]) ", "", summarize_error(error, url))
        # The driver's own message may hold the password.
        raise CoresetError(f"Cannot {action} {name}: {cause}.") from None


def open_postgres(url: str, reading: ReadOptions) -> Table:
    """Read a table or a query from the database at a postgresql:// URL, in a read-only transaction."""
    settings = _SESSION_SETTINGS if reading.query else _SESSION_SETTINGS + _ORDERED_SCAN_SETTINGS
    with connect_to_postgres(url) as cursor:
        for setting in settings:
            cursor.execute(f"SET {setting}")
        # A partition may be named, but it does not count as a second table beside the one that it is part of.
        list_tables = _LIST_TABLES if reading.table else f"{_LIST_TABLES} AND NOT relispartition"
        statement = choose_statement(display_name(url), reading, lambda: cursor.execute(list_tables).fetchall())
        return _run_statement(cursor, statement)


def _run_statement(cursor: "Cursor", statement: Statement) -> Table:
    subquery = f"({statement.sql}) AS rows"
    schema = cursor.adbc_execute_schema(f"SELECT * FROM {subquery}")
    pgvector_schemas = [name for [name] in cursor.execute(_FIND_PGVECTOR).fetchall()]
    fetches = [_plan_fetch(field, *pgvector_schemas) for field in schema]
    while True:
        cursor.execute(_build_select(fetches, subquery))
        try:
            with cursor.fetch_record_batch() as reader:
                return DatabaseTable(_read_chunks(reader, fetches, schema.names), statement, "Postgres")
        except NeedsTextError as error:
            fetches[error.position] = _FETCH_AS_TEXT


def _plan_fetch(field: pa.Field, pgvector_schema: str = "") -> ColumnFetch:
    sql_type = field.metadata[b"POSTGRESQL:type"].decode()
    if pgvector_schema and sql_type in ("vector", "halfvec"):
        return ColumnFetch(cast="::real[]")
    if pgvector_schema and sql_type == "sparsevec":
        # Its text ends in its number of dimensions, as in {1:0.5}/3.
        is_too_wide = f"split_part({{}}::text, '/', 2)::int > {_MAX_DENSE_DIMENSIONS}"
        return ColumnFetch(cast=f"::{pgvector_schema}.vector::real[]", needs_text=is_too_wide)
    if sql_type.startswith("_") and pa.types.is_list(field.type):  # An array's type is named after its elements'.
        return _plan_array_fetch(sql_type[1:])
    if sql_type == "numeric":
        return _plan_numeric_fetch(int(field.metadata[b"POSTGRESQL:typmod"]))
    return _plan_scalar_fetch(sql_type)


def _plan_array_fetch(element_type: str) -> ColumnFetch:
    """Fetch each element as a column of its type would be. The driver would flatten an array of several dimensions."""
    # The driver does not tell the precision of an array's numerics, and a list of text would be taken for tags.
    element = _FETCH_AS_FLOAT if element_type == "numeric" else _plan_scalar_fetch(element_type)
    needs_text = "array_ndims({0}) > 1"
    if element.needs_text:
        needs_text += f" OR EXISTS (SELECT FROM unnest({{0}}) AS element WHERE {element.needs_text.format('element')})"
    cast = re.sub(r"::\w+", r"\g<0>[]", element.cast)
    return ColumnFetch(cast, needs_text)


def _plan_scalar_fetch(sql_type: str) -> ColumnFetch:
    if sql_type in _DATE_TYPES:
        return ColumnFetch(needs_text="{} NOT BETWEEN '0001-01-01' AND '9999-12-31 23:59:59.999999'")
    if sql_type == "time":
        return ColumnFetch(needs_text="{} = '24:00'")
    if sql_type == "money":
        return ColumnFetch(cast="::numeric::text")
    return ColumnFetch() if sql_type in _EXACT_TYPES else _FETCH_AS_TEXT


def _plan_numeric_fetch(type_modifier: int) -> ColumnFetch:
    """Postgres packs a numeric column's precision and scale into its type modifier, which is -1 if it has none."""
    precision, scale = divmod(type_modifier - 4, 1 << 16)
    if not (precision > 0 and scale <= precision <= _MAX_DECIMAL_PRECISION):
        return _FETCH_AS_TEXT
    return ColumnFetch(cast="::text", needs_text="{} = 'NaN'", decimal_type=pa.decimal128(precision, scale))


def _build_select(fetches: list[ColumnFetch], subquery: str) -> str:
    """Return SQL for the columns, and for one more that holds the position of any value that needs text, or null."""
    aliases = [f"c{position}" for position in range(len(fetches))]  # The columns' own names may repeat.
    expressions = [_fetch_expression(alias, fetch) for alias, fetch in zip(aliases, fetches, strict=True)]
    cases = [
        f"WHEN {fetch.needs_text.format(aliases[position])} THEN {position}"
        for position, fetch in enumerate(fetches)
        if fetch.needs_text
    ]
    check = f"CASE {' '.join(cases)} END" if cases else "NULL::int"
    return f"SELECT {', '.join(expressions)}, {check} FROM {subquery} ({', '.join(aliases)})"


def _fetch_expression(column: str, fetch: ColumnFetch) -> str:
    if fetch.cast and fetch.needs_text:  # The cast might fail on a value that needs text.
        return f"CASE WHEN {fetch.needs_text.format(column)} THEN NULL ELSE {column}{fetch.cast} END"
    return column + fetch.cast


def _read_chunks(reader: pa.RecordBatchReader, fetches: list[ColumnFetch], names: list[str]) -> Iterator[pa.Table]:
    for batch in reader:
        *columns, check = batch.columns
        if check.null_count < len(check):
            raise NeedsTextError(check.drop_null()[0].as_py())
        pairs = zip(columns, fetches, strict=True)
        yield pa.Table.from_arrays([column.cast(fetch.decimal_type or column.type) for column, fetch in pairs], names)
