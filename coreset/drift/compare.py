"""`compare`: how far data sets differ, whether it matters, and where."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from itertools import chain
from pathlib import Path
from typing import Any, overload

from coreset.dataset.dataset import open_dataset
from coreset.drift.evidence import weigh
from coreset.drift.findings import ColumnFinding, judge_columns
from coreset.drift.fit import is_model, open_reference
from coreset.drift.learnt import judge_learnt_axes
from coreset.drift.other import Other, read_other
from coreset.drift.result import Comparison, Comparisons
from coreset.drift.rows import RowFindings, read_rows
from coreset.drift.rules import Rules, rules_for
from coreset.drift.sides import Sides
from coreset.drift.verdict import reach_verdict
from coreset.duplicates.finder import DuplicateFinder
from coreset.errors import CoresetError
from coreset.io.table import Table
from coreset.model.fitted import FittedModel
from coreset.options import (
    ColumnOptions,
    DriftOptions,
    DuplicateOptions,
    ModelOptions,
    Options,
    ReadOptions,
    ResourceOptions,
    ScoringOptions,
    document_options,
    sort_options,
)
from coreset.runtime.context import embedding_runtime, running
from coreset.sources import read_options_for_each

OPTIONS = (ColumnOptions, ModelOptions, ScoringOptions, DriftOptions, DuplicateOptions, ReadOptions, ResourceOptions)


@overload
def compare(p: Any, q: Any, **options: Any) -> Comparison: ...
@overload
def compare(p: Any, q: Any, second: Any, /, *more: Any, **options: Any) -> Comparisons: ...
@document_options(*OPTIONS)
def compare(p: Any, q: Any, *more: Any, **options: Any) -> Comparison | Comparisons:
    """Hold `q` against `p`. With several of them, the result is a list.

    Each is anything that `select` reads, and `p` may also be a model from `fit`, or its file. Every option of
    `coreset compare` is a keyword, such as `tolerance=0.05` or `tolerance={"price": 0.3}`. `measure` may be a function
    of two frequency vectors. `features`, and a `label` that is no column, take a list with an array for each data set.
    """
    columns, model, scoring, judging, copies, reading, resources = sort_options(options, *OPTIONS)
    others = [q, *more]
    parent_columns, other_columns = _columns_for_each(columns, p, others)
    parent_reading, *other_readings = read_options_for_each([p, *others], reading)
    if copies.find_copies and is_model(p):
        raise CoresetError(f"--find-copies needs the rows of P, and {p} is a model. Name its data instead.")
    with running(resources):
        tables = _open_in_turn(others, other_columns, other_readings)
        parent_options = Options(parent_reading, parent_columns, model, duplicates=copies, resources=resources)
        parent, opened = open_reference(p, parent_options)
        rules = rules_for(parent, judging, ignore=[*columns.ignore, *columns.drop] if is_model(p) else ())
        means, found = embedding_runtime(model, resources), []
        finder = DuplicateFinder(opened, parent_options, columns=parent.space.columns) if opened else None
        for table in tables:
            other = read_other(parent, table, means, resources)
            read = partial(read_rows, finder, table, other) if finder else None
            found.append(hold_against(parent, other, rules, scoring, read))
    return Comparisons(found) if more else found[0]


def hold_against(
    parent: FittedModel,
    other: Other,
    rules: Rules,
    scoring: ScoringOptions,
    read: Callable[[list[ColumnFinding]], RowFindings] | None = None,
) -> Comparison:
    """`read` looks at the rows of both, where P's are at hand."""
    evidence = weigh(parent, other.survey, other.unread)
    sides = Sides(parent, other, evidence, rules)
    columns = judge_columns(sides)
    learnt = judge_learnt_axes(sides, columns)
    wanted = [column for column in columns if column.name not in rules.ignored]
    rows = read(wanted) if read else RowFindings()
    wanted = [rows.explain(column) for column in wanted]
    verdict = reach_verdict(sides, wanted, learnt)
    return Comparison(sides, wanted, learnt, verdict, scoring, rows)


def _columns_for_each(
    columns: ColumnOptions, p: Any, others: Sequence[Any]
) -> tuple[ColumnOptions, list[ColumnOptions]]:
    """The parent's options, and each other's: only the arrays that are joined to it as further columns."""
    if is_model(p):
        return columns, [ColumnOptions(**arrays) for arrays in _arrays_for_each(columns, len(others))]
    first, *rest = _arrays_for_each(columns, 1 + len(others))
    return replace(columns, **first), [ColumnOptions(**arrays) for arrays in rest]


def _arrays_for_each(columns: ColumnOptions, count: int) -> list[dict[str, Any]]:
    given = {"features": columns.features, "label": columns.label if _is_array(columns.label) else None}
    lists = {name: _as_list(value) for name, value in given.items() if value is not None}
    for name, arrays in lists.items():
        if len(arrays) != count:
            raise CoresetError(
                f"--{name} needs an array for each data set, in their order: {count}, not {len(arrays):,}."
            )
    return [{name: arrays[place] for name, arrays in lists.items()} for place in range(count)]


def _is_array(value: Any) -> bool:
    return hasattr(value, "__len__") and not isinstance(value, str | Path)


def _as_list(value: Any) -> Sequence[Any]:
    return value if isinstance(value, list | tuple) else [value]


def _open_in_turn(others: Sequence[Any], columns: list[ColumnOptions], readings: list[ReadOptions]) -> Iterator[Table]:
    """The first is opened at once, so that a wrong name costs no training. An open table may hold memory."""
    if models := [other for other in others if is_model(other)]:
        raise CoresetError(f"{models[0]} is a model, which can stand only for the first data set. Name it first.")
    tables = (
        open_dataset(other, options).table
        for other, options in zip(others, map(Options, readings, columns), strict=True)
    )
    return chain([next(tables)], tables)
