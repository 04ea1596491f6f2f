import json

import numpy as np
import pyarrow as pa
import pytest
from pyarrow import parquet
from scipy import sparse

import coreset
from benchmarks.quality import Energy
from coreset.features.vector import flatten_lists

SEEDS = range(3)
QUICK = {"encoder": "pca", "cache": False}


def random_vectors(seed=0):
    """Return vectors whose dimensions have different scales."""
    return np.random.default_rng(seed).standard_normal((800, 12), np.float32) * np.arange(1, 13, dtype=np.float32)


def column_types(selection):
    return {column["name"]: column["kind"] for column in selection.to_dict()["columns"]}


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("name", ["lists.parquet", "lists.jsonl"])
def test_a_list_column_is_matched_on_one_scale(tmp_path, name, seed):
    vectors = random_vectors(seed)
    parquet.write_table(pa.table({"embedding": list(vectors)}), tmp_path / "lists.parquet")
    (tmp_path / "lists.jsonl").write_text("\n".join(json.dumps({"embedding": row}) for row in vectors.tolist()))
    assert Energy(vectors)(coreset.select(tmp_path / name, 80, encoder="pca", seed=seed).indices) < 0.45


@pytest.mark.parametrize("seed", SEEDS)
def test_features_are_matched_in_place_of_text_and_images_and_never_written(tmp_path, seed):
    vectors = random_vectors(seed)
    lines = [f"text number {row} of many,absent/{row}.png" for row in range(len(vectors))]
    (tmp_path / "data.csv").write_text("\n".join(["caption,file", *lines, ""]))
    np.save(tmp_path / "vectors.npy", vectors)
    selection = coreset.select(tmp_path / "data.csv", 80, encoder="pca", features=tmp_path / "vectors.npy", seed=seed)
    selection.write(tmp_path / "out.csv")
    assert column_types(selection) == {"caption": "ignored", "file": "ignored", "features": "vector"}
    assert Energy(vectors)(selection.indices) < 0.45
    assert (tmp_path / "out.csv").read_text().splitlines()[1:] == [lines[row] for row in selection.indices]


def test_a_text_column_that_is_named_is_matched_beside_the_features():
    vectors = random_vectors()
    table = pa.table({"caption": [f"text number {row} of many" for row in range(len(vectors))]})
    assert (
        column_types(coreset.select(table, 8, encoder="pca", features=vectors, columns="caption"))["caption"] == "text"
    )


def test_missing_vectors_and_numbers_are_no_error():
    cells = [None, [], [np.nan] * 12, *random_vectors()[:50].tolist()]
    assert np.isfinite(coreset.select(pa.table({"v": cells}), 10, encoder="pca").divergence.coreset)


def test_nested_lists_are_flattened_row_by_row():
    cells = pa.array([[[0, 0]], [[1, 2], [3, 4]], None, [[5], None, [6, 7, 8]], []])[1:]
    assert flatten_lists(cells).to_pylist() == [[1, 2, 3, 4], [], [5, 6, 7, 8], []]


@pytest.mark.parametrize("seed", SEEDS)
def test_a_dimension_in_a_larger_unit_does_not_hide_the_one_hot_dimensions_beside_it(tmp_path, seed):
    rng = np.random.default_rng(seed)

    def matrix(level_count):
        one_hot = np.eye(20)[rng.integers(0, level_count, 3_000)]
        return sparse.csr_matrix(np.column_stack([rng.normal(0, 100, 3_000), one_hot]))

    coreset.fit(matrix(20), **QUICK).save(tmp_path / "model")
    assert coreset.compare(tmp_path / "model", matrix(5)).drift
    assert not coreset.compare(tmp_path / "model", matrix(20)).drift


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("outlier", [1e6, 1e20, 1e300])
@pytest.mark.parametrize(
    "container", [sparse.csr_matrix, lambda rows: pa.table({"vector": list(rows)})], ids=["sparse", "dense"]
)
@pytest.mark.filterwarnings("error")
def test_one_outlier_hides_no_drift(outlier, container, seed):
    reference, other = np.random.default_rng(seed).normal(size=(2, 1_000, 32))
    reference[5, 3] = outlier
    assert coreset.compare(container(reference), container(other + 1), **QUICK).drift
    assert not coreset.compare(container(reference), container(other), **QUICK).drift
