"""The models that serve as teachers and students, behind one call."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn import ensemble, linear_model, neighbors, neural_network, svm
from sklearn.base import clone, is_classifier
from sklearn.kernel_approximation import Nystroem
from sklearn.pipeline import make_pipeline

from coreset.arrays import Float32Array, IntArray
from coreset.errors import CoresetError
from coreset.teacher_student.task import Task

_NEIGHBOURS = 3


@dataclass(frozen=True)
class Learner:
    """A scikit-learn estimator, of which only clones are trained. `inputs` gives it the rows at some positions."""

    estimator: Any
    inputs: Callable[[IntArray], Any]
    most_rows: int | None = None  # to train on, which bounds its time
    is_boosting: bool = False  # a new row moves its predictions in another way
    needs_order: bool = False  # whether `inputs` takes only sorted positions

    def predict(self, task: Task, known: IntArray, asked: IntArray, seed: int) -> Float32Array:
        """Train on the known rows and predict the asked ones."""
        known = np.random.default_rng(seed).permutation(known)[: self.most_rows]
        if self.needs_order:
            known.sort()
        answers = task.answers[known]
        if len(np.unique(answers)) < 2 or len(known) < _NEIGHBOURS:  # nothing to learn, and most estimators refuse it
            return task.as_predictions(np.resize(answers, len(asked)))
        return self._train_and_predict(_seeded(self.estimator, seed), task, known, asked)

    def _train_and_predict(self, model: Any, task: Task, known: IntArray, asked: IntArray) -> Float32Array:
        model.fit(self.inputs(known), task.answers[known])
        if not (task.has_classes and hasattr(model, "predict_proba")):
            return task.as_predictions(np.asarray(model.predict(self.inputs(asked))))
        probabilities = np.zeros((len(asked), task.outputs), np.float32)
        probabilities[:, model.classes_] = model.predict_proba(self.inputs(asked))
        return probabilities


class Student(Learner):
    """The user's own. It is shown a number as given, since its loss or settings may depend on the sign and the unit."""

    def check_kind(self, task: Task) -> None:
        if is_classifier(self.estimator) != task.has_classes:
            label = "has classes" if task.has_classes else "is a number"
            kind = "classifier" if task.has_classes else "regressor"
            name = type(self.estimator).__name__
            raise CoresetError(f"The label {label}, so the student must be a {kind}, and {name} is not one.")

    def _train_and_predict(self, model: Any, task: Task, known: IntArray, asked: IntArray) -> Float32Array:
        if task.has_classes:
            return super()._train_and_predict(model, task, known, asked)
        numbers = model.fit(self.inputs(known), task.labels[known]).predict(self.inputs(asked))
        return task.as_predictions((np.asarray(numbers) - task.origin) / task.unit)


def teachers(task: Task) -> list[Learner]:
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


def students(task: Task) -> list[Learner]:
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


def _suits_boosting(task: Task) -> bool:
    """Boosting grows a tree for each class, and each split reads every column."""
    return task.outputs <= 4 and task.points.shape[1] <= 200


def _boosting(task: Task, trees: int) -> Any:
    kind = ensemble.HistGradientBoostingClassifier if task.has_classes else ensemble.HistGradientBoostingRegressor
    return kind(max_iter=trees, min_samples_leaf=10, l2_regularization=1, early_stopping=False)


def _forest(task: Task) -> Any:
    if task.has_classes:
        return ensemble.ExtraTreesClassifier(25, max_leaf_nodes=2_000)
    return ensemble.RandomForestRegressor(15, max_features=min(0.4, 20 / task.points.shape[1]))


def _neighbours(task: Task) -> Any:
    kind = neighbors.KNeighborsClassifier if task.has_classes else neighbors.KNeighborsRegressor
    return kind(_NEIGHBOURS)


def _network(task: Task, width: int, epochs: int) -> Any:
    kind = neural_network.MLPClassifier if task.has_classes else neural_network.MLPRegressor
    return kind(hidden_layer_sizes=(width,), alpha=0.03, learning_rate_init=0.01, max_iter=epochs)


def _linear(task: Task) -> Any:
    return linear_model.LogisticRegression(C=10, max_iter=60) if task.has_classes else linear_model.Ridge()


def _kernel(task: Task) -> Any:
    """Near to a support vector machine, in time that grows only as fast as the rows."""
    features = Nystroem(gamma=1 / (float(task.points.var(axis=0).sum()) or 1), n_components=300)
    if task.has_classes:
        return make_pipeline(features, linear_model.LogisticRegression(C=30, max_iter=60))
    return make_pipeline(features, svm.LinearSVR(C=3, epsilon=0.1, max_iter=200))
