"""SQLite, DuckDB and Postgres. Most tests run on all three."""

import gc
import gzip
import os
import shutil
import sqlite3
import sys
import tempfile
import traceback
from contextlib import closing, contextmanager
from datetime import UTC, date, datetime
from decimal import Decimal
from pathlib import Path

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pyarrow import parquet

import coreset
from coreset.connectors.sql import choose_statement
from coreset.errors import CoresetError
from coreset.options import ReadOptions
from coreset.sources import open_table, read_options_for_each
from tests.refusals import refused


def run_sqlite(path, script):
    with closing(sqlite3.connect(path)) as connection:
        connection.executescript(script)


def run_duckdb(path, script):
    with pytest.importorskip("duckdb").connect(path) as connection:
        connection.execute(script)


def run_postgres(url, script):
    driver = pytest.importorskip("adbc_driver_postgresql.dbapi")
    with driver.connect(url, autocommit=True) as connection, connection.cursor() as cursor:
        cursor.executescript(script)


class Database:
    """An empty database of one engine, which `run` fills."""

    def __init__(self, engine, request):
        self.runner = {"sqlite": run_sqlite, "duckdb": run_duckdb, "postgres": run_postgres}[engine]
        if engine == "postgres":
            self.location = request.getfixturevalue("postgres_url")
            self.run("DROP SCHEMA IF EXISTS public, other CASCADE; CREATE SCHEMA public")
        else:
            self.location = str(request.getfixturevalue("tmp_path") / "shop #1.db")
            self.run("CREATE TABLE gone (n INT); DROP TABLE gone")

    def run(self, script):
        self.runner(self.location, script)

    def read(self, **reading):
        table = open_table(self.location, ReadOptions(**reading))
        return table.subset(np.arange(table.row_count))


@pytest.fixture(params=["sqlite", "duckdb", "postgres"])
def database(request):
    return Database(request.param, request)


typed = pytest.mark.parametrize("database", ["duckdb", "postgres"], indirect=True)


def only(engine):
    return pytest.mark.parametrize("database", [engine], indirect=True)


def store(database, parcels):
    cells = (["NULL" if cell is None else f"'{cell}'" for cell in row.values()] for row in parcels.to_pylist())
    values = ", ".join(f"({', '.join(row)})" for row in cells)
    columns = "depot TEXT, weight FLOAT8, items BIGINT, price DECIMAL(8, 2), sent TIMESTAMPTZ"
    database.run(f"CREATE TABLE parcels ({columns}); INSERT INTO parcels VALUES {values}")


def test_a_table_and_a_query_give_the_rows_that_parquet_does(database, parcels, choose, expected):
    store(database, parcels)
    assert choose(database.location).indices.tolist() == expected
    assert choose(database.location, query="SELECT * FROM parcels; ").indices.tolist() == expected


def test_every_command_reads_a_database_and_none_shows_its_password(database, parcels, cli, tmp_path, monkeypatch):
    store(database, parcels)
    monkeypatch.setenv("CORESET_CACHE_DIR", "cache")
    quick = ["--encoder", "pca"]
    page = ["--report", "page.html"] if "s3cret" in str(database.location) else []  # Drawing it takes a second.
    commands = [
        ["select", "--size", 20, "--trials", 2, *page, *quick],
        ["fit", *quick],
        ["split", "--test", 100],
        ["inspect"],
        ["compare", database.location, *quick],
    ]
    for command, *options in commands:
        status, printed, error = cli(command, database.location, *options, "--table", "parcels", "--json")
        assert status == 0, error
        assert "s3cret" not in printed + error
    assert parquet.read_metadata("parcels.coreset.parquet").num_rows == 20
    assert parquet.read_metadata("parcels.test.parquet").num_rows == 100
    assert not [file for file in tmp_path.rglob("*.*") if b"s3cret" in file.read_bytes()]


def test_tables_are_listed_and_found_by_names_that_need_quoting(database, select_error):
    assert "has no tables" in select_error(database.location)
    database.run("""CREATE TABLE "a ""b""; --" AS SELECT 1 AS n; CREATE VIEW "Order" AS SELECT 2 AS n""")
    assert """2 tables: "Order", "a "b"; --". Choose one with --table""" in select_error(database.location)
    assert 'no table "Ordr". Did you mean "Order"?' in select_error(database.location, "--table", "Ordr")
    assert database.read(table='a "b"; --').to_pydict() == {"n": [1]}
    assert database.read(table="order").to_pydict() == {"n": [2]}


