"""Quick models, trained on some rows and scored on others."""

from collections.abc import Callable
from dataclasses import dataclass
from time import perf_counter
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn import ensemble, metrics
from sklearn.base import clone
from sklearn.dummy import DummyClassifier
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.neighbors import KNeighborsClassifier, KNeighborsRegressor
from threadpoolctl import threadpool_limits

from coreset.arrays import Float64Array, IntArray

ACCURACY, BALANCED_ACCURACY, AVERAGE_PRECISION, R2 = "accuracy", "balanced accuracy", "average precision", "R²"
_SKEWED = 0.4  # the rarest class has less than this part of an equal share
_ROUNDS, _MOST_TREES, _MOST_BOOSTED_CLASSES = 60, 360, 30


def metric_for(truth: NDArray[Any], has_classes: bool) -> str:
    """With a skewed label, always guessing the commonest class would be accurate."""
    if not has_classes:
        return R2
    counts = np.unique(truth, return_counts=True)[1]
    if counts.min() >= _SKEWED * counts.mean():
        return ACCURACY
    return AVERAGE_PRECISION if len(counts) == 2 else BALANCED_ACCURACY


def quick_models(has_classes: bool) -> dict[str, Any]:
    if has_classes:
        trees = ensemble.ExtraTreesClassifier(50, random_state=0)
        return {"linear": LogisticRegression(max_iter=200), "extra trees": trees, "3-NN": KNeighborsClassifier(3)}
    trees = ensemble.ExtraTreesRegressor(50, max_features="sqrt", random_state=0)
    return {"linear": Ridge(), "extra trees": trees, "3-NN": KNeighborsRegressor(3)}


def quick_boosting(truth: NDArray[Any], has_classes: bool) -> dict[str, Any]:
    """Each round grows a tree for every class, so many classes get fewer and bolder rounds, and too many get none."""
    class_count = len(np.unique(truth)) if has_classes else 0
    if class_count > _MOST_BOOSTED_CLASSES:
        return {}
    rounds = min(_ROUNDS, _MOST_TREES // max(1, class_count))
    kind = ensemble.HistGradientBoostingClassifier if has_classes else ensemble.HistGradientBoostingRegressor
    settings = {"min_samples_leaf": 10, "l2_regularization": 1, "early_stopping": False, "random_state": 0}
    return {"boosting": kind(max_iter=rounds, learning_rate=min(0.3, 6 / rounds), **settings)}


@dataclass(frozen=True)
class Exam:
    """`inputs` gives the rows at some positions, as the models take them. Classes are numbered from 0."""

    models: dict[str, Any]
    inputs: Callable[[IntArray], Any]
    truth: NDArray[Any]
    test: IntArray
    metric: str

    def sit(self, train: IntArray) -> tuple[Float64Array, float]:
        """Each model's score on the test rows, and the seconds that training them all took."""
        with threadpool_limits(1, "openmp"):  # each thread has a limit of its own, and ours fill the cores
            return self._train_and_score(train)

    def _train_and_score(self, train: IntArray) -> tuple[Float64Array, float]:
        rows, truth, tested = self.inputs(train), self.truth[train], self.inputs(self.test)
        is_hopeless = self.metric != R2 and len(np.unique(truth)) < 2
        start = perf_counter()
        trained = [
            (DummyClassifier() if is_hopeless else clone(model)).fit(rows, truth) for model in self.models.values()
        ]
        seconds = perf_counter() - start
        return np.array([self._score(model, tested) for model in trained]), seconds

    def _score(self, model: Any, rows: Any) -> float:
        truth = self.truth[self.test]
        if self.metric == AVERAGE_PRECISION:
            rare = int(np.argmin(np.bincount(self.truth)))
            return float(metrics.average_precision_score(truth == rare, _confidence(model, rows, rare)))
        score = {
            ACCURACY: metrics.accuracy_score,
            BALANCED_ACCURACY: metrics.balanced_accuracy_score,
            R2: metrics.r2_score,
        }
        return float(score[self.metric](truth, model.predict(rows)))


def _confidence(model: Any, rows: Any, wanted: int) -> NDArray[Any]:
    if hasattr(model, "predict_proba"):
        return np.asarray(model.predict_proba(rows) @ (model.classes_ == wanted))
    if hasattr(model, "decision_function"):
        return np.asarray(model.decision_function(rows) * (1 if wanted else -1))
    return np.asarray(model.predict(rows) == wanted)


def rows_worth(score: float, sizes: IntArray, scores: Float64Array) -> float:
    """The size at which random rows reach this score, read off their curve. It stops at the curve's ends."""
    rising = (np.maximum.accumulate(scores) + np.minimum.accumulate(scores[::-1])[::-1]) / 2
    return float(np.exp(np.interp(score, rising, np.log(sizes))))
