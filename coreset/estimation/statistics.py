"""Means, rates, totals and quantiles, each of the part of the dataset that some of a sample's rows represent."""

from abc import ABC, abstractmethod
from bisect import bisect_left
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from math import inf, isfinite, nan, sqrt

import numpy as np

from coreset.arrays import BoolArray, Float64Array
from coreset.errors import Option
from coreset.estimation.design import SampleDesign
from coreset.estimation.intervals import (
    MIN_UNITS,
    UNBOUNDED,
    Interval,
    Linearization,
    Range,
    SamplingUnits,
    Shape,
    effective_size,
    has_dominant_value,
    has_two_tails,
    skewness_of_total,
)
from coreset.estimation.variables import Variable

# Given the variance of a larger sample as a share of this one's, it returns the interval to expect. 1 gives this one's.
IntervalAt = Callable[[float], Interval]

RATE_BOUNDS = (0.0, 1.0)  # The range of a variable that is yes or no.
RATE_DIFFERENCE_BOUNDS = (-1.0, 1.0)  # The range of the difference between two such variables.
_MIN_UNUSUAL_SHARE = 0.15  # A value that is rarer than this makes a variable more skewed than an exponential one.


@dataclass(frozen=True)
class Statistic(ABC):
    """Something to estimate from the rows of one sample."""

    name: str
    design: SampleDesign
    level: float  # The confidence level, such as 0.95.

    @property
    @abstractmethod
    def kind(self) -> str:
        """The value of `Estimate.kind`."""

    @property
    @abstractmethod
    def is_missing(self) -> BoolArray:
        """The rows that lack a value."""

    @abstractmethod
    def estimate(self, domain: BoolArray) -> IntervalAt:
        """Estimate for the part of the dataset that the rows in `domain` represent. There are some, all with values."""

    @property
    def is_share(self) -> bool:
        """Whether a margin such as 1% means percentage points, and not a share of the estimate."""
        return self.kind == "rate"

    def notes(self) -> list[str]:
        """Return what the reader needs to know about the definition of the statistic."""
        return []

    @cached_property
    def units(self) -> SamplingUnits:
        return SamplingUnits.of(self.design)


def fixed_interval(value: float, low: float, high: float) -> IntervalAt:
    """Return an interval that tells nothing about that of a larger sample."""
    return lambda variance_ratio: Interval(value, low, high)


NO_ESTIMATE = fixed_interval(nan, -inf, inf)


