"""The cells of one sheet of a workbook."""

import io
import re
import zipfile
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from datetime import date, datetime, time
from typing import IO, Any
from xml.etree import ElementTree

import pyarrow as pa

from coreset.arrays import IntArray
from coreset.errors import CoresetError, did_you_mean, pluralize
from coreset.io.arrow import ArrowTable
from coreset.io.convert import write_sheet
from coreset.io.files import InputFile
from coreset.io.interop import from_strings
from coreset.io.layout import (
    TAIL_ROWS,
    Layout,
    Row,
    describe_layout,
    excerpt,
    find_layout,
    header_copies,
    is_comment,
    start_of_notes,
)
from coreset.io.table import ExtraColumns, unique_names
from coreset.io.totals import find_totals
from coreset.io.value_formats import find_conventions
from coreset.options import ReadOptions

Grid = list[list[Any]]

_COVER_ROWS = 12
_FORMULA = rb'<c r="([A-Z]+)(\d+)"(?![^>]*t="str")[^>]*><f(?:[^>]*/>|[^<]*</f>)(?:</c>|<v ?/>|<v>%s</v>)'


@dataclass
class Sheet:
    name: str
    grid: Grid
    merged: list[tuple[tuple[int, int], tuple[int, int]]]  # first and last (row, column) of each merged range
    others: list[str]  # the workbook's other sheets


def read_sheet(source: InputFile, wanted: str | None) -> Sheet:
    """By default the first sheet that is more than a cover."""
    from python_calamine import CalamineError, CalamineWorkbook, SheetVisibleEnum

    is_open_document = "content.xml" in _members(source)
    with source.reading_errors(CalamineError):
        book = CalamineWorkbook.from_filelike(io.BytesIO(b"".join(source.raw_blocks())))
        names = book.sheet_names
        visible = [sheet.name for sheet in book.sheets_metadata if sheet.visible == SheetVisibleEnum.Visible]
        choices = (visible or names) if wanted is None else [_find_sheet(names, str(wanted), source.name)]
        sheet = _first_table(book.get_sheet_by_name(name, load_merged_cells=not is_open_document) for name in choices)
        merged = _merged_in_ods(source, sheet.name) if is_open_document else sheet.merged_cell_ranges
        others = [name for name in names if name != sheet.name]
        return Sheet(sheet.name, sheet.to_python(skip_empty_area=False), merged, others)


def check_calculated(source: InputFile, sheet: str, first_row: int) -> None:
    """Refuse formulas without values among the data. A program that writes them leaves each empty, or 0."""
    if "xl/workbook.xml" not in _members(source):
        return
    with (
        source.open_raw() as file,
        source.reading_errors(KeyError, ElementTree.ParseError),
        zipfile.ZipFile(file) as archive,
    ):
        is_stale = b'fullCalcOnLoad="1"' in archive.read("xl/workbook.xml")
        cells = archive.read(_sheet_member(archive, sheet))
    for found in re.finditer(_FORMULA % (b"0?" if is_stale else b""), cells) if b"</f>" in cells else ():
        if int(found[2]) > first_row:
            fault = f"Cell {(found[1] + found[2]).decode()} of {source.name} has a formula that was never calculated"
            raise CoresetError(f"{fault}. Open the workbook in a spreadsheet program, and save it.")


def _members(source: InputFile) -> list[str]:
    return source.members() if source.compression == ".zip" else []


def _find_sheet(names: list[str], wanted: str, file_name: str) -> str:
    known = {str(at): name for at, name in enumerate(names, 1)} | {name.casefold(): name for name in names}
    if wanted.casefold() not in known:
        raise CoresetError(f'{file_name} has no sheet "{wanted}". {did_you_mean(wanted, names)}')
    return known[wanted.casefold()]


