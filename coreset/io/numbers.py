"""Numbers as people spell them."""

import re
from collections import Counter
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from coreset.io.interop import from_numpy, map_distinct, map_strings, to_floats, to_mask, view_values

_CURRENCY = r"(?:(?:US|R|C|A|NZ|HK)?[$€£¥₹₩₽₺₪]|USD|EUR|GBP|CHF|JPY|kr|zł)"
_PLAIN = r"^[-+]?(?:(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?|(?i:inf|infinity))$"
_SWAP_MARKS = bytes.maketrans(b",.", b".,")
_SURE_DECIMAL = r"[-+−(]?\D{{0,4}}(?:0?{0}\d+|\d+{0}(?:\d\d?|\d{{4,}})|\d{{4,}}{0}\d+|[\d{1}]+{1}\d{{3}}{0}\d+)[ %€)]*"
SURE_DECIMALS = {mark: re.compile(_SURE_DECIMAL.format(f"[{mark}]", other)) for mark, other in (".,", ",.")}
_NINES = re.compile(r"-?99+\.(0|9+)")
_LEAST_SENTINELS, _LEAST_OTHER_VALUES = 3, 5


def dressed_pattern(decimal: str) -> str:
    """A number with thousands separators, a currency or percent sign, or an accountant's minus."""
    group = f"[{',' if decimal == '.' else '.'} '’]"
    integer = rf"(?:[1-9]\d{{0,2}}(?:{group}\d{{3}})+|[1-9]\d?(?:{group}\d\d)+{group}\d{{3}}|\d+)"
    amount = rf"(?:{integer}(?:[{decimal}]\d*)?|[{decimal}]\d+)"
    signed = rf"[-+]? ?(?:{_CURRENCY} ?)?[-+]?{amount} ?(?:%|{_CURRENCY})?"
    return rf"^(?:{signed}-?|(?:{_CURRENCY} ?)?\({signed}\))$"


NUMBER = re.compile(
    rf"[-+]?(?:(?:\d+[.,]?\d*|[.,]\d+)(?:e[-+]?\d+)?|inf|infinity|∞)$|{dressed_pattern('.')}|{dressed_pattern(',')}",
    re.IGNORECASE,
)


def matches(cells: pa.Array, pattern: str) -> NDArray[np.bool_]:
    return to_mask(pc.match_substring_regex(cells, pattern))


def ends_in_digit(cells: pa.Array) -> NDArray[np.bool_]:
    if not len(cells) or not cells.buffers()[2]:
        return np.zeros(len(cells), bool)
    _, offsets, data = cells.buffers()
    width = np.int32 if cells.type == pa.string() else np.int64
    bounds: NDArray[Any] = np.frombuffer(offsets, width, cells.offset + len(cells) + 1)[cells.offset :]
    last = np.frombuffer(data, np.uint8)[bounds[1:] - 1]
    return (last >= ord("0")) & (last <= ord("9")) & (np.diff(bounds) > 0)


def read_numbers(cells: pa.Array, decimal: str) -> NDArray[np.float64]:
    """Strings as numbers, with NaN for all that are none."""
    cells = with_points(cells, decimal)
    if (values := _read_clean(cells)) is not None:
        return values
    cells = pc.ascii_trim_whitespace(cells)
    values, likely = np.full(len(cells), np.nan), ends_in_digit(cells)
    candidates = cells.filter(from_numpy(likely))
    clean = _read_clean(candidates)  # padding and gaps are the usual reasons to be here
    values[likely] = _read_plain(candidates) if clean is None else clean
    if (rest := np.isnan(values)).any():
        values[rest] = map_distinct(cells.filter(from_numpy(rest)), _read_dressed)
    return values


def with_points(cells: pa.Array, decimal: str) -> pa.Array:
    """Decimal commas become points, and points commas, in one pass over the column's bytes."""
    if decimal == "." or not len(cells):
        return cells
    own = pa.concat_arrays([cells])  # a slice shares the bytes of its whole
    valid, offsets, data = own.buffers()
    swapped = pa.py_buffer(data.to_pybytes().translate(_SWAP_MARKS))
    return pa.Array.from_buffers(own.type, len(own), [valid, offsets, swapped])


def _read_clean(cells: pa.Array) -> NDArray[np.float64] | None:
    """The numbers, if every cell is one as a program would write it."""
    try:
        cells[:32].cast(pa.float64())  # a cast does not stop at its first failure, and failures are slow
        return to_floats(cells.cast(pa.float64()))
    except pa.ArrowInvalid:
        return None


