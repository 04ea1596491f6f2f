"""The nightly check: a load is judged by how the periods of a history varied."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import coreset
from benchmarks.feeds import deliveries
from coreset.drift import measuring
from coreset.drift.measuring import identify_cells
from coreset.io.value_formats import ValueFormat
from coreset.report.json import render_json
from tests.refusals import refused

QUICK = {"encoder": "pca", "cache": False}
SEEDS = range(3)


@pytest.fixture(scope="module")
def feed():
    return deliveries(0, days=84, rows=250, season=0, growth=0, storms=0)


@pytest.fixture(scope="module")
def history(feed):
    return feed.halves()[0]


@pytest.fixture(scope="module")
def days(feed):
    """The first is a Monday."""
    return feed.halves()[1]


@pytest.fixture(scope="module")
def model(history):
    return coreset.fit(history, period="day", **QUICK)


@pytest.mark.parametrize("seed", SEEDS)
def test_seasons_growth_and_storms_seldom_raise_an_alarm(seed):
    history, days = deliveries(20 + seed, days=240, rows=120).halves()
    result = coreset.compare(history, pd.concat(days), period="day", **QUICK)
    assert len(result.periods) == len(days)
    assert np.mean([period.outcome != "pass" for period in result.periods]) <= 0.03


def test_growth_that_a_falling_season_hid_passes_and_a_lost_load_still_does_not():
    history, days = deliveries(103, rows=120).halves()
    model = coreset.fit(history, period="day", **QUICK)
    assert np.mean([period.outcome != "pass" for period in coreset.compare(model, pd.concat(days)).periods]) <= 0.03
    assert np.mean([coreset.compare(model, day.sample(frac=0.1, random_state=0)).passed for day in days[::-18]]) <= 0.1


def test_each_type_of_damage_is_caught_and_its_column_is_named(feed, model, days):
    damaged = feed.damage(days[0])
    sound, *results = coreset.compare(model, days[0], *damaged.values())
    assert sound.verdict.startswith("Passed")
    assert all(result.verdict.startswith("Drift") for result in results)
    causes = {
        name: (result.alarms[0].column, result.alarms[0].figure) for name, result in zip(damaged, results, strict=True)
    }
    assert causes["loaded twice"] == ("", "duplicate rows")
    assert causes["nine tenths lost"] == ("", "rows")
    assert causes["lower case"] == ("region", "values in lower case")
    assert causes["one key for all"] == ("parcel_id", "distinct values")
    assert causes["a broken join"] == ("distance", 'rank correlation with "minutes"')


def test_damaged_days_in_the_history_do_not_excuse_the_same_damage(feed, history, days):
    loads = [load for _, load in history.groupby(history.sent.dt.date)]
    for number, name in enumerate(2 * ["another unit", "a tenth missing", "loaded twice", "padded", "a broken join"]):
        loads[4 * number + 1] = feed.damage(loads[4 * number + 1])[name]
    sound, *results = coreset.compare(pd.concat(loads), days[0], *feed.damage(days[0]).values(), **QUICK)
    assert sound.passed
    assert all(result.drift for result in results)


def test_an_alarm_says_what_was_seen_and_what_is_normal(model, days):
    day = days[0].assign(price=days[0].price.mask(np.arange(len(days[0])) % 4 == 0))
    result = coreset.compare(model, day)
    (alarm,) = result.alarms
    assert alarm.value == pytest.approx(day.price.isna().mean())
    assert f'"price" has {100 * alarm.value:.3g}% missing values, but a normal day has 0% to' in result.verdict
    assert (result.columns[0].name, result.columns[0].status) == ("price", "broken")


def test_a_weekday_with_the_rows_of_a_weekend_is_drift(model, days):
    monday, saturday = days[0], days[5]
    results = coreset.compare(model, saturday, monday.sample(len(saturday) * 3 // 4, random_state=0))
    assert [result.passed for result in results] == [True, False]


def test_a_late_day_a_day_that_starts_at_noon_and_a_few_late_rows_pass(model, history, days):
    two_days = pd.concat(days[:2])
    from_noon = two_days[(two_days.sent - pd.Timedelta(hours=12)).dt.date == days[0].sent[0].date()]
    late_day = history[history.sent.dt.date == history.sent[3_000].date()]
    results = coreset.compare(model, late_day, from_noon, pd.concat([days[0][:10], days[1]]))
    assert [(result.passed, len(result.periods)) for result in results] == [(True, 1)] * 3


@pytest.mark.parametrize("share", [0.1, 1])
@pytest.mark.parametrize("years", [-10, 10])
def test_dates_that_are_far_off_are_drift(model, days, share, years):
    day = days[0]
    moved = day.sent.mask(day.index < share * len(day), day.sent + pd.Timedelta(weeks=52 * years))
    result = coreset.compare(model, day.assign(sent=moved))
    assert (result.drift, result.alarms[0].figure) == (True, "dates far off")


@pytest.mark.parametrize("period", ["day", "none"])
def test_a_tolerance_for_one_column_leaves_the_others_checked(model, days, period):
    day = pd.concat(days[:1] if period == "day" else days)
    day = day.assign(price=day.price * 2)
    broken = day.assign(minutes=day.minutes.to_numpy()[::-1])
    results = coreset.compare(model, day, broken, period=period, tolerance={"price": 0.6, "celsius": 0.6})
    assert [result.passed for result in results] == [True, False]
    assert '"minutes"' in results[1].verdict
    assert coreset.compare(model, day, period=period).drift


def test_the_history_is_the_default_where_it_can_be(history, days):
    model = coreset.fit(history, **QUICK)
    loads = days[0], pd.concat(days[:3]), history.sample(1_000, random_state=0)
    from_model, from_table = coreset.compare(model, *loads), coreset.compare(history, *loads, **QUICK)
    assert [(result.rule, len(result.periods)) for result in from_model] == [
        ("history", 1),
        ("history", 3),
        ("samples", 0),
    ]
    assert [result.verdict for result in from_model] == [result.verdict for result in from_table]
    assert "42 days" in from_model[0].verdict
    assert coreset.compare(model, days[0], period="none").rule == "samples"
    assert coreset.compare(days[0], days[1], **QUICK).rule == "samples"


@pytest.mark.parametrize(("period", "hours"), [("hour", 1), ("week", 168), ("month", 730)])
def test_the_period_is_as_long_as_the_load(period, hours):
    rng = np.random.default_rng(0)
    times = pd.Timestamp("2024-01-01") + pd.to_timedelta(np.arange(1_680) * hours / 120, "h")
    table = pd.DataFrame({"created": times.astype("datetime64[ms]").astype("int64"), "size": rng.normal(size=1_680)})
    is_last = times.to_period({"hour": "h", "week": "W", "month": "M"}[period]).factorize()[0] == 12
    load = table[is_last]
    results = coreset.compare(table[: load.index[0]], load, load.assign(size=load["size"] + 2), **QUICK)
    assert [(result.period, result.passed) for result in results] == [(period, True), (period, False)]


def test_many_periods_give_a_row_each_with_the_outcome_of_each_alone(feed, model, days, cli):
    loads = [days[0], feed.damage(days[1])["loaded twice"], days[2], days[3]]
    together, apart = coreset.compare(model, pd.concat(loads)), coreset.compare(model, *loads)
    for frame in (together.to_frame(), apart.to_frame()):
        assert frame.period.tolist() == [str(load.sent[0].date()) for load in loads]
        assert frame.rows.tolist() == [len(load) for load in loads]
        assert frame.outcome.tolist() == ["pass", "drift", "pass", "pass"]
    assert together.periods == [result.periods[0] for result in apart]

    model.save("model.safetensors")
    pd.concat(loads).to_csv("days.csv", index=False)
    status, output, _ = cli("compare", "model.safetensors", "days.csv", "--fail-on-drift", "--report", "page.html")
    assert status == 1
    assert [line.split()[2] for line in output.splitlines() if line.startswith("2024-")] == [
        "pass",
        "drift",
        "pass",
        "pass",
    ]
    assert "so the verdict does not use these values" in " ".join(output.split())
    assert Path("page.html").read_text(encoding="utf-8").split("<h3>")[1].startswith("Duplicate rows")


def test_a_day_without_rows_is_drift_unless_the_history_had_such_days(model, history, days):
    load = pd.concat([*days[:3], days[4]])
    result = coreset.compare(model, load)
    assert [(period.period, period.rows) for period in result.periods if period.alarms] == [("2024-02-15", 0)]
    assert result.drift
    assert "no rows for 2024-02-15" in json.loads(render_json(result.to_dict()))["notes"][0]
    with_holiday = history[history.sent.dt.date != history.sent[3_000].date()]
    assert coreset.compare(with_holiday, load, period="day", **QUICK).passed


def test_a_period_in_which_the_data_ends_is_not_judged_by_its_rows(model, days):
    result = coreset.compare(model, pd.concat([*days[:3], days[3][days[3].sent.dt.hour < 12]]))
    assert (result.passed, result.periods[-1].outcome) == (True, "too few rows")


def test_shuffled_rows_small_partitions_and_little_memory_change_no_figure(
    history, model, small_partitions, monkeypatch
):
    small_partitions(30_000)
    monkeypatch.setattr(measuring, "_MIN_SAMPLE_BYTES", 0)
    monkeypatch.setattr(measuring, "_MAX_SAMPLE_BYTES", 800_000)
    expected = coreset.compare(model, history)._period_check.ranges.values
    shuffled = coreset.compare(model, history.sample(frac=1, random_state=0))._period_check.ranges.values
    assert shuffled == pytest.approx(model.profile.history.series[0].values, nan_ok=True)
    assert shuffled == pytest.approx(expected, nan_ok=True)


@pytest.mark.parametrize("seed", SEEDS)
def test_a_few_duplicates_are_counted_in_a_period_that_is_sampled(model, seed):
    day = deliveries(seed, days=1, rows=50_000).table
    day = pd.concat([day, day.sample(frac=0.05, random_state=seed)])
    alarm = coreset.compare(model, day).alarms[0]
    assert (alarm.figure, alarm.value) == ("duplicate rows", pytest.approx(day.duplicated().mean(), abs=0.012))


@settings(max_examples=25)
@given(st.lists(st.text("aA é1", min_size=1, max_size=3).filter(str.strip), min_size=2, max_size=20))
def test_cells_are_identified_exactly_as_they_are_written(values):
    hashes, flags = identify_cells(pa.array(["skipped", *values])[1:], ValueFormat("text"))
    assert (hashes[:, None] == hashes).tolist() == [[value == other for other in values] for value in values]
    assert flags["lower"].tolist() == [value.islower() for value in values]
    assert flags["padded"].tolist() == [value != value.strip() for value in values]


def test_a_text_column_and_a_second_date_are_judged_by_their_history(history, days):
    rng = np.random.default_rng(0)
    words = ["".join(rng.choice(list("abcdefghijklmnop"), 6)) for _ in range(80)]

    def extend(table, first_word=0, delay=2):
        notes = [" ".join(rng.choice(words[first_word : first_word + 40], 6)) for _ in range(len(table))]
        return table.assign(note=notes, due=table.sent + pd.Timedelta(days=delay))

    loads = extend(days[0]), extend(days[0], first_word=40), extend(days[0], delay=9)
    results = coreset.compare(extend(history[-3_000:]), *loads, time="sent", **QUICK)
    assert [{alarm.column for alarm in result.alarms} for result in results] == [set(), {"note"}, {"due"}]


def test_a_column_of_times_of_day_is_no_second_date(history, days):
    tables = (table.assign(clock=table.sent.dt.time) for table in (history, days[0]))
    assert coreset.compare(*tables, **QUICK).verdict.startswith("Passed: every statistic")


def test_a_column_of_very_many_levels_is_charted_as_several_bars():
    rng = np.random.default_rng(0)
    tables = (pd.DataFrame({"article": [f"{name} {code}" for code in rng.integers(300, size=1_500)]}) for name in "AB")
    page = coreset.compare(*tables, **QUICK).to_document().build_pages()[0]
    chart = next(section.charts[0] for section in page.sections if section.charts)
    assert len(chart.labels) > 10
    assert "(other)" not in chart.labels


def test_the_model_keeps_nothing_but_the_count_of_a_tiny_period(history):
    lone_row = history[-1:].assign(sent=history.sent[0] - pd.Timedelta(days=1))
    table = pd.concat([lone_row.assign(sent=lone_row.sent - pd.Timedelta(days=1)), lone_row, history])
    values = coreset.fit(table, period="day", **QUICK).profile.history.series[0].values
    assert np.isnan(values[1:, values[0] == 1]).all()
    assert 1 in values[0]


def test_what_cannot_give_a_history_is_refused(model, history, days):
    with refused("takes a column of dates"):
        coreset.fit(history[:500], time="region", **QUICK)
    with refused("whole month"):
        coreset.fit(history, period="month", **QUICK)
    with refused("has 0 date columns. Name one with --time"):
        coreset.fit(history[:500].drop(columns="sent"), period="day", **QUICK)
    with refused("--period week is not a period that"):
        coreset.compare(model, days[0], period="week")
    with refused('--time differs from "sent"'):
        coreset.compare(model, days[0], time="price")


def test_a_load_that_another_program_wrote_is_normal(tmp_path):
    rng = np.random.default_rng(0)
    customers = pd.Series(rng.integers(1_000, 90_000, 2_200), dtype="Int64").mask(rng.random(2_200) < 0.2)
    times = pd.Timestamp("2024-01-01") + pd.to_timedelta(np.arange(2_200) * 432, "s")
    table = pd.DataFrame({"at": times, "customer_id": customers, "paid": rng.random(2_200) < 0.3})
    table[2_000:].astype({"paid": int}).to_csv(tmp_path / "load.csv", index=False, na_rep="NA")
    assert coreset.compare(table[:2_000], tmp_path / "load.csv", period="day", **QUICK).alarms == []
