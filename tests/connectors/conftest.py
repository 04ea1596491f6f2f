"""Real servers on the loopback address, and builders of small image datasets."""

import io
import os
import socket
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from threading import Thread

import numpy as np
import pytest
from PIL import Image

from coreset.errors import CoresetError
from coreset.io.write import Output, write_rows
from coreset.sources import open_table
from tests.parcels import choose, expected, parcels, parquet_file, small_row_groups  # noqa: F401
from tests.servers import free_port


@pytest.fixture
def select_error(cli, tmp_path, tmp_path_factory, monkeypatch):
    """Run `select`, which must fail with one line and leave no file behind, temporary or not. Return that line."""
    temporary = tmp_path_factory.mktemp("temporary")
    monkeypatch.setattr(tempfile, "tempdir", str(temporary))

    def run(*arguments):
        before = set(tmp_path.iterdir())
        status, printed, error = cli("select", *arguments, "--size", 2, "--encoder", "pca")
        assert (status, printed, error.count("\n")) == (2, "", 1), error
        assert set(tmp_path.iterdir()) == before
        assert not list(temporary.iterdir())
        assert str(temporary) not in error
        return error

    return run


class Handler(BaseHTTPRequestHandler):
    """Send the next raw response that the server holds for the path, repeating the last one, and then hang up."""

    def do_GET(self):
        responses = self.server.responses.get(self.path, [b"HTTP/1.1 404 Not Found\r\n\r\n"])
        self.server.logins.append(self.headers["Authorization"])
        self.server.proxy_logins.append(self.headers["Proxy-Authorization"])
        self.wfile.write(responses.pop(0) if responses[1:] else responses[0])

    def do_HEAD(self):
        self.wfile.write(self.server.responses[self.path][0].partition(b"\r\n\r\n")[0] + b"\r\n\r\n")


@contextmanager
def web_server():
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.url = f"http://127.0.0.1:{server.server_port}"
        server.responses = {}
        server.logins = []
        server.proxy_logins = []
        Thread(target=server.serve_forever, args=(0.01,)).start()
        yield server
        server.shutdown()


@pytest.fixture
def web(monkeypatch):
    monkeypatch.setenv("no_proxy", "*")
    with web_server() as server:
        yield server


@pytest.fixture
def other_web():
    with web_server() as server:
        yield server


@pytest.fixture(scope="session")
def s3_endpoint():
    pytest.importorskip("moto")
    port = free_port()
    command = [sys.executable, "-m", "moto.server", "-H", "127.0.0.1", "-p", str(port)]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as server:
        while not is_listening(port):
            assert server.poll() is None, "moto did not start"
            time.sleep(0.05)
        yield f"http://127.0.0.1:{port}"
        server.terminate()


def is_listening(port):
    with socket.socket() as client:
        return client.connect_ex(("127.0.0.1", port)) == 0


@pytest.fixture
def dummy_credentials(monkeypatch):
    """Nothing of the machine's own AWS settings is used, and no metadata service is asked."""
    for name in [name for name in os.environ if name.startswith("AWS_")]:
        monkeypatch.delenv(name)
    settings = {"ACCESS_KEY_ID": "dummy", "SECRET_ACCESS_KEY": "dummy", "REGION": "us-east-1", "ALLOW_HTTP": "true"}
    settings |= {"EC2_METADATA_DISABLED": "true", "CONFIG_FILE": os.devnull, "SHARED_CREDENTIALS_FILE": os.devnull}
    for name, value in settings.items():
        monkeypatch.setenv(f"AWS_{name}", value)
    monkeypatch.setenv("no_proxy", "127.0.0.1")


@pytest.fixture
def s3(s3_endpoint, dummy_credentials, monkeypatch):
    """boto3's view of s3://lake, which starts empty."""
    import boto3

    monkeypatch.setenv("AWS_ENDPOINT_URL", s3_endpoint)
    bucket = boto3.Session("dummy", "dummy").resource("s3", "us-east-1", endpoint_url=s3_endpoint).Bucket("lake")
    bucket.create()
    yield bucket
    bucket.objects.delete()


@pytest.fixture
def make_dataset(write, tmp_path):
    """Write files under a folder, and give the folder. A content of None is a small image unlike the others."""
    rng = np.random.default_rng(0)

    def image():
        content = io.BytesIO()
        Image.fromarray(rng.integers(0, 256, (4, 4, 3), np.uint8)).save(content, "PNG")
        return content.getvalue()

    def make_dataset(files, folder="data"):
        for name, content in files.items():
            write(image() if content is None else content, f"{folder}/{name}")
        return tmp_path / folder

    return make_dataset


@pytest.fixture
def write_subset(tmp_path):
    """Write the images of these stems, and give the names of the files that the output holds."""

    def write_subset(data, *stems, **options):
        table = open_table(data)
        rows = np.flatnonzero([image.stem in stems for image in table.images])
        write_rows(table, rows, Output(tmp_path / "out", **options))
        files = (file for file in (tmp_path / "out").rglob("*") if file.is_file())
        return {file.relative_to(tmp_path / "out").as_posix() for file in files}

    return write_subset


@pytest.fixture
def open_error():
    """The one line with which some data is refused."""

    def open_error(data):
        with pytest.raises(CoresetError) as caught:
            open_table(data)
        assert "\n" not in str(caught.value)
        return str(caught.value)

    return open_error
