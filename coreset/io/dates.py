"""Parse dates, times of day and durations as people write them.

Each parser returns float64 seconds, with NaN for every cell that it cannot parse. Dates count from the start of 1970 in
UTC, and times of day from midnight. One column may mix several formats, so no format string is inferred. The only
thing that has to be known is whether 01/02/2024 starts with the day or the month.
"""

import re
from datetime import date

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from coreset.arrays import Float64Array
from coreset.io.interop import map_distinct, map_strings, to_floats, to_mask, view_values
from coreset.io.numbers import TRIAL_CELLS, match_regex
from coreset.options import DAY_FIRST, MONTH_FIRST

TIME_OF_DAY = "time"  # This takes the place of a date order for a column that has times without dates.
FIRST_YEAR = 1969  # Unless a column shows otherwise, a year of two digits lies in the hundred years from this one.

_SECONDS_PER_DAY = 86_400
_SPREADSHEET_DAY_OF_1970 = 25_569
_TICKS_PER_SECOND = {"s": 1, "ms": 1e3, "us": 1e6, "ns": 1e9}

# These patterns recognise a date or a time in lower case, and split it into named groups.
_MONTH_NAMES = "january february march april may june july august september october november december".split()  # noqa: SIM905
_MONTH_ABBREVIATIONS = [name[:3] for name in _MONTH_NAMES]
_MONTH = "|".join([*_MONTH_NAMES, "sept", *_MONTH_ABBREVIATIONS])
_WEEKDAY = r"(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*,? "
_DATE_FIELD = rf"(?:\d{{1,4}}|{_MONTH})"
_DELIMITER = r"(?:(?:st|nd|rd|th)?[-/., ]+)"
_SEPARATED_DATE = rf"{_DATE_FIELD}(?:{_DELIMITER}{_DATE_FIELD}){{1,2}}"  # 1/2/24, March 3rd, 2024, 2024-03
_SAS_DATE = rf"\d\d?(?:{_MONTH})\d\d(?:\d\d)?"  # 01JAN2024
_FULL_YEAR = r"(?:1[6-9]|2[01])\d\d"  # With no day beside it, only 1600 to 2199 is taken for a year.
_PART_OF_YEAR = r"(?:q[1-4]|[1-4]q|[hs][12]|[mw]\d\d)"  # A quarter, a half, a month or an ISO week.
_PERIOD = rf"{_FULL_YEAR}[-/ ]?{_PART_OF_YEAR}|(?:q[1-4]|[1-4]q|h[12])[-/ ]?{_FULL_YEAR}"  # 2024-Q1, Q1 2024, 2024M03
_CLOCK = (
    r"(?P<hour>\d\d?)[:.](?P<minute>\d\d)(?:[:.](?P<second>\d\d)(?:[.,](?P<fraction>\d+))?)?"
    r" ?(?P<am_pm>[ap]\.?m\.?)? ?(?:z|utc|gmt)?(?P<utc_offset>[-+]\d\d(?::?\d\d)?)?"
)
_DATE = re.compile(
    rf"^(?:{_WEEKDAY})?(?P<date>{_SEPARATED_DATE}|{_SAS_DATE}|{_PERIOD})(?:(?:t|:|,? +){_CLOCK})?$", re.IGNORECASE
)
_TIME = re.compile(rf"^{_CLOCK}$", re.IGNORECASE)
_DURATION = re.compile(
    r"^(?:(?P<days>-?\d+) days?,? ?)?(?:\+?(?P<hours>\d+):(?P<minutes>\d\d):(?P<seconds>\d\d(?:\.\d+)?))?$"
)

