"""A text or a vector as a short row of bytes, of which near copies share most."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from coreset.runtime.compute import kernel

SLOTS = 128
SKETCH_BYTES = SLOTS + 8

_SEEN_BITS = 16
_OPENING = 200  # letters
_NO_HASH = np.uint64(2**64 - 1)
_GOLDEN = np.uint64(0x9E3779B97F4A7C15)
_WIDE_PUNCTUATION = r"[^\x00-\x7f\pL\pN\pM\pS]"
_IS_READ = np.array([byte > 127 or chr(byte).isalnum() for byte in range(256)])
_SCALE_ROWS, _SCALE_NEIGHBOUR = 1_024, 10


class Sketches(NamedTuple):
    """The first axis is the rows, and the second is the columns that are compared."""

    slots: NDArray[np.uint8]  # (rows, columns, SLOTS), with 0 in an empty slot
    numbers: NDArray[np.uint32]  # a hash of the digits in a text
    letters: NDArray[np.uint32]  # how many letters and digits it has

    @classmethod
    def blank(cls, rows: int, columns: int = 1) -> "Sketches":
        shape = (rows, columns)
        return cls(np.zeros((*shape, SLOTS), np.uint8), np.zeros(shape, np.uint32), np.zeros(shape, np.uint32))

    @classmethod
    def stacked(cls, parts: Sequence["Sketches"], axis: int) -> "Sketches":
        if len(parts) == 1:
            return parts[0]
        return cls(*(np.concatenate(arrays, axis) for arrays in zip(*parts, strict=True)))

    def take(self, rows: NDArray[np.int64]) -> "Sketches":
        return Sketches(self.slots[rows], self.numbers[rows], self.letters[rows])

    def put(self, rows: NDArray[np.int64], others: "Sketches") -> None:
        self.slots[rows] = others.slots
        self.numbers[rows] = others.numbers
        self.letters[rows] = others.letters

    def is_filled(self) -> NDArray[np.bool_]:
        """A row with nothing in any column is a copy of no other."""
        return np.asarray(self.slots.view(np.uint64).any(axis=(1, 2)))


def sketch_texts(texts: pa.LargeStringArray) -> Sketches:
    """MinHash with one permutation (Li, Owen and Zhang, 2012) of the runs of three letters or digits.

    Letter case, spacing and punctuation are passed over.
    """
    if not pc.all(pc.string_is_ascii(texts), min_count=0).as_py():
        texts = pc.replace_substring_regex(pc.utf8_normalize(texts, "NFKC"), _WIDE_PUNCTUATION, " ")
    _, offset_bytes, text_bytes = pc.utf8_lower(texts).buffers()
    offsets = np.frombuffer(offset_bytes, np.int64, len(texts) + 1).copy()
    data = np.frombuffer(bytearray(text_bytes), np.uint8)
    sketches = Sketches.blank(len(texts))
    _sketch_each(data, offsets, np.empty(SLOTS, np.uint64), np.full(1 << _SEEN_BITS, -1), sketches)
    return sketches


@kernel
def _sketch_each(data: Any, offsets: Any, least: Any, seen: Any, sketches: Sketches) -> None:
    for row in range(len(offsets) - 1):
        text = data[offsets[row] : offsets[row + 1]]
        least[:] = _NO_HASH
        sketches.letters[row, 0] = _find_least_hashes(text, row, seen, least)
        sketches.numbers[row, 0] = _hash_numbers(text)
        for slot in range(SLOTS):
            if least[slot] != _NO_HASH:
                sketches.slots[row, 0, slot] = 1 + np.int64(least[slot] >> np.uint64(8)) % 255


@kernel
def _find_least_hashes(text: Any, row: int, seen: Any, least: Any) -> int:
    """Keep each slot's least hash of one UTF-8 text's runs, and return its number of letters.

    Any two long texts share most runs of three. So after the opening, one that this row has `seen` is made eight long.
    """
    recent = np.uint64(0)  # a byte for each of the last eight letters
    letters = character = 0
    for at in range(len(text)):
        if not _IS_READ[text[at]]:
            continue
        character = character * 67 + text[at]
        if at + 1 < len(text) and text[at + 1] >> 6 == 2:  # more bytes of this character follow
            continue
        recent = recent << np.uint64(8) | np.uint64(character % 251)
        letters += 1
        character = 0
        if letters >= 3:
            run = scatter(recent & np.uint64(0xFFFFFF))
            place = run >> np.uint64(64 - _SEEN_BITS)
            _offer(scatter(recent) if seen[place] == row and letters > _OPENING else run, least)
            seen[place] = row
    if 0 < letters < 3:
        _offer(scatter(recent), least)
    return letters


@kernel
def _offer(run: np.uint64, least: Any) -> None:
    slot = run % np.uint64(SLOTS)
    least[slot] = min(least[slot], run)


@kernel
def _hash_numbers(text: Any) -> np.uint64:
    numbers, is_in_number = np.uint64(0), False
    for byte in text:
        is_digit = ord("0") <= byte <= ord("9")
        if is_digit:
            numbers = scatter(numbers + np.uint64(2 * byte + is_in_number))
        is_in_number = is_digit
    return numbers


@kernel
def scatter(value: np.uint64) -> np.uint64:
    """Every bit of the result depends on all of the value's."""
    value = (value ^ value >> np.uint64(32)) * _GOLDEN
    value = (value ^ value >> np.uint64(29)) * _GOLDEN
    return value ^ value >> np.uint64(32)


@dataclass(frozen=True)
class Grid:
    """Random directions, each cut into equal steps (Datar, Immorlica, Indyk and Mirrokni, 2004).

    Two vectors a small distance d apart fall in different steps along a share d / scale of them.
    """

    directions: NDArray[np.float64]  # (width, SLOTS), in steps
    offsets: NDArray[np.float64]

    def sketch(self, vectors: NDArray[np.float32]) -> Sketches:
        """A vector of zeros is a missing one."""
        sketches = Sketches.blank(len(vectors))
        steps = np.floor(vectors @ self.directions + self.offsets)
        sketches.slots[:, 0] = (1 + steps % 255) * vectors.any(axis=1, keepdims=True)
        return sketches


def fit_grid(sample: NDArray[np.float32]) -> Grid:
    random = np.random.default_rng(0)
    step = _neighbour_distance(sample) * np.sqrt(2 / np.pi)  # the mean size of a normal deviate
    return Grid(random.standard_normal((sample.shape[1], SLOTS)) / step, random.random(SLOTS))


def _neighbour_distance(sample: NDArray[np.float32]) -> float:
    """How far apart rows lie that are alike and no copies: the median distance to the tenth nearest."""
    rows = np.unique(sample[sample.any(axis=1)], axis=0).astype(np.float64)
    if len(rows) < 2:
        return float(np.linalg.norm(rows)) or 1.0
    rows = rows[np.random.default_rng(0).permutation(len(rows))[:_SCALE_ROWS]]
    rows -= rows.mean(axis=0)
    squares = np.square(rows).sum(axis=1)
    distances = np.sqrt(np.maximum(squares[:, None] + squares - 2 * rows @ rows.T, 0))
    return float(np.median(np.sort(distances)[:, min(_SCALE_NEIGHBOUR, len(rows) - 1)])) or 1.0
