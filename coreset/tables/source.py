"""The one door to every kind of data."""

import os
from pathlib import Path
from typing import Any

from coreset.errors import CoresetError
from coreset.tables.columnar import FeatherTable, ParquetTable
from coreset.tables.memory import open_memory
from coreset.tables.numpy_files import NumpyFile
from coreset.tables.reading import Reading
from coreset.tables.storage import Source
from coreset.tables.table import Table
from coreset.tables.text import Text


def open_table(data: Any, reading: Reading = Reading()) -> Table:  # noqa: B008
    if isinstance(data, Table):
        return data
    table = open_file(Path(data), reading) if isinstance(data, str | os.PathLike) else open_memory(data)
    if not table.row_count or not len(table.schema):
        raise CoresetError(f"{table.name} has no rows.")
    table.decimal, table.dates = reading.decimal or table.decimal, reading.dates or table.dates
    return table


def open_file(path: Path, reading: Reading) -> Table:
    from coreset.tables.delimited import open_text

    source = Source(path)
    if source.signature.startswith(b"PAR1"):
        return ParquetTable(source)
    if source.signature.startswith(b"ARROW1"):
        return FeatherTable(source)
    if source.signature.startswith(b"\x93NUMPY") or path.suffix == ".npz":
        return NumpyFile(source)
    return open_text(Text(source, reading.encoding), reading)
