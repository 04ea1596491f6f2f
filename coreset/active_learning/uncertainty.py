"""Train a model on the labels so far, and find how uncertain it is of each row and which rows it treats alike."""

import warnings
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TypeAlias

import numpy as np
from scipy.sparse import csr_array
from sklearn import ensemble, linear_model
from threadpoolctl import threadpool_limits

from coreset.arrays import BoolArray, Float32Array, Float64Array, IntArray
from coreset.teacher_student.models import MAX_CLASSES, Learner, LearningTask, UserStudent

MAX_LABELS = 5_000  # The models learn from at most this many labels, which bounds their time.
NOTABLE_CHANGE = 0.25  # A predicted number has changed if it moves by more than this many standard deviations.
_MIN_LABELS = 6
_FOLDS = 3
_TREES = 100
_TREES_PER_FOLD = 40
_COMMITTEE_SIZE = 8
_TREES_PER_MEMBER = 20
_LINEAR_PENALTY = 1 / 75  # The L2 penalty of the linear models, for inputs with a total variance of 1.
_MAX_LINEAR_ERROR = 0.6  # A linear model joins the forest if its error is below this share of the forest's.
_MARGIN_STEEPNESS = 9  # A row's priority is exp(-_MARGIN_STEEPNESS * its margin).
_LEAF_SIZE_POWER = 1.5  # A shared leaf counts for less by this power of its number of labels, the new one included.
_MAX_COMPARED_ROWS = 4_000  # The change in the predictions is measured on this many rows.


Forest: TypeAlias = ensemble.ExtraTreesClassifier | ensemble.ExtraTreesRegressor


@dataclass(frozen=True)
class ForestProximity:
    """Two rows are similar as far as they share the leaves of a trained forest (Breiman, 2001).

    That is how far a label for one would change the forest's prediction for the other. The trees split where the
    labels differ, so irrelevant columns count for little.
    """

    forest: Forest

    def features(self, points: Float32Array) -> csr_array:
        """Return a sparse matrix of shape (rows, nodes), in which the dot product of two rows is their proximity."""
        label_counts = [estimator.tree_.n_node_samples for estimator in self.forest.estimators_]
        starts = np.cumsum([0, *map(len, label_counts)])
        leaves = (self.forest.apply(points) + starts[:-1]).ravel()
        values = ((np.concatenate(label_counts) + 1) ** (-_LEAF_SIZE_POWER / 2)).astype(np.float32)
        row_starts = np.arange(len(points) + 1) * len(label_counts)
        return csr_array((values[leaves], leaves, row_starts), shape=(len(points), starts[-1]))


@dataclass(frozen=True)
class Assessment:
    """Where more labels are needed, according to the labels so far."""

    priority: Float64Array  # How useful each row's label would be. It is above 0 and at most 1.
    proximity: ForestProximity | None  # It is None if the probabilities were given, and the labels are too few.
    predictions: Float32Array  # The shape is (rows, classes), or (rows, 1) for a number.


