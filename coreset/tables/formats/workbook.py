"""One sheet of a workbook."""

import io
import warnings
from collections.abc import Iterable, Iterator, Sequence
from datetime import date, datetime, time
from typing import IO, Any

import pyarrow as pa

from coreset.errors import CoresetError, did_you_mean
from coreset.tables.bridge import from_strings
from coreset.tables.formats.columnar import ArrowTable
from coreset.tables.reading import Reading
from coreset.tables.storage import Source
from coreset.tables.table import Extra, Rows, counted, unique_names
from coreset.tables.text.layout import Row, count_notes, describe_titles, excerpt, find_layout, is_comment
from coreset.tables.text.totals import TOTALS_NOTE, ends_in_totals
from coreset.tables.values.spelling import find_conventions
from coreset.tables.writing.sheet_writer import write_sheet

Grid = list[list[Any]]

_COVER_ROWS = 12
_HEAD_ROWS = 200


class Workbook(ArrowTable):
    suffix = ".xlsx"

    def __init__(self, source: Source, reading: Reading) -> None:
        self.source, self.reading, self.name, self.paths = source, reading, source.name, source.paths
        self.sheet, grid, others = _read_sheet(source, reading.sheet)
        self.format = f'workbook, sheet "{self.sheet}"'
        skip = reading.skip or 0
        skip += next((at for at, row in enumerate(grid[skip:]) if any(_words(row))), len(grid))
        if skip >= len(grid):
            raise CoresetError(f'Sheet "{self.sheet}" of {self.name} has no rows.')
        head = [_words(row) for row in grid[skip : skip + _HEAD_ROWS]]
        layout = find_layout(head, reading.header, titles=reading.skip is None)
        self.notes = describe_titles(head, layout)
        if others and reading.sheet is None:
            self.notes += [f'Read sheet "{self.sheet}" and not {excerpt([", ".join(others)])} (--sheet chooses).']
        self.above, self.header = grid[: skip + layout.first], None if layout.header is None else skip + layout.header
        self.rows = self._data_rows(grid[skip + layout.first :], layout.numbered)
        given = [""] * layout.width if layout.header is None else head[layout.header]
        self.names = unique_names(given)
        columns = zip(self.names, given, zip(*self.rows, strict=True), strict=False)
        super().__init__(pa.table({name: _column(cells) for name, own, cells in columns if own or any(_words(cells))}))
        texts = ([cell for cell in row if isinstance(cell, str)] for row in self.rows[:_HEAD_ROWS])
        self.decimal, self.dates = find_conventions(texts, None)
        if self.rows and ends_in_totals(self, _words(self.rows[-1])):
            super().__init__(self.data[:-1])
            self.notes.append(TOTALS_NOTE)

    def __reduce__(self) -> tuple[Any, ...]:
        return Workbook, (self.source, self.reading)

    def _data_rows(self, grid: Grid, numbered: bool) -> Grid:
        width = len(grid[0]) if grid else 0
        end = count_notes(lambda at: _words(grid[at]), len(grid), width)
        if end < len(grid):
            self.notes = [*self.notes, f"Passed over a note below the data: {excerpt(_words(grid[end]))}."]
        rows = [row for row in grid[:end] if any(_word(cell).strip() for cell in row)]
        rows = [row for row in rows if not (_word(row[0]).startswith("#") and is_comment(_words(row), width, numbered))]
        if len(rows) < end:
            self.notes = [*self.notes, f"Passed over {counted(end - len(rows), 'empty or comment row')}."]
        return rows

    def content(self) -> Iterator[Any]:
        yield repr((len(self.above), self.row_count)).encode()
        yield from self.source.raw_blocks()

    def can_copy(self) -> bool:
        return True

    def copy(self, rows: Rows, file: IO[bytes], drop: Sequence[str], extra: Extra) -> None:
        kept = [at for at, name in enumerate(self.names) if name not in drop]
        added = [values.tolist() for values in extra.values()]
        above = [[row[at] for at in kept] for row in self.above]
        if self.header is not None:
            above[self.header] += extra
        body = [[self.rows[row][at] for at in kept] + [own[place] for own in added] for place, row in enumerate(rows)]
        write_sheet(above + body, file, self.sheet)


def _read_sheet(source: Source, wanted: str | None) -> tuple[str, Grid, list[str]]:
    """The sheet's name and cells, and the names of the others. By default it is the first that is more than a cover."""
    from python_calamine import CalamineError, CalamineWorkbook, SheetVisibleEnum

    with source.errors(CalamineError), warnings.catch_warnings(action="ignore", category=DeprecationWarning):
        book = CalamineWorkbook.from_filelike(io.BytesIO(b"".join(source.raw_blocks())))
        names = book.sheet_names
        visible = [sheet.name for sheet in book.sheets_metadata if sheet.visible == SheetVisibleEnum.Visible]
        choices = (visible or names) if wanted is None else [_find_sheet(names, str(wanted), source.name)]
        tables = (
            sheet for sheet in map(book.get_sheet_by_name, choices) if sheet.width > 1 and sheet.height > _COVER_ROWS
        )
        sheet = next(tables, None) or max(map(book.get_sheet_by_name, choices), key=lambda sheet: sheet.height)
        return sheet.name, sheet.to_python(skip_empty_area=False), [name for name in names if name != sheet.name]


def _find_sheet(names: list[str], wanted: str, file_name: str) -> str:
    known = {str(at): name for at, name in enumerate(names, 1)} | {name.casefold(): name for name in names}
    if wanted.casefold() not in known:
        raise CoresetError(f'{file_name} has no sheet "{wanted}". {did_you_mean(wanted, names)}')
    return known[wanted.casefold()]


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
