"""A folder of Parquet or CSV files as a source. Each file is a table, and so is each subfolder.

DuckDB runs the queries on Parquet files, into which our own readers convert any other table. A row's id is then its
position, and the copy is written from the source's files, so that every cell stays as it was written.
"""

import os
import shutil
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import chain
from pathlib import Path
from typing import NamedTuple

import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import parquet

from coreset.database.duckdb import SOURCE, DuckdbEngine
from coreset.database.engine import ROW_NUMBER, RowsByTable, local_output
from coreset.database.schema import DatabaseSchema, SqlColumn, SqlTable, quote_literal
from coreset.dataset.hashing import is_text
from coreset.errors import CoresetError
from coreset.io.atomic import already_exists_error, atomic_folder, check_parent_folder
from coreset.io.interop import from_strings
from coreset.io.lossless_types import cast_columns, infer_lossless_types
from coreset.io.paths import extension_of, split_suffix
from coreset.io.table import Table
from coreset.io.write import Output, write_rows
from coreset.options import ReadOptions
from coreset.report.document import abbreviate_list
from coreset.runtime.progress import report_progress
from coreset.sources import open_paths

_EXTENSIONS = (".parquet", ".pq", ".csv", ".tsv")
_NULL_MARKERS = ("", "NULL", "\\N")  # Databases export nulls like this. Other words, such as NA, may be codes.
_POSITION = "file_row_number"  # DuckDB gives a row's position under this name, unless the file has such a column.
_PART = "part-0"  # The copy of a subfolder is one file of this name.


class _TableFile(NamedTuple):
    entry: Path
    file: Table
    types: dict[str, pa.DataType]  # These columns of a text file are read as numbers or booleans.

    def typed(self, batch: pa.Table) -> pa.Table:
        if not self.file.untyped:
            return batch
        cells = [pc.if_else(pc.is_in(cell, from_strings(_NULL_MARKERS)), None, cell) for cell in batch.columns]
        types = {name: self.types[name] for name in batch.column_names if name in self.types}
        return cast_columns(pa.table(cells, batch.column_names), types, self.file.decimal)

    def is_text_key(self, name: str) -> bool:
        """Return whether a column holds text, or values such as 1.1 and 1.10 that only their text tells apart."""
        if name not in self.types:
            return self.file.untyped or is_text(self.file.schema.field(name).type)
        batches = self.file.batches(self.file.batch_size, 0, [name])
        cells = pa.concat_arrays([batch[name].unique() for batch in batches]).unique().drop_null()
        cells = cells.filter(pc.invert(pc.is_in(cells, from_strings(_NULL_MARKERS))))
        return pc.count_distinct(self.typed(pa.table({name: cells}))[name]).as_py() < len(cells)


def list_tables(folder: Path) -> tuple[dict[str, Path], list[Path]]:
    """Return the file or the subfolder of each table, and the other entries."""
    tables: dict[str, Path] = {}
    others = []
    for entry in sorted(folder.iterdir()):
        name = entry.name if entry.is_dir() else split_suffix(entry.name)[0]
        if entry.name.startswith("."):
            continue
        if not any(extension_of(file) in _EXTENSIONS for file in _with_contents(entry)):
            others.append(entry)
        elif tables.setdefault(name, entry) != entry:
            raise CoresetError(f"{tables[name]} and {entry} would both be the table {name}. Move one of them away.")
    return tables, others


def _with_contents(entry: Path) -> list[Path]:
    return [entry, *entry.rglob("*")] if entry.is_dir() else [entry]


