"""The models that serve as teachers and students, behind one call."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn import ensemble, linear_model, neighbors, neural_network, svm
from sklearn.base import clone, is_classifier
from sklearn.kernel_approximation import Nystroem
from sklearn.pipeline import make_pipeline

from coreset.arrays import BoolArray, Float32Array, IntArray
from coreset.errors import CoresetError

_NEIGHBOURS = 3


@dataclass(frozen=True)
class Learner:
    """A scikit-learn estimator, of which only clones are trained. `inputs` gives it the rows at some positions."""

    estimator: Any
    inputs: Callable[[IntArray], Any]
    most_rows: int | None = None  # to train on, which bounds its time
    is_boosting: bool = False  # a new row moves its predictions in another way
    needs_order: bool = False  # whether `inputs` takes only sorted positions

    def predict(self, task: LearningTask, known: IntArray, asked: IntArray, seed: int) -> Float32Array:
        """Train on the known rows and predict the asked ones."""
        known = np.random.default_rng(seed).permutation(known)[: self.most_rows]
        if self.needs_order:
            known.sort()
        answers = task.answers[known]
        if len(np.unique(answers)) < 2 or len(known) < _NEIGHBOURS:  # nothing to learn, and most estimators refuse it
            return task.as_predictions(np.resize(answers, len(asked)))
        return self._train_and_predict(_seeded(self.estimator, seed), task, known, asked)

    def _train_and_predict(self, model: Any, task: LearningTask, known: IntArray, asked: IntArray) -> Float32Array:
        model.fit(self.inputs(known), task.answers[known])
        if not (task.has_classes and hasattr(model, "predict_proba")):
            return task.as_predictions(np.asarray(model.predict(self.inputs(asked))))
        probabilities = np.zeros((len(asked), task.outputs), np.float32)
        probabilities[:, model.classes_] = model.predict_proba(self.inputs(asked))
        return probabilities


class UserStudent(Learner):
    """The user's own. It is shown a number as given, since its loss or settings may depend on the sign and the unit."""

    def check_kind(self, task: LearningTask) -> None:
        if is_classifier(self.estimator) != task.has_classes:
            label = "has classes" if task.has_classes else "is a number"
            kind = "classifier" if task.has_classes else "regressor"
            name = type(self.estimator).__name__
            raise CoresetError(f"The label {label}, so the student must be a {kind}, and {name} is not one.")

    def _train_and_predict(self, model: Any, task: LearningTask, known: IntArray, asked: IntArray) -> Float32Array:
        if task.has_classes:
            return super()._train_and_predict(model, task, known, asked)
        numbers = model.fit(self.inputs(known), task.labels[known]).predict(self.inputs(asked))
        return task.as_predictions((np.asarray(numbers) - task.origin) / task.unit)


def teachers(task: LearningTask) -> list[Learner]:
    """Trees suit most tables, a network suits pixels, and a linear model suits embeddings."""
    inputs = task.points.__getitem__
    trees = Learner(_forest(task), inputs, most_rows=10_000)
    if _suits_boosting(task):
        trees = Learner(_boosting(task, 100 if task.has_classes else 200), inputs, most_rows=40_000)
    return [
        trees,
        Learner(_network(task, width=128, epochs=25), inputs, most_rows=12_000),
        Learner(_linear(task), inputs, most_rows=20_000),
    ]


def students(task: LearningTask) -> list[Learner]:
    """Several kinds take turns, so that the rows also suit models that took no part."""
    inputs = task.points.__getitem__
    kernel = Learner(_kernel(task), inputs)
    network = Learner(_network(task, width=64, epochs=50), inputs)
    forest = Learner(_forest(task), inputs)
    if not _suits_boosting(task):
        return [kernel, forest, Learner(_linear(task), inputs), network]
    boosting = Learner(_boosting(task, 35), inputs, is_boosting=True)
    return [boosting, kernel, boosting, network, boosting, forest, Learner(_neighbours(task), inputs)]


def _seeded(estimator: Any, seed: int) -> Any:
    unset = [name for name, value in estimator.get_params().items() if name.endswith("random_state") and value is None]
    return clone(estimator).set_params(**dict.fromkeys(unset, seed))


def _suits_boosting(task: LearningTask) -> bool:
    """Boosting grows a tree for each class, and each split reads every column."""
    return task.outputs <= 4 and task.points.shape[1] <= 200


