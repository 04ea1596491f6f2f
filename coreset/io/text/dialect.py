"""Which separator and quotes a text file uses."""

import re
from itertools import dropwhile, islice

from coreset.errors import CoresetError
from coreset.io.text.records import Dialect
from coreset.options import ReadOptions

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
