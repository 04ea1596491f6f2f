"""Metrics, quantiles, audits and margins, against scikit-learn, SciPy and the truth."""

from functools import partial

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import binomtest, poisson, quantile_test
from sklearn import metrics

import coreset
from coreset.estimation.design import SampleDesign
from coreset.estimation.estimate import estimate_values
from tests.estimation.test_intervals import even_design
from tests.helpers import pick
from tests.refusals import refused

SEEDS = range(3)
LEDGER = pd.DataFrame({"amount": np.random.default_rng(0).lognormal(5, 2, 2_000) * np.resize([1] * 8 + [0, -1], 2_000)})


def scored(size, seed):
    rng = np.random.default_rng(seed)
    score = rng.random(size)
    return rng.random(size) < score, score, np.clip(score + rng.normal(0, 0.2, size), 0, 1)


def ends(result):
    return result.low, result.high


@given(st.integers(0, 10**6), st.sampled_from(["precision", "recall", "f1", "auc"]), st.sampled_from([2, 4]))
def test_a_metric_is_that_of_scikit_learn_under_the_weights(seed, name, class_count):
    rng = np.random.default_rng(seed)
    truth, predicted = (rng.permutation(40) % (2 if name == "auc" else class_count) for _ in range(2))
    weights = rng.uniform(2, 50, 40)
    if name == "auc":
        predicted, function = rng.random(40).round(1), metrics.roc_auc_score
    else:
        function = partial(getattr(metrics, f"{name}_score"), average="binary" if class_count == 2 else "macro")
    result = estimate_values(SampleDesign(weights, 1 / weights, np.arange(40)), truth, metric=name, predicted=predicted)
    assert result.value == pytest.approx(function(truth, predicted, sample_weight=weights))
    assert 0 <= result.low <= result.value <= result.high <= 1


@pytest.mark.parametrize("seed", SEEDS)
def test_metrics_that_are_rates_or_means_get_those_intervals(seed):
    truth, score, other = scored(2_000, seed)
    estimate = partial(estimate_values, even_design(2_000))
    expected = binomtest(int(truth[score > 0.5].sum()), int((score > 0.5).sum())).proportion_ci(method="wilson")
    assert ends(estimate(truth, metric="precision", predicted=score > 0.5)) == pytest.approx(expected, abs=0.002)
    # The rows are too many and too varied to differentiate one by one.
    result = estimate(
        score, metric=lambda a, b, sample_weight: np.average((a - b) ** 2, weights=sample_weight), predicted=other
    )
    assert ends(result) == pytest.approx(ends(estimate((score - other) ** 2)), rel=0.02)
    result = estimate(truth, metric="accuracy", predicted=score > 0.5, minus=other > 0.5)
    assert ends(result) == pytest.approx(
        ends(estimate(truth == (score > 0.5), minus=truth == (other > 0.5))), abs=0.001
    )


@pytest.mark.parametrize("seed", SEEDS)
def test_auc_has_the_standard_error_of_delong(seed):
    truth, score, _ = scored(390, seed)
    wins = score[truth][:, np.newaxis] > score[~truth]
    error = np.sqrt(wins.mean(0).var() / wins.shape[1] + wins.mean(1).var() / wins.shape[0])
    result = estimate_values(even_design(390), truth, metric="auc", predicted=score)
    assert (result.high - result.low) / 3.92 == pytest.approx(error, rel=0.1)


def test_a_perfect_score_and_models_that_agree_leave_room_for_exceptions():
    truth = np.arange(300) % 10 == 0
    estimate = partial(estimate_values, even_design(300), truth, predicted=truth)
    assert estimate(metric="recall").low == pytest.approx(
        binomtest(30, 30).proportion_ci(method="wilson").low, abs=0.02
    )
    assert estimate(metric="auc").low < 0.95
    result = estimate(metric="f1", minus=truth)
    assert result.low < -0.03 < 0.03 < result.high


@pytest.mark.parametrize("seed", SEEDS)
def test_a_quantile_has_about_the_exact_interval_and_is_open_beyond_the_sample(seed):
    values = np.random.default_rng(seed).random(2_000)
    estimate = partial(estimate_values, even_design(2_000), values)
    assert ends(estimate(quantile=0.9)) == pytest.approx(quantile_test(values, p=0.9).confidence_interval(), abs=0.004)
    assert estimate(quantile="99.95%").high == np.inf
    result = estimate(quantile=0.5, minus=values - 3)
    assert ends(result) == pytest.approx((3, 3), abs=0.02)


