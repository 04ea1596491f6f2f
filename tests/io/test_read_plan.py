"""The guesses about a text file: its dialect, its header, and whether it is a table at all."""

import numpy as np
import pytest

from coreset.io.write import Output, write_rows
from coreset.options import ReadOptions
from coreset.sources import open_table
from tests.refusals import refused


@pytest.mark.parametrize(
    ("text", "names", "rows"),
    [
        ("1,2\n3,4\n5,6\n", ["0", "1"], 3),
        ("0,1,2\n3,4,5\n6,7,8\n", ["0", "1", "2"], 3),
        ('"0","1","2"\n3,4,5\n6,7,8\n', ["0", "1", "2"], 2),
        ('"0","1","2"\n"3","4","5"\n"6","7","8"\n', ["0", "1", "2"], 3),
        ("0,1,2\n.3,.4,.5\n.6,.7,.8\n", ["0", "1", "2"], 2),
        ("0,1,2,3,4\n7,0,9,3,3\n2,8,1,0,5\n", ["0", "1", "2", "3", "4"], 2),
        ("0,1,2,3,4\n5,6,7,8,9\n2,8,1,0,5\n", ["0", "1", "2", "3", "4"], 3),
        ("a,b,c,d,e\n0,1,2,3,4\n7,0,9,3,3\n2,8,1,0,5\n", ["a", "b", "c", "d", "e"], 3),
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


def test_overrides_settle_what_the_file_leaves_open(write, read):
    path = write("x\ny:z\n1:é\n".encode("cp850"))
    options = ReadOptions(separator=":", skip=1, header=False, encoding="cp850")
    assert read(path, options) == {"0": ["y", "1"], "1": ["z", "é"]}
    assert read(write('a,b\n1,"x\n'), ReadOptions(quote="none")) == {"a": ["1"], "b": ['"x']}


@pytest.mark.parametrize(
    "lines",
    [
        ["# Not a comment", 'He said, "wait', "one, two, three", "top 10 tips", "  the end"],
        ["Yes, please", "No, thanks", "Well, maybe"],
        [f"this is line {index}" for index in range(9)],
    ],
)
def test_prose_is_a_row_a_line(write, read, lines):
    assert read(write("\n\n".join(lines), "notes.txt")) == {"text": lines}


@pytest.mark.parametrize("name", ["data.tsv", "data.txt", "data.csv"])
@pytest.mark.parametrize("separator", "\t;|")
def test_commas_in_every_row_do_not_hide_the_separator(write, name, separator):
    rows = [["freq,unit,age,geo", "2021 ", "2022 "]]
    rows += [[f"A,NR,Y15,R{index}", f"{index}.5 ", "7.1 "] for index in range(40)]
    table = open_table(write("".join(separator.join(row) + "\n" for row in rows), name))
    assert (table.schema.names, table.row_count) == (["freq,unit,age,geo", "2021", "2022"], 40)


def test_arff_is_read_by_its_declarations_and_copied_with_them(write, read, tmp_path):
    above = "% By us\n@RELATION r\n@attribute 'the place' {a,b}\n@attribute n numeric\n\n@DATA\n%\n"
    path = write(above + "'Paris, Texas',1\n% a remark, or two\nRome,?\n%\n", "data.arff")
    assert read(path) == {"the place": ["Paris, Texas", "Rome"], "n": ["1", "?"]}
    write_rows(open_table(path), np.array([1]), Output(tmp_path / "out.arff"))
    assert (tmp_path / "out.arff").read_text() == above + "Rome,?\n"


def test_libsvm_is_refused_by_name_unless_its_lines_are_asked_for(write):
    path = write("".join(f"+1 1:0.{index} 7:2\n" for index in range(9)), "samples.train")
    with refused("libsvm"):
        open_table(path)
    assert open_table(path, ReadOptions(separator="none")).row_count == 9


@pytest.mark.parametrize(
    ("line", "cell"),
    [("'Lee, Ann'", "Lee, Ann"), (r'"a \"big\" cat"', 'a "big" cat'), ('"a; b"', "a; b"), ("it's|it is", "it's|it is")],
)
def test_the_quoting_is_detected(write, read, line, cell):
    text = "n,text,weight\n" + "".join(f"{index},{line},2.5\n" for index in range(20))
    assert read(write(text))["text"] == [cell] * 20


def test_a_quote_that_first_appears_far_down_is_still_a_quote(write, read):
    text = "n;price;name\n" + "1;2,5;Ann\n" * 300 + '2;3,5;"Lee; Ann"\n'
    assert read(write(text))["name"][-1] == "Lee; Ann"


ROWS = "".join(f"{('north', 'south', 'east')[index % 3]},{index}.5,{7 * index}\n" for index in range(40))
HEADER = "depot,weight,distance\n"


@pytest.mark.parametrize(
    "text",
    [
        f"```csv\n{HEADER}{ROWS}```\n",
        f"Sales, by region, final\n{HEADER}{ROWS}",
        f"Source,Lat,Lon\nNSRDB,51.2,0.3\n{HEADER}{ROWS}",
        f"// made by us\n{HEADER}// a remark\n{ROWS}(40 rows)\n",
        f"{HEADER}-,,-\n{ROWS}",
        f"{HEADER}[-],[kg],[km]\n\n{ROWS}",
        f"{HEADER}{ROWS}\n" + "a line of a long legend,,\n" * 90,
        "key: some value\n" * 400 + HEADER + ROWS,
    ],
    ids=range(8),
)
def test_the_table_is_found_whatever_surrounds_it(write, read, text):
    assert read(write(text)) == read(write(HEADER + ROWS, "clean.csv"))


@pytest.mark.parametrize("row", ["east,withheld,withheld\n", "east,,\n", "far far east,,\n"])
def test_sorted_rows_without_values_are_neither_metadata_nor_a_legend(write, row):
    assert open_table(write(HEADER + row * 30 + ROWS + row * 30)).row_count == 100


def test_a_remark_with_as_many_words_as_columns_is_no_header(write):
    table = open_table(write("# Monthly means.\n#  mean days\n" + "".join(f"1990 {n} 3.{n}\n" for n in range(20))))
    assert (table.schema.names, table.row_count) == (["0", "1", "2"], 20)


def test_dates_above_numbers_are_names(write):
    table = open_table(write("lat,1/22/20,1/23/20\n" + "".join(f"{n}.5,0,{n}\n" for n in range(20))))
    assert (table.schema.names, table.row_count) == (["lat", "1/22/20", "1/23/20"], 20)


def test_a_line_that_may_be_the_header_or_a_row_is_refused_until_skip_settles_it(write):
    path = write("name,score\nAnn,absent\n" + "".join(f"{letter * 3},{ord(letter)}\n" for letter in "bcdefghijk"))
    with refused('may be "name score" or "Ann absent". Pass --skip 0 for the first or --skip 1 for the second'):
        open_table(path)
    assert [open_table(path, ReadOptions(skip=skip)).row_count for skip in (0, 1)] == [11, 10]


def test_a_second_table_is_refused(write):
    with refused('second table, which starts at "place height depth"'):
        open_table(write(f"{HEADER}{ROWS}\nplace,height,depth\n{ROWS}"))


def test_the_header_and_the_footer_have_as_many_lines_as_the_options_say(write):
    path = write(f"{HEADER},kg,km\n{ROWS}\nSource: us,,\n")
    counts = [(1, 0), (2, 1), (3, 3)]
    assert [open_table(path, ReadOptions(header_lines=h, footer=f)).row_count for h, f in counts] == [42, 40, 37]
    with refused("--footer 99 is too many lines"):
        open_table(path, ReadOptions(footer=99))


def test_inspect_prints_the_plan_as_flags(write, cli):
    status, output, _ = cli("inspect", write(f"Parcels\n{HEADER},kg,km\n{ROWS}Source: us\n"))
    assert status == 0
    assert "--skip 1 --header-lines 2 --footer 1" in " ".join(output.split())
