"""One table, saved as people save it, must give the rows that the clean file gives."""

import bz2
import csv
import gzip
import io
from datetime import date, timedelta
from functools import cache

import numpy as np
import pandas as pd
import pytest

from tests.helpers import pick

HEADER = ["id", "price", "share", "town", "zip", "member", "day", "kind"]
DATES = ["%Y-%m-%d", "%d/%m/%Y", "%m/%d/%Y", "%d.%m.%Y", "%d %b %Y", "%B %d, %Y", "%Y-%m-%dT00:00:00"]
# The first choice of each setting makes the clean file.
VARIANTS = {
    "separator": [",", ";", "\t", "|"],
    "encoding": ["utf-8", "utf-8-sig", "utf-16", "cp1252"],
    "ending": ["\n", "\r\n", "\r"],
    "quoting": [csv.QUOTE_MINIMAL, csv.QUOTE_ALL],
    "marks": [("", "."), ("", ","), (",", "."), (".", ",")],
    "currency": ["", "$", "€ "],
    "percent": ["", "%"],
    "missing": ["", "NA", "?", "null", "#DIV/0!"],
    "date": DATES,
    "truth": [("true", "false"), ("TRUE", "FALSE")],
    "padding": ["", " "],
    "upper_case_share": [0, 0.05],
    "above": [[], ["Sales report", ""], ["# made by a script", "# for a test"]],
    "below": [[], ["", "Source: the shop"]],
    "blank_line_share": [0, 0.03],
    "trailing": [[], [""]],
    "last_end": [True, False],
    "compress": [("", bytes), (".gz", gzip.compress), (".bz2", bz2.compress)],
    "extension": [".csv", ".txt", ".tsv"],
}


@cache
def records(seed, rows=400):
    rng = np.random.default_rng(seed)
    return [
        (
            row + 1,
            None if rng.random() < 0.05 else round(rng.lognormal(7, 1), 2),
            int(rng.integers(0, 100)),
            rng.choice(["Zürich", "São Paulo", "Paris, Texas", "Orléans"]),
            rng.choice(["01067", "08123", "90210"]),
            rng.random() < 0.4,
            date(2023, 1, 1) + timedelta(int(rng.integers(0, 700))),
            rng.choice(["gold", "silver", "bronze"], p=[0.1, 0.3, 0.6]),
        )
        for row in range(rows)
    ]


def format_record(record, variant, rng):
    number, price, share, town, code, member, day, kind = record
    amount = "" if price is None else f"{price:,.2f}".translate(dict(zip(b",.", variant["marks"], strict=True)))
    cells = [
        number,
        variant["currency"] + amount if amount else variant["missing"],
        f"{share}{variant['percent']}",
        town,
        code,
        variant["truth"][not member],
        day.strftime(variant["date"]),
        kind.upper() if rng.random() < variant["upper_case_share"] else kind,
    ]
    return [f"{variant['padding']}{cell}{variant['padding']}" for cell in cells]


def save(folder, seed, variant):
    text, rng = io.StringIO(), np.random.default_rng(seed)
    writer = csv.writer(
        text, delimiter=variant["separator"], lineterminator=variant["ending"], quoting=variant["quoting"]
    )
    text.writelines(line + variant["ending"] for line in variant["above"])
    writer.writerow(HEADER + variant["trailing"])
    for record in records(seed):
        writer.writerow(format_record(record, variant, rng) + variant["trailing"])
        text.write(variant["ending"] * (rng.random() < variant["blank_line_share"]))
    text.writelines(line + variant["ending"] for line in variant["below"])
    content = text.getvalue() if variant["last_end"] else text.getvalue().rstrip("\r\n")
    path = folder / f"table{variant['extension']}{variant['compress'][0]}"
    path.write_bytes(variant["compress"][1](content.encode(variant["encoding"])))
    return path


def clean_file(folder, seed):
    return save(folder, seed, {name: choices[0] for name, choices in VARIANTS.items()})


@pytest.fixture(scope="module")
def clean_rows(tmp_path_factory):
    """The rows that the clean file of each of a few tables gives."""
    folder = tmp_path_factory.mktemp("clean")
    return [pick(clean_file(folder, table), 40, label="kind").indices.tolist() for table in range(4)]


@pytest.mark.parametrize("seed", range(80))
def test_every_variant_of_a_file_selects_the_same_rows(tmp_path, clean_rows, seed):
    rng, table = np.random.default_rng(seed), seed % len(clean_rows)
    variant = {name: choices[rng.integers(len(choices)) * (rng.random() < 0.6)] for name, choices in VARIANTS.items()}
    assert pick(save(tmp_path, table, variant), 40, label="kind").indices.tolist() == clean_rows[table], variant


@pytest.mark.parametrize("extension", ["parquet", "feather", "jsonl", "xlsx", "tsv.zst", "csv.zip"])
def test_another_format_selects_the_same_rows(tmp_path, extension):
    clean = clean_file(tmp_path, 0)
    pick(clean, "100%").write(tmp_path / f"other.{extension}")
    assert pick(tmp_path / f"other.{extension}", 40).indices.tolist() == pick(clean, 40).indices.tolist()


def test_a_data_frame_selects_the_same_rows(tmp_path):
    frame = pd.DataFrame(records(0), columns=HEADER)
    assert pick(frame, 40).indices.tolist() == pick(clean_file(tmp_path, 0), 40).indices.tolist()
