"""Read one sheet of an Excel or OpenDocument workbook as a table, and copy its rows to a new workbook.

calamine reads the cells. The table is then found among them by the same rules as in a text file, so that a report has
the same rows whichever way it was saved.
"""

import io
import re
import zipfile
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from datetime import date, datetime, time
from typing import IO, TYPE_CHECKING, cast
from xml.etree import ElementTree

import pyarrow as pa

from coreset.arrays import IntArray
from coreset.errors import CoresetError, Option, did_you_mean, pluralize, quote_row
from coreset.io.arrow import ArrowTable
from coreset.io.convert import write_sheet
from coreset.io.extra_rows import (
    ROWS_BELOW_BREAK,
    TAIL_ROWS,
    check_one_table,
    describe_layout,
    describe_legend,
    find_legend,
    find_repeatable_rows,
    find_totals,
    is_comment,
)
from coreset.io.files import InputFile
from coreset.io.interop import from_strings
from coreset.io.layout import Body, Layout, Row, find_layout, is_quoted_header
from coreset.io.table import ExtraColumns, unique_names
from coreset.io.value_formats import infer_conventions, looks_like_value
from coreset.options import ReadOptions
from coreset.runtime.compute import check_memory, current_limits

if TYPE_CHECKING:
    from python_calamine import CalamineSheet

CellRows = list[list[object]]  # A sheet's rows of cells. An empty cell is an empty string.
CellRange = tuple[tuple[int, int], tuple[int, int]]  # The first and the last (row, column) of a range.

_PREVIEW_ROWS = 200  # The layout is found from this many rows.
_VALUE_WEIGHT = 10  # In choosing a sheet, a number or a date counts as this many cells of words.
_MEMORY_PER_XML_BYTE = 4
_MEMORY_PER_BINARY_BYTE = 16
# This matches the XML of a cell that has a formula, and either no value or the value that is filled in for %s.
_FORMULA_CELL = rb'<c r="([A-Z]+)(\d+)"(?![^>]*t="str")[^>]*><f(?:[^>]*/>|[^<]*</f>)(?:</c>|<v ?/>|<v>%s</v>)'


@dataclass(frozen=True)
class _Sheet:
    name: str
    grid: CellRows
    merged_ranges: list[CellRange]
    other_names: list[str]  # The names of the workbook's other sheets.


