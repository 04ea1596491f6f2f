"""Signatures of texts and vectors: short rows of bytes, of which near-duplicates share most.

A text gets a MinHash signature, and a vector gets its position on a random grid. Both have the same form, so one
similarity and one index serve texts, embeddings and images.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from coreset.arrays import BoolArray, Float32Array, Float64Array, HashArray, IntArray
from coreset.duplicates.letters import (
    IS_LETTER_BYTE,
    SYMBOL_MARK,
    ByteArray,
    is_digit,
    mix_bits,
    normalize_texts,
    utf8_buffers,
)
from coreset.features.text import text_chunks
from coreset.runtime.compute import kernel

SLOTS = 128  # A signature has this many slots, each of one byte.
SIGNATURE_BYTES = SLOTS + 12  # The digit hash, the length and the key take four bytes each.

_SEEN_BITS = 16  # This many bits of a trigram's hash index the table of trigrams that a text has had.
_TRIGRAM_ONLY_LETTERS = 200  # After this many letters, a repeated trigram is replaced by a longer shingle.
_NO_HASH = np.uint64(2**64 - 1)
_IS_OPERATOR_BYTE = np.array([chr(byte) in "+*/^%<=>&|~$" for byte in range(128)])

_SHORT_TEXT_SLOTS = 32  # With fewer filled slots, two swapped letters would take a text's similarity below 0.8.
_LONG_TEXT_LETTERS = 500  # Texts of this length may differ in their numbers and still be near-duplicates.

_SCALE_ROWS = 1_024  # The grid's scale is estimated from this many vectors.
_SCALE_NEIGHBOUR = 10  # The scale is the median distance to the neighbour of this rank.


class Signatures(NamedTuple):
    """A signature for each row and each compared column. It is a named tuple so that kernels can take it.

    Every field but `slots` has the shape (rows, columns).
    """

    slots: ByteArray  # The shape is (rows, columns, SLOTS). An empty slot holds 0.
    digit_hashes: NDArray[np.uint32]  # Each hashes what must agree in short texts, such as their numbers.
    lengths: NDArray[np.uint32]  # Each counts the letters and digits in a text.
    keys: NDArray[np.uint32]  # Each is a hash of what must agree exactly, such as operators and the label.

    @classmethod
    def empty(cls, row_count: int, column_count: int = 1) -> "Signatures":
        shape = (row_count, column_count)
        return cls(np.zeros((*shape, SLOTS), np.uint8), *(np.zeros(shape, np.uint32) for _ in range(3)))

    @classmethod
    def concatenate(cls, parts: Sequence["Signatures"], axis: int) -> "Signatures":
        """Join signatures of further rows (axis 0) or of further columns (axis 1)."""
        if len(parts) == 1:
            return parts[0]
        return cls(*(np.concatenate(arrays, axis) for arrays in zip(*parts, strict=True)))

    @property
    def row_count(self) -> int:
        return len(self.slots)

    @property
    def column_count(self) -> int:
        return int(self.slots.shape[1])

    def take(self, rows: IntArray) -> "Signatures":
        return Signatures(self.slots[rows], self.digit_hashes[rows], self.lengths[rows], self.keys[rows])

    def put(self, rows: IntArray, values: "Signatures") -> None:
        self.slots[rows] = values.slots
        self.digit_hashes[rows] = values.digit_hashes
        self.lengths[rows] = values.lengths
        self.keys[rows] = values.keys

    def stacked(self) -> "Signatures":
        """Return a view with one column, in which each row's columns follow one another."""
        others = (array.reshape(-1, 1) for array in (self.digit_hashes, self.lengths, self.keys))
        return Signatures(self.slots.reshape(-1, 1, SLOTS), *others)

    def has_content(self) -> BoolArray:
        """Mark the rows with anything in any column. The others are duplicates of nothing."""
        return np.asarray(self.slots.view(np.uint64).any(axis=(1, 2)))


def minhash_texts(texts: pa.LargeStringArray, keep_accents: bool = False) -> Signatures:
    """Compute MinHash signatures of character trigrams, by one permutation hashing (Li, Owen and Zhang, 2012).

    Letter case, spacing, punctuation and operators are ignored.
    """
    return Signatures.concatenate([_minhash_chunk(chunk, keep_accents) for chunk in text_chunks(texts)], axis=0)


def _minhash_chunk(texts: pa.LargeStringArray, keep_accents: bool) -> Signatures:
    utf8, offsets = utf8_buffers(pc.utf8_lower(normalize_texts(texts, keep_accents)))
    signatures = Signatures.empty(len(texts))
    min_hashes = np.empty(SLOTS, np.uint64)
    last_seen_in = np.full(1 << _SEEN_BITS, -1)
    _minhash_each(utf8, offsets, min_hashes, last_seen_in, signatures)
    return signatures


