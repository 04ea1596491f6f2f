"""How far two sets of frequency vectors differ."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from coreset.arrays import Float64Array
from coreset.options import ScoringOptions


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
