"""Tables that are stored with Arrow's types: Arrow tables in memory, Arrow IPC (Feather) files and Parquet files."""

import json
from abc import abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import accumulate
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
import pyarrow as pa

from coreset.arrays import IntArray
from coreset.errors import CoresetError
from coreset.io.files import InputFile
from coreset.io.interop import from_numpy, take_rows
from coreset.io.nested import flatten, leaf_fields, simplify_schema, simplify_table
from coreset.io.paths import split_suffix
from coreset.io.table import (
    MAX_NESTING,
    BytesLike,
    ColumnNames,
    Table,
    check_width,
    select_columns,
    skip_rows,
    take_from_chunks,
    unique_names,
)
from coreset.runtime.compute import check_memory, current_limits

if TYPE_CHECKING:
    from pyarrow.parquet import ParquetFile

# pandas and Dask store an index that has no name in columns whose names start like this.
_UNNAMED_INDEX_PREFIXES = ("__index_level_", "__null_dask_index__")


class Flattening:
    """The conversion from a stored schema to the flat `schema` that a table shows.

    An unnamed index that pandas stored is hidden from the flat schema, but stays in outputs.
    """

    def __init__(self, stored_schema: pa.Schema, table_name: str) -> None:
        if any(_nesting_depth(data_type) > MAX_NESTING for data_type in stored_schema.types if data_type.num_fields):
            raise CoresetError(f"{table_name} is nested deeper than the limit of {MAX_NESTING} levels.")
        simple_schema = simplify_schema(stored_schema)
        leaves = [leaf for field in simple_schema for leaf in leaf_fields(field)]
        check_width(table_name, len(leaves))
        self._leaf_names = unique_names(leaf.name for leaf in leaves)
        fields = [leaf.with_name(name) for name, leaf in zip(self._leaf_names, leaves, strict=True)]

        self.stored_schema = stored_schema
        self.schema = pa.schema([field for field in fields if not field.name.startswith(_UNNAMED_INDEX_PREFIXES)])
        self._has_same_names = self.schema.names == stored_schema.names
        self._has_simple_types = simple_schema.equals(stored_schema)

    def stored_columns(self, columns: ColumnNames) -> ColumnNames:
        """Return the stored columns that must be read to get these flat ones."""
        return columns if self._has_same_names and columns else None

    def apply(self, chunk: pa.Table, columns: ColumnNames) -> pa.Table:
        """Convert stored rows to these flat columns."""
        if not self._has_simple_types:
            chunk = simplify_table(chunk)
        if self._has_same_names:
            return select_columns(chunk, columns)
        flat = flatten(chunk).rename_columns(self._leaf_names)
        return select_columns(flat, self.schema.names if columns is None else columns)


def _nesting_depth(data_type: pa.DataType, depth: int = 0) -> int:
    """Count a type's levels of nesting, but stop just past the limit, so that the recursion is bounded."""
    if depth > MAX_NESTING:
        return depth
    children = [data_type.field(index).type for index in range(data_type.num_fields)]
    return max((_nesting_depth(child, depth + 1) for child in children), default=depth)


class NestedTable(Table):
    """A table whose stored rows may be nested. A subclass provides the stored rows, and this class flattens them."""

    suffix = ".parquet"

    def _set_schema(self, stored_schema: pa.Schema) -> None:
        self.flattening = Flattening(stored_schema, self.name)
        self.schema = self.flattening.schema

    @property
    def stored_schema(self) -> pa.Schema:
        return self.flattening.stored_schema

    @abstractmethod
    def read_stored(self, size: int, start: int, stored_columns: ColumnNames) -> Iterator[pa.Table]:
        """Like `read_chunks`, but yield the rows as they are stored. They may have more columns than were asked for."""

    @abstractmethod
    def take_stored(self, rows: IntArray, stored_columns: ColumnNames = None) -> Iterator[pa.Table]:
        """Like `take_chunks`, but yield the rows as they are stored. They may have more columns than were asked for."""

    def read_chunks(self, size: int, start: int, columns: ColumnNames) -> Iterator[pa.Table]:
        chunks = self.read_stored(size, start, self.flattening.stored_columns(columns))
        return (self.flattening.apply(chunk, columns) for chunk in chunks)

    def take_chunks(self, rows: IntArray, columns: ColumnNames = None) -> Iterator[pa.Table]:
        chunks = self.take_stored(rows, self.flattening.stored_columns(columns))
        return (self.flattening.apply(chunk, columns) for chunk in chunks)


