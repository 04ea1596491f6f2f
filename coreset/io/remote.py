"""Access to S3, Google Cloud Storage, Azure and the Hugging Face Hub through pyarrow's file systems.

Credentials come from wherever each store's library looks for them, and never from the URL. Public data is read without
any.
"""

import errno
import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import timedelta
from functools import cache
from pathlib import Path
from typing import NamedTuple
from urllib.parse import urlsplit

import pyarrow as pa
from pyarrow import fs

from coreset.errors import CoresetError
from coreset.io.interop import import_optional
from coreset.io.paths import BUCKET_SCHEMES, display_name, hide_secrets, scheme_of, split_login, summarize_error

_GCS_RETRY_TIME = timedelta(seconds=30)  # By default, a failure would take 15 minutes to show.
# pyarrow tells these causes apart only in its messages. Other credentials cannot help with an unreachable server.
_UNREACHABLE = re.compile("NETWORK_CONNECTION|Retry policy exhausted|Fail to get a new connection")
_AZURE_REFUSAL = re.compile(r"Azure Error: \[\w*\] 40[139]")
# The first of these variables that is set gives the URL of another server that speaks the store's protocol.
_ENDPOINT_VARIABLES = {
    "s3": ("AWS_ENDPOINT_URL_S3", "AWS_ENDPOINT_URL"),
    "gs": ("STORAGE_EMULATOR_HOST",),
    "az": ("AZURE_STORAGE_ENDPOINT",),
}
# Any of these variables shows that the user has chosen credentials.
_CREDENTIAL_VARIABLES = {
    "s3": ("AWS_ACCESS_KEY_ID", "AWS_PROFILE", "AWS_WEB_IDENTITY_TOKEN_FILE"),
    "gs": ("GOOGLE_APPLICATION_CREDENTIALS",),
    "az": ("AZURE_STORAGE_ACCOUNT_KEY", "AZURE_STORAGE_SAS_TOKEN", "AZURE_CLIENT_ID"),
}


class ObjectStamp(NamedTuple):
    """What is checked to notice that an object has been replaced."""

    size: int
    version: object


@contextmanager
def connect_to_store(url: str, verb: str, *other_urls: str) -> Iterator[tuple[fs.FileSystem, str]]:
    """Provide a URL's file system and its path there. Any error inside becomes "Cannot VERB URL: cause".

    `other_urls` are in the same bucket, and will be read through the same connection.
    """
    for given in (url, *other_urls):
        if split_login(given)[0]:
            advice = "credentials go in the environment, and not in the URL"
            raise CoresetError(f"Cannot {verb} {display_name(given)}: {advice}.")
    if not _bucket_of(url):
        raise CoresetError(f"Cannot {verb} {url}: the URL has no bucket.")
    try:
        anonymous = verb == "read" and all(map(reads_anonymously, (url, *other_urls)))
        yield _file_system(url, anonymous), _path_of(url)
    except CoresetError:
        raise
    except Exception as error:  # The Hub's client lets through the errors of whichever HTTP library it uses.
        raise CoresetError(f"Cannot {verb} {display_name(url)}: {summarize_store_error(error, url)}.") from None


def summarize_store_error(error: Exception, url: str) -> str:
    """Return the first line of an error's message, without the secrets in the addresses that it may quote."""
    variables = _ENDPOINT_VARIABLES.get(scheme_of(url), ())
    message = hide_secrets(str(error), [url, *(os.environ.get(variable, "") for variable in variables)])
    return summarize_error(Exception(re.sub(r"(?<=\bsig=)[^&\s'\"]+", "***", message) or type(error).__name__))


def _path_of(url: str) -> str:
    return url.partition("://")[2].rstrip("/")


def _bucket_of(url: str) -> str:
    return _path_of(url).partition("/")[0]


def fixed_prefix(path: str) -> str:
    """Return the folder above a glob's first wildcard. A path with no wildcard is returned as it is."""
    return re.sub(r"/?[^/]*[*?\[].*", "", path)


def reads_anonymously(url: str) -> bool:
    """Return whether to read a URL without credentials: it is public, and the user chose none that give access to it.

    Public access is tried before the machine's own identity, since the search for a missing one takes many seconds.
    """
    scheme = scheme_of(url)
    if scheme not in BUCKET_SCHEMES:
        return False
    has_credentials = any(map(os.environ.get, _CREDENTIAL_VARIABLES[scheme]))
    if has_credentials and _is_readable(url, anonymous=False):
        return False
    return _is_readable(url, anonymous=True)


def _is_readable(url: str, anonymous: bool) -> bool:
    """Return whether the object can be read, or else the first of those below the folder or the glob."""
    try:
        store, path = _file_system(url, anonymous), _path_of(url)
        if is_object(store, path):
            return True
        entries = list_folder(store, fixed_prefix(path))
        if not anonymous:  # The credentials are accepted, so what they cannot find is not there.
            return True
        # A bucket may let everyone list objects that are themselves private.
        while entries and not (first := max(entries, key=lambda entry: entry.is_file)).is_file:
            entries = list_folder(store, first.path)
        return bool(entries) and is_object(store, first.path)
    except (OSError, pa.ArrowException) as error:
        if anonymous and _UNREACHABLE.search(str(error)):
            raise
        return False


