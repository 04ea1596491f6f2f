import errno
import os
import stat
from pathlib import Path

import numpy as np
import openpyxl
import pytest
from pyarrow import parquet

from coreset.errors import CoresetError
from coreset.io.atomic import atomic_file
from coreset.io.write import Output, check_output, default_output, write_rows
from coreset.sources import open_table
from tests.refusals import refused

BOTH = np.arange(2)


@pytest.fixture
def table(write):
    return open_table(write("code;price;n;note\n007;1,5;1;=1+1\n120;NA;12345678901234567;NA\n", "sales.csv"))


def test_the_default_output_is_named_after_the_parent(write):
    assert default_output(open_table(write("a\n1\n", "deep/my.sales.TSV")), "train") == Path("my.sales.train.TSV")


def test_converting_gives_types_only_where_every_value_is_kept(table, tmp_path):
    write_rows(table, BOTH, Output(tmp_path / "out.parquet"))
    expected = {"code": ["007", "120"], "price": [1.5, None], "n": [1, 12345678901234567], "note": ["=1+1", "NA"]}
    assert parquet.read_table(tmp_path / "out.parquet").to_pydict() == expected


def test_text_stays_text_in_a_workbook(table, tmp_path):
    write_rows(table, BOTH, Output(tmp_path / "out.xlsx"))
    sheet = openpyxl.load_workbook(tmp_path / "out.xlsx").active
    assert [(cell.value, cell.data_type) for cell in sheet[2]] == [("007", "s"), (1.5, "n"), (1, "n"), ("=1+1", "s")]
    assert sheet["C3"].value == "12345678901234567"


def test_dropped_and_added_columns_follow_the_parents_spelling(write, tmp_path):
    table = open_table(write('Title\r\n\r\na;b;c\r\n"x;y";1,5;2\r\nz;2,5;3'))
    write_rows(table, BOTH, Output(tmp_path / "out.csv", drop=["b"]), {"weight": np.array([0.5, 1.5])})
    assert (tmp_path / "out.csv").read_bytes() == b'Title\r\n\r\na;c;weight\r\n"x;y";2;0,5\r\nz;3;1,5'


def test_the_input_is_never_written_to_under_any_name(table, tmp_path):
    (tmp_path / "soft.csv").symlink_to(table.paths[0])
    (tmp_path / "hard.csv").hardlink_to(table.paths[0])
    for name in ("sales.csv", "soft.csv", "hard.csv"):
        with refused("is the input"):
            check_output(table, Output(tmp_path / name, force=True))


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("old.csv", "--force"),
        ("nowhere/out.csv", "no folder"),
        ("out.docx", "Cannot tell a format"),
        ("", "is a folder"),
    ],
)
def test_an_impossible_output_is_refused_before_the_work(table, write, tmp_path, name, message):
    write("precious", "old.csv")
    with refused(message):
        check_output(table, Output(tmp_path / name))


def test_the_output_is_no_more_readable_than_the_parent(table, tmp_path):
    table.paths[0].chmod(0o400)
    write_rows(table, BOTH, Output(tmp_path / "out.csv"))
    assert stat.S_IMODE((tmp_path / "out.csv").stat().st_mode) == 0o600


@pytest.mark.parametrize(
    ("fault", "raised"), [(KeyboardInterrupt(), KeyboardInterrupt), (OSError(errno.ENOSPC, "No space"), CoresetError)]
)
def test_a_failed_write_leaves_the_old_file_and_nothing_else(write, tmp_path, fault, raised):
    path = write("old")
    with pytest.raises(raised), atomic_file(path) as file:
        file.write(b"new")
        raise fault
    assert [(own, own.read_text()) for own in tmp_path.iterdir()] == [(path, "old")]


def test_a_pipe_is_written_to_and_not_replaced(table, tmp_path):
    os.mkfifo(pipe := tmp_path / "pipe")
    reader = os.open(pipe, os.O_RDONLY | os.O_NONBLOCK)
    write_rows(table, BOTH, Output(pipe))
    assert os.read(reader, 999) == table.paths[0].read_bytes()
    assert pipe.is_fifo()
    os.close(reader)
