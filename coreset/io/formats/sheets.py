"""The cells of one sheet of a workbook."""

import io
import re
import zipfile
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any
from xml.etree import ElementTree

from coreset.errors import CoresetError, did_you_mean
from coreset.io.storage import Source

Grid = list[list[Any]]

_COVER_ROWS = 12
_FORMULA = rb'<c r="([A-Z]+)(\d+)"(?![^>]*t="str")[^>]*><f(?:[^>]*/>|[^<]*</f>)(?:</c>|<v ?/>|<v>%s</v>)'


@dataclass
class Sheet:
    name: str
    grid: Grid
    merged: list[tuple[tuple[int, int], tuple[int, int]]]  # first and last (row, column) of each merged range
    others: list[str]  # the workbook's other sheets


def read_sheet(source: Source, wanted: str | None) -> Sheet:
    """By default the first sheet that is more than a cover."""
    from python_calamine import CalamineError, CalamineWorkbook, SheetVisibleEnum

    is_open_document = "content.xml" in _members(source)
    with source.errors(CalamineError):
        book = CalamineWorkbook.from_filelike(io.BytesIO(b"".join(source.raw_blocks())))
        names = book.sheet_names
        visible = [sheet.name for sheet in book.sheets_metadata if sheet.visible == SheetVisibleEnum.Visible]
        choices = (visible or names) if wanted is None else [_find_sheet(names, str(wanted), source.name)]
        sheet = _first_table(book.get_sheet_by_name(name, load_merged_cells=not is_open_document) for name in choices)
        merged = _merged_in_ods(source, sheet.name) if is_open_document else sheet.merged_cell_ranges
        others = [name for name in names if name != sheet.name]
        return Sheet(sheet.name, sheet.to_python(skip_empty_area=False), merged, others)


def check_calculated(source: Source, sheet: str, first_row: int) -> None:
    """Refuse formulas without values among the data. A program that writes them leaves each empty, or 0."""
    if "xl/workbook.xml" not in _members(source):
        return
    with source.raw() as file, source.errors(KeyError, ElementTree.ParseError), zipfile.ZipFile(file) as archive:
        is_stale = b'fullCalcOnLoad="1"' in archive.read("xl/workbook.xml")
        cells = archive.read(_sheet_member(archive, sheet))
    for found in re.finditer(_FORMULA % (b"0?" if is_stale else b""), cells) if b"</f>" in cells else ():
        if int(found[2]) > first_row:
            fault = f"Cell {(found[1] + found[2]).decode()} of {source.name} has a formula that was never calculated"
            raise CoresetError(f"{fault}. Open the workbook in a spreadsheet program, and save it.")


def _members(source: Source) -> list[str]:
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


def _merged_in_ods(source: Source, name: str) -> list[Any]:
    """calamine finds merged cells in every format but this."""
    with source.raw() as file, zipfile.ZipFile(file) as archive:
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
