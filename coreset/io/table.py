"""What every source of rows offers: a stream of Arrow batches that can be read again."""

import hashlib
import re
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import IO, Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from coreset.arrays import IntArray, rows_in_range
from coreset.errors import CoresetError, did_you_mean
from coreset.io.interop import from_numpy, take_rows
from coreset.io.lossless_types import cast_columns, infer_lossless_types
from coreset.io.nested import drop_columns

ColumnNames = Sequence[str] | None  # None is all of them
ExtraColumns = Mapping[str, NDArray[Any]]  # columns to append to the rows written, a value for each

IMAGE_PATHS_KEY = b"coreset.images"  # field metadata of a column that is known to hold image paths
SPARSE_WIDTH_KEY = b"coreset.sparse"  # field metadata of a map<int32, float> column: the matrix's width

BATCH_BYTES = 16 << 20  # how much a table's own passes hold at a time


class Table(ABC):
    """Rows in a fixed order. A table of files pickles small, so that a worker can read its own rows."""

    name: str  # how messages call it
    format: str
    schema: pa.Schema  # names are unique and not empty; a text file's cells are strings, as typed
    row_count: int
    row_bytes: int  # a row's rough size in Arrow's memory
    paths: Sequence[Path] = ()  # the files that it is read from
    notes: Sequence[str] = ()  # what was passed over, a sentence each
    index: Any = None  # a pandas frame's
    label: str | None = None  # the column that the source itself marks as the label
    decimal: str | None = None  # the decimal mark to assume where a column's own values leave it open
    dates: str | None = None  # likewise "day-first" or "month-first"
    suffix: str = ".csv"  # the extension of an output in the table's own format
    untyped: bool = False  # whether the format stores numbers as text
    stem: str | None = None  # what outputs are named after, where that is not the name of a file
    spooled: bool = False  # whether the rows are read from a temporary copy, which no other machine sees
    from_database: bool = False

    @abstractmethod
    def read_chunks(self, size: int, start: int, columns: ColumnNames) -> Iterator[pa.Table]:
        """The rows from `start` on, in runs of whatever length suits the source, ideally `size`."""

    def batches(self, size: int, start: int = 0, columns: ColumnNames = None) -> Iterator[pa.Table]:
        """The rows from `start` on, exactly `size` at a time until the last batch."""
        if start >= self.row_count:
            return iter(())
        if columns is not None and not columns:
            return (batch.select([]) for batch in self.batches(size, start, self.schema.names[:1]))
        return rebatch(self.read_chunks(size, start, columns), size)

    def fingerprint(self) -> str:
        """A hash of the content and of how it is read."""
        digest = hashlib.sha256(repr((self.format, self.schema.names, self.decimal, self.dates)).encode())
        for part in self.fingerprint_parts():
            digest.update(part)
        return digest.hexdigest()

    def fingerprint_parts(self) -> Iterator[Any]:
        """Buffers that between them settle every value."""
        for batch in self.batches(self.batch_size):
            yield from (part.serialize() for part in batch.combine_chunks().to_batches())
            for column in batch.columns:
                if pa.types.is_dictionary(column.type):
                    yield repr([chunk.dictionary.to_pylist() for chunk in column.chunks]).encode()

    def take(self, rows: IntArray, columns: ColumnNames = None) -> pa.Table:
        """The rows at these sorted positions."""
        if not len(rows):
            return select_columns(self.schema.empty_table(), columns)
        if columns is not None and not columns:
            return self.take(rows, self.schema.names[:1]).select([])
        return pa.concat_tables(self.take_chunks(np.asarray(rows, np.int64), columns)).combine_chunks()

    def take_chunks(self, rows: IntArray, columns: ColumnNames = None) -> Iterator[pa.Table]:
        """The rows at these sorted positions, a run at a time."""
        start = int(rows[0])
        return take_from_chunks(self.batches(self.batch_size, start, columns), rows, [(start, self.row_count)])

    @property
    def stored_schema(self) -> pa.Schema:
        return self.schema

    def take_stored(self, rows: IntArray) -> Iterator[pa.Table]:
        """Like `chosen`, with the nesting and the metadata that the source keeps."""
        return self.take_chunks(rows)

    def subset(self, rows: IntArray, drop: Sequence[str] = ()) -> Any:
        """The rows at these sorted positions in the caller's own type; for a file, a typed Arrow table."""
        return pa.concat_tables(self.export_chunks(rows, drop, {}, typed=True)).combine_chunks()

    def export_chunks(
        self, rows: IntArray, drop: Sequence[str], extra: ExtraColumns, typed: bool
    ) -> Iterator[pa.Table]:
        """The stored rows as they are written in another format."""
        types = (
            infer_lossless_types(self.take_stored(rows), self.decimal) if typed and self.untyped and len(rows) else {}
        )
        done = 0
        for piece in self.take_stored(rows) if len(rows) else [self.stored_schema.empty_table()]:
            result = drop_columns(cast_columns(piece, types, self.decimal), drop)
            for name, values in extra.items():
                result = result.append_column(name, from_numpy(values[done : done + len(piece)]))
            done += len(piece)
            yield result

    def can_copy(self) -> bool:
        """Whether `copy` writes the format that `suffix` names. Otherwise the rows are converted to it."""
        return False

    def copy_to(self, rows: IntArray, file: IO[bytes], drop: Sequence[str], extra: ExtraColumns) -> None:
        """Write these rows as the source spells them."""
        raise NotImplementedError

    def find_column(self, column: str | int) -> str:
        """The column that a user means by a name, in any letter case, or by a position such as -1."""
        names, word = self.schema.names, str(column).strip()
        if isinstance(column, str):
            alike = [name for name in names if name.strip().casefold() == word.casefold()]
            if column in alike or len(alike) == 1:
                return column if column in alike else alike[0]
            if alike:
                raise CoresetError(f'{self.name} has both "{alike[0]}" and "{alike[1]}". Give the exact name.')
        if not re.fullmatch(r"-?\d+", word):
            raise CoresetError(f'{self.name} has no column "{column}". {did_you_mean(word, names)}')
        if not -len(names) <= int(word) < len(names):
            raise CoresetError(f"{self.name} has no column {word}: positions run from 0 to {len(names) - 1}.")
        return names[int(word)]

    @property
    def original(self) -> "Table":
        """The table whose rows are written: this one, less any columns that were joined to it."""
        return self

    @property
    def is_shared(self) -> bool:
        """Whether a worker that sees the same files could read the rows."""
        return bool(self.paths) and not self.original.spooled

    @property
    def batch_size(self) -> int:
        return max(1, BATCH_BYTES // max(1, self.row_bytes))


def select_columns(piece: pa.Table, columns: ColumnNames) -> pa.Table:
    return piece if columns is None else piece.select(list(columns))


def rebatch(pieces: Iterable[pa.Table], size: int) -> Iterator[pa.Table]:
    """The same rows, exactly `size` at a time until the last batch. Nothing is copied."""
    held: list[pa.Table] = []
    count = 0
    for piece in pieces:
        held.append(piece)
        count += len(piece)
        while count >= size:
            whole = _concatenate(held)
            yield whole if count == size else whole.slice(0, size)
            count -= size
            held = [whole.slice(size)] if count else []
    if count:
        yield _concatenate(held)


def _concatenate(pieces: list[pa.Table]) -> pa.Table:
    return pieces[0] if len(pieces) == 1 else pa.concat_tables(pieces)


def coalesce(pieces: Iterable[pa.Table], byte_count: int) -> Iterator[pa.Table]:
    """Small pieces joined until they are of this size."""
    held, size = [], 0
    for piece in pieces:
        held.append(piece)
        size += piece.get_total_buffer_size()
        if size >= byte_count:
            yield pa.concat_tables(held).combine_chunks()
            held, size = [], 0
    if held:
        yield pa.concat_tables(held).combine_chunks()


def skip_rows(pieces: Iterable[pa.Table], count: int) -> Iterator[pa.Table]:
    for piece in pieces:
        if count < len(piece):
            yield piece.slice(count) if count else piece
        count = max(0, count - len(piece))


def take_from_chunks(
    pieces: Iterable[pa.Table], rows: IntArray, spans: Iterable[tuple[int, int]]
) -> Iterator[pa.Table]:
    """The rows at these sorted positions, from a stream of a table's `spans`, read no further than the last."""
    spans, start, stop = iter(spans), 0, 0
    for piece in filter(len, pieces):
        if start == stop:
            start, stop = next(spans)
        if len(local := rows_in_range(rows, start, start + len(piece))):
            yield take_rows(piece, local)
        start += len(piece)
        if start > rows[-1]:
            return


def unique_names(names: Iterable[object]) -> list[str]:
    """Column names made usable: an empty one becomes its position, and a repeated one gains .1, .2 and so on."""
    given = [str(name) for name in names]
    taken, repeats, result = set(given), dict[str, int](), []
    for position, name in enumerate(given):
        stem = unique = name or str(position)
        if not name or name in repeats:
            while unique in taken:
                repeats[stem] = repeats.get(stem, 0) + 1
                unique = f"{stem}.{repeats[stem]}"
        repeats.setdefault(name, 0)
        taken.add(unique)
        result.append(unique)
    return result


MAX_COLUMNS = 100_000


MAX_RECORD_BYTES = 64 << 20


MAX_NESTING = 32


def check_width(name: str, width: int) -> None:
    if width > MAX_COLUMNS:
        raise CoresetError(f"{name} has {width:,} columns, and the limit is {MAX_COLUMNS:,}.")


def check_not_split(table: Table) -> None:
    """Refuse to split anew a data set that has parts, as that would put held-out images into training."""
    folder = table.original
    if parts := getattr(folder, "splits", ()):
        raise CoresetError(
            f"{folder.name} already has the parts {', '.join(parts)}, which a new split would mix. "
            "Name one part's folder, or the file that lists it."
        )
