import numpy as np
import pandas as pd
import pytest

import coreset
from tests.helpers import energy_ratio, mixed_table, pick, points_of
from tests.refusals import refused

ROWS = 300
RANDOM = np.random.default_rng(0)
STEPS = np.arange(ROWS)


def kind_of(values, name="x", **options):
    column = coreset.inspect(pd.DataFrame({name: values}), **options).columns[0]
    return column["reason"] or column["kind"]


@pytest.mark.parametrize(
    ("values", "kind"),
    [
        (RANDOM.normal(size=ROWS), "number"),
        (RANDOM.choice(10**6, ROWS, replace=False), "number"),
        (RANDOM.integers(0, 4, ROWS), "number"),
        (np.sort(np.random.default_rng(1).choice(10**6, ROWS, replace=False)), "number"),
        (pd.Categorical(100 + STEPS % 41), "category"),
        (np.random.default_rng(1).random((ROWS, 5, 2)).tolist(), "vector"),
        (STEPS + 1000, "id"),
        (RANDOM.permutation(ROWS), "id"),
        ([f"u{step:x}-k" for step in STEPS], "id"),
        (RANDOM.choice(["007", "012"], ROWS), "category"),
        (RANDOM.choice(["New York", "Rio de Janeiro"], ROWS), "category"),
        (RANDOM.random(ROWS) < 0.5, "category"),
        (pd.Categorical(RANDOM.choice(["a", "b"], ROWS)), "category"),
        (pd.date_range("2020-01-01", periods=ROWS), "date"),
        ([f"where is parcel {step} now" for step in STEPS], "text"),
        ([f"我的包裹在哪里{step}" for step in STEPS], "text"),
        ([7.5] * ROWS, "constant"),
        (["Yes", "yes "] * (ROWS // 2), "constant"),
        ([None] * ROWS, "empty"),
        ([np.nan] * ROWS, "empty"),
        (list(RANDOM.random((ROWS, 3))), "vector"),
    ],
)
def test_each_kind_is_recognised(values, kind):
    assert kind_of(values) == kind


def test_unique_numbers_are_an_id_when_the_name_says_so():
    assert kind_of(RANDOM.choice(10**9, ROWS, replace=False), "customer_id") == "id"


@pytest.mark.parametrize(
    ("values", "kind"),
    [(STEPS % 10, "category"), (STEPS % 50, "category"), (18 + STEPS % 50, "number"), (RANDOM.random(ROWS), "number")],
)
def test_a_numeric_label_is_classes_only_when_it_numbers_them(values, kind):
    assert kind_of(values, label="x") == kind


def test_a_declared_category_of_codes_is_classes_as_a_label():
    codes = np.r_[np.repeat([100, 101, 102], 300), np.repeat(np.arange(103, 141), 3)]
    table = pd.DataFrame({"x": np.sin(np.arange(len(codes))), "code": pd.Categorical(codes)})
    assert pick(table, 100, label="code", min_per_class=1).rows.code.nunique() == 41


def test_a_declared_kind_is_obeyed_or_refused():
    assert kind_of(20240101 + STEPS % 28, kinds={"x": "number"}) == "number"
    with refused('"x" does not read as date'):
        kind_of([f"u{step:x}-k" for step in STEPS], kinds={"x": "date"})


def test_a_declared_kind_undoes_a_guess_about_the_values():
    table = pd.DataFrame(
        {"x": np.where(STEPS % 10, STEPS % 7, -999), "y": [f"{step % 30}.5 {'AB'[step // 150]}" for step in STEPS]}
    )
    missing = [coreset.inspect(table, kinds=kinds).columns[0].missing for kinds in ({}, {"x": "number"})]
    assert missing == [0.1, 0]
    assert len(pick(table, 120, label="y", kinds={"y": "category"}).to_dict()["classes"]) == 60


def test_repeated_values_are_an_id_when_the_name_says_so_and_they_are_many():
    keys = RANDOM.integers(0, 900, 3_000)
    assert kind_of(keys, "order_id") == kind_of([f"{key}@shop.example" for key in keys], "Email") == "id"
    assert (kind_of(keys, "amount"), kind_of(keys % 30, "store_id")) == ("number", "number")


def test_no_frequent_customer_is_named_in_a_model(tmp_path):
    person = np.where(RANDOM.random(3_000) < 0.1, 0, RANDOM.integers(0, 1_000, 3_000))
    people = {
        "name": [f"Person{own} Family" for own in person],
        "agent": [f"a{own % 5}@shop.example" for own in person],
    }
    coreset.fit(mixed_table(3_000).assign(**people), encoder="pca").save(path := tmp_path / "model")
    assert [word in path.read_bytes() for word in (b"Person0", b"shop.example", b"green")] == [False, False, True]


def test_the_user_overrules_a_kind():
    assert kind_of(1_700_000_000 + STEPS, kinds={"x": "date"}) == "date"
    assert kind_of(STEPS % 50, kinds={"X": "category"}) == "category"
    assert kind_of(STEPS, columns=["x"]) == "number"
    with refused("holds no numbers"):
        kind_of(["a", "b"] * 50, kinds=["x=number"])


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
def test_stray_spellings_merge_and_real_classes_do_not(cells, classes):
    table = pd.DataFrame({"x": RANDOM.random(200), "y": cells})
    assert {own["name"] for own in pick(table, 20, label="y").to_dict()["classes"]} == classes


@pytest.mark.parametrize(
    "odd",
    [
        np.full(3_000, np.nan),
        np.ones(3_000),
        np.r_[1e300, np.zeros(2_999)],
        np.r_[-1e308, 1e308, RANDOM.random(2_998)],
        RANDOM.standard_cauchy(3_000) ** 3,
        RANDOM.integers(0, 1_500, 3_000).astype(str).astype(object) + "x",
    ],
    ids=["empty", "constant", "one huge", "both extremes", "heavy tails", "many levels"],
)
@pytest.mark.filterwarnings("error")
def test_an_odd_column_leaves_the_others_matched(odd):
    table = mixed_table(3_000)
    assert energy_ratio(points_of(table), pick(table.assign(odd=odd), 200).indices) < 0.25


def test_mostly_duplicate_rows_are_matched():
    table = mixed_table(30).sample(3_000, replace=True, random_state=0)
    assert energy_ratio(points_of(table), pick(table, 200).indices) < 0.1


def test_pixels_share_one_scale_so_that_rare_ones_do_not_swamp_the_rest():
    random = np.random.default_rng(0)
    pixels = np.clip(random.normal(size=(3_000, 3)) @ random.normal(size=(3, 100)) * 40 + 128, 0, 255)
    pixels[:, :20] = (random.random((3_000, 20)) < 0.01) * 3
    assert energy_ratio(pixels, pick(pixels, 150).indices) < 0.13


def test_the_original_recipe_and_groups_take_a_sentinel_as_it_is():
    table = pd.DataFrame({"x": np.where(STEPS % 10, STEPS % 7, -999), "y": np.sin(STEPS)})
    space = coreset.fit(table, preset="original", steps=1).space
    assert (space.direct[0].centre, space.direct[0].has_missing) == (-999, False)
    chosen = pick(table, 150, group="x").rows
    assert (chosen.x == -999).sum() in (0, 30)
