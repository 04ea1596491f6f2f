"""The rows that the teacher judges: all that may be chosen, or a bounded sample of a large parent."""

from dataclasses import replace
from functools import partial

import numpy as np

from coreset.arrays import Float64Array, IntArray
from coreset.dataset.parts import Part
from coreset.optimize.pool import CandidatePool, concatenate_pools
from coreset.runtime.compute import check_memory
from coreset.sampling.choosing import Choice
from coreset.sampling.planning import PartitionQuota
from coreset.teacher_student.models import MAX_CLASSES

MOST_ROWS = 100_000
_MOST_VALUES = 25_000_000
_ROWS_A_PLACE = 4  # however large the subset or a stratum's quota, there is a choice
_ROWS_A_CLASS = 20
_COPIES_OF_PREDICTIONS = 7
_BYTES_A_VALUE, _BYTES_A_ROW, _BYTES_FOR_MODELS = 12, 400, 100_000_000


def learning_sample(choice: Choice) -> CandidatePool:
    """Its strata are those of the plan's quotas. It depends on the data and the seed, and never on the memory."""
    parent, plan, census = choice.parent, choice.plan, choice.plan.census
    values = _values_a_row(choice)
    class_chances = _class_chances(choice, min(MOST_ROWS, _MOST_VALUES // values))
    rows = _expected_rows(choice, class_chances)
    needed = _BYTES_FOR_MODELS + rows * (_BYTES_A_VALUE * values + _BYTES_A_ROW)
    check_memory(needed, parent.resources.memory, f"--for training with --size {plan.demand.size:,}")
    strata = np.split(plan.quotas.joins[census.stratum], census.bounds[1:-1])
    task = partial(_draw, class_chances)
    return concatenate_pools(
        list(parent.run("Sampling rows to learn from", task, zip(plan.partitions, strata, strict=True)))
    )


def _values_a_row(choice: Choice) -> int:
    """Its bins take half as much room as its numbers."""
    reference = choice.parent.reference
    numbers = reference.space.dimensions + len(reference.encoder.inputs.one_hot_axes)
    predictions = _COPIES_OF_PREDICTIONS * min(len(choice.plan.census.class_names), MAX_CLASSES)
    return numbers + len(reference.space.axes) // 2 + predictions


def _free_in_classes(choice: Choice) -> Float64Array:
    strata = choice.plan.census.strata
    return np.bincount(strata.classes, strata.free)


def _class_chances(choice: Choice, most_rows: int) -> Float64Array:
    """Each row has the same chance, except that a rare class must not be missed."""
    free = _free_in_classes(choice)
    fewest = min(_ROWS_A_CLASS, most_rows / len(free))
    return np.maximum(most_rows / max(1, free.sum()), fewest / np.maximum(free, 1))


def _expected_rows(choice: Choice, class_chances: Float64Array) -> int:
    free = _free_in_classes(choice)
    wanted = np.maximum(class_chances * free, _ROWS_A_PLACE * choice.plan.quotas.class_shares)
    return int(np.minimum(wanted, free).sum()) + len(choice.plan.census.marks.pinned)


def _draw(class_chances: Float64Array, part: Part, share: tuple[PartitionQuota, IntArray]) -> CandidatePool:
    """One whole trial comes along with the kept rows, so that every quota can be met."""
    quota, strata = share
    pool = replace(quota.pool(part), stratum=strata[part.stratum])
    chance = np.maximum(class_chances[pool.keys[0]], _ROWS_A_PLACE * pool.probability)
    is_taken = part.standing(quota.marks).free & (quota.random(1).random(len(part)) < chance)
    is_taken[quota.lottery(part).draw(0)] = True
    return pool.take(np.flatnonzero(is_taken | pool.kept))
