"""Rows that can be read only once, or that are computed on demand: iterators, lazy frames and query results.

They are spooled to a temporary file, so that every pass sees the same rows.
"""

import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import chain, groupby, islice
from pathlib import Path
from typing import Any

import pyarrow as pa

from coreset.arrays import IntArray
from coreset.errors import CoresetError
from coreset.io.arrow import RowGroupFile, RowGroupMetadata
from coreset.io.files import InputFile
from coreset.io.interop import ArrowArray, cast_table, from_objects, is_frame, is_instance_of
from coreset.io.memory import PandasTable, from_frame, from_records
from coreset.io.paths import summarize_error
from coreset.io.table import ColumnNames, NativeRows, Table, coalesce, unique_names
from coreset.io.torch_datasets import load_items
from coreset.runtime.storage import copy_blocks

_ROW_GROUP_BYTES = 4 << 20  # The temporary file is written in row groups of about this size.
_RECORDS_PER_CHUNK = 1024  # This many dicts are converted to Arrow at a time.
_STREAM_NAME = "the data"  # Messages call a Python object's rows by this name.

ToNative = Callable[[pa.Table], NativeRows]


class SpooledTable(RowGroupFile):
    """A temporary file of the rows of some chunks.

    Each row group is an Arrow stream with its own schema, because the types that fit all rows are known only at the
    end. The groups are cast to those types as they are read.
    """

    spooled = True

    def __init__(self, chunks: Iterable[pa.Table], name: str, format: str, paths: Sequence[Path] = ()) -> None:
        """Read all the chunks. `paths` are the files that they come from."""
        self.format = format
        self._group_offsets = [0]
        self._group_sizes: list[int] = []
        self._total_bytes = 0
        self._fields: dict[str, pa.Field] = {}
        copy = copy_blocks(map(self._serialize_group, _make_row_groups(chunks)), name)
        if not self._group_sizes:
            raise CoresetError(f"{name} has no rows.")
        super().__init__(InputFile(copy.path))
        self.paths = paths

    def _serialize_group(self, group: pa.Table) -> pa.Buffer:
        """Return the bytes of the next row group, and record its place and its types."""
        sink = pa.BufferOutputStream()
        with pa.ipc.new_stream(sink, group.schema, options=pa.ipc.IpcWriteOptions(compression="lz4")) as writer:
            writer.write_table(group)
        self._group_offsets.append(self._group_offsets[-1] + sink.tell())
        self._group_sizes.append(len(group))
        self._total_bytes += group.nbytes
        self._schema_metadata = group.schema.metadata
        for field in group.schema:
            self._fields[field.name] = _common_field(self._fields.get(field.name, field), field)
        return sink.getvalue()

    def _read_metadata(self) -> RowGroupMetadata:
        schema = pa.schema(self._fields.values(), self._schema_metadata)
        return RowGroupMetadata(schema, self._group_sizes, self._total_bytes)

    def _read_batches(self, groups: list[int], size: int, stored_columns: ColumnNames) -> Iterator[pa.RecordBatch]:
        schema = pa.schema([self._fields[name] for name in stored_columns or self._fields])
        with self._open() as file:
            for group in groups:
                file.seek(self._group_offsets[group])
                chunk = _select_or_fill(pa.ipc.open_stream(file).read_all(), schema.names)
                yield from cast_table(chunk, schema, self.name).to_batches()


def _make_row_groups(chunks: Iterable[pa.Table]) -> Iterator[pa.Table]:
    """Regroup the rows into tables of about equal size. A change of schema starts a new group."""
    for schema, same_schema in groupby(filter(len, chunks), lambda chunk: chunk.schema):
        names = unique_names(schema.names)
        slices = chain.from_iterable(map(_slice_to_group_size, same_schema))
        for group in coalesce(slices, _ROW_GROUP_BYTES):
            yield group if names == schema.names else group.rename_columns(names)