class WorkbookTable(ArrowTable):
    """The table on one sheet of a workbook, which is read whole."""

    suffix = ".xlsx"
    read_options = ("sheet", "header", "header_lines", "skip", "footer")

    def __init__(self, source: InputFile, options: ReadOptions) -> None:
        self._source = source
        self._options = options
        self.name = source.name
        self.paths = source.paths
        sheet = _read_sheet(source, options.sheet)
        self._sheet_name = sheet.name
        self.format = f'workbook, sheet "{sheet.name}"'

        # The layout's row numbers count from `start`.
        start = _find_first_filled_row(sheet, options.skip or 0, self.name)
        preview = [_row_to_text(row) for row in sheet.grid[start : start + _PREVIEW_ROWS]]
        body = Body(preview, len(preview[0]))
        layout = find_layout(self.name, preview, body, options, (), start)
        is_text = [[isinstance(cell, str) for cell in row] for row in sheet.grid[start : start + 2]]
        if layout == Layout(None, 0, body) and is_quoted_header(preview[0], is_text[0], is_text[-1]):
            layout = Layout(0, 1, body)
        first_data_row = start + layout.first_data_row
        self._preamble = sheet.grid[:first_data_row]
        self._header_row = None if layout.header_row is None else start + layout.header_row
        header = [""] * body.width if layout.header_row is None else preview[layout.header_row]
        self._names = unique_names(header)  # Unlike the schema, these include any empty columns.

        _check_formulas_have_values(source, sheet.name, first_data_row)
        _fill_merged_cells(sheet, first_data_row)
        repeatable_rows = [sheet.grid[start + index] for index in find_repeatable_rows(preview, layout)]
        rows, legend = _split_off_legend(sheet.grid[first_data_row:], body, options.footer)
        if not layout.is_given:
            check_one_table(self.name, _rows_below_breaks(rows), preview[: layout.first_data_row], body)
        self._rows = [row for row in rows if not (_is_blank(row) or row in repeatable_rows or _is_comment(row, body))]
        skipped_count = len(rows) - len(self._rows)
        self._load_columns(header)
        total_notes = self._drop_totals(header)

        notes = describe_layout(preview, layout)
        if sheet.other_names and options.sheet is None:
            others = quote_row([", ".join(sheet.other_names)])
            notes.append(f'Read the sheet "{sheet.name}" and skipped {others}. Choose another with {Option("sheet")}.')
        notes += describe_legend(legend)
        if skipped_count:
            notes.append(f"Skipped {pluralize(skipped_count, 'empty, comment or repeated header row')}.")
        self.notes = notes + total_notes
        self.read_plan = {
            "sheet": sheet.name,
            "skip": start + layout.top_row,
            "header_lines": layout.first_data_row - layout.top_row,
            "footer": sum(map(any, legend)),
        }

    def __reduce__(self) -> tuple[type["WorkbookTable"], tuple[InputFile, ReadOptions]]:
        """Have a worker read the file again, so that the cells are not pickled."""
        return WorkbookTable, (self._source, self._options)

    def _load_columns(self, header: Row) -> None:
        """Convert the rows to Arrow, leaving out the columns that have neither a name nor a value."""
        columns = {}
        for name, heading, cells in zip(self._names, header, zip(*self._rows, strict=True), strict=False):
            if heading or not _is_blank(cells):
                columns[name] = _to_arrow(cells)
        super().__init__(pa.table(columns))
        text_cells = ([cell for cell in row if isinstance(cell, str)] for row in self._rows[:_PREVIEW_ROWS])
        self.decimal, self.dates = infer_conventions(text_cells, None)

    def _drop_totals(self, header: Row) -> list[str]:
        """Drop any rows of totals, and return the notes on them."""
        loaded = set(self.schema.names)
        positions = [position for position, name in enumerate(self._names) if name in loaded]
        head = [_row_to_text(row[position] for position in positions) for row in self._rows[:TAIL_ROWS]]
        tail = [_row_to_text(row[position] for position in positions) for row in self._rows[-TAIL_ROWS:]]
        totals, notes = find_totals(self, head, tail)
        if dropped := set(totals.tolist()):
            self._rows = [row for index, row in enumerate(self._rows) if index not in dropped]
            self._load_columns(header)
        return notes

    def fingerprint_parts(self) -> Iterator[bytes]:
        yield repr((len(self._preamble), self.row_count)).encode()
        yield from self._source.raw_blocks()

    def can_copy(self) -> bool:
        return True

    def copy_to(self, rows: IntArray, file: IO[bytes], drop: Sequence[str], extra: ExtraColumns) -> None:
        kept = [position for position, name in enumerate(self._names) if name not in drop]
        grid = [[row[position] for position in kept] for row in self._preamble]
        if self._header_row is not None:
            grid[self._header_row] += extra.keys()
        added_columns = [values.tolist() for values in extra.values()]
        for index, row in enumerate(rows):
            kept_cells = [self._rows[row][position] for position in kept]
            grid.append(kept_cells + [column[index] for column in added_columns])
        write_sheet(grid, file, self._sheet_name)


# Finding the rows


def _find_first_filled_row(sheet: _Sheet, skip: int, file_name: str) -> int:
    for index in range(skip, len(sheet.grid)):
        if not _is_blank(sheet.grid[index]):
            return index
    raise CoresetError(f'Sheet "{sheet.name}" of {file_name} has no rows.')


def _fill_merged_cells(sheet: _Sheet, first_data_row: int) -> None:
    """Copy each cell that is merged down over several rows of data into all of them."""
    for (top, left), (bottom, _) in sheet.merged_ranges:
        if top < first_data_row:
            continue
        for row in sheet.grid[top + 1 : bottom + 1]:
            row[left : left + 1] = sheet.grid[top][left : left + 1]  # A merged range may lie outside the grid.


def _split_off_legend(grid: CellRows, body: Body, footer: int | None) -> tuple[CellRows, list[Row]]:
    """Return the rows down to the last row of data, and the legend below them."""
    stop = len(grid)
    while stop and _is_blank(grid[stop - 1]):
        stop -= 1
    legend = find_legend(map(_row_to_text, reversed(grid[:stop])), body, footer)
    return grid[: stop - len(legend)], legend


