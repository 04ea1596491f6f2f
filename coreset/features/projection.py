"""Wide rows to their leading principal components."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from coreset.runtime.compute import kernel

_EXPLAINED = 0.95
_WIDEST_EXACT, _MOST_DENSE, _MOST_SPARSE = 1_100, 512, 192


class _Columns(NamedTuple):
    """A dense matrix in 16 bits, since a sparse product spends its time on fetching lines of it."""

    steps: NDArray[np.int16]
    units: NDArray[np.float32]  # each column's

    @classmethod
    def of(cls, columns: NDArray[np.float32]) -> "_Columns":
        units = np.maximum(np.abs(columns).max(0, initial=0), 1e-30) / np.float32(2**15 - 1)
        return cls(np.rint(columns / units).astype(np.int16, order="C"), units)


@dataclass(frozen=True)
class Projection:
    """The components, then how far a row lies from the space that they span."""

    centre: NDArray[np.float32]  # (width,)
    components: NDArray[np.float32]  # (count, width), orthonormal
    scale: float

    @property
    def count(self) -> int:
        return len(self.components) + 1

    @cached_property
    def _columns(self) -> _Columns:
        return _Columns.of(np.vstack([self.components, self.centre]).T)

    def __call__(self, rows: Any) -> NDArray[np.float32]:
        """(rows, width), dense or sparse, in; (count, rows) out."""
        points = np.empty((self.count, rows.shape[0]), np.float32)
        if isinstance(rows, np.ndarray):
            centred = rows - self.centre
            points[:-1], squares = self.components @ centred.T, np.einsum("ij,ij->i", centred, centred)
        else:
            products, squares = _sparse_product(rows, self._columns)
            np.subtract(products[:, :-1].T, (self.components @ self.centre)[:, None], out=points[:-1])
            squares += self.centre @ self.centre - 2 * products[:, -1]
        lost = squares - np.einsum("ij,ij->j", points[:-1], points[:-1])
        points[-1] = np.sqrt(np.maximum(lost - 1e-4 * squares, 0))  # less what rounding alone leaves
        points *= np.float32(self.scale)
        return points


def fit_projection(rows: Any, variance: float) -> Projection:
    """Keep components by the variance that they explain, and scale them so that theirs adds up to `variance`."""
    centre = np.ravel(np.asarray(rows.mean(0, dtype=float))).astype(np.float32)
    if isinstance(rows, np.ndarray):
        variances, components = _dense_components(rows - centre)
    else:
        variances, components = _randomised(rows, centre, _MOST_SPARSE)
    count = min(_MOST_DENSE, int(np.searchsorted(np.cumsum(variances), _EXPLAINED * variances.sum())) + 1)
    kept = float(variances[:count].sum())
    return Projection(centre, np.ascontiguousarray(components[:count]), (variance / kept) ** 0.5 if kept else 1.0)


def principal_components(centred: NDArray[np.float32]) -> tuple[NDArray[np.float32], NDArray[np.float32]]:
    """The variances, largest first, and their directions as rows."""
    variances, directions = np.linalg.eigh(centred.T @ centred / len(centred))
    return np.maximum(variances[::-1], 0), directions.T[::-1]


def _dense_components(centred: NDArray[np.float32]) -> tuple[NDArray[np.float32], NDArray[np.float32]]:
    """Very wide rows get a few components, or if those leave much unexplained, as many as narrow rows may."""
    if centred.shape[1] <= _WIDEST_EXACT:
        return principal_components(centred)
    origin, total = np.zeros(centred.shape[1], np.float32), np.einsum("ij,ij->i", centred, centred).mean()
    variances, components = _randomised(centred, origin, _MOST_SPARSE)
    return (variances, components) if variances.sum() >= 0.75 * total else _randomised(centred, origin, _MOST_DENSE)


def _randomised(rows: Any, centre: NDArray[np.float32], most: int) -> tuple[NDArray[np.float32], NDArray[np.float32]]:
    """Subspace iteration (Halko, Martinsson and Tropp, 2011), centring on the fly so that sparse rows stay sparse."""
    sketch = np.random.default_rng(0).standard_normal((rows.shape[0], min(most, *rows.shape)), np.float32)
    transposed = rows.T if isinstance(rows, np.ndarray) else rows.T.tocsr()
    for _ in range(3):
        basis = _orthonormal(_product(transposed, sketch - sketch.mean(0)))
        sketch = _product(rows, basis) - centre @ basis
    if not basis.shape[1]:
        return np.zeros(1, np.float32), np.zeros((1, rows.shape[1]), np.float32)
    variances, directions = principal_components(sketch)
    return variances, directions @ basis.T


def _orthonormal(columns: NDArray[np.float32]) -> NDArray[np.float32]:
    """A basis for the columns' span, from their small Gram matrix: much quicker than QR on a tall one."""
    wide = columns.astype(float)
    values, vectors = np.linalg.eigh(wide.T @ wide)
    kept = values > 1e-11 * values.max(initial=0)
    return (wide @ (vectors[:, kept] / np.sqrt(values[kept]))).astype(np.float32)


def _product(rows: Any, columns: NDArray[np.float32]) -> NDArray[np.float32]:
    if isinstance(rows, np.ndarray):
        return np.asarray(rows @ columns)
    return _sparse_product(rows, _Columns.of(columns))[0]


def _sparse_product(rows: Any, columns: _Columns) -> tuple[NDArray[np.float32], NDArray[np.float32]]:
    """The product, and each row's squared length. SciPy's own product lacks the processor's wide instructions."""
    products, squares = np.zeros((rows.shape[0], len(columns.units)), np.float32), np.zeros(rows.shape[0], np.float32)
    _add_products(rows.indptr, rows.indices, rows.data, columns.steps, products, squares)
    products *= columns.units
    return products, squares


@kernel
def _add_products(bounds: Any, places: Any, values: Any, columns: Any, products: Any, squares: Any) -> None:
    """Four entries at a time, so that their lines are fetched together. Those past the row's last count as 0."""
    for row in range(len(products)):
        out, last = products[row], bounds[row + 1] - 1
        for first in range(bounds[row], last + 1, 4):
            second, third, fourth = min(first + 1, last), min(first + 2, last), min(first + 3, last)
            a, b = columns[places[first]], columns[places[second]]
            c, d = columns[places[third]], columns[places[fourth]]
            p, q = values[first], values[second] * np.float32(second > first)
            r, s = values[third] * np.float32(third > second), values[fourth] * np.float32(fourth > third)
            squares[row] += p * p + q * q + r * r + s * s
            for i in range(len(out)):
                out[i] += p * np.float32(a[i]) + q * np.float32(b[i]) + r * np.float32(c[i]) + s * np.float32(d[i])