def _read_plain(cells: pa.Array) -> NDArray[np.float64]:
    values = np.full(len(cells), np.nan)
    plain = matches(cells, _PLAIN)
    values[plain] = to_floats(cells.filter(from_numpy(plain)).cast(pa.float64()))
    return values


def _read_dressed(cells: pa.Array) -> NDArray[np.float64]:
    if len(cells) < 100 and not re.search(r"(?i)[\d∞]|inf", "".join(filter(None, cells.to_pylist()))):
        return np.full(len(cells), np.nan)
    replace = pc.replace_substring_regex
    cells = replace(replace(pc.utf8_trim_whitespace(pc.utf8_normalize(cells, "NFKC")), "[−–]", "-"), "∞", "inf")
    values = _read_plain(cells)
    dressed = np.isnan(values) & matches(cells, dressed_pattern("."))
    amounts = cells.filter(from_numpy(dressed))
    values[dressed] = _read_plain(replace(amounts, r"[^\d.]+", "")) * np.where(matches(amounts, r"[-(]"), -1, 1)
    return values


def are_codes(cells: pa.Array, values: NDArray[np.float64]) -> bool:
    """Whole numbers with leading zeros, or with more digits than float64 keeps, name things and measure nothing."""
    read = values[np.isfinite(values)]
    if not len(read) or (read != np.floor(read)).any():
        return False
    digits = np.floor(np.log10(np.maximum(np.abs(values), 1))) + 1 + (values < 0)
    lengths = view_values(pc.binary_length(pc.ascii_trim_whitespace(cells)).cast(pa.int64()), np.int64)
    suspects = (lengths > digits) | (np.abs(values) >= 2**53)
    if not suspects.any():
        return False
    return bool(matches(cells.filter(from_numpy(suspects)), r"^\s*(?:0\d+|[1-9]\d{15,})\s*$").any())


def find_sentinel(values: NDArray[np.float64]) -> float | None:
    """A run of nines, such as -9999, that recurs far from every other value, and so stands for a missing one."""
    for end in (np.fmin.reduce(values, initial=np.nan), np.fmax.reduce(values, initial=np.nan)):
        if _NINES.fullmatch(str(end)) and _stands_apart(end, values):
            return float(end)
    return None


def _stands_apart(end: float, values: NDArray[np.float64]) -> bool:
    """A positive one must lie farther off, since it may be a price or a cap."""
    others = np.unique(values[np.isfinite(values) & (values != end)])
    if np.count_nonzero(values == end) < _LEAST_SENTINELS or len(others) < _LEAST_OTHER_VALUES:
        return False
    span = others[-1] - others[0]
    if end > 0:
        return bool(end - others[-1] > 10 * span)
    return bool(others[0] >= 0 or others[0] - end > 3 * span)


"""Numbers with a few letters beside them: a unit, a statistician's flag, Dr or Cr."""


_PATTERN = r"^\s*[<>≤≥~]?=?(?P<amount>[^A-Za-z]*\d) ?(?P<tag>[A-Za-z°µ²³/*†]{1,4}|[(\[]\w[)\]]|)\s*$"
TAGGED_NUMBER = re.compile(_PATTERN)
_FACTORS = {"k": 1e3, "K": 1e3, "M": 1e6, "mn": 1e6, "B": 1e9, "bn": 1e9, "Cr": -1.0, "CR": -1.0, "cr": -1.0}
_PREFIXES = {"µ": 1e-6, "m": 1e-3, "c": 1e-2, "": 1.0, "k": 1e3, "K": 1e3, "M": 1e6, "G": 1e9, "T": 1e12}
_METRIC = re.compile(f"(?P<prefix>{'|'.join(_PREFIXES)})(?P<base>g|m|s|l|L|B|W|Wh|Hz|V)")
_MOST_TAGS, LEAST_AMOUNTS = 8, 20


def read_tagged(cells: pa.Array, decimal: str, unit: str) -> NDArray[np.float64]:
    """Strings as numbers, with NaN for all that are none. Multiples of the `unit` are converted to it."""
    amounts, tags = _split(cells)
    tagged = read_numbers(amounts, decimal) * map_strings(tags, lambda tag: _factor(tag, unit))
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