@dataclass(frozen=True)
class Mean(Statistic):
    """The mean or the total of a variable, or of the difference between two."""

    values: Float64Array  # A missing value is NaN.
    is_total: bool = False
    bounds: Range | None = None  # The range of a rate or of a difference of rates. Other numbers have none.
    # If there are bounds, the values with each missing one replaced by the lowest and by the highest that it could be.
    extremes: tuple[Float64Array, Float64Array] | None = None

    @classmethod
    def of(cls, variables: Sequence[Variable], design: SampleDesign, level: float, is_total: bool) -> "Mean":
        """Build the statistic. Values that are all 0 or 1 are read as no and yes.

        The exception is a total of nothing but zeros, as in an audit that found no error. Its unit is unknown.
        """
        name = " - ".join(variable.name for variable in variables)
        columns = np.array([variable.numbers() for variable in variables])
        signs = np.array([1.0, -1.0])[: len(variables), np.newaxis]
        mean = cls(name, design, level, (signs * columns).sum(axis=0), is_total)
        is_empty = np.isnan(columns)
        if not np.isin(columns[~is_empty], RATE_BOUNDS).all():
            return mean
        if is_total and not columns[~is_empty].any() and not variables[0].is_written_as_yes_or_no:
            return mean
        lowest, highest = (np.where(is_empty, pick(signs, 0), signs * columns) for pick in (np.minimum, np.maximum))
        bounds = RATE_BOUNDS if len(variables) == 1 else RATE_DIFFERENCE_BOUNDS
        return replace(mean, bounds=bounds, extremes=(lowest.sum(axis=0), highest.sum(axis=0)))

    @property
    def kind(self) -> str:
        if self.is_total:
            return "total"
        return "rate" if self.bounds else "mean"

    @property
    def is_missing(self) -> BoolArray:
        return np.isnan(self.values)

    @cached_property
    def has_two_tails(self) -> bool:
        return not self.bounds and has_two_tails(self.values[~self.is_missing], len(self.units))

    def notes(self) -> list[str]:
        if not self.design.is_weighted:
            return []
        effect = "in this total each value is multiplied by its weight" if self.is_total else "this is a weighted mean"
        return [f"The sample was drawn with {Option('weights')}, so {effect}."]

    def estimate(self, domain: BoolArray) -> IntervalAt:
        linearization = self.linearize(self.values, domain, self.units)
        if not len(self.units):
            return fixed_interval(*[linearization.value] * 3)
        if linearization.unit_count < MIN_UNITS and not self.bounds:
            return fixed_interval(linearization.value, *UNBOUNDED)
        return partial(linearization.interval, self.level)

    def estimate_despite_missing(self, domain: BoolArray) -> IntervalAt:
        """Estimate a rate in a domain in which some rows have no answer.

        They may have been left empty because they were hard to label. So the point estimate assumes that they are like
        the others, but the interval allows for any answers that they could have.
        """
        assert self.extremes is not None
        has_value, weights = domain & ~self.is_missing, self.design.weights
        value = float(np.average(self.values[has_value], weights=weights[has_value])) if has_value.any() else nan
        value *= float(weights @ domain) if self.is_total else 1
        lowest, highest = (replace(self, values=values).estimate(domain) for values in self.extremes)
        return lambda variance_ratio: Interval(value, lowest(variance_ratio).low, highest(variance_ratio).high)

    def linearize(self, values: Float64Array, domain: BoolArray, units: SamplingUnits) -> Linearization:
        """Linearise the estimate. A mean is a ratio of two totals, so its error is that of a total of residuals."""
        weights = self.design.weights * domain
        denominator = 1.0 if self.is_total else float(weights.sum())
        value = float(weights @ np.where(domain, values, 0)) / denominator
        if not units.totals(~np.isnan(values)).any():  # No row that was drawn at random has a value.
            return Linearization(value, "number", 0, 0, 0, 0, UNBOUNDED, UNBOUNDED)
        residuals = values if self.is_total else values - value
        influence = np.where(domain, residuals, 0) / denominator
        terms = units.totals(influence)
        variance = units.variance(terms)
        tails = _Tails.of(self, values, residuals, domain, units)
        unseen, unseen_if_skewed = tails.unseen(self, denominator)
        size = effective_size(influence, variance, self.design)
        return Linearization(
            value=value,
            shape=self._shape,
            variance=variance,
            slope=units.slope(terms),
            unit_count=units.count(domain),
            step=tails.weighted_exposure / denominator,
            unseen=unseen,
            unseen_if_skewed=unseen_if_skewed,
            skewness=0.0 if self.bounds else tails.skewness(terms, size),
            has_two_tails=self.has_two_tails,
            bounds=self._bounds_of_estimate(tails),
            effective_size=size,
        )

    @property
    def _shape(self) -> Shape:
        if self.bounds == RATE_BOUNDS:
            return "count" if self.is_total else "proportion"
        return "difference of proportions" if self.bounds else "number"

    def _bounds_of_estimate(self, tails: "_Tails") -> Range:
        if self.bounds and not self.is_total:
            return self.bounds
        is_never_negative = self.bounds == RATE_BOUNDS if self.bounds else tails.is_never_negative
        return (0, inf) if is_never_negative else UNBOUNDED


