"""Train quick models on a subset of the training rows, and score them on the test rows."""

from collections.abc import Callable
from dataclasses import dataclass
from time import perf_counter
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from sklearn import ensemble, metrics
from sklearn.base import BaseEstimator, clone
from sklearn.dummy import DummyClassifier
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.neighbors import KNeighborsClassifier, KNeighborsRegressor
from threadpoolctl import threadpool_limits

from coreset.arrays import Float64Array, IntArray

ACCURACY = "accuracy"
BALANCED_ACCURACY = "balanced accuracy"
AVERAGE_PRECISION = "average precision"
R2 = "R²"
_PREDICTION_METRICS = {ACCURACY: metrics.accuracy_score, BALANCED_ACCURACY: metrics.balanced_accuracy_score}
_MIN_PROBABILITY = 1e-4  # Log loss clips here, since forests and nearest neighbours give probabilities of exactly 0.
_IMBALANCE = 0.4  # A label is imbalanced if its rarest class is smaller than this times the mean size of a class.
_FOREST_TREES = 50
_BOOSTING_ROUNDS = 60
_MAX_BOOSTED_TREES = 360
_MAX_BOOSTED_CLASSES = 30


def choose_metric(labels: NDArray[Any], has_classes: bool) -> str:
    """Choose the score. Accuracy suits only balanced classes, or always guessing the commonest would score well."""
    if not has_classes:
        return R2
    counts = np.unique(labels, return_counts=True)[1]
    if counts.min() >= _IMBALANCE * counts.mean():
        return ACCURACY
    return AVERAGE_PRECISION if len(counts) == 2 else BALANCED_ACCURACY


def quick_models(has_classes: bool) -> dict[str, BaseEstimator]:
    """Return a linear model, extra trees and nearest neighbours, by name."""
    if has_classes:
        trees = ensemble.ExtraTreesClassifier(_FOREST_TREES, random_state=0)
        return {"linear": LogisticRegression(max_iter=200), "extra trees": trees, "3-NN": KNeighborsClassifier(3)}
    trees = ensemble.ExtraTreesRegressor(_FOREST_TREES, max_features="sqrt", random_state=0)
    return {"linear": Ridge(), "extra trees": trees, "3-NN": KNeighborsRegressor(3)}


def quick_boosting(labels: NDArray[Any], has_classes: bool) -> dict[str, BaseEstimator]:
    """Return gradient boosting by name, or nothing if there are too many classes.

    Each round grows a tree for every class, so many classes get fewer rounds at a higher learning rate.
    """
    class_count = len(np.unique(labels)) if has_classes else 0
    if class_count > _MAX_BOOSTED_CLASSES:
        return {}
    rounds = min(_BOOSTING_ROUNDS, _MAX_BOOSTED_TREES // max(1, class_count))
    boosting = ensemble.HistGradientBoostingClassifier if has_classes else ensemble.HistGradientBoostingRegressor
    settings = {"min_samples_leaf": 10, "l2_regularization": 1, "early_stopping": False, "random_state": 0}
    return {"boosting": boosting(max_iter=rounds, learning_rate=min(0.3, 6 / rounds), **settings)}


class SubsetScores(NamedTuple):
    """How the models did after training on one subset. Each array has a value for each model."""

    scores: Float64Array  # By the main metric.
    seconds: float  # The time to train them all.
    metrics: dict[str, Float64Array]  # By the other metrics.


@dataclass(frozen=True)
class Evaluator:
    """Some estimators, and the test rows to score them on."""

    models: dict[str, BaseEstimator]
    inputs: Callable[[IntArray], object]  # Gives the rows at some positions, as the models take them.
    labels: NDArray[Any]  # Numbers, or classes numbered from 0.
    test: IntArray
    metric: str

    def fit_and_score(self, train: IntArray) -> SubsetScores:
        """Train each model on these rows, and score it on the test rows."""
        with threadpool_limits(1, "openmp"):  # Each thread has its own limit, and our threads already fill the cores.
            rows, labels, test_rows = self.inputs(train), self.labels[train], self.inputs(self.test)
            has_one_class = self.metric != R2 and len(np.unique(labels)) < 2
            models = [DummyClassifier() if has_one_class else clone(model) for model in self.models.values()]
            start = perf_counter()
            fitted = [model.fit(rows, labels) for model in models]
            seconds = perf_counter() - start
            measure = self._measure_regressor if self.metric == R2 else self._measure_classifier
            measured = [measure(model, test_rows) for model in fitted]
        by_name = {name: np.array([values[name] for values in measured]) for name in measured[0]}
        return SubsetScores(by_name.pop("score"), seconds, by_name)

    def _measure_regressor(self, model: BaseEstimator, test_rows: object) -> dict[str, float]:
        """Return the metrics. The bias is the mean error, in standard deviations of the label."""
        labels, predictions = self.labels[self.test], np.ravel(model.predict(test_rows))
        return {
            "score": metrics.r2_score(labels, predictions),
            "rmse": metrics.root_mean_squared_error(labels, predictions),
            "bias": (predictions - labels).mean() / self.labels.std(),
        }

    def _measure_classifier(self, model: BaseEstimator, test_rows: object) -> dict[str, float]:
        """Return the metrics, with NaN for any that is not defined.

        The bias is the relative error in the predicted rate of the rarest class. For more than two classes, the AUC is
        the mean over the classes of one against the rest.
        """
        labels, class_count = self.labels[self.test], int(self.labels.max()) + 1
        class_scores = _class_scores(model, test_rows, class_count)
        present, counts = np.unique(labels, return_counts=True)
        rarest = present[counts.argmin()]
        if self.metric == AVERAGE_PRECISION:
            positive = np.bincount(self.labels).argmin()
            score = metrics.average_precision_score(labels == positive, class_scores[:, positive])
        else:
            score = _PREDICTION_METRICS[self.metric](labels, model.predict(test_rows))
        if hasattr(model, "predict_proba"):
            log_loss = -np.log(np.maximum(class_scores[np.arange(len(labels)), labels], _MIN_PROBABILITY)).mean()
            predicted_count = class_scores[:, rarest].sum()
        else:
            log_loss = np.nan
            predicted_count = (model.predict(test_rows) == rarest).sum()
        areas = [metrics.roc_auc_score(labels == code, class_scores[:, code]) for code in present if len(present) > 1]
        auc = float(np.mean(areas)) if areas else np.nan
        return {"score": score, "log_loss": log_loss, "auc": auc, "bias": predicted_count / counts.min() - 1}


def _class_scores(model: BaseEstimator, rows: object, class_count: int) -> Float64Array:
    """Return the best ranking of the rows for each class that the model offers: (rows, classes)."""
    if hasattr(model, "predict_proba"):
        values = np.asarray(model.predict_proba(rows))
    elif hasattr(model, "decision_function") and class_count == 2:
        values = np.outer(model.decision_function(rows), [-1, 1])
    else:
        return (np.asarray(model.predict(rows)).reshape(-1, 1) == np.arange(class_count)).astype(float)
    scores = np.zeros((len(values), class_count))
    scores[:, model.classes_] = values
    return scores
