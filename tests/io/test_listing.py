"""Which files of a folder or a glob are read."""

import json

import pytest

from coreset.sources import open_table
from tests.refusals import refused


@pytest.mark.parametrize(
    ("marker", "table_format"),
    [("metadata/v1.metadata.json", "Iceberg"), (".hoodie/hoodie.properties", "Hudi"), ("_delta_log/0.json", "Delta")],
)
@pytest.mark.parametrize("named", [".", "table/data", "table/*/*.csv"])
def test_loose_files_of_a_table_with_a_log_are_refused(write, tmp_path, marker, table_format, named):
    write("{}", f"table/{marker}")
    write("n\n1\n", "table/data/old.csv")
    newest = write("n\n2\n", "table/data/new.csv")
    with refused(f"{table_format} format, whose files hold deleted rows"):
        open_table(tmp_path / named)
    assert open_table(newest).row_count == 1


@pytest.mark.parametrize("named", ["_job", "_job/**/*.csv"])
def test_temporary_folders_are_skipped_with_a_note(write, read, tmp_path, named):
    for number, name in enumerate(["_first.csv", "part.csv", "_staging/part.csv", "sub/_tmp/0/part.csv"]):
        write(f"n\n{number}\n", f"_job/{name}")
    assert read(tmp_path / named) == {"n": ["0", "1"]}
    assert "2 scratch files" in open_table(tmp_path / named).notes[0]
    assert read(tmp_path / "_job" / "_staging") == {"n": ["2"]}


def test_a_saved_dataset_gives_its_training_rows_without_its_caches(tmp_path, read):
    datasets = pytest.importorskip("datasets")
    splits = {"train": {"n": [1, 2, 3]}, "extra": {"n": [4]}}
    saved = datasets.DatasetDict({name: datasets.Dataset.from_dict(rows) for name, rows in splits.items()})
    saved.save_to_disk(tmp_path)
    datasets.load_from_disk(tmp_path).map(lambda row: {"n": -row["n"]})
    assert list(tmp_path.glob("train/cache-*.arrow"))
    assert read(tmp_path) == read(tmp_path / "train") == read(tmp_path / "train/*.arrow") == splits["train"]
    assert read(tmp_path / "extra") == splits["extra"]
    (tmp_path / "train").rename(tmp_path / "first")
    with refused("holds the splits extra, first"):
        open_table(tmp_path)


@pytest.mark.parametrize(
    ("names", "expected"),
    [
        (["data/test-00000-of-00001.csv", "data/train-00000-of-00001.csv"], ["1"]),
        (["shop.train.csv", "shop.validation.csv"], ["0"]),
        (["train/0.csv", "val/0.csv"], ["0"]),
        (["contest.csv", "train.csv"], ["0", "1"]),
        (["bus.csv", "test.csv", "train.csv"], ["0", "2"]),
        (["split=test/0.csv", "split=train/0.csv"], ["0", "1"]),
    ],
)
def test_a_folder_of_splits_gives_the_training_split_and_a_pattern_gives_all(write, read, tmp_path, names, expected):
    for number, name in enumerate(names):
        write(f"n\n{number}\n", name)
    assert read(tmp_path)["n"] == expected
    assert len(read(tmp_path / "*")["n"]) == len(names)


@pytest.mark.parametrize(
    "patterns", [["*.csv", "*.tsv"], ["a*.csv", "*.?sv"], ["~/copy [1]/*.?sv"], ["../copy [1]/*"], ["?.csv", "c.tsv"]]
)
def test_patterns_that_no_shell_expanded_name_each_file_once(write, cli, tmp_path, monkeypatch, patterns):
    for name in ("a.csv", "b.csv", "c.tsv"):
        write("n\n1\n2\n", f"copy [1]/{name}")
    monkeypatch.chdir(tmp_path / "copy [1]")
    monkeypatch.setenv("HOME", str(tmp_path))
    assert open_table(patterns).row_count == json.loads(cli("inspect", *patterns, "--json")[1])["rows"] == 6
