"""Find and remove boilerplate: text that many rows share, such as a system prompt or a stock answer.

Text is compared in shingles. A shingle is five consecutive words on one line, or the whole of a shorter line.
Boilerplate is kept only as the hashes of its shingles, so that a model file does not contain it.
"""

from typing import NamedTuple
from zlib import crc32

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from coreset.arrays import BoolArray, HashArray, IntArray, splitmix64
from coreset.features.text import CHUNK_BYTES, TextSegments, has_text, list_items, text_chunks
from coreset.io.interop import from_strings, view_values

Boilerplate = HashArray  # The hashes of the shared shingles.

_SHINGLE_WORDS = 5
_MIN_TEXTS = 10  # Fewer texts with a shingle in common may be variants of one text.
_SUFFICIENT_TEXTS = 100  # A shingle in more of the sampled texts than this is boilerplate, even in a minority.
_MAX_SEARCHED_CHARACTERS = 10_000  # Boilerplate is sought only this near to either end of a text.


class _Shingles(NamedTuple):
    hashes: HashArray
    starts: IntArray  # The index of each shingle's first word.
    stops: IntArray  # The index after each shingle's last word.


def find_boilerplate(texts: pa.LargeStringArray, share: float = 0.5) -> Boilerplate:
    """Return the shingles that are in most of the distinct texts, or in more than this share and more than 100 of them.

    Of several alternatives, such as two stock answers, only one can be in most texts. So with the default share, rows
    that differed still differ once the boilerplate is removed.
    """
    # Equal texts are found by their hashes, since Arrow's `unique` would copy them all.
    first_rows: dict[int, int] = {}
    for row in np.flatnonzero(has_text(texts)).tolist():
        first_rows.setdefault(hash(texts[row].as_py()), row)
    rows = np.random.default_rng(0).permutation(list(first_rows.values()))[: round(_SUFFICIENT_TEXTS / share)]
    sample = from_strings([_keep_ends(texts[row].as_py()) for row in rows]).cast(texts.type)
    occurrences = np.concatenate([_distinct_shingles_per_text(chunk) for chunk in text_chunks(sample)])
    return _frequent_hashes(occurrences, max(_MIN_TEXTS, min(_SUFFICIENT_TEXTS, len(sample) // 2) + 1))


def remove_boilerplate(texts: pa.LargeStringArray, boilerplate: Boilerplate | None) -> pa.LargeStringArray:
    """Remove every word that is part of a boilerplate shingle, and the lines that this leaves empty."""
    if boilerplate is None or not len(boilerplate):
        return texts
    return pa.concat_arrays([_remove_from_chunk(chunk, boilerplate) for chunk in text_chunks(texts)])


def _frequent_hashes(occurrences: HashArray, min_count: int) -> HashArray:
    """Return the hashes that occur so often. This sorts in place, to spare the copies that counting takes."""
    occurrences.sort()
    run_ends = occurrences[min_count - 1 :]
    return np.unique(run_ends[run_ends == occurrences[: len(run_ends)]])


def _keep_ends(text: str) -> str:
    length = _MAX_SEARCHED_CHARACTERS
    return text if len(text) <= 2 * length else f"{text[:length]}\n{text[-length:]}"


def _distinct_shingles_per_text(texts: pa.LargeStringArray) -> HashArray:
    """Return the hashes of all shingles. Each appears once for each text that has it."""
    lines = _split_lines(texts)
    words = _split_words(lines.texts)
    shingles = _find_shingles(words)
    text_indices = lines.rows[words.rows[shingles.starts]].astype(np.uint64)
    _, first_occurrences = np.unique(shingles.hashes + text_indices, return_index=True)
    return shingles.hashes[first_occurrences]


def _remove_from_chunk(texts: pa.LargeStringArray, boilerplate: Boilerplate) -> pa.LargeStringArray:
    if len(texts) == 1 and texts.nbytes > CHUNK_BYTES:  # Boilerplate is a negligible part of so long a text.
        return texts
    lines = _split_lines(texts)
    encoded = lines.texts.dictionary_encode()  # A prompt is then processed once, however many rows have it.
    words = _split_words(encoded.dictionary)
    kept_words = words.filter(~_is_boilerplate(words, boilerplate))
    distinct_lines = kept_words.join_by_row(len(encoded.dictionary), " ")
    lines = TextSegments(distinct_lines.take(encoded.indices), lines.rows)
    return lines.filter(has_text(lines.texts)).join_by_row(len(texts))


def _is_boilerplate(words: TextSegments, boilerplate: Boilerplate) -> BoolArray:
    """Return a mask of the words that lie within at least one boilerplate shingle."""
    shingles = _find_shingles(words)
    is_shared = np.isin(shingles.hashes, boilerplate)
    opened = np.bincount(shingles.starts[is_shared], minlength=len(words.rows) + 1)
    closed = np.bincount(shingles.stops[is_shared], minlength=len(words.rows) + 1)
    return np.cumsum(opened - closed)[:-1] > 0


def _find_shingles(words: TextSegments) -> _Shingles:
    """Return the shingles of the words, whose `rows` are their lines."""
    positions = np.arange(len(words.rows))
    line_stops = np.cumsum(np.bincount(words.rows))[words.rows]
    starts = positions[words.is_first | (positions + _SHINGLE_WORDS <= line_stops)]
    stops = np.minimum(starts + _SHINGLE_WORDS, line_stops[starts])
    word_hashes = _hash_words(words.texts)
    hashes = np.zeros(len(starts), np.uint64)
    for offset in range(_SHINGLE_WORDS):  # A short shingle repeats its last word.
        hashes = splitmix64(hashes + word_hashes[np.minimum(starts + offset, stops - 1)])
    return _Shingles(hashes, starts, stops)


def _hash_words(words: pa.LargeStringArray) -> HashArray:
    encoded = pc.utf8_lower(words).dictionary_encode()
    distinct_words = encoded.dictionary.cast(pa.large_binary()).to_pylist()
    hashes = np.array([crc32(word) for word in distinct_words], np.uint64)
    return hashes[view_values(encoded.indices, np.int32)]


def _split_lines(texts: pa.LargeStringArray) -> TextSegments:
    return list_items(pc.split_pattern(texts, "\n"))


def _split_words(lines: pa.LargeStringArray) -> TextSegments:
    words = list_items(pc.utf8_split_whitespace(lines))
    return words.filter(has_text(words.texts))
