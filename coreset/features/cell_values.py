"""What a cell stands for, however it is spelt: the names of classes, categories and groups."""

import re
from collections import Counter
from collections.abc import Iterable
from hashlib import blake2b
from unicodedata import normalize

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from coreset.arrays import splitmix64
from coreset.io.interop import ArrowArray, combine_chunks, to_floats, view_values
from coreset.io.value_formats import MISSING_MARKERS, ValueFormat, identity_format, parse_numbers

MISSING = ""
# A country, a blood group or a grade may be spelt so. They are levels of their own, apart from empty cells.
_MAY_BE_REAL = {"na", "none", "nil", "nan", "nat", "missing", "-", "--", "---", "."}
_MARKS = {mark for mark in MISSING_MARKERS if mark not in _MAY_BE_REAL and "*" not in mark}


def distinct_words(
    cells: ArrowArray, spelling: ValueFormat, literally: bool = False
) -> tuple[NDArray[np.int32], list[str]]:
    """The distinct cells as trimmed words, in the order first seen, and which of them each cell is.

    Marks such as "null" are missing values, unless they are read `literally`.
    """
    cells = combine_chunks(cells)
    if pa.types.is_dictionary(cells.type):
        cells = cells.dictionary_decode()
    if pa.types.is_null(cells.type) or pa.types.is_float16(cells.type):
        cells = cells.cast(pa.float64())
    coded = (cells.storage if isinstance(cells, pa.ExtensionArray) else cells).dictionary_encode("encode")
    return view_values(coded.indices, np.int32), _words(coded.dictionary, spelling, literally)


def distinct_keys(cells: ArrowArray, spelling: ValueFormat, cased: bool) -> tuple[NDArray[np.int32], list[str]]:
    """Like `distinct_words`, with one entry, spelt as first seen, for all the words that name one thing."""
    which, words = distinct_words(cells, spelling)
    first: dict[str, tuple[int, str]] = {}
    merged = [first.setdefault(fold_case(word, cased), (len(first), word))[0] for word in words]
    return which if len(first) == len(words) else np.array(merged, np.int32)[which], [w for _, w in first.values()]


def fold_case(word: str, cased: bool) -> str:
    return word if cased else word.casefold()


def case_matters(counts: Counter[str]) -> bool:
    """Whether letter case tells classes apart (a and A, Aa and AA): short codes, each common in several spellings."""
    spellings: dict[str, list[int]] = {}
    for word, count in counts.items():
        if len(word) <= 2:
            spellings.setdefault(word.casefold(), []).append(count)
    rivals = [sorted(found) for found in spellings.values() if len(found) > 1]
    return sum(sum(found[:-1]) for found in rivals) > sum(found[-1] for found in rivals) / 3


def hash_cells(
    cells: ArrowArray, spelling: ValueFormat, cased: bool, roughly: bool = False, literally: bool = False
) -> NDArray[np.uint64]:
    """Equal values hash alike in any file, and missing ones to 0.

    `roughly` passes over what a spreadsheet or pandas loses: digits beyond single precision, leading zeros, and NA.
    """
    if pa.types.is_nested(cells.type):
        return _digests(map(_content, combine_chunks(cells)))
    spelling = identity_format(spelling)
    if spelling.value_type != "text":
        values = parse_numbers(cells, spelling) + 0.0
        if not (np.abs(values) >= 2**53).any():
            if roughly:
                values = np.where(values == np.floor(values), values, values.astype(np.float32))
            return np.where(np.isnan(values), np.uint64(0), splitmix64(values.view(np.uint64) + np.uint64(1)))
    which, words = distinct_words(cells, spelling, literally)
    words = list(map(_as_resaved, words)) if roughly else words
    return _digests(fold_case(word, cased).encode() for word in words)[which]


def _as_resaved(word: str) -> str:
    digits = re.fullmatch(r"\+?0*(\d+)(?:\.0)?", word)
    return digits[1] if digits else MISSING if word.casefold() in MISSING_MARKERS else word


def _content(cell: pa.Scalar) -> bytes:
    """A nested cell's bytes."""
    items = getattr(cell, "values", None)
    if isinstance(items, pa.FloatingPointArray):
        return to_floats(items).astype(np.float32).tobytes()
    return repr(cell.as_py()).encode() if cell.is_valid else b""


def _digests(contents: Iterable[bytes]) -> NDArray[np.uint64]:
    return np.frombuffer(
        b"".join(blake2b(own, digest_size=8).digest() if own else bytes(8) for own in contents), np.uint64
    )


def _words(distinct: pa.Array, spelling: ValueFormat, literally: bool) -> list[str]:
    words = [_trimmed(cell) for cell in distinct.to_pylist()]
    if not literally:
        words = [MISSING if word.casefold() in _MARKS else word for word in words]
    if spelling.value_type in ("text", "date") or pa.types.is_integer(distinct.type):
        return words
    values = parse_numbers(distinct, spelling).tolist()
    return [_spelt(value, word, spelling) for value, word in zip(values, words, strict=True)]


def _trimmed(cell: object) -> str:
    word = MISSING if cell is None else " ".join(str(cell).split())
    return word if word.isascii() else normalize("NFKC", word)


def _spelt(value: float, word: str, spelling: ValueFormat) -> str:
    if value != value:
        return MISSING if word.casefold() in MISSING_MARKERS else word
    if spelling.value_type == "boolean":
        return "true" if value else "false"
    return word if abs(value) >= 2**53 else repr(value + 0.0).removesuffix(".0")
