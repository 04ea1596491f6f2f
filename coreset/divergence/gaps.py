"""How far two histograms of one column lie apart, on a scale from 0 to 1."""

import numpy as np

from coreset.arrays import Float64Array
from coreset.divergence.measures import ks, normalize, total_variation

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
