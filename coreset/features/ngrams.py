"""Text as hashed character n-grams, weighted by TF-IDF. It needs no model, and suits any script."""

from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from coreset.runtime.compute import kernel

_BITS = 14
WIDTH = 1 << _BITS
_MOST_KEPT = 512  # a long document keeps only its weightiest n-grams, which bounds time and memory
_GRAMS_A_CHARACTER = 3
_SPACE = 32
_MIX = np.uint32(0x9E3779B1)
# ASCII punctuation parts words, as white space does.
_FOLDED = bytes(byte if byte > 127 or chr(byte).isalnum() else _SPACE for byte in range(256))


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
    _, offset_bytes, text_bytes = pc.utf8_lower(texts).buffers()
    offsets = np.frombuffer(offset_bytes, np.int64, len(texts) + 1).copy()
    data = np.frombuffer(text_bytes.to_pybytes().translate(_FOLDED), np.uint8)
    room = int(np.minimum(_GRAMS_A_CHARACTER * (np.diff(offsets) + 1), _MOST_KEPT).sum())
    values, buckets, bounds = np.empty(room, np.float32), np.empty(room, np.int32), np.zeros(len(offsets), np.int32)
    scratch = np.zeros(WIDTH, np.float32), np.empty(WIDTH + 1, np.int32), np.empty(WIDTH, np.float32)
    _fill_rows(data, offsets, np.array(rarity), documents, scratch, (values, buckets, bounds))
    return values[: bounds[-1]], buckets[: bounds[-1]], bounds


@kernel
def _fill_rows(data: Any, offsets: Any, rarity: Any, documents: Any, scratch: Any, out: Any) -> None:
    """`out` is a CSR matrix's three arrays. `documents` gains one for each text that has the bucket."""
    (counts, found, weights), (values, buckets, bounds), filled = scratch, out, 0
    for row in range(len(offsets) - 1):
        distinct = _count(data, offsets[row], offsets[row + 1], counts, found)
        for i in range(distinct):
            weights[i] = np.sqrt(counts[found[i]]) * rarity[found[i]]
            documents[found[i]] += 1
            counts[found[i]] = 0
        least, higher, above = np.float32(0), np.float32(0), distinct
        while above > _MOST_KEPT:  # those between the last two thresholds fill what room is left
            least, higher, above = higher, np.float32(higher * 1.05 + 0.02), 0
            for i in range(distinct):
                above += weights[i] > higher
        spare, squares = _MOST_KEPT - above, 0.0
        for i in range(distinct):
            if weights[i] > higher or (weights[i] > least and spare > 0):
                values[filled], buckets[filled] = weights[i], found[i]
                spare -= weights[i] <= higher
                squares += weights[i] * weights[i]
                filled += 1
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
