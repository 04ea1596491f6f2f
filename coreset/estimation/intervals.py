"""One estimate and its confidence interval: arrays in, numbers out.

Each row counts by its sampling weight (Horvitz and Thompson, 1952). A stratum gives only one row, so the variance is
estimated from the successive differences between neighbouring strata.
"""

from dataclasses import dataclass, replace
from math import inf, log, sqrt

import numpy as np
from scipy.special import stdtrit

from coreset.arrays import BoolArray, Float64Array
from coreset.estimation.design import SampleDesign
from coreset.estimation.variables import RATE_BOUNDS, RATE_DIFFERENCE_BOUNDS, Bounds

MIN_ROWS = 10  # Fewer rows say too little about how a number varies.


@dataclass(frozen=True)
class Interval:
    """A point estimate with the ends of its confidence interval."""

    value: float
    low: float
    high: float
    effective_size: float | None = None  # The size of a simple random sample that has the same variance.


@dataclass(frozen=True)
class Estimand:
    """What is to be estimated, and how confidently."""

    level: float  # The confidence level, such as 0.95.
    is_total: bool  # Whether it is the variable's total, and not its mean.
    bounds: Bounds | None  # The range of the variable, if it is a rate or a difference of rates.

    @property
    def is_rate(self) -> bool:
        return self.bounds == RATE_BOUNDS


@dataclass(frozen=True)
class _SamplingError:
    """What the sample tells about the estimate's error, on the scale of the estimate."""

    variance: float
    slope: float  # How fast the variance grows with the true value: the third moment divided by the second.
    row_share: float  # How much of the unsampled data one drawn row represents, on average.
    weighted_row_share: float  # That average weighted by the rows' weights. It is larger if they are uneven.
    critical_value: float  # The quantile of Student's t for the confidence level.


def estimate_interval(values: Float64Array, domain: BoolArray, design: SampleDesign, estimand: Estimand) -> Interval:
    """Estimate for the part of the dataset that the sample's rows in `domain` represent. Other values may be NaN."""
    weights = design.weights * domain
    domain_values = np.where(domain, values, 0)
    mean = float(weights @ domain_values / weights.sum())
    value = float(weights @ domain_values) if estimand.is_total else mean
    if not design.is_random.any():
        return Interval(value, value, value)
    extremes = estimand.bounds or _observed_range(values, domain, design)
    if extremes is None:
        return Interval(value, -inf, inf)

    # A mean is a ratio of two totals. Taylor linearisation gives its error as that of a total of residuals.
    denominator = 1.0 if estimand.is_total else float(weights.sum())
    linearised = domain_values if estimand.is_total else (domain_values - mean) * domain / denominator
    error = _sampling_error(linearised, domain, denominator, design, estimand.level)
    low, high = _interval_ends(value, error, estimand)

    # The sample may have missed a rare kind of row altogether. The rule of three bounds the share of the data that
    # such rows can make up, and each end of the interval allows for that share of extreme values.
    row_share = error.row_share if estimand.is_rate else error.weighted_row_share
    unseen_share = -log(1 - estimand.level) * row_share
    low = min(low, value + unseen_share * (extremes[0] - mean))
    high = max(high, value + unseen_share * (extremes[1] - mean))

    low, high = _clip_to_bounds(low, high, estimand)
    return Interval(value, low, high, _effective_size(linearised, error.variance, design))


def _observed_range(values: Float64Array, domain: BoolArray, design: SampleDesign) -> tuple[float, float] | None:
    """Return the least and the greatest of the drawn values, or None if they show too little for an interval.

    Rows outside the domain count too, since a slice may lack its tail by chance.
    """
    drawn = values[design.is_random & ~np.isnan(values)]
    if (domain & design.is_random).sum() < MIN_ROWS or drawn.min() == drawn.max():
        return None
    return float(drawn.min()), float(drawn.max())