def _rows_below_breaks(grid: CellRows) -> list[Row]:
    """Return each blank row or title as text, with the few rows below it."""
    breaks = [index for index, row in enumerate(grid) if _is_blank(row[1:])] if grid and len(grid[0]) > 1 else []
    nearby = {min(index + step, len(grid) - 1) for index in breaks for step in range(ROWS_BELOW_BREAK)}
    return [_row_to_text(grid[index]) for index in sorted(nearby)]


def _is_blank(cells: Iterable[object]) -> bool:
    return not any(str(cell).strip() for cell in cells)


def _is_comment(row: list[object], body: Body) -> bool:
    return str(row[0]).startswith("#") and is_comment(_row_to_text(row), body)


# Converting the cells


def _is_whole(number: float) -> bool:
    """Test whether a number is an integer that float64 holds exactly. A workbook stores all numbers as floats."""
    return number % 1 == 0 and abs(number) < 2**53


def _cell_to_text(cell: object) -> str:
    return str(int(cell)) if isinstance(cell, float) and _is_whole(cell) else str(cell)


def _row_to_text(cells: Iterable[object]) -> Row:
    return [_cell_to_text(cell).strip() for cell in cells]


def _to_arrow(cells: Sequence[object]) -> pa.Array:
    """Convert a column to the type that its cells share, or to text if they share none."""
    values = [None if cell == "" else cell for cell in cells]
    types = set(map(type, values)) - {type(None)}
    if types and types <= {int, float}:
        are_whole = all(_is_whole(value) for value in values if isinstance(value, int | float))
        return pa.array(values, pa.float64()).cast(pa.int64() if are_whole else pa.float64())
    if types == {date, datetime}:
        return pa.array([datetime.combine(value, time()) if type(value) is date else value for value in values])
    if len(types) == 1 and str not in types:
        return pa.array(values)
    return from_strings([_cell_to_text(cell) for cell in cells])


# Reading the file


def _read_sheet(source: InputFile, wanted: str | None) -> _Sheet:
    """Read the sheet with this name or number. By default, read the visible one that holds the data."""
    from python_calamine import CalamineError, CalamineWorkbook, SheetVisibleEnum

    check_memory(_estimate_memory(source), current_limits().memory, f"Reading {source.name}")
    is_open_document = _has_member(source, "content.xml")
    with source.reading_errors(CalamineError):
        workbook = CalamineWorkbook.from_filelike(io.BytesIO(b"".join(source.raw_blocks())))
        names = workbook.sheet_names
        if wanted is None:
            visible = [sheet.name for sheet in workbook.sheets_metadata if sheet.visible == SheetVisibleEnum.Visible]
            candidates = visible or names
        else:
            candidates = [_find_sheet_name(names, str(wanted), source.name)]
        sheets = [workbook.get_sheet_by_name(name, load_merged_cells=not is_open_document) for name in candidates]
        sheet = _choose_data_sheet(sheets) if len(sheets) > 1 else sheets[0]
        merged_ranges = _read_ods_merged_ranges(source, sheet.name) if is_open_document else sheet.merged_cell_ranges
        other_names = [name for name in names if name != sheet.name]
        last_row, last_column = sheet.end or (0, 0)  # A single distant cell makes the grid this large.
        check_memory(8 * last_row * (last_column + 16), current_limits().memory, f"Reading {source.name}")
        grid = cast(CellRows, sheet.to_python(skip_empty_area=False))
        return _Sheet(sheet.name, grid, merged_ranges, other_names)


def _estimate_memory(source: InputFile) -> int:
    """Estimate the memory that the cells take, from the uncompressed size of the parts that hold them."""
    if source.compression != ".zip":
        return _MEMORY_PER_BINARY_BYTE * source.stamp.size
    factors = {".xml": _MEMORY_PER_XML_BYTE, ".bin": _MEMORY_PER_BINARY_BYTE}
    with source.open_raw() as file, zipfile.ZipFile(file) as archive:
        return sum(factors.get(member.filename[-4:], 0) * member.file_size for member in archive.infolist())


def _has_member(source: InputFile, name: str) -> bool:
    return source.compression == ".zip" and name in source.members()


