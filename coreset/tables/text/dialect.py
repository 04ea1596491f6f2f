"""Which separator and quotes a text file uses."""

import re
from itertools import dropwhile, islice

from coreset.errors import CoresetError
from coreset.tables.reading import Reading
from coreset.tables.text.records import Dialect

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
_SEPARATORS = ("\t", ";", "|", ",")  # a tie goes to the earlier, which is the rarer in ordinary text
_FREE_TEXT = 0.3  # the least T, since a table of nothing but sentences is a table too
_SAMPLE_LINES = 40
_SAMPLE_BYTES = 32_000


def find_dialect(head: bytes, reading: Reading, extension: str) -> Dialect:
    """The possible dialect that CleverCSV scores highest, or the first of those that tie."""
    lines = dropwhile(lambda line: line.startswith((b"# ", b"##")), filter(bytes.strip, head.splitlines()))
    sample = b"\n".join(islice(lines, _SAMPLE_LINES))[:_SAMPLE_BYTES].decode("latin-1")
    possible = [
        (separator, *quoting)
        for separator in _separators(sample, reading, extension)
        for quoting in _quotings(sample, reading, separator)
    ]
    best = _most_consistent(sample, possible) if possible[1:] else possible[0]
    return Dialect(*map(str.encode, best))


def _most_consistent(sample: str, possible: list[tuple[str, str, str]]) -> tuple[str, str, str]:
    """By how alike the rows are (P), times the share of cells that are of a known type (T)."""
    from clevercsv.consistency import ConsistencyDetector
    from clevercsv.dialect import SimpleDialect

    dialects = {marks: SimpleDialect(*marks) for marks in possible}
    scores = ConsistencyDetector(skip=False).compute_consistency_scores(sample, list(dialects.values()))
    return max(possible, key=lambda marks: (score := scores[dialects[marks]]).P * max(score.T or 0, _FREE_TEXT))


def _separators(sample: str, reading: Reading, extension: str) -> list[str]:
    """The one that the user, Excel's first line or the file's name declares, or else those that occur."""
    if reading.separator is not None:
        return [_one_character(reading.separator, "--separator")]
    if declared := re.match(r'"?sep=([\t -~])"?\n', sample):
        return [declared[1]]
    if extension in (".tsv", ".tab") and "\t" in sample:
        return ["\t"]
    return [separator for separator in _SEPARATORS if separator in sample] or [","]


def _quotings(sample: str, reading: Reading, separator: str) -> list[tuple[str, str]]:
    """Pairs of a quote and its escape. The standard pair is first, as a head that quotes nothing says nothing."""
    if reading.quote is not None:
        return [(_one_character(reading.quote, "--quote"), "")]
    # Only tab-separated files go without quoting by design, and then each line is a row.
    may_be_bare = separator == "\t" and len({line.count("\t") for line in sample.split("\n")[-20:]}) == 1
    is_possible = {
        ('"', ""): True,
        ('"', "\\"): '\\"' in sample,
        ("'", ""): "'" in sample and '"' not in sample,
        ("", ""): '"' in sample and may_be_bare,
    }
    return [quoting for quoting in is_possible if is_possible[quoting]]


def _one_character(word: str, option: str) -> str:
    mark = _NAMES.get(word.lower(), word)
    if len(mark.encode()) > 1 or mark in ("\r", "\n"):
        raise CoresetError(f'{option} takes one ASCII character or "none", not "{word}".')
    return mark
