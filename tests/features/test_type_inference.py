import numpy as np
import pandas as pd
import pytest

import coreset
from tests.helpers import pick
from tests.refusals import refused

ROWS = 300
RNG = np.random.default_rng(0)
STEPS = np.arange(ROWS)


def inferred_type(values, name="x", **options):
    """Return the column's inferred type, or the reason why it is ignored."""
    column = coreset.inspect(pd.DataFrame({name: values}), **options).columns[0]
    return column["reason"] or column["kind"]


@pytest.mark.parametrize(
    ("values", "kind"),
    [
        (RNG.normal(size=ROWS), "number"),
        (RNG.choice(10**6, ROWS, replace=False), "number"),
        (RNG.integers(0, 4, ROWS), "number"),
        (np.sort(np.random.default_rng(1).choice(10**6, ROWS, replace=False)), "number"),
        (pd.Categorical(100 + STEPS % 41), "category"),
        (np.random.default_rng(1).random((ROWS, 5, 2)).tolist(), "vector"),
        (STEPS + 1000, "id"),
        (RNG.permutation(ROWS), "id"),
        ([f"u{step:x}-k" for step in STEPS], "id"),
        (RNG.choice(["007", "012"], ROWS), "category"),
        (RNG.choice(["New York", "Rio de Janeiro"], ROWS), "category"),
        (RNG.random(ROWS) < 0.5, "category"),
        (pd.Categorical(RNG.choice(["a", "b"], ROWS)), "category"),
        (pd.date_range("2020-01-01", periods=ROWS), "date"),
        ([f"where is parcel {step} now" for step in STEPS], "text"),
        ([f"我的包裹在哪里{step}" for step in STEPS], "text"),
        ([7.5] * ROWS, "constant"),
        (["Yes", "yes "] * (ROWS // 2), "constant"),
        ([None] * ROWS, "empty"),
        ([np.nan] * ROWS, "empty"),
        (list(RNG.random((ROWS, 3))), "vector"),
    ],
)
def test_each_column_type_is_recognised(values, kind):
    assert inferred_type(values) == kind


def test_unique_numbers_are_an_id_when_the_name_says_so():
    assert inferred_type(np.random.default_rng(0).choice(10**9, ROWS, replace=False), "customer_id") == "id"


@pytest.mark.parametrize(
    ("values", "kind"),
    [(STEPS % 10, "category"), (STEPS % 50, "category"), (18 + STEPS % 50, "number"), (RNG.random(ROWS), "number")],
)
def test_a_numeric_label_is_classes_only_when_it_numbers_them(values, kind):
    assert inferred_type(values, label="x") == kind


def test_a_declared_category_of_codes_is_classes_as_a_label():
    codes = np.r_[np.repeat([100, 101, 102], 300), np.repeat(np.arange(103, 141), 3)]
    table = pd.DataFrame({"x": np.sin(np.arange(len(codes))), "code": pd.Categorical(codes)})
    assert pick(table, 100, label="code", min_per_class=1).rows.code.nunique() == 41


def test_a_declared_type_is_obeyed_or_refused():
    assert inferred_type(20240101 + STEPS % 28, kinds={"x": "number"}) == "number"
    with refused('"x" cannot be read as type date'):
        inferred_type([f"u{step:x}-k" for step in STEPS], kinds={"x": "date"})


def test_a_declared_type_undoes_a_guess_about_the_values():
    table = pd.DataFrame(
        {"x": np.where(STEPS % 10, STEPS % 7, -999), "y": [f"{step % 30}.5 {'AB'[step // 150]}" for step in STEPS]}
    )
    missing = [coreset.inspect(table, kinds=kinds).columns[0].missing for kinds in ({}, {"x": "number"})]
    assert missing == [0.1, 0]
    assert len(pick(table, 120, label="y", kinds={"y": "category"}).to_dict()["classes"]) == 60


def test_repeated_values_are_an_id_when_the_name_says_so_and_they_are_many():
    keys = np.random.default_rng(0).integers(0, 900, 3_000)
    assert inferred_type(keys, "order_id") == inferred_type([f"{key}@shop.example" for key in keys], "Email") == "id"
    assert (inferred_type(keys, "amount"), inferred_type(keys % 30, "store_id")) == ("number", "number")


@pytest.mark.parametrize("suffix", ["png", "JPG", "avif", "ppm"])
def test_paths_are_images_in_every_format_that_is_read(suffix):
    assert inferred_type([f"photos/{step}.{suffix}" for step in STEPS]) == "image"


def test_the_user_overrides_an_inferred_type():
    assert inferred_type(1_700_000_000 + STEPS, kinds={"x": "date"}) == "date"
    assert inferred_type(STEPS % 50, kinds={"X": "category"}) == "category"
    assert inferred_type(STEPS, columns=["x"]) == "number"
    with refused("holds no numbers"):
        inferred_type(["a", "b"] * 50, kinds=["x=number"])
