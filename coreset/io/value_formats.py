"""Infer how a column writes its values, and parse them as numbers.

A column's `ValueFormat` is inferred once, from a sample, by `infer_format`. `parse_numbers` then applies it to every
batch, so that a cell means the same wherever it stands. Where a column can be read in two ways, as 1,234 and 01/02/2024
can, the user is asked to choose.
"""

import re
import unicodedata
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa

from coreset.arrays import Float64Array
from coreset.errors import CoresetError, Option
from coreset.io import dates, numbers
from coreset.io.dates import TIME_OF_DAY
from coreset.io.interop import ArrowArray, combine_chunks, from_numpy, map_distinct, map_strings, to_floats
from coreset.options import DAY_FIRST, MONTH_FIRST

# These cells stand for a missing value, in any letter case. The asterisks and the last group come from spreadsheets.
MISSING_MARKERS = frozenset(
    {"", "na", "n/a", "n.a.", "nan", "-nan", "nat", "null", "none", "nil", "missing", "<na>", "\\n", "?"}
    | {"-", "--", "---", "–", "—", ":", ".", "..", "...", *("*" * count for count in range(1, 9))}
    | {"#n/a", "#na", "#div/0!", "#value!", "#ref!", "#num!", "#name?", "#null!"}
)

# These are the values of `ValueFormat.notation`. Model files store them, so they cannot change.
SUFFIXED = "tagged"  # 12.5 kg
DURATION = "duration"  # 2 days 08:05:05
COMPACT_DATE = "compact"  # 20240114
ONE_OR_ZERO = "digits"  # Booleans as 1 and 0, as in SQLite. Only a table that is aligned with a reference gets this.
TRUE_OR_FALSE = "words"  # The numbers 1 and 0 as true and false, likewise.

_BOOLEANS = {"true": 1.0, "false": 0.0}
YES_OR_NO = _BOOLEANS | {"yes": 1.0, "y": 1.0, "no": 0.0, "n": 0.0}
_PROBE_CELLS = 48  # This many cells are looked at one by one, to choose which parser to try on the whole sample.
_MIN_PROBE_CELLS = 12  # This many are enough to rule out numbers.
_MAX_UNPARSED_SHARE = 0.05  # A column keeps its type if no more than this share of its cells cannot be parsed.
_MIN_CHUNK_CELLS = 4096  # Smaller chunks are combined before parsing, and larger ones are parsed where they lie.


@dataclass(frozen=True)
class ValueFormat:
    """How a column writes its values. It holds none of the data, so it may be stored with a model."""

    value_type: str  # "number", "date", "boolean" or "text".
    decimal: str = "."
    date_order: str = DAY_FIRST  # Or MONTH_FIRST, TIME_OF_DAY for times alone, or empty if the dates show no order.
    notation: str = ""  # One of the notations above, or empty for ordinary values.
    unit: str = ""  # The metric unit to which suffixed numbers are converted, or "scale" if the suffixes multiply.
    sentinel: float | None = None  # A number such as -9999 that stands for a missing value.
    first_year: int = dates.FIRST_YEAR  # A year of two digits lies in the hundred years from this one.


_TEXT = ValueFormat("text")


def identity_format(value_format: ValueFormat) -> ValueFormat:
    """Return the format for cells that identify things, in which "5 kg" and "5 lb" differ and -9999 is a value."""
    return _TEXT if value_format.notation == SUFFIXED else replace(value_format, sentinel=None)


# What one cell looks like


def is_missing(cell: str) -> bool:
    return cell.strip().casefold() in MISSING_MARKERS


def cell_type(cell: str) -> str:
    """Return what one trimmed cell looks like: "missing", "number", "date", "boolean" or "word"."""
    if cell.replace(".", "", 1).isdecimal():
        return "number"
    if is_missing(cell):
        return "missing"
    cell = _normalize(cell)
    if numbers.NUMBER.match(cell):
        return "number"
    if dates.looks_like_date(cell):
        return "date"
    return "boolean" if cell.casefold() in _BOOLEANS else "word"


