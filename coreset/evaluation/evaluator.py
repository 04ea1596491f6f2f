"""Train quick models on a subset of the training rows, and score them on the test rows."""

from collections.abc import Callable
from dataclasses import dataclass
from time import perf_counter
from typing import Any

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
_PREDICTION_METRICS = {
    ACCURACY: metrics.accuracy_score,
    BALANCED_ACCURACY: metrics.balanced_accuracy_score,
    R2: metrics.r2_score,
}
_IMBALANCE = 0.4  # A label is imbalanced if its rarest class is smaller than this times the mean size of a class.
_BOOSTING_ROUNDS = 60
_MAX_BOOSTED_TREES = 360
_MAX_BOOSTED_CLASSES = 30


def choose_metric(labels: NDArray[Any], has_classes: bool) -> str:
    """Accuracy is used only for balanced classes, since otherwise always guessing the commonest would score well."""
    if not has_classes:
        return R2
    counts = np.unique(labels, return_counts=True)[1]
    if counts.min() >= _IMBALANCE * counts.mean():
        return ACCURACY
    return AVERAGE_PRECISION if len(counts) == 2 else BALANCED_ACCURACY


def quick_models(has_classes: bool) -> dict[str, BaseEstimator]:
    """Return a linear model, extra trees and nearest neighbours, by name."""
    if has_classes:
        trees = ensemble.ExtraTreesClassifier(50, random_state=0)
        return {"linear": LogisticRegression(max_iter=200), "extra trees": trees, "3-NN": KNeighborsClassifier(3)}
    trees = ensemble.ExtraTreesRegressor(50, max_features="sqrt", random_state=0)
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


@dataclass(frozen=True)
class Evaluator:
    """Some estimators, and the test rows to score them on."""

    models: dict[str, BaseEstimator]
    inputs: Callable[[IntArray], object]  # Gives the rows at some positions, as the models take them.
    labels: NDArray[Any]  # Numbers, or classes numbered from 0.
    test: IntArray
    metric: str

    def fit_and_score(self, train: IntArray) -> tuple[Float64Array, float]:
        """Return each model's score on the test rows, and the seconds that training them all took."""
        with threadpool_limits(1, "openmp"):  # Each thread has its own limit, and our threads already fill the cores.
            rows, labels, test_rows = self.inputs(train), self.labels[train], self.inputs(self.test)
            has_one_class = self.metric != R2 and len(np.unique(labels)) < 2
            models = [DummyClassifier() if has_one_class else clone(model) for model in self.models.values()]
            start = perf_counter()
            fitted = [model.fit(rows, labels) for model in models]
            seconds = perf_counter() - start
            return np.array([self._score(model, test_rows) for model in fitted]), seconds

    def _score(self, model: BaseEstimator, test_rows: object) -> float:
        labels = self.labels[self.test]
        if self.metric != AVERAGE_PRECISION:
            return float(_PREDICTION_METRICS[self.metric](labels, model.predict(test_rows)))
        rare_class = int(np.argmin(np.bincount(self.labels)))
        return float(metrics.average_precision_score(labels == rare_class, _class_scores(model, test_rows, rare_class)))


def _class_scores(model: BaseEstimator, rows: object, positive_class: int) -> NDArray[Any]:
    """Return the best ranking of the rows for one of two classes that the model offers."""
    if hasattr(model, "predict_proba"):
        return np.asarray(model.predict_proba(rows) @ (model.classes_ == positive_class))
    if hasattr(model, "decision_function"):
        return np.asarray(model.decision_function(rows) * (1 if positive_class else -1))
    return np.asarray(model.predict(rows) == positive_class)
