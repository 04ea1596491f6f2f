"""Random subsets that obey the quotas, drawn in parallel and counted on the latent axes."""

from dataclasses import dataclass
from math import ceil

import numpy as np
from joblib import Parallel, delayed
from numpy.typing import NDArray

from coreset.arrays import Float64Array, IntArray, shuffled_argsort
from coreset.runtime.compute import kernel

_CHANCE_RANKS = 1_024
_DRAWS_A_TASK = 4_000_000  # fewer take less time than starting a thread


@dataclass(frozen=True)
class TrialSampler:
    """The candidates, shuffled and cut into cells of one stratum and a total chance of 1. A trial takes one from each.

    A trial depends on its number and the seed alone, so more trials or more jobs never change the earlier ones.
    """

    order: IntArray
    edges: IntArray
    key: np.uint64

    def draw(self, trial: int) -> IntArray:
        places = np.empty(len(self.edges) - 1, np.int64)
        _draw(self.edges, self.key, trial, places)
        return self.order[places]

    def count(self, latent: NDArray[np.uint16], bin_count: int, trials: int, jobs: int) -> NDArray[np.int32]:
        """Every trial's rows in each bin: (trials, axes, bins)."""
        counts = np.zeros((trials, len(latent), bin_count), np.int32)
        shuffled = latent.take(self.order, 1)
        tasks = min(jobs, 1 + trials * len(self.edges) // _DRAWS_A_TASK)
        step = ceil(trials / tasks)
        Parallel(tasks, backend="threading")(
            delayed(_count)(self.edges, self.key, first, shuffled, counts[first : first + step])
            for first in range(0, trials, step)
        )
        return counts


def make_trial_sampler(stratum: IntArray, chance: Float64Array, random: np.random.Generator) -> TrialSampler:
    """Rows of like chance share a cell, so an even draw within it gives each its own."""
    rank = ((1 - chance / (chance.max() or 1)) * (_CHANCE_RANKS - 1)).round().astype(np.int64)
    keys = np.where(chance > 0, stratum, stratum.max() + 1) * (rank.max() + 1) + rank
    order = shuffled_argsort(keys, random)[: np.count_nonzero(chance)]
    ordered = chance[order]
    cells = np.arange(round(chance.sum()) + 1)
    edges = np.searchsorted(np.cumsum(ordered) - ordered / 2, cells)
    return TrialSampler(order, np.maximum.accumulate(edges - cells) + cells, random.integers(2**63, dtype=np.uint64))


@kernel
def _draw(edges: IntArray, key: np.uint64, trial: int, places: IntArray) -> None:
    """SplitMix64, as a function of the trial and the cell."""
    start = key + (np.uint64(trial) << np.uint64(32))
    for cell in range(len(places)):
        bits = (start + np.uint64(cell)) * np.uint64(0x9E3779B97F4A7C15)
        bits = (bits ^ (bits >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
        bits = (bits ^ (bits >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
        places[cell] = edges[cell] + (np.int64(bits >> np.uint64(33)) * (edges[cell + 1] - edges[cell]) >> 31)


@kernel
def _count(edges: IntArray, key: np.uint64, first: int, latent: NDArray[np.uint16], counts: NDArray[np.int32]) -> None:
    places = np.empty(len(edges) - 1, np.int64)
    for trial in range(len(counts)):
        _draw(edges, key, first + trial, places)
        for cell in range(len(places)):
            row = np.uint64(places[cell])
            for axis in range(len(latent)):
                counts[trial, axis, latent[axis, row]] += 1
