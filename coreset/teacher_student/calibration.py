"""Swap rows of a training subset until the models that it could harm predict as well as after training on random rows.

Rows that students found hard are no random sample. A linear model cannot fit them all, so they move its coefficients
and its mean prediction. They also lack label noise, so boosted trees become overconfident. We train both models on the
subset and on random subsets of its size, and swap rows only while one of them does worse.
"""

from collections.abc import Callable
from dataclasses import dataclass
from math import ceil

import numpy as np
from scipy.linalg import solve_triangular

from coreset.arrays import BoolArray, Float32Array, Float64Array, IntArray
from coreset.runtime.progress import report_progress
from coreset.teacher_student.models import Learner, LearningTask, reference_boosting, reference_linear
from coreset.teacher_student.teacher import LabelAssessment

_MIN_SIZE = 50  # On fewer rows, the models vary too much from one subset to the next to be compared.
_MAX_SHARE = 0.5  # A subset with a larger share of the rows leaves too few to hold out.
_RANDOM_SUBSETS = 8
_BOOSTING_SUBSETS = 4  # Boosting is slower, so it is trained on only this many of them.
_SAMPLE_ROWS = 10_000  # The limit on the held-out rows, on the candidates, and on the rows for a Hessian.

_LINEAR_TOLERANCE = 0.015  # The linear model's loss may exceed that on random rows by this share.
_BIAS_TOLERANCE = 0.035  # As a share of a class's rate, or in standard deviations of a numeric label.
_SLIGHT_HARM = 0.3  # An excess of this share of the tolerances does not justify bolder swaps.
_LINEAR_STEP = 0.01  # The share of the subset that is swapped before the linear model is trained again.
_MAX_LINEAR_STEPS = 30
_PATIENCE = 4  # The swaps end after this many steps without progress.
_CHOICES_PER_REMOVAL = 2  # With more choice, the rows removed would be those that other models learn most from.

_BOOSTING_TARGET = 0.98  # Boosting's loss should be this share of that on random rows, which leaves room for noise.
_BOOSTING_STEP = 0.015
_MAX_BOOSTING_STEPS = 8


@dataclass(frozen=True)
class SwapRules:
    """The swaps that keep a subset's constraints: a row gives way to one of its stratum, unless it is fixed."""

    strata: IntArray
    is_fixed: BoolArray  # These rows never leave the subset, and never join it.

    def removable(self, rows: IntArray) -> IntArray:
        return rows[~self.is_fixed[rows]]

    def addable(self, rows: IntArray) -> IntArray:
        return np.setdiff1d(np.flatnonzero(~self.is_fixed), rows, assume_unique=True)


def calibrate_subset(
    task: LearningTask, assessment: LabelAssessment, rows: IntArray, rules: SwapRules, rng: np.random.Generator
) -> IntArray:
    """Return the sorted subset after the swaps. If they cannot undo all the harm, it is the least harmful one found."""
    row_count = len(task.targets)
    if not _MIN_SIZE <= len(rows) <= _MAX_SHARE * row_count or task.is_rare.all() or np.ptp(task.targets) == 0:
        return rows
    report_progress("Correcting bias")
    random_subsets = [rng.permutation(row_count)[: len(rows)] for _ in range(_RANDOM_SUBSETS)]
    linear = _LinearCorrection(task, assessment.is_trusted, random_subsets, rng)
    rows = linear.correct(rows, rules)
    if (learner := reference_boosting(task)) is None:
        return rows

    boosting = _BoostingCorrection(task, learner, assessment.predictions, random_subsets[:_BOOSTING_SUBSETS], rng)
    best_rows, best_ratio = rows, np.inf
    for steps_left in range(_MAX_BOOSTING_STEPS, -1, -1):
        losses = boosting.losses(rows)
        ratio = boosting.loss_ratio(rows, losses)
        if ratio < best_ratio:
            best_rows, best_ratio = rows, ratio
        if ratio <= _BOOSTING_TARGET or not steps_left:
            break
        rows, added = boosting.swap(rows, losses, rules)
        rules = SwapRules(rules.strata, rules.is_fixed | np.isin(np.arange(row_count), added))
        rows = linear.correct(rows, rules)
    return best_rows