@typed
def test_a_name_in_two_schemas_needs_its_schema(database, select_error):
    database.run("CREATE SCHEMA other; CREATE TABLE t AS SELECT 1 AS n; CREATE TABLE other.t AS SELECT 2 AS n")
    assert '"other.t"' in select_error(database.location, "--table", "t")
    assert database.read(table="other.t").to_pydict() == {"n": [2]}


def test_bad_queries_get_one_line_and_change_nothing(database, select_error, tmp_path):
    database.run("CREATE TABLE t AS SELECT 1 AS n")
    assert "has no rows" in select_error(database.location, "--query", "SELECT * FROM t WHERE n > 1 -- none")
    assert "missing" in select_error(database.location, "--query", "SELECT * FROM missing")
    writes = ["DELETE FROM t RETURNING n", "SELECT * FROM t; DROP TABLE t", "VACUUM INTO 'new.db'", "COPY t TO 'a.csv'"]
    for query in writes:
        select_error(database.location, "--query", query)
    assert database.read().to_pydict() == {"n": [1]}


def test_rows_are_read_once_whatever_happens_to_the_table(database, read):
    database.run("CREATE TABLE t (n INT); INSERT INTO t VALUES (1), (2), (3)")
    table = open_table(database.location, ReadOptions(query="SELECT n, n, random() AS luck FROM t ORDER BY 1 DESC"))
    first = read(table)
    database.run("DELETE FROM t")
    assert read(table) == first
    assert list(first.values())[:2] == [[3, 2, 1]] * 2
    assert not table.is_shared
    copy = table.source.path
    del table
    gc.collect()
    assert not copy.parent.exists()


@typed
def test_values_come_out_as_they_went_in(database, tmp_path, cli):
    database.run(
        """CREATE TABLE t (price DECIMAL(30, 4), big BIGINT, sent TIMESTAMPTZ, key UUID, clock TIMETZ, wait INTERVAL);
        INSERT INTO t VALUES (12345678901234567890.1230, 9223372036854775807, '9999-06-01 10:00:00.000001+05:30',
            '00000000-0000-0000-0000-00000000002a', '10:00:00+02', '2 days'),
            (-0.0001, -9223372036854775808, NULL, NULL, NULL, NULL), (NULL, NULL, NULL, NULL, NULL, NULL)"""
    )
    assert cli("select", database.location, "--size", 3, "--encoder", "pca")[0] == 0
    written = parquet.read_table("t.coreset.parquet")
    assert written.schema.field("price").type == pa.decimal128(30, 4)
    assert written.to_pydict() == {
        "price": [Decimal("12345678901234567890.1230"), Decimal("-0.0001"), None],
        "big": [2**63 - 1, -(2**63), None],
        "sent": [datetime(9999, 6, 1, 4, 30, 0, 1, UTC), None, None],
        "key": ["00000000-0000-0000-0000-00000000002a", None, None],
        "clock": ["10:00:00+02", None, None],
        "wait": ["2 days", None, None],
    }


@only("postgres")
def test_what_arrow_cannot_hold_comes_as_postgres_prints_it(database):
    cells = {
        "'infinity'::date": "infinity",
        "'NaN'::numeric(4, 1)": "NaN",
        "1.50::numeric": "1.50",
        "3.5::money": "3.50",
        "ARRAY[[1, 2], [3, 4]]": "{{1,2},{3,4}}",
        "ARRAY[0.5::float8]": [0.5],
        "'10.0.0.0/8'::cidr": "10.0.0.0/8",
        "ROW(1, 'a')": "(1,a)",
    }
    table = database.read(query=f"SELECT {', '.join(cells)} FROM generate_series(1, 3)")
    assert list(table.to_pylist()[0].values()) == list(cells.values())


@only("sqlite")
def test_a_mixed_column_keeps_every_value_however_late_the_odd_one_comes(database, monkeypatch):
    monkeypatch.setattr("coreset.connectors.sql._FETCH_ROWS", 1)
    database.run(
        """CREATE TABLE t (words, real, long, blob, late); CREATE INDEX covering ON t (late, words, real, long, blob);
        INSERT INTO t VALUES (7, 1, 9007199254740993, 'a', 9223372036854775807), (2.0, NULL, NULL, 5, NULL),
            ('n/a', 0.1, 0.5, x'ff', NULL)"""
    )
    assert database.read().to_pydict() == {
        "words": ["7", "2.0", "n/a"],
        "real": [1, None, 0.1],
        "long": ["9007199254740993", None, "0.5"],
        "blob": [b"a", b"5", b"\xff"],
        "late": [2**63 - 1, None, None],
    }


