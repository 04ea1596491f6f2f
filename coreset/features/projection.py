"""Principal component analysis of dense and sparse matrices, without the time that importing scikit-learn takes."""

from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from coreset.arrays import Float32Array
from coreset.runtime.compute import kernel

if TYPE_CHECKING:
    from scipy.sparse import csr_array

Matrix: TypeAlias = "Float32Array | csr_array"  # The shape is (rows, width).

_EXPLAINED_VARIANCE = 0.95  # Components are kept until they explain this share.
_MAX_EXACT_WIDTH = 1_100  # Wider matrices use the randomised method.
_MAX_COMPONENTS = 512
_RANDOMIZED_COMPONENTS = 192  # The randomised method finds this many, unless a dense matrix needs more.
_MIN_RANDOMIZED_VARIANCE = 0.75  # A dense matrix needs more if those explain less than this share.
_POWER_ITERATIONS = 3
_CHUNK_ROWS = 512  # So many rows in double precision stay in the processor's cache.


class _QuantizedMatrix(NamedTuple):
    """A dense matrix in 16 bits. A product with a sparse matrix spends its time on fetching this one's rows."""

    integers: NDArray[np.int16]
    column_units: Float32Array


def _quantize(matrix: Float32Array) -> _QuantizedMatrix:
    units = np.maximum(np.abs(matrix).max(axis=0, initial=0), 1e-30) / np.float32(2**15 - 1)
    return _QuantizedMatrix(np.rint(matrix / units).astype(np.int16, order="C"), units)


@dataclass(frozen=True)
class Projection:
    """Maps a row to its principal components, followed by its residual norm: its distance from their span."""

    centre: Float32Array  # The shape is (width,).
    components: Float32Array  # The shape is (components, width), and the rows are orthonormal.
    scale: float  # A factor for all the coordinates.

    @property
    def count(self) -> int:
        """The number of coordinates that a row gets."""
        return len(self.components) + 1

    @cached_property
    def _components_and_centre(self) -> _QuantizedMatrix:
        return _quantize(np.vstack([self.components, self.centre]).T)

    def __call__(self, matrix: Matrix) -> Float32Array:
        """Project a matrix of shape (rows, width) to coordinates of shape (count, rows)."""
        coordinates = np.empty((self.count, matrix.shape[0]), np.float32)
        scores = coordinates[:-1]
        if isinstance(matrix, np.ndarray):
            centred = matrix - self.centre
            scores[:] = self.components @ centred.T
            squared_norms = np.einsum("ij,ij->i", centred, centred)
        else:  # Centring would make the matrix dense, so the results are corrected for the centre instead.
            products, squared_norms = _sparse_product(matrix, self._components_and_centre)
            np.subtract(products[:, :-1].T, (self.components @ self.centre)[:, None], out=scores)
            squared_norms += self.centre @ self.centre - 2 * products[:, -1]
        squared_residuals = squared_norms - np.einsum("ij,ij->j", scores, scores)
        rounding_error = 1e-4 * squared_norms
        coordinates[-1] = np.sqrt(np.maximum(squared_residuals - rounding_error, 0))
        coordinates *= np.float32(self.scale)
        return coordinates


def fit_projection(matrix: Matrix, variance: float) -> Projection:
    """Keep the components that explain most of the variance, and scale them so that their variances sum to this."""
    centre = np.ravel(np.asarray(matrix.mean(0, dtype=float))).astype(np.float32)
    if isinstance(matrix, np.ndarray):
        variances, components = _dense_pca(matrix - centre)
    else:
        variances, components = _randomized_pca(matrix, centre, _RANDOMIZED_COMPONENTS)
    needed = int(np.searchsorted(np.cumsum(variances), _EXPLAINED_VARIANCE * variances.sum())) + 1
    count = min(_MAX_COMPONENTS, needed)
    kept_variance = float(variances[:count].sum())
    scale = (variance / kept_variance) ** 0.5 if kept_variance else 1.0
    return Projection(centre, np.ascontiguousarray(components[:count]), scale)


def principal_components(centred: Float32Array) -> tuple[Float32Array, Float32Array]:
    """Return the variances, largest first, and the components as rows, from the exact covariance matrix."""
    variances, directions = np.linalg.eigh(centred.T @ centred / len(centred))
    return np.maximum(variances[::-1], 0), directions.T[::-1]


