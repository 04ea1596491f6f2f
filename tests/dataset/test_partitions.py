"""The chosen rows depend on the data alone, and not on memory, cores, files or a cluster."""

import os
import signal

import pytest
from joblib import parallel_config

from coreset.dataset.partitions import Partitions, as_read
from coreset.options import ResourceOptions
from coreset.sources import open_table
from tests.helpers import mixed_table, pick
from tests.refusals import refused
from tests.sampling.helpers import sorted_table

TABLE = sorted_table(12_000)


def test_rows_do_not_depend_on_memory_jobs_or_the_division_into_files(small_partitions, monkeypatch, tmp_path):
    small_partitions(10_000)
    expected = pick(TABLE, 500).indices
    for number, start in enumerate(range(0, 12_000, 5_000)):
        TABLE[start : start + 5_000].to_parquet(tmp_path / f"part{number}.parquet")
    monkeypatch.setattr("coreset.dataset.partitions._MAX_CACHED_BYTES", 0)
    for options in ({"jobs": 1, "memory": "50GB"}, {"jobs": 4}):
        assert (pick(tmp_path, 500, **options).indices == expected).all()


@pytest.mark.parametrize("row_count", [1, 300, 301, 899, 1_000])
def test_partitions_cover_the_table_in_nearly_equal_sizes(monkeypatch, row_count):
    monkeypatch.setattr("coreset.dataset.partitions._MAX_ROWS", 300)
    partitions = Partitions(open_table(TABLE[:row_count]), list(TABLE), as_read, ResourceOptions())
    sizes = list(partitions.map("Counting", len))
    assert sum(sizes) == row_count
    assert len(sizes) == -(-row_count // 300)
    assert max(sizes) - min(sizes) < len(sizes)


def test_joblibs_preference_for_processes_changes_nothing():
    table = mixed_table(300)
    with parallel_config(prefer="processes"):
        with_preference = pick(table, 30).indices
    assert with_preference.tolist() == pick(table, 30).indices.tolist()


def test_memory_is_reserved_for_the_chosen_rows(monkeypatch):
    monkeypatch.setattr("coreset.runtime.compute._used_bytes", lambda: 300 * 10**6)  # Other tests have used more.
    monkeypatch.setattr("coreset.dataset.partitions.spare_bytes", lambda _: 10**8)
    monkeypatch.setattr("coreset.sampling.encoded._BYTES_PER_CHOSEN_ROW", 10**5)
    assert len(pick(mixed_table(2_000), 100, memory="1GB")) == 100
    with refused("--memory 1GB is too little"):
        pick(mixed_table(2_000), 1_500, memory="1GB")


def test_the_unused_columns_of_a_text_file_need_no_memory(monkeypatch, tmp_path):
    path = tmp_path / "notes.jsonl"
    mixed_table(2_000).assign(note="none " * 400).to_json(path, orient="records", lines=True)
    table = open_table(path)
    # The notes take 4 MB, and the other columns less than a tenth of that.
    monkeypatch.setattr("coreset.dataset.partitions.spare_bytes", lambda _: table.buffer_bytes + 3 * 10**6)
    resources = ResourceOptions(memory="1GB")
    assert Partitions(table, table.schema.names[:-1], as_read, resources).jobs == 1
    with refused("--memory 1GB is too little"):
        _ = Partitions(table, ["note"], as_read, resources).jobs
    with refused("--memory 1GB is too little"):
        _ = Partitions(table, table.schema.names[:-1], as_read, resources).with_columns(["note"]).jobs


def test_a_file_that_changes_between_passes_is_noticed(tmp_path):
    path = tmp_path / "live.csv"
    mixed_table().to_csv(path, index=False)

    def append_row(stage, done, total):
        if stage == "Counting":
            path.write_text(path.read_text() + "1,2,3,red,rare\n")

    with refused("changed"):
        pick(path, 10, progress=append_row)


@pytest.fixture(scope="module")
def cluster():
    distributed = pytest.importorskip("distributed")
    with distributed.LocalCluster(n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address=None) as local:
        yield local


@pytest.mark.parametrize(
    "options", [{"size": 300, "label": "kind"}, {"size": 200, "group": "visits"}, {"size": 99, "unique": True}]
)
def test_dask_gives_the_same_rows(cluster, small_partitions, tmp_path, options):
    small_partitions(12_000)
    path = tmp_path / "dataset.csv"
    TABLE.to_csv(path, index=False)
    assert (pick(path, scheduler=cluster.scheduler_address, **options).indices == pick(path, **options).indices).all()


def test_dask_gives_the_same_rows_when_a_worker_is_killed(cluster, small_partitions, tmp_path):
    from distributed import Client, get_task_stream

    small_partitions(4_000)
    path = tmp_path / "dataset.parquet"
    TABLE.to_parquet(path)
    with Client(cluster) as client, get_task_stream(client) as stream, parallel_config(backend="dask"):
        pids_to_kill = list(client.run(os.getpid).values())[:1]

        def kill_worker(stage, done, total):
            if stage == "Trials" and done and pids_to_kill:
                os.kill(pids_to_kill.pop(), signal.SIGKILL)

        rows = pick(path, 300, progress=kill_worker).indices
    assert not pids_to_kill
    assert len({task["worker"] for task in stream.data}) >= 2
    assert (rows == pick(path, 300).indices).all()