@pytest.mark.parametrize("database", ["sqlite", "duckdb"], indirect=True)
def test_a_database_file_may_be_compressed_is_never_written_to_and_is_refused_if_cut_off(
    database, parcels, select_error, write
):
    store(database, parcels)
    content = Path(database.location).read_bytes()
    assert open_table(write(gzip.compress(content, 1), "shop.db.gz")).row_count == len(parcels)
    assert "is the input" in select_error(database.location, "--indices", database.location, "--force")
    assert "Cannot read" in select_error(write(content[:10_000], "cut.db"))
    assert Path(database.location).read_bytes() == content


@only("postgres")
@pytest.mark.parametrize(
    ("login", "query", "cause"),
    [
        ("me:hunter2@", "", "password authentication failed"),
        ("me@", "?password=hunter2", "password authentication failed"),
        ("me:hunter2%zz@", "", "invalid percent-encoded"),
        ("me:a@hunter2@", "", "misplaced @"),
        ("me:hunter2/a@", "", "misplaced @"),
        ("", "?user=me&password=hunter2@hunter2", "misplaced @"),
    ],
)
def test_a_wrong_password_is_refused_and_not_repeated(database, select_error, login, query, cause):
    url = f"postgresql+psycopg://{login}{database.location.rpartition('@')[2]}{query}"
    assert cause in select_error(url)
    with pytest.raises(CoresetError) as caught:
        coreset.inspect(url)
    assert "hunter2" not in "".join(traceback.format_exception(caught.value))


@only("postgres")
def test_a_function_cannot_write_either(database, select_error):
    database.run("CREATE SEQUENCE tickets")
    assert "read-only" in select_error(database.location, "--query", "SELECT nextval('tickets')")


@only("postgres")
def test_a_connection_that_drops_midway_is_an_error(database, select_error):
    query = (
        "SELECT n, CASE WHEN n = 90000 THEN pg_terminate_backend(pg_backend_pid()) END FROM generate_series(1, 1e5) n"
    )
    assert "Cannot read" in select_error(database.location, "--query", query)


@pytest.mark.parametrize("name", ["mysql://me:hunter2@localhost/shop", "host=localhost password=hunter2"])
def test_an_address_that_is_not_read_is_refused_without_its_password(select_error, name):
    assert "hunter2" not in select_error(name)


def test_a_query_is_never_dropped_without_a_word(select_error, write):
    path = write("n\n1\n2\n")
    assert "--query is for a database" in select_error(path, "--query", "SELECT 1")
    assert "Give it once" in select_error(path, "--table", "a", "--table", "b")
    assert "only one of them" in select_error(path, "--table", "a", "--query", "SELECT 1")


@only("sqlite")
def test_each_database_among_several_datasets_gets_its_own_table(database, write):
    unnamed = Path(database.location).rename(Path(database.location).with_suffix(""))
    datasets = [unnamed, write("n\n1\n"), "postgresql://localhost/shop"]
    assert [reading.table for reading in read_options_for_each(datasets, ReadOptions(table="a"))] == [
        ("a",),
        (),
        ("a",),
    ]
    assert [reading.query for reading in read_options_for_each(datasets, ReadOptions(query=["a", "b"]))] == [
        ("a",),
        (),
        ("b",),
    ]
    with refused("given 3 times for 2 databases"):
        read_options_for_each(datasets, ReadOptions(table=["a", "b", "c"]))


@only("duckdb")
def test_a_missing_extra_names_its_install_command(database, select_error, monkeypatch):
    monkeypatch.setitem(sys.modules, "duckdb", None)
    assert 'pip install ".[sql]"' in select_error(database.location)


def test_compare_takes_a_table_for_each_database_and_none_for_a_file(cli, write):
    with closing(sqlite3.connect("shop.db")) as connection, connection:
        for name, start in (("january", 0), ("february", 50)):
            connection.execute(f"CREATE TABLE {name} (price)")
            connection.executemany(f"INSERT INTO {name} VALUES (?)", [(start + n % 9 / 2,) for n in range(300)])
    same = write("price\n" + "".join(f"{n % 9 / 2}\n" for n in range(300)))
    options = ["--table", "january", "--encoder", "pca", "--fail-on-drift"]
    assert cli("compare", "shop.db", same, *options)[0] == 0
    assert cli("compare", "shop.db", "shop.db", *options, "--table", "february")[0] == 1