def _sampling_error(
    linearised: Float64Array, domain: BoolArray, denominator: float, design: SampleDesign, level: float
) -> _SamplingError:
    """Estimate the error of the weighted total of `linearised`. Rows that were taken with certainty add none."""
    rows = np.flatnonzero(design.is_random)
    _, firsts, unit = np.unique(design.units[rows], return_index=True, return_inverse=True)
    terms = np.bincount(unit, (linearised * design.weights)[rows])
    corrections = 1 - design.probabilities[rows[firsts]]  # Each unit's finite population correction.
    squared_differences = np.diff(terms) ** 2 * (corrections[1:] + corrections[:-1]) / 2
    variance = len(terms) * float(squared_differences.mean()) / 2 if len(squared_differences) else 0.0
    centred = terms - terms.mean()
    slope = float(centred**3 @ corrections**2 / (centred**2 @ corrections)) if centred.any() else 0.0

    is_in_domain = np.bincount(unit, domain[rows]) > 0
    if not is_in_domain.any():  # No row of the domain was drawn at random, so all the drawn rows stand in.
        is_in_domain = np.ones(len(terms), bool)
    weights = design.weights[rows[firsts]][is_in_domain]
    row_shares = weights * corrections[is_in_domain] / denominator
    degrees_of_freedom = max(len(weights) - 1, MIN_ROWS)
    return _SamplingError(
        variance=variance,
        slope=slope,
        row_share=float(row_shares.mean()),
        weighted_row_share=float(np.average(row_shares, weights=weights)),
        critical_value=float(stdtrit(degrees_of_freedom, (1 + level) / 2)),
    )


def _interval_ends(value: float, error: _SamplingError, estimand: Estimand) -> tuple[float, float]:
    """Return the ends of the interval, by the formula that suits the kind of variable."""
    if estimand.is_rate and not estimand.is_total:
        return _wilson_interval(value, error)
    if estimand.bounds == RATE_DIFFERENCE_BOUNDS:  # Two models may seldom disagree, so half a disagreement is added.
        margin = error.critical_value * sqrt(error.variance + error.weighted_row_share**2 / 2)
        return value - margin, value + margin
    if estimand.is_rate and not error.variance:  # A count that showed no variance is taken to be a Poisson count.
        error = replace(error, slope=error.weighted_row_share)
    return value - _skewed_margin(error, -error.slope), value + _skewed_margin(error, error.slope)


def _wilson_interval(rate: float, error: _SamplingError) -> tuple[float, float]:
    """Return Wilson's (1927) interval, for a simple random sample of the size that would have this variance."""
    row_variance = max(rate * (1 - rate), 0)
    has_varied = row_variance > 1e-12 and error.variance > 0
    inverse_size = error.variance / row_variance if has_varied else error.weighted_row_share
    shrinkage = error.critical_value**2 * inverse_size
    centre = rate + shrinkage / 2
    margin = sqrt(shrinkage * row_variance + shrinkage**2 / 4)
    return (centre - margin) / (1 + shrinkage), (centre + margin) / (1 + shrinkage)


def _skewed_margin(error: _SamplingError, slope: float) -> float:
    """Return the distance to one end of the interval, towards which the variance grows at the rate `slope`.

    As in Wilson's interval, an end is judged by the variance that it would have, so the side of a long tail reaches
    further. The slope is itself noisy, so only half of it may shorten the other side.
    """
    shift = error.critical_value**2 * max(slope, slope / 2) / 2
    return shift + sqrt(error.critical_value**2 * error.variance + shift**2)


def _clip_to_bounds(low: float, high: float, estimand: Estimand) -> tuple[float, float]:
    if estimand.bounds and not estimand.is_total:
        return max(low, float(estimand.bounds[0])), min(high, float(estimand.bounds[1]))
    if estimand.is_rate:  # Its total is a count.
        return max(low, 0.0), high
    return low, high


def _effective_size(linearised: Float64Array, variance: float, design: SampleDesign) -> float | None:
    """Return the size n at which a simple random sample of N rows has this variance, which is S² (1/n - 1/N)."""
    if variance <= 0:
        return None
    total_weight = float(design.weights.sum())
    centred = linearised - design.weights @ linearised / total_weight
    single_row_variance = float(design.weights @ centred**2) * total_weight
    dataset_size = float((1 / design.probabilities).sum())
    return single_row_variance / (variance + single_row_variance / dataset_size)
