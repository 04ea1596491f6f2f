"""A private, bounded folder of files named by the hash of what they were made from."""

import os
import tempfile
from contextlib import suppress
from dataclasses import dataclass
from hashlib import sha256
from pathlib import Path

from platformdirs import user_cache_path

from coreset.runtime.progress import log

MAX_BYTES = 2 * 10**9
_SUFFIX = ".cached"  # only such files are ever listed or deleted, whatever folder the user names


@dataclass(frozen=True)
class Entry:
    path: Path
    size: int
    used: float  # seconds since 1970

    @property
    def kind(self) -> str:
        return self.path.name.partition("-")[0]


class Cache:
    """Entries appear whole, by renaming, so two runs at once need no lock. One that cannot be kept is no error."""

    def __init__(self, folder: Path | str | None = None):
        self.folder = Path(folder or os.environ.get("CORESET_CACHE_DIR") or user_cache_path("coreset")).expanduser()
        self._has_warned = False

    def path(self, kind: str, *sources: object) -> Path:
        return self.folder / f"{kind}-{sha256(repr(sources).encode()).hexdigest()[:32]}{_SUFFIX}"

    def paths(self, kind: str = "*") -> list[Path]:
        return sorted(self.folder.glob(f"{kind}-{'?' * 32}{_SUFFIX}"))

    def has(self, path: Path) -> bool:
        """Also marks the entry as used just now."""
        with suppress(OSError):
            os.utime(path)
        return os.access(path, os.R_OK)

    def keep(self, path: Path, content: bytes) -> None:
        try:
            self.folder.mkdir(mode=0o700, parents=True, exist_ok=True)
            with tempfile.TemporaryDirectory(dir=self.folder) as scratch:
                draft = Path(scratch, path.name)
                draft.touch(mode=0o600)
                draft.write_bytes(content)
                draft.replace(path)
        except OSError as error:
            if not self._has_warned:
                log.warning(
                    "Nothing is cached, since %s cannot be written (%s). Try --cache-dir.", self.folder, error.strerror
                )
            self._has_warned = True
        self.shrink(MAX_BYTES)

    def entries(self) -> list[Entry]:
        """The most recently used first."""
        found = []
        for path in self.paths():
            with suppress(OSError):  # another run may just have removed it
                status = path.stat()
                found.append(Entry(path, status.st_size, status.st_mtime))
        return sorted(found, key=lambda entry: -entry.used)

    def clear(self) -> list[Entry]:
        return self.shrink(0)

    def shrink(self, most_bytes: int) -> list[Entry]:
        """Remove the least recently used entries until the rest fit, and return those."""
        total, removed = 0, []
        for entry in self.entries():
            total += max(1, entry.size)
            if total > most_bytes:
                with suppress(OSError):
                    entry.path.unlink()
                    removed.append(entry)
        return removed
