"""Following foreign keys: from the chosen root rows to every row that the copy must hold."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from graphlib import TopologicalSorter

import numpy as np
from scipy.sparse import csr_array
from scipy.sparse.csgraph import breadth_first_order, connected_components

from coreset.arrays import IntArray, no_rows
from coreset.database.engine import Database, RowsByTable, distinct
from coreset.database.plan import SubsetPlan
from coreset.database.schema import ForeignKey, SqlTable
from coreset.errors import CoresetError, Option

_MAX_ROUNDS = 6  # A cycle of keys is followed this often by queries. Longer chains of rows are searched in memory.


@dataclass(frozen=True)
class BrokenRows:
    """The rows that no copy with intact keys can hold."""

    rows: RowsByTable  # Those that refer to a missing row, directly or through others. Every table has an entry.
    counts: Mapping[ForeignKey, int]  # How many rows break each key directly, if any do.


class KeyWalk:
    """A set of rows that grows along foreign keys, either from children to their parents or the other way."""

    def __init__(self, database: Database, rows: RowsByTable, towards_parents: bool) -> None:
        self.rows: dict[SqlTable, IntArray] = defaultdict(no_rows, rows)
        self.satisfied: dict[ForeignKey, IntArray] = defaultdict(no_rows)  # The rows whose parents are in the set.
        self.broken_keys: set[ForeignKey] = set()  # These were seen to refer to a missing row.
        self._database = database
        self._towards_parents = towards_parents

    def follow(self, keys: Sequence[ForeignKey]) -> None:
        """Add every row that the keys lead to. Outside cycles, each key takes one query."""
        for tables in _components_in_order([self._ends(key) for key in keys]):
            leaving = [key for key in keys if self._ends(key)[0] in tables]
            self._follow_cycles([key for key in leaving if self._ends(key)[1] in tables], tables)
            self._step([key for key in leaving if self._ends(key)[1] not in tables], self.rows)

    def _ends(self, key: ForeignKey) -> tuple[SqlTable, SqlTable]:
        return (key.child, key.parent) if self._towards_parents else (key.parent, key.child)

    def _step(self, keys: Sequence[ForeignKey], starts: RowsByTable) -> dict[SqlTable, IntArray]:
        """Follow each key once from these rows, and return the rows that are new."""
        added: dict[SqlTable, IntArray] = defaultdict(no_rows)
        for key in keys:
            origin, target = self._ends(key)
            new = _without(self._neighbours(key, starts[origin]), self.rows[target])
            added[target] = distinct(added[target], new)
            self.rows[target] = distinct(self.rows[target], new)
        return added

    def _neighbours(self, key: ForeignKey, rows: IntArray) -> IntArray:
        if self._towards_parents:
            rows = _without(rows, self.satisfied[key])
        if not len(rows):
            return rows
        if self._towards_parents:
            parents, is_broken = self._database.parents(key, rows)
            self.broken_keys.update([key] if is_broken else [])
            return parents
        children = self._database.children(key, rows)
        self.satisfied[key] = distinct(self.satisfied[key], children)
        return children

    def _follow_cycles(self, keys: Sequence[ForeignKey], tables: Collection[SqlTable]) -> None:
        frontier = self.rows
        for _ in range(_MAX_ROUNDS):
            frontier = self._step(keys, frontier)
            if not any(map(len, frontier.values())):
                return
        self._search_in_memory(keys, tables)

    def _search_in_memory(self, keys: Sequence[ForeignKey], tables: Collection[SqlTable]) -> None:
        """Fetch all the references of some keys, and search them breadth first from a node that leads to every row."""
        ids, first_node, node_count = {}, {}, 1
        for table in tables:
            ids[table], first_node[table] = self._database.all_rows(table), node_count
            node_count += len(ids[table])

        def nodes(table: SqlTable, rows: IntArray) -> IntArray:
            return first_node[table] + np.searchsorted(ids[table], rows)

        targets = [nodes(table, self.rows[table]) for table in tables]
        origins = [np.zeros_like(starts) for starts in targets]
        for key in keys:
            children, parents = map(nodes, (key.child, key.parent), self._database.references(key))
            origins.append(children if self._towards_parents else parents)
            targets.append(parents if self._towards_parents else children)
        is_reached = np.zeros(node_count, bool)
        graph = _make_graph(np.concatenate(origins), np.concatenate(targets), node_count)
        is_reached[breadth_first_order(graph, 0, return_predecessors=False)] = True
        for table in tables:
            self.rows[table] = ids[table][is_reached[nodes(table, ids[table])]]


def check_given_key(database: Database, key: ForeignKey) -> None:
    """Refuse a key of the user's that is the wrong way round or joins nothing, since whole tables would be skipped."""
    option, reverse = Option("foreign_key", str(key)), key.reversed()
    if not database.has_references(key):
        if len(database.orphans(key)):
            cause = f" matches no row of {key.parent.name}. Check that both sides write their values alike."
            raise CoresetError(option, cause)
    elif database.has_repeats(reverse) and not database.has_repeats(key) and not len(database.orphans(reverse)):
        cause = " is the wrong way round: the unique column goes on the right. Give "
        raise CoresetError(option, cause, Option("foreign_key", str(reverse)), ".")