class _BoostingCorrection:
    """Reduces overconfidence with the rows whose labels surprise boosted trees far more than the teacher."""

    def __init__(
        self,
        task: LearningTask,
        learner: Learner,
        teacher_predictions: Float32Array,
        random_subsets: list[IntArray],
        rng: np.random.Generator,
    ) -> None:
        self._task, self._learner, self._rng = task, learner, rng
        self._probes = rng.permutation(len(task.targets))[:_SAMPLE_ROWS]
        self._teacher_losses = task.proper_loss(teacher_predictions[self._probes], self._probes)
        self._random_losses = [(self.losses(rows), ~np.isin(self._probes, rows)) for rows in random_subsets]

    def losses(self, rows: IntArray) -> Float32Array:
        """Train on these rows, and return the loss of each probe."""
        return self._task.proper_loss(self._learner.fit_predict(self._task, rows, self._probes, seed=0), self._probes)

    def loss_ratio(self, rows: IntArray, losses: Float32Array) -> float:
        """Compare the subset's loss with each random subset's, on the probes that are in neither."""
        is_outside = ~np.isin(self._probes, rows)
        total = sum(losses[is_outside & is_held_out].sum() for _, is_held_out in self._random_losses)
        random_total = sum(random[is_outside & is_held_out].sum() for random, is_held_out in self._random_losses)
        return float(total / max(random_total, 1e-9))

    def swap(self, rows: IntArray, losses: Float32Array, rules: SwapRules) -> tuple[IntArray, IntArray]:
        """Replace random rows with probes drawn by their squared reducible loss. Return the subset and the new rows."""
        weights = np.maximum(losses - self._teacher_losses, 1e-6) ** 2
        drawn = self._probes[np.argsort(self._rng.exponential(size=len(weights)) / weights)]
        drawn = drawn[np.isin(drawn, rules.addable(rows))][: ceil(_BOOSTING_STEP * len(rows))]
        removable = self._rng.permutation(rules.removable(rows))
        added, removed = [], []
        for stratum in np.unique(rules.strata[drawn]):
            pairs = zip(
                drawn[rules.strata[drawn] == stratum], removable[rules.strata[removable] == stratum], strict=False
            )
            for new, old in pairs:
                added.append(new)
                removed.append(old)
        return _replace_rows(rows, removed, added), np.array(added, np.int64)


