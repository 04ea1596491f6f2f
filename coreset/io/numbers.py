"""Parse numbers as people write them: "1.234,5", "$3.50", "(12)" or "7%".

Each parser takes an Arrow array of strings and returns float64, with NaN for every cell that it cannot parse. Arrow's
own cast is tried first, and regular expressions run only on the cells that it refuses.
"""

import re
from collections.abc import Collection

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from coreset.arrays import BoolArray, Float64Array
from coreset.io.interop import from_numpy, map_distinct, to_floats, to_mask, view_values

_MIN_SENTINEL_COUNT = 3  # A number must occur this often to be taken for a marker of missing values.
_MIN_OTHER_VALUES = 5  # It takes this many distinct values to show that a sentinel lies far from them.
TRIAL_CELLS = 32  # Arrow's cast is slow when it fails, and does not stop at a failure. So a few cells go first.

_PLAIN_NUMBER = r"^[-+]?(?:(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?|(?i:inf|infinity))$"
CURRENCY = r"(?:(?:US|R|C|A|NZ|HK)?[$€£¥₹₩₽₺₪]|USD|EUR|GBP|CHF|JPY|kr|zł)"
_NINES = re.compile(r"-?99+\.(0|9+)")
_SWAP_COMMAS_AND_POINTS = bytes.maketrans(b",.", b".,")

# A suffix is a unit, a magnitude such as "k", an accountant's "Dr" or "Cr", or a statistician's flag such as "(p)".
SUFFIXED_NUMBER = re.compile(
    r"^\s*[<>≤≥~]?=?(?P<amount>[^A-Za-z]*\d) ?"
    r"(?P<suffix>[A-Za-z°µ²³/*†]{1,4}|(?i:thousand|lakhs|crores?|(?:m|b|tr)illion)|[(\[]\w[)\]]|)\s*$"
)


def _formatted_number_pattern(decimal: str, thousands: str) -> str:
    """Match a number that may have thousands separators, a currency or percent sign, or an accountant's minus."""
    separator = f"[{thousands} '’]"
    western_groups = rf"[1-9]\d{{0,2}}(?:{separator}\d{{3}})+"
    indian_groups = rf"[1-9]\d?(?:{separator}\d\d)+{separator}\d{{3}}"
    amount = rf"(?:(?:{western_groups}|{indian_groups}|\d+)(?:[{decimal}]\d*)?|[{decimal}]\d+)"
    signed = rf"[-+]? ?(?:{CURRENCY} ?)?[-+]?{amount} ?(?:%|{CURRENCY})?"
    return rf"^(?:{signed}-?|(?:{CURRENCY} ?)?\({signed}\))$"


def _unambiguous_decimal_pattern(decimal: str, thousands: str) -> str:
    """Match a number in which this mark can only be the decimal one. In "1,234" it could separate thousands."""
    mark = f"[{decimal}]"
    forms = (
        rf"0?{mark}\d+",  # 0.125
        rf"\d+{mark}(?:\d\d?|\d{{4,}})",  # 1.25 or 1.2345
        rf"\d{{4,}}{mark}\d+",  # 1234.567
        rf"[\d{thousands}]+{thousands}\d{{3}}{mark}\d+",  # 1,234.567
    )
    return rf"[-+−(]?\D{{0,4}}(?:{'|'.join(forms)})[ %€)]*"


_FORMATTED_NUMBER = _formatted_number_pattern(".", ",")
_UNAMBIGUOUS_DECIMALS = {
    ".": re.compile(_unambiguous_decimal_pattern(".", ",")),
    ",": re.compile(_unambiguous_decimal_pattern(",", ".")),
}
# This matches one trimmed cell that is a number with either decimal mark.
NUMBER = re.compile(
    r"[-+]?(?:(?:\d+[.,]?\d*|[.,]\d+)(?:e[-+]?\d+)?|inf|infinity|∞)$"
    f"|{_FORMATTED_NUMBER}|{_formatted_number_pattern(',', '.')}",
    re.IGNORECASE,
)


def parse_number_strings(cells: pa.Array, decimal: str) -> Float64Array:
    """Parse strings as numbers that have this decimal mark."""
    cells = to_decimal_points(cells, decimal)
    if (values := _try_cast(cells)) is not None:
        return values

    # Padding and missing values are the usual reasons for the cast to fail, so try it again without them.
    cells = pc.ascii_trim_whitespace(cells)
    is_likely_plain = ends_in_digit(cells)
    likely_plain = cells.filter(from_numpy(is_likely_plain))
    cast_values = _try_cast(likely_plain)
    values = np.full(len(cells), np.nan)
    values[is_likely_plain] = _parse_plain(likely_plain) if cast_values is None else cast_values

    is_unparsed = np.isnan(values)
    if is_unparsed.any():
        values[is_unparsed] = map_distinct(cells.filter(from_numpy(is_unparsed)), _parse_formatted)
    return values


def _try_cast(cells: pa.Array) -> Float64Array | None:
    """Return the numbers if every cell is written as a program would write it, and None otherwise."""
    try:
        cells[:TRIAL_CELLS].cast(pa.float64())
        return to_floats(cells.cast(pa.float64()))
    except pa.ArrowInvalid:
        return None


