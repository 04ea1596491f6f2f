"""Which kind of table a text file holds, if it is not JSON."""

import re
from dataclasses import replace

from coreset.errors import CoresetError
from coreset.io.formats.arff import DECLARATIONS, ArffTable
from coreset.io.formats.csv_table import DelimitedTable
from coreset.io.storage import split_suffix
from coreset.io.text.dialect import find_dialect
from coreset.io.text.head import Head, first_lines, is_aligned, is_table
from coreset.io.text.indexed import IndexedTable, LineTable
from coreset.io.text.records import Dialect
from coreset.io.text.source import Text
from coreset.options import ReadOptions

_EXCEL_SEPARATOR = re.compile(rb'"?sep=([\t -~])"?[\r\n]+')
_LIBSVM = re.compile(rb"[-+]?[\d.]+(?: +(?:qid|\d+):[-+.\de]+)+ *(?:#.*)?")


def open_text(text: Text, reading: ReadOptions) -> IndexedTable:
    """A table if the text splits into one, and otherwise its lines."""
    skipped, lines = first_lines(text, reading.skip or 0)
    if reading.separator is None and _is_libsvm(lines.splitlines()[:20]):
        way_out = "Save it with scipy.sparse.save_npz, or pass --separator none to take its lines as text."
        raise CoresetError(f"{text.name} is a libsvm file, whose features are not read. {way_out}")
    if declarations := DECLARATIONS.match(lines):
        return ArffTable(text, skipped + declarations[0], lines[declarations.end() :])
    if declared := _EXCEL_SEPARATOR.match(lines):
        skipped, lines = skipped + declared[0], lines[declared.end() :]
        reading = replace(reading, separator=reading.separator or declared[1].decode())
    extension = split_suffix(text.source.inner_name)[1].lower()
    may_be_prose = extension in (".txt", ".text") and not reading.header
    head = Head(lines, find_dialect(lines, reading, extension), text.codec)
    if reading.separator is None and not is_table(head, may_be_prose):
        head = _unseparated(lines, b'"' if reading.quote is None else head.dialect.quote, text.codec)
    if not any(map(any, head.rows)):
        raise CoresetError(f"{text.name} has no rows{' after --skip' if reading.skip else ''}.")
    if may_be_prose and not head.dialect.separator:
        return LineTable(text, skipped)
    return DelimitedTable(text, reading, skipped, head)


def _is_libsvm(lines: list[bytes]) -> bool:
    """Whether each line is a label and numbered values. One such value alone could be a time of day."""
    return all(map(_LIBSVM.fullmatch, lines)) and any(line.count(b":") > 1 for line in lines)


def _unseparated(lines: bytes, quote: bytes, codec: str) -> Head:
    """Lines without a separator are columns aligned by spaces, or one column."""
    spaced = Head(lines, Dialect(b" ", quote), codec)
    return spaced if is_aligned(spaced) else Head(lines, Dialect(b"", quote), codec)
