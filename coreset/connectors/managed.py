"""Data that only its own engine can read: databases and Delta tables."""

import os
from collections.abc import Callable
from pathlib import Path
from typing import Any

from coreset.connectors.delta import open_delta
from coreset.connectors.duckdb import open_duckdb
from coreset.connectors.postgres import open_postgres
from coreset.io.files import InputFile
from coreset.io.listing import extension
from coreset.io.paths import BUCKETS, POSTGRES, as_local, as_url, display_name, scheme_of
from coreset.io.stores import DELTA_LOG
from coreset.io.table import Table
from coreset.options import ReadOptions

_DATABASE_SUFFIXES = (".db", ".sqlite", ".sqlite3", ".duckdb", ".ddb")


def open_managed(name: Path | str, reading: ReadOptions) -> Table | None:
    """A Postgres database or a Delta table, if the path or the URL is that of one."""
    if isinstance(name, Path):
        return open_delta(name) if os.path.isdir(name / DELTA_LOG) else None  # noqa: PTH112
    if scheme_of(name) in POSTGRES:
        return open_postgres(name, reading)
    if scheme_of(name) in BUCKETS:
        from coreset.connectors.mirror import is_delta

        return open_delta(name) if is_delta(name) else None
    return None


def database_opener(start: bytes) -> Callable[[InputFile, ReadOptions], Table] | None:
    """For a file that starts with these bytes."""
    if start.startswith(b"SQLite format 3\0"):
        from coreset.connectors.sqlite import open_sqlite

        return open_sqlite
    return open_duckdb if start[8:12] == b"DUCK" and b"\0" in start[12:20] else None


def _is_database(data: Any) -> bool:
    """By a local file's first bytes, or by the name of one that has not been fetched or unpacked."""
    if not isinstance(data, str | Path):
        return False
    if scheme_of(as_url(data) or "") in POSTGRES or extension(display_name(data)) in _DATABASE_SUFFIXES:
        return True
    path = Path(as_local(data))
    return os.path.isfile(path) and bool(database_opener(next(InputFile(path).blocks(), b"")))  # noqa: PTH113
