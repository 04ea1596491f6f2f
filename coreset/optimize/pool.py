"""The rows that the search can see."""

from collections.abc import Sequence
from dataclasses import dataclass, fields

import numpy as np
from numpy.typing import NDArray

from coreset.arrays import BoolArray, Float64Array, IntArray


@dataclass(frozen=True)
class CandidatePool:
    """The candidates, the reference, the pinned rows and the quotas, as arrays whose last axis is the rows."""

    rows: IntArray  # each one's number in the parent
    coordinates: NDArray[np.float32]
    levels: NDArray[np.uint16]  # of each category
    bins: NDArray[np.uint16]  # on each column's axis
    latent: NDArray[np.uint16]  # on each latent axis
    keys: NDArray[np.uint16]  # the class, then the level of each further column that is stratified on
    stratum: IntArray  # a row gives way only to one of its own; -1 for a target's rows
    mass: Float64Array  # the reference: how many subset rows each stands for
    chance: Float64Array  # of being drawn, 0 unless it is a candidate; a stratum's add up to what it is owed
    weight: Float64Array  # what it counts for if it is chosen, so that weighted means are the reference's
    pinned: BoolArray
    drawn: BoolArray  # the subset so far, less the pinned rows

    def __len__(self) -> int:
        return len(self.rows)

    def take(self, places: IntArray) -> "CandidatePool":
        return CandidatePool(*(getattr(self, item.name).take(places, -1) for item in fields(self)))


def concatenate_pools(pools: Sequence[CandidatePool]) -> CandidatePool:
    if len(pools) == 1:
        return pools[0]
    return CandidatePool(
        *(np.concatenate([getattr(pool, item.name) for pool in pools], -1) for item in fields(CandidatePool))
    )
