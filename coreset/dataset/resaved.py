"""Recognise the cells of a file that a spreadsheet or pandas has read and saved again.

Such a program rewrites numbers and dates in its own format. It drops leading zeros, markers such as NA, the last digits
of long numbers and the smallest units of times. Cells are hashed without these, which finds the candidates for a match.
`could_become` then checks that a candidate differs from the resaved cell only by digits that were lost.

A column may also have been rounded to fewer digits, as Excel saves a number to CSV as it displays it. That `Rounding`
is inferred from the resaved cells, and applied to both tables.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from itertools import takewhile

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from coreset.arrays import BoolArray, Float64Array, HashArray, IntArray
from coreset.dataset.hashing import (
    RowHasher,
    has_nanoseconds,
    hash_across_types,
    hash_cells,
    hash_floats,
    holds_bytes,
    is_text,
    plain_array,
)
from coreset.errors import CoresetError
from coreset.features.categorical import MAX_EXACT_INTEGER
from coreset.features.table_sample import TableSample
from coreset.io.interop import ArrowArray, from_numpy, from_strings, to_floats, to_mask, view_values
from coreset.io.numbers import match_regex
from coreset.io.value_formats import COMPACT_DATE, MISSING_MARKERS, ValueFormat, identity_format, parse_numbers

# Numbers are hashed at these precisions, which are counts of significant bits.
DOUBLE_PRECISION = 53
SPREADSHEET_PRECISION = 40  # This is about 12 digits, so few numbers change it when they are rounded to 15.
SINGLE_PRECISION = 24

_SPREADSHEET_DIGITS = 15
_LONG_INTEGER = 10.0**_SPREADSHEET_DIGITS  # From here on, a spreadsheet replaces an integer's last digits with zeros.
_ROUNDED_DIGITS = range(14, 5, -1)  # Numbers that have fewer digits or decimals than these would fit too many others.
_TIME_STEPS = (60.0, 1.0, 1e-3)  # A spreadsheet may cut times to minutes, to seconds or to milliseconds.
_MICROSECOND = 1e-6  # A float tells no finer times apart.
_PARSER_ERROR = 4  # pandas may misread a float by so many units in the last place.
_PLAIN_NUMBER = r"^[-+]?(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?[0-2]?\d?\d)?$|^-?inf$"
# A spreadsheet writes booleans in its own language.
_TRUE = "^(?:true|wahr|vrai|verdadero|verdadeiro|vero|waar)$"
_FALSE = "^(?:false|falsch|faux|falso|onwaar)$"
_MARKERS = from_strings(sorted(MISSING_MARKERS)).cast(pa.large_string())
_MAX_WORD_BYTES = max(len(word.encode()) for word in (*MISSING_MARKERS, "verdadeiro"))
_NUMBERS = ValueFormat("number")
_TEXT = ValueFormat("text")


@dataclass(frozen=True)
class ParsedCells:
    """Cells as the values that they stand for, whatever their format."""

    numbers: Float64Array  # Times are counted in their column's step. It is NaN where a cell is no number.
    hashes: HashArray  # These are at full precision, which includes every digit of a long integer.
    may_be_rounded: BoolArray  # It is false for a long integer that still has all its digits.

    def take(self, indices: IntArray) -> "ParsedCells":
        return ParsedCells(self.numbers[indices], self.hashes[indices], self.may_be_rounded[indices])

    def hash(self, precision: int) -> HashArray:
        """Hash the cells, with fractions and long integers rounded to so many significant bits."""
        if precision == DOUBLE_PRECISION:
            return self.hashes
        dropped_bits = np.uint64(DOUBLE_PRECISION - precision)
        half = np.uint64(1) << (dropped_bits - np.uint64(1))
        rounded = ((self.numbers.view(np.uint64) + half) >> dropped_bits << dropped_bits).view(np.float64)
        is_rounded = (self.numbers > np.floor(self.numbers)) | (np.abs(self.numbers) >= _LONG_INTEGER)
        return np.where(is_rounded, hash_floats(rounded), self.hashes)

    def could_become(self, resaved: "ParsedCells") -> BoolArray:
        """Return whether each of the resaved cells is the one at the same position here, or that with digits lost."""
        is_explained = self.hashes == resaved.hashes
        differing = ~is_explained & resaved.may_be_rounded & np.isfinite(self.numbers) & np.isfinite(resaved.numbers)
        is_explained[differing] = _has_lost_digits(self.numbers[differing], resaved.numbers[differing])
        return is_explained


def _has_lost_digits(original: Float64Array, resaved: Float64Array) -> BoolArray:
    """Return whether each resaved number is the original as misread, in single precision, or with fewer digits."""
    error, spacing = np.abs(original - resaved), np.spacing(np.abs(resaved))
    is_huge = np.abs(resaved) >= MAX_EXACT_INTEGER
    is_misread = (error <= _PARSER_ERROR * spacing) & (is_huge | (resaved != np.floor(resaved)))
    with np.errstate(all="ignore"):
        single = original.astype(np.float32)
        single_as_written = to_floats(from_numpy(single).cast(pa.string()).cast(pa.float64()))
        is_single = (resaved == single) | (resaved == single_as_written)
        # The resaved number must end at a decimal place that is larger than the error, and within 15 digits.
        error_place = np.ceil(np.log10(error + np.where(is_huge, -2, 1) * spacing))
        last_place = np.floor(np.log10(np.abs(resaved))) + 1 - _SPREADSHEET_DIGITS
        digits = np.abs(resaved) / 10.0 ** np.maximum(error_place, last_place)
        is_shortened = np.abs(digits - np.rint(digits)) <= 2 * np.spacing(digits)
    return np.asarray(is_misread | is_single | is_shortened)


@dataclass(frozen=True)
class Rounding:
    """The limits on the digits of a column's numbers. Only Excel's General format shortens whole numbers."""

    digits: int  # These are significant digits.
    decimals: float = np.inf
    is_general: bool = False  # That format has 11 characters, as in 0.123456789, 1234.567891 and 1.23457E+17.

    @classmethod
    def infer(cls, numbers: Float64Array) -> "Rounding | None":
        """Return the coarsest rounding that changes none of the numbers, or None if they have all their digits."""
        numbers = np.unique(numbers[np.isfinite(numbers)])
        digits = list(takewhile(lambda count: cls(count).keeps(numbers), _ROUNDED_DIGITS))
        if not digits or not len(numbers):
            return None
        decimals = takewhile(lambda count: cls(digits[-1], count).keeps(numbers), _ROUNDED_DIGITS)
        return cls(digits[-1], min(decimals, default=np.inf), cls(digits[-1], is_general=True).keeps(numbers))

    def keeps(self, numbers: Float64Array) -> bool:
        return np.allclose(self.apply(numbers), numbers, rtol=1e-15, atol=0, equal_nan=True)

    def apply(self, numbers: Float64Array) -> Float64Array:
        with np.errstate(all="ignore"):
            exponents = np.floor(np.log10(np.abs(numbers)))
            decimals = np.clip(self.digits - 1 - exponents, 0, self.decimals)
            if self.is_general:
                is_scientific = (exponents < -4) | (exponents > 10)
                decimals = np.minimum(decimals, np.where(is_scientific, 5 - exponents, 9 - np.clip(exponents, 0, 9)))
            up, down = 10.0 ** np.maximum(decimals, 0), 10.0 ** np.maximum(-decimals, 0)
            # A decimal that ends in 5 is rounded up, although its float may be slightly smaller.
            rounded = np.sign(numbers) * np.floor(np.abs(numbers) * up / down * (1 + 1e-15) + 0.5) * down / up
        return np.where(np.isfinite(rounded) & (self.is_general | (numbers != np.floor(numbers))), rounded, numbers)


@dataclass(frozen=True)
class CellParser:
    """Reads one table's column as values that can be compared with another table's."""

    format: ValueFormat
    time_step: float | None = None  # For a column of times, this is the finest unit that the resaved table has.
    is_intact: bool = False  # The cells still have what saving would have lost, so they are compared as stored.
    rounding: Rounding | None = None

    def parse(self, cells: ArrowArray) -> ParsedCells:
        cells = plain_array(cells)
        if is_text(cells.type):
            encoded = cells.dictionary_encode(null_encoding="encode")
            return self._parse_texts(encoded.dictionary).take(view_values(encoded.indices, np.int32))
        if self.is_intact or not _holds_scalars(cells.type):
            hashes = hash_cells(cells, single_precision=True)
            return ParsedCells(np.full(len(cells), np.nan), hashes, np.zeros(len(cells), bool))
        numbers = self._in_steps(parse_numbers(cells, _NUMBERS))
        return self._hash_numbers(cells, numbers, hash_floats(numbers))

    def _parse_texts(self, texts: pa.Array) -> ParsedCells:
        texts = pc.utf8_trim_whitespace(pc.replace_substring(texts, "\r\n", "\n"))
        hashes = hash_across_types(texts) if self.is_intact else hash_cells(texts)
        numbers = np.full(len(texts), np.nan)
        if self.format.value_type in ("number", "date"):
            numbers = self._in_steps(parse_numbers(texts, self.format))
        elif not self.is_intact:
            is_number = match_regex(texts, _PLAIN_NUMBER)
            numbers[is_number] = to_floats(texts.filter(from_numpy(is_number)).cast(pa.float64()))

        short_words = np.flatnonzero(np.isnan(numbers) & (to_floats(pc.binary_length(texts)) <= _MAX_WORD_BYTES))
        words = pc.ascii_lower(texts.take(from_numpy(short_words)))
        hashes[short_words[to_mask(pc.is_in(words, _MARKERS))]] = 0
        numbers[short_words[match_regex(words, _TRUE)]] = 1
        numbers[short_words[match_regex(words, _FALSE)]] = 0
        return self._hash_numbers(texts, numbers, np.where(np.isnan(numbers), hashes, hash_floats(numbers)))

    def _in_steps(self, values: Float64Array) -> Float64Array:
        """Copy the values, with times as whole steps. Seconds are cut off, but their fractions are rounded."""
        if self.time_step is None:
            return values.copy()
        steps = values / self.time_step
        return np.floor(steps) if self.time_step >= 1 else np.rint(steps)

    def _hash_numbers(self, cells: pa.Array, numbers: Float64Array, hashes: HashArray) -> ParsedCells:
        """Apply any rounding. Hash long integers by their digits, since different ones may be equal as floats."""
        may_be_rounded = np.full(len(cells), self.time_step is None)
        if self.rounding:
            numbers = self.rounding.apply(numbers)
            hashes = np.where(np.isnan(numbers), hashes, hash_floats(numbers))
            may_be_rounded &= not self.rounding.is_general  # That format has left nothing more to lose.
        long_rows = np.flatnonzero(may_be_rounded & (np.abs(numbers) >= _LONG_INTEGER))
        if len(long_rows) and not pa.types.is_floating(cells.type):
            written = pc.ascii_ltrim(cells.take(from_numpy(long_rows)).cast(pa.large_string()), "+0")
            is_integer = match_regex(written, r"^-?\d+$")
            hashes[long_rows[is_integer]] = hash_cells(written)[is_integer]
            may_be_rounded[long_rows] = ~is_integer | match_regex(written, r"^-?\d{15}0+$")
        return ParsedCells(numbers, hashes, may_be_rounded)


def is_missing_cell(cells: ArrowArray) -> BoolArray:
    """Return whether each cell is empty, or holds a marker such as NA."""
    return np.asarray(CellParser(_TEXT).parse(cells).hashes == 0)


def _holds_scalars(arrow_type: pa.DataType) -> bool:
    return not (pa.types.is_nested(arrow_type) or holds_bytes(arrow_type))


@dataclass(frozen=True)
class ResavedHasher(RowHasher):
    """Hashes rows without what is lost when their file is saved again."""

    parsers: Mapping[str, CellParser] = field(default_factory=dict)
    precision: int = SINGLE_PRECISION

    def hash_column(self, batch: pa.Table, name: str) -> HashArray:
        if self.reads_images(name):
            return super().hash_column(batch, name)
        return self.parse(batch, name).hash(self.precision)

    def parse(self, batch: pa.Table, name: str) -> ParsedCells:
        return self.parsers[name].parse(self.read_cells(batch, name))


def infer_parsers(sample: TableSample, name: str, resaved: TableSample, resaved_name: str) -> tuple[CellParser, ...]:
    """Return a parser for a column, and one for the same column of a resaved table."""
    cells, resaved_cells = plain_array(sample.cells[name]), plain_array(resaved.cells[resaved_name])
    if any(has_detail(cells) and has_detail(resaved_cells) for has_detail in (_has_leading_zeros, has_nanoseconds)):
        return (CellParser(_TEXT, is_intact=True),) * 2
    try:
        # Resaved dates that could be in either order are then refused, since the wrong one would match other days.
        value_format = _infer_format(sample, name, replace(_TEXT, date_order=""))
    except CoresetError:  # These dates could be in either order themselves, so they follow the resaved ones.
        value_format = _infer_format(sample, name, _infer_format(resaved, resaved_name, _TEXT))
    resaved_format = _infer_format(resaved, resaved_name, value_format)
    # A few rows may look like text only because most of them are odd ones.
    if resaved_format.value_type == "text":
        resaved_format = value_format
    elif value_format.value_type == "text" and resaved_format.value_type == "date":
        value_format = resaved_format
    time_step = None
    if "date" in (value_format.value_type, resaved_format.value_type):
        time_step = _finest_step(resaved.numbers(resaved_name, resaved_format))
    return CellParser(value_format, time_step), CellParser(resaved_format, time_step)


def _has_leading_zeros(cells: pa.Array) -> bool:
    return is_text(cells.type) and bool(match_regex(cells, r"^0\d+$").any())


def _infer_format(sample: TableSample, name: str, default: ValueFormat) -> ValueFormat:
    """Infer how a column is written, taking no number for a date or for a missing value."""
    if not _holds_scalars(sample.cells[name].type):
        return _TEXT
    table = sample.table
    inferred = sample.infer_format(name, table.decimal or default.decimal, table.dates or default.date_order)
    if inferred.notation == COMPACT_DATE:
        return replace(inferred, value_type="number", notation="")
    return identity_format(inferred)


def _finest_step(seconds: Float64Array) -> float:
    """Return the largest unit of which all the times are whole multiples."""
    seconds = seconds[np.isfinite(seconds)]
    for step in _TIME_STEPS:
        if (np.abs(seconds - np.rint(seconds / step) * step) < _MICROSECOND / 2).all():
            return step
    return _MICROSECOND
