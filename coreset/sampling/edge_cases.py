"""Edge cases: each category, each kind of missing value, and each column's minimum and maximum.

They are read from the cells of every row, since the model knows only a sample and pools its rare categories. A row
holds at most one edge case in each column, so choosing few rows that hold them all is a set cover.
"""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from coreset.arrays import BoolArray, Float64Array, IntArray, no_rows
from coreset.errors import Option
from coreset.features.categorical import MISSING
from coreset.features.points import ParsedBatch
from coreset.features.space import FeatureSpace
from coreset.io.interop import ArrowArray, combine_chunks, from_numpy, to_mask
from coreset.io.value_formats import ValueFormat, is_missing, parse_numbers, unparsed_values
from coreset.optimize.set_cover import ItemArray, find_small_cover
from coreset.runtime.compute import check_memory
from coreset.sampling.constraints import RowStatus

Value = float | str  # An extreme of a numeric column, or else a level, or the name of a kind of cell with no number.
# For each row, the position in the values from 1, or 0 if it holds none of them; and the values.
ColumnCases = tuple[NDArray[np.integer], Sequence[Value]]

_NOT_FINITE = (MISSING, "unparsed", "sentinel", "infinity", "-infinity")
_MAX_CANDIDATE_CELLS = 2_000_000  # The set cover is sought among a sample of the rows that has about this many cells.
_SEARCH_BYTES_PER_CELL = 32


class CaseHolders(NamedTuple):
    """The free rows of a partition that hold an edge case."""

    rows: IntArray
    codes: NDArray[np.unsignedinteger]  # Positions in the partition's `values`, from 1, or 0: (rows, columns).


@dataclass(frozen=True)
class PartitionCases:
    """The edge cases of one partition. Its extremes may turn out not to be the dataset's."""

    values: list[tuple[str, Sequence[Value]]]  # Each column's name and values.
    free_counts: IntArray  # For each code, how many free rows hold it.
    is_kept: BoolArray  # For each code, whether a kept row holds it.
    holders: CaseHolders


def find_cases(batch: ParsedBatch, space: FeatureSpace, status: RowStatus, start: int) -> PartitionCases:
    """Find the edge cases of the partition that begins at row `start`."""
    is_usable = status.is_free | status.is_kept
    columns: dict[str, ColumnCases] = {}
    is_holder = np.zeros(batch.row_count, bool)
    for name, cells in batch.cells.items():
        if name in batch.numbers:
            columns[name] = _numeric_cases(batch.numbers[name], cells, space.by_name[name].format, is_usable)
        elif name in batch.levels:
            level_codes, levels = batch.levels[name]
            columns[name] = level_codes + 1, levels
        else:
            columns[name] = _missing_cases(cells)
        is_holder |= columns[name][0] > 0

    holders, kept = np.flatnonzero(is_holder & status.is_free), np.flatnonzero(status.is_kept)
    code_count = 1 + sum(len(values) for _, values in columns.values())
    codes = np.empty((len(holders), len(columns)), np.min_scalar_type(code_count))
    free_counts, is_kept, first_code = np.zeros(code_count, np.int64), np.zeros(code_count, bool), 1
    for column_codes, (positions, values) in zip(codes.T, columns.values(), strict=True):
        value_codes = np.append(0, first_code + np.arange(len(values)))
        column_codes[:] = value_codes[positions[holders]]
        free_counts[value_codes] = np.bincount(positions[holders], minlength=len(value_codes))
        is_kept[value_codes[positions[kept]]] = True
        first_code += len(values)
    named_values = [(name, values) for name, (_, values) in columns.items()]
    return PartitionCases(named_values, free_counts, is_kept, CaseHolders(start + holders, codes))


def _numeric_cases(
    numbers: Float64Array, cells: ArrowArray, value_format: ValueFormat, is_usable: BoolArray
) -> ColumnCases:
    """Find the finite extremes, of all rows and of those that may be chosen, and the cells that are not finite."""
    is_finite = np.isfinite(numbers)
    codes = np.zeros(len(numbers), np.uint8)
    values: list[Value] = []
    for mask in [is_finite] if is_usable.all() else [is_finite, is_finite & is_usable]:
        finite = numbers if mask.all() else numbers[mask]
        for extreme in (float(finite.min()), float(finite.max())) if len(finite) else ():
            if extreme not in values:
                values.append(extreme)
                codes[numbers == extreme] = len(values)
    if not is_finite.all():
        others = combine_chunks(cells).filter(from_numpy(~is_finite))
        kinds, kind_codes = np.unique(_classify_not_finite(others, value_format), return_inverse=True)
        codes[~is_finite] = len(values) + 1 + kind_codes
        values += [_NOT_FINITE[kind] for kind in kinds]
    return codes, values


def _classify_not_finite(cells: pa.Array, value_format: ValueFormat) -> IntArray:
    """Return each cell's position in `_NOT_FINITE`."""
    plain_format = replace(value_format, sentinel=None)
    numbers = parse_numbers(cells, plain_format)
    is_unparsed = np.zeros(len(cells), bool)
    if len(unparsed_values(cells, plain_format)):
        is_unparsed[:] = [cell is not None and not is_missing(str(cell)) for cell in cells.to_pylist()]
    return np.select([numbers == -np.inf, numbers == np.inf, np.isfinite(numbers), is_unparsed], [4, 3, 2, 1], 0)


