"""How near two sketches are."""

from typing import Any

import numpy as np

from coreset.duplicates.signatures import SLOTS, Sketches
from coreset.runtime.compute import kernel

_SHORT_TEXT = 32  # filled slots: with fewer, two swapped letters would take a text below 0.8
_LONG_TEXT = 500  # letters


@kernel
def similarity(these: Sketches, row: int, those: Sketches, other: int) -> float:
    """From 0 to 1, in the column where the rows differ most. Short texts with other numbers have 0."""
    least = 1.0
    for column in range(these.slots.shape[1]):
        is_short = min(these.letters[row, column], those.letters[other, column]) < _LONG_TEXT
        if is_short and these.numbers[row, column] != those.numbers[other, column]:
            return 0.0
        least = min(least, _overlap(these.slots[row, column], those.slots[other, column]))
    return least


@kernel
def _overlap(these: Any, those: Any) -> float:
    """Jaccard's similarity, eased in two ways that set a greeting or a slip apart from another word.

    What one text only adds counts 0.6. And a short text counts as longer, since a slip costs it as much as any.
    """
    shared = only_these = only_those = unequal = np.uint8(0)  # bytes, so that many slots are counted at once
    for slot in range(SLOTS):
        this, that = these[slot], those[slot]
        shared = np.uint8(shared + ((this == that) & (this != 0)))
        unequal = np.uint8(unequal + (this != that))
        only_these = np.uint8(only_these + ((this != 0) & (that == 0)))
        only_those = np.uint8(only_those + ((this == 0) & (that != 0)))
    if not unequal:
        return 1.0
    added = abs(float(only_these) - float(only_those))
    size = max(float(shared), min(3.0 * shared, _SHORT_TEXT))
    return size / (size + unequal - added / 2.5)