def test_a_query_may_end_in_semicolons_and_comments(database, select_error):
    for ending in (";;", "; -- that's all", " /* a; */ ;\n/* b */ ; \n", " -- no semicolon"):
        assert database.read(query=f"SELECT '; -- it''s' AS \"a;\"{ending}").to_pydict() == {"a;": ["; -- it's"]}
    assert "holds no statement" in select_error(database.location, "--query", "; -- nothing")


SQL_TEXT = st.lists(st.sampled_from([";", "--", "/*", "*/", "'", '"', "\\", "$$", "\n", "e"])).map("".join)


@given(SQL_TEXT, st.lists(st.sampled_from([";", " ", "\n", "-- it's; \n", '/* "; */'])).map("".join))
def test_trimming_a_query_changes_none_of_its_text(text, ending):
    quoted = text.replace("'", "''")
    statement = choose_statement("db", ReadOptions(query=f"SELECT '{quoted}'{ending}"), list)
    with closing(sqlite3.connect(":memory:")) as connection:
        assert connection.execute(f"SELECT * FROM ({statement.sql})").fetchall() == [(text,)]


@only("postgres")
def test_an_array_keeps_the_type_of_its_elements_unless_that_would_alter_one(database):
    cells = {
        "ARRAY[1.5, NULL]::numeric(4, 2)[]": [1.5, None],
        "ARRAY[0.30000000000000004, 2]": [0.1 + 0.2, 2.0],
        "ARRAY['2024-02-29'::date]": [date(2024, 2, 29)],
        "ARRAY['2024-02-29 10:00+01'::timestamptz]": [datetime(2024, 2, 29, 9, tzinfo=UTC)],
        "ARRAY['10.0.0.0/8'::cidr]": ["10.0.0.0/8"],
        "ARRAY[3.5::money]": ["3.50"],
        "ARRAY['calm'::mood]": ["calm"],
        "ARRAY['infinity'::date]": "{infinity}",
        "ARRAY[0.12345678901234567890123]": "{0.12345678901234567890123}",
        "ARRAY[1e400]": f"{{{10**400}}}",
    }
    columns = ", ".join(f"{cell} AS c{position}" for position, cell in enumerate(cells))
    database.run(f"CREATE TYPE mood AS ENUM ('calm'); CREATE TABLE t AS SELECT {columns}")
    assert list(database.read().to_pylist()[0].values()) == list(cells.values())


def kinds_of(database):
    return [column["kind"] for column in coreset.inspect(database.location).to_dict()["columns"]]


@only("postgres")
def test_arrays_of_numerics_are_matched_as_vectors(database, cli):
    columns = "ARRAY[n, 0.5] AS a, ARRAY[n, n / 8.0]::numeric(6, 3)[] AS b, ARRAY['2024-01-01'::date + n % 3] AS c"
    database.run(f"CREATE TABLE t AS SELECT {columns} FROM generate_series(1, 60) n")
    assert kinds_of(database)[:2] == ["vector", "vector"]
    assert cli("select", database.location, "--size", 5, "--encoder", "pca", "--trials", 2)[0] == 0


@only("postgres")
def test_pgvector_columns_are_vectors(database):
    if not database.read(query="SELECT count(*) FROM pg_available_extensions WHERE name = 'vector'")[0][0].as_py():
        pytest.skip("This Postgres has no pgvector. conda-forge and Debian 13 package it.")
    columns = "v::other.vector AS a, v::other.halfvec AS b, v::other.vector::other.sparsevec AS c"
    database.run(
        f"""CREATE SCHEMA other; CREATE EXTENSION vector SCHEMA other;
        CREATE TABLE t AS SELECT {columns} FROM generate_series(1, 60) n, LATERAL (SELECT ARRAY[n, 0, 0.5] AS v) x"""
    )
    assert kinds_of(database) == ["vector"] * 3
    assert list(database.read().to_pylist()[1].values()) == [[2, 0, 0.5]] * 3
    assert database.read(query="SELECT '{7:1}/30000'::other.sparsevec AS a").to_pydict() == {"a": ["{7:1}/30000"]}


