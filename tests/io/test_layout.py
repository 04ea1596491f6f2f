"""Which lines of a report, an export or a sheet are rows. Each file holds the same table, and text and sheet agree."""

import random

import numpy as np
import openpyxl
import pytest

from coreset.errors import CoresetError
from coreset.io.write import Output, write_rows
from coreset.options import ReadOptions
from coreset.sources import open_table
from tests.refusals import refused

_rng = random.Random(0)
NAMES = ["depot", "weight", "distance"]
DEPOTS = [
    [[depot, _rng.randrange(100, 2000) / 100, _rng.randrange(5, 400)] for _ in range(30)]
    for depot in ("east", "north", "west")
]
ROWS = [row for depot in DEPOTS for row in depot]


def sums(label, rows=ROWS):
    return [label, round(sum(row[1] for row in rows), 2), sum(row[2] for row in rows)]


def save(path, rows, merged=()):
    if path.suffix == ".csv":
        path.write_text("".join(",".join(map(str, row)) + "\n" for row in rows))
        return path
    book = openpyxl.Workbook()
    for row in rows:
        book.active.append([None if cell == "" else cell for cell in row])
    for cells in merged:
        book.active.merge_cells(cells)
    book.save(path)
    return path


def rows_of(table):
    columns = next(table.batches(table.row_count)).to_pydict()
    return [[depot, float(weight), float(distance)] for depot, weight, distance in zip(*columns.values(), strict=True)]


REPORTS = {
    "units": [NAMES, ["", "kg", "km"], *ROWS],
    "one unit": [NAMES, ["", "kg", ""], *ROWS],
    "questions and ids": [NAMES, ["Where?", "How heavy?", "How far?"], ["id-a", "id-b", "id-c"], *ROWS],
    "a name on a row of its own": [NAMES, ["Ticker", "QQZX", "QQZX"], ["", "", "far"], *ROWS],
    "a rule of dashes": [NAMES, ["-----", "---", "---"], *ROWS],
    "particulars": [["Report", "Parcels"], ["Year", 2024], ["Rows", 90], NAMES, *ROWS],
    "joined files": [line for depot in DEPOTS for line in [NAMES, *depot]],
    "joined pages": [line for depot in DEPOTS for line in [["Parcels"], [], NAMES, ["", "kg", "km"], *depot]],
    "a total": [NAMES, *ROWS, sums("Total: all depots")],
    "a total without a name": [NAMES, *ROWS, sums("")],
    "a total in another language": [NAMES, *ROWS, sums("Gesamt")],
    "a total first": [NAMES, sums("All"), *ROWS],
    "a total and a note": [NAMES, *ROWS, [], sums("TOTAL"), [], ["Figures are provisional"]],
    "subtotals": [NAMES, *(line for depot in DEPOTS for line in [*depot, sums("Subtotal", depot)]), sums("Total")],
    "subtotals alone": [NAMES, *(line for depot in DEPOTS for line in [*depot, sums(f"{depot[0][0]} Total", depot)])],
    "subtotals above": [NAMES, *(line for depot in DEPOTS for line in [sums("Total", depot), *depot])],
    "subtotals without names": [NAMES, *(line for depot in DEPOTS for line in [*depot, sums("", depot)]), sums("")],
    "a note": [NAMES, *ROWS, ["Note: weights are rounded"]],
}


@pytest.mark.parametrize("extension", ["csv", "xlsx"])
@pytest.mark.parametrize("case", REPORTS)
def test_what_a_report_adds_is_no_row_and_is_noted(tmp_path, case, extension):
    table = open_table(save(tmp_path / f"report.{extension}", REPORTS[case]))
    assert (table.schema.names, rows_of(table)) == (NAMES, ROWS)
    assert table.notes
    write_rows(table, np.arange(0, 90, 7), Output(tmp_path / f"out.{extension}"))
    assert rows_of(open_table(tmp_path / f"out.{extension}")) == ROWS[::7]


