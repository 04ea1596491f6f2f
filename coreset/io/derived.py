"""A table with columns that were given apart from it. They are matched, and never written."""

from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import repeat
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from coreset.arrays import IntArray
from coreset.errors import CoresetError
from coreset.io.arrow import ArrowTable
from coreset.io.interop import (
    ArrowArray,
    combine_chunks,
    from_numpy,
    from_objects,
    from_strings,
    is_instance_of,
    to_floats,
    to_mask,
    view_values,
)
from coreset.io.memory import pandas_column, to_numpy
from coreset.io.table import ColumnNames, Table, select_columns, unique_names

_INHERITED = ("name", "format", "row_count", "notes", "label", "decimal", "dates", "suffix", "untyped", "paths")


def with_column(table: Table, name: str, values: Any) -> Table:
    """Append a label, a weight or a group for each row."""
    return JoinedTable(table, name, ArrowTable(pa.table({name: as_column(name, values)})))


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

    def _own(self, columns: ColumnNames) -> ColumnNames:
        return None if columns is None else [name for name in columns if name != self.added.name]

    def _join(self, piece: pa.Table | None, beside: pa.Table, columns: ColumnNames) -> pa.Table:
        if piece is None:
            return pa.Table.from_arrays(beside.columns, schema=pa.schema([self.added]))
        return select_columns(piece.append_column(self.added, beside.column(0)), columns)

    def read_chunks(self, size: int, start: int, columns: ColumnNames) -> Iterator[pa.Table]:
        own = self._own(columns)
        if own is not None and own == list(columns or ()):
            return self.table.batches(size, start, own)
        pieces = repeat(None) if own == [] else self.table.batches(size, start, own)
        pairs = zip(self.beside.batches(size, start), pieces, strict=False)
        return (self._join(piece, beside, columns) for beside, piece in pairs)

    def take_chunks(self, rows: IntArray, columns: ColumnNames = None) -> Iterator[pa.Table]:
        own = self._own(columns)
        if own is not None and own == list(columns or ()):
            yield self.table.take(rows, own)
        else:
            yield self._join(None if own == [] else self.table.take(rows, own), self.beside.take(rows), columns)

    def fingerprint_parts(self) -> Iterator[Any]:
        return (table.fingerprint().encode() for table in (self.table, self.beside))


"""A label that is a list of tags, as columns that can be matched and stratified on."""


MAX_TAGS = 128

_LISTS = (pa.types.is_list, pa.types.is_large_list, pa.types.is_fixed_size_list)
_WORDS = (pa.string(), pa.large_string(), pa.string_view(), pa.bool_(), pa.null())


def is_multi_label(table: Table, name: str) -> bool:
    """Whether a column is lists of words, whole numbers or flags."""
    kind = table.schema.field(name).type
    if not any(is_list(kind) for is_list in _LISTS):
        return False
    item = kind.value_type.value_type if pa.types.is_dictionary(kind.value_type) else kind.value_type
    return item in _WORDS or pa.types.is_integer(item)


