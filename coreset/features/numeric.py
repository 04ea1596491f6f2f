"""Encode a column of numbers or dates as a standard score and a bin of a quantile histogram."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from coreset.arrays import BinArray, Float32Array, Float64Array, run_starts
from coreset.runtime.compute import kernel

FINE_BINS = 1022  # A column has at most this many bins.
COARSE_BINS = 62  # This is the limit for a column of a very wide table, and for a principal component.
MAX_SCORE = 32.0  # Standard scores are clipped here.
_TAIL_START = 16.0  # Beyond this, standard scores grow only logarithmically, so that no outlier dominates distances.
_SEARCH_CHUNK = 256  # The kernel searches for the bins of this many values at once.


@dataclass(frozen=True)
class NumericAxis:
    """How one column is standardised and binned.

    Bin i holds the values that exceed exactly i of the edges. One more bin, the last, holds the missing values.
    """

    name: str
    centre: float
    scale: float
    edges: Float64Array
    has_missing: bool
    part: str = ""  # For an axis that summarises a text, image or vector column, this says how, as in "component 1".

    @property
    def bin_count(self) -> int:
        return len(self.edges) + 2

    @property
    def missing_bin(self) -> int:
        return self.bin_count - 1

    @cached_property
    def _padded_edges(self) -> Float64Array:
        """The edges, padded with infinity to the next power of two."""
        padded_length = 1 << len(self.edges).bit_length()
        return np.concatenate([self.edges, np.full(padded_length - len(self.edges), np.inf)])

    def transform(self, values: Float64Array, scores: Float32Array, bins: BinArray) -> int:
        """Write each value's standard score to `scores` and its bin to `bins`. Return the number of missing values."""
        # numba compiles separately for read-only arrays, so always passing one saves a compilation.
        values = np.ascontiguousarray(values).view()
        values.flags.writeable = False
        scratch = np.empty(_SEARCH_CHUNK, np.uint32)
        edges = self._padded_edges
        return int(
            _standardize_and_bin(values, self.centre, self.scale, edges, self.missing_bin, scores, bins, scratch)
        )


def expand_tails(scores: Float32Array) -> Float32Array:
    """Undo the logarithmic compression that `NumericAxis.transform` applies to extreme scores."""
    expanded = scores.copy()
    is_compressed = np.abs(scores) > _TAIL_START
    excess = np.abs(scores[is_compressed]) - np.float32(_TAIL_START)
    expanded[is_compressed] += np.copysign(np.expm1(excess) - excess, scores[is_compressed])
    return expanded


def limit_bins(row_count: int, max_bins: int) -> int:
    """Return a number of bins so small that the edges in a model file do not reveal a small table's values."""
    return min(max_bins, max(8, row_count // 10))


def fit_numeric_axis(name: str, values: Float64Array, max_bins: int, part: str = "") -> NumericAxis:
    """Fit the centre, the scale and the bin edges to the finite values."""
    ordered = np.sort(values)
    finite_start, finite_stop, nan_start = np.searchsorted(ordered, [-np.finfo(float).max, np.inf, np.nan])
    finite = ordered[finite_start:finite_stop]
    centre, scale = _winsorized_moments(finite)
    return NumericAxis(name, centre, scale, _quantile_edges(finite, max_bins), bool(nan_start < len(values)), part)


def finite_range(arrays: Iterable[NDArray[np.floating]]) -> tuple[float, float]:
    """Return the minimum and the range of the finite values of all the arrays. A range of 0 is given as 1."""
    finite = [values[np.isfinite(values)] for values in arrays]
    low = float(min((values.min() for values in finite if len(values)), default=0))
    high = float(max((values.max() for values in finite if len(values)), default=1))
    return low, (high - low) or 1.0


def _winsorized_moments(ordered: Float64Array) -> tuple[float, float]:
    """Return the mean and standard deviation of sorted values, clipped so that none adds much to the variance."""
    if not len(ordered):
        return 0.0, 1.0
    if ordered[0] == ordered[-1]:
        return float(ordered[0]), 1.0
    trim = 1 + len(ordered) // 1000
    can_trim = len(ordered) > 8 and ordered[trim] < ordered[-trim - 1]
    centre, scale = _moments(ordered[trim:-trim] if can_trim else ordered)
    limit = scale * max(4, len(ordered) ** 0.5 / 4)
    return _moments(np.clip(ordered, centre - limit, centre + limit))


def _moments(ordered: Float64Array) -> tuple[float, float]:
    """Return the mean and standard deviation of sorted values. A deviation of 0 is given as 1."""
    unit = float(max(-ordered[0], ordered[-1]))  # In this unit, the squares of 1e300 or 1e-300 stay in range.
    values = ordered / unit
    mean = float(values.mean())
    values -= mean
    deviation = float(values @ values / len(values)) ** 0.5 * unit
    return mean * unit, deviation or 1.0


def _quantile_edges(ordered: Float64Array, max_bins: int) -> Float64Array:
    """Return the edges of bins with nearly equal counts. Each edge lies halfway between two neighbouring values."""
    if not len(ordered):
        return np.empty(0)
    cuts = np.flatnonzero(ordered[1:] != ordered[:-1]) + 1
    if not len(cuts):  # A constant gets an edge on either side, so that a change in either direction shows.
        return ordered[0] + np.array([-1e-6, 1e-6]) * (abs(ordered[0]) or 1)
    if len(cuts) >= max_bins:
        quantile_ranks = np.arange(1, max_bins) * len(ordered) / max_bins
        nearest = np.searchsorted((cuts[1:] + cuts[:-1]) / 2, quantile_ranks)
        cuts = cuts[nearest[run_starts(nearest)]]
    return ordered[cuts - 1] / 2 + ordered[cuts] / 2


@kernel
def _standardize_and_bin(
    values: Float64Array,
    centre: float,
    scale: float,
    edges: Float64Array,
    missing_bin: int,
    scores: Float32Array,
    bins: BinArray,
    edges_below: NDArray[np.uint32],
) -> int:
    """Fill `scores` and `bins`, and return the number of missing values. `edges_below` is scratch space for a chunk.

    The number of edges is a power of two, so all binary searches of a chunk advance together, without branches.
    """
    missing_count = 0
    for start in range(0, len(values), _SEARCH_CHUNK):
        chunk = values[start : start + _SEARCH_CHUNK]
        chunk_scores = scores[start:]
        chunk_bins = bins[start:]
        for i in range(len(chunk)):
            edges_below[i] = 0
        step = len(edges) // 2
        while step:
            for i in range(len(chunk)):
                ahead = np.uint32(edges_below[i] + step)
                edges_below[i] = ahead if edges[np.uint32(ahead - 1)] < chunk[i] else edges_below[i]
            step //= 2
        for i in range(len(chunk)):
            score = (chunk[i] - centre) / scale
            is_missing = chunk[i] != chunk[i]
            if abs(score) > _TAIL_START:
                score = np.copysign(min(_TAIL_START + np.log1p(abs(score) - _TAIL_START), MAX_SCORE), score)
            chunk_scores[i] = 0 if is_missing else score
            chunk_bins[i] = missing_bin if is_missing else edges_below[i]
            missing_count += is_missing
    return missing_count
