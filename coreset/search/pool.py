"""The rows that the search can see."""

from collections.abc import Sequence
from dataclasses import dataclass, fields

import numpy as np
from numpy.typing import NDArray

from coreset.search.shares import Floats, Ints

Mask = NDArray[np.bool_]


@dataclass(frozen=True)
class Pool:
    """The candidates, the reference, the pinned rows and the quotas, as arrays whose last axis is the rows."""

    rows: Ints  # each one's number in the parent
    coordinates: NDArray[np.float32]
    bins: NDArray[np.uint16]
    latent: NDArray[np.uint16]
    stratum: Ints
    mass: Floats  # the reference: how many subset rows each stands for
    chance: Floats  # of being drawn, 0 unless it is a candidate; a stratum's add up to its quota
    pinned: Mask
    drawn: Mask  # the best trial, less the pinned rows

    def __len__(self) -> int:
        return len(self.rows)

    def take(self, places: Ints) -> "Pool":
        return Pool(*(getattr(self, item.name).take(places, -1) for item in fields(self)))


def join(pools: Sequence[Pool]) -> Pool:
    if len(pools) == 1:
        return pools[0]
    return Pool(*(np.concatenate([getattr(pool, item.name) for pool in pools], -1) for item in fields(Pool)))
