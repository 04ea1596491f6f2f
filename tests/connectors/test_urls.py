import base64
import gzip
import io
import shutil
import ssl
import subprocess
from pathlib import Path
from urllib.request import urlopen

import pytest
from pyarrow import parquet

from coreset.io.atomic import all_or_none, path_in
from coreset.io.paths import display_name
from coreset.io.write import default_output
from coreset.sources import open_table
from tests.refusals import refused

LINES = b"n,half\n" + b"".join(b"%d,%.1f\n" % (number, number / 2) for number in range(50))
SHORT = LINES[: LINES.index(b"30,")]  # it ends at a line's end, so only its length gives it away


def answer(body, *headers):
    return b"\r\n".join([b"HTTP/1.1 200 OK", b"Connection: close", *map(str.encode, headers), b"", body])


def whole(body):
    return answer(body, f"Content-Length: {len(body)}")


def chunked(body, end=b"0\r\n\r\n"):
    return answer(b"%x\r\n%s\r\n%s" % (len(body), body, end), "Transfer-Encoding: chunked")


def test_a_url_gives_the_rows_that_the_file_does(web, s3, parquet_file, choose, expected):
    web.answers["/a%20b.parquet"] = [whole(parquet_file.read_bytes())]
    s3.upload_file(parquet_file, "in/a b.parquet")
    for url in (parquet_file.as_uri(), f"{web.url}/a b.parquet", "s3://lake/in/a b.parquet", "s3://lake/in/"):
        assert choose(url).indices.tolist() == expected


def test_downloads_may_be_several_packed_chunked_or_of_no_stated_length(web, read, cli):
    web.answers |= {"/a.csv.gz": [whole(gzip.compress(LINES))], "/b": [chunked(LINES)], "/c.csv?v=1": [answer(LINES)]}
    urls = [web.url + path for path in web.answers]
    assert '"rows": 150' in cli("inspect", *urls, "--json")[1]
    assert len(read(urls[::2])["n"]) == 100
    assert default_output(open_table(urls[0])) == Path("a.coreset.csv.gz")
    assert default_output(open_table(urls[2])) == Path("c.coreset.csv")


@pytest.mark.parametrize(
    ("answers", "cause"),
    [
        ([answer(SHORT, f"Content-Length: {len(LINES)}")], "broke off"),
        ([chunked(SHORT, end=b"")], "broke off"),
        ([answer(SHORT), answer(LINES)], "broke off"),
        ([b""], "broke off"),
        ([b"HTTP/1.1 401 Unauthorized\r\n\r\n"], "answered 401 Unauthorized"),
        ([answer(b"\n<html>Sign in, please", "Content-Type: text/html")], "is a web page"),
        ([whole(b"")], "is empty"),
        ([whole(b"PAR1\0")], "damaged"),
    ],
)
def test_a_download_that_is_not_the_whole_file_is_refused_without_its_secrets(web, refused, answers, cause):
    web.answers["/data.csv?token=hunter2"] = list(answers)
    message = refused(web.url.replace("//", "//me:hunter2@") + "/data.csv?token=hunter2")
    assert cause in message
    assert f"{web.url}/data.csv" in message
    assert "hunter2" not in message


def test_a_response_that_the_caller_opened_is_refused_if_it_breaks_off(web):
    web.answers["/"] = [answer(SHORT, f"Content-Length: {len(LINES)}")]
    with urlopen(web.url) as response, refused("broke off"):
        open_table(response)


@pytest.mark.skipif(not shutil.which("openssl"), reason="needs openssl, to make a certificate")
def test_a_secure_server_is_read_only_if_its_certificate_is_trusted(web, refused, tmp_path, monkeypatch):
    request = "openssl req -x509 -newkey ed25519 -nodes -keyout key -out cert -subj /CN=test"
    subprocess.run([*request.split(), "-addext", "subjectAltName=IP:127.0.0.1"], cwd=tmp_path, check=True)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain("cert", "key")
    web.socket = context.wrap_socket(web.socket, server_side=True)
    web.answers["/"] = [whole(LINES)]
    assert "certificate verify failed" in refused(web.url.replace("http", "https"))
    monkeypatch.setenv("SSL_CERT_FILE", "cert")
    assert open_table(web.url.replace("http", "https")).row_count == 50


def test_a_login_goes_to_the_named_server_alone(web):
    web.answers |= {"/old": [b"HTTP/1.1 302 Found\r\nLocation: /new\r\n\r\n"], "/new": [whole(LINES)]}
    assert open_table(web.url.replace("//", "//me:a%40b@") + "/old").row_count == 50
    assert web.logins == [f"Basic {base64.b64encode(b'me:a@b').decode()}", None]


