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
# If it may choose among all encodings, the detector takes a few Western accents for letters of another alphabet.
_DETECTED_ENCODINGS = (
    *("utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32"),
    *("cp1252", "mac-roman", "cp1250", "cp1251", "cp1253", "cp1254", "cp932", "gb18030", "cp949"),
)
_BYTE_ORDER_MARKS = (codecs.BOM_UTF8, codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)  # Those of UTF-32 have zero bytes.


def detect_encoding(blocks: Iterator[bytes], name: str) -> str:
    """Return the likeliest encoding of the file of this name, from its blocks."""
    sample = _sample_non_ascii_cells(blocks)
    if sample is None:
        return "utf-8"
    import chardet

    candidates = ("cp1252",) if _has_only_a_few_accents(sample) else _DETECTED_ENCODINGS
    encoding = chardet.detect(sample, include_encodings=candidates, empty_input_encoding="cp1252")["encoding"]
    if encoding is None:
        fault = f"{name} is neither text nor a known format."
        raise CoresetError(f"{fault} If it is text, name its ", Option("encoding"), ".")
    return encoding


def _has_only_a_few_accents(sample: bytes) -> bool:
    """Test for one or two words with Western accents, in which the detector would see another language by chance."""
    if re.search(rb"[\0\x80-\xbf]|[\xc0-\xff]{3}", sample):  # These are signs of UTF, or of another alphabet.
        return False
    words = {word for word in re.findall(rb"[A-Za-z\xc0-\xff]+", sample) if not word.isascii()}
    return len(words) <= 2 and all(re.search(rb"[A-Za-z]", word) for word in words)


def _sample_non_ascii_cells(blocks: Iterator[bytes]) -> bytes | None:
    """Return the first cells that are not plain ASCII, each once, however far down they are. None if all are.

    Only these tell encodings apart, and among a table's numbers and repeats the detector would miss them. It knows
    languages by their pairs of letters, so a few plain cells go first, for context.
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