def _missing_cases(cells: ArrowArray) -> ColumnCases:
    """Find the empty cells of an id, text, image or vector column."""
    cells = combine_chunks(cells)
    is_empty = to_mask(cells.is_null(nan_is_null=True))
    if cells.type in (pa.string(), pa.large_string()):
        is_empty = is_empty | to_mask(pc.equal(pc.utf8_trim_whitespace(cells), ""))
    return is_empty.astype(np.uint8), [MISSING] if is_empty.any() else []


class EdgeCases:
    """The edge cases of a dataset, gathered partition by partition. Each has a number, from 1."""

    def __init__(self) -> None:
        self._numbers: dict[str, dict[Value, int]] = {}  # For each column, the number of each of its edge cases.
        self._free_counts = [0]
        self._kept: set[int] = set()
        self._partitions: list[tuple[IntArray, Callable[[], CaseHolders]]] = []  # With the number for each code.

    def add(self, cases: PartitionCases, load_holders: Callable[[], CaseHolders]) -> None:
        """Add the next partition, whose holders the caller has stored."""
        numbers = [0]
        for name, values in cases.values:
            known = self._numbers.setdefault(name, {})
            for value in values:
                if value not in known:
                    known[value] = len(self._free_counts)
                    self._free_counts.append(0)
                self._free_counts[known[value]] += int(cases.free_counts[len(numbers)])
                if cases.is_kept[len(numbers)]:
                    self._kept.add(known[value])
                numbers.append(known[value])
            if values and isinstance(values[0], float):
                self._forget_surpassed_extremes(known)
        self._partitions.append((np.array(numbers), load_holders))

    def excluded_columns(self) -> list[str]:
        """Return the columns with an edge case that no row which may be chosen holds."""
        return [name for name, known in self._numbers.items() if not all(map(self._is_usable, known.values()))]

    def largest_column(self) -> tuple[str, int]:
        """Return the column with the most edge cases, and their number."""
        return max(((name, len(known)) for name, known in self._numbers.items()), key=lambda pair: pair[1])

    def cover(self, memory: str | int | None, without_extremes: Collection[str] = ()) -> IntArray:
        """Return few free rows, sorted, that hold every edge case which the kept rows lack.

        The minima and maxima of the columns in `without_extremes` are left out.
        """
        frequencies = np.zeros(len(self._free_counts), np.int64)
        for name, known in self._numbers.items():
            for value, number in known.items():
                if number not in self._kept and not (name in without_extremes and isinstance(value, float)):
                    frequencies[number] = self._free_counts[number]
        if not frequencies.any():
            return no_rows()
        rows, items = self._sample_candidates(frequencies, memory)
        return rows[find_small_cover(items)]

    def _is_usable(self, number: int) -> bool:
        return number in self._kept or self._free_counts[number] > 0

    def _forget_surpassed_extremes(self, known: dict[Value, int]) -> None:
        values = [value for value in known if isinstance(value, float)]
        usable = [value for value in values if self._is_usable(known[value])] or values
        for value in set(values) - {min(values), max(values), min(usable), max(usable)}:
            del known[value]

    def _sample_candidates(self, frequencies: IntArray, memory: str | int | None) -> tuple[IntArray, ItemArray]:
        """Draw about equally many rows for each edge case with a frequency, and at least one. Return what they hold."""
        is_unseen = frequencies > 0
        rows_per_case = _rows_per_case(frequencies[is_unseen], _MAX_CANDIDATE_CELLS // len(self._numbers))
        probabilities = (is_unseen * rows_per_case / np.maximum(frequencies, 1)).astype(np.float32)
        rng = np.random.default_rng(0)
        rows, items, cell_count = [], [], 0
        for numbers, load_holders in self._partitions:
            holders = load_holders()
            held = np.where(frequencies[numbers] > 0, numbers, 0).astype(np.int32)[holders.codes]
            is_drawn = rng.random(len(held)) < probabilities[held].max(1, initial=0)
            is_unseen[held[is_drawn]] = False
            unseen_rows, unseen_columns = np.nonzero(is_unseen[held])
            unseen, firsts = np.unique(held[unseen_rows, unseen_columns], return_index=True)
            is_drawn[unseen_rows[firsts]] = True
            is_unseen[unseen] = False
            rows.append(holders.rows[is_drawn])
            items.append(held[is_drawn])
            cell_count += items[-1].size
        if cell_count > 2 * _MAX_CANDIDATE_CELLS:  # A usual sample fits in the memory that reading has freed.
            check_memory(_SEARCH_BYTES_PER_CELL * cell_count, memory, Option("purpose", "coverage"))
        return np.concatenate(rows), np.concatenate(items)


def _rows_per_case(frequencies: IntArray, max_rows: int) -> float:
    """Return the largest limit on the rows of each edge case under which they add up to at most `max_rows`."""
    ordered = np.sort(frequencies)
    rows_of_rarer = np.cumsum(ordered) - ordered
    return float(max(1, ((max_rows - rows_of_rarer) / np.arange(len(ordered), 0, -1)).max()))
