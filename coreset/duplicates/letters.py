"""Normalise texts, and reduce them to their letters and digits, so that case, spacing and punctuation do not count."""

from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from coreset.arrays import HashArray, IntArray
from coreset.io.interop import to_floats, to_mask
from coreset.runtime.compute import kernel, kernel_step

ByteArray = NDArray[np.uint8]

SYMBOL_MARK = 1  # In a normalised text, this byte precedes each symbol beyond ASCII.
IS_LETTER_BYTE = np.array([byte > 127 or chr(byte).isalnum() for byte in range(256)])

# What lies before a letter. Each level implies the lower ones.
WORD_BREAK = 1
CLAUSE_BREAK = 2
FIELD_BREAK = 3  # A line break, a colon, a quotation mark or markup.

# Writers may omit these: Hebrew's and Arabic's vowel marks, Arabic's stretching stroke, and invisible characters.
_OPTIONAL_MARKS = r"[\x{591}-\x{5bd}\x{5bf}-\x{5c7}\x{610}-\x{61a}\x{640}\x{64b}-\x{65f}\x{670}\x{6d6}-\x{6ed}\p{Cf}]"
_ACCENTS = r"[\x{300}-\x{36f}]"
_REPLACEMENTS = (
    (_OPTIONAL_MARKS, ""),
    ("[‐‑–−]", "-"),
    ("[‘’]", "'"),
    ("[“”„«»「」]", '"'),
    (r"[^\x00-\x7f\pL\pN\pM\pS]", ","),
    (r"[^\x00-\x7f\PS]", chr(SYMBOL_MARK) + r"\0"),
)
_NUMBERING = r"(?i)^\s*(?:(?:q|question|problem|exercise|task|example|item|no\.?)\s*)?[#(\[]?\d+[.:)\]]\s+"
# These are the negations of English, and the commonest of some other languages. The longer ones also count within
# words, so that a lost space changes nothing. A word such as "another" then counts too, but equally in both texts.
_NEGATION = (
    r"(?i)not|n['’]t|never|without|nicht|kein|niet|não|[不没沒]|\b(?:no|non|none|pas)\b|(?:^|\s)не\s"
    r"|(?:do|does|did|is|are|was|were|has|have|had|ca|wo|could|would|should)nt\b"
)
_BREAKS = dict.fromkeys('\n\t:"`<>[]{}|#*', FIELD_BREAK) | dict.fromkeys(" '-", WORD_BREAK)
_BREAK_OF_BYTE = np.array([_BREAKS.get(chr(byte), CLAUSE_BREAK) for byte in range(128)], np.uint8)
_IS_OPERATOR_BYTE = np.array([chr(byte) in "+-*/^<=>" for byte in range(128)])
_FIRST_BYTE_OF_SPACELESS_SCRIPT = 0xE0
_GOLDEN_RATIO = np.uint64(0x9E3779B97F4A7C15)


class Letters(NamedTuple):
    """The letters and digits of several texts, end to end, with one nonzero byte for each."""

    codes: ByteArray  # ASCII keeps its codes, in lower case. Other characters are hashed to the codes above.
    breaks: ByteArray  # This is the level of the break before each letter, and once more for the end.
    offsets: IntArray  # Each text starts here, and the last one ends at the last offset.


def normalize_texts(texts: pa.LargeStringArray, keep_accents: bool = True) -> pa.LargeStringArray:
    """Apply Unicode's compatibility normalisation, drop optional marks, and put punctuation into ASCII."""
    is_beyond_ascii = pc.invert(pc.string_is_ascii(texts))
    if not to_mask(is_beyond_ascii).any():
        return texts
    changed = texts.filter(is_beyond_ascii)
    if not keep_accents:
        changed = pc.replace_substring_regex(pc.utf8_normalize(changed, "NFKD"), _ACCENTS, "")
    changed = pc.utf8_normalize(changed, "NFKC")
    for pattern, replacement in _REPLACEMENTS:
        changed = pc.replace_substring_regex(changed, pattern, replacement)
    return pc.replace_with_mask(texts, is_beyond_ascii, changed)


def remove_numbering(texts: pa.LargeStringArray) -> pa.LargeStringArray:
    """Remove an opening such as "Question 7:" or "12.", which says where a text stood and not what it is."""
    is_numbered = pc.match_substring_regex(texts, _NUMBERING)
    if not to_mask(is_numbered).any():
        return texts
    return pc.replace_with_mask(
        texts, is_numbered, pc.replace_substring_regex(texts.filter(is_numbered), _NUMBERING, "")
    )


def count_negations(texts: pa.LargeStringArray) -> NDArray[np.uint32]:
    """Count the words such as "not", which reverse a text's meaning while hardly changing its letters."""
    return to_floats(pc.count_substring_regex(texts, _NEGATION)).astype(np.uint32)


def utf8_buffers(texts: pa.LargeStringArray) -> tuple[ByteArray, IntArray]:
    """Return the texts' bytes and offsets as arrays that a kernel can take."""
    _, offset_buffer, text_buffer = texts.buffers()
    offsets = np.frombuffer(offset_buffer, np.int64, texts.offset + len(texts) + 1)[texts.offset :]
    utf8 = np.frombuffer(text_buffer or b"", np.uint8)[offsets[0] : offsets[-1]]
    return utf8.copy(), offsets - offsets[0]


