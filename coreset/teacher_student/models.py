"""The learning task, and the scikit-learn models that serve as its teachers and students.

Every model's predictions are a matrix of shape (rows, outputs): the probability of each class, or one column with the
standardised number.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from sklearn import ensemble, linear_model, neighbors, neural_network, svm
from sklearn.base import BaseEstimator, clone, is_classifier
from sklearn.kernel_approximation import Nystroem
from sklearn.pipeline import make_pipeline

from coreset.arrays import BoolArray, Float32Array, Float64Array, IntArray
from coreset.errors import CoresetError
from coreset.runtime.workers import Workers

Labels = IntArray | Float64Array

MAX_CLASSES = 200  # Only this many classes are learnt, since the predictions have a column for each.
_MIN_CLASS_SIZE = 5  # A class with fewer rows is not learnt.
_MIN_PROBABILITY = 1e-6  # Log loss clips probabilities here.
_NEIGHBOUR_COUNT = 3  # The k of the k-nearest-neighbours student.


@dataclass(frozen=True)
class LearningTask:
    """The features and labels, in the form that the teacher and the students share."""

    points: Float32Array  # The features: (rows, columns).
    labels: Labels  # The labels as they were given.
    has_classes: bool
    targets: Labels  # What the models train on: classes numbered from 0, or standardised numbers.
    is_rare: BoolArray  # The rows of classes that are too small or too many to learn. They share one target.
    output_count: int  # The number of columns in a matrix of predictions.
    offset: float = 0  # A numeric label is about offset + scale * target.
    scale: float = 1

    @classmethod
    def of(cls, points: Float32Array, labels: Labels, has_classes: bool) -> "LearningTask":
        return cls._classification(points, labels) if has_classes else cls._regression(points, labels)

    @classmethod
    def _classification(cls, points: Float32Array, labels: Labels) -> "LearningTask":
        _, classes, counts = np.unique(labels, return_inverse=True, return_counts=True)
        cutoff = np.sort(counts)[-MAX_CLASSES - 1] if len(counts) > MAX_CLASSES else 0
        is_rare = (counts[classes] <= cutoff) | (counts[classes] < _MIN_CLASS_SIZE)
        _, targets = np.unique(np.where(is_rare, -1, classes), return_inverse=True)
        return cls(points, labels, True, targets, is_rare, output_count=int(targets.max()) + 1)

    @classmethod
    def _regression(cls, points: Float32Array, labels: Labels) -> "LearningTask":
        values = _clip_outliers(labels.astype(np.float64))
        offset = float(values.mean())
        scale = float(values.std()) or 1
        targets = ((values - offset) / scale).astype(np.float32)
        is_rare = np.zeros(len(labels), bool)
        return cls(points, labels, False, targets, is_rare, output_count=1, offset=offset, scale=scale)

    @cached_property
    def is_learnable(self) -> BoolArray:
        """The rows whose target represents their label, which excludes rare classes and clipped outliers."""
        return ~self.is_rare if self.has_classes else _clip_outliers(self.labels.astype(np.float64)) == self.labels

    def as_predictions(self, targets: Labels) -> Float32Array:
        """Return the predictions of a model that is certain of these targets."""
        if self.has_classes:
            return np.eye(self.output_count, dtype=np.float32)[targets]
        return targets.astype(np.float32).reshape(-1, 1)

    def as_labels(self, predictions: Float32Array) -> Float64Array:
        """Return each row's predicted label. It is NaN for the rare classes, which share one target."""
        if not self.has_classes:
            return self.offset + self.scale * predictions[:, 0].astype(np.float64)
        target_labels = np.full(self.output_count, np.nan)
        target_labels[self.targets[~self.is_rare]] = self.labels[~self.is_rare]
        return target_labels[predictions.argmax(axis=1)]

    def loss(self, predictions: Float32Array, rows: IntArray) -> Float32Array:
        """Return each row's loss: the probability given to the wrong classes, or the absolute error."""
        if self.has_classes:
            return 1 - predictions[np.arange(len(rows)), self.targets[rows]]
        return np.abs(predictions[:, 0] - self.targets[rows])

    def proper_loss(self, predictions: Float32Array, rows: IntArray) -> Float32Array:
        """Return each row's log loss or half its squared error. Unlike `loss`, these punish overconfidence and bias."""
        if self.has_classes:
            return -np.log(np.maximum(predictions[np.arange(len(rows)), self.targets[rows]], _MIN_PROBABILITY))
        return (self.loss(predictions, rows) ** 2 / 2).astype(np.float32)


