"""Select rows for training: start with typical rows, then repeatedly add rows that student models still get wrong.

This follows selection by reducible loss (Mindermann et al., 2022) with cheap proxy models (Coleman et al., 2020). A
teacher, trained on all the rows, tells which labels to trust and how low a row's loss can go. In each round a few
students train on the subset so far, and the subset gains the rows that would bring them closest to the teacher.
That is judged on *probes*, which are random rows that represent the dataset. A *pick* is one row that a round adds.
"""

import warnings
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, partial, reduce
from itertools import cycle, product
from math import ceil
from operator import add
from typing import Any

import numpy as np
from threadpoolctl import threadpool_limits

from coreset.arrays import BoolArray, Float32Array, Float64Array, IntArray, no_rows
from coreset.runtime.compute import current_limits, spare_bytes
from coreset.runtime.progress import report_progress
from coreset.runtime.workers import Workers
from coreset.teacher_student.calibration import BoostingCheck, LinearCheck, LinearFit
from coreset.teacher_student.influence import Gains, estimate_gains, pick_greedily
from coreset.teacher_student.models import Learner, LearningTask, UserStudent, reference_boosting, student_teams
from coreset.teacher_student.teacher import LabelAssessment, assess_labels

# Given a mask and a size, this returns the indices of that many of the masked rows, which are typical of them all.
TypicalSampler = Callable[[BoolArray, int], IntArray]

_ROUNDS = 18  # The number of rounds for a team of students. A single student gets twice as many.
_START_SHARE = 0.1  # The subset starts with this share of typical rows.
_MIN_START_SIZE = 30  # A student needs at least this many rows to start from.
_ELIGIBLE_PER_PICK = 3  # A stratum with too few trusted rows admits others, until it has this many for each pick.
_SCORED_ROWS = 6_000  # A student scores about this many eligible rows, so a round's time does not grow with the data.
_PROBE_ROWS = 4_000  # The number of probes in each round.
_PROBE_BLOCKS = 2  # The probes are split into this many tasks for the threads.
_CANDIDATES_PER_PICK = 20  # The rows whose influence is estimated, for each row that a round adds.
_MAX_CANDIDATES = 1_000  # The limit on those rows in one round.
_BOOSTING_STEP = 0.2  # A new row moves the predictions of boosted trees by about this share of its residual.
_MIN_CALIBRATED_SIZE = 50  # On fewer rows, models vary too much from one subset to the next to be compared.
_RECOVERY_ROUNDS = 2  # Boosting is not checked in this many final rounds, so that the linear model can recover.
_SURPRISING_SHARE = 0.3  # If boosting is overconfident, this share of a round goes to rows that surprise it.
_MIN_ROWS_FOR_PROCESSES = 5_000  # With fewer rows, a process would take longer to start than it saves.
_MAX_JOBS = 9  # No step has more models to train at once.
_BYTES_PER_JOB = 250_000_000  # A worker's libraries and models.
_JOB_BYTES_PER_VALUE = 24  # A job also holds copies of the points and the predictions.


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

        A subset that took nearly all the trusted rows could not favour the hard ones, so each pick gets several rows
        to choose from. Suspected label errors are eligible only where the quota cannot be filled without them.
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
    calibrate: bool = True,
    seed: int = 0,
    jobs: int = 1,
) -> TrainingRows:
    """Select the rows that models learn most from.

    With `calibrate`, the subset is also checked against a linear model and boosted trees. A `student` replaces the
    built-in ones, and the rows are then meant for that model alone.
    """
    if student:
        student.check_suits(task)
    rng = np.random.default_rng(seed)
    subset = GrowingSubset(quotas, len(task.labels))
    # Quick models need not converge, and the libraries' rounding depends on their number of threads.
    with warnings.catch_warnings(action="ignore"), threadpool_limits(1), _start_workers(task, jobs) as workers:
        assessment = assess_labels(task, rng, workers)
        typical = _typical_rows(task, subset, assessment, sample_typical)
        if task.has_classes:
            _add_one_row_per_class(task, subset, assessment, typical)
        subset.add(typical)
        # The typical rows hold the rare classes' whole share, so more are added only if no other row is left.
        is_eligible = subset.eligible(
            assessment.is_trusted & ~task.is_rare, assessment.is_suspect | task.is_rare, assessment.error_score
        )
        rounds = _Rounds(task, assessment.predictions, is_eligible, subset, rng, workers)
        if calibrate and not student and quotas.size >= _MIN_CALIBRATED_SIZE and subset.remaining.any():
            rounds.linear_check = LinearCheck(task, quotas.size, rng, workers)
            # A subset with most of the rows leaves too few to hold out.
            if (boosting := reference_boosting(task)) and 2 * quotas.size <= len(task.labels):
                rounds.boosting_check = BoostingCheck(task, boosting, assessment, quotas.size, rng, workers)
        rounds.run([[student]] if student else student_teams(task))
    suspects = np.flatnonzero(assessment.is_suspect & ~subset.is_selected)
    suspects = suspects[np.argsort(-assessment.error_score[suspects], kind="stable")]
    suggested_labels = task.as_labels(assessment.predictions[suspects])
    return TrainingRows(subset.rows, suspects, assessment.error_score[suspects], suggested_labels)


