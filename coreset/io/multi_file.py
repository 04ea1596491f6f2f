"""Several files with the same columns, read as one table."""

from collections.abc import Iterator, Sequence
from itertools import accumulate
from os.path import normpath
from pathlib import Path
from typing import IO, Any
from urllib.parse import unquote

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from coreset.arrays import IntArray, rows_in_range
from coreset.errors import CoresetError
from coreset.io.interop import cast_table, from_numpy, from_strings
from coreset.io.lossless_types import cast_columns, infer_lossless_types
from coreset.io.table import ColumnNames, ExtraColumns, Table
from coreset.io.text_files import IndexedTable

_NO_VALUE = "__HIVE_DEFAULT_PARTITION__"


class SeveralFiles(Table):
    def __init__(self, name: str, parts: Sequence[Table], root: Path) -> None:
        """Folders below `root` that are named key=value add a column."""
        first = parts[0]
        self.name, self.parts, self.paths = name, parts, [path for part in parts for path in part.paths]
        self.format, self.untyped = f"{len(parts):,} files, {first.format}", first.untyped
        self.own_schema = _common_schema(parts)
        self.partitions = _partitions(parts, root, self.own_schema.names)
        self.schema = pa.schema([*self.own_schema, *self.partitions.schema])
        self.bounds = [0, *accumulate(part.row_count for part in parts)]
        self.row_count, self.row_bytes = self.bounds[-1], max(part.row_bytes for part in parts)
        self.spooled, self.from_database = first.spooled, first.from_database
        self.notes = _gather_notes(parts)
        self.decimal, self.dates = (_agreed(parts, setting) for setting in ("decimal", "dates"))
        self.suffix = ".csv" if self.untyped and not self.can_copy() else first.suffix

    def _complete(self, piece: pa.Table, index: int, schema: pa.Schema) -> pa.Table:
        """A piece of one file with the values of its folders, and the order and types that all the files share."""
        for field, values in zip(self.partitions.schema, self.partitions.columns, strict=True):
            piece = piece.append_column(field, values.take(from_numpy(np.full(len(piece), index))))
        piece = piece.select(schema.names)
        return cast_table(piece, schema, self.parts[index].name)

    def _plan(self, columns: ColumnNames) -> tuple[list[str], pa.Schema]:
        """What to read from each file, and what to make of it."""
        schema = self.schema if columns is None else pa.schema(map(self.schema.field, columns))
        own = [name for name in schema.names if name not in self.partitions.column_names]
        return own or self.own_schema.names[:1], schema

    def read_chunks(self, size: int, start: int, columns: ColumnNames) -> Iterator[pa.Table]:
        own, schema = self._plan(columns)
        for index, part in enumerate(self.parts):
            for piece in part.batches(size, max(0, start - self.bounds[index]), own):
                yield self._complete(piece, index, schema)

    def _holding(self, rows: IntArray) -> Iterator[tuple[int, IntArray]]:
        found = ((index, rows_in_range(rows, *self.bounds[index : index + 2])) for index in range(len(self.parts)))
        return ((index, local) for index, local in found if len(local))

    def take_chunks(self, rows: IntArray, columns: ColumnNames = None) -> Iterator[pa.Table]:
        own, schema = self._plan(columns)
        for index, local in self._holding(rows):
            yield from (self._complete(piece, index, schema) for piece in self.parts[index].take_chunks(local, own))

    @property
    def stored_schema(self) -> pa.Schema:
        common = pa.unify_schemas([part.stored_schema for part in self.parts], promote_options="permissive")
        return pa.schema([*common, *self.partitions.schema], common.metadata)

    def take_stored(self, rows: IntArray) -> Iterator[pa.Table]:
        schema = self.stored_schema
        for index, local in self._holding(rows):
            yield from (self._complete(piece, index, schema) for piece in self.parts[index].take_stored(local))

    def fingerprint_parts(self) -> Iterator[Any]:
        yield repr(self.partitions.to_pydict()).encode()
        yield from (part.fingerprint().encode() for part in self.parts)

    def can_copy(self) -> bool:
        """Only lines that are spelt alike can share a file."""
        spellings = {part.line_format if isinstance(part, IndexedTable) else None for part in self.parts}
        return len(spellings) == 1 and None not in spellings and not self.partitions.num_columns

    def copy_to(self, rows: IntArray, file: IO[bytes], drop: Sequence[str], extra: ExtraColumns) -> None:
        parts = [part for part in self.parts if isinstance(part, IndexedTable)]
        parts[0].copy_to(rows[:0], file, drop, extra)
        done = 0
        for index, local in self._holding(rows):
            own = {name: values[done : done + len(local)] for name, values in extra.items()}
            parts[index].copy_rows(local, file, drop, own, end=parts[0].newline)
            done += len(local)


def _common_schema(parts: Sequence[Table]) -> pa.Schema:
    first, schema = parts[0], parts[0].schema
    for part in parts[1:]:
        if differing := sorted(set(first.schema.names) ^ set(part.schema.names)):
            has, lacks = (first, part) if differing[0] in first.schema.names else (part, first)
            fault = f'{has.name} has a column "{differing[0]}" and {lacks.name} does not'
            raise CoresetError(f"{fault}. Name only files with the same columns.")
        try:
            schema = pa.unify_schemas([schema, part.schema], promote_options="permissive")
        except pa.ArrowException as error:
            raise CoresetError(f"The columns of {first.name} and {part.name} differ in type. {error}.") from error
    return schema


def _partitions(parts: Sequence[Table], root: Path, taken: list[str]) -> pa.Table:
    """A row for each file, of the values that its folders' names give."""
    folders = [Path(normpath(part.paths[0])).relative_to(root).parts[:-1] if part.paths else () for part in parts]
    pairs = [dict(name.split("=", 1) for name in names if "=" in name[1:]) for names in folders]
    keys = [key for key in dict.fromkeys(key for own in pairs for key in own) if key not in taken]
    words = {key: from_strings([unquote(own.get(key, _NO_VALUE)) for own in pairs]) for key in keys}
    table = pa.table({key: _null_where_absent(values) for key, values in words.items()})
    return table if parts[0].untyped or not keys else cast_columns(table, infer_lossless_types([table], "."), ".")


def _null_where_absent(values: pa.Array) -> pa.Array:
    return pc.if_else(pc.match_substring(values, _NO_VALUE), pa.nulls(len(values), pa.string()), values)


def _agreed(parts: Sequence[Table], setting: str) -> str | None:
    values = {getattr(part, setting) for part in parts} - {None}
    return values.pop() if len(values) == 1 else None


def _gather_notes(parts: Sequence[Table]) -> list[str]:
    """Each note once, with the first file that it is about."""
    about: dict[str, list[str]] = {}
    for part in parts:
        for note in part.notes:
            about.setdefault(note, []).append(part.name)
    return [
        f"{names[0]}{f' and {len(names) - 1:,} more' if names[1:] else ''}: {note}" for note, names in about.items()
    ]
