"""Split delimited text into records and cells, without changing a byte.

A record is one row as the file has it: a line, or several lines if a quoted cell holds a line break. Parsing and
copying both take their records from here, so the row that is scored is exactly the row that is written.

The splitter follows the rules of Python's `csv` module with `skipinitialspace`. It works on arrays of byte offsets in
place of a loop over the text, because every byte of a file passes through it.
"""

import re
from collections.abc import Iterable, Iterator, Set
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from coreset.arrays import BoolArray, IntArray, no_rows

ByteArray = NDArray[np.uint8]

_LINE_FEED = ord("\n")
_CARRIAGE_RETURN = ord("\r")
_SPACE = ord(" ")
_MAX_LINES_BACK = 200  # The search for a line break outside quotes gives up after this many lines that hold quotes.
_BLANK_PREFIX_BYTES = 6  # Only a record that starts with this many blank bytes is tested in full for being blank.


@dataclass(frozen=True)
class Dialect:
    """The characters that give a text file its structure. Each is empty if the file has no such character."""

    separator: bytes = b""  # A space stands for any run of spaces and tabs.
    quote: bytes = b""
    escape: bytes = b""

    @property
    def is_space_separated(self) -> bool:
        return self.separator == b" "


class Records:
    """The records of a piece of text that starts at the start of a record.

    `starts` and `ends` hold each record's byte offsets, with its line ending included. Unless the text `is_final`, it
    may stop inside a record. That record is left out, and `size` counts the bytes before it.
    """

    def __init__(self, data: bytes, dialect: Dialect, is_final: bool = True) -> None:
        self.data = data
        self.dialect = dialect
        # Escaped characters are masked with as many harmless ones, so that the offsets stay the same.
        masked = re.sub(re.escape(dialect.escape) + rb"[^\r\n]", b"__", data) if dialect.escape else data
        self._bytes = np.frombuffer(masked, np.uint8)
        self._quote_bounds = self._find_quote_bounds() if dialect.quote and dialect.quote in masked else no_rows()
        self.ends = self._find_ends(is_final)
        self.starts = np.append(0, self.ends)[:-1]
        self.size = int(self.ends[-1]) if len(self.ends) else 0

    def __len__(self) -> int:
        return len(self.ends)

    def __getitem__(self, index: int) -> bytes:
        return self.data[self.starts[index] : self.ends[index]]

    def take(self, indices: IntArray) -> list[bytes]:
        """Return the records at these indices, with their line endings."""
        spans = zip(self.starts[indices].tolist(), self.ends[indices].tolist(), strict=True)
        return [self.data[start:end] for start, end in spans]

    def raw_cells(self, index: int) -> list[bytes]:
        """Return a record's cells as the file has them, with any quotes and padding."""
        start = self.starts[index]
        record = strip_line_ending(self[index])
        first, last = np.searchsorted(self._separators, (start, self.ends[index]))
        cuts = (self._separators[first:last] - start).tolist()
        return [record[left + 1 : right] for left, right in zip([-1, *cuts], [*cuts, len(record)], strict=True)]

    def cells(self, index: int, codec: str) -> list[str]:
        """Return a record's cells as unquoted, trimmed text."""
        return [_unquote(cell, self.dialect.quote).decode(codec, "replace").strip() for cell in self.raw_cells(index)]

    def count_cells(self) -> IntArray:
        """Count the cells of each record."""
        return np.diff(np.searchsorted(self._separators, self.ends), prepend=0) + 1

    def all_have_width(self, width: int) -> bool:
        """Test quickly whether every record has this many cells.

        Text without quotes is judged by its total number of separators. A long and a short record can then cancel out,
        but the parser counts again and catches them.
        """
        if len(self._quote_bounds) or self.dialect.separator in (b" ", b""):
            return bool((self.count_cells() == width).all())
        separator_count = np.count_nonzero(self._bytes[: self.size] == ord(self.dialect.separator))
        return separator_count == len(self) * (width - 1)

    def find_equal(self, lines: Set[bytes]) -> list[int]:
        """Return the indices of the records that equal one of these lines, which have no line endings."""
        # Comparing the first byte, the length and the last byte rules out nearly all records without a loop.
        first_bytes = bytes({line[0] for line in lines})
        candidates = np.flatnonzero(_is_any_of(self._bytes[self.starts], first_bytes))
        last = self.ends[candidates] - 1
        for ending in (_LINE_FEED, _CARRIAGE_RETURN):
            last -= self._bytes_at(last) == ending
        lengths = last + 1 - self.starts[candidates]
        signatures = 256 * lengths + self._bytes_at(last)
        candidates = candidates[np.isin(signatures, [256 * len(line) + line[-1] for line in lines])]
        return [index for index in candidates.tolist() if strip_line_ending(self[index]) in lines]

    def find_starting_with(self, characters: bytes) -> IntArray:
        """Return the indices of the records whose first byte is one of these."""
        return np.flatnonzero(_is_any_of(self._bytes[self.starts], characters))

    def find_blank(self) -> IntArray:
        """Return the indices of the records that hold no value.

        In a file of one column, a pair of quotes is how a missing value is written, so that record is not blank.
        """
        blanks = b" \t\r\n"
        if self.dialect.separator:
            blanks += self.dialect.separator + self.dialect.quote
        candidates = np.flatnonzero(_is_any_of(self._bytes[self.starts], blanks))
        for step in range(1, _BLANK_PREFIX_BYTES):
            offsets = np.minimum(self.starts[candidates] + step, self.ends[candidates] - 1)
            candidates = candidates[_is_any_of(self._bytes[offsets], blanks)]
        return np.array([index for index in candidates.tolist() if self._is_blank(index, blanks)], np.int64)

    def _is_blank(self, index: int, blanks: bytes) -> bool:
        record, quote = self[index], self.dialect.quote
        if record.strip(blanks):
            return False
        if not quote or quote not in record:
            return True
        return all(cell.strip() in (b"", quote * 2) for cell in self.raw_cells(index))

    def find_unclosed_quote(self) -> int | None:
        """Return the offset of a quote that never closes, or that swallows lines and closes in the middle of a cell."""
        bounds = self._quote_bounds[self._quote_bounds < self.size]
        if len(bounds) % 2:
            return int(bounds[-1])
        if not len(bounds):
            return None
        line_breaks = np.flatnonzero(_is_any_of(self._bytes[: self.size], b"\r\n"))
        next_bounds = np.searchsorted(bounds, line_breaks)
        quote, separator = re.escape(self.dialect.quote), re.escape(self.dialect.separator)
        end_of_cell = re.compile(b"%s+ *(?:[%s\t\r\n]|$)" % (quote, separator))
        for closing in np.unique(next_bounds[next_bounds & 1 == 1]).tolist():
            if not end_of_cell.match(self.data, bounds[closing]):
                return int(bounds[closing - 1])
        return None

    def remove_padding(self) -> bytes:
        """Return the text without the spaces that Arrow's parser would take for cells, or that hide a cell's quote."""
        text = np.frombuffer(self.data, np.uint8)
        if self.dialect.is_space_separated:
            text = text.copy()
            text[self._separators] = _SPACE
            blanks = self._outside_quotes(np.flatnonzero(_is_any_of(self._bytes, b" \t")))
            return np.delete(text, np.setdiff1d(blanks, self._separators, assume_unique=True)).tobytes()
        spaces = self._outside_quotes(np.flatnonzero(self._bytes == _SPACE))
        runs, lengths = _find_runs(spaces)
        hides_quote = _is_any_of(self._bytes_at(runs + lengths), self.dialect.quote) & self._starts_cell(runs)
        return np.delete(text, spaces[np.repeat(hides_quote, lengths)]).tobytes()

    def _find_quote_bounds(self) -> IntArray:
        """Return the offsets at which quoted text opens and closes, in alternation.

        A run of an even number of quotes changes nothing. An odd run at the start of a cell toggles the state, and an
        odd run anywhere else resets it to closed. So quoted text is open wherever the number of toggles since the last
        reset is odd.
        """
        runs, lengths = _find_runs(np.flatnonzero(self._bytes == ord(self.dialect.quote)))
        odd_runs = runs[lengths & 1 == 1]
        is_toggle = self._starts_cell(odd_runs)
        toggles = np.cumsum(is_toggle)
        toggles_at_last_reset = np.maximum.accumulate(np.where(is_toggle, 0, toggles))
        is_open = (toggles - toggles_at_last_reset) & 1
        return odd_runs[np.diff(is_open, prepend=0) != 0]

    def _find_ends(self, is_final: bool) -> IntArray:
        """Return the offset just past each record."""
        line_breaks = np.flatnonzero(self._bytes == _LINE_FEED)
        if b"\r" in self.data:
            # A carriage return at the very end is no line break yet, since a line feed may follow in the next block.
            returns = np.flatnonzero(self._bytes == _CARRIAGE_RETURN)
            lone_returns = returns[self._bytes_at(returns + 1) != _LINE_FEED]
            line_breaks = np.sort(np.append(line_breaks, lone_returns))
        ends = self._outside_quotes(line_breaks) + 1
        has_remainder = len(self.data) > (ends[-1] if len(ends) else 0)
        return np.append(ends, len(self.data)) if is_final and has_remainder else ends

    @cached_property
    def _separators(self) -> IntArray:
        """The offsets of the separators between cells."""
        text = self._bytes[: self.size]
        if not self.dialect.is_space_separated:
            return self._outside_quotes(np.flatnonzero(_is_any_of(text, self.dialect.separator)))
        runs, lengths = _find_runs(self._outside_quotes(np.flatnonzero(_is_any_of(text, b" \t"))))
        starts_line = _is_any_of(self._bytes_at(runs - 1), b"\r\n")
        ends_line = _is_any_of(self._bytes_at(runs + lengths), b"\r\n")
        return runs[~starts_line & ~ends_line]

    def _starts_cell(self, offsets: IntArray) -> BoolArray:
        """Test whether only spaces lie between each offset and the separator or line break before it."""
        if self.dialect.is_space_separated:
            return _is_any_of(self._bytes_at(offsets - 1), b" \t\r\n")
        previous = self._skip_spaces_backwards(offsets - 1)
        return _is_any_of(self._bytes_at(previous), self.dialect.separator + b"\r\n")

    def _skip_spaces_backwards(self, offsets: IntArray) -> IntArray:
        """Return the nearest offset at or before each of these that holds no space."""
        is_space = self._bytes_at(offsets) == _SPACE
        if not is_space.any():
            return offsets
        runs, _ = _find_runs(np.flatnonzero(self._bytes == _SPACE))
        start_of_run = runs[np.searchsorted(runs, offsets, "right") - 1]
        return np.where(is_space, start_of_run - 1, offsets)

    def _outside_quotes(self, offsets: IntArray) -> IntArray:
        """Keep the offsets that have an even number of quote bounds before them."""
        if not len(self._quote_bounds):
            return offsets
        return offsets[np.searchsorted(self._quote_bounds, offsets) & 1 == 0]

    def _bytes_at(self, offsets: IntArray) -> ByteArray:
        """Return the bytes at these offsets, as if there were a line feed on either side of the text."""
        is_inside = (offsets >= 0) & (offsets < len(self._bytes))
        return np.where(is_inside, self._bytes.take(offsets, mode="clip"), np.uint8(_LINE_FEED))


