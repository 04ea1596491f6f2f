"""Each store's real client against a stand-in on the loopback address, which grants only the rights that it is told to.

A client that is not anonymous is always given made-up credentials, so that it asks no metadata service for any.
"""

import base64
import json
import os
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from threading import Thread
from urllib.parse import parse_qsl, unquote, urlsplit

import pyarrow as pa
import pytest
from pyarrow import fs

from coreset.io import remote
from coreset.sources import open_table
from tests.connectors.responses import CSV

MODIFIED = "Mon, 01 Jan 2024 00:00:00 GMT"
MODIFIED_ISO = "2024-01-01T00:00:00.000Z"
AZURE_KEY = base64.b64encode(b"made up").decode()


class StoreHandler(BaseHTTPRequestHandler):
    """The few requests of S3, Google Cloud Storage and Azure that reading and writing the bucket "lake" needs."""

    def answer(self):
        url = urlsplit(self.path)
        self.query = dict(parse_qsl(url.query, keep_blank_values=True))
        self.key = unquote(url.path).partition("/lake")[2].removeprefix("/")
        login = self.headers["Authorization"] or self.query.get("sig")
        self.server.logins.append(login)
        self.rights = self.server.user_rights if login else self.server.public_rights
        self.send(*{"s3": self.s3, "gs": self.gs, "az": self.az}[self.server.scheme]())

    do_GET = do_HEAD = do_PUT = do_POST = answer

    def send(self, status, body=b"", headers=()):
        body = body.encode() if isinstance(body, str) else body
        self.send_response(status)
        common = {"Content-Length": len(body), "ETag": '"1"', "Last-Modified": MODIFIED, "Connection": "close"}
        common |= {
            "Content-Type": "application/xml" if body else "text/plain",
            "x-ms-request-id": 1,
            "x-ms-version": "2024-08-04",
        }
        for name, value in (common | dict(headers)).items():
            self.send_header(name, value)
        self.end_headers()
        if self.command != "HEAD":
            self.wfile.write(body)

    def log_message(self, *_):
        pass

    def read_body(self):
        if not self.headers["Transfer-Encoding"]:
            return self.rfile.read(int(self.headers["Content-Length"] or 0))
        body = b""
        while size := int(self.rfile.readline(), 16):
            body += self.rfile.read(size + 2)[:-2]
        self.rfile.readline()
        return body

    def listed(self):
        return {key: len(body) for key, body in self.server.objects.items() if key.startswith(self.query["prefix"])}

    def content(self, headers=()):
        if "get" not in self.rights:
            return (403,)
        if self.key not in self.server.objects:
            return (404 if "list" in self.rights else 403,)
        body = self.server.objects[self.key]
        if not (wanted := self.headers["Range"] or self.headers["x-ms-range"]):
            return 200, body, headers
        first, last = (int(end or len(body)) for end in wanted.removeprefix("bytes=").split("-"))
        part = body[first : last + 1]
        return 206, part, dict(headers) | {"Content-Range": f"bytes {first}-{first + len(part) - 1}/{len(body)}"}

    def s3(self):
        if self.command in ("PUT", "POST"):
            body = self.read_body()
            if "put" not in self.rights:
                return (403,)
            if self.command == "PUT":
                self.server.objects[self.key] = body
                return (200,)
            action = "Initiate" if "uploads" in self.query else "Complete"
            return 200, f"<{action}MultipartUploadResult><UploadId>1</UploadId></{action}MultipartUploadResult>"
        if self.key:
            return self.content()
        if "list" not in self.rights:
            return 403, "<Error><Code>AccessDenied</Code><Message>Access Denied</Message></Error>"
        entry = f"<Contents><Key>{{}}</Key><Size>{{}}</Size><LastModified>{MODIFIED_ISO}</LastModified></Contents>"
        return (
            200,
            f"<ListBucketResult>{''.join(entry.format(*item) for item in self.listed().items())}</ListBucketResult>",
        )

    def gs(self):
        self.key = self.key.removeprefix("o").removeprefix("/")
        if not self.key:
            items = [{"bucket": "lake", "name": key, "size": str(size)} for key, size in self.listed().items()]
            return 200, json.dumps({"items": items})
        if self.query.get("alt") == "media" or self.key not in self.server.objects:
            return self.content()
        size = len(self.server.objects[self.key])
        return 200, json.dumps({"bucket": "lake", "name": self.key, "size": str(size), "generation": "1"})

    def az(self):
        if "action" in self.query:  # This asks the Data Lake service, which is taken to refuse anonymous requests.
            return (400 if self.server.logins[-1] else 401,)
        if self.query.get("comp") != "list":
            headers = {"x-ms-creation-time": MODIFIED, "x-ms-blob-type": "BlockBlob", "x-ms-server-encrypted": "true"}
            return self.content(headers)
        if "list" not in self.rights:
            return (403,)
        properties = (
            f"<Properties><Last-Modified>{MODIFIED}</Last-Modified><Content-Length>{{}}</Content-Length></Properties>"
        )
        blobs = "".join(
            f"<Blob><Name>{key}</Name>{properties.format(size)}</Blob>" for key, size in self.listed().items()
        )
        return 200, f"<EnumerationResults><Blobs>{blobs}</Blobs><NextMarker/></EnumerationResults>"


