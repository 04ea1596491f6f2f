"""`subset_database`: choose the rows of a root table, and follow the foreign keys from them."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from coreset.database.engine import Database, RowsByTable
from coreset.database.options import SubsetOptions
from coreset.database.plan import SubsetPlan, plan_subset
from coreset.database.result import DatabaseSubset, summarize_tables
from coreset.database.rollup import roll_up
from coreset.database.roots import choose_roots, find_root_constraints
from coreset.database.traversal import BrokenRows, check_given_key, collect_rows, find_broken_rows
from coreset.errors import CoresetError, Option, pluralize
from coreset.io.atomic import lasting_name
from coreset.io.files import InputFile
from coreset.io.paths import POSTGRES_SCHEMES, as_local, as_url, display_name, scheme_of
from coreset.option_spec import document_options
from coreset.options import ConstraintOptions, ResourceOptions, SearchOptions
from coreset.report.document import abbreviate_list
from coreset.runtime.context import running
from coreset.runtime.progress import report_progress
from coreset.sampling.quotas import parse_size
from coreset.sources import database_engine

_NOTABLE_EXCESS = 1.25  # A table with several paths to the root gets a note if it has this many times its share.


@document_options(SubsetOptions)
def subset_database(
    source: Path | str,
    root: str | None = None,
    size: int | float | str = "5%",
    *,
    seed: int = 0,
    stratify: Sequence[str] | str = (),
    keep_rows: Any = (),
    foreign_key: Sequence[str] | str = (),
    copy_whole: Sequence[str] | str = (),
    leave_empty: Sequence[str] | str = (),
    keep_broken: bool = False,
    dry_run: bool = False,
    memory: str | int | None = None,
) -> DatabaseSubset:
    """Make a small copy of a database from `size` rows of the table `root`, and from the rows that are related to them.

    `source` is a SQLite or DuckDB file, a postgresql:// URL, or a folder of Parquet or CSV files. `size` is a count or
    a share. `seed`, `stratify` and `keep_rows` apply to the root as they do in `select`. The source is closed again on
    return, and the copy waits in a temporary folder for the result's `write`.
    """
    options = SubsetOptions(foreign_key, copy_whole, leave_empty, keep_broken, dry_run)
    given = ConstraintOptions(stratify=stratify, keep_rows=keep_rows)
    resources = ResourceOptions(memory=memory)
    seed = SearchOptions(seed=seed).seed
    database = open_database(source, memory, options.foreign_key)
    database.inputs += [lasting_name(rows) for rows in given.keep_rows if isinstance(rows, str | Path)]
    with running(resources), database.snapshot() as schema:
        plan = plan_subset(schema, root, options)
        for key in plan.keys:
            if key not in schema.keys and plan.roles[key.child] != "empty":
                check_given_key(database, key)
        size = parse_size(size, plan.root.row_count, plan.root.name)
        constraints = find_root_constraints(database, plan, size, given.stratify, given.keep_rows, resources)
        rollups = roll_up(database, plan)

        # To check a key that the engine enforces would take a pass over its table. But such a key is broken after all
        # if rows were loaded with the checks turned off, and if we meet one we start again.
        trusted_keys = set(plan.keys if keep_broken else schema.enforced_keys)
        while True:
            broken = find_broken_rows(database, plan, trusted_keys)
            roots = choose_roots(database, plan.root, rollups, constraints, broken.rows[plan.root], seed, resources)
            report_progress("Following keys")
            walk = collect_rows(database, plan, roots, broken, seed)
            if keep_broken or not walk.broken_keys & trusted_keys:
                break
            trusted_keys -= walk.broken_keys

        rows = {table: walk.rows[table] for table in schema.tables}
        summary = summarize_tables(database, plan, rollups, roots, rows, broken.rows)
        if not dry_run:
            report_progress("Copying rows")
            database.stage(rows)
    notes = [*schema.notes, *_describe_surprises(plan, len(roots), rows, broken)]
    return DatabaseSubset(database.name, plan.root.name, len(roots), summary, notes, database, schema.tables, dry_run)


def open_database(source: Path | str, memory: str | int | None = None, foreign_keys: Sequence[str] = ()) -> Database:
    """Return the adapter for a source, without connecting to it yet."""
    if not isinstance(source, str | os.PathLike):
        raise CoresetError(f"The source must be a path or a URL, not a {type(source).__name__}.")
    location = as_local(os.fspath(source))
    url = as_url(location)
    if url and scheme_of(url) in POSTGRES_SCHEMES:
        from coreset.database.postgres import PostgresDatabase

        return PostgresDatabase(url, memory)
    path = Path(location).expanduser()
    if not url and os.path.isdir(path):  # noqa: PTH112
        from coreset.database.folder import FolderDatabase

        return FolderDatabase(path, memory, foreign_keys)
    engine = None if url else database_engine(InputFile(path).signature.ljust(20, b"\0"))
    if engine == "sqlite":
        from coreset.database.sqlite import SqliteDatabase

        return SqliteDatabase(path, memory)
    if engine == "duckdb":
        from coreset.database.duckdb import DuckdbDatabase

        return DuckdbDatabase(path, memory)
    known = "a local SQLite or DuckDB file, a postgresql:// URL, or a folder of Parquet or CSV files"
    raise CoresetError(f"{display_name(location)} is not a database that can be subset. Name {known}.")


def _describe_surprises(plan: SubsetPlan, size: int, rows: RowsByTable, broken: BrokenRows) -> list[str]:
    """Return a note on each way in which the copy may differ from what the user expects."""
    notes = []
    if len(plan.paths) == 1:
        notes.append(f"No table refers to {plan.root.name}. If one does, give its key with {Option('foreign_key')}.")
    if added := len(rows[plan.root]) - size:
        notes.append(
            f"The copy has {pluralize(added, 'more row')} of {plan.root.name}, which other copied rows refer to. "
            "The rows that depend on those were not copied."
        )
    for table in plan.tables("dependent"):
        has_several_paths = sum(key.child is table for key in plan.dependencies) > 1
        if has_several_paths and len(rows[table]) > _NOTABLE_EXCESS * table.row_count * size / plan.root.row_count:
            notes.append(
                f"{table.name} has more than its share of rows, because each is copied if any of its foreign keys "
                f"leads to a chosen row of {plan.root.name}."
            )
    if unrelated := [table.name for table in plan.tables("unrelated") if table.row_count]:
        notes.append(
            f"No foreign key leads to {abbreviate_list(unrelated)}, so no rows were copied from there. "
            f"Add {Option('foreign_key')} or {Option('copy_whole')} to get some."
        )
    if broken.counts:
        keys = abbreviate_list([f"{key} ({pluralize(count, 'row')})" for key, count in broken.counts.items()])
        notes.append(
            f"Some rows of the source refer to missing rows: {keys}. They and all that refer to them, "
            f"{sum(map(len, broken.rows.values())):,} in all, were skipped. {Option('keep_broken', True)} allows them."
        )
    return notes
