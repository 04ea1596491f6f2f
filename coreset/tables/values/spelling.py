"""How a column spells its values: decided once from a sample, then applied to every batch."""

import re
import unicodedata
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from coreset.errors import CoresetError
from coreset.tables.bridge import Cells, by_distinct, by_word, from_numpy, raw_values, to_floats, whole
from coreset.tables.reading import DAY_FIRST, MONTH_FIRST
from coreset.tables.values.dates import DATE_PATTERN, TIME_OF_DAY, TIME_PATTERN, read_dates, read_iso, typed_seconds
from coreset.tables.values.numbers import dressed_pattern, matches, read_numbers

MISSING_MARKS = frozenset(
    {"", "na", "n/a", "n.a.", "nan", "-nan", "nat", "null", "none", "nil", "missing", "<na>", "\\n", "?"}
    | {"-", "--", "---", "–", "—", ".", "..", "...", *("*" * count for count in range(1, 9))}
    | {"#n/a", "#na", "#div/0!", "#value!", "#ref!", "#num!", "#name?", "#null!"}
)

_TRUTH = {"true": 1.0, "false": 0.0}
_PROBE_CELLS = 48
_STRAY_SHARE = 0.05
_NUMBER = re.compile(
    rf"[-+]?(?:(?:\d+[.,]?\d*|[.,]\d+)(?:e[-+]?\d+)?|inf|infinity|∞)$|{dressed_pattern('.')}|{dressed_pattern(',')}",
    re.IGNORECASE,
)
_DATE = re.compile(DATE_PATTERN, re.IGNORECASE)
_TIME = re.compile(TIME_PATTERN, re.IGNORECASE)
_SURE_DECIMAL = r"[-+−(]?\D{{0,4}}(?:0?{0}\d+|\d+{0}(?:\d\d?|\d{{4,}})|\d{{4,}}{0}\d+|[\d{1}]+{1}\d{{3}}{0}\d+)[ %€)]*"
_SURE_DECIMALS = {mark: re.compile(_SURE_DECIMAL.format(f"[{mark}]", other)) for mark, other in (".,", ",.")}


@dataclass(frozen=True)
class Spelling:
    """Holds none of the data's values, so it may be stored with a model."""

    kind: str  # "number", "date", "boolean" or "text"
    decimal: str = "."
    order: str = DAY_FIRST  # of a date: "day-first", "month-first", or "time" for a time of day


_TEXT = Spelling("text")


def find_spelling(cells: Cells, name: str, decimal: str | None = None, dates: str | None = None) -> Spelling:
    """Decide from a uniform sample of any scalar column. Call it with `table.decimal` and `table.dates`.

    Those two settle only what the column's own values leave open; without them that is a CoresetError.
    A column of nothing but missing marks is "text".
    """
    kind = _typed_kind(cells.type)
    if kind is not None:
        return Spelling(kind)
    cells = _strings(whole(cells))
    words = _probe(cells)
    if 2 * sum(word.casefold() in _TRUTH for word in words) > len(words):
        return Spelling("boolean") if _fits(cells, _read_truth(cells)) else _TEXT
    if 4 * sum(bool(_NUMBER.match(word)) for word in words[:12]) >= len(words[:12]) > 0:
        return _find_number(cells, words, name, decimal)
    if 2 * sum(map(_looks_like_date, words)) > len(words):
        return _find_date(cells, name, dates)
    return _TEXT


def parse_numbers(cells: Cells, spelling: Spelling) -> NDArray[np.float64]:
    """Any scalar column as float64, perhaps read-only: dates as seconds, and NaN for what is missing or stray."""
    if isinstance(cells, pa.ChunkedArray) and 1 < cells.num_chunks < len(cells) // 4096:
        return np.concatenate([parse_numbers(chunk, spelling) for chunk in cells.chunks])
    cells = whole(cells)
    if pa.types.is_dictionary(cells.type):
        return by_distinct(cells, lambda distinct: parse_numbers(distinct, spelling))
    if isinstance(cells.type, pa.BaseExtensionType):
        return parse_numbers(cells.storage, spelling)
    kind = _typed_kind(cells.type)
    if kind == "text":
        return np.full(len(cells), np.nan)
    if kind is not None:
        return typed_seconds(cells) if pa.types.is_temporal(cells.type) else to_floats(cells)
    cells = _strings(cells)
    if spelling.kind == "date":
        return read_dates(cells, spelling.order)
    return _read_truth(cells) if spelling.kind == "boolean" else read_numbers(cells, spelling.decimal)


