"""Typed tables whose structs are flattened for matching: Parquet, Arrow files and Arrow's memory."""

import json
from abc import abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import accumulate
from typing import Any

import numpy as np
import pyarrow as pa

from coreset.arrays import IntArray
from coreset.errors import CoresetError
from coreset.io.files import InputFile
from coreset.io.interop import from_numpy, take_rows
from coreset.io.nested import flatten, leaf_fields, plain_schema, plain_table
from coreset.io.paths import split_suffix
from coreset.io.table import (
    MAX_NESTING,
    ColumnNames,
    Table,
    check_width,
    select_columns,
    skip_rows,
    take_from_chunks,
    unique_names,
)

_UNNAMED_INDEXES = ("__index_level_", "__null_dask_index__")


class Flattening:
    """From a stored schema to a flat one. The index that pandas stores is kept in outputs, but is no column."""

    def __init__(self, stored: pa.Schema, name: str) -> None:
        if any(_depth(kind) > MAX_NESTING for kind in stored.types if kind.num_fields):
            raise CoresetError(f"{name} is nested deeper than the limit of {MAX_NESTING} levels.")
        plain = plain_schema(stored)
        flat = [leaf for field in plain for leaf in leaf_fields(field)]
        check_width(name, len(flat))
        self.stored_schema, self.names = stored, unique_names(leaf.name for leaf in flat)
        named = (leaf.with_name(own) for own, leaf in zip(self.names, flat, strict=True))
        self.schema = pa.schema([field for field in named if not field.name.startswith(_UNNAMED_INDEXES)])
        self.is_flat, self.is_plain = self.schema.names == stored.names, plain.equals(stored)

    def roots(self, columns: ColumnNames) -> ColumnNames:
        """The stored columns to read for these flat ones."""
        return columns if self.is_flat and columns else None

    def apply(self, piece: pa.Table, columns: ColumnNames) -> pa.Table:
        if not self.is_plain:
            piece = plain_table(piece)
        if self.is_flat:
            return select_columns(piece, columns)
        return select_columns(
            flatten(piece).rename_columns(self.names), self.schema.names if columns is None else columns
        )


class NestedTable(Table):
    suffix = ".parquet"

    def describe(self, stored: pa.Schema) -> None:
        self.flattening = Flattening(stored, self.name)
        self.schema = self.flattening.schema

    @property
    def stored_schema(self) -> pa.Schema:
        return self.flattening.stored_schema

    @abstractmethod
    def stored_pieces(self, size: int, start: int, roots: ColumnNames) -> Iterator[pa.Table]:
        """Like `pieces`, as stored. It may give more columns than `roots`."""

    @abstractmethod
    def take_stored(self, rows: IntArray, roots: ColumnNames = None) -> Iterator[pa.Table]: ...

    def read_chunks(self, size: int, start: int, columns: ColumnNames) -> Iterator[pa.Table]:
        pieces = self.stored_pieces(size, start, self.flattening.roots(columns))
        return (self.flattening.apply(piece, columns) for piece in pieces)

    def take_chunks(self, rows: IntArray, columns: ColumnNames = None) -> Iterator[pa.Table]:
        return (
            self.flattening.apply(piece, columns) for piece in self.take_stored(rows, self.flattening.roots(columns))
        )


def _depth(kind: pa.DataType, above: int = 0) -> int:
    children = [kind.field(at).type for at in range(kind.num_fields)] if above <= MAX_NESTING else []
    return max((_depth(child, above + 1) for child in children), default=above)


