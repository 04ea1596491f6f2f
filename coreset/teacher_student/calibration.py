"""Check that a training subset also suits the models that it was not chosen for.

The rows that students find hard are not a random sample. A linear model cannot fit them all, so they bias its
coefficients and its mean prediction. They also lack label noise, so boosted trees become overconfident. Each check
compares one of those models on the growing subset with the same model on random subsets of the final size.
"""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from coreset.arrays import BoolArray, Float32Array, Float64Array, IntArray
from coreset.runtime.workers import Workers
from coreset.teacher_student.influence import Gains, pick_greedily
from coreset.teacher_student.models import Learner, LearningTask, reference_linear
from coreset.teacher_student.teacher import LabelAssessment

_LINEAR_SUBSETS = 8  # The number of random subsets that give the linear model's baseline loss.
_BOOSTING_SUBSETS = 4
_SAMPLE_ROWS = 10_000  # The limit on the rows that score boosting, and on those that give a Hessian.
_SAMPLE_VALUES = 2_000_000  # Wide rows are processed this many values at a time.
_LOSS_TOLERANCE = 0.01  # The linear model's loss may exceed that on random rows by this share.
_BIAS_TOLERANCE = 0.03  # As a share of a class's rate, or in standard deviations of a numeric label.
_BIAS_WEIGHT = 0.6  # The weight of the squared bias beside the loss, when both are measured in tolerances.
_PENALTY_WEIGHTS = 0.05 * 1.3 ** np.arange(20)  # The weights to try for the linear model, against the students' 1.
_BOOSTING_TARGET = 0.96  # Boosting must reach this share of its baseline loss, to allow for noise in both.


