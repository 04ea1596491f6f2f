"""Choose rows to learn from: a teacher, a core of typical rows, then rounds of what students still get wrong.

This follows selection by reducible loss (Mindermann et al., 2022) with cheap proxy models (Coleman et al., 2020).
"""

from __future__ import annotations

import warnings
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from itertools import cycle
from math import ceil

import numpy as np
from threadpoolctl import threadpool_limits

from coreset.arrays import BoolArray, Float32Array, IntArray
from coreset.runtime.progress import report_progress
from coreset.teacher_student.influence import Gaps, most_helpful
from coreset.teacher_student.models import Learner, LearningTask, UserStudent, students
from coreset.teacher_student.teacher import Verdict, judge

Typical = Callable[
    [BoolArray, int], IntArray
]  # so many of the masked rows that look like them all, by position among all rows

_ROUNDS = 36
_CORE_SHARE = 0.1
_SMALLEST_CORE = 30  # fewer rows are too few for a student


@dataclass(frozen=True)
class TrainingRows:
    rows: IntArray  # in ascending order, the kept ones included
    suspected_errors: IntArray  # the likely label errors that were left out, most doubtful first


def select_by_reducible_loss(
    task: LearningTask,
    demand: StratumQuotas,
    typical: Typical,
    *,
    student: UserStudent | None = None,
    seed: int = 0,
    jobs: int = 1,
) -> TrainingRows:
    """`student` takes the place of the usual ones."""
    if student:
        student.check_kind(task)
    random = np.random.default_rng(seed)
    places = Places(demand, len(task.labels))
    # Quick models need not converge, and the libraries' rounding depends on their number of threads.
    with warnings.catch_warnings(action="ignore"), threadpool_limits(1):
        verdict = judge(task, random, jobs)
        _start(task, places, verdict, _core(task, places, verdict, typical))
        is_eligible = places.eligible(
            verdict.is_confirmed & ~task.is_rare, verdict.is_doubtful | task.is_rare, verdict.doubt
        )
        _teach(Course(task, verdict.predictions, is_eligible, places, random), [student] if student else students(task))
    doubtful = np.flatnonzero(verdict.is_doubtful & ~places.is_chosen)
    return TrainingRows(places.rows, doubtful[np.argsort(-verdict.doubt[doubtful], kind="stable")])


def _core(task: LearningTask, places: Places, verdict: Verdict, typical: Typical) -> IntArray:
    """No model learns the rare classes, so typical rows take their whole share of the subset."""
    is_eligible = places.eligible(verdict.is_confirmed, verdict.is_doubtful, verdict.doubt)
    room = int(places.room.sum())
    rare = ceil(room * (task.is_rare & places.is_free).sum() / max(1, places.is_free.sum()))
    common = min(room - rare, max(round((room - rare) * _CORE_SHARE), _SMALLEST_CORE))
    parts = [(is_eligible & ~task.is_rare, common), (is_eligible & task.is_rare, rare)]
    return np.concatenate([_typical_rows(typical, mask, size) for mask, size in parts])


def _typical_rows(typical: Typical, mask: BoolArray, size: int) -> IntArray:
    return typical(mask, size) if 0 < size < mask.sum() else np.flatnonzero(mask)[:size]


def _start(task: LearningTask, places: Places, verdict: Verdict, core: IntArray) -> None:
    """The core, after a row for each class if there is room for them all."""
    if task.has_classes:
        rows = np.concatenate([core, np.argsort(verdict.doubt, kind="stable")])
        rows = rows[places.is_free[rows] & ~np.isin(task.labels[rows], task.labels[places.rows])]
        firsts = rows[np.unique(task.labels[rows], return_index=True)[1]]
        if len(firsts) <= places.room.sum():
            places.offer(firsts)
    places.offer(core)


def _teach(course: Course, learners: list[Learner]) -> None:
    places = course.places
    turns = cycle(learners)
    for rounds_left in range(min(_ROUNDS, places.room.sum()), 0, -1):
        counts = places.part_of_room(rounds_left, course.random)
        places.offer(course.next_rows(next(turns), counts))
        report_progress("Choosing rows to learn from", len(places.rows), int(places.quotas.sum()))


"""The subset's places, and which rows may still fill them."""


_ROWS_A_PLACE = 3


@dataclass(frozen=True)
class StratumQuotas:
    """The size and the quotas count the kept rows. The caller has checked that the rows can meet them."""

    size: int
    kept: IntArray | None = None
    strata: IntArray | None = None  # each row's, numbered from 0
    quotas: IntArray | None = None  # exactly how many rows each stratum gets; they add up to the size


