"""Count histograms, and measure how far two of them differ.

Bins run along the last axis of every array. `p` is the reference's frequency vector, and `q` is the other's.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from coreset.arrays import BinArray, Float64Array
from coreset.options import ScoringOptions
from coreset.runtime.compute import kernel

_SIMULATED_SAMPLES = 64  # The distance of a random sample is the median over this many.
_BRIDGE_COUNT = 256  # The expected Kolmogorov-Smirnov distance is the mean over this many Brownian bridges.
_BRIDGE_STEPS = 512
_BISECTIONS = 20


def count_bins(bins: BinArray, bin_count: int, weights: Float64Array | None = None) -> Float64Array:
    """Count the rows, or add up their weights, in each bin of each axis: (axes, rows) in, (axes, bin_count) out."""
    row_weights = np.ones(bins.shape[1]) if weights is None else np.array(weights, float)
    counts = np.zeros((len(bins), bin_count))
    _add_counts(np.ascontiguousarray(bins), row_weights, counts)
    return counts


@kernel
def _add_counts(bins: BinArray, weights: Float64Array, counts: Float64Array) -> None:
    for axis in range(len(bins)):
        axis_bins, axis_counts = bins[axis], counts[axis]
        for row in range(len(weights)):
            axis_counts[axis_bins[row]] += weights[row]


def normalize(counts: Float64Array) -> Float64Array:
    """Turn counts into frequency vectors that add up to 1. An empty histogram stays all zeros."""
    return np.asarray(counts / np.maximum(counts.sum(-1, keepdims=True), 1e-300))


def kl_divergence(p: Float64Array, q: Float64Array) -> Float64Array:
    """Return the Kullback-Leibler divergence KL(P‖Q), in nats."""
    with np.errstate(divide="ignore", invalid="ignore"):
        return np.maximum(np.where(p > 0, p * np.log(p / q), 0).sum(-1), 0)


def symmetric_kl_divergence(p: Float64Array, q: Float64Array) -> Float64Array:
    return kl_divergence(p, q) + kl_divergence(q, p)


def chi_square(p: Float64Array, q: Float64Array) -> Float64Array:
    """Return Pearson's statistic divided by the sample's size, with `p` as the expected frequencies."""
    with np.errstate(divide="ignore", invalid="ignore"):
        return np.where(p != q, (q - p) ** 2 / p, 0).sum(-1)


def squared_error(p: Float64Array, q: Float64Array) -> Float64Array:
    return ((q - p) ** 2).sum(-1)


def kolmogorov_smirnov(p: Float64Array, q: Float64Array) -> Float64Array:
    return np.abs(np.cumsum(q - p, axis=-1)).max(-1)


def total_variation(p: Float64Array, q: Float64Array) -> Float64Array:
    return np.abs(q - p).sum(-1) / 2


_MEASURES = {
    "kl": kl_divergence,
    "symmetric-kl": symmetric_kl_divergence,
    "chi-square": chi_square,
    "squared-error": squared_error,
    "ks": kolmogorov_smirnov,
}
_ALWAYS_FINITE = ("squared-error", "ks")  # These measures need no smoothing.
_COMBINERS: dict[str, Callable[[Float64Array], Float64Array]] = {
    "mean": lambda values: values.mean(-1),
    "mean-square": lambda values: (values**2).mean(-1),
    "max": lambda values: values.max(-1),
}


@dataclass(frozen=True)
class DivergenceScorer:
    """Scores counts of shape (..., axes, bins) against the reference's, by the measure that the options name."""

    reference: Float64Array  # The reference's counts: (axes, bins).
    scoring: ScoringOptions

    def __call__(self, counts: Float64Array) -> Float64Array:
        """Return the divergence, combined over the axes."""
        return _COMBINERS[self.scoring.combine](self.per_axis(counts))

    def per_axis(self, counts: Float64Array) -> Float64Array:
        """Return the divergence on each axis.

        Smoothing moves both vectors towards their mean by some pseudo-rows. The result is then finite where a bin is
        empty, and still 0 where the vectors are equal.
        """
        p, q = normalize(self.reference), normalize(counts)
        measure = self.scoring.measure
        pseudo_rows = 1.0 if self.scoring.smoothing is None else self.scoring.smoothing
        if pseudo_rows and measure not in _ALWAYS_FINITE:
            shift = (q - p) * pseudo_rows / (2 * (counts.sum(-1, keepdims=True) + pseudo_rows))
            p, q = p + shift, q - shift
        if callable(measure):
            return np.asarray(np.vectorize(measure, [float], signature="(n),(n)->()")(p, q))
        return _MEASURES[measure](p, q)


