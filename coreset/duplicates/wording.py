"""Tell a retyped short text from one with another word, as in "turn the light on" and "turn the light off".

Both change equally few trigrams, so their signatures cannot tell. The letters of each similar pair are therefore
aligned. Two texts have the same wording if they differ only in isolated typos, and in a clause that one of them adds at
either end, such as a greeting.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from coreset.arrays import BoolArray, HashArray, IntArray, splitmix64
from coreset.duplicates.letters import (
    CLAUSE_BREAK,
    Letters,
    build_hash_table,
    extract_letters,
    find_slot,
    hash_letters,
)
from coreset.features.text import extract_texts
from coreset.io.interop import from_numpy, view_values
from coreset.runtime.compute import kernel, kernel_step

_MAX_CHARACTERS = 120  # One word does not set a longer text apart.
# "Cannot" is the same as "can't", and a courtesy is a clause of its own even without punctuation.
_REPLACEMENTS = (("n?not", "nt"), (r"\b(hi|hello|hey|please|thanks|thank you)\b", r",\0,"))
_LETTERS_AFTER_TYPO = 4  # A typo is isolated if this many equal letters follow it, or the end of the text.
_TYPOS = ((1, 1), (1, 0), (0, 1), (2, 2))  # The letters of each text that a replacement, an omission or a swap takes.
# A word is no typo if it occurs between this many different pairs of neighbours, and one for every so many texts.
_MIN_CONTEXTS = 3
_TEXTS_PER_CONTEXT = 1_000


def short_letters(texts: pa.LargeStringArray, hashed_texts: pa.LargeStringArray) -> Letters:
    """Return the letters of each text that is short without its boilerplate. The other texts get none.

    A text of one short line keeps its boilerplate, since a stock phrase may hold the word that sets it apart.
    """
    is_line = pc.and_not(_is_short(texts), pc.match_substring(texts, "\n"))
    compared = pc.if_else(is_line, texts, hashed_texts)
    short = pc.if_else(_is_short(compared), compared, pa.nulls(len(texts), texts.type))
    lower = pc.utf8_lower(extract_texts(short))  # A capital may start a name, so only punctuation starts a clause.
    for pattern, replacement in _REPLACEMENTS:
        lower = pc.replace_substring_regex(lower, pattern, replacement)
    return extract_letters(lower)


def _is_short(texts: pa.LargeStringArray) -> pa.BooleanArray:
    return from_numpy(view_values(pc.utf8_length(texts), np.int64) <= _MAX_CHARACTERS)


def find_vocabulary(columns: Sequence[Letters]) -> HashArray:
    """Return a hash table of the words that these texts use in several contexts."""
    letters = _concatenate(columns)
    words = _hash_runs(letters, np.flatnonzero(letters.breaks))
    contexts = splitmix64(splitmix64(splitmix64(np.roll(words, 1)) + words) + np.roll(words, -1))
    known, counts = np.unique(words[np.unique(contexts, return_index=True)[1]], return_counts=True)
    return build_hash_table(known[counts >= max(_MIN_CONTEXTS, len(letters.offsets) / _TEXTS_PER_CONTEXT)])


@dataclass(frozen=True)
class Wording:
    """The short texts of a table, column by column."""

    columns: list[Letters]
    vocabulary: HashArray

    @classmethod
    def of(cls, batches: Sequence[Sequence[Letters]], vocabulary: HashArray) -> "Wording":
        return cls([_concatenate(pieces) for pieces in zip(*batches, strict=True)], vocabulary)

    def hash_rows(self) -> HashArray:
        """Return a hash for each row, which rows with the same letters share."""
        hashes = np.zeros(len(self.columns[0].offsets) - 1, np.uint64)
        for letters in self.columns:
            hashes = splitmix64(hashes + _hash_runs(letters, letters.offsets))
        return hashes

    def is_shared(self, rows: IntArray, other_rows: IntArray) -> BoolArray:
        """Mark the pairs of rows that have the same wording in every column in which both are short."""
        is_same = np.ones(len(rows), bool)
        for letters in self.columns:
            _unmark_reworded(letters, self.vocabulary, rows, other_rows, is_same)
        return is_same


def _concatenate(pieces: Sequence[Letters]) -> Letters:
    lengths = np.concatenate([[0], *(np.diff(piece.offsets) for piece in pieces)])
    breaks = np.concatenate([*(piece.breaks[:-1] for piece in pieces), pieces[-1].breaks[-1:]])
    return Letters(np.concatenate([piece.codes for piece in pieces]), breaks, np.cumsum(lengths))


@kernel
def _hash_runs(letters: Letters, bounds: IntArray) -> HashArray:
    hashes = np.empty(len(bounds) - 1, np.uint64)
    for index in range(len(hashes)):
        hashes[index] = hash_letters(letters.codes, bounds[index], bounds[index + 1])
    return hashes


@kernel
def _unmark_reworded(
    letters: Letters, vocabulary: HashArray, rows: IntArray, other_rows: IntArray, is_same: BoolArray
) -> None:
    for pair in range(len(rows)):
        start, stop = letters.offsets[rows[pair]], letters.offsets[rows[pair] + 1]
        other_start, other_stop = letters.offsets[other_rows[pair]], letters.offsets[other_rows[pair] + 1]
        is_aligned = start == stop or other_start == other_stop
        for _ in range(2):  # Either text may open with clauses of its own.
            for position in range(start, stop):
                if not is_aligned and letters.breaks[position] >= CLAUSE_BREAK:
                    is_aligned = _aligns(letters, vocabulary, position, stop, other_start, other_stop)
            start, stop, other_start, other_stop = other_start, other_stop, start, stop
        is_same[pair] &= is_aligned


@kernel
def _aligns(letters: Letters, vocabulary: HashArray, left: int, left_stop: int, right: int, right_stop: int) -> bool:
    """Test whether two runs of letters are equal but for isolated typos, until one ends and the other's clause does."""
    codes, equal_letters = letters.codes, 0
    while True:
        run, is_end = _match_run(letters, left, left_stop, right, right_stop)
        left, right, equal_letters = left + run, right + run, equal_letters + run
        if is_end:  # An added clause is shorter than what the texts share.
            return equal_letters > left_stop - left + right_stop - right
        for left_step, right_step in _TYPOS:
            if left + left_step > left_stop or right + right_step > right_stop:
                continue
            if left_step == 2 and (codes[left] != codes[right + 1] or codes[left + 1] != codes[right]):
                continue
            run, is_end = _match_run(letters, left + left_step, left_stop, right + right_step, right_stop)
            if is_end or run >= _LETTERS_AFTER_TYPO:
                break
        else:
            return False
        longer, shorter = (left, right) if left_step >= right_step else (right, left)
        if _changes_word(letters, vocabulary, longer, shorter, abs(left_step - right_step)):
            return False
        left, right = left + left_step, right + right_step


@kernel_step
def _match_run(letters: Letters, left: int, left_stop: int, right: int, right_stop: int) -> tuple[int, bool]:
    """Count the equal letters from two positions, and tell whether they reach the end of one text and of a clause."""
    run, most = 0, min(left_stop - left, right_stop - right)
    while run < most and letters.codes[left + run] == letters.codes[right + run]:
        run += 1
    return run, run == most and min(letters.breaks[left + run], letters.breaks[right + run]) >= CLAUSE_BREAK


@kernel_step
def _changes_word(letters: Letters, vocabulary: HashArray, position: int, other_position: int, omitted: int) -> bool:
    """Test whether a typo replaces a word of one letter, or turns one known word into another, as "he" into "she"."""
    start, stop = position, position + 1
    while not letters.breaks[start]:
        start -= 1
    while not letters.breaks[stop]:
        stop += 1
    if stop - start == 1:
        return not omitted
    other_start = max(other_position - (position - start), 0)
    other_stop = min(other_start + stop - start - omitted, len(letters.codes))
    word, other_word = hash_letters(letters.codes, start, stop), hash_letters(letters.codes, other_start, other_stop)
    return bool(vocabulary[find_slot(vocabulary, word)] and vocabulary[find_slot(vocabulary, other_word)])