def looks_like_value(cell: str) -> bool:
    return cell_type(cell) not in ("missing", "word")


def _normalize(cell: str) -> str:
    """Replace full-width digits, typographic minus signs and the like with their ASCII forms."""
    if cell.isascii():
        return cell
    return unicodedata.normalize("NFKC", cell).replace("−", "-").replace("–", "-")


# Parsing a column


def parse_numbers(cells: ArrowArray, value_format: ValueFormat) -> Float64Array:
    """Parse any scalar column as float64, with dates as seconds, and NaN for cells that are missing or do not parse.

    The result may be a read-only view of the cells.
    """
    if isinstance(cells, pa.ChunkedArray) and 1 < cells.num_chunks < len(cells) // _MIN_CHUNK_CELLS:
        return np.concatenate([parse_numbers(chunk, value_format) for chunk in cells.chunks])
    cells = combine_chunks(cells)
    if pa.types.is_dictionary(cells.type):
        return map_distinct(cells, lambda distinct: parse_numbers(distinct, value_format))
    if isinstance(cells.type, pa.BaseExtensionType):
        return parse_numbers(cells.storage, value_format)

    values = _parse_array(cells, value_format)
    if value_format.notation == COMPACT_DATE and not pa.types.is_temporal(cells.type):
        return dates.parse_compact_dates(values)
    if value_format.sentinel is not None:
        return np.where(values == value_format.sentinel, np.nan, values)
    return values


def _parse_array(cells: pa.Array, value_format: ValueFormat) -> Float64Array:
    stored_type = _stored_value_type(cells.type)
    if stored_type == "text":
        return np.full(len(cells), np.nan)
    if stored_type is not None:
        return dates.temporal_to_seconds(cells) if pa.types.is_temporal(cells.type) else to_floats(cells)
    cells = _to_strings(cells)
    if value_format.notation == SUFFIXED:
        from coreset.io.suffixes import parse_suffixed_numbers

        return parse_suffixed_numbers(cells, value_format.decimal, value_format.unit)
    if value_format.notation == DURATION:
        return dates.parse_durations(cells)
    if value_format.value_type == "date" and value_format.notation != COMPACT_DATE:
        return dates.parse_dates(cells, value_format.date_order or DAY_FIRST, value_format.first_year)
    if value_format.notation == TRUE_OR_FALSE or (value_format.value_type == "boolean" and not value_format.notation):
        return _parse_words(cells, _BOOLEANS)
    return numbers.parse_number_strings(cells, value_format.decimal)


def _parse_words(cells: pa.Array, meanings: dict[str, float]) -> Float64Array:
    return map_strings(cells, lambda cell: meanings.get(cell.strip().casefold(), np.nan))


def unparsed_values(cells: ArrowArray, value_format: ValueFormat) -> pa.Array:
    """Return, as strings, the cells that are neither missing nor values in this format. Sentinels are among them."""
    is_typed = _stored_value_type(cells.type) is not None
    parses_every_cell = is_typed and value_format.sentinel is None and value_format.notation != COMPACT_DATE
    if value_format.value_type == "text" or parses_every_cell:
        return pa.nulls(0, pa.string())
    cells = _to_strings(cells)
    return _find_unparsed(cells, parse_numbers(cells, value_format))


def _find_unparsed(cells: pa.Array, values: Float64Array) -> pa.Array:
    return _drop_missing(cells.filter(from_numpy(np.isnan(values)))).cast(pa.string())


def _drop_missing(cells: pa.Array) -> pa.Array:
    return cells.filter(from_numpy(map_strings(cells, is_missing) == 0))


