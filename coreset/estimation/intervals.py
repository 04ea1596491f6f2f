"""One estimate and its interval: arrays in, figures out.

Each row counts by its weight (Horvitz and Thompson, 1952). A cell gives one row, so its variance is taken from the
differences between neighbouring cells.
"""

from math import inf, log, sqrt
from typing import NamedTuple

import numpy as np
from scipy.special import stdtrit

from coreset.arrays import BoolArray, Float64Array
from coreset.estimation.design import SampleDesign

LEAST_ROWS = 10  # fewer say too little of how a number varies


class Interval(NamedTuple):
    value: float
    low: float
    high: float
    worth: float | None = None  # the rows of a random sample with the same variance


class Question(NamedTuple):
    level: float
    is_total: bool
    span: tuple[int, int] | None  # the values' range, for a rate or the difference of two


class _Noise(NamedTuple):
    """On the scale of the estimate."""

    variance: float
    slope: float  # how the variance grows with the true value: the third moment over the second
    row: float  # the unseen rows that a drawn one stands for: on average,
    heavy_row: float  # and on average over those unseen rows, which is more if the chances are uneven
    reach: float  # the interval's half, in standard errors


def interval_of(values: Float64Array, inside: BoolArray, design: SampleDesign, question: Question) -> Interval:
    """Of the parent's rows that are like those `inside`. Values outside may be NaN."""
    weights, counted = design.weights * inside, np.where(inside, values, 0)
    mean = float(weights @ counted / weights.sum())
    value = float(weights @ counted) if question.is_total else mean
    if not design.is_drawn.any():
        return Interval(value, value, value)
    extremes = question.span or _extremes(values, inside, design)
    if extremes is None:
        return Interval(value, -inf, inf)
    unit = 1.0 if question.is_total else float(weights.sum())
    effects = (counted if question.is_total else (counted - mean) * inside) / unit
    noise = _noise(effects, inside, unit, design, question.level)
    low, high = _bounds(value, noise, question)
    # A kind of row that is this common goes wholly unseen as often as the level allows, however steady the rest are.
    unseen = -log(1 - question.level) * (noise.row if question.span == (0, 1) else noise.heavy_row)
    low = min(low, value + unseen * (extremes[0] - mean))
    high = max(high, value + unseen * (extremes[1] - mean))
    return Interval(value, *_clipped(low, high, question), _worth(effects, noise.variance, design))


def _extremes(values: Float64Array, inside: BoolArray, design: SampleDesign) -> tuple[float, float] | None:
    """Of all the drawn rows, as a slice may lack its tail by chance. None if they show too little."""
    drawn = values[design.is_drawn & ~np.isnan(values)]
    if (inside & design.is_drawn).sum() < LEAST_ROWS or drawn.min() == drawn.max():
        return None
    return float(drawn.min()), float(drawn.max())


def _noise(effects: Float64Array, inside: BoolArray, unit: float, design: SampleDesign, level: float) -> _Noise:
    """A row that was sure to be chosen adds none."""
    order = np.argsort(design.strata)
    order = order[design.is_drawn[order]]
    terms, unseen = (effects * design.weights)[order], 1 - design.probabilities[order]
    steps = np.diff(terms) ** 2 * (unseen[1:] + unseen[:-1]) / 2
    variance = len(order) * float(steps.mean()) / 2 if len(steps) else 0.0
    centred = terms - terms.mean()
    slope = float(centred**3 @ unseen**2 / (centred**2 @ unseen)) if centred.any() else 0.0
    is_like = inside[order] if inside[order].any() else np.ones(len(order), bool)
    weights = design.weights[order][is_like]
    rows = weights * unseen[is_like] / unit
    reach = float(stdtrit(max(len(weights) - 1, LEAST_ROWS), (1 + level) / 2))
    return _Noise(variance, slope, float(rows.mean()), float(np.average(rows, weights=weights)), reach)


def _bounds(value: float, noise: _Noise, question: Question) -> tuple[float, float]:
    if question.span == (0, 1) and not question.is_total:
        return _wilson(value, noise)
    if question.span == (-1, 1):  # two models may seldom disagree, so half a disagreement is added
        half = noise.reach * sqrt(noise.variance + noise.heavy_row**2 / 2)
        return value - half, value + half
    if question.span and not noise.variance:
        noise = noise._replace(slope=noise.heavy_row)
    return value - _distance(noise, -noise.slope), value + _distance(noise, noise.slope)


def _wilson(rate: float, noise: _Noise) -> tuple[float, float]:
    """Wilson's (1927) interval, for as many random rows as would have this variance."""
    spread = max(rate * (1 - rate), 0)
    has_varied = spread > 1e-12 and noise.variance > 0
    pull = noise.reach**2 * (noise.variance / spread if has_varied else noise.heavy_row)
    half = sqrt(pull * spread + pull**2 / 4)
    return (rate + pull / 2 - half) / (1 + pull), (rate + pull / 2 + half) / (1 + pull)


def _distance(noise: _Noise, slope: float) -> float:
    """To an end that is judged, like Wilson's, by the variance that it would have. A long tail's side reaches further.

    The slope is itself noisy, so only half of it may draw the other side in.
    """
    shift = noise.reach**2 * max(slope, slope / 2) / 2
    return shift + sqrt(noise.reach**2 * noise.variance + shift**2)


def _clipped(low: float, high: float, question: Question) -> tuple[float, float]:
    if question.span and not question.is_total:
        return max(low, float(question.span[0])), min(high, float(question.span[1]))
    return (max(low, 0.0) if question.span == (0, 1) else low), high


def _worth(effects: Float64Array, variance: float, design: SampleDesign) -> float | None:
    if variance <= 0:
        return None
    total = float(design.weights.sum())
    spread = float(design.weights @ (effects - design.weights @ effects / total) ** 2) * total
    return spread / (variance + spread / float((1 / design.probabilities).sum()))
