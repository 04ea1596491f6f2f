"""A model file of each format opens, whole, in every later version. The files are never rewritten."""

import json
from io import BytesIO
from pathlib import Path

import numpy as np
import pyarrow as pa
import pytest
from PIL import Image
from safetensors import safe_open

import coreset

OPTIONS = {"embed": "pixels", "label": "outcome", "layers": [8], "steps": 50, "kinds": {"note": "text"}}


def parent():
    """What the files were fitted on, with OPTIONS. It is made by arithmetic alone, so that no library can change it."""
    row = np.arange(400)
    columns = {
        "id": row,
        "amount": pa.array(np.sin(row * 0.7) * 50, mask=row % 17 == 0),
        "day": np.datetime64("2024-01-01") + row * 37 % 300,
        "town": np.array(["north", "south", "east"])[row * row % 7 % 3],
        "member": row % 3 == 0,
        "constant": np.ones(400),
        "empty": pa.nulls(400),
        "note": [f"{['my card is lost', 'where is the parcel'][own % 2]} {'again ' * (own % 3)}" for own in row],
        "vector": [[np.cos(own), np.sin(own / 3), own % 5] for own in row],
        "picture": [{"bytes": _png(own % 4 * 80), "path": None} for own in row],
        **{f"pixel{place}": (row * (place % 3 + 1)) % 11 * 20 for place in range(48)},
        "outcome": np.where(row % 5, "stayed", "left"),
    }
    return pa.table(columns)


def _png(grey):
    content = BytesIO()
    Image.new("L", (4, 4), int(grey)).save(content, "PNG")
    return content.getvalue()


@pytest.fixture(params=[1, 2])
def version(request):
    return request.param


@pytest.fixture
def model_file(version):
    return Path(__file__).with_name(f"format-{version}.safetensors")


def test_the_file_is_of_its_format(model_file, version):
    with safe_open(model_file, "numpy") as file:
        assert json.loads(file.metadata()["coreset"])["version"] == version


def test_its_parent_is_still_counted_into_the_same_bins(model_file):
    found = coreset.compare(model_file, parent())
    assert {column["kind"] for column in found.columns} >= {"number", "category", "date", "text", "image", "vector"}
    assert found.divergence == pytest.approx(0, abs=1e-3)
    assert [column["name"] for column in found.columns if column["status"] != "alike"] == []


def test_it_still_sees_a_change_and_lends_its_encoder(model_file):
    table = parent()
    moved = table.set_column(1, "amount", pa.array(np.sin(np.arange(400)) * 50 + 30))
    assert coreset.compare(model_file, moved).columns[0]["name"] == "amount"
    assert coreset.select(table, 40, model=model_file).refined
