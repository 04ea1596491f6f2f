"""What real schemas hold in each engine, and that it reaches the copy."""

import subprocess

import pyarrow as pa
import pytest
from pyarrow import parquet

import coreset
from coreset import CoresetError
from coreset.database import subset as steps


def make_copy(engine, source, root, size, **options):
    copy = engine.unused()
    coreset.subset_database(source, root, size, **options).write(copy)
    return copy


def test_sqlite_keeps_its_schema_and_its_values(sqlite):
    source = sqlite.create('''
        PRAGMA encoding = 'UTF-16le'; PRAGMA user_version = 7; PRAGMA journal_mode = WAL;
        CREATE TABLE "the ""users""" (id INTEGER PRIMARY KEY AUTOINCREMENT, name TEXT COLLATE NOCASE UNIQUE,
            code TEXT UNIQUE, twice AS (2 * id), anything);
        INSERT INTO "the ""users""" VALUES (1, 'Ann', '1', x'00ff'), (2, 'Bob', '01', 1.5), (50, 'Cy', '3', 'it''s');
        CREATE TABLE tags (name TEXT REFERENCES "THE ""USERS""" (NAME), tag, PRIMARY KEY (name, tag)) WITHOUT ROWID;
        INSERT INTO tags VALUES ('ANN', 'a'), ('bob', 'b'), ('BOB', 'c');
        CREATE TABLE notes (rowid TEXT, code INT REFERENCES "the ""users""" (code), body TEXT, lost REFERENCES gone);
        INSERT INTO notes VALUES ('x', 1, 'of ann', NULL), ('x', 3, 'of cy', NULL);
        CREATE TABLE audit (line); CREATE INDEX by_body ON notes (lower(body)) WHERE code > 0;
        CREATE VIEW names AS SELECT name FROM "the ""users""";
        CREATE TRIGGER watch AFTER INSERT ON "the ""users""" BEGIN INSERT INTO audit VALUES (new.name); END;
        CREATE VIRTUAL TABLE search USING fts5(name, content='the "users"', content_rowid=id);
        CREATE VIRTUAL TABLE words USING fts5vocab(search, row);
        CREATE VIRTUAL TABLE texts USING fts5(body); INSERT INTO texts (rowid, body) VALUES (1, 'one'), (2, 'two');
        CREATE VIRTUAL TABLE boxes USING rtree(id, low, high); INSERT INTO boxes VALUES (4, 0, 1);
    ''')
    with pytest.raises(CoresetError, match='row numbers or values of "id"'):
        coreset.subset_database(source, 'the "users"', 1, keep_rows=[2])
    copy = make_copy(
        sqlite, source, 'the "users"', 1, keep_rows=pa.table({"id": [2]}), foreign_key='texts.rowid=the "users".id'
    )
    for sql in ("SELECT type, name, sql FROM sqlite_master ORDER BY 2", "PRAGMA user_version", "PRAGMA journal_mode"):
        assert sqlite.query(copy, sql) == sqlite.query(source, sql)
    expected = {
        '"the ""users"""': [(2, "Bob", "01", 4, 1.5)],
        "tags": [("BOB", "c"), ("bob", "b")],
        "notes": [],  # As a key, the number 1 matches the text 1 and not 01.
        "audit": [],
        "search('bob OR ann')": [("Bob",)],
        "texts('two OR one')": [("two",)],
        "boxes": [(4, 0, 1)],
        "pragma_integrity_check": [("ok",)],
    }
    assert {name: sqlite.query(copy, f"SELECT * FROM {name}") for name in expected} == expected
    sqlite.run(copy, '''PRAGMA foreign_keys = ON; INSERT INTO "the ""users""" (name) VALUES ('Di')''')
    assert sqlite.query(copy, 'SELECT max(id), line FROM "the ""users""", audit') == [(51, "Di")]


