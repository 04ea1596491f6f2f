"""A teacher that predicts each row without having seen it, and its verdict on each label."""

from dataclasses import dataclass
from itertools import product

import numpy as np
from scipy.optimize import nnls
from sklearn.ensemble import HistGradientBoostingRegressor
from threadpoolctl import threadpool_limits

from coreset.arrays import BoolArray, Float32Array, IntArray
from coreset.runtime.compute import thread_map
from coreset.runtime.progress import report_progress
from coreset.teacher_student.models import Learner, LearningTask, teachers

_FOLDS = 3
_BLEND_ROWS = 10_000
_CONFIRMED_SHARE = 0.55  # of numbers
_DOUBTFUL_ERROR = 6  # times the mean error of like rows: 4.8 standard deviations of normal noise
_NO_ERROR = 0.005  # in standard deviations of the label
_CLUE_COLUMNS = 100


@dataclass(frozen=True)
class Verdict:
    predictions: Float32Array
    doubt: Float32Array  # for each row, how far its label is from the prediction
    is_confirmed: BoolArray  # clean enough to learn from
    is_doubtful: BoolArray  # so far from confirmed that the label is likely wrong


def judge(task: LearningTask, random: np.random.Generator, jobs: int) -> Verdict:
    predictions = _blend(task, _predict_unseen(task, random, jobs), random)
    return _judge_classes(task, predictions) if task.has_classes else _judge_numbers(task, predictions)


def _predict_unseen(task: LearningTask, random: np.random.Generator, jobs: int) -> Float32Array:
    """(teachers, rows, outputs). The folds are dealt in the order of the answers, so each has its share of a class."""
    order = np.lexsort((random.random(len(task.answers)), task.answers))
    folds = [order[start::_FOLDS] for start in range(min(_FOLDS, len(order)))]
    learners = teachers(task)
    seed = int(random.integers(2**31))

    def predict(lesson: tuple[Learner, IntArray]) -> Float32Array:
        learner, fold = lesson
        with threadpool_limits(1, "openmp"):  # each thread has a limit of its own
            return learner.predict(task, np.setdiff1d(order, fold), fold, seed)

    predictions = np.empty((len(learners), len(order), task.outputs), np.float32)
    for done, found in enumerate(thread_map(predict, product(learners, folds), jobs)):
        predictions[done // len(folds), folds[done % len(folds)]] = found
        report_progress("Training the teacher", done + 1, len(learners) * len(folds))
    return predictions


def _blend(task: LearningTask, predictions: Float32Array, random: np.random.Generator) -> Float32Array:
    """The mix of the teachers that has the least squared error (stacking: Breiman, 1996).

    Weight that no teacher earns goes to the mean answer, so the blend admits when a label cannot be predicted.
    """
    truth = task.as_predictions(task.answers)
    mean = truth.mean(axis=0)
    rows = random.permutation(len(truth))[:_BLEND_ROWS]
    departures = (predictions[:, rows] - mean).reshape(len(predictions), -1)
    weights = nnls(departures.T, (truth[rows] - mean).ravel())[0].astype(np.float32)
    weights /= max(1, weights.sum())
    return np.tensordot(weights, predictions, axes=1) + (1 - weights.sum()) * mean


def _judge_classes(task: LearningTask, predictions: Float32Array) -> Verdict:
    """The likelier half of a class is always confirmed, so a class that is never the best guess does not vanish."""
    belief = predictions[np.arange(len(predictions)), task.answers]
    usual = np.array([np.median(belief[task.answers == answer]) for answer in range(task.outputs)])[task.answers]
    is_confirmed = (predictions.argmax(axis=1) == task.answers) | (belief >= usual) | task.is_rare
    doubt = 1 - belief / np.maximum(usual, 1e-9)
    return Verdict(predictions, doubt, is_confirmed, ~is_confirmed & (doubt > 0.5))


def _judge_numbers(task: LearningTask, predictions: Float32Array) -> Verdict:
    """An error is compared with those of like rows, or the noisy parts of the data would be left out whole."""
    errors = task.loss(predictions, np.arange(len(predictions))) + _NO_ERROR
    clues = np.column_stack([predictions, task.points[:, :_CLUE_COLUMNS]])
    model = HistGradientBoostingRegressor(
        loss="poisson", max_iter=40, learning_rate=0.2, min_samples_leaf=50, early_stopping=False, random_state=0
    )
    model.fit(clues, np.minimum(errors, np.quantile(errors, 0.95)))  # a wild label must not excuse itself
    doubt = errors / model.predict(clues)
    return Verdict(predictions, doubt, doubt <= np.quantile(doubt, _CONFIRMED_SHARE), doubt > _DOUBTFUL_ERROR)
