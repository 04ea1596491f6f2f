"""Find a benchmark's items within longer texts, despite small changes.

The search is by seed and extend, as in BLAST (Altschul et al., 1990): a few rare runs of each item's letters are
indexed, and where a text has one, the item is compared with what surrounds it.
"""

from typing import NamedTuple

import numpy as np
import pyarrow as pa

from coreset.arrays import BoolArray, Float64Array, HashArray, IntArray
from coreset.duplicates.letters import (
    CLAUSE_BREAK,
    FIELD_BREAK,
    WORD_BREAK,
    ByteArray,
    Letters,
    build_hash_table,
    extend_hash,
    extract_letters,
    find_slot,
    find_slots,
    hash_letters,
    is_digit,
    mix_bits,
)
from coreset.runtime.compute import kernel, kernel_step

INDEX_BYTES_PER_LETTER = 28  # An item's letter takes this much while the index is built.
MIN_SHARING_ITEMS = 5  # Wording that this many different items have does not count.

_SHARED_RUN_LETTERS = 24  # Wording is shared in runs of this many letters, which is about five words.
_SEED_LETTERS = 8  # A seed fills one 64-bit integer.
_LETTERS_PER_SEED = 20
_MAX_SEEDS = 16
_MIN_CORE_LETTERS = 12  # If less than this would be left of an item, its shared opening and ending stay.

# A short item must be there whole, with few edits. The lengths count the letters that are not shared wording.
_MIN_LETTERS_FOR_TYPO = 20
_LETTERS_WITHOUT_REWORDING = 45  # Each letter beyond these earns a share of an edit.
_FORBIDDEN = 1_000  # No match can afford an edit of this cost.
_EDIT_COSTS = np.array(
    [_FORBIDDEN if chr(code) in "0123456789" else 1 + (chr(code) in "+-*/^<=>") for code in range(256)]
)

# A short item, such as "I lost my card", is also a part of other questions. So whatever adjoins it must be a greeting,
# or a template: wording that adjoins other items too. The second of each pair of limits holds within a clause.
_MIN_UNAMBIGUOUS_LETTERS = np.array([40, 70])
_MIN_TEMPLATE_SHARES = np.array([0.003, 0.01])  # These are shares of the items that occur at all.
_MIN_TEMPLATE_ITEMS = 2
_MAX_GREETING_LETTERS = 8
_CONTEXT_LETTERS = 16

# For a long item it is enough that the text has most of its n-grams, in any order.
_LONG_ITEM_LETTERS = 100
_NGRAM_LETTERS = 12
_MIN_LETTERS_WITH_OTHER_NUMBERS = 200  # A shorter item with other numbers is another problem.


class _Items(NamedTuple):
    codes: ByteArray
    is_shared: BoolArray  # It marks each letter that is part of shared wording.
    starts: IntArray  # An item's span omits the clauses of shared wording at its ends.
    stops: IntArray
    own_letters: IntArray  # This many of the span's letters are not shared.


class _Seeds(NamedTuple):
    table: HashArray
    bounds: IntArray  # The seeds of the table's slot s are those from bounds[s] to bounds[s + 1].
    items: IntArray
    positions: IntArray  # This is where each seed ends among the items' letters.


class Occurrences(NamedTuple):
    """The places where texts contain items."""

    texts: IntArray
    items: IntArray
    similarity: Float64Array  # This share of the item was found.
    contexts: HashArray  # The letters that adjoin it before and after are hashed to a row of two, with 0 for none.

    @classmethod
    def empty(cls, count: int) -> "Occurrences":
        return cls(
            np.zeros(count, np.int64), np.zeros(count, np.int64), np.zeros(count), np.zeros((count, 2), np.uint64)
        )

    def take(self, indices: IntArray) -> "Occurrences":
        return Occurrences(self.texts[indices], self.items[indices], self.similarity[indices], self.contexts[indices])


