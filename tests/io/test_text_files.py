"""The encoding of text files, and reading them in blocks."""

import gzip
import io
import sys

import numpy as np
import pytest

from coreset.io import text_files
from coreset.io.write import Output, write_rows
from coreset.sources import open_table
from tests.refusals import refused


def test_an_endless_record_is_refused_at_the_limit(write, small_blocks, monkeypatch):
    monkeypatch.setattr(text_files, "MAX_RECORD_BYTES", 1000)
    with refused(r"Line 3 .* limit"):
        open_table(write('a,b\n1,2\n3,"' + "x\n" * 2000))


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
        ("cp1253", ["Αθήνα", "Θεσσαλονίκη", "Πάτρα"]),
        *(("cp1252", [cell]) for cell in ["£12", "12 €", "25°C", "µg/m³"]),
    ],
)
def test_windows_code_pages_are_told_apart(write, read, encoding, cells):
    text = "number,name\n" + "".join(f"{index},{cell}\n" for index, cell in enumerate(cells * 9))
    assert read(write(text.encode(encoding)))["name"] == cells * 9
