"""`estimate`: what a labelled probability sample tells about its dataset, with a confidence interval."""

import os
from collections.abc import Callable
from dataclasses import replace
from math import ceil, isfinite, isnan, sqrt
from typing import TYPE_CHECKING, Any, Unpack

import numpy as np

from coreset.arrays import BoolArray
from coreset.errors import CoresetError, Option, pluralize
from coreset.estimation.design import SampleDesign, read_design
from coreset.estimation.intervals import MIN_UNITS, size_for_variance_ratio
from coreset.estimation.metrics import build_metric
from coreset.estimation.result import Estimate
from coreset.estimation.statistics import NO_ESTIMATE, IntervalAt, Mean, Quantile, Statistic
from coreset.estimation.variables import Variable
from coreset.features.columns import find_columns
from coreset.io.memory import as_column, to_dense
from coreset.io.table import Table
from coreset.option_spec import document_options
from coreset.options import EstimateOptions, ReadOptions, parse_options, parse_share
from coreset.sources import open_table, read_options_for_each

if TYPE_CHECKING:
    from coreset.keywords import EstimateKeywords

# Given an option's value and its keyword, it returns the variables that the value stands for. That is one variable,
# except that a model's predictions may have one for each class.
_Resolve = Callable[[Any, str], list[Variable]]

_MIN_VARIANCE_RATIO = 1e-8  # A margin that needs the variance to shrink by more than this factor is unreachable.
_BISECTIONS = 14


@document_options(EstimateOptions, ReadOptions)
def estimate(sample: object, column: str | int, **options: Unpack["EstimateKeywords"]) -> Estimate:
    """Estimate the dataset's mean or rate of `column`, from a sample that was drawn with `purpose="evaluation"`.

    `sample` is a path or a table, or a list of them if its rounds are in several.
    """
    parsed = parse_options(options, EstimateOptions, ReadOptions)
    pieces = sample if isinstance(sample, list | tuple) and sample and all(map(_is_table, sample)) else [sample]
    tables = list(map(open_table, pieces, read_options_for_each(pieces, parsed.reading)))

    def resolve(given: Any, keyword: str) -> list[Variable]:
        if not isinstance(given, str) and np.ndim(given):
            raise CoresetError(Option(keyword), " takes the name of one of the sample's columns.")
        is_list = keyword in ("predicted", "minus") and parsed.estimate.metric and "=" not in str(given)
        names = find_columns(tables[0], [given]) if is_list else [given]
        return [Variable.read(tables, name) for name in names]

    return _estimate(read_design(tables), resolve(column, "column")[0], resolve, parsed.estimate)


def _is_table(item: object) -> bool:
    """Tell an item of a list of tables from an item of a list of rows."""
    return isinstance(item, str | os.PathLike | Table) or hasattr(item, "columns")


def estimate_values(design: SampleDesign, values: object, **options: Any) -> Estimate:
    """Estimate from values in memory. They, and `predicted`, `minus` and `by`, have an entry for each sampled row."""
    request = parse_options(options, EstimateOptions).estimate

    def resolve(given: Any, keyword: str) -> list[Variable]:
        if isinstance(given, str):
            raise CoresetError(Option(keyword), f' takes a value for each row, such as selection.rows["{given}"].')
        is_matrix = keyword in ("predicted", "minus") and request.metric and len(getattr(given, "shape", ())) == 2
        columns = [as_column(keyword, column) for column in (to_dense(given).T if is_matrix else [given])]
        if len(columns[0]) != len(design):
            raise CoresetError(
                Option(keyword),
                f" has {pluralize(len(columns[0]), 'value')}, but the sample has {pluralize(len(design), 'row')}. "
                "Give one value for each of selection.indices, in that order.",
            )
        return [Variable(keyword, [(cells, None)]) for cells in columns]

    return _estimate(design, resolve(values, "values")[0], resolve, request)


def _estimate(design: SampleDesign, variable: Variable, resolve: _Resolve, options: EstimateOptions) -> Estimate:
    """Estimate for the whole dataset and for each slice, and add the notes."""
    statistic = _build_statistic(design, variable, resolve, options)
    if statistic.is_missing.any() and not options.skip_empty and not (isinstance(statistic, Mean) and statistic.bounds):
        raise CoresetError(
            f"{_describe_missing(statistic)}, which could bias the estimate. Fill them in, or give ",
            Option("skip_empty", True),
            " to estimate only for the rows that have a value.",
        )
    domains = {} if options.by is None else resolve(options.by, "by")[0].slices()
    overall = _estimate_in_domain(statistic, np.ones(len(design), bool), options)
    slices = {name: _estimate_in_domain(statistic, domain, options) for name, domain in domains.items()}
    notes = [*statistic.notes(), *_population_notes(statistic, options)]
    explanations = (_explain_open_ends(statistic, result) for result in (overall, *slices.values()))
    notes += dict.fromkeys(filter(None, explanations))
    return replace(overall, slices=slices, notes=notes + _margin_notes(overall, design, options))


def _build_statistic(
    design: SampleDesign, variable: Variable, resolve: _Resolve, options: EstimateOptions
) -> Statistic:
    level = options.confidence_level
    subtracted = [] if options.minus is None else [resolve(options.minus, "minus")]
    if options.metric is not None:
        models = [resolve(options.predicted, "predicted"), *subtracted]
        return build_metric(options.metric, variable, models, design, level)
    variables = [variable, *(columns[0] for columns in subtracted)]
    if options.quantile is None:
        return Mean.of(variables, design, level, options.total)
    share = parse_share(options.quantile)
    name = f"p{100 * share:g} of {' - '.join(variable.name for variable in variables)}"
    return Quantile(name, design, level, share, [variable.numbers() for variable in variables])


