"""Postgres as a source. Queries go through the ADBC driver, and pg_dump and psql do the copying, in the same snapshot.

Nothing is created in the source, not even a temporary table, so a read-only role or a replica will do. A row's id is
its physical address (ctid), which cannot change while the snapshot lasts, together with the number of its partition.
"""

import os
import re
import shutil
import subprocess
import tempfile
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from decimal import Decimal
from pathlib import Path
from typing import Any
from urllib.parse import parse_qs, unquote

import pyarrow as pa
import pyarrow.compute as pc

from coreset.arrays import IntArray
from coreset.connectors.postgres import connect_to_postgres
from coreset.database.engine import Database, RowsByTable
from coreset.database.postgres_catalog import Partition, oid_array, read_catalog, sequence_statements
from coreset.database.schema import DatabaseSchema, SqlTable, quote_literal, quote_name
from coreset.errors import CoresetError
from coreset.io.files import BLOCK_BYTES
from coreset.io.paths import POSTGRES_SCHEMES, as_url, display_name, scheme_of, split_login, summarize_error

_ADDRESS_BITS = 48  # An address is a block of 32 bits and an offset of 16.
# With row security off, a policy that would hide rows gives an error instead of a copy with holes.
_SESSION = """SET TRANSACTION ISOLATION LEVEL REPEATABLE READ, READ ONLY;
    SET row_security = off; SET standard_conforming_strings = on; SET idle_in_transaction_session_timeout = 0;
    SET DateStyle = ISO; SET IntervalStyle = postgres; SET extra_float_digits = 3; SET client_encoding = UTF8;
    SET work_mem = '128MB'; SET random_page_cost = 1.1"""
# The equality of a type such as citext must be found, in whichever schema its extension is.
_SET_SEARCH_PATH = """SELECT set_config('search_path', string_agg(DISTINCT extnamespace::regnamespace::text, ','), true)
    FROM pg_extension"""
_FIND_A_RELATION = """SELECT min(oid::regclass::text) FROM pg_class WHERE relkind IN ('r', 'p', 'v', 'm', 'f', 'S')
    AND relnamespace::regnamespace::text !~ '^(pg_|information_schema$)'
    AND oid NOT IN (SELECT objid FROM pg_depend WHERE classid = 'pg_class'::regclass AND deptype = 'e')"""
# These belong to the source's server, and a subscription would make the copy receive its changes.
_LEFT_OUT = ("owner", "privileges", "tablespaces", "publications", "subscriptions", "security-labels")
_PSQL = ("psql", "--no-psqlrc", "--quiet", "--set=ON_ERROR_STOP=1", "--file=-")
# pg_dump has no switch to leave these out. It heads each statement with a comment that gives its type.
_STATEMENT = r"""; Type: {};.*\n--\n\n((?:[^;'"]|'[^']*'|"[^"]*")*;)"""
_ARROW_TYPES = {"N": (pa.int64(), pa.float64()), "D": (pa.date32(), pa.timestamp("us"), pa.timestamp("us", "UTC"))}
_ESCAPES = {"b": "\b", "f": "\f", "n": "\n", "r": "\r", "t": "\t", "v": "\v"}


