"""Convert chats, in any of the usual formats, to turns that each have a role and a text.

A chat is a list of turns as OpenAI, Anthropic, Gemini, ShareGPT or TRL store it, the same list as JSON text or as
Python prints it, or a transcript in which markers such as "Human:" or ChatML's tokens open the turns.
"""

import ast
import json
import re
from collections.abc import Collection, Iterable, Iterator
from contextlib import suppress
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from coreset.arrays import BoolArray, IntArray
from coreset.errors import CoresetError, Option
from coreset.io.interop import ArrowArray, combine_chunks, from_numpy, from_strings, list_lengths, to_mask

USER = "user"
ASSISTANT = "assistant"
SYSTEM = "system"
CONTENT_FIELDS = ("content", "value", "text")

_TEXT_TYPE = pa.large_string()
_EMPTY = from_strings([""]).cast(_TEXT_TYPE)[0]
_ROLE_FIELDS = ("role", "from", "speaker")
_BODY_FIELDS = (*CONTENT_FIELDS, "parts")
_CHAT_FIELDS = ("messages", "conversations", "conversation", "contents")  # A whole request has its turns here.
_ROLE_ALIASES = {
    **dict.fromkeys(("human", "prompter", "instruction"), USER),
    **dict.fromkeys(("gpt", "model", "bot", "response"), ASSISTANT),
    "developer": SYSTEM,
}
_MEDIA_FIELD = re.compile(r"image|audio|video|file|source|inline_?data|url|path", re.IGNORECASE)
_PROBED_CELLS = 200

# Each of these opens a turn, and its one group is the role. They are valid for both Python's and Arrow's engines.
_ROLE = r"(system|developer|user|human|assistant|model|tool)"
_TURN_MARKERS = (
    r"<\|im_start\|>(\w+)",  # ChatML
    r"<\|start_header_id\|>(\w+)<\|end_header_id\|>",  # Llama 3
    rf"<start_of_turn>{_ROLE}",  # Gemma
    rf"<\|{_ROLE}\|>",  # Zephyr and Phi
    r"\[(/?INST)\]",  # Llama 2 and Mistral
    r"### ?(System|Human|User|Instruction|Assistant|Response):",  # Alpaca and Guanaco
    r"(?:^|\n) *(System|Human|User|Assistant|SYSTEM|HUMAN|USER|ASSISTANT):",  # Anthropic
)
_ANY_MARKER = "|".join(_TURN_MARKERS)
_INSTRUCTION_ROLES = {"INST": USER, "/INST": ASSISTANT}
_LLAMA_SYSTEM_PROMPT = re.compile(r"\[INST\]\s*<<SYS>>(.*?)<</SYS>>", re.DOTALL)
_SPECIAL_TOKEN = re.compile(r"<\|\w+\|>|</?s>|<[be]os>|<end_of_turn>")
_SERIALIZED = r"""^\s*(\[\s*)?\{\s*["']"""


class Turns(NamedTuple):
    """The turns of a column's chats, in order. A cell that is no chat has none."""

    texts: pa.LargeStringArray
    roles: pa.LargeStringArray  # They are written as in the data.
    rows: IntArray
    attachments: list[tuple[int, str]]  # Each image or other file in a turn has its row, and its path, URL or data.

    def is_by(self, roles: Collection[str]) -> BoolArray:
        """Mark the turns that have one of these roles, by any of its names."""
        wanted = set(map(_normalize_role, roles))
        variants = [role for role in self.roles.unique().to_pylist() if _normalize_role(role) in wanted]
        return to_mask(pc.is_in(self.roles, from_strings(variants).cast(_TEXT_TYPE)))


class _Turn(NamedTuple):
    role: str
    text: str
    attachments: tuple[str, ...] = ()


