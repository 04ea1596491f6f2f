"""What a selection's summary must say of its weights and its shares."""

import numpy as np

from coreset.arrays import Float64Array
from coreset.dataset.roles import Roles
from coreset.divergence.divergence import normalize
from coreset.errors import pluralize
from coreset.sampling.planning import Plan
from coreset.sampling.subset import Subset

_FEW_IN_CLASS = 10
_MUCH_MISPLACED = 0.02


def weight_notes(plan: Plan, weights: Float64Array, misplaced: float) -> list[str]:
    notes = []
    are_even = weights.min() == weights.max()
    if plan.demand.by_lot:
        notes.append(_promise(plan, are_even))
    if plan.census.leans:
        notes.append("Doubtful rows had higher chances, so a plain mean of these rows is wrong.")
    elif not are_even:
        cause = "The class shares are bent on purpose" if plan.quotas.bent else "The rows do not count equally"
        notes.append(f"{cause}. --write-weights NAME adds the weights that a mean over them needs.")
    if misplaced > _MUCH_MISPLACED:
        notes.append(f"No chosen row can stand for {misplaced:.0%} of the data, so even weighted means are off.")
    return notes


def _promise(plan: Plan, are_even: bool) -> str:
    """A sample by lot speaks only for the rows that had a chance.

    Where the weights' sum varies from draw to draw, a weighted mean is a ratio, and not quite unbiased.
    """
    marks, drawn = plan.census.marks, "The rows were drawn by lot from compact cells"
    scores = "scores" if are_even else "weighted scores"
    if marks.tilt:
        return f"{drawn}, by chances that only approximate the target, so scores on them may be off."
    if plan.leaves_rows_no_chance:
        return f"{drawn}, but the kept rows leave some others no chance, so scores on them may be off. Raise --size."
    if len(marks.excluded):
        excluded = pluralize(len(marks.excluded), "excluded row")
        return f"{drawn}. Their {scores} stand for the data without its {excluded}, and not for the whole."
    if marks.copies is not None:
        return f"{drawn}. Their {scores} stand for the whole if each row's duplicates score as it does."
    if plan.census.leans or plan.quotas.bent or (plan.is_reweighted and not are_even):
        return f"{drawn}, by known chances, so their {scores} stand for the whole."
    return f"{drawn}, so {scores} on them are unbiased."


def share_notes(plan: Plan, subset: Subset, roles: Roles) -> list[str]:
    notes, class_rows = [], plan.census.class_rows
    if len(subset.rows) != plan.demand.size:
        notes.append(
            f"Whole groups give {pluralize(len(subset.rows), 'row')} where {plan.demand.size:,} were asked for."
        )
    if roles.group and (miss := np.abs(normalize(subset.class_rows) - normalize(class_rows)).max()) > _MUCH_MISPLACED:
        notes.append(f"Whole groups leave a class's share {100 * miss:.1f} points off.")
    few = int(((subset.class_rows < _FEW_IN_CLASS) & (subset.class_rows < class_rows)).sum())
    if few and roles.keys and not roles.group and not (plan.demand.min_per_class or plan.demand.balance):
        notes.append(f"{few:,} of the classes got under {_FEW_IN_CLASS} rows. --min-per-class N gives each more.")
    return notes
