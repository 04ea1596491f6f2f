"""Writing a workbook of one sheet."""

import io
import math
from collections.abc import Iterable, Sequence
from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal
from itertools import chain
from typing import IO, Any

from coreset.errors import CoresetError
from coreset.io.nesting import flatten
from coreset.io.writing.converting import Pieces, as_text, python_rows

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
