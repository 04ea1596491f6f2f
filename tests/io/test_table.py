"""What holds for the table of every format."""

import pickle

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from pyarrow import feather

from coreset.io.files import InputFile
from coreset.io.write import Output, write_rows
from coreset.sources import open_table
from tests.refusals import refused

SAVERS = {
    "csv": lambda frame, path: frame.to_csv(path, index=False),
    "csv.gz": lambda frame, path: frame.to_csv(path, index=False),
    "tsv": lambda frame, path: frame.to_csv(path, index=False, sep="\t", encoding="utf-16"),
    "jsonl": lambda frame, path: frame.to_json(path, orient="records", lines=True),
    "json": lambda frame, path: frame.to_json(path, orient="records"),
    "parquet": lambda frame, path: frame.to_parquet(path, row_group_size=70),
    "feather": lambda frame, path: feather.write_feather(frame, path, chunksize=70),
    "xlsx": lambda frame, path: frame.to_excel(path, index=False),
    "npy": lambda frame, path: np.save(path, frame.to_records(index=False)),
    "npz": lambda frame, path: np.savez_compressed(path, **frame),
}


def save(folder, suffix, rows=300):
    path = folder / f"data.{suffix}"
    SAVERS[suffix](pd.DataFrame({"n": np.arange(rows), "half": np.arange(rows) / 2}), path)
    return path


def numbers(batch, name="n"):
    return [float(value) for value in batch[name].to_pylist()]


@pytest.mark.parametrize("is_cached", [True, False])
@pytest.mark.parametrize("suffix", SAVERS)
def test_a_pickled_table_gives_any_rows_asked_for(tmp_path, small_blocks, monkeypatch, suffix, is_cached):
    if not is_cached:
        monkeypatch.setattr(InputFile.__init__, "__defaults__", (0,))
    table = pickle.loads(pickle.dumps(open_table(save(tmp_path, suffix))))
    batches = list(table.batches(64, 101, ["half", "n"]))
    assert [len(batch) for batch in batches] == [64, 64, 64, 7]
    assert numbers(pa.concat_tables(batches)) == list(range(101, 300))
    assert batches[0].column_names == ["half", "n"]
    assert next(table.batches(5)).schema == table.schema
    rows = np.array([0, 69, 70, 215, 299])
    assert numbers(table.take(rows, ["half"]), "half") == (rows / 2).tolist()
    assert table.subset(rows, ["half"]).to_pydict() == {"n": rows.tolist()}
    assert len(table.take(rows[:0])) == len(table.subset(rows[:0])) == 0


@pytest.mark.parametrize("target", SAVERS)
@pytest.mark.parametrize("suffix", ["csv", "jsonl", "parquet", "xlsx", "npz"])
def test_any_format_is_written_as_any_other_with_the_same_bytes_each_time(tmp_path, read, suffix, target):
    table, outputs = open_table(save(tmp_path, suffix, 20)), [tmp_path / f"{name}.{target}" for name in "ab"]
    for output in outputs:
        write_rows(table, np.array([3, 4, 19]), Output(output, drop=["half"]), {"weight": np.array([0.5, 1.5, 2.0])})
    written = [[float(cell) for cell in cells] for cells in read(outputs[0]).values()]
    assert written == [[3, 4, 19], [0.5, 1.5, 2]]
    assert outputs[0].read_bytes() == outputs[1].read_bytes()


@pytest.mark.parametrize("suffix", ["csv", "csv.gz", "jsonl", "parquet", "feather", "npy", "npz"])
def test_a_file_that_changes_between_passes_is_noticed(tmp_path, read, suffix):
    table = open_table(save(tmp_path, suffix))
    save(tmp_path, suffix, 200)
    with refused("changed while"):
        read(table)


@pytest.mark.parametrize("suffix", ["csv.gz", "json", "parquet", "feather", "xlsx", "npy", "npz"])
def test_a_cut_off_file_gets_one_line(tmp_path, read, suffix):
    path = save(tmp_path, suffix)
    for size in (path.stat().st_size // 2, 20, 5):
        path.write_bytes(path.read_bytes()[:size])
        with refused(rf"\A[^\n]*data\.{suffix}[^\n]*\Z"):
            read(path)


@pytest.mark.parametrize("suffix", ["csv", "parquet", "npy"])
def test_the_fingerprint_follows_the_content_and_not_the_path(tmp_path, suffix):
    moved = save(tmp_path, suffix).rename(tmp_path / f"moved.{suffix}")
    assert open_table(save(tmp_path, suffix)).fingerprint() == open_table(moved).fingerprint()
    assert open_table(save(tmp_path, suffix, 299)).fingerprint() != open_table(moved).fingerprint()


@pytest.mark.parametrize("suffix", ["csv.gz", "jsonl", "parquet", "npz"])
def test_a_table_of_a_file_pickles_small(tmp_path, read, suffix):
    table = open_table(save(tmp_path, suffix, 5000))
    read(table)
    assert len(pickle.dumps(table)) < 4000


def test_a_column_is_found_by_name_in_any_case_or_by_position(write):
    table = open_table(write("Label,a,A,1\nx,2,3,4\n"))
    assert [table.find_column(column) for column in ("label", "A", "1", 1, "-1")] == ["Label", "A", "1", "a", "1"]
    with refused('Did you mean "Label"'):
        table.find_column("Lable")
    with refused("from 0 to 3"):
        table.find_column(4)