@dataclass(frozen=True)
class _Tails:
    """What the sample shows of how extreme a unit can be. Rows outside the domain count too.

    A unit's *exposure* is the number of rows that it represents, and its *ratio* is its mean value. If the inclusion
    probabilities follow a known amount, the exposure is the amount that it represents, and the ratio is the share of
    that amount, which auditors call the tainting.
    """

    ratios: Float64Array
    residual_ratios: Float64Array  # The same for the residuals of a mean.
    row_ratios: Float64Array  # The ratio of each random row. These differ from `ratios` only if there are clusters.
    values: Float64Array  # Those of all rows, including the rows that were taken with certainty.
    mean_ratio: float  # That of the domain.
    mean_residual_ratio: float
    exposure: float  # The mean unsampled exposure of the domain's units.
    weighted_exposure: float  # That mean weighted by the exposures. It is larger if they are uneven.
    max_exposure: float
    is_by_amount: bool
    is_never_negative: bool  # Whether enough values were seen to rely on their sign.
    has_clusters: bool

    @classmethod
    def of(
        cls, mean: Mean, values: Float64Array, residuals: Float64Array, domain: BoolArray, units: SamplingUnits
    ) -> "_Tails":
        design, has_value = mean.design, ~np.isnan(values)
        sizes = design.per_row(design.sizes) * has_value
        is_by_amount = design.is_proportional and not mean.bounds and bool(units.totals(sizes).any())
        sizes = sizes if is_by_amount else has_value.astype(np.float64)
        exposures = units.totals(sizes)
        if not units.totals(sizes * domain).any():  # No unit of the domain was drawn at random, so all stand in.
            domain = np.ones(len(design), bool)
        domain_exposures = units.totals(sizes * domain)
        unsampled = (domain_exposures * units.corrections)[domain_exposures > 0]
        ratios, means, known = [], [], values[has_value]
        for numbers in np.where(sizes > 0, [values, residuals], 0):
            ratios.append(units.totals(numbers)[exposures > 0] / exposures[exposures > 0])
            means.append(float(design.weights @ (numbers * domain) / (design.weights @ (sizes * domain))))
        random_rows = units.rows[sizes[units.rows] > 0]
        return cls(
            ratios=ratios[0],
            residual_ratios=ratios[1],
            row_ratios=values[random_rows] / sizes[random_rows],
            values=known,
            mean_ratio=means[0],
            mean_residual_ratio=means[1],
            exposure=float(unsampled.sum() / max(len(unsampled), 1)),
            weighted_exposure=float(domain_exposures**2 @ units.corrections / max(domain_exposures.sum(), 1e-300)),
            max_exposure=float(unsampled.max(initial=0)),
            is_by_amount=is_by_amount,
            is_never_negative=bool(known.min() >= 0 and np.count_nonzero(known) >= MIN_UNITS and np.ptp(known)),
            has_clusters=units.has_clusters,
        )

    @property
    def has_varied(self) -> bool:
        """Whether enough units differ from the usual one to show what others may be like. Rare errors do not."""
        unusual = np.abs(self.ratios - np.median(self.ratios)) > 1e-9 * np.abs(self.ratios).max()
        return bool(unusual.sum() >= min(MIN_UNITS, _MIN_UNUSUAL_SHARE * len(unusual)))

    def skewness(self, terms: Float64Array, effective_size: float | None) -> float:
        """Return the skewness of the estimate.

        A few dozen clusters' means can hide a tail that their rows show, and take-all clusters may hold its far end.
        """
        of_units = skewness_of_total(terms, self.residual_ratios)
        if not self.has_clusters:
            return of_units
        row_values = [self.row_ratios, self.values] if has_dominant_value(self.values) else [self.row_ratios]
        return max(of_units, *(skewness_of_total(terms, rows, effective_size or inf) for rows in row_values), key=abs)

    def unseen(self, mean: Mean, denominator: float) -> tuple[Range, Range]:
        """Return `Linearization.unseen` and `unseen_if_skewed`."""
        # A number's rare extremes may all lie among the rows that were least likely to be drawn.
        by_bounds = {
            RATE_BOUNDS: self.exposure,
            RATE_DIFFERENCE_BOUNDS: self.weighted_exposure,
            None: self.max_exposure,
        }
        exposure = by_bounds[mean.bounds] / denominator
        limits = mean.bounds or self._limits
        at_limits = _shifts(limits, self.mean_ratio, exposure)
        # Any row may be a yes or a no, and any amount may be wholly wrong. A whole cluster seldom is.
        is_audit = self.is_by_amount and mean.is_total and isfinite(limits[1])
        if is_audit or (mean.bounds and not self.has_clusters) or not self.has_varied:
            return at_limits, at_limits
        observed = self.residual_ratios.min(), self.residual_ratios.max()
        return _shifts(observed, self.mean_residual_ratio, exposure), at_limits

    @property
    def _limits(self) -> Range:
        """Return the range of the ratios. Scores and shares of an amount stay within 1, and others have no limit."""
        shows_scale = self.is_by_amount or np.count_nonzero(self.ratios) >= MIN_UNITS
        limit = 1 if shows_scale and np.abs(self.row_ratios).max() <= 1 + 1e-4 else inf
        return (0 if self.is_never_negative else -limit), limit


