import numpy as np
import pandas as pd
import pytest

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
