"""Local copies of files that are not local."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import IO, Any

from coreset.connectors.image_folder import IMAGE_SUFFIXES
from coreset.errors import CoresetError
from coreset.io.files import BLOCK_BYTES
from coreset.io.listing import extension
from coreset.io.paths import STORES, WEB, display_name, scheme_of
from coreset.runtime.temporary import Scratch, copy_of


def fetch(names: Sequence[Path | str]) -> tuple[list[Scratch], list[Path]]:
    """The copies of some URLs, and the path that stands for each. The paths last as long as the copies are held."""
    urls = list(dict.fromkeys(name for name in names if isinstance(name, str)))
    if unknown := [url for url in urls if scheme_of(url) not in (*WEB, *STORES)]:
        known = "a path, one postgresql:// URL, or http(s)://, s3://, gs://, az:// or hf:// files"
        raise CoresetError(f"Cannot read {display_name(unknown[0])} here. Name {known}.")
    if len(set(map(_home, names))) > 1:
        raise CoresetError("The files of one data set must be all local, all on the web or all in one bucket.")
    if extension(display_name(urls[0])) in IMAGE_SUFFIXES:
        raise CoresetError(f"{display_name(urls[0])} is an image. Copy the images to a local folder, and name that.")
    if scheme_of(urls[0]) in WEB:
        from coreset.connectors.web import download

        copies = list(map(download, urls))
        return copies, [copy.path for copy in copies]
    from coreset.connectors.mirror import mirror

    copy, places = mirror(urls)
    return [copy], places


def _home(name: Path | str) -> str:
    if isinstance(name, Path):
        return "local"
    return "web" if scheme_of(name) in WEB else "/".join(name.split("/")[:3])


def copy_open_file(file: IO[Any]) -> Scratch:
    """From where it stands to its end. Text is kept as UTF-8."""
    name = getattr(file, "name", None)
    name = display_name(name) if isinstance(name, str | Path) and name else "the open file"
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
