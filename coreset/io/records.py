"""The one record splitter. It feeds both parsing and copying, so the row that is scored is the row that is copied."""

import re
from collections.abc import Set
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

Positions = NDArray[np.int64]

LF, CR, SPACE = b"\n\r "


@dataclass(frozen=True)
class Dialect:
    separator: bytes = b""  # none for a cell a line; a space stands for any run of spaces and tabs
    quote: bytes = b""
    escape: bytes = b""


class Records:
    """Where the records and cells of some text lie. The text starts at a record and may stop inside one."""

    def __init__(self, data: bytes, dialect: Dialect, final: bool = True) -> None:
        self.data, self.dialect = data, dialect
        plain = re.sub(re.escape(dialect.escape) + rb"[^\r\n]", b"__", data) if dialect.escape else data
        self.bytes = np.frombuffer(plain, np.uint8)
        self.turns = self._turns() if dialect.quote and dialect.quote in plain else np.empty(0, np.int64)
        self.ends = self._ends(final)  # past each record's line end
        self.starts = np.append(0, self.ends)[:-1]
        self.size = int(self.ends[-1]) if len(self.ends) else 0

    def __len__(self) -> int:
        return len(self.ends)

    def __getitem__(self, index: int) -> bytes:
        return self.data[self.starts[index] : self.ends[index]]

    def lines(self, indices: Positions) -> list[bytes]:
        spans = zip(self.starts[indices].tolist(), self.ends[indices].tolist(), strict=True)
        return [self.data[start:end] for start, end in spans]

    def _turns(self) -> Positions:
        """Where quoted stretches open and close, in turn.

        A run of an even number of quotes changes nothing. An odd run at the start of a cell opens a stretch or
        closes the open one, and anywhere else it leaves none open. So no loop over the text is needed.
        """
        runs, lengths = _runs(np.flatnonzero(self.bytes == ord(self.dialect.quote)))
        runs = runs[lengths & 1 == 1]
        flips = self._starts_cell(runs)
        count = np.cumsum(flips)
        is_open = (count - np.maximum.accumulate(np.where(flips, 0, count))) & 1
        return runs[np.diff(is_open, prepend=0) != 0]

    def _starts_cell(self, positions: Positions) -> NDArray[np.bool_]:
        if self.dialect.separator == b" ":
            return _among(self._at(positions - 1), b" \t\r\n")
        return _among(self._at(self._before_spaces(positions - 1)), self.dialect.separator + b"\r\n")

    def _at(self, positions: Positions) -> NDArray[np.uint8]:
        """These bytes, with a line end on either side of the text."""
        inside = (positions >= 0) & (positions < len(self.bytes))
        return np.where(inside, self.bytes.take(positions, mode="clip"), np.uint8(LF))

    def _before_spaces(self, positions: Positions) -> Positions:
        """The nearest positions at or before these that hold no space."""
        on_space = self._at(positions) == SPACE
        if not on_space.any():
            return positions
        runs, _ = _runs(np.flatnonzero(self.bytes == SPACE))
        return np.where(on_space, runs[np.searchsorted(runs, positions, "right") - 1] - 1, positions)

    def _unquoted(self, positions: Positions) -> Positions:
        return positions[np.searchsorted(self.turns, positions) & 1 == 0] if len(self.turns) else positions

    def _ends(self, final: bool) -> Positions:
        breaks = np.flatnonzero(self.bytes == LF)
        if b"\r" in self.data:
            returns = np.flatnonzero(self.bytes == CR)  # one at the very end may yet be followed by a line feed
            breaks = np.sort(np.append(breaks, returns[self._at(returns + 1) != LF]))
        ends = self._unquoted(breaks) + 1
        unfinished = len(self.data) > (ends[-1] if len(ends) else 0)
        return np.append(ends, len(self.data)) if final and unfinished else ends

    @cached_property
    def separators(self) -> Positions:
        text = self.bytes[: self.size]
        if self.dialect.separator != b" ":
            return self._unquoted(np.flatnonzero(_among(text, self.dialect.separator)))
        runs, lengths = _runs(self._unquoted(np.flatnonzero(_among(text, b" \t"))))
        return runs[~_among(self._at(runs - 1), b"\r\n") & ~_among(self._at(runs + lengths), b"\r\n")]

    def cell_counts(self) -> Positions:
        return np.diff(np.searchsorted(self.separators, self.ends), prepend=0) + 1

    def all_have(self, width: int) -> bool:
        """A quick test by the total. Two faults that cancel out are left for the parser, which counts again."""
        if len(self.turns) or self.dialect.separator in (b" ", b""):
            return bool((self.cell_counts() == width).all())
        return np.count_nonzero(self.bytes[: self.size] == ord(self.dialect.separator)) == len(self) * (width - 1)

    def cells(self, index: int) -> list[bytes]:
        """A record's cells as typed, quotes and all."""
        start, line = self.starts[index], self[index].rstrip(b"\r\n")
        first, last = np.searchsorted(self.separators, (start, self.ends[index]))
        cuts = (self.separators[first:last] - start).tolist()
        return [line[left + 1 : right] for left, right in zip([-1, *cuts], [*cuts, len(line)], strict=True)]

    def words(self, index: int, codec: str) -> list[str]:
        """A record's cells as trimmed text."""
        return [_unquote(cell, self.dialect.quote).decode(codec, "replace").strip() for cell in self.cells(index)]

    def among(self, lines: Set[bytes]) -> list[int]:
        """The records that are one of these lines, which have no line ends."""
        found = np.flatnonzero(_among(self.bytes[self.starts], bytes({line[0] for line in lines})))
        last = self.ends[found] - 1
        for mark in (LF, CR):
            last -= self._at(last) == mark
        outlines = (last + 1 - self.starts[found]) << 8 | self._at(last)  # a length and a last byte rule out most
        found = found[np.isin(outlines, [len(line) << 8 | line[-1] for line in lines])]
        return [at for at in found.tolist() if self[at].rstrip(b"\r\n") in lines]

    def blank(self) -> Positions:
        """The records that hold no value. A pair of quotes alone is how a single column spells a missing one."""
        filler = b" \t\r\n" + (self.dialect.separator and self.dialect.separator + self.dialect.quote)
        found = np.flatnonzero(_among(self.bytes[self.starts], filler))
        for step in range(1, 6):
            found = found[_among(self.bytes[np.minimum(self.starts[found] + step, self.ends[found] - 1)], filler)]
        return found[[self._is_blank(index, filler) for index in found.tolist()]] if len(found) else found

    def _is_blank(self, index: int, filler: bytes) -> bool:
        line, quote = self[index], self.dialect.quote
        if line.strip(filler):
            return False
        return not quote or quote not in line or all(cell.strip() in (b"", quote * 2) for cell in self.cells(index))

    def starting_with(self, mark: bytes) -> Positions:
        return np.flatnonzero(self.bytes[self.starts] == ord(mark))

    def stray_quote(self) -> int | None:
        """Where a quote opens that never closes, or that swallows lines and closes in the middle of a cell."""
        turns = self.turns[self.turns < self.size]
        if len(turns) % 2:
            return int(turns[-1])
        if not len(turns):
            return None
        breaks = np.searchsorted(turns, np.flatnonzero(_among(self.bytes[: self.size], b"\r\n")))
        quotes = re.escape(self.dialect.quote)
        proper = re.compile(b"%s+ *(?:[%s\t\r\n]|$)" % (quotes, re.escape(self.dialect.separator)))
        closings = np.unique(breaks[breaks & 1 == 1]).tolist()
        return next((int(turns[at - 1]) for at in closings if not proper.match(self.data, turns[at])), None)

    def tidy(self) -> bytes:
        """The text without the spaces that a strict parser would take for cells, or that hide an opening quote."""
        if self.dialect.separator == b" ":
            text = np.frombuffer(self.data, np.uint8).copy()
            text[self.separators] = SPACE
            blanks = self._unquoted(np.flatnonzero(_among(self.bytes, b" \t")))
            return np.delete(text, np.setdiff1d(blanks, self.separators, assume_unique=True)).tobytes()
        spaces = self._unquoted(np.flatnonzero(self.bytes == SPACE))
        runs, lengths = _runs(spaces)
        padding = _among(self._at(runs + lengths), self.dialect.quote) & self._starts_cell(runs)
        return np.delete(np.frombuffer(self.data, np.uint8), spaces[np.repeat(padding, lengths)]).tobytes()


def needs_tidying(data: bytes, dialect: Dialect) -> bool:
    return dialect.separator == b" " or bool(dialect.quote and dialect.quote in data and b" " + dialect.quote in data)


def _unquote(cell: bytes, quote: bytes) -> bytes:
    cell = cell.strip()
    return cell[1:-1].replace(quote * 2, quote) if quote and cell[:1] == cell[-1:] == quote else cell


def line_end(line: bytes) -> bytes:
    return line[len(line.rstrip(b"\r\n")) :]


def _among(values: NDArray[np.uint8], marks: bytes) -> NDArray[np.bool_]:
    found = np.zeros(len(values), bool)
    for mark in marks:
        found |= values == mark
    return found


def _runs(positions: Positions) -> tuple[Positions, Positions]:
    """The start and the length of each run of consecutive positions."""
    firsts = np.flatnonzero(np.diff(positions, prepend=-2) != 1)
    return positions[firsts], np.diff(firsts, append=len(positions))
