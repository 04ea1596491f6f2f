"""`select`: the few rows that stand for a whole data set."""

from dataclasses import fields, replace
from typing import Any

from coreset.dataset.choosing import AS_DRAWN, REFINE, SPREAD
from coreset.dataset.duplicates import with_originals
from coreset.dataset.finding import find_marks
from coreset.dataset.job import Job, Task
from coreset.dataset.parent import Parent, borrow, load_or_learn, open_parent
from coreset.dataset.passes import running
from coreset.dataset.targeting import read_target, shared_with
from coreset.errors import CoresetError
from coreset.options import Columns, Constraints, Model, Resources, Scoring, Search, flag_of, row_count_of, sort_options
from coreset.search.quotas import Demand
from coreset.selection.result import Selection
from coreset.tables.reading import Reading
from coreset.tables.source import open_table

OPTIONS = (Columns, Search, Constraints, Model, Scoring, Reading, Resources)
_WITH_GROUP = ("group", "keep_rows", "exclude_rows")


def select(
    data: Any,
    size: int | float | str = 1000,
    *,
    label: Any = None,
    trials: int = 200,
    seed: int = 0,
    encoder: str = "autoencoder",
    cache: bool = True,
    **options: Any,
) -> Selection:
    """Choose `size` rows of `data`, a count or a share such as "5%", whose distribution is closest to the whole's.

    `data` is a path, an array, a tensor, a data set, or a pandas, polars or Arrow table. `label` is a column or an
    array. Every option of `coreset select` is a keyword, such as `min_per_class=20` or `refine=False`.
    """
    given = {"label": label, "trials": trials, "seed": seed, "encoder": encoder, "cache": cache, **options}
    columns, search, constraints, model, scoring, reading, resources = sort_options(given, *OPTIONS)
    _check_mix(constraints, search)
    with running(resources):
        parent = open_parent(data, reading, columns, constraints)
        count = row_count_of(size, parent.table.row_count, parent.table.name)
        target_table = None if constraints.target is None else open_table(constraints.target)
        parent = shared_with(parent, target_table) if target_table else parent
        marks = find_marks(parent.table.original, constraints, resources)
        job = _prepare(parent, count, search, constraints, model, resources)
        marks = with_originals(marks, job.encoding, resources) if constraints.unique else marks
        target = read_target(target_table, job.encoding) if target_table else None
        is_even = search.purpose == "evaluation"
        way = SPREAD if is_even else REFINE if search.refine and not model.original else AS_DRAWN
        demand = Demand(
            count, constraints.min_per_class, constraints.balance, every_class=not is_even, equal_chance=is_even
        )
        done = job.run(Task(demand, way, search.trials, (search.seed,), scoring.under(model), marks, target))
        return Selection(parent, job.encoding, done, marks.pinned, job.fitted.cached, is_even)


def _prepare(
    parent: Parent, count: int, search: Search, constraints: Constraints, model: Model, resources: Resources
) -> Job:
    if search.model is None:
        fitted = load_or_learn(parent, model, resources, may_be_empty=count == parent.table.row_count)
    else:
        fitted = borrow(search.model, parent.table)
    rings = not model.original and constraints.target is None and parent.group is None
    job = Job(replace(parent, label=None) if model.original else parent, fitted, resources, model, rings, count)
    if (constraints.balance or constraints.min_per_class) and not job.encoding.roles.keys:
        flag = "--balance" if constraints.balance else "--min-per-class"
        if parent.label is None:
            raise CoresetError(f"{flag} needs classes. Give --label.")
        raise CoresetError(
            f'{flag} needs classes, and the label is read as a number. Add --as "{parent.label}=category".'
        )
    return job


def _check_mix(constraints: Constraints, search: Search) -> None:
    if constraints.group is None:
        return
    values = {item: getattr(constraints, item.name) for item in fields(constraints) if item.name not in _WITH_GROUP}
    others = [
        flag_of(item)
        for item, value in values.items()
        if value is not item.default and not (isinstance(value, tuple) and not value)
    ]
    if others or search.purpose == "evaluation":
        clash = others[0] if others else "--for evaluation"
        raise CoresetError(f"--group combines with --label, --keep-rows and --exclude-rows, but not with {clash}.")
