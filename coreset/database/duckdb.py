"""DuckDB as a source. The engine also runs the queries on a folder of files."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from graphlib import CycleError, TopologicalSorter
from typing import TYPE_CHECKING

import numpy as np
import pyarrow as pa

from coreset.arrays import IntArray
from coreset.connectors.sql import DUCKDB_SETTINGS, quote_identifier, unused_duckdb_file
from coreset.database.engine import ROW_NUMBER, Database, FileDatabase, RowsByTable
from coreset.database.schema import (
    DatabaseSchema,
    ForeignKey,
    SqlColumn,
    SqlTable,
    ValueKind,
    quote_literal,
    quote_name,
)
from coreset.errors import CoresetError, Option
from coreset.io.files import InputFile
from coreset.io.interop import from_numpy, import_optional
from coreset.io.paths import summarize_error
from coreset.runtime.compute import spare_bytes

if TYPE_CHECKING:
    from duckdb import DuckDBPyConnection

SOURCE = "coreset_source"  # The source and the copy are attached under these names, which no schema is likely to have.
_COPY = "coreset_copy"
_CHUNK_ROWS = 32_768
_MAX_DRAWS = 10**8  # A sequence advances only by draws. Ids that are further ahead than this did not come from it.
_NUMBER_TYPE = re.compile(r"U?(TINY|SMALL|BIG|HUGE)INT|U?INTEGER|FLOAT|DOUBLE|DECIMAL\([\d, ]+\)")
_TEXT_TYPE = re.compile(r"VARCHAR|BOOLEAN|UUID|DATE|TIMESTAMP[\w ]*|ENUM\(.*\)", re.DOTALL)


class DuckdbEngine(Database):
    """The queries on tables that DuckDB has attached as `SOURCE`."""

    _connection: "DuckDBPyConnection"

    @contextmanager
    def _connect(self) -> Iterator[None]:
        duckdb = import_optional("duckdb", "sql", self.name)
        config = DUCKDB_SETTINGS | {"temp_directory": str(self.staging.path / "spill")}
        try:
            with duckdb.connect(config=config) as self._connection:
                self._query("SET TimeZone = 'UTC'; SET enable_progress_bar = false")
                if self.memory is not None:
                    self._use_spare_memory()
                yield
        except duckdb.OutOfMemoryException as error:
            raise CoresetError(f"DuckDB ran out of memory on {self.name}. Raise ", Option("memory"), ".") from error
        except (duckdb.Error, pa.ArrowException) as error:
            raise CoresetError(f"Cannot copy {self.name}: {summarize_error(error)}.") from error

    def _use_spare_memory(self) -> None:
        self._query(f"SET memory_limit = '{max(spare_bytes(self.memory) // 2, 10**8)}B'")

    def _query(self, sql: str) -> list[tuple]:
        return self._connection.execute(sql).fetchall()

    def _catalog(self, function: str, columns: str, condition: str = "true", database: str = SOURCE) -> list[tuple]:
        """Return what one of DuckDB's catalogue functions lists for an attached database."""
        return self._query(f"SELECT {columns} FROM {function}() WHERE database_name = '{database}' AND {condition}")

    def fetch(self, sql: str) -> Iterator[pa.Table]:
        for batch in self._connection.sql(sql).to_arrow_reader(_CHUNK_ROWS):
            yield pa.Table.from_batches([batch])

    def is_among(self, table: SqlTable, alias: str, rows: IntArray) -> str:
        self._connection.register("coreset_rows", pa.table({"id": from_numpy(rows)}))
        return f"{self.row_id(table, alias)} IN (SELECT id FROM coreset_rows)"

    def _read_columns(self, schema: str, table: str) -> list[SqlColumn]:
        condition = f"{_names_table(schema, table)} ORDER BY column_index"
        described = self._catalog("duckdb_columns", "column_name, data_type, is_nullable, is_generated", condition)
        return [_make_column(*row) for row in described]


def _names_table(schema: str, table: str) -> str:
    return f"schema_name = {quote_literal(schema)} AND table_name = {quote_literal(table)}"


def _make_column(name: str, sql_type: str, is_nullable: bool, is_generated: bool) -> SqlColumn:
    if _NUMBER_TYPE.fullmatch(sql_type):
        return SqlColumn(name, "number", "number", not is_nullable, is_generated, cast="DOUBLE")
    kind: ValueKind = "text" if _TEXT_TYPE.fullmatch(sql_type) else "other"
    family = "date" if sql_type.startswith(("DATE", "TIMESTAMP")) and kind == "text" else sql_type
    return SqlColumn(name, kind, family, not is_nullable, is_generated)


