"""Parse numbers that have a suffix: a unit, a magnitude word, an accountant's "Dr" or "Cr", or a statistician's flag.

Many suffixes have two meanings: "m" is metres or millions, and "Cr" is credit or crore. So the suffixes of a column are
read together. They must be all magnitudes, all compatible units, debits and credits, or all flags, or else the column
is not read as numbers.
"""

import re
from collections import Counter

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from coreset.arrays import BoolArray, Float64Array
from coreset.io.interop import from_numpy, map_strings
from coreset.io.numbers import CURRENCY, SUFFIXED_NUMBER, match_regex, parse_number_strings

SCALE = "scale"  # This takes the place of a unit for a column whose suffixes are magnitudes.

_MIN_DISTINCT_AMOUNTS = 20  # A column of numbers with suffixes is a category unless it has this many distinct amounts.
_MAX_DISTINCT_SUFFIXES = 8  # With more, the letters are part of a code.
_MIN_SCALE_RATIO = 1000  # Plain numbers that are this much larger than the suffixed ones show the suffix to be a scale.

_SCALE_WORDS = {
    1e3: "k thousand tsd",
    1e5: "l lac lacs lakh lakhs",
    1e6: "m mm mn mln mio million",
    1e7: "cr crore crores",
    1e9: "b bn bln mrd billion",
    1e12: "t tn trn trillion",
}
_SCALES = {word: factor for factor, words in _SCALE_WORDS.items() for word in words.split()}
_AMBIGUOUS_SCALES = frozenset({"l", "L", "m", "mm", "cr", "Cr", "CR", "b", "t", "T"})  # These are units or flags too.
# A column with no unit is parsed with these factors. Older model files rely on the magnitudes among them.
_DEFAULT_FACTORS = {"k": 1e3, "K": 1e3, "M": 1e6, "mn": 1e6, "B": 1e9, "bn": 1e9, "Cr": -1.0, "CR": -1.0, "cr": -1.0}
_METRIC_PREFIXES = {"µ": 1e-6, "m": 1e-3, "c": 1e-2, "": 1.0, "k": 1e3, "K": 1e3, "M": 1e6, "G": 1e9, "T": 1e12}
_METRIC_UNIT = re.compile(f"(?P<prefix>{'|'.join(_METRIC_PREFIXES)})(?P<base>g|m|s|l|L|B|W|Wh|Hz|V)")
_FOOTNOTE_MARK = re.compile(r"[*†]*|[(\[]\w[)\]]")
_FLAG = re.compile(r"[bcdefnprsuz]{1,3}|[A-JP-S]")  # Such as "p" for provisional, and "E" for estimated.


def parse_suffixed_numbers(cells: pa.Array, decimal: str, unit: str) -> Float64Array:
    """Parse numbers of which some have a suffix. `unit` is what `infer_unit` returned for the column."""
    amounts, suffixes = _split_suffixes(cells)
    factors = map_strings(suffixes, lambda suffix: _suffix_factor(suffix, unit))
    suffixed_values = parse_number_strings(amounts, decimal) * factors
    plain_values = parse_number_strings(cells, decimal)
    return np.where(np.isnan(plain_values), suffixed_values, plain_values)


def _suffix_factor(suffix: str, unit: str) -> float:
    """Return what a suffix multiplies its number by, or NaN if it is not compatible with the column's unit."""
    if not unit or _FOOTNOTE_MARK.fullmatch(suffix):
        return _DEFAULT_FACTORS.get(suffix, 1.0)
    if unit == SCALE:
        return _SCALES.get(suffix.lower(), np.nan)
    given, wanted = _METRIC_UNIT.fullmatch(suffix), _METRIC_UNIT.fullmatch(unit)
    if given and wanted and given["base"] == wanted["base"]:
        return _METRIC_PREFIXES[given["prefix"]] / _METRIC_PREFIXES[wanted["prefix"]]
    return 1.0 if suffix.lower() == unit.lower() else np.nan


def infer_unit(cells: pa.Array, amounts: Float64Array) -> str | None:
    """Return how to read a column's suffixes, or None if they are not compatible.

    The answer is SCALE, the metric unit to convert to, or an empty string for flags, debits and credits, or one unit.
    """
    written = _split_suffixes(cells)[1]
    counts = Counter(suffix for suffix in written.drop_null().to_pylist() if not _FOOTNOTE_MARK.fullmatch(suffix))
    folded = {suffix.lower() for suffix in counts}
    metric = [match for suffix, _ in counts.most_common() if (match := _METRIC_UNIT.fullmatch(suffix))]
    is_metric = bool(metric) and all(np.isfinite(_suffix_factor(suffix, metric[0][0])) for suffix in counts)
    if counts and folded <= _SCALES.keys():
        has_suffix = map_strings(written, counts.__contains__) == 1
        is_money = bool(match_regex(cells.filter(from_numpy(has_suffix)), CURRENCY).any())
        is_certain = not counts.keys() <= _AMBIGUOUS_SCALES or (len(folded) > 1 and not is_metric)
        if is_certain or _are_far_smaller(amounts, has_suffix) or (is_money and folded != {"cr"}):
            return SCALE
        if folded == {"cr"} and (is_money or has_suffix[~np.isnan(amounts)].all()):
            return None  # Nothing tells credit from crore.
    if is_metric:
        return metric[0][0]
    are_compatible = len(folded) <= 1 or folded == {"dr", "cr"} or all(map(_FLAG.fullmatch, counts))
    return "" if are_compatible and "B" not in counts else None


def _are_far_smaller(amounts: Float64Array, is_marked: BoolArray) -> bool:
    marked, others = (np.abs(amounts[mask & np.isfinite(amounts)]) for mask in (is_marked, ~is_marked))
    return bool(len(marked) and len(others) and np.median(others) > _MIN_SCALE_RATIO * np.median(marked))


def strip_suffixes(cells: pa.Array) -> pa.Array:
    """Return the amount of each cell that has one, and the other cells as they are."""
    amounts, _ = _split_suffixes(cells)
    return pc.coalesce(amounts, cells)


def are_measurements(cells: pa.Array) -> bool:
    """Test whether there are many amounts and few suffixes. Seats such as 12A and plans such as 4 GB are categories."""
    amounts, suffixes = (part.drop_null() for part in _split_suffixes(cells))
    distinct_count = len(amounts.unique())
    if distinct_count < _MIN_DISTINCT_AMOUNTS or len(suffixes.unique()) > _MAX_DISTINCT_SUFFIXES:
        return False
    has_fractions = bool(match_regex(amounts, r"[.,]\d").any())
    return has_fractions or distinct_count > min(len(amounts) / 2, 500)


def _split_suffixes(cells: pa.Array) -> tuple[pa.Array, pa.Array]:
    """Return the amounts and the suffixes. Both are null for a cell of any other form."""
    amounts, suffixes = pc.extract_regex(cells, SUFFIXED_NUMBER.pattern).flatten()
    return amounts, suffixes
