"""Learn the normal range of each figure from its history. Everything here is on the scale on which it is judged.

A series is decomposed into a slow level (a running median), a weekly or daily pattern, and noise. The normal range is
centred on the level plus the pattern, and is as wide as the noise. Outside the history it widens by as much as the
level has moved over that length of time. Medians and quantiles are used throughout, so that a few extreme periods have
little effect.
"""

from dataclasses import dataclass

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from coreset.arrays import Float64Array, IntArray
from coreset.drift.timeline import PeriodLength

MIN_PERIODS = 6  # A figure needs a value in this many periods.
_STANDARD_DEVIATIONS = 4.5  # With a hundred normal figures, one period in 1,500 has one beyond this.
_SHORT_HISTORY_PERIODS = 8  # The range is wider by this over the number of periods, since its estimate is less sure.
_SCALE_QUANTILE = 0.85  # The noise is measured by this quantile of the absolute residuals.
_SCALE_FACTOR = 1.44  # That quantile is this many standard deviations of a normal distribution.
_EXTREME_SHARE = 0.01  # This share of the periods on each side has no effect on the range.
_EXTREME_MARGIN = 1.25  # The range reaches this many times as far as the most extreme of the other periods.
_EXTREME_DEVIATIONS = 1.5  # It then reaches this many standard deviations further.
_MIN_PATTERN_PERIODS = 3  # A weekday or an hour needs this many periods for an effect of its own.
_PATTERN_GAIN = 0.9  # A pattern is used if it leaves at most this share of the noise.
_ONWARD_MARGIN = 1.5  # The level may move this many times as far as it already has in the same direction.
_BACKWARD_MARGIN = 1.25  # It may also turn, and move this many times as far in the opposite direction.
_LAG_COUNT = 12
_MAX_SPANS = 3  # A trend is carried on for at most this many lengths of the history.


@dataclass(frozen=True)
class Decomposition:
    """The parts of several figures' series. Each array has a row for each figure."""

    indices: IntArray  # These number the history's periods.
    level: Float64Array  # It is NaN for a figure that has too few values.
    pattern: Float64Array  # There is a column for each position in the cycle.
    noise: Float64Array  # This is how far noise reaches on either side.
    extreme: Float64Array  # This is how far the extreme periods reach, with shape (2, figures): below, and above.
    lags: Float64Array
    movement: Float64Array  # This is the level's largest fall and rise within each lag, with shape (2, figures, lags).

    def centre(self, indices: IntArray) -> Float64Array:
        nearest = np.searchsorted(self.indices, indices).clip(max=len(self.indices) - 1)
        return self.level[:, nearest] + self.pattern[:, indices % self.pattern.shape[1]]

    def reach(self, indices: IntArray, window: int) -> Float64Array:
        """Return how far the level may have fallen and risen by these periods, with shape (2, figures, periods)."""
        first, last = self.indices[[0, -1]]
        distance = np.maximum(first - indices, indices - last)
        # The level at either end is that of the half window before it.
        lag = np.where(distance > 0, distance + window / 2, 0)
        moved = self.movement[:, :, np.searchsorted(self.lags, lag).clip(max=len(self.lags) - 1)]
        trend = (self.level[:, -1] - self.level[:, 0])[:, None] * np.clip(lag / (last - first) - 1, 0, _MAX_SPANS)
        onward = moved + np.maximum([-trend, trend], 0)
        reach = np.maximum(_ONWARD_MARGIN * onward, _BACKWARD_MARGIN * moved[::-1])
        return np.where(indices < first, reach[::-1], reach)


