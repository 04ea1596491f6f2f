"""The variance of an estimate, and its confidence interval: arrays in, numbers out.

Every statistic is first linearised, so that its error is that of a weighted total (Horvitz and Thompson, 1952) with a
term for each sampling unit. A stratum gives only one unit, so the variance of that total is estimated from the
successive differences between neighbouring strata.
"""

from dataclasses import dataclass, replace
from math import inf, log, sqrt
from typing import Literal

import numpy as np
from scipy.special import betaincinv, stdtrit

from coreset.arrays import BoolArray, Float64Array, IntArray
from coreset.estimation.design import SampleDesign

Range = tuple[float, float]
Shape = Literal["proportion", "difference of proportions", "count", "number"]  # Each has its own form of interval.

MIN_UNITS = 10  # Fewer sampling units say too little about how a number varies.
UNBOUNDED = (-inf, inf)
# Cochran's (1977) rule asks for 25 × skewness² rows, which keeps the skewness of their mean below this.
_MAX_SKEWNESS = 0.2
_MIN_TAIL_SKEWNESS = 2  # The skewness of the exponential distribution. A milder tail needs no open end.
_DOMINANT_SKEWNESS = 0.6  # This is a share of the largest skewness that n values can have, which is about √n.


@dataclass(frozen=True)
class Interval:
    """A point estimate with the ends of its confidence interval."""

    value: float
    low: float
    high: float
    effective_size: float | None = None  # The size of a simple random sample that has the same variance.


@dataclass(frozen=True)
class SamplingUnits:
    """The units that were drawn at random, in the order of their strata. The other rows add no variance."""

    rows: IntArray  # The positions of their rows in the sample.
    unit: IntArray  # The unit of each of those rows, numbered from 0.
    weights: Float64Array  # The part of each of those rows' weights that depends on the draw.
    corrections: Float64Array  # Each unit's finite population correction.

    @classmethod
    def of(cls, design: SampleDesign, max_count: float = inf) -> "SamplingUnits":
        """If there are more than `max_count` units, neighbours are merged, which keeps the variance of their total."""
        # A row is known in the later rounds, unless it was only one of several duplicates.
        duplicates = design.per_row(design.duplicates)
        weights = design.weights * (1 - design.blend_shares()[1] / design.expansions * (duplicates == 1))
        rows = np.flatnonzero(design.is_random & (weights > 0))
        numbers, unit = np.unique(design.units[rows], return_inverse=True)
        if len(numbers) > max_count:
            unit = unit * int(max_count) // len(numbers)
        corrections = np.bincount(unit, (1 - design.probabilities / duplicates)[rows]) / np.bincount(unit)
        return cls(rows, unit, weights[rows], corrections)

    def __len__(self) -> int:
        return len(self.corrections)

    @property
    def has_clusters(self) -> bool:
        return len(self) < len(self.rows)

    def totals(self, values: Float64Array | BoolArray) -> Float64Array:
        """Return each unit's weighted total, given a value for each row of the sample."""
        return np.bincount(self.unit, self.weights * values[self.rows]).astype(np.float64)

    def count(self, domain: BoolArray) -> int:
        """Count the units that have a row in the domain."""
        return int(np.count_nonzero(self.totals(domain)))

    def variance(self, terms: Float64Array) -> float:
        """Return the variance of the sum of one term for each unit."""
        if len(self) < 2:
            return 0.0
        squared_differences = np.diff(terms) ** 2 * (self.corrections[1:] + self.corrections[:-1]) / 2
        return len(self) * float(squared_differences.mean()) / 2

    def slope(self, terms: Float64Array) -> float:
        """Return how fast that variance grows with the true value: the sum's third moment divided by its second."""
        centred = terms - terms.mean()
        second_moment = float(centred**2 @ self.corrections)
        return float(centred**3 @ self.corrections**2) / second_moment if second_moment else 0.0


@dataclass(frozen=True)
class Linearization:
    """An estimate, and what the sample tells about its error. All is on the scale of the estimate."""

    value: float
    shape: Shape
    variance: float
    slope: float  # How fast the variance grows with the true value.
    unit_count: int  # How many random units bear on the estimate.
    step: float  # For a proportion or a count, how far it moves if one unit's answer flips.
    unseen: Range  # How far it would move each way if one more unit were of the most extreme kind that is expected.
    # The same if the sample is too skewed to show what to expect. It is infinite unless the values have a limit.
    unseen_if_skewed: Range
    skewness: float = 0.0  # That of the estimate, if the values have a long tail.
    has_two_tails: bool = False  # Whether the values have a long tail on the other side too.
    bias: float = 0.0  # That of the estimate. A metric has some if its classes have few rows each.
    bounds: Range = UNBOUNDED  # The range that the true value must lie in.
    effective_size: float | None = None

    def interval(self, level: float, variance_ratio: float = 1.0) -> Interval:
        """Return the confidence interval, or the one to expect of a larger sample that has this ratio of variances."""
        error = replace(
            self,
            variance=self.variance * variance_ratio,
            slope=self.slope * variance_ratio,
            step=self.step * variance_ratio,
        )
        low, high = error._ends(level)
        bias = self.bias * variance_ratio  # It is itself noisy, so only half of it may shorten a side.
        low, high = low - max(bias, bias / 2), high - min(bias, bias / 2)

        # The sample may have missed a rare kind of unit altogether. The rule of three bounds how much of the data
        # such units can make up, and each end of the interval allows for that much.
        missed = -log(1 - level) * variance_ratio
        skewness = self.skewness * sqrt(variance_ratio)
        downward, upward = (abs(skewness), abs(skewness)) if self.has_two_tails else (-skewness, skewness)
        down = (self.unseen_if_skewed if downward > _MAX_SKEWNESS else self.unseen)[0]
        up = (self.unseen_if_skewed if upward > _MAX_SKEWNESS else self.unseen)[1]
        low = max(min(low, self.value + missed * down), self.bounds[0])
        high = min(max(high, self.value + missed * up), self.bounds[1])
        return Interval(self.value, float(low), float(high), self.effective_size)

    def _ends(self, level: float) -> Range:
        """Return the ends of the interval, by the formula that suits the kind of statistic."""
        critical_value = float(stdtrit(max(self.unit_count - 1, MIN_UNITS), (1 + level) / 2))
        if self.shape == "proportion":
            row_variance = self.value * (1 - self.value)
            has_varied = row_variance > 1e-12 and self.variance > 0
            size = row_variance / self.variance if has_varied else 1 / max(self.step, 1e-300)
            return _proportion_interval(min(max(self.value, 0), 1), size, level, critical_value)
        if self.shape == "difference of proportions":  # Models may seldom disagree, so half a disagreement is added.
            margin = critical_value * sqrt(self.variance + self.step**2 / 2)
            return self.value - margin, self.value + margin
        # A count that showed no variance is taken to be a Poisson count.
        slope = self.step if self.shape == "count" and not self.variance else self.slope
        down, up = (_skewed_margin(self.variance, side * slope, critical_value) for side in (-1, 1))
        return self.value - down, self.value + up