def _slice_to_group_size(chunk: pa.Table) -> Iterator[pa.Table]:
    group_rows = max(1, len(chunk) * _ROW_GROUP_BYTES // max(1, chunk.nbytes))
    return (chunk.slice(start, group_rows) for start in range(0, len(chunk), group_rows))


def _common_field(first: pa.Field, second: pa.Field) -> pa.Field:
    """Return a field that can hold the values of both. If they have no type in common, it holds strings."""
    try:
        return pa.unify_schemas([pa.schema([first]), pa.schema([second])], promote_options="permissive").field(0)
    except pa.ArrowException:
        return pa.field(first.name, pa.string())


def _select_or_fill(chunk: pa.Table, names: list[str]) -> pa.Table:
    """Return these columns of the chunk, with nulls for any that it lacks."""
    present = set(chunk.column_names)
    return pa.Table.from_arrays([chunk[name] if name in present else pa.nulls(len(chunk)) for name in names], names)


class StreamTable(SpooledTable):
    """A Python object's stream of rows. Its subset is given back in the most similar container that holds rows."""

    def __init__(self, chunks: Iterable[pa.Table], format: str, to_native: ToNative = pa.table) -> None:
        super().__init__(chunks, _STREAM_NAME, format)
        self._to_native = to_native

    def subset(self, rows: IntArray, drop: Sequence[str] = ()) -> NativeRows:
        return self._to_native(super().subset(rows, drop))


def open_stream(data: Any) -> Table:
    """Open an object that yields or computes its rows. This is the last resort, so it refuses anything else."""
    if is_instance_of(data, "datasets", "DatasetDict", "IterableDatasetDict"):
        splits = ", ".join(f'data["{name}"]' for name in data)
        raise CoresetError(
            f"A {type(data).__name__} holds several splits, which must not be mixed. Give one of {splits}."
        )
    if is_instance_of(data, "datasets", "IterableDataset"):
        chunks = data.with_format("arrow").iter(_RECORDS_PER_CHUNK)
        return StreamTable(chunks, "Hugging Face stream", sys.modules["datasets"].Dataset)
    if is_instance_of(data, "polars", "LazyFrame"):
        return _open_iterable(data.collect_batches())
    if is_instance_of(data, "dask.dataframe", "DataFrame"):
        return _open_iterable(partition.compute() for partition in data.to_delayed())
    if is_instance_of(data, "pyarrow.dataset", "Dataset"):
        data = data.scanner(fragment_readahead=1, batch_readahead=1)
    if is_instance_of(data, "pyarrow.dataset", "Scanner"):
        data = data.to_reader()
    if hasattr(data, "__arrow_c_stream__"):
        return StreamTable(_read_arrow_stream(data), "Arrow stream")
    if isinstance(data, Iterator | list | tuple) or is_instance_of(data, "torch.utils.data", "IterableDataset"):
        return _open_iterable(data)
    if is_instance_of(data, "coreset.sampling.selection", "Selection"):
        raise CoresetError(
            "A Selection is not a table. Give selection.rows, or call selection.estimate(values) for an estimate."
        )
    raise CoresetError(
        f"Cannot read rows from an object of type {type(data).__name__}. "
        "Give a path, a URL, an open file, an array, a data frame, or an iterator of frames."
    )


def _read_arrow_stream(data: object) -> Iterator[pa.Table]:
    try:
        for batch in pa.RecordBatchReader.from_stream(data):
            yield pa.Table.from_batches([batch])
    except (pa.ArrowException, OSError) as error:
        raise CoresetError(f"Cannot read the {type(data).__name__} to its end: {summarize_error(error)}.") from error


def _open_iterable(data: Iterable[object]) -> Table:
    """Open an iterable of data frames, of dicts or of torch items. Its first item tells which."""
    iterator = iter(data)
    try:
        first = next(iterator)
    except StopIteration:
        raise CoresetError(
            f"{_STREAM_NAME} has no rows. If it is an iterator, it may already have been consumed."
        ) from None
    items = chain([first], iterator)
    if is_frame(first):
        return StreamTable(_check_same_columns(map(_frame_to_arrow, items)), "frames", _converter_like(first))
    if is_instance_of(data, "torch.utils.data", "IterableDataset") and not _is_record_without_tensors(first):
        return load_items(list(items))
    if not isinstance(first, dict):
        raise CoresetError(
            f"An iterator must yield data frames or dicts, not items of type {type(first).__name__}. Make it a list."
        )
    return StreamTable(_records_to_chunks(items), "records", pa.Table.to_pylist)


def _records_to_chunks(items: Iterator[Any]) -> Iterator[pa.Table]:
    while records := list(islice(items, _RECORDS_PER_CHUNK)):
        for record in records:
            if not isinstance(record, dict):
                raise CoresetError(f"{_STREAM_NAME} yields dicts and then a {type(record).__name__}. Yield only dicts.")
        yield from_records(records)


def _is_record_without_tensors(item: object) -> bool:
    return isinstance(item, dict) and not any(is_instance_of(value, "torch", "Tensor") for value in item.values())


def _converter_like(frame: object) -> ToNative:
    """Return the function that converts an Arrow table to the same type as this frame."""
    if is_instance_of(frame, "pandas", "DataFrame"):
        return pa.Table.to_pandas
    if is_instance_of(frame, "polars", "DataFrame"):
        return sys.modules["polars"].from_arrow
    return pa.table


def _frame_to_arrow(frame: Any) -> pa.Table:
    """Convert one frame of a stream. The named levels of a pandas index become columns."""
    if not is_frame(frame):
        raise CoresetError(f"{_STREAM_NAME} yields frames and then a {type(frame).__name__}. Yield only frames.")
    if is_instance_of(frame, "polars", "DataFrame"):
        return from_frame(frame)
    if not is_instance_of(frame, "pandas", "DataFrame"):
        return pa.table(frame)
    named_levels = [name for name in frame.index.names if name and name not in frame.columns]
    table = PandasTable(frame.reset_index(named_levels) if named_levels else frame).data
    return pa.Table.from_arrays([_generalize_type(column) for column in table.columns], table.column_names)


def _generalize_type(column: pa.ChunkedArray) -> ArrowArray:
    """Undo the choices that pandas fits to one frame alone: narrow codes for categories, and NaN for missing values."""
    if pa.types.is_dictionary(column.type):
        return column.cast(pa.dictionary(pa.int32(), column.type.value_type))
    if not pa.types.is_floating(column.type):
        return column
    floats = from_objects(column.to_numpy())
    return pa.nulls(len(floats)) if floats.null_count == len(floats) else floats


def _check_same_columns(chunks: Iterator[pa.Table]) -> Iterator[pa.Table]:
    """Yield the chunks that have rows, and refuse one whose columns differ from those of the first."""
    first_names: set[str] = set()
    for number, chunk in enumerate(filter(len, chunks), 1):
        if not first_names:
            first_names = set(chunk.column_names)
        if differing := sorted(first_names.symmetric_difference(chunk.column_names)):
            raise CoresetError(
                f'Only one of frames 1 and {number:,} has a column "{differing[0]}". Add it, or drop it.'
            )
        yield chunk
