"""Encode a column of categories as a histogram bin and a level code, without storing names that could be personal."""

import re
from collections import Counter
from dataclasses import dataclass
from zlib import crc32

import numpy as np

from coreset.arrays import BinArray
from coreset.features.cell_values import MISSING, fold_case

_MIN_ROWS_FOR_NAME = 10  # A level with fewer rows could identify someone, so a model never holds its name.
_HASHED_BINS = 64  # The levels without a name share this many bins.
_MAX_NAMED_LEVELS = 190  # With the hashed bins, these must fit in a byte and leave a value for pooled levels.
_FIRST_HASHED_CODE = 256
_HASHED_CODES = 2**16 - _FIRST_HASHED_CODE
_EMAIL_OR_PHONE = re.compile(r"\w@[\w-]+\.\w|^\+\d[\d ()-]{7,}$")


@dataclass(frozen=True)
class CategoricalAxis:
    """A histogram axis with a bin for each named level. All other levels are hashed into the bins that follow."""

    name: str
    levels: list[str]  # The named levels, the most frequent first.
    case_sensitive: bool
    squared_distance: float = 2.0  # The squared distance between two levels. It is 2 for plain one-hot encoding.

    @property
    def bin_count(self) -> int:
        return len(self.levels) + _HASHED_BINS

    def bins_of(self, values: list[str]) -> BinArray:
        """Return the bin of each normalised value."""
        named = {fold_case(level, self.case_sensitive): index for index, level in enumerate(self.levels)}
        keys = (fold_case(value, self.case_sensitive) for value in values)
        bins = [named[key] if key in named else len(named) + crc32(key.encode()) % _HASHED_BINS for key in keys]
        return np.array(bins, np.uint16)

    def level_codes(self, values: list[str], bins: BinArray) -> BinArray:
        """Return a code for each value, given its bin. Unlike the bins, the codes tell unnamed levels apart.

        A named level's code is its bin. The other levels are hashed to the 16-bit numbers that no bin uses.
        """
        codes = bins.copy()
        for index in np.flatnonzero(bins >= len(self.levels)).tolist():
            key = fold_case(values[index], self.case_sensitive)
            codes[index] = _FIRST_HASHED_CODE + crc32(key.encode()) % _HASHED_CODES
        return codes


def fit_categorical_axis(name: str, counts: Counter[str], case_sensitive: bool) -> CategoricalAxis:
    """Choose the levels that are named, given how often each normalised value occurs.

    A level is named by its most frequent variant. Levels with equal counts stay in order of first appearance, so that
    their order does not depend on how they are written.
    """
    variants: dict[str, str] = {}
    for value, count in counts.items():
        key = fold_case(value, case_sensitive)
        if key not in variants or count > counts[variants[key]]:
            variants[key] = value
    level_counts = _count_levels(counts, case_sensitive)
    frequent = level_counts.most_common(_MAX_NAMED_LEVELS)
    levels = [variants[key] for key, count in frequent if count >= _MIN_ROWS_FOR_NAME]
    return CategoricalAxis(name, [] if _may_identify_people(level_counts, levels) else levels, case_sensitive)


def one_hot_variance(counts: Counter[str], case_sensitive: bool) -> float:
    """Return the total variance of a category's one-hot columns, which is its Gini impurity."""
    row_count = counts.total()
    return 1 - sum((count / row_count) ** 2 for count in _count_levels(counts, case_sensitive).values())


def _count_levels(counts: Counter[str], case_sensitive: bool) -> Counter[str]:
    level_counts = Counter[str]()
    for value, count in counts.items():
        level_counts[fold_case(value, case_sensitive)] += count
    return level_counts


def _may_identify_people(level_counts: Counter[str], frequent_levels: list[str]) -> bool:
    """Return whether even the frequent levels may be people.

    That is so for contact details, and for hundreds of levels that mostly have a few rows each, as customers do.
    """
    rare_rows = sum(count for count in level_counts.values() if count < _MIN_ROWS_FOR_NAME)
    present_rows = level_counts.total() - level_counts[MISSING]
    are_mostly_rare = len(level_counts) > _MAX_NAMED_LEVELS and rare_rows > present_rows / 2
    return are_mostly_rare or any(_EMAIL_OR_PHONE.search(level) for level in frequent_levels)