def _stored_value_type(arrow_type: pa.DataType) -> str | None:
    """Return the value type that an Arrow type implies. For strings it is None, as only their content can tell."""
    types = pa.types
    if types.is_dictionary(arrow_type):
        return _stored_value_type(arrow_type.value_type)
    if isinstance(arrow_type, pa.BaseExtensionType):
        return _stored_value_type(arrow_type.storage_type)
    if any(test(arrow_type) for test in (types.is_string, types.is_large_string, types.is_string_view)):
        return None
    if any(test(arrow_type) for test in (types.is_floating, types.is_integer, types.is_decimal, types.is_duration)):
        return "number"
    if any(test(arrow_type) for test in (types.is_timestamp, types.is_date, types.is_time)):
        return "date"
    return "boolean" if types.is_boolean(arrow_type) else "text"


def _to_strings(cells: ArrowArray) -> pa.Array:
    cells = combine_chunks(cells)
    if pa.types.is_dictionary(cells.type):
        return _to_strings(cells.dictionary).take(cells.indices)
    return cells if cells.type in (pa.string(), pa.large_string()) else cells.cast(pa.large_string())


# Inferring a column's format


def infer_conventions(rows: Iterable[Sequence[str]], default_decimal: str | None) -> tuple[str | None, str | None]:
    """Return a file's decimal mark and date order, where some cell of these rows shows one and none contradicts it."""
    cells = {cell for row in rows for cell in row[:200] if len(cell) < 32 and not cell.isalnum()}
    date_orders = set()
    for cell in cells:
        if match := re.match(r"(\d\d?)[-/](\d\d?)[-/]\d{4}", cell):
            if int(match[1]) > 12:
                date_orders.add(DAY_FIRST)
            if int(match[2]) > 12:
                date_orders.add(MONTH_FIRST)
    date_order = date_orders.pop() if len(date_orders) == 1 else None
    return numbers.find_evident_decimal(cells) or default_decimal, date_order


def infer_format(
    cells: ArrowArray, name: str, decimal: str | None = None, date_order: str | None = None
) -> ValueFormat:
    """Infer the format of any scalar column from a uniform sample of it. A column of only missing values is text.

    `decimal` and `date_order` are the conventions of the column's table. They settle only what its own values leave
    open. If they are needed and not given, a CoresetError asks the user for them.
    """
    stored_type = _stored_value_type(cells.type)
    if stored_type == "number":
        return _format_of_numbers(parse_numbers(cells, ValueFormat("number")), name)
    if stored_type is not None:
        return _unordered_date_format(date_order) if stored_type == "date" else ValueFormat(stored_type)

    cells = _to_strings(cells)
    probe = _probe(cells)
    if 2 * sum(cell.casefold() in _BOOLEANS for cell in probe) > len(probe):
        return ValueFormat("boolean") if _is_mostly_parsed(cells, _parse_words(cells, _BOOLEANS)) else _TEXT
    if dates.look_like_durations(probe):
        are_durations = _is_mostly_parsed(cells, dates.parse_durations(cells))
        return ValueFormat("number", notation=DURATION) if are_durations else _TEXT
    if 2 * sum(dates.looks_like_date(cell) and not numbers.NUMBER.match(cell) for cell in probe) > len(probe):
        return _infer_date_format(cells, name, date_order)
    first_cells = probe[:_MIN_PROBE_CELLS]
    number_count = sum(1 for cell in first_cells if numbers.NUMBER.match(cell) or numbers.SUFFIXED_NUMBER.match(cell))
    if first_cells and 4 * number_count >= len(first_cells):
        return _infer_number_format(cells, probe, name, decimal)
    return _TEXT


def _probe(cells: pa.Array) -> list[str]:
    """Return a few trimmed cells that are not missing, from all over the column."""
    probe = _take_evenly(cells)
    if len(probe) < _MIN_PROBE_CELLS and len(cells) >= _PROBE_CELLS:
        return _take_evenly(_drop_missing(cells))
    return probe


