"""A document that is walked through a small window means what it means to the standard library."""

import io
import json

import numpy as np
import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from coreset.io import json_stream
from coreset.io.json_stream import SpilledArray, encode_document, load_document
from coreset.runtime.compute import limited
from coreset.sources import open_table
from tests.refusals import refused

SCALARS = st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=5)
VALUES = st.recursive(
    SCALARS, lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text(max_size=2), inner), max_leaves=4
)
RECORDS = st.lists(st.dictionaries(st.sampled_from("abc"), VALUES), max_size=8)
DOCUMENTS = RECORDS | st.dictionaries(st.sampled_from("xyz"), RECORDS | VALUES)


@pytest.fixture(scope="module", autouse=True)
def small_window():
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(json_stream, "_WINDOW_CHARACTERS", 30)
        yield


def outcome(load):
    try:
        return "".join(encode_document(load(), json.dumps))
    except json.JSONDecodeError as error:
        return error.lineno, error.colno


@given(DOCUMENTS, st.sampled_from([None, 1]), st.integers(1, 90), st.none() | st.floats(0, 1))
@example([{"a": -1.5e-7, "b": "x" * 200}] * 9, None, 1, None)
def test_a_document_and_the_place_of_its_fault_are_those_of_json(document, indent, block_size, damage):
    text = json.dumps(document, indent=indent, ensure_ascii=False)
    if damage is not None:
        position = int(damage * len(text))
        text = text[:position] + text[position + 1 :]
    blocks = [text[start : start + block_size] for start in range(0, len(text), block_size)]
    assert outcome(lambda: load_document(lambda: iter(blocks), "x")) == outcome(lambda: json.loads(text, strict=False))


@pytest.mark.parametrize("key", [None, "data"])
def test_a_spilled_table_has_the_rows_and_the_copies_of_one_in_memory(tmp_path, monkeypatch, key):
    records = [{"n": row, "user": {"name": f"é\n{row}"}, "tags": [row] * (row % 3)} for row in range(60)]
    others = [{"page": row} for row in range(30)]
    path = tmp_path / "rows.json"
    path.write_text(json.dumps({"links": others, key: records, "count": 60} if key else records, indent=1))
    with monkeypatch.context() as patch:
        patch.setattr(json_stream, "_WINDOW_CHARACTERS", 10**6)
        whole = open_table(path)
    monkeypatch.setattr("coreset.io.files.BLOCK_BYTES", 64)
    streamed = open_table(path)
    assert (whole.spooled, streamed.spooled) == (False, True)
    assert streamed.take(np.arange(60)).equals(whole.take(np.arange(60)))

    copy = io.BytesIO()
    streamed.copy_to(np.array([1, 59]), copy, ["tags"], {"w": np.array([0.5, 2])})
    expected = [{"n": row, "user": records[row]["user"], "w": weight} for row, weight in ((1, 0.5), (59, 2))]
    assert json.loads(copy.getvalue()) == ({"links": others, key: expected, "count": 60} if key else expected)


def test_only_records_stream_and_other_layouts_are_refused_if_they_would_not_fit():
    records = ["[", *['{"a": "some words"},'] * 20, "{}]"]
    columns = ['{"a": [', *["1," * 500_000] * 3, "1]}"]
    with limited(None, "1MB"):
        assert isinstance(load_document(lambda: iter(records), "x.json"), SpilledArray)
        with refused(r"Reading x.json needs more memory.*Give it \d+MB"):
            load_document(lambda: iter(columns), "x.json")
