"""SQLite as a source. The copy is attached to the source's connection, so that values never pass through Python."""

import json
import re
import sqlite3
from collections.abc import Iterator, Mapping
from contextlib import closing, contextmanager
from itertools import groupby
from pathlib import Path

import pyarrow as pa

from coreset.arrays import IntArray
from coreset.connectors.sql import connect_to_sqlite, quote_identifier, sqlite_chunks
from coreset.database.engine import ROW_NUMBER, FileDatabase, RowsByTable
from coreset.database.schema import DatabaseSchema, ForeignKey, SqlColumn, SqlTable, ValueKind, look_up
from coreset.errors import CoresetError
from coreset.io.paths import summarize_error

_MIN_VERSION = (3, 37)  # This version added PRAGMA table_list.
_ROWID_NAMES = ("rowid", "_rowid_", "oid")  # A column may have taken any of these names.
_FILE_SETTINGS = ("encoding", "page_size", "auto_vacuum", "user_version", "application_id")
# A full-text index may keep no text of its own, and name the table that has it, or none.
_EXTERNAL_CONTENT = re.compile(r"""\bUSING\s+fts\d.*[(,]\s*content\s*=\s*(''|""|)""", re.IGNORECASE | re.DOTALL)
_KINDS: dict[str, ValueKind] = {"integer": "number", "real": "number", "text": "text"}