def _first_table(sheets: Iterable[Any]) -> Any:
    """Or the longest sheet, if all are small."""
    covers = []
    for sheet in sheets:
        if sheet.width > 1 and sheet.height > _COVER_ROWS:
            return sheet
        covers.append(sheet)
    return max(covers, key=lambda sheet: sheet.height)


def _sheet_member(archive: zipfile.ZipFile, name: str) -> str:
    sheets = ElementTree.fromstring(archive.read("xl/workbook.xml")).iterfind(".//{*}sheet")
    link = {sheet.get("name"): _attributes(sheet)["id"] for sheet in sheets}[name]
    links = ElementTree.fromstring(archive.read("xl/_rels/workbook.xml.rels"))
    target = {other.get("Id"): other.get("Target", "") for other in links}[link]
    return target[1:] if target.startswith("/") else f"xl/{target}"


def _merged_in_ods(source: InputFile, name: str) -> list[Any]:
    """calamine finds merged cells in every format but this."""
    with source.open_raw() as file, zipfile.ZipFile(file) as archive:
        content = archive.read("content.xml")
    if b"number-rows-spanned" not in content:
        return []
    tables = ElementTree.fromstring(content).iterfind(".//{*}table")
    merged, top = [], 0
    for row in next(table for table in tables if _attributes(table).get("name") == name).iterfind(".//{*}table-row"):
        left = 0
        for cell in map(_attributes, row):
            if (height := int(cell.get("number-rows-spanned", 1))) > 1:
                merged.append(((top, left), (top + height - 1, left)))
            left += int(cell.get("number-columns-repeated", 1))
        top += int(_attributes(row).get("number-rows-repeated", 1))
    return merged


def _attributes(element: ElementTree.Element) -> dict[str, str]:
    """By their names without a namespace."""
    return {name.rpartition("}")[2]: value for name, value in element.items()}


"""One sheet of a workbook as a table."""


_HEAD_ROWS = 200


