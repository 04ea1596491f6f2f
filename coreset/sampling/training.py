"""`--for training`: the rows that models learn most from. `coreset.teaching` has the method."""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from coreset.arrays import BoolArray, IntArray
from coreset.dataset.encoded import EncodedParent
from coreset.errors import CoresetError
from coreset.optimize import tuning
from coreset.optimize.clustering import thin_pool
from coreset.optimize.pool import CandidatePool
from coreset.optimize.refine import RefinementGoal, refine
from coreset.options import SearchOptions
from coreset.sampling.choosing import Choice
from coreset.sampling.labels import has_classes, label_of, label_values
from coreset.sampling.learning_inputs import encoded_numbers, own_columns, wants_own_columns
from coreset.sampling.learning_sample import learning_sample
from coreset.sampling.lesson import Lesson
from coreset.sampling.planning import Plan
from coreset.sampling.subset import Subset
from coreset.teacher_student.models import LearningTask, UserStudent
from coreset.teacher_student.students import StratumQuotas, TrainingRows, select_by_reducible_loss


def taught(choice: Choice, search: SearchOptions) -> Subset:
    """Excluded rows are not in the sample, so a test set's labels never reach the teacher."""
    parent, plan = choice.parent, choice.plan
    sample = learning_sample(choice)
    labelled, task = _task(parent, sample)
    random = np.random.default_rng((*plan.seed, 5))
    teaching = select_by_reducible_loss(
        task,
        _demand(choice, sample, labelled),
        partial(_typical, parent, labelled, search.refine, random),
        student=_student(search.student, parent, labelled, task),
        seed=int(random.integers(2**31)),
        jobs=parent.jobs,
    )
    is_chosen = np.isin(sample.rows, labelled.rows[teaching.rows])
    subset = choice.recorder(replace(sample, selected=is_chosen, weight=np.ones(len(sample))))
    return replace(subset, lesson=_lesson(plan, sample, labelled, teaching))


def _task(parent: EncodedParent, sample: CandidatePool) -> tuple[CandidatePool, LearningTask]:
    """The sample's rows that have a label, which only kept ones may lack, and what is to be learnt from them."""
    label = label_of(parent)
    values = label_values(parent.parent.table.take(sample.rows, [label.name])[label.name], label)
    places = np.flatnonzero(~np.isnan(values))
    if len(np.unique(values[places])) < 2:
        raise CoresetError(f'--for training needs two values of the label to tell apart, and "{label.name}" has fewer.')
    labelled = sample if len(places) == len(sample) else sample.take(places)
    return labelled, LearningTask.of(encoded_numbers(parent, labelled), values[places], has_classes(label))


def _demand(choice: Choice, sample: CandidatePool, labelled: CandidatePool) -> StratumQuotas:
    """Unless shares were asked for, the classes that are harder to learn get more rows."""
    wishes, quotas = choice.plan.demand, choice.plan.quotas
    size = wishes.size - (len(sample) - len(labelled))
    kept = np.flatnonzero(labelled.kept)
    if not (choice.parent.parent.stratify or wishes.balance or wishes.min_per_class):
        return StratumQuotas(size, kept)
    kept_in_strata = np.bincount(labelled.stratum[kept], minlength=len(quotas.rows))
    return StratumQuotas(size, kept, labelled.stratum, quotas.rows + kept_in_strata)


def _student(estimator: Any, parent: EncodedParent, labelled: CandidatePool, task: LearningTask) -> UserStudent | None:
    if estimator is None:
        return None
    if wants_own_columns(estimator):
        return UserStudent(estimator, own_columns(parent.parent, labelled.rows), needs_order=True)
    return UserStudent(estimator, task.points.__getitem__)


def _typical(
    parent: EncodedParent,
    labelled: CandidatePool,
    refines: bool,
    random: np.random.Generator,
    mask: BoolArray,
    size: int,
) -> IntArray:
    """The places of `size` of the masked rows that look like them all."""
    pool = _with_random_rows(labelled, np.flatnonzero(mask), size, random)
    if not refines:
        return pool.rows[pool.selected]
    pool = thin_pool(pool, parent.metric, tuning.POOL_FACTOR * tuning.effort(size), random, parent.jobs)
    wanted = parent.reference.count(pool.bins, pool.latent, pool.mass).scaled(size)
    return pool.rows[refine(pool, parent.metric, wanted, RefinementGoal(), random, parent.jobs)]


def _with_random_rows(
    labelled: CandidatePool, places: IntArray, size: int, random: np.random.Generator
) -> CandidatePool:
    """The rows at these places as a parent of their own, in one stratum, with `size` of them drawn."""
    chance = np.full(len(places), size / len(places))
    return replace(
        labelled.take(places),
        rows=places,
        stratum=np.zeros(len(places), np.int64),
        mass=chance,
        probability=chance,
        selected=random.permutation(len(places)) < size,
    )


def _lesson(plan: Plan, sample: CandidatePool, labelled: CandidatePool, teaching: TrainingRows) -> Lesson:
    strata = plan.census.strata
    return Lesson(
        judged=len(labelled),
        is_sampled=bool(len(sample) < strata.free.sum() + strata.pinned.sum()),
        doubtful=labelled.rows[teaching.suspected_errors],
        unlabelled=plan.census.marks.unlabelled,
    )
