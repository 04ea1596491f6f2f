"""Numbers with a few letters beside them: a unit, a statistician's flag, Dr or Cr."""

import re

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from coreset.tables.bridge import by_word, from_numpy
from coreset.tables.values.numbers import read_numbers

_PATTERN = r"^\s*[<>≤≥~]?=?(?P<amount>[^A-Za-z]*\d) ?(?P<tag>[A-Za-z°µ²³/*†]{1,4}|[(\[]\w[)\]]|)\s*$"
TAGGED_NUMBER = re.compile(_PATTERN)
_FACTORS = {"k": 1e3, "K": 1e3, "M": 1e6, "mn": 1e6, "B": 1e9, "bn": 1e9, "Cr": -1.0, "CR": -1.0, "cr": -1.0}
_MOST_TAGS, _LEAST_AMOUNTS = 8, 20


def read_tagged(cells: pa.Array, decimal: str) -> NDArray[np.float64]:
    """Strings as numbers, with NaN for all that are none. A tag counts only if it is a magnitude or a credit."""
    amounts, tags = _split(cells)
    tagged = read_numbers(amounts, decimal) * by_word(tags, lambda tag: _FACTORS.get(tag, 1.0))
    plain = read_numbers(cells, decimal)
    return np.where(np.isnan(plain), tagged, plain)


def without_tags(cells: pa.Array) -> pa.Array:
    """Only the amount of each cell that has one, and the other cells as they are."""
    return pc.coalesce(_split(cells)[0], cells)


def are_measurements(cells: pa.Array, values: NDArray[np.float64]) -> bool:
    """Few tags on many amounts. Seats such as 12A and plans such as 4 GB have too few, and stay categories."""
    is_read = ~np.isnan(values)
    amounts, tags = _split(cells.filter(from_numpy(is_read)))
    distinct = len(amounts.unique())
    has_fractions = bool(pc.any(pc.match_substring_regex(amounts, r"[.,]\d")).as_py())
    is_varied = distinct >= _LEAST_AMOUNTS and (has_fractions or distinct > min(len(amounts) / 2, 500))
    return is_varied and len(tags.unique()) <= _MOST_TAGS


def _split(cells: pa.Array) -> list[pa.Array]:
    """The amounts and the tags, which are null for a cell of another form."""
    return list(pc.extract_regex(cells, _PATTERN).flatten())
