"""Delta tables, at their current version."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any
from urllib.parse import unquote

import pyarrow as pa

from coreset.connectors.extras import require
from coreset.errors import CoresetError
from coreset.io.paths import summarize_error
from coreset.io.streams import Spool
from coreset.io.table import Table


def open_delta(place: Path | str) -> Table:
    """From a folder, or from the URL of one."""
    deltalake = require("deltalake", "delta", f"the Delta table {place}")
    try:
        delta = deltalake.DeltaTable(place)
        paths = list(map(Path, delta.file_uris())) if isinstance(place, Path) else []
        table = Spool(_pieces(deltalake, delta), str(place), f"Delta table, version {delta.version()}", paths)
    except (deltalake.exceptions.DeltaError, pa.ArrowException, OSError) as error:
        raise CoresetError(f"Cannot read the Delta table {place}: {summarize_error(error)}.") from error
    table.stem = Path(place).resolve().name
    return table


def _pieces(deltalake: Any, delta: Any) -> Iterator[pa.Table]:
    from pyarrow.dataset import ParquetReadOptions

    try:
        files = delta.to_pyarrow_dataset(parquet_read_options=ParquetReadOptions(coerce_int96_timestamp_unit="us"))
    except deltalake.exceptions.DeltaProtocolError:  # deletion vectors and renamed columns take deltalake's own engine
        batches = _scanned(deltalake, delta)
    else:
        batches = _oldest_first(files, pa.table(delta.get_add_actions()))
    return (pa.Table.from_batches([batch]) for batch in batches)


def _oldest_first(files: Any, added: pa.Table) -> Iterator[pa.RecordBatch]:
    """The log lists the newest file first. This way, an append changes no row's number."""
    times = dict(zip(map(unquote, added["path"].to_pylist()), added["modification_time"].to_pylist(), strict=True))
    for file in sorted(files.get_fragments(), key=lambda file: (times.get(file.path, 0), file.path)):
        yield from file.to_batches(files.schema, batch_size=8192, batch_readahead=1)


def _scanned(deltalake: Any, delta: Any) -> Iterator[pa.RecordBatch]:
    engine = deltalake.QueryBuilder({"datafusion.execution.target_partitions": "1"})  # or the order would vary
    schema = pa.schema([field.remove_metadata() for field in pa.schema(delta.schema().to_arrow())])
    reader = pa.RecordBatchReader.from_stream(engine.register("delta", delta).execute("SELECT * FROM delta"))
    return (batch.cast(schema) for batch in reader)
