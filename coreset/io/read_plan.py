"""A text file's first lines, and whether they are a table, columns aligned by spaces, or a cell each."""

import re
from itertools import dropwhile, islice

from coreset.errors import CoresetError
from coreset.io.layout import DATA, Row, holds_values, is_sentence, judge, usual_width
from coreset.io.records import Dialect, Records, line_end
from coreset.io.table import MAX_RECORD_BYTES
from coreset.io.text_files import TextFile
from coreset.io.value_formats import looks_like_value
from coreset.options import ReadOptions

_BYTES = 256 << 10
_FEWEST_LINES, _MOST_LINES = 12, 5000
_FEWEST_ROWS, _MOST_ROWS = 8, 200
_MOST_CELLS = 60_000


def first_lines(text: TextFile, skip: int) -> tuple[bytes, bytes]:
    """The lines to skip, and some whole lines after them."""
    data, lines = b"", []
    for block in text.blocks():
        data += block
        lines = data[: None if skip else _BYTES].splitlines(keepends=True)
        if len(lines) <= _FEWEST_LINES:
            lines = data.splitlines(keepends=True)
        if len(lines) > skip + _FEWEST_LINES:
            break
        if len(lines[-1]) > MAX_RECORD_BYTES:
            raise CoresetError(f"{text.name} has a line longer than the limit of {MAX_RECORD_BYTES >> 20} MB.")
    head = lines[skip : skip + _MOST_LINES]
    is_cut = len(head) > _FEWEST_LINES and not line_end(head[-1])
    return b"".join(lines[:skip]), b"".join(head[:-1] if is_cut else head)


class Head:
    """The first records under one dialect."""

    def __init__(self, data: bytes, dialect: Dialect, codec: str) -> None:
        self.records, self.dialect = Records(data, dialect), dialect
        self.rows: list[Row] = []
        self.filled: list[Row] = []  # the rows less empty ones and comments
        cells = 0
        for index in range(len(self.records)):
            self.rows.append(row := self.records.words(index, codec))
            if any(row) and not f"{row[0]} ".startswith(("# ", "##")):
                self.filled.append(row)
            cells += len(row)
            if len(self.filled) >= (_MOST_ROWS if cells < _MOST_CELLS else _FEWEST_ROWS):
                break
        self.width = usual_width(self.rows)
        self.body = [row for row in self.filled if len(row) == self.width]


def is_table(head: Head, may_be_prose: bool) -> bool:
    """Whether the separator parts cells, and is not a mark within the cells of one column."""
    if not head.filled:
        return True
    if may_be_prose or _starts_with_one_cell(head):
        return _splits_evenly(head) and not _is_prose(head) and not _are_single_values(head)
    if head.dialect.separator == b"," and len(head.filled[0]) > 1:
        return True  # one column would have its commas quoted
    is_mostly_split = 2 * sum(len(row) > 1 for row in head.filled) > len(head.filled)
    return is_mostly_split and (_splits_evenly(head) or not _is_prose(head))


def is_aligned(head: Head) -> bool:
    """Whether spaces part the lines into columns. Names and sentences have spaces too, so numbers must show it."""
    if not _splits_evenly(head) or _starts_with_one_cell(head) or _are_single_values(head):
        return False
    values = _value_columns(head)
    is_named = any(values) and not any(map(looks_like_value, head.body[0]))
    return is_named or 2 * sum(values) >= len(values) or 3 * sum(values) >= max(6, len(values))


def _starts_with_one_cell(head: Head) -> bool:
    """Whether the first line could name a single column: it has one cell, and no empty line sets it apart."""
    following = head.rows.index(head.filled[0]) + 1
    is_apart = following < len(head.rows) and not head.records[following].strip()
    return len(head.filled[0]) == 1 and not is_apart


