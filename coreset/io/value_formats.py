"""How a column spells its values: decided once from a sample, then applied to every batch."""

import re
import unicodedata
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from coreset.errors import CoresetError
from coreset.io import dates as calendar
from coreset.io.dates import TIME_OF_DAY, read_dates
from coreset.io.interop import ArrowArray, combine_chunks, from_numpy, map_distinct, map_strings, to_floats
from coreset.io.numbers import (
    LEAST_AMOUNTS,
    NUMBER,
    SURE_DECIMALS,
    TAGGED_NUMBER,
    are_codes,
    are_measurements,
    find_sentinel,
    find_unit,
    read_numbers,
    read_tagged,
    without_tags,
)
from coreset.options import DAY_FIRST, MONTH_FIRST

MISSING_MARKERS = frozenset(
    {"", "na", "n/a", "n.a.", "nan", "-nan", "nat", "null", "none", "nil", "missing", "<na>", "\\n", "?"}
    | {"-", "--", "---", "–", "—", ".", "..", "...", *("*" * count for count in range(1, 9))}
    | {"#n/a", "#na", "#div/0!", "#value!", "#ref!", "#num!", "#name?", "#null!"}
)

SUFFIXED, DURATION, COMPACT_DATE = "tagged", "duration", "compact"

_TRUTH = {"true": 1.0, "false": 0.0}
_PROBE_CELLS = 48
_STRAY_SHARE = 0.05
_DATE = re.compile(calendar.DATE_PATTERN, re.IGNORECASE)
_TIME = re.compile(calendar.TIME_PATTERN, re.IGNORECASE)


@dataclass(frozen=True)
class ValueFormat:
    """Holds none of the data's values, so it may be stored with a model."""

    value_type: str  # "number", "date", "boolean" or "text"
    decimal: str = "."
    date_order: str = DAY_FIRST  # of a date: "day-first", "month-first", or "time" for a time of day
    notation: str = ""  # TAGGED as in "12.5 kg", DURATION as in "2 days 08:05:05", or COMPACT as in 20240114
    unit: str = ""  # the metric one in which tagged numbers are read
    sentinel: float | None = None  # a number that stands for a missing value


_TEXT = ValueFormat("text")


def identity_format(spelling: ValueFormat) -> ValueFormat:
    """For cells that name things: no two that differ may be read as one, as "5 kg" and "5 g" would be."""
    return _TEXT if spelling.notation == SUFFIXED else replace(spelling, sentinel=None)


def infer_format(cells: ArrowArray, name: str, decimal: str | None = None, dates: str | None = None) -> ValueFormat:
    """Decide from a uniform sample of any scalar column. Call it with `table.decimal` and `table.dates`.

    Those two settle only what the column's own values leave open; without them that is a CoresetError.
    A column of nothing but missing marks is "text".
    """
    kind = typed_kind(cells.type)
    if kind == "number":
        return _spelling_of_numbers(parse_numbers(cells, ValueFormat(kind)), name)
    if kind is not None:
        return ValueFormat(kind)
    cells = as_strings(combine_chunks(cells))
    words = _probe(cells)
    if 2 * sum(word.casefold() in _TRUTH for word in words) > len(words):
        return ValueFormat("boolean") if _fits(cells, _read_truth(cells)) else _TEXT
    if calendar.look_like_durations(words):
        return ValueFormat("number", notation=DURATION) if _fits(cells, calendar.read_durations(cells)) else _TEXT
    if 2 * sum(_looks_like_date(word) and not NUMBER.match(word) for word in words) > len(words):
        return _find_date(cells, name, dates)
    if 4 * sum(bool(NUMBER.match(word) or TAGGED_NUMBER.match(word)) for word in words[:12]) >= len(words[:12]) > 0:
        return _find_number(cells, words, name, decimal)
    return _TEXT


def parse_numbers(cells: ArrowArray, spelling: ValueFormat) -> NDArray[np.float64]:
    """Any scalar column as float64, perhaps read-only: dates as seconds, and NaN for what is missing or stray."""
    if isinstance(cells, pa.ChunkedArray) and 1 < cells.num_chunks < len(cells) // 4096:
        return np.concatenate([parse_numbers(chunk, spelling) for chunk in cells.chunks])
    cells = combine_chunks(cells)
    if pa.types.is_dictionary(cells.type):
        return map_distinct(cells, lambda distinct: parse_numbers(distinct, spelling))
    if isinstance(cells.type, pa.BaseExtensionType):
        return parse_numbers(cells.storage, spelling)
    values = _read(cells, spelling)
    if spelling.notation == COMPACT_DATE and not pa.types.is_temporal(cells.type):
        return calendar.read_compact(values)
    return values if spelling.sentinel is None else np.where(values == spelling.sentinel, np.nan, values)


