"""Read a column of vectors as a dense or sparse matrix, and keep outliers and unlike units from dominating it.

A dense vector is a list of numbers in a cell. A sparse vector is a map from positions to numbers.
"""

from dataclasses import dataclass
from typing import TYPE_CHECKING, TypeAlias

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from coreset.arrays import Float64Array, IntArray
from coreset.errors import CoresetError, Option
from coreset.features.projection import Matrix
from coreset.io.interop import ArrowArray, combine_chunks, from_numpy, list_lengths, to_floats, view_values

if TYPE_CHECKING:
    from scipy.sparse import csr_array

UnscaledMatrix: TypeAlias = "NDArray[np.floating] | csr_array"  # Its values may be too large for single precision.

MAX_SPARSE_WIDTH = 1 << 15  # Further positions of a sparse vector wrap around onto these.

# A dimension whose magnitude is so many times the typical one has another unit, or an error in it.
_MAX_SPARSE_MAGNITUDE_RATIO = 4
_MAX_DENSE_MAGNITUDE_RATIO = 100  # The dimensions of an embedding may differ by design.
_MAX_VALUE_RATIO = 1_000  # Values are clipped at this many times the typical magnitude.
_MAX_SQUARABLE = 1e150  # The square of a larger value might overflow.
_MAX_FLOAT32_VALUE = 1e30


def holds_vectors(cells: ArrowArray) -> bool:
    """Return whether a nested column holds sparse vectors, or lists (at any depth) of equally many numbers."""
    if pa.types.is_map(cells.type):
        return cells.type.key_type == pa.int32() and pa.types.is_floating(cells.type.item_type)
    lists = flatten_lists(cells)
    item_type = getattr(lists.type, "value_type", pa.null())
    if not (pa.types.is_floating(item_type) or pa.types.is_integer(item_type) or pa.types.is_boolean(item_type)):
        return False
    lengths = set(pc.list_value_length(lists).unique().to_pylist()) - {None, 0}
    return len(lengths) == 1


def vector_width(cells: ArrowArray) -> int:
    """Return the length of the longest dense vector."""
    return int(pc.max(pc.list_value_length(flatten_lists(cells))).as_py())


def flatten_lists(cells: ArrowArray) -> pa.Array:
    """Turn lists of lists, such as the points of a pose, into one flat list for each row."""
    cells = combine_chunks(cells)
    if not (_is_list(cells.type) and _is_list(cells.type.value_type)):
        return cells
    inner = cells.flatten()
    offsets = _list_offsets(inner)[_list_offsets(cells)]
    return flatten_lists(pa.LargeListArray.from_arrays(from_numpy(offsets), inner.flatten()))


def _list_offsets(lists: pa.Array) -> IntArray:
    """Return where each list starts among the flattened items, and where the last one ends."""
    return np.append(0, list_lengths(lists).cumsum())


def _is_list(arrow_type: pa.DataType) -> bool:
    return pa.types.is_list(arrow_type) or pa.types.is_large_list(arrow_type) or pa.types.is_fixed_size_list(arrow_type)


def to_matrix(cells: ArrowArray, width: int, name: str) -> UnscaledMatrix:
    """Return the column `name` as a matrix of shape (rows, width). Missing vectors and non-finite numbers become 0."""
    if pa.types.is_map(cells.type):
        return _to_sparse_matrix(combine_chunks(cells), width)
    return _to_dense_matrix(flatten_lists(cells), width, name)


def _to_dense_matrix(lists: pa.Array, width: int, name: str) -> NDArray[np.floating]:
    lengths = list_lengths(lists)
    is_present = lengths > 0
    wrong_lengths = lengths[is_present & (lengths != width)]
    if len(wrong_lengths):
        raise CoresetError(
            f'Column "{name}" has vectors of {width} and of {wrong_lengths[0]} numbers. '
            "Give them one length, or skip the column with ",
            Option("ignore"),
            ".",
        )
    items = lists.flatten()
    can_view = items.type == pa.float32() and not items.null_count
    values = view_values(items, np.float32) if can_view else to_floats(items)
    if not np.isfinite(values).all():
        values = np.nan_to_num(values, posinf=0, neginf=0)
    if is_present.all():
        return values.reshape(-1, width)
    matrix = np.zeros((len(lists), width), values.dtype)
    matrix[is_present] = values.reshape(-1, width)
    return matrix


def _to_sparse_matrix(maps: pa.MapArray, width: int) -> "csr_array":
    from scipy.sparse import csr_array

    offsets = view_values(maps.offsets, np.int32)
    entries = slice(offsets[0], offsets[-1])
    values = np.nan_to_num(to_floats(maps.items)[entries], posinf=0, neginf=0)
    indices = view_values(maps.keys, np.int32)[entries] % width
    matrix = csr_array((values, indices, offsets - offsets[0]), (len(maps), width))
    matrix.sum_duplicates()
    return matrix


@dataclass(frozen=True)
class VectorScaler:
    """Scales down oversized dimensions and clips outliers, since the dimensions of a vector are not standardised."""

    factors: Float64Array  # A factor for each dimension.
    limit: float  # Scaled values are clipped to this magnitude.

    def __call__(self, matrix: UnscaledMatrix) -> Matrix:
        """Return the scaled matrix in single precision. A sparse matrix is changed in place."""
        if isinstance(matrix, np.ndarray):
            scaled = matrix if (self.factors == 1).all() else matrix * self.factors
            return scaled.clip(-self.limit, self.limit).astype(np.float32, copy=False)
        scaled_entries = matrix.data * self.factors[matrix.indices]
        matrix.data = scaled_entries.clip(-self.limit, self.limit).astype(np.float32)
        return matrix


def fit_vector_scaler(matrix: UnscaledMatrix) -> VectorScaler:
    """Scale each dimension whose magnitude is far above the median down to the median.

    A dimension's magnitude is the root mean square of its non-zero values.
    """
    width = matrix.shape[1]
    if isinstance(matrix, np.ndarray):
        dimensions, values = np.nonzero(matrix)[1], matrix[matrix != 0]
        max_ratio = _MAX_DENSE_MAGNITUDE_RATIO
    else:
        dimensions, values = matrix.indices, matrix.data
        max_ratio = _MAX_SPARSE_MAGNITUDE_RATIO
    squares = values.astype(float).clip(-_MAX_SQUARABLE, _MAX_SQUARABLE) ** 2
    counts = np.bincount(dimensions, minlength=width)
    magnitudes = np.sqrt(np.bincount(dimensions, weights=squares, minlength=width) / counts.clip(1))
    typical = float(np.quantile(magnitudes[magnitudes > 0], 0.5, method="lower")) if magnitudes.any() else 1.0
    factors = np.where(magnitudes > typical * max_ratio, typical / magnitudes.clip(typical), 1)
    is_measurable = magnitudes < _MAX_SQUARABLE / 1e10  # A dimension with clipped squares is dropped.
    return VectorScaler(np.where(is_measurable, factors, 0), min(_MAX_VALUE_RATIO * typical, _MAX_FLOAT32_VALUE))