def stray_words(cells: Cells, spelling: Spelling) -> pa.Array:
    """The cells that are neither missing marks nor values of this spelling."""
    if spelling.kind == "text" or _typed_kind(cells.type) is not None:
        return pa.nulls(0, pa.string())
    cells = _strings(whole(cells))
    return _strays(cells, parse_numbers(cells, spelling))


def is_missing(word: str) -> bool:
    return word.strip().casefold() in MISSING_MARKS


def looks_like_value(word: str) -> bool:
    """Whether one trimmed cell could be a number, a date or a truth value."""
    word = _normal(word)
    return bool(_NUMBER.match(word)) or _looks_like_date(word) or word.casefold() in _TRUTH


def find_conventions(rows: Iterable[Sequence[str]], decimal: str | None) -> tuple[str | None, str | None]:
    """The decimal mark and the order of dates that some cell of a file shows beyond doubt, and none contradicts."""
    words = {cell for row in rows for cell in row[:200] if len(cell) < 32 and not cell.isalnum()}
    marks = [mark for mark, sure in _SURE_DECIMALS.items() if any(map(sure.fullmatch, words))]
    days = [found for word in words if (found := re.match(r"(\d\d?)[-/](\d\d?)[-/]\d{4}", word))]
    orders = [order for at, order in ((1, DAY_FIRST), (2, MONTH_FIRST)) if any(int(day[at]) > 12 for day in days)]
    return marks[0] if len(marks) == 1 else decimal, orders[0] if len(orders) == 1 else None


def _normal(word: str) -> str:
    return word if word.isascii() else unicodedata.normalize("NFKC", word).replace("−", "-").replace("–", "-")


def _looks_like_date(word: str) -> bool:
    return bool(_DATE.match(word) or _TIME.match(word))


def _typed_kind(kind: pa.DataType) -> str | None:
    """What the type alone says, or None for strings."""
    if pa.types.is_dictionary(kind):
        return _typed_kind(kind.value_type)
    if isinstance(kind, pa.BaseExtensionType):
        return _typed_kind(kind.storage_type)
    if (
        pa.types.is_floating(kind)
        or pa.types.is_integer(kind)
        or pa.types.is_decimal(kind)
        or pa.types.is_duration(kind)
    ):
        return "number"
    if pa.types.is_string(kind) or pa.types.is_large_string(kind) or pa.types.is_string_view(kind):
        return None
    if pa.types.is_timestamp(kind) or pa.types.is_date(kind) or pa.types.is_time(kind):
        return "date"
    return "boolean" if pa.types.is_boolean(kind) else "text"


def _strings(cells: pa.Array) -> pa.Array:
    if pa.types.is_dictionary(cells.type):
        return _strings(cells.dictionary).take(cells.indices)
    return cells if cells.type in (pa.string(), pa.large_string()) else cells.cast(pa.large_string())


