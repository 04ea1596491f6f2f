import numpy as np

from coreset.io.write import Output, write_rows
from coreset.sources import open_table
from tests.refusals import refused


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