def extract_letters(texts: pa.LargeStringArray) -> Letters:
    """Return the texts' letters without case or accents. An operator between two numbers counts as a letter."""
    texts = normalize_texts(texts, keep_accents=False)
    # The kernel folds ASCII's case itself, because a capital may be the only sign that a sentence starts.
    is_beyond_ascii = pc.invert(pc.string_is_ascii(texts))
    if to_mask(is_beyond_ascii).any():
        marked = pc.replace_substring_regex(texts.filter(is_beyond_ascii), r" (\p{Lu})", r",\1")
        texts = pc.replace_with_mask(texts, is_beyond_ascii, pc.utf8_lower(marked))
    utf8, offsets = utf8_buffers(texts)
    letters = Letters(np.empty(len(utf8), np.uint8), np.empty(len(utf8) + 1, np.uint8), np.zeros_like(offsets))
    count = _fill_letters(utf8, offsets, letters)
    return Letters(letters.codes[:count], letters.breaks[: count + 1], letters.offsets)


@kernel
def _fill_letters(utf8: ByteArray, offsets: IntArray, letters: Letters) -> int:
    count = 0
    for row in range(len(offsets) - 1):
        level, operator, character = FIELD_BREAK, 0, 0
        follows_number = False
        for position in range(offsets[row], offsets[row + 1]):
            code = int(utf8[position])
            if not IS_LETTER_BYTE[code]:
                level = max(level, int(_BREAK_OF_BYTE[code]))
                operator = code if _IS_OPERATOR_BYTE[code] else operator
                follows_number = follows_number and (code == operator or code == ord(" "))
                continue
            if code > 127:
                level = max(level, WORD_BREAK) if code >= _FIRST_BYTE_OF_SPACELESS_SCRIPT else level
                character = character * 67 + code
                if position + 1 < offsets[row + 1] and utf8[position + 1] >> 6 == 2:  # More of its bytes follow.
                    continue
                code = 128 + character % 127
            elif ord("A") <= code <= ord("Z"):
                # A capital that stands alone or in an acronym, as in "I" or "PIN", starts no sentence.
                is_word = position + 1 < offsets[row + 1] and ord("a") <= utf8[position + 1] <= ord("z")
                level = CLAUSE_BREAK if level == WORD_BREAK and is_word else level
                code += ord("a") - ord("A")
            elif operator and follows_number and is_digit(code):
                letters.codes[count], letters.breaks[count] = operator, 0
                count += 1
                level = 0
            letters.codes[count], letters.breaks[count] = code, level
            count += 1
            level, operator, character = 0, 0, 0
            follows_number = is_digit(code)
        letters.offsets[row + 1] = count
    letters.breaks[count] = FIELD_BREAK
    return count


@kernel_step
def is_digit(code: int) -> bool:
    return ord("0") <= code <= ord("9")


@kernel_step
def mix_bits(value: np.uint64) -> np.uint64:
    """Hash an integer, so that every bit of the result depends on all of its bits."""
    value = (value ^ value >> np.uint64(32)) * _GOLDEN_RATIO
    value = (value ^ value >> np.uint64(29)) * _GOLDEN_RATIO
    return value ^ value >> np.uint64(32)


@kernel_step
def extend_hash(letters_hash: np.uint64, code: int) -> np.uint64:
    """Return the polynomial hash of a run of letters with one more letter."""
    return (letters_hash + np.uint64(code)) * _GOLDEN_RATIO


@kernel_step
def hash_letters(codes: ByteArray, start: int, stop: int) -> np.uint64:
    letters_hash = np.uint64(0)
    for position in range(start, stop):
        letters_hash = extend_hash(letters_hash, codes[position])
    return letters_hash


def build_hash_table(keys: HashArray) -> HashArray:
    """Return a hash table of nonzero keys, with linear probing. An empty slot holds 0."""
    table = np.zeros(1 << (2 * len(keys) + 1).bit_length(), np.uint64)
    _insert_keys(keys, table)
    return table


@kernel
def _insert_keys(keys: HashArray, table: HashArray) -> None:
    for key in keys:
        table[find_slot(table, key)] = key


@kernel_step
def find_slot(table: HashArray, key: np.uint64) -> int:
    """Return the slot that holds a key, or else the empty slot where it belongs."""
    slot = int(np.int64(mix_bits(key) & np.uint64(len(table) - 1)))
    while table[slot] and table[slot] != key:
        slot = (slot + 1) & (len(table) - 1)
    return slot


def find_slots(table: HashArray, keys: HashArray) -> IntArray:
    slots = np.empty(len(keys), np.int64)
    _fill_slots(table, keys, slots)
    return slots


@kernel
def _fill_slots(table: HashArray, keys: HashArray, slots: IntArray) -> None:
    for index, key in enumerate(keys):
        slots[index] = find_slot(table, key)
