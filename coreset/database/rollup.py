"""Rollups: for each root row, the counts, sums and counts by value of the rows that depend on it."""

import re
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np
import pyarrow as pa

from coreset.arrays import Float32Array, Float64Array, IntArray
from coreset.database.engine import Database, column_ids
from coreset.database.plan import KeyPath, SubsetPlan
from coreset.database.schema import SqlColumn, SqlTable, quote_literal
from coreset.io.interop import combine_chunks, to_floats
from coreset.runtime.progress import report_progress

MAX_LEVELS = 30  # A column with more distinct values than this is not counted by value.
_SAMPLE_ROWS = 10_000  # A column's values are taken from a sample of about this size.
_MAX_LEVEL_LENGTH = 100
_DATE_RANGES = 4  # A table's first column of dates is counted by its quartiles.
# The rollups may have this many cells, within these limits on their number. Counts by value are left out first.
_MAX_CELLS = 50_000_000
_MIN_AGGREGATES, _MAX_AGGREGATES = 32, 1_000
_ID_NAME = re.compile(r"(?i:(^|[_ ])(id|key)$)|[a-z](Id|ID)$")
_ISO_DATE = re.compile(r"\d{4}-\d\d-\d\d")


@dataclass(frozen=True)
class ColumnProfile:
    """What a sample tells about a column that is worth matching."""

    column: SqlColumn
    kind: Literal["number", "date", "category"]
    values: Sequence[str] = ()  # Unless it holds numbers, the sample's values in order.


@dataclass(frozen=True)
class Aggregate:
    table: SqlTable
    kind: Literal["rows", "sum", "count"]
    name: str
    sql: str  # It refers to the table as `c`.


@dataclass(frozen=True)
class Rollups:
    root_ids: IntArray
    root_profiles: Sequence[ColumnProfile]
    aggregates: Sequence[Aggregate]
    values: Float32Array  # (aggregates, root rows)

    def positions(self, table: SqlTable) -> list[int]:
        """Return where a table's aggregates are. The first is its count of rows."""
        return [position for position, aggregate in enumerate(self.aggregates) if aggregate.table is table]

    def totals(self, database: Database, table: SqlTable, roots: IntArray, rows: IntArray | None) -> Float64Array:
        """Return a table's aggregates over some rows, or all. It takes no query if those are just the roots' rows."""
        root_positions = np.searchsorted(self.root_ids, roots)
        positions = self.positions(table)
        totals = np.array([self.values[position, root_positions].sum(dtype=float) for position in positions])
        if totals[0] == (table.row_count if rows is None else len(rows)):
            return totals
        selected = _select_list([self.aggregates[position] for position in positions])
        sql = f"SELECT {selected} FROM {table.relation} AS c WHERE {database.restrict(table, 'c', rows)}"
        return np.concatenate([_to_matrix(chunk.columns) for chunk in database.fetch(sql)], axis=1)[:, 0]


