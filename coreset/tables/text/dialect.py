"""Which separator and quotes a text file uses."""

import re
from dataclasses import replace
from itertools import islice

import numpy as np

from coreset.errors import CoresetError
from coreset.tables.reading import Reading
from coreset.tables.text.layout import Row, holds_values, usual_width
from coreset.tables.text.records import Dialect, Records, unquote
from coreset.tables.values.spelling import looks_like_value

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
_SEPARATORS = (b"\t", b";", b"|", b",")  # the rarer in ordinary text, the earlier
_ONE_NUMBER = re.compile(rb" *-?[\d.]+(?:,\d+)? *")
_SAMPLE_BYTES = 32_000
_DETECTOR_BYTES = 4_000
_SAMPLE_LINES = 6
_HEAD_CELLS = 60_000


def find_dialect(head: bytes, reading: Reading) -> Dialect:
    separator, quote = _one_byte(reading.separator, "--separator"), _one_byte(reading.quote, "--quote")
    if separator is None and (declared := re.match(rb'"?sep=(.)"?[\r\n]', head)):
        separator = declared[1]
    if separator == b"":
        return Dialect()
    lines = _sample(head)
    separators = [separator] if separator else _candidates(lines)
    found = _detect(lines, separators)
    return found if quote is None else replace(found, quote=quote)


def head_rows(head: bytes, dialect: Dialect, codec: str) -> tuple[Records, list[Row]]:
    """The first records, and their trimmed cells."""
    records = Records(head, dialect)
    rows: list[Row] = []
    cells = filled = 0
    while len(rows) < len(records) and (filled < 8 or (cells < _HEAD_CELLS and filled < 200)):
        row = [unquote(cell, dialect).decode(codec, "replace").strip() for cell in records.cells(len(rows))]
        rows.append(row)
        cells, filled = cells + len(row), filled + (any(row) and not row[0].startswith(("# ", "##")) and row[0] != "#")
    return records, rows


def is_prose(records: Records, rows: list[Row]) -> bool:
    """Whether these are sentences with the odd comma, and not a table's rows."""
    width = usual_width(rows)
    if not _splits_evenly([len(row) for row in rows if any(row) and not row[0].startswith("#")], width):
        return True
    if records.dialect.separator not in (b",", b";") or re.search(rb"[,;][^ ]", records.data):
        return False
    return not any(_value_columns([row for row in rows if len(row) == width]))


def _splits_evenly(widths: list[int], width: int) -> bool:
    """Whether, after a few titles, nearly every line has this many cells."""
    table = widths[widths.index(width) :] if width in widths else []
    misfits = len(table) - table.count(width)
    return width > 1 and len(table) > max(1, len(widths) // 3) and misfits <= (len(table) + 6) // 10


def _value_columns(rows: list[Row]) -> list[bool]:
    return [holds_values(cells) for cells in islice(zip(*rows[-20:], strict=True), 100)]


def _candidates(lines: list[bytes]) -> list[bytes]:
    """The separators that split the most lines alike. Decimal commas and odd quotes mislead a detector given more."""
    data = b"\n".join(lines)
    if lines[1:] and not re.search(rb"[,;\t|\d]", lines[0]) and all(map(_ONE_NUMBER.fullmatch, lines[1:])):
        return []
    counts = {mark: Records(data, Dialect(mark, b'"')).cell_counts() for mark in _SEPARATORS if mark in data}
    alike = {mark: np.bincount(own)[2:].max(initial=0) for mark, own in counts.items()}
    best = max(alike.values(), default=0)
    if 2 * best <= len(lines) and _is_aligned(head_rows(data, Dialect(b" ", b'"'), "latin-1")[1]):
        return [b" "]
    return [mark for mark in alike if alike[mark] == best > 0]


def _is_aligned(rows: list[Row]) -> bool:
    """Whether spaces split the lines into columns. Names and sentences have spaces too, so numbers must show it."""
    if not any(map(any, rows)) or not _splits_evenly([len(row) for row in rows], width := usual_width(rows)):
        return False
    body = [row for row in rows if len(row) == width]
    if all(looks_like_value(" ".join(row)) and not all(cell.isdecimal() for cell in row) for row in body[1:]):
        return False  # a date and its time, or an amount and its currency
    values = _value_columns(body)
    is_named = any(values) and not any(map(looks_like_value, body[0]))
    return is_named or 2 * sum(values) >= len(values) or 3 * sum(values) >= max(6, len(values))


def _one_byte(word: str | None, option: str) -> bytes | None:
    if word is None:
        return None
    mark = _NAMES.get(word.lower(), word).encode()
    if len(mark) > 1 or mark in (b"\r", b"\n"):
        raise CoresetError(f'{option} takes one ASCII character or "none", not "{word}".')
    return mark


def _sample(head: bytes) -> list[bytes]:
    """The first lines, less comments and empty ones."""
    lines = [line for line in head.splitlines() if line.strip()] or [b""]
    return _first([line for line in lines if not line.startswith((b"# ", b"##"))] or lines, _SAMPLE_BYTES)


def _first(lines: list[bytes], size: int) -> list[bytes]:
    count = np.searchsorted(np.cumsum([len(line) for line in lines]), size)
    return lines[: max(_SAMPLE_LINES, int(count))]


def _detect(lines: list[bytes], separators: list[bytes]) -> Dialect:
    plain = Dialect(b"".join(separators[:1]), b'"')
    records = Records(b"\n".join(lines), plain)
    whole_records = [line.rstrip(b"\n") for line in records.lines(np.arange(len(records)))]
    sample = b"\n".join(_first(whole_records, _DETECTOR_BYTES)).replace(b"\0", b"").decode("latin-1")
    if plain.separator in b" " or not (separators[1:] or '"' in sample or "'" in sample):
        return plain  # there is nothing to choose between
    import clevercsv

    found = clevercsv.Detector().detect(sample, delimiters=[mark.decode() for mark in separators])
    if found is None or not found.delimiter:
        return plain
    # A head that quotes nothing says nothing of the rest. Only tab-separated files go without quoting by design.
    is_even = len({line.count(b"\t") for line in lines[-20:]}) == 1
    unquoted = not found.quotechar and found.delimiter == "\t" and is_even and re.search(r'(?m)(^|\t)"', sample)
    quote = b"" if unquoted else b"'" if found.quotechar == "'" and '"' not in sample else b'"'
    escape = b"\\" if found.escapechar == "\\" and '\\"' in sample else b""
    return Dialect(found.delimiter.encode(), quote, escape)
