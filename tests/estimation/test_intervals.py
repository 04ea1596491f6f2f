"""Intervals against textbook answers, and against the truth over many draws."""

import numpy as np
import pandas as pd
import pytest
from scipy.stats import binomtest, ttest_1samp

import coreset
from coreset.estimation.design import SampleDesign
from coreset.estimation.estimate import estimate_values

SEEDS = range(3)


def even_design(size, dataset_size=10**9):
    return SampleDesign(np.full(size, dataset_size / size), np.full(size, size / dataset_size), np.arange(1, size + 1))


def audited(rows=3_000, seed=0):
    """Return a table with a model's confidence in each row, and whether the model is wrong there."""
    rng = np.random.default_rng(seed)
    pool = pd.DataFrame({"x": rng.normal(size=rows), "kind": rng.choice(list("abc"), rows, p=[0.6, 0.3, 0.1])})
    pool["confidence"] = 1 - rng.beta(0.3, 2, rows) * np.where(pool["kind"] == "a", 0.5, 1)
    return pool, rng.random(rows) > pool["confidence"].to_numpy()


def draws(pool, size, count, first_seed=0, **options):
    """Yield `count` probability samples of the pool."""
    model = coreset.fit(pool, encoder="pca", cache=False)
    for seed in range(first_seed, first_seed + count):
        yield coreset.select(pool, size, purpose="evaluation", model=model, trials=1, seed=seed, **options)


@pytest.mark.parametrize("level", [0.8, 0.95, 0.99])
@pytest.mark.parametrize("seed", SEEDS)
def test_strata_that_predict_nothing_give_the_textbook_intervals(level, seed):
    rng = np.random.default_rng(seed)
    wrong, heights = rng.random(5_000) < 0.1, rng.normal(170, 10, 5_000)
    expected = binomtest(wrong.sum(), 5_000).proportion_ci(level, "wilson")
    result = estimate_values(even_design(5_000), wrong, level=level)
    assert (result.low, result.high) == pytest.approx(expected, abs=3e-4)
    assert result.worth == pytest.approx(5_000, rel=0.05)
    result = estimate_values(even_design(5_000), heights, level=level)
    assert (result.low, result.high) == pytest.approx(ttest_1samp(heights, 0).confidence_interval(level), abs=0.01)


@pytest.mark.parametrize("size", [1, 3, 30, 300])
def test_a_rate_of_zero_still_allows_what_the_exact_test_does(size):
    exact = binomtest(0, size, alternative="less").proportion_ci(0.95).high
    result = estimate_values(even_design(size), np.zeros(size))
    assert (result.value, result.low) == (0, 0)
    assert exact <= result.high <= 1
    assert estimate_values(even_design(size), np.zeros(size), total=True).high >= exact * 10**9


def test_models_that_never_disagreed_may_still_differ():
    wrong = np.arange(300) % 7 == 0
    result = estimate_values(even_design(300), wrong, minus=wrong)
    assert (result.low, result.high) == pytest.approx((-0.01, 0.01), abs=0.001)


def test_strata_that_predict_every_answer_leave_room_for_unseen_exceptions():
    result = estimate_values(even_design(300), np.arange(300) < 100)
    # If 1 in 100 of the other rows were exceptions, 200 drawn rows would miss them all 13 times in 100.
    assert 0.01 * 2 / 3 * 0.99 < result.high - result.value < 0.01


def test_too_few_or_equal_numbers_give_no_interval():
    result = estimate_values(even_design(50), np.arange(50.0), by=np.arange(50) < 3)
    assert (result.slices["true"].value, result.slices["true"].high) == (1, np.inf)
    assert np.isfinite(result.slices["false"].high)
    assert estimate_values(even_design(50), np.full(50, 7)).low == -np.inf
    assert "no interval" in result.notes[0]


def test_a_slice_that_missed_the_tail_allows_for_it():
    losses = np.where(np.arange(300) % 20 == 19, 500.0, 0)
    assert estimate_values(even_design(300), losses, by=losses > 0).slices["false"].high > 5


def test_a_sample_of_every_row_is_exact():
    pool, wrong = audited(200)
    result = next(draws(pool, 200, 1, certainty="confidence")).estimate(wrong)
    assert (result.low, result.high) == pytest.approx((wrong.mean(), wrong.mean()))