def roll_up(database: Database, plan: SubsetPlan) -> Rollups:
    """Compute the rollups, with one query for each table. The root's own columns are rolled up too."""
    profiles = {table: list(_profile_columns(database, plan, table)) for table in plan.paths}
    aggregates = [aggregate for table in plan.paths for aggregate in _list_aggregates(table, profiles[table])]
    aggregates.sort(key=lambda aggregate: ("rows", "sum", "count").index(aggregate.kind))
    limit = min(max(_MAX_CELLS // plan.root.row_count, _MIN_AGGREGATES), _MAX_AGGREGATES)
    del aggregates[len(plan.paths) + limit :]

    root_ids = database.all_rows(plan.root)
    rollups = Rollups(root_ids, profiles[plan.root], aggregates, np.zeros((len(aggregates), len(root_ids)), np.float32))
    for done, (table, path) in enumerate(plan.paths.items()):
        report_progress("Rolling up tables", done, len(plan.paths))
        positions = rollups.positions(table)
        selected = _select_list([aggregates[position] for position in positions])
        for chunk in database.fetch(_rollup_query(database, plan.root, path, selected)):
            roots = np.searchsorted(root_ids, column_ids(chunk))
            with np.errstate(over="ignore"):
                rollups.values[np.array(positions)[:, None], roots] = _to_matrix(chunk.columns[1:])
    return rollups


def _rollup_query(database: Database, root: SqlTable, path: KeyPath, selected: str) -> str:
    aliases = ["c", *(f"p{step}" for step in range(len(path)))]
    tables = [*(key.child for key in path), root]
    joined = " CROSS JOIN ".join(f"{table.relation} AS {alias}" for table, alias in zip(tables, aliases, strict=True))
    condition = " AND ".join(map(database.matches, path, aliases, aliases[1:])) or "1 = 1"
    root_id, identity = database.row_id(root, aliases[-1]), database.row_identity(root, aliases[-1])
    return f"SELECT {root_id}, {selected} FROM {joined} WHERE {condition} GROUP BY {identity}"


def _select_list(aggregates: Sequence[Aggregate]) -> str:
    return ", ".join(f"CAST(coalesce({aggregate.sql}, 0) AS DOUBLE PRECISION)" for aggregate in aggregates)


def _to_matrix(columns: Sequence[pa.ChunkedArray]) -> Float64Array:
    return np.array([to_floats(combine_chunks(column)) for column in columns])


def key_columns(plan: SubsetPlan, table: SqlTable) -> set[SqlColumn]:
    """Return the columns whose values name things. Even if they are numbers, their sums and order mean nothing."""
    columns = {column for column in table.columns if column.name in table.primary_key or _ID_NAME.search(column.name)}
    columns.update(*(key.columns for key in plan.keys if key.child is table))
    columns.update(*(key.parent_columns for key in plan.keys if key.parent is table))
    return columns


def are_dates(values: Collection[str]) -> bool:
    return bool(values) and all(map(_ISO_DATE.match, values))


def _profile_columns(database: Database, plan: SubsetPlan, table: SqlTable) -> Iterator[ColumnProfile]:
    """Yield the columns of numbers, dates and categories. Ids and free text are left out."""
    keys = key_columns(plan, table)
    own_path = plan.paths[table][0].columns if plan.paths[table] else ()
    columns = [column for column in table.columns if column.kind != "other" and column not in own_path]
    numbers = [column for column in columns if column.kind == "number" and column not in keys]
    yield from (ColumnProfile(column, "number") for column in numbers)
    others = [column for column in columns if column not in numbers]
    if not others or not table.row_count:
        return
    selected = ", ".join(f"substr({column.text_sql('c')}, 1, {_MAX_LEVEL_LENGTH})" for column in others)
    sample = database.sample(table, min(1.0, _SAMPLE_ROWS / table.row_count))
    chunks = list(database.fetch(f"SELECT {selected} FROM {sample}"))
    for position, column in enumerate(others):
        values = sorted(value for chunk in chunks for value in chunk.column(position).drop_null().to_pylist())
        if are_dates(dates := list(filter(None, values))):
            yield ColumnProfile(column, "date", dates)
        elif 0 < 2 * len(set(values)) <= len(values):
            yield ColumnProfile(column, "category", values)


def _list_aggregates(table: SqlTable, profiles: Sequence[ColumnProfile]) -> Iterator[Aggregate]:
    def count(column: SqlColumn, operator: str, value: str) -> Aggregate:
        sql = f"count(*) FILTER (WHERE {column.value_sql('c')} {operator} {quote_literal(value)})"
        return Aggregate(table, "count", f"{column.name} {operator} {value}", sql)

    yield Aggregate(table, "rows", "rows", "count(*)")
    for profile in profiles:
        column = profile.column
        if profile.kind == "number":
            yield Aggregate(table, "sum", column.name, f"sum({column.value_sql('c')})")
        elif profile.kind == "category" and len(levels := dict.fromkeys(profile.values)) <= MAX_LEVELS:
            yield from (count(column, "=", level) for level in levels if "\0" not in level)
    if dates := next((profile for profile in profiles if profile.kind == "date"), None):
        quantiles = [dates.values[len(dates.values) * step // _DATE_RANGES] for step in range(1, _DATE_RANGES)]
        yield from (count(dates.column, "<", date) for date in dict.fromkeys(quantiles))
