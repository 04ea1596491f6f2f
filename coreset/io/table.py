"""The interface of every source of rows: a stream of Arrow batches that can be read any number of times.

A *chunk* is a `pyarrow.Table` of consecutive rows, of whatever length suits the format. A *batch* has exactly the
length that the caller asked for. A table shows its rows with flat columns of common types, for matching, but writes
them as they are *stored*, with their nesting and metadata.
"""

import hashlib
import re
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import IO, TYPE_CHECKING, Any, NamedTuple, TypeAlias

import numpy as np
import pyarrow as pa

from coreset.arrays import IntArray, rows_in_range
from coreset.errors import CoresetError, did_you_mean
from coreset.io.interop import from_numpy, take_rows

if TYPE_CHECKING:
    import pandas as pd

ColumnNames = Sequence[str] | None  # None means all columns.
ExtraColumns = Mapping[str, np.ndarray]  # These are appended to an output, and have one value for each row written.
BytesLike: TypeAlias = bytes | memoryview | pa.Buffer
NativeRows: TypeAlias = Any  # Rows in the caller's own container, such as a data frame, an array or a list.

IMAGE_PATHS_KEY = b"coreset.images"  # This key in a field's metadata marks a column that holds the paths of images.
SPARSE_WIDTH_KEY = b"coreset.sparse"  # This key in a map column's metadata gives the width of its sparse matrix.

BATCH_BYTES = 16 << 20  # A pass over a table holds about this much at a time, unless it chooses its own batch size.
MAX_COLUMNS = 100_000
MAX_RECORD_BYTES = 64 << 20  # This limits one row of a text file.
MAX_NESTING = 32  # This limits the depth of structs and lists.