def test_an_older_databases_log_is_removed_with_it(sqlite, tmp_path):
    source = sqlite.create("CREATE TABLE a (text); INSERT INTO a VALUES (CAST(x'e9' AS TEXT))")
    for name in ("dev.db", "dev.db-wal"):
        (tmp_path / name).write_text("old")
    coreset.subset_database(source, "a", 1).write(tmp_path / "dev.db", force=True)
    assert not (tmp_path / "dev.db-wal").exists()
    assert sqlite.query(tmp_path / "dev.db", "SELECT hex(text) FROM a") == [("E9",)]


@pytest.mark.parametrize("engine", ["sqlite", "postgres"], indirect=True)
def test_changes_during_the_run_do_not_reach_the_copy(engine, monkeypatch):
    mode = "" if engine.server else "PRAGMA journal_mode = WAL;"
    source = engine.create(f"{mode} CREATE TABLE a (id INT PRIMARY KEY, n INT); INSERT INTO a VALUES (1, 1), (2, 2)")
    summarize = steps.summarize_tables

    def change_and_summarize(*arguments):
        engine.run(source, "UPDATE a SET n = 9; INSERT INTO a VALUES (3, 3); CREATE TABLE later (n INT)")
        return summarize(*arguments)

    monkeypatch.setattr(steps, "summarize_tables", change_and_summarize)
    assert engine.query(make_copy(engine, source, "a", 2), "SELECT * FROM a") == [(1, 1), (2, 2)]


def test_duckdb_keeps_its_schema_and_its_values(duckdb):
    source = duckdb.create('''
        CREATE SCHEMA "my shop"; CREATE TYPE mood AS ENUM ('sad', 'it''s ok'); CREATE SEQUENCE numbers;
        CREATE TABLE "my shop".users (id INT PRIMARY KEY DEFAULT nextval('numbers'), mood mood, next AS (id + 1),
            "a ""b""" STRUCT(x HUGEINT[]), seen TIMESTAMPTZ);
        INSERT INTO "my shop".users SELECT range, 'it''s ok', {x: [range]}, 'infinity' FROM range(1, 21);
        CREATE TABLE "my shop".posts (rowid TEXT, id INT PRIMARY KEY,
            author INT NOT NULL REFERENCES "my shop".users (id),
            reply_to INT REFERENCES "my shop".posts (id), CHECK (id > 0));
        INSERT INTO "my shop".posts VALUES ('x', 9, 1, NULL), ('x', 8, 5, NULL);
        INSERT INTO "my shop".posts VALUES ('x', 1, 20, 9);
        CREATE TABLE audit (n INT); CREATE INDEX by_author ON "my shop".posts (author); CREATE MACRO double(n) AS 2 * n;
        CREATE VIEW ids AS SELECT double(id) FROM "my shop".users ORDER BY id;
        CREATE TRIGGER watch AFTER INSERT ON "my shop".users FOR EACH STATEMENT INSERT INTO main.audit VALUES (1);
    ''')
    subset, copy = (
        coreset.subset_database(source, "users", 1, keep_rows=[row == 19 for row in range(20)]),
        duckdb.unused(),
    )
    subset.write(copy)
    assert subset.tables["my shop.posts"]["id"].to_pylist() == [9, 1]
    catalogs = [f"SELECT sql FROM duckdb_{kind}() ORDER BY sql" for kind in ("tables", "indexes", "triggers")]
    catalogs.append('SELECT users::TEXT FROM "my shop".users WHERE id IN (1, 20)')
    assert duckdb.query(copy, *catalogs) == duckdb.query(source, *catalogs)
    insert = """INSERT INTO "my shop".users (mood) VALUES ('sad')"""
    _, ids, audit = duckdb.query(copy, insert, "FROM ids", "FROM audit")
    assert (ids, audit) == ([(2,), (40,), (42,)], [(1,)])


