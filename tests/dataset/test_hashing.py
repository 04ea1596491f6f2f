from datetime import UTC, datetime
from decimal import Decimal

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse

from coreset.dataset.hashing import hash_across_types, hash_cells, hash_groups
from coreset.sources import open_table

INTEGERS = st.integers(-(2**63), 2**63 - 1) | st.integers(2**53 - 3, 2**53 + 3) | st.integers(-3, 3)
TEXTS = st.text("aA \0é7-", max_size=20) | st.sampled_from(["007", "7", "1.1", "1.10", "1e3", "1000", "NA", "null"])
CELLS = {
    pa.int64(): INTEGERS,
    pa.float64(): st.floats(allow_nan=False),
    pa.string(): TEXTS.filter(bool),
    pa.binary(): st.binary(min_size=1, max_size=20),
    pa.timestamp("ns"): st.integers(17 * 10**17, 17 * 10**17 + 9),
    pa.list_(pa.int64()): st.lists(st.none() | st.integers(0, 2), min_size=1, max_size=3),
    pa.list_(pa.struct({"role": pa.string(), "text": pa.string()})): st.lists(
        st.fixed_dictionaries({"role": st.sampled_from("ab"), "text": st.sampled_from("ab")}), min_size=1, max_size=2
    ),
}


@pytest.mark.parametrize("hash_function", [hash_cells, hash_across_types])
@pytest.mark.parametrize("arrow_type", CELLS, ids=str)
@given(data=st.data())
def test_hashes_are_equal_only_for_equal_cells_and_depend_on_no_other_cell(hash_function, arrow_type, data):
    values = data.draw(st.lists(st.none() | CELLS[arrow_type], max_size=6)) * 2
    cells = pa.array(values, arrow_type)
    hashes = hash_function(cells).tolist()
    assert [hashes.index(value) for value in hashes] == [values.index(value) for value in values]
    assert [value == 0 for value in hashes] == [value is None for value in values]
    assert hashes == [hash_function(cells[row : row + 1])[0] for row in range(len(cells))]


@given(INTEGERS, st.floats(min_value=-1e15, max_value=1e15) | st.floats(min_value=1e16), st.booleans(), st.datetimes())
def test_a_value_has_the_hash_of_the_text_that_python_writes_for_it(integer, number, flag, time):
    for value in (integer, number, flag, time, time.date(), time.replace(tzinfo=UTC), Decimal(integer) / 100):
        assert hash_across_types(pa.array([value])) == hash_across_types(pa.array([str(value)]))


@pytest.mark.parametrize(
    "ids",
    [
        ["7", "07", "7.00", "+7", "7e0"],
        ["12e345", "12e346", "1e5", "100000"],
        ["0.1234567890123456789", "0.1234567890123456788"],
        [str(2**53), str(2**53 + 1), str(10**400), str(10**400 + 1)],
        ["aB3", "Ab3", "NA", "null", "-9999"],
        ["2024-03-01 00:00:00.000000001", "2024-03-01 00:00:00.000000002", "2024-13-01", "2024-14-01"],
    ],
)
def test_ids_that_are_alike_as_values_are_different_groups(ids):
    assert len({0, *hash_groups(pa.array(ids)).tolist()}) == len(ids) + 1


def test_padding_and_a_zero_fraction_do_not_part_a_group():
    assert len(set(hash_groups(pa.array(["12", " 12", "12.0", "12\u00a0"])).tolist())) == 1
    assert hash_groups(pa.array([" "])) == 0


def test_the_way_that_arrow_holds_a_value_does_not_change_its_hash():
    time, words = datetime(1969, 3, 1), ["a", None, "a longer one"]
    for forms in (
        [pa.array([time], form) for form in (pa.timestamp("s"), pa.timestamp("ns"), pa.date32(), pa.date64())],
        [pa.array([3], form) for form in (pa.uint8(), pa.int64(), pa.float32(), pa.decimal128(5, 0))],
        [pa.array(words), pa.array(words, pa.string_view()), pa.array(words).dictionary_encode()],
        [pa.array([[1, 2]], form) for form in (pa.list_(pa.int8()), pa.list_(pa.float64(), 2))],
        [pa.array([{"a": 1}]), pa.array([{"b": None, "a": 1}])],
    ):
        assert len({hash_cells(cells).tobytes() for cells in forms}) == 1


def test_sparse_rows_are_equal_as_their_dense_forms_are(monkeypatch):
    monkeypatch.setattr("coreset.dataset.hashing._SLICE_BYTES", 100)
    matrix = sparse.csr_array(np.random.default_rng(0).integers(3, size=(200, 4)))
    matrix.data[::7] = 0
    hashes = hash_cells(open_table(matrix).take(np.arange(200))["0"]).tolist()
    rows = matrix.toarray().tolist()
    assert [hashes.index(value) for value in hashes] == [rows.index(row) for row in rows]