def _proportion_interval(rate: float, size: float, level: float, critical_value: float) -> Range:
    """Return Wilson's (1927) interval for a simple random sample of this size.

    It is too short towards 0 after only a few events, where the exact one-sided bound takes its place (Brown, Cai and
    DasGupta, 2001), and likewise towards 1.
    """
    shrinkage = critical_value**2 / size
    centre = rate + shrinkage / 2
    margin = sqrt(shrinkage * rate * (1 - rate) + shrinkage**2 / 4)
    exact_low, exact_high = (
        float(betaincinv(count, size - count + 1, 1 - level)) if count > 1e-9 else 0.0
        for count in (rate * size, (1 - rate) * size)
    )
    return min((centre - margin) / (1 + shrinkage), exact_low), max((centre + margin) / (1 + shrinkage), 1 - exact_high)


def _skewed_margin(variance: float, slope: float, critical_value: float) -> float:
    """Return the distance to one end of the interval, towards which the variance grows at the rate `slope`.

    As in Wilson's interval, an end is judged by the variance that it would have, so the side of a long tail reaches
    further. The slope is itself noisy, so only half of it may shorten the other side.
    """
    shift = critical_value**2 * max(slope, slope / 2) / 2
    return shift + sqrt(critical_value**2 * variance + shift**2)


def skewness_of_total(terms: Float64Array, values: Float64Array, size: float = inf) -> float:
    """Return the skewness of the sum of `terms`, or 0 unless the `values` behind them have a long tail on one side.

    The values are those of the whole sample, since a slice may lack its tail by chance, or seem to have one. A single
    outlier is no tail unless all the other values are equal. Values that are not independent count only as
    their effective sample `size`.
    """
    skewness = _skewness(values)
    side = float(np.sign(skewness))
    others = np.sort(side * values)[:-1]
    if abs(skewness) < _MIN_TAIL_SKEWNESS or (np.ptp(others) and _skewness(others) < _MIN_TAIL_SKEWNESS / 2):
        return 0.0
    return side * max(abs(skewness) / sqrt(min(len(values), size)), side * _skewness(terms) / sqrt(len(terms)))


def has_dominant_value(values: Float64Array) -> bool:
    """Tell whether one or two values make up most of the variance."""
    return abs(_skewness(values)) > _DOMINANT_SKEWNESS * sqrt(len(values))


def has_two_tails(values: Float64Array, unit_count: int) -> bool:
    """Tell whether values of both signs, such as sales and refunds, have a long tail on each side."""
    if not values.min(initial=0) < 0 < values.max(initial=0):
        return False
    deviations = values - np.median(values)
    skewness = min(_skewness(np.maximum(side * deviations, 0)) for side in (-1, 1))
    return skewness > max(_MIN_TAIL_SKEWNESS, _MAX_SKEWNESS * sqrt(unit_count))


def _skewness(values: Float64Array) -> float:
    if len(values) < 3 or not np.ptp(values):
        return 0.0
    centred = (values - values.mean()) / np.ptp(values)
    return float((centred**3).mean() / (centred**2).mean() ** 1.5)


def effective_size(influence: Float64Array, variance: float, design: SampleDesign) -> float | None:
    """Return the size n at which a simple random sample of N rows has this variance, which is S² (1/n - 1/N).

    `influence` is how fast the estimate changes with each row's weight.
    """
    if variance <= 0:
        return None
    total_weight = float(design.weights.sum())
    centred = influence - design.weights @ influence / total_weight
    single_row_variance = float(design.weights @ centred**2) * total_weight
    dataset_size = float(design.expansions @ design.per_row(design.duplicates))
    return single_row_variance / (variance + single_row_variance / dataset_size)


def size_for_variance_ratio(design: SampleDesign, ratio: float) -> float:
    """Return how many more rows would multiply the variance by `ratio`.

    All inclusion probabilities grow by one factor. The variance falls by that factor, and further as they near 1.
    """
    from scipy.optimize import brentq

    expansions = np.maximum(design.expansions[design.is_random], 1)

    def variance(factor: float) -> float:
        return float(np.maximum(1 / factor - 1 / expansions, 0).sum())

    factor = brentq(lambda factor: variance(factor) - ratio * variance(1), 1, expansions.max())
    return float((np.minimum(factor, expansions) - 1).sum())
