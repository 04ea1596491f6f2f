"""Temporary copies of what can be read only once, or only from afar."""

import shutil
import tempfile
import weakref
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from coreset.errors import CoresetError

_LIVE: "weakref.WeakValueDictionary[Path, Scratch]" = weakref.WeakValueDictionary()


class Scratch:
    """A folder that only its owner can read. It goes when this object does, or when the program ends."""

    def __init__(self, name: str, copy_name: str = "copy") -> None:
        """Messages call the data `name`. Its copy, a file or a folder, is to be at `path`."""
        self.name = name
        self.folder = Path(tempfile.mkdtemp(prefix="coreset-"))
        self.path = self.folder / copy_name
        _LIVE[self.folder] = self
        weakref.finalize(self, shutil.rmtree, self.folder, ignore_errors=True)

    def write(self, path: Path, blocks: Iterable[bytes]) -> None:
        """A fault of the disk is told here. One of the blocks' source is the caller's to tell."""
        path.write_bytes(b"")
        for block in blocks:
            try:
                with path.open("ab") as file:
                    file.write(block)
            except OSError as error:
                fault = f"Cannot keep a temporary copy in {self.folder.parent}: {error.strerror}"
                raise CoresetError(f"{fault}. Name another folder in TMPDIR.") from error


def copy_of(blocks: Iterable[bytes], name: str, file_name: str = "") -> Scratch:
    """One file, with the extensions of `file_name`."""
    scratch = Scratch(name, "copy" + "".join(Path(file_name).suffixes[-2:])[-20:])
    try:
        scratch.write(scratch.path, blocks)
    except BaseException:  # now, since a notebook keeps the traceback, and with it the part that was copied
        shutil.rmtree(scratch.folder)
        raise
    return scratch


def scratch_holding(path: Path) -> Scratch | None:
    return next(filter(None, map(_LIVE.get, path.parents)), None) if _LIVE else None


def renamed(text: str, copies: Sequence[Scratch]) -> str:
    """Text that speaks of the data by its own name, and not by its copy's."""
    for copy in copies:
        text = text.replace(str(copy.path), copy.name)
    return text


@contextmanager
def renaming(copies: Sequence[Scratch]) -> Iterator[None]:
    try:
        yield
    except CoresetError as error:
        raise CoresetError(renamed(error.with_flags, copies)) from None
