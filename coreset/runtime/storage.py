"""The files that we keep on the local disk: the cache, which outlives a run, and temporary folders, which do not.

Both are private to the user. A temporary folder holds a copy of data that is remote or can be read only once, or
results that one run needs more than once. The register of the files that a command reads is here too.
"""

import os
import re
import shutil
import tempfile
import weakref
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from dataclasses import dataclass
from hashlib import sha256
from pathlib import Path
from threading import Lock

from platformdirs import user_cache_path

from coreset.errors import CoresetError, Option
from coreset.runtime.progress import log

MAX_CACHE_BYTES = 2 * 10**9  # Beyond this size, the cache loses its least recently used entries.
_SUFFIX = ".cached"  # Only files with this suffix are ever listed or deleted, whatever folder the user names.
_HASH_LENGTH = 32  # The hexadecimal digits in an entry's name.

# The copies that still exist, by their folder. A reader of a file in one looks it up here to keep it alive.
_LIVE_COPIES: "weakref.WeakValueDictionary[Path, TemporaryCopy]" = weakref.WeakValueDictionary()

Inputs = Sequence[Path | str]  # The paths and URLs of the files that a command has read.
_inputs: ContextVar[list[Path | str] | None] = ContextVar("inputs", default=None)


@contextmanager
def recording_inputs(separately: bool = False) -> Iterator[None]:
    """Keep one register of all the inputs that are opened inside. By default, an enclosing register is continued."""
    token = _inputs.set([] if separately else current_inputs())
    try:
        yield
    finally:
        _inputs.reset(token)


def current_inputs() -> list[Path | str]:
    """Return the running command's register of inputs, which goes on growing until the command ends."""
    inputs = _inputs.get()
    return [] if inputs is None else inputs


@dataclass(frozen=True)
class Entry:
    """One file in the cache."""

    path: Path
    size: int  # Its size in bytes.
    used: float  # When it was last used, in seconds since 1970.

    @property
    def kind(self) -> str:
        """What the file holds, such as "model"."""
        return self.path.name.partition("-")[0]


class Cache:
    """A folder of bounded size, whose files are named by the hash of what they were made from.

    An entry appears whole, by renaming, so two runs at once need no lock. Failing to store one is not an error.
    """

    _has_warned = False

    def __init__(self, folder: Path | str | None = None):
        if re.match(r"[\w+]{2,}:/", str(folder or os.environ.get("CORESET_CACHE_DIR"))):
            # The URL is not quoted, since it may hold a password.
            raise CoresetError(
                "The cache must be a local folder, and not a URL. Name one with ", Option("cache_dir"), "."
            )
        self._folder = Path(folder or os.environ.get("CORESET_CACHE_DIR") or user_cache_path("coreset")).expanduser()

    @property
    def folder(self) -> Path:
        return self._folder

    def path(self, kind: str, *sources: object) -> Path:
        """Return the path for an entry that is made from these sources, which are identified by their `repr`."""
        digest = sha256(repr(sources).encode()).hexdigest()
        return self.folder / f"{kind}-{digest[:_HASH_LENGTH]}{_SUFFIX}"

    def paths(self, kind: str = "*") -> list[Path]:
        """Return the paths of the entries of one kind, or by default of all."""
        return sorted(self.folder.glob(f"{kind}-{'?' * _HASH_LENGTH}{_SUFFIX}"))

    def has(self, path: Path) -> bool:
        """Tell whether an entry can be read, and mark it as used just now."""
        with suppress(OSError):
            os.utime(path)
        return os.access(path, os.R_OK)

    def keep(self, path: Path, content: bytes) -> None:
        """Store an entry, and remove old ones if the cache has grown too large."""
        try:
            self.folder.mkdir(mode=0o700, parents=True, exist_ok=True)
            with tempfile.TemporaryDirectory(dir=self.folder) as draft_folder:
                draft = Path(draft_folder, path.name)
                draft.touch(mode=0o600)
                draft.write_bytes(content)
                draft.replace(path)
        except OSError as error:
            if not self._has_warned:
                message = "Nothing is cached, since %s cannot be written (%s). Name another folder with %s."
                log.warning(message, self.folder, error.strerror, f"{Option('cache_dir')}")
            self._has_warned = True
        self.shrink(MAX_CACHE_BYTES)

    def entries(self) -> list[Entry]:
        """Return the entries, with the most recently used first."""
        entries = []
        for path in self.paths():
            with suppress(OSError):  # Another run may just have removed it.
                status = path.stat()
                entries.append(Entry(path, status.st_size, status.st_mtime))
        return sorted(entries, key=lambda entry: -entry.used)

    def clear(self) -> list[Entry]:
        """Remove every entry, and return those that were removed."""
        return self.shrink(0)

    def shrink(self, max_bytes: int) -> list[Entry]:
        """Remove the least recently used entries until the rest fit, and return those that were removed."""
        total = 0
        removed = []
        for entry in self.entries():
            total += max(1, entry.size)  # An empty file counts too, so that `clear` removes it.
            if total > max_bytes:
                with suppress(OSError):
                    entry.path.unlink()
                    removed.append(entry)
        return removed


class TemporaryCache(Cache):
    """A cache with no bound, in a temporary folder that is made on first use and removed with this object.

    A copy that is sent to a worker shares the folder, if that worker can see it.
    """

    def __init__(self, shared_folder: Path | None = None) -> None:
        self._shared_folder = shared_folder if shared_folder and shared_folder.is_dir() else None
        self._own_folder: TemporaryFolder | None = None
        self._lock = Lock()

    @property
    def folder(self) -> Path:
        if self._shared_folder:
            return self._shared_folder
        with self._lock:
            if self._own_folder is None:
                self._own_folder = TemporaryFolder()
            return self._own_folder.path

    def shrink(self, max_bytes: int) -> list[Entry]:
        return []

    def __reduce__(self) -> tuple[type["TemporaryCache"], tuple[Path]]:
        return TemporaryCache, (self.folder,)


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
