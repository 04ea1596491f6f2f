"""Writing rows in a format other than the one they were read from. Each format's writer takes chunks of Arrow rows."""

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
from typing import IO, TYPE_CHECKING

import numpy as np
import pyarrow as pa

from coreset.arrays import IntArray
from coreset.errors import CoresetError, Option, first_line
from coreset.io.files import UnclosableWriter
from coreset.io.interop import combine_chunks, take_rows
from coreset.io.nested import flatten
from coreset.io.numpy import write_npy_chunks, write_npz_member
from coreset.io.table import ExtraColumns, Table, coalesce

if TYPE_CHECKING:
    from xlsxwriter.format import Format
    from xlsxwriter.worksheet import Worksheet

Chunks = Iterator[pa.Table]  # A writer is always given at least one chunk, which may have no rows.
Writer = Callable[[Chunks, IO[bytes]], None]

_ROW_GROUP_BYTES = 16 << 20  # Parquet and Arrow files are written in row groups of about this size.
_UNTYPED_EXTENSIONS = (".csv", ".tsv", ".txt")
_MAX_EXCEL_DIGITS = 15  # Excel rounds a number with more significant digits.
_MIN_EXCEL_YEAR = 1900  # Excel has no earlier dates.
_EXCEL_TIME_FORMATS = {datetime: "yyyy-mm-dd hh:mm:ss", date: "yyyy-mm-dd", time: "hh:mm:ss", timedelta: "[h]:mm:ss"}


def convert_rows(
    table: Table, rows: IntArray, file: IO[bytes], extension: str, drop: Sequence[str], extra: ExtraColumns
) -> None:
    """Write distinct rows in the format that the extension names. Rows that are not sorted are held in memory."""
    order = np.argsort(rows)
    sorted_extra = {name: values[order] for name, values in extra.items()}
    try:
        chunks = table.export_chunks(rows[order], drop, sorted_extra, typed=extension not in _UNTYPED_EXTENSIONS)
        if (np.diff(rows) < 0).any():
            chunks = iter([take_rows(pa.concat_tables(chunks, promote_options="default"), np.argsort(order))])
        WRITERS[extension](chunks, file)
    except (pa.ArrowException, OverflowError) as error:
        problem = f"Cannot write {table.name} as {extension}: {first_line(error)}."
        raise CoresetError(f"{problem} Try another format.") from error


def _peek_schema(chunks: Chunks) -> tuple[pa.Schema, Chunks]:
    """Return the schema of the first chunk, and an iterator that still yields all the chunks."""
    first = next(chunks)
    return first.schema, chain([first], chunks)


def write_parquet(chunks: Chunks, file: IO[bytes]) -> None:
    from pyarrow import parquet

    schema, chunks = _peek_schema(chunks)
    with parquet.ParquetWriter(UnclosableWriter(file), schema) as writer:
        for group in coalesce(chunks, _ROW_GROUP_BYTES):
            writer.write_table(group)


def write_feather(chunks: Chunks, file: IO[bytes]) -> None:
    """Write Arrow's IPC file format."""
    schema, chunks = _peek_schema(chunks)
    groups: Iterable[pa.Table] = coalesce(chunks, _ROW_GROUP_BYTES)
    if "dictionary<" in str(schema.types):  # The format allows only one dictionary for each column, at any depth.
        groups = [pa.concat_tables(groups).unify_dictionaries()]
    with pa.ipc.new_file(UnclosableWriter(file), schema) as writer:
        for group in groups:
            writer.write_table(group)


def _python_values(column: pa.ChunkedArray) -> list[object]:
    """Return a column's values as Python objects that print with exactly the precision that was stored."""
    if pa.types.is_float32(column.type):  # Widened directly, 0.1 would print as 0.10000000149011612.
        return column.cast(pa.string()).cast(pa.float64()).to_pylist()
    if getattr(column.type, "unit", "") == "ns":  # Python's times have no nanoseconds.
        return column.cast(pa.string()).to_pylist()
    try:
        return column.to_pylist()
    except OverflowError:  # Python's dates end with the year 9999.
        return column.cast(pa.string()).to_pylist()


def _python_rows(chunk: pa.Table) -> Iterator[tuple[object, ...]]:
    return zip(*map(_python_values, chunk.columns), strict=True)


def as_text(value: object) -> str:
    """Return a value as the text of one cell. Lists and dicts become JSON, and bytes that are not UTF-8 Base64."""
    if isinstance(value, list | dict):
        return as_json(value)
    if isinstance(value, bytes):
        try:
            return value.decode()
        except UnicodeDecodeError:
            return base64.b64encode(value).decode()
    return "" if value is None else str(value)


