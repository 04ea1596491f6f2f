import csv
import gzip
import io
import json
import random
import sys

import numpy as np
import pytest

from coreset.io import text_files
from coreset.io.write import Output, write_rows
from coreset.options import ReadOptions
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
def test_what_surrounds_a_table_is_passed_over(write, read, text):
    assert read(write(text)) == PLAIN


@pytest.mark.parametrize(
    ("text", "names", "rows"),
    [
        ("1,2\n3,4\n5,6\n", ["0", "1"], 3),
        ("0,1,2\n3,4,5\n6,7,8\n", ["0", "1", "2"], 3),
        ("0,1,2\n.3,.4,.5\n.6,.7,.8\n", ["0", "1", "2"], 2),
        ("1,,\n2,3,4\n5,6,7\n", ["0", "1", "2"], 3),
        ("oops,1,2\n2,3,4\n5,6,7\n8,9,1\n", ["0", "1", "2"], 4),
        ("land,2019,2020\nPeru,5,6\nChad,7,8\n", ["land", "2019", "2020"], 2),
        ("Peru,2019,5\nChad,2020,8\nMali,2018,8\n", ["0", "1", "2"], 3),
        ("a,a,,a.1\n1,2,3,4\n", ["a", "a.2", "2", "a.1"], 1),
        (",name\nx,Ann\ny,Bob\n", ["0", "name"], 2),
        ("#id,name\nx,Ann\ny,Bob\n", ["#id", "name"], 2),
        ("ham\thello\nspam\tbuy now\nham\tsee you\n", ["0", "1"], 3),
        ("colour,n\n#fff,1\n#000,2\n#123,3\n", ["colour", "n"], 3),
        ("song,n\nHelp,1\n#9 Dream,2\n", ["song", "n"], 2),
        ("x,n\n1,1\n#N/A,2\n3,3\n", ["x", "n"], 3),
        ("x,n\nGrain,1\nSource,2\n", ["x", "n"], 2),
        ("firm,n\nShell,1\nEni,2\nTotal,7\n", ["firm", "n"], 3),
        ("x,n\nit's\0,1\nb,2\n", ["x", "n"], 2),
        ("x,n\na,1\nb,2\n\nc,soon\nd,4\ne,5\n", ["x", "n"], 5),
        ("kind,1,2\na,0.5,0.1\nb,0.3,0.2\n", ["kind", "1", "2"], 2),
        ("x,n\nTea,1\nRice,\n", ["x", "n"], 2),
        ('"a" "b"\n"r1" 1 2\n"r2" 3 4\n', ["0", "a", "b"], 2),
        ("name\nAnn Lee\nBob Ray\n", ["name"], 2),
        ("sep=;\nname\nAnn\nBob\n", ["name"], 2),
        ("price\n1,5\n2,25\n3,75\n", ["price"], 3),
        ('id\ttext\n1\t"Hi, she said\n2\tfine\n3\t"No" again\n', ["id", "text"], 3),
    ],
)
def test_the_header_is_told_from_the_data_and_no_row_is_lost(write, text, names, rows):
    table = open_table(write(text))
    assert (table.schema.names, table.row_count) == (names, rows)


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


def test_an_endless_record_is_refused_at_the_limit(write, small_blocks, monkeypatch):
    monkeypatch.setattr(text_files, "MAX_RECORD_BYTES", 1000)
    with refused(r"Line 3 .* limit"):
        open_table(write('a,b\n1,2\n3,"' + "x\n" * 2000))


def test_a_cut_off_compressed_file_is_refused(write):
    packed = gzip.compress("".join(f"{at},{at * at}\n" for at in range(5000)).encode())
    with refused("cut off near line"):
        open_table(write(packed[:-2000], "data.csv.gz"))


def test_overrides_settle_what_the_file_leaves_open(write, read):
    path = write("x\ny:z\n1:é\n".encode("cp850"))
    reading = ReadOptions(separator=":", skip=1, header=False, encoding="cp850")
    assert read(path, reading) == {"0": ["y", "1"], "1": ["z", "é"]}
    assert read(write('a,b\n1,"x\n'), ReadOptions(quote="none")) == {"a": ["1"], "b": ['"x']}


@pytest.mark.parametrize("encoding", ["utf-8", "cp1252"])
def test_an_accent_in_the_last_row_settles_the_encoding(write, read, small_blocks, encoding):
    text = "n,place\n" + "1,Paris\n" * 500 + "2,Orléans café\n"
    assert read(write(text.encode(encoding)))["place"][-1] == "Orléans café"


def test_an_unnamed_column_with_one_late_value_is_kept(write, read):
    assert read(write("a,b,\n" + "1,2,\n" * 300 + "3,4,x\n"))["2"][-1] == "x"


@pytest.mark.parametrize(
    "lines",
    [
        ["# Not a comment", 'He said, "wait', "one, two, three", "top 10 tips", "  the end"],
        ["Yes, please", "No, thanks", "Well, maybe"],
        [f"this is line {at}" for at in range(9)],
    ],
)
def test_prose_is_a_row_a_line(write, read, lines):
    assert read(write("\n\n".join(lines), "notes.txt")) == {"text": lines}


def test_standard_input_is_read_and_standard_output_written(monkeypatch, capsysbinary):
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(gzip.compress(b"a;b\n1;2\n3;4\n"))))
    write_rows(open_table("-"), np.array([1]), Output("-"))
    assert capsysbinary.readouterr().out == b"a;b\n3;4\n"


@pytest.mark.parametrize("seed", range(12))
def test_the_rows_that_are_read_are_the_rows_that_are_copied(write, read, small_blocks, tmp_path, seed):
    draw = random.Random(seed)
    marks = ["a", "é", " ", ",", ";", '"', "\n", "\r\n", "#", "\t"]
    rows = [[str(at), *("".join(draw.choices(marks, k=draw.randrange(5))) for _ in "ab")] for at in range(150)]
    spelling = {"delimiter": draw.choice(",;\t|"), "lineterminator": draw.choice(["\n", "\r\n"])}
    text = io.StringIO()
    csv.writer(text, **spelling).writerows([["n", "a", "b"], *rows])
    table = open_table(write(text.getvalue()))
    assert [list(row) for row in zip(*read(table).values(), strict=True)] == rows
    chosen = sorted(draw.sample(range(150), 40))
    write_rows(table, np.array(chosen), Output(tmp_path / "out.csv"))
    with (tmp_path / "out.csv").open(newline="", encoding="utf-8") as file:
        assert list(csv.reader(file, **spelling))[1:] == [rows[at] for at in chosen]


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
