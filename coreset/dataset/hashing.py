"""Hashes of cells and rows, by which groups, keys and equal rows are recognised within a table and across tables.

A cell's hash depends on that cell alone, as it is stored. It never depends on the type that was inferred for its column
or on the other cells of its batch. An empty cell hashes to 0.
"""

from collections.abc import Collection
from dataclasses import dataclass
from zlib import crc32

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from coreset.arrays import BoolArray, Float64Array, HashArray, IntArray, positions_within, splitmix64
from coreset.features.categorical import MAX_EXACT_INTEGER, is_binary
from coreset.io.dates import parse_dates
from coreset.io.interop import (
    ArrowArray,
    combine_chunks,
    from_numpy,
    from_strings,
    list_lengths,
    to_floats,
    to_mask,
    view_values,
)
from coreset.io.numbers import match_regex
from coreset.io.table import IMAGE_PATHS_KEY, Table
from coreset.options import DAY_FIRST

_SLICE_BYTES = 256 << 10  # Hashing so much at a time keeps the temporary arrays in the processor's cache.
_GOLDEN_RATIO = np.uint64(0x9E3779B97F4A7C15)  # Its multiples tell the positions in a sequence apart.
_NANOSECONDS = {"s": 10**9, "ms": 10**6, "us": 10**3, "ns": 1}

# This is how programs write values. 007, 1.10 and 12e34 are not written so, and may be ids that differ from 7 and 1.1.
_NUMBER = r"^-?(?:(?:0|[1-9]\d*)(?:\.0|\.\d*[1-9])?|[1-9](?:\.\d{1,16})?e[-+][0-3]?\d?\d|inf)$"
_FLOAT_DIGITS = 17  # A float is written with so many significant digits at most.
_TOO_MANY_DIGITS = rf"^-?[0.]*[1-9](?:\.?\d){{{_FLOAT_DIGITS},}}$"
_TIMESTAMP = r"^\d{4}-\d\d-\d\d(?:[T ]\d\d:\d\d(?::\d\d(?:\.\d{1,9})?)?(?:Z|[-+]\d\d:?\d\d)?)?$"


@dataclass(frozen=True)
class RowHasher:
    """Hashes the stored values of some columns."""

    columns: Collection[str]
    across_types: Collection[str] = ()  # The other table stores these columns as text and this one not, or the reverse.
    image_folder: Table | None = None  # If it is given, its images are hashed by their bytes and not by their paths.

    def hash_rows(self, batch: pa.Table) -> HashArray:
        hashes = np.zeros(len(batch), np.uint64)
        for name in self.columns:
            hashes = splitmix64(hashes + self.hash_column(batch, name) + np.uint64(1))
        return hashes

    def hash_column(self, batch: pa.Table, name: str) -> HashArray:
        if self.image_folder and self.reads_images(name):
            from coreset.features.embeddings import content_hashes

            return content_hashes("image", batch[name].to_pylist(), self.image_folder)
        cells = self.read_cells(batch, name)
        return hash_across_types(cells) if name in self.across_types else hash_cells(cells)

    def read_cells(self, batch: pa.Table, name: str) -> ArrowArray:
        """Return a column. If it holds bytes and the other table text, return the text that we write for them."""
        if name not in self.across_types or not holds_bytes(batch[name].type):
            return batch[name]
        from coreset.io.convert import as_text

        return from_strings([as_text(value) for value in batch[name].to_pylist()])

    def reads_images(self, name: str) -> bool:
        return self.image_folder is not None and holds_image_paths(self.image_folder, name)


def holds_image_paths(table: Table, name: str) -> bool:
    return IMAGE_PATHS_KEY in (table.schema.field(name).metadata or {})


def is_text(arrow_type: pa.DataType) -> bool:
    if pa.types.is_dictionary(arrow_type):
        return is_text(arrow_type.value_type)
    return arrow_type in (pa.string(), pa.large_string(), pa.string_view())


def holds_bytes(arrow_type: pa.DataType) -> bool:
    if isinstance(arrow_type, pa.BaseExtensionType):
        return holds_bytes(arrow_type.storage_type)
    return is_binary(arrow_type) or pa.types.is_fixed_size_binary(arrow_type)


def plain_array(cells: ArrowArray) -> pa.Array:
    """Return the cells as one array with no dictionary or extension type, and with any text as large strings."""
    cells = combine_chunks(cells)
    if isinstance(cells, pa.ExtensionArray):
        return plain_array(cells.storage)
    if pa.types.is_dictionary(cells.type):
        return plain_array(cells.dictionary).take(cells.indices)
    return cells.cast(pa.large_string()) if is_text(cells.type) else cells


