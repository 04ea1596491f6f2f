"""Private temporary folders, and temporary copies of data that is remote or can be read only once."""

import shutil
import tempfile
import weakref
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from coreset.errors import CoresetError

# The copies that still exist, by their folder. A reader of a file in one looks it up here to keep it alive.
_LIVE_COPIES: "weakref.WeakValueDictionary[Path, TemporaryCopy]" = weakref.WeakValueDictionary()


class TemporaryFolder:
    """A folder that only its owner can read. It is removed when this object is collected, or when Python exits."""

    def __init__(self) -> None:
        self.path = Path(tempfile.mkdtemp(prefix="coreset-"))
        weakref.finalize(self, shutil.rmtree, self.path, ignore_errors=True)


class TemporaryCopy:
    """The place for a local copy of some data, which may be a file or a folder.

    The copy goes at `path`, and lasts as long as this object. Messages call the data by `name`.
    """

    def __init__(self, name: str, file_name: str = "copy") -> None:
        self.name = name
        self.folder = TemporaryFolder()
        self.path = self.folder.path / file_name
        _LIVE_COPIES[self.folder.path] = self

    def write(self, path: Path, blocks: Iterable[bytes]) -> None:
        """Write one file of the copy. A disk error is reported here, but an error from `blocks` is passed on."""
        path.write_bytes(b"")
        for block in blocks:
            try:
                with path.open("ab") as file:
                    file.write(block)
            except OSError as error:
                raise CoresetError(
                    f"Cannot keep a temporary copy in {self.folder.path.parent}: {error.strerror}. "
                    "Name another folder in TMPDIR."
                ) from error


def copy_blocks(blocks: Iterable[bytes], name: str, file_name: str = "") -> TemporaryCopy:
    """Write the blocks to one temporary file. It gets the extensions of `file_name`, which may tell its format."""
    extensions = "".join(Path(file_name).suffixes[-2:])
    copy = TemporaryCopy(name, "copy" + extensions[-20:])
    try:
        copy.write(copy.path, blocks)
    except BaseException:
        # A notebook keeps the traceback, which would keep the partial copy on disk.
        shutil.rmtree(copy.folder.path)
        raise
    return copy


def find_enclosing_copy(path: Path) -> TemporaryCopy | None:
    """Return the temporary copy that a file belongs to, if there is one."""
    if not _LIVE_COPIES:
        return None
    for folder in path.parents:
        if copy := _LIVE_COPIES.get(folder):
            return copy
    return None


def restore_names(text: str, copies: Sequence[TemporaryCopy]) -> str:
    """Replace the path of each copy in the text by the name that the user knows."""
    for copy in copies:
        text = text.replace(str(copy.path), copy.name)
    return text


@contextmanager
def restoring_names(copies: Sequence[TemporaryCopy]) -> Iterator[None]:
    """Apply `restore_names` to the message of any `CoresetError` that is raised inside."""
    try:
        yield
    except CoresetError as error:
        parts = [restore_names(part, copies) if isinstance(part, str) else part for part in error.parts]
        raise CoresetError(*parts) from None