POSTGRES_SCHEMA = r'''
CREATE SCHEMA "my shop"; CREATE SCHEMA extensions; CREATE EXTENSION citext SCHEMA extensions;
CREATE TYPE mood AS ENUM ('sad', 'it''s ok'); CREATE DOMAIN feeling AS mood;
CREATE DOMAIN age AS real CHECK (VALUE > 0);
CREATE TABLE "my shop"."the ""users""" (id INT GENERATED ALWAYS AS IDENTITY PRIMARY KEY, gone INT,
    mail extensions.citext UNIQUE, mood feeling, age age, paid money, twice INT GENERATED ALWAYS AS (2 * id) STORED,
    ":x %s" TEXT, extra json, spot point, span interval, is_new bool);
ALTER TABLE "my shop"."the ""users""" DROP gone;
INSERT INTO "my shop"."the ""users""" (mail, mood, age, paid, ":x %s", extra, spot, span, is_new)
    SELECT 'User' || n, 'it''s ok', n / 3.0, n, E'a\tb\n\\.\n\\N é', '{"a":  1}', '(1,2)', '-1 day 2 hours', n < 9
    FROM generate_series(1, 40) n;
CREATE TABLE events (id SERIAL, day DATE, mail extensions.citext NOT NULL REFERENCES "my shop"."the ""users""" (mail),
    PRIMARY KEY (id, day)) PARTITION BY RANGE (day);
CREATE TABLE old_events PARTITION OF events FOR VALUES FROM (MINVALUE) TO ('2020-02-01');
CREATE TABLE "my shop".events (mail extensions.citext NOT NULL, day DATE NOT NULL, id INT NOT NULL);
ALTER TABLE events ATTACH PARTITION "my shop".events DEFAULT;
INSERT INTO events SELECT n, date '2020-01-01' + n, 'USER' || n % 40 + 1 FROM generate_series(1, 80) n;
CREATE TABLE details (event INT, day DATE, FOREIGN KEY (event, day) REFERENCES events);
INSERT INTO details SELECT id, day FROM events;
CREATE TABLE payments (payer INT NOT NULL REFERENCES "my shop"."the ""users""", amount NUMERIC);
CREATE TABLE old_payments () INHERITS (payments); CREATE TABLE refunds (reason TEXT) INHERITS (payments);
INSERT INTO payments SELECT n, 'NaN' FROM generate_series(1, 40) n;
INSERT INTO old_payments SELECT n, n FROM generate_series(1, 40) n;
INSERT INTO refunds SELECT n, -n, 'why' FROM generate_series(1, 40) n;
CREATE RULE lose AS ON INSERT TO payments DO INSTEAD NOTHING;
CREATE TABLE audit (); CREATE MATERIALIZED VIEW counts AS SELECT count(*) FROM events;
CREATE FUNCTION watch() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN INSERT INTO audit DEFAULT VALUES; RETURN NEW; END';
CREATE TRIGGER watch AFTER INSERT ON events FOR EACH ROW EXECUTE FUNCTION watch();
CREATE ROLE reader LOGIN PASSWORD 'r3ad'; GRANT pg_read_all_data TO reader;
ALTER ROLE reader SET default_transaction_read_only = on; ALTER ROLE reader SET DateStyle = 'SQL, DMY';
'''


