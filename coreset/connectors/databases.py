"""What databases have in common: which rows are meant, and their one reading."""

from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import NamedTuple

import pyarrow as pa

from coreset.errors import CoresetError, did_you_mean
from coreset.io.streams import Spool
from coreset.options import ReadOptions

TableName = tuple[str, ...]  # the schema's name, if the database has schemas, and the table's

_MOST_LISTED = 20


class Statement(NamedTuple):
    sql: str
    name: str  # how messages call its rows
    stem: str  # how outputs do


class DatabaseRows(Spool):
    """A query has no stable order and a table may change, so the statement runs once."""

    from_database = True

    def __init__(self, pieces: Iterable[pa.Table], statement: Statement, format: str, paths: Sequence[Path] = ()):
        super().__init__(pieces, statement.name, format, paths)
        self.stem, self.decimal = statement.stem, "."  # numbers that come as text are spelt by the database


def choose_statement(database: str, reading: ReadOptions, list_tables: Callable[[], list[TableName]]) -> Statement:
    if reading.query:
        return Statement(reading.query[0], f"the query on {database}", "query")
    tables = sorted(list_tables())
    if not tables:
        raise CoresetError(f"{database} has no tables.")
    meant = _named(str(reading.table[0]), tables, database) if reading.table else tables
    if len(meant) > 1:
        names = _short_names(meant)
        listed = ", ".join(f'"{name}"' for name in names[:_MOST_LISTED]) + (", ..." if names[_MOST_LISTED:] else "")
        raise CoresetError(f"{database} has {len(meant):,} tables: {listed}. Name one with --table, or give a --query.")
    quoted = ".".join('"' + part.replace('"', '""') + '"' for part in meant[0])
    return Statement(f"SELECT * FROM {quoted}", f"{meant[0][-1]} in {database}", meant[0][-1])


def _named(wanted: str, tables: list[TableName], database: str) -> list[TableName]:
    """The tables that a name may mean, with or without its schema, and failing that in any letter case."""
    for fold in (str, str.casefold):
        if found := [table for table in tables if fold(wanted) in (fold(table[-1]), fold(".".join(table)))]:
            return found
    raise CoresetError(f'{database} has no table "{wanted}". {did_you_mean(wanted, _short_names(tables))}')


def _short_names(tables: list[TableName]) -> list[str]:
    has_one_schema = len({table[:-1] for table in tables}) == 1
    return [table[-1] if has_one_schema else ".".join(table) for table in tables]
