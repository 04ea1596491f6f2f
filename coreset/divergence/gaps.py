"""How far two histograms of one column lie apart, on a scale from 0 to 1."""

import numpy as np

from coreset.divergence.measures import Floats, ks, shares, total_variation

_DRAWS = 64


def gap(parent: Floats, counts: Floats, ordered: bool) -> Floats:
    """Kolmogorov-Smirnov for ordered bins, and total variation for others."""
    return (ks if ordered else total_variation)(shares(parent), shares(counts))


def random_gap(parent: Floats, size: int, total: int, ordered: bool) -> float:
    """The median gap of `size` rows drawn at random, none twice, from `total`."""
    draws = np.random.default_rng(0).multinomial(size, shares(parent), _DRAWS)
    return float(np.median(gap(parent, draws, ordered)) * np.sqrt(max(0, total - size) / max(1, total - 1)))