def test_postgres_keeps_its_schema_and_its_values(postgres):
    source, copy = postgres.create(POSTGRES_SCHEMA), postgres.unused()
    subset = coreset.subset_database(
        f"postgresql://reader@{source.rpartition('@')[2]}?password=r3ad", 'the "users"', 10
    )
    subset.write(copy)

    def dump(url):
        lines = subprocess.run(["pg_dump", "-s", url], capture_output=True, text=True, check=True).stdout.splitlines()
        return [line for line in lines if not line.startswith("\\")]

    assert dump(copy) == dump(source)
    users = '"my shop"."the ""users"""'
    counts = {
        users: 10,
        "events": 20,
        "details": 20,
        "ONLY payments": 10,
        "old_payments": 10,
        "refunds": 10,
        "audit": 0,
    }
    queries = [f"SELECT row::text FROM {name} AS row" for name in counts]
    copied = postgres.query(copy, *queries)
    assert [*map(len, copied)] == [*counts.values()]
    assert all(
        set(rows) <= set(all_rows) for rows, all_rows in zip(copied, postgres.query(source, *queries), strict=True)
    )
    rows = subset.tables['my shop.the "users"']
    assert (rows[":x %s"][0].as_py(), rows["id"].type) == ("a\tb\n\\.\n\\N é", pa.int64())
    new_user = f"WITH new AS (INSERT INTO {users} (mail) VALUES ('new') RETURNING id) SELECT * FROM new"
    last = "SELECT nextval('events_id_seq') - max(id) FROM events"
    assert postgres.query(copy, "SELECT * FROM counts", last) == [[(20,)], [(1,)]]
    postgres.run(copy, f"{new_user}; INSERT INTO events (day, mail) VALUES (now(), 'NEW')")
    with pytest.raises(CoresetError, match="already holds"):
        subset.write(copy, force=True)


def test_postgres_rows_that_were_loaded_without_checks_are_skipped(postgres):
    source = postgres.create("""CREATE TABLE a (id INT PRIMARY KEY); CREATE TABLE b (id INT PRIMARY KEY);
        CREATE TABLE c (a INT NOT NULL REFERENCES a, b INT REFERENCES b); SET session_replication_role = replica;
        INSERT INTO a VALUES (1); INSERT INTO b VALUES (1); INSERT INTO c VALUES (1, 1), (1, 9)""")
    copy = postgres.unused()
    with pytest.raises(CoresetError, match="violates foreign key") as failure:
        coreset.subset_database(source, "a", 1, keep_broken=True).write(copy)
    assert "s3cret" not in str(failure.value)
    assert postgres.query(copy, "SELECT count(*) FROM pg_tables WHERE schemaname = 'public'") == [(0,)]
    subset = coreset.subset_database(source, "a", 1)
    subset.write(copy)
    assert postgres.query(copy, "SELECT * FROM c") == [(1, 1)]
    assert "s3cret" not in str(subset.to_dict())


def test_a_folders_cells_are_copied_as_they_are_written(write, tmp_path):
    pytest.importorskip("duckdb")
    customers = ["id;zip;note\r\n", *(f'{row};00{row};"a;\r\n""b"" {row},50"\r\n' for row in range(20))]
    orders = ["code,customer,total\n", *(f"A{row:03},{row % 20}.0,1.50\n" for row in range(60))]
    write("".join(customers), "shop/customers.csv")
    write("".join(orders), "shop/orders.csv")
    write("order,reason\n", "shop/returns.csv")
    for year in (2020, 2021):
        items = pa.table(
            {"order": pa.array([f"A{row:03}" for row in range(60)], pa.string_view()), "tags": [["x"]] * 60}
        )
        parquet.write_table(items, write("", f"shop/items/year={year}/0.parquet"))
    keys = ["orders.customer=customers.id", "items.order=orders.code", "returns.order=orders.code"]
    subset, copy = (
        coreset.subset_database(tmp_path / "shop", "customers", 1, keep_rows=[3], foreign_key=keys),
        tmp_path / "dev",
    )
    subset.write(copy)
    assert (copy / "customers.csv").read_bytes() == (customers[0] + customers[4]).encode()
    assert (copy / "orders.csv").read_text() == "".join([orders[0], *orders[4::20]])
    assert (copy / "returns.csv").read_text() == "order,reason\n"
    assert parquet.read_table(copy / "items")["order"].to_pylist() == ["A003", "A023", "A043"] * 2
    assert len(subset.tables["orders"]) == 3

    subset.write(copy, force=True)
    options = {"keep_rows": copy, "foreign_key": keys}
    assert (
        coreset.subset_database(tmp_path / "shop", "customers", 1, **options).tables["customers"]["id"][0].as_py() == 3
    )
    write("mine", "dev/items/notes.txt")
    for output, message in {
        copy: "holds items/notes.txt",
        tmp_path: "overlaps",
        tmp_path / "shop/sub": "overlaps",
    }.items():
        with pytest.raises(CoresetError, match=message):
            subset.write(output, force=True)


