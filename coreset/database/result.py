"""`DatabaseSubset`: what `subset_database` returns, and its report."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, get_args

import numpy as np
import pyarrow as pa

from coreset.arrays import IntArray, no_rows
from coreset.database.engine import Database, RowsByTable
from coreset.database.plan import Role, SubsetPlan
from coreset.database.rollup import Rollups
from coreset.database.schema import SqlTable
from coreset.errors import CoresetError, Option, pluralize
from coreset.report import Displayable, Record, make_data_frame
from coreset.report.document import Document, Facts, Grid, Page, Section, printable

if TYPE_CHECKING:
    from pandas import DataFrame

_WARNING = "The copy holds real rows. It is not anonymised."
_REASONS: dict[Role, str] = {
    "root": "root",
    "dependent": "depends on root",
    "referenced": "referred to",
    "lookup": "lookup table",
    "link": "links copied rows",
    "whole": "copied whole",
    "empty": "left empty",
    "unrelated": "unrelated",
}


@dataclass(frozen=True)
class ScaledTotal(Record):
    """A total in the source, and that in the copy times the inverse of the share of root rows that were chosen."""

    name: str
    kind: str  # "rows", a column's "sum", or the "count" of the rows that meet a condition.
    source: float
    scaled: float

    @property
    def error(self) -> float | None:
        return self.scaled / self.source - 1 if self.source else None


@dataclass(frozen=True)
class TableSummary(Record):
    """One table of the copy. Only the root and the tables that depend on it have totals that scale."""

    name: str
    role: Role
    source_rows: int
    rows: int
    rows_error: float | None  # The relative error of the scaled count of rows.
    sum_error: float | None  # The largest relative error of the scaled sum of a column.
    totals: Sequence[ScaledTotal]


def summarize_tables(
    database: Database, plan: SubsetPlan, rollups: Rollups, roots: IntArray, rows: RowsByTable, broken: RowsByTable
) -> list[TableSummary]:
    summaries = []
    for table in [table for role in get_args(Role) for table in plan.tables(role)]:
        totals = []
        if plan.roles[table] in ("root", "dependent"):
            in_source = rollups.totals(database, table, rollups.root_ids, None)
            # If rows were skipped, others may have made up their number, so the roots' rollups cannot be used.
            in_copy = rollups.totals(database, table, no_rows() if len(broken[table]) else roots, rows[table])
            scaled = in_copy * plan.root.row_count / len(roots)
            for position, *values in zip(rollups.positions(table), in_source.tolist(), scaled.tolist(), strict=True):
                aggregate = rollups.aggregates[position]
                if np.isfinite(values).all():
                    totals.append(ScaledTotal(aggregate.name, aggregate.kind, *values))
        sum_errors = [total.error for total in totals if total.kind == "sum" and total.error is not None]
        errors = totals[0].error if totals else None, max(sum_errors, key=abs, default=None)
        summaries.append(
            TableSummary(table.name, plan.roles[table], table.row_count, len(rows[table]), *errors, totals)
        )
    return summaries


class _StagedTables(Mapping[str, pa.Table]):
    """The tables of a copy, each of which is read when it is asked for."""

    def __init__(self, database: Database, tables: Sequence[SqlTable]) -> None:
        self._database = database
        self._tables = {table.name: table for table in tables}

    def __getitem__(self, name: str) -> pa.Table:
        return self._database.read_staged(self._tables[name])

    def __iter__(self) -> Iterator[str]:
        return iter(self._tables)

    def __len__(self) -> int:
        return len(self._tables)

    def __repr__(self) -> str:
        return f"<the tables {', '.join(self)}>"


@dataclass(frozen=True, repr=False, eq=False)
class DatabaseSubset(Displayable):
    """A small copy of a database.

    Attributes:
        source: The name of the source, without any password.
        root: The name of the root table.
        size: The number of root rows that were chosen.
        summary: A record for each table, with its role, its rows before and after, and its scaled totals.
        notes: What was skipped, and anything else that may be unexpected.
    """

    source: str
    root: str
    size: int
    summary: Sequence[TableSummary]
    notes: Sequence[str]
    _database: Database
    _tables: Sequence[SqlTable]
    _is_dry_run: bool

    def __repr__(self) -> str:
        rows = pluralize(sum(table.rows for table in self.summary), "row")
        return f"DatabaseSubset({self.size:,} of {self.root}, {rows} in {pluralize(len(self.summary), 'table')})"

    @property
    def tables(self) -> Mapping[str, pa.Table]:
        """The rows of each table of the copy, in Arrow."""
        self._check_has_rows()
        return _StagedTables(self._database, self._tables)

    def write(self, output: Path | str, *, force: bool = False) -> None:
        """Write the copy, whole or not at all, to a file, a folder or an empty Postgres database, as the source is.

        `force` replaces a file, or a folder that holds an earlier copy. It never replaces a Postgres database.
        """
        self._check_has_rows()
        self._database.check_output(output, force)
        self._database.publish(output)

    def to_dict(self) -> Facts:
        """Return the facts that `--json` prints."""
        tables = [{**table, "totals": [dict(total) for total in table.totals]} for table in self.summary]
        notes = [*self.notes, _WARNING]
        return {"source": self.source, "root": self.root, "size": self.size, "tables": tables, "notes": notes}

    def to_frame(self) -> "DataFrame":
        """Return a row for each table, as in `summary` but without the totals."""
        return make_data_frame({key: table[key] for key in table if key != "totals"} for table in self.summary)

    def to_document(self, **outputs: object) -> Document:
        root_rows = self.summary[0].source_rows
        copied, total = sum(table.rows for table in self.summary), sum(table.source_rows for table in self.summary)
        headline = (
            f"Chose {self.size:,} of the {pluralize(root_rows, 'row')} of {self.root} in {self.source}. "
            f"With the related rows, the copy has {copied:,} of the database's {pluralize(total, 'row')}."
        )
        header = ("Table", "Source", "Copy", "Why", "Count error", "Sum error")
        grid = Grid([_format_row(table) for table in self.summary], header, right_aligned=(1, 2, 4, 5))
        legend = (
            f"The errors compare the copy's totals, multiplied by {root_rows / self.size:,.2f}, with the source's. "
            "The sum error is that of the worst numeric column."
        )
        sections = [Section("", grid=grid), Section("", [legend, *self.notes, _WARNING])]
        footer = "This is a dry run, so nothing was written." if self._is_dry_run else ""
        if output := outputs.get("output"):
            footer = f"Wrote {output}"
        page = Page("Database subset", headline, sections)
        return Document(self.to_dict() | outputs, headline, sections, lambda: [page], footer)

    def _check_has_rows(self) -> None:
        if self._is_dry_run:
            raise CoresetError("A dry run copies no rows. Leave out ", Option("dry_run", True), ".")


def _format_row(table: TableSummary) -> list[str]:
    errors = ["" if error is None else f"{abs(error):.2%}" for error in (table.rows_error, table.sum_error)]
    return [printable(table.name), f"{table.source_rows:,}", f"{table.rows:,}", _REASONS[table.role], *errors]
