"""Tables that are made from another table: with a column that was given separately, with the indicator columns of a
multi-label target, or cut down to some rows.

Added columns are matched like any other, but are never written to an output.
"""

from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import repeat

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from coreset.arrays import BoolArray, IntArray
from coreset.errors import CoresetError, Option
from coreset.io.interop import (
    ArrowArray,
    combine_chunks,
    from_numpy,
    from_strings,
    is_instance_of,
    list_lengths,
    to_floats,
    to_mask,
    to_numpy,
    view_values,
)
from coreset.io.table import BytesLike, ColumnNames, NativeRows, Table, select_columns, unique_names

MAX_TAGS = 128  # Only this many of the most frequent tags get an indicator column.


class DerivedTable(Table):
    """A table that takes its name, its reading conventions and at first its columns from a base table."""

    def __init__(self, base: Table) -> None:
        self.name = base.name
        self.format = base.format
        self.paths = base.paths
        self.buffer_bytes = base.buffer_bytes
        self.inputs = base.inputs
        self.decimal = base.decimal
        self.dates = base.dates
        self.untyped = base.untyped
        self.schema = base.schema
        self.row_bytes = base.row_bytes


class RowSubset(DerivedTable):
    """Some rows of a table, given by their sorted numbers, which are read from it whenever they are needed."""

    def __init__(self, base: Table, rows: IntArray) -> None:
        super().__init__(base)
        self.row_count = len(rows)
        self.spooled = base.spooled
        self._base, self._rows = base, rows

    def read_chunks(self, size: int, start: int, columns: ColumnNames) -> Iterator[pa.Table]:
        return self._base.take_chunks(self._rows[start:], columns)


class InMemorySubset(DerivedTable):
    """Some rows of a table, held in memory as a table of their own."""

    def __init__(self, base: Table, rows: IntArray) -> None:
        super().__init__(base)
        self.row_count = len(rows)
        self._data = base.take(rows)

    def read_chunks(self, size: int, start: int, columns: ColumnNames) -> Iterator[pa.Table]:
        yield select_columns(self._data, columns).slice(start)


class ExtendedTable(DerivedTable):
    """All rows of a base table, with more columns."""

    def __init__(self, base: Table, added_fields: Sequence[pa.Field]) -> None:
        super().__init__(base)
        self._base = base
        self.schema = pa.schema([*base.schema, *added_fields], base.schema.metadata)
        self.row_count = base.row_count
        self.notes = base.notes
        self.label = base.label
        self.suffix = base.suffix

    @property
    def original(self) -> Table:
        return self._base.original

    def subset(self, rows: IntArray, drop: Sequence[str] = ()) -> NativeRows:
        return self._base.subset(rows, [name for name in drop if name in self._base.schema.names])


class JoinedTable(ExtendedTable):
    """A base table, followed by the one column of another table that has the same rows in the same order."""

    def __init__(self, base: Table, name: str, column_table: Table) -> None:
        if column_table.row_count != base.row_count:
            column_source = column_table.name if column_table.paths else f'"{name}"'
            raise CoresetError(
                f"{column_source} has {column_table.row_count:,} rows, but {base.name} has {base.row_count:,}."
            )
        if name in base.schema.names:
            raise CoresetError(
                f'{base.name} already has a column "{name}". Give that column by its name, or rename it.'
            )
        self._column_table = column_table
        self._field = column_table.schema.field(0).with_name(name)
        super().__init__(base, [self._field])
        self.row_bytes = base.row_bytes + column_table.row_bytes
        self.paths = [*base.paths, *column_table.paths]

    def _needs_added_column(self, columns: ColumnNames) -> bool:
        return columns is None or self._field.name in columns

    def _base_columns(self, columns: ColumnNames) -> ColumnNames:
        return None if columns is None else [name for name in columns if name != self._field.name]

    def _join(self, base_chunk: pa.Table | None, added_chunk: pa.Table, columns: ColumnNames) -> pa.Table:
        """Put the two side by side. `base_chunk` is None if only the added column is wanted."""
        if base_chunk is None:
            return pa.Table.from_arrays(added_chunk.columns, schema=pa.schema([self._field]))
        return select_columns(base_chunk.append_column(self._field, added_chunk.column(0)), columns)

    def read_chunks(self, size: int, start: int, columns: ColumnNames) -> Iterator[pa.Table]:
        base_columns = self._base_columns(columns)
        if not self._needs_added_column(columns):
            return self._base.batches(size, start, base_columns)
        base_chunks = repeat(None) if base_columns == [] else self._base.batches(size, start, base_columns)
        pairs = zip(self._column_table.batches(size, start), base_chunks, strict=False)
        return (self._join(base_chunk, added_chunk, columns) for added_chunk, base_chunk in pairs)

    def take_chunks(self, rows: IntArray, columns: ColumnNames = None) -> Iterator[pa.Table]:
        base_columns = self._base_columns(columns)
        if not self._needs_added_column(columns):
            yield self._base.take(rows, base_columns)
            return
        base_chunk = None if base_columns == [] else self._base.take(rows, base_columns)
        yield self._join(base_chunk, self._column_table.take(rows), columns)

    def fingerprint_parts(self) -> Iterator[BytesLike]:
        yield self._base.fingerprint().encode()
        yield self._column_table.fingerprint().encode()


