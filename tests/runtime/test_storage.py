import json
import os
from concurrent.futures import ThreadPoolExecutor

import pytest

import coreset
from coreset import Cache
from tests.helpers import mixed_table, pick

TABLE = mixed_table(500)


def is_cached(data=TABLE, size=20, **options):
    return pick(data, size, cache=True, **options).cached


def test_the_key_is_the_content_and_what_shapes_the_model():
    assert [is_cached(), is_cached(TABLE.copy(), 30, seed=1, trials=3, measure="ks")] == [False, True]
    changed = TABLE.copy()
    changed.loc[499, "height"] += 0.001
    assert not is_cached(changed)
    for options in (
        {"bins": 5},
        {"latent_dim": 2},
        {"ignore": "visits"},
        {"label": "kind"},
        {"kinds": {"visits": "category"}},
    ):
        assert not is_cached(**options)


@pytest.mark.parametrize(
    "options", [{"weights": TABLE["visits"]}, {"exclude_rows": range(300)}, {"target": TABLE[:50]}]
)
def test_constraints_leave_the_cached_frequency_vectors_those_of_the_dataset(options):
    is_cached(**options)
    assert pick(TABLE, 20, cache=True).divergence == pick(TABLE, 20).divergence


@pytest.mark.parametrize("damage", [lambda data: data[:100], lambda data: data[:-1] + b"\x55", lambda data: b""])
def test_a_damaged_entry_is_rebuilt(damage):
    is_cached()
    path = Cache().entries()[0].path
    path.write_bytes(damage(path.read_bytes()))
    assert [is_cached(), is_cached()] == [False, True]


def test_the_cache_is_private(tmp_path):
    is_cached(cache_dir=tmp_path / "new")
    assert [path.stat().st_mode & 0o777 for path in (tmp_path / "new", *(tmp_path / "new").iterdir())] == [0o700, 0o600]


def test_the_least_recently_used_entries_go_first(monkeypatch):
    monkeypatch.setattr("coreset.runtime.storage.MAX_CACHE_BYTES", 250)
    cache = Cache()
    paths = [cache.path("model", number) for number in range(3)]
    for age, path in enumerate(paths[:2]):
        cache.keep(path, bytes(100))
        os.utime(path, (age, age))
    assert cache.has(paths[0])
    cache.keep(paths[2], bytes(100))
    assert [path.exists() for path in paths] == [True, False, True]


def test_runs_at_once_agree_and_leave_one_entry():
    with ThreadPoolExecutor(4) as threads:
        results = set(threads.map(lambda _: pick(TABLE, 20, cache=True).indices.tobytes(), range(8)))
    assert len(results) == len(list(Cache().folder.iterdir())) == 1


def test_a_cache_that_cannot_be_written_is_no_error(tmp_path, caplog):
    (tmp_path / "file").touch()
    assert len(coreset.select(TABLE, 20, encoder="pca", cache_dir=tmp_path / "file" / "below")) == 20
    assert "`cache_dir`" in caplog.text


def test_the_command_lists_and_clears_its_own_files_only(cli):
    is_cached()
    (Cache().folder / "notes.txt").touch()
    assert [entry["kind"] for entry in json.loads(cli("cache", "--json")[1])["entries"]] == ["model"]
    assert "Removed 1 entry" in cli("cache", "clear")[1]
    assert os.listdir(Cache().folder) == ["notes.txt"]