@pytest.mark.parametrize(
    ("options", "size", "partition_cells", "seed"),
    [
        ({"certainty": "confidence"}, 200, 10**6, 0),
        ({"certainty": "confidence", "label": "kind"}, 200, 5_000, 1),
        (
            {"label": "kind", "balance": True, "keep_rows": np.arange(50), "exclude_rows": np.arange(50, 900)},
            200,
            10**6,
            2,
        ),
        ({"weights": np.random.default_rng(1).lognormal(-3, 1, 3_000)}, 1_000, 10**6, 3),
    ],
)
def test_intervals_hold_the_truth_and_are_no_wider_than_they_must_be(
    options, size, partition_cells, seed, small_partitions
):
    small_partitions(partition_cells)
    pool, wrong = audited(seed=seed)
    counts = options.get("weights", np.ones(len(pool))).copy()
    counts[options.get("exclude_rows", [])] = 0
    truth = np.average(wrong, weights=counts)
    results = [sample.estimate(wrong[sample.indices]) for sample in draws(pool, size, 80, 80 * seed, **options)]
    values, lows, highs = np.array([(result.value, result.low, result.high) for result in results]).T
    assert np.mean((lows <= truth) & (truth <= highs)) >= 0.85  # This is four standard errors below 95%.
    assert (highs - lows).mean() / 3.92 == pytest.approx(values.std(), rel=0.25)


@pytest.mark.parametrize("seed", SEEDS)
def test_the_order_of_many_small_classes_in_the_file_does_not_hide_their_rounding(seed):
    classes = np.repeat(np.arange(200), 15)
    pool = pd.DataFrame(
        {"x": np.random.default_rng(seed).normal(size=3_000), "class": np.char.add("c", classes.astype(str))}
    )
    results = [sample.estimate(classes[sample.indices]) for sample in draws(pool, 300, 20, 20 * seed, label="class")]
    assert all(result.low <= classes.mean() <= result.high for result in results)


@pytest.mark.parametrize("scale", [1, 1e-3])
@pytest.mark.parametrize("seed", SEEDS)
def test_a_tail_that_only_the_rows_of_a_few_clusters_show_is_allowed_for(seed, scale):
    """At the smaller scale every cluster's mean is below 1, which must not pass for the limit of a score."""
    design = SampleDesign(np.full(900, 1e6), np.full(900, 1e-6), np.repeat(np.arange(1, 31), 30))
    values = np.random.default_rng(seed).lognormal(0, 1.5, (30, 30))
    values[:2, 0] = 2_000
    values *= scale * np.linspace(90, 110, 30)[:, None] / values.mean(axis=1, keepdims=True)  # The means have no tail.
    result = estimate_values(design, values.ravel())
    assert 0 < result.low < result.high == np.inf


@pytest.mark.parametrize("seed", SEEDS)
def test_a_tail_that_only_the_take_all_clusters_show_is_allowed_for(seed):
    probabilities = np.where(np.arange(900) < 60, 1, 1e-3)
    design = SampleDesign(1 / probabilities, probabilities, np.repeat(np.arange(1, 31), 30))
    prices = np.random.default_rng(seed).lognormal(1, 0.3, 900)
    prices[[0, 30]] = 40_000, 1_500
    assert estimate_values(design, prices).high == np.inf
    assert estimate_values(design, np.log(1 + prices) + np.random.default_rng(seed).normal(size=900)).high < np.inf


@pytest.mark.parametrize("seed", SEEDS)
def test_sales_and_refunds_with_two_long_tails_are_bounded_on_neither_side(seed):
    amounts = np.random.default_rng(seed).lognormal(0, 2, 300)
    result = estimate_values(even_design(300), np.where(np.arange(300) % 10, amounts, -amounts / 5))
    assert (result.low, result.high) == (-np.inf, np.inf)
    assert "both sides" in result.notes[0]
    assert "cannot bound the error" in " ".join(result.to_text().split())
    assert "effective size is" not in result.to_text()


@pytest.mark.parametrize("seed", SEEDS)
def test_the_rows_of_a_cluster_count_as_one_draw_even_after_being_written(seed):
    cluster_means = np.random.default_rng(seed).normal(size=400)
    design = SampleDesign(np.full(2_000, 1e6), np.full(2_000, 1e-6), np.repeat(np.arange(1, 401), 5))
    sample = pd.DataFrame({"x": np.repeat(cluster_means, 5), **design.columns()}).sample(frac=1, random_state=seed)
    result = coreset.estimate(sample, "x")
    assert (result.low, result.high) == pytest.approx(ttest_1samp(cluster_means, 0).confidence_interval(), abs=0.01)