def with_column(table: Table, name: str, values: object) -> Table:
    """Append one value for each row, such as a label, a weight or a group, from any Python container."""
    from coreset.io.arrow import ArrowTable
    from coreset.io.memory import as_column

    return JoinedTable(table, name, ArrowTable(pa.table({name: as_column(name, values)})))


def with_matrix(table: Table, name: str, matrix: object) -> Table:
    """Append one vector for each row, from an opened file, an array, a tensor or a sparse matrix."""
    from coreset.io.numpy import ArrayTable, NumpyFile
    from coreset.io.sparse import SparseTable

    vectors: Table
    if is_instance_of(matrix, "scipy.sparse", "sparray", "spmatrix"):
        vectors = SparseTable(matrix)
    elif isinstance(matrix, NumpyFile):
        vectors = NumpyFile(matrix.source, as_vectors=True)
    elif isinstance(matrix, Table):
        vectors = matrix
    else:
        vectors = ArrayTable({"": to_numpy(matrix)}, as_vectors=True)
    data_type = vectors.schema.types[0]
    is_dense = pa.types.is_fixed_size_list(data_type) and pa.types.is_primitive(data_type.value_type)
    if len(vectors.schema) != 1 or not (is_dense or pa.types.is_map(data_type)):
        raise CoresetError(Option("features"), f" takes one matrix of numbers, and {vectors.name} is not one.")
    return JoinedTable(table, name, vectors)


