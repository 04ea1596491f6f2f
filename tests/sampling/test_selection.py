"""What a `Selection` gives back, and what it holds on to."""

import gc
import weakref

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import torch
from scipy import sparse

from coreset.sampling.encoded import BatchEncoder
from tests.helpers import mixed_table, pick, points_of
from tests.refusals import refused
from tests.sampling.helpers import assert_frozen

TABLE = mixed_table()


def test_rows_come_back_in_the_callers_own_container():
    frame = TABLE.set_axis(np.arange(2_000)[::-1] * 2)
    rows = pick(frame, 50).indices
    pd.testing.assert_frame_equal(pick(frame, 50).rows, frame.iloc[rows])
    assert pick(pl.from_pandas(TABLE), 50).rows.equals(pl.from_pandas(TABLE)[rows])
    assert pick(pa.table(TABLE), 50).rows.equals(pa.table(TABLE).take(rows))
    array = points_of(TABLE)
    rows = pick(array, 50).indices
    assert (pick(array, 50).rows == array[rows]).all()
    assert torch.equal(pick(torch.tensor(array), 50).rows, torch.tensor(array[rows]))
    selection = pick(sparse.csr_array(array), 50)
    assert (selection.rows.toarray() == array[selection.indices]).all()


def test_a_torch_dataset_gives_a_subset_with_its_classes():
    dataset = torch.utils.data.TensorDataset(torch.tensor(points_of(TABLE)), torch.arange(2_000) % 4)
    subset = pick(dataset, 40).rows
    assert isinstance(subset, torch.utils.data.Subset)
    assert np.bincount([label for _, label in subset]).tolist() == [10] * 4


@pytest.mark.parametrize("extension", ["csv", "parquet"])
def test_a_named_index_is_written(tmp_path, extension):
    selection = pick(TABLE.set_index(["kind", "visits"]), 30)
    path = tmp_path / f"out.{extension}"
    selection.write(path)
    written = pd.read_csv(path) if extension == "csv" else pd.read_parquet(path)
    assert written.to_dict("list") == selection.rows.reset_index().to_dict("list")


def test_outputs_that_need_kept_or_excluded_rows_are_refused_without_them(tmp_path):
    selection = pick(TABLE[:100], 10)
    with refused("--only-new has no effect"):
        selection.write(tmp_path / "new.csv", only_new=True)
    with refused("--write-removed has no effect"):
        selection.write_removed(tmp_path / "removed.csv")


def test_a_selection_is_frozen():
    assert_frozen(pick(TABLE, 30))


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"refine": False},
        {"keep_rows": [0], "unique": True},
        {"group": np.arange(600) // 3},
        {"target": TABLE[:100]},
        {"size": None, "within": "10%"},
        {"purpose": "evaluation"},
        {"purpose": "evaluation", "target": TABLE[:100]},
        {"purpose": "training", "label": "kind"},
    ],
    ids=" ".join,
)
def test_a_selection_keeps_no_encoded_partition_alive(options, small_partitions, monkeypatch):
    small_partitions(1_500)
    monkeypatch.setattr("coreset.teacher_student.students._ROUNDS", 1)
    references, encode = [], BatchEncoder.encode

    def encode_and_track(encoder, batch, start):
        partition = encode(encoder, batch, start)
        # A view of an array would keep its memory alive without the partition, so the arrays are tracked too.
        arrays = partition.features.coordinates, partition.features.bins, partition.latent
        owners = [array if array.base is None else array.base for array in arrays]
        references.append([weakref.ref(item) for item in (partition, *owners)])
        return partition

    monkeypatch.setattr(BatchEncoder, "encode", encode_and_track)
    selection = pick(TABLE[:600], **{"size": 60, **options})
    gc.collect()
    assert len(references) > 1
    assert all(reference() is None for partition in references for reference in partition)
    assert selection.to_dict()["size"] == len(selection.rows)
