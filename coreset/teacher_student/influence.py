"""How far adding a row would bring a student's predictions towards the teacher's, without training it again."""

from dataclasses import dataclass

import numpy as np
from sklearn.metrics.pairwise import euclidean_distances
from sklearn.neighbors import NearestNeighbors

from coreset.arrays import Float32Array, IntArray

_NEIGHBOURS = 16
_POWER = 3  # of the squared distance


@dataclass(frozen=True)
class Gaps:
    """Some rows, and how far the student's predictions for them fall short."""

    points: Float32Array  # (rows, columns)
    shortfall: Float32Array  # (rows, outputs)


def most_helpful(candidates: Gaps, probes: Gaps, chosen: Float32Array, strata: IntArray, counts: IntArray) -> IntArray:
    """Positions among the candidates: `counts` from each of their strata.

    A candidate's shortfall is from its label, and a probe's from the teacher. Adding a candidate moves the prediction
    for each probe by its pull times its shortfall. Each pick is the one that lowers the probes' squared shortfall
    most, given the picks before it, so a round's rows do not all mend the same mistake.
    """
    pull = _pull(candidates.points, probes.points, chosen)
    overlap = (pull @ pull.T) * (candidates.shortfall @ candidates.shortfall.T)
    gains = 2 * ((pull @ probes.shortfall) * candidates.shortfall).sum(axis=1) - overlap.diagonal()
    room = counts.copy()
    picks = []
    for _ in range(counts.sum()):
        pick = int(np.where(room[strata] > 0, gains, -np.inf).argmax())
        picks.append(pick)
        room[strata[pick]] -= 1
        gains -= 2 * overlap[pick]
        gains[pick] = -np.inf
    return np.array(picks)


def _pull(candidates: Float32Array, probes: Float32Array, chosen: Float32Array) -> Float32Array:
    """(candidates, probes): the candidate's weight beside the chosen rows, by inverse distance (Shepard, 1968)."""
    search = NearestNeighbors(n_neighbors=min(_NEIGHBOURS, len(chosen)), algorithm="brute").fit(chosen)
    to_chosen = search.kneighbors(probes)[0].astype(np.float32) ** 2 + 1e-6
    nearest = to_chosen[:, 0]
    rivals = ((nearest[:, None] / to_chosen) ** _POWER).sum(axis=1)
    ratios = np.minimum((euclidean_distances(candidates, probes, squared=True) + 1e-6) / nearest, 1e3)
    return 1 / (1 + rivals * ratios**_POWER)
