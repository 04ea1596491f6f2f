"""Folders that other programs keep, and the values that their files store in ways of their own."""

from datetime import datetime

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from pyarrow import parquet

from coreset.io.write import Output, write_rows
from coreset.sources import open_table
from tests.refusals import refused


@pytest.mark.parametrize(
    ("marker", "kind"),
    [("metadata/v1.metadata.json", "Iceberg"), (".hoodie/hoodie.properties", "Hudi"), ("_delta_log/0.json", "Delta")],
)
@pytest.mark.parametrize("named", [".", "table/data", "table/*/*.csv"])
def test_loose_files_of_a_table_with_a_log_are_refused(write, tmp_path, marker, kind, named):
    write("{}", f"table/{marker}")
    write("n\n1\n", "table/data/old.csv")
    newest = write("n\n2\n", "table/data/new.csv")
    with refused(f"{kind} format, whose files hold deleted rows"):
        open_table(tmp_path / named)
    assert open_table(newest).row_count == 1


@pytest.mark.parametrize("named", ["_job", "_job/**/*.csv"])
def test_scratch_folders_are_passed_over_with_a_note(write, read, tmp_path, named):
    for number, name in enumerate(["_first.csv", "part.csv", "_staging/part.csv", "sub/_tmp/0/part.csv"]):
        write(f"n\n{number}\n", f"_job/{name}")
    assert read(tmp_path / named) == {"n": ["0", "1"]}
    assert "2 scratch files" in open_table(tmp_path / named).notes[0]
    assert read(tmp_path / "_job" / "_staging") == {"n": ["2"]}


def test_a_saved_data_set_gives_its_training_rows_without_its_caches(tmp_path, read):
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


def save_int96(path, moments, unit="us"):
    table = pa.table({"at": pa.array(moments, pa.timestamp(unit))})
    parquet.write_table(table, path, use_deprecated_int96_timestamps=True, store_schema=False)
    return table


def test_sparks_times_keep_far_years_and_nanoseconds_and_are_refused_if_both_meet(tmp_path, read):
    far = save_int96(tmp_path / "far.parquet", [datetime(9999, 12, 31), datetime(1, 1, 1)])
    near = save_int96(tmp_path / "near.parquet", [datetime(2023, 6, 1)])
    assert open_table(tmp_path).subset(np.arange(3)).equals(pa.concat_tables([far, near]))
    fine = save_int96(tmp_path / "fine.parquet", [1_700_000_000_123_456_789], "ns")
    assert open_table(tmp_path / "fine.parquet").subset(np.arange(1)).equals(fine)
    with refused(r'Column "at" of .*far\.parquet has a value that does not fit'):
        read(tmp_path)


@pytest.mark.parametrize("pattern", ["0.parquet", "?.parquet"])
def test_a_named_index_that_counts_is_written_with_its_rows(tmp_path, pattern):
    frame = pd.DataFrame({"x": np.arange(40.0)}, pd.RangeIndex(5_000, 4_880, -3, name="ticket"))
    frame[:30].to_parquet(tmp_path / "0.parquet", row_group_size=7)
    frame[30:].to_parquet(tmp_path / "1.parquet")
    table = open_table(tmp_path / pattern)
    rows = np.array([0, 6, 22, table.row_count - 1])
    write_rows(table, rows, Output(tmp_path / "out.parquet"))
    pd.testing.assert_frame_equal(pd.read_parquet(tmp_path / "out.parquet"), frame.iloc[rows])
    assert next(table.batches(2, 15, ["ticket"])).to_pydict() == {"ticket": list(frame.index[15:17])}


def test_the_index_that_dask_stores_is_no_column(tmp_path):
    frames = pytest.importorskip("dask.dataframe")
    frames.from_pandas(pd.DataFrame({"x": np.arange(6.0)}), npartitions=2).to_parquet(tmp_path)
    assert open_table(tmp_path).schema.names == ["x"]