@only("postgres")
def test_a_partition_is_found_by_name_but_is_not_a_second_table(database):
    database.run(
        """CREATE TABLE t (n INT) PARTITION BY LIST (n); CREATE TABLE ones PARTITION OF t FOR VALUES IN (1);
        CREATE TABLE rest PARTITION OF t DEFAULT; INSERT INTO t VALUES (1), (2)"""
    )
    assert database.read().to_pydict() == {"n": [1, 2]}
    assert database.read(table="rest").to_pydict() == {"n": [2]}


@typed
def test_a_date_outside_python_s_years_comes_as_text(database):
    cells = {
        "'10000-01-01'::date": "10000-01-01",
        "'10000-01-01'::timestamp": "10000-01-01 00:00:00",
        "'0001-01-01'::date": date.min,
        "'9999-12-31'::date": date.max,
        "'9999-12-31 23:59:59.999999'::timestamp": datetime.max,
    }
    assert list(database.read(query=f"SELECT {', '.join(cells)}").to_pylist()[0].values()) == list(cells.values())


@only("duckdb")
def test_infinite_dates_come_as_text_however_late(database, cli, monkeypatch):
    monkeypatch.setattr("coreset.connectors.sql._FETCH_ROWS", 8)
    columns = "v::DATE a, v::TIMESTAMP b, v::TIMESTAMPTZ c, v::TIMESTAMP_NS d, [{'e': v::DATE}] e, DATE '2024-01-01' f"
    values = "SELECT CASE n WHEN 38 THEN '-infinity' WHEN 39 THEN 'infinity' ELSE 1990 + n || '-01-01' END v"
    database.run(f"CREATE TABLE t AS SELECT {columns} FROM ({values} FROM range(40) r(n))")
    last_row = list(database.read().to_pylist()[-1].values())
    assert last_row == [*["infinity"] * 4, "[{'e': infinity}]", date(2024, 1, 1)]
    assert cli("inspect", database.location)[0] == 0


@only("duckdb")
@pytest.mark.parametrize("settings", [{}, {"read_only": True}, {"config": {"threads": 1}}])
def test_duckdb_is_read_while_the_caller_is_connected(database, settings):
    database.run("CREATE TABLE t AS SELECT 1 AS n")
    with pytest.importorskip("duckdb").connect(database.location, **settings) as connection:
        if "read_only" not in settings:
            connection.execute("INSERT INTO t VALUES (2); BEGIN; INSERT INTO t VALUES (3)")
        committed = [n for [n] in connection.cursor().execute("SELECT n FROM t").fetchall()]
        assert database.read(query='SELECT n FROM "shop #1".main.t').to_pydict() == {"n": committed}


@contextmanager
def read_only(folder):
    """Take away the right to write. Root has it regardless, so it becomes another user for a while."""
    user = os.geteuid()
    folder.chmod(0o555)
    os.seteuid(user or 65534)
    try:
        yield
    finally:
        os.seteuid(user)
        folder.chmod(0o700)


@pytest.mark.parametrize("has_log", [False, True])
def test_sqlite_in_wal_mode_is_read_in_a_read_only_folder(tmp_path, read, has_log):
    with tempfile.TemporaryDirectory() as folder, closing(sqlite3.connect(tmp_path / "shop.db")) as connection:
        connection.executescript("PRAGMA journal_mode = WAL; CREATE TABLE t AS SELECT 1 AS n")
        if not has_log:
            connection.close()
        for name in ["shop.db", "shop.db-wal"][: 1 + has_log]:
            shutil.copy(tmp_path / name, folder)
        read(tmp_path / "shop.db")  # This imports the modules, which the other user may not be able to read.
        with read_only(Path(folder)):
            assert read(Path(folder, "shop.db")) == {"n": [1]}


@only("sqlite")
def test_a_cell_that_is_not_utf_8_is_decoded_by_itself(database, select_error):
    database.run("CREATE TABLE t (word); INSERT INTO t VALUES ('thé'), (CAST(x'636166e8' AS TEXT))")
    assert database.read().to_pydict() == {"word": ["thé", "cafè"]}
    assert database.read(encoding="cp1250").to_pydict() == {"word": ["thé", "cafč"]}
    assert open_table(database.location).notes == ["Read 1 cell with invalid UTF-8 as cp1252."]
    assert "--encoding" in select_error(database.location, "--encoding", "nonsense")
