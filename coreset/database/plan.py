"""The role of each table in a subset, which follows from the schema and the choice of a root table."""

import math
import re
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Literal, NoReturn

from coreset.database.options import SubsetOptions
from coreset.database.schema import DatabaseSchema, ForeignKey, SqlTable
from coreset.errors import CoresetError, Option, pluralize

Role = Literal["root", "dependent", "referenced", "lookup", "link", "whole", "empty", "unrelated"]
KeyPath = tuple[ForeignKey, ...]  # Foreign keys that lead from a table to one that it depends on.

_MAX_LOOKUP_ROWS = 1_000
_MAX_LINK_ATTRIBUTES = 3  # A link table has at most this many columns beside its keys, such as an id and two dates.
_MAX_LINKS_PER_ROW = 50  # A table with more rows than this for each row that it could link is a log of events.
_MAX_LISTED_ROOTS = 6
# The keys do not tell a shop's customers from its catalogue, but it is the customers whose records belong together.
_OWNER_NAME = re.compile(r"(?i)(customer|client|user|account|member|patient|student|tenant|person|people)s?$")
_OWNER_FACTOR = 3  # A table with such a name is this many times as likely a root.


@dataclass(frozen=True)
class SubsetPlan:
    root: SqlTable
    roles: Mapping[SqlTable, Role]
    keys: Sequence[ForeignKey]
    dependencies: Sequence[ForeignKey]  # The keys by which rows depend on root rows, and are taken along with them.
    paths: Mapping[SqlTable, KeyPath]  # The shortest path to the root from itself and from each dependent table.

    def tables(self, *roles: Role) -> list[SqlTable]:
        return [table for table, role in self.roles.items() if role in roles]


def plan_subset(schema: DatabaseSchema, root_name: str | None, options: SubsetOptions) -> SubsetPlan:
    """Resolve the names that the user gave, and give every table its role."""
    if not schema.tables:
        raise CoresetError(f"{schema.name} has no tables.")
    keys = list(dict.fromkeys([*schema.keys, *map(schema.parse_key, options.foreign_key)]))
    keys.sort(key=lambda key: (key.child.name, key.child.columns.index(key.columns[0]), str(key)))
    if root_name is None:
        _ask_for_root(schema, keys)
    root = schema.find_table(root_name)
    whole, empty = (_find_tables(schema, names) for names in (options.copy_whole, options.leave_empty))
    _check_roles(root, whole, empty)

    dependencies = _find_dependencies(root, [key for key in keys if key.child not in (root, *empty)])
    paths = _paths_from([root], dependencies)
    needs_empty_table = _paths_from(empty, keys)
    free = [table for table in schema.tables if table not in paths and table not in needs_empty_table]
    roles: dict[SqlTable, Role] = dict.fromkeys(schema.tables, "unrelated")
    roles |= dict.fromkeys([table for table in free if _is_link(table, keys)], "link")
    roles |= dict.fromkeys([table for table in free if table.row_count <= _MAX_LOOKUP_ROWS], "lookup")
    roles |= dict.fromkeys(paths, "dependent")
    roles |= dict.fromkeys(whole, "whole")
    roles |= dict.fromkeys(empty, "empty")
    roles[root] = "root"
    while referenced := [
        key.parent
        for key in keys
        if roles[key.parent] == "unrelated" and roles[key.child] not in ("unrelated", "empty", "link")
    ]:
        roles |= dict.fromkeys(referenced, "referenced")
    roles |= dict.fromkeys([table for table in needs_empty_table if roles[table] == "unrelated"], "empty")
    return SubsetPlan(root, roles, keys, dependencies, paths)


def _find_tables(schema: DatabaseSchema, names: Iterable[str]) -> list[SqlTable]:
    """Return the tables with these names. A name that no table has may be several, separated by commas."""
    known = {table.name for table in schema.tables}
    parts = [part for name in names for part in ([name] if name in known else map(str.strip, name.split(",")))]
    return [schema.find_table(part) for part in parts]


def _check_roles(root: SqlTable, whole: Collection[SqlTable], empty: Collection[SqlTable]) -> None:
    for keyword, tables in (("copy_whole", whole), ("leave_empty", empty)):
        if root in tables:
            raise CoresetError(
                Option(keyword), f" cannot name {root.name}, which is the root. Set ", Option("size"), "."
            )
    for table in whole:
        if table in empty:
            raise CoresetError(Option("copy_whole"), " and ", Option("leave_empty"), f" both name {table.name}.")
    if not root.row_count:
        raise CoresetError(f"{root.name} has no rows. Name another table with ", Option("root"), ".")


def _find_dependencies(root: SqlTable, keys: Sequence[ForeignKey]) -> list[ForeignKey]:
    """Return the keys by which rows depend on the root.

    A table that is tied to the root by required keys depends on it through those alone. Otherwise an optional column
    such as `approved_by` would bring in every order that one chosen employee had approved.
    """
    tied = _paths_from([root], [key for key in keys if key.is_required])
    reached = _paths_from([root], keys)
    return [
        key
        for key in keys
        if key.parent in reached and (key.child not in tied or (key.is_required and key.parent in tied))
    ]


def _paths_from(tables: Collection[SqlTable], keys: Sequence[ForeignKey]) -> dict[SqlTable, KeyPath]:
    """Return these tables and all that refer to them, directly or not, each with its shortest path to one of them."""
    paths: dict[SqlTable, KeyPath] = dict.fromkeys(tables, ())
    while steps := [key for key in keys if key.parent in paths and key.child not in paths]:
        for key in steps:
            paths.setdefault(key.child, (key, *paths[key.parent]))
    return paths


def _is_link(table: SqlTable, keys: Sequence[ForeignKey]) -> bool:
    """Return whether a table does little but pair the rows of others, in a many-to-many relationship."""
    own_keys = [key for key in keys if key.child is table]
    attributes = set(table.columns).difference(*(key.columns for key in own_keys))
    return (
        len(own_keys) > 1
        and len(attributes) <= _MAX_LINK_ATTRIBUTES
        and table.row_count <= _MAX_LINKS_PER_ROW * sum(key.parent.row_count for key in own_keys)
        and not any(key.parent is table for key in keys)
    )


def _ask_for_root(schema: DatabaseSchema, keys: Sequence[ForeignKey]) -> NoReturn:
    """List the likely roots, which are large tables that many others depend on, best of all directly."""
    scores = {}
    for table in schema.tables:
        paths = [path for path in _paths_from([table], keys).values() if path]
        if paths and table.row_count:
            description = (
                f"{table.name} ({pluralize(table.row_count, 'row')}, {pluralize(len(paths), 'dependent table')})"
            )
            factor = _OWNER_FACTOR if _OWNER_NAME.search(table.name) else 1
            scores[description] = factor * math.log(table.row_count) * sum(1 / len(path) for path in paths)
    request = "Name the table to sample with ", Option("root"), "."
    if scores:
        likely = sorted(scores, key=scores.__getitem__, reverse=True)[:_MAX_LISTED_ROOTS]
        raise CoresetError(*request, f" The likely ones are {', '.join(likely)}.")
    example = Option("foreign_key", "orders.customer_id=customers.id")
    raise CoresetError(*request, f" {schema.name} declares no foreign keys, so give each one, as in ", example, ".")
