"""How far two histograms of one column lie apart, on a scale from 0 to 1."""

import numpy as np

from coreset.divergence.measures import Floats, ks, shares, total_variation

_DRAWS = 64


def gap(parent: Floats, counts: Floats, ordered: bool) -> Floats:
    """Kolmogorov-Smirnov for ordered bins, and total variation for others."""
    return (ks if ordered else total_variation)(shares(parent), shares(counts))


def random_gap(parent: Floats, size: int, total: int, ordered: bool) -> float:
    """The median gap of `size` rows drawn at random, none twice, from `total`."""
    draws = np.random.default_rng(0).multinomial(size, shares(parent), _DRAWS).astype(float)
    return float(np.median(gap(parent, draws, ordered)) * np.sqrt(max(0, total - size) / max(1, total - 1)))


def beyond_chance(parent: Floats, counts: Floats) -> Floats:
    """The total variation, less in quadrature what two samples of one source would show. Many levels show much."""
    pooled, noise = shares(parent + counts), sum(1 / np.maximum(own.sum(-1), 1) for own in (parent, counts))
    chance = np.sqrt(pooled * (1 - pooled)).sum(-1) * np.sqrt(noise / (2 * np.pi))
    return np.sqrt(np.maximum(gap(parent, counts, ordered=False) ** 2 - chance**2, 0))