@pytest.mark.parametrize(
    ("url", "name"),
    [
        ("https://host:8080/package@1.0/a.csv?sig=x", "https://host:8080/package@1.0/a.csv"),
        ("https://me:a/b?c@host/a.csv", "https://host/a.csv"),
        (Path("postgres://me:a@b@host/shop"), "postgres://host/shop"),
        ("hf://datasets/me/set@v1/part-?.csv", "hf://datasets/me/set@v1/part-?.csv"),
        ("C://data/a.csv", "C://data/a.csv"),
    ],
)
def test_a_name_loses_its_secrets_and_nothing_else(url, name):
    assert display_name(url) == name


def test_folders_and_patterns_in_a_bucket_are_read_as_local_ones_are(s3, read):
    keys = ["year=2023/a.csv", "year=2024/b.csv", "_staging/c.csv", "README.md"]
    for number, key in enumerate(keys):
        s3.put_object(Key=f"sales/{key}", Body=f"n\n{number}\n")
    table = open_table("s3://lake/sales")
    assert read(table) == read("s3://lake/sales/*/?.csv") == {"n": ["0", "1"], "year": ["2023", "2024"]}
    assert read(["s3://lake/sales/*/a.csv", "s3://lake/sales/year=*/*.csv"]) == read(table)
    assert (table.name, default_output(table)) == ("s3://lake/sales", Path("sales.coreset.csv"))


def test_what_a_bucket_cannot_give_is_refused(s3, refused, write):
    for key in ("table/data/a.csv", "table/metadata/v1.metadata.json", "pets/cat.png"):
        s3.put_object(Key=key, Body=LINES)
    assert "no such file or folder" in refused("s3://lake/nothing.csv")
    assert "s3://nowhere/a.csv" in refused("s3://nowhere/a.csv")
    assert "No file matches s3://lake/pets/*.csv" in refused("s3://lake/pets/*.csv")
    assert "s3://lake/table is a table in the Iceberg format" in refused("s3://lake/table/data/*.csv")
    assert "holds images" in refused("s3://lake/pets")
    assert "is an image" in refused("s3://lake/pets/cat.png")
    assert "no bucket" in refused("s3://")
    assert "all in one bucket" in refused("s3://lake/table/data/a.csv", write(LINES))
    assert "hunter2" not in refused("s3://key:hunter2@lake/a.csv")


def test_an_object_that_breaks_off_is_refused(web, dummy_credentials, refused, monkeypatch):
    monkeypatch.setenv("AWS_ENDPOINT_URL", web.url)
    web.answers["/lake/a.csv"] = [answer(SHORT, f"Content-Length: {len(LINES)}")]
    assert "s3://lake/a.csv" in refused("s3://lake/a.csv")
    assert web.logins


def keys_in(bucket):
    return sorted(item.key for item in bucket.objects.all() if not item.key.endswith("/"))


def test_outputs_go_to_a_bucket_under_the_rules_for_files(s3, cli, refused, parquet_file, parcels, tmp_path):
    s3.upload_file(parquet_file, "in.parquet")
    outputs = ["-o", "s3://lake/out/a.parquet", "--indices", (tmp_path / "a b.txt").as_uri()]
    assert cli("select", "s3://lake/in.parquet", "--size", 9, "--encoder", "pca", *outputs)[0] == 0
    written = parquet.read_table(io.BytesIO(s3.Object("out/a.parquet").get()["Body"].read()))
    assert written.equals(parcels.take(list(map(int, Path("a b.txt").read_text().split()))))
    assert "Add --force" in refused(parquet_file, "-o", "s3://lake/out/a.parquet")
    assert "is the input" in refused("s3://lake/in.parquet", "-o", "s3://lake/in.parquet", "--force")
    assert "is a folder" in refused(parquet_file, "--indices", "s3://lake/out")
    assert "no bucket nowhere" in refused(parquet_file, "-o", "s3://nowhere/a.csv")
    assert "Name a file, or an s3://" in refused(parquet_file, "-o", "http://127.0.0.1/a.csv")
    assert keys_in(s3) == ["in.parquet", "out/a.parquet"]


def test_a_failure_leaves_nothing_new_in_a_bucket(s3, refused, write):
    assert "cannot hold" in refused(write('text\n"a\nb"\nc d\n'), "-o", "s3://lake/a.txt")
    s3.put_object(Key="parts/old.csv")
    places = [path_in("s3://lake/parts/", name) for name in ("old.csv", "new.csv", "never.csv")]
    with pytest.raises(KeyboardInterrupt), all_or_none("s3://lake/parts/", places):
        s3.put_object(Key="parts/new.csv")
        raise KeyboardInterrupt
    assert keys_in(s3) == ["parts/old.csv"]
