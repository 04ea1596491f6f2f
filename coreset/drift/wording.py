"""New wording: texts with a word, a pair, an opening or an ending that is common in Q and all but absent from P.

P's terms are known only by hashed buckets, so a model file serves as well as its rows.
"""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import chain, compress

import numpy as np
from numpy.typing import NDArray
from scipy.special import bdtrc

from coreset.arrays import IntArray
from coreset.drift.breakage import FOLD, Share, Suspect
from coreset.features.terms import buckets_of_terms, count_novelty
from coreset.features.type_inference import Column
from coreset.model.profile import Sketch
from coreset.report.histograms import format_percent

_SURPRISE = 1e-4  # a term is new only if chance would put so many of its texts in Q less often than this
_NAMED = 3
_WORTH_OF_A_WORD = 1.05  # a longer term is named if it is nearly as common


@dataclass(frozen=True)
class NewWording(Suspect):
    """Chance always brings some new terms, so it has a test of its own."""

    chance: float = 1.0

    @property
    def p_value(self) -> float:
        return self.chance


@dataclass(frozen=True)
class WordingCheck:
    column: Column
    sketch: Sketch
    texts: list[set[str]]  # the terms of each text in a sample of the other

    def suspects(self, continues: bool) -> Iterator[Suspect]:
        assert self.sketch.terms is not None
        assert self.sketch.novelty is not None
        yield from self._recurring(self.sketch.terms, int(self.sketch.novelty.sum()))
        yield from self._foreign(self.sketch.novelty, count_novelty(self.texts, self.sketch.terms, own=False))

    def _foreign(self, ours: IntArray, theirs: IntArray) -> Iterator[Suspect]:
        """Texts of which many words are unknown, as in another language, even if no one word is common."""
        for step in range(1, len(ours)):
            found = Share(theirs[step:].sum(), theirs.sum())
            change = f"{format_percent(found.value)} of rows are largely of words that P lacks"
            yield Suspect(change, found, Share(ours[step:].sum(), ours.sum()))

    def _recurring(self, ours: NDArray[np.int32], rows: int) -> Iterator[Suspect]:
        counts = Counter(chain.from_iterable(self.texts))
        buckets = buckets_of_terms(counts, len(ours))
        theirs = np.array(list(counts.values()), np.int64)
        share = len(self.texts) / (len(self.texts) + rows)
        new = set(compress(counts, _is_new(theirs, theirs + ours[buckets], share)))
        totals = (ours + np.bincount(buckets, theirs, len(ours))).astype(np.int64)
        if not (holding := [terms & new for terms in self.texts if terms & new]):
            return
        found = Share(len(holding), len(self.texts))
        change = f"{format_percent(found.value)} of rows have wording that is rare in P: {_commonest(holding)}"
        yield NewWording(change, found, Share(0, rows), chance=_chance_of(len(holding), totals, share))


def _is_new(theirs: IntArray, totals: IntArray, share: float) -> NDArray[np.bool_]:
    """`share` is the part of all texts that Q has."""
    is_manifold = theirs * (1 - share) >= FOLD * (totals - theirs) * share
    return np.asarray(is_manifold & (bdtrc(theirs - 1, totals, share) < _SURPRISE))


def _chance_of(texts: int, totals: IntArray, share: float) -> float:
    """That new terms are in so many texts, if each term's texts fall to P and Q at random.

    The sum is compound Poisson, whose probabilities follow from one another (Panjer, 1981).
    """
    rates = np.zeros(texts + 1)  # how many new terms are expected with each number of texts, the last for any more
    for total, terms in zip(*np.unique(totals[totals > 0], return_counts=True), strict=True):
        theirs = np.arange(1, total + 1)
        chances = bdtrc(theirs - 1, total, share) - bdtrc(theirs, total, share)
        np.add.at(rates, theirs.clip(max=texts), terms * chances * _is_new(theirs, total, share))
    exactly = np.zeros(texts)
    exactly[0] = np.exp(-rates.sum())
    for count in range(1, texts):
        exactly[count] = (np.arange(1, count + 1) * rates[1 : count + 1]) @ exactly[count - 1 :: -1] / count
    return max(0.0, float(1 - exactly.sum()))


def _commonest(holding: list[set[str]]) -> str:
    """Each term that is named is the commonest in the texts that lack those before it."""
    named: list[str] = []
    while holding and len(named) < _NAMED:
        counts = Counter(chain.from_iterable(holding))
        term = max(counts, key=lambda term: (counts[term] * _WORTH_OF_A_WORD ** term.count(" "), term))
        named.append(f'"{term[:40]}"')
        holding = [terms for terms in holding if term not in terms]
    return ", ".join(named) + (", ..." if holding else "")