@pytest.fixture
def store(request, dummy_credentials, monkeypatch):
    """A public bucket of the scheme that the test names, and an environment with no credentials."""
    for name in list(os.environ):
        if name.startswith(("AZURE_", "GOOGLE_", "AWS_ACCESS_KEY_ID", "AWS_SECRET", "AWS_ALLOW_HTTP")):
            monkeypatch.delenv(name)
    with ThreadingHTTPServer(("127.0.0.1", 0), StoreHandler) as server:
        server.scheme = request.param
        server.url = f"http://127.0.0.1:{server.server_port}"
        server.objects = {"sales/a.csv": CSV, "sales/b.csv": CSV}
        server.public_rights = server.user_rights = {"get", "list"}
        server.logins = []
        monkeypatch.setenv("AWS_ENDPOINT_URL_S3", server.url)
        monkeypatch.setenv("STORAGE_EMULATOR_HOST", server.url)
        monkeypatch.setenv("AZURE_STORAGE_ENDPOINT", f"{server.url}/account")
        monkeypatch.setenv("AZURE_STORAGE_ACCOUNT_NAME", "account")
        Thread(target=server.serve_forever, args=(0.01,)).start()
        yield server
        server.shutdown()


def stores(*schemes):
    return pytest.mark.parametrize("store", schemes, indirect=True)


@pytest.fixture
def s3_key(store, monkeypatch):
    monkeypatch.setenv("AWS_ACCESS_KEY_ID", "dummy")
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "dummy")


@pytest.fixture
def only_anonymous_clients(monkeypatch):
    """Fail before any client could go looking for the machine's own credentials."""
    file_system = remote._file_system

    def checked(url, anonymous):
        if not anonymous:
            pytest.fail("A client that is not anonymous was asked for.")
        return file_system(url, anonymous)

    monkeypatch.setattr(remote, "_file_system", checked)


@stores("s3", "gs", "az")
def test_a_public_bucket_needs_no_credentials(store, only_anonymous_clients):
    url = f"{store.scheme}://lake/sales"
    assert open_table([f"{url}/a.csv", f"{url}/b.csv"]).row_count == 100
    if store.scheme != "az":  # There, pyarrow asks the Data Lake service before it lists anything.
        assert open_table(url).row_count == open_table(f"{url}/*.csv").row_count == 100
    assert set(store.logins) == {None}


@stores("s3")
def test_a_public_object_is_read_even_if_the_credentials_are_refused(store, s3_key):
    store.user_rights, store.public_rights = set(), {"get"}
    assert open_table("s3://lake/sales/a.csv").row_count == 50


