"""Dates and times of day as people spell them, read as seconds since 1970 or since midnight."""

import re
from datetime import date

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from coreset.io.interop import map_distinct, map_strings, to_mask, view_values
from coreset.io.numbers import matches
from coreset.options import DAY_FIRST

TIME_OF_DAY = "time"

_MONTHS = "january february march april may june july august september october november december".split()  # noqa: SIM905
_MONTH = "|".join([*_MONTHS, "sept", *(month[:3] for month in _MONTHS)])
_CLOCK = (
    r"(?P<hour>\d\d?)[:.](?P<minute>\d\d)(?:[:.](?P<second>\d\d)(?:[.,](?P<fraction>\d+))?)? ?(?P<half>[ap]\.?m\.?)?"
    r" ?(?:z|utc|gmt)?(?P<zone>[-+]\d\d(?::?\d\d)?)?"
)
_DAY = (
    rf"(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*,? )?"
    rf"(?P<day>(?:\d{{1,4}}|{_MONTH})(?:(?:st|nd|rd|th)?[-/., ]+(?:\d{{1,4}}|{_MONTH})){{1,2}}"
    rf"|\d\d?(?:{_MONTH})\d\d(?:\d\d)?)"
)
DATE_PATTERN = rf"^{_DAY}(?:(?:t|:|,? +){_CLOCK})?$"
TIME_PATTERN = rf"^{_CLOCK}$"
_DURATION = r"^(?:(?P<days>-?\d+) days?,? ?)?(?:\+?(?P<hour>\d+):(?P<minute>\d\d):(?P<second>\d\d(?:\.\d+)?))?$"
_COMPACT_DAYS = (1900_01_01, 2099_12_31)
_MONTH_NAME = re.compile(r"month|mnth|period|yyyymm|(^|[\W_])ym$", re.IGNORECASE)
_TICKS = {"s": 1, "ms": 1e3, "us": 1e6, "ns": 1e9}


def typed_seconds(cells: pa.Array) -> NDArray[np.float64]:
    """Arrow's timestamps, dates, times and durations."""
    ticks = view_values(cells, np.int32 if cells.type.bit_width == 32 else np.int64)
    seconds = ticks * 86400.0 if pa.types.is_date32(cells.type) else ticks / _TICKS[getattr(cells.type, "unit", "ms")]
    return np.where(to_mask(cells.is_valid()), seconds, np.nan) if cells.null_count else seconds


def read_dates(cells: pa.Array, order: str) -> NDArray[np.float64]:
    """Strings as seconds, with NaN for all that are no date. `order` settles 01/02/2024, or is TIME_OF_DAY."""
    seconds = None if order == TIME_OF_DAY else read_iso(cells)
    return map_distinct(cells, lambda distinct: _read_spelt(distinct, order)) if seconds is None else seconds


def read_iso(cells: pa.Array) -> NDArray[np.float64] | None:
    for zone in (None, "UTC"):
        try:
            cells[:32].cast(pa.timestamp("us", zone))
            return typed_seconds(cells.cast(pa.timestamp("us", zone)))
        except pa.ArrowInvalid:
            continue
    return None


def read_compact(values: NDArray[np.float64]) -> NDArray[np.float64]:
    """Numbers such as 20240114, or 202401 for a month, as seconds, with NaN for all that are no date."""
    values = _with_day(values)
    digits = np.where((values >= 1000_01_01) & (values <= 9999_12_31), values, 0).astype(np.int64)
    year, month, day = digits // 10_000, digits // 100 % 100, digits % 100
    months = ((year - 1970) * 12 + month - 1).astype("datetime64[M]")
    days = months.astype("datetime64[D]") + (day - 1)
    is_date = (digits == values) & (month >= 1) & (month <= 12) & (days.astype("datetime64[M]") == months)
    return np.where(is_date, days.astype(np.int64) * 86400.0, np.nan)


def _with_day(values: NDArray[np.float64]) -> NDArray[np.float64]:
    return np.where(values < 1_000_000, values.clip(0, 1_000_000) * 100 + 1, values)


def are_compact_dates(values: NDArray[np.float64], name: str) -> bool:
    """Of other numbers in that range, only one in 27 reads as a date. Months are likelier, so they need a name."""
    values = _with_day(values) if _MONTH_NAME.search(name) else values
    is_near = (values >= _COMPACT_DAYS[0]) & (values <= _COMPACT_DAYS[1])
    least = 0.95 * np.count_nonzero(~np.isnan(values))
    return bool(np.count_nonzero(is_near) > least and np.isfinite(read_compact(values[is_near])).sum() > least)