def cut_between_records(
    blocks: Iterable[bytes], quote: bytes, min_bytes: int, min_last_bytes: int
) -> Iterator[tuple[bytes, bool]]:
    """Regroup a text into pieces that probably hold whole records, and yield each with whether it is the last.

    The guess is quick, so that the pieces can be split side by side. `Records.size` then shows whether it was right.
    """
    rest = b""  # The bytes after the last cut.
    pending: list[bytes] = []
    for following in blocks:
        if pending and len(rest) + sum(map(len, pending)) > min_bytes and len(following) >= min_last_bytes:
            *whole, last = [rest, *pending]
            cut = _guess_last_record_end(whole, last, quote)
            yield b"".join([*whole, memoryview(last)[:cut]]), False
            rest, pending = last[cut:], []
        pending.append(following)
    if pending:
        yield b"".join([rest, *pending]), True


def _guess_last_record_end(earlier: list[bytes], data: bytes, quote: bytes) -> int:
    """Return the offset past the last line feed that follows an even number of quotes, or else any, or else the end."""
    cut = end = data.rfind(b"\n") + 1
    parts = [part for part in (*earlier, data) if quote and quote in part]
    quote_count = sum(int(np.count_nonzero(np.frombuffer(part, np.uint8) == quote[0])) for part in parts)
    quote_count -= data.count(quote, end) if parts else 0
    for _ in range(_MAX_LINES_BACK):
        if quote_count % 2 == 0 or not cut:
            break
        previous = data.rfind(b"\n", 0, max(0, data.rfind(quote, 0, cut))) + 1
        quote_count -= data.count(quote, previous, cut)
        cut = previous
    return (cut if quote_count % 2 == 0 else 0) or end or len(data)


