"""A clean table that is decorated as reports and exports are is read back the same or refused, and never as another."""

import csv
import random
from dataclasses import dataclass

import openpyxl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from coreset.errors import CoresetError
from coreset.options import ReadOptions
from coreset.sources import open_table

WORDS = "river station monthly survey office final values table north region level annual report data mean".split()  # noqa: SIM905
# Each column has its unit, and a way to make the cell of a row.
COLUMNS = {
    "depot": ("", lambda rng, row: rng.choice(["north", "south", "east"])),
    "person": ("", lambda rng, row: "".join(rng.choices("aeioklmnrst", k=7)).title()),
    "code": ("", lambda rng, row: f"{rng.choice('AB')}{rng.randrange(999):03}"),
    "weight": ("kg", lambda rng, row: f"{rng.uniform(1, 90):.2f}"),
    "tmax": ("degC", lambda rng, row: f"{rng.gauss(8, 9):.1f}"),
    "share": ("%", lambda rng, row: str(rng.randrange(100))),
    "year": ("", lambda rng, row: str(1900 + row)),
    "day": ("", lambda rng, row: f"2024-{rng.randint(1, 12):02}-{rng.randint(1, 28):02}"),
}
WORD_COLUMNS = {"depot", "person", "code"}


@dataclass
class Report:
    names: list[str]
    rows: list[list[str]]
    lines: list[list[str]]
    separator: str
    is_padded: bool  # A spreadsheet pads every line to the table's width, and quotes the titles.


def phrase(rng):
    words = rng.choices(WORDS, k=rng.randint(3, 7))
    return "".join(word + rng.choice([" "] * 6 + [", ", "; "]) for word in words[1:]).capitalize() + words[0]


def lines_above(rng):
    mark = rng.choice(["#", "%", "//", "!", "*", "--", "##"])
    keys = rng.sample(["site", "source", "exported", "first_year", "quantity", "owner", "interval"], rng.randint(2, 7))
    values = ["Upper weir", "2024-03-05", "1990", "monthly", "v2", "River survey"]
    blocks = [
        [[phrase(rng) + rng.choice(["", "."])] for _ in range(rng.randint(1, 3))],
        [[f"{mark} {phrase(rng)}"] for _ in range(rng.choice([1, 3, 70]))],
        [[key, rng.choice(values)] for key in keys],
        [[f"{key}: {rng.choice(values)}"] for key in keys],
    ]
    return [line for block in rng.sample(blocks, rng.randint(0, 2)) for line in block + [[]] * rng.randint(0, 1)]


def lines_below(rng, has_values):
    legends = [
        [],
        [[], [phrase(rng)]],
        [[f"Source: {phrase(rng)}"], [phrase(rng)]],
        [[f"* {phrase(rng)}"]],
        [["p = provisional"], ["e = estimated"]],
        [[], ["Legend"], ["p", "provisional"], ["b", "break in series"]] * has_values,
    ]
    return rng.choice(legends)


def decorate(seed):
    rng = random.Random(seed)
    names = rng.sample(list(COLUMNS), rng.choice([2, 2, 3, 4, 6]))
    has_values = not WORD_COLUMNS.issuperset(names)
    rows = [[COLUMNS[name][1](rng, row) for name in names] for row in range(rng.choice([12, 40, 250]))]
    separator = rng.choice(",,;\t|" + " " * has_values)
    for row in rng.sample(rows, rng.choice([0, 3])):
        row[rng.randrange(len(names))] = "NA" if separator == " " else ""
    filler = rng.choice(["", "-"])
    units = [COLUMNS[name][0] or filler for name in names]
    subheaders = rng.choice([[], [], [units] * any(units), [["-" * 5] * len(names)]])
    lines = [*lines_above(rng), names, *subheaders, *rows, *lines_below(rng, has_values)]
    return Report(names, rows, lines, separator, is_padded=separator != " " and rng.random() < 0.3)


def save(report, folder, extension):
    path = folder / f"report.{extension}"
    if extension != "xlsx":
        with path.open("w", newline="") as file:
            if report.is_padded:
                lines = (line + [""] * (len(report.names) - len(line)) for line in report.lines)
                csv.writer(file, delimiter=report.separator).writerows(lines)
            else:
                file.writelines(report.separator.join(line) + "\n" for line in report.lines)
        return path
    book = openpyxl.Workbook()
    for line in report.lines:
        book.active.append([cell or None for cell in line])
    book.save(path)
    return path


def cells_of(table):
    columns = next(table.batches(table.row_count)).to_pydict()
    return list(columns), [list(row) for row in zip(*columns.values(), strict=True)]


@pytest.mark.parametrize(("extension", "examples"), [("csv", 100), ("txt", 60), ("xlsx", 25)])
def test_a_decorated_table_is_the_same_or_refused_and_its_plan_repeats_it(tmp_path, extension, examples):
    refusals = []

    @settings(max_examples=examples)
    @given(st.integers(0, 2**32))
    def check(seed):
        report = decorate(seed)
        path = save(report, tmp_path, extension)
        try:
            table = open_table(path)
        except CoresetError as error:
            assert error.options, "A refusal names the option that settles it."
            refusals.append(seed)
            return
        assert cells_of(table) == (report.names, report.rows)
        assert cells_of(open_table(path, ReadOptions(**table.read_plan))) == (report.names, report.rows)

    check()
    assert len(refusals) <= examples / 8
