"""Encode categorical columns, without storing values that could be personal.

A *level* is one category of such a column, however it is written: " Cat" and "cat" are one level, and so are "1.0" and
"1". Groups, keys and exact duplicates are compared by their stored values instead.
"""

import math
import re
from collections import Counter, defaultdict
from dataclasses import dataclass
from unicodedata import normalize
from zlib import crc32

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from coreset.arrays import BinArray
from coreset.io.interop import ArrowArray, combine_chunks, to_python_values, view_values
from coreset.io.value_formats import MISSING_MARKERS, YES_OR_NO, ValueFormat, parse_numbers

MISSING = ""  # Every missing value is normalised to this.
MAX_EXACT_INTEGER = 2**53  # From here on, different integers may be equal as floats.

# A country, a blood group or a grade may be written like these, so they are levels of their own, and not missing.
_AMBIGUOUS_MARKERS = {"na", "none", "nil", "nan", "nat", "missing", "-", "--", "---", "."}
CERTAIN_MARKERS = {marker for marker in MISSING_MARKERS if marker not in _AMBIGUOUS_MARKERS and "*" not in marker}
_MAX_CODE_LENGTH = 2  # Letter case may carry meaning only in values as short as this.

_MIN_ROWS_FOR_NAME = 10  # A level with fewer rows could identify someone, so a model never holds its name.
_HASHED_BINS = 64  # The levels without a name share this many bins.
_MAX_NAMED_LEVELS = 190  # With the hashed bins, these must fit in a byte and leave a value for pooled levels.
_FIRST_HASHED_CODE = 256
_HASHED_CODES = 2**16 - _FIRST_HASHED_CODE
_EMAIL_OR_PHONE = re.compile(r"\w@[\w-]+\.\w|^\+\d[\d ()-]{7,}$")


def is_binary(arrow_type: pa.DataType) -> bool:
    return arrow_type in (pa.binary(), pa.large_binary(), pa.binary_view())


def factorize_values(cells: ArrowArray, value_format: ValueFormat) -> tuple[NDArray[np.int32], list[str]]:
    """Return each cell's code, and the normalised value for each code, in order of first appearance.

    Each distinct cell has its own code, so two codes may have the same normalised value. Markers such as "null" become
    `MISSING`.
    """
    cells = combine_chunks(cells)
    if pa.types.is_dictionary(cells.type):
        cells = cells.dictionary_decode()
    if pa.types.is_null(cells.type) or pa.types.is_float16(cells.type):
        cells = cells.cast(pa.float64())
    if isinstance(cells, pa.ExtensionArray):
        cells = cells.storage
    encoded = cells.dictionary_encode(null_encoding="encode")
    return view_values(encoded.indices, np.int32), _normalize_values(encoded.dictionary, value_format)


def count_values(cells: ArrowArray, value_format: ValueFormat) -> Counter[str]:
    """Count how often each normalised value occurs."""
    codes, values = factorize_values(cells, value_format)
    counts = Counter[str]()
    for value, count in zip(values, np.bincount(codes).tolist(), strict=True):
        counts[value] += count
    return counts


def factorize_levels(
    cells: ArrowArray, value_format: ValueFormat, case_sensitive: bool
) -> tuple[NDArray[np.int32], list[str]]:
    """Return each cell's code, and the level for each code. Values that are equal after normalising share a level.

    A level is named by the first of its values to appear.
    """
    codes, values = factorize_values(cells, value_format)
    levels: list[str] = []
    level_codes: dict[str, int] = {}
    new_codes = []
    for value in values:
        key = fold_case(value, case_sensitive)
        if key not in level_codes:
            level_codes[key] = len(levels)
            levels.append(value)
        new_codes.append(level_codes[key])
    if len(levels) < len(values):
        codes = np.array(new_codes, np.int32)[codes]
    return codes, levels


def fold_case(value: str, case_sensitive: bool) -> str:
    return value if case_sensitive else value.casefold()


def is_case_sensitive(counts: Counter[str]) -> bool:
    """Infer whether letter case tells levels apart, as with the grades a and A or the genotypes Aa and AA.

    It does if short values are common in more than one case. A rare variant is more likely a typing error, and so
    is any variant of an answer in a column of yes and no.
    """
    variant_counts = defaultdict(list)
    for value, count in counts.items():
        if len(value) <= _MAX_CODE_LENGTH:
            variant_counts[value.casefold()].append(count)
    answers = {word: YES_OR_NO[word] for word in map(str.casefold, counts) if word in YES_OR_NO}
    typed = answers if len(set(answers.values())) == 2 else {}
    mixed_case = [variants for value, variants in variant_counts.items() if len(variants) > 1 and value not in typed]
    majority_rows = sum(map(max, mixed_case))
    minority_rows = sum(map(sum, mixed_case)) - majority_rows
    return minority_rows > majority_rows / 3


def _normalize_values(distinct: pa.Array, value_format: ValueFormat) -> list[str]:
    values = [_normalize_string(cell) for cell in to_python_values(distinct)]
    values = [MISSING if value.casefold() in CERTAIN_MARKERS else value for value in values]
    if value_format.value_type in ("text", "date"):
        return values
    if value_format.value_type == "number" and pa.types.is_integer(distinct.type):
        return values
    numbers = parse_numbers(distinct, value_format).tolist()
    return [_normalize_number(number, value, value_format) for number, value in zip(numbers, values, strict=True)]


def _normalize_string(cell: object) -> str:
    """Collapse white space, and apply Unicode's compatibility normalisation."""
    is_missing = cell is None or (isinstance(cell, float) and math.isnan(cell))
    value = MISSING if is_missing else " ".join(str(cell).split())
    return value if value.isascii() else normalize("NFKC", value)


def _normalize_number(number: float, written: str, value_format: ValueFormat) -> str:
    """Return the canonical form of a parsed number or boolean. A value that a float cannot hold stays as written."""
    if math.isnan(number):
        return MISSING if written.casefold() in MISSING_MARKERS else written
    if value_format.value_type == "boolean" and number in (0, 1):
        return "true" if number else "false"
    if abs(number) >= MAX_EXACT_INTEGER:
        return written
    return repr(number + 0.0).removesuffix(".0")  # Adding 0.0 turns -0.0 into 0.0.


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
    """Return whether even the frequent levels could identify people.

    They could if they are contact details, or if there are hundreds of levels with a few rows each, as with customers.
    """
    rare_rows = sum(count for count in level_counts.values() if count < _MIN_ROWS_FOR_NAME)
    present_rows = level_counts.total() - level_counts[MISSING]
    are_mostly_rare = len(level_counts) > _MAX_NAMED_LEVELS and rare_rows > present_rows / 2
    return are_mostly_rare or any(_EMAIL_OR_PHONE.search(level) for level in frequent_levels)