def _clip_outliers(values: Float64Array) -> Float64Array:
    """Clip extreme values, so that a few typing errors do not dominate the squared error."""
    low, high = np.quantile(values, [0.02, 0.98], method="nearest")
    margin = 3 * (high - low)
    return values.clip(low - margin, high + margin) if margin else values


@dataclass(frozen=True)
class Learner:
    """A scikit-learn estimator with the source of its inputs. Only clones of the estimator are ever trained."""

    estimator: BaseEstimator
    inputs: Callable[[IntArray], object]  # Returns the features of some rows, in the form that the estimator takes.
    max_rows: int | None = None  # It trains on at most this many rows, which bounds its time.
    is_boosting: bool = False  # The influence of a new row is estimated differently for boosted trees.
    needs_sorted_rows: bool = False  # Whether `inputs` takes only sorted rows.

    @property
    def has_probabilities(self) -> bool:
        return hasattr(self.estimator, "predict_proba")

    def fit_predict(
        self, task: LearningTask, train: IntArray, test: IntArray, seed: int, workers: Workers | None = None
    ) -> Float32Array:
        """Train on some of the task's rows, and return the predictions for others."""
        train = np.random.default_rng(seed).permutation(train)[: self.max_rows]
        if self.needs_sorted_rows:
            train.sort()
        targets = task.targets[train]
        if len(np.unique(targets)) < 2 or len(train) < _NEIGHBOUR_COUNT:
            # There is nothing to learn, and most estimators would refuse to try.
            return task.as_predictions(np.resize(targets, len(test)))
        gives_probabilities = task.has_classes and self.has_probabilities
        model, labels = _seeded_clone(self.estimator, seed), self._labels(task)[train]
        arguments = model, self.inputs(train), labels, self.inputs(test), gives_probabilities
        outputs = workers.call(_fit_predict, *arguments) if workers else _fit_predict(*arguments)
        if not gives_probabilities:
            return task.as_predictions(self._as_targets(task, outputs))
        probabilities = np.zeros((len(test), task.output_count), np.float32)
        probabilities[:, np.unique(targets)] = outputs
        return probabilities

    def _labels(self, task: LearningTask) -> Labels:
        return task.targets

    def _as_targets(self, task: LearningTask, labels: Labels) -> Labels:
        return labels


def _fit_predict(
    model: BaseEstimator, inputs: object, labels: Labels, test_inputs: object, gives_probabilities: bool
) -> Float64Array:
    model.fit(inputs, labels)
    return np.asarray(model.predict_proba(test_inputs) if gives_probabilities else model.predict(test_inputs))


class UserStudent(Learner):
    """The user's own estimator. It sees a numeric label as given, since its loss may depend on the sign and unit."""

    def check_suits(self, task: LearningTask) -> None:
        """Refuse a classifier for a number, and a regressor for classes."""
        if is_classifier(self.estimator) != task.has_classes:
            label_type = "has classes" if task.has_classes else "is a number"
            needed = "classifier" if task.has_classes else "regressor"
            name = type(self.estimator).__name__
            raise CoresetError(f"The label {label_type}, so the student must be a {needed}, and {name} is not one.")

    def _labels(self, task: LearningTask) -> Labels:
        return task.targets if task.has_classes else task.labels

    def _as_targets(self, task: LearningTask, labels: Labels) -> Labels:
        return labels if task.has_classes else (labels - task.offset) / task.scale


