"""How hard each candidate is for a model: how far its neighbours are, and how much their labels differ from its own.

Energy alone favours rows in dense, pure regions, which models find easy. Histogram axes for these two keep the hard
rows' share, so that a model's score on the coreset is close to its score on the parent.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from coreset.runtime.kernel import kernel
from coreset.runtime.parallel import side_by_side
from coreset.search.distance import Cloud, Metric, aligned, distances
from coreset.search.shares import Floats, Ints

_WORK = 2 * 10**9  # pairs times dimensions
_LEAST_PAIRS, _LEAST_NEIGHBOURS = 64_000_000, 1_024
_MOST_DIMENSIONS = 64  # the rest hardly change who a row's neighbours are


def hardness(
    cloud: Cloud, metric: Metric, mass: Floats, candidates: Ints, random: np.random.Generator, jobs: int
) -> NDArray[np.float32]:
    """(2, candidates), from a random sample of the reference, by a distance that is blind to the label."""
    count = max(_LEAST_NEIGHBOURS, max(_LEAST_PAIRS, _WORK // (cloud.dimensions + 4)) // len(candidates))
    neighbours = np.argsort(random.standard_exponential(len(mass)) / np.maximum(mass, 1e-30))[:count]
    both = cloud.take(np.concatenate([neighbours, candidates]))
    labels, cap = np.zeros(len(both), np.float32), 1.0
    if metric.label is not None:
        labels[:], both.codes[metric.label] = both.codes[metric.label], 0
    else:
        labels[:], both.coordinates[metric.target], cap = both.coordinates[metric.target], 0, np.inf
    lanes, found = both.leading(_MOST_DIMENSIONS).lanes(), np.empty((len(candidates), 2), np.float32)
    step = -(-len(candidates) // jobs)

    def run(first: int) -> None:
        own, apart = lanes.for_thread(), aligned((len(neighbours),), np.float32)
        _weigh(
            own,
            labels,
            np.float32(cap),
            len(neighbours) + first,
            apart,
            apart.view(np.int32),
            found[first : first + step],
        )

    side_by_side(run, range(0, len(candidates), step), jobs)
    return found.T


@kernel
def _weigh(lanes: Any, labels: Any, cap: Any, first: int, apart: Any, bits: Any, found: Any) -> None:
    """Neighbours count by the eighth power of their nearness. A row's own copies do not count."""
    for place in range(len(found)):
        distances(lanes, first + place, np.int64(0), apart)
        least = np.int32(0x5F000000)
        for i in range(len(apart)):
            apart[i] = apart[i] if apart[i] > 0 else np.float32(1e18)
            least = min(least, bits[i])
        nearest, own = np.int32(least).view(np.float32), labels[first + place]
        total = unlike = np.float32(0)
        for i in range(len(apart)):
            weight = max(nearest / apart[i], np.float32(0.01))
            weight *= weight
            weight *= weight
            weight *= weight
            total += weight
            unlike += weight * min(abs(labels[i] - own), cap)
        found[place, 0], found[place, 1] = nearest / total ** np.float32(1 / 8), unlike / total