def _start_workers(task: LearningTask, jobs: int) -> Workers:
    """Start as many jobs as fit in memory, with processes if the task is large enough to pay for them."""
    values = len(task.labels) * (task.points.shape[1] + task.output_count)
    affordable = spare_bytes(current_limits().memory) // (_BYTES_PER_JOB + _JOB_BYTES_PER_VALUE * values)
    jobs = max(1, min(jobs, _MAX_JOBS, affordable))
    return Workers(jobs, processes=jobs - 1 if len(task.labels) >= _MIN_ROWS_FOR_PROCESSES else 0)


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


@dataclass
class _Rounds:
    """The rounds in which teams of students take turns to add rows to the subset."""

    task: LearningTask
    teacher_predictions: Float32Array
    is_eligible: BoolArray
    subset: GrowingSubset
    rng: np.random.Generator
    workers: Workers
    linear_check: LinearCheck | None = None
    boosting_check: BoostingCheck | None = None
    has_missed_goal: bool = False  # Whether the last round's eligible rows could not correct the linear model.

    def run(self, teams: list[list[Learner]]) -> None:
        """Fill the subset."""
        turns = cycle(teams)
        round_count = min(_ROUNDS if len(teams[0]) > 1 else 2 * _ROUNDS, int(self.subset.remaining.sum()))
        for done in range(round_count):
            report_progress("Choosing rows to learn from", done, round_count)
            rounds_left = round_count - done
            self._run_round(next(turns), rounds_left, checks_boosting=_RECOVERY_ROUNDS < rounds_left < done)
        report_progress("Choosing rows to learn from", round_count, round_count)

    def _run_round(self, students: list[Learner], rounds_left: int, checks_boosting: bool) -> None:
        subset = self.subset
        counts = subset.round_quotas(rounds_left, self.rng)
        scored = self._draw_eligible(counts)
        probes = self.rng.permutation(len(self.teacher_predictions))[:_PROBE_ROWS]
        correctors = self.rng.permutation(scored)[:_SCORED_ROWS]
        if self.has_missed_goal:  # The trusted labels alone can be biased, for example if the noise is skewed.
            correctors = np.union1d(correctors, probes[self.task.is_learnable[probes]])
        predictions, linear, surprising = self._train(students, np.union1d(scored, probes), checks_boosting)
        # Each round removes its share of the harm to the linear model, so that none is left at the end.
        goal = linear.harm * (rounds_left - 1) / rounds_left if linear else 0

        surprising = surprising[subset.is_available[surprising] & (counts > 0)[subset.strata[surprising]]]
        surprising = subset.first_per_stratum(surprising[: ceil(_SURPRISING_SHARE * counts.sum())], counts)
        subset.add(surprising)
        linear = linear and linear.after_adding(surprising)
        counts -= np.bincount(subset.strata[surprising], minlength=len(counts))

        ranked = self._by_reducible_loss(scored, predictions)
        batches = _split_counts(counts, _MAX_CANDIDATES // 2)
        for batch in batches:
            ranked = ranked[~subset.is_selected[ranked]]
            candidates = self._shortlist(students[0], predictions[0], ranked, batch)
            if linear and linear.harm:
                helpful = linear.most_helpful_first(correctors[subset.is_available[correctors]])
                candidates = np.union1d(candidates, subset.first_per_stratum(helpful, batch))
            if len(batches) == 1:
                gains = self._estimate_gains(students, predictions, candidates, probes, int(batch.sum()))
            else:  # The interactions of so many rows are unknown, so they are ranked by reducible loss alone.
                ranks = np.full(len(subset.strata), np.inf, np.float32)
                ranks[ranked] = np.arange(len(ranked)) / len(candidates)
                gains = Gains(np.exp(-ranks[candidates]), np.zeros((len(candidates), len(candidates)), np.float32))
            strata = subset.strata[candidates]
            if linear:
                picks = linear.pick(gains, candidates, strata, batch, goal)
                linear = linear.after_adding(picks)
            else:
                picks = candidates[pick_greedily([(1, gains)], strata, batch)]
            subset.add(picks)
        self.has_missed_goal = linear is not None and linear.harm > goal

    def _train(
        self, students: list[Learner], predicted: IntArray, checks_boosting: bool
    ) -> tuple[list[Float32Array], LinearFit | None, IntArray]:
        """Return the students' predictions, the linear model, and the rows that surprise overconfident boosting."""
        rows, seed = self.subset.rows, int(self.rng.integers(2**31))
        boosting_check = self.boosting_check if checks_boosting else None
        tasks: list[Callable[[], Any]] = [
            partial(boosting_check.missing_rows, rows, seed) if boosting_check else no_rows,
            *(partial(self._predict, student, rows, predicted, seed) for student in students),
            lambda: self.linear_check and self.linear_check.fit(rows),
        ]
        surprising, *predictions, linear = self.workers.run(tasks)
        return predictions, linear, surprising

    def _predict(self, student: Learner, train: IntArray, test: IntArray, seed: int) -> Float32Array:
        """Return a matrix with a row for every row of the task, of which only the test rows are filled."""
        workers = None if isinstance(student, UserStudent) else self.workers  # Another process may not know its class.
        predictions = np.empty_like(self.teacher_predictions)
        predictions[test] = student.fit_predict(self.task, train, test, seed, workers)
        return predictions

    def _shortlist(self, student: Learner, predictions: Float32Array, ranked: IntArray, counts: IntArray) -> IntArray:
        """Return the first of the ranked rows, several for each pick."""
        subset = self.subset
        candidate_counts = counts * min(_MAX_CANDIDATES // counts.sum(), _CANDIDATES_PER_PICK)
        if self.task.has_classes and not student.has_probabilities:
            # For such a student a correct row has no residual, so it would beat every mistake whose correction looks
            # risky. A stratum with too few mistakes to choose from is therefore ranked by reducible loss alone.
            mistakes = ranked[self.task.loss(predictions[ranked], ranked) > 0]
            mistake_counts = np.bincount(subset.strata[mistakes], minlength=len(counts))
            candidate_counts = np.where(mistake_counts < candidate_counts, counts, candidate_counts)
        return subset.first_per_stratum(ranked, candidate_counts)

    def _estimate_gains(
        self,
        students: list[Learner],
        predictions: list[Float32Array],
        candidates: IntArray,
        probes: IntArray,
        count: int,
    ) -> Gains:
        """Return the students' mean gains from the candidates. Students with the same features share one estimate."""
        labels, selected = self.task.as_predictions(self.task.targets[candidates]), self.subset.rows

        def estimate(is_boosting: bool, block: IntArray) -> list[Gains]:
            # A leaf of a boosted tree holds rows with similar targets, so a new row moves those, and only a little.
            points, step = (self._points_with_predictions, _BOOSTING_STEP) if is_boosting else (self.task.points, 1)
            residuals = [
                (step * (labels - predicted[candidates]), self.teacher_predictions[block] - predicted[block])
                for student, predicted in zip(students, predictions, strict=True)
                if student.is_boosting == is_boosting
            ]
            return estimate_gains(points[candidates], points[block], points[selected], residuals)

        spaces = sorted({student.is_boosting for student in students})
        blocks = np.array_split(probes, min(_PROBE_BLOCKS, len(probes)))
        results = self.workers.run([partial(estimate, space, block) for block, space in product(blocks, spaces)])
        parts = [gains for result in results for gains in result]  # Block by block, and in each student by student.
        totals = [reduce(add, parts[index :: len(students)]).normalised(count) for index in range(len(students))]
        return reduce(add, totals).normalised(count)

    def _draw_eligible(self, counts: IntArray) -> IntArray:
        """Draw the rows that the student will score, from each stratum in proportion to its count."""
        shuffled = self.rng.permutation(np.flatnonzero(self.is_eligible & self.subset.is_available))
        per_pick = max(_SCORED_ROWS // counts.sum(), _CANDIDATES_PER_PICK)
        return self.subset.first_per_stratum(shuffled, counts * per_pick)

    def _by_reducible_loss(self, rows: IntArray, predictions: list[Float32Array]) -> IntArray:
        """Shuffle the rows, with weights that are the squares of the students' losses in excess of the teacher's."""
        teacher_loss = self.task.loss(self.teacher_predictions[rows], rows)
        losses = np.array([self.task.loss(predicted[rows], rows) for predicted in predictions])
        weights = (np.maximum(losses - teacher_loss, 1e-6) ** 2).sum(axis=0)
        return rows[np.argsort(self.rng.exponential(size=len(rows)) / weights)]

    @cached_property
    def _points_with_predictions(self) -> Float32Array:
        """The features beside the teacher's predictions, which are scaled to have the same total variance."""
        points, predictions = self.task.points, self.teacher_predictions
        scale = np.sqrt(points.var(axis=0).sum() / max(predictions.var(axis=0).sum(), 0.01))
        return np.hstack([points, predictions * scale], dtype=np.float32)


def _split_counts(counts: IntArray, limit: int) -> list[IntArray]:
    """Split the counts of the strata evenly into as few batches as hold at most `limit` rows each."""
    strata = np.repeat(np.arange(len(counts)), counts)
    batch_count = ceil(len(strata) / limit)
    return [np.bincount(strata[start::batch_count], minlength=len(counts)) for start in range(batch_count)]
