import io

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from pyarrow import dataset

from coreset.sources import open_table
from tests.refusals import refused

need = pytest.importorskip

# How to make each object from the table and its Parquet file, and the type that the chosen rows come back in.
OBJECTS = {
    "reader": (lambda table, _: table.to_reader(70), "pyarrow.lib.Table"),
    "record batch": (lambda table, _: table.to_batches()[0], "pyarrow.lib.Table"),
    "dataset": (lambda _, path: dataset.dataset(path), "pyarrow.lib.Table"),
    "relation": (lambda _, path: need("duckdb").read_parquet(str(path)), "pyarrow.lib.Table"),
    "lazy frame": (lambda _, path: need("polars").scan_parquet(path), "polars."),
    "dask": (lambda table, _: need("dask.dataframe").from_pandas(table.to_pandas(), npartitions=3), "pandas."),
    "frames": (lambda table, _: (batch.to_pandas() for batch in table.to_batches(250)), "pandas."),
    "list of batches": (lambda table, _: table.to_batches(250), "pyarrow.lib.Table"),
    "records": (lambda table, _: iter(table.to_pylist()), "builtins.list"),
    "open file": (lambda _, path: io.BytesIO(path.read_bytes()), "pyarrow.lib.Table"),
    "stream": (lambda table, _: need("datasets").Dataset(table).to_iterable_dataset(), "datasets.arrow_dataset"),
}


@pytest.mark.parametrize("name", OBJECTS)
def test_an_object_gives_the_rows_that_parquet_does(parcels, parquet_file, choose, expected, name):
    make, result_type = OBJECTS[name]
    chosen = choose(make(parcels, parquet_file))
    assert chosen.indices.tolist() == expected
    assert f"{type(chosen.rows).__module__}.{type(chosen.rows).__name__}".startswith(result_type)
    assert len(chosen.rows) == len(expected)


def test_chunks_whose_types_were_guessed_apart_keep_their_values(read):
    text = "key,count,code,note,flag\na,1,7,,\nb,2,8,,\nc,,x,late,True\nd,2.5,9,,False\n"
    assert read(pd.read_csv(io.StringIO(text), chunksize=2, index_col="key")) == {
        "key": list("abcd"),
        "count": [1, 2, None, 2.5],
        "code": ["7", "8", "x", "9"],
        "note": [None, None, "late", None],
        "flag": [None, None, True, False],
    }


def test_frames_may_each_have_their_own_categories():
    frames = (pd.DataFrame({"code": pd.Categorical([f"{part}-{n}" for n in range(100)])}) for part in range(3))
    assert open_table(frames).subset(np.arange(300))["code"].tolist()[::100] == ["0-0", "1-0", "2-0"]


def test_records_may_gain_a_key(read, monkeypatch):
    monkeypatch.setattr("coreset.io.streams._RECORDS_PER_CHUNK", 1)
    assert read(iter([{"a": 1}, {"b": "x", "a": 2}])) == {"a": [1, 2], "b": [None, "x"]}


def test_a_torch_stream_gives_back_its_items(read):
    torch = need("torch")

    class Points(torch.utils.data.IterableDataset):
        def __iter__(self):
            return ((torch.tensor([row, 0.5]), row % 2) for row in range(3))

    table = open_table(Points())
    assert (table.label, read(table)) == ("y", {"x.0": [0, 1, 2], "x.1": [0.5] * 3, "y": [0, 1, 0]})
    assert [float(point[0]) for point, _ in table.subset(np.array([0, 2]))] == [0, 2]


def broken_reader():
    def batches():
        yield pa.record_batch({"n": [1]})
        raise OSError("the line went dead")

    return pa.RecordBatchReader.from_batches(pa.schema({"n": pa.int64()}), batches())


@pytest.mark.parametrize(
    ("make", "cause"),
    [
        (lambda: iter([]), "may already have been consumed"),
        (lambda: pa.table({"n": [1]})[:0].to_reader(), "has no rows"),
        (lambda: iter([1, 2]), "frames or dicts"),
        (lambda: iter([{"n": 1}, 2]), "dicts and then"),
        (lambda: iter([pa.table({"a": [1]}), pa.table({"b": [1]})]), 'Only one of frames 1 and 2 has a column "a"'),
        (broken_reader, "the line went dead"),
        (lambda: need("datasets").DatasetDict(train=None, test=None), r'data\["train"\], data\["test"\]'),
    ],
)
def test_a_stream_that_is_no_whole_table_is_refused(make, cause):
    with refused(cause):
        open_table(make())