class DuckdbDatabase(DuckdbEngine, FileDatabase):
    """A DuckDB file. While we read it, its lock keeps every writer out."""

    working_suffixes = (".wal",)

    @contextmanager
    def snapshot(self) -> Iterator[DatabaseSchema]:
        with unused_duckdb_file(InputFile(self.location)) as path, self._connect():
            self._query(f"ATTACH {quote_literal(str(path))} AS {SOURCE} (TYPE duckdb, READ_ONLY)")
            names = sorted(self._catalog("duckdb_tables", "schema_name, table_name"))
            tables = {(schema, name.lower()): self._read_table(schema, name) for schema, name in names}
            described = "schema_name, table_name, constraint_column_names, referenced_table, referenced_column_names"
            self._keys = [
                ForeignKey.between(tables[schema, child.lower()], columns, tables[schema, parent.lower()], targets)
                for schema, child, columns, parent, targets in self._catalog(
                    "duckdb_constraints", described, "constraint_type = 'FOREIGN KEY'"
                )
            ]
            yield DatabaseSchema(self.name, list(tables.values()), self._keys, enforced_keys=self._keys)

    def _read_table(self, schema: str, name: str) -> SqlTable:
        columns = self._read_columns(schema, name)
        condition = f"{_names_table(schema, name)} AND constraint_type = 'PRIMARY KEY'"
        keys = self._catalog("duckdb_constraints", "constraint_column_names", condition)
        relation, id_column = quote_name([SOURCE, schema, name]), "rowid"
        [[row_count]] = self._query(f"SELECT count(*) FROM {relation}")
        if any(column.name.lower() == id_column for column in columns):
            relation, id_column = f"(SELECT *, row_number() OVER () AS {ROW_NUMBER} FROM {relation})", ROW_NUMBER
        shown_name = name if schema == "main" else f"{schema}.{name}"
        return SqlTable(shown_name, (schema, name), columns, keys[0][0] if keys else (), row_count, relation, id_column)

    def stage(self, rows: RowsByTable) -> None:
        """DuckDB checks keys at each insert and cannot add them later, so parents go in before their children."""
        self._use_spare_memory()  # The copy's indexes must fit.
        [[version]] = self._catalog("duckdb_databases", "rtrim(tags['storage_version'], '+')")
        self._query(f"ATTACH {quote_literal(str(self.staged_file))} AS {_COPY} (STORAGE_VERSION '{version}')")
        self._query(f"COPY FROM DATABASE {SOURCE} TO {_COPY} (SCHEMA)")
        parents = {table: [key.parent for key in self._keys if key.child is table != key.parent] for table in rows}
        for table in TopologicalSorter(parents).static_order():
            for generation in self._order_by_ancestry(table, rows[table]):
                columns, condition = table.stored_columns, self.restrict(table, "c", generation)
                selected = f"SELECT {columns} FROM {table.relation} AS c WHERE {condition}"
                target = quote_name([_COPY, *table.qualified_name])
                self._query(f"INSERT INTO {target} ({columns}) {selected} ORDER BY {self.row_id(table, 'c')}")
        self._advance_sequences()
        for schema, definition in self._catalog("duckdb_triggers", "schema_name, sql"):
            self._query(f"USE {quote_name([_COPY, schema])}; {definition}")
        self._query(f"USE memory; DETACH {_COPY}")

    def _order_by_ancestry(self, table: SqlTable, rows: IntArray) -> Iterator[IntArray]:
        """Split the rows of a table that refers to itself so that each comes after those that it refers to."""
        own_keys = [key for key in self._keys if key.child is table is key.parent]
        if not own_keys:
            yield rows
            return
        sorter = TopologicalSorter(dict.fromkeys(rows.tolist(), ()))
        for key in own_keys:
            for child, parent in np.column_stack(self.references(key, rows)).tolist():
                sorter.add(child, parent)
        try:
            sorter.prepare()
        except CycleError:
            raise CoresetError(
                f"Rows of {table.name} refer to each other in a circle, which DuckDB cannot load."
            ) from None
        while generation := sorter.get_ready():
            yield np.sort(generation)
            sorter.done(*generation)

    def _advance_sequences(self) -> None:
        """A sequence continues where the source's is, but rows that were given their ids may be further on."""
        described = "schema_name, sequence_name, start_value, increment_by"
        sequences = self._catalog("duckdb_sequences", described, database=_COPY)
        described = "schema_name, table_name, column_name, column_default"
        defaults = self._catalog("duckdb_columns", described, "column_default LIKE 'nextval(%'")
        for schema, name, start, step in sequences:
            uses_sequence = re.compile(rf"""nextval\('(.*\.)?"?{re.escape(name)}"?'\)""", re.IGNORECASE).fullmatch
            draws = 0
            for *table, column, default in defaults:
                if uses_sequence(default):
                    needed = f"max((TRY_CAST({quote_identifier(column)} AS HUGEINT) - {start} + {step}) // {step})"
                    [[count]] = self._query(f"SELECT {needed} FROM {quote_name([_COPY, *table])}")
                    draws = max(draws, count or 0)
            if 0 < draws <= _MAX_DRAWS:
                sequence = quote_literal(quote_name([_COPY, schema, name]))
                self._query(f"SELECT max(nextval({sequence})) FROM range({draws})")

    def read_staged(self, table: SqlTable) -> pa.Table:
        with self._connect():
            self._query(f"ATTACH {quote_literal(str(self.staged_file))} AS {_COPY} (READ_ONLY)")
            return self._connection.sql(f"FROM {quote_name([_COPY, *table.qualified_name])}").to_arrow_table()
