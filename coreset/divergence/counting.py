"""Bins to counts."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from coreset.arrays import BinArray
from coreset.runtime.kernel import kernel


def count_bins(bins: BinArray, width: int, weights: NDArray[Any] | None = None) -> NDArray[np.float64]:
    """Each axis's rows, or their weight, in each bin: (axes, rows) in, (axes, width) out."""
    counts = np.zeros((len(bins), width))
    _add(np.ascontiguousarray(bins), np.ones(bins.shape[1]) if weights is None else np.array(weights, float), counts)
    return counts


@kernel
def _add(bins: Any, weights: Any, counts: Any) -> None:
    for axis in range(len(bins)):
        for row in range(len(weights)):
            counts[axis, bins[axis, row]] += weights[row]
