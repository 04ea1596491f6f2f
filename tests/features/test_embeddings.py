import gc
import pickle
import tempfile

import numpy as np
import pyarrow as pa
import pytest
from PIL import Image

import coreset
from coreset.dataset import partitions
from coreset.features import embeddings
from coreset.runtime import storage
from coreset.runtime.storage import TemporaryCache

PIXELS = {"embed": "pixels", "encoder": "pca"}


@pytest.fixture(scope="module")
def paths(tmp_path_factory):
    folder, rng = tmp_path_factory.mktemp("images"), np.random.default_rng(0)
    for row in range(600):
        Image.fromarray(rng.integers(0, 256, (2, 2, 3), np.uint8)).save(folder / f"{row}.png")
    return [str(folder / f"{row}.png") for row in range(600)]


@pytest.fixture
def embedded(monkeypatch):
    """A list of every cell that reaches the model."""
    seen, run_model = [], embeddings.run_model

    def record_and_run(model, cells, *rest):
        seen.extend(cells)
        return run_model(model, cells, *rest)

    monkeypatch.setattr(embeddings, "run_model", record_and_run)
    return seen


def selected_rows(paths, **options):
    return coreset.select(pa.table({"file": paths}), 40, **PIXELS, **options).indices.tolist()


@pytest.mark.parametrize("cache_state", ["no cache", "a full cache", "a cache"])
def test_no_cell_is_embedded_twice_in_a_run_of_several_passes(paths, embedded, monkeypatch, cache_state):
    monkeypatch.setattr(partitions, "PARTITION_CELLS", 1)
    monkeypatch.setattr(partitions, "_MAX_CACHED_BYTES", 0)
    monkeypatch.setattr("coreset.runtime.spill._MAX_SPILL_BYTES", 0)
    monkeypatch.setattr("coreset.features.table_sample.stratified_rows", lambda total, _: np.arange(0, total, 9))
    monkeypatch.setattr(storage, "MAX_CACHE_BYTES", 0 if cache_state == "a full cache" else storage.MAX_CACHE_BYTES)
    selected_rows(paths + paths[::2], cache=cache_state != "no cache", jobs=2)
    assert sorted(embedded) == sorted(paths)


def test_a_second_run_embeds_nothing_and_a_grown_file_only_what_is_new(paths, embedded):
    assert selected_rows(paths[:200]) == selected_rows(paths[:200])
    assert len(embedded) == 200
    grown = selected_rows(paths[190:230] + paths[:5])
    assert sorted(embedded[200:]) == sorted(paths[200:230])
    assert grown == selected_rows(paths[190:230] + paths[:5], cache=False)


def test_damaged_embeddings_are_made_again(paths):
    before = selected_rows(paths[:100])
    for entry in coreset.Cache().entries():
        entry.path.write_bytes(entry.path.read_bytes()[:1000])
    assert selected_rows(paths[:100]) == before


def test_without_the_cache_nothing_stays_on_disk(paths, tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    selected_rows(paths[:100], cache=False)
    gc.collect()
    assert not coreset.Cache().entries()
    assert not list(tmp_path.iterdir())


def test_a_worker_shares_the_run_s_private_folder_and_leaves_it_in_place():
    cache = TemporaryCache()
    assert pickle.loads(pickle.dumps(cache)).folder == cache.folder
    gc.collect()
    assert cache.folder.stat().st_mode & 0o777 == 0o700