class SqliteDatabase(FileDatabase):
    working_suffixes = ("-wal", "-shm", "-journal")

    @contextmanager
    def snapshot(self) -> Iterator[DatabaseSchema]:
        if sqlite3.sqlite_version_info < _MIN_VERSION:
            raise CoresetError(f"This needs SQLite 3.37 or later, and Python has {sqlite3.sqlite_version}.")
        try:
            with connect_to_sqlite(Path(self.location).resolve(), self.name) as self._connection:
                self._connection.text_factory = _decode
                self._connection.execute("BEGIN")
                yield self._read_schema()
        except sqlite3.Error as error:
            raise CoresetError(f"Cannot copy {self.name}: {summarize_error(error)}.") from error

    def fetch(self, sql: str) -> Iterator[pa.Table]:
        return sqlite_chunks(self._connection.execute(sql))

    def is_among(self, table: SqlTable, alias: str, rows: IntArray) -> str:
        # The plus sign keeps the planner from looping over these rows inside a join.
        return f"+{self.row_id(table, alias)} IN (SELECT value FROM json_each('{json.dumps(rows.tolist())}'))"

    def equals(self, parent: SqlColumn, parent_alias: str, child: SqlColumn, child_alias: str) -> str:
        """A foreign key uses the parent's collation and affinity. The plus sign takes away the child's affinity."""
        return f"{parent.sql(parent_alias)} = +{child.sql(child_alias)}"

    def _query(self, sql: str, *parameters: str) -> list[tuple]:
        return self._connection.execute(sql, parameters).fetchall()

    def _read_schema(self) -> DatabaseSchema:
        statements = dict(self._query("SELECT name, sql FROM sqlite_master WHERE type = 'table'"))
        listed = self._query("SELECT name, type, wr FROM pragma_table_list WHERE schema = 'main' ORDER BY name")
        virtual = [name for name, kind, _ in listed if kind == "virtual"]
        unknown = [name for name in virtual if not self._is_readable(name)]
        notes = [f"Skipped the virtual table {name}, which needs an extension of SQLite." for name in unknown]
        self._definitions: list[str] = []
        self._text_indexes: list[str] = []  # These are rebuilt from the tables that hold their text.
        self._skipped = {name for name in statements for other in unknown if f"{name}_".startswith(f"{other}_")}
        tables = {}
        for name, kind, is_without_rowid in listed:
            if kind in ("view", "shadow") or name.startswith("sqlite_") or name in self._skipped:
                continue
            self._definitions.append(statements[name])
            content = _EXTERNAL_CONTENT.search(statements[name]) if kind == "virtual" else None
            if content and content[1]:
                notes.append(f"The full-text index {name} is empty, because it does not store its text.")
            elif content:
                self._text_indexes.append(name)
            # A virtual table with no shadow tables, such as the vocabulary of an index, stores nothing.
            elif kind != "virtual" or any(row[1] == "shadow" and row[0].rpartition("_")[0] == name for row in listed):
                tables[name] = self._read_table(name, kind == "virtual", is_without_rowid)
        keys = [key for table in tables.values() for key in self._read_keys(table, tables, notes)]
        return DatabaseSchema(self.name, list(tables.values()), keys, notes=notes)

    def _is_readable(self, name: str) -> bool:
        try:
            self._query("SELECT * FROM pragma_table_xinfo(?)", name)
        except sqlite3.OperationalError:
            return False
        return True

    def _read_table(self, name: str, is_virtual: bool, is_without_rowid: bool) -> SqlTable:
        relation = f"main.{quote_identifier(name)}"
        described = self._query('SELECT name, "notnull", pk, hidden FROM pragma_table_xinfo(?) WHERE hidden <> 1', name)
        primary_key = [row[0] for row in sorted(described, key=lambda row: row[2]) if row[2]]
        columns = []
        for column, is_not_null, key_position, is_generated in described:
            # A declared type is only a hint, so we go by a value.
            quoted = quote_identifier(column)
            first = self._query(f"SELECT typeof({quoted}) FROM {relation} WHERE +{quoted} COLLATE BINARY <> '' LIMIT 1")
            kind: ValueKind = _KINDS.get(first[0][0], "other") if first else "other"
            is_required, cast = bool(is_not_null or key_position), "REAL" if kind == "number" else ""
            columns.append(SqlColumn(column, kind, is_required=is_required, is_generated=bool(is_generated), cast=cast))
        [[row_count]] = self._query(f"SELECT count(*) FROM {relation}")
        taken = {column.name.lower() for column in columns}
        id_column = next((word for word in _ROWID_NAMES if word not in taken and not is_without_rowid), ROW_NUMBER)
        if id_column == ROW_NUMBER:
            order = f"ORDER BY {', '.join(map(quote_identifier, primary_key))}" if is_without_rowid else ""
            relation = f"(SELECT *, row_number() OVER ({order}) AS {ROW_NUMBER} FROM {relation} NOT INDEXED)"
        elif is_virtual:  # Its rowid is often that of another table's row, which the user can declare as a foreign key.
            columns.append(SqlColumn(id_column, "other", is_required=True, is_generated=True))
        return SqlTable(name, (name,), columns, primary_key, row_count, relation, id_column)

    def _read_keys(self, table: SqlTable, tables: Mapping[str, SqlTable], notes: list[str]) -> Iterator[ForeignKey]:
        sql = 'SELECT id, "table", "from", "to" FROM pragma_foreign_key_list(?) ORDER BY id, seq'
        for (_, parent_name), rows in groupby(self._query(sql, table.name), lambda row: row[:2]):
            *_, columns, parent_columns = zip(*rows, strict=True)
            parent = look_up(parent_name, tables)
            if parent and None in parent_columns:
                parent_columns = tuple(parent.primary_key)
            known = {column.name: column for column in parent.columns} if parent else {}
            if parent and len(columns) == len(parent_columns) and all(look_up(name, known) for name in parent_columns):
                yield ForeignKey.between(table, columns, parent, parent_columns)
            else:
                notes.append(f"Ignored a foreign key of {table.name}, whose target in {parent_name} does not exist.")

    def stage(self, rows: RowsByTable) -> None:
        """Create the tables, fill them, and only then add the indexes, views and triggers."""
        with closing(sqlite3.connect(self.staged_file)) as copy:
            for setting in _FILE_SETTINGS:
                copy.execute(f"PRAGMA {setting} = '{self._query(f'PRAGMA main.{setting}')[0][0]}'")
            copy.execute("BEGIN")
            for definition in self._definitions:
                copy.execute(definition)
            copy.commit()
        sql = "SELECT tbl_name, sql FROM sqlite_master WHERE type <> 'table' AND sql NOT NULL"
        others = self._query(f"{sql} ORDER BY type = 'trigger', rowid")
        [[journal_mode]] = self._query("PRAGMA main.journal_mode")
        self._fill_tables(rows)
        with closing(sqlite3.connect(self.staged_file)) as copy:
            copy.execute("BEGIN")
            for table_name, definition in others:
                if table_name not in self._skipped:
                    copy.execute(definition)
            for index in map(quote_identifier, self._text_indexes):
                copy.execute(f"INSERT INTO {index} ({index}) VALUES ('rebuild')")
            copy.commit()
            if journal_mode == "wal":
                copy.execute("PRAGMA journal_mode = WAL")

    def _fill_tables(self, rows: RowsByTable) -> None:
        self._query("ATTACH ? AS copy", str(self.staged_file))
        self._query("PRAGMA ignore_check_constraints = ON")  # The rows are copied as they are.
        for table, ids in rows.items():
            # Row ids are kept, since full-text indexes and programs refer to them.
            columns = table.stored_columns + ("" if table.id_column == ROW_NUMBER else f", {table.id_column}")
            selected = f"SELECT {columns} FROM {table.relation} AS c WHERE {self.restrict(table, 'c', ids)}"
            self._query(f"INSERT OR ABORT INTO copy.{quote_identifier(table.name)} ({columns}) {selected}")
        if self._query("SELECT 1 FROM copy.sqlite_master WHERE name = 'sqlite_sequence'"):
            self._query("DELETE FROM copy.sqlite_sequence WHERE name IN (SELECT name FROM main.sqlite_sequence)")
            self._query("INSERT INTO copy.sqlite_sequence SELECT * FROM main.sqlite_sequence")
        self._connection.commit()
        self._query("DETACH copy")

    def read_staged(self, table: SqlTable) -> pa.Table:
        with closing(sqlite3.connect(self.staged_file)) as copy:
            copy.text_factory = _decode
            cursor = copy.execute(f"SELECT * FROM {quote_identifier(table.name)}")
            no_rows = pa.table({column[0]: pa.nulls(0) for column in cursor.description})
            return pa.concat_tables(list(sqlite_chunks(cursor)) or [no_rows])


def _decode(content: bytes) -> str:
    """SQLite's text is whatever bytes were stored. This is only for what we look at, and not for what we copy."""
    return content.decode(errors="replace")
