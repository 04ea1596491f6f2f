"""Find the columns that hold a part of a date, such as its month.

Such a column changes from one period to the next by design, so a comparison must not take that for drift.
"""

import re
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from coreset.arrays import Float64Array
from coreset.features.categorical import MISSING
from coreset.features.table_sample import TableSample
from coreset.io.value_formats import ValueFormat

YEAR = "year"


@dataclass(frozen=True)
class DatePart:
    name_pattern: str  # A regular expression for the words that name this part.
    maximum: int  # Its highest value. It may count from 0 or from 1.


# A name takes the first part that fits it, so "day_of_week" must meet the weekday before the day or the week.
DATE_PARTS = {
    "weekday": DatePart("weekday|wday|dow|day ?of ?(the )?week|week day|day name", 7),
    "day of year": DatePart("doy|yday|day ?of ?(the )?year", 366),
    "day": DatePart("day( ?of ?(the )?month)?|dom|mday", 31),
    "week": DatePart("(iso ?)?week( ?of ?(the )?year)?|wk|woy", 53),
    "month": DatePart("month( ?of ?(the )?year)?|mnth|mon|mth", 12),
    "quarter": DatePart("quarter|qtr|season", 4),
    YEAR: DatePart("year|yr", 2100),
}
_CALENDAR_WORD = re.compile(
    r"(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec|mon|tue|wed|thu|fri|sat|sun)[a-z]*\.?|[qw]?\d{1,3}"
    r"|winter|spring|summer|autumn|fall"
)
# These words in a name do not say which date it belongs to.
_STOP_WORDS = {"date", "time", "datetime", "timestamp", "at", "on", "number", "num", "no", "name", "calendar", "fiscal"}
_MIN_FULL_YEAR = 1900  # A column of smaller years may be an age or a duration.
_SECONDS_PER_DAY = 86_400


def find_date_parts(sample: TableSample, formats: Mapping[str, ValueFormat]) -> dict[str, str]:
    """Map each of these columns that holds a part of a date to the name of that part.

    Its name and its values must both fit the part. That is enough for a bare name such as "month". A longer name may
    be a measurement, so "order_month" also needs a column such as "order_year" or "order_date" beside it, or values
    that follow the month of some date column.
    """
    dates = [name for name, value_format in formats.items() if value_format.value_type == "date"]
    candidates = {}
    for name, value_format in formats.items():
        part = None if name in dates else _part_in_name(name)
        if part and _values_fit(sample, name, value_format, part):
            candidates[name] = part

    def numbers(name: str) -> Float64Array:
        return sample.numbers(name, formats[name])

    years = [name for name, part in candidates.items() if part == YEAR and (numbers(name) >= _MIN_FULL_YEAR).any()]
    stem_counts = Counter(_stem(name) for name in (*candidates, *dates))
    shared_stems = {_stem(name) for name in (*dates, *years) if stem_counts[_stem(name)] > 1}

    def is_confirmed(name: str, part: str) -> bool:
        if not _stem(name) or _stem(name) in shared_stems:
            return True
        return any(_is_function_of(numbers(name), _extract_part(numbers(date), part)) for date in dates)

    return {name: part for name, part in candidates.items() if is_confirmed(name, part)}


def name_as_words(name: str) -> str:
    """Rewrite a name in snake case, camel case or prose as lower-case words with one space between them."""
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name)
    return " ".join(re.findall(r"[^\W_]+", spaced.casefold()))


def is_calendar_word(word: str) -> bool:
    """Return whether a word could be the English name or the number of a month, a weekday or a season."""
    return bool(_CALENDAR_WORD.fullmatch(word.casefold()))


def _part_in_name(name: str) -> str | None:
    """Return the part that a column's name mentions. A rate such as "hours per week" mentions none."""
    words = name_as_words(name)
    for part_name, part in DATE_PARTS.items():
        if re.search(rf"(?<!per )\b({part.name_pattern})\b", words):
            return part_name
    return None


def _stem(name: str) -> str:
    """Return what a name says besides the part or the date: "order" for "order_month" and for "order_date"."""
    words = name_as_words(name)
    for part in DATE_PARTS.values():
        words = re.sub(rf"\b({part.name_pattern})\b", "", words)
    return " ".join(word for word in words.split() if word not in _STOP_WORDS)


def _values_fit(sample: TableSample, name: str, value_format: ValueFormat, part: str) -> bool:
    """Return whether the values are integers in the part's range, or few strings, at least half from the calendar."""
    maximum = DATE_PARTS[part].maximum
    if value_format.value_type == "text" and part != YEAR:
        levels = sample.counts(name, value_format).keys() - {MISSING}
        return 0 < len(levels) <= maximum and sum(map(is_calendar_word, levels)) >= len(levels) / 2
    if value_format.value_type != "number":
        return False
    values = sample.numbers(name, value_format)
    values = values[~np.isnan(values)]
    return len(values) > 0 and bool(
        (values == np.floor(values)).all() and values.min() >= 0 and values.max() <= maximum
    )


def _extract_part(seconds: Float64Array, part: str) -> Float64Array:
    """Return a part of each date in Unix time. Its origin is arbitrary, which does not matter to `_is_function_of`."""
    days = (np.nan_to_num(seconds) // _SECONDS_PER_DAY).astype(np.int64).astype("datetime64[D]")
    months = days.astype("datetime64[M]")
    years = days.astype("datetime64[Y]")
    parts = {
        "weekday": days.astype(np.int64) % 7,
        "day of year": days - years,
        "day": days - months,
        "week": (days.astype(np.int64) + 3) // 7,  # Weeks start on Monday, and day 0 was a Thursday.
        "month": months - years,
        "quarter": (months - years).astype(np.int64) // 3,
        YEAR: years,
    }
    return np.where(np.isnan(seconds), np.nan, parts[part].astype(np.int64))


def _is_function_of(values: Float64Array, keys: Float64Array) -> bool:
    """Return whether each key has just one value. The keys must repeat, since unique keys would determine anything."""
    is_known = ~np.isnan(values) & ~np.isnan(keys)
    pairs = np.unique(np.column_stack([keys[is_known], values[is_known]]), axis=0)
    key_count = len(np.unique(pairs[:, 0]))
    return len(pairs) == key_count and 0 < key_count <= is_known.sum() / 2
