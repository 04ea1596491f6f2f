import gc
import os
import signal

import numpy as np
import pandas as pd
import pytest
from joblib import parallel_config

import coreset
from tests.helpers import energy_ratio, mixed_table, pick, points_of
from tests.refusals import refused


@pytest.fixture(scope="module")
def sorted_table():
    table = mixed_table(12_000).sort_values("kind", ignore_index=True)
    table.loc[11_995:, "kind"] = "last"
    return table


@pytest.mark.parametrize("size", [300, 2_400])
def test_many_partitions_of_a_sorted_file_are_nearly_as_good_as_one(sorted_table, small_partitions, size):
    points = points_of(sorted_table)
    one = energy_ratio(points, pick(sorted_table, size, label="kind", min_per_class=1).indices)
    small_partitions(4_000)
    many = pick(sorted_table, size, label="kind", min_per_class=1)
    assert energy_ratio(points, many.indices) <= 1.15 * one
    assert "last" in set(many.rows["kind"])
    assert {own["name"]: own["rows"] for own in many.to_dict()["classes"]} == sorted_table[
        "kind"
    ].value_counts().to_dict()


@pytest.mark.parametrize(("size", "room"), [(200, 1_000), (600, 3_000), (3_000, 1_000), (11_000, 1_000)])
def test_a_subset_too_large_for_one_round_is_still_well_matched(
    sorted_table, small_partitions, monkeypatch, size, room
):
    small_partitions(5_000)
    monkeypatch.setattr("coreset.sampling.refinement._ROWS_PER_ROUND", (room, room))
    monkeypatch.setattr("coreset.optimize.tuning.effort", lambda size: 1)
    rows = pick(sorted_table, size).indices
    assert len(set(rows)) == size
    assert energy_ratio(points_of(sorted_table), rows) < 0.25


def test_a_raised_rare_class_matches_that_class_as_a_whole(small_partitions):
    small_partitions(100_000)
    random = np.random.default_rng(0)
    points, is_positive = random.normal(size=(400_000, 3)), random.random(400_000) < 0.001
    rows = pick(points, 1_000, label=is_positive, min_per_class=200).indices
    assert is_positive[rows].sum() == 200
    assert energy_ratio(points[is_positive], np.flatnonzero(np.isin(np.flatnonzero(is_positive), rows))) < 0.3


def test_a_category_and_a_stray_word_in_the_last_row_are_seen(tmp_path):
    table = mixed_table(30_000).astype({"height": object})
    table.loc[29_999, ["height", "kind"]] = "tall", "new"
    table.to_csv(tmp_path / "late.csv", index=False)
    selection = pick(tmp_path / "late.csv", 100, label="kind", min_per_class=1)
    assert selection.indices[-1] == 29_999
    assert '"height" has 1 stray word, such as "tall"' in selection.to_dict()["notes"][0]


def test_rows_do_not_depend_on_memory_jobs_or_how_the_data_is_filed(
    sorted_table, small_partitions, monkeypatch, tmp_path
):
    small_partitions(10_000)
    expected = pick(sorted_table, 500).indices
    for number, start in enumerate(range(0, 12_000, 5_000)):
        sorted_table[start : start + 5_000].to_parquet(tmp_path / f"part{number}.parquet")
    monkeypatch.setattr("coreset.dataset.partitions._MAX_CACHED_BYTES", 0)
    for options in ({"jobs": 1, "memory": "50GB"}, {"jobs": 4}):
        assert (pick(tmp_path, 500, **options).indices == expected).all()


def test_memory_is_set_aside_for_the_chosen_rows(monkeypatch):
    monkeypatch.setattr("coreset.dataset.partitions.spare_bytes", lambda _: 10**8)
    monkeypatch.setattr("coreset.sampling.encoded._BYTES_PER_CHOSEN_ROW", 10**5)
    assert len(pick(mixed_table(2_000), 100, memory="1GB")) == 100
    with refused("--memory 1GB is too little"):
        pick(mixed_table(2_000), 1_500, memory="1GB")


def test_a_file_that_changes_between_passes_is_noticed(tmp_path):
    mixed_table().to_csv(path := tmp_path / "live.csv", index=False)

    def grow(stage, done, total):
        if stage == "Counting":
            path.write_text(path.read_text() + "1,2,3,red,rare\n")

    with refused("changed"):
        pick(path, 10, progress=grow)


@pytest.fixture(scope="module")
def cluster():
    distributed = pytest.importorskip("distributed")
    with distributed.LocalCluster(n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address=None) as found:
        yield found


@pytest.mark.parametrize(
    "options", [{"size": 300, "label": "kind"}, {"size": 200, "group": "visits"}, {"size": 99, "unique": True}]
)
def test_dask_gives_the_same_rows(cluster, sorted_table, small_partitions, tmp_path, options):
    small_partitions(12_000)
    sorted_table.to_csv(path := tmp_path / "parent.csv", index=False)
    assert (pick(path, scheduler=cluster.scheduler_address, **options).indices == pick(path, **options).indices).all()


def test_dask_gives_the_same_rows_when_a_worker_is_killed(cluster, sorted_table, small_partitions, tmp_path):
    from distributed import Client, get_task_stream

    small_partitions(4_000)
    sorted_table.to_parquet(path := tmp_path / "parent.parquet")
    with Client(cluster) as client, get_task_stream(client) as stream, parallel_config(backend="dask"):
        victims = list(client.run(os.getpid).values())[:1]

        def kill(stage, done, total):
            if stage == "Trials" and done and victims:
                os.kill(victims.pop(), signal.SIGKILL)

        rows = pick(path, 300, progress=kill).indices
    assert not victims
    assert len({task["worker"] for task in stream.data}) >= 2
    assert (rows == pick(path, 300).indices).all()


def test_split_holds_across_partitions(sorted_table, small_partitions):
    small_partitions(5_000)
    parts = coreset.split(sorted_table, folds=3, label="kind")
    assert (np.sort(np.concatenate(parts.folds)) == np.arange(12_000)).all()
    assert (
        np.ptp(pd.DataFrame([sorted_table["kind"][fold].value_counts() for fold in parts.folds]).to_numpy(), 0).max()
        <= 1
    )


def test_too_many_strata_are_refused_midway_with_no_warning(small_partitions, monkeypatch, recwarn):
    small_partitions(1_500)
    monkeypatch.setattr("coreset.sampling.strata.MAX_STRATA", 50)
    with refused("over 50 strata"):
        pick(mixed_table(5_000), 10, label="height", kinds={"height": "category"}, jobs=2)
    gc.collect()
    assert not recwarn.list


def test_text_that_memory_cannot_keep_is_encoded_once_and_gives_the_same_rows(small_partitions, monkeypatch):
    from coreset.features import embedder

    small_partitions(60_000)
    random = np.random.default_rng(0)
    texts = [" ".join(words) for words in random.choice(np.char.add("w", np.arange(400).astype(str)), (1_500, 8))]
    expected, encoded, encode = pick(texts, 50).indices, [], embedder.ngram_rows
    monkeypatch.setattr("coreset.dataset.partitions._MAX_CACHED_BYTES", 200_000)
    monkeypatch.setattr(
        embedder, "ngram_rows", lambda cells, rarity: encoded.append(len(cells)) or encode(cells, rarity)
    )
    assert pick(texts, 50).indices.tolist() == expected.tolist()
    assert sum(count for count in encoded if count < 1_500) == 1_500
