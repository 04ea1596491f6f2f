"""Which rows are taken, how well they stand for the source, and what the command says."""

import json
import sqlite3
from contextlib import closing

import numpy as np
import pandas as pd
import pytest

import coreset
from coreset import CoresetError

SCHEMA = """
CREATE TABLE countries (id INTEGER PRIMARY KEY, name TEXT);
CREATE TABLE customers (id INTEGER PRIMARY KEY, country INT NOT NULL REFERENCES countries, age INT, joined DATE);
CREATE TABLE products (id INTEGER PRIMARY KEY, price REAL, editor INT REFERENCES customers);
CREATE TABLE orders (id INTEGER PRIMARY KEY, customer INT NOT NULL REFERENCES customers, status TEXT,
    approver INT REFERENCES customers);
CREATE TABLE items ("order" INT NOT NULL REFERENCES orders, part INT NOT NULL REFERENCES parts, amount REAL);
CREATE TABLE parts (id INTEGER PRIMARY KEY);
CREATE TABLE part_origins (part INT REFERENCES parts, country INT REFERENCES countries);
CREATE TABLE visits (customer INT REFERENCES customers, seconds INT);
CREATE TABLE logs (customer_id INT, line TEXT);
"""


@pytest.fixture(scope="module")
def shop(tmp_path_factory):
    random, path = np.random.default_rng(0), tmp_path_factory.mktemp("shop") / "shop.db"
    owners = np.repeat(range(2_000), random.poisson(random.lognormal(0.3, 1, 2_000)))
    orders = np.repeat(range(len(owners)), random.geometric(0.5, len(owners)))
    joined = (np.datetime64("2020-01-01") + random.integers(1_000, size=2_000)).astype(str)
    tables = {
        "countries": {"id": range(5), "name": list("ABCDE")},
        "customers": {
            "id": range(2_000),
            "country": np.repeat(range(4), [1_200, 500, 260, 40]),
            "age": random.integers(18, 80, 2_000),
            "joined": joined,
        },
        "orders": {
            "id": range(len(owners)),
            "customer": owners,
            "status": random.choice(["paid", "open"], len(owners)),
        },
        "items": {
            "order": orders,
            "part": random.integers(1_500, size=len(orders)),
            "amount": random.lognormal(3, 1, len(orders)),
        },
        "parts": {"id": range(1_500)},
        "part_origins": {"part": np.arange(3_000) // 2, "country": np.arange(3_000) % 5},
        "visits": {"customer": [*range(2_000), *[None] * 1_000], "seconds": 1},
        "logs": {"customer_id": range(2_000), "line": "seen"},
    }
    with closing(sqlite3.connect(path)) as connection:
        connection.executescript(SCHEMA)
        for name, columns in tables.items():
            pd.DataFrame(columns).to_sql(name, connection, if_exists="append", index=False)
        connection.executescript("UPDATE orders SET approver = 7 WHERE id % 50 = 0")
    return path


def read(path, sql):
    with closing(sqlite3.connect(path)) as connection:
        return pd.read_sql(sql, connection)


def frames(subset):
    return {name: table.to_pandas() for name, table in subset.tables.items()}


@pytest.mark.parametrize("seed", range(3))
def test_totals_have_a_small_part_of_a_random_samples_error(shop, seed):
    figures = "customer, status = 'open' AS open, count(*) AS items, sum(amount) AS amount"
    orders = read(shop, f'SELECT {figures} FROM items JOIN orders ON id = "order" GROUP BY id')
    rollup = orders.groupby("customer").sum().reindex(range(2_000), fill_value=0)
    subset = coreset.subset_database(shop, "customers", 200, seed=seed, leave_empty="visits", keep_rows=[7])
    chosen = rollup.loc[frames(subset)["customers"].id]
    assert len(chosen) == 200
    assert ((chosen.mean() - rollup.mean()).abs() < 0.2 * rollup.std() / 200**0.5).all()
    reported = {total.name: total for table in subset.summary if table.name == "items" for total in table.totals}
    assert reported["amount"].source == pytest.approx(rollup.amount.sum())
    assert reported["amount"].scaled == pytest.approx(10 * chosen.amount.sum())


def test_each_table_gets_the_rows_of_its_role(shop):
    subset = coreset.subset_database(shop, "customers", "5%", keep_rows=pd.DataFrame({"id": [7, 1_999]}))
    copy, orders = frames(subset), read(shop, "SELECT * FROM orders")
    assert len(copy["customers"]) == 100
    assert {7, 1_999} <= set(copy["customers"].id)
    # Customer 7 approved many orders, but that key is optional and brings none of them.
    assert set(copy["orders"].id) == set(orders.id[orders.customer.isin(copy["customers"].id)])
    assert set(copy["parts"].id) == set(copy["items"].part) == set(copy["part_origins"].part)
    assert len(copy["countries"]) == 5
    assert copy["visits"].customer.isna().sum() == 50
    assert len(copy["logs"]) == 0
    assert "No foreign key leads to logs" in " ".join(subset.notes)
    summary = subset.to_frame().set_index("name")
    assert summary.rows.to_dict() == {name: len(table) for name, table in copy.items()}
    assert summary.rows_error["visits"] == 0
    assert "<section" in subset._repr_html_()


def test_users_add_keys_and_name_whole_and_empty_tables(shop):
    options = {"foreign_key": "Logs.customer_id=customers.ID", "copy_whole": "parts", "leave_empty": "orders,items"}
    copy = frames(coreset.subset_database(shop, "customers", 20, **options))
    assert set(copy["logs"].customer_id) == set(copy["customers"].id)
    assert [len(copy[name]) for name in ("customers", "parts", "orders", "items")] == [20, 1_500, 0, 0]


def test_strata_keep_their_shares_and_a_seed_its_rows(shop):
    def choose(seed):
        options = {"stratify": "country", "leave_empty": "orders", "seed": seed}
        return frames(coreset.subset_database(shop, "customers", 100, **options))["customers"]

    customers = choose(1)
    assert customers.country.value_counts().tolist() == [60, 25, 13, 2]
    assert customers.equals(choose(1))
    assert not customers.equals(choose(2))


def test_an_earlier_copy_is_kept_even_if_its_rows_have_changed(shop, sqlite):
    earlier = sqlite.unused()
    coreset.subset_database(shop, "customers", 10, stratify="joined", leave_empty="orders").write(earlier)
    sqlite.run(earlier, "UPDATE customers SET age = 1000 WHERE id % 2")
    copy = frames(coreset.subset_database(shop, "customers", 20, keep_rows=earlier, seed=1))
    assert set(read(earlier, "SELECT id FROM customers").id) < set(copy["customers"].id)


def test_broken_rows_are_skipped_unless_they_are_allowed(sqlite):
    source = sqlite.create("""CREATE TABLE a (id INTEGER PRIMARY KEY); INSERT INTO a VALUES (1), (2);
        CREATE TABLE b (id INTEGER PRIMARY KEY); INSERT INTO b VALUES (1);
        CREATE TABLE c (a REFERENCES a, b REFERENCES b); INSERT INTO c VALUES (1, 1), (2, 9)""")
    subset = coreset.subset_database(source, "a", "100%")
    assert subset.tables["c"].to_pylist() == [{"a": 1, "b": 1}]
    assert "c.b=b.id (1 row)" in " ".join(subset.notes)
    assert len(coreset.subset_database(source, "a", "100%", keep_broken=True).tables["c"]) == 2


def test_the_summary_has_the_copys_sums_where_rows_were_skipped(sqlite):
    source = sqlite.create("""CREATE TABLE a (id INTEGER PRIMARY KEY); INSERT INTO a VALUES (1);
        CREATE TABLE b (id INTEGER PRIMARY KEY); CREATE TABLE c (a REFERENCES a, b REFERENCES b, amount);
        INSERT INTO c VALUES (1, 9, 100), (NULL, NULL, 5)""")
    amount = coreset.subset_database(source, "a", 1).summary[1].totals[1]
    assert (amount.source, amount.scaled) == (105, 5)


def test_a_link_is_copied_even_if_an_optional_key_is_null(sqlite, monkeypatch):
    monkeypatch.setattr("coreset.database.plan._MAX_LOOKUP_ROWS", 0)
    source = sqlite.create("""CREATE TABLE parts (id INTEGER PRIMARY KEY); INSERT INTO parts VALUES (1), (2);
        CREATE TABLE sales (part REFERENCES parts); INSERT INTO sales VALUES (1);
        CREATE TABLE kits (whole REFERENCES parts, spare REFERENCES parts);
        INSERT INTO kits VALUES (1, NULL), (1, 2), (2, NULL)""")
    assert coreset.subset_database(source, "sales", 1).tables["kits"].to_pylist() == [{"whole": 1, "spare": None}]


def test_the_command_writes_a_copy_and_a_dry_run_nothing(shop, cli, tmp_path):
    arguments = "subset-db", shop, "--root", "customers", "--size", 40, "-o", "dev.db"
    status, printed, _ = cli(*arguments, "--dry-run")
    assert (status, list(tmp_path.iterdir())) == (0, [])
    assert "not anonymised" in printed
    facts = json.loads(cli(*arguments, "--json")[1])
    for table in facts["tables"]:
        assert table["rows"] == len(read("dev.db", f"SELECT * FROM {table['name']}"))
    assert "--force" in cli(*arguments)[2]
    with pytest.raises(CoresetError, match="dry run"):
        coreset.subset_database(shop, "countries", 5, dry_run=True).write("other.db")


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ([], "--root. The likely ones are customers (2,000 rows"),
        (["--root", "custmers"], 'Did you mean "customers"?'),
        (["--root", "products"], "has no rows"),
        (["--root", "customers", "--size", 2_001], "more than the 2,000 rows"),
        (["--root", "customers", "--foreign-key", "logs.customer_id"], "TABLE.COLUMN=TABLE.COLUMN"),
        (["--root", "customers", "--foreign-key", "logs.customer=customers.id"], 'Did you mean "customer_id"?'),
        (["--root", "customers", "--foreign-key", "customers.id=orders.customer"], '"orders.customer=customers.id"'),
        (["--root", "customers", "--foreign-key", "logs.line=customers.id"], "matches no row of customers"),
        (["--root", "customers", "--leave-empty", "parts"], "Add --leave-empty items"),
        (["--root", "customers", "--copy-whole", "customers"], "is the root"),
        (["--root", "customers", "--stratify", "sex"], 'no column "sex"'),
    ],
)
def test_bad_input_gets_one_line_and_leaves_nothing(shop, cli, tmp_path, flags, message):
    status, printed, error = cli("subset-db", shop, "-o", "dev.db", *flags)
    assert (status, printed, error.count("\n"), list(tmp_path.iterdir())) == (2, "", 1, [])
    assert message in error


