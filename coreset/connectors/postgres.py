"""Postgres, through its ADBC driver."""

import re
from collections.abc import Iterator
from typing import Any, NamedTuple

import pyarrow as pa

from coreset.connectors.databases import DatabaseRows, Statement, choose_statement
from coreset.connectors.extras import require
from coreset.errors import CoresetError
from coreset.io.paths import display_name, summarize_error
from coreset.io.table import Table
from coreset.options import ReadOptions

_TABLES = """SELECT nspname, relname FROM pg_class JOIN pg_namespace ON pg_namespace.oid = relnamespace
    WHERE relkind IN ('r', 'p', 'v', 'm', 'f') AND NOT relispartition
    AND nspname !~ '^pg_' AND nspname <> 'information_schema'"""
_SETTINGS = ("TRANSACTION READ ONLY", "client_encoding = UTF8", "DateStyle = ISO", "TimeZone = UTC")
# A scan that joined another's would start in the middle of the table, and a parallel one has no order.
_IN_ORDER = ("synchronize_seqscans = off", "max_parallel_workers_per_gather = 0")
_EXACT = {"bool", "int2", "int4", "int8", "float4", "float8", "text", "varchar", "bpchar", "name", "bytea"}
_TIMES = {"date", "timestamp", "timestamptz"}


class Column(NamedTuple):
    """How a column is fetched so that Arrow gets every value as it is."""

    cast: str = ""
    misfit: str = ""  # a condition on {}, the column, that holds for a value which only text can carry
    decimal: pa.DataType | None = None  # the type to make of its digits


_TEXT = Column("::text")


class _MisfitError(Exception):
    """Holds the position of a column that has such a value."""


def open_postgres(url: str, reading: ReadOptions) -> Table:
    name = display_name(url)
    if "@" in url and not re.fullmatch(r"\w+://[^@/]*@[^@]*", url):  # libpq would send part of it out as a host name
        raise CoresetError(f"The URL of {name} has a stray @ or /. In a password, write them as %40 and %2F.")
    driver = require("adbc_driver_postgresql.dbapi", "sql", name)
    try:
        with driver.connect(url) as connection, connection.cursor() as cursor:
            for setting in _SETTINGS if reading.query else _SETTINGS + _IN_ORDER:
                cursor.execute(f"SET {setting}")
            return _read(cursor, choose_statement(name, reading, lambda: cursor.execute(_TABLES).fetchall()))
    except (driver.Error, pa.ArrowException, OSError) as error:
        cause = re.sub(r"^.*(?:ERROR:|FATAL:|\[libpq\]) ", "", summarize_error(error, url))
        raise CoresetError(f"Cannot read {name}: {cause}.") from None  # the driver's own message may hold the password


def _read(cursor: Any, statement: Statement) -> Table:
    rows = f"({statement.sql.strip().rstrip(';')}\n) AS rows"  # on a line of its own, in case of a comment
    schema = cursor.adbc_execute_schema(f"SELECT * FROM {rows}")
    columns = list(map(_column, schema))
    while True:
        cursor.execute(_select(columns, rows))
        try:
            with cursor.fetch_record_batch() as reader:
                return DatabaseRows(_pieces(reader, columns, schema.names), statement, "Postgres")
        except _MisfitError as misfit:
            columns[misfit.args[0]] = _TEXT


def _column(field: pa.Field) -> Column:
    kind = field.metadata[b"POSTGRESQL:type"].decode()
    if kind in _TIMES:
        return Column(misfit="NOT isfinite({})")
    if kind == "numeric":
        return _numeric(int(field.metadata[b"POSTGRESQL:typmod"]))
    if kind == "time":
        return Column(misfit="{} = '24:00'")
    if kind == "money":
        return Column("::numeric::text")
    if kind.startswith("_") and kind[1:] in _EXACT:  # an array, which the driver would flatten
        return Column(misfit="array_ndims({}) > 1")
    return Column() if kind in _EXACT else _TEXT


def _numeric(modifier: int) -> Column:
    """Postgres packs the declared digits and decimal places into one number, which is -1 if there are none."""
    digits, places = divmod(modifier - 4, 1 << 16)
    if not (digits > 0 and places <= digits <= 38):
        return _TEXT
    return Column("::text", "{} = 'NaN'", pa.decimal128(digits, places))


def _select(columns: list[Column], rows: str) -> str:
    """The columns by position, as names may repeat. One more gives the position of a row's first misfit, if any."""
    names = [f"c{position}" for position in range(len(columns))]
    cells = [name + column.cast for name, column in zip(names, columns, strict=True)]
    checks = [f"WHEN {column.misfit.format(names[at])} THEN {at}" for at, column in enumerate(columns) if column.misfit]
    misfit = f"CASE {' '.join(checks)} END" if checks else "NULL::int"
    return f"SELECT {', '.join(cells)}, {misfit} FROM {rows} ({', '.join(names)})"


def _pieces(reader: pa.RecordBatchReader, columns: list[Column], names: list[str]) -> Iterator[pa.Table]:
    for batch in reader:
        *fetched, misfits = batch.columns
        if misfits.null_count < len(misfits):
            raise _MisfitError(misfits.drop_null()[0].as_py())
        pairs = zip(fetched, columns, strict=True)
        yield pa.Table.from_arrays([cells.cast(column.decimal or cells.type) for cells, column in pairs], names)