def _shifts(extremes: Range, centre: float, exposure: float) -> Range:
    return exposure * (extremes[0] - centre), exposure * (extremes[1] - centre)


@dataclass(frozen=True)
class Quantile(Statistic):
    """A quantile of a variable, or the difference between those of two."""

    share: float
    columns: Sequence[Float64Array]

    @property
    def kind(self) -> str:
        return "quantile"

    @property
    def is_missing(self) -> BoolArray:
        return np.isnan(np.sum(self.columns, axis=0))

    def estimate(self, domain: BoolArray) -> IntervalAt:
        weights = self.design.weights[domain]
        points = [
            float(np.quantile(values[domain], self.share, weights=weights, method="inverted_cdf"))
            for values in self.columns
        ]
        value = points[0] - sum(points[1:])
        if not len(self.units):
            return fixed_interval(value, value, value)
        first, *others = (partial(self._interval, *pair, domain) for pair in zip(self.columns, points, strict=True))
        if not others:
            return first
        correlation = self._correlation(points, domain)
        return lambda variance_ratio: _subtract(first(variance_ratio), others[0](variance_ratio), correlation)

    def _interval(self, values: Float64Array, point: float, domain: BoolArray, variance_ratio: float) -> Interval:
        """Find the values at which the rate of rows up to them may be `share` (Francisco and Fuller, 1991)."""
        rate = Mean(self.name, self.design, self.level, values, bounds=RATE_BOUNDS)

        def rate_up_to(limit: float) -> Interval:
            is_below = np.where(np.isnan(values), nan, values <= limit)
            return rate.linearize(is_below, domain, self.units).interval(self.level, variance_ratio)

        candidates = [-inf, *np.unique(values[domain]).tolist(), inf]
        middle, last = bisect_left(candidates, point), len(candidates) - 1
        low = bisect_left(candidates, self.share, 0, middle, key=lambda limit: rate_up_to(limit).high)
        high = bisect_left(candidates, self.share, middle, last, key=lambda limit: rate_up_to(limit).low)
        return Interval(point, candidates[low], candidates[high], rate_up_to(point).effective_size)

    def _correlation(self, points: list[float], domain: BoolArray) -> float:
        """Return the correlation between the errors of two quantiles, which is that of the rates up to them."""
        weights = self.design.weights * domain
        are_below = [values <= point for values, point in zip(self.columns, points, strict=True)]
        first, second = (
            self.units.totals((below - np.average(below, weights=weights)) * domain) for below in are_below
        )
        variances = self.units.variance(first), self.units.variance(second)
        covariance = (self.units.variance(first + second) - sum(variances)) / 2
        return covariance / sqrt(variances[0] * variances[1]) if all(variances) else 0.0


def _subtract(first: Interval, second: Interval, correlation: float) -> Interval:
    """Combine two intervals into that of their difference, by recovering each side's variance (Zou, 2008)."""

    def combine(margin: float, other: float) -> float:
        if not isfinite(margin + other):
            return inf
        return sqrt(max(margin**2 + other**2 - 2 * correlation * margin * other, 0))

    value = first.value - second.value
    down = combine(first.value - first.low, second.high - second.value)
    up = combine(first.high - first.value, second.value - second.low)
    return Interval(value, value - down, value + up)
