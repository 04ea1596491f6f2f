"""Select rows for training: a start of typical rows, then rounds of the rows that student models still get wrong.

This follows selection by reducible loss (Mindermann et al., 2022) with cheap proxy models (Coleman et al., 2020). A
teacher, trained on all the rows, tells which labels to trust and how low a row's loss can go. In each round a student
trains on the subset so far, and the subset gains the rows that would bring that student closest to the teacher.
That is judged on *probes*, which are random rows that represent the dataset. A *pick* is one row that a round adds.
"""

import warnings
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from itertools import cycle
from math import ceil

import numpy as np
from sklearn.metrics.pairwise import euclidean_distances
from sklearn.neighbors import NearestNeighbors
from threadpoolctl import threadpool_limits

from coreset.arrays import BoolArray, Float32Array, Float64Array, IntArray
from coreset.runtime.progress import report_progress
from coreset.teacher_student.models import Learner, LearningTask, UserStudent, student_models
from coreset.teacher_student.teacher import LabelAssessment, assess_labels

# Given a mask and a size, this returns the indices of that many of the masked rows, which are typical of them all.
TypicalSampler = Callable[[BoolArray, int], IntArray]

_ROUNDS = 36  # The rounds of students.
_START_SHARE = 0.1  # The subset starts with this share of typical rows.
_MIN_START_SIZE = 30  # Fewer rows than this are too few for a student.
_ELIGIBLE_PER_PICK = 3  # A stratum with too few trusted rows admits others, until it has this many for each pick.
_SCORED_ROWS = 6_000  # A student scores about this many eligible rows, so a round's time does not grow with the data.
_PROBE_ROWS = 6_000  # The number of probes in each round.
_CANDIDATES_PER_PICK = 20  # The rows whose influence is estimated, for each row that a round adds.
_MAX_CANDIDATES = 1_000  # The limit on those rows in one round.
_BOOSTING_STEP = 0.2  # A new row moves the predictions of boosted trees by about this share of its residual.
_INFLUENCE_NEIGHBOURS = 16  # A candidate competes for influence on a probe with this many selected rows.
_INFLUENCE_POWER = 3  # Influence falls with this power of the squared distance.


@dataclass(frozen=True)
class StratumQuotas:
    """How many rows to select, counting the kept ones. The caller has checked that there are enough."""

    size: int
    kept: IntArray | None = None  # The rows that must be in the subset.
    strata: IntArray | None = None  # Each row's stratum, numbered from 0. By default all rows are in one.
    quotas: IntArray | None = None  # Exactly how many rows each stratum gets. They add up to the size.


@dataclass(frozen=True)
class TrainingRows:
    """The result of `select_by_reducible_loss`."""

    rows: IntArray  # The subset in ascending order, with the kept rows.
    suspected_errors: IntArray  # The rows left out whose labels are probably wrong, the most suspect first.
    error_scores: Float32Array  # For each of those rows, how far its label is from the teacher's prediction.
    suggested_labels: Float64Array  # For each of those rows, the teacher's prediction.


class GrowingSubset:
    """A subset that is being filled up to its quotas."""

    def __init__(self, quotas: StratumQuotas, row_count: int) -> None:
        self.strata = np.zeros(row_count, np.int64) if quotas.strata is None else quotas.strata
        self.quotas = np.array([quotas.size]) if quotas.quotas is None else quotas.quotas
        self.is_selected = np.zeros(row_count, bool)
        if quotas.kept is not None:
            self.is_selected[quotas.kept] = True

    @property
    def rows(self) -> IntArray:
        return np.flatnonzero(self.is_selected)

    @property
    def remaining(self) -> IntArray:
        """How many more rows each stratum needs."""
        return self.quotas - np.bincount(self.strata[self.is_selected], minlength=len(self.quotas))

    @property
    def is_available(self) -> BoolArray:
        """The rows that are not selected, in strata that are not full."""
        return ~self.is_selected & (self.remaining > 0)[self.strata]

    def add(self, rows: IntArray) -> None:
        """Select these distinct rows in order, skipping those whose stratum is full."""
        available = rows[self.is_available[rows]]
        self.is_selected[self.first_per_stratum(available, self.remaining)] = True

    def first_per_stratum(self, rows: IntArray, counts: IntArray) -> IntArray:
        """Return the first `counts[stratum]` of the given rows in each stratum."""
        rows = rows[np.argsort(self.strata[rows], kind="stable")]
        strata = self.strata[rows]
        rank_in_stratum = np.arange(len(rows)) - np.searchsorted(strata, strata)
        return rows[rank_in_stratum < counts[strata]]

    def eligible(self, is_trusted: BoolArray, is_suspect: BoolArray, error_score: Float32Array) -> BoolArray:
        """Mark the rows that may be added: the trusted ones and, in a stratum with too few, the best of the others.

        A subset of nearly all the trusted rows would hold no hard ones, so each pick is left a choice of several.
        Suspect rows are admitted only where the quota cannot be filled without them.
        """
        by_trust = np.lexsort((error_score, is_suspect, ~is_trusted))
        by_trust = by_trust[self.is_available[by_trust]]
        unsuspected = by_trust[~is_suspect[by_trust]]
        is_eligible = is_trusted.copy()
        is_eligible[self.first_per_stratum(unsuspected, _ELIGIBLE_PER_PICK * self.remaining)] = True
        is_eligible[self.first_per_stratum(by_trust, self.remaining)] = True
        return is_eligible & self.is_available

    def round_quotas(self, rounds_left: int, rng: np.random.Generator) -> IntArray:
        """Return how many rows each stratum gets in the next round, so that all strata fill at the same pace."""
        vacancies = np.repeat(np.arange(len(self.quotas)), self.remaining)
        return np.bincount(vacancies[rng.integers(rounds_left) :: rounds_left], minlength=len(self.quotas))


