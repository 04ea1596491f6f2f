"""A table with columns that were given apart from it. They are matched, and never written."""

from collections.abc import Iterator, Sequence
from itertools import repeat
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from coreset.arrays import IntArray
from coreset.errors import CoresetError
from coreset.io.bridge import from_numpy, from_objects
from coreset.io.formats.arrays import ArrayTable
from coreset.io.formats.columnar import ArrowTable
from coreset.io.formats.memory import is_instance_of, pandas_column, to_numpy
from coreset.io.formats.numpy_files import NumpyFile
from coreset.io.formats.sparse import SparseTable
from coreset.io.table import Columns, Table, only
from coreset.sources import open_table

_INHERITED = ("name", "format", "row_count", "notes", "label", "decimal", "dates", "suffix", "untyped", "paths")


def with_column(table: Table, name: str, values: Any) -> Table:
    """Append a label, a weight or a group for each row."""
    return JoinedTable(table, name, ArrowTable(pa.table({name: as_column(name, values)})))


def with_vectors(table: Table, name: str, source: Any) -> Table:
    """Append a vector for each row, from a .npy file, an array, a tensor or a sparse matrix."""
    vectors = open_table(source) if isinstance(source, str | Path) else source
    if is_instance_of(vectors, "scipy.sparse", "sparray", "spmatrix"):
        vectors = SparseTable(vectors)
    elif isinstance(vectors, NumpyFile):
        vectors = NumpyFile(vectors.source, whole_rows=True)
    elif not isinstance(vectors, Table):
        vectors = ArrayTable({"": to_numpy(vectors)}, whole_rows=True)
    kind = vectors.schema.types[0]
    holds_numbers = pa.types.is_fixed_size_list(kind) and pa.types.is_primitive(kind.value_type)
    if len(vectors.schema) != 1 or not (holds_numbers or pa.types.is_map(kind)):
        raise CoresetError(f"--features takes one matrix of numbers, which {vectors.name} is not.")
    return JoinedTable(table, name, vectors)


def as_column(name: str, values: Any) -> pa.Array | pa.ChunkedArray:
    if isinstance(values, pa.Array | pa.ChunkedArray):
        return values
    if is_instance_of(values, "pandas", "Series"):
        return pandas_column(values)
    if is_instance_of(values, "polars", "Series"):
        return values.to_arrow()
    if isinstance(values, list | tuple) and any(isinstance(value, str) for value in values):
        return from_objects(values)
    if isinstance(values, list | tuple) and _are_tags(values):
        return from_objects([None if tags is None else list(tags) for tags in values])
    array = to_numpy(values)
    if array.ndim == 0 or array.size != len(array):
        raise CoresetError(f"The {name} needs one value for each row, but its shape is {array.shape}.")
    return from_numpy(np.ravel(array))


def _are_tags(values: Sequence[Any]) -> bool:
    """A collection for each row. Lists of one value each are a column that was written upright."""
    given = [value for value in values if value is not None]
    if not all(isinstance(value, list | tuple | set | frozenset) for value in given):
        return False
    return any(len(value) != 1 or isinstance(value, set | frozenset) for value in given)


class WiderTable(Table):
    """Another table and some columns more. Only the other's are written."""

    def __init__(self, table: Table, added: Sequence[pa.Field]) -> None:
        for attribute in _INHERITED:
            setattr(self, attribute, getattr(table, attribute))
        self.table, self.schema = table, pa.schema([*table.schema, *added], table.schema.metadata)

    @property
    def original(self) -> Table:
        return self.table.original

    def subset(self, rows: IntArray, drop: Sequence[str] = ()) -> Any:
        return self.table.subset(rows, [name for name in drop if name in self.table.schema.names])


class JoinedTable(WiderTable):
    def __init__(self, table: Table, name: str, beside: Table) -> None:
        if beside.row_count != table.row_count:
            given = beside.name if beside.paths else f'"{name}"'
            raise CoresetError(f"{given} has {beside.row_count:,} rows, but {table.name} has {table.row_count:,}.")
        if name in table.schema.names:
            raise CoresetError(f'{table.name} already has a column "{name}". Name that column, or rename it.')
        self.beside, self.added = beside, beside.schema.field(0).with_name(name)
        super().__init__(table, [self.added])
        self.row_bytes, self.paths = table.row_bytes + beside.row_bytes, [*table.paths, *beside.paths]

    def _own(self, columns: Columns) -> Columns:
        return None if columns is None else [name for name in columns if name != self.added.name]

    def _join(self, piece: pa.Table | None, beside: pa.Table, columns: Columns) -> pa.Table:
        if piece is None:
            return pa.Table.from_arrays(beside.columns, schema=pa.schema([self.added]))
        return only(piece.append_column(self.added, beside.column(0)), columns)

    def pieces(self, size: int, start: int, columns: Columns) -> Iterator[pa.Table]:
        own = self._own(columns)
        if own is not None and own == list(columns or ()):
            return self.table.batches(size, start, own)
        pieces = repeat(None) if own == [] else self.table.batches(size, start, own)
        pairs = zip(self.beside.batches(size, start), pieces, strict=False)
        return (self._join(piece, beside, columns) for beside, piece in pairs)

    def chosen(self, rows: IntArray, columns: Columns = None) -> Iterator[pa.Table]:
        own = self._own(columns)
        if own is not None and own == list(columns or ()):
            yield self.table.take(rows, own)
        else:
            yield self._join(None if own == [] else self.table.take(rows, own), self.beside.take(rows), columns)

    def content(self) -> Iterator[Any]:
        return (table.fingerprint().encode() for table in (self.table, self.beside))
