"""Detect the encoding of a text file that is not plain ASCII, by one call of chardet on the cells that can tell."""

import codecs
import re
from collections.abc import Iterator
from itertools import islice

from coreset.errors import CoresetError, Option

_ENCODING_SAMPLE_BYTES = 128 << 10  # The sample is drawn from this much text after the first byte that is not ASCII.
_CONTEXT_CELLS = 30
_CONTEXT_BYTES = 80
# UTF-16 and UTF-32 pad ASCII characters with zero bytes. Such text counts as not ASCII, and is never split.
_NON_ASCII = re.compile(rb"[\x80-\xff]|\0.?\0")
# A lone sign such as £ or ° is no evidence of a language, and the detector would take it for a letter.
_NON_ASCII_WORD = re.compile(
    rb"[\x80-\xff](?:[\x80-\xff]|[A-Za-z]{2})|[A-Za-z](?:[A-Za-z][\x80-\xff]|[\x80-\xff][A-Za-z])"
)
_BETWEEN_WORDS = re.compile(rb'(?<!\0)[\d,;"\t\r\n]+(?!\0)')
# With further encodings of the Latin alphabet, such as cp850 or cp1257, the detector often misreads Western accents.
_DETECTED_ENCODINGS = (
    *("utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32"),
    *("cp1252", "mac-roman", "cp1250", "cp1254"),  # The Latin alphabet.
    *("cp1251", "koi8-r", "cp866", "cp1253", "cp1255", "cp1256", "cp874"),  # Cyrillic, Greek, Hebrew, Arabic and Thai.
    *("cp932", "euc-jp", "gb18030", "big5", "cp949"),  # Japanese, Chinese and Korean.
)
_BYTE_ORDER_MARKS = (codecs.BOM_UTF8, codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)  # Those of UTF-32 have zero bytes.


def detect_encoding(blocks: Iterator[bytes], name: str) -> str:
    """Return the most likely encoding of a file, given its blocks of bytes. Messages call the file `name`."""
    sample = _sample_non_ascii_cells(blocks)
    if sample is None:
        return "utf-8"
    import chardet

    encoding = chardet.detect(sample, include_encodings=_DETECTED_ENCODINGS, empty_input_encoding="cp1252")["encoding"]
    if encoding is None:
        problem = f"{name} is neither text nor a supported format."
        raise CoresetError(f"{problem} If it is text, give its encoding with ", Option("encoding"), ".")
    return encoding


def _sample_non_ascii_cells(blocks: Iterator[bytes]) -> bytes | None:
    """Return the first distinct cells that are not ASCII, however far down they are, or None if the file has none.

    Only these cells tell encodings apart, and the detector would miss them among a table's numbers and repeated values.
    It recognises a language by its pairs of letters, so a few ASCII cells are put first to give it context.
    """
    for block in blocks:
        if block.isascii() and b"\0" not in block:
            continue  # This test is much faster than the search.
        if first := _NON_ASCII.search(block):
            start = first.start() // _ENCODING_SAMPLE_BYTES * _ENCODING_SAMPLE_BYTES
            window = (block + next(blocks, b""))[start : first.start() + _ENCODING_SAMPLE_BYTES]
            cells = dict.fromkeys(_BETWEEN_WORDS.split(window))
            if b"\0" in window or window.startswith(_BYTE_ORDER_MARKS):
                return b"\n".join(cell for cell in cells if _NON_ASCII.search(cell))
            words = [cell for cell in cells if _NON_ASCII_WORD.search(cell)]
            context = b" ".join(cell for cell in islice(cells, _CONTEXT_CELLS) if cell.isascii())
            return b"\n".join([context[:_CONTEXT_BYTES], *words, b""]) if words else b""
    return None
