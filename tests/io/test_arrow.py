"""Parquet and Arrow files, and the values that other programs store in them in ways of their own."""

from datetime import datetime
from decimal import Decimal

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from pyarrow import parquet

from coreset.io.write import Output, write_rows
from coreset.sources import open_table
from tests.refusals import refused


def test_parquet_keeps_its_types_nesting_and_metadata(tmp_path):
    columns = {
        "point": [{"x": 1, "y": {"z": 2.0}}, None, {"x": 3, "y": None}],
        "price": [Decimal("1.10"), None, Decimal("3.30")],
        "kind": pa.array(["a", "b", "a"]).dictionary_encode(),
        "at": pa.array([1, 2, 3], pa.timestamp("ns", "Europe/Paris")),
        "tags": pa.array([[("k", 1)], [], None], pa.map_(pa.string(), pa.int8())),
    }
    parquet.write_table(pa.table(columns, metadata={"owner": "us"}), tmp_path / "data.parquet")
    table, original = open_table(tmp_path / "data.parquet"), parquet.read_table(tmp_path / "data.parquet")
    assert table.take(np.arange(3), ["point.y.z"]).to_pydict() == {"point.y.z": [2.0, None, None]}
    write_rows(table, np.array([0, 2]), Output(tmp_path / "out.parquet"))
    written = parquet.read_table(tmp_path / "out.parquet")
    assert written.schema.equals(original.schema, check_metadata=True)
    assert written.to_pylist() == original.take([0, 2]).to_pylist()
    assert table.subset(np.arange(3), ["point.y.z"])["point"].to_pylist() == [{"x": 1}, None, {"x": 3}]


def test_the_index_that_pandas_stores_is_no_column_and_comes_back(tmp_path):
    frame = pd.DataFrame({"a": [1, 2, 3], "b": [4, 5, 6]}, index=[9, 4, 7])
    frame.to_parquet(tmp_path / "data.parquet")
    table = open_table(tmp_path / "data.parquet")
    write_rows(table, np.array([1]), Output(tmp_path / "out.parquet", drop=["b"]))
    assert table.schema.names == ["a", "b"]
    pd.testing.assert_frame_equal(pd.read_parquet(tmp_path / "out.parquet"), frame.iloc[[1], :1])


def test_real_parquet_files_come_back_whole(real_data, tmp_path):
    for path in (real_data / "formats" / "parquet").iterdir():
        table = open_table(path)
        write_rows(table, np.arange(table.row_count), Output(tmp_path / path.name))
        original = parquet.read_table(path, coerce_int96_timestamp_unit="us")
        assert parquet.read_table(tmp_path / path.name).equals(original), path.name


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