def _parse_plain(cells: pa.Array) -> Float64Array:
    values = np.full(len(cells), np.nan)
    is_plain = match_regex(cells, _PLAIN_NUMBER)
    values[is_plain] = to_floats(cells.filter(from_numpy(is_plain)).cast(pa.float64()))
    return values


def _parse_formatted(cells: pa.Array) -> Float64Array:
    """Parse numbers that have thousands separators, signs of currency or percent, or characters outside ASCII."""
    if len(cells) < 100 and not re.search(r"(?i)[\d∞]|inf", "".join(filter(None, cells.to_pylist()))):
        return np.full(len(cells), np.nan)  # A few markers of missing values are not worth compiling the patterns for.
    cells = pc.utf8_trim_whitespace(pc.utf8_normalize(cells, "NFKC"))
    cells = pc.replace_substring_regex(cells, "[−–]", "-")
    cells = pc.replace_substring_regex(cells, "∞", "inf")
    values = _parse_plain(cells)
    is_formatted = np.isnan(values) & match_regex(cells, _FORMATTED_NUMBER)
    formatted = cells.filter(from_numpy(is_formatted))
    magnitudes = _parse_plain(pc.replace_substring_regex(formatted, r"[^\d.]+", ""))
    values[is_formatted] = magnitudes * np.where(match_regex(formatted, r"[-(]"), -1, 1)
    return values


def find_evident_decimal(cells: Collection[str]) -> str | None:
    """Return the decimal mark that some cell shows beyond doubt, unless another cell shows the other mark."""
    marks = [
        mark
        for mark, pattern in _UNAMBIGUOUS_DECIMALS.items()
        if any(mark in cell and pattern.fullmatch(cell) for cell in cells)
    ]
    return marks[0] if len(marks) == 1 else None


def to_decimal_points(cells: pa.Array, decimal: str) -> pa.Array:
    """If the decimal mark is a comma, swap commas and points in one pass over the array's bytes."""
    if decimal == "." or not len(cells):
        return cells
    compact = pa.concat_arrays([cells])  # A slice would bring along the bytes of the whole array.
    validity, offsets, data = compact.buffers()
    swapped = pa.py_buffer(data.to_pybytes().translate(_SWAP_COMMAS_AND_POINTS))
    return pa.Array.from_buffers(compact.type, len(compact), [validity, offsets, swapped])


def has_comma_or_point(cells: pa.Array) -> bool:
    """Search all the strings' bytes at once, which is much faster than searching each string."""
    _, _, data = pa.concat_arrays([cells]).buffers()
    return re.search(rb"[.,]", data) is not None


def ends_in_digit(cells: pa.Array) -> BoolArray:
    """Test each string's last byte straight in Arrow's buffers, which is much faster than a regular expression."""
    if not len(cells) or not cells.buffers()[2]:
        return np.zeros(len(cells), bool)
    _, offset_buffer, data = cells.buffers()
    offset_type = np.dtype(np.int32 if cells.type == pa.string() else np.int64)
    offsets = np.frombuffer(offset_buffer, offset_type, cells.offset + len(cells) + 1)[cells.offset :]
    last_bytes = np.frombuffer(data, np.uint8)[offsets[1:] - 1]
    return (last_bytes >= ord("0")) & (last_bytes <= ord("9")) & (np.diff(offsets) > 0)


def match_regex(cells: pa.Array, pattern: str) -> BoolArray:
    return to_mask(pc.match_substring_regex(cells, pattern))


# Numbers that do not measure anything


def are_identifiers(cells: pa.Array, values: Float64Array) -> bool:
    """Test whether strings are codes: integers, of which some have leading zeros or more digits than float64 keeps."""
    finite = values[np.isfinite(values)]
    if not len(finite) or (finite != np.floor(finite)).any():
        return False
    # Only cells that are longer than their number needs, or that are huge, have to be matched against the pattern.
    needed_lengths = np.floor(np.log10(np.maximum(np.abs(values), 1))) + 1 + (values < 0)
    lengths = view_values(pc.binary_length(pc.ascii_trim_whitespace(cells)).cast(pa.int64()), np.int64)
    is_suspect = (lengths > needed_lengths) | (np.abs(values) >= 2**53)
    if not is_suspect.any():
        return False
    return bool(match_regex(cells.filter(from_numpy(is_suspect)), r"^\s*(?:0\d+|[1-9]\d{15,})\s*$").any())


def find_sentinel(values: Float64Array) -> float | None:
    """Return a number such as -9999 that stands for missing values: all nines, frequent, and far from all others."""
    for extreme in (np.fmin.reduce(values, initial=np.nan), np.fmax.reduce(values, initial=np.nan)):
        if _NINES.fullmatch(str(extreme)) and _recurs_far_from_others(extreme, values):
            return float(extreme)
    return None


def _recurs_far_from_others(extreme: float, values: Float64Array) -> bool:
    others = np.unique(values[np.isfinite(values) & (values != extreme)])
    if np.count_nonzero(values == extreme) < _MIN_SENTINEL_COUNT or len(others) < _MIN_OTHER_VALUES:
        return False
    lowest, highest = others[0], others[-1]
    if extreme > 0:
        return bool(extreme - highest > 10 * (highest - lowest))  # It must lie farther off, as 999 may be a price.
    return bool(lowest >= 0 or lowest - extreme > 3 * (highest - lowest))
