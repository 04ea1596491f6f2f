"""What is particular to JSON Lines, Parquet, NumPy files and workbooks."""

import json
from datetime import datetime
from decimal import Decimal

import numpy as np
import openpyxl
import pandas as pd
import pyarrow as pa
import pytest
from pyarrow import parquet
from scipy import sparse

from coreset.io.write import Output, write_rows
from coreset.options import ReadOptions
from coreset.sources import open_table
from tests.refusals import refused


def test_json_fields_may_be_nested_late_or_of_mixed_types(write, read, small_blocks):
    first = {"id": 1, "size": 1, "at": "2024-01-01", "user": {"name": "a"}, "chat": [{"role": "user"}]}
    last = {"id": "x", "size": 0.5, "user": {"age": 3}, "chat": [], "late": [None, 2]}
    columns = read(write("\n".join(map(json.dumps, [first] * 30 + [last])), "data.jsonl"))
    assert {name: (cells[0], cells[-1]) for name, cells in columns.items()} == {
        "id": ("1", "x"),
        "size": (1.0, 0.5),
        "at": ("2024-01-01", None),
        "user.name": ("a", None),
        "user.age": (None, 3),
        "chat": ([{"role": "user"}], []),
        "late": (None, [None, 2]),
    }


def test_json_lines_are_copied_as_typed_and_lose_only_a_dropped_field(write, tmp_path):
    table = open_table(write('{"a":{"b":1,"c":2}}\n\n{ "a": {"b": 3.50, "c": 4} }\r\n', "data.jsonl"))
    write_rows(table, np.array([1]), Output(tmp_path / "all.jsonl"))
    write_rows(table, np.array([1]), Output(tmp_path / "less.jsonl", drop=["a.b"]))
    assert (tmp_path / "all.jsonl").read_bytes() == b'{ "a": {"b": 3.50, "c": 4} }\r\n'
    assert json.loads((tmp_path / "less.jsonl").read_bytes()) == {"a": {"c": 4}}


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ('{"a": ', "Line 2 .* not valid JSON"),
        ('{"a": 1}{"a": 2}', "Line 2 .* not valid JSON"),
        ("[1]", "Line 2 .* not a JSON object"),
        ('{"b":' * 50 + "1" + "}" * 50, "nested deeper"),
        ('{"b":' * 50_000 + "1" + "}" * 50_000, "nested deeper"),
    ],
    ids=range(5),
)
def test_a_bad_json_line_is_refused(write, line, message):
    with refused(message):
        open_table(write(f'{{"a": 1}}\n{line}\n{{"a": 2}}\n', "data.jsonl"))


def test_parquet_keeps_its_types_nesting_and_metadata(tmp_path):
    columns = {
        "point": [{"x": 1, "y": {"z": 2.0}}, None, {"x": 3, "y": None}],
        "price": [Decimal("1.10"), None, Decimal("3.30")],
        "kind": pa.array(["a", "b", "a"]).dictionary_encode(),
        "at": pa.array([1, 2, 3], pa.timestamp("ns", "Europe/Paris")),
        "tags": pa.array([[("k", 1)], [], None], pa.map_(pa.string(), pa.int8())),
    }
    parquet.write_table(pa.table(columns, metadata={"owner": "us"}), tmp_path / "data.parquet")
    table, parent = open_table(tmp_path / "data.parquet"), parquet.read_table(tmp_path / "data.parquet")
    assert table.take(np.arange(3), ["point.y.z"]).to_pydict() == {"point.y.z": [2.0, None, None]}
    write_rows(table, np.array([0, 2]), Output(tmp_path / "out.parquet"))
    written = parquet.read_table(tmp_path / "out.parquet")
    assert written.schema.equals(parent.schema, check_metadata=True)
    assert written.to_pylist() == parent.take([0, 2]).to_pylist()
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
        parent = parquet.read_table(path, coerce_int96_timestamp_unit="us")
        assert parquet.read_table(tmp_path / path.name).equals(parent), path.name


def test_each_aligned_array_of_an_archive_is_cut_to_the_rows(tmp_path):
    arrays = {"x": np.arange(10.0).reshape(5, 2), "image": np.arange(20, dtype="u1").reshape(5, 2, 2)}
    arrays["y"] = np.array(list("abcde"))
    np.savez(tmp_path / "data.npz", **arrays, classes=np.arange(2))
    table = open_table(tmp_path / "data.npz")
    assert table.take(np.array([1])).to_pylist() == [{"x.0": 2, "x.1": 3, "image": [4, 5, 6, 7], "y": "b"}]
    write_rows(table, np.array([1, 4]), Output(tmp_path / "out.npz"))
    expected = {name: array[[1, 4]] for name, array in arrays.items()} | {"classes": np.arange(2)}
    np.testing.assert_equal(dict(np.load(tmp_path / "out.npz")), expected)


def test_column_order_and_byte_order_do_not_change_an_arrays_values(tmp_path, read):
    np.save(tmp_path / "data.npy", np.asfortranarray(np.arange(6, dtype=">i4").reshape(3, 2)))
    assert read(tmp_path / "data.npy") == {"0": [0, 2, 4], "1": [1, 3, 5]}


def test_pickled_objects_are_never_loaded(tmp_path):
    np.save(tmp_path / "data.npy", np.array([{}, {}]))
    with refused("never loaded"):
        open_table(tmp_path / "data.npy")


def test_a_sparse_archive_comes_back_sparse(tmp_path):
    sparse.save_npz(tmp_path / "data.npz", sparse.eye_array(4, 10**6, format="csr"))
    write_rows(open_table(tmp_path / "data.npz"), np.array([1, 3]), Output(tmp_path / "out.npz"))
    assert sparse.load_npz(tmp_path / "out.npz").indices.tolist() == [1, 3]


def test_a_sheet_is_read_below_its_title_and_written_alone(tmp_path, read):
    book = openpyxl.Workbook()
    for row in (["Item", "Value"], ["Author", "Sales"], ["Year", 2024]):
        book.active.append(row)
    sheet, moment = book.create_sheet("Sales"), datetime(2024, 5, 6, 7, 8)
    for row in (["Title"], [], ["code", "n", "at"], ["007", 1, moment], [], ["x", 2.5, None], [], ["Source: us"]):
        sheet.append(row)
    book.save(path := tmp_path / "data.xlsx")
    assert (
        read(path)
        == read(path, ReadOptions(sheet="sales"))
        == {"code": ["007", "x"], "n": [1, 2.5], "at": [moment, None]}
    )
    write_rows(open_table(path), np.array([0]), Output(tmp_path / "out.xlsx"))
    written = openpyxl.load_workbook(tmp_path / "out.xlsx")
    assert written.sheetnames == ["Sales"]
    assert list(written.active.values) == [("Title", None, None), (None,) * 3, ("code", "n", "at"), ("007", 1, moment)]
    with refused('Did you mean "Sales"'):
        open_table(path, ReadOptions(sheet="Sale"))
