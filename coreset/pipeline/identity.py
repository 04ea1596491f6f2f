"""Which rows are the same: the kept and the excluded rows of an earlier subset, and duplicates."""

import re
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from coreset.errors import CoresetError
from coreset.features.alignment import match_names, respell
from coreset.features.keys import case_matters, hash_cells, mix
from coreset.features.kinds import Column
from coreset.features.sample import Sample
from coreset.options import Constraints, Resources
from coreset.pipeline.marks import Marks, no_rows
from coreset.pipeline.parent import Parent
from coreset.pipeline.parts import Encoding
from coreset.pipeline.passes import Passes
from coreset.pipeline.roles import Roles
from coreset.runtime.memory import check_room
from coreset.search.shares import Floats, Ints, run_starts
from coreset.tables.source import open_table
from coreset.tables.table import Table

Hashes = NDArray[np.uint64]
_BYTES_A_DISTINCT_ROW = 100


def find_marks(parent: Parent, encoding: Encoding, constraints: Constraints, resources: Resources) -> Marks:
    table = parent.table
    pinned = _rows_of(constraints.keep_rows, table.original, "--keep-rows", no_rows(), resources)
    excluded = _rows_of(constraints.exclude_rows, table.original, "--exclude-rows", pinned, resources)
    if len(both := np.intersect1d(pinned, excluded)):
        raise CoresetError(f"--keep-rows and --exclude-rows share {len(both):,} rows, such as row {both[0]}.")
    marks = Marks(pinned, excluded)
    return _with_originals(marks, encoding, resources) if constraints.unique else marks


@dataclass(frozen=True)
class _Hasher:
    columns: dict[str, Column]  # under the table's own names

    def __call__(self, batch: pa.Table, start: int) -> tuple[Hashes, pa.Table, int]:
        hashes = np.zeros(len(batch), np.uint64)
        for name, column in self.columns.items():
            hashes = mix(hashes + hash_cells(batch[name], column.spelling, column.cased) + np.uint64(1))
        return hashes, batch, start

    def run(
        self, table: Table, resources: Resources, task: Any, briefs: Any = None, also: list[str] | None = None
    ) -> Any:
        names = list(dict.fromkeys([*self.columns, *(also or [])])) or table.schema.names[:1]
        passes = Passes(table, names, self, resources)
        return passes.run(
            "Finding rows", task, briefs and (briefs(start, start + passes.rows) for start in passes.starts)
        )


def _rows_of(given: Any, table: Table, flag: str, taken: Ints, resources: Resources) -> Ints:
    """From row numbers, a mask, a file of row numbers, an earlier `Selection` or the rows themselves."""
    if given is None:
        return no_rows()
    numbers = _row_numbers(given, table)
    if numbers is None:
        return _find_rows(open_table(given), table, flag, taken, resources)
    if len(wrong := numbers[(numbers < 0) | (numbers >= table.row_count)]):
        raise CoresetError(
            f"{flag} names row {wrong[0]}, and those of {table.name} run from 0 to {table.row_count - 1}."
        )
    return np.unique(numbers)


def _row_numbers(given: Any, table: Table) -> Ints | None:
    if isinstance(given, str | Path):
        with Path(given).open("rb") if Path(given).is_file() else pa.BufferReader(b"?") as file:
            head = file.read(4096).removeprefix(b"\xef\xbb\xbf")
            text = head + file.read() if re.fullmatch(rb"[\d\s-]*", head) else b"?"
        lines = text.strip().splitlines()
        is_list = all(re.fullmatch(rb"\s*(-?\d{1,18})?\s*", line) for line in lines)
        return np.array(text.split(), np.int64) if is_list else None
    given = given.indices if hasattr(given, "trial_scores") else given
    if (
        hasattr(given, "columns")
        or hasattr(given, "column_names")
        or hasattr(given, "tocsr")
        or isinstance(given, Table)
    ):
        return None
    values = np.asarray(list(given) if isinstance(given, set) else given)
    if values.dtype == bool and values.shape == (table.row_count,):
        return np.flatnonzero(values)
    return values.astype(np.int64) if values.ndim == 1 and (values.dtype.kind in "iu" or not len(values)) else None


