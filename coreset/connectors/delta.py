"""Reading the current version of a Delta table, through the deltalake library."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING
from urllib.parse import unquote

import pyarrow as pa
from pyarrow.dataset import FileSystemDataset, ParquetReadOptions

from coreset.errors import CoresetError
from coreset.io.atomic import register_inputs
from coreset.io.interop import import_optional
from coreset.io.paths import DELTA_LOG, scheme_of
from coreset.io.remote import endpoint_of, reads_anonymously, s3_region, summarize_store_error
from coreset.io.streams import SpooledTable
from coreset.io.table import Table

if TYPE_CHECKING:
    from deltalake import DeltaTable

_BATCH_ROWS = 8192  # Each data file is read this many rows at a time.
# These are deltalake's names for two settings of each store.
_ENDPOINT_OPTIONS = {"s3": "aws_endpoint_url", "gs": "google_base_url", "az": "azure_storage_endpoint"}
_ANONYMOUS_OPTIONS = {"s3": "aws_skip_signature", "gs": "google_skip_signature", "az": "azure_skip_signature"}


def open_delta(location: Path | str) -> Table:
    """Read the table in a local folder, or at the URL of a folder in a bucket."""
    deltalake = import_optional("deltalake", "delta", f"the Delta table {location}")
    try:
        delta = deltalake.DeltaTable(location, storage_options=_storage_options(location))
        paths = [Path(uri) for uri in delta.file_uris()] if isinstance(location, Path) else []
        chunks = (pa.Table.from_batches([batch]) for batch in _read_batches(delta))
        table = SpooledTable(chunks, str(location), f"Delta table, version {delta.version()}", paths)
    except (deltalake.exceptions.DeltaError, pa.ArrowException, OSError) as error:
        cause = summarize_store_error(_with_causes(error), str(location))
        raise CoresetError(f"Cannot read the Delta table {location}: {cause}.") from None
    register_inputs(delta.file_uris())  # Those in a bucket are not among the paths.
    table.stem = Path(location).resolve().name
    return table


def _storage_options(location: Path | str) -> dict[str, str]:
    """Return the settings with which deltalake reaches the same server as pyarrow does, with the same credentials."""
    if isinstance(location, Path):
        return {}
    scheme = scheme_of(location)
    options = {}
    if endpoint := endpoint_of(scheme):
        options[_ENDPOINT_OPTIONS[scheme]] = endpoint
        options["allow_http"] = str(not endpoint.startswith("https://")).lower()
    if scheme == "s3" and (region := s3_region(location)):
        options["aws_region"] = region
    if reads_anonymously(f"{location.rstrip('/')}/{DELTA_LOG}"):
        options[_ANONYMOUS_OPTIONS[scheme]] = "true"
    return options


def _with_causes(error: Exception) -> Exception:
    """Put deltalake's message on one line. Its first, such as "Generic S3 error", is followed by coloured causes."""
    return Exception(re.sub(r"\s*↳\s*", ": ", re.sub(r"\x1b\[[\d;]*m", "", str(error))))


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