_YEAR = r"(\d{4}|\d\d)"
_LIKELY_YEAR = f"({_FULL_YEAR})"
_MONTH_NUMBER = r"(\d\d?)"
_DAY = r"(\d\d?)"
_MARK = r"(?:st|nd|rd|th)?[-/.]+"  # Numbers that are separated by spaces or commas are a list, and not a date.
# Each layout is a pattern, and how to rewrite it as "year|month|day". A month without a day stands for its first day.
_DATE_LAYOUTS = (
    (rf"(\d{{4}}){_MARK}{_MONTH_NUMBER}{_MARK}{_DAY}", r"\1|\2|\3"),  # 2024/3/5
    (rf"(\d{{4}}){_DELIMITER}({_MONTH}){_DELIMITER}{_DAY}", r"\1|\2|\3"),  # 2024 Mar 5
    (rf"{_DAY}{_DELIMITER}?({_MONTH}){_DELIMITER}?{_YEAR}", r"\3|\2|\1"),  # 5 March 2024, 05MAR24
    (rf"({_MONTH}){_DELIMITER}{_DAY}{_DELIMITER}{_YEAR}", r"\3|\1|\2"),  # March 5th, 2024
    (rf"{_LIKELY_YEAR}(?:[-/](\d\d)|{_DELIMITER}({_MONTH}))", r"\1|\2\3|1"),  # 2024-03, 2024 Mar
    (rf"(?:(\d\d)[-/]|({_MONTH}){_DELIMITER}){_LIKELY_YEAR}", r"\3|\1\2|1"),  # 03/2024, Mar 2024
    (rf"({_MONTH})-(\d\d)", r"\2|\1|1"),  # Mar-24, as spreadsheets write it
)
_AMBIGUOUS_DATE_LAYOUTS = {
    DAY_FIRST: (f"{_DAY}{_MARK}{_MONTH_NUMBER}{_MARK}{_YEAR}", r"\3|\2|\1"),
    MONTH_FIRST: (f"{_MONTH_NUMBER}{_MARK}{_DAY}{_MARK}{_YEAR}", r"\3|\1|\2"),
}

_MONTHS_PER_PERIOD = {"h": 6, "s": 6, "q": 3, "m": 1}
_MIN_ORDERED_DATES = 8  # Fewer different dates may be in order by chance.
_MAX_YEARS_PER_STEP = 20  # Dates that are in order follow one another more closely than this.

# A compact date is a number such as 20240114, or 202401 for a month.
_MIN_COMPACT_DATE = 1900_01_01  # Numbers outside this range are not inferred to be dates.
_MAX_COMPACT_DATE = 2099_12_31
_MIN_COMPACT_DATE_SHARE = 0.95  # More than this share of a column's numbers must be valid dates.
_MONTH_COLUMN_NAME = re.compile(r"month|mnth|period|yyyymm|(^|[\W_])ym$", re.IGNORECASE)


def temporal_to_seconds(cells: pa.Array) -> Float64Array:
    """Convert Arrow's timestamps, dates, times or durations."""
    ticks = view_values(cells, np.int32 if cells.type.bit_width == 32 else np.int64)
    if pa.types.is_date32(cells.type):
        seconds = ticks * float(_SECONDS_PER_DAY)
    else:
        seconds = ticks / _TICKS_PER_SECOND["ms" if pa.types.is_date64(cells.type) else cells.type.unit]
    return np.where(to_mask(cells.is_valid()), seconds, np.nan) if cells.null_count else seconds


# Dates and times in text


def looks_like_date(cell: str) -> bool:
    """Test whether one trimmed cell has the form of a date or a time of day. It need not be a valid one."""
    return bool(_DATE.match(cell) or _TIME.match(cell))


def parse_dates(cells: pa.Array, date_order: str, first_year: int = FIRST_YEAR) -> Float64Array:
    """Parse strings as dates with optional times. `date_order` is DAY_FIRST, MONTH_FIRST or TIME_OF_DAY."""
    if date_order == TIME_OF_DAY:
        return map_distinct(cells, lambda distinct: _clock_to_seconds(_extract_fields(distinct, _TIME)))
    if (seconds := try_parse_iso(cells)) is not None:
        return seconds
    return map_distinct(cells, lambda distinct: _parse_any_format(distinct, date_order, first_year))


def try_parse_iso(cells: pa.Array) -> Float64Array | None:
    """Parse the strings if they are all in ISO 8601, either all with a UTC offset or all without. Else return None."""
    for timestamp_type in (pa.timestamp("us"), pa.timestamp("us", "UTC")):
        try:
            cells[:TRIAL_CELLS].cast(timestamp_type)
            return temporal_to_seconds(cells.cast(timestamp_type))
        except pa.ArrowInvalid:
            continue
    return None


def _parse_any_format(cells: pa.Array, date_order: str, first_year: int) -> Float64Array:
    fields = _extract_fields(cells, _DATE)
    midnight = map_distinct(fields["date"], lambda distinct: _date_to_seconds(distinct, date_order, first_year))
    return midnight + _clock_to_seconds(fields)


def _extract_fields(cells: pa.Array, pattern: re.Pattern[str]) -> dict[str, pa.Array]:
    """Return each named group's text in lower case. It is empty if the group is absent, and null if nothing matches."""
    normalized = pc.ascii_lower(pc.utf8_trim_whitespace(pc.utf8_normalize(cells, "NFKC")))
    groups = pc.extract_regex(normalized, pattern.pattern)
    return {field.name: column for field, column in zip(groups.type, groups.flatten(), strict=True)}