class Places:
    """A subset as it fills. Without quotas, all rows are one stratum."""

    def __init__(self, demand: StratumQuotas, row_count: int) -> None:
        self.strata = np.zeros(row_count, np.int64) if demand.strata is None else demand.strata
        self.quotas = np.array([demand.size]) if demand.quotas is None else demand.quotas
        self.is_chosen = np.zeros(row_count, bool)
        if demand.kept is not None:
            self.is_chosen[demand.kept] = True

    @property
    def rows(self) -> IntArray:
        return np.flatnonzero(self.is_chosen)

    @property
    def room(self) -> IntArray:
        """Each stratum's empty places."""
        return self.quotas - np.bincount(self.strata[self.is_chosen], minlength=len(self.quotas))

    @property
    def is_free(self) -> BoolArray:
        return ~self.is_chosen & (self.room > 0)[self.strata]

    def offer(self, rows: IntArray) -> None:
        """Take these distinct rows in order, each if its stratum still has room."""
        self.is_chosen[self.first_of_each(rows[self.is_free[rows]], self.room)] = True

    def first_of_each(self, rows: IntArray, counts: IntArray) -> IntArray:
        """The first rows of each stratum, as many as its count."""
        rows = rows[np.argsort(self.strata[rows], kind="stable")]
        strata = self.strata[rows]
        place = np.arange(len(rows)) - np.searchsorted(strata, strata)
        return rows[place < counts[strata]]

    def eligible(self, is_confirmed: BoolArray, is_suspect: BoolArray, doubt: Float32Array) -> BoolArray:
        """The confirmed rows and, in a stratum that has too few, the least doubtful of the others.

        A subset of nearly all the confirmed rows would hold no hard ones, so each place is left a choice of several.
        Suspect rows come in only to fill the places.
        """
        by_trust = np.lexsort((doubt, is_suspect, ~is_confirmed))
        by_trust = by_trust[self.is_free[by_trust]]
        is_eligible = is_confirmed.copy()
        is_eligible[self.first_of_each(by_trust[~is_suspect[by_trust]], _ROWS_A_PLACE * self.room)] = True
        is_eligible[self.first_of_each(by_trust, self.room)] = True
        return is_eligible & self.is_free

    def part_of_room(self, parts: int, random: np.random.Generator) -> IntArray:
        """One of so many equal parts of the empty places, by stratum, so that the strata fill at the same pace."""
        empty = np.repeat(np.arange(len(self.quotas)), self.room)
        return np.bincount(empty[random.integers(parts) :: parts], minlength=len(self.quotas))


"""One round: a student trains on the subset, and the rows that would mend most of its mistakes join it."""


_TESTED = 6_000  # eligible rows that a student predicts, so that a round's time does not grow with the parent
_PROBES = 6_000  # rows that stand for the parent when a candidate's worth is judged
_CANDIDATES_PER_PLACE = 20
_MOST_CANDIDATES = 1_000
_BOOSTING_STEP = 0.2


@dataclass(frozen=True)
class Course:
    task: LearningTask
    teacher: Float32Array  # its predictions for every row
    is_eligible: BoolArray
    places: Places
    random: np.random.Generator

    def next_rows(self, student: Learner, counts: IntArray) -> IntArray:
        """`counts` new rows for each stratum."""
        tested = self._draw_tested(counts)
        probes = self.random.permutation(len(self.teacher))[:_PROBES]
        asked = np.union1d(tested, probes)
        guesses = np.empty_like(self.teacher)
        guesses[asked] = student.predict(self.task, self.places.rows, asked, int(self.random.integers(2**31)))
        per_place = int(np.clip(_MOST_CANDIDATES // counts.sum(), 1, _CANDIDATES_PER_PLACE))
        candidates = self.places.first_of_each(self._by_reducible_loss(tested, guesses), per_place * counts)
        if per_place == 1:
            return candidates
        return self._most_helpful(candidates, probes, guesses, counts, student)

    def _most_helpful(
        self, candidates: IntArray, probes: IntArray, guesses: Float32Array, counts: IntArray, student: Learner
    ) -> IntArray:
        """A leaf of boosting holds several rows with like answers, so a new one moves those, and only a little."""
        points = self._points_with_answers if student.is_boosting else self.task.points
        step = _BOOSTING_STEP if student.is_boosting else 1
        shortfall = self.task.as_predictions(self.task.answers[candidates]) - guesses[candidates]
        picks = most_helpful(
            candidates=Gaps(points[candidates], step * shortfall),
            probes=Gaps(points[probes], self.teacher[probes] - guesses[probes]),
            chosen=points[self.places.rows],
            strata=self.places.strata[candidates],
            counts=counts,
        )
        return candidates[picks]

    @cached_property
    def _points_with_answers(self) -> Float32Array:
        """The points beside the teacher's predictions, which are scaled to count as much."""
        scale = np.sqrt(self.task.points.var(axis=0).sum() / max(self.teacher.var(axis=0).sum(), 0.01))
        return np.hstack([self.task.points, self.teacher * scale], dtype=np.float32)

    def _draw_tested(self, counts: IntArray) -> IntArray:
        waiting = self.random.permutation(np.flatnonzero(self.is_eligible & self.places.is_free))
        return self.places.first_of_each(waiting, counts * max(_TESTED // counts.sum(), _CANDIDATES_PER_PLACE))

    def _by_reducible_loss(self, rows: IntArray, guesses: Float32Array) -> IntArray:
        """The rows in a random order that favours those where the student's loss most exceeds the teacher's."""
        excess = self.task.loss(guesses[rows], rows) - self.task.loss(self.teacher[rows], rows)
        return rows[np.argsort(self.random.exponential(size=len(rows)) / np.maximum(excess, 1e-6) ** 2)]
