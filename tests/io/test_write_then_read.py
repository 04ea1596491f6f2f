"""Any table that we write, in any format, is read back with the same values."""

import tempfile
from pathlib import Path

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from coreset.io.write import Output, write_rows
from coreset.options import ReadOptions
from coreset.sources import open_table

INTEGERS = st.integers(-(2**63), 2**63 - 1)
FLOATS = st.floats(allow_nan=False, allow_infinity=False)
# Separators, quotes, line ends and the mark of a comment are drawn often, since they are what a writer must escape.
CHARACTERS = st.sampled_from(",;\t\"'\\\n\r# ") | st.characters(exclude_categories=["Cs", "Cc", "Cn"])
TEXTS = st.text(CHARACTERS, max_size=12)
# A workbook keeps 15 digits of a number, and cannot tell blank text from a missing value.
SHORT_FLOATS = st.integers(-(10**9), 10**9).map(lambda hundredths: hundredths / 100)
VISIBLE_TEXTS = TEXTS.filter(str.strip)


def or_null(*values):
    return [st.none() | value for value in values]


SCALAR_COLUMNS = [INTEGERS, FLOATS, st.booleans(), TEXTS]
NESTED_COLUMNS = or_null(*SCALAR_COLUMNS, st.lists(INTEGERS, max_size=3))
# Each format must keep the values of these columns.
COLUMNS_BY_EXTENSION = {
    "parquet": [*NESTED_COLUMNS, *or_null(st.binary(), st.datetimes())],
    "arrow": [*NESTED_COLUMNS, *or_null(st.binary(), st.datetimes())],
    "jsonl": NESTED_COLUMNS,
    "json": NESTED_COLUMNS,
    "npz": SCALAR_COLUMNS,
    "npy": SCALAR_COLUMNS,
    "xlsx": or_null(st.integers(-(10**14), 10**14), SHORT_FLOATS, st.booleans(), VISIBLE_TEXTS),
    "csv": or_null(*SCALAR_COLUMNS),
    "tsv": or_null(*SCALAR_COLUMNS),
}


@st.composite
def tables_and_rows(draw, column_values):
    """Draw a table, and the sorted numbers of some of its rows. Its first column is an id, so that no row is blank."""
    row_count = draw(st.integers(1, 8))
    columns = {"id": list(range(row_count))}
    for name in draw(st.lists(st.sampled_from(["price", "note", "größe", "a b"]), min_size=1, unique=True)):
        values = draw(st.sampled_from(column_values))
        columns[name] = draw(st.lists(values, min_size=row_count, max_size=row_count))
    rows = draw(st.sets(st.integers(0, row_count - 1), min_size=1))
    return pa.table(columns), np.array(sorted(rows))


def write_then_read(table, rows, name, reading):
    with tempfile.TemporaryDirectory() as folder:
        write_rows(open_table(table), rows, Output(Path(folder, name)))
        written = open_table(Path(folder, name), reading)
        return written.take(np.arange(written.row_count)).to_pydict()


@pytest.mark.parametrize("extension", COLUMNS_BY_EXTENSION)
@settings(max_examples=25)
@given(data=st.data())
def test_written_rows_are_read_back_equal(extension, data):
    table, rows = data.draw(tables_and_rows(COLUMNS_BY_EXTENSION[extension]))
    compression = "" if extension in ("npz", "xlsx") else data.draw(st.sampled_from(["", ".gz", ".zst"]))
    expected = table.take(rows).to_pydict()
    reading = ReadOptions()
    if extension in ("csv", "tsv", "xlsx"):  # So few rows cannot show which one is the header.
        reading = ReadOptions(header=True)
    if extension in ("csv", "tsv"):
        expected = {name: ["" if value is None else str(value) for value in cells] for name, cells in expected.items()}

    actual = write_then_read(table, rows, f"out.{extension}{compression}", reading)
    if extension == "xlsx":  # In a column of text, an empty cell is read as the empty string.
        actual = {name: [None if cell == "" else cell for cell in cells] for name, cells in actual.items()}

    assert list(actual.values()) == list(expected.values())
    if extension != "npy":  # A matrix has no column names.
        assert list(actual) == list(expected)


@settings(max_examples=25)
@given(
    st.lists(
        st.text(CHARACTERS.filter(lambda character: character not in "\n\r"), max_size=30).filter(str.strip), min_size=1
    )
)
def test_a_list_of_texts_is_written_as_their_lines(texts):
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "out.txt")
        write_rows(open_table(pa.table({"text": texts})), np.arange(len(texts)), Output(path))
        assert path.read_bytes().decode().split("\n") == [*texts, ""]
