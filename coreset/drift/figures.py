"""The figures, or statistics, that describe a period: which ones a table gets, their scales and their names."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal

import numpy as np

from coreset.arrays import Float64Array
from coreset.drift.timeline import DAY_SECONDS
from coreset.features.categorical import MISSING, CategoricalAxis
from coreset.features.columns import EMBEDDED_KINDS, Column
from coreset.features.numeric import NumericAxis
from coreset.features.space import FeatureSpace
from coreset.features.table_sample import TableSample
from coreset.model.profile import Figure
from coreset.report.histograms import format_percent, format_value, quote_level

QUARTER_SECONDS = DAY_SECONDS // 4
_MAX_LEVELS = 32  # This many of a column's commonest categories get a figure of their own.
_MIN_KEY_LEVELS = 100  # A column with this many common categories is also checked as a key.
_MIN_SPREAD = 1e-4  # A constant column may move by rounding, and by no more.
_FENCE_RANGES = 2  # An outlier lies this many times the width of the reference's range beyond it.
_MIN_SKEWNESS = 0.3  # A column with this quantile skewness varies by factors, and not by amounts.
_RANK_SPREAD = 12**-0.5  # This is the standard deviation of a uniform rank from 0 to 1.


@dataclass(frozen=True)
class FigureKind:
    """How one type of figure is described and judged. The numbers are on the scale on which it is judged."""

    name: str  # This titles its chart.
    phrase: str  # This says what was seen.
    # Each scale evens out the variance: shares by the arcsine of their root, counts by their logarithm, and values by
    # the inverse hyperbolic sine, which is a logarithm that allows zero and negative numbers.
    scale: Literal["share", "count", "value", "plain"]
    min_change: float  # A smaller change than this times the tolerance and the figure's spread never raises an alarm.
    noise: float  # This times the figure's spread, over the root of the rows, is its standard error.
    max_extreme: (
        float  # The history's extreme periods widen the range up to this. Beyond it, they were faults themselves.
    )
    is_load: bool = True  # Whether it checks how the data was loaded, as opposed to its distribution.


def _share(name: str, max_extreme: float, min_change: float = 1, is_load: bool = True) -> FigureKind:
    return FigureKind(name, f"{{value}} {name}", "share", min_change, 0.5, max_extreme, is_load)


def _relation(name: str, phrase: str) -> FigureKind:
    return FigureKind(f"{name} with {{other}}", phrase, "plain", 2, 1, 0.5)


# Where several figures raise an alarm, the first of them in this order is the likeliest to name the cause.
KINDS = {
    "duplicates": _share("duplicate rows", 0.3),
    "rows": FigureKind("rows", "{value} rows", "count", 4, 1, 1.25),
    "missing": _share("missing values", 0.2),
    "lower": _share("values in lower case", 0.7),
    "upper": _share("values in capitals", 0.7),
    "padded": _share("values padded with spaces", 0.7),
    "midnight": _share("times at midnight", 0.5),
    "quarter": _share("times between {hours}", 0.6, min_change=1.5),
    "distinct": FigureKind("distinct values", "{value} distinct values", "count", 7, 0, 2),
    "repeats": _share("repeated values", 0.4),
    "typical": FigureKind("typical value", "a typical value of {value}", "value", 2.5, 1, 2, is_load=False),
    "lag": FigureKind("days after {other}", "typically {value} days after {other}", "value", 2.5, 1, 2, is_load=False),
    "whole": _share("whole numbers", 0.8, min_change=2),
    "below": _share("values far below the usual range", 0.5),
    "above": _share("values far above the usual range", 0.5),
    "zeros": _share("zeros", np.inf, min_change=2, is_load=False),
    "negative": _share("negative values", np.inf, min_change=2, is_load=False),
    "level": _share("{level}", np.inf, min_change=1.5, is_load=False),
    "rare": _share("new or rare categories", np.inf, is_load=False),
    "commonest": _share("rows with the same value", np.inf, min_change=2, is_load=False),
    "spread": FigureKind("spread", "{value} times the history's spread", "count", 5, 1.5, np.inf, is_load=False),
    "content": FigureKind("mean rank of {part}", "a mean rank of {value} in {part}", "plain", 2.5, 1, 1, is_load=False),
    "correlation": _relation("rank correlation", "a rank correlation of {value} with {other}"),
    "explained": _relation("correlation ratio", "a correlation ratio of {value} with {other}"),
    "agreement": _relation("association", "an association of {value} with {other}"),
}
RELATIONS = ("correlation", "explained", "agreement")
MOVED_BY_TREND = ("zeros", "negative", "commonest")  # These shares change when a column's values rise or fall.
OF_WHOLE_PERIODS = ("rows", "quarter", "midnight", "distinct", "repeats")  # These mean nothing for a part of one.
ONLY_TOO_HIGH = ("duplicates", "below", "above", "rare")  # Less of these is never a fault.


def choose_figures(space: FeatureSpace, sample: TableSample, time: str, seconds: Float64Array) -> list[Figure]:
    """List the figures of whole rows and of single columns. The first is always the number of rows.

    `space` has the profile's bin edges, and `seconds` are the times of the sample's rows.
    """
    figures = [Figure("rows"), Figure("duplicates"), Figure("midnight", time)]
    figures += [Figure("quarter", time, position=quarter) for quarter in range(4)]
    axes = {axis.name: axis for axis in space.axes[: space.category_axes.stop]}
    for column in space.columns:
        if column.name == time or not (column.is_tracked or column.reason == "id"):
            continue
        name, axis = column.name, axes.get(column.name)
        figures.append(Figure("missing", name))
        if column.format.value_type == "text" and column.kind not in ("image", "vector"):
            figures += [Figure(kind, name) for kind in ("lower", "upper", "padded")]
        if _is_key(column, axis):
            figures += [Figure("distinct", name), Figure("repeats", name)]
        if column.kind in EMBEDDED_KINDS:
            positions = [index for index, summary in enumerate(space.axes) if summary.name == name]
            figures += [Figure("content", name, position=index, spread=_RANK_SPREAD) for index in positions]
        elif isinstance(axis, NumericAxis) and holds_dates(column, axis):
            days = (sample.numbers(name, column.format) - seconds) / DAY_SECONDS
            figures.append(Figure("lag", name, time, 0, *_fit_scale(days)))
        elif column.date_part or (column.is_sequential and column.kind == "number"):
            continue  # Its values move on with the calendar.
        elif isinstance(axis, NumericAxis):
            figures += _numeric_figures(column, axis, sample.numbers(name, column.format))
        elif isinstance(axis, CategoricalAxis) and axis.levels:
            common = [index for index, level in enumerate(axis.levels[:_MAX_LEVELS]) if level != MISSING]
            figures += [Figure("level", name, position=index) for index in common]
            figures.append(Figure("rare", name, position=len(axis.levels)))
    return figures


def holds_dates(column: Column, axis: NumericAxis) -> bool:
    """Tell whether a column holds dates. Times of day have the same type, and all lie within the first day of 1970."""
    return column.format.value_type == "date" and not 0 <= axis.centre < DAY_SECONDS


def _is_key(column: Column, axis: NumericAxis | CategoricalAxis | None) -> bool:
    """Tell whether a column identifies things: an id, a counter, or a column of many categories."""
    if isinstance(axis, CategoricalAxis):
        return not 0 < len(axis.levels) < _MIN_KEY_LEVELS
    return column.reason == "id" or (column.kind == "number" and column.is_sequential and not column.date_part)


def _numeric_figures(column: Column, axis: NumericAxis, values: Float64Array) -> Iterator[Figure]:
    scale, spread = _fit_scale(values)
    yield Figure("typical", column.name, value=scale, spread=spread)
    if column.kind == "ignored":  # A constant or empty column needs no more.
        return
    finite = values[np.isfinite(values)]
    if not len(finite):
        return
    low, high = np.quantile(finite, [0.05, 0.95], method="nearest").tolist()
    yield Figure("spread", column.name, value=high - low or scale)
    if len(axis.edges):
        low, high = axis.edges[[0, -1]].tolist()
        yield Figure("below", column.name, value=low - _FENCE_RANGES * (high - low))
        yield Figure("above", column.name, value=high + _FENCE_RANGES * (high - low))
    for kind in ("whole", "zeros", "negative", "commonest"):
        yield Figure(kind, column.name)


def _fit_scale(values: Float64Array) -> tuple[float, float]:
    """Return the size above which values are judged by their logarithm, and their standard deviation on that scale."""
    finite = values[np.isfinite(values)]
    if not finite.any():
        return 1.0, _MIN_SPREAD
    low, middle, high = np.quantile(finite[finite != 0], [0.05, 0.5, 0.95], method="nearest").tolist()
    is_skewed = abs(high + low - 2 * middle) > _MIN_SKEWNESS * (high - low) and abs(middle) < abs(high + low) / 2
    size = abs(middle) / 2 if is_skewed else max(abs(low), abs(high))
    scale = float(f"{size:.2g}") or 1.0  # Two digits are enough, and keep any one row's value out of the model.
    return scale, max(float(np.std(compress_values(finite, scale))), _MIN_SPREAD)


def compress_values(values: Float64Array, scale: float) -> Float64Array:
    with np.errstate(over="ignore"):
        return np.arcsinh(np.clip(values / scale, -1e100, 1e100))


def to_scale(figure: Figure, values: Float64Array) -> Float64Array:
    """Put a figure's values on the scale on which they are judged."""
    match KINDS[figure.kind].scale:
        case "share":
            return np.arcsin(np.sqrt(values))
        case "count":
            return np.log(values + _count_offset(figure))
        case "value":
            return compress_values(values, figure.value)
    return values


