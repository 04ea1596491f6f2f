"""Which lines of a report, an export or a sheet are rows. Each file holds the same table, and text and sheet agree."""

import json
import random
import zipfile

import numpy as np
import openpyxl
import pytest
import xlsxwriter

from coreset.io.write import Output, write_rows
from coreset.options import ReadOptions
from coreset.sources import open_table
from tests.refusals import refused

_draw = random.Random(0)
NAMES = ["depot", "weight", "distance"]
DEPOTS = [
    [[depot, _draw.randrange(100, 2000) / 100, _draw.randrange(5, 400)] for _ in range(30)]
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
@pytest.mark.parametrize("kind", REPORTS)
def test_what_a_report_adds_is_no_row_and_is_noted(tmp_path, kind, extension):
    table = open_table(save(tmp_path / f"report.{extension}", REPORTS[kind]))
    assert (table.schema.names, rows_of(table)) == (NAMES, ROWS)
    assert table.notes
    write_rows(table, np.arange(0, 90, 7), Output(tmp_path / f"out.{extension}"))
    assert rows_of(open_table(tmp_path / f"out.{extension}")) == ROWS[::7]


@pytest.mark.parametrize("kind", ["joined pages", "subtotals"])
def test_what_a_report_adds_is_found_in_any_block(tmp_path, small_blocks, kind):
    assert rows_of(open_table(save(tmp_path / "report.csv", REPORTS[kind]))) == ROWS


LOOK_ALIKES = {
    "a firm called Total": [*ROWS, ["Total", 7.5, 20]],
    "an outlier": [*ROWS, ["west", 900.5, 90_000]],
    "a tag": [*ROWS, ["source:web", 1.5, 2], ["source:web", "", ""]],
    "a place": [*ROWS, ["Source of the Nile", 1.5, 2]],
    "a stray word": [["east", "pending", 4], *ROWS],
    "gaps": [["south", "", ""], *ROWS],
}


@pytest.mark.parametrize("extension", ["csv", "xlsx"])
@pytest.mark.parametrize("kind", LOOK_ALIKES)
def test_a_row_that_only_looks_like_an_addition_is_kept(tmp_path, kind, extension):
    table = open_table(save(tmp_path / f"data.{extension}", [NAMES, *LOOK_ALIKES[kind]]))
    assert table.row_count == len(LOOK_ALIKES[kind])
    assert [note[:10] for note in table.notes] == (["Kept 1 row"] if "Total" in kind else [])


WORDS = [f"{depot},item {at}" for at, (depot, *_) in enumerate(ROWS)]
NUMBERS = [f"p{at},{weight},{distance}" for at, (_, weight, distance) in enumerate(ROWS)]


@pytest.mark.parametrize(
    "lines",
    [
        ["Q1,Q2", "Where to?,With what?", '"{""id"":1}","{""id"":2}"', *WORDS],
        ["Report,Parcels,", "Period,Spring,", "depot,item,state", *(f"{line},sent" for line in WORDS)],
        [",weight,distance", ",mean,max", "parcel,,", *NUMBERS],
        ["id,weight,distance", *NUMBERS[:40], '"id","weight","distance"', *NUMBERS[40:]],
        ["depot,distance", *(f"{row[0]},{row[2]}" for row in ROWS), f"Summe,{sums('')[2]}"],
        ["to", *(f"a{at}@example.org;b@example.org" for at in range(90))],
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
        [f"https://example.org/page/{at}" for at in range(20)],
        ["I have lost my card", "Where is the parcel now?", "Please send it again soon", "Thank you."],
    ],
)
def test_a_first_line_like_the_others_is_a_row(write, read, lines):
    assert read(write("\n".join(lines))) == {"0": lines}


def test_one_column_keeps_its_missing_cells_and_a_cell_that_equals_its_name(write, read):
    assert read(write('word\nan\n""\nodd\nlist\nof\nword\n')) == {"word": ["an", "", "odd", "list", "of", "word"]}


@pytest.mark.parametrize("name", ["data.tsv", "data.txt", "data.csv"])
@pytest.mark.parametrize("separator", "\t;|")
def test_commas_in_every_row_do_not_hide_a_declared_separator(write, name, separator):
    rows = [["freq,unit,age,geo", "2021 ", "2022 "], *([f"A,NR,Y15,R{at}", f"{at}.5 ", "7.1 "] for at in range(40))]
    # The commas split these lines just as evenly, so it takes the extension or the option to settle it.
    is_named_by_extension = (name, separator) == ("data.tsv", "\t")
    options = ReadOptions(separator=None if is_named_by_extension else separator)
    table = open_table(write("".join(separator.join(row) + "\n" for row in rows), name), options)
    assert (table.schema.names, table.row_count) == (["freq,unit,age,geo", "2021", "2022"], 40)


def test_arff_is_read_by_its_declarations_and_copied_with_them(write, read, tmp_path):
    above = "% By us\n@RELATION r\n@attribute 'the place' {a,b}\n@attribute n numeric\n\n@DATA\n%\n"
    path = write(above + "'Paris, Texas',1\n% a remark, or two\nRome,?\n%\n", "data.arff")
    assert read(path) == {"the place": ["Paris, Texas", "Rome"], "n": ["1", "?"]}
    write_rows(open_table(path), np.array([1]), Output(tmp_path / "out.arff"))
    assert (tmp_path / "out.arff").read_text() == above + "Rome,?\n"


def test_libsvm_is_refused_by_name_unless_its_lines_are_asked_for(write):
    path = write("".join(f"+1 1:0.{at} 7:2\n" for at in range(9)), "samples.train")
    with refused("libsvm"):
        open_table(path)
    assert open_table(path, ReadOptions(separator="none")).row_count == 9


def test_a_merged_cell_belongs_to_each_of_its_rows(tmp_path):
    assert rows_of(open_table(save(tmp_path / "a.xlsx", [NAMES, *ROWS], ["A2:A31", "A32:A61", "A62:A91"]))) == ROWS


def test_merged_cells_of_an_open_document_are_filled_too(tmp_path, read):
    def cell(word, more=""):
        return f'<table:table-cell office:value-type="string" {more}><text:p>{word}</text:p></table:table-cell>'

    rows = [cell("n") + cell("place"), cell("a") + cell("Rome", 'table:number-rows-spanned="2"')]
    rows += [cell("b") + "<table:covered-table-cell/>", cell("c") + cell("Oslo")]
    body = "".join(f"<table:table-row>{row}</table:table-row>" for row in rows)
    spaces = " ".join(
        f'xmlns:{name}="urn:oasis:names:tc:opendocument:xmlns:{name}:1.0"' for name in ("office", "table", "text")
    )
    sheet = f'<office:spreadsheet><table:table table:name="S">{body}</table:table></office:spreadsheet>'
    with zipfile.ZipFile(tmp_path / "a.ods", "w") as archive:
        archive.writestr("mimetype", "application/vnd.oasis.opendocument.spreadsheet")
        archive.writestr("META-INF/manifest.xml", "<manifest/>")
        archive.writestr("content.xml", f"<office:document-content {spaces}>{sheet}</office:document-content>")
    assert read(tmp_path / "a.ods") == {"n": ["a", "b", "c"], "place": ["Rome", "Rome", "Oslo"]}


def test_formulas_are_read_by_their_values_and_refused_without(tmp_path, read):
    for name, value in (("calculated", 6), ("zero", 0)):
        with xlsxwriter.Workbook(tmp_path / f"{name}.xlsx") as book:
            sheet = book.add_worksheet()
            sheet.write_column(0, 0, ["n", 3])
            sheet.write(0, 1, "twice")
            sheet.write_formula(1, 1, "=2*A2", None, value)
    assert read(tmp_path / "calculated.xlsx") == {"n": [3], "twice": [6]}
    for path in (tmp_path / "zero.xlsx", save(tmp_path / "empty.xlsx", [["n", "twice"], [3, "=2*A2"]])):
        with refused(r"Cell B2 .* formula that was never calculated"):
            open_table(path)


@pytest.mark.parametrize("first", [0, 1200])
def test_an_object_whose_keys_are_data_is_one_column(write, read, first):
    rows = [{"user": {"age": at}, "cart": {f"sku{at}": 1} if at >= first else None} for at in range(1500)]
    columns = read(write("\n".join(map(json.dumps, rows)), "carts.jsonl"))
    assert list(columns) == ["user.age", "cart"]
    assert [cart and json.loads(cart) for cart in columns["cart"]] == [row["cart"] for row in rows]


def test_an_object_with_many_keys_that_every_row_has_is_many_columns(write):
    line = json.dumps({"scores": {f"s{at}": at for at in range(300)}})
    assert len(open_table(write(f"{line}\n" * 20, "wide.jsonl")).schema) == 300


def test_rows_whose_own_keys_are_data_are_refused(write):
    with refused(r"different keys .* under one key"):
        open_table(write("".join(f'{{"sku{at}": 1}}\n' for at in range(3000)), "carts.jsonl"))


def test_rows_that_leave_out_most_keys_are_parsed_a_few_at_a_time(write, monkeypatch):
    monkeypatch.setattr("coreset.io.text_files.MAX_PARSED_CELLS", 10_000)
    table = open_table(write("".join(f'{{"k{at % 100}": {at}}}\n' for at in range(600)), "events.jsonl"))
    pieces = list(table.read_chunks(600, 0, None))
    assert max(map(len, pieces)) <= 100
    assert [cell for piece in pieces for cell in piece["k7"].drop_null().to_pylist()] == list(range(7, 600, 100))
