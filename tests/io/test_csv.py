"""Delimited text: what is skipped, what is refused, and that the rows read are the rows copied."""

import csv
import io
import json
import random

import numpy as np
import pytest

from coreset.io.write import Output, write_rows
from coreset.sources import open_table
from tests.refusals import refused

PLAIN = {"a": ["1", "3", "5"], "b": ["2", "4", "6"]}


@pytest.mark.parametrize(
    "text",
    [
        "a,b\n1,2\n3,4\n5,6",
        "a   b\n  1 2  \n3\t 4\n5 6\n",
        "sep=;\na;b\n1;2\n3;4\n5;6\n",
        "Sales\n\na,b\n1,2\n\n,\n3,4\n  \n5,6\n\nMade by us\nin May\n",
        "Sales,\n,\na,b\n1,2\n3,4\n5,6\n,\nAll rights reserved,\n",
        "Exported,2024-01-31\nBy,Ann\n\na,b\n1,2\n3,4\n5,6\n",
        "a,b\n1,2\n3,4\n5,6\nSource: Smith, Jones, and Lee\n",
        "# made today, by hand\na,b\n1,2\n# a remark\n#7,8\n3,4\n# one, two\n5,6\n",
        "# a,b\n1,2\n3,4\n5,6\n",
        "a,b,\n1,2,\n3,4,\n5,6,\n",
        "a,b\n1,2,\n3,4,\n5,6,\n",
        "a,b,\n1,2\n3,4\n5,6\n",
        "a,b\n1,2\n3,4\n5,6\nTotal,12\n",
        "a,b\n$,-\n1,2\n3,4\n5,6\n",
        "a,b\nkg,cm\n1,2\n3,4\n5,6\n",
        '"a", "b"\n"1", "2"\n"3", "4"\n"5", "6"\n',
    ],
)
def test_what_surrounds_a_table_is_skipped(write, read, text):
    assert read(write(text)) == PLAIN


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "is empty"),
        ("\n\n", "no rows"),
        ("a,b\n", "no rows"),
        ("a,b\n1,2\n3\n5,6\n", "Line 3 .* 1 cell where the table has 2"),
        ("a,b\n1,2\n3,4\n5", "Line 4 .* 1 cell"),
        ("a,b,c\n1,2\n3,4\n5,6\n", "Line 2 .* 2 cells where the table has 3"),
        ("a,b\n1,2,3\n4,5,6\n", "Line 2 .* 3 cells"),
        ("a,b\r\n1,2\r\n3,4,5\r\n6\r\n7,8\r\n9,0\r\n", "Line 3 .* 3 cells"),
        ('a,b\n"x\ny",2\n3,"open\n5,6\n', "Line 4 .* never closes"),
        ('a,b\n1,"open\n2,x\n3,"again\n4,y\n', "Line 2 .* never closes"),
        ("," * 100_001 + "1\n", "limit is 100,000"),
    ],
    ids=range(11),
)
def test_a_malformed_file_is_refused_with_its_line(write, read, text, message):
    with refused(message):
        read(write(text))


def test_an_unnamed_column_with_one_late_value_is_kept(write, read):
    assert read(write("a,b,\n" + "1,2,\n" * 300 + "3,4,x\n"))["2"][-1] == "x"


@pytest.mark.parametrize("seed", range(12))
def test_the_rows_that_are_read_are_the_rows_that_are_copied(write, read, small_blocks, tmp_path, seed):
    rng = random.Random(seed)
    characters = ["a", "é", " ", ",", ";", '"', "\n", "\r\n", "#", "\t"]
    rows = [[str(index), *("".join(rng.choices(characters, k=rng.randrange(5))) for _ in "ab")] for index in range(150)]
    dialect = {"delimiter": rng.choice(",;\t|"), "lineterminator": rng.choice(["\n", "\r\n"])}
    text = io.StringIO()
    csv.writer(text, **dialect).writerows([["n", "a", "b"], *rows])
    table = open_table(write(text.getvalue()))
    assert [list(row) for row in zip(*read(table).values(), strict=True)] == rows
    chosen = sorted(rng.sample(range(150), 40))
    write_rows(table, np.array(chosen), Output(tmp_path / "out.csv"))
    with (tmp_path / "out.csv").open(newline="", encoding="utf-8") as file:
        assert list(csv.reader(file, **dialect))[1:] == [rows[index] for index in chosen]


def test_real_awkward_files_have_their_known_sizes_and_come_back_as_they_were(real_data, read, tmp_path):
    folder = real_data / "formats" / "awkward"
    for name, rows, columns, _ in list(csv.reader((folder / "expected.tsv").open(), delimiter="\t"))[1:]:
        table = open_table(folder / name)
        assert (table.row_count, len(table.schema)) == (int(rows), int(columns)), name
        write_rows(table, np.arange(table.row_count), Output(tmp_path / name))
        assert name.endswith("xlsx") or (folder / name).read_bytes().startswith((tmp_path / name).read_bytes())
        assert open_table(tmp_path / name).schema == table.schema
        assert name.endswith("xlsx") or read(tmp_path / name) == read(table)


def test_the_csv_spectrum_reads_as_its_answers_say(real_data):
    for path in (real_data / "formats" / "csv-spectrum").glob("*.csv"):
        assert next(open_table(path).batches(99)).to_pylist() == json.loads(path.with_suffix(".json").read_bytes())
