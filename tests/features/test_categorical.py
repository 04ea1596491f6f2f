import numpy as np
import pandas as pd
import pytest

import coreset
from tests.helpers import mixed_table, pick


def test_no_frequent_customer_is_named_in_a_model(tmp_path, few_components):
    rng = np.random.default_rng(0)
    customers = np.where(rng.random(3_000) < 0.1, 0, rng.integers(0, 1_000, 3_000))
    people = {
        "name": [f"Person{customer} Family" for customer in customers],
        "agent": [f"a{customer % 5}@shop.example" for customer in customers],
    }
    path = tmp_path / "model"
    coreset.fit(mixed_table(3_000).assign(**people), encoder="pca").save(path)
    assert [word in path.read_bytes() for word in (b"Person0", b"shop.example", b"green")] == [False, False, True]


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


@pytest.mark.parametrize(
    ("values", "class_count"),
    [(["Yes", "yes", "No", "no", "unsure"], 3), (["Y", "y", "N", "n"], 2), (["AA", "Aa", "aa", "N", "n"], 5)],
)
def test_letter_case_tells_short_codes_apart_but_not_answers(values, class_count):
    table = mixed_table(200).assign(answer=np.resize(values, 200))
    assert len(pick(table, 30, label="answer").to_dict()["classes"]) == class_count
