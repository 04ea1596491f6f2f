"""Downloads from a local web server."""

import base64
import gzip
import shutil
import socket
import ssl
import subprocess
from pathlib import Path
from urllib.request import urlopen

import pytest

from coreset.io.write import default_output
from coreset.sources import open_table
from tests.connectors.responses import CSV, TRUNCATED_CSV, chunked_response, complete_response, response
from tests.refusals import refused


def test_a_url_gives_the_rows_that_the_file_does(web, s3, parquet_file, choose, expected):
    web.responses["/a%20b.parquet"] = [complete_response(parquet_file.read_bytes())]
    s3.upload_file(parquet_file, "in/a b.parquet")
    for url in (parquet_file.as_uri(), f"{web.url}/a b.parquet", "s3://lake/in/a b.parquet", "s3://lake/in/"):
        assert choose(url).indices.tolist() == expected


def test_downloads_may_be_several_compressed_chunked_or_of_no_stated_length(web, read, cli):
    web.responses |= {
        "/a.csv.gz": [complete_response(gzip.compress(CSV))],
        "/b": [chunked_response(CSV)],
        "/c.csv?v=1": [response(CSV)],
    }
    urls = [web.url + path for path in web.responses]
    assert '"rows": 150' in cli("inspect", *urls, "--json")[1]
    assert len(read(urls[::2])["n"]) == 100
    assert default_output(open_table(urls[0])) == Path("a.coreset.csv.gz")
    assert default_output(open_table(urls[2])) == Path("c.coreset.csv")


@pytest.mark.parametrize(
    ("responses", "cause"),
    [
        ([response(TRUNCATED_CSV, f"Content-Length: {len(CSV)}")], "broke off"),
        ([chunked_response(TRUNCATED_CSV, end=b"")], "broke off"),
        ([response(TRUNCATED_CSV), response(CSV)], "broke off"),
        ([b""], "broke off"),
        ([b"HTTP/1.1 401 Unauthorized\r\n\r\n"], "answered 401 Unauthorized"),
        ([response(b"\n<html>Sign in, please", "Content-Type: text/html")], "is a web page"),
        ([complete_response(b"")], "is empty"),
        ([complete_response(b"PAR1\0")], "damaged"),
    ],
)
def test_a_download_that_is_not_the_whole_file_is_refused_without_its_secrets(web, select_error, responses, cause):
    web.responses["/data.csv?token=hunter2"] = list(responses)
    message = select_error(web.url.replace("//", "//me:hunter2@") + "/data.csv?token=hunter2")
    assert cause in message
    assert f"{web.url}/data.csv" in message
    assert "hunter2" not in message


def test_a_response_that_the_caller_opened_is_refused_if_it_breaks_off(web):
    web.responses["/"] = [response(TRUNCATED_CSV, f"Content-Length: {len(CSV)}")]
    with urlopen(web.url) as opened, refused("broke off"):
        open_table(opened)


@pytest.mark.skipif(not shutil.which("openssl"), reason="needs openssl, to make a certificate")
def test_a_secure_server_is_read_only_if_its_certificate_is_trusted(web, select_error, tmp_path, monkeypatch):
    request = "openssl req -x509 -newkey ed25519 -nodes -keyout key -out cert -subj /CN=test"
    subprocess.run([*request.split(), "-addext", "subjectAltName=IP:127.0.0.1"], cwd=tmp_path, check=True)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain("cert", "key")
    web.socket = context.wrap_socket(web.socket, server_side=True)
    web.responses["/"] = [complete_response(CSV)]
    assert "certificate verify failed" in select_error(web.url.replace("http", "https"))
    monkeypatch.setenv("SSL_CERT_FILE", "cert")
    assert open_table(web.url.replace("http", "https")).row_count == 50


def redirect(location):
    return f"HTTP/1.1 302 Found\r\nConnection: close\r\nLocation: {location}\r\n\r\n".encode()


