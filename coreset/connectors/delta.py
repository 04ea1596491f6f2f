"""Reading the current version of a Delta table, through the deltalake library."""

from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING
from urllib.parse import unquote

import pyarrow as pa
from pyarrow.dataset import FileSystemDataset, ParquetReadOptions

from coreset.errors import CoresetError
from coreset.io.atomic import register_inputs
from coreset.io.interop import import_optional
from coreset.io.paths import summarize_error
from coreset.io.streams import SpooledTable
from coreset.io.table import Table

if TYPE_CHECKING:
    from deltalake import DeltaTable

_BATCH_ROWS = 8192  # Each data file is read this many rows at a time.


def open_delta(location: Path | str) -> Table:
    """Read the table in a local folder, or at the URL of a folder in a bucket."""
    deltalake = import_optional("deltalake", "delta", f"the Delta table {location}")
    try:
        delta = deltalake.DeltaTable(location)
        paths = [Path(uri) for uri in delta.file_uris()] if isinstance(location, Path) else []
        chunks = (pa.Table.from_batches([batch]) for batch in _read_batches(delta))
        table = SpooledTable(chunks, str(location), f"Delta table, version {delta.version()}", paths)
    except (deltalake.exceptions.DeltaError, pa.ArrowException, OSError) as error:
        raise CoresetError(f"Cannot read the Delta table {location}: {summarize_error(error)}.") from error
    register_inputs(delta.file_uris())  # Those in a bucket are not among the paths.
    table.stem = Path(location).resolve().name
    return table


def _read_batches(delta: "DeltaTable") -> Iterator[pa.RecordBatch]:
    from deltalake.exceptions import DeltaProtocolError

    try:
        dataset = delta.to_pyarrow_dataset(parquet_read_options=ParquetReadOptions(coerce_int96_timestamp_unit="us"))
    except DeltaProtocolError:  # Only deltalake's own query engine can apply deletion vectors and renamed columns.
        return _read_with_query_engine(delta)
    return _read_oldest_first(dataset, pa.table(delta.get_add_actions()))


def _read_oldest_first(dataset: FileSystemDataset, add_actions: pa.Table) -> Iterator[pa.RecordBatch]:
    """Read the files in the order they were written, so that appending to the table changes no row's number."""
    paths = map(unquote, add_actions["path"].to_pylist())
    time_by_path = dict(zip(paths, add_actions["modification_time"].to_pylist(), strict=True))
    for file in sorted(dataset.get_fragments(), key=lambda file: (time_by_path.get(file.path, 0), file.path)):
        yield from file.to_batches(dataset.schema, batch_size=_BATCH_ROWS, batch_readahead=1)


def _read_with_query_engine(delta: "DeltaTable") -> Iterator[pa.RecordBatch]:
    from deltalake import QueryBuilder

    # With more than one partition, the order of the rows would vary from run to run.
    engine = QueryBuilder({"datafusion.execution.target_partitions": "1"})
    schema = pa.schema([field.remove_metadata() for field in pa.schema(delta.schema().to_arrow())])
    reader = pa.RecordBatchReader.from_stream(engine.register("delta", delta).execute("SELECT * FROM delta"))
    return (batch.cast(schema) for batch in reader)
