"""Find the rows of a table that equal those of another, which may be in another format or have been saved again.

Stored values are compared first. A row that has no exact match gets a second attempt, which ignores the details that a
spreadsheet loses. If the numbers were rounded, it gets a third. Such a match counts only if all the rows that fit are
equal to one another.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from itertools import islice

import numpy as np
import pyarrow as pa

from coreset.arrays import BoolArray, HashArray, IntArray, no_rows, positions_within, splitmix64
from coreset.dataset.hashing import RowHasher, holds_image_paths, is_text
from coreset.dataset.partitions import Partitions, as_read
from coreset.dataset.resaved import (
    DOUBLE_PRECISION,
    SINGLE_PRECISION,
    SPREADSHEET_PRECISION,
    ResavedHasher,
    Rounding,
    infer_parsers,
)
from coreset.features.table_sample import TableSample
from coreset.io.interop import take_rows
from coreset.io.table import Table
from coreset.options import ResourceOptions
from coreset.runtime.compute import check_memory

_STAGE = "Finding rows"
_FILTER_SAMPLE_ROWS = 256  # The column that filters the rows is chosen on so many of them,
_FILTER_CHOICES = 32  # and from so many columns.
_MAX_CANDIDATES = 16  # A resaved row is compared with at most so many different rows that share its hash.
_BYTES_PER_SOUGHT_ROW = 64


@dataclass(frozen=True)
class EqualRows:
    """The rows of the searched table that equal a sought row. Rows are equal if they have the same hash here."""

    rows: IntArray  # They are sorted.
    hashes: HashArray  # There is one for each of `rows`.
    sought_hashes: HashArray  # There is one for each row of the sought table.
    is_ambiguous: BoolArray  # Whether each sought row has no exact match, and could be a resaved form of several rows.

    @property
    def is_found(self) -> BoolArray:
        """Whether each sought row has a match."""
        return np.isin(self.sought_hashes, self.hashes)

    @property
    def is_pending(self) -> BoolArray:
        """Whether each sought row has neither a match nor several possible ones."""
        return ~self.is_found & ~self.is_ambiguous

    @property
    def sources(self) -> IntArray:
        """For each of `rows`, the first sought row that equals it."""
        return _first_positions(self.sought_hashes, self.hashes)

    @property
    def first_matches(self) -> IntArray:
        """For each sought row that is found, the first row that equals it."""
        return self.rows[_first_positions(self.hashes, self.sought_hashes[self.is_found])]


def find_equal_rows(table: Table, sought: Table, names: Mapping[str, str], resources: ResourceOptions) -> EqualRows:
    """Compare two tables on some columns. `names` maps the first table's names for them to the other's."""
    return RowMatcher(table, sought, names, resources).find_equal()


@dataclass(frozen=True)
class RowMatcher:
    """Compares a sought table with a searched one, on the columns that `names` pairs."""

    table: Table
    sought: Table
    names: Mapping[str, str]
    resources: ResourceOptions
    roundings: Mapping[str, Rounding] = field(default_factory=dict)  # These are set for the last attempt.

    @cached_property
    def hashers(self) -> tuple[RowHasher, RowHasher]:
        """A hasher of stored values for each table."""
        table, sought, names = self.table, self.sought, self.names
        retyped = {
            name: other
            for name, other in names.items()
            if is_text(table.schema.field(name).type) != is_text(sought.schema.field(other).type)
        }
        # A subset of an image folder is another folder, in which the same images may have other paths.
        has_images = list(table.paths) != list(sought.paths) and any(
            holds_image_paths(table, name) and holds_image_paths(sought, other) for name, other in names.items()
        )
        return (
            RowHasher(list(names), set(retyped), table if has_images else None),
            RowHasher(list(names.values()), set(retyped.values()), sought if has_images else None),
        )

    def find_equal(self) -> EqualRows:
        check_memory(_BYTES_PER_SOUGHT_ROW * self.sought.row_count, self.resources.memory, _STAGE)
        is_ambiguous = np.zeros(self.sought.row_count, bool)
        rows, hashes, sought_hashes = self._scan(*self.hashers, ~is_ambiguous)
        equal = EqualRows(rows, hashes, sought_hashes, is_ambiguous)
        if equal.is_pending.any():
            equal = self._add_resaved(equal)
        if equal.is_pending.any() and (roundings := self._infer_roundings()):
            equal = replace(self, roundings=roundings)._add_resaved(equal)
        return equal

    def find_edited(self, unmatched: IntArray) -> tuple[IntArray, BoolArray]:
        """Return the rows that differ from an unmatched one in a single cell, and which unmatched rows have such a row.

        Where several rows fit, the other columns do not tell which is meant, and none is returned.
        """
        hasher, sought_hasher = (replace(side, precision=SPREADSHEET_PRECISION) for side in self._resaved_hashers)
        keys = _leave_one_out_hashes(sought_hasher, self.sought.take(unmatched, list(sought_hasher.columns)))
        partitions = self._partitions(self.table, hasher)
        matches = partitions.map(_STAGE, partial(_match_edited, hasher, np.unique(keys)), partitions.starts)
        rows, hashes = map(np.concatenate, zip(*matches, strict=True))
        hashes, firsts, counts = np.unique(hashes, return_index=True, return_counts=True)
        return np.unique(rows[firsts[counts == 1]]), np.asarray(np.isin(keys, hashes[counts == 1]).any(0))

    @cached_property
    def samples(self) -> tuple[TableSample, TableSample]:
        return TableSample(self.table, list(self.names)), TableSample(self.sought, list(self.names.values()))

    @cached_property
    def _resaved_hashers(self) -> tuple[ResavedHasher, ResavedHasher]:
        sample, sought_sample = self.samples
        parsers, sought_parsers = {}, {}
        for name, other in self.names.items():
            pair = infer_parsers(sample, name, sought_sample, other)
            rounding = self.roundings.get(name)
            parsers[name], sought_parsers[other] = (replace(parser, rounding=rounding) for parser in pair)
        hasher, sought_hasher = self.hashers
        return (
            ResavedHasher(hasher.columns, hasher.across_types, hasher.image_folder, parsers),
            ResavedHasher(
                sought_hasher.columns, sought_hasher.across_types, sought_hasher.image_folder, sought_parsers
            ),
        )

    def _infer_roundings(self) -> dict[str, Rounding]:
        """Return the rounding of each column whose numbers have fewer digits in the sought table."""
        (hasher, sought_hasher), (sample, sought_sample) = self._resaved_hashers, self.samples
        return {
            name: rounding
            for name, other in self.names.items()
            if hasher.parsers[name].time_step is None
            and (rounding := Rounding.infer(sought_hasher.parse(sought_sample.cells, other).numbers))
            and not rounding.keeps(hasher.parse(sample.cells, name).numbers)
        }

    @cached_property
    def _filter_name(self) -> str:
        """The column that tells the sought rows apart best, and is the smallest among such columns."""
        hasher = self.hashers[1]
        choices = dict(islice(self.names.items(), _FILTER_CHOICES))
        batch = next(self.sought.batches(_FILTER_SAMPLE_ROWS, 0, list(choices.values())))

        def cost(name: str) -> tuple[int, int]:
            other = choices[name]
            distinct_count = 0 if hasher.reads_images(other) else len(np.unique(hasher.hash_column(batch, other)))
            return -distinct_count, batch[other].nbytes

        return min(choices, key=cost)

    def _partitions(self, table: Table, hasher: RowHasher) -> Partitions[pa.Table]:
        return Partitions(table, list(hasher.columns), as_read, self.resources)

    def _scan(
        self, hasher: RowHasher, sought_hasher: RowHasher, is_wanted: BoolArray
    ) -> tuple[IntArray, HashArray, HashArray]:
        """Return the rows that have the hash of a wanted row, their hashes, and the hashes of all the sought rows.

        Most rows are ruled out by one column, so that their other cells need not be hashed.
        """
        task = partial(_hash_batch, sought_hasher, self.names[self._filter_name])
        hashed = self._partitions(self.sought, sought_hasher).map(_STAGE, task)
        cell_hashes, sought_hashes = map(np.concatenate, zip(*hashed, strict=True))
        wanted = np.unique(cell_hashes[is_wanted]), np.unique(sought_hashes[is_wanted])
        partitions = self._partitions(self.table, hasher)
        matches = partitions.map(_STAGE, partial(_match_batch, hasher, self._filter_name, *wanted), partitions.starts)
        rows, hashes = map(np.concatenate, zip(*matches, strict=True))
        return rows, hashes, sought_hashes

    def _add_resaved(self, exact: EqualRows) -> EqualRows:
        """Give each unmatched row the hash of the row whose resaved form it is, if there is exactly one."""
        is_unmatched = exact.is_pending
        rows, rough_hashes, sought_rough_hashes = self._scan(*self._resaved_hashers, is_unmatched)
        if not len(rows):
            return exact
        sought_rows = np.flatnonzero(is_unmatched & np.isin(sought_rough_hashes, rough_hashes))
        needed_bytes = 4 * (len(rows) * self.table.row_bytes + len(sought_rows) * self.sought.row_bytes)
        check_memory(needed_bytes, self.resources.memory, "Finding rows that were saved in another format")

        candidates = self.table.take(rows, list(self.names))
        hashes = self.hashers[0].hash_rows(candidates)
        distinct = np.sort(np.unique(hashes, return_index=True)[1])
        resaved = self.sought.take(sought_rows, list(self.names.values()))
        originals, counts = self._find_originals(take_rows(candidates, distinct), resaved)

        sought_hashes, is_ambiguous = exact.sought_hashes.copy(), exact.is_ambiguous.copy()
        sought_hashes[sought_rows[counts == 1]] = hashes[distinct[originals[counts == 1]]]
        is_ambiguous[sought_rows[counts > 1]] = True
        is_match = np.isin(hashes, sought_hashes)
        all_rows, firsts = np.unique(np.concatenate([exact.rows, rows[is_match]]), return_index=True)
        all_hashes = np.concatenate([exact.hashes, hashes[is_match]])[firsts]
        return EqualRows(all_rows, all_hashes, sought_hashes, is_ambiguous)

    def _find_originals(self, candidates: pa.Table, resaved: pa.Table) -> tuple[IntArray, IntArray]:
        """For each resaved row, return a candidate that it could have come from, and the number of such candidates.

        A more precise match is better, so the precision is lowered only for rows that have none yet.
        """
        originals, counts = np.zeros((2, len(resaved)), np.int64)
        for precision in (DOUBLE_PRECISION, SPREADSHEET_PRECISION, SINGLE_PRECISION):
            hasher, sought_hasher = (replace(side, precision=precision) for side in self._resaved_hashers)
            pending = np.flatnonzero(counts == 0)
            if not len(pending):
                break
            pending_hashes = sought_hasher.hash_rows(take_rows(resaved, pending))
            candidate_rows, positions, is_crowded = _pair_by_hash(hasher.hash_rows(candidates), pending_hashes)
            resaved_rows = pending[positions]
            for name, other in self.names.items():
                if precision != DOUBLE_PRECISION and not hasher.reads_images(name):
                    cells = hasher.parse(candidates, name).take(candidate_rows)
                    fits = cells.could_become(sought_hasher.parse(resaved, other).take(resaved_rows))
                    candidate_rows, resaved_rows = candidate_rows[fits], resaved_rows[fits]
            originals[resaved_rows] = candidate_rows
            counts += np.bincount(resaved_rows, minlength=len(counts))
            counts[pending[is_crowded]] *= 2  # A candidate that was not compared may fit too.
        return originals, counts


def _first_positions(hashes: HashArray, wanted: HashArray) -> IntArray:
    """Return where each of the wanted hashes first occurs. All of them must occur."""
    distinct, firsts = np.unique(hashes, return_index=True)
    return firsts[np.searchsorted(distinct, wanted)]


def _search_sorted(sorted_hashes: HashArray, hashes: HashArray) -> tuple[IntArray, HashArray]:
    """Return the flat positions of the hashes that are among the sorted ones, and those hashes."""
    hashes = hashes.ravel()
    nearest = np.minimum(np.searchsorted(sorted_hashes, hashes), len(sorted_hashes) - 1)
    positions = np.flatnonzero(sorted_hashes[nearest] == hashes)
    return positions, hashes[positions]


def _pair_by_hash(hashes: HashArray, other_hashes: HashArray) -> tuple[IntArray, IntArray, BoolArray]:
    """Return the two positions of each pair of equal hashes, and which other hashes had too many pairs to list."""
    order = np.argsort(hashes, kind="stable")
    starts, stops = (np.searchsorted(hashes[order], other_hashes, side) for side in ("left", "right"))
    counts = np.minimum(stops - starts, _MAX_CANDIDATES)
    positions = order[np.repeat(starts, counts) + positions_within(counts)]
    return positions, np.repeat(np.arange(len(counts)), counts), stops - starts > counts


def _hash_batch(hasher: RowHasher, filter_name: str, batch: pa.Table) -> tuple[HashArray, HashArray]:
    return hasher.hash_column(batch, filter_name), hasher.hash_rows(batch)


def _match_batch(
    hasher: RowHasher, filter_name: str, cell_hashes: HashArray, row_hashes: HashArray, batch: pa.Table, start: int
) -> tuple[IntArray, HashArray]:
    """Return the rows of a batch that have one of the sorted `row_hashes`, and their hashes."""
    candidates, _ = _search_sorted(cell_hashes, hasher.hash_column(batch, filter_name))
    if not len(candidates):
        return no_rows(), row_hashes[:0]
    positions, hashes = _search_sorted(row_hashes, hasher.hash_rows(take_rows(batch, candidates)))
    return start + candidates[positions], hashes


def _match_edited(hasher: RowHasher, keys: HashArray, batch: pa.Table, start: int) -> tuple[IntArray, HashArray]:
    positions, hashes = _search_sorted(keys, _leave_one_out_hashes(hasher, batch))
    return start + positions % len(batch), hashes


def _leave_one_out_hashes(hasher: RowHasher, batch: pa.Table) -> HashArray:
    """Hash each row once for every column, without that column. The shape is (columns, rows)."""
    salts = splitmix64(np.arange(1, len(hasher.columns) + 1, dtype=np.uint64))[:, None]
    cell_hashes = splitmix64(np.array([hasher.hash_column(batch, name) for name in hasher.columns]) + salts)
    return np.asarray(cell_hashes.sum(0) - cell_hashes)