@stores("s3")
def test_a_bucket_whose_listing_alone_is_public_is_not_read_anonymously(store, only_anonymous_clients):
    store.public_rights = {"list"}
    assert not remote.reads_anonymously("s3://lake/sales")


@stores("az")
@pytest.mark.parametrize(("name", "value"), [("ACCOUNT_KEY", AZURE_KEY), ("SAS_TOKEN", "sv=1&sig=hunter2")])
def test_a_private_container_is_read_with_a_key_or_a_token_that_is_never_shown(
    store, monkeypatch, select_error, name, value
):
    store.public_rights = set()
    monkeypatch.setenv(f"AZURE_STORAGE_{name}", value)
    assert open_table("az://lake/sales").row_count == 100
    assert remote.object_exists("az://lake/sales/a.csv")
    store.user_rights = set()
    message = select_error("az://lake/sales")
    assert "403" in message
    assert "hunter2" not in message


@stores("az")
def test_azure_s_own_servers_are_named_after_the_account(store, monkeypatch):
    """The clients are only constructed, which makes no request."""
    monkeypatch.delenv("AZURE_STORAGE_ENDPOINT")
    monkeypatch.setenv("AZURE_STORAGE_ACCOUNT_KEY", AZURE_KEY)
    assert remote._file_system("az://lake/a", False).equals(fs.AzureFileSystem("account", account_key=AZURE_KEY))
    assert isinstance(remote._file_system("az://lake/a", True), fs.AzureFileSystem)


def test_the_hub_s_client_is_constructed(monkeypatch):
    hub = pytest.importorskip("huggingface_hub")
    assert isinstance(remote._file_system("hf://datasets/a/b", False).handler.fs, hub.HfFileSystem)


@stores("s3")
@pytest.mark.parametrize("rights", [{"put"}, {"put", "list"}])
def test_an_object_that_may_not_be_read_is_replaced_only_by_force(store, s3_key, cli, select_error, write, rights):
    store.user_rights, store.public_rights, store.objects = rights, set(), {"data.test.csv": b"old"}
    output = "-o", "s3://lake/data.test.csv"
    assert "may not read it or list the bucket. Add --force" in select_error(write(CSV), *output)
    assert "--force" in cli("split", write(CSV), "-o", "s3://lake")[2]
    assert store.objects == {"data.test.csv": b"old"}
    assert cli("select", write(CSV), "--size", 50, "--encoder", "pca", "--trials", 2, *output, "--force")[0] == 0
    assert CSV in store.objects["data.test.csv"]


@stores("s3")
def test_writing_needs_no_right_to_list(store, s3_key, cli, select_error, write):
    store.user_rights, store.public_rights = {"get", "put"}, set()
    quick = ["--encoder", "pca", "--trials", 2, "--force"]
    assert cli("select", "s3://lake/sales/a.csv", "--size", 50, "-o", "s3://lake/out/a.csv", *quick)[0] == 0
    assert CSV in store.objects["out/a.csv"]
    assert "Add --force" in select_error(write(CSV), "-o", "s3://lake/out/a.csv")
    assert cli("split", write(CSV), "-o", "s3://lake/parts", "--force")[0] == 0
    assert {"parts/data.train.csv", "parts/data.test.csv"} < set(store.objects)


@stores("s3")
def test_a_delta_table_is_read_at_a_plain_http_endpoint_and_a_failure_names_its_cause(
    store, s3_key, tmp_path, read, open_error
):
    pytest.importorskip("deltalake").write_deltalake(tmp_path, pa.table({"n": [1, 2]}))
    files = [file for file in tmp_path.rglob("*") if file.is_file()]
    store.objects = {f"t/{file.relative_to(tmp_path).as_posix()}": file.read_bytes() for file in files}
    for store.user_rights, store.public_rights in (({"get", "list"}, set()), (set(), {"get", "list"})):
        assert read("s3://lake/t") == {"n": [1, 2]}
    store.user_rights, store.public_rights = {"list"}, set()
    assert "403" in open_error("s3://lake/t")
