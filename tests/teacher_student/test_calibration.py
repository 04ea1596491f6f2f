"""Rows chosen for training must not harm a linear model or boosted trees."""

import numpy as np
import pytest
from scipy.special import expit
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.metrics import log_loss
from sklearn.neighbors import KNeighborsClassifier, KNeighborsRegressor
from threadpoolctl import threadpool_limits

from coreset.runtime.workers import Workers
from coreset.teacher_student import students
from coreset.teacher_student.calibration import LinearCheck
from coreset.teacher_student.models import Learner, LearningTask
from coreset.teacher_student.teacher import _assess_classes, _assess_numbers

ROWS = 3_000
SIZE = 300
RANDOM_SUBSETS = np.arange(ROWS).reshape(-1, SIZE)


@pytest.fixture(autouse=True)
def one_thread():
    with threadpool_limits(1):
        yield


@pytest.fixture
def select(monkeypatch):
    """Select with a cheap student, and a teacher that knows the truth."""
    monkeypatch.setattr(students, "_ROUNDS", 5)
    monkeypatch.setattr(students, "_PROBE_ROWS", 1_000)

    def select_rows(points, labels, probability=None, seed=0, calibrate=True):
        task = LearningTask.of(points, labels, has_classes=probability is not None)
        if task.has_classes:
            assessment = _assess_classes(task, np.column_stack([1 - probability, probability]))
        else:
            assessment = _assess_numbers(task, task.as_predictions(task.targets))
        student = Learner((KNeighborsClassifier if task.has_classes else KNeighborsRegressor)(3), points.__getitem__)
        monkeypatch.setattr(students, "assess_labels", lambda *_: assessment)
        monkeypatch.setattr(students, "student_teams", lambda _: [[student]])
        return students.select_by_reducible_loss(
            task,
            students.StratumQuotas(SIZE),
            lambda mask, size: np.flatnonzero(mask)[:size],
            calibrate=calibrate,
            seed=seed,
        ).rows

    return select_rows


@pytest.fixture
def only_linear(monkeypatch):
    monkeypatch.setattr(students, "reference_boosting", lambda _: None)


def noisy_classes(seed, rows=ROWS):
    """Return points, labels and the probability of class 1, which has about a fifth of the rows."""
    rng = np.random.default_rng([seed, rows])
    points = rng.standard_normal((rows, 3), np.float32)
    probability = expit(4 * points[:, 0] + 2 * points[:, 1] ** 2 - 6) * 0.9 + 0.03
    return points, (rng.random(rows) < probability).astype(int), probability


@pytest.mark.usefixtures("only_linear")
@pytest.mark.parametrize("seed", range(3))
def test_a_logistic_model_predicts_the_base_rate(select, seed):
    points, labels, probability = noisy_classes(seed)

    def bias(calibrate):
        rows = select(points, labels, probability, seed, calibrate)
        return (
            LogisticRegression().fit(points[rows], labels[rows]).predict_proba(points)[:, 1].mean() / labels.mean() - 1
        )

    assert abs(bias(calibrate=True)) < 0.05 < abs(bias(calibrate=False))


@pytest.mark.usefixtures("only_linear")
@pytest.mark.parametrize("seed", range(3))
def test_a_linear_regression_of_a_curve_does_as_well_as_on_random_rows(select, seed):
    points = np.random.default_rng(seed).standard_normal((ROWS, 3), np.float32)
    labels = (points[:, 0] ** 2 + points[:, 1]).astype(float)

    def errors(rows):
        return LinearRegression().fit(points[rows], labels[rows]).predict(points) - labels

    rows = select(points, labels, seed=seed)
    assert (errors(rows) ** 2).mean() < 1.03 * np.mean([errors(rows) ** 2 for rows in RANDOM_SUBSETS])
    assert abs(errors(rows).mean()) < 0.05 * labels.std()


@pytest.mark.parametrize("seed", range(2))
def test_boosting_is_not_made_overconfident_by_clean_labels(select, seed, monkeypatch):
    monkeypatch.setattr(students, "_ROUNDS", 9)
    points, labels, probability = noisy_classes(seed)
    unseen, unseen_labels, _ = noisy_classes(seed, rows=5_000)

    def loss(rows):
        model = HistGradientBoostingClassifier(max_iter=60, min_samples_leaf=10).fit(points[rows], labels[rows])
        return log_loss(unseen_labels, model.predict_proba(unseen))

    assert loss(select(points, labels, probability, seed)) < 1.03 * np.mean([loss(rows) for rows in RANDOM_SUBSETS[:3]])


def test_classes_too_small_to_match_do_not_count_as_harm():
    """Otherwise the linear model would outweigh the students in every round, and to no avail."""
    points, labels, _ = noisy_classes(0)
    labels[:9] = [2, 3, 4, 5, 6, 6, 6, 6, 6]
    check = LinearCheck(LearningTask.of(points, labels, has_classes=True), SIZE, np.random.default_rng(0), Workers())
    fit = check.fit(np.concatenate([np.arange(5), np.arange(9, SIZE + 4)]))
    assert (np.abs(fit.descent[0]) < check.bias_tolerances)[[0, -1]].all()


@pytest.mark.parametrize("class_count", [0, 2, 3])
def test_the_forecast_for_new_rows_is_close_to_training_again(class_count):
    rng = np.random.default_rng(class_count)
    points = rng.standard_normal((ROWS, 3), np.float32)
    values = points[:, 0] + 2 * rng.standard_normal(ROWS)
    labels = np.digitize(values, [0, 1.5][: class_count - 1]) if class_count else values
    check = LinearCheck(LearningTask.of(points, labels, has_classes=class_count > 0), SIZE, rng, Workers())
    rows, added = np.arange(SIZE), SIZE + np.argsort(values[SIZE:])[:40]
    before = check.fit(rows)
    forecast, actual = before.after_adding(added), check.fit(np.concatenate([rows, added]))
    assert forecast.descent[0, 0] - before.descent[0, 0] == pytest.approx(
        actual.descent[0, 0] - before.descent[0, 0], rel=0.3
    )