def _read(cells: pa.Array, spelling: ValueFormat) -> NDArray[np.float64]:
    kind = typed_kind(cells.type)
    if kind == "text":
        return np.full(len(cells), np.nan)
    if kind is not None:
        return calendar.typed_seconds(cells) if pa.types.is_temporal(cells.type) else to_floats(cells)
    cells = as_strings(cells)
    if spelling.notation == SUFFIXED:
        return read_tagged(cells, spelling.decimal, spelling.unit)
    if spelling.notation == DURATION:
        return calendar.read_durations(cells)
    if spelling.value_type == "date" and spelling.notation != COMPACT_DATE:
        return read_dates(cells, spelling.date_order)
    return _read_truth(cells) if spelling.value_type == "boolean" else read_numbers(cells, spelling.decimal)


def unparsed_values(cells: ArrowArray, spelling: ValueFormat) -> pa.Array:
    """The cells that are neither missing marks nor values of this spelling."""
    reads_every_cell = (
        typed_kind(cells.type) is not None and spelling.sentinel is None and spelling.notation != COMPACT_DATE
    )
    if spelling.value_type == "text" or reads_every_cell:
        return pa.nulls(0, pa.string())
    cells = as_strings(combine_chunks(cells))
    return _strays(cells, parse_numbers(cells, spelling))


def is_missing(word: str) -> bool:
    return word.strip().casefold() in MISSING_MARKERS


def looks_like_value(word: str) -> bool:
    """Whether one trimmed cell could be a number, a date or a truth value."""
    word = _normal(word)
    return bool(NUMBER.match(word)) or _looks_like_date(word) or word.casefold() in _TRUTH


def find_conventions(rows: Iterable[Sequence[str]], decimal: str | None) -> tuple[str | None, str | None]:
    """The decimal mark and the order of dates that some cell of a file shows beyond doubt, and none contradicts."""
    words = {cell for row in rows for cell in row[:200] if len(cell) < 32 and not cell.isalnum()}
    marks = [mark for mark, sure in SURE_DECIMALS.items() if any(map(sure.fullmatch, words))]
    days = [found for word in words if (found := re.match(r"(\d\d?)[-/](\d\d?)[-/]\d{4}", word))]
    orders = [order for at, order in ((1, DAY_FIRST), (2, MONTH_FIRST)) if any(int(day[at]) > 12 for day in days)]
    return marks[0] if len(marks) == 1 else decimal, orders[0] if len(orders) == 1 else None


def _normal(word: str) -> str:
    return word if word.isascii() else unicodedata.normalize("NFKC", word).replace("−", "-").replace("–", "-")


def _looks_like_date(word: str) -> bool:
    return bool(_DATE.match(word) or _TIME.match(word))