def select_by_reducible_loss(
    task: LearningTask,
    quotas: StratumQuotas,
    sample_typical: TypicalSampler,
    *,
    student: UserStudent | None = None,
    seed: int = 0,
    jobs: int = 1,
) -> TrainingRows:
    """Select the rows that models learn most from. A `student` takes the place of the built-in ones."""
    if student:
        student.check_suits(task)
    rng = np.random.default_rng(seed)
    subset = GrowingSubset(quotas, len(task.labels))
    # Quick models need not converge, and the libraries' rounding depends on their number of threads.
    with warnings.catch_warnings(action="ignore"), threadpool_limits(1):
        assessment = assess_labels(task, rng, jobs)
        typical = _typical_rows(task, subset, assessment, sample_typical)
        if task.has_classes:
            _add_one_row_per_class(task, subset, assessment, typical)
        subset.add(typical)
        # The typical rows hold the rare classes' whole share, so more are added only if no other row is left.
        is_eligible = subset.eligible(
            assessment.is_trusted & ~task.is_rare, assessment.is_suspect | task.is_rare, assessment.error_score
        )
        rounds = _Rounds(task, assessment.predictions, is_eligible, subset, rng)
        rounds.run([student] if student else student_models(task))
    suspects = np.flatnonzero(assessment.is_suspect & ~subset.is_selected)
    suspects = suspects[np.argsort(-assessment.error_score[suspects], kind="stable")]
    suggested_labels = task.as_labels(assessment.predictions[suspects])
    return TrainingRows(subset.rows, suspects, assessment.error_score[suspects], suggested_labels)


def _typical_rows(
    task: LearningTask, subset: GrowingSubset, assessment: LabelAssessment, sample_typical: TypicalSampler
) -> IntArray:
    """Return the rows to start from. No model learns the rare classes, so these rows hold their whole share."""
    is_eligible = subset.eligible(assessment.is_trusted, assessment.is_suspect, assessment.error_score)
    remaining = int(subset.remaining.sum())
    rare_size = ceil(remaining * (task.is_rare & subset.is_available).sum() / max(1, subset.is_available.sum()))
    common_quota = remaining - rare_size
    common_size = min(common_quota, max(round(common_quota * _START_SHARE), _MIN_START_SIZE))
    rows = []
    for mask, size in ((is_eligible & ~task.is_rare, common_size), (is_eligible & task.is_rare, rare_size)):
        has_choice = 0 < size < mask.sum()
        rows.append(sample_typical(mask, size) if has_choice else np.flatnonzero(mask)[:size])
    return np.concatenate(rows)


def _add_one_row_per_class(
    task: LearningTask, subset: GrowingSubset, assessment: LabelAssessment, typical: IntArray
) -> None:
    """Give each missing class a row, if all of them fit. That is a typical row, or else its least suspect one."""
    rows = np.concatenate([typical, np.argsort(assessment.error_score, kind="stable")])
    is_missing = ~np.isin(task.labels[rows], task.labels[subset.rows])
    rows = rows[subset.is_available[rows] & is_missing]
    _, firsts = np.unique(task.labels[rows], return_index=True)
    if len(firsts) <= subset.remaining.sum():
        subset.add(rows[firsts])


