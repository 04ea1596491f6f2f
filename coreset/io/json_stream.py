"""Read and write a JSON document of any size, by keeping its long arrays of objects in temporary files.

The standard library parses every value. This module only walks through the objects and arrays that are too long to be
parsed at once, so a document means the same whatever its size.
"""

import json
import re
from collections.abc import Callable, Iterable, Iterator
from typing import Any

from coreset.errors import CoresetError
from coreset.io.table import MAX_RECORD_BYTES
from coreset.runtime.compute import check_memory, current_limits
from coreset.runtime.storage import TemporaryCopy

_WINDOW_CHARACTERS = 2 << 20  # A value of up to this length is always parsed at once.
_MAX_HELD_CHARACTERS = 8 << 20  # With more than this outside long arrays of objects, a document is held whole.
_MAX_TOKEN_CHARACTERS = 64  # An error so near the end of the buffer may only mean that a token is cut off.
_MEMORY_PER_CHARACTER = 25  # In bytes, for a whole document as Python objects, and the table that is made of them.
_DECODER = json.JSONDecoder(strict=False)
_WHITE_SPACE = re.compile(r"[ \t\n\r]*")


class SpilledArray:
    """A long JSON array that starts with an object. Its items are the lines of a temporary JSON Lines file."""

    def __init__(self, name: str) -> None:
        self.copy = TemporaryCopy(name, "rows.jsonl")
        self.length = 0
        self.has_only_objects = True

    def __len__(self) -> int:
        return self.length

    def __iter__(self) -> Iterator[Any]:
        with self.copy.path.open(encoding="utf-8", newline="\n") as lines:
            yield from map(_DECODER.decode, lines)


def load_document(read_text: Callable[[], Iterator[str]], name: str) -> Any:
    """Parse the text that `read_text` yields in blocks. Raise a JSONDecodeError or RecursionError as `json` does.

    A long array of objects becomes a `SpilledArray`. A document whose bulk is anything else is held whole, if it fits.
    """
    try:
        return _Parser(read_text(), name).parse_document()
    except _NotStreamableError:
        check_memory(_MEMORY_PER_CHARACTER * sum(map(len, read_text())), current_limits().memory, f"Reading {name}")
    return _DECODER.decode("".join(read_text()))


def load_spilled(value: Any) -> Any:
    """Return a value with lists in place of any `SpilledArray`."""
    if isinstance(value, dict):
        return {key: load_spilled(member) for key, member in value.items()}
    return list(value) if isinstance(value, SpilledArray) else value


def encode_document(value: object, encode: Callable[[object], str]) -> Iterator[str]:
    """Yield in pieces what `encode` would return. A `SpilledArray` or an iterator is written as an array."""
    if isinstance(value, SpilledArray | Iterator):
        yield "["
        for index, item in enumerate(value):
            yield ", " * bool(index) + encode(item)
        yield "]"
    elif isinstance(value, dict):
        yield "{"
        for index, (key, member) in enumerate(value.items()):
            yield f"{', ' * bool(index)}{encode(key)}: "
            yield from encode_document(member, encode)
        yield "}"
    else:
        yield encode(value)


class _NotStreamableError(Exception):
    """Too much of the document lies outside long arrays of objects."""


