"""Rows in a format other than their parent's: one writer for each, all of them fed Arrow tables."""

import base64
import csv
import io
import json
import math
import zipfile
from collections.abc import Callable, Iterable, Iterator, Sequence
from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal
from functools import partial
from itertools import chain
from typing import IO, Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from coreset.errors import CoresetError
from coreset.io.files import KeptOpen
from coreset.io.interop import combine_chunks
from coreset.io.nested import flatten
from coreset.io.numpy import write_member, write_npy
from coreset.io.table import coalesce

Pieces = Iterator[pa.Table]

_GROUP_BYTES = 16 << 20


def write_parquet(pieces: Pieces, file: IO[bytes]) -> None:
    from pyarrow import parquet

    first = next(pieces)
    with parquet.ParquetWriter(KeptOpen(file), first.schema) as writer:
        for group in coalesce(chain([first], pieces), _GROUP_BYTES):
            writer.write_table(group)


def write_arrow(pieces: Pieces, file: IO[bytes]) -> None:
    first = next(pieces)
    groups: Iterable[pa.Table] = coalesce(chain([first], pieces), _GROUP_BYTES)
    if "dictionary<" in str(first.schema.types):  # the format has room for one dictionary a column
        groups = [pa.concat_tables(groups).unify_dictionaries()]
    with pa.ipc.new_file(KeptOpen(file), first.schema) as writer:
        for group in groups:
            writer.write_table(group)


def python_values(column: pa.ChunkedArray) -> list[Any]:
    """A column's values, each a thing that prints as it was stored."""
    if pa.types.is_float32(column.type):  # as a double, 0.1 would print as 0.10000000149011612
        return column.cast(pa.string()).cast(pa.float64()).to_pylist()
    return (column.cast(pa.string()) if getattr(column.type, "unit", "") == "ns" else column).to_pylist()


def python_rows(piece: pa.Table) -> Iterator[tuple[Any, ...]]:
    return zip(*map(python_values, piece.columns), strict=True)


def as_text(value: Any) -> str:
    if isinstance(value, list | dict):
        return as_json(value)
    if isinstance(value, bytes):
        try:
            return value.decode()
        except UnicodeDecodeError:
            return base64.b64encode(value).decode()
    return "" if value is None else str(value)


def as_json(value: Any) -> str:
    return json.dumps(value, ensure_ascii=False, default=as_text)


def write_delimited(pieces: Pieces, file: IO[bytes], separator: str) -> None:
    for at, piece in enumerate(map(flatten, pieces)):
        text = io.StringIO()
        writer = csv.writer(text, delimiter=separator, lineterminator="\n")
        careful = csv.writer(text, delimiter=separator, lineterminator="\n", quoting=csv.QUOTE_ALL)
        for row in chain([] if at else [piece.column_names], python_rows(piece)):
            cells = list(map(as_text, row))
            (careful if cells[0].startswith("#") or "\r" in "".join(cells) else writer).writerow(cells)
        file.write(text.getvalue().encode())


def write_text(pieces: Pieces, file: IO[bytes]) -> None:
    """A line a row for one column of text, and otherwise tab-separated."""
    first = next(pieces)
    if first.column_names not in (["text"], ["path"]):
        return write_delimited(chain([first], pieces), file, "\t")
    for piece in chain([first], pieces):
        lines = [as_text(value) for value in python_values(piece.column(0))]
        if any("\n" in line or "\r" in line or not line.strip() for line in lines):
            raise CoresetError("Some text is empty or spans lines, which a .txt file cannot hold. Write .csv with -o.")
        file.write("".join(f"{line}\n" for line in lines).encode())
    return None


def _objects(pieces: Pieces) -> Iterator[bytes]:
    for piece in pieces:
        names = piece.column_names
        for row in python_rows(piece):
            values = (None if isinstance(value, float) and math.isnan(value) else value for value in row)
            yield as_json(dict(zip(names, values, strict=True))).encode()


def write_json_lines(pieces: Pieces, file: IO[bytes]) -> None:
    for line in _objects(pieces):
        file.write(line + b"\n")


def write_json(pieces: Pieces, file: IO[bytes]) -> None:
    write_json_array(_objects(pieces), file)


def write_json_array(objects: Iterable[bytes], file: IO[bytes]) -> None:
    file.write(b"[")
    for at, line in enumerate(objects):
        file.write((b",\n" if at else b"\n") + line)
    file.write(b"\n]\n")


def _numpy_columns(pieces: Pieces) -> dict[str, NDArray[Any]]:
    table = flatten(pa.concat_tables(pieces))
    return {
        name: _to_numpy(name, combine_chunks(column))
        for name, column in zip(table.column_names, table.columns, strict=True)
    }


