"""Text that many rows share, such as a system prompt or a stock answer. It is known only by hashes of its passages.

A passage is five words in a row on one line, or the whole of a shorter line.
"""

from collections.abc import Iterator
from typing import NamedTuple
from zlib import crc32

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from coreset.arrays import splitmix64
from coreset.features.text import Parts, has_text, items_of
from coreset.io.interop import from_numpy, view_values

Boilerplate = NDArray[np.uint64]  # the shared passages' hashes

_LEAST_TEXTS = 10  # fewer with a passage in common may be spellings of one text
_ENOUGH_TEXTS = 100
_PASSAGE_WORDS = 5
_BYTES_AT_ONCE = 1 << 20


class _Passages(NamedTuple):
    hashes: NDArray[np.uint64]
    starts: NDArray[np.int64]  # each one's first word,
    stops: NDArray[np.int64]  # and the word after its last


def find_boilerplate(texts: pa.LargeStringArray, share: float = 0.5) -> Boilerplate:
    """The passages that most of the different texts have, or more than this share and more than 100 of them.

    Of several alternatives, such as two stock answers, only one can be in most, so rows that differed still do.
    """
    texts = texts.filter(from_numpy(has_text(texts))).unique()
    some = np.random.default_rng(0).permutation(len(texts))[: round(_ENOUGH_TEXTS / share)]
    texts = texts.take(from_numpy(some))
    found = [_passages_once_a_text(run) for run in _in_runs(texts)]
    hashes, counts = np.unique(np.concatenate(found), return_counts=True)
    return hashes[(counts > min(_ENOUGH_TEXTS, len(texts) / 2)) & (counts >= _LEAST_TEXTS)]


def without_boilerplate(texts: pa.LargeStringArray, boilerplate: Boilerplate | None) -> pa.LargeStringArray:
    if boilerplate is None or not len(boilerplate):
        return texts
    return pa.concat_arrays([_cut(run, boilerplate) for run in _in_runs(texts)])


def _passages_once_a_text(texts: pa.LargeStringArray) -> NDArray[np.uint64]:
    lines = _lines_of(texts)
    words = _words_of(lines.texts)
    passages = _passages_of(words)
    rows = lines.rows[words.rows[passages.starts]].astype(np.uint64)
    return passages.hashes[np.unique(passages.hashes + rows, return_index=True)[1]]


def _cut(texts: pa.LargeStringArray, boilerplate: Boilerplate) -> pa.LargeStringArray:
    lines = _lines_of(texts)
    coded = lines.texts.dictionary_encode()  # so that a prompt is read once, however many rows have it
    words = _words_of(coded.dictionary)
    kept = words.filter(~_is_shared(words, boilerplate)).join_by_row(len(coded.dictionary), " ")
    lines = Parts(kept.take(coded.indices), lines.rows)
    return lines.filter(has_text(lines.texts)).join_by_row(len(texts))


def _is_shared(words: Parts, boilerplate: Boilerplate) -> NDArray[np.bool_]:
    passages = _passages_of(words)
    is_known = np.isin(passages.hashes, boilerplate)
    opened = np.bincount(passages.starts[is_known], minlength=len(words.rows) + 1)
    closed = np.bincount(passages.stops[is_known], minlength=len(words.rows) + 1)
    return np.cumsum(opened - closed)[:-1] > 0


def _passages_of(words: Parts) -> _Passages:
    """`words.rows` are the words' lines."""
    places = np.arange(len(words.rows))
    line_ends = np.cumsum(np.bincount(words.rows))[words.rows]
    opens_line = np.diff(words.rows, prepend=-1) > 0
    starts = places[opens_line | (places + _PASSAGE_WORDS <= line_ends)]
    stops = np.minimum(starts + _PASSAGE_WORDS, line_ends[starts])
    word_hashes, hashes = _hash_words(words.texts), np.zeros(len(starts), np.uint64)
    for step in range(_PASSAGE_WORDS):
        hashes = splitmix64(hashes + word_hashes[np.minimum(starts + step, stops - 1)])
    return _Passages(hashes, starts, stops)


def _hash_words(words: pa.LargeStringArray) -> NDArray[np.uint64]:
    coded = pc.utf8_lower(words).dictionary_encode()
    hashes = np.array([crc32(word) for word in coded.dictionary.cast(pa.large_binary()).to_pylist()], np.uint64)
    return hashes[view_values(coded.indices, np.int32)]


def _lines_of(texts: pa.LargeStringArray) -> Parts:
    return items_of(pc.split_pattern(texts, "\n"))


def _words_of(lines: pa.LargeStringArray) -> Parts:
    words = items_of(pc.utf8_split_whitespace(lines))
    return words.filter(has_text(words.texts))


def _in_runs(texts: pa.LargeStringArray) -> Iterator[pa.LargeStringArray]:
    """At least one. The arrays for a text's words take many times the room of the text."""
    step = max(1, len(texts) * _BYTES_AT_ONCE // max(1, texts.nbytes))
    return (texts.slice(start, step) for start in range(0, max(1, len(texts)), step))
