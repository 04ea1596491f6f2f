import csv
import io
import random

import pytest

from coreset.io.records import Dialect, Records

COMMAS = Dialect(b",", b'"')


def python_rows(text):
    return list(csv.reader(io.StringIO(text, newline=""), skipinitialspace=True))


def noise(seed):
    draw = random.Random(seed)
    for _ in range(400):
        yield "".join(draw.choices(['"', '"', ",", ",", "\n", "\r", "\r\n", "a", "b", " "], k=draw.randrange(1, 30)))


@pytest.mark.parametrize("seed", range(3))
def test_records_and_cells_agree_with_pythons_csv_module(seed):
    for text in noise(seed):
        records, expected = Records(text.encode(), COMMAS), python_rows(text)
        assert [python_rows(records[at].decode())[0] for at in range(len(records))] == expected, repr(text)
        assert records.count_cells().tolist() == [max(1, len(row)) for row in expected], repr(text)


def test_a_cut_anywhere_finds_only_records_that_the_whole_text_has():
    for text in noise(3):
        ends = Records(text.encode(), COMMAS).ends.tolist()
        found = Records(text[: len(text) // 2].encode(), COMMAS, is_final=False).ends.tolist()
        assert found == ends[: len(found)], repr(text)


def test_tidied_text_needs_no_skipping_of_spaces_before_quotes():
    for text in noise(4):
        tidy = Records(text.encode(), COMMAS).remove_padding().decode()
        strict = [[cell.strip() for cell in row] for row in csv.reader(io.StringIO(tidy, newline=""))]
        assert strict == [[cell.strip() for cell in row] for row in python_rows(text)], repr(text)


def test_runs_of_spaces_split_as_str_split_does():
    draw = random.Random(0)
    lines = ["".join(draw.choices("ab  \t", k=12)) + "c" + " " * draw.randrange(3) for _ in range(200)]
    records = Records("\n".join(lines).encode(), Dialect(b" ", b'"'))
    assert records.remove_padding().decode().split("\n") == [" ".join(line.split()) for line in lines]