def basic_authorization(login):
    return f"Basic {base64.b64encode(login).decode()}"


def test_a_login_goes_to_the_named_server_alone(web, other_web):
    web.responses |= {"/old": [redirect("/new")], "/new": [redirect(f"{other_web.url}/data")]}
    other_web.responses["/data"] = [complete_response(CSV)]
    assert open_table(web.url.replace("//", "//me:a%40b@") + "/old").row_count == 50
    assert web.logins == [basic_authorization(b"me:a@b")] * 2
    assert other_web.logins == [None]


def test_redirects_that_go_round_are_refused(web):
    web.responses["/"] = [redirect("/")]
    with refused("answered 302 Found"):
        open_table(web.url)


def test_the_proxy_of_the_environment_is_used_unless_it_is_bypassed(web, other_web, monkeypatch):
    url = f"{web.url}/data.csv"
    web.responses["/data.csv"] = [complete_response(TRUNCATED_CSV)]
    other_web.responses[url] = [complete_response(CSV)]
    monkeypatch.setenv("http_proxy", other_web.url.replace("//", "//me:secret@"))
    assert open_table(url).row_count == 30
    monkeypatch.setenv("no_proxy", "")
    assert open_table(url).row_count == 50
    assert other_web.proxy_logins == [basic_authorization(b"me:secret")]


def test_a_closed_port_is_refused_with_the_systems_reason(web):
    with socket.socket() as not_listening:
        not_listening.bind(("127.0.0.1", 0))
        with refused(r"data\.csv: \[Errno \d+\] Connection refused\.$"):
            open_table(f"http://127.0.0.1:{not_listening.getsockname()[1]}/data.csv?token=hunter2")


@pytest.mark.parametrize("status", [b"200 OK", b"206 Partial Content"])
def test_a_range_is_refused_only_if_it_is_not_the_whole_file(web, status):
    for path, body in (("/whole", CSV), ("/part", TRUNCATED_CSV)):
        headers = (f"Content-Length: {len(body)}", f"Content-Range: bytes 0-{len(body) - 1}/{len(CSV)}")
        web.responses[path] = [response(body, *headers).replace(b"200 OK", status)]
    assert open_table(f"{web.url}/whole").row_count == 50
    with refused("broke off"):
        open_table(f"{web.url}/part")


def test_a_busy_server_is_asked_again_when_it_says_but_not_for_ever(web, select_error, monkeypatch):
    pauses = []
    monkeypatch.setattr("urllib3.util.retry.time.sleep", pauses.append)
    unavailable = b"HTTP/1.1 503 Service Unavailable\r\nConnection: close\r\n\r\n"
    too_many = b"HTTP/1.1 429 Too Many Requests\r\nConnection: close\r\nRetry-After: %d\r\n\r\n"
    web.responses["/"] = [too_many % 7, too_many % 86_400, unavailable, complete_response(CSV)]
    assert open_table(web.url).row_count == 50
    assert pauses[:2] == [7, 60]
    web.responses["/?token=hunter2"] = [unavailable]
    assert select_error(f"{web.url}/?token=hunter2").endswith("/: the server answered 503 Service Unavailable.\n")


@pytest.mark.parametrize(
    "arguments",
    [["cache", "{}"], ["cache", "list", "{}"], ["cache", "--cache-dir={}"], ["{}"], ["select", "--seed", "{}"]],
)
def test_a_url_in_the_wrong_place_is_refused_without_its_secrets(cli, arguments, tmp_path):
    for url in (
        "postgresql://me:hunter2'\\@127.0.0.1/shop",
        "http://127.0.0.1/a?sig=hunter2",
        "host=a password=hunter2",
    ):
        if "://" in url or "--cache-dir={}" not in arguments:
            status, printed, error = cli(*(argument.format(url) for argument in arguments))
            assert status == 2
            assert "hunter2" not in printed + error
    assert not list(tmp_path.iterdir())