def test_the_source_is_never_the_output(shop, cli):
    assert "is the input" in cli("subset-db", shop, "--root", "customers", "-o", shop, "--force")[2]


def test_no_input_is_replaced_even_from_another_folder(sqlite, write, tmp_path, monkeypatch):
    source, kept = sqlite.create("CREATE TABLE a (id); INSERT INTO a VALUES (1), (2)"), write("id\n2\n", "ids/kept.csv")
    monkeypatch.chdir(tmp_path)
    subset = coreset.subset_database(source.name, "a", 1, keep_rows="ids/kept.csv")
    monkeypatch.chdir("ids")
    for output, message in {source: "is the input", kept: "is the input", f"{source}-journal": "log"}.items():
        with pytest.raises(CoresetError, match=message):
            subset.write(output, force=True)


@pytest.fixture
def make_database(tmp_path):
    def make(script):
        with closing(sqlite3.connect(tmp_path / "made.db")) as database:
            database.executescript(script)
        return tmp_path / "made.db"

    return make


def _table(name, row_count, *parents):
    """Return the SQL for a table whose rows refer to the first ten rows of each parent, in every combination."""
    keys = "".join(f", key{at} INT NOT NULL REFERENCES {parent} (id)" for at, parent in enumerate(parents))
    values = "".join(f", i / {10**at} % 10" for at in range(len(parents)))
    numbers = f"WITH RECURSIVE n(i) AS (SELECT 0 UNION ALL SELECT i + 1 FROM n WHERE i + 1 < {row_count})"
    return f"CREATE TABLE {name} (id INT PRIMARY KEY{keys}); INSERT INTO {name} {numbers} SELECT i{values} FROM n;"


def test_customers_are_a_likelier_root_than_a_larger_catalogue(make_database):
    catalogue = _table("Album", 350) + _table("Track", 3_500, "Album") + _table("Review", 900, "Track")
    sales = _table("Customer", 60) + _table("Invoice", 400, "Customer") + _table("Line", 2_000, "Invoice", "Track")
    with pytest.raises(CoresetError, match=r"likely ones are Customer .*, Track "):
        coreset.subset_database(make_database(catalogue + sales), None)


def test_a_chosen_user_has_every_message_that_they_sent_or_received(make_database):
    source = make_database(_table("users", 10) + _table("messages", 100, "users", "users"))
    subset = coreset.subset_database(source, "users", 2)
    assert len(subset.tables["messages"]) == 100 - 8 * 8
    assert any(note.startswith("messages has more than its share") for note in subset.notes)
