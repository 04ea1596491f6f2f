import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

from coreset.features.cell_values import hash_cells
from coreset.io.value_formats import ValueFormat
from tests.helpers import pick


@pytest.mark.parametrize(
    ("cells", "classes"),
    [
        (["a", "A", "b", "B"] * 50, {"a", "A", "b", "B"}),
        (["cat"] * 90 + ["CAT", " Cat\u00a0"] * 5 + ["dog"] * 100, {"cat", "dog"}),
        (["M"] * 98 + ["m"] * 2 + ["F"] * 100, {"M", "F"}),
        (["NA", "", "US", "?"] * 50, {"NA", "", "US"}),
        (["caf\u00e9", "cafe\u0301", "tea", "ｔｅａ"] * 50, {"café", "tea"}),
        (["1", "1.0", "2", " 2"] * 50, {"1", "2"}),
    ],
)
def test_variants_of_one_class_merge_and_real_classes_do_not(cells, classes):
    table = pd.DataFrame({"x": np.random.default_rng(0).random(200), "y": cells})
    assert {entry["name"] for entry in pick(table, 20, label="y").to_dict()["classes"]} == classes


@given(st.lists(st.none() | st.integers(-(10**15), 10**15), min_size=1))
def test_integers_hash_alike_as_numbers_and_as_text_and_only_if_they_are_equal(values):
    as_text = pa.array([None if value is None else f" {value}.0" for value in values], pa.string())
    hashes = hash_cells(pa.array(values, pa.int64()), ValueFormat("number"), case_sensitive=False)
    assert hashes.tolist() == hash_cells(as_text, ValueFormat("number"), case_sensitive=False).tolist()
    assert len(set(hashes.tolist())) == len(set(values))
    assert (hashes == 0).tolist() == [value is None for value in values]
