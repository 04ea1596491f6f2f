"""One table, saved as people save it, must give the rows that the clean file gives."""

import bz2
import csv
import gzip
import io
from datetime import date, timedelta

import numpy as np
import pandas as pd
import pytest

from tests.helpers import pick

HEADER = ["id", "price", "share", "town", "zip", "member", "day", "kind"]
DATES = ["%Y-%m-%d", "%d/%m/%Y", "%m/%d/%Y", "%d.%m.%Y", "%d %b %Y", "%B %d, %Y", "%Y-%m-%dT00:00:00"]
CLEAN = {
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
    "stray_case": [0, 0.05],
    "above": [[], ["Sales report", ""], ["# made by a script", "# for a test"]],
    "below": [[], ["", "Source: the shop"]],
    "gaps": [0, 0.03],
    "trailing": [[], [""]],
    "last_end": [True, False],
    "compress": [("", bytes), (".gz", gzip.compress), (".bz2", bz2.compress)],
    "extension": [".csv", ".txt", ".tsv"],
}


def records(seed, rows=400):
    random = np.random.default_rng(seed)
    return [
        (
            row + 1,
            None if random.random() < 0.05 else round(random.lognormal(7, 1), 2),
            int(random.integers(0, 100)),
            random.choice(["Zürich", "São Paulo", "Paris, Texas", "Orléans"]),
            random.choice(["01067", "08123", "90210"]),
            random.random() < 0.4,
            date(2023, 1, 1) + timedelta(int(random.integers(0, 700))),
            random.choice(["gold", "silver", "bronze"], p=[0.1, 0.3, 0.6]),
        )
        for row in range(rows)
    ]


def spelt(record, way, random):
    number, price, share, town, code, member, day, kind = record
    amount = "" if price is None else f"{price:,.2f}".translate(dict(zip(b",.", way["marks"], strict=True)))
    cells = [
        number,
        way["currency"] + amount if amount else way["missing"],
        f"{share}{way['percent']}",
        town,
        code,
        way["truth"][not member],
        day.strftime(way["date"]),
        kind.upper() if random.random() < way["stray_case"] else kind,
    ]
    return [f"{way['padding']}{cell}{way['padding']}" for cell in cells]


def save(folder, seed, way):
    text, random = io.StringIO(), np.random.default_rng(seed)
    writer = csv.writer(text, delimiter=way["separator"], lineterminator=way["ending"], quoting=way["quoting"])
    text.writelines(line + way["ending"] for line in way["above"])
    writer.writerow(HEADER + way["trailing"])
    for record in records(seed):
        writer.writerow(spelt(record, way, random) + way["trailing"])
        text.write(way["ending"] * (random.random() < way["gaps"]))
    text.writelines(line + way["ending"] for line in way["below"])
    content = text.getvalue() if way["last_end"] else text.getvalue().rstrip("\r\n")
    path = folder / f"table{way['extension']}{way['compress'][0]}"
    path.write_bytes(way["compress"][1](content.encode(way["encoding"])))
    return path


def clean_file(folder, seed):
    return save(folder, seed, {name: ways[0] for name, ways in CLEAN.items()})


@pytest.mark.parametrize("seed", range(80))
def test_a_respelt_file_selects_the_same_rows(tmp_path, seed):
    random = np.random.default_rng(seed)
    expected = pick(clean_file(tmp_path, seed), 40, label="kind").indices
    way = {name: ways[random.integers(len(ways)) * (random.random() < 0.6)] for name, ways in CLEAN.items()}
    assert pick(save(tmp_path, seed, way), 40, label="kind").indices.tolist() == expected.tolist(), way


@pytest.mark.parametrize("extension", ["parquet", "feather", "jsonl", "xlsx", "tsv.zst", "csv.zip"])
def test_another_format_selects_the_same_rows(tmp_path, extension):
    clean = clean_file(tmp_path, 0)
    pick(clean, "100%").write(tmp_path / f"other.{extension}")
    assert pick(tmp_path / f"other.{extension}", 40).indices.tolist() == pick(clean, 40).indices.tolist()


def test_a_data_frame_selects_the_same_rows(tmp_path):
    frame = pd.DataFrame(records(0), columns=HEADER)
    assert pick(frame, 40).indices.tolist() == pick(clean_file(tmp_path, 0), 40).indices.tolist()
