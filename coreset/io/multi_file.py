"""Several files with the same columns, read as one table. Folders named key=value add columns, as in Hive."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from itertools import accumulate, pairwise
from os.path import normpath
from pathlib import Path
from typing import IO
from urllib.parse import unquote

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from coreset.arrays import IntArray, rows_in_range
from coreset.errors import CoresetError, first_line
from coreset.io.interop import cast_table, from_numpy, from_strings
from coreset.io.lossless_types import cast_columns, infer_lossless_types
from coreset.io.table import BytesLike, ColumnNames, ExtraColumns, Table
from coreset.io.text_files import IndexedTable

_HIVE_NULL = "__HIVE_DEFAULT_PARTITION__"  # Hive names the folder of missing values like this.


class MultiFileTable(Table):
    """The rows of several tables, each from one file, one after another."""

    def __init__(self, name: str, files: Sequence[Table], root: Path) -> None:
        """Only the folders below `root` can give partition columns."""
        first = files[0]
        self._files = files
        self._file_schema = _common_schema(files)
        self._partitions = _partition_values(files, root, self._file_schema.names)
        self._file_bounds = [0, *accumulate(file.row_count for file in files)]

        self.name = name
        self.format = f"{len(files):,} files, {first.format}"
        self.schema = pa.schema([*self._file_schema, *self._partitions.schema])
        self.row_count = self._file_bounds[-1]
        self.buffer_bytes = max(file.buffer_bytes for file in files)
        self.row_bytes = max(file.row_bytes for file in files)
        self.paths = [path for file in files for path in file.paths]
        self.notes = _merge_notes(files)
        self.decimal = _unanimous(file.decimal for file in files)
        self.dates = _unanimous(file.dates for file in files)
        self.read_options = [option for file in files for option in file.read_options]
        self.untyped = first.untyped
        self.spooled = first.spooled
        self.from_database = first.from_database
        self.suffix = ".csv" if self.untyped and not self.can_copy() else first.suffix

    def _conform(self, chunk: pa.Table, file_index: int, schema: pa.Schema) -> pa.Table:
        """Add the partition columns to a chunk of one file, and give it the column order and types of the schema."""
        for field, values in zip(self._partitions.schema, self._partitions.columns, strict=True):
            chunk = chunk.append_column(field, values.take(from_numpy(np.full(len(chunk), file_index))))
        return cast_table(chunk.select(schema.names), schema, self._files[file_index].name)

    def _project(self, columns: ColumnNames) -> tuple[list[str], pa.Schema]:
        """Return the columns to read from each file, of which there is at least one, and the schema of the result."""
        schema = self.schema if columns is None else pa.schema(map(self.schema.field, columns))
        file_columns = [name for name in schema.names if name not in self._partitions.column_names]
        return file_columns or self._file_schema.names[:1], schema

    def _rows_by_file(self, rows: IntArray) -> Iterator[tuple[int, IntArray]]:
        """Yield the index of each file that holds some of these rows, and their numbers within that file."""
        for file_index, (start, stop) in enumerate(pairwise(self._file_bounds)):
            rows_in_file = rows_in_range(rows, start, stop)
            if len(rows_in_file):
                yield file_index, rows_in_file

    def read_chunks(self, size: int, start: int, columns: ColumnNames) -> Iterator[pa.Table]:
        file_columns, schema = self._project(columns)
        for file_index, file in enumerate(self._files):
            start_in_file = max(0, start - self._file_bounds[file_index])
            for chunk in file.batches(size, start_in_file, file_columns):
                yield self._conform(chunk, file_index, schema)

    def take_chunks(self, rows: IntArray, columns: ColumnNames = None) -> Iterator[pa.Table]:
        file_columns, schema = self._project(columns)
        for file_index, rows_in_file in self._rows_by_file(rows):
            for chunk in self._files[file_index].take_chunks(rows_in_file, file_columns):
                yield self._conform(chunk, file_index, schema)

    @property
    def stored_schema(self) -> pa.Schema:
        common = pa.unify_schemas([file.stored_schema for file in self._files], promote_options="permissive")
        return pa.schema([*common, *self._partitions.schema], common.metadata)

    def take_stored(self, rows: IntArray) -> Iterator[pa.Table]:
        schema = self.stored_schema
        for file_index, rows_in_file in self._rows_by_file(rows):
            for chunk in self._files[file_index].take_stored(rows_in_file):
                yield self._conform(chunk, file_index, schema)

    def fingerprint_parts(self) -> Iterator[BytesLike]:
        yield repr(self._partitions.to_pydict()).encode()
        for file in self._files:
            yield file.fingerprint().encode()

    def can_copy(self) -> bool:
        """Lines can be copied into one output only if all the files are text of one format, with no columns to add."""
        line_formats = {file.line_format if isinstance(file, IndexedTable) else None for file in self._files}
        return len(line_formats) == 1 and None not in line_formats and not self._partitions.num_columns

    def copy_to(self, rows: IntArray, file: IO[bytes], drop: Sequence[str], extra: ExtraColumns) -> None:
        text_tables = [table for table in self._files if isinstance(table, IndexedTable)]
        first = text_tables[0]
        first.copy_to(rows[:0], file, drop, extra)  # This writes only the header.
        offset = 0
        for file_index, rows_in_file in self._rows_by_file(rows):
            file_extra = {name: values[offset : offset + len(rows_in_file)] for name, values in extra.items()}
            text_tables[file_index].copy_rows(rows_in_file, file, drop, file_extra, first.newline)
            offset += len(rows_in_file)


def _common_schema(files: Sequence[Table]) -> pa.Schema:
    """Return the schema whose types fit every file. Files with different columns are refused."""
    first = files[0]
    schema = first.schema
    for file in files[1:]:
        if differing := set(first.schema.names) ^ set(file.schema.names):
            column = min(differing)
            having, lacking = (first, file) if column in first.schema.names else (file, first)
            raise CoresetError(
                f'{having.name} has a column "{column}" and {lacking.name} does not. '
                "They are read as one dataset, so give only files with the same columns."
            )
        try:
            schema = pa.unify_schemas([schema, file.schema], promote_options="permissive")
        except pa.ArrowException as error:
            problem = f"The columns of {first.name} and {file.name} differ in type"
            raise CoresetError(f"{problem}: {first_line(error)}. Save both with the same types.") from error
    return schema


def _partition_values(files: Sequence[Table], root: Path, file_columns: list[str]) -> pa.Table:
    """Return the partition columns, with one row for each file. A key that the files have as a column is ignored."""
    values_by_file = [_parse_partition_folders(file, root) for file in files]
    all_keys = dict.fromkeys(key for values in values_by_file for key in values)
    columns = {}
    for key in all_keys:
        if key not in file_columns:
            strings = from_strings([unquote(values.get(key, _HIVE_NULL)) for values in values_by_file])
            is_null = pc.match_substring(strings, _HIVE_NULL)
            columns[key] = pc.if_else(is_null, pa.nulls(len(strings), pa.string()), strings)
    partitions = pa.table(columns)
    if files[0].untyped or not columns:
        return partitions
    return cast_columns(partitions, infer_lossless_types([partitions], "."), ".")


def _parse_partition_folders(file: Table, root: Path) -> dict[str, str]:
    """Return the keys and values in the names of the folders between the root and this file."""
    if not file.paths:
        return {}
    folder_names = Path(normpath(file.paths[0])).relative_to(root).parts[:-1]
    return dict(name.split("=", 1) for name in folder_names if "=" in name[1:])


def _unanimous(settings: Iterable[str | None]) -> str | None:
    """Return the setting on which all files that have one agree, or else None."""
    distinct = set(settings) - {None}
    return distinct.pop() if len(distinct) == 1 else None


def _merge_notes(files: Sequence[Table]) -> list[str]:
    """Return each distinct note once, with the name of the first file that it is about."""
    names_by_note = defaultdict(list)
    for file in files:
        for note in file.notes:
            names_by_note[note].append(file.name)
    merged = []
    for note, (first_name, *other_names) in names_by_note.items():
        others = f" and {len(other_names):,} more" if other_names else ""
        merged.append(f"{first_name}{others}: {note}")
    return merged
