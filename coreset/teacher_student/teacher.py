"""The teacher: a blend of models that predicts every row out of fold, and so tells which labels can be trusted."""

from dataclasses import dataclass
from functools import partial
from itertools import product

import numpy as np
from scipy.optimize import nnls
from sklearn.ensemble import HistGradientBoostingRegressor

from coreset.arrays import BoolArray, Float32Array
from coreset.runtime.progress import report_progress
from coreset.runtime.workers import Workers
from coreset.teacher_student.models import LearningTask, teacher_models

_FOLD_COUNT = 3  # The folds of the cross-validation.
_MAX_BLEND_ROWS = 10_000  # The weights of the blend are fitted on at most this many rows.
_TRUSTED_SHARE = 0.55  # For regression, we trust this share of the labels: those with the least relative error.
_SUSPECT_ERROR = 6  # An error this many times that of similar rows is suspect. That is 4.8 deviations of normal noise.
_ERROR_FLOOR = 0.005  # Added to every error, in standard deviations of the label, so that tiny ones do not matter.
_MAX_ERROR_FEATURES = 100  # The size of a row's error is predicted from at most this many columns.


@dataclass(frozen=True)
class LabelAssessment:
    """The teacher's assessment of every label. A label may be neither trusted nor suspect."""

    predictions: Float32Array  # The out-of-fold predictions: (rows, outputs).
    error_score: Float32Array  # How far the label is from its prediction, relative to similar rows.
    is_trusted: BoolArray  # The labels that are clean enough to learn from.
    is_suspect: BoolArray  # The labels that are probably wrong.


def assess_labels(task: LearningTask, rng: np.random.Generator, workers: Workers) -> LabelAssessment:
    """Train the teacher, and compare each label with its prediction."""
    predictions = _blend(task, _predict_out_of_fold(task, rng, workers), rng)
    return _assess_classes(task, predictions) if task.has_classes else _assess_numbers(task, predictions)


def _predict_out_of_fold(task: LearningTask, rng: np.random.Generator, workers: Workers) -> Float32Array:
    """Return each model's cross-validated predictions: (models, rows, outputs). The folds are stratified."""
    order = np.lexsort((rng.random(len(task.targets)), task.targets))
    folds = [order[start::_FOLD_COUNT] for start in range(min(_FOLD_COUNT, len(order)))]
    models = teacher_models(task)
    seed = int(rng.integers(2**31))
    fits = [
        partial(model.fit_predict, task, np.setdiff1d(order, fold), fold, seed, workers)
        for model, fold in product(models, folds)
    ]
    report_progress("Training the teacher", 0, len(fits))
    results = workers.run(fits, lambda done: report_progress("Training the teacher", done, len(fits)))
    predictions = np.empty((len(models), len(order), task.output_count), np.float32)
    for (index, fold), fold_predictions in zip(product(range(len(models)), folds), results, strict=True):
        predictions[index, fold] = fold_predictions
    return predictions


def _blend(task: LearningTask, predictions: Float32Array, rng: np.random.Generator) -> Float32Array:
    """Return the mix of the models' predictions that has the least squared error (stacking: Breiman, 1996).

    Any weight that is left over goes to the mean target, so an unpredictable label gets an uncertain prediction.
    """
    truth = task.as_predictions(task.targets)
    mean = truth.mean(axis=0)
    rows = rng.permutation(len(truth))[:_MAX_BLEND_ROWS]
    centred = (predictions[:, rows] - mean).reshape(len(predictions), -1)
    weights = nnls(centred.T, (truth[rows] - mean).ravel())[0].astype(np.float32)
    weights /= max(1, weights.sum())
    return np.tensordot(weights, predictions, axes=1) + (1 - weights.sum()) * mean


def _assess_classes(task: LearningTask, predictions: Float32Array) -> LabelAssessment:
    """Compare the probability of each row's own class with the median in that class.

    The likelier half of a class is always trusted, so a class that is never predicted still gets rows.
    """
    confidence = predictions[np.arange(len(predictions)), task.targets]
    class_medians = np.array([np.median(confidence[task.targets == target]) for target in range(task.output_count)])
    median = class_medians[task.targets]
    is_trusted = (predictions.argmax(axis=1) == task.targets) | (confidence >= median) | task.is_rare
    error_score = 1 - confidence / np.maximum(median, 1e-9)
    return LabelAssessment(predictions, error_score, is_trusted, is_suspect=~is_trusted & (error_score > 0.5))


def _assess_numbers(task: LearningTask, predictions: Float32Array) -> LabelAssessment:
    """Compare each row's error with that of similar rows, so that noisy regions are not left out entirely."""
    errors = task.loss(predictions, np.arange(len(predictions))) + _ERROR_FLOOR
    features = np.column_stack([predictions, task.points[:, :_MAX_ERROR_FEATURES]])
    error_model = HistGradientBoostingRegressor(
        loss="poisson", max_iter=40, learning_rate=0.2, min_samples_leaf=50, early_stopping=False, random_state=0
    )
    error_model.fit(features, np.minimum(errors, np.quantile(errors, 0.95)))  # Outliers must not raise the norm.
    error_score = errors / error_model.predict(features)
    is_trusted = error_score <= np.quantile(error_score, _TRUSTED_SHARE)
    return LabelAssessment(predictions, error_score, is_trusted, is_suspect=error_score > _SUSPECT_ERROR)
