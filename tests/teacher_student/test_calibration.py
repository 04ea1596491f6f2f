"""The swaps that keep a training subset from harming linear models and boosted trees."""

from unittest.mock import patch

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.special import expit
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.metrics import log_loss
from threadpoolctl import threadpool_limits

from coreset.teacher_student.calibration import SwapRules, calibrate_subset
from coreset.teacher_student.models import LearningTask
from coreset.teacher_student.teacher import LabelAssessment

ROWS = 3_000
SIZE = 300


@pytest.fixture(autouse=True)
def one_thread():
    with threadpool_limits(1):
        yield


@pytest.fixture
def only_linear(monkeypatch):
    monkeypatch.setattr("coreset.teacher_student.calibration.reference_boosting", lambda _: None)


def calibrate(task, teacher_predictions, rows, rules=None, seed=0):
    nothing = np.zeros(len(task.labels), bool)
    assessment = LabelAssessment(teacher_predictions, nothing.astype(np.float32), ~nothing, nothing)
    rules = rules or SwapRules(nothing.astype(int), nothing)
    return calibrate_subset(task, assessment, np.sort(rows), rules, np.random.default_rng(seed))


def noisy_classes(seed, rows=ROWS):
    """Return points, labels and true probabilities. About a fifth of the rows are in class 1."""
    rng = np.random.default_rng([seed, rows])
    points = rng.standard_normal((rows, 3), np.float32)
    probability = expit(3 * points[:, 0] - 3) * 0.8 + 0.04
    return points, (rng.random(rows) < probability).astype(int), np.column_stack([1 - probability, probability])


def curved_numbers(seed, rows=ROWS):
    points = np.random.default_rng([seed, rows]).standard_normal((rows, 3), np.float32)
    return points, (points[:, 0] ** 2 + points[:, 1]).astype(float)


@pytest.mark.usefixtures("only_linear")
@pytest.mark.parametrize("seed", range(3))
def test_a_logistic_model_predicts_the_base_rate_again(seed):
    points, labels, probabilities = noisy_classes(seed)
    biased = np.concatenate([np.flatnonzero(labels == 1)[:100], np.flatnonzero(labels == 0)[:200]])
    rows = calibrate(LearningTask.of(points, labels, has_classes=True), probabilities, biased, seed=seed)

    def bias(rows):
        return (
            LogisticRegression().fit(points[rows], labels[rows]).predict_proba(points)[:, 1].mean() / labels.mean() - 1
        )

    assert bias(biased) > 0.25
    assert abs(bias(rows)) < 0.05
    assert np.isin(rows, biased).mean() > 0.7


@pytest.mark.usefixtures("only_linear")
@pytest.mark.parametrize("seed", range(3))
def test_a_linear_regression_does_as_well_as_on_random_rows_again(seed):
    points, labels = curved_numbers(seed)
    biased = np.concatenate([np.arange(SIZE - 30), SIZE + np.argsort(-points[SIZE:, 0])[:30]])
    task = LearningTask.of(points, labels, has_classes=False)
    rows = calibrate(task, task.as_predictions(task.targets), biased, seed=seed)

    def errors(rows):
        return LinearRegression().fit(points[rows], labels[rows]).predict(points) - labels

    random_loss = np.mean([errors(rows) ** 2 for rows in np.arange(ROWS).reshape(-1, SIZE)])
    assert (errors(biased) ** 2).mean() > 1.2 * random_loss
    assert (errors(rows) ** 2).mean() < 1.03 * random_loss
    assert abs(errors(rows).mean()) < 0.05 * labels.std()


@pytest.mark.parametrize("seed", range(2))
def test_boosting_is_no_longer_overconfident_after_rows_without_noise(seed):
    points, labels, probabilities = noisy_classes(seed)
    unseen, unseen_labels, _ = noisy_classes(seed, rows=5_000)
    clean = np.flatnonzero(probabilities.argmax(axis=1) == labels)[:SIZE]
    rows = calibrate(LearningTask.of(points, labels, has_classes=True), probabilities, clean, seed=seed)

    def loss(rows):
        model = HistGradientBoostingClassifier(max_iter=60, min_samples_leaf=10).fit(points[rows], labels[rows])
        return log_loss(unseen_labels, model.predict_proba(unseen))

    random_loss = np.mean([loss(rows) for rows in np.arange(3 * SIZE).reshape(3, SIZE)])
    assert loss(clean) > 1.3 * random_loss
    assert loss(rows) < 1.1 * random_loss


@settings(max_examples=6, derandomize=True, deadline=None)
@given(st.integers(0, 1_000), st.integers(1, 100), st.sampled_from([0, 0.5, 0.95, 1]))
def test_swaps_keep_the_fixed_rows_and_the_size_of_every_stratum(seed, stratum_count, fixed_share):
    rng = np.random.default_rng(seed)
    points, labels = curved_numbers(seed, rows=200)
    rules = SwapRules(rng.integers(stratum_count, size=200), is_fixed=rng.random(200) < fixed_share)
    biased = np.argsort(labels)[:60]
    task = LearningTask.of(points, labels, has_classes=False)
    with patch("coreset.teacher_student.calibration._MAX_BOOSTING_STEPS", 1):
        rows = calibrate(task, task.as_predictions(task.targets), biased, rules, seed)
    assert len(set(rows)) == 60
    assert sorted(rules.strata[rows]) == sorted(rules.strata[biased])
    assert not rules.is_fixed[np.setxor1d(rows, biased)].any()
