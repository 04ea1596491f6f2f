"""What a source database must be able to do, and the queries that follow its foreign keys.

A set of rows is a sorted array of ids, which identify rows within one snapshot, whether or not a table has a primary
key. Only ids and aggregates leave the engine. In every query, `c` is the child of a foreign key and `p` its parent.
"""

import os
import shutil
from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from contextlib import AbstractContextManager
from pathlib import Path

import numpy as np
import pyarrow as pa

from coreset.arrays import IntArray, no_rows
from coreset.connectors.sql import quote_identifier
from coreset.database.schema import DatabaseSchema, ForeignKey, SqlColumn, SqlTable
from coreset.errors import CoresetError
from coreset.io.atomic import atomic_file, check_writable, is_stream, remove_output, transaction
from coreset.io.interop import combine_chunks, view_values
from coreset.io.paths import as_local, as_url, display_name
from coreset.runtime.storage import TemporaryFolder

RowsByTable = Mapping[SqlTable, IntArray]

ROW_NUMBER = "coreset_row_number"  # This column is added to a table whose own row ids cannot be used.
_SAMPLE_MODULUS = 65_537  # A prime. With the multiplier it spreads a sample of ids evenly, whatever their period.
_SAMPLE_MULTIPLIER = 40_503


class Database(ABC):
    """A source, which is read in one snapshot. The copy waits in a private temporary folder until it is written."""

    def __init__(self, location: Path | str, memory: str | int | None = None) -> None:
        self.name = display_name(location)
        # The working directory may change before the copy is written.
        self.location = location.absolute() if isinstance(location, Path) else location
        self.inputs: list[Path | str] = [self.location]  # The copy may replace none of these.
        self.memory = memory
        self.staging = TemporaryFolder()

    @abstractmethod
    def snapshot(self) -> AbstractContextManager[DatabaseSchema]:
        """Connect read-only for the length of a block, in which the engine's errors become a `CoresetError`."""

    @abstractmethod
    def fetch(self, sql: str) -> Iterator[pa.Table]:
        """Run a query and yield its rows in chunks."""

    @abstractmethod
    def is_among(self, table: SqlTable, alias: str, rows: IntArray) -> str:
        """Return the SQL condition that a row is one of these. It may be used only in the next query."""

    @abstractmethod
    def stage(self, rows: RowsByTable) -> None:
        """Copy the schema and these rows out of the snapshot."""

    @abstractmethod
    def read_staged(self, table: SqlTable) -> pa.Table:
        """Return the rows of one table of the copy."""

    @abstractmethod
    def check_output(self, output: Path | str, force: bool) -> None:
        """Refuse a destination of the wrong kind, or one that holds data. This needs no snapshot."""

    @abstractmethod
    def publish(self, output: Path | str) -> None:
        """Put the copy in its destination, whole or not at all."""

    # The parts of the dialect that most engines share

    def row_id(self, table: SqlTable, alias: str) -> str:
        """Return the SQL for a row's id, as an integer."""
        return self.row_identity(table, alias)

    def row_identity(self, table: SqlTable, alias: str) -> str:
        """Return the columns from which `row_id` is computed, for a GROUP BY."""
        return f"{alias}.{quote_identifier(table.id_column)}"

    def equals(self, parent: SqlColumn, parent_alias: str, child: SqlColumn, child_alias: str) -> str:
        """Return the SQL condition that two values match as a foreign key's do."""
        if parent.family != child.family or "TEXT" in (parent.cast, child.cast):
            return f"{parent.text_sql(parent_alias)} = {child.text_sql(child_alias)}"
        collation = f" COLLATE {parent.collation}" if parent.collation not in ("", child.collation) else ""
        return f"{parent.sql(parent_alias)} = {child.sql(child_alias)}{collation}"

    def sample(self, table: SqlTable, share: float) -> str:
        """Return a FROM clause with about this share of the rows, under the alias `c`."""
        position = f"abs({self.row_id(table, 'c')} % {_SAMPLE_MODULUS}) * {_SAMPLE_MULTIPLIER} % {_SAMPLE_MODULUS}"
        return f"{table.relation} AS c WHERE {position} < {share * _SAMPLE_MODULUS}"

    # Queries

    def matches(self, key: ForeignKey, child_alias: str = "c", parent_alias: str = "p") -> str:
        pairs = zip(key.parent_columns, key.columns, strict=True)
        return " AND ".join(self.equals(parent, parent_alias, child, child_alias) for parent, child in pairs)

    def restrict(self, table: SqlTable, alias: str, rows: IntArray | None) -> str:
        """Like `is_among`, but cheaper for a whole table, which None also stands for."""
        return "1 = 1" if rows is None or len(rows) == table.row_count else self.is_among(table, alias, rows)

    def all_rows(self, table: SqlTable) -> IntArray:
        return self._fetch_rows(f"SELECT {self.row_id(table, 'c')} FROM {table.relation} AS c")

    def children(self, key: ForeignKey, parents: IntArray) -> IntArray:
        """Return the rows that refer to any of these."""
        join = self._join(key, self.restrict(key.parent, "p", parents))
        return self._fetch_rows(f"SELECT {self.row_id(key.child, 'c')} FROM {join}")

    def parents(self, key: ForeignKey, children: IntArray) -> tuple[IntArray, bool]:
        """Return the rows that these refer to, and whether any of them refers to a missing row."""
        join = self._left_join(key, self.restrict(key.child, "c", children))
        sql = f"SELECT {self.row_id(key.parent, 'p')} FROM {join} GROUP BY {self.row_identity(key.parent, 'p')}"
        chunks = list(self.fetch(sql))
        ids = _to_ids([chunk.drop_null() for chunk in chunks])
        return np.sort(ids), len(ids) < sum(map(len, chunks))

    def references(self, key: ForeignKey, children: IntArray | None = None) -> tuple[IntArray, IntArray]:
        """Return the child and the parent of each reference."""
        join = self._join(key, self.restrict(key.child, "c", children))
        chunks = list(self.fetch(f"SELECT {self.row_id(key.child, 'c')}, {self.row_id(key.parent, 'p')} FROM {join}"))
        return _to_ids(chunks, 0), _to_ids(chunks, 1)

    def orphans(self, key: ForeignKey) -> IntArray:
        """Return the rows that refer to a missing row."""
        join = self._left_join(key, f"{key.parent_columns[0].sql('p')} IS NULL")
        return self._fetch_rows(f"SELECT {self.row_id(key.child, 'c')} FROM {join}")

    def rows_without_parents(self, table: SqlTable, keys: Sequence[ForeignKey]) -> IntArray:
        """Return the rows in which each of these keys is null."""
        condition = " AND ".join(f"NOT ({_is_filled(key)})" for key in keys)
        return self._fetch_rows(f"SELECT {self.row_id(table, 'c')} FROM {table.relation} AS c WHERE {condition}")

    def has_references(self, key: ForeignKey) -> bool:
        """Return whether any row finds its parent."""
        return self._exists(self._join(key, "1 = 1"))

    def has_repeats(self, key: ForeignKey) -> bool:
        """Return whether two rows of the child have the same values in the key."""
        columns = ", ".join(column.sql("c") for column in key.columns)
        return self._exists(f"{key.child.relation} AS c WHERE {_is_filled(key)} GROUP BY {columns} HAVING count(*) > 1")

    def read_columns(self, table: SqlTable, expressions: Mapping[str, str]) -> tuple[IntArray, pa.Table]:
        """Return the sorted ids of a table that has rows, and in that order a column for each named expression."""
        selected = ", ".join([self.row_id(table, "c"), *expressions.values()])
        names = [str(position) for position in range(len(expressions) + 1)]
        chunks = [chunk.rename_columns(names) for chunk in self.fetch(f"SELECT {selected} FROM {table.relation} AS c")]
        rows = pa.concat_tables(chunks).sort_by("0")
        return _to_ids([rows]), rows.drop_columns("0").rename_columns(list(expressions))

    def _join(self, key: ForeignKey, condition: str) -> str:
        # SQLite takes CROSS JOIN to mean that it should scan the child and look up each parent, as it does for a key.
        return (
            f"{key.child.relation} AS c CROSS JOIN {key.parent.relation} AS p WHERE {self.matches(key)} AND {condition}"
        )

    def _left_join(self, key: ForeignKey, condition: str) -> str:
        join = f"{key.child.relation} AS c LEFT JOIN {key.parent.relation} AS p ON {self.matches(key)}"
        return f"{join} WHERE {_is_filled(key)} AND {condition}"

    def _exists(self, clauses: str) -> bool:
        return sum(map(len, self.fetch(f"SELECT 1 FROM {clauses} LIMIT 1"))) > 0

    def _fetch_rows(self, sql: str) -> IntArray:
        return distinct(_to_ids(list(self.fetch(sql))))


