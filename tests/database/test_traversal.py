"""On schemas with cycles, composite keys and broken keys, every key of the copy holds and every row is the source's."""

from collections import Counter
from typing import NamedTuple

import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

import coreset
from coreset.database import plan


class Key(NamedTuple):
    child: int
    parent: int
    columns: tuple[str, ...]  # These are the parent's. Each is a way to number its rows.
    is_required: bool
    broken_share: float


@st.composite
def schemas(draw):
    count = draw(st.integers(2, 5))
    tables = st.integers(0, count - 1)
    columns = st.sampled_from([("id",), ("code",), ("high", "low")])
    keys = st.builds(Key, tables, tables, columns, st.booleans(), st.sampled_from([0, 0, 0, 0.05]))
    return draw(st.lists(st.integers(8, 40), min_size=count, max_size=count)), draw(
        st.lists(keys, min_size=2, max_size=7)
    )


def identify(row):
    return {"id": row, "code": f"'c{row}'", "high": row // 4, "low": row % 4}


def build(engine, sizes, keys):
    """Return a database, and for each key the parent of each row: a number, None, or one beyond the parent's rows."""
    random = np.random.default_rng(len(keys))
    parents = []
    for key in keys:
        targets = random.integers(sizes[key.parent], size=sizes[key.child]).astype(object)
        targets[random.random(len(targets)) < key.broken_share] = 999
        targets[random.random(len(targets)) < (0 if key.is_required else 0.4)] = None
        parents.append(targets)
    statements, constraints = [], []
    for table, size in enumerate(sizes):
        columns = ["id INT", "code TEXT UNIQUE", "high INT", "low INT"]
        rules = ["PRIMARY KEY (id)" if table % 2 else "UNIQUE (id)", "UNIQUE (high, low)"]
        rows = [list(identify(row).values()) for row in range(size)]
        for number, key in enumerate(keys):
            if key.child == table:
                names = [f"k{number}{name}" for name in key.columns]
                kind = ("TEXT" if key.columns == ("code",) else "INT") + " NOT NULL" * key.is_required
                columns += [f"{name} {kind}" for name in names]
                rule = f"FOREIGN KEY ({', '.join(names)}) REFERENCES t{key.parent} ({', '.join(key.columns)})"
                if engine.server:
                    constraints.append(f"ALTER TABLE t{table} ADD {rule} {'NOT VALID' if key.broken_share else ''}")
                else:
                    rules.append(rule)
                for row, parent in zip(rows, parents[number], strict=True):
                    row += ["NULL" if parent is None else identify(parent)[name] for name in key.columns]
        values = ", ".join(f"({', '.join(map(str, row))})" for row in rows)
        statements += [f"CREATE TABLE t{table} ({', '.join(columns + rules)})", f"INSERT INTO t{table} VALUES {values}"]
    return engine.create(";".join(["BEGIN", *statements, *constraints, "COMMIT"])), parents


def find_intact(sizes, keys, parents):
    intact = [set(range(size)) for size in sizes]
    for _ in range(sum(sizes)):
        for key, targets in zip(keys, parents, strict=True):
            intact[key.child] &= {row for row, to in enumerate(targets) if to is None or to in intact[key.parent]}
    return intact


@pytest.mark.parametrize(("engine", "examples"), [("sqlite", 30), ("postgres", 4)], indirect=["engine"])
def test_every_key_holds_and_every_row_is_the_sources(engine, examples, monkeypatch):
    monkeypatch.setattr(plan, "_MAX_LOOKUP_ROWS", 10)

    @settings(max_examples=examples, suppress_health_check=[HealthCheck.too_slow])
    @given(schemas())
    def check(schema):
        sizes, keys = schema
        source, parents = build(engine, sizes, keys)
        intact_roots = sorted(find_intact(sizes, keys, parents)[0])
        if len(intact_roots) < 2:
            with pytest.raises(coreset.CoresetError, match="keep_broken=True"):
                coreset.subset_database(source, "t0", 2)
            return
        copy = engine.unused()
        coreset.subset_database(source, "t0", 2, keep_rows=intact_roots[:1]).write(copy)
        queries = [f"SELECT * FROM t{table}" for table in range(len(sizes))]
        copied = engine.query(copy, *queries)
        for rows, source_rows in zip(copied, engine.query(source, *queries), strict=True):
            assert Counter(rows) <= Counter(source_rows)
        ids = [{row[0] for row in rows} for rows in copied]
        assert len(ids[0]) >= 2
        assert intact_roots[0] in ids[0]
        intact = find_intact(sizes, keys, parents)
        for key, targets in zip(keys, parents, strict=True):
            assert {targets[row] for row in ids[key.child]} - {None} <= ids[key.parent]
            if key.parent == 0 != key.child and key.is_required:
                assert {row for row in intact[key.child] if targets[row] == intact_roots[0]} <= ids[key.child]

    check()


@pytest.mark.parametrize("engine", ["sqlite", "duckdb", "postgres"], indirect=True)
def test_a_long_chain_is_followed_to_its_end_and_no_further(engine):
    inserts = "".join(f"INSERT INTO versions VALUES ({row}, {row - 1 if row else 'NULL'});" for row in range(30))
    source = engine.create(
        f"CREATE TABLE versions (id INT PRIMARY KEY, previous INT REFERENCES versions (id)); {inserts}"
    )
    subset, copy = coreset.subset_database(source, "versions", 1, keep_rows=[20]), engine.unused()
    subset.write(copy)
    assert engine.query(copy, "SELECT id FROM versions ORDER BY id") == [(row,) for row in range(21)]
    assert "20 more rows" in " ".join(subset.notes)
