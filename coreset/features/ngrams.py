"""Vectorise text as hashed character n-grams with TF-IDF weights. This needs no model and suits any script.

The n-grams have 3, 4 and 5 characters. Letter case is ignored, and ASCII punctuation counts as white space.
"""

from typing import TYPE_CHECKING

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from coreset.arrays import Float32Array, IntArray
from coreset.features.text import text_chunks
from coreset.io.interop import view_values
from coreset.runtime.compute import kernel

if TYPE_CHECKING:
    from scipy.sparse import csr_array

_Int32Array = NDArray[np.int32]
_CsrArrays = tuple[Float32Array, _Int32Array, _Int32Array]  # SciPy's data, indices and indptr.

_BUCKET_BITS = 14
BUCKET_COUNT = 1 << _BUCKET_BITS
_MAX_BUCKETS_PER_TEXT = 512  # A long document keeps only its heaviest n-grams, which bounds time and memory.
_NGRAMS_PER_CHARACTER = 3
_HASH_MULTIPLIER = np.uint32(0x9E3779B1)  # This is the multiplier of Fibonacci hashing.
_SPACE = ord(" ")
_PUNCTUATION_TO_SPACE = bytes(byte if byte > 127 or chr(byte).isalnum() else _SPACE for byte in range(256))


def fit_idf(texts: pa.LargeStringArray) -> Float32Array:
    """Return the smoothed inverse document frequency of each hash bucket."""
    # With weights of zero the matrix stays empty, and only the document counts are computed.
    _, document_counts = _vectorize(texts, np.zeros(BUCKET_COUNT, np.float32))
    return np.log((2 + len(texts)) / (1 + document_counts)).astype(np.float32)


def tfidf_matrix(texts: pa.LargeStringArray, idf: Float32Array) -> "csr_array":
    """Return a sparse matrix of shape (texts, BUCKET_COUNT), in which the term frequency is the root of the count.

    Each row has the norm 1, or 0 if its text has no letter or digit.
    """
    from scipy.sparse import csr_array

    arrays, _ = _vectorize(texts, idf)
    return csr_array(arrays, (len(texts), BUCKET_COUNT))


def _vectorize(texts: pa.LargeStringArray, idf: Float32Array) -> tuple[_CsrArrays, IntArray]:
    """Return the arrays of the TF-IDF matrix, and for each bucket the number of texts that have an n-gram in it."""
    max_ngrams = _NGRAMS_PER_CHARACTER * (view_values(pc.binary_length(texts), np.int64) + 1)
    capacity = int(np.minimum(max_ngrams, _MAX_BUCKETS_PER_TEXT).sum())
    data = np.empty(capacity, np.float32)
    indices = np.empty(capacity, np.int32)
    indptr = np.zeros(len(texts) + 1, np.int32)
    document_counts = np.zeros(BUCKET_COUNT, np.int64)
    counts = np.zeros(BUCKET_COUNT, np.float32)
    buckets = np.empty(BUCKET_COUNT + 1, np.int32)
    weights = np.empty(BUCKET_COUNT, np.float32)
    start = 0
    for chunk in map(pc.utf8_lower, text_chunks(texts)):
        _, offset_buffer, text_buffer = chunk.buffers()
        offsets = np.frombuffer(offset_buffer, np.int64, len(chunk) + 1)
        utf8 = np.frombuffer(text_buffer[: offsets[-1]].to_pybytes().translate(_PUNCTUATION_TO_SPACE), np.uint8)
        matrix = data, indices, indptr[start:]
        _fill_matrix(utf8, offsets, np.array(idf), document_counts, (counts, buckets, weights), matrix)
        start += len(chunk)
    entry_count = indptr[-1]
    return (data[:entry_count], indices[:entry_count], indptr), document_counts


@kernel
def _fill_matrix(
    utf8: NDArray[np.uint8],
    offsets: IntArray,
    idf: Float32Array,
    document_counts: IntArray,
    scratch: tuple[Float32Array, _Int32Array, Float32Array],
    matrix: _CsrArrays,
) -> None:
    """Append a row to the matrix for each text, and add 1 to `document_counts` for each bucket that a text uses."""
    counts, buckets, weights = scratch
    data, indices, indptr = matrix
    entry_count = indptr[0]
    for row in range(len(offsets) - 1):
        bucket_count = _count_ngrams(utf8, offsets[row], offsets[row + 1], counts, buckets)
        for i in range(bucket_count):
            weights[i] = np.sqrt(counts[buckets[i]]) * idf[buckets[i]]
            document_counts[buckets[i]] += 1
            counts[buckets[i]] = 0

        # Raise a threshold until few enough weights exceed it. Those that exceed only the previous one fill the rest.
        previous_threshold = threshold = np.float32(0)
        heavy_count = bucket_count
        while heavy_count > _MAX_BUCKETS_PER_TEXT:
            previous_threshold = threshold
            threshold = np.float32(threshold * 1.05 + 0.02)
            heavy_count = 0
            for i in range(bucket_count):
                heavy_count += weights[i] > threshold

        free_entries = _MAX_BUCKETS_PER_TEXT - heavy_count
        squared_norm = 0.0
        for i in range(bucket_count):
            if weights[i] > threshold or (weights[i] > previous_threshold and free_entries > 0):
                data[entry_count] = weights[i]
                indices[entry_count] = buckets[i]
                free_entries -= weights[i] <= threshold
                squared_norm += weights[i] * weights[i]
                entry_count += 1
        for i in range(indptr[row], entry_count):
            data[i] /= np.sqrt(squared_norm)
        indptr[row + 1] = entry_count


@kernel
def _count_ngrams(utf8: NDArray[np.uint8], start: int, stop: int, counts: Float32Array, buckets: _Int32Array) -> int:
    """Add one text's n-grams to `counts`, list the buckets that they use in `buckets`, and return how many there are.

    The text is padded with a space at each end, and repeated spaces count as one.
    """
    hash1 = hash2 = hash3 = hash4 = np.uint32(_SPACE)  # Rolling hashes of the last one to four characters.
    bucket_count = 0
    character = 0
    previous = _SPACE
    for position in range(start, stop + 1):
        character = character << 8 | (utf8[position] if position < stop else _SPACE)
        if position + 1 < stop and utf8[position + 1] >> 6 == 2:  # More bytes of this character follow.
            continue
        if character != _SPACE or previous != _SPACE:
            hash5 = np.uint32((hash4 ^ character) * _HASH_MULTIPLIER)
            hash4 = np.uint32((hash3 ^ character) * _HASH_MULTIPLIER)
            hash3 = np.uint32((hash2 ^ character) * _HASH_MULTIPLIER)
            hash2 = np.uint32((hash1 ^ character) * _HASH_MULTIPLIER)
            hash1 = np.uint32(character * _HASH_MULTIPLIER)
            for ngram_hash in (hash3, hash4, hash5):
                bucket = ngram_hash >> (32 - _BUCKET_BITS)
                buckets[bucket_count] = bucket  # To avoid a branch, it is always written, and kept only if it is new.
                bucket_count += counts[bucket] == 0
                counts[bucket] += 1
        previous = character
        character = 0
    return bucket_count
