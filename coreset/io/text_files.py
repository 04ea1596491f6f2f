"""Text files with one record per row: their encoding, and the index by which their rows are read and copied.

`IndexedTable` is the base of CSV, JSON Lines and plain text. It scans a file once and notes where each block of rows
lies. Later passes read only the blocks that they need, and chosen rows are copied to the output byte for byte.
"""

import codecs
from abc import abstractmethod
from bisect import bisect_right
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from hashlib import sha256
from itertools import chain, dropwhile, pairwise
from typing import IO, TypeVar

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from coreset.arrays import IntArray, factorize, rows_in_range
from coreset.errors import CoresetError, Option, changed_data_error, first_line
from coreset.io.files import BLOCK_BYTES, InputFile, skip_bytes
from coreset.io.interop import from_strings
from coreset.io.paths import split_suffix
from coreset.io.records import Dialect, Records, cut_between_records, line_ending
from coreset.io.table import MAX_RECORD_BYTES, ColumnNames, ExtraColumns, Table, skip_rows
from coreset.runtime.compute import check_memory, current_limits, job_count, parse_bytes, spare_bytes, thread_map

MAX_PARSED_CELLS = 4_000_000  # This many cells at most are parsed at once.

_SPAN_ROWS = 64  # The index notes where a row begins once in so many rows.
_MIN_LAST_BLOCK_BYTES = 64 << 10  # The last block must be large enough to hold any legend below the data.
_BLOCK_BYTES_PER_COLUMN = 4 << 10  # Parsing a block has a cost for each column, so wide tables get larger blocks.
_MAX_WIDE_BLOCK_BYTES = 24 << 20  # The number of columns raises a block's size no further than this.
_MEMORY_PER_BLOCK_BYTE = 6  # Splitting and parsing a block take this many times its size.
_READ_AHEAD_SHARE = 0.05  # Beyond two, threads are limited to this share of `--memory`, or else of `_USUAL_MEMORY`.
_USUAL_MEMORY = "16GB"
_MEASURED_ROWS = 4_096

_BYTE_ORDER_MARKS = {
    "utf-8": codecs.BOM_UTF8,
    "utf-16-le": codecs.BOM_UTF16_LE,
    "utf-16-be": codecs.BOM_UTF16_BE,
    "utf-32-le": codecs.BOM_UTF32_LE,
    "utf-32-be": codecs.BOM_UTF32_BE,
}

Parser = Callable[[bytes], pa.Table]
Result = TypeVar("Result")


class TextFile:
    """A text file as bytes in which separators, quotes and line endings are single ASCII characters.

    Most encodings already are like that, and their bytes are passed on untouched. UTF-16 and UTF-32 are transcoded to
    UTF-8 on reading, and back on writing. So `encoding` is that of the file, and `codec` that of `blocks()`.
    """

    def __init__(self, source: InputFile, encoding: str | None) -> None:
        self.source = source
        self.name = source.name
        start = next(source.blocks(), b"")[:4]
        self.encoding = _normalize_encoding(encoding or _detect_encoding(source), start)
        self._is_transcoded = self.encoding.startswith(("utf-16", "utf-32"))
        self.codec = "utf-8" if self._is_transcoded else self.encoding
        mark = _BYTE_ORDER_MARKS.get(self.encoding, b"")
        self.byte_order_mark = mark if start.startswith(mark) else b""

    def blocks(self, offset: int = 0) -> Iterator[bytes]:
        """Yield the content from an offset on. Offsets are counted from the end of any byte order mark."""
        if self._is_transcoded:
            return skip_bytes(self._transcode(), offset)
        return self.source.blocks(len(self.byte_order_mark) + offset)

    def range_readers(self, ranges: Iterable[tuple[int, int]]) -> Iterator[Callable[[], bytes]]:
        """For each (offset, size), in ascending order, yield a function that returns those bytes in any thread."""
        source = self.source
        if not self._is_transcoded and (not source.compression or source.decompressed is not None):
            for offset, size in ranges:
                yield partial(source.read_range, len(self.byte_order_mark) + offset, size)
            return
        stream = self.blocks()  # This text can only be read through from its start.
        buffer, buffer_offset = b"", 0
        for offset, size in ranges:
            while buffer_offset + len(buffer) < offset + size:
                if not (more := next(stream, b"")):
                    raise changed_data_error(self.name)
                unneeded = min(len(buffer), offset - buffer_offset)
                buffer = buffer[unneeded:] + more
                buffer_offset += unneeded
            yield partial(bytes, buffer[offset - buffer_offset : offset - buffer_offset + size])
        source.check_unchanged()

    def _transcode(self) -> Iterator[bytes]:
        try:
            for text in codecs.iterdecode(self.source.blocks(len(self.byte_order_mark)), self.encoding):
                yield text.encode()
        except UnicodeError as error:
            raise self._encoding_error(self.name) from error

    def _encoding_error(self, location: str) -> CoresetError:
        problem = f"{location} is not {self.encoding} text."
        return CoresetError(f"{problem} Give the file's encoding with ", Option("encoding"), ".")

    def decode(self, data: bytes, offset: int | None = None) -> str:
        """Decode bytes from `blocks`. If their offset is given, an error names the line."""
        try:
            return data.decode(self.codec)
        except UnicodeDecodeError as error:
            raise self._encoding_error(self.name if offset is None else self.locate(offset + error.start)) from error

    def to_file_encoding(self, data: bytes) -> bytes:
        """Return bytes from `blocks` as the file itself has them."""
        return data.decode().encode(self.encoding) if self._is_transcoded else data

    def locate(self, offset: int) -> str:
        """Return the words with which a message names an offset, such as "Line 12 of sales.csv"."""
        line = 1
        previous_byte = b""
        for block in self.blocks():
            part = block[:offset]
            line += part.count(b"\n") + part.count(b"\r") - (previous_byte + part).count(b"\r\n")
            previous_byte = part[-1:]
            offset -= len(part)
            if not offset:
                break
        return f"Line {line:,} of {self.name}"


