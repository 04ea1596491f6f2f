"""`select`: the few rows that stand for a whole data set."""

from dataclasses import fields, replace
from functools import partial
from typing import Any

from coreset.dataset.census import Census
from coreset.dataset.duplicates import with_originals
from coreset.dataset.encoded import EncodedParent
from coreset.dataset.marks import Marks
from coreset.dataset.parent import Parent, borrow, load_or_learn, open_parent
from coreset.dataset.passes import running
from coreset.duplicates.finder import DuplicateFinder
from coreset.errors import CoresetError
from coreset.options import (
    ColumnOptions,
    ConstraintOptions,
    DuplicateOptions,
    ModelOptions,
    ReadOptions,
    ResourceOptions,
    ScoringOptions,
    SearchOptions,
    document_options,
    flag_of,
    sort_options,
)
from coreset.runtime.context import embedding_runtime
from coreset.sampling.choosing import Choice, best_trial, refined
from coreset.sampling.exclusion import mark_rows
from coreset.sampling.labels import without_unlabelled
from coreset.sampling.lots import drawn_by_lot
from coreset.sampling.planning import Plan, make_plan
from coreset.sampling.quotas import QuotaRequest
from coreset.sampling.result import Selection
from coreset.sampling.subset import Subset
from coreset.sampling.target import Target, read_target, shared_with
from coreset.sampling.training_checks import check_training, is_taught
from coreset.sampling.trials import run_trials
from coreset.sampling.within import first_size, smallest_within
from coreset.sources import open_table

OPTIONS = (
    ColumnOptions,
    SearchOptions,
    ConstraintOptions,
    ModelOptions,
    ScoringOptions,
    ReadOptions,
    ResourceOptions,
    DuplicateOptions,
)
_WITH_GROUP = ("group", "keep_rows", "exclude_rows", "exclude_like")


@document_options(*OPTIONS)
def select(
    data: Any,
    size: int | float | str | None = None,
    *,
    label: Any = None,
    trials: int = 200,
    seed: int = 0,
    encoder: str = "autoencoder",
    cache: bool = True,
    **options: Any,
) -> Selection:
    """Choose `size` rows of `data`, a count or a share such as "5%", whose distribution is closest to the whole's.

    It is 1,000 unless told, and `within="1%"` finds it from a tolerance.
    `data` is a path, an array, a tensor, a data set, or a pandas, polars or Arrow table. `label` is a column or an
    array. Every option of `coreset select` is a keyword, such as `min_per_class=20` or `refine=False`.
    """
    given = {"label": label, "trials": trials, "seed": seed, "encoder": encoder, "cache": cache, **options}
    columns, search, constraints, model, scoring, reading, resources, copies = sort_options(given, *OPTIONS)
    search, scoring = search.under(model), scoring.under(model)
    _check_mix(constraints, search, model)
    with running(resources):
        parent = open_parent(data, reading, columns, constraints)
        check_training(parent, search, constraints, model)
        size = first_size(size, parent, constraints, search)
        finder = DuplicateFinder(parent, copies, embedding_runtime(model, resources), resources, constraints.unique)
        marks = mark_rows(finder, constraints)
        encoded, target = _load_or_fit(parent, size, search, constraints, model, resources)
        census = _count(encoded, marks, finder, target, search, size)
        choose_rows = partial(_plan_and_choose, encoded, census, search, constraints, scoring, target)
        if constraints.within is None:
            return Selection(*choose_rows(size), search.purpose)
        choice, subset, within = smallest_within(choose_rows, size, census, constraints)
        return Selection(choice, subset, search.purpose, within)


def _plan_and_choose(
    parent: EncodedParent,
    census: Census,
    search: SearchOptions,
    constraints: ConstraintOptions,
    scoring: ScoringOptions,
    target: Target | None,
    size: int,
) -> tuple[Choice, Subset]:
    plan = make_plan(census, _demand(size, census, search, constraints, target), (search.seed,))
    return choose(parent, plan, search, scoring, target)


def choose(
    parent: EncodedParent, plan: Plan, search: SearchOptions, scoring: ScoringOptions, target: Target | None = None
) -> tuple[Choice, Subset]:
    """The trials, then the purpose's own method."""
    if parent.parent.group:
        from coreset.sampling.groups import choose_groups

        return choose_groups(parent, plan, search, scoring)
    choice = Choice(parent, plan, run_trials(parent, plan, search.trials, scoring, target), target)
    if is_taught(parent.parent, search):
        from coreset.sampling.training import taught

        return choice, taught(choice, search)
    if search.purpose == "evaluation":
        return choice, drawn_by_lot(choice)
    return choice, refined(choice) if search.refine else best_trial(choice)


def _load_or_fit(
    parent: Parent,
    size: int,
    search: SearchOptions,
    constraints: ConstraintOptions,
    model: ModelOptions,
    resources: ResourceOptions,
) -> tuple[EncodedParent, Target | None]:
    """The parent with its model, and any target as that model reads it."""
    target = None if constraints.target is None else open_table(constraints.target)
    if target:
        parent = shared_with(parent, target)
    if search.model is None:
        fitted = load_or_learn(parent, model, resources, may_be_empty=size == parent.table.row_count)
    else:
        fitted = borrow(search.model, parent.table)
    if model.original:
        parent = replace(parent, label=None)  # the original recipe does not stratify
    encoded = EncodedParent(parent, fitted, embedding_runtime(model, resources), resources, size)
    _check_classes(encoded, constraints, model)
    return encoded, read_target(target, encoded) if target else None


def _count(
    parent: EncodedParent,
    marks: Marks,
    finder: DuplicateFinder,
    target: Target | None,
    search: SearchOptions,
    size: int,
) -> Census:
    """With the marks that need the model."""
    if is_taught(parent.parent, search):
        marks = without_unlabelled(marks, parent, size)
    if finder.unique:
        marks = with_originals(marks, finder.clusters.labels, parent.encoding)
    return parent.count(replace(marks, tilt=target.tilt) if target else marks)


def _demand(
    size: int, census: Census, search: SearchOptions, constraints: ConstraintOptions, target: Target | None
) -> QuotaRequest:
    class_shares = target.class_rows(census.class_names) if target else None
    by_lot = search.purpose == "evaluation"
    return QuotaRequest(size, constraints.min_per_class, constraints.balance, class_shares, by_lot=by_lot)


def _check_classes(parent: EncodedParent, constraints: ConstraintOptions, model: ModelOptions) -> None:
    if parent.encoding.roles.keys or not (constraints.balance or constraints.min_per_class):
        return
    flag, label = "--balance" if constraints.balance else "--min-per-class", parent.parent.label
    if model.original:
        raise CoresetError(f"{flag} needs classes, and --preset original makes none of the label. Add --stratify.")
    if label is None:
        raise CoresetError(f"{flag} needs classes. Give --label.")
    raise CoresetError(f'{flag} needs classes, and the label is read as a number. Add --as "{label}=category".')


def _check_mix(constraints: ConstraintOptions, search: SearchOptions, model: ModelOptions) -> None:
    if constraints.certainty and search.purpose != "evaluation":
        raise CoresetError("--certainty sets the chances of rows that are drawn by lot. Add --for evaluation.")
    if constraints.group is None:
        return
    others = [flag_of(item) for item in fields(constraints) if item.name not in _WITH_GROUP and constraints.has(item)]
    if search.purpose == "evaluation":
        others.append("--for evaluation")
    if others:
        raise CoresetError(f"--group combines with --label, --keep-rows and the exclusions, but not with {others[0]}.")
