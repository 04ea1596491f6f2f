"""A column of categories as one histogram axis."""

import re
from collections import Counter
from dataclasses import dataclass
from zlib import crc32

import numpy as np
from numpy.typing import NDArray

from coreset.features.cell_values import MISSING, fold_case

LEAST_NAMED = 10  # a level with fewer rows could identify someone, so a model never holds its name
_ADDRESS = re.compile(r"\w@[\w-]+\.\w|^\+\d[\d ()-]{7,}$")  # of e-mail, or a telephone's
_MOST_NAMED, _UNNAMED_BINS = 190, 64  # the bins must fit in a byte, with one to spare for pooling


@dataclass(frozen=True)
class CategoricalAxis:
    """A bin for each named level, the commonest first. The other levels are hashed into the bins that follow."""

    name: str
    levels: list[str]
    case_sensitive: bool
    squared_distance: float = 2.0  # the squared distance between two levels; one-hot columns have 2

    @property
    def bin_count(self) -> int:
        return len(self.levels) + _UNNAMED_BINS

    def bins_of(self, words: list[str]) -> NDArray[np.uint16]:
        named = {fold_case(level, self.case_sensitive): place for place, level in enumerate(self.levels)}
        keys = (fold_case(word, self.case_sensitive) for word in words)
        bins = [named[key] if key in named else len(named) + crc32(key.encode()) % _UNNAMED_BINS for key in keys]
        return np.array(bins, np.uint16)


def fit_categories(name: str, counts: Counter[str], cased: bool) -> CategoricalAxis:
    """Each level is named by its commonest spelling. Ties go to the first seen, so no spelling changes the order."""
    totals, spellings = Counter[str](), dict[str, str]()
    for word, count in counts.items():
        key = fold_case(word, cased)
        totals[key] += count
        if count > counts[spellings.setdefault(key, word)]:
            spellings[key] = word
    levels = [spellings[key] for key, count in totals.most_common(_MOST_NAMED) if count >= LEAST_NAMED]
    return CategoricalAxis(name, [] if _are_people(totals, levels) else levels, cased)


def _are_people(totals: Counter[str], levels: list[str]) -> bool:
    """Addresses, or hundreds of levels that mostly have a few rows each: the commonest of them are somebody too."""
    rare = sum(count for count in totals.values() if count < LEAST_NAMED)
    is_sparse = len(totals) > _MOST_NAMED and 2 * rare > totals.total() - totals[MISSING]
    return is_sparse or any(_ADDRESS.search(level) for level in levels)