def histogram_distance(reference: Float64Array, counts: Float64Array, ordered: bool) -> Float64Array:
    """Return a distance from 0 to 1: Kolmogorov-Smirnov for ordered bins, and total variation for others."""
    measure = kolmogorov_smirnov if ordered else total_variation
    return measure(normalize(reference), normalize(counts))


def random_sample_distance(reference: Float64Array, size: int, total: int, ordered: bool) -> float:
    """Return the median `histogram_distance` of a random sample of `size` out of `total` rows, without replacement."""
    samples = np.random.default_rng(0).multinomial(size, normalize(reference), _SIMULATED_SAMPLES).astype(float)
    finite_population_correction = np.sqrt(max(0, total - size) / max(1, total - 1))
    return float(np.median(histogram_distance(reference, samples, ordered)) * finite_population_correction)


def equivalent_random_size(
    total_distance: float, ordered: Sequence[Float64Array], unordered: Sequence[Float64Array], row_count: int
) -> float:
    """Return the size at which a random sample's `histogram_distance`, summed over some axes, is expected to be this.

    The lists hold the shares of all `row_count` rows in the bins of each axis. An expected sum does not depend on how
    the axes are correlated. The sample is drawn without replacement, so the size is at most `row_count`.
    """
    ks_scale = 0.0
    if ordered:
        # The error of a sample's cumulative shares tends to a Brownian bridge (Donsker's theorem).
        steps = np.random.default_rng(0).standard_normal((_BRIDGE_STEPS, _BRIDGE_COUNT), np.float32)
        bridges = np.abs(np.roll(np.cumsum(steps - steps.mean(0), axis=0), 1, axis=0)) / _BRIDGE_STEPS**0.5
        for shares in ordered:
            positions = np.rint(np.cumsum(shares) * _BRIDGE_STEPS).astype(int) % _BRIDGE_STEPS
            ks_scale += float(bridges[positions].max(0).mean())
    shares = np.concatenate([np.empty(0), *unordered])
    variances = shares * (1 - shares)

    low, high = 1.0, float(row_count)
    for _ in range(_BISECTIONS):
        size = (low * high) ** 0.5
        spread = max(0, 1 / size - 1 / row_count)
        # A share's mean absolute error is that of a normal, unless the bin is so rare that it is usually empty.
        errors = np.minimum(np.sqrt(2 / np.pi * variances * spread), 2 * variances * spread * size)
        is_too_small = ks_scale * spread**0.5 + errors.sum() / 2 > total_distance
        low, high = (size, high) if is_too_small else (low, size)
    return high


def debiased_total_variation(reference: Float64Array, counts: Float64Array) -> Float64Array:
    """Return the total variation distance, corrected for sampling noise.

    The distance that two samples of one distribution would show is subtracted in quadrature. It is large for a column
    with many categories.
    """
    pooled = normalize(reference + counts)
    inverse_sizes = 1 / np.maximum(reference.sum(-1), 1) + 1 / np.maximum(counts.sum(-1), 1)
    expected = np.sqrt(pooled * (1 - pooled)).sum(-1) * np.sqrt(inverse_sizes / (2 * np.pi))
    observed = histogram_distance(reference, counts, ordered=False)
    return np.sqrt(np.maximum(observed**2 - expected**2, 0))


@dataclass(frozen=True)
class FrequencyVectors:
    """The number of rows in each bin of each axis. The vectors of several batches add up to those of the whole."""

    latent: Float64Array  # The shape is (latent axes, bins).
    columns: Float64Array  # The shape is (the feature space's axes, its width).

    def __add__(self, other: "FrequencyVectors") -> "FrequencyVectors":
        return FrequencyVectors(self.latent + other.latent, self.columns + other.columns)

    def __sub__(self, other: "FrequencyVectors") -> "FrequencyVectors":
        return FrequencyVectors(self.latent - other.latent, self.columns - other.columns)

    @property
    def rows(self) -> float:
        return float(self.latent[0].sum())

    def scaled(self, rows: float) -> "FrequencyVectors":
        """Return the same shares for a total of this many rows."""
        factor = rows / (self.rows or 1)
        return FrequencyVectors(self.latent * factor, self.columns * factor)
