"""What a nightly check must catch, and what it must let pass."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

import coreset
from tests.refusals import refused

SEEDS = range(3)
QUICK = {"encoder": "pca", "cache": False}


def trips(rows, seed, start="2024-01-01", days=31):
    rng = np.random.default_rng(seed)
    left = pd.Timestamp(start) + pd.to_timedelta(rng.integers(days * 86_400, size=rows), "s")
    columns = {
        "left": left,
        "year": left.year,
        "month": left.month,
        "DayOfWeek": left.day_name(),
        "distance": rng.uniform(5, 400, rows).round(1),
        "balance": rng.standard_t(2, rows) * 1_000,
        "fleet": rng.integers(1, 21, rows),
        "carrier": rng.choice(list("abcdefghijklmnopqrst"), rows),
        "article": [f"AX-{code}" for code in rng.integers(1_000, size=rows)],
        "trip_id": [f"{code:x}" for code in rng.integers(2**60, size=rows)],
    }
    return pd.DataFrame(columns)


@pytest.fixture(scope="module", params=SEEDS)
def seed(request):
    return 100 * request.param


@pytest.fixture(scope="module")
def model(seed):
    return coreset.fit(trips(5_000, seed), **QUICK)


@pytest.fixture(scope="module")
def first_release(model):
    """The model without the fields that its file format has gained."""
    space = replace(model.space, columns=[replace(column, date_part="") for column in model.space.columns])
    return replace(model, space=space, profile=replace(model.profile, sketches=None))


@pytest.fixture(scope="module")
def february(seed):
    return trips(2_000, seed + 1, "2024-02-01", 29)


def damaged(table, name, value):
    """Put the value in every 25th row of a column."""
    cells = value(table[name]) if callable(value) else value
    return table.assign(**{name: table[name].mask(table.index % 25 == 0, cells)})


def drifting(result):
    return {column.name: column.status for column in result.columns if column.status in ("large", "broken")}


DAMAGE = [
    ("distance", lambda cells: cells * 1_000, "4% of rows lie far above"),
    ("distance", lambda cells: cells / 1_000, "4% of rows lie far below"),
    ("distance", None, "missing values grew from 0% to 4%"),
    ("distance", -999, "4% of rows lie far below"),
    ("fleet", 21, "4% of rows hold 21"),
    ("carrier", "new", '"new" grew from 0% to 4%'),
    ("carrier", None, "missing values grew from 0% to 4%"),
    ("left", pd.Timestamp("1970-01-01"), "4% of rows lie far below"),
    ("left", None, "missing values grew from 0% to 4%"),
    ("DayOfWeek", "unknown", 'new categories in 4% of rows: "unknown"'),
]
SEEN_BY_SKETCHES = [
    ("balance", -9_999, "4% of rows hold -9,999"),
    ("month", 13, "4% of rows lie far above"),
    ("article", "none yet", '"none yet" grew'),
    ("trip_id", None, "missing values grew"),
    ("trip_id", "n-1", "ids of another format"),
]


@pytest.mark.parametrize(("name", "value", "words"), DAMAGE + SEEN_BY_SKETCHES)
def test_damage_to_a_few_rows_is_drift_in_its_column_alone(model, february, name, value, words):
    result = coreset.compare(model, damaged(february, name, value))
    assert drifting(result) == {name: "broken"}
    assert (result.outcome, result.passed) == ("drift", False)
    assert words in result.verdict
    assert result.p_value < 1e-6


def test_a_model_of_the_first_release_sees_damage_and_knows_the_parts_of_a_date(first_release, february):
    result = coreset.compare(first_release, february, *(damaged(february, *case[:2]) for case in DAMAGE[:-1]))
    assert [drifting(comparison) for comparison in result] == [{}, *({name: "broken"} for name, _, _ in DAMAGE[:-1])]
    assert result[0].passed


@pytest.mark.parametrize(("name", "level", "words"), [("carrier", "g", '"g" shrank'), ("fleet", 7, "value 7 shrank")])
def test_a_lost_level_is_drift(model, february, name, level, words):
    result = coreset.compare(model, february[february[name] != level])
    assert drifting(result) == {name: "broken"}
    assert words in result.verdict


def test_a_column_of_rare_values_that_are_replaced_is_drift(model, february):
    result = coreset.compare(model, february.assign(article=february.article.str.replace("AX", "BZ")))
    assert list(drifting(result)) == ["article"]
    assert not ("grew" in result.columns[0].change and "shrank" in result.columns[0].change)


def test_text_that_goes_missing_is_drift(seed):
    notes = pd.DataFrame(
        {"note": [f"where is parcel {code} now" for code in np.random.default_rng(seed).random(1_000)]}
    )
    assert drifting(coreset.compare(notes[:500], damaged(notes[500:], "note", None), **QUICK)) == {"note": "broken"}


def test_words_that_only_look_like_ids_keep_their_series_and_named_ids_need_not():
    before, after = (trips(300, 0).assign(code=[f"{series}-{row}" for row in range(300)]) for series in ("AX", "BZ"))
    assert coreset.compare(before, after, **QUICK).drift
    assert coreset.compare(*(side.rename(columns={"code": "code_id"}) for side in (before, after)), **QUICK).passed


@pytest.mark.parametrize("rows", [50, 200, 3_000])
def test_ordinary_samples_of_any_size_pass(model, rows, seed):
    assert coreset.compare(model, *(trips(rows, seed + draw) for draw in range(10, 20))).passed


def test_a_slight_move_past_the_references_range_passes(model, february):
    assert coreset.compare(model, february.assign(distance=february.distance * 1.03)).passed


@pytest.mark.parametrize(("start", "days"), [("2024-02-01", 29), ("2025-01-01", 31), ("2024-02-03", 1)])
@pytest.mark.parametrize("dropped", [[], ["left"]])
def test_the_parts_of_a_date_move_on_with_it(start, days, dropped, seed):
    before, after = trips(1_000, seed).drop(columns=dropped), trips(500, seed + 1, start, days).drop(columns=dropped)
    result = coreset.compare(before, after, period="none", **QUICK)
    assert result.passed
    moved = "year" if start > "2025" else "month"
    assert moved in result.not_judged
    assert f'"{moved}"' in result.verdict.partition("Not judged")[2]


@pytest.mark.parametrize(
    ("name", "values", "factor"),
    [
        ("revenue", np.random.default_rng(0).uniform(1e9, 1.8e9, 500), 4 / 3),
        ("price", np.unique(np.random.default_rng(0).integers(100_000, 200_000, 500)), 3),
        ("visits_last_month", np.arange(500) * 7 % 4, 3),
        ("hours_per_week", np.arange(500) * 7 % 20, 2),
    ],
)
def test_a_measurement_is_not_excused_for_looking_like_a_clock_an_id_or_a_part_of_a_date(name, values, factor):
    table = trips(len(values), 0)
    result = coreset.compare(table.assign(**{name: values}), table.assign(**{name: values * factor}), **QUICK)
    assert drifting(result) == {name: "large"}


def test_words_under_a_parts_name_are_judged_unless_they_are_the_calendars():
    before, after = (trips(300, 0).assign(quarter=words * 150) for words in (["Latin", "Old"], ["Old", "Old"]))
    assert drifting(coreset.compare(before, after, **QUICK)) == {"quarter": "large"}


@pytest.mark.parametrize("date_format", ["%Y%m%d", "%d%b%Y"])
def test_a_reformatted_date_is_no_change(date_format):
    table = trips(300, 0, days=900)
    before, after = (table.assign(left=table.left.dt.strftime(form)) for form in (date_format, "%Y-%m-%d"))
    result = coreset.compare(before, after, before, **QUICK)
    assert [{column.gap for column in comparison.columns} for comparison in result] == [{0}, {0}]


def test_too_few_rows_neither_pass_nor_drift(model, february):
    few, lacking = coreset.compare(model, february[:5], february[:5].drop(columns="fleet"))
    assert (few.outcome, few.drift, few.passed) == ("too few rows", False, False)
    assert few.verdict.startswith("Too few rows to tell")
    assert lacking.outcome == "drift"
    assert coreset.compare(february[:30], february, **QUICK).outcome == "too few rows"


@pytest.mark.parametrize("tolerance", [{"Distance": 0.5}, "distance=0.5", [0.05, "distance=0.5"]])
def test_a_columns_tolerance_excuses_that_column_alone(model, february, tolerance):
    longer = february.assign(distance=february.distance * 1.5)
    allowed, other = coreset.compare(model, longer, longer.assign(balance=longer.balance + 900), tolerance=tolerance)
    assert coreset.compare(model, longer).drift
    assert allowed.passed
    assert drifting(other) == {"balance": "large"}


def test_a_column_is_ignored_beside_a_model(model, seed):
    table = trips(2_000, seed + 1)
    changed = [table.assign(distance=table.distance * 9), table.drop(columns="distance"), table.assign(distance="far")]
    for result in coreset.compare(model, *changed, ignore="distance"):
        assert result.passed
        assert "distance" in result.not_judged
    assert coreset.compare(model, damaged(changed[0], "fleet", None), ignore="distance").drift


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"ignore": "distanse"}, 'Did you mean "distance"'),
        ({"tolerance": {"distanse": 0.2}}, 'Did you mean "distance"'),
        ({"tolerance": "distance=much"}, "--tolerance takes a number from 0 to 1"),
        ({"ignore": list(trips(1, 0))}, "leaves no column"),
    ],
)
def test_a_wrong_threshold_is_refused(model, february, options, words):
    with refused(words):
        coreset.compare(model, february, **options)


def test_results_have_fields_keys_and_frames(model, february):
    result = coreset.compare(model, february[:200], damaged(february, "fleet", None))
    worst = result[1].columns[0]
    assert (worst.name, worst["name"], worst.get("status")) == ("fleet", "fleet", "broken")
    assert result[1].to_frame().to_dict("records") == result[1].to_dict()["columns"]
    assert result.to_frame()[["rows", "outcome", "drifting"]].values.tolist() == [
        [200, "pass", []],
        [2_000, "drift", ["fleet"]],
    ]
