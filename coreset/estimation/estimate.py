"""`estimate`: what a labelled probability sample tells about its dataset, with a confidence interval."""

from dataclasses import replace
from math import inf, isfinite, nan
from typing import TYPE_CHECKING, Any, Unpack

import numpy as np

from coreset.arrays import BoolArray, Float64Array
from coreset.errors import CoresetError, Option, pluralize
from coreset.estimation.design import SampleDesign, read_design
from coreset.estimation.intervals import MIN_ROWS, Estimand, Interval, estimate_interval
from coreset.estimation.result import Estimate
from coreset.estimation.variables import StudyVariable, find_slices, parse_variable, read_cells, read_variable
from coreset.io.interop import ArrowArray
from coreset.io.memory import as_column
from coreset.option_spec import document_options
from coreset.options import EstimateOptions, ReadOptions, parse_options
from coreset.sources import open_table

if TYPE_CHECKING:
    from coreset.keywords import EstimateKeywords

_MAX_SKEWNESS = 0.2  # A mean that is more skewed than this gets a warning. For 300 values, that is a skewness of 3.5.


@document_options(EstimateOptions, ReadOptions)
def estimate(sample: object, column: str | int, **options: Unpack["EstimateKeywords"]) -> Estimate:
    """Estimate the dataset's mean or rate of `column`, from a sample that was written with `write_design=True`.

    `sample` is a path or a table.
    """
    parsed = parse_options(options, EstimateOptions, ReadOptions)
    request = parsed.estimate
    table = open_table(sample, parsed.reading)
    design = read_design(table)
    variable = read_variable(table, column)
    if request.minus is not None:
        variable -= read_variable(table, request.minus)
    slices = {} if request.by is None else find_slices(read_cells(table, request.by), str(request.by), table.decimal)
    return _estimate_with_slices(variable, slices, design, request)


def estimate_values(design: SampleDesign, values: object, **options: Any) -> Estimate:
    """Estimate from values in memory. `values`, and the options `minus` and `by`, have one for each sampled row."""
    request = parse_options(options, EstimateOptions).estimate
    variable = parse_variable(_as_cells(values, "values", design), "values")
    if request.minus is not None:
        variable -= parse_variable(_as_cells(request.minus, "minus", design), "minus")
    slices = {} if request.by is None else find_slices(_as_cells(request.by, "by", design), "by")
    return _estimate_with_slices(variable, slices, design, request)


def _as_cells(values: object, name: str, design: SampleDesign) -> ArrowArray:
    cells = as_column(name, values)
    if len(cells) != len(design):
        raise CoresetError(
            f"{name} has {pluralize(len(cells), 'value')}, and the sample {pluralize(len(design), 'row')}. "
            "Give one for each of selection.indices, in that order."
        )
    return cells


def _estimate_with_slices(
    variable: StudyVariable, slices: dict[str, BoolArray], design: SampleDesign, options: EstimateOptions
) -> Estimate:
    """Estimate for the whole dataset and for each slice, and add the caveats."""
    if variable.missing_count and not variable.bounds and not options.skip_empty:
        raise CoresetError(
            f"{_describe_missing(variable)}, and they could hold anything. Fill them in, or give ",
            Option("skip_empty", True),
            " to estimate only for the rows that have one.",
        )
    overall = _estimate_in_domain(variable, np.ones(len(design), bool), design, options)
    by_slice = {name: _estimate_in_domain(variable, domain, design, options) for name, domain in slices.items()}
    notes = _caveats(variable, [overall, *by_slice.values()], design, options)
    return replace(overall, slices=by_slice, notes=notes)


def _estimate_in_domain(
    variable: StudyVariable, domain: BoolArray, design: SampleDesign, options: EstimateOptions
) -> Estimate:
    """Estimate for the part of the dataset that the sample's rows in `domain` represent.

    Rows may have been left empty because they were hard to label. So by default the point estimate assumes that they
    are like the others, but the interval allows for any values that they could have.
    """
    estimand = Estimand(options.coverage, options.total, variable.bounds)
    domain = domain & (design.weights > 0)
    has_value = domain & ~np.isnan(variable.values)
    if has_value.any():
        interval = estimate_interval(variable.values, has_value, design, estimand)
    else:
        interval = Interval(nan, -inf, inf)

    if not options.skip_empty and (domain != has_value).any():
        value = interval.value
        if options.total and has_value.any():
            value *= float(design.weights[domain].sum() / design.weights[has_value].sum())
        low = estimate_interval(variable.lowest, domain, design, estimand).low
        high = estimate_interval(variable.highest, domain, design, estimand).high
        interval = Interval(value, low, high)

    kind = "rate" if variable.bounds else "mean"
    return Estimate(
        name=variable.name,
        kind="total" if options.total else kind,
        value=interval.value,
        low=interval.low,
        high=interval.high,
        level=estimand.level,
        rows=int(has_value.sum()),
        worth=None if interval.effective_size is None else round(interval.effective_size),
    )


def _caveats(
    variable: StudyVariable, estimates: list[Estimate], design: SampleDesign, options: EstimateOptions
) -> list[str]:
    """Return the notes on the rows that the estimates do not cover, and on where their intervals may fail."""
    notes = []
    if design.excluded:
        notes.append(f"This is of the data without its {pluralize(design.excluded, 'excluded row')}, not of the whole.")
    if variable.missing_count and options.skip_empty:
        notes.append(f"{_describe_missing(variable)}. This is only of the rows that have one.")
    elif variable.missing_count:
        notes.append(
            f"{_describe_missing(variable)}, so the interval allows for any answer there. "
            "Fill them in, or give --skip-empty if the question does not apply to them."
        )
    if not all(isfinite(result.high) for result in estimates):
        notes.append(f"Under {MIN_ROWS} drawn rows of a number, or rows that are all equal, give no interval.")
    if not variable.bounds and _has_long_tail(variable.values[design.is_random]):
        notes.append(
            f'"{variable.name}" has a long tail. If the parent has rare values far beyond the sample\'s, the interval '
            "falls short. Put the rows that may hold them in --keep-rows."
        )
    return notes


def _describe_missing(variable: StudyVariable) -> str:
    return f'"{variable.name}" has no value in {pluralize(variable.missing_count, "row")}'


def _has_long_tail(values: Float64Array) -> bool:
    """Tell whether the sampling distribution of the values' mean is too skewed for its interval to be relied on."""
    values = values[~np.isnan(values)]
    if len(values) < MIN_ROWS or not np.ptp(values):
        return False
    centred = (values - values.mean()) / np.ptp(values)
    return bool(abs((centred**3).sum()) > _MAX_SKEWNESS * (centred**2).sum() ** 1.5)