class LinearCheck:
    """Compares a linear model with those of random subsets. It hardly overfits, so it is scored on all the rows."""

    def __init__(self, task: LearningTask, size: int, rng: np.random.Generator, workers: Workers) -> None:
        self.task = task
        self._all_rows = np.arange(len(task.targets))
        self._sample = rng.permutation(self._all_rows)[: min(_SAMPLE_ROWS, _SAMPLE_VALUES // task.points.shape[1])]
        self._truth = task.as_predictions(task.targets)
        subsets = [rng.permutation(self._all_rows)[:size] for _ in range(_LINEAR_SUBSETS)]
        losses = workers.run([partial(self._loss_after, rows) for rows in subsets])
        self.random_loss = max(float(np.median(losses)), 1e-9)
        self.bias_tolerances = self._class_tolerances(size) if task.has_classes else np.array([_BIAS_TOLERANCE])

    def fit(self, rows: IntArray) -> "LinearFit":
        """Train the model on these rows."""
        task, predictions = self.task, self._predict(rows)
        residuals = self._truth - predictions
        curvature = np.ones(len(predictions), np.float32)
        if task.has_classes:
            curvature = np.maximum(1 - (predictions**2).sum(axis=1), 1e-6) / (task.output_count - 1)
        penalty = np.eye(task.points.shape[1] + 1)
        return LinearFit(
            check=self,
            residuals=residuals,
            curvature=curvature,
            subset_inverse_hessian=np.linalg.inv(self._hessian(rows, curvature) + penalty),
            dataset_hessian=self._hessian(self._sample, curvature) / len(self._sample),
            descent=np.vstack([residuals.sum(axis=0), task.points.T @ residuals]) / len(residuals),
            loss=float(task.proper_loss(predictions, self._all_rows).mean()),
        )

    def inputs(self, rows: IntArray) -> Float64Array:
        """Return the rows' features, after a column of ones for the intercept."""
        return np.column_stack([np.ones(len(rows)), self.task.points[rows]])

    def _class_tolerances(self, size: int) -> Float64Array:
        """Return how far each class's predicted rate may be off. There is no limit for the rare classes.

        Matching many classes more closely than a random sample does would use up most of the subset, and no rate can
        be matched to within less than one row.
        """
        standard_errors = self._truth.std(axis=0) / np.sqrt(size)
        sampling_error = min((self.task.output_count - 1) / 4, 2.5) * standard_errors
        tolerances = np.maximum(_BIAS_TOLERANCE * self._truth.mean(axis=0), sampling_error).clip(1 / size)
        tolerances[self.task.targets[self.task.is_rare]] = np.inf
        return tolerances

    def _predict(self, rows: IntArray) -> Float32Array:
        return reference_linear(self.task).fit_predict(self.task, rows, self._all_rows, seed=0)

    def _loss_after(self, rows: IntArray) -> float:
        return float(self.task.proper_loss(self._predict(rows), self._all_rows).mean())

    def _hessian(self, rows: IntArray, curvature: Float32Array) -> Float64Array:
        weighted = self.inputs(rows) * np.sqrt(curvature[rows, None])
        return weighted.T @ weighted


@dataclass(frozen=True)
class LinearFit:
    """A linear model of the subset, whose response to new rows is forecast by one Newton step (Pregibon, 1981).

    All classes share one Hessian, so a row moves the coefficients by a direction times each of its residuals.
    """

    check: LinearCheck
    residuals: Float32Array  # (rows, outputs)
    curvature: Float32Array  # The second derivative of each row's loss.
    subset_inverse_hessian: Float64Array  # (inputs, inputs)
    dataset_hessian: Float64Array  # The Hessian of the dataset's mean loss.
    descent: Float64Array  # The negative gradient of that loss: (inputs, outputs). Its first row is minus the bias.
    loss: float  # The dataset's mean loss.

    @property
    def harm(self) -> float:
        """How far the loss and the bias exceed their tolerances, in multiples of these."""
        excess_loss = (self.loss / self.check.random_loss - 1) / _LOSS_TOLERANCE
        bias = float(np.abs(self.descent[0] / self.check.bias_tolerances).max())
        return max(excess_loss - 1, 0) + max(bias - 1, 0)

    def after_adding(self, rows: IntArray) -> "LinearFit":
        directions, residuals = self._moves(rows)
        move = directions.T @ residuals
        correction = self.dataset_hessian @ move
        loss = self.loss - float((move * (self.descent - correction / 2)).sum())
        return replace(self, descent=self.descent - correction, loss=loss)

    def most_helpful_first(self, rows: IntArray) -> IntArray:
        blocks = np.array_split(rows, 1 + len(rows) * len(self.descent) // _SAMPLE_VALUES)
        benefits = np.concatenate([self._benefits(*self._moves(block)) for block in blocks])
        return rows[np.argsort(-benefits, kind="stable")]

    def pick(self, gains: Gains, candidates: IntArray, strata: IntArray, counts: IntArray, goal: float) -> IntArray:
        """Return the candidates with the most gain for the students, among those that bring the harm down to the goal.

        This model's gains are added to the students' with the smallest weight that reaches the goal, which is found by
        bisection. If no weight reaches it, the one that came closest is used.
        """
        picks = candidates[pick_greedily([(1, gains)], strata, counts)]
        least_harm = self.after_adding(picks).harm
        if least_harm <= goal:
            return picks
        linear_gains = self._gains(candidates).normalised(int(counts.sum()))
        # If no row helps the students, the best gains are tiny beside the negative ones, so the weights grow to match.
        weights = _PENALTY_WEIGHTS * max(1, float(gains.singly.std()))
        low, high = 0, len(weights)
        while low < high:
            middle = (low + high) // 2
            trial = candidates[pick_greedily([(1, gains), (float(weights[middle]), linear_gains)], strata, counts)]
            harm = self.after_adding(trial).harm
            if harm <= max(goal, least_harm):
                picks, least_harm = trial, harm
            low, high = (low, middle) if harm <= goal else (middle + 1, high)
        return picks

    def _moves(self, rows: IntArray) -> tuple[Float64Array, Float64Array]:
        """Return the two factors of each row's effect on the coefficients: (rows, inputs) and (rows, outputs)."""
        inputs = self.check.inputs(rows)
        directions = inputs @ self.subset_inverse_hessian
        leverage = self.curvature[rows] * (directions * inputs).sum(axis=1)
        return directions, self.residuals[rows] / (1 + leverage[:, None])

    def _gains(self, rows: IntArray) -> Gains:
        """Return how far these rows would lower the loss plus the squared bias."""
        directions, residuals = self._moves(rows)
        shifts = self._bias_shifts(directions, residuals).astype(np.float32)
        weighted = (directions @ self.dataset_hessian / (2 * self._loss_unit)).astype(np.float32)
        overlaps = (weighted @ directions.T.astype(np.float32)) * (residuals @ residuals.T).astype(np.float32)
        overlaps += (_BIAS_WEIGHT * shifts) @ shifts.T
        return Gains(self._benefits(directions, residuals).astype(np.float32), overlaps)

    def _benefits(self, directions: Float64Array, residuals: Float64Array) -> Float64Array:
        for_loss = ((directions @ self.descent) * residuals).sum(axis=1) / self._loss_unit
        for_bias = 2 * self._bias_shifts(directions, residuals) @ (self.descent[0] / self.check.bias_tolerances)
        return for_loss + _BIAS_WEIGHT * for_bias

    def _bias_shifts(self, directions: Float64Array, residuals: Float64Array) -> Float64Array:
        """Return how far each row moves the mean predictions, in tolerances."""
        return (directions @ self.dataset_hessian[0])[:, None] * residuals / self.check.bias_tolerances

    @property
    def _loss_unit(self) -> float:
        return _LOSS_TOLERANCE * self.check.random_loss


class BoostingCheck:
    """Detects overconfidence in boosted trees, and corrects it with rows where their loss far exceeds the teacher's."""

    def __init__(
        self,
        task: LearningTask,
        learner: Learner,
        assessment: LabelAssessment,
        size: int,
        rng: np.random.Generator,
        workers: Workers,
    ) -> None:
        self._task, self._learner, self._workers = task, learner, workers
        self._probes = rng.permutation(len(task.targets))[:_SAMPLE_ROWS]
        self._teacher_losses = task.proper_loss(assessment.predictions[self._probes], self._probes)
        self._is_suspect: BoolArray = assessment.is_suspect[self._probes]
        subsets = [rng.permutation(len(task.targets))[:size] for _ in range(_BOOSTING_SUBSETS)]
        self._random_losses = np.array(workers.run([partial(self._losses, rows) for rows in subsets]))

    def missing_rows(self, rows: IntArray, seed: int) -> IntArray:
        """Return rows to add, in a random order weighted by squared reducible loss, or none if boosting does well.

        Suspected label errors are included only if boosting does worse than on random rows.
        """
        losses = self._losses(rows)
        is_comparable = ~np.isnan(losses + self._random_losses)
        loss, random_loss = (np.where(is_comparable, values, 0).sum() for values in (losses, self._random_losses))
        if loss <= _BOOSTING_TARGET * random_loss:
            return rows[:0]
        weights = np.fmax(losses - self._teacher_losses, 1e-6) ** 2
        is_allowed = self._task.is_learnable[self._probes] & (~self._is_suspect | (loss > random_loss))
        order = np.argsort(np.random.default_rng(seed).exponential(size=len(weights)) / weights)
        return self._probes[order[is_allowed[order]]]

    def _losses(self, rows: IntArray) -> Float32Array:
        """Train on these rows, and return each probe's loss. It is NaN for the probes that were trained on."""
        predictions = self._learner.fit_predict(self._task, rows, self._probes, 0, self._workers)
        return np.where(np.isin(self._probes, rows), np.nan, self._task.proper_loss(predictions, self._probes))
