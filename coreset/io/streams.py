"""Rows that can be read only once, kept in a temporary file so that every pass sees the same ones."""

import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import chain, groupby, islice
from pathlib import Path
from typing import Any

import pyarrow as pa

from coreset.arrays import IntArray
from coreset.errors import CoresetError
from coreset.io.arrow import GroupedFile
from coreset.io.files import InputFile
from coreset.io.interop import cast_table, from_objects, is_instance_of
from coreset.io.memory import PandasTable, TorchDataset, is_frame, records_table
from coreset.io.paths import summarize_error
from coreset.io.table import ColumnNames, Table, coalesce, unique_names
from coreset.runtime.temporary import copy_of

GROUP_BYTES = 4 << 20


class Spool(GroupedFile):
    """Each group is an Arrow stream of its own, since the types of all the rows are known only at the end."""

    spooled = True

    def __init__(self, pieces: Iterable[pa.Table], name: str, format: str, paths: Sequence[Path] = ()) -> None:
        """`paths` are the files that the pieces come from."""
        self.format = format
        self.offsets, self.sizes, self.byte_count = [0], list[int](), 0
        self.types: dict[str, pa.Field] = {}
        scratch = copy_of(self._packed(pieces), name)
        if not self.sizes:
            raise CoresetError(f"{name} has no rows.")
        super().__init__(InputFile(scratch.path))
        self.paths = paths

    def _packed(self, pieces: Iterable[pa.Table]) -> Iterator[bytes]:
        for group in _groups(pieces):
            sink = pa.BufferOutputStream()
            with pa.ipc.new_stream(sink, group.schema, options=pa.ipc.IpcWriteOptions(compression="lz4")) as writer:
                writer.write_table(group)
            self._count(group, sink.tell())
            yield sink.getvalue()

    def _count(self, group: pa.Table, packed_bytes: int) -> None:
        self.offsets.append(self.offsets[-1] + packed_bytes)
        self.sizes.append(len(group))
        self.byte_count += group.nbytes
        self.metadata = group.schema.metadata
        for field in group.schema:
            self.types[field.name] = _wider(self.types.get(field.name, field), field)

    def survey(self) -> tuple[pa.Schema, list[int], int]:
        return pa.schema(self.types.values(), self.metadata), self.sizes, self.byte_count

    def read_groups(self, groups: list[int], size: int, roots: ColumnNames) -> Iterator[pa.RecordBatch]:
        schema = pa.schema([self.types[name] for name in roots or self.types])
        with self.open() as file:
            for group in groups:
                file.seek(self.offsets[group])
                piece = pa.ipc.open_stream(file).read_all()
                yield from cast_table(_with_columns(piece, schema.names), schema, self.name).to_batches()


def _groups(pieces: Iterable[pa.Table]) -> Iterator[pa.Table]:
    """The rows in runs of about one size, within which the types are alike."""
    for schema, alike in groupby(filter(len, pieces), lambda piece: piece.schema):
        names = unique_names(schema.names)
        for group in coalesce((part for piece in alike for part in _cut(piece)), GROUP_BYTES):
            yield group if names == schema.names else group.rename_columns(names)