def decompose(values: Float64Array, indices: IntArray, period: PeriodLength) -> Decomposition:
    """Decompose series of shape (figures, periods), in which NaN stands for a value that is not known."""
    counts = np.count_nonzero(~np.isnan(values), axis=1)
    values = np.where(counts[:, None] >= MIN_PERIODS, values, np.nan)
    pattern, inflation = _fit_pattern(values - _running_median(values, period.window), indices, period.cycles)
    adjusted = values - pattern[:, indices % pattern.shape[1]]
    level = _running_median(adjusted, period.window)
    residuals = (adjusted - level) * inflation[:, None]

    deviation = _quantile(np.abs(residuals), _SCALE_QUANTILE) / _SCALE_FACTOR
    noise = _STANDARD_DEVIATIONS * deviation * (1 + _SHORT_HISTORY_PERIODS / np.maximum(counts, 1))
    tails = np.array([_quantile(side * residuals, 1 - _EXTREME_SHARE) for side in (-1, 1)])
    extreme = _EXTREME_MARGIN * tails + _EXTREME_DEVIATIONS * deviation
    return Decomposition(indices, level, pattern, noise, extreme, *_measure_movement(level, indices))


def _quantile(values: Float64Array, share: float) -> Float64Array:
    """Return a quantile along the last axis, ignoring NaN. `np.nanquantile` would loop over the rows in Python."""
    ordered = np.sort(values, axis=-1)
    position = share * np.maximum(np.count_nonzero(~np.isnan(values), axis=-1) - 1, 0)
    low, high = (
        np.take_along_axis(ordered, to(position).astype(int)[..., None], -1)[..., 0] for to in (np.floor, np.ceil)
    )
    return low + (high - low) * (position % 1)


def _running_median(values: Float64Array, window: int) -> Float64Array:
    """Return the median of each period's neighbours. Its own value is left out, as a new period's would be."""
    half = window // 2
    level = np.empty_like(values)
    step = max(1, 2**20 // (window * values.shape[1]))  # This many figures at a time bound the memory.
    for start in range(0, len(values), step):
        padded = np.pad(values[start : start + step], ((0, 0), (half, half)), constant_values=np.nan)
        neighbours = np.delete(sliding_window_view(padded, window, axis=1), half, axis=2)
        level[start : start + step] = _quantile(neighbours, 0.5)
    return np.where(np.isnan(level), _quantile(values, 0.5)[:, None], level)


def _fit_pattern(
    detrended: Float64Array, indices: IntArray, cycles: tuple[int, ...]
) -> tuple[Float64Array, Float64Array]:
    """Return each figure's best pattern, if any, and the factor by which fitting it understates the noise."""
    length = max(cycles, default=1)
    pattern = np.zeros((len(detrended), length))
    inflation = np.ones(len(detrended))
    error = np.nansum(np.abs(detrended), axis=1)
    for cycle in cycles:
        slots = indices % cycle
        counts = np.bincount(slots)
        effects = np.zeros((len(detrended), cycle))
        for slot in np.flatnonzero(counts >= _MIN_PATTERN_PERIODS):
            effects[:, slot] = np.nan_to_num(_quantile(detrended[:, slots == slot], 0.5))
        periods_per_slot = max(np.median(counts[slots]), _MIN_PATTERN_PERIODS)
        factor = (periods_per_slot + 1) / (periods_per_slot - 1)
        cycle_error = factor * np.nansum(np.abs(detrended - effects[:, slots]), axis=1)
        is_better = cycle_error < _PATTERN_GAIN * error
        pattern[is_better] = np.tile(effects[is_better], length // cycle)
        inflation[is_better] = factor
        error = np.where(is_better, cycle_error, error)
    return pattern, inflation


def _measure_movement(level: Float64Array, indices: IntArray) -> tuple[Float64Array, Float64Array]:
    """Return some lags in periods, from 0 up, and the level's largest fall and rise within each."""
    count = len(indices)
    steps = np.unique(np.geomspace(1, count - 1, _LAG_COUNT).round().astype(int))
    movement = np.zeros((2, len(level), len(steps) + 1))
    for position, step in enumerate(steps, 1):
        changes = level[:, step:] - level[:, :-step]
        movement[:, :, position] = -changes.min(axis=1), changes.max(axis=1)
    return np.append(0, steps) * np.ptp(indices) / (count - 1), np.maximum.accumulate(movement, axis=2)
