"""Which separator and quotes a text file uses."""

import re

from coreset.errors import CoresetError
from coreset.tables.layout import Row, usual_width
from coreset.tables.reading import Reading
from coreset.tables.records import Dialect, Records, unquote
from coreset.tables.spelling import looks_like_value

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
_SAMPLE_BYTES = 6_000
_SAMPLE_LINES = 6
_HEAD_CELLS = 60_000


def find_dialect(head: bytes, reading: Reading) -> Dialect:
    separator, quote = _one_byte(reading.separator, "--separator"), _one_byte(reading.quote, "--quote")
    if separator is None and (declared := re.match(rb'"?sep=(.)"?[\r\n]', head)):
        separator = declared[1]
    if separator == b"":
        return Dialect()
    found = _detect(_sample(head), separator)
    dialect = Dialect(separator or found.separator, found.quote if quote is None else quote, found.escape)
    if not dialect.separator and _is_aligned(head_rows(head, Dialect(b" ", dialect.quote), "latin-1")[1]):
        return Dialect(b" ", dialect.quote)
    return dialect


def head_rows(head: bytes, dialect: Dialect, codec: str) -> tuple[Records, list[Row]]:
    """The first records, and their trimmed cells."""
    records = Records(head, dialect)
    rows: list[Row] = []
    cells = filled = 0
    while len(rows) < len(records) and (filled < 8 or (cells < _HEAD_CELLS and filled < 200)):
        row = [unquote(cell, dialect).decode(codec, "replace").strip() for cell in records.cells(len(rows))]
        rows.append(row)
        cells, filled = cells + len(row), filled + (any(row) and not row[0].startswith("# "))
    return records, rows


def splits_evenly(rows: list[Row]) -> bool:
    """Whether these are a table's rows, and not sentences with the odd comma."""
    width = usual_width(rows)
    widths = [len(row) for row in rows if any(row) and not row[0].startswith("#")] or [width]
    table = widths[widths.index(width) :]
    return width > 1 and 2 * len(table) > len(widths) and len(table) - table.count(width) <= (len(table) + 6) // 10


def _is_aligned(rows: list[Row]) -> bool:
    """Whether spaces split the lines into columns. Names and sentences have spaces too, so numbers must show it."""
    if not any(map(any, rows)) or not splits_evenly(rows):
        return False
    body = [row for row in rows if len(row) == usual_width(rows)][-20:]
    if all(looks_like_value(" ".join(row)) and not all(cell.isdecimal() for cell in row) for row in body):
        return False  # a date and its time, or an amount and its currency
    return any(2 * sum(map(looks_like_value, cells)) > len(cells) for cells in zip(*body, strict=True))


def _one_byte(word: str | None, option: str) -> bytes | None:
    if word is None:
        return None
    mark = _NAMES.get(word.lower(), word).encode()
    if len(mark) > 1 or mark in (b"\r", b"\n"):
        raise CoresetError(f'{option} takes one ASCII character or "none", not "{word}".')
    return mark


def _sample(head: bytes) -> str:
    """A few whole records, with no comments."""
    records = Records(head, Dialect(b",", b'"'))
    lines = [line for line in map(records.__getitem__, range(min(len(records), 400))) if line.strip()]
    kept: list[bytes] = []
    size = 0
    for line in lines:
        if size > _SAMPLE_BYTES and len(kept) >= _SAMPLE_LINES:
            break
        if not line.startswith((b"# ", b"##")):
            kept.append(line.rstrip(b"\r\n"))
            size += len(line)
    return b"\n".join(kept or lines).decode("latin-1")


def _detect(sample: str, separator: bytes | None) -> Dialect:
    import clevercsv

    candidates = [separator.decode()] if separator else [mark for mark in ",;\t|" if mark in sample]
    found = clevercsv.Detector().detect(sample, delimiters=candidates) if candidates else None
    if found is None:
        return Dialect(separator or "".join(candidates[:1]).encode(), b'"')
    # A head that quotes nothing says nothing of the rest. Only tab-separated files go without quoting by design.
    unquoted = not found.quotechar and found.delimiter == "\t" and re.search(r'(^|\t)"', sample, re.MULTILINE)
    quote = b"" if unquoted else b"'" if found.quotechar == "'" and '"' not in sample else b'"'
    escape = b"\\" if found.escapechar == "\\" and '\\"' in sample else b""
    return Dialect((found.delimiter or "").encode(), quote, escape)