def _dense_pca(centred: Float32Array) -> tuple[Float32Array, Float32Array]:
    """Return the variances and components of a dense matrix, by the quickest method that suits it."""
    if centred.shape[1] <= _MAX_EXACT_WIDTH:
        return principal_components(centred)
    origin = np.zeros(centred.shape[1], np.float32)
    total_variance = np.einsum("ij,ij->i", centred, centred).mean()
    variances, components = _randomized_pca(centred, origin, _RANDOMIZED_COMPONENTS)
    if variances.sum() >= _MIN_RANDOMIZED_VARIANCE * total_variance:
        return variances, components
    return _randomized_pca(centred, origin, _MAX_COMPONENTS)


def _randomized_pca(matrix: Matrix, centre: Float32Array, max_components: int) -> tuple[Float32Array, Float32Array]:
    """Return variances and components by randomised subspace iteration (Halko, Martinsson and Tropp, 2011).

    The centre is subtracted from the products and not from the matrix, so that a sparse matrix stays sparse.
    """
    row_count, width = matrix.shape
    rng = np.random.default_rng(0)
    scores = rng.standard_normal((row_count, min(max_components, row_count, width)), np.float32)
    transposed = matrix.T if isinstance(matrix, np.ndarray) else matrix.T.tocsr()
    for _ in range(_POWER_ITERATIONS):
        basis = _orthonormal_basis(_multiply(transposed, scores - scores.mean(0)))
        scores = _multiply(matrix, basis) - centre @ basis
    if not basis.shape[1]:  # All the rows are equal.
        return np.zeros(1, np.float32), np.zeros((1, width), np.float32)
    variances, directions = principal_components(scores)
    return variances, directions @ basis.T


def _orthonormal_basis(columns: Float32Array) -> Float32Array:
    """Return a basis for the columns' span. For a tall matrix, using the Gram matrix is much quicker than QR."""
    used = np.flatnonzero(columns.any(axis=1))  # A few short texts leave most of the n-gram buckets empty.
    chunks = np.split(used, range(_CHUNK_ROWS, len(used), _CHUNK_ROWS))
    precise_chunks = (columns[rows].astype(float) for rows in chunks)
    eigenvalues, eigenvectors = np.linalg.eigh(sum(chunk.T @ chunk for chunk in precise_chunks))
    is_kept = eigenvalues > 1e-11 * eigenvalues.max(initial=0)
    whitening = eigenvectors[:, is_kept] / np.sqrt(eigenvalues[is_kept])
    basis = np.zeros((len(columns), is_kept.sum()), np.float32)
    for rows in chunks:
        basis[rows] = columns[rows].astype(float) @ whitening
    return basis


def _multiply(left: Matrix, right: Float32Array) -> Float32Array:
    if isinstance(left, np.ndarray):
        return np.asarray(left @ right)
    products, _ = _sparse_product(left, _quantize(right))
    return products


def _sparse_product(left: "csr_array", right: _QuantizedMatrix) -> tuple[Float32Array, Float32Array]:
    """Return the product, and the squared norm of each row of `left`. SciPy's own product does not use wide SIMD."""
    products = np.zeros((left.shape[0], len(right.column_units)), np.float32)
    squared_norms = np.zeros(left.shape[0], np.float32)
    _add_products(left.indptr, left.indices, left.data, right.integers, products, squared_norms)
    products *= right.column_units
    return products, squared_norms


@kernel
def _add_products(
    indptr: NDArray[np.integer],
    indices: NDArray[np.integer],
    data: Float32Array,
    dense: NDArray[np.int16],
    products: Float32Array,
    squared_norms: Float32Array,
) -> None:
    """Add a CSR matrix times `dense` to `products`, and the squared norms of the CSR rows to `squared_norms`.

    It takes four entries at a time, so that their rows of `dense` are fetched from memory together. Where a row's
    entries run out, its last entry is repeated with a weight of 0.
    """
    for row in range(len(products)):
        out = products[row]
        last = indptr[row + 1] - 1
        for first in range(indptr[row], last + 1, 4):
            second, third, fourth = min(first + 1, last), min(first + 2, last), min(first + 3, last)
            x1, x2 = dense[indices[first]], dense[indices[second]]
            x3, x4 = dense[indices[third]], dense[indices[fourth]]
            w1 = data[first]
            w2 = data[second] * np.float32(second > first)
            w3 = data[third] * np.float32(third > second)
            w4 = data[fourth] * np.float32(fourth > third)
            squared_norms[row] += w1 * w1 + w2 * w2 + w3 * w3 + w4 * w4
            for i in range(len(out)):
                out[i] += (
                    w1 * np.float32(x1[i]) + w2 * np.float32(x2[i]) + w3 * np.float32(x3[i]) + w4 * np.float32(x4[i])
                )
