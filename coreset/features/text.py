"""Extract the text from a column's cells, however they are nested, including the turns of chats.

A chat is a list of turns, each of which has a role and a content.
"""

from collections.abc import Collection, Iterable, Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from coreset.arrays import BoolArray, IntArray
from coreset.errors import CoresetError, Option
from coreset.features.cell_values import is_binary
from coreset.io.interop import ArrowArray, combine_chunks, from_numpy, from_strings, list_lengths, to_mask

SPACELESS_SCRIPTS = "\u0e00-\ud7ff"  # For regular expressions: the scripts without spaces, such as Thai and Chinese.

_TEXT_TYPE = pa.large_string()
_EMPTY, _NEWLINE = from_strings(["", "\n"]).cast(_TEXT_TYPE)
_ROLE_FIELDS = ("role", "from", "speaker")
_CONTENT_FIELDS = ("content", "value", "text")
_MARKUP_FIELDS = frozenset({"role", "from", "type"})  # Beside a content, these say the same in every chat.
_ROLE_ALIASES = {"human": "user", "gpt": "assistant"}  # ShareGPT's format uses these names.


class TextSegments(NamedTuple):
    """Pieces of the rows' texts, such as turns, lines or words, in the order of the rows."""

    texts: pa.LargeStringArray
    rows: IntArray  # The row that each piece belongs to.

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
    if roles and is_chat(arrow_type):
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
    return pc.coalesce(cells.cast(_TEXT_TYPE), _EMPTY)


def _extract_from_structs(structs: pa.StructArray) -> pa.LargeStringArray:
    has_content = _first_field(structs.type, _CONTENT_FIELDS) is not None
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
    return pc.if_else(from_numpy(has_text(texts)), texts, fallbacks)


def join_lines(columns: Sequence[pa.LargeStringArray]) -> pa.LargeStringArray:
    """Return one text for each row, with a line for each column."""
    return pc.binary_join_element_wise(*columns, _NEWLINE)


def is_chat(arrow_type: pa.DataType) -> bool:
    """Return whether this type is a list of turns."""
    turn_type = getattr(arrow_type, "value_type", pa.null())
    if not pa.types.is_struct(turn_type):
        return False
    return _first_field(turn_type, _ROLE_FIELDS) is not None and _first_field(turn_type, _CONTENT_FIELDS) is not None


def chat_turns(chats: ArrowArray, roles: Collection[str] = ()) -> TextSegments:
    """Return the content of each turn by these roles, or of every turn if no role is given."""
    chats = combine_chunks(chats)
    turns = TextSegments(_extract_turn_field(chats, _CONTENT_FIELDS), _item_rows(chats))
    if not roles:
        return turns
    speakers = _extract_turn_field(chats, _ROLE_FIELDS)
    wanted = set(map(_normalize_role, roles))
    matching = [role for role in speakers.unique().to_pylist() if _normalize_role(role) in wanted]
    return turns.filter(to_mask(pc.is_in(speakers, from_strings(matching).cast(_TEXT_TYPE))))


def check_roles(roles: Collection[str], columns: Iterable[ArrowArray]) -> None:
    """Raise an error unless each role that the user names has a turn in one of these columns."""
    if not roles:
        return
    chat_columns = [combine_chunks(cells) for cells in columns if is_chat(cells.type)]
    if not chat_columns:
        raise CoresetError(
            Option("roles"), " needs a column of chats, and none is matched. Leave out ", Option("roles"), "."
        )
    speakers = set()
    for chats in chat_columns:
        speakers.update(_extract_turn_field(chats, _ROLE_FIELDS).unique().to_pylist())
    speakers.discard("")
    if unknown := set(map(_normalize_role, roles)) - set(map(_normalize_role, speakers)):
        examples = ", ".join(sorted(speakers)[:10])
        raise CoresetError(f'No turn has the role "{min(unknown)}". ', Option("roles"), f" takes {examples}.")


def _extract_turn_field(chats: pa.Array, names: Iterable[str]) -> pa.LargeStringArray:
    """Return, for every turn of every chat, the text of the first of these fields that the turns have."""
    turns = chats.flatten()
    return extract_texts(pc.struct_field(turns, _first_field(turns.type, names)))


def _first_field(struct_type: pa.StructType, names: Iterable[str]) -> str | None:
    return next((name for name in names if name in struct_type.names), None)


def _normalize_role(role: str) -> str:
    role = role.strip().casefold()
    return _ROLE_ALIASES.get(role, role)