class _LinearCorrection:
    """Gradient matching (Killamsetty et al., 2021): makes a linear model of the subset resemble that of all the rows.

    Such a model hardly remembers single rows, so it is scored on all of them.
    """

    def __init__(
        self, task: LearningTask, is_trusted: BoolArray, random_subsets: list[IntArray], rng: np.random.Generator
    ) -> None:
        self._task, self._is_trusted, self._rng = task, is_trusted, rng
        self._learner = reference_linear(task)
        self._all_rows = np.arange(len(task.targets))
        self._truth = task.as_predictions(task.targets)
        rates = self._truth.mean(axis=0) if task.has_classes else np.ones(1)

        losses, biases = zip(*(self._loss_and_bias(self._predict(rows)) for rows in random_subsets), strict=True)
        self._random_loss = max(float(np.median(losses)), 1e-9)
        # Matching the rates of many classes closely would take many swaps, so they need only be as good as at random.
        random_bias = np.abs(np.array(biases) / rates).max(axis=1).mean() if task.output_count > 2 else 0
        self._bias_tolerances = rates * max(_BIAS_TOLERANCE, random_bias)

    def correct(self, rows: IntArray, rules: SwapRules) -> IntArray:
        """Swap nearly random rows for trusted ones. If that is not enough, any row may leave and any row may join."""
        rows, harm = self._descend(rows, rules, is_cautious=True)
        if harm > _SLIGHT_HARM:
            rows, _ = self._descend(rows, rules, is_cautious=False)
        return rows

    def _descend(self, rows: IntArray, rules: SwapRules, is_cautious: bool) -> tuple[IntArray, float]:
        """Swap until there is no harm or no progress. Return the least harmful subset, and its harm."""
        best_rows, least_harm, best_step = rows, np.inf, 0
        for step in range(_MAX_LINEAR_STEPS):
            predictions = self._predict(rows)
            harm = self._harm(predictions)
            if harm < least_harm:
                best_rows, least_harm, best_step = rows, harm, step
            if harm == 0 or step - best_step == _PATIENCE:
                break
            rows = self._swap(rows, predictions, rules, is_cautious)
        return best_rows, least_harm

    def _predict(self, rows: IntArray) -> Float32Array:
        return self._learner.fit_predict(self._task, rows, self._all_rows, seed=0)

    def _loss_and_bias(self, predictions: Float32Array) -> tuple[float, Float64Array]:
        loss = self._task.proper_loss(predictions, self._all_rows).mean(dtype=np.float64)
        return float(loss), (predictions - self._truth).mean(axis=0, dtype=np.float64)

    def _harm(self, predictions: Float32Array) -> float:
        """Return how far the loss and the bias exceed their tolerances, in multiples of these."""
        loss, bias = self._loss_and_bias(predictions)
        relative_loss = (loss / self._random_loss - 1) / _LINEAR_TOLERANCE
        relative_bias = float(np.abs(bias / self._bias_tolerances).max())
        return max(relative_loss - 1, 0) + max(relative_bias - 1, 0)

    def _swap(self, rows: IntArray, predictions: Float32Array, rules: SwapRules, is_cautious: bool) -> IntArray:
        """Make one step's swaps, each of which is the best one given those before it."""
        swap_count = ceil(_LINEAR_STEP * len(rows))
        removable, addable = self._rng.permutation(rules.removable(rows))[:_SAMPLE_ROWS], rules.addable(rows)
        if is_cautious:
            removable, addable = removable[: _CHOICES_PER_REMOVAL * swap_count], addable[self._is_trusted[addable]]
        candidates = np.concatenate([removable, self._rng.permutation(addable)[:_SAMPLE_ROWS]])
        is_removal = np.arange(len(candidates)) < len(removable)
        gains, overlap_with = self._estimate_gains(rows, predictions, candidates, np.where(is_removal, -1, 1))

        strata, is_open = rules.strata[candidates], np.ones(len(candidates), bool)
        removed, added = [], []
        for _ in range(min(swap_count, len(removable))):
            old = int(np.where(is_open & is_removal, gains, -np.inf).argmax())
            is_open[old] = False
            is_replacement = is_open & ~is_removal & (strata == strata[old])
            if not is_replacement.any():
                continue
            gains -= 2 * overlap_with(old)
            new = int(np.where(is_replacement, gains, -np.inf).argmax())
            is_open[new] = False
            gains -= 2 * overlap_with(new)
            removed.append(candidates[old])
            added.append(candidates[new])
        return _replace_rows(rows, removed, added)

    def _estimate_gains(
        self, rows: IntArray, predictions: Float32Array, candidates: IntArray, signs: IntArray
    ) -> tuple[Float64Array, Callable[[int], Float64Array]]:
        """Estimate what adding (+1) or removing (-1) each candidate would gain, by one Newton step (Pregibon, 1981).

        The objective is the dataset's loss, as a quadratic in the coefficients, plus the squared bias. All classes
        share one Hessian, so a row's effect is the outer product of a direction and its residuals. The function that
        is returned gives the inner product of one candidate's effect with that of each.
        """
        task, residuals = self._task, self._truth - predictions
        curvature = np.ones(len(predictions))
        if task.has_classes:
            curvature = np.maximum(1 - (predictions**2).sum(axis=1), 1e-6) / (task.output_count - 1)
        sample = self._rng.permutation(len(predictions))[:_SAMPLE_ROWS]
        dataset_hessian = self._hessian(sample, curvature, penalty=len(sample) / len(rows)) / len(sample)
        whitening = np.linalg.cholesky(dataset_hessian)
        gradient = np.vstack([residuals.sum(axis=0), task.points.T @ residuals]) / len(residuals)

        inputs = self._with_intercept(candidates)
        directions = inputs @ np.linalg.inv(self._hessian(rows, curvature, penalty=1))
        leverage = curvature[candidates] * (directions * inputs).sum(axis=1)
        steps = residuals[candidates] * (signs / np.maximum(1 + signs * leverage, 0.1))[:, None]

        # Both terms are scaled so that 1 is about as much as can be tolerated.
        loss_unit = np.sqrt(4 * _LINEAR_TOLERANCE * self._random_loss)
        loss_effects = directions @ whitening / loss_unit
        loss_target = solve_triangular(whitening, gradient, lower=True) / loss_unit
        bias_effects = (directions @ dataset_hessian[0])[:, None] * steps / self._bias_tolerances
        bias_target = gradient[0] / self._bias_tolerances

        alignment = ((loss_effects @ loss_target) * steps).sum(axis=1) + bias_effects @ bias_target
        squared_norms = (loss_effects**2).sum(axis=1) * (steps**2).sum(axis=1) + (bias_effects**2).sum(axis=1)

        def overlap_with(index: int) -> Float64Array:
            return (loss_effects @ loss_effects[index]) * (steps @ steps[index]) + bias_effects @ bias_effects[index]

        return 2 * alignment - squared_norms, overlap_with

    def _hessian(self, rows: IntArray, curvature: Float64Array, penalty: float) -> Float64Array:
        inputs = self._with_intercept(rows)
        return (inputs.T * curvature[rows]) @ inputs + penalty * np.eye(inputs.shape[1])

    def _with_intercept(self, rows: IntArray) -> Float64Array:
        return np.column_stack([np.ones(len(rows)), self._task.points[rows]])


def _replace_rows(rows: IntArray, removed: list[int], added: list[int]) -> IntArray:
    return np.union1d(np.setdiff1d(rows, removed), np.array(added, np.int64))
