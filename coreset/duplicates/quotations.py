"""Find the texts that stand whole and unchanged within longer ones, such as a question under an instruction.

This takes one hash for each text, so a table can be searched for all of its own texts.
"""

import numpy as np
import pyarrow as pa

from coreset.arrays import HashArray, IntArray
from coreset.duplicates.letters import CLAUSE_BREAK, Letters, extend_hash, extract_letters, find_slot, hash_letters
from coreset.runtime.compute import kernel

_MIN_QUOTATION_LETTERS = 30  # A shorter text is a part of many unrelated ones.
_MAX_QUOTATION_LETTERS = 2_000
_MAX_QUOTATION_CLAUSES = 64


def hash_quotable(texts: pa.LargeStringArray) -> HashArray:
    """Hash each text's letters. The hash is 0 if a text is too short or too long to be sought in others."""
    hashes = np.zeros(len(texts), np.uint64)
    _fill_text_hashes(extract_letters(texts), hashes)
    return hashes


@kernel
def _fill_text_hashes(texts: Letters, hashes: HashArray) -> None:
    for row in range(len(hashes)):
        start, stop = texts.offsets[row], texts.offsets[row + 1]
        if _MIN_QUOTATION_LETTERS <= stop - start <= _MAX_QUOTATION_LETTERS:
            hashes[row] = hash_letters(texts.codes, start, stop)


def find_quotations(texts: pa.LargeStringArray, table: HashArray) -> tuple[IntArray, IntArray]:
    """Find the runs of whole clauses that are in a table of `hash_quotable`. Return their texts and their slots."""
    letters = extract_letters(texts)
    found = np.empty((2, len(texts)), np.int64)
    while (count := _fill_quotations(letters, table, found)) > found.shape[1]:
        found = np.empty((2, count), np.int64)
    return found[0, :count], found[1, :count]


@kernel
def _fill_quotations(texts: Letters, table: HashArray, found: IntArray) -> int:
    """Return the number of quotations, and record as many as fit.

    The hash of any run follows from the hashes of two prefixes of the text (Karp and Rabin, 1987).
    """
    powers = np.ones(_MAX_QUOTATION_LETTERS + 1, np.uint64)
    for length in range(_MAX_QUOTATION_LETTERS):
        powers[length + 1] = extend_hash(powers[length], 0)
    starts = np.zeros(_MAX_QUOTATION_CLAUSES, np.int64)  # These are the latest clauses, in a ring.
    prefixes = np.zeros(_MAX_QUOTATION_CLAUSES, np.uint64)
    count = 0
    for row in range(len(texts.offsets) - 1):
        text_start, text_stop = texts.offsets[row], texts.offsets[row + 1]
        prefix, clause_count = np.uint64(0), 0
        for position in range(text_start, text_stop + 1):
            if texts.breaks[position] >= CLAUSE_BREAK:
                for clause in range(min(clause_count, _MAX_QUOTATION_CLAUSES)):
                    length = position - starts[clause]
                    if not _MIN_QUOTATION_LETTERS <= length <= min(_MAX_QUOTATION_LETTERS, text_stop - text_start - 1):
                        continue
                    slot = find_slot(table, prefix - prefixes[clause] * powers[length])
                    if table[slot]:
                        if count < found.shape[1]:
                            found[0, count], found[1, count] = row, slot
                        count += 1
                starts[clause_count % _MAX_QUOTATION_CLAUSES] = position
                prefixes[clause_count % _MAX_QUOTATION_CLAUSES] = prefix
                clause_count += 1
            if position < text_stop:
                prefix = extend_hash(prefix, texts.codes[position])
    return count