@dataclass(frozen=True)
class Predictor:
    """The rows, the labels of some of them, and the model that learns from those."""

    points: Float32Array  # The shape is (rows, columns).
    labelled: IntArray  # The sorted positions of the labelled rows.
    labels: Float64Array  # Their numbers, or the numbers of their classes.
    has_classes: bool
    seed: int
    student: UserStudent | None = None  # The user's own model, in place of ours.

    def assess(self, probabilities: Float64Array | None = None) -> Assessment | None:
        """Rate every row, or return None if no model can be trained yet. Given `probabilities` replace a model's."""
        can_learn = self._can_learn_from(self._train)
        if probabilities is None and not can_learn:
            return None
        with warnings.catch_warnings(action="ignore"), threadpool_limits(1):
            proximity = self._fit_proximity() if can_learn else None
            if probabilities is not None:
                return Assessment(_margin_priority(probabilities), proximity, probabilities.astype(np.float32))
            rows = np.arange(len(self.points))
            predictions = self._predict(self._train, rows)
            if self.has_classes and (not self.student or self.student.has_probabilities):
                return Assessment(_margin_priority(predictions), proximity, predictions)
            votes = self._committee_predictions(rows)
        priority = _margin_priority(votes.mean(0)) if self.has_classes else _variance_priority(votes[:, :, 0].var(0))
        return Assessment(priority, proximity, predictions)

    def measure_change(self, assessment: Assessment, is_latest: BoolArray) -> float | None:
        """Return the share of predictions that differ without the masked labels, or None if too few others are left."""
        earlier = np.setdiff1d(self._train, self.labelled[is_latest])
        if not self._can_learn_from(earlier):
            return None
        rows = np.sort(np.random.default_rng(self.seed).permutation(len(self.points))[:_MAX_COMPARED_ROWS])
        with warnings.catch_warnings(action="ignore"), threadpool_limits(1):
            before, after = self._predict(earlier, rows), assessment.predictions[rows]
        if self.has_classes:
            return float(np.mean(before.argmax(1) != after.argmax(1)))
        return float(np.mean(np.abs(before - after) > NOTABLE_CHANGE))

    @cached_property
    def _train(self) -> IntArray:
        """The labelled rows that the models learn from. Of very many classes, only the commonest are learnt."""
        if not self.has_classes:
            return self.labelled
        _, classes, counts = np.unique(self.labels, return_inverse=True, return_counts=True)
        return self.labelled[np.isin(classes, np.argsort(-counts, kind="stable")[:MAX_CLASSES])]

    @cached_property
    def _task(self) -> LearningTask:
        """The task, in which even the smallest class is learnt. The targets of unlabelled rows are never read."""
        known = self.labels[np.isin(self.labelled, self._train)]
        task = LearningTask.of(self.points, known, self.has_classes)
        if self.has_classes:
            classes, codes = np.unique(known, return_inverse=True)
            task = replace(task, targets=codes, output_count=len(classes))
        labels, targets = np.zeros(len(self.points)), np.zeros(len(self.points), task.targets.dtype)
        labels[self._train], targets[self._train] = known, task.targets
        return replace(task, labels=labels, targets=targets, is_rare=np.zeros(len(self.points), bool))

    def _can_learn_from(self, rows: IntArray) -> bool:
        return len(rows) >= _MIN_LABELS and bool(np.ptp(self._task.targets[rows]) > 0)

    def _predict(self, train: IntArray, rows: IntArray) -> Float32Array:
        predictions = [learner.fit_predict(self._task, train, rows, self.seed) for learner in self._learners]
        return np.asarray(sum(predictions) / len(predictions), np.float32)

    @cached_property
    def _learners(self) -> list[Learner]:
        """The user's model, or else a forest, with a linear model beside it if that is far more accurate.

        The rows that a forest is uncertain of help other models too, and those of a linear model help much less. A
        small lead for the linear model proves nothing, since the labelled rows were chosen as hard for the forest.
        """
        if self.student:
            self.student.check_suits(self._task)
            return [self.student]
        inputs = self.points.__getitem__
        penalty = _LINEAR_PENALTY * (float(self.points.var(0).sum()) or 1)
        if self.has_classes:
            linear = Learner(linear_model.LogisticRegression(C=1 / penalty, max_iter=60), inputs)
        else:
            linear = Learner(linear_model.Ridge(penalty), inputs)
        small_forest, forest = (Learner(self._forest(count), inputs) for count in (_TREES_PER_FOLD, _TREES))
        is_linear = self._cross_validate(linear) < _MAX_LINEAR_ERROR * self._cross_validate(small_forest)
        return [forest, linear] if is_linear else [forest]

    def _fit_proximity(self) -> ForestProximity:
        return ForestProximity(self._forest(_TREES).fit(self.points[self._train], self._task.targets[self._train]))

    def _forest(self, tree_count: int) -> Forest:
        if self.has_classes:
            return ensemble.ExtraTreesClassifier(tree_count, max_leaf_nodes=1_000, random_state=self.seed)
        max_features = min(0.4, 20 / self.points.shape[1])
        return ensemble.ExtraTreesRegressor(tree_count // 2, max_features=max_features, random_state=self.seed)

    def _cross_validate(self, learner: Learner) -> float:
        """Return the share of wrong classes, or the mean absolute error in standard deviations."""
        task, errors = self._task, []
        for fold in np.array_split(np.random.default_rng(self.seed).permutation(self._train), _FOLDS):
            predictions = learner.fit_predict(task, np.setdiff1d(self._train, fold), fold, self.seed)
            errors.append(
                predictions.argmax(1) != task.targets[fold] if self.has_classes else task.loss(predictions, fold)
            )
        return float(np.concatenate(errors).mean())

    def _committee_predictions(self, rows: IntArray) -> Float32Array:
        """Train the student or a forest on random halves of the labels: query by bagging (Abe and Mamitsuka, 1998).

        The shape is (members, rows, outputs).
        """
        learner = self.student or Learner(self._forest(_TREES_PER_MEMBER), self.points.__getitem__)
        member = replace(learner, max_rows=(len(self._train) + 1) // 2)
        seeds = np.random.default_rng(self.seed).integers(2**31, size=_COMMITTEE_SIZE).tolist()
        return np.array([member.fit_predict(self._task, self._train, rows, seed) for seed in seeds])


def _margin_priority(probabilities: Float32Array | Float64Array) -> Float64Array:
    """Favour the rows whose two likeliest classes are closest."""
    second, first = np.partition(probabilities, -2, axis=1)[:, -2:].T.astype(np.float64)
    return np.asarray(np.exp(-_MARGIN_STEEPNESS * (first - second)))


def _variance_priority(variances: Float32Array) -> Float64Array:
    """Favour the rows on which a committee differs most. The cap keeps a few outliers from taking the whole batch."""
    cap = float(np.quantile(variances, 0.99))
    return np.clip(variances.astype(np.float64) / cap, 1e-6, 1) if cap else np.ones(len(variances))
