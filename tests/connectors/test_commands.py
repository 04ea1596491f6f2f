"""Commands with several inputs or outputs, or with a model, where those are not local files."""

import io
import json
import sqlite3
from contextlib import closing

from pyarrow import parquet


def test_compare_takes_a_table_for_each_database_and_none_for_a_file(cli, write):
    with closing(sqlite3.connect("shop.db")) as connection, connection:
        for name, start in (("january", 0), ("february", 50)):
            connection.execute(f"CREATE TABLE {name} (price)")
            connection.executemany(f"INSERT INTO {name} VALUES (?)", [(start + n % 9 / 2,) for n in range(300)])
    same = write("price\n" + "".join(f"{n % 9 / 2}\n" for n in range(300)))
    options = ["--table", "january", "--encoder", "pca", "--fail-on-drift"]
    assert cli("compare", "shop.db", same, *options)[0] == 0
    assert cli("compare", "shop.db", "shop.db", *options, "--table", "february")[0] == 1


def test_split_writes_to_a_bucket(s3, cli, parquet_file):
    status, printed, _ = cli("split", parquet_file, "--test", 100, "-o", "s3://lake/parts", "--json")
    assert (status, json.loads(printed)["output"]["test"]) == (0, "s3://lake/parts/parcels.test.parquet")
    written = [parquet.read_metadata(io.BytesIO(item.get()["Body"].read())) for item in s3.objects.all()]
    assert [part.num_rows for part in written] == [100, 500]


def test_a_model_may_live_in_a_bucket(s3, cli, parquet_file):
    assert cli("fit", parquet_file, "--encoder", "pca", "-o", "s3://lake/model.safetensors")[0] == 0
    assert cli("compare", "s3://lake/model.safetensors", parquet_file, "--fail-on-drift")[0] == 0