def teacher_models(task: LearningTask) -> list[Learner]:
    """Return the teacher's models. Trees suit most tables, a network suits pixels, and a linear model embeddings."""
    inputs = task.points.__getitem__
    if _suits_boosting(task):
        trees = Learner(_boosting(task, tree_count=100 if task.has_classes else 200), inputs, max_rows=40_000)
    else:
        trees = Learner(_forest(task), inputs, max_rows=10_000)
    network = Learner(_network(task, width=128, epochs=25), inputs, max_rows=12_000)
    linear = Learner(_linear(task), inputs, max_rows=20_000)
    return [network, trees, linear]


def student_teams(task: LearningTask) -> list[list[Learner]]:
    """Return the teams of students that take turns. They are varied, so that the rows suit other models too."""
    inputs = task.points.__getitem__
    kernel_machine = Learner(_kernel_machine(task), inputs)
    network = Learner(_network(task, width=64, epochs=50), inputs)
    forest = Learner(_forest(task), inputs)
    if not _suits_boosting(task):
        return [[kernel_machine, network, forest]]
    boosting = Learner(_boosting(task, tree_count=35), inputs, is_boosting=True)
    return [[boosting, kernel_machine], [network, boosting], [boosting, forest]]


def reference_linear(task: LearningTask) -> Learner:
    """Return a linear model with the usual settings, which the subset must not harm."""
    model = linear_model.LogisticRegression() if task.has_classes else linear_model.Ridge()
    return Learner(model, task.points.__getitem__)


def reference_boosting(task: LearningTask) -> Learner | None:
    """Return boosted trees that the subset must not harm, with the default of no L2 penalty, or None if too slow."""
    if not _suits_boosting(task):
        return None
    return Learner(_boosting(task, tree_count=60).set_params(l2_regularization=0), task.points.__getitem__)


def _seeded_clone(estimator: BaseEstimator, seed: int) -> BaseEstimator:
    """Clone an estimator, and seed every `random_state` in it that is not yet set."""
    unset = [name for name, value in estimator.get_params().items() if name.endswith("random_state") and value is None]
    return clone(estimator).set_params(**dict.fromkeys(unset, seed))


def _suits_boosting(task: LearningTask) -> bool:
    """Boosting is slow with many classes or columns: it grows a tree for each class, and a split reads each column."""
    return task.output_count <= 4 and task.points.shape[1] <= 200


def _boosting(task: LearningTask, tree_count: int) -> BaseEstimator:
    model = ensemble.HistGradientBoostingClassifier if task.has_classes else ensemble.HistGradientBoostingRegressor
    return model(max_iter=tree_count, min_samples_leaf=10, l2_regularization=1, early_stopping=False)


def _forest(task: LearningTask) -> BaseEstimator:
    if task.has_classes:
        return ensemble.ExtraTreesClassifier(25, max_leaf_nodes=2_000)
    return ensemble.RandomForestRegressor(15, max_features=min(0.4, 20 / task.points.shape[1]))


def _nearest_neighbours(task: LearningTask) -> BaseEstimator:
    model = neighbors.KNeighborsClassifier if task.has_classes else neighbors.KNeighborsRegressor
    return model(_NEIGHBOUR_COUNT)


def _network(task: LearningTask, width: int, epochs: int) -> BaseEstimator:
    model = neural_network.MLPClassifier if task.has_classes else neural_network.MLPRegressor
    return model(hidden_layer_sizes=(width,), alpha=0.03, learning_rate_init=0.01, max_iter=epochs)


def _linear(task: LearningTask) -> BaseEstimator:
    return linear_model.LogisticRegression(C=10, max_iter=60) if task.has_classes else linear_model.Ridge()


def _kernel_machine(task: LearningTask) -> BaseEstimator:
    """Approximate a support vector machine, in time that is linear in the number of rows."""
    total_variance = float(task.points.var(axis=0).sum()) or 1
    features = Nystroem(gamma=1 / total_variance, n_components=300)
    if task.has_classes:
        return make_pipeline(features, linear_model.LogisticRegression(C=30, max_iter=60))
    return make_pipeline(features, svm.LinearSVR(C=3, epsilon=0.1, max_iter=200))
