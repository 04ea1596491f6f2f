"""One estimate and its interval: arrays in, figures out.

Each row counts by its weight (Horvitz and Thompson, 1952). A cell gives one row, so its variance is taken from the
differences between neighbouring cells (Wolter, 1984).
"""

from math import inf, sqrt
from typing import NamedTuple

import numpy as np
from scipy.special import stdtrit

from coreset.estimation.design import Design
from coreset.search.pool import Mask
from coreset.search.shares import Floats

LEAST_ROWS = 10  # fewer say too little of how a number varies
_LEAST_DISAGREEMENTS = 2  # assumed between two models, however alike they were in the sample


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
    variance: float
    slope: float  # how the variance grows with the true value: the third cumulant over the second


def interval_of(values: Floats, inside: Mask, design: Design, question: Question) -> Interval:
    """Of the parent's rows that are like those `inside`."""
    weights, values = design.weights * inside, np.where(inside, values, 0)
    unit = 1.0 if question.is_total else float(weights.sum())
    value = float(weights @ values) / unit
    effects = (values if question.is_total else (values - value) * inside) / unit
    is_drawn = inside & (design.chances < 1)
    if (design.chances == 1).all():
        return Interval(value, value, value)
    noise = _noise(effects, design)
    reach = float(stdtrit(max(is_drawn.sum() - 1, LEAST_ROWS), (1 + question.level) / 2))
    if question.span:
        low, high = _bounds_of_rate(value, noise, reach, _one_row(design, is_drawn) / unit, question)
    elif is_drawn.sum() < LEAST_ROWS or not np.ptp(values[is_drawn]):
        return Interval(value, -inf, inf)
    else:
        low, high = _skewed_bounds(value, noise, reach)
    return Interval(value, low, high, _worth(effects, noise.variance, design))


def _noise(effects: Floats, design: Design) -> _Noise:
    """A row that was sure to be chosen adds none."""
    order = np.argsort(design.cells)
    order = order[design.chances[order] < 1]
    if len(order) < 3:
        return _Noise(0.0, 0.0)
    terms, unseen = (effects * design.weights)[order], 1 - design.chances[order]
    steps = np.diff(terms)
    variance = len(order) * float(np.mean(steps**2 * (unseen[1:] + unseen[:-1]))) / 4
    bumps = -np.diff(steps) / 2  # each term less the mean of its neighbours, which keeps 3/4 of its third cumulant
    third = len(order) * float(np.mean(bumps**3 * (unseen * (2 * unseen - 1))[1:-1])) / 0.75
    return _Noise(variance, third / variance if variance else 0.0)


def _one_row(design: Design, is_drawn: Mask) -> float:
    """The unseen rows that a drawn row stands for, on average over them. With no such row, those of any other."""
    rows = is_drawn if is_drawn.any() else design.chances < 1
    weights = design.weights[rows]
    return float(weights**2 @ (1 - design.chances[rows]) / weights.sum())


def _bounds_of_rate(value: float, noise: _Noise, reach: float, row: float, question: Question) -> tuple[float, float]:
    """`row` is what one more row would add. A sample that shows no variance has not shown that there is none."""
    if question.span != (0, 1):
        floored = noise._replace(variance=max(noise.variance, _LEAST_DISAGREEMENTS * row**2))
        low, high = _skewed_bounds(value, floored, reach)
        return (low, high) if question.is_total else (max(low, -1), min(high, 1))
    if question.is_total:
        low, high = _skewed_bounds(value, noise if noise.variance else _Noise(0, row), reach)
        return max(low, 0), high
    spread = value * (1 - value)
    return _wilson(value, spread / noise.variance if spread > 1e-12 and noise.variance else 1 / row, reach)


def _wilson(rate: float, rows: float, reach: float) -> tuple[float, float]:
    """Wilson's (1927) interval, for as many random rows as would have this variance."""
    pull = reach**2 / rows
    half = sqrt(pull * max(rate * (1 - rate), 0) + pull**2 / 4)
    return max((rate + pull / 2 - half) / (1 + pull), 0), min((rate + pull / 2 + half) / (1 + pull), 1)


def _skewed_bounds(value: float, noise: _Noise, reach: float) -> tuple[float, float]:
    """Like Wilson's, each end is judged by the variance that it would have, so a long tail's side reaches further."""
    shift = reach**2 * noise.slope / 2
    half = sqrt(reach**2 * noise.variance + shift**2)
    return value + shift - half, value + shift + half


def _worth(effects: Floats, variance: float, design: Design) -> float | None:
    if variance <= 0:
        return None
    total = float(design.weights.sum())
    spread = float(design.weights @ (effects - design.weights @ effects / total) ** 2) * total
    return spread / (variance + spread / float((1 / design.chances).sum()))
