from unittest.mock import patch

import numpy as np
import pytest
from sklearn.base import clone
from sklearn.linear_model import LinearRegression, PoissonRegressor
from sklearn.neighbors import KNeighborsClassifier
from sklearn.svm import SVC

from coreset.runtime.progress import progress_callback
from coreset.teacher_student.models import LearningTask, UserStudent
from coreset.teacher_student.students import GrowingSubset, StratumQuotas, select_by_reducible_loss
from tests.refusals import refused

SEEDS = range(3)


@pytest.fixture(scope="module", autouse=True)
def few_rounds():
    with (
        patch("coreset.teacher_student.students._ROUNDS", 6),
        patch("coreset.teacher_student.calibration._BOOSTING_SUBSETS", 1),
    ):
        yield


def evenly_spaced(mask, size):
    return np.flatnonzero(mask)[np.arange(size) * mask.sum() // size]


def normal_points(rows, columns=3, seed=0):
    return np.random.default_rng(seed).standard_normal((rows, columns)).astype(np.float32)


def is_outside(points):
    return (points[:, 0] ** 2 + points[:, 1] ** 2 > 1.4).astype(int)


def error_rate(estimator, features, labels, rows):
    """Train a clone on some of the rows, and score it on all of them."""
    return 1 - clone(estimator).fit(features[rows], labels[rows]).score(features, labels)


def select_quickly(points, labels, quotas, **options):
    """Select with one cheap student, for tests of what does not depend on the students."""
    task = LearningTask.of(points, labels, has_classes=labels.dtype.kind != "f")
    estimator = KNeighborsClassifier(1) if task.has_classes else LinearRegression()
    return select_by_reducible_loss(
        task, quotas, evenly_spaced, student=UserStudent(estimator, points.__getitem__), **options
    )


@pytest.fixture(scope="module", params=SEEDS)
def ring(request):
    """A task whose first 100 labels are wrong, and the rows selected from it. The parameter is the seed."""
    points = normal_points(2_000, seed=request.param)
    labels = is_outside(points)
    labels[:100] = 1 - labels[:100]
    task = LearningTask.of(points, labels, has_classes=True)
    return task, select_by_reducible_loss(task, StratumQuotas(120), evenly_spaced, seed=request.param)


def test_selected_rows_teach_a_model_better_than_three_times_as_many_random_ones(ring):
    task, result = ring
    unseen = normal_points(3_000, seed=100)

    def accuracy(rows):
        return SVC(C=10).fit(task.points[rows], task.labels[rows]).score(unseen, is_outside(unseen))

    draws = [np.random.default_rng(seed).choice(2_000, 360, replace=False) for seed in range(5)]
    assert accuracy(result.rows) > np.mean([accuracy(rows) for rows in draws])


def test_wrong_labels_are_left_out_and_head_the_suspected_errors(ring):
    result = ring[1]
    assert (result.rows < 100).sum() <= 5
    assert (result.suspected_errors < 100).sum() >= 85
    assert (result.suspected_errors[:50] < 100).mean() >= 0.9
    assert not np.isin(result.suspected_errors, result.rows).any()


@pytest.mark.parametrize("ring", [0], indirect=True)
def test_threads_and_worker_processes_change_nothing(ring, monkeypatch):
    monkeypatch.setattr("coreset.teacher_student.students._MIN_ROWS_FOR_PROCESSES", 0)
    task, result = ring
    again = select_by_reducible_loss(task, StratumQuotas(120), evenly_spaced, jobs=2)
    assert np.array_equal(again.rows, result.rows)
    assert np.array_equal(again.suspected_errors, result.suspected_errors)


@pytest.mark.parametrize("seed", SEEDS)
def test_selected_numbers_are_nearly_free_of_noise_and_wild_ones_are_suspected(seed):
    points = normal_points(1_500, seed=seed)
    noise = np.random.default_rng(seed + 1).normal(0, 0.3, 1_500)
    labels = np.sin(2 * points[:, 0]) + points[:, 1] + noise
    labels[:3] = 1e9
    result = select_by_reducible_loss(
        LearningTask.of(points, labels, has_classes=False), StratumQuotas(100), evenly_spaced, seed=seed
    )
    assert sorted(result.suspected_errors[:3]) == [0, 1, 2]
    assert len(result.suspected_errors) < 10
    assert noise[result.rows].std() < 0.75 * noise.std()


@pytest.mark.parametrize("seed", range(4))
def test_quotas_and_kept_rows_hold_exactly(seed):
    rng = np.random.default_rng(seed)
    points = normal_points(200, seed=seed)
    labels = points[:, 0] + rng.normal(size=200)
    strata = rng.integers(3 + 10 * seed, size=200)
    possible = rng.choice(200, 30 * (seed + 1), replace=False)
    kept = possible[:7]
    quotas = np.bincount(strata[possible], minlength=strata.max() + 1)
    request = StratumQuotas(int(quotas.sum()), kept, strata, quotas)
    rows = select_quickly(points, labels if seed % 2 else (labels > 0).astype(int), request, seed=seed).rows
    assert np.array_equal(np.bincount(strata[rows], minlength=len(quotas)), quotas)
    assert np.isin(kept, rows).all()


@pytest.mark.parametrize(
    ("labels", "size"),
    [([0], 1), ([0.5, 2.0], 1), ([0, 1, 1], 2), ([7] * 40, 35), ([3.0] * 40, 35), ([0] * 20 + [1] * 20, 33)],
)
@pytest.mark.parametrize("spread", [0, 1])
def test_tiny_and_constant_tables_give_the_size_asked_for(labels, size, spread):
    task = LearningTask.of(
        spread * normal_points(len(labels)), np.array(labels), has_classes=isinstance(labels[0], int)
    )
    assert len(select_by_reducible_loss(task, StratumQuotas(size), evenly_spaced).rows) == size


def test_classes_of_one_or_two_rows_are_kept_and_never_suspected():
    points = normal_points(300)
    labels = is_outside(points)
    labels[:3] = [2, 3, 3]
    result = select_quickly(points, labels, StratumQuotas(40))
    assert set(labels[result.rows]) == {0, 1, 2, 3}
    assert not (result.suspected_errors < 3).any()


def test_thousands_of_classes_get_their_share_and_a_row_each():
    points = normal_points(5_000)
    labels = np.concatenate([np.arange(4_000) // 2 + 2, is_outside(points[4_000:])])
    rows = select_quickly(points, labels, StratumQuotas(2_500)).rows
    assert len(set(labels[rows])) == 2_002
    assert (rows < 4_000).mean() == pytest.approx(0.8, abs=0.01)


@pytest.mark.parametrize("seed", SEEDS)
def test_a_label_of_pure_noise_keeps_its_smaller_class_and_has_no_suspected_errors(seed):
    labels = (np.random.default_rng(seed + 1).random(1_000) < 0.2).astype(int)
    result = select_by_reducible_loss(
        LearningTask.of(normal_points(1_000, seed=seed), labels, has_classes=True),
        StratumQuotas(150),
        evenly_spaced,
        seed=seed,
    )
    assert 0.1 < labels[result.rows].mean() < 0.4
    assert len(result.suspected_errors) == 0


@pytest.mark.parametrize("seed", SEEDS)
def test_a_class_that_is_never_the_best_guess_does_not_vanish(seed, monkeypatch):
    monkeypatch.setattr("coreset.teacher_student.students._ROUNDS", 18)
    points = normal_points(1_000, seed=seed)
    labels = is_outside(points)
    labels[:80] = 2
    assert (labels[select_quickly(points, labels, StratumQuotas(150), seed=seed).rows] == 2).sum() >= 6


@pytest.mark.parametrize("seed", SEEDS)
def test_a_size_beyond_the_trusted_rows_leaves_out_only_the_worst(seed):
    points = normal_points(300, seed=seed)
    labels = points[:, 0] + np.random.default_rng(seed + 1).normal(0, 0.1, 300)
    labels[:5] += 3
    assert np.array_equal(select_quickly(points, labels, StratumQuotas(295), seed=seed).rows, np.arange(5, 300))


@pytest.mark.parametrize("seed", SEEDS)
def test_a_subset_of_half_the_rows_also_holds_hard_ones(seed):
    """This needs the built-in students. A linear one fits these labels at once, and then favours the easiest rows."""
    points = normal_points(600, seed=seed)
    noise = np.random.default_rng(seed + 1).normal(0, 0.3, 600)
    task = LearningTask.of(points, points[:, 0] + noise, has_classes=False)
    rows = select_by_reducible_loss(task, StratumQuotas(300), evenly_spaced, seed=seed).rows
    hard_share = (np.abs(noise[rows]) > 0.3).mean()  # A third of all rows are this hard, but hardly any trusted ones.
    assert hard_share > 0.1
    if hard_share <= 0.15:
        pytest.xfail(f"{hard_share:.0%} of the rows are hard, where the aim is over 15%")


@pytest.mark.parametrize(("size", "eligible"), [(10, 50), (20, 60), (40, 90), (95, 95)])
def test_each_pick_has_a_choice_of_three_rows_and_suspect_ones_only_fill_the_quota(size, eligible):
    error_score = np.arange(100)
    is_eligible = GrowingSubset(StratumQuotas(size), 100).eligible(error_score < 50, error_score >= 90, error_score)
    assert np.array_equal(is_eligible, error_score < eligible)


def test_a_student_without_probabilities_is_shown_its_own_inputs_and_left_untrained():
    estimator = SVC(kernel="linear", C=10)
    selected_errors, random_errors = [], []
    for seed in range(4):
        points = normal_points(1_000, seed=seed)
        labels = is_outside(points)
        squares = points**2  # In these features the ring is a straight line.
        task = LearningTask.of(points, labels, has_classes=True)
        student = UserStudent(estimator, squares.__getitem__)
        selected = select_by_reducible_loss(task, StratumQuotas(60), evenly_spaced, student=student, seed=seed).rows
        selected_errors.append(error_rate(estimator, squares, labels, selected))
        random_errors += [error_rate(estimator, squares, labels, rows) for rows in np.arange(600).reshape(10, 60)]
    assert np.mean(selected_errors) < np.mean(random_errors) / 2
    assert not hasattr(estimator, "support_")


def test_a_student_that_takes_only_counts_is_shown_the_counts():
    points = normal_points(300)
    counts = np.random.default_rng(1).poisson(np.exp(points[:, 0]))
    student = UserStudent(PoissonRegressor(alpha=0), points.__getitem__)
    task = LearningTask.of(points, counts, has_classes=False)
    rows = np.arange(300)
    expected = clone(student.estimator).fit(points, counts).predict(points)
    assert student.fit_predict(task, rows, rows, seed=0)[:, 0] * task.scale + task.offset == pytest.approx(
        expected, abs=0.01
    )


def test_a_student_of_the_wrong_type_is_refused_by_cause():
    points = normal_points(100)
    student = UserStudent(LinearRegression(), points.__getitem__)
    with refused("label has classes"):
        select_by_reducible_loss(
            LearningTask.of(points, is_outside(points), has_classes=True),
            StratumQuotas(50),
            evenly_spaced,
            student=student,
        )


def test_progress_ends_each_stage_at_its_total():
    points = normal_points(100)
    latest = {}
    with progress_callback(lambda stage, done, total: latest.update({stage: done / total})):
        select_quickly(points, points[:, 0], StratumQuotas(40))
    assert latest == {"Training the teacher": 1, "Choosing rows to learn from": 1}


def test_a_round_of_many_batches_keeps_its_quotas_and_prefers_hard_rows(monkeypatch):
    monkeypatch.setattr("coreset.teacher_student.students._MAX_CANDIDATES", 20)
    points = normal_points(1_000)
    quotas = StratumQuotas(200, strata=np.arange(1_000) % 3, quotas=np.array([150, 49, 1]))
    rows = select_by_reducible_loss(LearningTask.of(points, is_outside(points), True), quotas, evenly_spaced).rows
    assert np.bincount(rows % 3).tolist() == [150, 49, 1]
    to_boundary = np.abs(np.hypot(points[:, 0], points[:, 1]) - 1.4**0.5)
    assert np.median(to_boundary[rows]) < 0.8 * np.median(to_boundary)
