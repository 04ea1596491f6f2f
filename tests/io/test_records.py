"""The record splitter is held against Python's `csv` module, on text that is mostly quotes and line breaks."""

import csv
import io

from hypothesis import given, settings
from hypothesis import strategies as st

from coreset.io.records import Dialect, Records

COMMAS = Dialect(b",", b'"')

texts = st.lists(st.sampled_from(['"', ",", "\n", "\r", "\r\n", "a", "é", " ", '""', ',"']), max_size=30).map("".join)
tables = st.lists(st.lists(st.text('ab é,;\t"\r\n\\', max_size=6), min_size=2, max_size=4), min_size=1, max_size=5)


def python_rows(text, skipinitialspace=True):
    return list(csv.reader(io.StringIO(text, newline=""), skipinitialspace=skipinitialspace))


def trimmed(rows):
    return [[cell.strip() for cell in row] for row in rows]


@settings(max_examples=500)
@given(texts)
def test_records_and_cell_counts_agree_with_pythons_csv_module(text):
    records, expected = Records(text.encode(), COMMAS), python_rows(text)
    lines = [records[index] for index in range(len(records))]
    assert b"".join(lines) == text.encode()
    assert [python_rows(line.decode())[0] for line in lines] == expected
    assert records.count_cells().tolist() == [max(1, len(row)) for row in expected]


@settings(max_examples=200)
@given(tables, st.sampled_from(",;\t"), st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]))
def test_the_cells_that_pythons_csv_module_writes_are_read_back(rows, separator, quoting):
    text = io.StringIO()
    csv.writer(text, delimiter=separator, quoting=quoting).writerows(rows)
    records = Records(text.getvalue().encode(), Dialect(separator.encode(), b'"'))
    assert [records.cells(index, "utf-8") for index in range(len(records))] == trimmed(rows)
    assert records.find_unclosed_quote() is None


@settings(max_examples=200)
@given(texts, texts)
def test_text_that_is_cut_anywhere_gives_only_records_of_the_whole_text(start, rest):
    whole_ends = Records((start + rest).encode(), COMMAS).ends.tolist()
    cut_ends = Records(start.encode(), COMMAS, is_final=False).ends.tolist()
    assert cut_ends == whole_ends[: len(cut_ends)]


@settings(max_examples=200)
@given(texts)
def test_text_without_padding_suits_a_parser_that_skips_no_spaces(text):
    unpadded = Records(text.encode(), COMMAS).remove_padding().decode()
    assert trimmed(python_rows(unpadded, skipinitialspace=False)) == trimmed(python_rows(text))


@given(st.lists(st.text("ab \t", max_size=14).filter(str.strip), min_size=1))
def test_runs_of_spaces_split_as_str_split_does(lines):
    records = Records("\n".join(lines).encode(), Dialect(b" ", b'"'))
    assert records.remove_padding().decode().split("\n") == [" ".join(line.split()) for line in lines]
