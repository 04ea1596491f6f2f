"""A text file as bytes in which separators, quotes and line ends are their ASCII selves."""

import codecs
import re
from collections.abc import Iterator
from itertools import filterfalse, islice

from coreset.errors import CoresetError
from coreset.io.storage import Source, after

_SAMPLE_LINES = 500
# Offered every encoding there is, the detector takes a few Western accents for those of another alphabet.
_DETECTED: tuple[str, ...] = ("utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "cp1252", "mac-roman")
_DETECTED += ("cp1251", "cp932", "gb18030", "cp949")
_MARKS = {"utf-8": codecs.BOM_UTF8, "utf-16-le": codecs.BOM_UTF16_LE, "utf-16-be": codecs.BOM_UTF16_BE}
_MARKS |= {"utf-32-le": codecs.BOM_UTF32_LE, "utf-32-be": codecs.BOM_UTF32_BE}


class Text:
    """UTF-16 and UTF-32 are turned into UTF-8 on the way in and back on the way out. The rest stay as they are."""

    def __init__(self, source: Source, encoding: str | None) -> None:
        self.source, self.name = source, source.name
        start = next(source.blocks(), b"")[:4]
        self.encoding = _exact_codec(encoding or _detect(source), start)
        self.is_wide = self.encoding.startswith(("utf-16", "utf-32"))
        self.codec = "utf-8" if self.is_wide else self.encoding  # of the bytes that `blocks` gives
        mark = _MARKS.get(self.encoding, b"")
        self.mark = mark if start.startswith(mark) else b""

    @property
    def seeks(self) -> bool:
        """Whether `blocks` starts at an offset without reading up to it."""
        return not self.is_wide and (not self.source.compression or self.source.held is not None)

    def blocks(self, offset: int = 0) -> Iterator[bytes]:
        """The content after any byte-order mark, from an offset on."""
        if not self.is_wide:
            return self.source.blocks(len(self.mark) + offset)
        words = codecs.iterdecode(self.source.blocks(len(self.mark)), self.encoding)
        return after(self._narrow(words), offset)

    def _narrow(self, words: Iterator[str]) -> Iterator[bytes]:
        try:
            yield from (block.encode() for block in words)
        except UnicodeError as error:
            raise CoresetError(f"{self.name} is not all {self.encoding}. Name its encoding with --encoding.") from error

    def decode(self, data: bytes, offset: int | None = None) -> str:
        try:
            return data.decode(self.codec)
        except UnicodeDecodeError as error:
            where = self.name if offset is None else self.place(offset + error.start)
            raise CoresetError(f"{where} is not {self.encoding} text. Name the encoding with --encoding.") from error

    def restore(self, data: bytes) -> bytes:
        """Bytes from `blocks` as the file has them."""
        return data.decode().encode(self.encoding) if self.is_wide else data

    def place(self, offset: int) -> str:
        """The line that an offset lies in, for a message."""
        line, last = 1, b""
        for block in self.blocks():
            part = block[:offset]
            line += part.count(b"\n") + part.count(b"\r") - (last + part).count(b"\r\n")
            offset, last = offset - len(part), part[-1:]
            if not offset:
                break
        return f"Line {line:,} of {self.name}"


def _detect(source: Source) -> str:
    if not (sample := _sample(source)):
        return "utf-8"
    import chardet

    if encoding := chardet.detect(sample, include_encodings=_DETECTED)["encoding"]:
        return encoding
    raise CoresetError(f"{source.name} is neither text nor a known format. If it is text, name its --encoding.")


def _sample(source: Source) -> bytes:
    """The first cells that are not plain ASCII, each once, since numbers and repeats drown the words."""
    blocks = source.blocks()
    for block in blocks:
        if block[:512].count(0) > 3 or block.startswith(tuple(_MARKS.values())):
            return block  # wide characters cannot be cut at a byte
        if not block.isascii():
            lines = islice(filterfalse(bytes.isascii, (block + next(blocks, b"")).splitlines()), _SAMPLE_LINES)
            cells = re.split(rb'[\d,;\t"]+', b",".join(lines))
            return b"\n".join(dict.fromkeys(cell for cell in cells if not cell.isascii()))
    return b""


def _exact_codec(encoding: str, start: bytes) -> str:
    """The codec's name, with the byte order spelt out and no mark of its own."""
    try:
        "".encode(encoding)
        name = codecs.lookup(encoding).name
    except LookupError as error:
        raise CoresetError(f'--encoding "{encoding}" is unknown. Try utf-8, utf-16 or cp1252.') from error
    if name in ("utf-16", "utf-32"):
        return f"{name}-be" if start.startswith(_MARKS[f"{name}-be"]) else f"{name}-le"
    return {"utf-8-sig": "utf-8", "ascii": "utf-8"}.get(name, name)