@pytest.mark.parametrize("expected_count", [0.06, 0.17, 0.35, 0.54, 0.8, 1.02])
def test_a_very_low_rate_is_covered(expected_count):
    rate, covered = expected_count / 300, 0
    for count in range(6):
        result = estimate_values(even_design(300), np.isin(np.arange(300), 20 + 40 * np.arange(count)))
        covered += poisson.pmf(count, expected_count) * (result.low <= rate <= result.high)
    assert covered >= 0.94


@pytest.mark.parametrize("seed", SEEDS)
def test_only_the_end_of_a_long_tail_is_open(seed):
    rng = np.random.default_rng(seed)
    estimate = partial(estimate_values, even_design(200))
    skewed = rng.lognormal(0, 2, 200)
    assert np.isinf(ends(estimate(skewed))).tolist() == [False, True]
    assert np.isinf(ends(estimate(-skewed, total=True))).tolist() == [True, False]
    assert "`proportional_to`" in estimate(skewed).notes[0]
    assert estimate(np.zeros(200), total=True).high == np.inf  # No error was seen, but one could be of any size.
    for values in (rng.normal(size=200), rng.laplace(size=200), skewed / skewed.max()):
        result = estimate(values, by=np.arange(200) % 10)
        assert np.isfinite([ends(part) for part in (result, *result.slices.values())]).all()


def test_an_audit_follows_the_amounts_and_bounds_a_clean_ledger(tmp_path):
    selection = pick(LEDGER, 300, purpose="evaluation", proportional_to="amount", trials=1)
    selection.write(tmp_path / "audit.csv")
    sample = pd.read_csv(tmp_path / "audit.csv").assign(error=0)
    sizes, weights = sample["amount"].abs(), sample["coreset_weight"]
    intervals = (sizes * weights)[(weights > 1.001) & (sizes > LEDGER["amount"].abs().mean())]
    assert np.ptp(intervals) < 1e-6 * intervals.max()
    assert set(np.flatnonzero(LEDGER["amount"].abs() > intervals.max())) <= set(selection.indices)
    assert set(np.sign(sample["amount"])) == {-1, 0, 1}
    assert coreset.estimate(sample, "amount", total=True).value == pytest.approx(LEDGER["amount"].sum(), rel=0.01)
    # The auditors' basic precision is three sampling intervals, less the part of them that was seen.
    assert 1.5 < coreset.estimate(sample, "error", total=True).high / intervals.max() < 3


@pytest.mark.parametrize("seed", SEEDS)
def test_a_margin_asks_for_the_textbook_sample_size(seed):
    rng = np.random.default_rng(seed)
    design, wrong, heights = even_design(1_000, 20_000), rng.random(1_000) < 0.3, rng.normal(170, 10, 1_000)
    for values, margin, absolute in [(wrong, "1%", 0.01), (heights, "0.1%", 0.17), (heights, 0.3, 0.3)]:
        size = 1 / ((absolute / 1.96) ** 2 / values.var() + 1 / 20_000)
        assert estimate_values(design, values, margin=margin).more_rows + 1_000 == pytest.approx(size, rel=0.1)
    assert estimate_values(design, wrong, margin="10%").more_rows == 0


def test_the_total_of_a_weighted_sample_says_what_it_adds_up():
    selection = pick(LEDGER, 50, purpose="evaluation", weights=np.resize([1, 2], 2_000), trials=1)
    sample = pd.DataFrame({"x": np.arange(50), **selection._design().columns()})
    assert "multiplied by its weight" in coreset.estimate(sample, "x", total=True).notes[0]


@pytest.mark.parametrize(
    ("column", "options", "message"),
    [
        ("label", {"metric": "f1"}, "--predicted"),
        ("score", {"quantile": 0.5, "total": True}, "different statistics"),
        ("score", {"quantile": 95}, "--quantile"),
        ("score", {"margin": "some"}, "--margin"),
        ("label", {"metric": "f1", "predicted": "guess"}, "label=spam"),
        ("label=spam", {"metric": "f1", "predicted": "score"}, "not scores"),
        ("label=spam", {"metric": "auc", "predicted": "guess"}, "needs a score"),
        ("label", {"metric": "acuracy", "predicted": "guess"}, "accuracy_score"),
        ("label", {"metric": "confusion_matrix", "predicted": "guess"}, "one number"),
    ],
)
def test_a_bad_question_is_refused_by_cause(column, options, message):
    truth, score, _ = scored(50, 0)
    names = {"label": np.where(truth, "spam", "ham"), "guess": np.where(score > 0.5, "spam", "ham")}
    with refused(message):
        coreset.estimate(pd.DataFrame({"score": score, **names, **even_design(50).columns()}), column, **options)
