"""The text in a column's cells, however they are nested, and the turns of chats."""

from collections.abc import Collection, Iterable, Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from coreset.errors import CoresetError
from coreset.io.interop import ArrowArray, combine_chunks, from_numpy, from_strings, to_floats, to_mask

SPACELESS = "\u0e00-\ud7ff"  # the range of the scripts that are written without spaces

_TEXT = pa.large_string()
_NOTHING, _BREAK = from_strings(["", "\n"]).cast(_TEXT)
_ROLE_FIELDS = ("role", "from", "speaker")
_CONTENT_FIELDS = ("content", "value", "text")
_MARKUP = frozenset({"role", "from", "type"})  # the fields of a chat's turn that every chat has alike
_USUAL_NAMES = {"human": "user", "gpt": "assistant"}  # as ShareGPT's layout calls them


class Parts(NamedTuple):
    """Texts that each belong to a row, in the rows' order: turns, lines or words."""

    texts: pa.LargeStringArray
    rows: NDArray[np.int64]

    def filter(self, is_kept: NDArray[np.bool_]) -> "Parts":
        return Parts(self.texts.filter(from_numpy(is_kept)), self.rows[is_kept])

    def join_by_row(self, row_count: int, separator: str = "\n") -> pa.LargeStringArray:
        """A text for each row."""
        offsets = np.searchsorted(self.rows, np.arange(row_count + 1))
        lists = pa.LargeListArray.from_arrays(from_numpy(offsets), self.texts)
        return pc.binary_join(lists, from_strings([separator]).cast(_TEXT)[0])


def texts_of(cells: ArrowArray, roles: Collection[str] = ()) -> pa.LargeStringArray:
    """A list's or a struct's values make a line each. A missing value is an empty text.

    With `roles`, a chat gives only what those said.
    """
    cells = combine_chunks(cells)
    kind = cells.type
    if roles and is_chat(kind):
        return turns_of(cells, roles).join_by_row(len(cells))
    if pa.types.is_dictionary(kind):
        return texts_of(cells.dictionary_decode())
    if pa.types.is_struct(kind):
        parts = [texts_of(part) for field, part in zip(kind, cells.flatten(), strict=True) if _is_content(field, kind)]
        return as_lines(parts) if parts else _empty(cells)
    if pa.types.is_map(kind):
        return texts_of(cells.cast(pa.list_(pa.struct([kind.key_field, kind.item_field]))))
    if pa.types.is_nested(kind):
        return items_of(cells).join_by_row(len(cells))
    return _empty(cells) if is_binary(kind) else pc.coalesce(cells.cast(_TEXT), _NOTHING)


def items_of(lists: pa.Array) -> Parts:
    return Parts(texts_of(lists.flatten()), _rows_of_items(lists))


def has_text(texts: pa.LargeStringArray) -> NDArray[np.bool_]:
    return to_mask(pc.binary_length(texts).cast(pa.bool_()))


def or_else(texts: pa.LargeStringArray, others: pa.LargeStringArray) -> pa.LargeStringArray:
    """The other text wherever the first is empty."""
    return pc.if_else(from_numpy(has_text(texts)), texts, others)


def as_lines(columns: Sequence[pa.LargeStringArray]) -> pa.LargeStringArray:
    """One text for each row, with a line for each column."""
    return pc.binary_join_element_wise(*columns, _BREAK)


def is_chat(kind: pa.DataType) -> bool:
    """Whether this is a list of turns, each with a role and a content."""
    turn = getattr(kind, "value_type", pa.null())
    return pa.types.is_struct(turn) and bool(_field_among(turn, _ROLE_FIELDS) and _field_among(turn, _CONTENT_FIELDS))


def turns_of(chats: ArrowArray, roles: Collection[str] = ()) -> Parts:
    """What these roles said, or with none named what every role did."""
    chats = combine_chunks(chats)
    turns = chats.flatten()
    contents = pc.struct_field(turns, _field_among(turns.type, _CONTENT_FIELDS))
    parts = Parts(texts_of(contents), _rows_of_items(chats))
    if not roles:
        return parts
    spoken, wanted = _roles_of(chats), _usual_names(roles)
    spellings = [role for role in spoken.unique().to_pylist() if _usual_names([role]) <= wanted]
    return parts.filter(to_mask(pc.is_in(spoken, from_strings(spellings).cast(_TEXT))))


def check_roles(roles: Collection[str], columns: Iterable[ArrowArray]) -> None:
    """Each of the roles that a user names must speak in one of these columns."""
    if not roles:
        return
    chats = [combine_chunks(cells) for cells in columns if is_chat(cells.type)]
    if not chats:
        raise CoresetError("--roles needs a column of chats, and none is matched. Leave out --roles.")
    spoken = sorted({role for cells in chats for role in _roles_of(cells).unique().to_pylist() if role})
    if unknown := sorted(_usual_names(roles) - _usual_names(spoken)):
        raise CoresetError(f'No turn has the role "{unknown[0]}". --roles takes {", ".join(spoken[:10])}.')


def is_binary(kind: pa.DataType) -> bool:
    return kind in (pa.binary(), pa.large_binary(), pa.binary_view())


def _roles_of(chats: pa.Array) -> pa.LargeStringArray:
    turns = chats.flatten()
    return texts_of(pc.struct_field(turns, _field_among(turns.type, _ROLE_FIELDS)))


def _usual_names(roles: Iterable[str]) -> set[str]:
    folded = (role.strip().casefold() for role in roles)
    return {_USUAL_NAMES.get(role, role) for role in folded}


def _field_among(turn: pa.StructType, names: Iterable[str]) -> str | None:
    return next((name for name in names if name in turn.names), None)


def _rows_of_items(lists: pa.Array) -> NDArray[np.int64]:
    lengths = np.nan_to_num(to_floats(pc.list_value_length(lists))).astype(np.int64)
    return np.repeat(np.arange(len(lists)), lengths)


def _is_content(field: pa.Field, kind: pa.StructType) -> bool:
    return field.name not in _MARKUP or not _field_among(kind, _CONTENT_FIELDS)


def _empty(cells: pa.Array) -> pa.LargeStringArray:
    return pa.repeat(_NOTHING, len(cells))