def is_object(store: fs.FileSystem, path: str) -> bool:
    """Return whether the path names an object that may be read."""
    try:
        return object_stamp(store, path) is not None
    except OSError as error:
        if _UNREACHABLE.search(str(error)):
            raise
        return False


def object_stamp(store: fs.FileSystem, path: str) -> ObjectStamp | None:
    """Return an object's size and version. For a path that names none, this returns None or raises an `OSError`."""
    try:
        info = store.get_file_info(path)
    except OSError as error:
        if not _AZURE_REFUSAL.search(str(error)):
            raise
        # That call needs rights to the whole container, where opening needs them only to the blob. Opening is not
        # tried first, because pyarrow aborts the process if it then cannot reach the server.
        with store.open_input_file(path) as stream:
            return ObjectStamp(stream.size(), stream.metadata().get("ETag"))
    return ObjectStamp(info.size, info.mtime) if info.is_file else None


def list_folder(store: fs.FileSystem, folder: str, recursive: bool = False) -> list[fs.FileInfo]:
    """Return the entries below a folder, of which there are none if it does not exist."""
    return store.get_file_info(fs.FileSelector(folder, allow_not_found=True, recursive=recursive))


def endpoint_of(scheme: str) -> str | None:
    """Return the URL of the server that the environment names in place of the provider's own."""
    return next(filter(None, map(os.environ.get, _ENDPOINT_VARIABLES.get(scheme, ()))), None)


def s3_region(url: str) -> str | None:
    """Return the region of a bucket on AWS, or None for another server, whose region the environment gives."""
    return None if endpoint_of("s3") else _resolve_s3_region(_bucket_of(url))


@cache
def _resolve_s3_region(bucket: str) -> str:
    return fs.resolve_s3_region(bucket)


def _file_system(url: str, anonymous: bool) -> fs.FileSystem:
    scheme = scheme_of(url)
    endpoint = endpoint_of(scheme)
    if scheme == "s3":
        return fs.S3FileSystem(anonymous=anonymous, endpoint_override=endpoint, region=s3_region(url))
    if scheme == "gs":
        return _gcs_file_system(endpoint, anonymous)
    if scheme == "az":
        return _azure_file_system(_bucket_of(url), endpoint, anonymous)
    hub = import_optional("huggingface_hub", "hub", "hf://")
    return fs.PyFileSystem(fs.FSSpecHandler(hub.HfFileSystem()))


def _gcs_file_system(emulator: str | None, anonymous: bool) -> fs.FileSystem:
    if not emulator:
        return fs.GcsFileSystem(anonymous=anonymous, retry_time_limit=_GCS_RETRY_TIME)
    # As in Google's own libraries, an emulator is never sent credentials.
    protocol, _, host = emulator.rstrip("/").rpartition("://")
    return fs.GcsFileSystem(
        anonymous=True, scheme=protocol or "http", endpoint_override=host, retry_time_limit=_GCS_RETRY_TIME
    )


def _azure_file_system(container: str, endpoint: str | None, anonymous: bool) -> fs.FileSystem:
    account = os.environ.get("AZURE_STORAGE_ACCOUNT_NAME")
    if not account:
        raise CoresetError(f"az://{container} needs a storage account. Set AZURE_STORAGE_ACCOUNT_NAME to its name.")
    server = urlsplit(split_login(endpoint)[1] if endpoint else f"https://{account}.blob.core.windows.net")
    # pyarrow puts the account in the path of an emulator's URLs, and in front of a domain that starts with a dot.
    is_subdomain = server.netloc.startswith(f"{account}.")
    if anonymous:  # The constructor has no such setting.
        host = server.netloc if is_subdomain else f"{account}@{server.netloc}"
        protocol = "abfss" if server.scheme == "https" else "abfs"
        settings = f"credential_kind=anonymous&enable_tls={server.scheme == 'https'}".lower()
        return fs.FileSystem.from_uri(f"{protocol}://{host}/?{settings}")[0]
    authority = server.netloc.removeprefix(account) if is_subdomain else server.netloc
    key = os.environ.get("AZURE_STORAGE_ACCOUNT_KEY") or None
    token = os.environ.get("AZURE_STORAGE_SAS_TOKEN")
    return fs.AzureFileSystem(
        account,
        account_key=key,
        sas_token=f"?{token.removeprefix('?')}" if token and not key else None,
        blob_storage_authority=authority,
        blob_storage_scheme=server.scheme,
        dfs_storage_authority=authority.replace(".blob.", ".dfs."),
        dfs_storage_scheme=server.scheme,
    )


def relative_copy_path(url: str) -> str:
    """Return the path of an object's local copy within its temporary folder, such as s3/bucket/key."""
    return url.rstrip("/").replace("://", "/", 1)


def object_exists(url: str) -> bool | None:
    """Return whether writing to this URL would replace an object, or None if the store will not say.

    A URL that cannot take an object is refused.
    """
    with connect_to_store(url, "write") as (store, path):
        try:
            file_type = store.get_file_info(path).type
        except OSError as error:
            # The answer is the same for an object that may not be read, and for a missing one that may not be listed.
            if error.errno in (errno.EACCES, errno.EPERM) or "ACCESS_DENIED" in str(error):
                return None
            raise
        if file_type == fs.FileType.Directory:
            raise CoresetError(f"{url} is a folder. Give the name of a file to write.")
        bucket = _bucket_of(url)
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
