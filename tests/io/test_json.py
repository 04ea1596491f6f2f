"""JSON Lines and JSON arrays: the inferred types, maps, errors, and copying."""

import json

import numpy as np
import pandas as pd
import pytest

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


@pytest.mark.parametrize("first", [0, 1200])
def test_an_object_whose_keys_are_data_is_one_column(write, read, first):
    rows = [{"user": {"age": index}, "cart": {f"sku{index}": 1} if index >= first else None} for index in range(1500)]
    columns = read(write("\n".join(map(json.dumps, rows)), "carts.jsonl"))
    assert list(columns) == ["user.age", "cart"]
    assert [cart and json.loads(cart) for cart in columns["cart"]] == [row["cart"] for row in rows]


def test_an_object_with_many_keys_that_every_row_has_is_many_columns(write):
    line = json.dumps({"scores": {f"s{index}": index for index in range(300)}})
    assert len(open_table(write(f"{line}\n" * 20, "wide.jsonl")).schema) == 300


def test_rows_whose_own_keys_are_data_are_refused(write):
    with refused(r"different keys .* under one key"):
        open_table(write("".join(f'{{"sku{index}": 1}}\n' for index in range(3000)), "carts.jsonl"))


def test_rows_that_leave_out_most_keys_are_parsed_a_few_at_a_time(write, monkeypatch):
    monkeypatch.setattr("coreset.io.text_files.MAX_PARSED_CELLS", 10_000)
    table = open_table(write("".join(f'{{"k{index % 100}": {index}}}\n' for index in range(600)), "events.jsonl"))
    chunks = list(table.read_chunks(600, 0, None))
    assert max(map(len, chunks)) <= 100
    assert [cell for chunk in chunks for cell in chunk["k7"].drop_null().to_pylist()] == list(range(7, 600, 100))


FRAME = pd.DataFrame({"depot": ["north", "south"] * 6, "weight": np.arange(12) + 0.5, "count": np.arange(12)})


@pytest.mark.parametrize("indent", [0, 1])
@pytest.mark.parametrize("orient", ["split", "columns", "index", "table"])
@pytest.mark.parametrize("frame", [FRAME, FRAME[["weight", "count"]]], ids=["mixed", "numbers"])
def test_each_layout_of_pandas_is_read_and_written_back(write, read, tmp_path, frame, orient, indent):
    path = write(frame.to_json(orient=orient, indent=indent), "data.json")
    assert read(path).items() >= frame.to_dict("list").items()
    write_rows(open_table(path), np.array([1, 4]), Output(tmp_path / "out.json"))
    pd.testing.assert_frame_equal(pd.read_json(tmp_path / "out.json", orient=orient), frame.iloc[[1, 4]])


@pytest.mark.parametrize("orient", ["records", "list"])
def test_a_table_is_found_under_a_key_and_written_back_there(write, read, tmp_path, orient):
    path = write(
        json.dumps({"links": [{"next": None}], "result": {"ok": True, "rows": FRAME.to_dict(orient)}}), "a.json"
    )
    assert read(path) == FRAME.to_dict("list")
    write_rows(open_table(path), np.array([1, 4]), Output(tmp_path / "out.json"))
    assert json.loads((tmp_path / "out.json").read_text())["result"]["rows"] == FRAME.iloc[[1, 4]].to_dict(orient)


def test_one_object_is_a_row_only_in_json_lines(write):
    with refused("one JSON object, with no array"):
        open_table(write('{"a": 1, "b": 2}\n', "data.json"))
    assert open_table(write('{"chat": [{"role": "user"}, {"role": "bot"}]}\n', "data.jsonl")).row_count == 1


def test_an_object_with_two_tables_is_refused_until_one_is_named(write):
    records = FRAME.to_dict("records")
    path = write(json.dumps({"train": records, "test": records[:2]}), "data.json")
    with refused("several tables.*--sheet train"):
        open_table(path)
    assert open_table(path, ReadOptions(sheet="test")).row_count == 2