def _splits_evenly(head: Head) -> bool:
    """Whether, after a few titles, nearly every line has the same several cells."""
    if head.width == 1 or not head.body:
        return False
    table = head.filled[head.filled.index(head.body[0]) :]
    misfits = len(table) - len(head.body)
    return len(table) > max(1, len(head.filled) // 3) and misfits <= (len(table) + 6) // 10


def _is_prose(head: Head) -> bool:
    """Whether the separator is punctuation: no column holds values, and it stands as in a sentence."""
    if any(_value_columns(head)):
        return False
    data, separator = head.records.data, head.dialect.separator
    if separator in b",;" and data.count(separator) == data.count(separator + b" "):
        return True
    first, *below = head.body
    has_names = not any(map(is_sentence, first)) and judge(first, below) != DATA
    return _starts_with_one_cell(head) and not (has_names and 2 * len(head.body) > len(head.filled))


def _are_single_values(head: Head) -> bool:
    """Whether each line is one value: a date and its time, an amount and its currency, or 1,5 under one name."""
    joint = head.dialect.separator.decode()
    if joint != " " and not _starts_with_one_cell(head):
        return False
    are_plain_numbers = joint == " " and all(cell.isdecimal() for cell in head.body[-1])
    return not are_plain_numbers and all(looks_like_value(joint.join(row)) for row in head.body[joint == " " :])


def _value_columns(head: Head) -> list[bool]:
    return [holds_values(cells) for cells in islice(zip(*head.body[-20:], strict=True), 100)]


"""Which separator and quotes a text file uses."""


_NAMES = {
    "tab": "\t",
    "\\t": "\t",
    "space": " ",
    "spaces": " ",
    "comma": ",",
    "semicolon": ";",
    "pipe": "|",
    "none": "",
}
_ODDS = {"\t": 1.0, ";": 1.0, "|": 1.0, ",": 0.7}  # commas stand within cells more often than the others do
_FREE_TEXT = 0.3  # the least T, since a table of nothing but sentences is a table too
_SAMPLE_LINES = 40
_SAMPLE_BYTES = 32_000

Marks = tuple[str, str, str]  # a separator, a quote and its escape


def find_dialect(head: bytes, reading: ReadOptions, extension: str) -> Dialect:
    """The possible dialect that CleverCSV scores highest, or the first of those that tie."""
    lines = dropwhile(lambda line: line.startswith((b"# ", b"##")), filter(bytes.strip, head.splitlines()))
    sample = b"\n".join(islice(lines, _SAMPLE_LINES))[:_SAMPLE_BYTES].replace(b"\0", b"").decode("latin-1")
    possible = [
        (separator, *quoting)
        for separator in _separators(sample, reading, extension)
        for quoting in _quotings(sample, reading, separator)
    ]
    best = _most_consistent(sample, possible) if possible[1:] else possible[0]
    return Dialect(*map(str.encode, best))


def _most_consistent(sample: str, possible: list[Marks]) -> Marks:
    """By how alike the rows are (P), times the share of cells that are of a known type (T)."""
    from clevercsv.consistency import ConsistencyDetector
    from clevercsv.dialect import SimpleDialect

    dialects = [SimpleDialect(*marks) for marks in possible]
    scores = ConsistencyDetector(skip=False).compute_consistency_scores(sample, dialects)
    merits = [scores[dialect].P * max(scores[dialect].T or 0, _FREE_TEXT) for dialect in dialects]
    return max(possible, key=lambda marks: _ODDS.get(marks[0], 1) * merits[possible.index(marks)])


def _separators(sample: str, reading: ReadOptions, extension: str) -> list[str]:
    """The one that is declared, or else those that occur."""
    if reading.separator is not None:
        return [_one_character(reading.separator, "--separator")]
    if extension in (".tsv", ".tab") and "\t" in sample:
        return ["\t"]
    return [separator for separator in _ODDS if separator in sample] or [","]


def _quotings(sample: str, reading: ReadOptions, separator: str) -> list[tuple[str, str]]:
    """The pairs of a quote and its escape that the sample allows, the likeliest first."""
    if reading.quote is not None:
        return [(_one_character(reading.quote, "--quote"), "")]
    edge = re.escape(separator) + "\n"
    # Only tab-separated files go without quoting by design, and then each line is a row.
    may_be_bare = separator == "\t" and len({line.count("\t") for line in sample.split("\n")[-20:]}) == 1
    allowed = [
        ("'", "", '"' not in sample and re.search(f"(?<![^{edge}]) *'.*'(?![^{edge}])", sample)),
        ('"', "\\", re.search(rf'\\"[^"{edge}]', sample)),
        ('"', "", True),
        ('"', "\\", '\\"' in sample),
        ("", "", '"' in sample and may_be_bare),
    ]
    return [(quote, escape) for quote, escape, is_allowed in allowed if is_allowed]


def _one_character(word: str, option: str) -> str:
    mark = _NAMES.get(word.lower(), word)
    if len(mark.encode()) > 1 or mark in ("\r", "\n"):
        raise CoresetError(f'{option} takes one ASCII character or "none", not "{word}".')
    return mark