@kernel
def _minhash_each(
    utf8: ByteArray,
    offsets: IntArray,
    min_hashes: HashArray,
    last_seen_in: IntArray,
    signatures: Signatures,
) -> None:
    """Fill in each text's signature. A slot keeps one nonzero byte of its smallest hash."""
    for row in range(len(offsets) - 1):
        text = utf8[offsets[row] : offsets[row + 1]]
        min_hashes[:] = _NO_HASH
        signatures.lengths[row, 0] = _find_min_hashes(text, row, last_seen_in, min_hashes)
        signatures.digit_hashes[row, 0] = _hash_digits(text)
        for slot in range(SLOTS):
            if min_hashes[slot] != _NO_HASH:
                signatures.slots[row, 0, slot] = 1 + np.int64(min_hashes[slot] >> np.uint64(8)) % 255


@kernel
def _find_min_hashes(text: ByteArray, row: int, last_seen_in: IntArray, min_hashes: HashArray) -> int:
    """Keep the smallest shingle hash of one UTF-8 text in each slot, and return the text's number of letters.

    Any two long texts share most trigrams. So, past the opening, a trigram that this text has already had is replaced
    by the shingle of the last eight letters. `last_seen_in` holds the last row in which each trigram occurred.
    """
    last_letters = np.uint64(0)  # It holds one byte for each of the last eight letters.
    letter_count = 0
    character = 0
    for position in range(len(text)):
        if not IS_LETTER_BYTE[text[position]]:
            continue
        character = character * 67 + text[position]
        if position + 1 < len(text) and text[position + 1] >> 6 == 2:  # More bytes of this character follow.
            continue
        last_letters = last_letters << np.uint64(8) | np.uint64(character % 251)
        letter_count += 1
        character = 0
        if letter_count >= 3:
            trigram_hash = mix_bits(last_letters & np.uint64(0xFFFFFF))
            entry = trigram_hash >> np.uint64(64 - _SEEN_BITS)
            is_repeat = last_seen_in[entry] == row and letter_count > _TRIGRAM_ONLY_LETTERS
            _update_minimum(mix_bits(last_letters) if is_repeat else trigram_hash, min_hashes)
            last_seen_in[entry] = row
    if 0 < letter_count < 3:
        _update_minimum(mix_bits(last_letters), min_hashes)
    return letter_count


@kernel
def _update_minimum(shingle_hash: np.uint64, min_hashes: HashArray) -> None:
    slot = shingle_hash % np.uint64(SLOTS)
    min_hashes[slot] = min(min_hashes[slot], shingle_hash)


@kernel
def _hash_digits(text: ByteArray) -> np.uint64:
    """Hash the sequence of numbers in a text. The result is 0 if there are none."""
    digit_hash = np.uint64(0)
    follows_digit = False
    for byte in text:
        if is_digit(byte):
            digit_hash = mix_bits(digit_hash + np.uint64(2 * byte + follows_digit))
        follows_digit = is_digit(byte)
    return digit_hash


def hash_operators(texts: pa.LargeStringArray) -> NDArray[np.uint32]:
    """Hash each text's sequence of operators, signs and other symbols."""
    hashes = np.zeros(len(texts), np.uint32)
    _fill_operator_hashes(*utf8_buffers(normalize_texts(texts)), hashes)
    return hashes


@kernel
def _fill_operator_hashes(utf8: ByteArray, offsets: IntArray, hashes: NDArray[np.uint32]) -> None:
    for row in range(len(hashes)):
        hashes[row] = _hash_operators(utf8[offsets[row] : offsets[row + 1]])


@kernel
def _hash_operators(text: ByteArray) -> np.uint64:
    operator_hash = np.uint64(0)
    is_in_symbol = False
    for position, byte in enumerate(text):
        if byte > 127:
            is_in_symbol = text[position - 1] == SYMBOL_MARK or (is_in_symbol and byte >> 6 == 2)
            is_operator = is_in_symbol
        else:
            is_operator = not IS_LETTER_BYTE[byte] and byte != ord(" ") and _is_operator(text, position)
        if is_operator:
            operator_hash = mix_bits(operator_hash + np.uint64(byte))
    return operator_hash