def _to_numpy(name: str, column: pa.Array) -> NDArray[Any]:
    if not pa.types.is_nested(column.type):
        values = column.to_numpy(zero_copy_only=False)
        return np.array([as_text(value) for value in values]) if values.dtype.hasobject else values
    is_list = not pa.types.is_map(column.type) and hasattr(column, "value_lengths")
    if not is_list or column.null_count or len(column.value_lengths().unique()) != 1:
        raise CoresetError(f'Column "{name}" does not fit a NumPy array. Write .parquet with -o, or --drop it.')
    values = _to_numpy(name, column.flatten())
    return values.reshape(len(column), -1, *values.shape[1:])


def write_array(pieces: Pieces, file: IO[bytes]) -> None:
    """A matrix if that keeps every value, and otherwise an array with named fields."""
    columns = _numpy_columns(pieces)
    arrays = list(columns.values())
    fits = (own.dtype.kind in "bf" or (own.dtype.kind in "iu" and (abs(own) < 2**53).all()) for own in arrays)
    if len({own.dtype for own in arrays}) == 1 or all(fits):
        array = np.column_stack(arrays)
    else:
        array = np.empty(len(arrays[0]), [(name, own.dtype, own.shape[1:]) for name, own in columns.items()])
        for name, own in columns.items():
            array[name] = own
    write_npy(file, [array], len(array))


def write_archive(pieces: Pieces, file: IO[bytes]) -> None:
    """An array for each column, or a matrix for columns that are numbered as a matrix's are."""
    groups: dict[str, list[NDArray[Any]]] = {}
    columns = _numpy_columns(pieces)
    for name, values in columns.items():
        stem, _, place = name.rpartition(".")
        key = stem or "x"
        is_next = place == str(len(groups.get(key, ()))) and key not in columns and values.ndim == 1
        is_alike = key not in groups or groups[key][0].dtype.kind == values.dtype.kind
        groups.setdefault(key if is_next and is_alike else name, []).append(values)
    with zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, arrays in groups.items():
            write_member(archive, name, [np.column_stack(arrays) if arrays[1:] else arrays[0]], len(arrays[0]))


Writer = Callable[[Pieces, IO[bytes]], None]

TEXT_WRITERS: dict[str, Writer] = {
    ".csv": partial(write_delimited, separator=","),
    ".tsv": partial(write_delimited, separator="\t"),
    ".txt": write_text,
}
JSON_WRITERS: dict[str, Writer] = {".jsonl": write_json_lines, ".ndjson": write_json_lines, ".json": write_json}
BINARY_WRITERS: dict[str, Writer] = {".parquet": write_parquet, ".pq": write_parquet, ".npy": write_array}
BINARY_WRITERS |= {".npz": write_archive, ".arrow": write_arrow, ".feather": write_arrow, ".ipc": write_arrow}


"""Writing a workbook of one sheet."""


_TIME_FORMATS = {datetime: "yyyy-mm-dd hh:mm:ss", date: "yyyy-mm-dd", time: "hh:mm:ss", timedelta: "[h]:mm:ss"}
_LIMITS = "A sheet holds 1,048,576 rows, 16,384 columns and 32,767 characters a cell"


def write_workbook(pieces: Pieces, file: IO[bytes]) -> None:
    flat = map(flatten, pieces)
    first = next(flat)
    write_sheet(chain([first.column_names], *map(python_rows, chain([first], flat))), file, "Sheet1")


def write_sheet(rows: Iterable[Sequence[Any]], file: IO[bytes], name: str) -> None:
    import xlsxwriter

    content = io.BytesIO()
    book = xlsxwriter.Workbook(content, {"in_memory": True})  # or it would use scratch files
    book.set_properties({"created": datetime(2000, 1, 1, tzinfo=UTC)})  # equal rows give equal bytes
    sheet = book.add_worksheet(name[:31])
    formats = {kind: book.add_format({"num_format": spelling}) for kind, spelling in _TIME_FORMATS.items()}
    for row, cells in enumerate(rows):
        for column, cell in enumerate(cells):
            if _write_cell(sheet, (row, column), cell, formats):
                raise CoresetError(f"{_LIMITS}, and row {row + 1:,} goes past that. Write another format with -o.")
    book.close()
    file.write(content.getbuffer())


def _write_cell(sheet: Any, place: tuple[int, int], cell: Any, formats: dict[Any, Any]) -> int:
    """Whatever a workbook would alter is written as text, and text is never taken for a formula or a link."""
    if cell is None or cell == "" or cell != cell:
        return 0
    if isinstance(cell, bool):
        return sheet.write_boolean(*place, cell)
    if (isinstance(cell, float) and math.isfinite(cell)) or (isinstance(cell, int | Decimal) and _has_few_digits(cell)):
        return sheet.write_number(*place, cell)
    if type(cell) in formats and not getattr(cell, "tzinfo", None) and getattr(cell, "year", 1900) >= 1900:
        return sheet.write_datetime(*place, cell, formats[type(cell)])
    return sheet.write_string(*place, as_text(cell))


def _has_few_digits(number: int | Decimal) -> bool:
    return len(Decimal(number).as_tuple().digits) <= 15
