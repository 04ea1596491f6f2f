"""Choosing the root rows: `select` matches their distribution, and a few more swaps then balance every total."""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from coreset.arrays import BoolArray, Float32Array, IntArray, factorize_jointly
from coreset.database.engine import Database
from coreset.database.folder import list_tables
from coreset.database.plan import SubsetPlan
from coreset.database.rollup import MAX_LEVELS, Rollups, are_dates, key_columns
from coreset.database.schema import SqlColumn, SqlTable
from coreset.dataset.lookup import RowLookup
from coreset.errors import CoresetError, Option, pluralize
from coreset.io.interop import combine_chunks, from_numpy, take_rows, to_floats
from coreset.options import ReadOptions, ResourceOptions
from coreset.sampling.select import select
from coreset.sources import is_database, open_table

_QUANTILES = 10  # Numbers and dates are stratified by their deciles, as in `select`.
_MAX_MATCHED_ROLLUPS = 40  # `select` matches the distributions of this many counts and sums. All totals are balanced.
_ROUNDS = 24  # Each round of balancing draws some chosen rows and some others, and makes the best swaps between them.
_ROUND_CHOSEN, _ROUND_OTHERS, _ROUND_SWAPS = 256, 2_048, 16


@dataclass(frozen=True)
class RootConstraints:
    """What the choice must obey. The arrays have a value for each root row, in the order of their ids."""

    size: int
    is_kept: BoolArray
    strata: Sequence[IntArray]  # The levels of each column that is stratified on.


def find_root_constraints(
    database: Database,
    plan: SubsetPlan,
    size: int,
    stratify: Sequence[str],
    keep_rows: Sequence[object],
    resources: ResourceOptions,
) -> RootConstraints:
    columns = [column for names in stratify for column in plan.root.find_columns(str(names))]
    strata = [_read_strata(database, plan, column) for column in columns]
    is_kept = _find_kept_rows(database, plan.root, keep_rows, resources)
    if is_kept.sum() > size:
        cause = f" names {is_kept.sum():,} rows, which is more than "
        raise CoresetError(Option("keep_rows"), cause, Option("size", size), ". Raise the size.")
    return RootConstraints(size, is_kept, strata)


def _read_strata(database: Database, plan: SubsetPlan, column: SqlColumn) -> IntArray:
    is_number = column.kind == "number" and column not in key_columns(plan, plan.root)
    _, table = database.read_columns(plan.root, {"value": _number_sql(column) if is_number else column.text_sql("c")})
    values = combine_chunks(table["value"])
    levels = values.unique().drop_null()
    if len(levels) > MAX_LEVELS and (is_number or are_dates(levels.to_pylist())):
        ranks = to_floats(pc.rank(values, tiebreaker="min")).astype(np.int64) - 1
        return ranks * _QUANTILES // (len(values) - values.null_count)  # Nulls are ranked last.
    return to_floats(pc.rank(values, tiebreaker="dense")).astype(np.int64)


def _find_kept_rows(
    database: Database, root: SqlTable, sources: Sequence[object], resources: ResourceOptions
) -> BoolArray:
    """Find rows as `select` does. Those that have changed since are found by their primary key."""
    is_kept = np.zeros(root.row_count, bool)
    for given in sources:
        if isinstance(given, str | Path) and os.path.isdir(given):  # noqa: PTH112
            given = list_tables(Path(given))[0].get(root.name, given)
        elif is_database(given):
            given = open_table(given, ReadOptions(table=[".".join(root.qualified_name)]))
        names = [column.name for column in root.columns if column.kind != "other" or column.name in root.primary_key]
        _, cells = database.read_columns(root, {name: root.find_column(name).text_sql("c") for name in names})
        table = open_table(cells)
        table.name, table.untyped = root.name, True
        found = RowLookup(table, Option("keep_rows"), resources).find(given)
        by_key = RowLookup(table, Option("keep_rows"), resources, tuple(root.primary_key))
        if found.subset and len(found.unmatched) and set(found.subset.schema.names) >= set(root.primary_key) != set():
            found = by_key.find(found.subset)
        elif not found.subset and len(root.primary_key) == 1 and _could_be_ids(found.rows, cells[root.primary_key[0]]):
            found = by_key.find(given)  # This takes a mask, and refuses bare numbers.
        if found.subset and len(found.unmatched):
            missing = f"{pluralize(len(found.unmatched), 'row')} of {found.subset.name}"
            advice = " a table whose columns identify them, such as the primary key."
            raise CoresetError(f"{missing} could not be found in {root.name}. Give ", Option("keep_rows"), advice)
        is_kept[found.rows] = True
    return is_kept


def _could_be_ids(rows: IntArray, ids: pa.ChunkedArray) -> bool:
    """Tell whether these row numbers are also the ids of other rows."""
    texts, numbers = ids.to_pylist(), set(map(str, rows.tolist()))
    return numbers <= set(texts) and numbers != {texts[row] for row in rows}