class ArrowTable(NestedTable):
    """An Arrow table in memory."""

    name = "the table"
    format = "Arrow table"

    def __init__(self, data: pa.Table, name: str = "") -> None:
        self.name = name or self.name
        self.data = data
        self.row_count = len(data)
        self.row_bytes = max(1, data.get_total_buffer_size() // max(1, len(data)))
        self._set_schema(data.schema)

    def read_stored(self, size: int, start: int, stored_columns: ColumnNames) -> Iterator[pa.Table]:
        yield self.data.slice(start) if start else self.data

    def take_stored(self, rows: IntArray, stored_columns: ColumnNames = None) -> Iterator[pa.Table]:
        data = select_columns(self.data, stored_columns)
        for start in range(0, len(rows), self.batch_size):
            yield take_rows(data, rows[start : start + self.batch_size])


@dataclass(frozen=True)
class StoredRangeIndex:
    """A named `pandas.RangeIndex`. A file stores only its range, so we generate its values as a column."""

    name: str
    labels: range

    def values(self, start: int, count: int) -> pa.Array:
        """Return the labels of `count` rows from `start` on."""
        labels = self.labels[start : start + count]
        return from_numpy(np.arange(labels.start, labels.stop, labels.step, dtype=np.int64))

    def append_to(self, schema: pa.Schema) -> pa.Schema:
        """Return the schema that pandas would have written, had it stored this index as a column."""
        column = {
            "name": self.name,
            "field_name": self.name,
            "pandas_type": "int64",
            "numpy_type": "int64",
            "metadata": None,
        }
        pandas_metadata = schema.pandas_metadata
        pandas_metadata["index_columns"] = [self.name]
        pandas_metadata["columns"] = [*pandas_metadata["columns"], column]
        metadata = schema.metadata | {b"pandas": json.dumps(pandas_metadata)}
        return schema.append(pa.field(self.name, pa.int64())).with_metadata(metadata)


def _find_range_index(schema: pa.Schema, row_count: int) -> StoredRangeIndex | None:
    """Return the file's range index if it has a name, which makes it data.

    Like pandas, this ignores a range whose length is not that of the table.
    """
    try:
        [index] = schema.pandas_metadata["index_columns"]
        name = index["name"]
        labels = range(index["start"], index["stop"], index["step"])
    except (ValueError, TypeError, LookupError):  # There is no pandas metadata, or the index is of another type.
        return None
    is_data = isinstance(name, str) and name not in schema.names
    return StoredRangeIndex(name, labels) if is_data and len(labels) == row_count else None


class RowGroupMetadata(NamedTuple):
    """What must be known about a file of row groups before its rows are read."""

    schema: pa.Schema
    group_sizes: list[int]  # This gives the number of rows in each group.
    total_bytes: int  # All the rows would take about this much memory.


class RowGroupFile(NestedTable):
    """A file of row groups, each of which can be read without the others."""

    def __init__(self, source: InputFile) -> None:
        self.source = source
        self.name = source.name
        self.paths = source.paths
        with source.reading_errors():
            schema, group_sizes, total_bytes = self._read_metadata()
        self._group_bounds = [0, *accumulate(group_sizes)]
        self.row_count = self._group_bounds[-1]
        self._range_index = _find_range_index(schema, self.row_count)
        self._set_schema(self._range_index.append_to(schema) if self._range_index else schema)
        self.row_bytes = max(total_bytes // max(1, self.row_count), 8 * len(self.schema))

    @abstractmethod
    def _read_metadata(self) -> RowGroupMetadata:
        """Describe the file. This is called once, when it is opened."""

    @abstractmethod
    def _read_batches(self, groups: list[int], size: int, stored_columns: ColumnNames) -> Iterator[pa.RecordBatch]:
        """Yield the rows of these groups, ideally `size` at a time. No batch may span two groups."""

    def _open(self) -> pa.NativeFile:
        """Open the file for random access. A compressed or piped file is copied to a temporary one for that."""
        self.source.check_unchanged()
        with self.source.on_disk() as path:
            return pa.OSFile(str(path))

    def _row_ranges(self, groups: list[int]) -> Iterator[tuple[int, int]]:
        return ((self._group_bounds[group], self._group_bounds[group + 1]) for group in groups)

    def _read_groups(self, groups: list[int], size: int, stored_columns: ColumnNames) -> Iterator[pa.Table]:
        """Yield the validated rows of these groups, with the values of any range index."""
        range_index = self._range_index
        row_ranges = self._row_ranges(groups)
        start = stop = 0
        with self.source.reading_errors():
            batches = self._read_batches(groups, size, None if range_index else stored_columns)
            for batch in filter(len, batches):
                self.source.check_unchanged()
                chunk = pa.Table.from_batches([batch])
                chunk.validate(full=True)
                while start == stop:
                    start, stop = next(row_ranges)
                if range_index:
                    chunk = chunk.append_column(range_index.name, range_index.values(start, len(chunk)))
                start += len(chunk)
                yield chunk.replace_schema_metadata(self.stored_schema.metadata)

    def read_stored(self, size: int, start: int, stored_columns: ColumnNames) -> Iterator[pa.Table]:
        first_group = int(np.searchsorted(self._group_bounds, start, "right")) - 1
        groups = list(range(first_group, len(self._group_bounds) - 1))
        chunks = self._read_groups(groups, min(size, self.batch_size), stored_columns)
        return skip_rows(chunks, start - self._group_bounds[first_group])

    def take_stored(self, rows: IntArray, stored_columns: ColumnNames = None) -> Iterator[pa.Table]:
        rows_per_group = np.diff(np.searchsorted(rows, self._group_bounds))
        groups = np.flatnonzero(rows_per_group).tolist()
        chunks = self._read_groups(groups, self.batch_size, stored_columns)
        return take_from_chunks(chunks, rows, self._row_ranges(groups))

    def fingerprint_parts(self) -> Iterator[BytesLike]:
        return self.source.raw_blocks()


class ParquetTable(RowGroupFile):
    """A Parquet file."""

    format = "Parquet"

    def _read_metadata(self) -> RowGroupMetadata:
        with self._open() as file:
            self._int96_unit = _choose_int96_unit(file)
            reader = _open_parquet(file, self._int96_unit)
            groups = [reader.metadata.row_group(index) for index in range(reader.num_row_groups)]
            declared_bytes = sum(group.total_byte_size for group in groups)
            # Dictionary encoding hides the size of long strings from the metadata, so a few rows are measured too.
            sample = next(reader.iter_batches(64, use_threads=False), None)
            estimated_bytes = sample.nbytes // len(sample) * reader.metadata.num_rows if sample else 0
            group_sizes = [group.num_rows for group in groups]
            return RowGroupMetadata(reader.schema_arrow, group_sizes, max(declared_bytes, estimated_bytes))

    def _read_batches(self, groups: list[int], size: int, stored_columns: ColumnNames) -> Iterator[pa.RecordBatch]:
        with self._open() as file:
            reader = _open_parquet(file, self._int96_unit)
            for group in groups:
                yield from reader.iter_batches(size, [group], stored_columns)


def _open_parquet(file: pa.NativeFile, int96_unit: str) -> "ParquetFile":
    from pyarrow import parquet

    # Without a buffer size, each column of a row group is read at once, however large the group is.
    return parquet.ParquetFile(file, buffer_size=64 << 10, pre_buffer=False, coerce_int96_timestamp_unit=int96_unit)


def _choose_int96_unit(file: pa.NativeFile) -> str:
    """Choose the unit for the INT96 timestamps that Spark and Hive write.

    Nanoseconds reach only to the year 2262, so they are used only where microseconds would lose precision.
    """
    in_microseconds = _open_parquet(file, "us")
    columns = [column.path for column in in_microseconds.schema if column.physical_type == "INT96"]
    if not columns:
        return "us"
    in_nanoseconds = _open_parquet(file, "ns")
    pairs = zip(
        in_microseconds.iter_batches(columns=columns), in_nanoseconds.iter_batches(columns=columns), strict=True
    )
    try:
        are_lossless = [rounded.cast(exact.schema).equals(exact) for rounded, exact in pairs]
    except pa.ArrowInvalid:  # Some time lies beyond the range of nanoseconds.
        return "us"
    return "us" if all(are_lossless) else "ns"


class FeatherTable(RowGroupFile):
    """A file in Arrow's IPC file format, or in its stream format, which Hugging Face uses to save datasets.

    Each record batch counts as a row group.
    """

    format = "Arrow"

    def _read_metadata(self) -> RowGroupMetadata:
        extension = split_suffix(self.source.inner_name)[1]
        self.suffix = extension if extension.lower() in (".feather", ".ipc") else ".arrow"
        with self._open() as file:
            self._is_stream = file.read(6) != b"ARROW1"
            file.seek(0)
            reader = pa.ipc.open_stream(file) if self._is_stream else pa.ipc.open_file(file)
            if not self._is_stream:  # A record batch can only be read whole.
                mean_bytes = file.size() // max(1, reader.num_record_batches)
                check_memory(mean_bytes, current_limits().memory, f"A record batch of {self.name}", later=mean_bytes)
            batches = reader if self._is_stream else map(reader.get_batch, range(reader.num_record_batches))
            group_sizes = []
            total_bytes = 0
            for batch in batches:
                group_sizes.append(len(batch))
                total_bytes += batch.get_total_buffer_size()
                self.buffer_bytes = max(self.buffer_bytes, min(2, len(group_sizes)) * batch.get_total_buffer_size())
            return RowGroupMetadata(reader.schema, group_sizes, total_bytes)

    def _read_batches(self, groups: list[int], size: int, stored_columns: ColumnNames) -> Iterator[pa.RecordBatch]:
        with self._open() as file:
            if self._is_stream:
                wanted = set(groups)
                yield from (batch for group, batch in enumerate(pa.ipc.open_stream(file)) if group in wanted)
            else:
                yield from map(pa.ipc.open_file(file).get_batch, groups)