def _cut(piece: pa.Table) -> Iterator[pa.Table]:
    rows = max(1, len(piece) * GROUP_BYTES // max(1, piece.nbytes))
    return (piece.slice(start, rows) for start in range(0, len(piece), rows))


def _wider(known: pa.Field, field: pa.Field) -> pa.Field:
    """A column that holds the values of both. Where they have no type in common, it is text."""
    try:
        return pa.unify_schemas([pa.schema([known]), pa.schema([field])], promote_options="permissive").field(0)
    except pa.ArrowException:
        return pa.field(known.name, pa.string())


def _with_columns(piece: pa.Table, names: list[str]) -> pa.Table:
    known = set(piece.column_names)
    return pa.Table.from_arrays([piece[name] if name in known else pa.nulls(len(piece)) for name in names], names)


"""Python objects that give their rows once, or compute them on demand."""


_NAME = "the data"
_RECORDS = 1024  # to a piece


class Stream(Spool):
    """The chosen rows come back in the nearest type that holds rows."""

    def __init__(self, pieces: Iterable[pa.Table], format: str, convert: Callable[[pa.Table], Any] = pa.table) -> None:
        super().__init__(pieces, _NAME, format)
        self.convert = convert

    def subset(self, rows: IntArray, drop: Sequence[str] = ()) -> Any:
        return self.convert(super().subset(rows, drop))


def open_stream(data: Any) -> Table:
    if is_instance_of(data, "datasets", "DatasetDict", "IterableDatasetDict"):
        splits = ", ".join(f'data["{name}"]' for name in data)
        raise CoresetError(f"A {type(data).__name__} holds splits, which must not be mixed. Give one of {splits}.")
    if is_instance_of(data, "datasets", "IterableDataset"):
        pieces = data.with_format("arrow").iter(_RECORDS)
        return Stream(pieces, "Hugging Face stream", sys.modules["datasets"].Dataset)
    if is_instance_of(data, "polars", "LazyFrame"):
        return _open_items(data.collect_batches())
    if is_instance_of(data, "dask.dataframe", "DataFrame"):
        return _open_items(partition.compute() for partition in data.to_delayed())
    if is_instance_of(data, "pyarrow.dataset", "Dataset"):
        data = data.scanner(fragment_readahead=1, batch_readahead=1)
    if is_instance_of(data, "pyarrow.dataset", "Scanner"):
        data = data.to_reader()
    if hasattr(data, "__arrow_c_stream__"):
        return Stream(_read_stream(data), "Arrow stream")
    if isinstance(data, Iterator | list | tuple) or is_instance_of(data, "torch.utils.data", "IterableDataset"):
        return _open_items(data)
    way_out = "Give a path, a URL, an open file, an array, a data frame, or an iterator of frames."
    raise CoresetError(f"Cannot read rows from a {type(data).__name__}. {way_out}")


def _read_stream(data: Any) -> Iterator[pa.Table]:
    try:
        yield from (pa.Table.from_batches([batch]) for batch in pa.RecordBatchReader.from_stream(data))
    except (pa.ArrowException, OSError) as error:
        raise CoresetError(f"Cannot read the {type(data).__name__} to its end: {summarize_error(error)}.") from error


def _open_items(data: Iterable[Any]) -> Table:
    """The first item tells frames from rows."""
    rest = iter(data)
    head = list(islice(rest, 1))
    if not head:
        raise CoresetError(f"{_NAME} has no rows. An iterator gives them only once.")
    items = chain(head, rest)
    if is_frame(head[0]):
        return Stream(_alike(map(_frame_table, items)), "frames", _converter(head[0]))
    if is_instance_of(data, "torch.utils.data", "IterableDataset") and not _is_plain_record(head[0]):
        return TorchDataset(list(items))
    if not isinstance(head[0], dict):
        raise CoresetError(f"An iterator must give frames or dicts, not a {type(head[0]).__name__}. Make it a list.")
    return Stream(_record_tables(items), "records", pa.Table.to_pylist)


def _record_tables(items: Iterator[Any]) -> Iterator[pa.Table]:
    while records := list(islice(items, _RECORDS)):
        if others := [item for item in records if not isinstance(item, dict)]:
            raise CoresetError(f"{_NAME} gives dicts and then a {type(others[0]).__name__}. Give it only dicts.")
        yield records_table(records)


def _is_plain_record(item: Any) -> bool:
    return isinstance(item, dict) and not any(is_instance_of(value, "torch", "Tensor") for value in item.values())


def _converter(frame: Any) -> Callable[[pa.Table], Any]:
    if is_instance_of(frame, "pandas", "DataFrame"):
        return pa.Table.to_pandas
    return sys.modules["polars"].from_arrow if is_instance_of(frame, "polars", "DataFrame") else pa.table


def _frame_table(frame: Any) -> pa.Table:
    if not is_frame(frame):
        raise CoresetError(f"{_NAME} gives frames and then a {type(frame).__name__}. Give it only frames.")
    if not is_instance_of(frame, "pandas", "DataFrame"):
        return frame.to_arrow() if is_instance_of(frame, "polars", "DataFrame") else pa.table(frame)
    named = [name for name in frame.index.names if name and name not in frame.columns]
    table = PandasTable(frame.reset_index(named) if named else frame).data
    return pa.Table.from_arrays(list(map(_widened, table.columns)), table.column_names)


def _widened(cells: pa.ChunkedArray) -> pa.Array | pa.ChunkedArray:
    """Undo what pandas fits to one frame alone: narrow codes for categories, and floats for missing cells."""
    if pa.types.is_dictionary(cells.type):
        return cells.cast(pa.dictionary(pa.int32(), cells.type.value_type))
    if not pa.types.is_floating(cells.type):
        return cells
    floats = from_objects(cells.to_numpy())
    return pa.nulls(len(floats)) if floats.null_count == len(floats) else floats


def _alike(pieces: Iterator[pa.Table]) -> Iterator[pa.Table]:
    first: set[str] = set()
    for number, piece in enumerate(filter(len, pieces), 1):
        first = first or set(piece.column_names)
        if differing := sorted(first.symmetric_difference(piece.column_names)):
            raise CoresetError(f'Frames 1 and {number:,} differ in column "{differing[0]}". Give all the same columns.')
        yield piece