def _date_to_seconds(dates: pa.Array, date_order: str, first_year: int) -> Float64Array:
    """Rewrite dates in every layout as "year|month|day", and have Arrow parse that."""
    is_version_number = match_regex(dates, r"^[-/.\d]{1,7}$") & match_regex(dates, r"\.")  # 1.2.10, but not 01.02.10
    if match_regex(dates, f"^(?:{_PERIOD})$").any():
        dates = pa.array([_rewrite_period(text) if text else text for text in dates.to_pylist()], pa.string())
    for pattern, rewritten in (*_DATE_LAYOUTS, _AMBIGUOUS_DATE_LAYOUTS[date_order]):
        dates = pc.replace_substring_regex(dates, f"^{pattern}$", rewritten)
    if match_regex(dates, "[a-z]").any():
        for number, name in enumerate(_MONTH_ABBREVIATIONS, 1):  # strptime's own month names depend on the locale.
            dates = pc.replace_substring_regex(dates, f"{name}[a-z]*", str(number))
    last_century = "|".join(f"{year:02}" for year in range(first_year % 100, 100))
    dates = pc.replace_substring_regex(dates, rf"^({last_century})\|", r"19\1|")
    dates = pc.replace_substring_regex(dates, r"^(\d\d)\|", r"20\1|")
    timestamps = pc.strptime(dates, "%Y|%m|%d", "s", error_is_null=True)
    # Some versions of Arrow accept 31 February, and return a day in March.
    has_overflowed = match_regex(dates, r"\|(29|30|31)$") & (to_floats(pc.day(timestamps)) < 29)
    return np.where(has_overflowed | is_version_number, np.nan, temporal_to_seconds(timestamps))


def _rewrite_period(text: str) -> str:
    """Rewrite a period such as "2024-q3" as its first day, "2024|7|1". Any other text is returned as it is."""
    year = re.search(rf"^{_FULL_YEAR}|{_FULL_YEAR}$", text)
    if not year or not re.fullmatch(_PERIOD, text):
        return text
    part = text.replace(year[0], "", 1)
    letter, number = re.sub("[^a-z]", "", part), int(re.sub(r"\D", "", part))
    if letter != "w":
        return f"{year[0]}|{(number - 1) * _MONTHS_PER_PERIOD[letter] + 1}|1"
    try:
        return f"{date.fromisocalendar(int(year[0]), number, 1):%Y|%m|%d}"
    except ValueError:
        return ""