def _probe(cells: pa.Array) -> list[str]:
    """A few cells that are not missing, from all over the column."""

    def spread(among: pa.Array) -> list[str]:
        places = np.arange(0, len(among), len(among) // _PROBE_CELLS + 1)
        words = among.take(from_numpy(places[np.argsort(places * 0.618 % 1)])).to_pylist()
        return [_normal(word.strip()[:64]) for word in words if word and not is_missing(word)]

    words = spread(cells)
    return words if len(words) >= 12 or len(cells) < _PROBE_CELLS else spread(_present(cells))


def _present(cells: pa.Array) -> pa.Array:
    return cells.filter(from_numpy(map_strings(cells, is_missing) == 0))


def _strays(cells: pa.Array, values: NDArray[np.float64]) -> pa.Array:
    return _present(cells.filter(from_numpy(np.isnan(values)))).cast(pa.string())


def _read_truth(cells: pa.Array) -> NDArray[np.float64]:
    return map_strings(cells, lambda word: _TRUTH.get(word.strip().casefold(), np.nan))


def _fits(cells: pa.Array, values: NDArray[np.float64]) -> bool:
    """Whether so few cells are left unread, or so few different words, that they are strays among values."""
    read = values[~np.isnan(values)]
    if len(read) in (0, len(values)):
        return len(read) > 0
    strays = _strays(cells, values)
    if len(strays) <= max(_STRAY_SHARE * (len(read) + len(strays)), len(read) >= 3):
        return True
    distinct = len(np.unique(read))
    return len(strays) < len(read) and distinct >= 20 and len(strays.unique()) <= min(max(3, distinct / 10), 30)


def _find_number(cells: pa.Array, words: list[str], name: str, decimal: str | None) -> ValueFormat:
    mark, values = _read_with_best_mark(cells, words, name, decimal)
    unread = _strays(cells, values)[:_PROBE_CELLS].to_pylist() if np.isnan(values).any() else []
    if any(map(TAGGED_NUMBER.match, unread)) and (tagged := _find_tagged(cells, name, decimal)):
        return tagged
    if not _fits(cells, values) or are_codes(cells, values):
        return _TEXT
    return _spelling_of_numbers(values, name, mark)


def _spelling_of_numbers(values: NDArray[np.float64], name: str, decimal: str = ".") -> ValueFormat:
    if calendar.are_compact_dates(values, name):
        return ValueFormat("date", notation=COMPACT_DATE)
    return ValueFormat("number", decimal, sentinel=find_sentinel(values))


def _find_tagged(cells: pa.Array, name: str, decimal: str | None) -> ValueFormat | None:
    if len(cells.unique()) < LEAST_AMOUNTS:  # sooner found than by reading every cell
        return None
    amounts = without_tags(cells)
    mark, values = _read_with_best_mark(amounts, _probe(amounts), name, decimal)
    is_tagged = _fits(amounts, values) and are_measurements(cells, values) and not are_codes(amounts, values)
    return ValueFormat("number", mark, notation=SUFFIXED, unit=find_unit(cells)) if is_tagged else None


def _read_with_best_mark(
    cells: pa.Array, words: list[str], name: str, decimal: str | None
) -> tuple[str, NDArray[np.float64]]:
    marks = [
        mark for mark, sure in SURE_DECIMALS.items() if any(mark in word and sure.fullmatch(word) for word in words)
    ]
    mark = marks[0] if len(marks) == 1 else decimal or "."
    values = read_numbers(cells, mark)
    is_sure = _fits(cells, values) if len(marks) == 1 else bool(decimal) and not np.isnan(values).any()
    if not is_sure and re.search(rb"[.,]", pa.concat_arrays([cells]).buffers()[2]):
        return _settle_decimal(cells, name, decimal)
    return mark, values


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


def _find_date(cells: pa.Array, name: str, dates: str | None) -> ValueFormat:
    if calendar.read_iso(cells) is not None:
        return ValueFormat("date")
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
    return ValueFormat("date", date_order=order)


"""Columns of answers as people fill them in: numbers, or yes and no, perhaps mixed."""


_WORDS = dict.fromkeys(("true", "yes", "y"), 1.0) | dict.fromkeys(("false", "no", "n"), 0.0)


def infer_answer_format(cells: ArrowArray, name: str, decimal: str | None) -> ValueFormat:
    """Every number counts as it is written: none is taken for a code, or for a mark of a missing value."""
    if typed_kind(cells.type) in ("text", "date") and not pa.types.is_null(cells.type):
        raise CoresetError(f'"{name}" holds {cells.type} values. Name a column of numbers, or of yes and no.')
    spelling = infer_format(cells, name, decimal)
    return (
        replace(spelling, sentinel=None) if spelling.value_type == "number" else ValueFormat("number", decimal or ".")
    )


def parse_answers(cells: ArrowArray, spelling: ValueFormat) -> NDArray[np.float64]:
    """Yes is 1 and no is 0. An empty cell, or any other word, is NaN."""
    values = parse_numbers(cells, spelling)
    is_unread = np.isnan(values)
    if not is_unread.any() or typed_kind(cells.type):
        return values
    words = map_strings(as_strings(combine_chunks(cells)), lambda word: _WORDS.get(word.strip().casefold(), np.nan))
    return np.where(is_unread, words, values)


"""What an Arrow type says of its values."""


def typed_kind(kind: pa.DataType) -> str | None:
    """What the type alone says, or None for strings."""
    if pa.types.is_dictionary(kind):
        return typed_kind(kind.value_type)
    if isinstance(kind, pa.BaseExtensionType):
        return typed_kind(kind.storage_type)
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


def as_strings(cells: pa.Array) -> pa.Array:
    if pa.types.is_dictionary(cells.type):
        return as_strings(cells.dictionary).take(cells.indices)
    return cells if cells.type in (pa.string(), pa.large_string()) else cells.cast(pa.large_string())