def read_turns(cells: ArrowArray) -> Turns:
    """Convert a column's cells to turns. Each cell is judged on its own, so one column may mix formats."""
    cells = combine_chunks(cells)
    if pa.types.is_dictionary(cells.type):
        cells = cells.dictionary_decode()
    if is_string(cells.type):
        cells = cells.cast(_TEXT_TYPE)
        rows = np.flatnonzero(to_mask(pc.match_substring_regex(cells, f"{_SERIALIZED}|{_ANY_MARKER}")))
        chats = map(_parse_text, cells.take(from_numpy(rows)).to_pylist())
        return _collect(zip(rows.tolist(), chats, strict=True))
    if not is_turn_list(cells.type):
        return _collect([])
    return _read_plain_turns(cells) or _collect(enumerate(map(_parse_turns, cells.to_pylist())))


def is_turn_list(arrow_type: pa.DataType) -> bool:
    """Return whether this type is a list of turns. Gemini's turns may omit the role."""
    turn_type = getattr(arrow_type, "value_type", pa.null())
    return pa.types.is_struct(turn_type) and _are_turn_fields(turn_type.names)


def holds_chats(cells: ArrowArray) -> bool:
    """Return whether a column is a list of turns, or has a chat among some of its cells, spread over all of them."""
    if is_turn_list(cells.type):
        return True
    if not is_string(getattr(cells.type, "value_type", cells.type)) or pa.types.is_nested(cells.type):
        return False
    probe = cells.cast(_TEXT_TYPE).take(from_numpy(np.arange(0, len(cells), len(cells) // _PROBED_CELLS + 1)))
    return len(read_turns(probe).rows) > 0


def check_roles(roles: Collection[str], columns: Iterable[ArrowArray]) -> None:
    """Raise an error unless each role that the user names has a turn in one of these columns."""
    if not roles:
        return
    speakers = {role for cells in columns for role in read_turns(cells).roles.unique().to_pylist()} - {""}
    if not speakers:
        raise CoresetError(
            Option("roles"), " needs a column of chats, but none of the columns in use is one. Leave it out."
        )
    if unknown := set(map(_normalize_role, roles)) - set(map(_normalize_role, speakers)):
        examples = ", ".join(sorted(speakers)[:10])
        raise CoresetError(f'No turn has the role "{min(unknown)}". Give ', Option("roles"), f" any of {examples}.")


def _read_plain_turns(chats: pa.Array) -> Turns | None:
    """Read turns whose roles and contents are plain strings without leaving Arrow. Return None for any others."""
    turns = chats.flatten()
    role_fields = [name for name in _ROLE_FIELDS if name in turns.type.names]
    body_fields = [name for name in _BODY_FIELDS if name in turns.type.names]
    if len(role_fields) != 1 or len(body_fields) != 1:
        return None
    fields = [pc.struct_field(turns, name) for name in (*role_fields, *body_fields)]
    if not all(is_string(field.type) for field in fields):
        return None
    roles, texts = (pc.coalesce(field.cast(_TEXT_TYPE), _EMPTY) for field in fields)
    if to_mask(pc.match_substring_regex(texts, _SERIALIZED)).any():
        return None
    return Turns(texts, roles, np.repeat(np.arange(len(chats)), list_lengths(chats)), [])


def _collect(chats: Iterable[tuple[int, list[_Turn]]]) -> Turns:
    turns = [(row, turn) for row, chat in chats for turn in chat]
    return Turns(
        texts=from_strings([turn.text for _, turn in turns]).cast(_TEXT_TYPE),
        roles=from_strings([turn.role for _, turn in turns]).cast(_TEXT_TYPE),
        rows=np.array([row for row, _ in turns], np.int64),
        attachments=[(row, attachment) for row, turn in turns for attachment in turn.attachments],
    )


def _parse_text(text: str) -> list[_Turn]:
    value = _deserialize(text)
    if value is None:
        return _parse_transcript(text)
    if isinstance(value, dict):
        value = _first_value(value, _CHAT_FIELDS)
    if isinstance(value, list) and all(isinstance(turn, dict) and _could_be_turn(turn) for turn in value):
        return _parse_turns(value)
    return []


def _deserialize(text: str) -> object:
    """Read an object or a list of objects from JSON, or from Python's notation, which pandas writes to CSV files."""
    if not re.match(_SERIALIZED, text):
        return None
    with suppress(ValueError, RecursionError):
        return json.loads(text, strict=False)
    with suppress(ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
        return ast.literal_eval(text.strip().replace("}\n {", "}, {"))  # NumPy prints an array without commas.
    return None


def _parse_transcript(text: str) -> list[_Turn]:
    """Cut a rendered chat at the first kind of marker that opens a user's turn. What precedes it is a system prompt."""
    text = _LLAMA_SYSTEM_PROMPT.sub(r"\1[INST]", text, count=1) if "<</SYS>>" in text else text
    for marker in _TURN_MARKERS:
        opening, *pieces = re.split(marker, text)
        roles = [_INSTRUCTION_ROLES.get(role, role) for role in pieces[::2]]
        speakers = set(map(_normalize_role, roles))
        is_mere_field = marker == _TURN_MARKERS[-1] and opening.strip() and ASSISTANT not in speakers
        if USER in speakers and not is_mere_field:  # A log or an e-mail may have a line that starts with "User:".
            texts = [_SPECIAL_TOKEN.sub("", piece).strip() for piece in (opening, *pieces[1::2])]
            return [_Turn(role, text) for role, text in zip([SYSTEM, *roles], texts, strict=True) if text]
    return []


def _parse_turns(turns: list[dict[str, object] | None] | None) -> list[_Turn]:
    return [_parse_turn(turn or {}) for turn in turns or []]


def _parse_turn(turn: dict[str, object]) -> _Turn:
    role = _first_value(turn, _ROLE_FIELDS)
    if role is None:
        role = USER if turn.get("parts") else ""
    parts = list(_content_parts(_first_value(turn, _BODY_FIELDS)))
    text = "\n".join(part for part in parts if isinstance(part, str))
    attachments = (_attachment_of(part) for part in parts if isinstance(part, dict))
    return _Turn(str(role), text, tuple(filter(None, attachments)))


def _content_parts(content: object) -> Iterator[str | dict[str, object]]:
    """Yield the texts of a turn's content, and its other parts, such as images and tool calls, as they are."""
    if isinstance(content, str):
        # In a JSON file in which some contents are strings and others are lists, the lists were read as JSON text.
        parts = _deserialize(content)
        if isinstance(parts, list) and all(isinstance(part, dict) and {"type", "text"} & set(part) for part in parts):
            content = parts
    for part in content if isinstance(content, list) else [content]:
        if isinstance(part, dict):
            text = part.get("text")
            yield text if isinstance(text, str) and text else part
        elif part is not None:
            yield str(part)


def _attachment_of(part: dict[str, object]) -> str:
    """Return what identifies the file in a part: its data if it has any, or else its URL or path."""
    for name, value in part.items():
        if not value or not _MEDIA_FIELD.match(str(name)):
            continue
        if isinstance(value, dict):
            value = _first_value(value, ("bytes", "data", "url", "fileUri", "file_uri", "path", "file_id", "file_data"))
        if value:
            return value.hex() if isinstance(value, bytes) else str(value)
    return ""


def _could_be_turn(fields: dict[str, object]) -> bool:
    return _are_turn_fields(fields) or "role" in fields  # A turn that only calls a tool has no content.


def _are_turn_fields(names: Collection[str]) -> bool:
    has_role = any(name in names for name in _ROLE_FIELDS)
    return "parts" in names or (has_role and any(name in names for name in CONTENT_FIELDS))


def _first_value(fields: dict[str, object], names: Iterable[str]) -> object:
    return next((fields[name] for name in names if fields.get(name) is not None), None)


def is_string(arrow_type: pa.DataType) -> bool:
    return arrow_type in (pa.string(), pa.large_string(), pa.string_view())


def _normalize_role(role: str) -> str:
    role = role.strip().casefold()
    return _ROLE_ALIASES.get(role, role)