class _Parser:
    """A position in a text of which only a few blocks are in memory."""

    def __init__(self, blocks: Iterable[str], name: str) -> None:
        self._blocks = iter(blocks)
        self._name = name
        self._buffer = ""
        self._position = 0
        self._is_last_block = False
        self._lines_dropped = 0
        self._characters_dropped_of_line = 0
        self._characters_held = 0

    def parse_document(self) -> object:
        document = self._parse_value()
        if self._peek():
            raise self._error("Extra data", self._position)
        return document

    def _parse_value(self) -> object:
        first = self._peek()
        self._read_ahead(_WINDOW_CHARACTERS)
        parsed = self._try_to_decode() if first in ("{", "[") else self._decode()
        if parsed is None:
            self._position += 1
            return self._parse_long_object() if first == "{" else self._parse_long_array()
        value, text = parsed
        self._characters_held += len(text)
        if self._characters_held > _MAX_HELD_CHARACTERS:
            raise _NotStreamableError
        return value

    def _parse_long_object(self) -> dict[str, object]:
        members: dict[str, object] = {}
        has_more = not self._skip("}")
        while has_more:
            if self._peek() != '"':
                raise self._error("Expecting property name enclosed in double quotes", self._position)
            key = str(self._parse_value())
            if not self._skip(":"):
                raise self._error("Expecting ':' delimiter", self._position)
            members[key] = self._parse_value()
            has_more = self._continues("}")
        return members

    def _parse_long_array(self) -> SpilledArray:
        if self._peek() != "{":
            raise _NotStreamableError
        array = SpilledArray(self._name)
        array.copy.write(array.copy.path, self._read_items(array))
        return array

    def _read_items(self, array: SpilledArray) -> Iterator[bytes]:
        """Yield the items of an array as blocks of lines, and count them."""
        has_more = True
        while has_more:
            lines, characters = [], 0
            while has_more and characters < _WINDOW_CHARACTERS:
                self._peek()
                item, text = self._decode()
                lines.append(json.dumps(item) if "\n" in text or "\r" in text else text)
                characters += len(text)
                array.has_only_objects &= isinstance(item, dict)
                has_more = self._continues("]")
            array.length += len(lines)
            yield "\n".join([*lines, ""]).encode()

    def _decode(self) -> tuple[object, str]:
        """Return the value at the position and its text, reading as far as that takes."""
        while not (parsed := self._try_to_decode()):
            length = len(self._buffer) - self._position
            if length > MAX_RECORD_BYTES:
                raise CoresetError(f"{self._name} has a value longer than the limit of {MAX_RECORD_BYTES >> 20} MB.")
            self._read_ahead(min(2 * length, MAX_RECORD_BYTES) + 1)
        return parsed

    def _try_to_decode(self) -> tuple[object, str] | None:
        """Return the value at the position and its text, or None if it may go on beyond the buffer."""
        start = self._position
        safe_end = len(self._buffer) - _MAX_TOKEN_CHARACTERS
        try:
            value, end = _DECODER.raw_decode(self._buffer, start)
        except json.JSONDecodeError as error:
            if self._is_last_block or (error.pos < safe_end and not error.msg.startswith("Unterminated")):
                raise self._error(error.msg, error.pos) from None
            return None
        if end > safe_end and not self._is_last_block:
            return None
        self._position = end
        return value, self._buffer[start:end]

    def _continues(self, closing: str) -> bool:
        """Skip the comma or the closing bracket after an item, and return whether it was a comma."""
        has_comma = self._skip(",")
        if not has_comma and not self._skip(closing):
            raise self._error("Expecting ',' delimiter", self._position)
        return has_comma

    def _skip(self, character: str) -> bool:
        is_next = self._peek() == character
        self._position += is_next
        return is_next

    def _peek(self) -> str:
        """Skip white space, and return the next character, or nothing at the end of the text."""
        while True:
            self._position = _WHITE_SPACE.match(self._buffer, self._position).end()  # type: ignore[union-attr]
            if self._position < len(self._buffer) or self._is_last_block:
                return self._buffer[self._position : self._position + 1]
            self._read_ahead(1)

    def _read_ahead(self, characters: int) -> None:
        """Make the buffer hold so many characters after the position, if the text has them."""
        while len(self._buffer) - self._position < characters and not self._is_last_block:
            here = self._error("", self._position)
            self._lines_dropped, self._characters_dropped_of_line = here.lineno - 1, here.colno - 1
            block = next(self._blocks, None)
            self._is_last_block = block is None
            self._buffer = self._buffer[self._position :] + (block or "")
            self._position = 0

    def _error(self, message: str, position: int) -> json.JSONDecodeError:
        """Return an error whose line and column count from the start of the whole text."""
        error = json.JSONDecodeError(message, self._buffer, position)
        if error.lineno == 1:
            error.colno += self._characters_dropped_of_line
        error.lineno += self._lines_dropped
        return error