class FileDatabase(Database):
    """A database that is one file."""

    working_suffixes: Sequence[str]  # The engine keeps its logs beside the file, under its name with these endings.

    @property
    def staged_file(self) -> Path:
        return self.staging.path / "copy"

    def check_output(self, output: Path | str, force: bool) -> None:
        path = local_output(output, "a file")
        files = self._with_logs(path)
        is_blank = path.is_file() and not any(file.stat().st_size for file in files if file.exists())
        check_writable(path, force or is_blank, self.inputs)
        if set(files) & set(self._with_logs(self.location)):
            raise CoresetError(f"One of {path} and {self.name} would be taken for the other's log. Name another file.")

    def publish(self, output: Path | str) -> None:
        path = local_output(output, "a file")
        with transaction(), self.staged_file.open("rb") as staged, atomic_file(path, self.inputs) as file:
            shutil.copyfileobj(staged, file)
            for log in filter(Path.exists, self._with_logs(path)[1:]):
                remove_output(log)  # The engine would replay an older database's log into the copy.

    def _with_logs(self, path: Path | str) -> list[Path]:
        return [Path(os.path.realpath(path) + suffix) for suffix in ("", *self.working_suffixes)]


def local_output(output: Path | str, description: str) -> Path:
    output = as_local(output)
    if as_url(output) or is_stream(output):
        raise CoresetError(f"Cannot write to {display_name(output)}. The copy is {description}, as the source is.")
    return Path(output).expanduser()


def distinct(*ids: IntArray) -> IntArray:
    """Return the sorted union of sets of rows. Sorting is several times as fast as the hashing of `np.unique`."""
    ordered = np.sort(np.concatenate([no_rows(), *ids]))
    return ordered[np.append(True, ordered[1:] != ordered[:-1])[: len(ordered)]]


def column_ids(chunk: pa.Table, position: int = 0) -> IntArray:
    return view_values(combine_chunks(chunk.column(position).cast(pa.int64())), np.int64)


def _to_ids(chunks: Sequence[pa.Table], position: int = 0) -> IntArray:
    return np.concatenate([no_rows(), *(column_ids(chunk, position) for chunk in chunks if len(chunk))])


def _is_filled(key: ForeignKey) -> str:
    return " AND ".join(f"{column.sql('c')} IS NOT NULL" for column in key.columns)
