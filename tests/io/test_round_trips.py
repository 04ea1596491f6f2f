"""Random tables, written by other libraries in every dialect and format that the docs claim, are read back equal."""

import csv
import io
import json
import random

import numpy as np
import openpyxl
import pyarrow as pa
import pytest
from pyarrow import feather, parquet

from coreset.errors import CoresetError
from coreset.sources import open_table
from tests.io.test_csv_variants import COMPRESSORS

PHRASE = "when will my parcel arrive it is lost send the card again please thanks we paid 12 twice on Monday"
FOREIGN = {
    "cp1252": ["Orléans café", "São Paulo", "Zürich", "Besançon"],
    "mac-roman": ["Orléans café", "São Paulo", "Zürich", "Besançon"],
    "cp1251": ["Москва", "Нижний Новгород", "добрый день"],
    "cp932": ["東京都の天気", "こんにちは世界", "大阪府"],
    "gb18030": ["北京市的天气", "你好世界", "我们的订单"],
    "cp949": ["서울특별시", "안녕하세요", "부산 날씨"],
}
UNICODE = ["utf-8", "utf-8-sig", "utf-16", "utf-16-be", "utf-32"]
AWKWARD = [",", ", ", ";", "; ", " | ", "\t", '"', ' "so" ', "'s ", "\n", "\n\n", "\n# ", " #", "\\", ": ", "? "]


def sentence(rng, punctuation):
    words = rng.choices(PHRASE.split(), k=rng.randint(4, 12))
    return (
        "".join(word + (rng.choice(punctuation) if rng.random() < 0.2 else " ") for word in words).capitalize() + "now."
    )


def random_table(rng, places, punctuation=AWKWARD, widths=(1, 1, 2, 3, 6)):
    """Names, and rows of strings."""
    punctuation = rng.sample(punctuation, rng.randint(1, min(4, len(punctuation))))
    generators = {
        "count": lambda: str(rng.randrange(-50, 5000)),
        "weight": lambda: f"{rng.gauss(0, 40):.2f}",
        "price": lambda: f"{rng.uniform(1, 90):.2f}".replace(".", ","),
        "day": lambda: f"2024-{rng.randint(1, 12):02}-{rng.randint(1, 28):02}",
        "place": lambda: rng.choice(places),
        "code": lambda: f"{rng.choice('ABC')}{rng.randrange(999):03}",
        "question": lambda: sentence(rng, punctuation),
        "answer": lambda: sentence(rng, punctuation),
    }
    names = rng.sample(list(generators), rng.choice(widths))
    rows = [[generators[name]() for name in names] for _ in range(rng.choice([8, 30, 120]))]
    for row in rng.sample(rows, rng.choice([0, 0, 2])):
        row[rng.randrange(len(names))] = ""
    return names, rows


def cells_of(path):
    table = open_table(path)
    columns = next(table.batches(table.row_count)).to_pydict()
    return list(columns), [list(row) for row in zip(*columns.values(), strict=True)]


def as_text(rows, **dialect):
    text = io.StringIO()
    csv.writer(text, **dialect).writerows(rows)
    return text.getvalue()


def random_delimited(seed):
    """A file's name, its content, and the table in it."""
    rng = random.Random(seed)
    encoding = rng.choice([*UNICODE * 2, *FOREIGN])
    dialect = {
        "delimiter": rng.choice(",,;\t|"),
        "lineterminator": rng.choice(["\r\n", "\n", "\r"]),
        "quoting": rng.choice([csv.QUOTE_MINIMAL, csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
    }
    punctuation = [mark for mark in AWKWARD if "\n" not in mark or "\n" in dialect["lineterminator"]]
    names, rows = random_table(rng, FOREIGN.get(encoding) or rng.choice(list(FOREIGN.values())), punctuation)
    suffix, (pack, _) = rng.choice(list(COMPRESSORS.items()))
    return f"data.csv{suffix}", pack(as_text([names, *rows], **dialect).encode(encoding)), (names, rows)


def test_delimited_text_is_read_back_equal(write):
    for seed in range(200):
        name, content, table = random_delimited(seed)
        assert cells_of(write(content, name)) == table, seed


def test_one_column_of_sentences_is_always_read(write):
    for seed in range(120):
        rng = random.Random(seed)
        punctuation = rng.sample(AWKWARD, rng.randint(1, 3))
        name = rng.choice(["text", "customer question"])
        rows = [[sentence(rng, punctuation)] for _ in range(rng.choice([2, 5, 30, 100]))]
        assert cells_of(write(as_text([[name], *rows]))) == ([name], rows), seed


@pytest.mark.parametrize(
    "dialect", [{"quotechar": "'"}, {"escapechar": "\\", "doublequote": False, "quoting": csv.QUOTE_ALL}], ids=str
)
def test_other_quotings_are_read_back_equal_or_refused_with_the_line(write, dialect):
    for seed in range(50):
        rng = random.Random(seed)
        punctuation = [", ", "'s "] if "quotechar" in dialect else [", ", ' "so" ']
        names, rows = random_table(rng, ["Paris, Texas", "Rome"], punctuation, widths=(2, 3, 6))
        try:
            assert cells_of(write(as_text([names, *rows], **dialect))) == (names, rows), seed
        except CoresetError as error:
            assert str(error).startswith("Line ") and "--quote" in str(error), seed


def test_columns_aligned_by_spaces_are_read_back_equal(write):
    for seed in range(40):
        rng = random.Random(seed)
        names = ["place", "weight", "count"][: rng.randint(2, 3)]
        rows = [[rng.choice(["Rome", "Oslo"]), f"{rng.gauss(0, 9):.1f}", str(row)][: len(names)] for row in range(20)]
        align = rng.choice([str.rjust, str.ljust])
        text = "".join(" ".join(align(cell, rng.choice([0, 9])) for cell in row) + "\n" for row in [names, *rows])
        assert cells_of(write(text, rng.choice(["data.txt", "data.dat"]))) == (names, rows), seed


def save_workbook(table, path):
    book = openpyxl.Workbook()
    for row in [table.column_names, *(list(row.values()) for row in table.to_pylist())]:
        book.active.append(row)
    book.save(path)


SAVERS = {
    "parquet": parquet.write_table,
    "feather": feather.write_feather,
    "jsonl": lambda table, path: path.write_text("".join(json.dumps(row) + "\n" for row in table.to_pylist())),
    "json": lambda table, path: path.write_text(json.dumps(table.to_pylist(), indent=1)),
    "npz": lambda table, path: np.savez(path, **{name: np.array(cells) for name, cells in table.to_pydict().items()}),
    "xlsx": save_workbook,
}


@pytest.mark.parametrize("extension", SAVERS)
def test_other_formats_are_read_back_equal(tmp_path, extension):
    for seed in range(25):
        names, rows = random_table(random.Random(seed), FOREIGN["cp932"])
        rows = [row for row in rows if any(row)]  # a sheet cannot tell such a row from a gap
        path = tmp_path / f"{seed}.{extension}"
        SAVERS[extension](pa.table(list(zip(*rows, strict=True)), names=names), path)
        assert cells_of(path) == (names, rows), seed
