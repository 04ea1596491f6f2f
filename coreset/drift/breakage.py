"""Breakage: a sort of row that is common in one data set and all but absent from the other.

A few percent of such rows leave a column's gap small, yet no ordinary sample has them.
"""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from coreset.arrays import Float64Array
from coreset.divergence.divergence import normalize
from coreset.divergence.significance import excess_p_value
from coreset.drift.periods import range_of_periods
from coreset.drift.sketching import buckets_of, count_far, unnamed
from coreset.features.categorical import CategoricalAxis
from coreset.features.cell_values import MISSING
from coreset.features.date_parts import is_calendar_word
from coreset.features.numeric import NumericAxis
from coreset.features.type_inference import Column
from coreset.model.profile import Sketch
from coreset.report.histograms import (
    describe_new_levels,
    describe_share_change,
    format_percent,
    format_value,
    quote_level,
)

FOLD = 10  # a share that changes by this factor counts from a gap that is as many times below the tolerance
_NEAR = 0.05  # a common value that moved by less than this share of itself is no new one
_MOST_CODES = 32


@dataclass(frozen=True)
class Share:
    count: float
    rows: float

    @property
    def value(self) -> float:
        return min(1.0, float(self.count / self.rows))


@dataclass(frozen=True)
class Suspect:
    """A sort of row that would be breakage if it were much more common on one side."""

    change: str
    fuller: Share
    emptier: Share
    tries: int = 1  # how many sorts it is the worst of

    @property
    def size(self) -> float:
        return self.fuller.value - self.emptier.value

    def matters(self, tolerance: float) -> bool:
        is_manifold = self.fuller.value >= FOLD * self.emptier.value
        return self.size > 0 and self.size >= (tolerance / FOLD if is_manifold else tolerance)

    @property
    def p_value(self) -> float:
        return self.tries * excess_p_value(self.fuller.count, self.emptier.count, self.fuller.rows, self.emptier.rows)


def _grown(what: str, ours: Share, theirs: Share, tries: int = 1) -> Suspect:
    return Suspect(describe_share_change(what, ours.value, theirs.value), theirs, ours, tries)


def _shrunk(what: str, ours: Share, theirs: Share, tries: int = 1) -> Suspect:
    return Suspect(describe_share_change(what, ours.value, theirs.value), ours, theirs, tries)


def _share(counts: Float64Array, bins: int | slice) -> Share:
    return Share(counts[bins].sum(), counts.sum())


def _most_lost(ours: Float64Array, theirs: Float64Array, bins: slice) -> int:
    return int(bins.start + np.argmax((normalize(ours) - FOLD * normalize(theirs))[bins]))


@dataclass(frozen=True)
class NumberCheck:
    """A column of numbers: both sides' counts on its axis, the parent's sketch, and a sample of the other's values."""

    column: Column
    axis: NumericAxis
    ours: Float64Array
    theirs: Float64Array
    sketch: Sketch
    values: Float64Array

    def suspects(self, continues: bool) -> Iterator[Suspect]:
        yield from self._missing()
        is_counter = continues and len(self.axis.edges) and not range_of_periods(self.column, self.axis)
        if not is_counter:
            yield from self._far()
        if not continues and self.ours[:-1].any():
            yield from self._piled()
            yield from self._lost_code()

    def _missing(self) -> Iterator[Suspect]:
        missing = _share(self.ours, -1), _share(self.theirs, -1)
        yield _grown("missing values", *missing)
        yield _shrunk("missing values", *missing)
        yield _grown("filled cells", _share(self.ours, slice(-1)), _share(self.theirs, slice(-1)))

    def _far(self) -> Iterator[Suspect]:
        counts = count_far(self.values, self.column, self.axis)
        for side, ours, theirs in zip(("below", "above"), self.sketch.counts, counts, strict=True):
            found = Share(theirs, len(self.values))
            change = f"{format_percent(found.value)} of rows lie far {side} P's range"
            yield Suspect(change, found, Share(ours, self.sketch.rows))

    def _piled(self) -> Iterator[Suspect]:
        """One value, such as a sentinel or a default, held against all of the parent's rows that may be near it."""
        distinct, counts = np.unique(self.values[np.isfinite(self.values)], return_counts=True)
        if not len(distinct):
            return
        reach = 0 if self._has_codes() else _NEAR * np.abs(distinct)
        below = np.append(0, self.ours.cumsum())
        with np.errstate(over="ignore"):
            first, last = np.searchsorted(self.axis.edges, [distinct - reach, distinct + reach])
        near = below[last + 1] - below[first]
        worst = np.argmax(counts / len(self.values) - FOLD * near / self.ours.sum())
        found = Share(counts[worst], len(self.values))
        shown = format_value(distinct[worst], self.column)
        change = f"{format_percent(found.value)} of rows hold {shown}, which is rare in P"
        yield Suspect(change, found, Share(near[worst], self.ours.sum()), len(distinct))

    def _lost_code(self) -> Iterator[Suspect]:
        if not self._has_codes():
            return
        place = _most_lost(self.ours, self.theirs, slice(1, -2))
        value = format_value(self.axis.edges[place - 1 : place + 1].mean(), self.column)
        yield _shrunk(f"the value {value}", _share(self.ours, place), _share(self.theirs, place), _MOST_CODES)

    def _has_codes(self) -> bool:
        """Whether a few values, each with empty bins on both sides, hold nearly all rows. They are then levels."""
        present = self.ours[:-1]
        is_lone = (present[:-2] == 0) & (present[2:] == 0)
        codes = present[1:-1][is_lone]
        return bool(np.count_nonzero(codes) <= _MOST_CODES and codes.sum() > 0.9 * present.sum())


