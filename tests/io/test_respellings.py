"""However one table is spelt, it reads as the same values and is written back in its own spelling."""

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


PACKINGS = {
    "": (bytes, bytes),
    ".gz": (gzip.compress, gzip.decompress),
    ".bz2": (bz2.compress, bz2.decompress),
    ".xz": (lzma.compress, lzma.decompress),
    ".zst": (
        lambda data: pa.compress(data, "zstd", True),
        lambda data: pa.input_stream(pa.py_buffer(data), "zstd").read(),
    ),
    ".zip": (zipped, lambda data: (archive := zipfile.ZipFile(io.BytesIO(data))).read(archive.namelist()[0])),
}


@pytest.mark.parametrize("seed", range(60))
def test_a_respelt_table_gives_the_same_values_and_its_own_lines_back(write, tmp_path, seed):
    draw = random.Random(seed)
    amounts = [round(draw.gauss(0, 3000), 2) if at % 9 else np.nan for at in range(1, 41)]
    days = [date(2023, 1, 1) + timedelta(draw.randrange(900)) for _ in amounts]
    places = draw.choices(["Orléans", "São Paulo", "Zürich; Süd", 'Café "Noël", Paris', "NA"], k=40)
    spell, day, gap = draw.choice(AMOUNTS), draw.choice(DAYS), draw.choice(["", "NA", "?", "null", "#DIV/0!"])
    end, trailing = draw.choice(["\n", "\r\n", "\r"]), draw.choice([[], [""]])
    style = {"delimiter": draw.choice(",;\t|"), "quoting": draw.choice([csv.QUOTE_MINIMAL, csv.QUOTE_ALL])}

    def line(cells):
        text = io.StringIO()
        csv.writer(text, lineterminator=end, **style).writerow(cells + trailing)
        return text.getvalue()

    above = draw.choice(["", f"Sales by place{end}{end}", f"# exported{end}"]) + line(["amount", "day", "place"])
    cells = zip(amounts, days, places, strict=True)
    lines = [
        line([gap if np.isnan(amount) else spell(amount), f"{when:{day}}", place]) for amount, when, place in cells
    ]
    body = "".join(own + (end if draw.random() < 0.1 else "") for own in lines)
    below = draw.choice(["", f"Source: our books{end}", f"{end}Provisional{end}"])
    encoding = draw.choice(["utf-8", "utf-8-sig", "utf-16", "utf-16-be", "cp1252"])
    suffix, (pack, unpack) = draw.choice(list(PACKINGS.items()))

    table = open_table(write(pack((above + body + below).encode(encoding)), f"data.csv{suffix}"))
    batch = next(table.batches(99))
    spellings = {name: infer_format(batch[name], name, table.decimal, table.dates) for name in batch.column_names}
    assert [spelling.value_type for spelling in spellings.values()] == ["number", "date", "text"]
    np.testing.assert_array_equal(parse_numbers(batch["amount"], spellings["amount"]), amounts)
    assert parse_numbers(batch["day"], spellings["day"]).tolist() == np.array(days, "M8[s]").astype(int).tolist()
    assert batch["place"].to_pylist() == places

    output = tmp_path / f"out.csv{suffix}"
    write_rows(table, np.arange(0, 40, 3), Output(output))
    assert unpack(output.read_bytes()) == (above + "".join(lines[::3])).encode(encoding)