class WorkbookTable(ArrowTable):
    suffix = ".xlsx"

    def __init__(self, source: InputFile, reading: ReadOptions) -> None:
        self.source, self.reading, self.name, self.paths = source, reading, source.name, source.paths
        sheet = read_sheet(source, reading.sheet)
        self.sheet, self.format = sheet.name, f'workbook, sheet "{sheet.name}"'
        skip = self._first_filled(sheet.grid, reading.skip or 0)
        head = [_words(row) for row in sheet.grid[skip : skip + _HEAD_ROWS]]
        layout = find_layout(head, reading.header, titles=reading.skip is None)
        self.notes = describe_layout(head, layout)
        if sheet.others and reading.sheet is None:
            self._note(f'Read sheet "{self.sheet}" and not {excerpt([", ".join(sheet.others)])} (--sheet chooses).')
        self.above = sheet.grid[: skip + layout.first]
        self.header = None if layout.header is None else skip + layout.header
        check_calculated(source, sheet.name, len(self.above))
        _fill_merged(sheet, len(self.above))
        copies = [sheet.grid[skip + at] for at in header_copies(head, layout)]
        self.rows = self._data_rows(sheet.grid[len(self.above) :], layout, copies)
        given = [""] * layout.width if layout.header is None else head[layout.header]
        self._hold(given)
        self._leave_out_totals(given)

    def __reduce__(self) -> tuple[Any, ...]:
        return WorkbookTable, (self.source, self.reading)

    def _note(self, note: str) -> None:
        self.notes = [*self.notes, note]

    def _first_filled(self, grid: Grid, skip: int) -> int:
        for at in range(skip, len(grid)):
            if any(_words(grid[at])):
                return at
        raise CoresetError(f'Sheet "{self.sheet}" of {self.name} has no rows.')

    def _data_rows(self, grid: Grid, layout: Layout, header_rows: Grid) -> Grid:
        while grid and _is_empty(grid[-1]):
            grid.pop()
        tail = [_words(row) for row in grid[-TAIL_ROWS:]]
        if footnotes := tail[start_of_notes(tail, layout.width) :]:
            self._note(f"Passed over a note below the data: {excerpt(footnotes[0])}.")
            del grid[-len(footnotes) :]
        rows = [row for row in grid if not (_is_empty(row) or row in header_rows or _is_comment(row, layout))]
        if len(rows) < len(grid):
            self._note(f"Passed over {pluralize(len(grid) - len(rows), 'empty, comment or repeated header row')}.")
        return rows

    def _hold(self, given: Row) -> None:
        """Make columns of the rows, but not of cells with neither a name nor a value."""
        self.names = unique_names(given)
        columns = zip(self.names, given, zip(*self.rows, strict=True), strict=False)
        kept = {name: _column(cells) for name, heading, cells in columns if heading or not _is_empty(cells)}
        super().__init__(pa.table(kept))
        texts = ([cell for cell in row if isinstance(cell, str)] for row in self.rows[:_HEAD_ROWS])
        self.decimal, self.dates = find_conventions(texts, None)

    def _leave_out_totals(self, given: Row) -> None:
        columns = set(self.schema.names)
        places = [at for at, name in enumerate(self.names) if name in columns]
        head = [_words(row[at] for at in places) for row in self.rows[:TAIL_ROWS]]
        tail = [_words(row[at] for at in places) for row in self.rows[-TAIL_ROWS:]]
        totals, notes = find_totals(self, head, tail)
        self.notes = [*self.notes, *notes]
        if left_out := set(totals.tolist()):
            self.rows = [row for at, row in enumerate(self.rows) if at not in left_out]
            self._hold(given)

    def fingerprint_parts(self) -> Iterator[Any]:
        yield repr((len(self.above), self.row_count)).encode()
        yield from self.source.raw_blocks()

    def can_copy(self) -> bool:
        return True

    def copy_to(self, rows: IntArray, file: IO[bytes], drop: Sequence[str], extra: ExtraColumns) -> None:
        kept = [at for at, name in enumerate(self.names) if name not in drop]
        added = [values.tolist() for values in extra.values()]
        above = [[row[at] for at in kept] for row in self.above]
        if self.header is not None:
            above[self.header] += extra
        body = [
            [self.rows[row][at] for at in kept] + [column[place] for column in added] for place, row in enumerate(rows)
        ]
        write_sheet(above + body, file, self.sheet)


def _fill_merged(sheet: Sheet, first_row: int) -> None:
    """A cell that is merged down over several rows of data belongs to each of them."""
    for (top, left), (bottom, _) in sheet.merged:
        for row in sheet.grid[top + 1 : bottom + 1] if top >= first_row else ():
            row[left : left + 1] = sheet.grid[top][left : left + 1]


def _is_empty(cells: Iterable[Any]) -> bool:
    return not any(str(cell).strip() for cell in cells)


def _is_comment(row: list[Any], layout: Layout) -> bool:
    return str(row[0]).startswith("#") and is_comment(_words(row), layout)


def _word(cell: Any) -> str:
    return str(int(cell)) if isinstance(cell, float) and cell.is_integer() and abs(cell) < 2**53 else str(cell)


def _words(cells: Iterable[Any]) -> Row:
    return [_word(cell).strip() for cell in cells]


def _column(cells: Sequence[Any]) -> pa.Array:
    """Typed if the cells agree on a type, and otherwise text."""
    values = [None if cell == "" else cell for cell in cells]
    kinds = set(map(type, values)) - {type(None)}
    if kinds and kinds <= {int, float}:
        are_whole = all(value % 1 == 0 and abs(value) < 2**53 for value in values if value is not None)
        return pa.array(values, pa.float64()).cast(pa.int64() if are_whole else pa.float64())
    if kinds == {date, datetime}:
        return pa.array([datetime.combine(value, time()) if type(value) is date else value for value in values])
    return pa.array(values) if len(kinds) == 1 and str not in kinds else from_strings(list(map(_word, cells)))
