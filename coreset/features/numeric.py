"""A column of numbers or dates as one coordinate and one histogram axis."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from coreset.runtime.compute import kernel

FINE_BINS, COARSE_BINS = 1022, 62
_RUN = 256
_KNEE, FARTHEST = 16.0, 32.0  # standard deviations at which the tail is compressed, and cut


@dataclass(frozen=True)
class NumericAxis:
    """Bin i holds the values above i of the edges. The last bin is for missing values."""

    name: str
    centre: float
    scale: float
    edges: NDArray[np.float64]
    has_missing: bool
    part: str = ""  # which summary of a text, image or vector column this is

    @property
    def bin_count(self) -> int:
        return len(self.edges) + 2

    @cached_property
    def _padded_edges(self) -> NDArray[np.float64]:
        return np.concatenate([self.edges, np.full((1 << len(self.edges).bit_length()) - len(self.edges), np.inf)])

    def transform(self, values: NDArray[np.float64], coordinates: NDArray[np.float32], bins: NDArray[np.uint16]) -> int:
        """Fill in each value's coordinate and bin, and return how many values are missing."""
        view = np.ascontiguousarray(values).view()
        view.flags.writeable = False  # one compiled form, whoever owns the values
        return int(
            _place(
                view,
                self.centre,
                self.scale,
                self._padded_edges,
                self.bin_count - 1,
                coordinates,
                bins,
                np.empty(_RUN, np.uint32),
            )
        )


def uncompressed(scores: NDArray[np.float32]) -> NDArray[np.float32]:
    """Coordinates as standard scores again, with their far tails at full length."""
    beyond = np.maximum(np.abs(scores) - np.float32(_KNEE), 0)
    return scores + np.copysign(np.expm1(beyond) - beyond, scores)


def bins_for(rows: int, most: int) -> int:
    """So few that the edges in a model file do not spell out a small column's values."""
    return min(most, max(8, rows // 10))


def fit_numbers(name: str, values: NDArray[np.float64], most_bins: int, part: str = "") -> NumericAxis:
    ordered = np.sort(values)
    low, high, end = np.searchsorted(ordered, [-np.finfo(float).max, np.inf, np.nan])
    centre, scale = _moments(ordered[low:high])
    return NumericAxis(name, centre, scale, _edges(ordered[low:high], most_bins), bool(end < len(values)), part)


def span_of(columns: list[NDArray[Any]]) -> tuple[float, float]:
    """The least finite value, and the range from there."""
    finite = [own for own in (values[np.isfinite(values)] for values in columns) if len(own)]
    low, high = min((own.min() for own in finite), default=0), max((own.max() for own in finite), default=1)
    return float(low), float(high) - float(low) or 1.0


def _moments(ordered: NDArray[np.float64]) -> tuple[float, float]:
    """The mean and standard deviation, with values drawn in so far that no single one adds much to the variance."""
    if not len(ordered) or ordered[0] == ordered[-1]:
        return float(ordered[0]) if len(ordered) else 0.0, 1.0
    cut = 1 + len(ordered) // 1000
    body = ordered[cut:-cut] if len(ordered) > 8 and ordered[cut] < ordered[-cut - 1] else ordered
    centre, scale = _plain_moments(body)
    reach = scale * max(4, len(ordered) ** 0.5 / 4)
    return _plain_moments(np.clip(ordered, centre - reach, centre + reach))


def _plain_moments(ordered: NDArray[np.float64]) -> tuple[float, float]:
    unit = float(max(-ordered[0], ordered[-1]))  # so that squares of 1e300 or 1e-300 stay in range
    values = ordered / unit
    mean = float(values.mean())
    values -= mean
    return mean * unit, float(values @ values / len(values)) ** 0.5 * unit or 1.0


def _edges(ordered: NDArray[np.float64], count: int) -> NDArray[np.float64]:
    """Near-equal quantiles, each halfway between two neighbouring values. A lone value is fenced on both sides."""
    if not len(ordered):
        return np.empty(0)
    steps = np.flatnonzero(ordered[1:] != ordered[:-1]) + 1
    if not len(steps):
        return ordered[0] + np.array([-1e-6, 1e-6]) * (abs(ordered[0]) or 1)
    if len(steps) >= count:
        quantiles = np.arange(1, count) * len(ordered) / count
        nearest = np.searchsorted((steps[1:] + steps[:-1]) / 2, quantiles)
        steps = steps[nearest[np.diff(nearest, prepend=-1) > 0]]
    return ordered[steps - 1] / 2 + ordered[steps] / 2


@kernel
def _place(
    values: Any, centre: float, scale: float, edges: Any, missing: int, coordinates: Any, bins: Any, below: Any
) -> int:
    """`edges` is padded to a power of two, so a run of values can be searched in step, with no branch."""
    absent = 0
    for first in range(0, len(values), _RUN):
        run, scores, places = values[first : first + _RUN], coordinates[first:], bins[first:]
        for i in range(len(run)):
            below[i] = 0
        step = len(edges) // 2
        while step:
            for i in range(len(run)):
                ahead = np.uint32(below[i] + step)
                below[i] = ahead if edges[np.uint32(ahead - 1)] < run[i] else below[i]
            step //= 2
        for i in range(len(run)):
            score, is_absent = (run[i] - centre) / scale, run[i] != run[i]
            if abs(score) > _KNEE:
                score = np.copysign(min(_KNEE + np.log1p(abs(score) - _KNEE), FARTHEST), score)
            scores[i], places[i] = 0 if is_absent else score, missing if is_absent else below[i]
            absent += is_absent
    return absent
