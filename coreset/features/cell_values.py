"""Normalise cells, so that one level of a category or one class of a label is recognised however it is written.

For example, " Cat" and "cat" are one level, and "1.0" and "1" are one class. Groups, keys and equal rows are told apart
by their stored values instead.
"""

import math
from collections import Counter, defaultdict
from unicodedata import normalize

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from coreset.io.interop import ArrowArray, combine_chunks, view_values
from coreset.io.value_formats import MISSING_MARKERS, ValueFormat, parse_numbers

MISSING = ""  # Every missing value is normalised to this.
MAX_EXACT_INTEGER = 2**53  # From here on, different integers may be equal as floats.

# A country, a blood group or a grade may be written like these, so they are levels of their own, and not missing.
_AMBIGUOUS_MARKERS = {"na", "none", "nil", "nan", "nat", "missing", "-", "--", "---", "."}
CERTAIN_MARKERS = {marker for marker in MISSING_MARKERS if marker not in _AMBIGUOUS_MARKERS and "*" not in marker}
_MAX_CODE_LENGTH = 2  # Letter case may carry meaning only in values as short as this.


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

    It does if short values are common in more than one case. A rare variant is more likely a typing error.
    """
    variant_counts = defaultdict(list)
    for value, count in counts.items():
        if len(value) <= _MAX_CODE_LENGTH:
            variant_counts[value.casefold()].append(count)
    contested = [variants for variants in variant_counts.values() if len(variants) > 1]
    majority_rows = sum(map(max, contested))
    minority_rows = sum(map(sum, contested)) - majority_rows
    return minority_rows > majority_rows / 3


def _normalize_values(distinct: pa.Array, value_format: ValueFormat) -> list[str]:
    values = [_normalize_string(cell) for cell in distinct.to_pylist()]
    values = [MISSING if value.casefold() in CERTAIN_MARKERS else value for value in values]
    if value_format.value_type in ("text", "date") or pa.types.is_integer(distinct.type):
        return values
    numbers = parse_numbers(distinct, value_format).tolist()
    return [_normalize_number(number, value, value_format) for number, value in zip(numbers, values, strict=True)]


def _normalize_string(cell: object) -> str:
    """Collapse white space, and apply Unicode's compatibility normalisation."""
    value = MISSING if cell is None else " ".join(str(cell).split())
    return value if value.isascii() else normalize("NFKC", value)


def _normalize_number(number: float, written: str, value_format: ValueFormat) -> str:
    """Return the canonical form of a parsed number or boolean. A value that a float cannot hold stays as written."""
    if math.isnan(number):
        return MISSING if written.casefold() in MISSING_MARKERS else written
    if value_format.value_type == "boolean":
        return "true" if number else "false"
    if abs(number) >= MAX_EXACT_INTEGER:
        return written
    return repr(number + 0.0).removesuffix(".0")  # Adding 0.0 turns -0.0 into 0.0.
