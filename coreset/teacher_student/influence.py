"""Estimate what some candidate rows would teach a student without training it again, and pick the best of them."""

from dataclasses import dataclass

import numpy as np
from sklearn.neighbors import NearestNeighbors

from coreset.arrays import Float32Array, IntArray

_NEIGHBOURS = 16  # A candidate competes for influence on a probe with this many selected rows.


@dataclass(frozen=True)
class Gains:
    """How far a set of candidates would lower a squared error: the sum of their benefits, less all their overlaps."""

    benefits: Float32Array  # (candidates,)
    overlaps: Float32Array  # (candidates, candidates), symmetric. The diagonal counts too.

    @property
    def singly(self) -> Float32Array:
        """The gain from adding each candidate alone."""
        return self.benefits - self.overlaps.diagonal()

    def __add__(self, other: "Gains") -> "Gains":
        return Gains(self.benefits + other.benefits, self.overlaps + other.overlaps)

    def normalised(self, count: int) -> "Gains":
        """Scale the gains so that the best `count` average 1, which makes those of different models comparable."""
        scale = max(float(np.abs(np.sort(self.singly)[-count:]).mean()), 1e-12)
        return Gains(self.benefits / scale, self.overlaps / scale)


def pick_greedily(terms: list[tuple[float, Gains]], strata: IntArray, counts: IntArray) -> IntArray:
    """Return the indices of `counts[stratum]` candidates from each stratum, for the largest weighted sum of gains.

    Each pick is the best one given those before it, so the picks do not all correct the same mistake.
    """
    gains = np.sum([weight * term.singly for weight, term in terms], axis=0)
    remaining = counts.copy()
    picks = []
    for _ in range(counts.sum()):
        pick = int(np.where(remaining[strata] > 0, gains, -np.inf).argmax())
        picks.append(pick)
        remaining[strata[pick]] -= 1
        for weight, term in terms:
            gains -= 2 * weight * term.overlaps[pick]
        gains[pick] = -np.inf
    return np.array(picks)


def estimate_gains(
    candidates: Float32Array,
    probes: Float32Array,
    selected: Float32Array,
    residuals: list[tuple[Float32Array, Float32Array]],
) -> list[Gains]:
    """Return how far the candidates would lower each student's squared residuals on the probes.

    The first three arguments are points: (rows, columns). Each student has the residuals of the candidates, from their
    labels, and those of the probes, from the teacher's predictions: (rows, outputs). We assume that a new row moves
    each probe's prediction by its influence times its residual.
    """
    influence = _influence(candidates, probes, selected)
    shared_influence = influence @ influence.T
    return [
        Gains(
            2 * ((influence @ probe_residuals) * candidate_residuals).sum(axis=1),
            shared_influence * (candidate_residuals @ candidate_residuals.T),
        )
        for candidate_residuals, probe_residuals in residuals
    ]


def _influence(candidates: Float32Array, probes: Float32Array, selected: Float32Array) -> Float32Array:
    """Return the weight that each candidate would have in each probe's prediction: (candidates, probes).

    The candidate and the selected rows get inverse distance weights (Shepard, 1968), with the cube of the squared
    distance. Distances are relative to that of the probe's nearest selected row, so that they do not overflow.
    """
    search = NearestNeighbors(n_neighbors=min(_NEIGHBOURS, len(selected)), algorithm="brute").fit(selected)
    to_selected = search.kneighbors(probes)[0].astype(np.float32) ** 2 + 1e-6
    nearest = to_selected[:, 0]
    selected_weight = ((nearest[:, None] / to_selected) ** 3).sum(axis=1)
    ratios = candidates @ (-2 * probes.T)
    ratios += (candidates**2).sum(axis=1, keepdims=True)
    ratios += (probes**2).sum(axis=1) + 1e-6
    ratios /= nearest
    ratios.clip(0, 1e2, out=ratios)
    return 1 / (1 + selected_weight * ratios * ratios * ratios)