class Table(ABC):
    """Rows in a fixed order.

    A format implements `read_chunks`, and overrides other methods where it can do better than a scan. A table that is
    read from files pickles without its rows, so that a worker process can read its own share.
    """

    name: str  # Messages call the table by this name.
    format: str  # Summaries show this name of the format.
    schema: pa.Schema  # Its names are unique and not empty. The cells of a text file are strings, exactly as written.
    row_count: int
    row_bytes: int  # This is the approximate size of one row in Arrow's memory.
    buffer_bytes = 0  # Reading holds this much memory at times, however few rows are asked for.
    paths: Sequence[Path] = ()  # The table is read from these files.
    inputs: Sequence[Path | str] = ()  # The command that opened it reads these files, and no output may replace one.
    other_splits: Sequence[Sequence[Path | str]] = ()  # The files of each split in its folder that is not read.
    notes: Sequence[str] = ()  # Each sentence tells the user about something that was skipped.
    read_plan: Mapping[str, str | int] = {}  # What was detected about a file, as the equivalent options.
    read_options: Sequence[str] = ()  # These options of `ReadOptions` have an effect on the table's format.
    index: "pd.Index | None" = None  # A table made from a pandas object keeps its index here.
    label: str | None = None  # The source itself marks this column as the label.
    decimal: str | None = None  # This decimal mark is assumed where a column's values are ambiguous.
    dates: str | None = None  # This order, "day-first" or "month-first", is assumed where dates are ambiguous.
    suffix: str = ".csv"  # An output in the table's own format has this extension.
    stem: str | None = None  # Outputs are named after this, if they cannot be named after the input file.
    untyped: bool = False  # The format stores numbers as text.
    spooled: bool = False  # The rows are read from a temporary copy, which other machines cannot see.
    from_database: bool = False

    @abstractmethod
    def read_chunks(self, size: int, start: int, columns: ColumnNames) -> Iterator[pa.Table]:
        """Yield the rows from `start` on, in chunks of any length, but ideally of `size` rows."""

    def batches(self, size: int, start: int = 0, columns: ColumnNames = None) -> Iterator[pa.Table]:
        """Yield the rows from `start` on. Every batch but the last has exactly `size` rows."""
        if start >= self.row_count:
            return iter(())
        if columns is not None and not columns:  # One column is read, so that the batches know their lengths.
            return (batch.select([]) for batch in self.batches(size, start, self.schema.names[:1]))
        return rebatch(self.read_chunks(size, start, columns), size)

    @property
    def batch_size(self) -> int:
        """The number of rows to read at a time in a pass that has no memory budget of its own."""
        return max(1, BATCH_BYTES // max(1, self.row_bytes))

    def measure_cell_bytes(self, columns: Sequence[str]) -> list[int]:
        """Return the mean size of a cell of each of these columns. This may take a pass over the table.

        A format that may hold whole rows, whichever columns are read, returns the size of a row alone.
        """
        return [self.row_bytes]

    def take(self, rows: IntArray, columns: ColumnNames = None) -> pa.Table:
        """Return the rows with these sorted numbers."""
        if not len(rows):
            return select_columns(self.schema.empty_table(), columns)
        if columns is not None and not columns:
            return self.take(rows, self.schema.names[:1]).select([])
        return pa.concat_tables(self.take_chunks(np.asarray(rows, np.int64), columns)).combine_chunks()

    def take_chunks(self, rows: IntArray, columns: ColumnNames = None) -> Iterator[pa.Table]:
        """Yield the rows with these sorted numbers, of which there must be at least one, in chunks."""
        start = int(rows[0])
        return take_from_chunks(self.batches(self.batch_size, start, columns), rows, [(start, self.row_count)])

    def find_column(self, column: str | int) -> str:
        """Return the name of the column that a user means by a name in any letter case, or by a position such as -1."""
        names = self.schema.names
        wanted = str(column).strip()
        if isinstance(column, str):
            if column in names:
                return column
            matches = [name for name in names if name.strip().casefold() == wanted.casefold()]
            if len(matches) == 1:
                return matches[0]
            if matches:
                raise CoresetError(f'{self.name} has both "{matches[0]}" and "{matches[1]}". Give the exact name.')
            if self.index is not None and column in self.index.names:
                raise CoresetError(f'"{column}" is in the index of {self.name}. Make it a column with reset_index().')
        if not re.fullmatch(r"-?\d+", wanted):
            raise CoresetError(f'{self.name} has no column "{column}". {did_you_mean(wanted, names)}')
        if not -len(names) <= int(wanted) < len(names):
            raise CoresetError(f"{self.name} has no column {wanted}: positions run from 0 to {len(names) - 1}.")
        return names[int(wanted)]

    def fingerprint(self) -> str:
        """Return a hash of the table's content and of how it is read, for use as a cache key."""
        digest = hashlib.sha256(repr((self.format, self.schema.names, self.decimal, self.dates)).encode())
        for part in self.fingerprint_parts():
            digest.update(part)
        return digest.hexdigest()

    def fingerprint_parts(self) -> Iterator[BytesLike]:
        """Yield buffers that together determine every value in the table."""
        for batch in self.batches(self.batch_size):
            for record_batch in batch.combine_chunks().to_batches():
                yield record_batch.serialize()
            for column in batch.columns:
                if pa.types.is_dictionary(column.type):  # A serialised batch holds only the codes of such a column.
                    yield repr([chunk.dictionary.to_pylist() for chunk in column.chunks]).encode()

    @property
    def original(self) -> "Table":
        """The table whose rows are written: this one, without any columns that were added to it for matching."""
        return self

    @property
    def is_shared(self) -> bool:
        """Whether a worker that sees the same file system could read the rows itself."""
        return bool(self.paths) and not self.original.spooled

    @property
    def stored_schema(self) -> pa.Schema:
        """The schema of the rows as they are stored."""
        return self.schema

    def take_stored(self, rows: IntArray) -> Iterator[pa.Table]:
        """Like `take_chunks`, but yield the rows as they are stored."""
        return self.take_chunks(rows)

    def subset(self, rows: IntArray, drop: Sequence[str] = ()) -> NativeRows:
        """Return the rows with these sorted numbers in the caller's own container. A file gives a typed Arrow table."""
        return pa.concat_tables(self.export_chunks(rows, drop, {}, typed=True)).combine_chunks()

    def export_chunks(
        self, rows: IntArray, drop: Sequence[str], extra: ExtraColumns, typed: bool
    ) -> Iterator[pa.Table]:
        """Yield the stored rows for writing in another format. There is always at least one chunk.

        With `typed`, the columns of a text file get numeric or boolean types wherever that loses nothing.
        """
        from coreset.io.lossless_types import cast_columns, infer_lossless_types
        from coreset.io.nested import drop_columns

        needs_types = typed and self.untyped and len(rows) > 0
        types = infer_lossless_types(self.take_stored(rows), self.decimal) if needs_types else {}
        stored_chunks = self.take_stored(rows) if len(rows) else [self.stored_schema.empty_table()]
        offset, added = 0, {name: from_numpy(values) for name, values in extra.items()}
        for stored in stored_chunks:
            chunk = drop_columns(cast_columns(stored, types, self.decimal), drop)
            for name, cells in added.items():
                chunk = chunk.append_column(name, cells.slice(offset, len(stored)))
            offset += len(stored)
            yield chunk

    def can_copy(self) -> bool:
        """Return whether `copy_to` writes the format that `suffix` names. If not, the rows are converted to it."""
        return False

    def copy_to(self, rows: IntArray, file: IO[bytes], drop: Sequence[str], extra: ExtraColumns) -> None:
        """Write the rows with these sorted numbers in the table's own format, exactly as the source has them."""
        raise NotImplementedError


class PartOutput(NamedTuple):
    """One part of a split, and the folder that it is written to."""

    folder: Path
    rows: IntArray


PartsByRole = Mapping[str, Sequence[PartOutput]]  # These are the parts to "train", "val" and "test" on.


class FolderTable(Table):
    """A table whose rows are files, such as images. Its own output format is a folder of copies of those files."""

    splits: Sequence[str] = ()  # The dataset is already divided into these splits, such as train and val.

    @abstractmethod
    def check_output_folder(self, folder: Path, force: bool) -> None:
        """Refuse a folder that may not or cannot be written."""

    @abstractmethod
    def write_folder(
        self, rows: IntArray, folder: Path, link: bool, extra: ExtraColumns, drop: Sequence[str], parts: PartsByRole
    ) -> None:
        """Copy or link the files of these rows into a folder. In a split, its settings refer to the `parts`."""


def check_not_split(table: Table) -> None:
    """Refuse to split a dataset that already has splits, since that would put held-out images into training."""
    original = table.original
    if isinstance(original, FolderTable) and original.splits:
        raise CoresetError(
            f"{original.name} is already split into {', '.join(original.splits)}, which a new split would mix. "
            "Give the folder of one of them, or the file that lists its images."
        )


def check_width(name: str, width: int) -> None:
    """Refuse a table with too many columns."""
    if width > MAX_COLUMNS:
        raise CoresetError(f"{name} has {width:,} columns, and the limit is {MAX_COLUMNS:,}.")


def unique_names(names: Iterable[object]) -> list[str]:
    """Make column names usable. An empty name becomes its position, and a repeated one gains .1, .2 and so on."""
    given = [str(name) for name in names]
    taken = set(given)
    last_numbers: dict[str, int] = {}  # This holds the last suffix that was given to each name seen so far.
    result = []
    for position, name in enumerate(given):
        stem = name or str(position)
        unique = stem
        if not name or name in last_numbers:
            while unique in taken:
                last_numbers[stem] = last_numbers.get(stem, 0) + 1
                unique = f"{stem}.{last_numbers[stem]}"
        last_numbers.setdefault(name, 0)
        taken.add(unique)
        result.append(unique)
    return result


def select_columns(chunk: pa.Table, columns: ColumnNames) -> pa.Table:
    return chunk if columns is None else chunk.select(list(columns))


def rebatch(chunks: Iterable[pa.Table], size: int) -> Iterator[pa.Table]:
    """Yield the same rows in batches of exactly `size`, except for the last batch. Nothing is copied."""
    pending: list[pa.Table] = []
    pending_rows = 0
    for chunk in chunks:
        pending.append(chunk)
        pending_rows += len(chunk)
        while pending_rows >= size:
            joined = _concatenate(pending)
            yield joined if pending_rows == size else joined.slice(0, size)
            pending_rows -= size
            pending = [joined.slice(size)] if pending_rows else []
    if pending_rows:
        yield _concatenate(pending)


def _concatenate(chunks: list[pa.Table]) -> pa.Table:
    return chunks[0] if len(chunks) == 1 else pa.concat_tables(chunks)


def coalesce(chunks: Iterable[pa.Table], min_bytes: int) -> Iterator[pa.Table]:
    """Join small chunks into contiguous ones of at least `min_bytes`, except for the last."""
    pending = []
    pending_bytes = 0
    for chunk in chunks:
        pending.append(chunk)
        pending_bytes += chunk.get_total_buffer_size()
        if pending_bytes >= min_bytes:
            yield pa.concat_tables(pending).combine_chunks()
            pending = []
            pending_bytes = 0
    if pending:
        yield pa.concat_tables(pending).combine_chunks()


def skip_rows(chunks: Iterable[pa.Table], count: int) -> Iterator[pa.Table]:
    """Yield the chunks without their first `count` rows."""
    for chunk in chunks:
        if count < len(chunk):
            yield chunk.slice(count) if count else chunk
        count = max(0, count - len(chunk))


def take_from_chunks(
    chunks: Iterable[pa.Table], rows: IntArray, row_ranges: Iterable[tuple[int, int]]
) -> Iterator[pa.Table]:
    """Yield the rows with these sorted numbers, reading no further than the last of them.

    The chunks hold the table's rows in the given (start, stop) ranges, and no chunk crosses the end of a range.
    """
    row_ranges = iter(row_ranges)
    start = stop = 0
    for chunk in filter(len, chunks):
        if start == stop:
            start, stop = next(row_ranges)
        rows_in_chunk = rows_in_range(rows, start, start + len(chunk))
        if len(rows_in_chunk):
            yield take_rows(chunk, rows_in_chunk)
        start += len(chunk)
        if start > rows[-1]:
            return
