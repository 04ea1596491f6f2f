"""The sparse matrices of SciPy and torch, which are never made dense."""

from collections.abc import Iterator, Sequence
from typing import IO, Any

import numpy as np
import pyarrow as pa

from coreset.arrays import IntArray
from coreset.errors import CoresetError
from coreset.io.files import InputFile
from coreset.io.interop import from_numpy
from coreset.io.table import SPARSE_WIDTH_KEY, ColumnNames, ExtraColumns, Table

SPARSE_MEMBERS = {"format.npy", "shape.npy", "data.npy"}


class SparseTable(Table):
    """One column that maps positions to values."""

    name = "the matrix"
    format = "sparse matrix"
    suffix = ".npz"

    def __init__(self, matrix: Any) -> None:
        if matrix.ndim != 2:
            raise CoresetError(f"{self.name} must have two dimensions, rows and columns.")
        self.layout, self.matrix, self.row_count = matrix.format, matrix.tocsr(), matrix.shape[0]
        self.row_bytes = 8 + 8 * self.matrix.nnz // max(1, self.row_count)
        kind = pa.map_(pa.int32(), pa.float32() if matrix.dtype == np.float32 else pa.float64())
        self.schema = pa.schema([pa.field("0", kind, metadata={SPARSE_WIDTH_KEY: str(matrix.shape[1])})])

    def _to_arrow(self, part: Any) -> pa.Table:
        part.sum_duplicates()
        values = from_numpy(part.data).cast(self.schema.types[0].item_type, safe=False)
        column = pa.MapArray.from_arrays(
            *(from_numpy(own.astype(np.int32)) for own in (part.indptr, part.indices)), values
        )
        return pa.Table.from_arrays([column], schema=self.schema)

    def read_chunks(self, size: int, start: int, columns: ColumnNames) -> Iterator[pa.Table]:
        return (self._to_arrow(self.matrix[at : at + size].copy()) for at in range(start, self.row_count, size))

    def take_chunks(self, rows: IntArray, columns: ColumnNames = None) -> Iterator[pa.Table]:
        yield self._to_arrow(self.matrix[rows])

    def fingerprint_parts(self) -> Iterator[Any]:
        yield repr((self.matrix.shape, self.matrix.dtype)).encode()
        yield from map(np.ascontiguousarray, (self.matrix.indptr, self.matrix.indices, self.matrix.data))

    def subset(self, rows: IntArray, drop: Sequence[str] = ()) -> Any:
        return self.matrix[rows].asformat(self.layout)

    def can_copy(self) -> bool:
        return True

    def copy_to(self, rows: IntArray, file: IO[bytes], drop: Sequence[str], extra: ExtraColumns) -> None:
        from scipy import sparse

        if extra:
            raise CoresetError(f'A sparse matrix has no room for "{next(iter(extra))}". Write a .parquet file with -o.')
        sparse.save_npz(file, self.matrix[rows].asformat(self.layout))


class SparseTensor(SparseTable):
    """A sparse torch tensor."""

    def __init__(self, tensor: Any) -> None:
        from scipy import sparse

        self.tensor = tensor
        entries = tensor.detach().cpu().to_sparse_coo().coalesce()
        if (entries.sparse_dim(), entries.dense_dim()) != (2, 0):
            raise CoresetError("A sparse tensor must have two dimensions, both of them sparse.")
        values = entries.values().double() if entries.element_size() == 8 else entries.values().float()
        super().__init__(sparse.coo_array((values.numpy(), tuple(entries.indices().numpy())), tuple(entries.shape)))

    def subset(self, rows: IntArray, drop: Sequence[str] = ()) -> Any:
        import torch

        chosen = self.tensor.to_sparse_coo().index_select(0, torch.tensor(rows, device=self.tensor.device))
        is_compressed = self.tensor.layout in (torch.sparse_csr, torch.sparse_csc)
        return chosen.to_sparse(layout=self.tensor.layout) if is_compressed else chosen.coalesce()


def open_sparse(source: InputFile) -> SparseTable:
    from scipy import sparse

    with source.reading_errors(KeyError), source.open_raw() as file:
        matrix = sparse.load_npz(file)
        if hasattr(matrix, "check_format"):
            matrix.check_format()
    table = SparseTable(matrix)
    table.name, table.paths = source.name, source.paths
    return table
