from datetime import datetime

import numpy as np
import openpyxl

from coreset.io.write import Output, write_rows
from coreset.options import ReadOptions
from coreset.sources import open_table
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