@kernel
def _is_operator(text: ByteArray, position: int) -> bool:
    """Tell an operator from punctuation. A hyphen, a bracket or an exclamation mark is judged by its neighbours."""
    byte = text[position]
    before = text[position - 1] if position else ord(" ")
    after = text[position + 1] if position + 1 < len(text) else ord(" ")
    if byte == ord("-"):
        if IS_LETTER_BYTE[before] and not is_digit(before):
            return False
        is_before_number = after == ord(" ") and position + 2 < len(text) and is_digit(text[position + 2])
        return bool(IS_LETTER_BYTE[after] or after == ord("(") or after == ord(".") or is_before_number)
    if byte == ord("!"):
        return bool(after == ord("=") or (IS_LETTER_BYTE[after] and not IS_LETTER_BYTE[before] and before != byte))
    if byte == ord("("):
        return is_digit(after)
    if byte == ord(")"):
        return is_digit(before)
    return bool(_IS_OPERATOR_BYTE[byte])


@dataclass(frozen=True)
class RandomGrid:
    """Random directions, each cut into equal steps (p-stable LSH: Datar, Immorlica, Indyk and Mirrokni, 2004).

    Two vectors that are a small distance d apart fall in different steps along a share d / scale of the directions,
    where the scale is the usual distance between neighbours.
    """

    directions: Float64Array  # The shape is (vector width, SLOTS), and the unit is one step.
    offsets: Float64Array

    @classmethod
    def fit(cls, sample: Float32Array) -> "RandomGrid":
        rng = np.random.default_rng(0)
        step = _neighbour_distance(sample) * np.sqrt(2 / np.pi)  # The factor is the mean of a half-normal variable.
        return cls(rng.standard_normal((sample.shape[1], SLOTS)) / step, rng.random(SLOTS))

    def hash_vectors(self, vectors: Float32Array) -> Signatures:
        """Return each vector's step along each direction. A vector of zeros is missing, so its signature is empty."""
        steps = np.floor(vectors @ self.directions + self.offsets)
        is_present = vectors.any(axis=1, keepdims=True)
        signatures = Signatures.empty(len(vectors))
        signatures.slots[:, 0] = np.where(is_present, 1 + steps % 255, 0)
        return signatures


def _neighbour_distance(sample: Float32Array) -> float:
    """Estimate the distance between rows that are similar but not duplicates. The result is never 0."""
    vectors = np.unique(sample[sample.any(axis=1)], axis=0).astype(np.float64)
    if len(vectors) < 2:
        return float(np.linalg.norm(vectors)) or 1.0
    vectors = vectors[np.random.default_rng(0).permutation(len(vectors))[:_SCALE_ROWS]]
    vectors -= vectors.mean(axis=0)
    squared_norms = np.square(vectors).sum(axis=1)
    distances = np.sqrt(np.maximum(squared_norms[:, None] + squared_norms - 2 * vectors @ vectors.T, 0))
    rank = min(_SCALE_NEIGHBOUR, len(vectors) - 1)
    return float(np.median(np.sort(distances)[:, rank])) or 1.0


@kernel
def similarity(left: Signatures, left_row: int, right: Signatures, right_row: int) -> float:
    """Return the similarity of two rows, from 0 to 1, in the column in which they differ most.

    Rows with different keys, and short texts that hold different numbers, have a similarity of 0.
    """
    lowest = 1.0
    for column in range(left.slots.shape[1]):
        if left.keys[left_row, column] != right.keys[right_row, column]:
            return 0.0
        is_short = min(left.lengths[left_row, column], right.lengths[right_row, column]) < _LONG_TEXT_LETTERS
        if is_short and left.digit_hashes[left_row, column] != right.digit_hashes[right_row, column]:
            return 0.0
        lowest = min(lowest, _relaxed_jaccard(left.slots[left_row, column], right.slots[right_row, column]))
    return lowest


@kernel
def _relaxed_jaccard(left: ByteArray, right: ByteArray) -> float:
    """Estimate the Jaccard similarity, relaxed so that a greeting or a typo costs less than a different word.

    Slots that one text merely adds count 0.6 each. A short text counts as longer than it is, because a typo changes
    as many of its slots as it would in a long one.
    """
    shared = only_left = only_right = unequal = np.uint8(0)  # Byte counters let many slots be counted at once.
    for slot in range(SLOTS):
        left_value, right_value = left[slot], right[slot]
        shared = np.uint8(shared + ((left_value == right_value) & (left_value != 0)))
        unequal = np.uint8(unequal + (left_value != right_value))
        only_left = np.uint8(only_left + ((left_value != 0) & (right_value == 0)))
        only_right = np.uint8(only_right + ((left_value == 0) & (right_value != 0)))
    if not unequal:
        return 1.0
    added = abs(float(only_left) - float(only_right))
    intersection = max(float(shared), min(3.0 * shared, _SHORT_TEXT_SLOTS))
    return intersection / (intersection + unequal - added / 2.5)
