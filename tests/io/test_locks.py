"""A database that the calling process is connected to keeps its locks, however it is read."""

import sqlite3
import subprocess
import sys
from contextlib import closing, suppress

import pytest

import coreset
from coreset.errors import CoresetError
from coreset.io.files import read_start
from coreset.model.fitted import FittedModel

ROWS = (
    "WITH RECURSIVE r(n) AS (SELECT 0 UNION ALL SELECT n + 1 FROM r WHERE n < 59) SELECT n % 7 AS a, n % 3 AS b FROM r"
)
QUICK = {"encoder": "pca", "trials": 2}
LOCK_PROBE = """
import fcntl, sys
for name in sys.argv[1:]:
    try:
        fcntl.lockf(open(name, "r+b"), fcntl.LOCK_EX | fcntl.LOCK_NB)
    except OSError:
        print(name)
"""

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="only POSIX releases locks when a file is closed")


def locked(folder):
    """The files that another process finds locked."""
    command = [sys.executable, "-I", "-S", "-c", LOCK_PROBE, *sorted(filter(lambda f: f.is_file(), folder.iterdir()))]
    return subprocess.run(command, capture_output=True, text=True, check=True).stdout.split()


def check_every_use_keeps_the_locks(path):
    before = locked(path.parent)
    assert str(path) in before
    rows = coreset.select(path, 60, **QUICK).rows
    uses = {
        "select": lambda: None,
        "compare": lambda: coreset.compare(path, path, table="t", encoder="pca"),
        "keep_rows": lambda: coreset.select(rows, 60, keep_rows=path, **QUICK),
    }
    misuses = {
        "model": lambda: FittedModel.load(path),
        "features": lambda: coreset.select(rows, 5, features=path, **QUICK),
        "glob": lambda: coreset.inspect(f"{path}*"),
        "folder": lambda: coreset.inspect(path.parent),
        "sniffing": lambda: [read_start(file, 4) for file in path.parent.iterdir()],
    }
    for name, use in (uses | misuses).items():
        with suppress(*[CoresetError] * (name in misuses)):
            use()
        assert locked(path.parent) == before, name


@pytest.mark.parametrize(("journal", "name"), [("WAL", "shop"), ("DELETE", "shop.json")])
def test_sqlite_keeps_its_locks(tmp_path, journal, name):
    with closing(sqlite3.connect(tmp_path / name, isolation_level=None)) as connection:
        connection.executescript(f"PRAGMA journal_mode = {journal}; CREATE TABLE t AS {ROWS}")
        connection.execute("BEGIN IMMEDIATE")
        check_every_use_keeps_the_locks(tmp_path / name)


def test_a_new_sqlite_database_keeps_its_locks_while_it_is_still_empty(tmp_path):
    with closing(sqlite3.connect(tmp_path / "shop.db", isolation_level=None)) as connection:
        connection.executescript("BEGIN; CREATE TABLE t (n)")
        with pytest.raises(CoresetError, match="has no tables"):
            coreset.inspect(tmp_path / "shop.db")
        assert locked(tmp_path) == [str(tmp_path / "shop.db")]


@pytest.mark.parametrize("way", ["connected", "attached"])
def test_duckdb_keeps_its_lock(tmp_path, way):
    duckdb = pytest.importorskip("duckdb")
    path = tmp_path / "shop.duckdb"
    with duckdb.connect(path if way == "connected" else ":memory:") as connection:
        if way == "attached":
            connection.execute(f"ATTACH '{path}'; USE shop")
        connection.execute(f"CREATE TABLE t AS {ROWS}")
        check_every_use_keeps_the_locks(path)


def test_a_file_of_a_database_s_size_is_read_as_what_it_is(write, read):
    content = "n\n" + "7\n" * 255
    assert len(content) == 512
    assert read(write(content)) == {"n": ["7"] * 255}
