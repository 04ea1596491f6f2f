from pathlib import Path

import numpy as np
import pytest

from coreset.io.write import Output, check_output, default_output, write_rows
from coreset.sources import open_table
from tests.refusals import refused

BOTH_ROWS = np.arange(2)


@pytest.fixture
def table(write):
    return open_table(write("code;price;n;note\n007;1,5;1;=1+1\n120;NA;12345678901234567;NA\n", "sales.csv"))


def test_the_default_output_is_named_after_the_input(write):
    assert default_output(open_table(write("a\n1\n", "deep/my.sales.TSV")), "train") == Path("my.sales.train.TSV")


def test_dropped_and_added_columns_follow_the_inputs_format(write, tmp_path):
    table = open_table(write('Title\r\n\r\na;b;c\r\n"x;y";1,5;2\r\nz;2,5;3'))
    write_rows(table, BOTH_ROWS, Output(tmp_path / "out.csv", drop=["b"]), {"weight": np.array([0.5, 1.5])})
    assert (tmp_path / "out.csv").read_bytes() == b'Title\r\n\r\na;c;weight\r\n"x;y";2;0,5\r\nz;3;1,5'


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


def test_links_are_refused_for_rows_that_are_not_images(write, tmp_path):
    with refused("--link is for a folder of images"):
        write_rows(open_table(write("a\n1\n")), np.arange(1), Output(tmp_path / "out.csv", link=True))