def infer_first_year(cells: pa.Array, seconds: Float64Array) -> int | None:
    """Return the first of the hundred years that a column's two-digit years lie in, or None if they need more.

    `seconds` are its dates as parsed by default, in the file's order. Two digits form a circle, which is cut where the
    file's order needs it, or else in the widest gap between the years. The default stays if it gives the same order.
    """
    is_short = ~match_regex(cells, r"(?:^|[^-+\d]|\d-)(?:1[6-9]|2[01])\d\d") & ~np.isnan(seconds)
    if not is_short.any():
        return FIRST_YEAR
    months = seconds[is_short].astype("datetime64[s]").astype("datetime64[M]").astype(np.int64)
    years = (1970 + months / 12) % 100
    distinct = np.unique(years.astype(np.int64))
    widest = int(np.diff(distinct, append=distinct[0] + 100).argmax())
    first, last = int(distinct[(widest + 1) % len(distinct)]), int(distinct[widest])
    for ordered in (years, years[::-1]):
        steps = np.diff(ordered) % 100
        if np.count_nonzero(steps) >= _MIN_ORDERED_DATES and steps.max() < _MAX_YEARS_PER_STEP:
            if round(ordered[0] % 1 + steps.sum(), 6) >= 100:
                return None
            first, last = int(ordered[0]), int(ordered[-1])
    span = (last - first) % 100
    if (first - FIRST_YEAR) % 100 + span < 100 and not 50 <= first < FIRST_YEAR % 100:
        return FIRST_YEAR
    return 1900 + max(0, first - (99 - span) // 2)  # The margin is for rare years that the sample lacks.


def _clock_to_seconds(fields: dict[str, pa.Array]) -> Float64Array:
    """Return the seconds since midnight in UTC. A date without a time is at midnight.

    Arrow's strptime cannot do this, since it refuses fractions of a second and 24:00.
    """
    hour, minute, second = (_to_number_or_zero(fields[name]) for name in ("hour", "minute", "second"))
    hours_to_add = map_strings(fields["am_pm"], lambda text: {"a": 0, "p": 12}.get(text[:1], np.nan))
    hour_of_day = np.where(np.isnan(hours_to_add), hour, hour % 12 + hours_to_add)
    fraction = map_strings(fields["fraction"], lambda digits: float(f"0.{digits}"))
    seconds = hour_of_day * 3600 + minute * 60 + second
    seconds += fraction - map_strings(fields["utc_offset"], _utc_offset_to_seconds)
    is_valid = (hour <= 24) & (minute < 60) & (second <= 60)  # ISO 8601 allows 24:00 and leap seconds.
    return np.where(is_valid, seconds, np.nan)


def _to_number_or_zero(field: pa.Array) -> Float64Array:
    return map_strings(field, lambda digits: float(digits or 0))


def _utc_offset_to_seconds(offset: str) -> float:
    digits = offset[1:].replace(":", "").ljust(4, "0")
    seconds = int(digits[:2]) * 3600 + int(digits[2:]) * 60
    return -seconds if offset.startswith("-") else seconds


# Dates that are written as one number


def are_compact_dates(values: Float64Array, column_name: str) -> bool:
    """Test whether a column's numbers are dates such as 20240114.

    Only one number in 27 of that size is a valid date, so a whole column of them is no accident. Months such as 202401
    arise by chance more easily, so they also need a column name that suggests them.
    """
    if _MONTH_COLUMN_NAME.search(column_name):
        values = _append_first_day(values)
    min_count = _MIN_COMPACT_DATE_SHARE * np.count_nonzero(~np.isnan(values))
    in_range = values[(values >= _MIN_COMPACT_DATE) & (values <= _MAX_COMPACT_DATE)]
    return bool(len(in_range) > min_count and np.isfinite(parse_compact_dates(in_range)).sum() > min_count)


def parse_compact_dates(values: Float64Array) -> Float64Array:
    """Convert numbers such as 20240114, or 202401 for the first day of a month."""
    values = _append_first_day(values)
    digits = np.where((values >= 1000_01_01) & (values <= 9999_12_31), values, 0).astype(np.int64)
    year, month, day = digits // 10_000, digits // 100 % 100, digits % 100
    months = ((year - 1970) * 12 + month - 1).astype("datetime64[M]")
    days = months.astype("datetime64[D]") + (day - 1)
    is_day_of_month = days.astype("datetime64[M]") == months
    is_valid = (digits == values) & (month >= 1) & (month <= 12) & is_day_of_month
    return np.where(is_valid, days.astype(np.int64) * float(_SECONDS_PER_DAY), np.nan)


def numbers_to_seconds(values: Float64Array) -> Float64Array:
    """Convert numbers that are declared dates. Their size tells years, a spreadsheet's days and Unix time apart."""
    low, high = np.nanmin(values), np.nanmax(values)
    if low >= 1000 and high < 3000:
        return parse_compact_dates(np.floor(values) * 10_000 + 101) + values % 1 * 365 * _SECONDS_PER_DAY
    if low >= 10_000 and high < 80_000:
        return (values - _SPREADSHEET_DAY_OF_1970) * _SECONDS_PER_DAY
    if not np.isnan(compact := parse_compact_dates(values)).any():
        return compact
    ticks = next((ticks for ticks in _TICKS_PER_SECOND.values() if max(high, -low) < 1e11 * ticks), 1e9)
    return values / ticks


def _append_first_day(values: Float64Array) -> Float64Array:
    """Turn 202401 into 20240101, and leave longer numbers as they are. The clipping only prevents overflow."""
    return np.where(values < 1_000_000, values.clip(0, 1_000_000) * 100 + 1, values)


# Durations


def look_like_durations(cells: list[str]) -> bool:
    """Test whether most cells are such as 8:05:05, and some are too long to be a time of day."""
    matches = [match for match in map(_DURATION.match, cells) if match and match["hours"]]
    return 2 * len(matches) > len(cells) and any(match["days"] or int(match["hours"]) > 24 for match in matches)


def parse_durations(cells: pa.Array) -> Float64Array:
    """Parse strings such as "2 days 08:05:05", as Python and pandas write them."""
    trimmed = pc.ascii_trim_whitespace(cells)
    fields = pc.extract_regex(trimmed, _DURATION.pattern).flatten()
    amounts = np.array([_to_number_or_zero(field) for field in fields])
    seconds = np.array([_SECONDS_PER_DAY, 3600, 60, 1]) @ amounts
    return np.where(match_regex(trimmed, "."), seconds, np.nan)  # The pattern also matches an empty string.
