"""Reading from and writing to a bucket, on a local S3 server."""

import io
import json
from pathlib import Path

import pytest
from pyarrow import parquet

import coreset
from coreset.io import remote
from coreset.io.atomic import atomic_file
from coreset.io.write import default_output
from coreset.sources import open_table
from tests.connectors.responses import CSV, TRUNCATED_CSV, response


def test_split_writes_to_a_bucket(s3, cli, parquet_file):
    status, printed, _ = cli("split", parquet_file, "--test", 100, "-o", "s3://lake/parts", "--json")
    assert (status, json.loads(printed)["output"]["test"]) == (0, "s3://lake/parts/parcels.test.parquet")
    written = [parquet.read_metadata(io.BytesIO(item.get()["Body"].read())) for item in s3.objects.all()]
    assert [part.num_rows for part in written] == [100, 500]


def test_a_model_may_live_in_a_bucket(s3, cli, parquet_file):
    assert cli("fit", parquet_file, "--encoder", "pca", "-o", "s3://lake/model.safetensors")[0] == 0
    assert cli("compare", "s3://lake/model.safetensors", parquet_file, "--fail-on-drift")[0] == 0


def test_folders_and_patterns_in_a_bucket_are_read_as_local_ones_are(s3, read):
    keys = ["year=2023/a.csv", "year=2024/b.csv", "_staging/c.csv", "README.md"]
    for number, key in enumerate(keys):
        s3.put_object(Key=f"sales/{key}", Body=f"n\n{number}\n")
    table = open_table("s3://lake/sales")
    assert read(table) == read("s3://lake/sales/*/?.csv") == {"n": ["0", "1"], "year": ["2023", "2024"]}
    assert read(["s3://lake/sales/*/a.csv", "s3://lake/sales/year=*/*.csv"]) == read(table)
    assert (table.name, default_output(table)) == ("s3://lake/sales", Path("sales.coreset.csv"))


def test_what_a_bucket_cannot_give_is_refused(s3, select_error, write):
    for key in ("table/data/a.csv", "table/metadata/v1.metadata.json", "pets/cat.png"):
        s3.put_object(Key=key, Body=CSV)
    assert "no such file or folder" in select_error("s3://lake/nothing.csv")
    assert "s3://nowhere/a.csv" in select_error("s3://nowhere/a.csv")
    assert "No file matches s3://lake/pets/*.csv" in select_error("s3://lake/pets/*.csv")
    assert "s3://lake/table is a table in the Iceberg format" in select_error("s3://lake/table/data/*.csv")
    assert "holds remote images" in select_error("s3://lake/pets")
    assert "is a remote image" in select_error("s3://lake/pets/cat.png")
    assert "no bucket" in select_error("s3://")
    assert "all in one bucket" in select_error("s3://lake/table/data/a.csv", write(CSV))
    assert "hunter2" not in select_error("s3://key:hunter2@lake/a.csv")


def test_an_object_that_breaks_off_is_refused(web, dummy_credentials, select_error, monkeypatch):
    monkeypatch.setenv("AWS_ENDPOINT_URL", web.url)
    web.responses["/lake/a.csv"] = [response(TRUNCATED_CSV, f"Content-Length: {len(CSV)}")]
    assert "s3://lake/a.csv" in select_error("s3://lake/a.csv")
    assert web.logins


def keys_in(bucket):
    return sorted(item.key for item in bucket.objects.all() if not item.key.endswith("/"))


def test_outputs_go_to_a_bucket_under_the_rules_for_files(s3, cli, select_error, parquet_file, parcels, tmp_path):
    s3.upload_file(parquet_file, "in.parquet")
    outputs = ["-o", "s3://lake/out/a.parquet", "--indices", (tmp_path / "a b.txt").as_uri()]
    assert cli("select", "s3://lake/in.parquet", "--size", 9, "--encoder", "pca", *outputs)[0] == 0
    written = parquet.read_table(io.BytesIO(s3.Object("out/a.parquet").get()["Body"].read()))
    assert written.equals(parcels.take(list(map(int, Path("a b.txt").read_text().split()))))
    assert "Add --force" in select_error(parquet_file, "-o", "s3://lake/out/a.parquet")
    assert "is the input" in select_error("s3://lake/in.parquet", "-o", "s3://lake/in.parquet", "--force")
    assert "is a folder" in select_error(parquet_file, "--indices", "s3://lake/out")
    assert "no bucket nowhere" in select_error(parquet_file, "-o", "s3://nowhere/a.csv")
    assert "Give a local path, or an s3://" in select_error(parquet_file, "-o", "http://127.0.0.1/a.csv")
    assert keys_in(s3) == ["in.parquet", "out/a.parquet"]


def test_a_failure_leaves_a_bucket_as_it_was(s3, select_error, write, monkeypatch):
    assert "cannot hold" in select_error(write('text\n"a\nb"\nc d\n'), "-o", "s3://lake/a.txt")
    s3.put_object(Key="parts/old.csv", Body="old")
    upload = remote.upload_object

    def interrupt_the_last(file, url):
        if url.endswith("never.csv"):
            raise KeyboardInterrupt
        upload(file, url)

    monkeypatch.setattr(remote, "upload_object", interrupt_the_last)
    with pytest.raises(KeyboardInterrupt), coreset.transaction():
        for name in ("old.csv", "new.csv", "never.csv"):
            with atomic_file(f"s3://lake/parts/{name}") as file:
                file.write(b"new")
    assert keys_in(s3) == ["parts/old.csv"]
    assert s3.Object("parts/old.csv").get()["Body"].read() == b"old"


def test_a_bucket_keeps_its_inputs_and_loses_its_stale_parts(s3, parquet_file):
    coreset.split(parquet_file, folds=2).write("s3://lake/parts")
    coreset.split(parquet_file).write("s3://lake/parts", force=True)
    assert keys_in(s3) == ["parts/parcels.test.parquet", "parts/parcels.train.parquet"]
    chosen = coreset.select(parquet_file, 5, encoder="pca", exclude_rows="s3://lake/parts/*.test.parquet")
    with pytest.raises(coreset.CoresetError, match="is the input"):
        chosen.write("s3://lake/parts/parcels.test.parquet", force=True)


def test_a_bucket_has_its_card_and_its_parquet_without_an_extension_read(s3, parquet_file):
    s3.put_object(Key="hub/README.md", Body="---\nconfigs:\n- {config_name: x, data_files: 'a/*'}\n---\n")
    for key in ("a/000000_0", "a/000001_0", "b/000000_0"):
        s3.upload_file(parquet_file, f"hub/{key}")
    assert open_table("s3://lake/hub").row_count == 1200
