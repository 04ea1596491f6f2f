"""Local copies of files that are not local."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any

from coreset.connectors.image_folder import IMAGE_SUFFIXES
from coreset.errors import CoresetError
from coreset.io.addresses import STORES, WEB, as_local, as_url, scheme_of, shown
from coreset.io.listing import extension
from coreset.io.scratch import Scratch, copy_of, renaming
from coreset.io.storage import BLOCK_BYTES


def fetch(names: Sequence[Path | str]) -> tuple[list[Scratch], list[Path]]:
    """The copies of some URLs, and the path that stands for each. The paths last as long as the copies are held."""
    urls = list(dict.fromkeys(name for name in names if isinstance(name, str)))
    if unknown := [url for url in urls if scheme_of(url) not in (*WEB, *STORES)]:
        known = "a path, one postgresql:// URL, or http(s)://, s3://, gs://, az:// or hf:// files"
        raise CoresetError(f"Cannot read {shown(unknown[0])} here. Name {known}.")
    if len(set(map(_home, names))) > 1:
        raise CoresetError("The files of one data set must be all local, all on the web or all in one bucket.")
    if extension(shown(urls[0])) in IMAGE_SUFFIXES:
        raise CoresetError(f"{shown(urls[0])} is an image. Copy the images to a local folder, and name that.")
    if scheme_of(urls[0]) in WEB:
        from coreset.connectors.web import download

        copies = list(map(download, urls))
        return copies, [copy.path for copy in copies]
    from coreset.connectors.mirror import mirror

    copy, places = mirror(urls)
    return [copy], places


@contextmanager
def local_file(name: Path | str) -> Iterator[Path]:
    """A file that is no table, by its path or its URL."""
    url = as_url(as_local(name))
    copies, paths = fetch([url]) if url else ([], [Path(as_local(name))])
    with renaming(copies):
        yield paths[0]


def _home(name: Path | str) -> str:
    if isinstance(name, Path):
        return "local"
    return "web" if scheme_of(name) in WEB else "/".join(name.split("/")[:3])


def copy_open_file(file: IO[Any]) -> Scratch:
    """From where it stands to its end. Text is kept as UTF-8."""
    name = getattr(file, "name", None)
    name = shown(name) if isinstance(name, str | Path) and name else "the open file"
    return copy_of(_blocks(file, name), name, name)


def _blocks(file: IO[Any], name: str) -> Iterator[bytes]:
    try:
        while block := file.read(BLOCK_BYTES):
            yield block.encode() if isinstance(block, str) else block
    except UnicodeError as error:
        raise CoresetError(f'{name} is not text in the encoding that it was opened with. Open it with "rb".') from error
    except (OSError, EOFError, ValueError) as error:
        raise CoresetError(f"Cannot read {name} to its end: {str(error).rstrip('.')}.") from error
    if getattr(file, "length", None):  # an HTTP response that broke off raises nothing
        raise CoresetError(f"The download of {name} broke off before its end. Try again.")