class MultiLabelTable(ExtendedTable):
    """A table with a multi-label target, turned into columns that can be matched and stratified on.

    Each of the most frequent tags gets a boolean indicator column, so that a subset can keep every tag's share. The new
    `label` column holds the rarest of those tags in each row, for the methods that need one class per row.
    """

    label: str

    def __init__(self, base: Table, tags_column: str) -> None:
        self.tags_column = tags_column
        self._is_multi_hot = _is_multi_hot(base, tags_column)
        counts = self._count_tags(base)
        self.tags = sorted(counts, key=lambda tag: (-counts[tag], tag))[:MAX_TAGS]  # The most frequent tag is first.

        proposed_names = [f"rarest of {tags_column}", *(f"{tags_column}={tag}" for tag in self.tags)]
        label, *self.indicator_columns = unique_names([*base.schema.names, *proposed_names])[len(base.schema) :]
        indicator_fields = [pa.field(name, pa.bool_()) for name in self.indicator_columns]
        self._added_fields = [pa.field(label, pa.string()), *indicator_fields]
        super().__init__(base, self._added_fields)
        self.label = label
        self.row_bytes = base.row_bytes + len(self.indicator_columns) + 16
        if len(counts) > MAX_TAGS:
            note = f'"{tags_column}" has {len(counts):,} tags. Only the {MAX_TAGS} most frequent are stratified on.'
            self.notes = [*self.notes, note]

    def _count_tags(self, base: Table) -> Counter[str]:
        """Count the rows that have each tag. A tag that is repeated within a row counts once."""
        counts = Counter[str]()
        for batch in base.batches(base.batch_size, 0, [self.tags_column]):
            rows, codes, tags = self._explode(batch[self.tags_column])
            distinct_pairs = np.unique(codes * len(batch) + rows)
            rows_per_tag = np.bincount(distinct_pairs // len(batch), minlength=len(tags))
            counts.update(dict(zip(tags, rows_per_tag.tolist(), strict=True)))
        return Counter({tag: count for tag, count in counts.items() if tag and count})

    def _explode(self, column: ArrowArray) -> tuple[IntArray, IntArray, list[str]]:
        """Return a row number and a code for every tag of every row, and the list of tags that the codes index."""
        lists = combine_chunks(column)
        lengths = list_lengths(lists)
        items = lists.flatten()
        rows = np.repeat(np.arange(len(lists)), lengths)
        if self._is_multi_hot:
            width = int(lengths.max())
            ones = np.flatnonzero(to_floats(items) == 1)
            return rows[ones], ones % max(1, width), [str(position) for position in range(width)]
        encoded = pc.utf8_trim_whitespace(items.drop_null().cast(pa.large_string())).dictionary_encode()
        codes = view_values(encoded.indices, np.int32).astype(np.int64)
        return rows[to_mask(items.is_valid())], codes, encoded.dictionary.to_pylist()

    def _indicators(self, column: ArrowArray) -> BoolArray:
        """Return which rows have each of `self.tags`, with shape (tags, rows)."""
        rows, codes, tags = self._explode(column)
        rank_by_tag = {tag: rank for rank, tag in enumerate(self.tags)}
        other = len(self.tags)  # All remaining tags share a last line, which is then cut off.
        rank_by_code = np.array([rank_by_tag.get(tag, other) for tag in tags], np.int64)
        indicators = np.zeros((other + 1, len(column)), bool)
        indicators[rank_by_code[codes], rows] = True
        return indicators[:other]

    def _extend(self, chunk: pa.Table, columns: ColumnNames) -> pa.Table:
        if self.tags_column not in chunk.column_names:
            return chunk
        indicators = self._indicators(chunk[self.tags_column])
        rarest = np.zeros(len(chunk), np.int64)  # Zero means that the row has no tag.
        for rank, has_tag in enumerate(indicators, 1):
            rarest[has_tag] = rank
        labels = from_strings(["", *self.tags]).take(from_numpy(rarest))
        arrays = [*chunk.columns, labels, *map(from_numpy, indicators)]
        schema = pa.schema([*chunk.schema, *self._added_fields])
        return select_columns(pa.Table.from_arrays(arrays, schema=schema), columns)

    def _base_columns(self, columns: ColumnNames) -> ColumnNames:
        """Return the columns of the base table that these are made from."""
        if columns is None:
            return None
        added = {self.label, *self.indicator_columns}
        return list(dict.fromkeys(self.tags_column if name in added else name for name in columns))

    def read_chunks(self, size: int, start: int, columns: ColumnNames) -> Iterator[pa.Table]:
        return (self._extend(chunk, columns) for chunk in self._base.batches(size, start, self._base_columns(columns)))

    def take_chunks(self, rows: IntArray, columns: ColumnNames = None) -> Iterator[pa.Table]:
        yield self._extend(self._base.take(rows, self._base_columns(columns)), columns)

    def fingerprint_parts(self) -> Iterator[BytesLike]:
        yield self._base.fingerprint().encode()


def _is_multi_hot(table: Table, column: str) -> bool:
    """Return whether all lists have one length and hold only 0 and 1, so that each position stands for a tag."""
    item_type = table.schema.field(column).type.value_type
    if not (pa.types.is_integer(item_type) or pa.types.is_boolean(item_type)):
        return False
    lengths: set[int] = set()
    for batch in table.batches(table.batch_size, 0, [column]):
        lists = combine_chunks(batch[column]).drop_null()
        lengths.update(np.unique(list_lengths(lists)).tolist())
        if len(lengths) > 1 or not np.isin(to_floats(lists.flatten()), (0, 1)).all():
            return False
    return lengths != {1}