def _boosting(task: LearningTask, trees: int) -> Any:
    kind = ensemble.HistGradientBoostingClassifier if task.has_classes else ensemble.HistGradientBoostingRegressor
    return kind(max_iter=trees, min_samples_leaf=10, l2_regularization=1, early_stopping=False)


def _forest(task: LearningTask) -> Any:
    if task.has_classes:
        return ensemble.ExtraTreesClassifier(25, max_leaf_nodes=2_000)
    return ensemble.RandomForestRegressor(15, max_features=min(0.4, 20 / task.points.shape[1]))


def _neighbours(task: LearningTask) -> Any:
    kind = neighbors.KNeighborsClassifier if task.has_classes else neighbors.KNeighborsRegressor
    return kind(_NEIGHBOURS)


def _network(task: LearningTask, width: int, epochs: int) -> Any:
    kind = neural_network.MLPClassifier if task.has_classes else neural_network.MLPRegressor
    return kind(hidden_layer_sizes=(width,), alpha=0.03, learning_rate_init=0.01, max_iter=epochs)


def _linear(task: LearningTask) -> Any:
    return linear_model.LogisticRegression(C=10, max_iter=60) if task.has_classes else linear_model.Ridge()


def _kernel(task: LearningTask) -> Any:
    """Near to a support vector machine, in time that grows only as fast as the rows."""
    features = Nystroem(gamma=1 / (float(task.points.var(axis=0).sum()) or 1), n_components=300)
    if task.has_classes:
        return make_pipeline(features, linear_model.LogisticRegression(C=30, max_iter=60))
    return make_pipeline(features, svm.LinearSVR(C=3, epsilon=0.1, max_iter=200))


"""What is to be learnt, in the form that the teacher and the students share."""


MAX_CLASSES = 200  # a prediction has a column for each
_FEWEST_IN_CLASS = 5


@dataclass(frozen=True)
class LearningTask:
    """A prediction is a matrix of (rows, outputs): each class's probability, or one column for a number."""

    points: Float32Array  # (rows, columns), without the label
    labels: NDArray[Any]  # as given
    has_classes: bool
    answers: NDArray[Any]  # what models train on: classes numbered from 0, or standardised numbers
    is_rare: BoolArray  # rows of classes too small or too many to learn, which share one answer
    outputs: int
    origin: float = 0  # a number's label is about origin + unit * answer
    unit: float = 1

    @classmethod
    def of(cls, points: Float32Array, labels: NDArray[Any], has_classes: bool) -> LearningTask:
        if not has_classes:
            return cls._of_numbers(points, labels)
        classes, counts = np.unique(labels, return_inverse=True, return_counts=True)[1:]
        cutoff = np.sort(counts)[-MAX_CLASSES - 1] if len(counts) > MAX_CLASSES else 0
        is_rare = (counts[classes] <= cutoff) | (counts[classes] < _FEWEST_IN_CLASS)
        answers = np.unique(np.where(is_rare, -1, classes), return_inverse=True)[1]
        return cls(points, labels, True, answers, is_rare, outputs=int(answers.max()) + 1)

    @classmethod
    def _of_numbers(cls, points: Float32Array, labels: NDArray[Any]) -> LearningTask:
        numbers = _tamed(labels.astype(np.float64))
        origin = float(numbers.mean())
        unit = float(numbers.std()) or 1
        answers = ((numbers - origin) / unit).astype(np.float32)
        return cls(points, labels, False, answers, np.zeros(len(labels), bool), outputs=1, origin=origin, unit=unit)

    def as_predictions(self, answers: NDArray[Any]) -> Float32Array:
        """The predictions of a model that is sure of these answers."""
        if self.has_classes:
            return np.eye(self.outputs, dtype=np.float32)[answers]
        return answers.astype(np.float32).reshape(-1, 1)

    def loss(self, predictions: Float32Array, rows: IntArray) -> Float32Array:
        """For each row, the probability given to other classes, or the distance to its number."""
        if self.has_classes:
            return 1 - predictions[np.arange(len(rows)), self.answers[rows]]
        return np.abs(predictions[:, 0] - self.answers[rows])


def _tamed(numbers: NDArray[Any]) -> NDArray[Any]:
    """Wild values are drawn in, or a few typing slips would be all that squared error sees."""
    low, high = np.quantile(numbers, [0.02, 0.98], method="nearest")
    reach = 3 * (high - low)
    return numbers.clip(low - reach, high + reach) if reach else numbers