def _find_rows(subset: Table, table: Table, flag: str, taken: Ints, resources: Resources) -> Ints:
    """Match on the shared columns. A row that the subset holds twice takes two of the parent's."""
    ours, theirs = _shared_columns(table, subset, flag)
    sought = np.concatenate(list(theirs.run(subset, resources, _hashes)))
    distinct, counts = np.unique(sought, return_counts=True)
    rows, which = map(
        np.concatenate, zip(*ours.run(table, resources, partial(_matches, distinct, counts + len(taken))), strict=True)
    )
    order = np.lexsort((rows, np.isin(rows, taken), which))
    rows, which = rows[order], which[order]
    is_taken = np.arange(len(rows)) - np.searchsorted(which, which) < counts[which]
    lacking = counts - np.bincount(which[is_taken], minlength=len(counts))
    if lacking.any() and flag == "--keep-rows":
        first = np.flatnonzero(np.isin(sought, distinct[lacking > 0]))[0]
        raise CoresetError(
            f"{lacking.sum():,} rows of {subset.name}, such as row {first}, are not in {table.name}. "
            "Mend or remove them, or give --keep-rows their row numbers."
        )
    return np.sort(rows[is_taken])


def _shared_columns(table: Table, subset: Table, flag: str) -> tuple[_Hasher, _Hasher]:
    """A column that the parent leaves empty, such as a label still to be filled in, is passed over."""
    pairs = match_names(table.schema.names, subset.schema.names)
    sample, other = Sample(table, list(pairs)), Sample(subset, list(pairs.values()))
    ours, theirs = {}, {}
    for name, source in pairs.items():
        column = _as_key(sample, name)
        if hash_cells(sample.cells[name], column.spelling, column.cased).any():
            ours[name], theirs[source] = column, respell(column, other, source) or column
    if not ours:
        raise CoresetError(
            f"{subset.name} shares no column with {table.name}. {flag} takes an earlier subset or row numbers."
        )
    return _Hasher(ours), _Hasher(theirs)


def _as_key(sample: Sample, name: str) -> Column:
    if pa.types.is_nested(sample.cells[name].type):
        return Column(name, "category")
    spelling = sample.spelling(name)
    return Column(
        name, "category", spelling, cased=spelling.kind == "text" and case_matters(sample.counts(name, spelling))
    )


def _hashes(part: tuple[Hashes, pa.Table, int], _: None) -> Hashes:
    return part[0]


def _matches(sought: Hashes, most: Ints, part: tuple[Hashes, pa.Table, int], _: None) -> tuple[Ints, Ints]:
    """The first `most` rows that have each hash, and which they have."""
    hashes, _batch, start = part
    which = np.minimum(np.searchsorted(sought, hashes), len(sought) - 1)
    rows = np.flatnonzero(sought[which] == hashes)
    rows = rows[np.argsort(which[rows], kind="stable")]
    rows = rows[np.arange(len(rows)) - np.searchsorted(which[rows], which[rows]) < most[which[rows]]]
    return rows + start, which[rows]


def _with_originals(marks: Marks, encoding: Encoding, resources: Resources) -> Marks:
    roles, found = encoding.roles, []
    hasher = _Hasher({encoding.sources[column.name]: column for column in encoding.reference.space.matched})
    for own in hasher.run(encoding.table, resources, partial(_distinct_in, roles), marks.within, roles.names):
        found.append(own)
        if len(found) % 4 == 0:
            found = [_merged(*map(np.concatenate, zip(*found, strict=True)))] if _is_time_to_merge(found) else found
            check_room(_BYTES_A_DISTINCT_ROW * sum(len(own[0]) for own in found), resources.memory, "--unique")
    _, ranks, copies, pins = _merged(*map(np.concatenate, zip(*found, strict=True)))
    if (pins > 1).any():
        raise CoresetError(
            f"--keep-rows holds {pins[pins > 1].sum():.0f} rows that repeat one another, which --unique forbids."
        )
    order = np.argsort(ranks % _RANK)
    return Marks(marks.pinned, marks.excluded, ranks[order] % _RANK, copies[order])


_RANK = 1 << 48  # added to a row's number: once if it is not pinned, and again if it may not be drawn


def _is_time_to_merge(found: list[Any]) -> bool:
    return sum(len(own[0]) for own in found[1:]) >= len(found[0][0])


def _distinct_in(roles: Roles, part: tuple[Hashes, pa.Table, int], marks: Marks) -> tuple[Hashes, Ints, Floats, Floats]:
    hashes, batch, start = part
    weights = roles.weights_in(batch, start)
    weight, appeal, pinned = marks.standing(np.ones(len(batch)) if weights is None else weights)
    ranks = np.arange(start, start + len(batch)) + _RANK * ~pinned * (1 + (appeal == 0))
    return _merged(hashes, ranks, weight, pinned.astype(float))


def _merged(hashes: Hashes, ranks: Ints, weights: Floats, pins: Floats) -> tuple[Hashes, Ints, Floats, Floats]:
    """For each distinct hash: its best-ranked row, its weight and its pinned rows."""
    order = np.argsort(hashes)
    starts = run_starts(hashes[order])
    sums = (np.add.reduceat(own[order], starts) for own in (weights, pins))
    return hashes[order[starts]], np.minimum.reduceat(ranks[order], starts), next(sums), next(sums)