class ContainmentIndex:
    """An index of distinct items, in which those that a text contains are looked up."""

    def __init__(self, items: pa.LargeStringArray, min_similarity: float):
        letters = extract_letters(items)
        self._min_similarity = min_similarity
        cores = _trim_shared_wording(letters)
        # Beside its own shared wording, a short core would look like a part of another question. So the whole item is
        # sought too, from the same seeds.
        core_lengths = cores.stops - cores.starts
        whole = np.flatnonzero(core_lengths < np.minimum(np.diff(letters.offsets), _MIN_UNAMBIGUOUS_LETTERS.max()))
        self._sources = np.concatenate([np.arange(len(items)), whole])
        self._items = cores._replace(
            starts=np.concatenate([cores.starts, letters.offsets[whole]]),
            stops=np.concatenate([cores.stops, letters.offsets[whole + 1]]),
            own_letters=cores.own_letters[self._sources],
        )
        self._seeds = _choose_seeds(cores, self._sources)

    def search(self, texts: pa.LargeStringArray) -> Occurrences:
        """Return where items occur. `confirm` filters the occurrences once all texts have been searched."""
        letters = extract_letters(texts)
        found = Occurrences.empty(len(texts))
        count = _search_texts(letters, self._items, self._seeds, self._min_similarity, found)
        if count > len(found.texts):  # They did not all fit.
            found = Occurrences.empty(count)
            _search_texts(letters, self._items, self._seeds, self._min_similarity, found)
        return found.take(np.arange(count))

    def confirm(self, found: Occurrences) -> Occurrences:
        """Drop the occurrences of short items that are only a part of what their text says."""
        item_count = len(self._items.starts)
        lengths = (self._items.stops - self._items.starts)[found.items]
        min_items = np.maximum(_MIN_TEMPLATE_ITEMS, _MIN_TEMPLATE_SHARES * len(np.unique(found.items)))
        is_confirmed = np.ones(len(found.items), bool)
        for contexts in found.contexts.T:
            is_within_clause = (contexts & np.uint64(1)).astype(np.int64)
            codes = np.unique(contexts >> np.uint64(1), return_inverse=True)[1]
            items_in_context = np.bincount(np.unique(codes * item_count + found.items) // item_count)[codes]
            is_template = (contexts == 0) | (items_in_context >= min_items[is_within_clause])
            is_confirmed &= is_template | (lengths >= _MIN_UNAMBIGUOUS_LETTERS[is_within_clause])
        return found._replace(items=self._sources[found.items]).take(np.flatnonzero(is_confirmed))


def _trim_shared_wording(letters: Letters) -> _Items:
    starts, stops = letters.offsets[:-1].copy(), letters.offsets[1:].copy()
    items = _Items(letters.codes, np.zeros(len(letters.codes), bool), starts, stops, np.zeros(len(starts), np.int64))
    min_items = min(MIN_SHARING_ITEMS, max(3, len(starts)))
    _mark_shared_wording(items, letters.breaks, _count_runs(items, _SHARED_RUN_LETTERS), min_items)
    return items


def _count_runs(items: _Items, length: int) -> ByteArray:
    """Count the items that have each run of letters, in a table that is indexed by the run's hash."""
    counts = np.zeros(1 << (4 * len(items.codes) + 4_096).bit_length(), np.uint8)
    _fill_run_counts(items, length, counts, np.zeros_like(counts))
    return counts


@kernel_step
def _run_entry(codes: ByteArray, stop: int, length: int, counts: ByteArray) -> np.uint64:
    return mix_bits(hash_letters(codes, stop - length, stop)) & np.uint64(len(counts) - 1)


@kernel
def _fill_run_counts(items: _Items, length: int, counts: ByteArray, last_counted: ByteArray) -> None:
    for item in range(len(items.starts)):
        for stop in range(items.starts[item] + length, items.stops[item] + 1):
            entry = _run_entry(items.codes, stop, length, counts)
            if last_counted[entry] != 1 + item % 255 and counts[entry] < 255:
                last_counted[entry] = 1 + item % 255
                counts[entry] += 1


@kernel
def _mark_shared_wording(items: _Items, breaks: ByteArray, counts: ByteArray, min_items: int) -> None:
    """Fill in `is_shared` and `own_letters`, and narrow each span to the clauses that have letters of their own."""
    for item in range(len(items.starts)):
        start, stop = items.starts[item], items.stops[item]
        for run_stop in range(start + _SHARED_RUN_LETTERS, stop + 1):
            if counts[_run_entry(items.codes, run_stop, _SHARED_RUN_LETTERS, counts)] >= min_items:
                items.is_shared[run_stop - _SHARED_RUN_LETTERS : run_stop] = True
        core_start, core_stop = stop, start
        for position in range(start, stop):
            if not items.is_shared[position]:
                items.own_letters[item] += 1
                core_start, core_stop = min(core_start, position), position + 1
        while breaks[core_start] < CLAUSE_BREAK:
            core_start -= 1
        while breaks[core_stop] < CLAUSE_BREAK:
            core_stop += 1
        # A bare sentence is trimmed only by a long run, or "I lost my card. Can you help?" would become its ending.
        is_instruction = stop - start - (core_stop - core_start) >= _SHARED_RUN_LETTERS
        if core_stop - core_start >= _MIN_CORE_LETTERS and is_instruction:
            items.starts[item], items.stops[item] = core_start, core_stop


def _choose_seeds(items: _Items, sources: IntArray) -> _Seeds:
    """Cut each item into equal pieces, and index the rarest seed of each. One edit then cannot spoil them all.

    Each entry of the index gets the seeds of the item that `sources` names for it.
    """
    lengths = items.stops - items.starts
    seed_counts = np.clip(lengths // _LETTERS_PER_SEED + 1, 1 + (lengths >= 2 * _SEED_LETTERS), _MAX_SEEDS)
    seed_counts[lengths == 0] = 0
    keys, positions = np.zeros(seed_counts.sum(), np.uint64), np.zeros(seed_counts.sum(), np.int64)
    _fill_seeds(items, seed_counts, _count_runs(items, _SEED_LETTERS), keys, positions)

    counts = seed_counts[sources]
    seed_items = np.repeat(np.arange(len(sources)), counts)
    seeds = np.arange(len(seed_items)) + (np.cumsum(seed_counts)[sources] - np.cumsum(counts))[seed_items]
    keys, positions = keys[seeds], positions[seeds]
    table = build_hash_table(keys)
    slots = find_slots(table, keys)
    order = np.argsort(slots, kind="stable")
    bounds = np.searchsorted(slots[order], np.arange(len(table) + 1))
    return _Seeds(table, bounds, seed_items[order], positions[order])


@kernel
def _fill_seeds(items: _Items, seed_counts: IntArray, counts: ByteArray, keys: HashArray, positions: IntArray) -> None:
    """Fill in each seed's letters and where it ends. An item that is shorter than a seed is its own seed."""
    seed = 0
    for item, piece_count in enumerate(seed_counts):
        start, length = items.starts[item], items.stops[item] - items.starts[item]
        for piece in range(piece_count):
            piece_start = start + length * piece // piece_count
            piece_stop = start + length * (piece + 1) // piece_count
            rarest, lowest_count = piece_stop, 256
            for stop in range(piece_start + _SEED_LETTERS, piece_stop + 1):
                count = int(counts[_run_entry(items.codes, stop, _SEED_LETTERS, counts)])
                if count < lowest_count:
                    rarest, lowest_count = stop, count
            for position in range(max(start, rarest - _SEED_LETTERS), rarest):
                keys[seed] = keys[seed] << np.uint64(8) | np.uint64(items.codes[position])
            positions[seed] = rarest
            seed += 1


@kernel
def _search_texts(texts: Letters, items: _Items, seeds: _Seeds, min_similarity: float, found: Occurrences) -> int:
    """Return the number of occurrences, and record as many as fit."""
    count = 0
    last_rows = np.full(len(items.starts), -1)  # These record where each item was last compared.
    last_starts = np.zeros(len(items.starts), np.int64)
    costs = np.empty((3, 2 * _LONG_ITEM_LETTERS + 3), np.int64)
    for row in range(len(texts.offsets) - 1):
        text_start, text_stop = texts.offsets[row], texts.offsets[row + 1]
        key = np.uint64(0)
        for stop in range(text_start + 1, text_stop + 1):
            key = key << np.uint64(8) | np.uint64(texts.codes[stop - 1])
            if texts.breaks[stop] == FIELD_BREAK:  # An item that is shorter than a seed must fill its field.
                for start in range(max(text_start, stop - _SEED_LETTERS + 1), stop):
                    slot = find_slot(seeds.table, key & np.uint64((1 << 8 * (stop - start)) - 1))
                    if seeds.table[slot] and texts.breaks[start] == FIELD_BREAK:
                        count = _record(found, count, texts, row, start, stop, seeds.items[seeds.bounds[slot]], 1.0)
            if stop - text_start < _SEED_LETTERS:
                continue
            slot = find_slot(seeds.table, key)
            for seed in range(seeds.bounds[slot], seeds.bounds[slot + 1]):
                item = seeds.items[seed]
                start = stop - (seeds.positions[seed] - items.starts[item])  # The item would start here.
                if last_rows[item] == row and last_starts[item] == start:
                    continue
                if items.own_letters[item] < _LONG_ITEM_LETTERS:
                    score = _edit_similarity(texts, row, start, items, item, min_similarity, costs)
                elif _seed_extends(texts, row, stop, items, item, seeds.positions[seed]):
                    score = _ngram_coverage(texts, row, start, items, item)
                else:
                    continue
                last_rows[item], last_starts[item] = row, start
                if score >= min_similarity:
                    length = items.stops[item] - items.starts[item]
                    count = _record(found, count, texts, row, start, start + length, item, score)
    return count


@kernel_step
def _record(
    found: Occurrences, count: int, texts: Letters, row: int, start: int, stop: int, item: int, similarity: float
) -> int:
    if count < len(found.texts):
        found.texts[count], found.items[count], found.similarity[count] = row, item, similarity
        found.contexts[count, 0] = _hash_context(texts, row, start, -1, similarity < 1)
        found.contexts[count, 1] = _hash_context(texts, row, stop, 1, similarity < 1)
    return count + 1


@kernel_step
def _hash_context(texts: Letters, row: int, edge: int, direction: int, has_edits: bool) -> np.uint64:
    """Hash the letters beyond an item's edge, as far as the field goes. Return 0 for none, or a mere greeting.

    Beside an item that needed edits, even a greeting counts. The lowest bit is set if the edge lies within a clause.
    """
    position = min(max(edge, texts.offsets[row]), texts.offsets[row + 1])
    if has_edits:  # A typo may have added or lost a letter.
        for nearby in range(max(edge - 1, texts.offsets[row]), min(edge + 1, texts.offsets[row + 1]) + 1):
            position = nearby if texts.breaks[nearby] > texts.breaks[position] else position
    is_own_clause = texts.breaks[position] >= CLAUSE_BREAK
    context, length = np.uint64(0), 0
    while length < _CONTEXT_LETTERS and texts.breaks[position] < FIELD_BREAK:
        code = texts.codes[position - 1 if direction < 0 else position]
        if not is_digit(code):  # A template may number its items.
            context, length = extend_hash(context, code), length + 1
        position += direction
    if length <= (_MAX_GREETING_LETTERS if is_own_clause and not has_edits else 0):
        return np.uint64(0)
    return context << np.uint64(1) | np.uint64(not is_own_clause)


@kernel_step
def _edit_similarity(
    texts: Letters, row: int, start: int, items: _Items, item: int, min_similarity: float, costs: IntArray
) -> float:
    """Return 1 - edits / letters for the best alignment of a short item near `start`, or 0 if it needs too many edits.

    This is the edit distance to a substring (Sellers, 1980), in a band around the diagonal, with swaps as one edit.
    `costs` holds the last three rows of the band, which has a border on each side.
    """
    codes = items.codes[items.starts[item] : items.stops[item]]
    own_letters = items.own_letters[item]
    max_edits = int((1 - min_similarity) * max(0, own_letters - _LETTERS_WITHOUT_REWORDING))
    max_edits += len(codes) >= _MIN_LETTERS_FOR_TYPO and min_similarity < 1
    text_start, text_stop = texts.offsets[row], texts.offsets[row + 1]

    width = 2 * max_edits + 1
    costs[:, : width + 2] = _FORBIDDEN
    for index in range(len(codes) + 1):
        current, previous, earlier = costs[index % 3], costs[(index + 2) % 3], costs[(index + 1) % 3]
        lowest = _FORBIDDEN
        for band in range(1, width + 1):
            stop = start + index + band - 1 - max_edits  # The item's first `index` letters end here in the text.
            cost = _FORBIDDEN
            if text_start <= stop <= text_stop:
                if index:
                    cost = previous[band + 1] + _EDIT_COSTS[codes[index - 1]]
                elif texts.breaks[stop] >= WORD_BREAK:
                    cost = 0
                else:
                    cost = current[band - 1] + _EDIT_COSTS[texts.codes[stop - 1]]  # A letter precedes the first word.
            if text_start < stop <= text_stop and index:
                code, other = codes[index - 1], texts.codes[stop - 1]
                change = 0 if code == other else max(_EDIT_COSTS[code], _EDIT_COSTS[other])
                cost = min(cost, previous[band] + change, current[band - 1] + _EDIT_COSTS[other])
                if index > 1 and stop > text_start + 1 and code == texts.codes[stop - 2] and other == codes[index - 2]:
                    cost = min(cost, earlier[band] + change)
            current[band] = cost
            lowest = min(lowest, cost)
        if lowest > max_edits:
            return 0.0

    edits = _FORBIDDEN
    for band in range(1, width + 1):
        stop = start + len(codes) + band - 1 - max_edits
        if text_start <= stop <= text_stop and texts.breaks[stop] >= WORD_BREAK:
            edits = min(edits, costs[len(codes) % 3, band])
    return 1 - edits / len(codes) if edits <= max_edits else 0.0


@kernel_step
def _seed_extends(texts: Letters, row: int, stop: int, items: _Items, item: int, item_stop: int) -> bool:
    """Tell whether the match of a seed goes on for as many letters again, which a chance match seldom does."""
    before = after = 0
    available = min(stop - texts.offsets[row], item_stop - items.starts[item], 2 * _SEED_LETTERS)
    while before < available and texts.codes[stop - before - 1] == items.codes[item_stop - before - 1]:
        before += 1
    available = min(texts.offsets[row + 1] - stop, items.stops[item] - item_stop, _SEED_LETTERS)
    while after < available and texts.codes[stop + after] == items.codes[item_stop + after]:
        after += 1
    return before + after >= 2 * _SEED_LETTERS


@kernel_step
def _ngram_coverage(texts: Letters, row: int, start: int, items: _Items, item: int) -> float:
    """Return the share of a long item's own letters that lie in an n-gram which the text has near `start`."""
    item_start, item_stop = items.starts[item], items.stops[item]
    length = item_stop - item_start
    window_start = max(texts.offsets[row], start - length)
    window_stop = min(texts.offsets[row + 1], start + 2 * length)
    size = 1
    while size < 2 * (window_stop - window_start):
        size *= 2
    ngrams = np.zeros(size, np.uint64)
    for stop in range(window_start + _NGRAM_LETTERS, window_stop + 1):
        ngram = hash_letters(texts.codes, stop - _NGRAM_LETTERS, stop)
        ngrams[find_slot(ngrams, ngram)] = ngram

    covered = covered_until = 0
    for position in range(item_start, item_stop):
        stop = position + _NGRAM_LETTERS
        if stop <= item_stop and ngrams[find_slot(ngrams, hash_letters(items.codes, position, stop))]:
            covered_until = stop
        if items.is_shared[position]:
            continue
        if position < covered_until:
            covered += 1
        elif is_digit(items.codes[position]) and items.own_letters[item] < _MIN_LETTERS_WITH_OTHER_NUMBERS:
            return 0.0
    return float(covered / items.own_letters[item])
