"""The numbers of a vector or a sparse matrix share one scale, so none may drown the others."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

# A place that is so many times the usual size has another unit, or a mistake. An embedding's may differ on purpose.
_UNLIKE_SPARSE, _UNLIKE_DENSE = 4, 100
_MOST_VALUE = 1_000  # times the usual size
_MOST_SQUARED = 1e150


@dataclass(frozen=True)
class Magnitudes:
    factors: NDArray[np.float64]  # for each place in a row
    limit: float

    def __call__(self, rows: Any) -> Any:
        """Dense or sparse rows of any floats in, float32 out."""
        if isinstance(rows, np.ndarray):
            scaled = rows if (self.factors == 1).all() else rows * self.factors
            return scaled.clip(-self.limit, self.limit).astype(np.float32, copy=False)
        rows.data = (rows.data * self.factors[rows.indices]).clip(-self.limit, self.limit).astype(np.float32)
        return rows


def fit_magnitudes(rows: Any) -> Magnitudes:
    """A place's size is the root mean square of its values other than 0. One far above the usual is brought to it."""
    is_dense = isinstance(rows, np.ndarray)
    places, values = (np.nonzero(rows)[1], rows[rows != 0]) if is_dense else (rows.indices, rows.data)
    squares = values.astype(float).clip(-_MOST_SQUARED, _MOST_SQUARED) ** 2
    sizes = np.sqrt(np.bincount(places, squares, rows.shape[1]) / np.bincount(places, None, rows.shape[1]).clip(1))
    usual = float(np.quantile(sizes[sizes > 0], 0.5, method="lower")) if sizes.any() else 1.0
    is_unlike = sizes > usual * (_UNLIKE_DENSE if is_dense else _UNLIKE_SPARSE)
    factors = np.where(is_unlike, usual / sizes.clip(usual), 1)
    return Magnitudes(np.where(sizes < _MOST_SQUARED / 1e10, factors, 0), min(_MOST_VALUE * usual, 1e30))
