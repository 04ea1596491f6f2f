"""Text as hashed character n-grams, weighted by TF-IDF. It needs no model, and suits any script."""

from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from coreset.runtime.kernel import kernel
from coreset.tables.bridge import raw_values

_BITS = 14
WIDTH = 1 << _BITS
_MOST_KEPT = 512  # a long document keeps only its weightiest n-grams, which bounds time and memory
_GRAMS_A_CHARACTER = 3
_SPACE = 32
_MIX = np.uint32(0x9E3779B1)
# ASCII punctuation parts words, as white space does.
_FOLDED = np.array([byte if byte > 127 or chr(byte).isalnum() else _SPACE for byte in range(256)], np.uint8)


def fit_rarity(texts: pa.LargeStringArray) -> NDArray[np.float32]:
    """Each bucket's inverse document frequency."""
    documents = np.zeros(WIDTH, np.int64)
    _hash(texts, np.zeros(WIDTH, np.float32), documents)
    return np.log((2 + len(texts)) / (1 + documents)).astype(np.float32)


def ngram_rows(texts: pa.LargeStringArray, rarity: NDArray[np.float32]) -> Any:
    """A sparse (texts, WIDTH) matrix. Each row has length 1, or 0 for a text with no letter or digit."""
    from scipy.sparse import csr_array

    return csr_array(_hash(texts, rarity, np.zeros(WIDTH, np.int64)), (len(texts), WIDTH))


def _hash(texts: pa.LargeStringArray, rarity: NDArray[np.float32], documents: NDArray[np.int64]) -> tuple[Any, ...]:
    texts = pc.utf8_lower(texts)
    offsets = raw_values(pa.Array.from_buffers(pa.int64(), len(texts) + 1, [None, texts.buffers()[1]]), np.int64).copy()
    data = _FOLDED[np.frombuffer(texts.buffers()[2] or b"", np.uint8)]
    room = int(np.minimum(_GRAMS_A_CHARACTER * (np.diff(offsets) + 1), _MOST_KEPT).sum())
    values, buckets, bounds = np.empty(room, np.float32), np.empty(room, np.int32), np.zeros(len(offsets), np.int32)
    counts, found = np.zeros(WIDTH, np.float32), np.empty(WIDTH + 1, np.int32)
    _fill_rows(data, offsets, np.array(rarity), documents, counts, found, values, buckets, bounds)
    return values[: bounds[-1]], buckets[: bounds[-1]], bounds


@kernel
def _fill_rows(
    data: Any,
    offsets: Any,
    rarity: Any,
    documents: Any,
    counts: Any,
    found: Any,
    values: Any,
    buckets: Any,
    bounds: Any,
) -> None:
    """`counts` and `found` are scratch. `documents` gains one for each text that has the bucket."""
    filled = 0
    for row in range(len(offsets) - 1):
        distinct = _count(data, offsets[row], offsets[row + 1], counts, found)
        for i in range(distinct):
            documents[found[i]] += 1
            counts[found[i]] = np.sqrt(counts[found[i]]) * rarity[found[i]]
        least, kept = 0.0, distinct
        while kept > _MOST_KEPT:
            least, kept = least * 1.25 + 0.05, 0
            for i in range(distinct):
                kept += counts[found[i]] > least
        squares = 0.0
        for i in range(distinct):
            if counts[found[i]] > least:
                values[filled], buckets[filled] = counts[found[i]], found[i]
                squares += values[filled] * values[filled]
                filled += 1
            counts[found[i]] = 0
        for i in range(bounds[row], filled):
            values[i] /= np.sqrt(squares)
        bounds[row + 1] = filled


@kernel
def _count(data: Any, start: int, stop: int, counts: Any, found: Any) -> int:
    """Count one UTF-8 text's runs of 3, 4 and 5 characters. Lists the buckets in `found`, and returns their number."""
    one = two = three = four = np.uint32(_SPACE)
    distinct, character, last = 0, 0, _SPACE
    for at in range(start, stop + 1):
        character = character << 8 | (data[at] if at < stop else _SPACE)
        if at + 1 < stop and data[at + 1] >> 6 == 2:  # more bytes of this character follow
            continue
        if character != _SPACE or last != _SPACE:
            grams = (
                np.uint32((two ^ character) * _MIX),
                np.uint32((three ^ character) * _MIX),
                np.uint32((four ^ character) * _MIX),
            )
            one, two, three, four = np.uint32(character * _MIX), np.uint32((one ^ character) * _MIX), grams[0], grams[1]
            for gram in grams:
                found[distinct] = bucket = gram >> 32 - _BITS
                distinct += counts[bucket] == 0
                counts[bucket] += 1
        character, last = 0, character
    return distinct
