"""What the formats with a record to a line share: one scan that indexes the file, then reading and copying by it."""

from abc import abstractmethod
from bisect import bisect_right
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from functools import partial
from typing import IO, Any, NamedTuple

import numpy as np
import pyarrow as pa

from coreset.arrays import IntArray, rows_in_range
from coreset.errors import CoresetError
from coreset.io.bridge import from_strings
from coreset.io.storage import split_suffix
from coreset.io.table import MAX_RECORD_BYTES, Columns, Extra, Table, skip_rows
from coreset.io.text.records import Dialect, Positions, Records, line_end
from coreset.io.text.source import Text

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

    def __init__(self, text: Text) -> None:
        self.text, self.name, self.paths = text, text.name, text.source.paths
        self.suffix = (split_suffix(text.source.inner_name)[1] or self.suffix) + text.source.compression
        self.blocks: list[Block] = []

    @abstractmethod
    def parse(self, data: bytes, columns: Columns) -> pa.Table:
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

    def pieces(self, size: int, start: int, columns: Columns) -> Iterator[pa.Table]:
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

    def chosen(self, rows: IntArray, columns: Columns = None) -> Iterator[pa.Table]:
        return self.parse_rows(rows, partial(self.parse, columns=columns))

    def parse_rows(self, rows: IntArray, parse: Parser) -> Iterator[pa.Table]:
        return _ahead(self._parse, ((*found, parse) for found in self._holding(rows)))

    @property
    def spelling(self) -> tuple[Any, ...]:
        """What two files must have in common for their lines to share a third."""
        return type(self), self.text.encoding, self.dialect

    def content(self) -> Iterator[Any]:
        yield repr((self.text.encoding, self.dialect, len(self.above), self.row_count)).encode()
        yield from self.text.source.raw_blocks()

    def can_copy(self) -> bool:
        return True

    def copy(self, rows: IntArray, file: IO[bytes], drop: Sequence[str], extra: Extra) -> None:
        file.write(self.text.mark + self.text.restore(self.heading(drop, list(extra))))
        self.copy_rows(rows, file, drop, extra)

    def copy_rows(self, rows: IntArray, file: IO[bytes], drop: Sequence[str], extra: Extra, end: bytes = b"") -> None:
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

    def edit(self, lines: list[bytes], drop: Sequence[str], extra: Extra) -> list[bytes]:
        """The lines less some columns and with others appended."""
        raise CoresetError(f"{self.name} has no columns to add to or drop. Write a .csv or .jsonl file with -o.")


class LineTable(IndexedTable):
    """Plain text, of which every line that is not empty is a row."""

    format = "text"
    suffix = ".txt"

    def __init__(self, text: Text, above: bytes = b"") -> None:
        super().__init__(text)
        self.above, self.schema = above, pa.schema([("text", pa.string())])
        self.scan()

    def parse(self, data: bytes, columns: Columns) -> pa.Table:
        lines = [line.decode(self.text.codec) for line in data.splitlines()]
        return pa.Table.from_arrays([from_strings(lines)], schema=self.schema)


def split_stream(text: Text, dialect: Dialect, offset: int, least: int) -> Iterator[tuple[Records, bool]]:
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
