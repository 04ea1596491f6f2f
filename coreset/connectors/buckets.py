"""Object stores and the Hugging Face Hub, with the credentials that their libraries find."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import timedelta
from pathlib import Path

from pyarrow import fs

from coreset.connectors.extras import require
from coreset.errors import CoresetError
from coreset.io.paths import display_name, scheme_of, split_login, summarize_error


@contextmanager
def connected(url: str, verb: str) -> Iterator[tuple[fs.FileSystem, str]]:
    """The store, and the URL's path in it. Whatever the store raises meanwhile becomes one line."""
    scheme, path = scheme_of(url), url.partition("://")[2].rstrip("/")
    if split_login(url)[0]:
        raise CoresetError(f"Cannot {verb} {display_name(url)}: credentials go in the environment, and not in the URL.")
    if not (bucket := path.partition("/")[0]):
        raise CoresetError(f"Cannot {verb} {url}: it names no bucket.")
    try:
        yield _store(scheme, bucket), path
    except CoresetError:
        raise
    except Exception as error:  # the Hub's client lets through the errors of whichever HTTP library it uses
        raise CoresetError(f"Cannot {verb} {url}: {summarize_error(error)}.") from error


def _store(scheme: str, bucket: str) -> fs.FileSystem:
    if scheme == "s3":
        endpoint = os.environ.get("AWS_ENDPOINT_URL_S3") or os.environ.get("AWS_ENDPOINT_URL")
        return fs.S3FileSystem(endpoint_override=endpoint, region=None if endpoint else fs.resolve_s3_region(bucket))
    if scheme == "gs":
        return fs.GcsFileSystem(retry_time_limit=timedelta(seconds=30))  # or a fault takes 15 minutes to show
    if scheme == "hf":
        return fs.PyFileSystem(fs.FSSpecHandler(require("huggingface_hub", "hub", "hf://").HfFileSystem()))
    if account := os.environ.get("AZURE_STORAGE_ACCOUNT_NAME"):
        return fs.AzureFileSystem(account, os.environ.get("AZURE_STORAGE_ACCOUNT_KEY"))
    raise CoresetError(f"az://{bucket} names a container. Name its account in AZURE_STORAGE_ACCOUNT_NAME.")


def copy_place(url: str) -> str:
    """Where, below a scratch folder, an object is copied to."""
    return url.rstrip("/").replace("://", "/", 1)


def exists(url: str) -> bool:
    """Whether there is an object to replace. A place that cannot take one is refused."""
    with connected(url, "write") as (store, path):
        kind = store.get_file_info(path).type
        if kind == fs.FileType.Directory:
            raise CoresetError(f"{url} is a folder. Name a file to write.")
        bucket = path.partition("/")[0]
        if kind == fs.FileType.NotFound and not _may_exist(store, bucket):
            raise CoresetError(f"Cannot write {url}: there is no bucket {bucket}.")
        return bool(kind == fs.FileType.File)


def _may_exist(store: fs.FileSystem, bucket: str) -> bool:
    try:
        return bool(store.get_file_info(bucket).type != fs.FileType.NotFound)
    except OSError:  # credentials may reach one folder and not the bucket itself
        return True


def upload(file: Path, url: str) -> None:
    """One call that no signal interrupts, since a stream that Python closed early would publish half a file."""
    with connected(url, "write") as (store, path):
        fs.copy_files(str(file), path, source_filesystem=fs.LocalFileSystem(), destination_filesystem=store)


def remove(url: str) -> None:
    with connected(url, "remove") as (store, path):
        store.delete_file(path)