class PostgresDatabase(Database):
    def __init__(self, url: str, memory: str | int | None = None) -> None:
        _check_no_key_password(url)
        super().__init__(url, memory)

    @contextmanager
    def snapshot(self) -> Iterator[DatabaseSchema]:
        with connect_to_postgres(str(self.location)) as self._cursor:
            for statement in [*_SESSION.split(";"), _SET_SEARCH_PATH]:
                self._cursor.execute(statement)
            schema, self._partitions = read_catalog(self.name, self._query)
            yield schema

    def _query(self, sql: str) -> list[tuple]:
        return self._cursor.execute(sql).fetchall()

    def fetch(self, sql: str) -> Iterator[pa.Table]:
        with self._cursor.execute(sql).fetch_record_batch() as reader:
            for batch in reader:
                yield pa.Table.from_batches([batch])

    def row_identity(self, table: SqlTable, alias: str) -> str:
        return f"{alias}.ctid" if len(self._partitions[table]) == 1 else f"{alias}.tableoid, {alias}.ctid"

    def row_id(self, table: SqlTable, alias: str) -> str:
        address = f"('x' || encode(tidsend({alias}.ctid), 'hex'))::bit({_ADDRESS_BITS})::int8"
        if len(self._partitions[table]) == 1:
            return address
        number = f"array_position({oid_array(self._partitions[table])}, {alias}.tableoid) - 1::int8"
        return f"((({number}) << {_ADDRESS_BITS}) | {address})"

    def is_among(self, table: SqlTable, alias: str, rows: IntArray) -> str:
        if len(self._partitions[table]) == 1:
            return f"{alias}.ctid = ANY({_address_array(rows)})"
        numbers = f"'{{{','.join(map(str, ((rows >> _ADDRESS_BITS) + 1).tolist()))}}}'::int[]"
        pairs = f"unnest({numbers}, {_address_array(rows)}) AS wanted (number, address)"
        selected = f"SELECT ({oid_array(self._partitions[table])})[number], address FROM {pairs}"
        return f"({self.row_identity(table, alias)}) IN ({selected})"

    def sample(self, table: SqlTable, share: float) -> str:
        """Only the sampled blocks are read."""
        sampled = f"{quote_name(table.qualified_name)} AS c TABLESAMPLE SYSTEM ({100 * share}) REPEATABLE (0)"
        return f"{sampled} WHERE c.tableoid = ANY({oid_array(self._partitions[table])})"

    # Copying

    def _rows_file(self, partition: Partition) -> Path:
        return self.staging.path / f"{partition.oid}.rows"

    def stage(self, rows: RowsByTable) -> None:
        [[snapshot]] = self._query("SELECT pg_export_snapshot()")
        dump = ["pg_dump", f"--snapshot={snapshot}", "--encoding=UTF8", *(f"--no-{part}" for part in _LEFT_OUT)]
        failure, url, folder = f"Cannot read {self.name}", str(self.location), self.staging.path
        for section in ("pre-data", "post-data"):
            _run_client([*dump, f"--section={section}", f"--file={folder / section}.sql"], url, failure)
        _remove_user_mappings(folder / "pre-data.sql", folder / "post-data.sql")
        (folder / "sequences.sql").write_text("".join(sequence_statements(self._query)), "utf-8")
        _run_client(_PSQL, url, failure, map(str.encode, self._export_script(rows, snapshot)))

    def _export_script(self, rows: RowsByTable, snapshot: str) -> Iterator[str]:
        yield f"BEGIN; {_SESSION}; SET TRANSACTION SNAPSHOT '{snapshot}'; SET search_path = '';\n"
        for table, ids in rows.items():
            for number, partition in enumerate(self._partitions[table]):
                # As a subquery, the addresses are not weighed one by one by the planner, and are read in their order.
                addresses = f"(SELECT {_address_array(ids[ids >> _ADDRESS_BITS == number])})::tid[]"
                selected = f"SELECT {table.stored_columns} FROM ONLY {partition.sql_name} WHERE ctid = ANY({addresses})"
                yield f"\\o {quote_literal(self._rows_file(partition).as_posix())}\nCOPY ({selected}) TO STDOUT;\n"

    def _import_script(self) -> Iterator[bytes]:
        """Constraints, indexes and triggers come after the rows. If the script breaks off, nothing is committed."""
        yield b"BEGIN; SET work_mem = '64MB'; SET jit = off;\n" + (self.staging.path / "pre-data.sql").read_bytes()
        for table, partitions in self._partitions.items():
            columns = f"({table.stored_columns})" if table.stored_columns else ""
            for partition in partitions:
                yield f"COPY {partition.sql_name} {columns} FROM STDIN;\n".encode()
                with self._rows_file(partition).open("rb") as file:
                    while block := file.read(BLOCK_BYTES):
                        yield block
                yield b"\\.\n"
        yield (self.staging.path / "sequences.sql").read_bytes()
        yield (self.staging.path / "post-data.sql").read_bytes()
        yield b"COMMIT;\n"

    def check_output(self, output: Path | str, force: bool) -> None:
        url, name = as_url(output), display_name(output)
        if not url or scheme_of(url) not in POSTGRES_SCHEMES:
            raise CoresetError(f"Cannot write to {name}. Name an empty Postgres database by its postgresql:// URL.")
        _check_no_key_password(url)
        _find_client("pg_dump")
        with connect_to_postgres(url, action="write to") as cursor:
            [[relation]] = cursor.execute(_FIND_A_RELATION).fetchall()
        if relation:
            raise CoresetError(f"{name} already holds {relation}, and is never replaced. Name an empty database.")

    def publish(self, output: Path | str) -> None:
        _run_client(_PSQL, as_url(output) or "", f"Cannot write to {display_name(output)}", self._import_script())

    def read_staged(self, table: SqlTable) -> pa.Table:
        """Parse COPY's text format. A column stays text unless it holds plain numbers, booleans or dates."""
        columns = [column for column in table.columns if not column.is_generated]
        content = b"".join(self._rows_file(partition).read_bytes() for partition in self._partitions[table])
        rows = [line.split("\t") for line in content.decode().split("\n")[:-1]]
        arrays = {}
        for position, column in enumerate(columns):
            arrays[column.name] = _parse_cells([_unescape(row[position]) for row in rows], column.family)
        return pa.table(arrays)