class ArrowTable(NestedTable):
    """An Arrow table in memory."""

    name = "the table"
    format = "Arrow table"

    def __init__(self, data: pa.Table) -> None:
        self.data, self.row_count = data, len(data)
        self.row_bytes = max(1, data.get_total_buffer_size() // max(1, len(data)))
        self.describe(data.schema)

    def stored_pieces(self, size: int, start: int, roots: ColumnNames) -> Iterator[pa.Table]:
        yield self.data.slice(start) if start else self.data

    def take_stored(self, rows: IntArray, roots: ColumnNames = None) -> Iterator[pa.Table]:
        data = select_columns(self.data, roots)
        return (take_rows(data, rows[at : at + self.batch_size]) for at in range(0, len(rows), self.batch_size))


class GroupedFile(NestedTable):
    """A file of row groups, each of which can be read alone."""

    def __init__(self, source: InputFile) -> None:
        self.source, self.name, self.paths = source, source.name, source.paths
        with source.reading_errors():
            schema, sizes, byte_count = self.survey()
        self.bounds = [0, *accumulate(sizes)]
        self.row_count = self.bounds[-1]
        self.counter = find_range_index(schema, self.row_count)
        self.describe(self.counter.added_to(schema) if self.counter else schema)
        self.row_bytes = max(byte_count // max(1, self.row_count), 8 * len(self.schema))

    @abstractmethod
    def survey(self) -> tuple[pa.Schema, list[int], int]:
        """The schema, each group's rows, and the size in memory."""

    @abstractmethod
    def read_groups(self, groups: list[int], size: int, roots: ColumnNames) -> Iterator[pa.RecordBatch]: ...

    def open(self) -> pa.NativeFile:
        self.source.check_unchanged()
        if self.source.compression or not self.source.paths:
            return pa.BufferReader(b"".join(self.source.blocks()))
        return pa.OSFile(str(self.source.path))

    def _read(self, groups: list[int], size: int, roots: ColumnNames) -> Iterator[pa.Table]:
        spans, start, stop = ((self.bounds[group], self.bounds[group + 1]) for group in groups), 0, 0
        with self.source.reading_errors():
            for batch in filter(len, self.read_groups(groups, size, None if self.counter else roots)):
                self.source.check_unchanged()
                piece = pa.Table.from_batches([batch])
                piece.validate(full=True)
                while start == stop:
                    start, stop = next(spans)
                if self.counter:
                    piece = piece.append_column(self.counter.name, self.counter.values(start, len(piece)))
                start += len(piece)
                yield piece.replace_schema_metadata(self.stored_schema.metadata)

    def stored_pieces(self, size: int, start: int, roots: ColumnNames) -> Iterator[pa.Table]:
        first = int(np.searchsorted(self.bounds, start, "right")) - 1
        groups = list(range(first, len(self.bounds) - 1))
        return skip_rows(self._read(groups, min(size, self.batch_size), roots), start - self.bounds[first])

    def take_stored(self, rows: IntArray, roots: ColumnNames = None) -> Iterator[pa.Table]:
        groups = np.flatnonzero(np.diff(np.searchsorted(rows, self.bounds))).tolist()
        spans = ((self.bounds[group], self.bounds[group + 1]) for group in groups)
        return take_from_chunks(self._read(groups, self.batch_size, roots), rows, spans)

    def fingerprint_parts(self) -> Iterator[Any]:
        return self.source.raw_blocks()


class ParquetTable(GroupedFile):
    format = "Parquet"

    def survey(self) -> tuple[pa.Schema, list[int], int]:
        with self.open() as file:
            self.int96_unit = _int96_unit(file)
            reader = _parquet_reader(file, self.int96_unit)
            groups = [reader.metadata.row_group(at) for at in range(reader.num_row_groups)]
            stored = sum(group.total_byte_size for group in groups)
            first = next(reader.iter_batches(64, use_threads=False), None)  # dictionaries hide the size of long strings
            sampled = first.nbytes // len(first) * reader.metadata.num_rows if first else 0
            return reader.schema_arrow, [group.num_rows for group in groups], max(stored, sampled)

    def read_groups(self, groups: list[int], size: int, roots: ColumnNames) -> Iterator[pa.RecordBatch]:
        with self.open() as file:
            reader = _parquet_reader(file, self.int96_unit)
            for group in groups:
                yield from reader.iter_batches(size, [group], roots)


def _parquet_reader(file: pa.NativeFile, int96_unit: str) -> Any:
    from pyarrow import parquet

    # Without a buffer size, a column's whole chunk is read at once, however large its row group is.
    return parquet.ParquetFile(file, buffer_size=64 << 10, pre_buffer=False, coerce_int96_timestamp_unit=int96_unit)


def _int96_unit(file: pa.NativeFile) -> str:
    """Spark's and Hive's times are read as microseconds unless they need nanoseconds, which reach only to 2262."""
    coarse = _parquet_reader(file, "us")
    columns = [column.path for column in coarse.schema if column.physical_type == "INT96"]
    if not columns:
        return "us"
    fine = _parquet_reader(file, "ns")
    pairs = zip(coarse.iter_batches(columns=columns), fine.iter_batches(columns=columns), strict=True)
    try:
        is_exact = [rounded.cast(exact.schema).equals(exact) for rounded, exact in pairs]
    except pa.ArrowInvalid:  # a time that nanoseconds cannot reach
        return "us"
    return "us" if all(is_exact) else "ns"


class FeatherTable(GroupedFile):
    """Arrow's file format, or its stream format, in which Hugging Face saves data sets."""

    format = "Arrow"

    def survey(self) -> tuple[pa.Schema, list[int], int]:
        extension = split_suffix(self.source.inner_name)[1]
        self.suffix = extension if extension.lower() in (".feather", ".ipc") else ".arrow"
        with self.open() as file:
            self.is_stream = file.read(6) != b"ARROW1"
            file.seek(0)
            reader = pa.ipc.open_stream(file) if self.is_stream else pa.ipc.open_file(file)
            batches = reader if self.is_stream else map(reader.get_batch, range(reader.num_record_batches))
            sizes = [(len(batch), batch.get_total_buffer_size()) for batch in batches]
            return reader.schema, [rows for rows, _ in sizes], sum(size for _, size in sizes)

    def read_groups(self, groups: list[int], size: int, roots: ColumnNames) -> Iterator[pa.RecordBatch]:
        with self.open() as file:
            if self.is_stream:
                wanted = set(groups)
                yield from (batch for at, batch in enumerate(pa.ipc.open_stream(file)) if at in wanted)
            else:
                yield from map(pa.ipc.open_file(file).get_batch, groups)


"""A pandas index that counts in steps, of which a file keeps only the name, the start and the step."""


@dataclass(frozen=True)
class RangeIndex:
    name: str
    labels: range

    def values(self, start: int, count: int) -> pa.Array:
        labels = self.labels[start : start + count]
        return from_numpy(np.arange(labels.start, labels.stop, labels.step, dtype=np.int64))

    def added_to(self, schema: pa.Schema) -> pa.Schema:
        """The schema as pandas writes it for an index that is stored as a column."""
        about = schema.pandas_metadata
        column = {"name": self.name, "field_name": self.name, "pandas_type": "int64", "numpy_type": "int64"}
        about |= {"index_columns": [self.name], "columns": [*about["columns"], column | {"metadata": None}]}
        metadata = schema.metadata | {b"pandas": json.dumps(about)}
        return schema.append(pa.field(self.name, pa.int64())).with_metadata(metadata)


def find_range_index(schema: pa.Schema, row_count: int) -> RangeIndex | None:
    """One that has a name, and so is data. Like pandas, this distrusts a range that is not as long as the table."""
    try:
        [index] = schema.pandas_metadata["index_columns"]
        name, labels = index["name"], range(index["start"], index["stop"], index["step"])
    except (ValueError, TypeError, LookupError):  # no metadata, or another kind of index
        return None
    is_data = isinstance(name, str) and name not in schema.names
    return RangeIndex(name, labels) if is_data and len(labels) == row_count else None
