"""Extract the text from a column's cells, however they are nested, including the turns of chats."""

from collections.abc import Collection, Iterator, Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from coreset.arrays import BoolArray, IntArray
from coreset.features.categorical import is_binary
from coreset.features.chat import CONTENT_FIELDS, is_turn_list, read_turns
from coreset.io.interop import ArrowArray, combine_chunks, from_numpy, from_strings, list_lengths, to_mask, view_values

SPACELESS_SCRIPTS = "\u0e00-\ud7ff"  # For regular expressions: the scripts without spaces, such as Thai and Chinese.
CHUNK_BYTES = 1 << 20

_TEXT_TYPE = pa.large_string()
_EMPTY, _NEWLINE = from_strings(["", "\n"]).cast(_TEXT_TYPE)
_MARKUP_FIELDS = frozenset({"role", "from", "type"})  # Beside a content, these say the same in every chat.


class TextSegments(NamedTuple):
    """Pieces of the rows' texts, such as turns, lines or words, in the order of the rows."""

    texts: pa.LargeStringArray
    rows: IntArray  # The row that each piece belongs to.

    @classmethod
    def merge(cls, parts: Sequence["TextSegments"]) -> "TextSegments":
        """Return the pieces of all the parts, in the order of the rows."""
        rows = np.concatenate([part.rows for part in parts])
        order = np.argsort(rows, kind="stable")
        return cls(pa.concat_arrays([part.texts for part in parts]).take(from_numpy(order)), rows[order])

    @property
    def is_first(self) -> BoolArray:
        """A mask of each row's first piece."""
        return np.diff(self.rows, prepend=-1) > 0

    def filter(self, mask: BoolArray) -> "TextSegments":
        """Return the pieces for which the mask is true."""
        return TextSegments(self.texts.filter(from_numpy(mask)), self.rows[mask])

    def join_by_row(self, row_count: int, separator: str = "\n") -> pa.LargeStringArray:
        """Join each row's pieces into one text."""
        offsets = np.searchsorted(self.rows, np.arange(row_count + 1))
        lists = pa.LargeListArray.from_arrays(from_numpy(offsets), self.texts)
        return pc.binary_join(lists, from_strings([separator]).cast(_TEXT_TYPE)[0])


def extract_texts(cells: ArrowArray, roles: Collection[str] = ()) -> pa.LargeStringArray:
    """Return a text for each cell. Each value of a list, struct or map makes a line, and a missing value is empty.

    If `roles` are given, a chat's text consists of those roles' turns only.
    """
    cells = combine_chunks(cells)
    arrow_type = cells.type
    if roles:
        return chat_turns(cells, roles).join_by_row(len(cells))
    if pa.types.is_dictionary(arrow_type):
        return extract_texts(cells.dictionary_decode())
    if pa.types.is_struct(arrow_type):
        return _extract_from_structs(cells)
    if pa.types.is_map(arrow_type):
        return extract_texts(cells.cast(pa.list_(pa.struct([arrow_type.key_field, arrow_type.item_field]))))
    if pa.types.is_nested(arrow_type):
        return list_items(cells).join_by_row(len(cells))
    if is_binary(arrow_type):
        return pa.repeat(_EMPTY, len(cells))
    texts = cells.cast(_TEXT_TYPE)
    return pc.coalesce(texts, _EMPTY) if texts.null_count else texts


def _extract_from_structs(structs: pa.StructArray) -> pa.LargeStringArray:
    has_content = any(name in structs.type.names for name in CONTENT_FIELDS)
    lines = [
        extract_texts(values)
        for field, values in zip(structs.type, structs.flatten(), strict=True)
        if not (has_content and field.name in _MARKUP_FIELDS)
    ]
    return join_lines(lines) if lines else pa.repeat(_EMPTY, len(structs))


def list_items(lists: pa.Array) -> TextSegments:
    """Return the text of each item of each list."""
    return TextSegments(extract_texts(lists.flatten()), _item_rows(lists))


def _item_rows(lists: pa.Array) -> IntArray:
    return np.repeat(np.arange(len(lists)), list_lengths(lists))


def has_text(texts: pa.LargeStringArray) -> BoolArray:
    """Return a mask of the texts that are not empty."""
    return to_mask(pc.binary_length(texts).cast(pa.bool_()))


def fill_empty(texts: pa.LargeStringArray, fallbacks: pa.LargeStringArray) -> pa.LargeStringArray:
    """Replace each empty text with the fallback in the same row."""
    is_filled = has_text(texts)
    return texts if is_filled.all() else pc.if_else(from_numpy(is_filled), texts, fallbacks)


def text_chunks(texts: pa.LargeStringArray) -> Iterator[pa.LargeStringArray]:
    """Yield the texts in one or more slices, for work that takes many times the memory of its text.

    Only a slice of one text has more than twice `CHUNK_BYTES`.
    """
    sizes = view_values(pc.binary_length(texts), np.int64)
    starts_chunk = np.diff(np.cumsum(sizes) // CHUNK_BYTES, prepend=0) > 0
    starts_chunk[1:] |= sizes[:-1] > CHUNK_BYTES
    for start, stop in pairwise([0, *np.flatnonzero(starts_chunk[1:]) + 1, len(texts)]):
        yield texts.slice(start, stop - start)


def join_lines(columns: Sequence[pa.LargeStringArray]) -> pa.LargeStringArray:
    """Return one text for each row, with a line for each column."""
    return pc.binary_join_element_wise(*columns, _NEWLINE)


def chat_turns(cells: ArrowArray, roles: Collection[str] = ()) -> TextSegments:
    """Return the text of each turn by these roles, or of every turn if no role is given.

    A cell that is no chat counts as one turn, whatever the roles.
    """
    turns = read_turns(cells)
    segments = TextSegments(turns.texts, turns.rows)
    if roles:
        segments = segments.filter(turns.is_by(roles))
    is_other = np.bincount(turns.rows, minlength=len(cells)) == 0
    if is_turn_list(cells.type) or not is_other.any():
        return segments
    others = TextSegments(extract_texts(cells), np.arange(len(cells)))
    if is_other.all():
        return others
    return TextSegments.merge([segments, others.filter(is_other)])


def nested_values(name: str, cells: ArrowArray) -> Iterator[tuple[str, pa.Array, IntArray]]:
    """Yield the name, the values and the values' rows of each innermost field. A list of turns is not opened."""
    pending = [(name, combine_chunks(cells), np.arange(len(cells)))]
    while pending:
        name, values, rows = pending.pop(0)
        if pa.types.is_struct(values.type):
            pending += [(field, inner, rows) for field, inner in zip(values.type.names, values.flatten(), strict=True)]
        elif pa.types.is_nested(values.type) and not is_turn_list(values.type) and not pa.types.is_map(values.type):
            pending.append((name, values.flatten(), rows[_item_rows(values)]))
        else:
            yield name, values, rows
