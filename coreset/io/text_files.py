"""A text file as bytes in which separators, quotes and line ends are their ASCII selves."""

import codecs
import re
from abc import abstractmethod
from bisect import bisect_right
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from functools import partial
from itertools import filterfalse, islice
from typing import IO, Any, NamedTuple

import numpy as np
import pyarrow as pa

from coreset.arrays import IntArray, rows_in_range
from coreset.errors import CoresetError
from coreset.io.files import InputFile, skip_bytes
from coreset.io.interop import from_strings
from coreset.io.paths import split_suffix
from coreset.io.records import Dialect, Positions, Records, line_end
from coreset.io.table import MAX_RECORD_BYTES, ColumnNames, ExtraColumns, Table, skip_rows

_SAMPLE_LINES = 500
# Offered every encoding there is, the detector takes a few Western accents for those of another alphabet.
_DETECTED: tuple[str, ...] = ("utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "cp1252", "mac-roman")
_DETECTED += ("cp1251", "cp932", "gb18030", "cp949")
_MARKS = {"utf-8": codecs.BOM_UTF8, "utf-16-le": codecs.BOM_UTF16_LE, "utf-16-be": codecs.BOM_UTF16_BE}
_MARKS |= {"utf-32-le": codecs.BOM_UTF32_LE, "utf-32-be": codecs.BOM_UTF32_BE}


class TextFile:
    """UTF-16 and UTF-32 are turned into UTF-8 on the way in and back on the way out. The rest stay as they are."""

    def __init__(self, source: InputFile, encoding: str | None) -> None:
        self.source, self.name = source, source.name
        start = next(source.blocks(), b"")[:4]
        self.encoding = _exact_codec(encoding or _detect(source), start)
        self.is_wide = self.encoding.startswith(("utf-16", "utf-32"))
        self.codec = "utf-8" if self.is_wide else self.encoding  # of the bytes that `blocks` gives
        mark = _MARKS.get(self.encoding, b"")
        self.mark = mark if start.startswith(mark) else b""

    @property
    def seeks(self) -> bool:
        """Whether `blocks` starts at an offset without reading up to it."""
        return not self.is_wide and (not self.source.compression or self.source.decompressed is not None)

    def blocks(self, offset: int = 0) -> Iterator[bytes]:
        """The content after any byte-order mark, from an offset on."""
        if not self.is_wide:
            return self.source.blocks(len(self.mark) + offset)
        words = codecs.iterdecode(self.source.blocks(len(self.mark)), self.encoding)
        return skip_bytes(self._narrow(words), offset)

    def _narrow(self, words: Iterator[str]) -> Iterator[bytes]:
        try:
            yield from (block.encode() for block in words)
        except UnicodeError as error:
            raise CoresetError(f"{self.name} is not all {self.encoding}. Name its encoding with --encoding.") from error

    def decode(self, data: bytes, offset: int | None = None) -> str:
        try:
            return data.decode(self.codec)
        except UnicodeDecodeError as error:
            where = self.name if offset is None else self.place(offset + error.start)
            raise CoresetError(f"{where} is not {self.encoding} text. Name the encoding with --encoding.") from error

    def restore(self, data: bytes) -> bytes:
        """Bytes from `blocks` as the file has them."""
        return data.decode().encode(self.encoding) if self.is_wide else data

    def place(self, offset: int) -> str:
        """The line that an offset lies in, for a message."""
        line, last = 1, b""
        for block in self.blocks():
            part = block[:offset]
            line += part.count(b"\n") + part.count(b"\r") - (last + part).count(b"\r\n")
            offset, last = offset - len(part), part[-1:]
            if not offset:
                break
        return f"Line {line:,} of {self.name}"


def _detect(source: InputFile) -> str:
    if not (sample := _sample(source)):
        return "utf-8"
    import chardet

    if encoding := chardet.detect(sample, include_encodings=_DETECTED)["encoding"]:
        return encoding
    raise CoresetError(f"{source.name} is neither text nor a known format. If it is text, name its --encoding.")


def _sample(source: InputFile) -> bytes:
    """The first cells that are not plain ASCII, each once, since numbers and repeats drown the words."""
    blocks = source.blocks()
    for block in blocks:
        if block[:512].count(0) > 3 or block.startswith(tuple(_MARKS.values())):
            return block  # wide characters cannot be cut at a byte
        if not block.isascii():
            lines = islice(filterfalse(bytes.isascii, (block + next(blocks, b"")).splitlines()), _SAMPLE_LINES)
            cells = re.split(rb'[\d,;\t"]+', b",".join(lines))
            return b"\n".join(dict.fromkeys(cell for cell in cells if not cell.isascii()))
    return b""


def _exact_codec(encoding: str, start: bytes) -> str:
    """The codec's name, with the byte order spelt out and no mark of its own."""
    try:
        "".encode(encoding)
        name = codecs.lookup(encoding).name
    except LookupError as error:
        raise CoresetError(f'--encoding "{encoding}" is unknown. Try utf-8, utf-16 or cp1252.') from error
    if name in ("utf-16", "utf-32"):
        return f"{name}-be" if start.startswith(_MARKS[f"{name}-be"]) else f"{name}-le"
    return {"utf-8-sig": "utf-8", "ascii": "utf-8"}.get(name, name)


"""What the formats with a record to a line share: one scan that indexes the file, then reading and copying by it."""


_TAIL_BYTES = 64 << 10  # the last block has at least this much, so that it holds any notes below the data
_COLUMN_BYTES = 4 << 10
_PARSERS = 2
MOST_CELLS = 4_000_000  # that are parsed at once

Parser = Callable[[bytes], pa.Table]


class Block(NamedTuple):
    """A stretch of whole records."""

    offset: int
    size: int
    first_row: int
    row_count: int
    clean: bool  # every record is a row


class IndexedTable(Table):
    dialect = Dialect()
    above = b""  # everything before the first row
    newline = b"\n"

    def __init__(self, text: TextFile) -> None:
        self.text, self.name, self.paths = text, text.name, text.source.paths
        self.suffix = (split_suffix(text.source.inner_name)[1] or self.suffix) + text.source.compression
        self.blocks: list[Block] = []

    @abstractmethod
    def parse(self, data: bytes, columns: ColumnNames) -> pa.Table:
        """Whole rows, and nothing else, as columns. Raises a ValueError if they are not well formed."""

    def rows_among(self, records: Records) -> Positions:
        """Which of the records are rows."""
        return np.delete(np.arange(len(records)), records.blank())

    def survey(self, records: Records, offset: int, last: bool) -> Positions:
        """Like `rows_among`, on the first pass, which also checks them."""
        return self.rows_among(records)

    def explain(self, records: Records, offset: int) -> None:
        """Raise an error that names the line which `parse` failed on."""
        self.text.decode(records.data, offset)

    def scan(self) -> None:
        offset = len(self.above)
        self.blocks, self.row_count = [], 0
        least = min(len(self.schema) * _COLUMN_BYTES, 24 << 20)  # each block costs a little for every column
        for records, last in split_stream(self.text, self.dialect, offset, least):
            if len(rows := self.survey(records, offset, last)):
                size = int(records.ends[rows[-1]])
                self.blocks.append(Block(offset, size, self.row_count, len(rows), rows[-1] + 1 == len(rows)))
                self.newline = line_end(records[rows[0]]) or self.newline
            offset += records.size
            self.row_count += len(rows)
        self.row_bytes = offset // max(1, self.row_count) + 4 * len(self.schema)

    def _read(self, blocks: Iterable[Block]) -> Iterator[tuple[Block, bytes]]:
        """Each block's bytes. A stream that cannot seek is opened once and read through."""
        stream: Iterator[bytes] = iter(())
        held, at = b"", -1
        for block in blocks:
            if at < 0 or (self.text.seeks and block.offset > at + len(held)):
                stream, held, at = self.text.blocks(block.offset), b"", block.offset
            while at + len(held) < block.offset + block.size:
                passed = min(len(held), block.offset - at)
                held, at = held[passed:] + (next(stream, b"") or self._cut_short()), at + passed
            yield block, held[block.offset - at : block.offset - at + block.size]
        self.text.source.check_unchanged()

    def _cut_short(self) -> bytes:
        raise CoresetError(f"{self.name} changed while it was being read. Run again once it is complete.")

    def _lines(self, block: Block, data: bytes, rows: IntArray) -> list[bytes]:
        records = Records(data, self.dialect)
        found = np.arange(len(records)) if block.clean else self.rows_among(records)
        if len(found) != block.row_count:
            self._cut_short()
        return records.lines(found[rows])

    def _parse(self, block: Block, data: bytes, rows: IntArray | None, parse: Parser) -> pa.Table:
        """Some of a block's rows, or all of them."""
        if rows is None and not block.clean:
            rows = np.arange(block.row_count)
        try:
            piece = parse(data if rows is None else b"".join(self._lines(block, data, rows)))
            if len(piece) != (block.row_count if rows is None else len(rows)):
                raise ValueError("the rows cannot be told apart")
        except ValueError as error:
            self.explain(Records(data, self.dialect), block.offset)
            cause = str(error).partition("\n")[0][:160]
            raise CoresetError(f"{self.text.place(block.offset)} or a later one cannot be read: {cause}") from error
        return piece

    def _holding(self, rows: IntArray) -> Iterator[tuple[Block, bytes, IntArray]]:
        def local(block: Block) -> IntArray:
            return rows_in_range(rows, block.first_row, block.first_row + block.row_count)

        wanted = (block for block in self.blocks if len(local(block)))
        return ((block, data, local(block)) for block, data in self._read(wanted))

    def read_chunks(self, size: int, start: int, columns: ColumnNames) -> Iterator[pa.Table]:
        blocks = self.blocks[bisect_right(self.blocks, start, key=lambda block: block.first_row) - 1 :]
        parse = partial(self.parse, columns=columns)
        jobs = ((block, data, rows, parse) for block, data in self._read(blocks) for rows in self._runs(block))
        return skip_rows(_ahead(self._parse, jobs), start - blocks[0].first_row)

    def _runs(self, block: Block) -> Sequence[IntArray | None]:
        """A block is parsed whole, unless its rows leave out so many cells that it would swell."""
        count = block.row_count * len(self.schema) // max(MOST_CELLS, block.size) + 1
        return [None] if count == 1 else np.array_split(np.arange(block.row_count), count)

    def lines_at(self, rows: IntArray) -> list[bytes]:
        return [line for found in self._holding(rows) for line in self._lines(*found)]

    def take_chunks(self, rows: IntArray, columns: ColumnNames = None) -> Iterator[pa.Table]:
        return self.parse_rows(rows, partial(self.parse, columns=columns))

    def parse_rows(self, rows: IntArray, parse: Parser) -> Iterator[pa.Table]:
        return _ahead(self._parse, ((*found, parse) for found in self._holding(rows)))

    @property
    def line_format(self) -> tuple[Any, ...]:
        """What two files must have in common for their lines to share a third."""
        return type(self), self.text.encoding, self.dialect

    def fingerprint_parts(self) -> Iterator[Any]:
        yield repr((self.text.encoding, self.dialect, len(self.above), self.row_count)).encode()
        yield from self.text.source.raw_blocks()

    def can_copy(self) -> bool:
        return True

    def copy_to(self, rows: IntArray, file: IO[bytes], drop: Sequence[str], extra: ExtraColumns) -> None:
        file.write(self.text.mark + self.text.restore(self.heading(drop, list(extra))))
        self.copy_rows(rows, file, drop, extra)

    def copy_rows(
        self, rows: IntArray, file: IO[bytes], drop: Sequence[str], extra: ExtraColumns, end: bytes = b""
    ) -> None:
        """The rows alone. `end` is added to a last line that has no line end."""
        done = 0
        for found in self._holding(rows):
            lines = self._lines(*found)
            if drop or extra:
                lines = self.edit(
                    lines, drop, {name: values[done : done + len(lines)] for name, values in extra.items()}
                )
            file.write(self.text.restore(b"".join(lines) + (b"" if line_end(lines[-1]) else end)))
            done += len(lines)

    def heading(self, drop: Sequence[str], added: Sequence[str]) -> bytes:
        return self.above

    def edit(self, lines: list[bytes], drop: Sequence[str], extra: ExtraColumns) -> list[bytes]:
        """The lines less some columns and with others appended."""
        raise CoresetError(f"{self.name} has no columns to add to or drop. Write a .csv or .jsonl file with -o.")


class LineTable(IndexedTable):
    """Plain text, of which every line that is not empty is a row."""

    format = "text"
    suffix = ".txt"

    def __init__(self, text: TextFile, above: bytes = b"") -> None:
        super().__init__(text)
        self.above, self.schema = above, pa.schema([("text", pa.string())])
        self.scan()

    def parse(self, data: bytes, columns: ColumnNames) -> pa.Table:
        lines = [line.decode(self.text.codec) for line in data.splitlines()]
        return pa.Table.from_arrays([from_strings(lines)], schema=self.schema)


def split_stream(text: TextFile, dialect: Dialect, offset: int, least: int) -> Iterator[tuple[Records, bool]]:
    """The text from an offset on as runs of whole records, each with whether it is the last."""
    held = b""
    for block in text.blocks(offset):
        if len(held) > least and len(block) >= _TAIL_BYTES:
            records = Records(held, dialect, final=False)
            if len(held) - records.size > MAX_RECORD_BYTES:
                limit = f"is longer than the limit of {MAX_RECORD_BYTES >> 20} MB"
                raise CoresetError(f"{text.place(offset + records.size)} {limit}, or opens a quote that never closes.")
            if len(records):
                yield records, False
            held, offset = held[records.size :], offset + records.size
        held += block
    if held:
        yield Records(held, dialect), True


def _ahead(work: Callable[..., pa.Table], jobs: Iterable[tuple[Any, ...]]) -> Iterator[pa.Table]:
    """The results in order, while the next few are worked out."""
    with ThreadPoolExecutor(_PARSERS) as pool:
        running: deque[Future[pa.Table]] = deque()
        for job in jobs:
            running.append(pool.submit(work, *job))
            if len(running) > _PARSERS:
                yield running.popleft().result()
        while running:
            yield running.popleft().result()