class FolderDatabase(DuckdbEngine):
    def __init__(self, location: Path, memory: str | int | None, foreign_keys: Sequence[str]) -> None:
        super().__init__(location, memory)
        self._foreign_keys = foreign_keys
        self._entries, self._others = list_tables(Path(self.location))
        self.inputs += [path for entry in self._entries.values() for path in _with_contents(entry)]  # Some are links.

    @property
    def _staged_folder(self) -> Path:
        return self.staging.path / "copy"

    @contextmanager
    def snapshot(self) -> Iterator[DatabaseSchema]:
        notes = [f"Skipped {abbreviate_list([entry.name for entry in self._others])}."] if self._others else []
        self._files: dict[str, _TableFile] = {}
        for number, (name, entry) in enumerate(self._entries.items()):
            report_progress("Reading files", number, len(self._entries))
            file = open_paths([entry], ReadOptions(header=True))
            file.inputs = file.paths  # The copy is then no more widely readable than they are.
            notes += [f"{entry.name}: {note}" for note in file.notes]
            types = infer_lossless_types(file.batches(file.batch_size), file.decimal) if file.untyped else {}
            self._files[name] = _TableFile(entry, file, types)
        self._keep_keys_as_text()
        with self._connect():
            self._query(f"ATTACH ':memory:' AS {SOURCE}")
            tables = [self._attach(name, f"table_{number}") for number, name in enumerate(self._files)]
            yield DatabaseSchema(self.name, tables, [], notes=notes)
        for parquet_file in self.staging.path.glob("*.parquet"):
            parquet_file.unlink()

    def _keep_keys_as_text(self) -> None:
        """A column that refers to text is text too, even if its own values all look like numbers."""
        tables = [
            SqlTable(name, (name,), [SqlColumn(column, "other") for column in stored.file.schema.names], (), 0, "")
            for name, stored in self._files.items()
        ]
        pairs = [
            ((key.parent.name, parent.name), (key.child.name, child.name))
            for key in map(DatabaseSchema(self.name, tables, []).parse_key, self._foreign_keys)
            for parent, child in zip(key.parent_columns, key.columns, strict=True)
        ]
        for table, column in chain.from_iterable(pairs):  # DuckDB would join on the first such column.
            if [name.lower() for name in self._files[table].file.schema.names].count(column.lower()) > 1:
                raise CoresetError(f'{table} has two columns "{column}" that differ only in case. Rename one.')
        parents = {parent for parent, _ in pairs}
        pending = [(table, column) for table, column in parents if self._files[table].is_text_key(column)]
        for table, column in pending:  # The list grows, since a column that becomes text may be referred to in turn.
            self._files[table].types.pop(column, None)
            pending += [child for parent, child in pairs if parent == (table, column) and child not in pending]

    def _attach(self, name: str, view: str) -> SqlTable:
        """Make a view of a table as one Parquet file, under a plain name that DuckDB cannot take for a glob."""
        entry, file, _ = self._files[name]
        path = self.staging.path / f"{view}.parquet"
        hides_position = _POSITION in map(str.lower, file.schema.names)
        if entry.is_file() and entry.suffix == ".parquet" and os.name == "posix":
            path.symlink_to(entry.resolve())
        else:
            _convert_to_parquet(self._files[name], path)
        rows = f"read_parquet({quote_literal(str(path))}, hive_partitioning = false)"
        position = "row_number() OVER () - 1" if hides_position else _POSITION
        self._query(f"CREATE VIEW {SOURCE}.{view} AS SELECT *, {position} AS {ROW_NUMBER} FROM {rows}")
        columns = self._read_columns("main", view)[:-1]
        return SqlTable(name, (name,), columns, (), file.row_count, f"{SOURCE}.{view}", ROW_NUMBER)

    def stage(self, rows: RowsByTable) -> None:
        self._staged_folder.mkdir()
        self._positions = rows
        for table, positions in rows.items():
            entry, file, _ = self._files[table.name]
            target = self._staged_folder / entry.name
            if entry.is_dir():
                target.mkdir()
                target /= f"{_PART}{file.suffix}"
            write_rows(file, positions, Output(target))

    def read_staged(self, table: SqlTable) -> pa.Table:
        stored, rows = self._files[table.name], self._positions[table]
        return stored.typed(stored.file.take(rows)) if stored.file.untyped else stored.file.subset(rows)

    def check_output(self, output: Path | str, force: bool) -> None:
        path = local_output(output, "a folder")
        target = path.resolve()
        for read in (Path(name).resolve() for name in self.inputs):
            if target.is_relative_to(read) or read.is_relative_to(target):
                raise CoresetError(f"{path} overlaps the input {read}, which is never written to. Name another folder.")
        if path.exists() and not path.is_dir():
            raise CoresetError(f"{path} is a file. Name a folder to write.")
        check_parent_folder(path)
        present = sorted(file.relative_to(path) for file in _with_contents(path)[1:])
        names = {entry.name for entry in self._entries.values()}
        for file in present:
            if file.parts[0] not in names or not all(part.startswith(f"{_PART}.") for part in file.parts[1:]):
                raise CoresetError(f"{path} holds {file}, which is no part of a copy. Name an empty folder.")
        if present and not force:
            raise already_exists_error(path)

    def publish(self, output: Path | str) -> None:
        with atomic_folder(local_output(output, "a folder"), Path(self.location)) as draft:
            for entry in self._staged_folder.iterdir():
                (shutil.copytree if entry.is_dir() else shutil.copy)(entry, draft / entry.name)


def _convert_to_parquet(stored: _TableFile, path: Path) -> None:
    schema = pa.schema([(field.name, stored.types.get(field.name, field.type)) for field in stored.file.schema])
    with parquet.ParquetWriter(path, schema) as writer:
        for batch in stored.file.batches(stored.file.batch_size):
            writer.write_table(stored.typed(batch).cast(schema))