def hash_cells(cells: ArrowArray, single_precision: bool = False) -> HashArray:
    """Hash each cell. Equal numbers have equal hashes whatever their width, and equal times whatever their unit.

    With `single_precision`, floats are rounded to float32 first.
    """
    cells = plain_array(cells)
    if cells.null_count == len(cells):
        return np.zeros(len(cells), np.uint64)
    step = max(1, len(cells) * _SLICE_BYTES // max(1, cells.nbytes))
    slices = (cells.slice(start, step) for start in range(0, len(cells), step))
    hashes = np.concatenate([_hash_array(part, single_precision) for part in slices])
    if cells.null_count:
        hashes[to_mask(cells.is_null())] = 0
    return hashes


def hash_across_types(cells: ArrowArray) -> HashArray:
    """Hash each cell, so that a number, a time or a boolean has the same hash as its text in a CSV file."""
    cells = plain_array(cells)
    if pa.types.is_float32(cells.type) or pa.types.is_decimal(cells.type):
        cells = cells.cast(pa.large_string())  # A file shows the float32 that is nearest to 0.1 as 0.1.
    if not is_text(cells.type):
        return hash_cells(cells)
    encoded = cells.dictionary_encode(null_encoding="encode")
    return _hash_written_values(encoded.dictionary)[view_values(encoded.indices, np.int32)]


def hash_groups(cells: ArrowArray) -> HashArray:
    """Hash the ids of groups. Spaces around an id are padding, and are ignored."""
    cells = plain_array(cells)
    return hash_across_types(pc.utf8_trim_whitespace(cells) if is_text(cells.type) else cells)


def hash_floats(numbers: Float64Array) -> HashArray:
    """Hash floats by their bits. NaN is an empty cell, and -0.0 equals 0.0."""
    hashes = splitmix64((numbers + 0.0).view(np.uint64) + np.uint64(1))  # Without the 1, zero would hash to 0.
    hashes[np.isnan(numbers)] = 0
    return hashes


def has_nanoseconds(cells: pa.Array) -> bool:
    """Return whether some cell is a time that is finer than a microsecond, which seconds in a float cannot hold."""
    if is_text(cells.type):
        return bool(match_regex(cells, r":\d\d\.\d{6}0*[1-9]").any())
    return pa.types.is_timestamp(cells.type) and bool((read_nanoseconds(cells.drop_null()) % 1000).any())


def read_nanoseconds(cells: pa.Array) -> IntArray:
    """Return the nanoseconds past the second of each time, which may be text."""
    if not is_text(cells.type):
        return _split_seconds(cells)[1]
    fractions = pc.extract_regex(cells, r":\d\d(?P<fraction>\.\d+)").flatten()[0]
    return np.rint(np.nan_to_num(to_floats(fractions)) * 1e9).astype(np.int64)


def _split_seconds(cells: pa.Array) -> tuple[IntArray, IntArray]:
    """Return Arrow's dates, times or durations exactly, as whole seconds and the nanoseconds that remain."""
    ticks = view_values(cells, np.int32 if cells.type.bit_width == 32 else np.int64).astype(np.int64)
    if pa.types.is_date32(cells.type):
        return ticks * 86_400, np.zeros_like(ticks)
    tick_nanoseconds = _NANOSECONDS["ms" if pa.types.is_date64(cells.type) else cells.type.unit]
    seconds, remainders = np.divmod(ticks, 10**9 // tick_nanoseconds)
    return seconds, remainders * tick_nanoseconds


def _hash_array(cells: pa.Array, single_precision: bool) -> HashArray:
    """Hash cells of any type. The hashes of nulls are arbitrary."""
    types = pa.types
    if types.is_nested(cells.type):
        return _hash_nested(cells, single_precision)
    if types.is_temporal(cells.type):
        return _hash_instants(*_split_seconds(cells))
    if types.is_floating(cells.type):
        return hash_floats(to_floats(cells.cast(pa.float32(), safe=False) if single_precision else cells))
    if types.is_integer(cells.type) or types.is_boolean(cells.type):
        numbers = to_floats(cells)
        hashes, is_long = hash_floats(numbers), np.abs(numbers) >= MAX_EXACT_INTEGER
        if is_long.any():
            hashes[is_long] = _hash_bytes(cells.filter(from_numpy(is_long)).cast(pa.large_string()))
        return hashes
    if types.is_decimal(cells.type):
        return hash_across_types(cells)
    return _hash_bytes(cells if is_text(cells.type) else cells.cast(pa.large_binary()))


def _hash_instants(seconds: IntArray, nanoseconds: IntArray) -> HashArray:
    return splitmix64(splitmix64(seconds.view(np.uint64) + _GOLDEN_RATIO) + nanoseconds.view(np.uint64))


def _hash_bytes(cells: pa.Array) -> HashArray:
    """Hash large strings or binaries eight bytes at a time, straight from Arrow's buffers."""
    _, offset_buffer, data_buffer = cells.buffers()
    offsets = np.frombuffer(offset_buffer, np.int64, len(cells) + 1, 8 * cells.offset)
    data = np.zeros(offsets[-1] - offsets[0] + 8, np.uint8)  # The last word may reach past the last cell.
    data[:-8] = np.frombuffer(data_buffer or b"", np.uint8)[offsets[0] : offsets[-1]]
    starts, lengths = offsets[:-1] - offsets[0], np.diff(offsets)
    if is_text(cells.type):
        starts, lengths = _without_zero_fractions(cells, data, starts, lengths)

    word_counts = (lengths + 7) >> 3
    positions = positions_within(word_counts)
    word_at_each_byte = np.ndarray(len(data) - 7, "<u8", data, strides=(1,))
    words = word_at_each_byte[np.repeat(starts, word_counts) + 8 * positions]
    is_filled = lengths > 0
    surplus_bits = 8 * (-lengths[is_filled] & 7)
    words[np.cumsum(word_counts)[is_filled] - 1] <<= surplus_bits.view(np.uint64)
    return splitmix64(_sum_runs(_mix_in(words, positions), word_counts) + lengths.view(np.uint64))


def _without_zero_fractions(
    cells: pa.Array, data: np.ndarray, starts: IntArray, lengths: IntArray
) -> tuple[IntArray, IntArray]:
    """Narrow 12.0 to 12, and -0.0 to 0. Which of them a file has depends on the type of the other cells."""
    ends = starts + lengths
    is_whole = (lengths > 2) & (data[ends - 1] == ord("0")) & (data[ends - 2] == ord("."))
    if is_whole.any():
        is_whole[is_whole] = match_regex(cells.filter(from_numpy(is_whole)), r"^-?(?:0|[1-9]\d*)\.0$")
        lengths = lengths - 2 * is_whole
    is_minus_zero = (lengths == 2) & (data[starts] == ord("-")) & (data[starts + 1] == ord("0"))
    return starts + is_minus_zero, lengths - is_minus_zero


def _hash_nested(cells: pa.Array, single_precision: bool) -> HashArray:
    """Hash structs, lists or sparse rows. A null field is like an absent one, and so is a zero in a sparse row."""
    if pa.types.is_struct(cells.type):
        sums = np.zeros(len(cells), np.uint64)
        for field, values in zip(cells.type, cells.flatten(), strict=True):
            hashes = hash_cells(values, single_precision)
            sums += splitmix64(hashes * np.uint64(2 * crc32(field.name.encode()) + 1))
        return splitmix64(sums)
    if pa.types.is_map(cells.type):
        offsets = view_values(cells.offsets, np.int32)
        entries = slice(offsets[0], offsets[-1])
        values = cells.items[entries]
        hashes = _mix_in(hash_cells(values, single_precision), view_values(cells.keys[entries], np.int32))
        hashes[to_floats(values) == 0] = 0
        return splitmix64(_sum_runs(hashes, np.diff(offsets)))
    lengths = list_lengths(cells)
    hashes = _mix_in(hash_cells(cells.flatten(), single_precision), positions_within(lengths))
    return splitmix64(_sum_runs(hashes, lengths))


def _mix_in(items: HashArray, positions: IntArray) -> HashArray:
    return splitmix64(items + (positions + 1).astype(np.uint64) * _GOLDEN_RATIO)


def _sum_runs(hashes: HashArray, lengths: IntArray) -> HashArray:
    totals = np.zeros(len(hashes) + 1, np.uint64)
    np.cumsum(hashes, out=totals[1:])
    ends = np.cumsum(lengths)
    return totals[ends] - totals[ends - lengths]


def _hash_written_values(texts: pa.Array) -> HashArray:
    """Hash each text as the value that a program would write so, or else as text."""
    hashes = hash_cells(texts)
    is_number, numbers = _parse_exact_numbers(texts)
    hashes[is_number] = hash_floats(numbers)
    if is_number.all():
        return hashes
    is_word = match_regex(texts, "^(?i:true|false)$")
    if is_word.any():
        hashes[is_word] = hash_cells(texts.filter(from_numpy(is_word)).cast(pa.bool_()))
    is_timestamp = match_regex(texts, _TIMESTAMP)
    if is_timestamp.any():
        hashes[is_timestamp] = _hash_timestamp_texts(texts.filter(from_numpy(is_timestamp)))
    return hashes


def _parse_exact_numbers(texts: pa.Array) -> tuple[BoolArray, Float64Array]:
    """Return which texts are numbers that a float holds without loss, and those numbers."""
    is_number = match_regex(texts, _NUMBER)
    written = texts.filter(from_numpy(is_number))
    numbers = to_floats(written.cast(pa.float64()))
    is_exact = to_floats(pc.binary_length(written)) <= _FLOAT_DIGITS
    is_exact[~is_exact] = ~match_regex(written.filter(from_numpy(~is_exact)), _TOO_MANY_DIGITS)
    is_huge = np.abs(numbers) >= MAX_EXACT_INTEGER
    is_exact[is_huge] = match_regex(written.filter(from_numpy(is_huge)), "e|inf")
    is_number[is_number] = is_exact
    return is_number, numbers[is_exact]


def _hash_timestamp_texts(texts: pa.Array) -> HashArray:
    """Hash ISO 8601 texts like Arrow's timestamps. One that is no valid date is hashed as text."""
    nanoseconds = read_nanoseconds(texts)
    seconds = np.rint(parse_dates(texts, DAY_FIRST) - nanoseconds / 1e9)
    hashes = _hash_instants(np.nan_to_num(seconds).astype(np.int64), nanoseconds)
    return np.where(np.isnan(seconds), hash_cells(texts), hashes)
