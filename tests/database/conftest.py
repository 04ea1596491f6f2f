import sqlite3
import subprocess
from contextlib import closing
from itertools import count

import pytest

_numbers = count()


class Engine:
    """Makes databases of one kind, and queries them without the product's code."""

    def __init__(self, name, folder, server=None):
        self.name, self.folder, self.server = name, folder, server
        self.databases = []

    def close(self):
        """Files are deleted far more quickly before the system has written them to disk."""
        if self.databases:
            self.run(self.server, "".join(f"DROP DATABASE {name};" for name in self.databases))

    def unused(self):
        """The place for a new database."""
        name = f"database_{next(_numbers)}"
        if not self.server:
            return self.folder / f"{name}.db"
        self.run(self.server, f"CREATE DATABASE {name}")
        self.databases.append(name)
        return f"{self.server.rpartition('/')[0]}/{name}"

    def create(self, script):
        location = self.unused()
        self.run(location, script)
        return location

    def run(self, location, script):
        if self.server:
            command = ["psql", "-Xq", "-v", "ON_ERROR_STOP=1", location]
            finished = subprocess.run(command, input=script, text=True, capture_output=True)
            if finished.returncode:
                raise RuntimeError(finished.stderr)
            return
        with self.connect(location) as connection:
            (connection.executescript if self.name == "sqlite" else connection.execute)(script)

    def connect(self, location):
        if self.server:
            return pytest.importorskip("adbc_driver_postgresql.dbapi").connect(location)
        if self.name == "duckdb":
            return pytest.importorskip("duckdb").connect(location)
        return closing(sqlite3.connect(location))

    def query(self, location, *statements):
        """The rows of one statement, or a list of those of several."""
        with self.connect(location) as connection, closing(connection.cursor()) as cursor:
            results = [cursor.execute(statement).fetchall() for statement in statements]
        return results if len(statements) > 1 else results[0]


@pytest.fixture
def engine(request, tmp_path):
    server = request.getfixturevalue("postgres_url") if request.param == "postgres" else None
    with closing(Engine(request.param, tmp_path, server)) as engine:
        yield engine


@pytest.fixture
def sqlite(tmp_path):
    return Engine("sqlite", tmp_path)


@pytest.fixture
def duckdb(tmp_path):
    return Engine("duckdb", tmp_path)


@pytest.fixture
def postgres(tmp_path, postgres_url):
    with closing(Engine("postgres", tmp_path, postgres_url)) as engine:
        yield engine
