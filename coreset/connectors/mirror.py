"""A temporary copy of an object store's files, folders or patterns.

The store's names are first laid out as empty files. The rules for a local folder then say which are worth fetching.
"""

import re
from collections.abc import Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path, PurePosixPath

from pyarrow import fs

from coreset.connectors.buckets import connected, copy_place
from coreset.connectors.image_folder import IMAGE_SUFFIXES
from coreset.errors import CoresetError
from coreset.io.listing import extension, list_files
from coreset.io.paths import scheme_of
from coreset.io.stores import DELTA_LOG, LOG_FOLDERS, SAVED_STATE
from coreset.runtime.temporary import Scratch, renaming

_BLOCK_BYTES = 8 << 20


def is_delta(url: str) -> bool:
    with connected(url, "read") as (store, path):
        is_folder = store.get_file_info(path).type == fs.FileType.Directory
        return bool(is_folder and store.get_file_info(f"{path}/{DELTA_LOG}").type == fs.FileType.Directory)


def mirror(urls: Sequence[str]) -> tuple[Scratch, list[Path]]:
    """The copy of some URLs in one bucket, and the local path that stands for each."""
    scheme = scheme_of(urls[0])
    scratch = Scratch(f"{scheme}:/", scheme)
    places = [scratch.folder / copy_place(url) for url in urls]
    with connected(urls[0], "read") as (store, _), renaming([scratch]):
        for url, place in zip(urls, places, strict=True):
            _lay_out(store, url, place, scratch)
        for state in scratch.path.rglob(SAVED_STATE):
            _fetch(store, state, scratch)
        files = places if len(places) == 1 and places[0].is_file() else list_files(places)[0]
        if extension(files[0]) in IMAGE_SUFFIXES:
            raise CoresetError(f"{urls[0]} holds images, which are read only from a local folder. Copy them to one.")
        for file in files:
            _fetch(store, file, scratch)
    return scratch, places


def _lay_out(store: fs.FileSystem, url: str, place: Path, scratch: Scratch) -> None:
    path = place.relative_to(scratch.path).as_posix()
    names = [path] if store.get_file_info(path).is_file else _names_around(store, path)
    if not names:
        raise CoresetError(f"Cannot read {url}: there is no such file or folder.")
    for name in names:
        file = scratch.path / name
        if ".." in file.parts or not file.is_relative_to(scratch.path):
            raise CoresetError(f"{scratch.name}/{name} has a name that no local file can have. Rename it.")
        file.parent.mkdir(parents=True, exist_ok=True)
        file.touch()


def _names_around(store: fs.FileSystem, path: str) -> list[str]:
    """The files below a folder or a pattern's fixed start, and those of any log that governs it from above."""
    folder = PurePosixPath(re.sub(r"/?[^/]*[*?\[].*", "", path))
    names = _files(store, folder, recursive=True)
    for above in folder.parents[:-1] if names else ():
        for log in LOG_FOLDERS:
            with suppress(OSError, NotImplementedError, ValueError):  # so far up, there may be no access
                names += _files(store, above / log, recursive=False)
    return names


def _files(store: fs.FileSystem, folder: PurePosixPath, recursive: bool) -> list[str]:
    entries = store.get_file_info(fs.FileSelector(str(folder), allow_not_found=True, recursive=recursive))
    return [entry.path for entry in entries if entry.is_file]


def _fetch(store: fs.FileSystem, file: Path, scratch: Scratch) -> None:
    name = file.relative_to(scratch.path).as_posix()
    before = store.get_file_info(name)
    with store.open_input_file(name) as stream:
        scratch.write(file, iter(partial(stream.read, _BLOCK_BYTES), b""))
    if file.stat().st_size != before.size or store.get_file_info(name).mtime != before.mtime:
        raise CoresetError(f"{file} changed or broke off while it was being read. Try again.")