@pytest.mark.parametrize("case", ["joined pages", "subtotals"])
def test_what_a_report_adds_is_found_in_any_block(tmp_path, small_blocks, case):
    assert rows_of(open_table(save(tmp_path / "report.csv", REPORTS[case]))) == ROWS


SECOND_TABLES = {
    "same types": [[], ["place", "height", "depth"], *ROWS[:9]],
    "title and units": [[], ["Table 2", "", ""], ["place", "height", "depth"], ["", "m", "m"], *ROWS[:9]],
    "below a comment": [["# Places", "", ""], ["place", "height", "depth"], *ROWS[:9]],
    "narrower": [[], ["place", "height", ""], *([*row[:2], ""] for row in ROWS[:9])],
}


@pytest.mark.parametrize("extension", ["csv", "xlsx"])
@pytest.mark.parametrize("case", SECOND_TABLES)
def test_a_second_table_is_refused_however_far_down_it_starts(tmp_path, case, extension):
    path = save(tmp_path / f"two.{extension}", [NAMES, *ROWS * 3, *SECOND_TABLES[case]])
    with refused("second table, which starts at .place height.*--header"):
        open_table(path)
    assert open_table(path, ReadOptions(header=True)).row_count > 3 * len(ROWS)


def test_a_second_table_is_found_wherever_the_blocks_are_cut(write, small_blocks):
    lines = [f"Ann{letter},{len(ROWS) + at}\n" for at, letter in enumerate("abcdefghij" * 30)]
    for count in range(230, 260):
        with refused('second table, which starts at "city population"'):
            open_table(write("".join(["name,score\n", *lines[:count], "\ncity,population\n", *lines[:40]])))


@pytest.mark.parametrize("extension", ["csv", "xlsx"])
def test_blank_lines_between_groups_of_rows_start_no_second_table(tmp_path, extension):
    groups = [*DEPOTS * 3, [["south", "NA", "NA"], *ROWS[:5]], [["south", "pending", 4], *ROWS[:5]]]
    path = save(tmp_path / f"groups.{extension}", [NAMES, *(line for group in groups for line in [*group, []])])
    assert open_table(path).row_count == sum(map(len, groups))


LOOK_ALIKES = {
    "a firm called Total": [*ROWS, ["Total", 7.5, 20]],
    "an outlier": [*ROWS, ["west", 900.5, 90_000]],
    "a tag": [*ROWS, ["source:web", 1.5, 2], ["source:web", "", ""]],
    "a place": [*ROWS, ["Source of the Nile", 1.5, 2]],
    "an unparsed word": [["east", "pending", 4], *ROWS],
    "missing values": [["south", "", ""], *ROWS],
}


@pytest.mark.parametrize("extension", ["csv", "xlsx"])
@pytest.mark.parametrize("case", LOOK_ALIKES)
def test_a_row_that_only_looks_like_an_addition_is_kept(tmp_path, case, extension):
    table = open_table(save(tmp_path / f"data.{extension}", [NAMES, *LOOK_ALIKES[case]]))
    assert table.row_count == len(LOOK_ALIKES[case])
    assert [note[:10] for note in table.notes] == (["Kept 1 row"] if "Total" in case else [])


WORDS = [f"{depot},item {index}" for index, (depot, *_) in enumerate(ROWS)]
NUMBERS = [f"p{index},{weight},{distance}" for index, (_, weight, distance) in enumerate(ROWS)]


@pytest.mark.parametrize(
    "lines",
    [
        ["Q1,Q2", "Where to?,With what?", '"{""id"":1}","{""id"":2}"', *WORDS],
        ["Report,Parcels,", "Period,Spring,", "depot,item,state", *(f"{line},sent" for line in WORDS)],
        [",weight,distance", ",mean,max", "parcel,,", *NUMBERS],
        ["id,weight,distance", *NUMBERS[:40], '"id","weight","distance"', *NUMBERS[40:]],
        ["depot,distance", *(f"{row[0]},{row[2]}" for row in ROWS), f"Summe,{sums('')[2]}"],
        ["to", *(f"a{index}@example.org;b@example.org" for index in range(90))],
    ],
    ids=["survey of words", "particulars over words", "two levels", "requoted header", "one sum", "one column"],
)
def test_other_exports_have_their_own_number_of_rows(write, lines):
    assert open_table(write("\n".join(lines))).row_count == 90