def _find_sheet_name(names: list[str], wanted: str, file_name: str) -> str:
    """Return the sheet that the user means by a name in any letter case, or by a number from 1."""
    by_number = {str(number): name for number, name in enumerate(names, 1)}
    known = by_number | {name.casefold(): name for name in names}
    if wanted.casefold() not in known:
        raise CoresetError(f'{file_name} has no sheet "{wanted}". {did_you_mean(wanted, names)}')
    return known[wanted.casefold()]


def _choose_data_sheet(sheets: Sequence["CalamineSheet"]) -> "CalamineSheet":
    """Return the first sheet with at least half as much data as any other. Covers and legends hold mostly words."""
    amounts = [_estimate_amount_of_data(sheet) for sheet in sheets]
    return next(sheet for sheet, amount in zip(sheets, amounts, strict=True) if 2 * amount >= max(amounts))


def _estimate_amount_of_data(sheet: "CalamineSheet") -> float:
    rows = [_row_to_text(row) for row in sheet.to_python(nrows=_PREVIEW_ROWS)] if sheet.height else []
    amount = sum(_VALUE_WEIGHT if looks_like_value(cell) else 1 for row in rows for cell in row if cell)
    return amount * sheet.height / max(1, len(rows))


def _check_formulas_have_values(source: InputFile, sheet_name: str, first_data_row: int) -> None:
    """Refuse an .xlsx sheet whose data holds a formula that was never calculated.

    Libraries that write formulas cannot calculate them. They leave the value empty, or write 0 and ask the spreadsheet
    program to calculate everything on loading.
    """
    if not _has_member(source, "xl/workbook.xml"):
        return
    with (
        source.open_raw() as file,
        source.reading_errors(KeyError, ElementTree.ParseError),
        zipfile.ZipFile(file) as archive,
    ):
        awaits_calculation = b'fullCalcOnLoad="1"' in archive.read("xl/workbook.xml")
        xml = archive.read(_find_sheet_member(archive, sheet_name))
    if b"</f>" not in xml:
        return
    placeholder = b"0?" if awaits_calculation else b""
    for match in re.finditer(_FORMULA_CELL % placeholder, xml):
        column, row = match[1].decode(), int(match[2])
        if row > first_data_row:  # A workbook counts its rows from 1.
            fault = f"Cell {column}{row} of {source.name} has a formula that was never calculated"
            raise CoresetError(f"{fault}. Open the workbook in a spreadsheet program, and save it.")


def _find_sheet_member(archive: zipfile.ZipFile, sheet_name: str) -> str:
    """Return the path of a sheet's XML inside an .xlsx archive."""
    sheets = ElementTree.fromstring(archive.read("xl/workbook.xml")).iterfind(".//{*}sheet")
    relationship_ids = {sheet.get("name"): _attributes(sheet)["id"] for sheet in sheets}
    relationships = ElementTree.fromstring(archive.read("xl/_rels/workbook.xml.rels"))
    targets = {relationship.get("Id"): relationship.get("Target", "") for relationship in relationships}
    target = targets[relationship_ids[sheet_name]]
    return target[1:] if target.startswith("/") else f"xl/{target}"


def _read_ods_merged_ranges(source: InputFile, sheet_name: str) -> list[CellRange]:
    """Return the ranges that are merged over several rows of an .ods sheet. calamine finds them only in Excel files."""
    with source.open_raw() as file, zipfile.ZipFile(file) as archive:
        xml = archive.read("content.xml")
    if b"number-rows-spanned" not in xml:
        return []
    sheets = ElementTree.fromstring(xml).iterfind(".//{*}table")
    sheet = next(sheet for sheet in sheets if _attributes(sheet).get("name") == sheet_name)
    merged_ranges = []
    top = 0
    for row in sheet.iterfind(".//{*}table-row"):
        left = 0
        for cell in map(_attributes, row):
            height = int(cell.get("number-rows-spanned", 1))
            if height > 1:
                merged_ranges.append(((top, left), (top + height - 1, left)))
            left += int(cell.get("number-columns-repeated", 1))
        top += int(_attributes(row).get("number-rows-repeated", 1))
    return merged_ranges


def _attributes(element: ElementTree.Element) -> dict[str, str]:
    """Return an element's attributes by their names without the XML namespace."""
    return {name.rpartition("}")[2]: value for name, value in element.items()}