def may_have_padding(data: bytes, dialect: Dialect) -> bool:
    """Test, without splitting the text, whether `Records.remove_padding` could change it."""
    if dialect.is_space_separated:
        return True
    # The search for one byte is much faster than that for two, and most files fail it.
    return bool(dialect.quote) and dialect.quote in data and b" " + dialect.quote in data


def strip_line_ending(line: bytes) -> bytes:
    return line.rstrip(b"\r\n")


def line_ending(line: bytes) -> bytes:
    return line[len(strip_line_ending(line)) :]


def _unquote(cell: bytes, quote: bytes) -> bytes:
    cell = cell.strip()
    is_quoted = bool(quote) and cell[:1] == cell[-1:] == quote
    return cell[1:-1].replace(quote * 2, quote) if is_quoted else cell


def _is_any_of(text: ByteArray, characters: bytes) -> BoolArray:
    """Do the work of `np.isin`, which is slower for so few characters."""
    is_match = np.zeros(len(text), bool)
    for character in characters:
        is_match |= text == character
    return is_match


def _find_runs(offsets: IntArray) -> tuple[IntArray, IntArray]:
    """Return the start and the length of each run of consecutive offsets."""
    firsts = np.flatnonzero(np.diff(offsets, prepend=-2) != 1)
    return offsets[firsts], np.diff(firsts, append=len(offsets))
