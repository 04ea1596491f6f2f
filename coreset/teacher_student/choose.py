"""Choose rows to learn from: a teacher, a core of typical rows, then rounds of what students still get wrong.

This follows selection by reducible loss (Mindermann et al., 2022) with cheap proxy models (Coleman et al., 2020).
"""

import warnings
from collections.abc import Callable
from dataclasses import dataclass
from itertools import cycle
from math import ceil

import numpy as np
from threadpoolctl import threadpool_limits

from coreset.arrays import BoolArray, IntArray
from coreset.runtime.progress import report_progress
from coreset.teacher_student.models import Learner, Student, students
from coreset.teacher_student.places import Demand, Places
from coreset.teacher_student.rounds import Course
from coreset.teacher_student.task import Task
from coreset.teacher_student.teacher import Verdict, judge

Typical = Callable[
    [BoolArray, int], IntArray
]  # so many of the masked rows that look like them all, by position among all rows

_ROUNDS = 36
_CORE_SHARE = 0.1
_SMALLEST_CORE = 30  # fewer rows are too few for a student


@dataclass(frozen=True)
class Teaching:
    rows: IntArray  # in ascending order, the kept ones included
    doubtful: IntArray  # the likely label errors that were left out, most doubtful first


def choose(
    task: Task, demand: Demand, typical: Typical, *, student: Student | None = None, seed: int = 0, jobs: int = 1
) -> Teaching:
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
    return Teaching(places.rows, doubtful[np.argsort(-verdict.doubt[doubtful], kind="stable")])


def _core(task: Task, places: Places, verdict: Verdict, typical: Typical) -> IntArray:
    """No model learns the rare classes, so typical rows take their whole share of the subset."""
    is_eligible = places.eligible(verdict.is_confirmed, verdict.is_doubtful, verdict.doubt)
    room = int(places.room.sum())
    rare = ceil(room * (task.is_rare & places.is_free).sum() / max(1, places.is_free.sum()))
    common = min(room - rare, max(round((room - rare) * _CORE_SHARE), _SMALLEST_CORE))
    parts = [(is_eligible & ~task.is_rare, common), (is_eligible & task.is_rare, rare)]
    return np.concatenate([_typical_rows(typical, mask, size) for mask, size in parts])


def _typical_rows(typical: Typical, mask: BoolArray, size: int) -> IntArray:
    return typical(mask, size) if 0 < size < mask.sum() else np.flatnonzero(mask)[:size]


def _start(task: Task, places: Places, verdict: Verdict, core: IntArray) -> None:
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