def as_json(value: object) -> str:
    """Return a value as JSON. Whatever JSON has no type for becomes a string."""
    return json.dumps(value, ensure_ascii=False, default=as_text)


def write_delimited(chunks: Chunks, file: IO[bytes], separator: str) -> None:
    """Write CSV or TSV in UTF-8, with a header."""
    for index, chunk in enumerate(map(flatten, chunks)):
        text = io.StringIO()
        plain_writer = csv.writer(text, delimiter=separator, lineterminator="\n")
        quoting_writer = csv.writer(text, delimiter=separator, lineterminator="\n", quoting=csv.QUOTE_ALL)
        header = [chunk.column_names] if index == 0 else []
        if header and any(map(str.isdigit, chunk.column_names)):  # Quotes tell numbered columns from a row of numbers.
            quoting_writer.writerow(header.pop())
        for row in chain(header, _python_rows(chunk)):
            cells = [as_text(value) for value in row]
            # Without quotes, a leading # would be read back as a comment, and a carriage return as a line end.
            needs_quotes = cells[0].startswith("#") or "\r" in "".join(cells)
            writer = quoting_writer if needs_quotes else plain_writer
            writer.writerow(cells)
        file.write(text.getvalue().encode())


def write_text(chunks: Chunks, file: IO[bytes]) -> None:
    """Write a single column of texts or paths as bare lines, and any other table with tabs between its cells."""
    schema, chunks = _peek_schema(chunks)
    if schema.names not in (["text"], ["path"]):
        write_delimited(chunks, file, "\t")
        return
    for chunk in chunks:
        lines = [as_text(value) for value in _python_values(chunk.column(0))]
        if any("\n" in line or "\r" in line or not line.strip() for line in lines):
            raise CoresetError("A .txt file cannot hold a text that is empty or spans lines. Write a .csv file.")
        file.write("".join(f"{line}\n" for line in lines).encode())


def _json_objects(chunks: Chunks) -> Iterator[bytes]:
    """Yield each row as an encoded JSON object. NaN becomes null, since JSON has no NaN."""
    for chunk in chunks:
        names = chunk.column_names
        for row in _python_rows(chunk):
            values = (None if isinstance(value, float) and math.isnan(value) else value for value in row)
            yield as_json(dict(zip(names, values, strict=True))).encode()


def write_json_lines(chunks: Chunks, file: IO[bytes]) -> None:
    for line in _json_objects(chunks):
        file.write(line + b"\n")


def write_json(chunks: Chunks, file: IO[bytes]) -> None:
    write_json_array(_json_objects(chunks), file)


def write_json_array(objects: Iterable[bytes], file: IO[bytes]) -> None:
    """Write encoded JSON objects as an array, with one object on each line."""
    file.write(b"[")
    for index, line in enumerate(objects):
        separator = b",\n" if index else b"\n"
        file.write(separator + line)
    file.write(b"\n]\n")


def write_npy(chunks: Chunks, file: IO[bytes]) -> None:
    """Write a matrix if that keeps every value, and otherwise a structured array with a field for each column."""
    columns = _numpy_columns(chunks)
    arrays = list(columns.values())
    have_one_type = len({values.dtype for values in arrays}) == 1
    if have_one_type or all(map(_fits_float64, arrays)):
        array = np.column_stack(arrays)
    else:
        array = np.empty(len(arrays[0]), [(name, values.dtype, values.shape[1:]) for name, values in columns.items()])
        for name, values in columns.items():
            array[name] = values
    write_npy_chunks(file, [array], len(array))


def _fits_float64(values: np.ndarray) -> bool:
    if values.dtype.kind in "iu":
        return bool((abs(values) < 2**53).all())
    return values.dtype.kind in "bf"


def write_npz(chunks: Chunks, file: IO[bytes]) -> None:
    """Write an array for each column, but join columns such as a.0, a.1, a.2 into the matrix that they came from.

    Columns named 0, 1, 2 become the matrix x.
    """
    columns = _numpy_columns(chunks)
    members: dict[str, list[np.ndarray]] = {}
    for name, values in columns.items():
        prefix, _, position = name.rpartition(".")
        matrix_name = prefix or "x"
        matrix_columns = members.get(matrix_name, [])
        is_next_column = position == str(len(matrix_columns)) and matrix_name not in columns and values.ndim == 1
        has_same_type = not matrix_columns or matrix_columns[0].dtype.kind == values.dtype.kind
        members.setdefault(matrix_name if is_next_column and has_same_type else name, []).append(values)
    with zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, arrays in members.items():
            array = np.column_stack(arrays) if len(arrays) > 1 else arrays[0]
            write_npz_member(archive, name, [array], len(array))


