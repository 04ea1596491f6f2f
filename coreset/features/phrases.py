"""The phrases that grew and shrank between two samples of texts."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from coreset.features.boilerplate import find_boilerplate, without_boilerplate
from coreset.features.table_sample import stratified_rows
from coreset.features.text import SPACELESS
from coreset.io.interop import from_numpy

_WORD = rf"[{SPACELESS}]|[^\W{SPACELESS}]+(?:'\w+)?"
_MOST_TEXTS, _MOST_CHARACTERS, _MOST_WORDS = 4_096, 500, 5
_LEAST_TEXTS = 10
_FALSE_SHARE = 0.05  # of the phrases that pass, chance is expected to explain no more
_ALMOST_ALL = 0.9
_EXAMPLES = 3


@dataclass(frozen=True)
class Phrase:
    words: str
    before: float  # the share of the texts that have it
    after: float
    examples: list[int]  # places in the sample where it is commoner

    @property
    def grew(self) -> bool:
        return self.after > self.before


def changed_phrases(before: pa.LargeStringArray, after: pa.LargeStringArray, count: int = 5) -> list[Phrase]:
    """Up to `count` that grew, then as many that shrank, each surest first.

    A change that chance explains is left out. A phrase is given at the greatest length that its texts share.
    """
    boilerplate = np.intersect1d(find_boilerplate(before), find_boilerplate(after))
    places = [stratified_rows(len(texts), _MOST_TEXTS) for texts in (before, after)]
    read = pa.concat_arrays([before.take(from_numpy(places[0])), after.take(from_numpy(places[1]))])
    words, presence = _phrases_in(without_boilerplate(read, boilerplate))
    is_after, rows = np.arange(len(read)) >= len(places[0]), np.concatenate(places)
    phrases = []
    for is_commoner in (is_after, ~is_after):
        for column in _telling(words, presence, is_commoner, count):
            has_it = _texts_with(presence, column)
            examples = rows[has_it & is_commoner][:_EXAMPLES].tolist()
            shares = float(has_it[~is_after].mean()), float(has_it[is_after].mean())
            phrases.append(Phrase(words[column], *shares, examples))
    return phrases


def _phrases_in(texts: pa.LargeStringArray) -> tuple[list[str], Any]:
    """The phrases, and a sparse (texts, phrases) matrix of which text has which."""
    from sklearn.feature_extraction.text import CountVectorizer

    counter = CountVectorizer(token_pattern=_WORD, ngram_range=(1, _MOST_WORDS), min_df=_LEAST_TEXTS, binary=True)
    try:
        presence = counter.fit_transform(pc.utf8_slice_codeunits(texts, 0, _MOST_CHARACTERS).to_pylist())
    except ValueError:  # no phrase is in enough texts
        return [], None
    return counter.get_feature_names_out().tolist(), presence.tocsc()


def _telling(words: list[str], presence: Any, is_commoner: NDArray[np.bool_], count: int) -> list[int]:
    """Phrases that are commoner in the marked texts, of which each is mostly in texts that the others are not."""
    candidates = _significant(presence, is_commoner) if words else []
    chosen, is_unexplained = list[int](), is_commoner.copy()
    for column in candidates:
        has_it = _texts_with(presence, column) & is_commoner
        if is_unexplained[has_it].mean() > 0.5:
            longer = [other for other in candidates if words[column] in words[other]]
            as_common = np.array(longer)[has_it.astype(int) @ presence[:, longer] >= _ALMOST_ALL * has_it.sum()]
            chosen.append(max(as_common, key=lambda other: len(words[other])))
            is_unexplained &= ~has_it
        if len(chosen) == count:
            break
    return chosen


def _significant(presence: Any, is_commoner: NDArray[np.bool_]) -> list[int]:
    """By Fisher's exact test with Benjamini and Hochberg's correction, the surest first."""
    from scipy.stats import false_discovery_control, hypergeom

    counts = np.array([is_commoner, np.ones_like(is_commoner)], int) @ presence
    (marked, totals), which = np.unique(counts, axis=1, return_inverse=True)
    log_chances = hypergeom.logsf(marked - 1, len(is_commoner), is_commoner.sum(), totals)[which]
    order = np.argsort(log_chances, kind="stable")
    return list(order[false_discovery_control(np.exp(log_chances[order]).clip(max=1)) < _FALSE_SHARE / 2])


def _texts_with(presence: Any, column: int) -> NDArray[np.bool_]:
    return np.asarray(presence[:, [column]].toarray()[:, 0] > 0)