def find_broken_rows(database: Database, plan: SubsetPlan, trusted_keys: Collection[ForeignKey]) -> BrokenRows:
    """Check every key that is not trusted, in the tables that the copy takes rows from."""
    keys = [key for key in plan.keys if plan.roles[key.child] not in ("empty", "unrelated")]
    walk = KeyWalk(database, {}, towards_parents=False)
    counts = {}
    for key in keys:
        if key not in trusted_keys and len(orphans := database.orphans(key)):
            counts[key] = len(orphans)
            walk.rows[key.child] = distinct(walk.rows[key.child], orphans)
    walk.follow(keys)
    return BrokenRows(walk.rows, counts)


def collect_rows(database: Database, plan: SubsetPlan, roots: IntArray, broken: BrokenRows, seed: int) -> KeyWalk:
    """Take the root rows with their dependants, and then all that those refer to, but not its other dependants."""
    share = len(roots) / plan.root.row_count
    starts = {plan.root: roots} | _sample_unowned_rows(database, plan, share, seed)
    dependants = KeyWalk(database, starts, towards_parents=False)
    dependants.follow(plan.dependencies)
    wanted = dependants.rows | {table: database.all_rows(table) for table in plan.tables("lookup", "whole")}

    intact = {table: _without(rows, broken.rows[table]) for table, rows in wanted.items()}
    walk = KeyWalk(database, intact, towards_parents=True)
    walk.satisfied = dependants.satisfied
    walk.follow([key for key in plan.keys if plan.roles[key.child] != "empty"])
    _check_tables_stay_empty(database, plan, walk.rows)

    for table in plan.tables("link"):
        walk.rows[table] = _find_links(database, [key for key in plan.keys if key.child is table], walk.rows)
    return walk


def _find_links(database: Database, keys: Sequence[ForeignKey], rows: RowsByTable) -> IntArray:
    """Return the rows of a link table that refer to copied rows and to no others. A null key refers to none."""
    linked = [database.children(key, rows[key.parent]) for key in keys]
    links = distinct(*linked)
    for key, children in zip(keys, linked, strict=True):
        nulls = no_rows() if key.is_required else database.rows_without_parents(key.child, [key])
        links = np.intersect1d(links, distinct(children, nulls), assume_unique=True)
    return links


def _sample_unowned_rows(database: Database, plan: SubsetPlan, share: float, seed: int) -> dict[SqlTable, IntArray]:
    """Rows such as the orders of guests depend on no root row, so the same share of them is drawn at random."""
    rng = np.random.default_rng(seed)
    samples = {}
    for table in plan.paths:
        keys = [key for key in plan.dependencies if key.child is table]
        if keys and not any(key.is_required for key in keys):
            rows = database.rows_without_parents(table, keys)
            samples[table] = np.sort(rng.choice(rows, round(share * len(rows)), replace=False))
    return samples


def _check_tables_stay_empty(database: Database, plan: SubsetPlan, rows: RowsByTable) -> None:
    for key in plan.keys:
        if plan.roles[key.parent] == "empty" != plan.roles[key.child] and len(rows[key.parent]):
            parents, _ = database.parents(key, rows[key.child])
            if len(parents):
                cause = f"{key.parent.name} cannot be empty, since rows of {key.child.name} refer to it. "
                if key.child is plan.root:
                    raise CoresetError(cause, "Leave out ", Option("leave_empty", key.parent.name), ".")
                raise CoresetError(cause, "Add ", Option("leave_empty", key.child.name), ", or copy both.")


def _components_in_order(edges: Sequence[tuple[SqlTable, SqlTable]]) -> Iterator[list[SqlTable]]:
    """Yield the strongly connected components of a graph of tables, each before those that it leads to."""
    tables = list(dict.fromkeys(table for edge in edges for table in edge))
    origins, targets = np.array([[*map(tables.index, edge)] for edge in edges], np.int64).reshape(-1, 2).T
    _, labels = connected_components(_make_graph(origins, targets, len(tables)), connection="strong")
    sorter = TopologicalSorter(dict.fromkeys(labels, ()))
    for origin, target in zip(labels[origins], labels[targets], strict=True):
        if origin != target:
            sorter.add(target, origin)
    for label in sorter.static_order():
        yield [tables[position] for position in np.flatnonzero(labels == label)]


def _make_graph(origins: IntArray, targets: IntArray, node_count: int) -> csr_array:
    return csr_array((np.ones(len(origins), bool), (origins, targets)), shape=(node_count, node_count))


def _without(rows: IntArray, others: IntArray) -> IntArray:
    return np.setdiff1d(rows, others, assume_unique=True) if len(others) else rows
