"""Columns that are parts of a date, such as its month. They move on with it from one period to the next."""

import re
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from coreset.features.cell_values import MISSING
from coreset.features.table_sample import TableSample
from coreset.io.value_formats import ValueFormat

YEAR = "year"


@dataclass(frozen=True)
class Part:
    words: str  # a pattern for those that name it
    maximum: int  # each may count from 0 or from 1


# The first that a name fits is its part, so day_of_week must meet the weekday before the day or the week.
PARTS = {
    "weekday": Part("weekday|wday|dow|day ?of ?(the )?week|week day|day name", 7),
    "day of year": Part("doy|yday|day ?of ?(the )?year", 366),
    "day": Part("day( ?of ?(the )?month)?|dom|mday", 31),
    "week": Part("(iso ?)?week( ?of ?(the )?year)?|wk|woy", 53),
    "month": Part("month( ?of ?(the )?year)?|mnth|mon|mth", 12),
    "quarter": Part("quarter|qtr|season", 4),
    YEAR: Part("year|yr", 2100),
}
_CALENDAR_WORD = re.compile(
    r"(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec|mon|tue|wed|thu|fri|sat|sun)[a-z]*\.?|[qw]?\d{1,3}"
    r"|winter|spring|summer|autumn|fall"
)
_FILLERS = {"date", "time", "datetime", "timestamp", "at", "on", "number", "num", "no", "name", "calendar", "fiscal"}


def name_words(name: str) -> list[str]:
    """The words of a name in snake case, camel case or prose, in small letters."""
    return re.findall(r"[^\W_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).casefold())


def is_calendar_word(word: str) -> bool:
    """Whether it could name a month, a weekday or a season in English, or number one."""
    return bool(_CALENDAR_WORD.fullmatch(word.casefold()))


def find_date_parts(sample: TableSample, spellings: Mapping[str, ValueFormat]) -> dict[str, str]:
    """The part that each such column holds. It takes a name, values that fit, and no sign of a measurement.

    "month" is a part. "order_month" is one beside "order_year" or "order_date", or if it is some date's month.
    """
    dates = [name for name, spelling in spellings.items() if spelling.value_type == "date"]
    named = {name: part for name in spellings if name not in dates and (part := _part_in(name))}
    fitting = {name: part for name, part in named.items() if _fits(sample, name, spellings[name], part)}
    years = [name for name, part in fitting.items() if part == YEAR and _are_full_years(sample, name, spellings[name])]
    stems = Counter(_stem(name) for name in (*fitting, *dates))
    shared_stems = {_stem(name) for name in (*dates, *years) if stems[_stem(name)] > 1}
    seconds = [sample.numbers(name, spellings[name]) for name in dates] if fitting else []

    def is_vouched_for(name: str, part: str) -> bool:
        if not _stem(name) or _stem(name) in shared_stems:
            return True
        values = sample.numbers(name, spellings[name])
        return any(_follows(values, _part_of(date, part)) for date in seconds)

    return {name: part for name, part in fitting.items() if is_vouched_for(name, part)}


def _part_in(name: str) -> str | None:
    text = " ".join(name_words(name))
    return next((key for key, part in PARTS.items() if re.search(rf"(?<!per )\b({part.words})\b", text)), None)


def _stem(name: str) -> str:
    """What a name says besides the part or the date: "order" for order_month."""
    text = " ".join(name_words(name))
    for part in PARTS.values():
        text = re.sub(rf"\b({part.words})\b", "", text)
    return " ".join(word for word in text.split() if word not in _FILLERS)


def _fits(sample: TableSample, name: str, spelling: ValueFormat, part: str) -> bool:
    if spelling.value_type == "text" and part != YEAR:
        words = sample.counts(name, spelling).keys() - {MISSING}
        return 0 < len(words) <= min(PARTS[part].maximum, 2 * sum(map(is_calendar_word, words)))
    values = sample.numbers(name, spelling)
    values = values[~np.isnan(values)]
    is_whole = spelling.value_type == "number" and bool((values == np.floor(values)).all())
    return is_whole and len(values) > 0 and values.min() >= 0 and values.max() <= PARTS[part].maximum


def _are_full_years(sample: TableSample, name: str, spelling: ValueFormat) -> bool:
    return bool((sample.numbers(name, spelling) >= 1900).any())


def _part_of(seconds: NDArray[np.float64], part: str) -> NDArray[np.float64]:
    """Counted from some start, which `_follows` need not know."""
    days = (np.nan_to_num(seconds) // 86400).astype(np.int64).astype("datetime64[D]")
    months, years = days.astype("datetime64[M]"), days.astype("datetime64[Y]")
    counts = {
        "weekday": days.astype(np.int64) % 7,
        "day of year": days - years,
        "day": days - months,
        "week": (days.astype(np.int64) + 3) // 7,
        "month": months - years,
        "quarter": (months - years).astype(np.int64) // 3,
        YEAR: years,
    }
    return np.where(np.isnan(seconds), np.nan, counts[part].astype(np.int64))


def _follows(values: NDArray[np.float64], part: NDArray[np.float64]) -> bool:
    """Whether the date's part settles the value. It must recur, or it would settle anything."""
    is_known = ~np.isnan(values) & ~np.isnan(part)
    pairs = np.unique(np.c_[part[is_known], values[is_known]], axis=0)
    return 0 < len(pairs) == len(np.unique(pairs[:, 0])) <= is_known.sum() / 2
