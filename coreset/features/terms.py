"""The terms of texts: their words, pairs of those, and how they open and end."""

import re
from collections import Counter
from collections.abc import Iterable
from functools import lru_cache
from itertools import chain, combinations
from zlib import crc32

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from coreset.features.date_parts import is_calendar_word
from coreset.features.text import SPACELESS

_WORD = re.compile(rf"[{SPACELESS}]|[^\W\d_{SPACELESS}]+")
_READ = 300  # characters at each end of a text
_END_WORDS = (2, 3)
# A new topic often brings known words together. So few are paired that no text can be pieced together from the buckets.
_PAIRED_LETTERS, _PAIRED_WORDS = 4, 10
_BUCKETS_A_TERM, _LEAST_BUCKETS = 2, 4_093
_NOVEL_SHARES = (0.3, 0.5)  # no higher, as two in five unknown words fall into a filled bucket
_LEAST_WORDS = 4  # a shorter text counts as this long, so that one odd word is no language


def terms_of(texts: pa.LargeStringArray) -> list[set[str]]:
    """Numbers and the names of months and days are left out, as every period has its own."""
    return [_terms_in(text) for text in texts.to_pylist()]


def _terms_in(text: str) -> set[str]:
    if len(text) > 2 * _READ:
        text = f"{text[:_READ]} {text[-_READ:]}"
    words = [word for word in _WORD.findall(text.casefold()) if _is_timeless(word)]
    openings = (" ".join(words[:count]) + " ..." for count in _END_WORDS if count < len(words))
    endings = ("... " + " ".join(words[-count:]) for count in _END_WORDS if count < len(words))
    telling = [word for word in dict.fromkeys(words) if len(word) >= _PAIRED_LETTERS][:_PAIRED_WORDS]
    return {*words, *openings, *endings, *map("+".join, combinations(sorted(telling), 2))}


@lru_cache(16_384)
def _is_timeless(word: str) -> bool:
    return not is_calendar_word(word)


def count_terms(texts: list[set[str]]) -> NDArray[np.int32]:
    """How many texts have a term in each hashed bucket. Too many are filled to prove that a given term was there."""
    counts = Counter(chain.from_iterable(texts))
    size = max(_LEAST_BUCKETS, _BUCKETS_A_TERM * len(counts) + 1)
    return np.bincount(buckets_of_terms(counts, size), list(counts.values()), size).astype(np.int32)


def count_novelty(texts: list[set[str]], buckets: NDArray[np.int32], own: bool) -> NDArray[np.int64]:
    """How many texts have each share of words that no other text in the buckets has. `own` texts are in there."""
    words = [[term for term in terms if term.isalnum()] for terms in texts]
    lengths = np.array(list(map(len, words)), np.int64)
    is_novel = buckets[buckets_of_terms(chain.from_iterable(words), len(buckets))] <= own
    novel = np.bincount(np.repeat(np.arange(len(texts)), lengths), is_novel, len(texts))
    return np.bincount(
        np.searchsorted(_NOVEL_SHARES, novel / np.maximum(lengths, _LEAST_WORDS)), minlength=len(_NOVEL_SHARES) + 1
    )


def buckets_of_terms(terms: Iterable[str], size: int) -> NDArray[np.int64]:
    return np.array([crc32(term.encode()) % size for term in terms], np.int64)
