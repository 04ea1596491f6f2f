"""One round: a student trains on the subset, and the rows that would mend most of its mistakes join it."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from coreset.arrays import BoolArray, Float32Array, IntArray
from coreset.teacher_student.influence import Gaps, most_helpful
from coreset.teacher_student.models import Learner
from coreset.teacher_student.places import Places
from coreset.teacher_student.task import Task

_TESTED = 6_000  # eligible rows that a student predicts, so that a round's time does not grow with the parent
_PROBES = 6_000  # rows that stand for the parent when a candidate's worth is judged
_CANDIDATES_PER_PLACE = 20
_MOST_CANDIDATES = 1_000
_BOOSTING_STEP = 0.2


@dataclass(frozen=True)
class Course:
    task: Task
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
