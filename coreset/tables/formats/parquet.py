"""Parquet files."""

from collections.abc import Iterator
from typing import Any

import pyarrow as pa

from coreset.tables.formats.columnar import GroupedFile
from coreset.tables.table import Columns


class ParquetTable(GroupedFile):
    format = "Parquet"

    def survey(self) -> tuple[pa.Schema, list[int], int]:
        with self.open() as file:
            self.int96_unit = _int96_unit(file)
            reader = _reader(file, self.int96_unit)
            groups = [reader.metadata.row_group(at) for at in range(reader.num_row_groups)]
            stored = sum(group.total_byte_size for group in groups)
            first = next(reader.iter_batches(64, use_threads=False), None)  # dictionaries hide the size of long strings
            sampled = first.nbytes // len(first) * reader.metadata.num_rows if first else 0
            return reader.schema_arrow, [group.num_rows for group in groups], max(stored, sampled)

    def read_groups(self, groups: list[int], size: int, roots: Columns) -> Iterator[pa.RecordBatch]:
        with self.open() as file:
            reader = _reader(file, self.int96_unit)
            for group in groups:
                yield from reader.iter_batches(size, [group], roots)


def _reader(file: pa.NativeFile, int96_unit: str) -> Any:
    from pyarrow import parquet

    # Without a buffer size, a column's whole chunk is read at once, however large its row group is.
    return parquet.ParquetFile(file, buffer_size=64 << 10, pre_buffer=False, coerce_int96_timestamp_unit=int96_unit)


def _int96_unit(file: pa.NativeFile) -> str:
    """Spark's and Hive's times are read as microseconds unless they need nanoseconds, which reach only to 2262."""
    coarse = _reader(file, "us")
    columns = [column.path for column in coarse.schema if column.physical_type == "INT96"]
    if not columns:
        return "us"
    fine = _reader(file, "ns")
    pairs = zip(coarse.iter_batches(columns=columns), fine.iter_batches(columns=columns), strict=True)
    try:
        is_exact = [rounded.cast(exact.schema).equals(exact) for rounded, exact in pairs]
    except pa.ArrowInvalid:  # a time that nanoseconds cannot reach
        return "us"
    return "us" if all(is_exact) else "ns"
