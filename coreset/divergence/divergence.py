"""How far two sets of frequency vectors differ."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from coreset.arrays import BinArray, Float64Array
from coreset.options import ScoringOptions
from coreset.runtime.compute import kernel


def normalize(counts: NDArray[Any]) -> Float64Array:
    """Counts to frequency vectors, along the last axis."""
    return np.asarray(counts / np.maximum(counts.sum(-1, keepdims=True), 1e-300))


def kl(p: Float64Array, q: Float64Array) -> Float64Array:
    """KL(P‖Q) in nats."""
    with np.errstate(divide="ignore", invalid="ignore"):
        return np.maximum(np.where(p > 0, p * np.log(p / q), 0).sum(-1), 0)


def symmetric_kl(p: Float64Array, q: Float64Array) -> Float64Array:
    return kl(p, q) + kl(q, p)


def chi_square(p: Float64Array, q: Float64Array) -> Float64Array:
    """Pearson's statistic for one row, with P as what is expected."""
    with np.errstate(divide="ignore", invalid="ignore"):
        return np.where(p != q, (q - p) ** 2 / p, 0).sum(-1)


def squared_error(p: Float64Array, q: Float64Array) -> Float64Array:
    return ((q - p) ** 2).sum(-1)


def ks(p: Float64Array, q: Float64Array) -> Float64Array:
    return np.abs(np.cumsum(q - p, axis=-1)).max(-1)


def total_variation(p: Float64Array, q: Float64Array) -> Float64Array:
    return np.abs(q - p).sum(-1) / 2


_MEASURES = {"kl": kl, "symmetric-kl": symmetric_kl, "chi-square": chi_square, "squared-error": squared_error, "ks": ks}
_COMBINES: dict[str, Callable[[Float64Array], Float64Array]] = {
    "mean": lambda values: values.mean(-1),
    "mean-square": lambda values: (values**2).mean(-1),
    "max": lambda values: values.max(-1),
}
_NEED_NO_SMOOTHING = ("squared-error", "ks")


@dataclass(frozen=True)
class DivergenceScorer:
    """Scores counts of shape (..., axes, bins) against the parent's, of shape (axes, bins)."""

    parent: NDArray[Any]
    scoring: ScoringOptions

    def per_axis(self, counts: NDArray[Any]) -> Float64Array:
        """Both vectors move toward their mean by the pseudo-rows: the result is finite, and 0 when they are equal."""
        p, q, measure = normalize(self.parent), normalize(counts), self.scoring.measure
        pseudo = 1.0 if self.scoring.smoothing is None else self.scoring.smoothing
        if pseudo and measure not in _NEED_NO_SMOOTHING:
            shift = (q - p) * pseudo / (2 * (counts.sum(-1, keepdims=True) + pseudo))
            p, q = p + shift, q - shift
        if callable(measure):
            return np.asarray(np.vectorize(measure, [float], signature="(n),(n)->()")(p, q))
        return _MEASURES[measure](p, q)

    def __call__(self, counts: NDArray[Any]) -> Float64Array:
        return _COMBINES[self.scoring.combine](self.per_axis(counts))


"""Bins to counts."""


def count_bins(bins: BinArray, width: int, weights: NDArray[Any] | None = None) -> NDArray[np.float64]:
    """Each axis's rows, or their weight, in each bin: (axes, rows) in, (axes, width) out."""
    counts = np.zeros((len(bins), width))
    _add(np.ascontiguousarray(bins), np.ones(bins.shape[1]) if weights is None else np.array(weights, float), counts)
    return counts


@kernel
def _add(bins: Any, weights: Any, counts: Any) -> None:
    for axis in range(len(bins)):
        for row in range(len(weights)):
            counts[axis, bins[axis, row]] += weights[row]


"""How far two histograms of one column lie apart, on a scale from 0 to 1."""


_DRAWS = 64


def histogram_distance(parent: Float64Array, counts: Float64Array, ordered: bool) -> Float64Array:
    """Kolmogorov-Smirnov for ordered bins, and total variation for others."""
    return (ks if ordered else total_variation)(normalize(parent), normalize(counts))


def random_sample_distance(parent: Float64Array, size: int, total: int, ordered: bool) -> float:
    """The median gap of `size` rows drawn at random, none twice, from `total`."""
    draws = np.random.default_rng(0).multinomial(size, normalize(parent), _DRAWS).astype(float)
    return float(
        np.median(histogram_distance(parent, draws, ordered)) * np.sqrt(max(0, total - size) / max(1, total - 1))
    )


def beyond_chance(parent: Float64Array, counts: Float64Array) -> Float64Array:
    """The total variation, less in quadrature what two samples of one source would show. Many levels show much."""
    pooled, noise = normalize(parent + counts), sum(1 / np.maximum(own.sum(-1), 1) for own in (parent, counts))
    chance = np.sqrt(pooled * (1 - pooled)).sum(-1) * np.sqrt(noise / (2 * np.pi))
    return np.sqrt(np.maximum(histogram_distance(parent, counts, ordered=False) ** 2 - chance**2, 0))