def _estimate_in_domain(statistic: Statistic, domain: BoolArray, options: EstimateOptions) -> Estimate:
    """Estimate for the part of the dataset that the sample's rows in `domain` represent."""
    domain = domain & (statistic.design.weights > 0)
    has_value = domain & ~statistic.is_missing
    if isinstance(statistic, Mean) and not options.skip_empty and (domain != has_value).any():
        interval_at = statistic.estimate_despite_missing(domain)
    else:
        interval_at = statistic.estimate(has_value) if has_value.any() else NO_ESTIMATE
    interval = interval_at(1.0)
    margin = options.margin_for(1.0 if statistic.is_share else interval.value)
    if has_value.sum() < MIN_UNITS:  # So few rows show too little of the variance.
        margin = None
    return Estimate(
        name=statistic.name,
        kind=statistic.kind,
        value=interval.value,
        low=interval.low,
        high=interval.high,
        level=statistic.level,
        rows=int(has_value.sum()),
        worth=None if interval.effective_size is None else round(interval.effective_size),
        more_rows=None if margin is None else _count_more_rows(interval_at, margin, statistic.design),
    )


def _count_more_rows(interval_at: IntervalAt, margin: float, design: SampleDesign) -> int | None:
    """Return about how many more rows would make half the interval's width `margin`, or None if that is unknown."""

    def is_enough(variance_ratio: float) -> bool:
        interval = interval_at(variance_ratio)
        return (interval.high - interval.low) / 2 <= margin

    enough, too_much = _MIN_VARIANCE_RATIO, 1.0
    if is_enough(too_much):
        return 0
    if not is_enough(enough):
        return None
    for _ in range(_BISECTIONS):
        middle = sqrt(enough * too_much)
        enough, too_much = (middle, too_much) if is_enough(middle) else (enough, middle)
    return ceil(size_for_variance_ratio(design, enough) - 1e-6)


def _describe_missing(statistic: Statistic) -> str:
    return f'"{statistic.name}" has no value in {pluralize(int(statistic.is_missing.sum()), "row")}'


def _population_notes(statistic: Statistic, options: EstimateOptions) -> list[str]:
    """Return the notes on the rows that the estimate does not cover."""
    notes = []
    if statistic.design.excluded:
        notes.append(f"This is for the dataset without its {pluralize(statistic.design.excluded, 'excluded row')}.")
    if statistic.is_missing.any() and options.skip_empty:
        notes.append(f"{_describe_missing(statistic)}. The estimate is only for rows that have a value.")
    elif statistic.is_missing.any():
        notes.append(
            f"{_describe_missing(statistic)}, so the confidence interval allows for any answer there. "
            f"Fill them in, or give {Option('skip_empty', True)} if the question does not apply to them."
        )
    return notes


def _explain_open_ends(statistic: Statistic, result: Estimate) -> str | None:
    """Say why an interval is unbounded at one end or both, and what would bound it. Return None if it is not."""
    name, finite_ends = f'"{statistic.name}"', isfinite(result.low) + isfinite(result.high)
    see_margin = f"give {Option('margin')} to see how many more rows are needed."
    by_amount = f"Draw the sample with {Option('proportional_to')} a known amount"
    if isnan(result.value):
        return f"{name} is undefined where the sample lacks the values or the classes that it needs."
    if finite_ends == 2:
        return None
    if statistic.kind == "quantile":
        return f"An interval is unbounded where too few rows lie beyond the quantile. You can {see_margin}"
    if isinstance(statistic, Mean) and not finite_ends and result.rows >= MIN_UNITS:
        if np.count_nonzero(np.nan_to_num(statistic.values)) < MIN_UNITS:
            return (
                f"{name} is 0 in nearly all rows, so the sample cannot show how large its other values may be. "
                f"{by_amount} that limits them. If this is a count of rows, write the values as yes and no."
            )
        if statistic.has_two_tails and len(statistic.units) >= MIN_UNITS:
            return (
                f"{name} has long tails on both sides, which a sample of this size cannot bound. You can {see_margin}"
            )
    if finite_ends == 1:
        cause = f"{name} is too skewed for a sample of this size, so one end of its interval is unbounded."
        if statistic.design.is_proportional or statistic.kind == "metric" or statistic.units.has_clusters:
            return f"{cause} You can {see_margin}"
        return f"{cause} {by_amount} that the values grow with, or {see_margin}"
    units = "groups" if statistic.units.has_clusters else "rows"
    return f"There is no interval for fewer than {MIN_UNITS} random {units}, or for values that are nearly all equal."


def _margin_notes(overall: Estimate, design: SampleDesign, options: EstimateOptions) -> list[str]:
    margin = f'a margin of error of {options.margin} in "{overall.name}"'
    if options.margin is None:
        return []
    if overall.more_rows is None:
        return [f"This sample cannot tell how many more rows would reach {margin}."]
    if not overall.more_rows:
        return [f"This sample already reaches {margin}."]
    about = "About" if isfinite(overall.high - overall.low) else "At least"  # The unseen tail can only add variance.
    size = Option("size", len(design) + overall.more_rows)
    return [
        f"{about} {pluralize(overall.more_rows, 'more row')} would reach {margin}. "
        f"Select again with {size}, and give this sample as {Option('keep_rows')}."
    ]