def from_scale(figure: Figure, values: Float64Array) -> Float64Array:
    """Undo `to_scale`. A value beyond what is possible becomes the nearest possible one."""
    match KINDS[figure.kind].scale:
        case "share":
            return np.sin(np.clip(values, 0, np.pi / 2)) ** 2
        case "count":
            return np.maximum(np.exp(values) - _count_offset(figure), 0)
        case "value":
            return np.sinh(values.clip(-500, 500)) * figure.value
    return np.clip(values, -1 if figure.kind == "correlation" else 0, 1)


def _count_offset(figure: Figure) -> float:
    """This is added before the logarithm is taken, so that small numbers do not seem to vary wildly."""
    return 0.05 if figure.kind == "spread" else 1.0


@dataclass(frozen=True)
class FigureNamer:
    """Puts figures and their values into words."""

    space: FeatureSpace

    def name(self, figure: Figure) -> str:
        return KINDS[figure.kind].name.format(**self._details(figure))

    def describe(self, figure: Figure, value: float) -> str:
        """Say what was seen, such as "12% missing values"."""
        text = KINDS[figure.kind].phrase.format(value=self.format(figure, value), **self._details(figure))
        return text.removesuffix("s") if figure.kind in ("rows", "distinct") and value == 1 else text

    def format(self, figure: Figure, value: float) -> str:
        scale = KINDS[figure.kind].scale
        if scale == "share":
            return format_percent(round(value, 4))
        if figure.kind in ("rows", "distinct"):
            return f"{value:,.0f}"
        if figure.kind == "typical":
            return format_value(value, self.space.by_name[figure.column])
        return f"{value:,.2f}"

    def _details(self, figure: Figure) -> dict[str, str]:
        if figure.kind == "level":
            axis = next(axis for axis in self.space.categories if axis.name == figure.column)
            return {"level": quote_level(axis.levels[figure.position])}
        if figure.kind == "content":
            summary = self.space.axes[figure.position]
            assert isinstance(summary, NumericAxis)
            return {"part": summary.part}
        hours = f"{6 * figure.position:02}:00 and {6 * figure.position + 6:02}:00"
        return {"other": quote_level(figure.other_column), "hours": hours}
