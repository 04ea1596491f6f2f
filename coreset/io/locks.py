"""Recognising and copying database files without releasing the locks that this process holds on them.

On POSIX systems, closing any descriptor of a file releases all the process's locks on that file. If the caller is
connected to a database, another process would then take it to be unused, and committed rows could be lost.
"""

import os
import re
import sqlite3
import subprocess
import sys
from collections.abc import Sequence
from contextlib import closing, suppress
from pathlib import Path

# Beside a database, SQLite also locks its shared memory file, and DuckDB its write-ahead logs.
_WORKING_FILE_ENDING = re.compile(r"(-shm|\.wal(\.\w+)?)$")
_SQLITE_HEADER = b"SQLite format 3\0"
_DUCKDB_HEADER_BYTES = 20
_DESCRIPTOR_FOLDER = "/dev/fd"
_COPY_PROGRAM = "import shutil, sys\nfor file in sys.argv[1:-1]: shutil.copy(file, sys.argv[-1])"


def protected_header(path: Path) -> bytes | None:
    """Return the first bytes of a database file that we must not open, or None if the file is safe to open.

    A database's working file gives the header of that database.
    """
    if header := _header_of_database_beside(path):
        return header
    descriptor = _find_descriptor(path) if "duckdb" in sys.modules else None
    if descriptor is not None:
        with suppress(OSError):  # The descriptor may be open only for writing.
            header = os.pread(descriptor, _DUCKDB_HEADER_BYTES, 0)
            if header[8:12] == b"DUCK" and b"\0" in header[12:]:
                return header
    return _SQLITE_HEADER if _is_sqlite_database(path.resolve()) else None


def is_working_file(path: Path) -> bool:
    """Return whether the file belongs to a database beside it, and may be locked with it."""
    return _header_of_database_beside(path) is not None


def _header_of_database_beside(path: Path) -> bytes | None:
    database, count = _WORKING_FILE_ENDING.subn("", str(path.resolve()))
    return protected_header(Path(database)) if count and Path(database).is_file() else None


def _is_sqlite_database(path: Path) -> bool:
    """Ask SQLite, which puts off closing a file for as long as another of its connections has a lock on it."""
    if not path.stat().st_size:  # A new database stays empty until its first transaction ends.
        return Path(f"{path}-journal").exists()
    try:
        # An immutable connection neither waits for a lock nor creates any file.
        with closing(sqlite3.connect(f"{path.as_uri()}?mode=ro&immutable=1", uri=True)) as connection:
            connection.execute("PRAGMA schema_version")
    except sqlite3.Error as error:
        return error.sqlite_errorcode == sqlite3.SQLITE_CORRUPT  # It may only be in the middle of a transaction.
    return True


def _find_descriptor(path: Path) -> int | None:
    """Return a descriptor that this process already has for the file, if there is one. It must not be closed."""
    if not Path(_DESCRIPTOR_FOLDER).is_dir():
        return None
    status = path.stat()
    for descriptor in map(int, os.listdir(_DESCRIPTOR_FOLDER)):
        with suppress(OSError):  # It has been closed since it was listed.
            if os.path.samestat(os.fstat(descriptor), status):
                return descriptor
    return None


def copy_keeping_locks(files: Sequence[Path], folder: Path) -> None:
    """Copy files to a folder. Another process does it, since its closing them releases none of our locks."""
    command = [sys.executable, "-I", "-S", "-c", _COPY_PROGRAM, *map(str, files), str(folder)]
    result = subprocess.run(command, capture_output=True, text=True, check=False)
    if result.returncode:
        raise OSError(result.stderr.strip().rpartition("\n")[2] or "the file could not be copied")
