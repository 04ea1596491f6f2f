"""A label that is a list of tags, as columns that can be matched and stratified on."""

from collections import Counter
from collections.abc import Iterator
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from coreset.arrays import IntArray
from coreset.io.bridge import Cells, from_numpy, from_strings, raw_values, to_floats, to_mask, whole
from coreset.io.joined import WiderTable
from coreset.io.table import Columns, Table, only, unique_names

MOST_TAGS = 128

_LISTS = (pa.types.is_list, pa.types.is_large_list, pa.types.is_fixed_size_list)
_WORDS = (pa.string(), pa.large_string(), pa.string_view(), pa.bool_(), pa.null())


def holds_tags(table: Table, name: str) -> bool:
    """Whether a column is lists of words, whole numbers or flags."""
    kind = table.schema.field(name).type
    if not any(is_list(kind) for is_list in _LISTS):
        return False
    item = kind.value_type.value_type if pa.types.is_dictionary(kind.value_type) else kind.value_type
    return item in _WORDS or pa.types.is_integer(item)


class TaggedTable(WiderTable):
    """It adds a true/false column for each of the commonest tags, and a label: each row's rarest of them.

    The flags keep every tag's share. The label gives classes to whatever needs one class a row.
    """

    label: str

    def __init__(self, table: Table, source: str) -> None:
        self.source, self.by_position = source, _are_flags(table, source)
        counts = self._count(table)
        self.tags = sorted(counts, key=lambda tag: (-counts[tag], tag))[:MOST_TAGS]
        wanted = [f"rarest of {source}", *(f"{source}={tag}" for tag in self.tags)]
        label, *self.flags = unique_names([*table.schema.names, *wanted])[len(table.schema) :]
        super().__init__(table, [pa.field(label, pa.string()), *(pa.field(name, pa.bool_()) for name in self.flags)])
        self.label, self.row_bytes = label, table.row_bytes + len(self.flags) + 16
        if len(counts) > MOST_TAGS:
            note = f'"{source}" has {len(counts):,} tags. Only the {MOST_TAGS} commonest are kept at their shares.'
            self.notes = [*self.notes, note]

    def _count(self, table: Table) -> Counter[str]:
        """How many rows have each tag."""
        counts = Counter[str]()
        for batch in table.batches(table.pass_rows, 0, [self.source]):
            rows, codes, tags = self._pairs(batch[self.source])
            distinct = np.unique(codes * len(batch) + rows) // len(batch)
            counts.update(dict(zip(tags, np.bincount(distinct, minlength=len(tags)).tolist(), strict=True)))
        del counts[""]
        return +counts

    def _pairs(self, cells: Cells) -> tuple[IntArray, IntArray, list[str]]:
        """For each tag of each row, the row and which of the returned tags it is."""
        lists = whole(cells)
        items = lists.flatten()
        rows = np.repeat(np.arange(len(lists)), _lengths(lists))
        if self.by_position:
            width, places = int(_lengths(lists).max()), np.flatnonzero(to_floats(items) == 1)
            return rows[places], places % max(1, width), [str(position) for position in range(width)]
        coded = pc.utf8_trim_whitespace(items.drop_null().cast(pa.large_string())).dictionary_encode()
        codes = raw_values(coded.indices, np.int32).astype(np.int64)
        return rows[to_mask(items.is_valid())], codes, coded.dictionary.to_pylist()

    def _has_tag(self, cells: Cells) -> NDArray[np.bool_]:
        """(tags, rows)"""
        rows, codes, tags = self._pairs(cells)
        known = {tag: place for place, tag in enumerate(self.tags)}
        places = np.array([known.get(tag, len(known)) for tag in tags], np.int64)
        has_tag = np.zeros((len(known) + 1, len(cells)), bool)
        has_tag[places[codes], rows] = True
        return has_tag[:-1]

    def _widen(self, piece: pa.Table, columns: Columns) -> pa.Table:
        if self.source not in piece.column_names:
            return piece
        has_tag = self._has_tag(piece[self.source])
        rarest = np.zeros(len(piece), np.int64)
        for place, flags in enumerate(has_tag, 1):
            rarest[flags] = place
        added = [from_strings(["", *self.tags]).take(from_numpy(rarest)), *map(from_numpy, has_tag)]
        schema = pa.schema([*piece.schema, *map(self.schema.field, [self.label, *self.flags])])
        return only(pa.Table.from_arrays([*piece.columns, *added], schema=schema), columns)

    def _needed(self, columns: Columns) -> Columns:
        """The other table's columns that these are made from."""
        if columns is None:
            return None
        added = {self.label, *self.flags}
        return list(dict.fromkeys(self.source if name in added else name for name in columns))

    def pieces(self, size: int, start: int, columns: Columns) -> Iterator[pa.Table]:
        return (self._widen(piece, columns) for piece in self.table.batches(size, start, self._needed(columns)))

    def chosen(self, rows: IntArray, columns: Columns = None) -> Iterator[pa.Table]:
        yield self._widen(self.table.take(rows, self._needed(columns)), columns)

    def content(self) -> Iterator[Any]:
        yield self.table.fingerprint().encode()


def _lengths(lists: pa.Array) -> IntArray:
    return np.nan_to_num(to_floats(pc.list_value_length(lists))).astype(np.int64)


def _are_flags(table: Table, source: str) -> bool:
    """Whether the lists are of one length and hold only 0 and 1, so that each position stands for a tag."""
    item = table.schema.field(source).type.value_type
    if not (pa.types.is_integer(item) or pa.types.is_boolean(item)):
        return False
    lengths = set()
    for batch in table.batches(table.pass_rows, 0, [source]):
        lists = whole(batch[source]).drop_null()
        lengths |= set(np.unique(_lengths(lists)).tolist())
        if len(lengths) > 1 or not np.isin(to_floats(lists.flatten()), (0, 1)).all():
            return False
    return lengths != {1}
