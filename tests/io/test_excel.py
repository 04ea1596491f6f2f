"""Workbooks: the choice of a sheet, merged cells, formulas, and copying."""

import zipfile
from datetime import datetime

import numpy as np
import openpyxl
import xlsxwriter

from coreset.io.write import Output, write_rows
from coreset.options import ReadOptions
from coreset.sources import open_table
from tests.io.test_layout import NAMES, ROWS, rows_of, save
from tests.refusals import refused


def test_a_sheet_is_read_below_its_title_and_written_alone(tmp_path, read):
    book = openpyxl.Workbook()
    for row in (["Item", "Value"], ["Author", "Sales"], ["Year", 2024]):
        book.active.append(row)
    sheet, moment = book.create_sheet("Sales"), datetime(2024, 5, 6, 7, 8)
    for row in (["Title"], [], ["code", "n", "at"], ["007", 1, moment], [], ["x", 2.5, None], [], ["Source: us"]):
        sheet.append(row)
    book.save(path := tmp_path / "data.xlsx")
    assert (
        read(path)
        == read(path, ReadOptions(sheet="sales"))
        == {"code": ["007", "x"], "n": [1, 2.5], "at": [moment, None]}
    )
    write_rows(open_table(path), np.array([0]), Output(tmp_path / "out.xlsx"))
    written = openpyxl.load_workbook(tmp_path / "out.xlsx")
    assert written.sheetnames == ["Sales"]
    assert list(written.active.values) == [("Title", None, None), (None,) * 3, ("code", "n", "at"), ("007", 1, moment)]
    with refused('Did you mean "Sales"'):
        open_table(path, ReadOptions(sheet="Sale"))


def test_a_merged_cell_belongs_to_each_of_its_rows(tmp_path):
    assert rows_of(open_table(save(tmp_path / "a.xlsx", [NAMES, *ROWS], ["A2:A31", "A32:A61", "A62:A91"]))) == ROWS


def test_merged_cells_of_an_open_document_are_filled_too(tmp_path, read):
    def cell(word, more=""):
        return f'<table:table-cell office:value-type="string" {more}><text:p>{word}</text:p></table:table-cell>'

    rows = [cell("n") + cell("place"), cell("a") + cell("Rome", 'table:number-rows-spanned="2"')]
    rows += [cell("b") + "<table:covered-table-cell/>", cell("c") + cell("Oslo")]
    body = "".join(f"<table:table-row>{row}</table:table-row>" for row in rows)
    spaces = " ".join(
        f'xmlns:{name}="urn:oasis:names:tc:opendocument:xmlns:{name}:1.0"' for name in ("office", "table", "text")
    )
    sheet = f'<office:spreadsheet><table:table table:name="S">{body}</table:table></office:spreadsheet>'
    with zipfile.ZipFile(tmp_path / "a.ods", "w") as archive:
        archive.writestr("mimetype", "application/vnd.oasis.opendocument.spreadsheet")
        archive.writestr("META-INF/manifest.xml", "<manifest/>")
        archive.writestr("content.xml", f"<office:document-content {spaces}>{sheet}</office:document-content>")
    assert read(tmp_path / "a.ods") == {"n": ["a", "b", "c"], "place": ["Rome", "Rome", "Oslo"]}


def test_formulas_are_read_by_their_values_and_refused_without(tmp_path, read):
    for name, value in (("calculated", 6), ("zero", 0)):
        with xlsxwriter.Workbook(tmp_path / f"{name}.xlsx") as book:
            sheet = book.add_worksheet()
            sheet.write_column(0, 0, ["n", 3])
            sheet.write(0, 1, "twice")
            sheet.write_formula(1, 1, "=2*A2", None, value)
    assert read(tmp_path / "calculated.xlsx") == {"n": [3], "twice": [6]}
    for path in (tmp_path / "zero.xlsx", save(tmp_path / "empty.xlsx", [["n", "twice"], [3, "=2*A2"]])):
        with refused(r"Cell B2 .* formula that was never calculated"):
            open_table(path)


def test_the_sheet_of_figures_is_preferred_to_a_longer_one_of_words(tmp_path):
    book = openpyxl.Workbook()
    for row in [["Dimension", "Label"], *(["Area", f"Region {index}"] for index in range(40))]:
        book.active.append(row)
    book.create_sheet("Empty")
    figures = book.create_sheet("Figures")
    for row in [["Year", "North", "South"], *([2000 + index, index / 4, index / 8] for index in range(15))]:
        figures.append(row)
    book.save(path := tmp_path / "rates.xlsx")
    assert open_table(path).schema.names == ["Year", "North", "South"]