def choose_roots(
    database: Database,
    root: SqlTable,
    rollups: Rollups,
    constraints: RootConstraints,
    broken: IntArray,
    seed: int,
    resources: ResourceOptions,
) -> IntArray:
    """Return the ids of the root rows to copy. None of them is among the `broken` ones."""
    is_intact = ~np.isin(rollups.root_ids, broken)
    _check_enough_are_intact(root, constraints, is_intact)
    candidates = np.flatnonzero(is_intact)
    is_kept = constraints.is_kept[candidates]
    if constraints.size >= len(candidates):
        return rollups.root_ids[candidates]
    if constraints.size == is_kept.sum():
        return rollups.root_ids[constraints.is_kept]

    columns, kinds = _columns_to_match(database, root, rollups)
    strata = {f"stratum {number}": levels for number, levels in enumerate(constraints.strata)}
    columns |= {name: from_numpy(levels).cast(pa.string()) for name, levels in strata.items()}
    table = pa.table(columns)
    selection = select(
        table if is_intact.all() else take_rows(table, candidates),
        constraints.size,
        seed=seed,
        encoder="pca",
        cache=False,
        kinds=kinds | dict.fromkeys(strata, "category"),
        stratify=list(strata),
        keep_rows=is_kept if is_kept.any() else None,
        memory=resources.memory,
    )
    is_chosen = np.zeros(len(is_intact), bool)
    is_chosen[candidates[selection.indices]] = True

    stratum = factorize_jointly(np.array([np.zeros(len(is_chosen), np.int64), *constraints.strata]))
    stratum[constraints.is_kept | ~is_intact] = -1
    balance_totals(_standardize(rollups), is_chosen, stratum, np.random.default_rng(seed))
    return rollups.root_ids[is_chosen]


def _check_enough_are_intact(root: SqlTable, constraints: RootConstraints, is_intact: BoolArray) -> None:
    cause = " to a missing row, directly or through others. Add "
    if (constraints.is_kept & ~is_intact).any():
        raise CoresetError("A row in ", Option("keep_rows"), " refers", cause, Option("keep_broken", True), ".")
    if not is_intact.any() or is_intact.sum() < constraints.size < root.row_count:
        rows = f"{(~is_intact).sum():,} of the {root.row_count:,} rows of {root.name} refer"
        raise CoresetError(rows, cause, Option("keep_broken", True), " to copy such rows as they are.")


def _number_sql(column: SqlColumn) -> str:
    return f"CAST({column.value_sql('c')} AS DOUBLE PRECISION)"


def _columns_to_match(
    database: Database, root: SqlTable, rollups: Rollups
) -> tuple[dict[str, pa.Array], dict[str, str]]:
    """Return the root's own columns and its first rollups, if they vary, with the column type of each."""
    expressions, kinds = {}, {}
    for number, profile in enumerate(rollups.root_profiles):
        column, name = profile.column, f"column {number}"
        expressions[name] = _number_sql(column) if profile.kind == "number" else column.text_sql("c")
        kinds[name] = "category" if profile.kind == "category" else "number"
    _, cells = database.read_columns(root, expressions)
    columns = dict(zip(expressions, map(combine_chunks, cells.columns), strict=True))
    for name, profile in zip(expressions, rollups.root_profiles, strict=True):
        if profile.kind == "date":  # Their ranks need no parsing, and have the same quantiles.
            columns[name] = pc.rank(columns[name], tiebreaker="min").cast(pa.float64())
    matched = [
        values
        for aggregate, values in zip(rollups.aggregates, rollups.values, strict=True)
        if aggregate.table is not root and aggregate.kind != "count"
    ]
    columns |= {f"rollup {number}": from_numpy(values) for number, values in enumerate(matched[:_MAX_MATCHED_ROLLUPS])}
    columns = {name: values for name, values in columns.items() if len(values.unique().drop_null()) > 1}
    columns = columns or {"position": from_numpy(np.arange(root.row_count, dtype=float))}
    return columns, {name: kinds.get(name, "number") for name in columns}


def _standardize(rollups: Rollups) -> Float32Array:
    """Return the z-scores of the rollups that vary, and of whether a root row has any rows in each dependent table."""
    pairs = zip(rollups.aggregates, rollups.values, strict=True)
    variables = [*rollups.values, *(values > 0 for aggregate, values in pairs if aggregate.kind == "rows")]
    variables = [values for values in variables if np.isfinite(values).all() and values.min() < values.max()]
    scores = np.empty((len(variables), len(rollups.root_ids)), np.float32)
    for position, values in enumerate(variables):
        scores[position] = (values - values.mean(dtype=float)) / values.astype(float).std()
    return scores


def balance_totals(scores: Float32Array, is_chosen: BoolArray, stratum: IntArray, rng: np.random.Generator) -> None:
    """Swap rows in place until the chosen ones' scores, of shape (variables, rows), each sum to about zero.

    That makes a balanced sample, in the sense of Deville and Tillé (2004). Rows are swapped only within their stratum,
    and never if it is -1. Each swap is the one that most reduces the sum of the squared totals, which favours a similar
    row, so the distribution changes little.
    """
    totals = scores[:, is_chosen].sum(axis=1, dtype=float)
    for _ in range(_ROUNDS):
        leaving = rng.permutation(np.flatnonzero(is_chosen & (stratum >= 0)))[:_ROUND_CHOSEN]
        others = np.flatnonzero(~is_chosen & np.isin(stratum, stratum[leaving]))
        entering = rng.choice(others, min(len(others), _ROUND_OTHERS), replace=False)
        if not len(entering):
            continue
        old, new = scores[:, leaving].astype(float), scores[:, entering].astype(float)
        squared_distances = (old**2).sum(0)[:, None] + (new**2).sum(0) - 2 * old.T @ new
        squared_distances[stratum[leaving, None] != stratum[entering]] = np.inf
        for _ in range(_ROUND_SWAPS):
            changes = squared_distances + 2 * totals @ new - (2 * totals @ old)[:, None]
            row, column = np.unravel_index(changes.argmin(), changes.shape)
            if changes[row, column] > -1e-6:
                break
            is_chosen[leaving[row]], is_chosen[entering[column]] = False, True
            totals += new[:, column] - old[:, row]
            squared_distances[row] = squared_distances[:, column] = np.inf
