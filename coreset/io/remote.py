"""Access to S3, Google Cloud Storage, Azure and the Hugging Face Hub through pyarrow's file systems.

Credentials come from wherever each store's library looks for them, and never from the URL.
"""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import timedelta
from pathlib import Path

from pyarrow import fs

from coreset.errors import CoresetError
from coreset.io.interop import import_optional
from coreset.io.paths import display_name, scheme_of, split_login, summarize_error

_GCS_RETRY_TIME = timedelta(seconds=30)  # By default, a failure would take 15 minutes to show.


@contextmanager
def connect_to_store(url: str, verb: str) -> Iterator[tuple[fs.FileSystem, str]]:
    """Provide a URL's file system and its path there. Any error inside becomes "Cannot VERB URL: cause"."""
    path = url.partition("://")[2].rstrip("/")
    bucket = path.partition("/")[0]
    login, _ = split_login(url)
    if login:
        raise CoresetError(f"Cannot {verb} {display_name(url)}: credentials go in the environment, and not in the URL.")
    if not bucket:
        raise CoresetError(f"Cannot {verb} {url}: it names no bucket.")
    try:
        yield _file_system(scheme_of(url), bucket), path
    except CoresetError:
        raise
    except Exception as error:  # The Hub's client lets through the errors of whichever HTTP library it uses.
        raise CoresetError(f"Cannot {verb} {url}: {summarize_error(error)}.") from error


def _file_system(scheme: str, bucket: str) -> fs.FileSystem:
    if scheme == "s3":
        endpoint = os.environ.get("AWS_ENDPOINT_URL_S3") or os.environ.get("AWS_ENDPOINT_URL")
        region = None if endpoint else fs.resolve_s3_region(bucket)
        return fs.S3FileSystem(endpoint_override=endpoint, region=region)
    if scheme == "gs":
        return fs.GcsFileSystem(retry_time_limit=_GCS_RETRY_TIME)
    if scheme == "hf":
        hub = import_optional("huggingface_hub", "hub", "hf://")
        return fs.PyFileSystem(fs.FSSpecHandler(hub.HfFileSystem()))
    if account := os.environ.get("AZURE_STORAGE_ACCOUNT_NAME"):
        return fs.AzureFileSystem(account, os.environ.get("AZURE_STORAGE_ACCOUNT_KEY"))
    raise CoresetError(f"az://{bucket} names a container. Name its account in AZURE_STORAGE_ACCOUNT_NAME.")


def relative_copy_path(url: str) -> str:
    """Return the path of an object's local copy within its temporary folder, such as s3/bucket/key."""
    return url.rstrip("/").replace("://", "/", 1)


def object_exists(url: str) -> bool:
    """Return whether writing to this URL would replace an object. A URL that cannot take one is refused."""
    with connect_to_store(url, "write") as (store, path):
        file_type = store.get_file_info(path).type
        if file_type == fs.FileType.Directory:
            raise CoresetError(f"{url} is a folder. Name a file to write.")
        bucket = path.partition("/")[0]
        if file_type == fs.FileType.NotFound and not _bucket_may_exist(store, bucket):
            raise CoresetError(f"Cannot write {url}: there is no bucket {bucket}.")
        return bool(file_type == fs.FileType.File)


def _bucket_may_exist(store: fs.FileSystem, bucket: str) -> bool:
    try:
        return bool(store.get_file_info(bucket).type != fs.FileType.NotFound)
    except OSError:  # The credentials may give access to one folder, but not to the bucket itself.
        return True


def upload_object(file: Path, url: str) -> None:
    """Upload a local file in one call, which no signal interrupts.

    If Python wrote to a stream instead, an interruption would close that stream and publish half a file.
    """
    with connect_to_store(url, "write") as (store, path):
        fs.copy_files(str(file), path, source_filesystem=fs.LocalFileSystem(), destination_filesystem=store)


def download_object(url: str, file: Path) -> None:
    with connect_to_store(url, "read") as (store, path):
        fs.copy_files(path, str(file), source_filesystem=store, destination_filesystem=fs.LocalFileSystem())


def remove_object(url: str) -> None:
    with connect_to_store(url, "remove") as (store, path):
        store.delete_file(path)
