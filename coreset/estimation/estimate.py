"""`estimate`: what a labelled sample says of its parent, with an interval."""

from dataclasses import replace
from math import inf, nan
from typing import TYPE_CHECKING, Any, Unpack

import numpy as np

from coreset.arrays import BoolArray
from coreset.errors import CoresetError, pluralize
from coreset.estimation.answers import Answers, cells_of, read_cells, read_column, slices_of
from coreset.estimation.design import SampleDesign, read_design
from coreset.estimation.intervals import Interval, Question, interval_of
from coreset.estimation.notes import notes_on
from coreset.estimation.result import Estimate
from coreset.io.derived import as_column
from coreset.io.interop import ArrowArray
from coreset.options import EstimateOptions, ReadOptions, document_options, sort_options
from coreset.sources import open_table

if TYPE_CHECKING:
    from coreset.keywords import EstimateKeywords


@document_options(EstimateOptions, ReadOptions)
def estimate(sample: Any, column: str | int, **options: Unpack["EstimateKeywords"]) -> Estimate:
    """The parent's mean or rate of `column`, from a sample that was written with `write_design=True`.

    `sample` is a path or a table.
    """
    asked, reading = sort_options(options, EstimateOptions, ReadOptions)
    table = open_table(sample, reading)
    design = read_design(table)
    answers = read_column(table, column)
    if asked.minus is not None:
        answers -= read_column(table, asked.minus)
    slices = {} if asked.by is None else slices_of(cells_of(table, asked.by), str(asked.by), table.decimal)
    return _estimate(answers, slices, design, asked)


def estimate_values(design: SampleDesign, values: Any, **options: Any) -> Estimate:
    """The same, where `values`, `minus` and `by` hold a value for each of the design's rows."""
    (asked,) = sort_options(options, EstimateOptions)
    answers = read_cells(_cells(values, "values", design), "values")
    if asked.minus is not None:
        answers -= read_cells(_cells(asked.minus, "minus", design), "minus")
    slices = {} if asked.by is None else slices_of(_cells(asked.by, "by", design), "by")
    return _estimate(answers, slices, design, asked)


def _cells(values: Any, name: str, design: SampleDesign) -> ArrowArray:
    cells = as_column(name, values)
    if len(cells) != len(design):
        raise CoresetError(
            f"{name} has {pluralize(len(cells), 'value')}, and the sample {pluralize(len(design), 'row')}. "
            "Give one for each of selection.indices, in that order."
        )
    return cells


def _estimate(answers: Answers, slices: dict[str, BoolArray], design: SampleDesign, asked: EstimateOptions) -> Estimate:
    if answers.empty and not answers.span and not asked.skip_empty:
        raise CoresetError(
            f'"{answers.name}" has no value in {pluralize(answers.empty, "row")}, and they could hold anything. '
            "Fill them in, or give --skip-empty to estimate only for the rows that have one."
        )
    whole = _estimate_in(np.ones(len(design), bool), answers, design, asked)
    parts = {name: _estimate_in(inside, answers, design, asked) for name, inside in slices.items()}
    return replace(whole, slices=parts, notes=notes_on(answers, [whole, *parts.values()], design, asked))


def _estimate_in(inside: BoolArray, answers: Answers, design: SampleDesign, asked: EstimateOptions) -> Estimate:
    """Rows may have been left empty because they were hard, so the interval holds whatever they would have shown."""
    question = Question(asked.coverage, asked.total, answers.span)
    inside = inside & (design.weights > 0)
    has_value = inside & ~np.isnan(answers.values)
    found = interval_of(answers.values, has_value, design, question) if has_value.any() else Interval(nan, -inf, inf)
    if not asked.skip_empty and (inside != has_value).any():
        lowest, highest = (interval_of(limits, inside, design, question) for limits in (answers.least, answers.most))
        found = Interval(_filled_in(found.value, has_value, inside, design, asked), lowest.low, highest.high)
    kind = "rate" if answers.span else "mean"
    return Estimate(
        name=answers.name,
        kind="total" if asked.total else kind,
        value=found.value,
        low=found.low,
        high=found.high,
        level=question.level,
        rows=int(has_value.sum()),
        worth=None if found.worth is None else round(found.worth),
    )


def _filled_in(
    value: float, has_value: BoolArray, inside: BoolArray, design: SampleDesign, asked: EstimateOptions
) -> float:
    """The value if the empty rows are like the others, which changes a total and not a rate."""
    if not asked.total or not has_value.any():
        return value
    return value * float(design.weights[inside].sum() / design.weights[has_value].sum())