def _take_evenly(cells: pa.Array) -> list[str]:
    indices = np.arange(0, len(cells), len(cells) // _PROBE_CELLS + 1)
    indices = indices[np.argsort(indices * 0.618 % 1)]  # In golden-ratio order, the first few are spread out too.
    taken = cells.take(from_numpy(indices)).to_pylist()
    return [_normalize(cell.strip()[:64]) for cell in taken if cell and not is_missing(cell)]


def _is_mostly_parsed(cells: pa.Array, values: Float64Array) -> bool:
    """Test whether the cells that did not parse are exceptions among values, and not a sign of a text column."""
    parsed = values[~np.isnan(values)]
    if len(parsed) in (0, len(values)):
        return len(parsed) > 0
    unparsed = _find_unparsed(cells, values)
    is_single_typo = len(unparsed) == 1 and len(parsed) >= 3
    if is_single_typo or len(unparsed) <= _MAX_UNPARSED_SHARE * (len(parsed) + len(unparsed)):
        return True
    # A few distinct words among many distinct values, such as "refused" and "unknown", mark missing values.
    distinct_count = len(np.unique(parsed))
    max_distinct_words = min(max(3, distinct_count / 10), 30)
    words = unparsed.unique().to_pylist() if len(unparsed.unique()) <= max_distinct_words else []
    # A short table has fewer values to show, so they must mostly differ, and its markers must have no digits.
    are_varied = distinct_count >= max(8, len(parsed) / 2) and not any(re.search(r"\d", word) for word in words)
    return bool(words) and len(unparsed) < len(parsed) and (distinct_count >= 20 or are_varied)


def _infer_number_format(cells: pa.Array, probe: list[str], name: str, default_decimal: str | None) -> ValueFormat:
    decimal, values = _infer_decimal(cells, probe, name, default_decimal)
    if np.isnan(values).any():
        unparsed = _find_unparsed(cells, values)[:_PROBE_CELLS].to_pylist()
        has_suffixes = any(map(numbers.SUFFIXED_NUMBER.match, unparsed))
        if has_suffixes and (suffixed_format := _infer_suffixed_format(cells, name, default_decimal)):
            return suffixed_format
    if not _is_mostly_parsed(cells, values) or numbers.are_identifiers(cells, values):
        return _TEXT
    return _format_of_numbers(values, name, decimal)


def _format_of_numbers(values: Float64Array, name: str, decimal: str = ".") -> ValueFormat:
    if dates.are_compact_dates(values, name):
        return ValueFormat("date", date_order="", notation=COMPACT_DATE)
    return ValueFormat("number", decimal, sentinel=numbers.find_sentinel(values))


def _infer_suffixed_format(cells: pa.Array, name: str, default_decimal: str | None) -> ValueFormat | None:
    """Return the format of a column of measurements such as "12.5 kg", or None if it is not one."""
    from coreset.io import suffixes

    amounts = suffixes.strip_suffixes(cells)
    if not suffixes.are_measurements(cells):
        return None
    decimal, values = _infer_decimal(amounts, _probe(amounts), name, default_decimal)
    if not _is_mostly_parsed(amounts, values) or numbers.are_identifiers(amounts, values):
        return None
    unit = suffixes.infer_unit(cells, values)
    return None if unit is None else ValueFormat("number", decimal, notation=SUFFIXED, unit=unit)


def _infer_decimal(cells: pa.Array, probe: list[str], name: str, default: str | None) -> tuple[str, Float64Array]:
    """Return a column's decimal mark, and its numbers as parsed with that mark."""
    evident = numbers.find_evident_decimal(probe)
    decimal = evident or default or "."
    values = numbers.parse_number_strings(cells, decimal)
    is_settled = _is_mostly_parsed(cells, values) if evident else bool(default) and not np.isnan(values).any()
    if is_settled or not numbers.has_comma_or_point(cells):
        return decimal, values
    return _compare_decimals(cells, name, default)


def _compare_decimals(cells: pa.Array, name: str, default: str | None) -> tuple[str, Float64Array]:
    """Parse a column with both decimal marks, and return the one with which more cells parse, and its numbers."""
    values = {mark: numbers.parse_number_strings(cells, mark) for mark in ".,"}
    failures = {mark: int(np.isnan(values[mark]).sum()) for mark in ".,"}
    example = _find_ambiguous_cell(cells, values["."], values[","])
    if example and not default and _is_mostly_parsed(cells, values["."]):
        raise CoresetError(
            f'"{example}" in column "{name}" may have decimals or thousands. Give the decimal mark with ',
            Option("decimal", ".", quoted=True),
            " or ",
            Option("decimal", ",", quoted=True),
            ".",
        )
    decimal = min(".,", key=lambda mark: (failures[mark], mark != (default or ".")))
    return decimal, values[decimal]


def _unordered_date_format(table_order: str | None) -> ValueFormat:
    """Return the format of dates that do not show whether the day comes first, and cannot settle that for others."""
    return ValueFormat("date", date_order=table_order if table_order in (DAY_FIRST, MONTH_FIRST) else "")


def _infer_date_format(cells: pa.Array, name: str, default_order: str | None) -> ValueFormat:
    """Return the date format with the order in which the most cells parse, or text if too few do."""
    if dates.try_parse_iso(cells) is not None:
        return _unordered_date_format(default_order)
    values = {order: dates.parse_dates(cells, order) for order in (DAY_FIRST, MONTH_FIRST, TIME_OF_DAY)}
    date_order = min(values, key=lambda order: (np.isnan(values[order]).sum(), order != default_order))
    if not _is_mostly_parsed(cells, values[date_order]):
        return _TEXT
    example = _find_ambiguous_cell(cells, values[DAY_FIRST], values[MONTH_FIRST])
    # Nobody who writes the month first separates it with points.
    if example and not re.match(r"\d+\.", example) and not default_order and date_order != TIME_OF_DAY:
        raise CoresetError(
            f'"{example}" in column "{name}" may start with the day or the month. Pass ',
            Option("dates", DAY_FIRST),
            " or ",
            Option("dates", MONTH_FIRST),
            ".",
        )
    if date_order == TIME_OF_DAY:
        return ValueFormat("date", date_order=date_order)
    first_year = dates.infer_first_year(cells, values[date_order])
    if first_year is None:
        raise CoresetError(
            f'The two-digit years of column "{name}" span more than a century. Write them in full, or pass ',
            Option("kinds", f"{name}=category"),
            ".",
        )
    if np.array_equal(values[DAY_FIRST], values[MONTH_FIRST], equal_nan=True):
        return replace(_unordered_date_format(default_order), first_year=first_year)
    return ValueFormat("date", date_order=date_order, first_year=first_year)


def _find_ambiguous_cell(cells: pa.Array, values: Float64Array, other_values: Float64Array) -> str | None:
    """If two ways to parse a column succeed equally often, return the first cell on whose value they disagree."""
    is_parsed, is_other_parsed = ~np.isnan(values), ~np.isnan(other_values)
    disagreements = np.flatnonzero(is_parsed & is_other_parsed & (values != other_values))
    if not len(disagreements) or is_parsed.sum() != is_other_parsed.sum():
        return None
    return cells[int(disagreements[0])].as_py().strip()


# Columns that a person filled in, with numbers, or with yes and no, or with both


def infer_answer_format(cells: ArrowArray, name: str, decimal: str | None) -> ValueFormat:
    """Infer a format in which every number counts as it is written, and none is taken for a code, date or sentinel."""
    if _stored_value_type(cells.type) in ("text", "date") and not pa.types.is_null(cells.type):
        raise CoresetError(f'"{name}" holds {cells.type} values. Give a column of numbers, or of yes and no.')
    inferred = infer_format(cells, name, decimal)
    return (
        replace(inferred, sentinel=None) if inferred.value_type == "number" else ValueFormat("number", decimal or ".")
    )


def parse_answers(cells: ArrowArray, value_format: ValueFormat) -> Float64Array:
    """Parse numbers, with 1 for yes and 0 for no. An empty cell, or any other word, is NaN."""
    values = parse_numbers(cells, value_format)
    is_unparsed = np.isnan(values)
    if not is_unparsed.any() or _stored_value_type(cells.type) is not None:
        return values
    return np.where(is_unparsed, _parse_words(_to_strings(cells), YES_OR_NO), values)