@dataclass(frozen=True)
class _Rounds:
    """The rounds in which students take turns to add rows to the subset."""

    task: LearningTask
    teacher_predictions: Float32Array
    is_eligible: BoolArray
    subset: GrowingSubset
    rng: np.random.Generator

    def run(self, students: list[Learner]) -> None:
        """Fill the subset."""
        subset = self.subset
        turns = cycle(students)
        round_count = min(_ROUNDS, int(subset.remaining.sum()))
        for done in range(round_count):
            report_progress("Choosing rows to learn from", done, round_count)
            counts = subset.round_quotas(round_count - done, self.rng)
            subset.add(self._next_rows(next(turns), counts))
        report_progress("Choosing rows to learn from", round_count, round_count)

    def _next_rows(self, student: Learner, counts: IntArray) -> IntArray:
        """Train the student on the subset, and return the `counts[stratum]` rows of each stratum that help it most."""
        scored = self._draw_eligible(counts)
        probes = self.rng.permutation(len(self.teacher_predictions))[:_PROBE_ROWS]
        predicted = np.union1d(scored, probes)
        seed = int(self.rng.integers(2**31))
        predictions = np.empty_like(self.teacher_predictions)
        predictions[predicted] = student.fit_predict(self.task, self.subset.rows, predicted, seed)

        per_pick = int(np.clip(_MAX_CANDIDATES // counts.sum(), 1, _CANDIDATES_PER_PICK))
        candidate_counts = per_pick * counts
        if self.task.has_classes and not student.has_probabilities:
            # To such a student, a row that it gets right has no residual, so that row would beat every mistake whose
            # correction looks risky. A stratum with too few mistakes to choose among goes by reducible loss alone.
            mistakes = scored[self.task.loss(predictions[scored], scored) > 0]
            mistake_counts = np.bincount(self.subset.strata[mistakes], minlength=len(counts))
            candidate_counts = np.where(mistake_counts < candidate_counts, counts, candidate_counts)
        candidates = self.subset.first_per_stratum(self._by_reducible_loss(scored, predictions), candidate_counts)
        if per_pick == 1:
            return candidates

        # A leaf of a boosted tree holds several rows with similar targets, so a new row moves those, and only a little.
        points = self._points_with_predictions if student.is_boosting else self.task.points
        step = _BOOSTING_STEP if student.is_boosting else 1
        residuals = self.task.as_predictions(self.task.targets[candidates]) - predictions[candidates]
        picks = pick_by_influence(
            candidates=Residuals(points[candidates], step * residuals),
            probes=Residuals(points[probes], self.teacher_predictions[probes] - predictions[probes]),
            selected=points[self.subset.rows],
            strata=self.subset.strata[candidates],
            counts=counts,
        )
        return candidates[picks]

    def _draw_eligible(self, counts: IntArray) -> IntArray:
        """Draw the rows that the student will score, from each stratum in proportion to its count."""
        shuffled = self.rng.permutation(np.flatnonzero(self.is_eligible & self.subset.is_available))
        per_pick = max(_SCORED_ROWS // counts.sum(), _CANDIDATES_PER_PICK)
        return self.subset.first_per_stratum(shuffled, counts * per_pick)

    def _by_reducible_loss(self, rows: IntArray, predictions: Float32Array) -> IntArray:
        """Shuffle the rows, with weights that are the square of the student's loss in excess of the teacher's."""
        reducible_loss = self.task.loss(predictions[rows], rows) - self.task.loss(self.teacher_predictions[rows], rows)
        weights = np.maximum(reducible_loss, 1e-6) ** 2
        return rows[np.argsort(self.rng.exponential(size=len(rows)) / weights)]

    @cached_property
    def _points_with_predictions(self) -> Float32Array:
        """The features beside the teacher's predictions, which are scaled to have the same total variance."""
        points, predictions = self.task.points, self.teacher_predictions
        scale = np.sqrt(points.var(axis=0).sum() / max(predictions.var(axis=0).sum(), 0.01))
        return np.hstack([points, predictions * scale], dtype=np.float32)


@dataclass(frozen=True)
class Residuals:
    """Some rows, and how far the student's predictions for them fall short."""

    points: Float32Array  # (rows, columns)
    values: Float32Array  # (rows, outputs)


def pick_by_influence(
    candidates: Residuals, probes: Residuals, selected: Float32Array, strata: IntArray, counts: IntArray
) -> IntArray:
    """Return the indices of the candidates that would help the student most: `counts[stratum]` from each stratum.

    A candidate's residual is from its label, and a probe's is from the teacher's prediction. Instead of training the
    student again, we assume that a new row moves each probe's prediction by its influence times its residual. Each
    greedy pick lowers the probes' squared residuals most, given the earlier picks, so the rows of one round do not
    all correct the same mistake.
    """
    influence = _influence(candidates.points, probes.points, selected)
    overlap = (influence @ influence.T) * (candidates.values @ candidates.values.T)
    gains = 2 * ((influence @ probes.values) * candidates.values).sum(axis=1) - overlap.diagonal()
    remaining = counts.copy()
    picks = []
    for _ in range(counts.sum()):
        pick = int(np.where(remaining[strata] > 0, gains, -np.inf).argmax())
        picks.append(pick)
        remaining[strata[pick]] -= 1
        gains -= 2 * overlap[pick]
        gains[pick] = -np.inf
    return np.array(picks)


def _influence(candidates: Float32Array, probes: Float32Array, selected: Float32Array) -> Float32Array:
    """Return the weight that each candidate would have in each probe's prediction: (candidates, probes).

    It competes with the selected rows by inverse distance weighting (Shepard, 1968). Squared distances are taken
    relative to that of the probe's nearest selected row, so that their powers do not overflow.
    """
    search = NearestNeighbors(n_neighbors=min(_INFLUENCE_NEIGHBOURS, len(selected)), algorithm="brute").fit(selected)
    to_selected = search.kneighbors(probes)[0].astype(np.float32) ** 2 + 1e-6
    nearest = to_selected[:, 0]
    selected_weight = ((nearest[:, None] / to_selected) ** _INFLUENCE_POWER).sum(axis=1)
    ratios = np.minimum((euclidean_distances(candidates, probes, squared=True) + 1e-6) / nearest, 1e3)
    return 1 / (1 + selected_weight * ratios**_INFLUENCE_POWER)
