"""What is refused for lack of memory, and when. The peaks themselves are measured in benchmarks/memory.py."""

import io
import re
import sys

import pyarrow as pa
import pytest
from PIL import Image

import coreset
from coreset import CoresetError
from coreset.features.image import open_image
from coreset.runtime.compute import current_limits, limited, make_room, thread_map
from coreset.sources import open_table
from tests.refusals import refused


@pytest.fixture(autouse=True)
def steady_use(monkeypatch):
    monkeypatch.setattr("coreset.runtime.compute._used_bytes", lambda: 300 * 10**6)


def test_too_low_a_limit_is_refused_before_any_work_with_an_amount_that_is_accepted():
    table, stages = coreset.example(300), []
    with pytest.raises(CoresetError, match="too little") as refusal:
        coreset.select(table, 20, memory="310MB", cache=False, progress=lambda stage, *_: stages.append(stage))
    assert not stages
    [amount] = re.findall(r"Give it (\d+MB)", str(refusal.value))
    assert len(coreset.select(table, 20, memory=amount, steps=5)) == 20


def test_a_network_that_would_not_fit_is_refused():
    with refused("autoencoder needs more memory"):
        coreset.select(coreset.example(100), 10, layers=[16_000, 16_000], memory="2GB")


def test_a_huge_image_is_refused_before_it_is_decoded():
    content = io.BytesIO()
    Image.new("1", (4_000, 4_000)).save(content, "PNG")
    with limited(None, "500MB"), refused("bytes in the table needs more memory"):
        open_image(content.getvalue(), open_table(pa.table({"a": [1]})))


def test_threads_know_the_limits():
    with limited(2, "1GB"):
        assert set(thread_map(lambda _: current_limits(), range(4), 2)) == {(2, "1GB")}


@pytest.mark.parametrize("suffix", [".csv", ".parquet"])
def test_a_long_pipe_is_read_through_a_temporary_file(monkeypatch, tmp_path, suffix):
    table, path = coreset.example(200).to_pandas(), tmp_path / f"rows{suffix}"
    (table.to_csv if suffix == ".csv" else table.to_parquet)(path, index=False)
    monkeypatch.setattr("coreset.io.files._MAX_PIPED_BYTES", 100)
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(path.read_bytes())))
    piped = open_table("-")
    assert not piped.paths
    assert next(piped.batches(200)).equals(next(open_table(path).batches(200)))


@pytest.mark.parametrize("limit, needed, releases", [(None, 10**12, 0), ("500MB", 10**8, 0), ("500MB", 3 * 10**8, 1)])
def test_freed_memory_is_released_only_when_a_step_could_pass_the_limit(monkeypatch, limit, needed, releases):
    calls = []
    monkeypatch.setattr("coreset.runtime.compute.release_memory", lambda: calls.append(None))
    with limited(None, limit):
        make_room(needed)
    assert len(calls) == releases