def _detect_encoding(source: InputFile) -> str:
    blocks = dropwhile(lambda block: block.isascii() and b"\0" not in block, source.blocks())
    if (first := next(blocks, None)) is None:
        return "utf-8"  # ASCII is valid UTF-8, so there is nothing to detect.
    from coreset.io.encodings import detect_encoding

    return detect_encoding(chain([first], blocks), source.name)


def unknown_encoding_error(encoding: str) -> CoresetError:
    return CoresetError(Option("encoding", encoding, quoted=True), " is unknown. Try utf-8, utf-16 or cp1252.")


def _normalize_encoding(encoding: str, start: bytes) -> str:
    """Return the name of a codec for this encoding that has a fixed byte order and writes no byte order mark."""
    try:
        "".encode(encoding)  # Unlike `lookup`, this refuses codecs that are not for text, such as "hex".
        name = codecs.lookup(encoding).name
    except LookupError as error:
        raise unknown_encoding_error(encoding) from error
    if name in ("utf-16", "utf-32"):
        is_big_endian = start.startswith(_BYTE_ORDER_MARKS[f"{name}-be"])
        return f"{name}-be" if is_big_endian else f"{name}-le"
    return "utf-8" if name in ("utf-8-sig", "ascii") else name


@dataclass(frozen=True)
class _RowBlock:
    """An entry of the index: a range of bytes that holds whole records."""

    offset: int
    size: int
    first_row: int
    row_count: int
    has_only_rows: bool  # False if some of its records are skipped, such as comments or blank lines.
    span_starts: NDArray[np.uint32]  # Where each span of its rows begins, so that a row is found without a full split.

    def local_rows(self, rows: IntArray) -> IntArray:
        """Return those of the table's sorted rows that lie in this block, counted from its first row."""
        return rows_in_range(rows, self.first_row, self.first_row + self.row_count)

    def narrow(self, data: bytes, local_rows: IntArray) -> tuple[bytes, int, IntArray]:
        """Return the text of only the spans that hold these rows, its number of rows, and the rows' places in it."""
        spans, positions = factorize(local_rows // _SPAN_ROWS)
        bounds = np.append(self.span_starts, self.size)
        text = b"".join(data[start:stop] for start, stop in np.c_[bounds[spans], bounds[spans + 1]].tolist())
        row_count = int(np.minimum(_SPAN_ROWS, self.row_count - _SPAN_ROWS * spans).sum())
        return text, row_count, _SPAN_ROWS * positions + local_rows % _SPAN_ROWS


class IndexedTable(Table):
    """A table in a text file. A subclass sets its schema, calls `build_index`, and says how to `parse` its rows."""

    dialect = Dialect()
    preamble = b""  # Everything before the first row, such as titles and the header.
    newline = b"\n"  # The line ending that the rows use.

    def __init__(self, text: TextFile) -> None:
        self.text = text
        self.name = text.name
        self.paths = text.source.paths
        extension = split_suffix(text.source.inner_name)[1] or self.suffix
        self.suffix = extension + text.source.compression
        self.read_plan = {"encoding": text.encoding}
        self._blocks: list[_RowBlock] = []
        self._limits = current_limits()

    @abstractmethod
    def parse(self, data: bytes, columns: ColumnNames) -> pa.Table:
        """Parse text that holds whole rows and nothing else. Raise a ValueError if it is malformed."""

    def find_rows(self, records: Records) -> IntArray:
        """Return the indices of the records that are rows of the table."""
        return np.delete(np.arange(len(records)), records.find_blank())

    def has_only_sound_rows(self, records: Records) -> bool:
        """Test whether `scan_block` would find nothing to skip, refuse or learn. Threads call this side by side."""
        return False

    def scan_block(self, records: Records, offset: int, is_last: bool) -> IntArray:
        """Return the same as `find_rows`, while the index is built. This is where a subclass checks the records."""
        return self.find_rows(records)

    def raise_if_malformed(self, records: Records, offset: int) -> None:
        """Look for the line on which `parse` failed, and raise an error that names it."""
        self.text.decode(records.data, offset)

    def format_preamble(self, drop: Sequence[str], added: Sequence[str]) -> bytes:
        """Return what stands above the rows in a copy that has some columns dropped and others added."""
        return self.preamble

    def edit_lines(self, lines: list[bytes], drop: Sequence[str], extra: ExtraColumns) -> list[bytes]:
        """Return the lines of these rows with some columns dropped and others added."""
        raise CoresetError(f"Columns cannot be added or dropped in plain text such as {self.name}. Write a .csv file.")

    @property
    def line_format(self) -> tuple[Hashable, ...]:
        """What two files must have in common for their lines to be copied into one file."""
        return type(self), self.text.encoding, self.dialect

    def build_index(self) -> None:
        """Scan the whole file, to count its rows and to note where each block of them lies."""
        self._blocks = []
        self.row_count = 0
        offset = len(self.preamble)
        for records, is_last, is_sound in self._split_into_blocks(offset):
            rows = np.arange(len(records)) if is_sound else self.scan_block(records, offset, is_last)
            if len(rows):
                size = int(records.ends[rows[-1]])
                has_only_rows = bool(rows[-1] + 1 == len(rows))
                span_starts = records.starts[rows[::_SPAN_ROWS]].astype(np.uint32)
                self._blocks.append(_RowBlock(offset, size, self.row_count, len(rows), has_only_rows, span_starts))
                self.newline = line_ending(records[rows[0]]) or self.newline
            offset += records.size
            self.row_count += len(rows)
        largest = max((block.size for block in self._blocks), default=0)
        self.buffer_bytes = (
            _MEMORY_PER_BLOCK_BYTE * largest * max(1, min(len(self._blocks), self._count_threads(largest)) - 1)
        )
        self.row_bytes = offset // max(1, self.row_count) + 4 * len(self.schema)  # Arrow adds an offset to each cell.

    def _split_into_blocks(self, offset: int) -> Iterator[tuple[Records, bool, bool]]:
        """Yield blocks of whole records from an offset on, each with whether it is the last, and is known to be sound.

        Threads split and test the pieces as if each began with a record. One that did not is split again here.
        """

        def split(piece: tuple[bytes, bool]) -> tuple[Records, bool, bool]:
            data, is_last = piece
            records = self._split_records(data, is_last)
            # A file that has skipped lines in one block is likely to have them in all.
            may_be_sound = len(records) > 0 and not is_last and all(block.has_only_rows for block in self._blocks[-1:])
            return records, is_last, may_be_sound and self.has_only_sound_rows(records)

        min_bytes = min(len(self.schema) * _BLOCK_BYTES_PER_COLUMN, _MAX_WIDE_BLOCK_BYTES)
        pieces = cut_between_records(self.text.blocks(offset), self.dialect.quote, min_bytes, _MIN_LAST_BLOCK_BYTES)
        unfinished = b""  # The start of a record that the previous piece did not hold whole.
        for records, is_last, is_sound in thread_map(split, pieces, self._count_threads(min_bytes), spare=1):
            if unfinished:
                records, is_sound = self._split_records(unfinished + records.data, is_last), False
            unfinished = records.data[records.size :]
            offset += records.size
            if len(unfinished) > MAX_RECORD_BYTES:
                fault = f"{self.text.locate(offset)} is longer than the limit of {MAX_RECORD_BYTES >> 20} MB"
                raise CoresetError(f"{fault}, or opens a quote that never closes.")
            if len(records):
                yield records, is_last, is_sound

    def _split_records(self, data: bytes, is_last: bool) -> Records:
        # Only a very long record makes a block large enough to matter. It may go on up to the limit on its length.
        needed, later = _MEMORY_PER_BLOCK_BYTE * len(data), _MEMORY_PER_BLOCK_BYTE * MAX_RECORD_BYTES
        check_memory(needed, self._limits.memory, f"A long row of {self.name}", later=later)
        return Records(data, self.dialect, is_final=is_last)

    def _count_threads(self, block_bytes: int) -> int:
        """Return how many blocks of this size to work on at once, by the `jobs` and `memory` options."""
        jobs, memory = self._limits
        thread_bytes = _MEMORY_PER_BLOCK_BYTE * max(block_bytes, BLOCK_BYTES)
        affordable = max(2, int(_READ_AHEAD_SHARE * parse_bytes(memory or _USUAL_MEMORY)) // thread_bytes)
        if memory is not None:
            affordable = min(affordable, spare_bytes(memory) // thread_bytes)
        return max(1, min(job_count(jobs), affordable))

    def read_chunks(self, size: int, start: int, columns: ColumnNames) -> Iterator[pa.Table]:
        first_block = bisect_right(self._blocks, start, key=lambda block: block.first_row) - 1
        blocks = self._blocks[first_block:]
        parse_block = partial(self._parse_block, partial(self.parse, columns=columns))
        chunks = self._map_blocks(parse_block, blocks, self._split_for_parsing)
        return skip_rows(chunks, start - blocks[0].first_row)

    def take_chunks(self, rows: IntArray, columns: ColumnNames = None) -> Iterator[pa.Table]:
        return self.parse_rows(rows, partial(self.parse, columns=columns))

    def measure_cell_bytes(self, columns: Sequence[str]) -> list[int]:
        rows = np.unique(np.random.default_rng(0).integers(self.row_count, size=_MEASURED_ROWS))
        totals = np.sum([[cells.nbytes for cells in chunk.columns] for chunk in self.take_chunks(rows, columns)], 0)
        return (totals // len(rows)).tolist()

    def find_rows_below_breaks(self) -> IntArray:
        """Return the rows that have more skipped lines above them than is usual. Only blocks with some are read."""

        def find_in_block(block: _RowBlock, data: bytes, _: None) -> IntArray:
            steps = np.diff(self.find_rows(Records(data, self.dialect)), prepend=-1)
            return block.first_row + np.flatnonzero(steps > np.median(steps))

        pairs = pairwise(self._blocks)
        between_blocks = [below.first_row for above, below in pairs if above.offset + above.size < below.offset]
        with_breaks = [block for block in self._blocks if not block.has_only_rows]
        within_blocks = self._map_blocks(find_in_block, with_breaks, lambda block: [None]) if with_breaks else ()
        return np.concatenate([np.array(between_blocks, np.int64), *within_blocks])

    def parse_rows(self, rows: IntArray, parse: Parser) -> Iterator[pa.Table]:
        """Yield these sorted rows as the given parser reads them, one block at a time."""
        return self._map_rows(partial(self._parse_block, parse), rows)

    def read_lines(self, rows: IntArray) -> Iterator[list[bytes]]:
        """Yield the unparsed lines of these sorted rows, one block at a time."""
        return self._map_rows(self._take_lines, rows)

    def fingerprint_parts(self) -> Iterator[bytes]:
        yield repr((self.text.encoding, self.dialect, len(self.preamble), self.row_count)).encode()
        blocks = self.text.source.raw_blocks()
        yield from thread_map(lambda block: sha256(block).digest(), blocks, self._count_threads(0), spare=1)

    def can_copy(self) -> bool:
        return True

    def copy_to(self, rows: IntArray, file: IO[bytes], drop: Sequence[str], extra: ExtraColumns) -> None:
        preamble = self.format_preamble(drop, list(extra))
        file.write(self.text.byte_order_mark + self.text.to_file_encoding(preamble))
        self.copy_rows(rows, file, drop, extra)

    def copy_in_order(self, rows: IntArray, file: IO[bytes], drop: Sequence[str], extra: ExtraColumns) -> None:
        """Like `copy_to`, for distinct rows in any order. All their lines are held in memory."""
        self.copy_to(rows[:0], file, drop, extra)
        if not len(rows):
            return
        sorted_rows = np.sort(rows)
        lines = [line for block in self.read_lines(sorted_rows) for line in block]
        if not line_ending(lines[-1]):  # The file's last line may not stay the last.
            lines[-1] += line_ending(lines[0]) or b"\n"
        ordered = [lines[position] for position in np.searchsorted(sorted_rows, rows)]
        file.write(self.text.to_file_encoding(b"".join(self.edit_lines(ordered, drop, extra))))

    def copy_rows(
        self, rows: IntArray, file: IO[bytes], drop: Sequence[str], extra: ExtraColumns, end: bytes = b""
    ) -> None:
        """Write the rows without the preamble. `end` is added to a last line that has no line ending."""
        written = 0
        for lines in self.read_lines(rows):
            if drop or extra:
                extra_here = {name: values[written : written + len(lines)] for name, values in extra.items()}
                lines = self.edit_lines(lines, drop, extra_here)
            missing_end = b"" if line_ending(lines[-1]) else end
            file.write(self.text.to_file_encoding(b"".join(lines) + missing_end))
            written += len(lines)

    def _map_rows(self, task: Callable[[_RowBlock, bytes, IntArray], Result], rows: IntArray) -> Iterator[Result]:
        """Yield `task(block, its bytes, its local rows)` for each block that holds some of these sorted rows."""
        blocks = [block for block in self._blocks if len(block.local_rows(rows))]
        return self._map_blocks(task, blocks, lambda block: [block.local_rows(rows)])

    def _map_blocks(
        self, task: Callable[..., Result], blocks: Sequence[_RowBlock], row_groups: Callable[[_RowBlock], Iterable]
    ) -> Iterator[Result]:
        """Yield `task(block, its bytes, group)` for each group of each block in order, while threads work ahead."""
        readers = self.text.range_readers((block.offset, block.size) for block in blocks)
        calls = (
            (block, read, group) for block, read in zip(blocks, readers, strict=True) for group in row_groups(block)
        )
        # Rows that omit most cells, as JSON's can, take more memory parsed than their text suggests.
        parsed_bytes = (min(block.row_count * self.row_bytes, 8 * MAX_PARSED_CELLS) // 3 for block in blocks)
        largest = max([0, *parsed_bytes, *(block.size for block in blocks)])
        threads = min(len(blocks), self._count_threads(largest))
        return thread_map(lambda call: task(call[0], call[1](), call[2]), calls, threads, spare=1)

    def _take_lines(self, block: _RowBlock, data: bytes, local_rows: IntArray) -> list[bytes]:
        row_count = block.row_count
        if block.has_only_rows:
            data, row_count, local_rows = block.narrow(data, local_rows)
        records = Records(data, self.dialect)
        row_records = np.arange(len(records)) if block.has_only_rows else self.find_rows(records)
        if len(row_records) != row_count:
            raise changed_data_error(self.name)
        return records.take(row_records[local_rows])

    def _split_for_parsing(self, block: _RowBlock) -> Sequence[IntArray | None]:
        """Return the groups of a block's rows to parse at once, where None stands for the whole block.

        A block is split only if its rows omit so many cells, as JSON can, that it would take far more memory parsed.
        """
        group_count = block.row_count * len(self.schema) // max(MAX_PARSED_CELLS, block.size) + 1
        if group_count == 1 and block.has_only_rows:
            return [None]
        return np.array_split(np.arange(block.row_count), group_count)

    def _parse_block(self, parse: Parser, block: _RowBlock, data: bytes, local_rows: IntArray | None) -> pa.Table:
        """Parse these rows of a block, or the whole block if they are None."""
        try:
            chunk = parse(data if local_rows is None else b"".join(self._take_lines(block, data, local_rows)))
            if len(chunk) != (block.row_count if local_rows is None else len(local_rows)):
                raise ValueError("the rows cannot be told apart")
        except ValueError as error:
            self.raise_if_malformed(Records(data, self.dialect), block.offset)
            location = self.text.locate(block.offset)
            raise CoresetError(f"{location}, or a later line, cannot be parsed: {first_line(error)}.") from error
        return chunk


class PlainTextTable(IndexedTable):
    """Plain text, as a table of one column in which every line that is not blank is a row."""

    format = "text"
    suffix = ".txt"
    read_options = ("encoding", "separator", "skip")

    def __init__(self, text: TextFile, preamble: bytes) -> None:
        super().__init__(text)
        self.preamble = preamble
        self.schema = pa.schema([("text", pa.string())])
        self.build_index()

    def parse(self, data: bytes, columns: ColumnNames) -> pa.Table:
        lines = [line.decode(self.text.codec) for line in data.splitlines()]
        return pa.Table.from_arrays([from_strings(lines)], schema=self.schema)
