import numpy as np
import openpyxl
import pytest
from pyarrow import parquet

from coreset.io.write import Output, write_rows
from coreset.sources import open_table

BOTH_ROWS = np.arange(2)


@pytest.fixture
def table(write):
    return open_table(write("code;price;n;note\n007;1,5;1;=1+1\n120;NA;12345678901234567;NA\n", "sales.csv"))


def test_converting_gives_types_only_where_every_value_is_kept(table, tmp_path):
    write_rows(table, BOTH_ROWS, Output(tmp_path / "out.parquet"))
    expected = {"code": ["007", "120"], "price": [1.5, None], "n": [1, 12345678901234567], "note": ["=1+1", "NA"]}
    assert parquet.read_table(tmp_path / "out.parquet").to_pydict() == expected


def test_text_stays_text_in_a_workbook(table, tmp_path):
    write_rows(table, BOTH_ROWS, Output(tmp_path / "out.xlsx"))
    sheet = openpyxl.load_workbook(tmp_path / "out.xlsx").active
    assert [(cell.value, cell.data_type) for cell in sheet[2]] == [("007", "s"), (1.5, "n"), (1, "n"), ("=1+1", "s")]
    assert sheet["C3"].value == "12345678901234567"
