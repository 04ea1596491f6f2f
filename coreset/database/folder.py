"""A folder of Parquet or CSV files as a source. Each file is a table, and so is each subfolder.

DuckDB runs the queries on Parquet files, into which our own readers convert any other table. A row's id is then its
position, and the copy is written from the source's files, so that every cell stays as it was written.
"""

import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import parquet

from coreset.database.duckdb import SOURCE, DuckdbEngine
from coreset.database.engine import ROW_NUMBER, RowsByTable, local_output
from coreset.database.schema import DatabaseSchema, SqlTable, quote_literal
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


class FolderDatabase(DuckdbEngine):
    @property
    def _staged_folder(self) -> Path:
        return self.staging.path / "copy"

    def _list_entries(self) -> tuple[dict[str, Path], list[Path]]:
        """Return the file or the subfolder of each table, and the other entries."""
        tables: dict[str, Path] = {}
        others = []
        for entry in sorted(Path(self.location).iterdir()):
            files = entry.rglob("*") if entry.is_dir() else [entry]
            name = entry.name if entry.is_dir() else split_suffix(entry.name)[0]
            if entry.name.startswith("."):
                continue
            if not any(extension_of(file) in _EXTENSIONS for file in files):
                others.append(entry)
            elif tables.setdefault(name, entry) != entry:
                raise CoresetError(f"{tables[name]} and {entry} would both be the table {name}. Move one of them away.")
        return tables, others

    @contextmanager
    def snapshot(self) -> Iterator[DatabaseSchema]:
        entries, others = self._list_entries()
        notes = [f"Skipped {abbreviate_list([entry.name for entry in others])}."] if others else []
        self._files: dict[SqlTable, tuple[Path, Table]] = {}
        with self._connect():
            self._query(f"ATTACH ':memory:' AS {SOURCE}")
            for number, (name, entry) in enumerate(entries.items()):
                report_progress("Reading files", number, len(entries))
                file = open_paths([entry], ReadOptions(header=True))
                file.inputs = file.paths  # The copy is then no more widely readable than they are.
                notes += [f"{entry.name}: {note}" for note in file.notes]
                self._files[self._attach(name, entry, file)] = entry, file
            yield DatabaseSchema(self.name, list(self._files), [], notes=notes)
        for parquet_file in self.staging.path.glob("*.parquet"):
            parquet_file.unlink()

    def _attach(self, name: str, entry: Path, file: Table) -> SqlTable:
        """Make a view of a table as one Parquet file, under a plain name that DuckDB cannot take for a glob."""
        view = f"table_{len(self._files)}"
        path = self.staging.path / f"{view}.parquet"
        if entry.is_file() and entry.suffix == ".parquet" and os.name == "posix":
            path.symlink_to(entry.resolve())
        else:
            _convert_to_parquet(file, path)
        rows = f"read_parquet({quote_literal(str(path))}, hive_partitioning = false)"
        self._query(f"CREATE VIEW {SOURCE}.{view} AS SELECT *, file_row_number AS {ROW_NUMBER} FROM {rows}")
        columns = self._read_columns("main", view)[:-1]
        return SqlTable(name, (name,), columns, (), file.row_count, f"{SOURCE}.{view}", ROW_NUMBER)

    def stage(self, rows: RowsByTable) -> None:
        self._staged_folder.mkdir()
        self._positions = rows
        for table, (entry, file) in self._files.items():
            target = self._staged_folder / entry.name
            if entry.is_dir():
                target.mkdir()
                target /= f"part-0{file.suffix}"
            write_rows(file, self._positions[table], Output(target))

    def read_staged(self, table: SqlTable) -> pa.Table:
        _, file = self._files[table]
        return file.subset(self._positions[table])

    def check_output(self, output: Path | str, force: bool) -> None:
        path, source = local_output(output, "a folder"), Path(self.location).resolve()
        if path.resolve().is_relative_to(source) or source.is_relative_to(path.resolve()):
            raise CoresetError(f"{path} overlaps the source, which is never written to. Name another folder.")
        if path.exists() and not path.is_dir():
            raise CoresetError(f"{path} is a file. Name a folder to write.")
        check_parent_folder(path)
        present = sorted(entry.name for entry in path.iterdir()) if path.exists() else []
        entries, _ = self._list_entries()
        if foreign := [name for name in present if name not in {entry.name for entry in entries.values()}]:
            raise CoresetError(f"{path} holds {foreign[0]}, which is no table of the source. Name an empty folder.")
        if present and not force:
            raise already_exists_error(path)

    def publish(self, output: Path | str) -> None:
        with atomic_folder(local_output(output, "a folder"), Path(self.location)) as draft:
            for entry in self._staged_folder.iterdir():
                (shutil.copytree if entry.is_dir() else shutil.copy)(entry, draft / entry.name)


def _convert_to_parquet(file: Table, path: Path) -> None:
    """The columns of a text file become numbers wherever that changes no value."""
    types = infer_lossless_types(file.batches(file.batch_size), file.decimal) if file.untyped else {}
    schema = pa.schema([(field.name, types.get(field.name, field.type)) for field in file.schema])
    with parquet.ParquetWriter(path, schema) as writer:
        for batch in file.batches(file.batch_size):
            if file.untyped:
                cells = [pc.if_else(pc.is_in(cell, from_strings(_NULL_MARKERS)), None, cell) for cell in batch.columns]
                batch = cast_columns(pa.table(cells, schema.names), types, file.decimal)
            writer.write_table(batch.cast(schema))
