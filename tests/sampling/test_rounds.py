"""Topping up a probability sample."""

import json

import numpy as np
import pandas as pd
import pytest

import coreset
from tests.helpers import pick
from tests.refusals import refused
from tests.sampling.helpers import notes_of

RNG = np.random.default_rng(0)
POOL = pd.DataFrame({"id": np.arange(600), "amount": RNG.lognormal(3, 1, 600).round(2), "checked": None})
ERRORS = (POOL["amount"] * RNG.random(600)).round(2).to_numpy()


def draw(size, pool=POOL, **options):
    return pick(pool, size, purpose="evaluation", trials=1, **options)


def answered(selection, path, **options):
    selection.write(path, **options)
    sample = pd.read_csv(path)
    return sample.assign(error=ERRORS[sample["id"]])


@pytest.mark.parametrize("sizes", [(200, 300), (1, 50), (50, 51), (100, 300, 599), (300, 600)])
def test_rounds_of_equal_probabilities_weigh_as_one_sample_does(sizes):
    sample = None
    for size in sizes:
        sample = draw(size, keep_rows=() if sample is None else sample)
    assert sample.weights == pytest.approx(np.ones(size))
    assert sample.estimate(np.full(size, 2), total=True).value == pytest.approx(1_200)


def test_rounds_of_different_designs_give_an_unbiased_total_and_a_valid_interval():
    model, results = coreset.fit(POOL, encoder="pca", cache=False), []
    for seed in range(40):
        options = {"model": model, "seed": seed}
        sample = draw(150, keep_rows=draw(100, **options), proportional_to="amount", **options)
        results.append(sample.estimate(ERRORS[sample.indices], total=True))
    values = np.array([result.value for result in results])
    assert values.mean() == pytest.approx(ERRORS.sum(), abs=3 * values.std() / 40**0.5)
    assert np.mean([result.low <= ERRORS.sum() <= result.high for result in results]) >= 0.85


@pytest.mark.parametrize(("option", "first", "total"), [("group_count", 30, 60), ("size", 200, 400)])
def test_rounds_of_clusters_give_an_unbiased_mean_and_an_interval_of_the_right_width(option, first, total):
    rng = np.random.default_rng(1)
    sizes = rng.geometric(0.2, 300)
    groups = np.repeat(np.arange(300), sizes)
    values = (rng.normal(size=300) + sizes / 10)[groups] + rng.normal(size=len(groups))
    pool = pd.DataFrame({"household": groups, "x": rng.normal(size=len(groups))})
    model, results = coreset.fit(pool[["x"]], encoder="pca", cache=False), []
    for seed in range(30):
        options = {"pool": pool, "group": "household", "model": model, "seed": seed}
        earlier = draw(**{"size": None, option: first}, **options)
        sample = draw(**{"size": None, option: total}, keep_rows=earlier, **options)
        assert len(sample._design().shares) == 2
        results.append(sample.estimate(values[sample.indices]))
    means, lows, highs = np.array([(result.value, result.low, result.high) for result in results]).T
    assert means.mean() == pytest.approx(values.mean(), abs=3 * means.std() / 30**0.5)
    assert np.mean((lows <= values.mean()) & (values.mean() <= highs)) >= 0.85
    assert (highs - lows).mean() / 4 == pytest.approx(means.std(), rel=0.3)


def test_three_rounds_give_one_estimate_however_they_are_divided_among_files(cli, tmp_path):
    options = {"proportional_to": "amount"}
    answered(draw(60, **options), "1.csv").to_csv("first.csv", sep=";", decimal=",", index=False)
    second = draw(100, keep_rows="first.csv", **options)
    answered(second, "2.csv", only_new=True).sort_values("amount").to_excel("second.xlsx", index=False)
    third = draw(130, keep_rows=["first.csv", "second.xlsx"], **options)
    newest = answered(third, "3.csv", only_new=True)
    assert len(newest) == 30

    expected = third.estimate(ERRORS[third.indices], total=True)
    for sample in (
        answered(third, "all.csv"),
        [answered(second, "both.csv"), newest],
        [newest, "first.csv", "second.xlsx"],
    ):
        result = coreset.estimate(sample, "error", total=True)
        assert (result.value, result.low, result.high) == pytest.approx(
            (expected.value, expected.low, expected.high), rel=1e-4
        )
    (result,) = json.loads(cli("estimate", "first.csv", "second.xlsx", "error", "--json")[1])["estimates"]
    assert result["value"] == pytest.approx(second.estimate(ERRORS[second.indices]).value, rel=1e-4)
    with refused("Only 70 of the 130 rows"):
        coreset.estimate([newest, "second.xlsx"], "error")


@pytest.mark.parametrize("read", [pd.read_csv, pd.read_parquet])
def test_answers_are_carried_into_the_next_file(read, tmp_path):
    first = answered(draw(30), tmp_path / "first.csv").assign(checked="yes")[::-1]
    first.to_csv(tmp_path / "saved.csv", sep=";", decimal=",", index=False)
    path = tmp_path / ("next.csv" if read is pd.read_csv else "next.parquet")
    draw(50, keep_rows=tmp_path / "saved.csv").write(path)
    sample = read(path)
    is_old = sample["id"].isin(first["id"])
    assert sample["error"].tolist() == pytest.approx(np.where(is_old, ERRORS[sample["id"]], np.nan), nan_ok=True)
    assert (sample["checked"] == "yes").tolist() == is_old.tolist()


@pytest.mark.parametrize(
    ("options", "edit", "reason"),
    [
        ({"pool": POOL[:500]}, lambda rows: rows, "have changed"),
        ({"weights": np.resize([2, 3], 600)}, lambda rows: rows, "a different `weights`"),
        ({}, lambda rows: rows[1:], "not one whole sample"),
    ],
)
def test_a_sample_of_something_else_is_not_pooled(options, edit, reason, tmp_path):
    first = edit(answered(draw(30, **options), tmp_path / "first.csv"))
    second = draw(60, keep_rows=first)
    assert reason in notes_of(second)
    weights = answered(second, tmp_path / "second.csv").set_index("id")["coreset_weight"]
    assert set(weights[first["id"]]) == {1}
