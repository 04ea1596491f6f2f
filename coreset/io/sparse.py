"""The sparse matrices of SciPy and torch as tables. They are never made dense."""

from collections.abc import Iterator, Sequence
from typing import IO, TYPE_CHECKING

import numpy as np
import pyarrow as pa

from coreset.arrays import IntArray
from coreset.errors import CoresetError
from coreset.io.files import InputFile
from coreset.io.interop import from_numpy
from coreset.io.table import SPARSE_WIDTH_KEY, BytesLike, ColumnNames, ExtraColumns, NativeRows, Table

if TYPE_CHECKING:
    import torch
    from scipy.sparse import csr_array, sparray, spmatrix


class SparseTable(Table):
    """A SciPy sparse matrix as one column, in which each cell maps the positions of a row's entries to their values."""

    name = "the matrix"
    format = "sparse matrix"
    suffix = ".npz"

    def __init__(self, matrix: "sparray | spmatrix") -> None:
        if matrix.ndim != 2:
            raise CoresetError(f"{self.name} must have two dimensions, rows and columns.")
        self._original_format = matrix.format
        self._matrix = matrix.tocsr()
        self.row_count, width = matrix.shape
        self.row_bytes = 8 + 8 * self._matrix.nnz // max(1, self.row_count)
        self._value_type = pa.float32() if matrix.dtype == np.float32 else pa.float64()
        field = pa.field("0", pa.map_(pa.int32(), self._value_type), metadata={SPARSE_WIDTH_KEY: str(width)})
        self.schema = pa.schema([field])

    def _to_arrow(self, chunk: "csr_array") -> pa.Table:
        """Convert some rows. They are changed in place, so they must not be a view of the caller's matrix."""
        chunk.sum_duplicates()
        offsets = from_numpy(chunk.indptr.astype(np.int32))
        positions = from_numpy(chunk.indices.astype(np.int32))
        values = from_numpy(chunk.data).cast(self._value_type, safe=False)
        return pa.Table.from_arrays([pa.MapArray.from_arrays(offsets, positions, values)], schema=self.schema)

    def read_chunks(self, size: int, start: int, columns: ColumnNames) -> Iterator[pa.Table]:
        for first in range(start, self.row_count, size):
            yield self._to_arrow(self._matrix[first : first + size].copy())

    def take_chunks(self, rows: IntArray, columns: ColumnNames = None) -> Iterator[pa.Table]:
        yield self._to_arrow(self._matrix[rows])

    def fingerprint_parts(self) -> Iterator[BytesLike]:
        yield repr((self._matrix.shape, self._matrix.dtype)).encode()
        for array in (self._matrix.indptr, self._matrix.indices, self._matrix.data):
            yield np.ascontiguousarray(array).data

    def _take_matrix(self, rows: IntArray) -> "sparray | spmatrix":
        return self._matrix[rows].asformat(self._original_format)

    def subset(self, rows: IntArray, drop: Sequence[str] = ()) -> NativeRows:
        return self._take_matrix(rows)

    def can_copy(self) -> bool:
        return True

    def copy_to(self, rows: IntArray, file: IO[bytes], drop: Sequence[str], extra: ExtraColumns) -> None:
        from scipy import sparse

        if extra:
            raise CoresetError(f'A sparse matrix cannot hold the column "{next(iter(extra))}". Write a .parquet file.')
        sparse.save_npz(file, self._take_matrix(rows))


class SparseTensorTable(SparseTable):
    """A sparse torch tensor. Its subset has the same layout and stays on the same device."""

    def __init__(self, tensor: "torch.Tensor") -> None:
        from scipy import sparse

        self._tensor = tensor
        entries = tensor.detach().cpu().to_sparse_coo().coalesce()
        if (entries.sparse_dim(), entries.dense_dim()) != (2, 0):
            raise CoresetError("A sparse tensor must have two dimensions, both of them sparse.")
        values = entries.values().double() if entries.element_size() == 8 else entries.values().float()
        coordinates = tuple(entries.indices().numpy())
        super().__init__(sparse.coo_array((values.numpy(), coordinates), tuple(entries.shape)))

    def subset(self, rows: IntArray, drop: Sequence[str] = ()) -> NativeRows:
        import torch

        tensor = self._tensor
        chosen = tensor.to_sparse_coo().index_select(0, torch.tensor(rows, device=tensor.device))
        is_compressed = tensor.layout in (torch.sparse_csr, torch.sparse_csc)
        return chosen.to_sparse(layout=tensor.layout) if is_compressed else chosen.coalesce()


def open_sparse_file(source: InputFile) -> SparseTable:
    """Load a file that `scipy.sparse.save_npz` wrote."""
    from scipy import sparse

    with source.reading_errors(KeyError), source.open_raw() as file:
        matrix = sparse.load_npz(file)
        if hasattr(matrix, "check_format"):
            matrix.check_format()
    table = SparseTable(matrix)
    table.name = source.name
    table.paths = source.paths
    return table
