"""The encoding of text files, and reading them in blocks."""

import csv
import gzip
import io
import sys
from random import Random

import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from coreset.errors import CoresetError
from coreset.io import text_files
from coreset.io.write import Output, write_rows
from coreset.options import ReadOptions
from coreset.runtime.compute import limited
from coreset.sources import open_table
from tests.refusals import refused


def test_an_endless_record_is_refused_at_the_limit(write, small_blocks, monkeypatch):
    monkeypatch.setattr(text_files, "MAX_RECORD_BYTES", 1000)
    with refused(r"Line 3 .* limit"):
        open_table(write('a,b\n1,2\n3,"' + "x\n" * 2000))


# A quote inside a cell misleads the quick search for the end of a record, and a long cell spans whole blocks.
CELLS = ["word", '5" disk', '"two\nlines"', '"say ""so"",\n\n# x"', '"' + "long,\n" * 100 + '"']


@settings(max_examples=20, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.lists(st.sampled_from(CELLS), min_size=1, max_size=4), st.sampled_from(["\n", "\r\n", "\r"]), st.integers())
def test_blocks_that_threads_scan_give_the_rows_of_the_csv_module(write, small_blocks, cells, newline, seed):
    random = Random(seed)
    lines = ["number,text", *(f"{number},{random.choice(cells)}" for number in range(60))]
    lines.insert(random.randrange(30, 60), "")
    text = newline.join(lines) + newline
    expected = [row for row in csv.reader(io.StringIO(text, newline="")) if row][1:]
    for jobs in (1, 5):
        with limited(jobs, None):
            table = open_table(write(text), ReadOptions(separator=",", quote='"', header=True, footer=0))
        assert [list(row.values()) for row in next(table.batches(100)).to_pylist()] == expected
        assert table.take(np.arange(3, 60, 7))["text"].to_pylist() == [text for _, text in expected[3::7]]
        assert table.notes == ["Skipped 1 empty row."]


def test_the_first_of_several_faults_is_named_however_many_threads_scan(write, small_blocks):
    lines = [f"{number},1,2" if number in (300, 350, 390) else f"{number},1" for number in range(400)]
    with limited(8, None), pytest.raises(CoresetError, match="Line 302 of"):
        open_table(write("\n".join(["a,b", *lines])))


def test_a_cut_off_compressed_file_is_refused(write):
    packed = gzip.compress("".join(f"{index},{index * index}\n" for index in range(5000)).encode())
    with refused("cut off near line"):
        open_table(write(packed[:-2000], "data.csv.gz"))


@pytest.mark.parametrize("encoding", ["utf-8", "cp1252"])
def test_an_accent_in_the_last_row_settles_the_encoding(write, read, small_blocks, encoding):
    text = "n,place\n" + "1,Paris\n" * 500 + "2,Orléans café\n"
    assert read(write(text.encode(encoding)))["place"][-1] == "Orléans café"


def test_standard_input_is_read_and_standard_output_written(monkeypatch, capsysbinary):
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(gzip.compress(b"a;b\n1;2\n3;4\n"))))
    write_rows(open_table("-"), np.array([1]), Output("-"))
    assert capsysbinary.readouterr().out == b"a;b\n3;4\n"


@pytest.mark.parametrize("encoding", ["utf-16", "utf-16-le", "utf-16-be", "utf-32"])
def test_a_wide_encoding_is_detected_even_if_the_text_is_all_ascii(write, read, encoding):
    text = "n,place\n" + "1,Paris\n" * 20
    assert read(write(text.encode(encoding))) == {"n": ["1"] * 20, "place": ["Paris"] * 20}


@pytest.mark.parametrize(
    ("encoding", "cells"),
    [
        ("cp1250", ["Łódź", "Kraków", "Gdańsk", "Lublin"]),
        ("cp1250", ["Plzeň", "Děčín", "Třebíč", "Brno"]),
        ("cp1250", ["Győr", "Pécs", "Kőszeg"]),
        *(("cp1250", [*cells, "Brno"]) for cells in [["Třebíč"], ["Győr"], ["Plzeň", "Přerov"]]),
        ("cp1253", ["Αθήνα", "Θεσσαλονίκη", "Πάτρα"]),
        ("cp1255", ["ירושלים", "חיפה", "נתניה"]),
        ("cp1256", ["القاهرة", "الرياض", "بغداد"]),
        ("cp874", ["กรุงเทพ", "เชียงใหม่", "ภูเก็ต"]),
        *((encoding, ["Москва", "Казань", "Самара"]) for encoding in ["koi8-r", "cp866"]),
        ("big5", ["台北市", "高雄市", "我們的訂單"]),
        ("euc-jp", ["東京都の天気", "こんにちは世界"]),
        *(("cp1252", [cell]) for cell in ["£12", "12 €", "25°C", "µg/m³"]),
        *(("cp1252", [*cells, "Paris"]) for cells in [["Zoë"], ["Tromsø"], ["Genève", "Nîmes"], ["Øystein", "Åsa"]]),
    ],
)
def test_legacy_encodings_are_told_apart(write, read, encoding, cells):
    text = "number,name\n" + "".join(f"{index},{cell}\n" for index, cell in enumerate(cells * 9))
    assert read(write(text.encode(encoding)))["name"] == cells * 9
