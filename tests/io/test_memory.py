import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

from coreset.errors import CoresetError
from coreset.sources import open_table

ROWS = np.array([0, 2])
COLUMNS = {"a": [1, 2, 3], "b": ["x", "y", "z"]}


def test_a_pandas_frame_keeps_its_index_and_may_have_any_names_and_values(read):
    frame = pd.DataFrame([[1, "a", 0.5], [2, 7, 1.5], [3, None, 2.5]], columns=[0, "x", "x"], index=list("pqr"))
    assert read(frame) == {"0": [1, 2, 3], "x": ["a", "7", None], "x.1": [0.5, 1.5, 2.5]}
    pd.testing.assert_frame_equal(open_table(frame).subset(ROWS, ["x.1"]), frame.iloc[ROWS, :2])
    pd.testing.assert_series_equal(open_table(frame[0]).subset(ROWS), frame[0].iloc[ROWS])


def test_the_extension_types_of_pandas_are_read(read):
    frame = pd.DataFrame({"n": pd.array([1, None], "Int64"), "band": pd.cut([1, 9], [0, 5, 10])})
    frame["thin"] = pd.arrays.SparseArray([0.0, 2.0])
    assert read(frame) == {"n": [1, None], "band": ["(0, 5]", "(5, 10]"], "thin": [0, 2]}


def test_arrow_polars_and_lists_come_back_as_they_came(read):
    polars = pytest.importorskip("polars")
    assert read(polars.DataFrame(COLUMNS)) == read(pa.table(COLUMNS)) == read(pa.table(COLUMNS).to_pylist()) == COLUMNS
    assert open_table(polars.DataFrame(COLUMNS)).subset(ROWS, ["a"]).equals(polars.DataFrame({"b": ["x", "z"]}))
    assert open_table(polars.Series([1, 2, 3])).subset(ROWS).to_list() == [1, 3]
    assert open_table(pa.table(COLUMNS)).subset(ROWS) == pa.table(COLUMNS).take(ROWS)
    assert read(["one", "two"]) == {"text": ["one", "two"]}
    assert open_table(["one", "two", "three"]).subset(ROWS) == ["one", "three"]


@pytest.mark.parametrize(
    ("array", "second"),
    [
        (np.arange(3), {"0": 1}),
        (np.arange(6.0).reshape(3, 2), {"0": 2, "1": 3}),
        (np.arange(12).reshape(3, 2, 2), {"0": [4, 5, 6, 7]}),
        (np.array([(1, "a"), (2, "b"), (3, "c")], [("n", "i4"), ("s", "U1")]), {"n": 2, "s": "b"}),
        (np.array([(1, "a"), (2, "b"), (3, "c")], [("n", "i4"), ("s", "O")]), {"n": 2, "s": "b"}),
        (np.array([[1, "a"], [2, "b"], [3, "c"]], object), {"0": 2, "1": "b"}),
    ],
)
def test_an_arrays_shape_gives_its_columns(array, second):
    table = open_table(array)
    assert next(table.batches(1, 1)).to_pylist() == [second]
    np.testing.assert_array_equal(table.subset(ROWS), array[ROWS], strict=True)
    assert table.fingerprint() == open_table(array.copy()).fingerprint()


def test_the_128_bit_integers_of_polars_keep_every_digit(read):
    polars = pytest.importorskip("polars")
    ids = [10**30 + row for row in range(3)]
    frame = polars.DataFrame({"id": polars.Series(ids, dtype=polars.Int128)})
    assert read(frame) == read(frame.lazy()) == {"id": list(map(str, ids))}
    assert open_table(frame).subset(ROWS).equals(frame[ROWS])


def test_tensors_and_torch_datasets_come_back_as_torch(read):
    torch = pytest.importorskip("torch")
    points = torch.arange(6.0).reshape(3, 2)
    assert open_table(points.clone().requires_grad_()).subset(ROWS).equal(points[[0, 2]])
    table = open_table(torch.utils.data.TensorDataset(points, torch.tensor([7, 8, 9])))
    assert (table.label, read(table)) == ("y", {"x.0": [0, 2, 4], "x.1": [1, 3, 5], "y": [7, 8, 9]})
    assert [int(label) for _, label in table.subset(ROWS)] == [7, 9]


def test_a_hugging_face_dataset_is_read_in_its_own_order(read):
    data = pytest.importorskip("datasets").Dataset.from_dict(COLUMNS).select([2, 1, 0])
    assert read(data)["a"] == [3, 2, 1]
    assert open_table(data).subset(ROWS, ["a"]).to_dict() == {"b": ["z", "x"]}


@pytest.mark.parametrize("data", [3, [], np.zeros((0, 2)), np.zeros((2, 0)), np.float64(1), np.ones(2, complex)])
def test_what_holds_no_usable_rows_is_refused(data):
    with pytest.raises(CoresetError):
        open_table(data)


def test_the_fingerprint_tells_any_two_values_apart():
    frames = [pd.DataFrame({"a": pd.Categorical(list(letters))}) for letters in ("ab", "ab", "ac")]
    same, again, other = (open_table(frame).fingerprint() for frame in frames)
    assert same == again != other
    assert open_table(np.zeros((2, 2))).fingerprint() != open_table(np.eye(2)).fingerprint()


def test_a_list_of_dicts_comes_back_without_the_dropped_keys():
    records = [{"a": 1, "secret": 2}, {"a": 3, "secret": 4}]
    assert open_table(records).subset(np.array([1]), ["secret"]) == [{"a": 3}]
    assert records[1] == {"a": 3, "secret": 4}
