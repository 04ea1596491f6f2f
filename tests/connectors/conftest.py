"""Real servers on the loopback address, and the table that every source holds."""

import os
import shutil
import socket
import subprocess
import sys
import tempfile
import time
from datetime import UTC, datetime, timedelta
from decimal import Decimal
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from threading import Thread

import numpy as np
import pyarrow as pa
import pytest
from pyarrow import parquet

import coreset

ROWS = 600


@pytest.fixture(scope="session")
def parcels():
    random = np.random.default_rng(0)
    start = datetime(2024, 1, 1, tzinfo=UTC)
    return pa.table(
        {
            "depot": random.choice(["north", "south", "east"], ROWS),
            "weight": pa.array(random.gamma(4, 2, ROWS), mask=random.random(ROWS) < 0.1),
            "items": random.poisson(30, ROWS),
            "price": pa.array([Decimal(int(c)) / 100 for c in random.integers(9_999, size=ROWS)], pa.decimal128(8, 2)),
            "sent": [start + timedelta(seconds=int(second)) for second in random.integers(10**7, size=ROWS)],
        }
    )


@pytest.fixture(scope="session")
def choose():
    return lambda data, **options: coreset.select(data, 40, encoder="pca", trials=5, cache=False, **options)


@pytest.fixture(scope="session")
def parquet_file(parcels, tmp_path_factory):
    path = tmp_path_factory.mktemp("parent") / "parcels.parquet"
    parquet.write_table(parcels, path)
    return path


@pytest.fixture(scope="session")
def expected(choose, parquet_file):
    """The rows that are chosen from Parquet."""
    return choose(parquet_file).indices.tolist()


@pytest.fixture(autouse=True)
def small_groups(monkeypatch):
    monkeypatch.setattr("coreset.io.streams.GROUP_BYTES", 5_000)


@pytest.fixture
def refused(cli, tmp_path, tmp_path_factory, monkeypatch):
    """Runs `select`, which must fail in one line and leave no file, temporary or not. Gives that line."""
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


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


@pytest.fixture(scope="session")
def postgres_url():
    """A server of its own on a temporary folder. Its password is s3cret/@."""
    folders = [*os.get_exec_path(), *map(str, Path("/usr/lib/postgresql").glob("*/bin"))]
    initdb = shutil.which("initdb", path=os.pathsep.join(folders))
    if not initdb:
        pytest.skip("Postgres is not installed. `make test` installs it.")
    user = "nobody" if os.geteuid() == 0 else None  # the server will not run as root
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "password").write_text("s3cret/@")
        for path in (folder, Path(folder, "password")) if user else ():
            shutil.chown(path, user)

        def run(program, *arguments):
            command = [Path(initdb).resolve().with_name(program), "-D", "data", *arguments]
            subprocess.run(command, cwd=folder, user=user, check=True, stdout=subprocess.DEVNULL)

        port = free_port()
        run("initdb", "-U", "me", "--pwfile", "password", "-A", "scram-sha-256", "-E", "UTF8", "--no-locale", "-N")
        run("pg_ctl", "start", "-l", "log", "-o", f"-h 127.0.0.1 -p {port} -k '' -F")
        yield f"postgresql://me:s3cret%2F%40@127.0.0.1:{port}/postgres"
        run("pg_ctl", "stop", "-m", "immediate")


class Handler(BaseHTTPRequestHandler):
    """Gives each path the raw answers that the server holds for it, the last one again and again, and hangs up."""

    def do_GET(self):
        answers = self.server.answers.get(self.path, [b"HTTP/1.1 404 Not Found\r\n\r\n"])
        self.server.logins.append(self.headers["Authorization"])
        self.wfile.write(answers.pop(0) if answers[1:] else answers[0])

    def do_HEAD(self):
        self.wfile.write(self.server.answers[self.path][0].partition(b"\r\n\r\n")[0] + b"\r\n\r\n")


@pytest.fixture
def web(monkeypatch):
    monkeypatch.setenv("no_proxy", "*")
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.answers, server.logins, server.url = {}, [], f"http://127.0.0.1:{server.server_port}"
        Thread(target=server.serve_forever, args=(0.01,)).start()
        yield server
        server.shutdown()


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