def _probe(cells: pa.Array) -> list[str]:
    """A few cells that are not missing, from all over the column."""

    def spread(among: pa.Array) -> list[str]:
        places = np.arange(0, len(among), len(among) // _PROBE_CELLS + 1)
        words = among.take(from_numpy(places[np.argsort(places * 0.618 % 1)])).to_pylist()
        return [_normal(word.strip()[:64]) for word in words if word and not is_missing(word)]

    words = spread(cells)
    return words if len(words) >= 12 or len(cells) < _PROBE_CELLS else spread(_present(cells))


def _present(cells: pa.Array) -> pa.Array:
    return cells.filter(from_numpy(by_word(cells, is_missing) == 0))


def _strays(cells: pa.Array, values: NDArray[np.float64]) -> pa.Array:
    return _present(cells.filter(from_numpy(np.isnan(values)))).cast(pa.string())


def _read_truth(cells: pa.Array) -> NDArray[np.float64]:
    return by_word(cells, lambda word: _TRUTH.get(word.strip().casefold(), np.nan))


def _fits(cells: pa.Array, values: NDArray[np.float64]) -> bool:
    """Whether so few cells are left unread, or so few different words, that they are strays among values."""
    read = values[~np.isnan(values)]
    if len(read) in (0, len(values)):
        return len(read) > 0
    strays = _strays(cells, values)
    if len(strays) <= max(_STRAY_SHARE * (len(read) + len(strays)), len(read) >= 3):
        return True
    return len(strays) < len(read) and len(strays.unique()) <= 3 and len(np.unique(read)) >= 20


def _find_number(cells: pa.Array, words: list[str], name: str, decimal: str | None) -> Spelling:
    marks = [
        mark for mark, sure in _SURE_DECIMALS.items() if any(mark in word and sure.fullmatch(word) for word in words)
    ]
    mark = marks[0] if len(marks) == 1 else decimal or "."
    values = read_numbers(cells, mark)
    is_sure = _fits(cells, values) if len(marks) == 1 else bool(decimal) and not np.isnan(values).any()
    if not is_sure and re.search(rb"[.,]", pa.concat_arrays([cells]).buffers()[2]):
        mark, values = _settle_decimal(cells, name, decimal)
    return Spelling("number", mark) if _fits(cells, values) and not _are_codes(cells, values) else _TEXT


def _settle_decimal(cells: pa.Array, name: str, decimal: str | None) -> tuple[str, NDArray[np.float64]]:
    """The mark under which more of the cells are numbers."""
    readings = {mark: read_numbers(cells, mark) for mark in ".,"}
    unread = {mark: int(np.isnan(values).sum()) for mark, values in readings.items()}
    differ = np.flatnonzero((readings["."] != readings[","]) & ~np.isnan(readings["."]) & ~np.isnan(readings[","]))
    if unread["."] == unread[","] and len(differ) and not decimal and _fits(cells, readings["."]):
        word, way_out = cells[int(differ[0])].as_py().strip(), 'Say which mark is decimal with --decimal "." or ",".'
        raise CoresetError(f'"{word}" in column "{name}" may have decimals or thousands. {way_out}')
    mark = min(".,", key=lambda mark: (unread[mark], mark != (decimal or ".")))
    return mark, readings[mark]


def _are_codes(cells: pa.Array, values: NDArray[np.float64]) -> bool:
    """Whole numbers with leading zeros, or with more digits than float64 keeps, name things and measure nothing."""
    read = values[np.isfinite(values)]
    if not len(read) or (read != np.floor(read)).any():
        return False
    digits = np.floor(np.log10(np.maximum(np.abs(values), 1))) + 1 + (values < 0)
    lengths = raw_values(pc.binary_length(pc.ascii_trim_whitespace(cells)).cast(pa.int64()), np.int64)
    suspects = (lengths > digits) | (np.abs(values) >= 2**53)
    if not suspects.any():
        return False
    return bool(matches(cells.filter(from_numpy(suspects)), r"^\s*(?:0\d+|[1-9]\d{15,})\s*$").any())


def _find_date(cells: pa.Array, name: str, dates: str | None) -> Spelling:
    if read_iso(cells) is not None:
        return Spelling("date")
    readings = {order: read_dates(cells, order) for order in (DAY_FIRST, MONTH_FIRST, TIME_OF_DAY)}
    order = min(readings, key=lambda order: (np.isnan(readings[order]).sum(), order != dates))
    if not _fits(cells, readings[order]):
        return _TEXT
    days, months = readings[DAY_FIRST], readings[MONTH_FIRST]
    differ = np.flatnonzero(np.abs(days - months) > 0)
    if order != TIME_OF_DAY and not dates and len(differ) and np.isnan(days).sum() == np.isnan(months).sum():
        word, way_out = cells[int(differ[0])].as_py().strip(), f"Pass --dates {DAY_FIRST} or --dates {MONTH_FIRST}."
        if not re.match(r"\d+\.", word):  # nobody writes the month first with points
            raise CoresetError(f'"{word}" in column "{name}" may start with the day or the month. {way_out}')
    return Spelling("date", order=order)
