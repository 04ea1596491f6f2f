"""Downloading the files, folders or globs of an object store to a temporary folder.

The store's listing is first recreated as empty local files. The rules for a local folder then decide which of them hold
rows, and only those are downloaded.
"""

from collections.abc import Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path, PurePosixPath

from pyarrow import fs

from coreset.errors import CoresetError, changed_data_error
from coreset.io.files import incomplete_download_error
from coreset.io.listing import LISTING_FILES, LOG_FOLDERS, list_files, may_be_parquet
from coreset.io.paths import DELTA_LOG, IMAGE_SUFFIXES, extension_of, scheme_of
from coreset.io.remote import connect_to_store, fixed_prefix, is_object, list_folder, object_stamp, relative_copy_path
from coreset.runtime.storage import TemporaryCopy, restoring_names

_BLOCK_BYTES = 8 << 20  # Each request fetches this much of an object.


def has_delta_log(url: str) -> bool:
    """Return whether the URL is the folder of a Delta table."""
    with connect_to_store(url, "read") as (store, path):
        return not is_object(store, path) and bool(list_folder(store, f"{path}/{DELTA_LOG}"))


def download_objects(urls: Sequence[str]) -> tuple[TemporaryCopy, list[Path]]:
    """Download some URLs in one bucket. Return the copy, and the local path that stands for each URL."""
    scheme = scheme_of(urls[0])
    # With this name, messages show the local path <copy>/bucket/key as s3://bucket/key.
    copy = TemporaryCopy(name=f"{scheme}:/", file_name=scheme)
    paths = [copy.folder.path / relative_copy_path(url) for url in urls]
    with connect_to_store(urls[0], "read", *urls[1:]) as (store, _), restoring_names([copy]):
        for url, path in zip(urls, paths, strict=True):
            _create_placeholders(store, url, path, copy)
        _download_for_listing(store, copy)
        is_one_file = len(paths) == 1 and paths[0].is_file()
        files = paths if is_one_file else list_files(paths)[0]
        if extension_of(files[0]) in IMAGE_SUFFIXES:
            raise CoresetError(f"{urls[0]} holds remote images. Copy them to a local folder, and give that folder.")
        for file in files:
            _download_object(store, file, copy)
    return copy, paths


def _download_for_listing(store: fs.FileSystem, copy: TemporaryCopy) -> None:
    """Fetch what the listing looks into: Hugging Face's own files, and the signature of what may be Parquet."""
    for file in filter(Path.is_file, copy.path.rglob("*")):
        if file.name in LISTING_FILES:
            _download_object(store, file, copy)
        elif may_be_parquet(file):
            with store.open_input_file(file.relative_to(copy.path).as_posix()) as stream:
                copy.write(file, [stream.read(4)])


def _create_placeholders(store: fs.FileSystem, url: str, local_path: Path, copy: TemporaryCopy) -> None:
    """Create an empty local file for each object that the URL may stand for."""
    path = local_path.relative_to(copy.path).as_posix()
    keys = [path] if is_object(store, path) else _list_with_logs(store, path)
    if not keys:
        raise CoresetError(f"Cannot read {url}: there is no such file or folder.")
    for key in keys:
        file = copy.path / key
        if ".." in file.parts or not file.is_relative_to(copy.path):
            raise CoresetError(f"{copy.name}/{key} has a name that no local file can have. Rename it.")
        file.parent.mkdir(parents=True, exist_ok=True)
        file.touch()


def _list_with_logs(store: fs.FileSystem, path: str) -> list[str]:
    """List the objects below a folder or the fixed start of a glob, and those of any transaction log above it."""
    folder = PurePosixPath(fixed_prefix(path))
    keys = _list_objects(store, folder, recursive=True)
    if not keys:
        return []
    for ancestor in folder.parents[:-1]:
        for log_folder in LOG_FOLDERS:
            with suppress(OSError, NotImplementedError, ValueError):  # The credentials may not reach so far up.
                keys += _list_objects(store, ancestor / log_folder, recursive=False)
    return keys


def _list_objects(store: fs.FileSystem, folder: PurePosixPath, recursive: bool) -> list[str]:
    return [entry.path for entry in list_folder(store, str(folder), recursive) if entry.is_file]


def _download_object(store: fs.FileSystem, file: Path, copy: TemporaryCopy) -> None:
    """Fill one placeholder with its object's content."""
    key = file.relative_to(copy.path).as_posix()
    before = object_stamp(store, key)
    with store.open_input_stream(key, compression=None) as stream:
        copy.write(file, iter(partial(stream.read, _BLOCK_BYTES), b""))
    if not before or object_stamp(store, key) != before:
        raise changed_data_error(str(file))
    if file.stat().st_size != before.size:
        raise incomplete_download_error(file)
