"""Which files of a folder or a glob are read."""

import json

import pyarrow as pa
import pytest
from pyarrow import parquet

import coreset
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
    assert "2 temporary files" in open_table(tmp_path / named).notes[0]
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
        (["sample_submission.csv", "test.csv", "train.csv"], ["2"]),
        (["by=night_train/0.csv", "by=road_test/0.csv"], ["0", "1"]),
        (["2023/train.csv", "2024/test.csv", "2024/train.csv"], ["0", "2"]),
        (["train_test/test.csv", "train_test/train.csv"], ["1"]),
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


def card(configs):
    return f"---\nlicense: mit\nconfigs:\n{configs}\n---\n# Title\n"


@pytest.mark.parametrize(
    ("names", "configs"),
    [
        ("data/train-00000-of-00002 data/train-00001-of-00002 data/unsupervised-00000-of-00001 data/extra", ""),
        ("data/train-00000-of-00001 data/train_hard-00000-of-00001 train", ""),
        ("data/test-00000-of-00001 notes", ""),
        ("training/test1 training/deep/b evaluation/train other", ""),
        ("my-train_0 train1 dev pretrain trains", ""),
        ("a b c", "- {config_name: x, data_files: [a.csv, 'c*']}"),
        ("a b train", "- {config_name: x, data_files: train.csv}\n- {config_name: default, data_files: b.csv}"),
        ("a/1 a/2 b/1", "- {config_name: x, data_files: [{split: train, path: 'a/**'}, {split: z, path: [b/1.csv]}]}"),
        (
            "en/train de/train de/test",
            "- {config_name: en, data_dir: en}\n- {config_name: de, data_dir: de, default: true}",
        ),
    ],
)
def test_a_folder_gives_the_rows_that_datasets_loads(write, read, tmp_path, names, configs):
    datasets = pytest.importorskip("datasets")
    for number, name in enumerate(names.split()):
        write(f"n\n{number}\n", f"hub/{name}.csv")
    write(card(configs) if configs else "# Title", "hub/README.md")
    loaded = datasets.load_dataset(str(tmp_path / "hub"), cache_dir=str(tmp_path / "cache"), streaming=True)
    expected = [str(row["n"]) for row in loaded["train" if "train" in loaded else "test"]]
    assert sorted(read(tmp_path / "hub")["n"]) == sorted(expected)


@pytest.mark.parametrize(
    ("names", "configs", "message"),
    [
        ("a b", "- {config_name: x, data_files: a.csv}\n- {config_name: y, data_files: b.csv}", "configurations x, y"),
        ("en/train-00000-of-00001 de/train-00000-of-00001", "", "configurations de, en"),
        ("en/train/0 en/test/0 de/train/0", "", "configurations de, en"),
        ("data/train_sft-00000-of-00001 data/train_gen-00000-of-00001", "", "splits train_gen, train_sft"),
        ("a", "- {data_files: a.csv}", "do not follow the Hugging Face format"),
        ("a", "- {config_name: [", "not valid YAML"),
    ],
)
def test_a_folder_with_no_one_training_split_is_refused(write, tmp_path, names, configs, message):
    for name in names.split():
        write("n\n1\n", f"{name}.csv")
    write(card(configs), "README.md")
    with refused(message):
        open_table(tmp_path)


def test_every_split_of_a_benchmark_is_excluded(write, tmp_path):
    rows = [f"{number % 11}.5,{number % 7}\n" for number in range(60)]
    write("a,b\n" + "".join(rows[:3]), "bench/train.csv")
    write("a,b\n" + "".join(rows[3:5]), "bench/test.csv")
    chosen = coreset.select(write("a,b\n" + "".join(rows)), 5, encoder="pca", exclude_like=tmp_path / "bench")
    assert chosen.removed["row"].tolist() == [0, 1, 2, 3, 4]


def test_parquet_is_read_without_an_extension_and_no_partition_is_left_out(write, read, tmp_path):
    for day, name in enumerate(["000000_0", "part-0.c000", "a.parquet"]):
        parquet.write_table(pa.table({"n": [day]}), write("", f"day={day}/{name}"))
    write("free", "LICENSE")
    assert read(tmp_path) == {"n": [0, 1, 2], "day": [0, 1, 2]}
    write("3", "day=3/000000_0")
    with refused("its partition would be left out"):
        open_table(tmp_path)


def test_tables_that_each_have_an_image_are_refused_until_a_glob_says_which_to_read(write, tmp_path):
    for stem in "abc":
        write("x,y\n1,2\n", f"pets/boxes/{stem}.csv")
        write(b"", f"pets/images/{stem}.png")
    with refused(r'a.csv has a.png. Give ".*pets/\*\*/\*.png" to read the images, or ".*pets/\*\*/\*.csv"'):
        open_table(tmp_path / "pets")
    assert open_table(tmp_path / "pets/**/*.png").schema.names == ["path"]
    assert open_table(tmp_path / "pets/**/*.csv").schema.names == ["x", "y"]