def _parse_cells(cells: Sequence[str | None], family: str) -> pa.Array:
    """Give a column the first type of its family that keeps every value, or else leave it as text."""
    texts = pa.array(cells, pa.string())
    if family == "B":
        return pc.equal(texts, "t")
    for arrow_type in _ARROW_TYPES.get(family, ()):
        with suppress(pa.ArrowInvalid):
            values = texts.cast(arrow_type)
            pairs = zip(cells, values.to_pylist(), strict=True) if arrow_type == pa.float64() else ()
            if all(cell in (None, "NaN") or Decimal(str(cell)) == Decimal(repr(value)) for cell, value in pairs):
                return values
    return texts


def _remove_user_mappings(before_rows: Path, after_rows: Path) -> None:
    """They hold the passwords of foreign servers. A materialized view that would need one stays unpopulated."""

    def refresh_if_possible(match: re.Match[str]) -> str:
        handler = "EXCEPTION WHEN undefined_object OR object_not_in_prerequisite_state THEN NULL;"
        return f"\nDO {quote_literal(f'BEGIN {match[1]} {handler} END')};"

    script, count = re.subn(_STATEMENT.format("USER MAPPING"), "", before_rows.read_bytes().decode())
    if count:
        before_rows.write_bytes(script.encode())
        script = after_rows.read_bytes().decode()
        after_rows.write_bytes(
            re.sub(_STATEMENT.format("MATERIALIZED VIEW DATA"), refresh_if_possible, script).encode()
        )


def _unescape(cell: str) -> str | None:
    return None if cell == "\\N" else re.sub(r"\\(.)", lambda match: _ESCAPES.get(match[1], match[1]), cell)


def _address_array(rows: IntArray) -> str:
    blocks, offsets = (rows >> 16 & 0xFFFF_FFFF).tolist(), (rows & 0xFFFF).tolist()
    addresses = ",".join(map('"({},{})"'.format, blocks, offsets))
    return f"'{{{addresses}}}'::tid[]"


def _find_client(program: str) -> str:
    if path := shutil.which(program):
        return path
    raise CoresetError(f"Copying from Postgres needs {program} on the path. Install Postgres's client programs.")


def _run_client(command: Sequence[str], url: str, failure: str, script: Iterable[bytes] = ()) -> None:
    """Run pg_dump or psql. The password goes in the environment, since any user can list a program's arguments."""
    public_url, password = _split_password(url)
    environment = {**os.environ, "PGCLIENTENCODING": "UTF8", **({"PGPASSWORD": password} if password else {})}
    arguments = [_find_client(command[0]), *command[1:], "--no-password", f"--dbname={public_url}"]
    with tempfile.TemporaryFile() as log:
        streams: dict[str, Any] = {"stdin": subprocess.PIPE, "stdout": subprocess.DEVNULL, "stderr": log}
        with suppress(BrokenPipeError), subprocess.Popen(arguments, env=environment, **streams) as process:
            assert process.stdin is not None
            process.stdin.writelines(script)
        if process.wait():
            log.seek(0)
            message = log.read().decode(errors="replace")
            cause = re.search(r"(?:ERROR|FATAL|error): +(?!.*(?:ERROR|FATAL):)(.*)", message)
            raise CoresetError(f"{failure}: {summarize_error(Exception(cause[1] if cause else message), url)}.")


def _check_no_key_password(url: str) -> None:
    """No environment variable can carry the password of an SSL key, so it would show among psql's arguments."""
    if "sslpassword" in parse_qs(url.rpartition("?")[2]):
        raise CoresetError(
            "Other users of this machine could read the URL's sslpassword. "
            "Move it to ~/.pg_service.conf, and add service=NAME to the URL."
        )


def _split_password(url: str) -> tuple[str, str]:
    """Return a URL without its password, which may be in its login or its query, and the password."""
    login, bare_url = split_login(url)
    user, _, password = login.partition(":")
    address, _, query = bare_url.replace("://", f"://{user}@" if user else "://", 1).partition("?")
    parameters = []
    for parameter in filter(None, query.split("&")):
        if parameter.startswith("password="):
            password = parameter.removeprefix("password=")
        else:
            parameters.append(parameter)
    return f"{address}?{'&'.join(parameters)}".removesuffix("?"), unquote(password)
