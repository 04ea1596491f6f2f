"""Python objects that give their rows once, or compute them on demand."""

import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import chain, islice
from typing import Any

import pyarrow as pa

from coreset.arrays import IntArray
from coreset.errors import CoresetError
from coreset.io.addresses import cause_of
from coreset.io.bridge import from_objects
from coreset.io.formats.memory import PandasTable, TorchDataset, is_frame, is_instance_of, records_table
from coreset.io.formats.spool import Spool
from coreset.io.table import Table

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
        raise CoresetError(f"Cannot read the {type(data).__name__} to its end: {cause_of(error)}.") from error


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