def test_a_total_with_a_cell_too_many_is_no_row(tmp_path):
    assert rows_of(open_table(save(tmp_path / "pages.csv", [NAMES, [*sums(""), "Grand total"], *ROWS]))) == ROWS


@pytest.mark.parametrize(
    "lines",
    [
        [f"https://example.org/page/{index}" for index in range(20)],
        ["I have lost my card", "Where is the parcel now?", "Please send it again soon", "Thank you."],
    ],
)
def test_a_first_line_like_the_others_is_a_row(write, read, lines):
    assert read(write("\n".join(lines))) == {"0": lines}


def test_one_column_keeps_its_missing_cells_and_a_cell_that_equals_its_name(write, read):
    assert read(write('word\nan\n""\nodd\nlist\nof\nword\n')) == {"word": ["an", "", "odd", "list", "of", "word"]}


@pytest.mark.parametrize("places", [["Oslo", "Rome", "Lima"], [f"Town{letter}" for letter in "abcdefghijklmnopqrst"]])
def test_a_line_of_words_above_two_columns_of_words_is_not_taken_for_the_header(write, read, places):
    rows = "".join(f"Person{letter},{places[at % len(places)]}\n" for at, letter in enumerate("abcdefghijklmnopqrst"))
    assert len(read(write("name,city\n" + rows))["city"]) == 20
    assert len(read(write("name,city\nAnn,kyiv\n" + rows))["city"]) == 21
    with pytest.raises(CoresetError, match="skip"):
        read(write("Source,Staff survey\nname,city\n" + rows))
    with pytest.raises(CoresetError, match="skip"):
        read(write("Source,Staff survey\nName,City\n" + rows))


def test_a_title_above_one_column_of_words_is_not_taken_for_the_header(write, read):
    people = [f"Person{letter}" for letter in "abcdefghijklmnopqrst"]
    assert read(write("\n".join(["Staff member", *people]))) == {"Staff member": people}
    for title in ("Staff list", "Staff list\n"):
        with refused('may be "Staff list" or "Name"'):
            read(write("\n".join([title, "Name", *people])))


_NAMES = [f"Person{letter}" for letter in "abcdefghijklmnopqrst"]


@pytest.mark.parametrize(
    ("title", "header", "rows"),
    [
        ("Staff\n", "Employee", _NAMES),
        ("Staff list:", "Employee", _NAMES),
        ("Staff in 2024", "Employee", _NAMES),
        ("The staff of the northern depot", "Employee", _NAMES),
        ("Staff list", "employee", _NAMES),
        ("Staff list", "Employee", [f"Ann {name}" for name in _NAMES]),
        ("Stock", "Shelf", [f"AB-{number}" for number in range(20)]),
        ("Field survey", "Habitat", ["Forest", "Coast"] * 10),
        ("Staff list, northern depot", "Employee,Mentor", [f"{name},{name}son" for name in _NAMES]),
        ("Source,Staff survey", "Employee,Desk", [f"{name},AB-{at}" for at, name in enumerate(_NAMES)]),
    ],
)
def test_a_title_above_uncommon_names_in_a_table_of_words_is_not_taken_for_the_header(write, read, title, header, rows):
    clean = read(write("\n".join([header, *rows])))
    assert (list(clean), len(clean[header.split(",")[0]])) == (header.split(","), len(rows))
    path, skip = write("\n".join([title, header, *rows])), title.count("\n") + 1
    with refused(f"--skip {skip} for the second"):
        open_table(path)
    assert read(open_table(path, ReadOptions(skip=skip))) == clean


def test_rows_with_an_empty_cell_are_not_a_blank_line_below_a_title(write, read):
    rows = [f"{name},{name}son" if at % 3 == 2 else f"{name}," for at, name in enumerate(_NAMES)]
    assert read(write("\n".join(["Staff member,Mentor", *rows])))["Staff member"] == _NAMES
