"""Swaps on the chosen measure itself, for when refinement has ended above the best trial."""

import numpy as np

from coreset.divergence.counting import count_bins
from coreset.divergence.measures import Scorer
from coreset.search.pool import Mask, Pool
from coreset.search.shares import stable_order

_OFFERS, _STEPS, _PATIENCE = 512, 1_000, 8


def settle(pool: Pool, chosen: Mask, scorer: Scorer, bar: float, random: np.random.Generator) -> Mask:
    """Take the best of many random swaps within strata, again and again, until the divergence is down to `bar`."""
    counts = count_bins(pool.latent.compress(chosen | pool.pinned, 1), scorer.parent.shape[1])
    score, one_hot = float(scorer(counts)), np.eye(counts.shape[1])
    inside, outside = np.flatnonzero(chosen), np.flatnonzero(~chosen & (pool.chance > 0))
    if score <= bar or not len(inside) or not len(outside):
        return chosen
    chosen, outside, misses = chosen.copy(), outside[stable_order(pool.stratum[outside])], 0
    first, stop = (np.searchsorted(pool.stratum[outside], pool.stratum[inside], side) for side in ("left", "right"))
    movable = np.flatnonzero(stop > first)
    for _ in range(_STEPS if len(movable) else 0):
        old = random.choice(movable, _OFFERS)
        new = random.integers(first[old], stop[old])
        after = counts + one_hot[pool.latent[:, outside[new]].T] - one_hot[pool.latent[:, inside[old]].T]
        scores = scorer(after)
        best = int(np.argmin(scores))
        misses = 0 if scores[best] < score else misses + 1
        if not misses:
            counts, score = after[best], float(scores[best])
            inside[old[best]], outside[new[best]] = outside[new[best]], inside[old[best]]
        if score <= bar or misses == _PATIENCE:
            break
    chosen[inside], chosen[outside] = True, False
    return chosen