class MultiLabelTable(WiderTable):
    """It adds a true/false column for each of the commonest tags, and a label: each row's rarest of them.

    The flags keep every tag's share. The label gives classes to whatever needs one class a row.
    """

    label: str

    def __init__(self, table: Table, source: str) -> None:
        self.tags_column, self.by_position = source, _are_flags(table, source)
        counts = self._count(table)
        self.tags = sorted(counts, key=lambda tag: (-counts[tag], tag))[:MAX_TAGS]
        wanted = [f"rarest of {source}", *(f"{source}={tag}" for tag in self.tags)]
        label, *self.indicator_columns = unique_names([*table.schema.names, *wanted])[len(table.schema) :]
        super().__init__(
            table, [pa.field(label, pa.string()), *(pa.field(name, pa.bool_()) for name in self.indicator_columns)]
        )
        self.label, self.row_bytes = label, table.row_bytes + len(self.indicator_columns) + 16
        if len(counts) > MAX_TAGS:
            note = f'"{source}" has {len(counts):,} tags. Only the {MAX_TAGS} commonest are kept at their shares.'
            self.notes = [*self.notes, note]

    def _count(self, table: Table) -> Counter[str]:
        """How many rows have each tag."""
        counts = Counter[str]()
        for batch in table.batches(table.batch_size, 0, [self.tags_column]):
            rows, codes, tags = self._pairs(batch[self.tags_column])
            distinct = np.unique(codes * len(batch) + rows) // len(batch)
            counts.update(dict(zip(tags, np.bincount(distinct, minlength=len(tags)).tolist(), strict=True)))
        del counts[""]
        return +counts

    def _pairs(self, cells: ArrowArray) -> tuple[IntArray, IntArray, list[str]]:
        """For each tag of each row, the row and which of the returned tags it is."""
        lists = combine_chunks(cells)
        items = lists.flatten()
        rows = np.repeat(np.arange(len(lists)), _lengths(lists))
        if self.by_position:
            width, places = int(_lengths(lists).max()), np.flatnonzero(to_floats(items) == 1)
            return rows[places], places % max(1, width), [str(position) for position in range(width)]
        coded = pc.utf8_trim_whitespace(items.drop_null().cast(pa.large_string())).dictionary_encode()
        codes = view_values(coded.indices, np.int32).astype(np.int64)
        return rows[to_mask(items.is_valid())], codes, coded.dictionary.to_pylist()

    def _has_tag(self, cells: ArrowArray) -> NDArray[np.bool_]:
        """(tags, rows)"""
        rows, codes, tags = self._pairs(cells)
        known = {tag: place for place, tag in enumerate(self.tags)}
        places = np.array([known.get(tag, len(known)) for tag in tags], np.int64)
        has_tag = np.zeros((len(known) + 1, len(cells)), bool)
        has_tag[places[codes], rows] = True
        return has_tag[:-1]

    def _widen(self, piece: pa.Table, columns: ColumnNames) -> pa.Table:
        if self.tags_column not in piece.column_names:
            return piece
        has_tag = self._has_tag(piece[self.tags_column])
        rarest = np.zeros(len(piece), np.int64)
        for place, flags in enumerate(has_tag, 1):
            rarest[flags] = place
        added = [from_strings(["", *self.tags]).take(from_numpy(rarest)), *map(from_numpy, has_tag)]
        schema = pa.schema([*piece.schema, *map(self.schema.field, [self.label, *self.indicator_columns])])
        return select_columns(pa.Table.from_arrays([*piece.columns, *added], schema=schema), columns)

    def _needed(self, columns: ColumnNames) -> ColumnNames:
        """The other table's columns that these are made from."""
        if columns is None:
            return None
        added = {self.label, *self.indicator_columns}
        return list(dict.fromkeys(self.tags_column if name in added else name for name in columns))

    def read_chunks(self, size: int, start: int, columns: ColumnNames) -> Iterator[pa.Table]:
        return (self._widen(piece, columns) for piece in self.table.batches(size, start, self._needed(columns)))

    def take_chunks(self, rows: IntArray, columns: ColumnNames = None) -> Iterator[pa.Table]:
        yield self._widen(self.table.take(rows, self._needed(columns)), columns)

    def fingerprint_parts(self) -> Iterator[Any]:
        yield self.table.fingerprint().encode()


def _lengths(lists: pa.Array) -> IntArray:
    return np.nan_to_num(to_floats(pc.list_value_length(lists))).astype(np.int64)


def _are_flags(table: Table, source: str) -> bool:
    """Whether the lists are of one length and hold only 0 and 1, so that each position stands for a tag."""
    item = table.schema.field(source).type.value_type
    if not (pa.types.is_integer(item) or pa.types.is_boolean(item)):
        return False
    lengths = set()
    for batch in table.batches(table.batch_size, 0, [source]):
        lists = combine_chunks(batch[source]).drop_null()
        lengths |= set(np.unique(_lengths(lists)).tolist())
        if len(lengths) > 1 or not np.isin(to_floats(lists.flatten()), (0, 1)).all():
            return False
    return lengths != {1}


"""Some of a table's rows, held in memory as a table of their own."""


class InMemorySubset(Table):
    def __init__(self, table: Table, rows: IntArray) -> None:
        self.name, self.format, self.schema, self.paths = table.name, table.format, table.schema, table.paths
        self.decimal, self.dates, self.untyped = table.decimal, table.dates, table.untyped
        self.row_count, self.row_bytes, self.cells = len(rows), table.row_bytes, table.take(rows)

    def read_chunks(self, size: int, start: int, columns: ColumnNames) -> Iterator[pa.Table]:
        yield select_columns(self.cells, columns).slice(start)
