"""Selecting 1,000 rows straight from a database, against exporting its table to Parquet and selecting from that.

    python -m benchmarks.databases [--rows 10000000] [--memory 1GB] [--postgres postgresql://me@localhost/scratch]

The dataset is that of benchmarks.scale. Postgres is given a new table, coreset_benchmark, which is dropped at the end.
"""

import argparse
import os
import sys
import tempfile
from pathlib import Path

import duckdb
import pyarrow as pa
from adbc_driver_postgresql import dbapi
from pyarrow import parquet

from benchmarks.data import print_table
from benchmarks.scale import write
from benchmarks.timing import coreset_command, measure

_TABLE = "coreset_benchmark"
_EXPORTS = {
    "DuckDB": f"""
import sys, duckdb
duckdb.connect(sys.argv[1], read_only=True).execute("COPY {_TABLE} TO 'export.parquet'")
""",
    "Postgres": f"""
import sys, adbc_driver_postgresql.dbapi as dbapi, pyarrow.parquet as parquet
with dbapi.connect(sys.argv[1]) as connection, connection.cursor() as cursor:
    reader = cursor.execute("SELECT * FROM {_TABLE}").fetch_record_batch()
    with parquet.ParquetWriter("export.parquet", reader.schema) as writer:
        for batch in reader:
            writer.write_batch(batch)
""",
}


def cost(commands, folder):
    """Seconds, seconds of processor time (not a server's) and peak megabytes of some commands in turn."""
    before = os.times()
    runs = [measure(command, folder) for command in commands]
    after = os.times()
    busy = after.children_user + after.children_system - before.children_user - before.children_system
    return sum(seconds for seconds, _ in runs), busy, max(peak for _, peak in runs)


def race(kind, place, memory, folder):
    select = coreset_command("select", "--size", 1000, "--no-cache", "--memory", memory, "--force")
    export = [sys.executable, "-c", _EXPORTS[kind], place]
    ways = {
        "straight": [[*select, place, "--table", _TABLE, "--indices", "straight.txt"]],
        "by Parquet": [export, [*select, "export.parquet", "--indices", "exported.txt"]],
    }
    costs = {way: cost(commands, folder) for way, commands in ways.items()}
    is_same = (folder / "straight.txt").read_text() == (folder / "exported.txt").read_text()
    for way, (seconds, busy, peak) in costs.items():
        row = {"database": kind, "way": way, "seconds": seconds, "processor seconds": busy, "peak MB": peak}
        yield row | {"same rows": str(is_same)}


def race_duckdb(dataset, memory):
    place = dataset.with_suffix(".duckdb")
    with duckdb.connect(place) as connection:
        connection.read_parquet(str(dataset)).create(_TABLE)
    return list(race("DuckDB", place, memory, dataset.parent))


def race_postgres(dataset, memory, url):
    file = parquet.ParquetFile(dataset)
    with dbapi.connect(url, autocommit=True) as connection, connection.cursor() as cursor:
        cursor.adbc_ingest(_TABLE, pa.RecordBatchReader.from_batches(file.schema_arrow, file.iter_batches()))
        try:
            cursor.execute(f"VACUUM {_TABLE}")  # or the first reader would pay for marking the new rows
            return list(race("Postgres", url, memory, dataset.parent))
        finally:
            cursor.execute(f"DROP TABLE {_TABLE}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--rows", type=int, default=10_000_000)
    parser.add_argument("--memory", default="1GB")
    parser.add_argument("--postgres", metavar="URL")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        dataset = Path(scratch, "dataset.parquet")
        write(arguments.rows, dataset)
        measure(coreset_command("select", "--no-cache"), scratch)  # compiles the kernels
        rows = race_duckdb(dataset, arguments.memory)
        rows += race_postgres(dataset, arguments.memory, arguments.postgres) if arguments.postgres else []
    print_table(rows)
