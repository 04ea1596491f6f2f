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
from coreset.model import store

OPTIONS = {"embed": "pixels", "label": "outcome", "layers": [8], "steps": 50, "kinds": {"note": "text"}}
HISTORY_OPTIONS = {"period": "month"}  # These were added for format 3.


def fitted_table():
    """Return what the files were fitted on, with OPTIONS. It is made by arithmetic, which no library can change."""
    row = np.arange(400)
    columns = {
        "id": row,
        "amount": pa.array(np.sin(row * 0.7) * 50, mask=row % 17 == 0),
        "day": np.datetime64("2024-01-01") + row * 37 % 300,
        "town": np.array(["north", "south", "east"])[row * row % 7 % 3],
        "member": row % 3 == 0,
        "constant": np.ones(400),
        "empty": pa.nulls(400),
        "note": [
            f"{['my card is lost', 'where is the parcel'][number % 2]} {'again ' * (number % 3)}" for number in row
        ],
        "vector": [[np.cos(number), np.sin(number / 3), number % 5] for number in row],
        "picture": [{"bytes": _png(number % 4 * 80), "path": None} for number in row],
        **{f"pixel{index}": (row * (index % 3 + 1)) % 11 * 20 for index in range(48)},
        "outcome": np.where(row % 5, "stayed", "left"),
    }
    return pa.table(columns)


def _png(grey):
    content = BytesIO()
    Image.new("L", (4, 4), int(grey)).save(content, "PNG")
    return content.getvalue()


def read_header(path):
    with safe_open(path, "numpy") as file:
        return json.loads(file.metadata()["coreset"])


def stored_layouts(packed):
    """Return the tag and the field names, in order, of every object in a packed model."""
    if isinstance(packed, list):
        return set().union(*map(stored_layouts, packed))
    if isinstance(packed, dict) and "class" in packed:
        return {(packed["class"], tuple(packed["fields"])), *stored_layouts(list(packed["fields"].values()))}
    return set()


@pytest.fixture(params=[1, 2, 3])
def version(request):
    return request.param


@pytest.fixture
def model_file(version):
    return Path(__file__).with_name(f"format-{version}.safetensors")


def test_the_file_is_of_its_format(model_file, version):
    assert read_header(model_file)["version"] == version


def test_a_new_file_has_the_tags_and_field_names_of_its_format(tmp_path):
    """Otherwise an earlier release that reads this format could not open it."""
    coreset.fit(fitted_table(), **OPTIONS, **HISTORY_OPTIONS).save(tmp_path / "new")
    header = read_header(tmp_path / "new")
    released = read_header(Path(__file__).with_name(f"format-{header['version']}.safetensors"))
    assert stored_layouts(header["model"]) == stored_layouts(released["model"])
    assert {tag for tag, _ in stored_layouts(header["model"])} == {store._MODEL_TAG, *store._CLASSES} - {"Counts"}


def test_a_cached_model_has_the_tag_and_field_names_of_its_frequency_vectors():
    """Only the cache stores these, so the released files have none."""
    coreset.select(coreset.example(100), 10, encoder="pca")
    (entry,) = coreset.Cache().entries()
    assert ("Counts", ("latent", "columns")) in stored_layouts(read_header(entry.path)["model"])


def test_its_dataset_is_still_counted_into_the_same_bins(model_file):
    comparison = coreset.compare(model_file, fitted_table())
    assert {column["kind"] for column in comparison.columns} >= {
        "number",
        "category",
        "date",
        "text",
        "image",
        "vector",
    }
    assert comparison.divergence == pytest.approx(0, abs=1e-3)
    assert [column["name"] for column in comparison.columns if column["status"] != "alike"] == []


def test_it_still_sees_a_change_and_lends_its_encoder(model_file):
    table = fitted_table()
    moved = table.set_column(1, "amount", pa.array(np.sin(np.arange(400)) * 50 + 30))
    assert coreset.compare(model_file, moved).columns[0]["name"] == "amount"
    assert coreset.select(table, 40, model=model_file).refined
