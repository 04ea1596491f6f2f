"""However one table is formatted, it is read as the same values, and its lines are copied unchanged."""

import bz2
import csv
import gzip
import io
import lzma
import random
import zipfile
from datetime import date, timedelta

import numpy as np
import pyarrow as pa
import pytest

from coreset.io.value_formats import infer_format, parse_numbers
from coreset.io.write import Output, write_rows
from coreset.sources import open_table

EUROPEAN = str.maketrans(",.", ".,")
AMOUNTS = [
    lambda value: f"{value:.2f}",
    lambda value: f" {value:.2f} ",
    lambda value: f"{value:,.2f}",
    lambda value: f"${value:,.2f}",
    lambda value: f"{value:.2f}%",
    lambda value: f"{value:.2f}".translate(EUROPEAN),
    lambda value: f"{value:,.2f} €".translate(EUROPEAN),
    lambda value: f"{value:_.2f}".translate(EUROPEAN).replace("_", "\xa0"),
    lambda value: f"({-value:,.2f})" if value < 0 else f"{value:,.2f}",
]
DAYS = ["%Y-%m-%d", "%d/%m/%Y", "%m/%d/%Y", "%d.%m.%Y", "%d %b %Y", "%B %d, %Y", "%Y/%m/%d", "%d-%b-%y"]


def zipped(data):
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w") as archive:
        archive.writestr("data.csv", data)
    return content.getvalue()


COMPRESSORS = {
    "": (bytes, bytes),
    ".gz": (gzip.compress, gzip.decompress),
    ".bz2": (bz2.compress, bz2.decompress),
    ".xz": (lambda data: lzma.compress(data, preset=0), lzma.decompress),
    ".zst": (
        lambda data: pa.compress(data, "zstd", True),
        lambda data: pa.input_stream(pa.py_buffer(data), "zstd").read(),
    ),
    ".zip": (zipped, lambda data: (archive := zipfile.ZipFile(io.BytesIO(data))).read(archive.namelist()[0])),
}


@pytest.mark.parametrize("seed", range(60))
def test_every_variant_of_a_table_gives_the_same_values_and_its_own_lines_back(write, tmp_path, seed):
    rng = random.Random(seed)
    amounts = [round(rng.gauss(0, 3000), 2) if index % 9 else np.nan for index in range(1, 41)]
    days = [date(2023, 1, 1) + timedelta(rng.randrange(900)) for _ in amounts]
    places = rng.choices(["Orléans", "São Paulo", "Zürich; Süd", 'Café "Noël", Paris', "NA"], k=40)
    format_amount, day, missing = rng.choice(AMOUNTS), rng.choice(DAYS), rng.choice(["", "NA", "?", "null", "#DIV/0!"])
    end, trailing = rng.choice(["\n", "\r\n", "\r"]), rng.choice([[], [""]])
    style = {"delimiter": rng.choice(",;\t|"), "quoting": rng.choice([csv.QUOTE_MINIMAL, csv.QUOTE_ALL])}

    def line(cells):
        text = io.StringIO()
        csv.writer(text, lineterminator=end, **style).writerow(cells + trailing)
        return text.getvalue()

    above = rng.choice(["", f"Sales by place{end}{end}", f"# exported{end}"]) + line(["amount", "day", "place"])
    cells = zip(amounts, days, places, strict=True)
    lines = [
        line([missing if np.isnan(amount) else format_amount(amount), f"{when:{day}}", place])
        for amount, when, place in cells
    ]
    body = "".join(row_line + (end if rng.random() < 0.1 else "") for row_line in lines)
    below = rng.choice(["", f"Source: our books{end}", f"{end}Provisional{end}"])
    encoding = rng.choice(["utf-8", "utf-8-sig", "utf-16", "utf-16-be", "cp1252"])
    suffix, (compress, decompress) = rng.choice(list(COMPRESSORS.items()))

    table = open_table(write(compress((above + body + below).encode(encoding)), f"data.csv{suffix}"))
    batch = next(table.batches(99))
    formats = {name: infer_format(batch[name], name, table.decimal, table.dates) for name in batch.column_names}
    assert [value_format.value_type for value_format in formats.values()] == ["number", "date", "text"]
    np.testing.assert_array_equal(parse_numbers(batch["amount"], formats["amount"]), amounts)
    assert parse_numbers(batch["day"], formats["day"]).tolist() == np.array(days, "M8[s]").astype(int).tolist()
    assert batch["place"].to_pylist() == places

    output = tmp_path / f"out.csv{suffix}"
    write_rows(table, np.arange(0, 40, 3), Output(output))
    assert decompress(output.read_bytes()) == (above + "".join(lines[::3])).encode(encoding)