def look_like_durations(words: list[str]) -> bool:
    """Clock readings, of which some have days or more hours than a day has."""
    found = [match for word in words if (match := re.match(_DURATION, word)) and match["hour"]]
    return 2 * len(found) > len(words) and any(match["days"] or int(match["hour"]) > 24 for match in found)


def read_durations(cells: pa.Array) -> NDArray[np.float64]:
    """Strings such as "2 days 08:05:05" as seconds, with NaN for all that are no duration."""
    words = pc.ascii_trim_whitespace(cells)
    parts = pc.extract_regex(words, _DURATION).flatten()
    amounts = np.array([map_strings(part, lambda word: float(word or 0)) for part in parts])
    return np.where(matches(words, "."), np.array([86400, 3600, 60, 1]) @ amounts, np.nan)


def _read_spelt(cells: pa.Array, order: str) -> NDArray[np.float64]:
    words = pc.ascii_lower(pc.utf8_trim_whitespace(pc.utf8_normalize(cells, "NFKC")))
    found = pc.extract_regex(words, TIME_PATTERN if order == TIME_OF_DAY else DATE_PATTERN)
    parts = dict(zip((field.name for field in found.type), found.flatten(), strict=True))
    days = 0 if order == TIME_OF_DAY else map_strings(parts["day"], lambda word: _day_number(word, order))
    return days * 86400 + _clock_seconds(parts)


def _clock_seconds(parts: dict[str, pa.Array]) -> NDArray[np.float64]:
    hour, minute, second = (
        map_strings(parts[name], lambda word: float(word or 0)) for name in ("hour", "minute", "second")
    )
    half = map_strings(parts["half"], lambda word: {"a": 0, "p": 12}.get(word[:1], np.nan))
    seconds = np.where(np.isnan(half), hour, hour % 12 + half) * 3600 + minute * 60 + second
    seconds += map_strings(parts["fraction"], lambda word: float(f"0.{word}")) - map_strings(
        parts["zone"], _zone_seconds
    )
    return np.where((hour <= 24) & (minute < 60) & (second <= 60), seconds, np.nan)


def _zone_seconds(zone: str) -> float:
    digits = zone[1:].replace(":", "").ljust(4, "0")
    return (int(digits[:2]) * 3600 + int(digits[2:]) * 60) * (-1 if zone.startswith("-") else 1)


def _day_number(word: str, order: str) -> float:
    """Days since 1970, or NaN."""
    parts = _year_month_day(word, order)
    if parts is None or len(parts[0]) not in (2, 4) or not (parts[0] + parts[2]).isdecimal() or len(parts[2]) > 2:
        return np.nan
    year, day = int(parts[0]), int(parts[2])
    month = int(parts[1]) if parts[1].isdecimal() else [name[:3] for name in _MONTHS].index(parts[1][:3]) + 1
    if len(parts[0]) == 2:
        year += 2000 if year < 69 else 1900
    try:
        return (date(year, month, day) - date(1970, 1, 1)).days
    except ValueError:
        return np.nan


def _year_month_day(word: str, order: str) -> tuple[str, str, str] | None:
    parts = re.findall(rf"\d+|{_MONTH}", word)
    named = [not part.isdecimal() for part in parts]
    if re.fullmatch(r"[a-z]+-\d\d", word) and len(parts) == 2:  # a spreadsheet's Jan-24
        return (parts[1], parts[0], "1") if named[0] else None
    if len(parts) == 2:  # a month of a year
        year, month = parts if len(parts[0]) == 4 and not named[0] else parts[::-1]
        is_month = any(named) or (len(month) == 2 and re.fullmatch(r"\d+[-/]\d+", word))
        return (year, month, "1") if is_month and re.fullmatch(r"(1[6-9]|2[01])\d\d", year) else None
    first, second, third = parts
    if not any(named) and (" " in word or "," in word or ("." in word and len(word) < 8)):
        return None  # a list of numbers, or a version such as 1.2.10
    if len(first) == 4 and not named[0]:
        return first, second, third
    return (third, second, first) if named[1] or (order == DAY_FIRST and not named[0]) else (third, first, second)
