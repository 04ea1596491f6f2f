"""Numbers with a few letters beside them: a unit, a statistician's flag, Dr or Cr."""

import re
from collections import Counter

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from coreset.io.bridge import by_word, from_numpy
from coreset.io.values.numbers import read_numbers

_PATTERN = r"^\s*[<>≤≥~]?=?(?P<amount>[^A-Za-z]*\d) ?(?P<tag>[A-Za-z°µ²³/*†]{1,4}|[(\[]\w[)\]]|)\s*$"
TAGGED_NUMBER = re.compile(_PATTERN)
_FACTORS = {"k": 1e3, "K": 1e3, "M": 1e6, "mn": 1e6, "B": 1e9, "bn": 1e9, "Cr": -1.0, "CR": -1.0, "cr": -1.0}
_PREFIXES = {"µ": 1e-6, "m": 1e-3, "c": 1e-2, "": 1.0, "k": 1e3, "K": 1e3, "M": 1e6, "G": 1e9, "T": 1e12}
_METRIC = re.compile(f"(?P<prefix>{'|'.join(_PREFIXES)})(?P<base>g|m|s|l|L|B|W|Wh|Hz|V)")
_MOST_TAGS, LEAST_AMOUNTS = 8, 20


def read_tagged(cells: pa.Array, decimal: str, unit: str) -> NDArray[np.float64]:
    """Strings as numbers, with NaN for all that are none. Multiples of the `unit` are converted to it."""
    amounts, tags = _split(cells)
    tagged = read_numbers(amounts, decimal) * by_word(tags, lambda tag: _factor(tag, unit))
    plain = read_numbers(cells, decimal)
    return np.where(np.isnan(plain), tagged, plain)


def _factor(tag: str, unit: str) -> float:
    """A tag that is no multiple of the unit, no magnitude and no credit changes nothing."""
    given, wanted = _METRIC.fullmatch(tag), _METRIC.fullmatch(unit)
    if given and wanted and given["base"] == wanted["base"]:
        return _PREFIXES[given["prefix"]] / _PREFIXES[wanted["prefix"]]
    return _FACTORS.get(tag, 1.0)


def find_unit(cells: pa.Array) -> str:
    """The commonest metric unit, or an empty string. B alone stands for billions."""
    tags = Counter(_split(cells)[1].drop_null().to_pylist())
    return next((tag for tag, _ in tags.most_common() if _METRIC.fullmatch(tag) and tag not in _FACTORS), "")


def without_tags(cells: pa.Array) -> pa.Array:
    """Only the amount of each cell that has one, and the other cells as they are."""
    return pc.coalesce(_split(cells)[0], cells)


def are_measurements(cells: pa.Array, values: NDArray[np.float64]) -> bool:
    """Few tags on many amounts. Seats such as 12A and plans such as 4 GB have too few, and stay categories."""
    is_read = ~np.isnan(values)
    amounts, tags = _split(cells.filter(from_numpy(is_read)))
    distinct = len(amounts.unique())
    has_fractions = bool(pc.any(pc.match_substring_regex(amounts, r"[.,]\d")).as_py())
    is_varied = distinct >= LEAST_AMOUNTS and (has_fractions or distinct > min(len(amounts) / 2, 500))
    return is_varied and len(tags.unique()) <= _MOST_TAGS


def _split(cells: pa.Array) -> list[pa.Array]:
    """The amounts and the tags, which are null for a cell of another form."""
    return list(pc.extract_regex(cells, _PATTERN).flatten())
