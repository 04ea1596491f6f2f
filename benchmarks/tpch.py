"""5% of TPC-H's customers with `subset-db`, from each kind of source, and from Postgres also with db-condenser.

    pip install tpchgen-cli db-condenser
    python -m benchmarks.tpch [--scale 1] [--postgres postgresql://me:password@localhost:5432/postgres]

The Postgres server gets the databases coreset_tpch and coreset_tpch_subset, which are dropped at the end.
"""

import argparse
import json
import subprocess
import tempfile
from pathlib import Path
from urllib.parse import unquote, urlsplit

import duckdb

from benchmarks.data import print_table
from benchmarks.timing import coreset_command, measure

_PRIMARY_KEYS = {
    "region": "r_regionkey",
    "nation": "n_nationkey",
    "supplier": "s_suppkey",
    "customer": "c_custkey",
    "part": "p_partkey",
    "partsupp": "ps_partkey,ps_suppkey",
    "orders": "o_orderkey",
    "lineitem": "l_orderkey,l_linenumber",
}
_FOREIGN_KEYS = [
    ("nation", "n_regionkey", "region"),
    ("supplier", "s_nationkey", "nation"),
    ("customer", "c_nationkey", "nation"),
    ("partsupp", "ps_partkey", "part"),
    ("partsupp", "ps_suppkey", "supplier"),
    ("orders", "o_custkey", "customer"),
    ("lineitem", "l_orderkey", "orders"),
    ("lineitem", "l_partkey,l_suppkey", "partsupp"),
]
_SOURCE, _COPY = "coreset_tpch", "coreset_tpch_subset"


def psql(url, *commands):
    arguments = [f"--command={command}" for command in commands]
    finished = subprocess.run(
        ["psql", "-XqAt", "-v", "ON_ERROR_STOP=1", *arguments, url], check=True, stdout=subprocess.PIPE
    )
    return finished.stdout.decode()


def on_server(server, database):
    return urlsplit(server)._replace(path=f"/{database}").geturl()


def load_postgres(files, server):
    """Load the Parquet files, with TPC-H's keys and an index on each foreign key."""
    psql(server, f"CREATE DATABASE {_SOURCE}")
    url = on_server(server, _SOURCE)
    for table, key in _PRIMARY_KEYS.items():
        rows, csv = duckdb.read_parquet(str(files / f"{table}.parquet")), files.parent / "rows.csv"
        rows.write_csv(str(csv), header=False)
        columns = ", ".join(f"{name} {kind} NOT NULL" for name, kind in zip(rows.columns, rows.types, strict=True))
        create, copy = f"CREATE TABLE {table} ({columns})", f"\\copy {table} FROM '{csv}' CSV FREEZE"
        psql(url, "BEGIN", create, copy, f"ALTER TABLE {table} ADD PRIMARY KEY ({key})", "COMMIT")
        csv.unlink()
    for table, columns, parent in _FOREIGN_KEYS:
        if not _PRIMARY_KEYS[table].startswith(columns):
            psql(url, f"CREATE INDEX ON {table} ({columns})")
        psql(url, f"ALTER TABLE {table} ADD FOREIGN KEY ({columns}) REFERENCES {parent}")
    psql(url, "VACUUM ANALYZE")


def condenser_command(server, folder):
    parts = urlsplit(server)
    login = {"user_name": parts.username, "password": unquote(parts.password or "")}
    login |= {"host": parts.hostname, "port": parts.port or 5432}
    settings = {
        "db_type": "postgres",
        "initial_targets": [{"table": "public.customer", "percent": 5}],
        "passthrough_tables": ["public.nation", "public.region"],
        "source_db_connection_info": login | {"db_name": _SOURCE},
        "destination_db_connection_info": login | {"db_name": _COPY},
    }
    (folder / "config.json").write_text(json.dumps(settings))
    return ["subset", "--yes", "--config", folder / "config.json"]


def subset_command(source, output, *flags):
    return coreset_command("subset-db", source, "--root", "customer", "--size", "5%", "-o", output, *flags)


def race_on_postgres(server, folder):
    source, copy = on_server(server, _SOURCE), on_server(server, _COPY)
    commands = {"coreset": subset_command(source, copy), "db-condenser": condenser_command(server, folder)}
    revenue = "SELECT sum(l_extendedprice * (1 - l_discount)) / (SELECT count(*) FROM customer) FROM lineitem"
    whole_revenue = float(psql(source, revenue))
    for tool, command in commands.items():
        psql(server, f"DROP DATABASE IF EXISTS {_COPY}", f"CREATE DATABASE {_COPY}")
        seconds, peak = measure(command, folder)
        error = abs(float(psql(copy, revenue)) / whole_revenue - 1)
        yield {"tool": tool, "seconds": seconds, "peak MB": peak, "error of revenue per customer": f"{error:.4%}"}


def run_on_files(files, folder):
    """Subset the Parquet files, and the same tables in a DuckDB file."""
    flags = [f"--foreign-key={table}.{key}={parent}.{_PRIMARY_KEYS[parent]}" for table, key, parent in _FOREIGN_KEYS]
    with duckdb.connect(folder / "tpch.duckdb") as connection:
        connection.execute("SET enable_progress_bar = false")
        for table in _PRIMARY_KEYS:
            connection.read_parquet(str(files / f"{table}.parquet")).create(table)
    for name, source in {"Parquet": files, "DuckDB": folder / "tpch.duckdb"}.items():
        seconds, peak = measure(subset_command(source, f"subset-{source.name}", *flags), folder)
        yield {"source": name, "seconds": seconds, "peak MB": peak}


def main():
    duckdb.execute("SET enable_progress_bar = false")
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--scale", default="1")
    parser.add_argument("--postgres")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        folder, files = Path(name), Path(name, "tpch")
        subprocess.run(["tpchgen-cli", "parquet", "-s", arguments.scale, "--output-dir", files], check=True)
        print_table(list(run_on_files(files, folder)))
        if server := arguments.postgres:
            load_postgres(files, server)
            try:
                print_table(list(race_on_postgres(server, folder)))
            finally:
                psql(server, f"DROP DATABASE IF EXISTS {_COPY}", f"DROP DATABASE {_SOURCE}")


if __name__ == "__main__":
    main()