def _numpy_columns(chunks: Chunks) -> dict[str, np.ndarray]:
    table = flatten(pa.concat_tables(chunks))
    columns = zip(table.column_names, table.columns, strict=True)
    return {name: _column_to_numpy(name, combine_chunks(column)) for name, column in columns}


def _column_to_numpy(name: str, column: pa.Array) -> np.ndarray:
    """Convert a column to an array that needs no pickling. Lists must all have one length, and add a dimension."""
    if not pa.types.is_nested(column.type):
        values = column.to_numpy(zero_copy_only=False)
        return np.array([as_text(value) for value in values]) if values.dtype.hasobject else values
    is_list = not pa.types.is_map(column.type) and hasattr(column, "value_lengths")
    if not is_list or column.null_count or len(column.value_lengths().unique()) != 1:
        raise CoresetError(
            f'Column "{name}" does not fit a NumPy array. Write a .parquet file, or pass ', Option("drop", name), "."
        )
    items = _column_to_numpy(name, column.flatten())
    return items.reshape(len(column), -1, *items.shape[1:])


def write_workbook(chunks: Chunks, file: IO[bytes]) -> None:
    schema, flat_chunks = _peek_schema(map(flatten, chunks))
    rows = chain.from_iterable(map(_python_rows, flat_chunks))
    write_sheet(chain([schema.names], rows), file, "Sheet1")


def write_sheet(rows: Iterable[Sequence[object]], file: IO[bytes], name: str) -> None:
    """Write an Excel workbook that has these rows in its only sheet."""
    import xlsxwriter

    content = io.BytesIO()
    workbook = xlsxwriter.Workbook(content, {"in_memory": True})  # Otherwise it would use temporary files.
    workbook.set_properties({"created": datetime(2000, 1, 1, tzinfo=UTC)})  # Equal rows then give equal bytes.
    sheet = workbook.add_worksheet(name[:31])
    time_formats = {
        time_type: workbook.add_format({"num_format": pattern}) for time_type, pattern in _EXCEL_TIME_FORMATS.items()
    }
    for row, cells in enumerate(rows):
        for column, value in enumerate(cells):
            if _write_cell(sheet, row, column, value, time_formats) != 0:
                raise CoresetError(
                    f"Row {row + 1:,} exceeds Excel's limits of 1,048,576 rows, 16,384 columns and 32,767 characters "
                    "in a cell. Write another format."
                )
    workbook.close()
    file.write(content.getbuffer())


def _write_cell(sheet: "Worksheet", row: int, column: int, value: object, time_formats: dict[type, "Format"]) -> int:
    """Write one value, and return XlsxWriter's status, which is 0 unless the cell exceeds a limit.

    A value that Excel would alter is written as text. Text is never interpreted as a formula or a link.
    """
    if value is None or value == "" or value != value:
        return 0
    if isinstance(value, bool):
        return sheet.write_boolean(row, column, value)
    if _is_excel_number(value):
        return sheet.write_number(row, column, value)
    if _is_excel_time(value):
        return sheet.write_datetime(row, column, value, time_formats[type(value)])
    return sheet.write_string(row, column, as_text(value))


def _is_excel_number(value: object) -> bool:
    if isinstance(value, float):
        return math.isfinite(value)
    return isinstance(value, int | Decimal) and len(Decimal(value).as_tuple().digits) <= _MAX_EXCEL_DIGITS


def _is_excel_time(value: object) -> bool:
    if type(value) not in _EXCEL_TIME_FORMATS or getattr(value, "tzinfo", None):
        return False
    return not isinstance(value, date) or value.year >= _MIN_EXCEL_YEAR


WRITERS: dict[str, Writer] = {
    ".csv": partial(write_delimited, separator=","),
    ".tsv": partial(write_delimited, separator="\t"),
    ".txt": write_text,
    ".jsonl": write_json_lines,
    ".ndjson": write_json_lines,
    ".json": write_json,
    ".parquet": write_parquet,
    ".pq": write_parquet,
    ".arrow": write_feather,
    ".feather": write_feather,
    ".ipc": write_feather,
    ".npy": write_npy,
    ".npz": write_npz,
    ".xlsx": write_workbook,
}