@pytest.mark.parametrize(
    ("ids", "references", "expected"),
    [
        ("1.10 1.1", "1.1 1.10", ["1.10"]),
        ("250.00 V10 401", "401 250.00", ["250.00"]),
        ("NA 5", "5 NA", ["NA"]),
        ("007 7", "7 7", []),
        ("5 6", "6.0 5.0", [5]),
    ],
)
def test_a_key_in_csv_files_finds_the_row_that_it_names(write, tmp_path, ids, references, expected):
    pytest.importorskip("duckdb")
    write("id,n\n" + "".join(f"{value},1\n" for value in ids.split()), "shop/codes.csv")
    write("code,n\n" + "".join(f"{value},1\n" for value in references.split()), "shop/uses.csv")
    subset = coreset.subset_database(tmp_path / "shop", "codes", 1, keep_rows=[0], foreign_key="uses.code=codes.id")
    assert (subset.tables["uses"]["code"].to_pylist(), subset.notes) == (expected, [])


def test_parquet_files_that_are_linked_and_have_row_numbers_of_their_own(write, tmp_path):
    pytest.importorskip("duckdb")
    days = pa.array([1, 2], pa.date32())
    parquet.write_table(pa.table({"id": days.cast(pa.timestamp("us"))}), write("", "shop/days.parquet"))
    parquet.write_table(pa.table({"day": days, "file_row_number": [1, 0]}), write("", "real/sales.parquet"))
    (tmp_path / "shop/sales.parquet").symlink_to(tmp_path / "real/sales.parquet")
    subset = coreset.subset_database(tmp_path / "shop", "days", 1, keep_rows=[0], foreign_key="sales.day=days.id")
    assert subset.tables["sales"]["day"].to_pylist() == [days[0].as_py()]
    with pytest.raises(CoresetError, match="overlaps"):
        subset.write(tmp_path / "real", force=True)


def test_postgres_user_mappings_stay_behind_and_long_numbers_keep_their_digits(postgres):
    source = postgres.create("""CREATE TABLE a (n NUMERIC); INSERT INTO a VALUES (12345678901234567890.5);
        CREATE FOREIGN DATA WRAPPER unused; CREATE SERVER other FOREIGN DATA WRAPPER unused;
        CREATE USER MAPPING FOR PUBLIC SERVER other OPTIONS (password 'it''s;\n"secret');
        CREATE MATERIALIZED VIEW "it's" AS SELECT count(*) FROM a""")
    subset, copy = coreset.subset_database(source, "a", 1), postgres.unused()
    subset.write(copy)
    assert postgres.query(copy, "SELECT count(*) FROM pg_user_mappings", """TABLE "it's" """) == [[(0,)], [(1,)]]
    assert subset.tables["a"]["n"].to_pylist() == ["12345678901234567890.5"]


def test_a_key_is_refused_if_only_its_letter_case_tells_it_from_another_column(write, tmp_path):
    write("id,ID\n1,2\n2,1\n", "shop/a.csv")
    write("a,n\n1,1\n", "shop/b.csv")
    with pytest.raises(CoresetError, match="differ only in case"):
        coreset.subset_database(tmp_path / "shop", "a", 1, foreign_key="b.a=a.ID")


def test_the_password_of_an_ssl_key_is_refused_and_not_repeated():
    with pytest.raises(coreset.CoresetError, match="pg_service") as refusal:
        coreset.subset_database("postgresql://me@127.0.0.1:1/shop?sslmode=require&sslpassword=k3y", "customers")
    assert "k3y" not in str(refusal.value)
