import json

import numpy as np
import pyarrow as pa
import pytest
from pyarrow import parquet

import coreset
from benchmarks.quality import Energy
from coreset.features.vector import flatten_lists

VECTORS = np.random.default_rng(0).standard_normal((800, 12), np.float32) * np.arange(1, 13, dtype=np.float32)


def kinds(selection):
    return {column["name"]: column["kind"] for column in selection.to_dict()["columns"]}


@pytest.mark.parametrize("name", ["lists.parquet", "lists.jsonl"])
def test_a_list_column_is_matched_on_one_scale(tmp_path, name):
    parquet.write_table(pa.table({"embedding": list(VECTORS)}), tmp_path / "lists.parquet")
    (tmp_path / "lists.jsonl").write_text("\n".join(json.dumps({"embedding": row}) for row in VECTORS.tolist()))
    assert Energy(VECTORS)(coreset.select(tmp_path / name, 80, encoder="pca").indices) < 0.45


def test_features_are_matched_in_place_of_text_and_images_and_never_written(tmp_path):
    lines = [f"text number {row} of many,absent/{row}.png" for row in range(len(VECTORS))]
    (tmp_path / "data.csv").write_text("\n".join(["caption,file", *lines, ""]))
    np.save(tmp_path / "vectors.npy", VECTORS)
    selection = coreset.select(tmp_path / "data.csv", 80, encoder="pca", features=tmp_path / "vectors.npy")
    selection.write(tmp_path / "out.csv")
    assert kinds(selection) == {"caption": "ignored", "file": "ignored", "features": "vector"}
    assert Energy(VECTORS)(selection.indices) < 0.45
    assert (tmp_path / "out.csv").read_text().splitlines()[1:] == [lines[row] for row in selection.indices]


def test_a_text_column_that_is_named_is_matched_beside_the_features():
    table = pa.table({"caption": [f"text number {row} of many" for row in range(len(VECTORS))]})
    assert kinds(coreset.select(table, 8, encoder="pca", features=VECTORS, columns="caption"))["caption"] == "text"


def test_missing_vectors_and_numbers_are_no_error():
    cells = [None, [], [np.nan] * 12, *VECTORS[:50].tolist()]
    assert np.isfinite(coreset.select(pa.table({"v": cells}), 10, encoder="pca").divergence.coreset)


def test_nested_lists_are_flattened_row_by_row():
    cells = pa.array([[[0, 0]], [[1, 2], [3, 4]], None, [[5], None, [6, 7, 8]], []])[1:]
    assert flatten_lists(cells).to_pylist() == [[1, 2, 3, 4], [], [5, 6, 7, 8], []]