@dataclass(frozen=True)
class WordCheck:
    """A column's words in a sample of the other. A category has an axis, with both sides' counts on it."""

    column: Column
    sketch: Sketch
    words: Counter[str]
    axis: CategoricalAxis | None = None
    ours: Float64Array | None = None
    theirs: Float64Array | None = None

    def suspects(self, continues: bool) -> Iterator[Suspect]:
        yield self._most_grown([MISSING])
        if not continues:
            yield self._most_grown(list(self.words))
            yield from self._new(self.words)
            yield from self._lost()
        elif self.axis and self.axis.levels and all(map(is_calendar_word, filter(None, self.axis.levels))):
            strangers = {word: count for word, count in self.words.items() if not is_calendar_word(word)}
            yield from self._new(Counter(strangers))

    def _most_grown(self, words: list[str]) -> Suspect:
        counts, rows = self._parent_counts(words)
        theirs = np.array([self.words[word] for word in words])
        worst = int(np.argmax(theirs / self.words.total() - FOLD * counts / rows))
        what = self._name_of(words[worst])
        return _grown(what, Share(counts[worst], rows[worst]), Share(theirs[worst], self.words.total()), len(words))

    def _name_of(self, word: str) -> str:
        if self.column.reason == "id" and word != MISSING:
            return "ids of another form"
        return quote_level(word)

    def _parent_counts(self, words: list[str]) -> tuple[Float64Array, Float64Array]:
        """Each word's rows in the parent, and out of how many. A word with no name gets its whole bucket's."""
        counts = self.sketch.counts[buckets_of(words, self.column, len(self.sketch.counts))]
        rows = np.full(len(words), float(self.sketch.rows))
        if self.axis is None or self.ours is None:
            return counts, rows
        bins = self.axis.bins_of(words)
        is_named = bins < len(self.axis.levels)
        return np.where(is_named, self.ours[bins], counts), np.where(is_named, self.ours.sum(), rows)

    def _new(self, words: Counter[str]) -> Iterator[Suspect]:
        """By chance, as many new rows find an empty bucket as the parent has rows alone in one (Good, 1953)."""
        buckets = self.sketch.counts
        words = unnamed(words, self.axis)
        is_new = buckets[buckets_of(words, self.column, len(buckets))] == 0
        new = Counter({word: count for (word, count), flag in zip(words.items(), is_new, strict=True) if flag})
        if not new:
            return
        # Pairs add to that estimate's variance, and only new words that fall into empty buckets are seen.
        usual = np.count_nonzero(buckets == 1) + 3 * np.sqrt(2 * np.count_nonzero(buckets == 2))
        seen = float(np.mean(buckets == 0))
        found = Share(new.total(), seen * self.words.total())
        named = [] if self.column.reason == "id" else [word for word, _ in new.most_common()]
        yield Suspect(describe_new_levels(found.value, named), found, Share(usual, seen * self.sketch.rows))

    def _lost(self) -> Iterator[Suspect]:
        if self.axis is None or self.ours is None or self.theirs is None or not self.axis.levels:
            return
        levels = self.axis.levels
        place = _most_lost(self.ours, self.theirs, slice(0, len(levels)))
        yield _shrunk(quote_level(levels[place]), _share(self.ours, place), _share(self.theirs, place), len(levels))
