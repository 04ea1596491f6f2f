"""Outputs that appear together or not at all, and that never replace an input.

An output may be a local file or folder, standard output, a device or pipe, or an object in a bucket. It is first
written as a hidden draft, and a `transaction` puts all its drafts in place once the last of them is complete.
"""

import os
import secrets
import shutil
import stat
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from dataclasses import dataclass, field
from itertools import combinations
from pathlib import Path
from typing import IO, Any

from coreset.errors import CoresetError, Option
from coreset.io.interop import is_instance_of
from coreset.io.paths import (
    BUCKET_SCHEMES,
    STANDARD_STREAM,
    as_local,
    as_url,
    display_name,
    scheme_of,
)
from coreset.runtime.storage import Inputs, TemporaryFolder, current_inputs, find_enclosing_copy, restore_names

_STANDARD_INPUT = Path("/dev/stdin")  # If standard input comes from a file, this path leads to that file.
_STANDARD_OUTPUT_NAMES = (STANDARD_STREAM, "/dev/stdout", "/dev/fd/1")


def register_inputs(names: Iterable[Path | str]) -> None:
    """Add files or URLs to the running command's register of inputs, which no output may replace."""
    current_inputs().extend(map(lasting_name, names))


def files_behind(data: Any) -> list[str]:
    """Return the files that an input is read from although it does not name them, such as that of a memory map."""
    if isinstance(data, str | Path):
        return [STANDARD_STREAM] if str(data) == STANDARD_STREAM else []
    if is_instance_of(data, "numpy", "memmap") and data.filename:
        return [data.filename]
    if is_instance_of(data, "pyarrow.dataset", "FileSystemDataset"):
        return data.files
    if is_instance_of(data, "datasets", "Dataset"):
        return [entry["filename"] for entry in data.cache_files]
    return []


def lasting_name(name: Path | str) -> Path | str:
    """Return a name that stays valid after a change of directory. A downloaded file is known by its URL."""
    if str(name) == STANDARD_STREAM:
        return _STANDARD_INPUT
    name = as_local(name)
    if url := as_url(name):
        return display_name(url)
    path = name if isinstance(name, Path) else Path(name)
    copy = find_enclosing_copy(path)
    url = as_url(restore_names(str(path), [copy])) if copy else None
    return url or path.absolute()


def as_bucket_url(path: Path | str) -> str | None:
    """Return the URL of an output in a bucket, or None for a local output. Any other URL is refused."""
    url = as_url(as_local(path))
    if url and scheme_of(url) not in BUCKET_SCHEMES:
        raise CoresetError(f"Cannot write to {display_name(url)}. Give a local path, or an s3://, gs:// or az:// URL.")
    return url


def is_stream(path: Path | str) -> bool:
    """Return whether this is standard output, a device or a pipe. Those are written to, and never replaced."""
    if is_standard_output(path):
        return True
    target = Path(path)
    return target.exists() and not target.is_file() and not target.is_dir()


def is_standard_output(path: Path | str | None) -> bool:
    return str(path) in _STANDARD_OUTPUT_NAMES


def output_exists(path: Path | str) -> bool | None:
    """Return whether an output exists, or None if it is in a bucket that will not say."""
    if url := as_bucket_url(path):
        from coreset.io import remote

        return remote.object_exists(url)
    return os.path.lexists(as_local(path))


def check_writable(path: Path | str, force: bool, inputs: Inputs = ()) -> None:
    """Refuse a file that cannot be written, that is one of the inputs, or that may exist unless `force` is set."""
    if is_standard_output(path):
        return
    if url := as_bucket_url(path):
        check_not_input(url, inputs)
        exists = output_exists(url)
        if exists is None and not force:
            cause = f"Cannot tell whether {url} exists, because the credentials may not read it or list the bucket."
            raise CoresetError(cause, " Add ", Option("force", True), " to write it even if that replaces an object.")
        if exists and not force:
            raise already_exists_error(url)
        return
    path = Path(as_local(path))
    with writing_errors(path):
        if is_stream(path):
            return
        if path.is_dir():
            raise CoresetError(f"{path} is a folder. Give the name of a file to write.")
        check_not_input(path, inputs)
        if path.is_file() and not force:
            raise already_exists_error(path)
        check_parent_folder(path)


def check_not_input(path: Path | str, inputs: Inputs) -> None:
    """Refuse a file or an object that is one of the inputs, under whatever name or link."""
    if url := as_bucket_url(path):
        is_input = any(as_url(name) == url for name in inputs)
    elif os.path.exists(path):  # noqa: PTH110
        status = Path(path).stat()
        is_input = any(os.path.samestat(status, other) for other in _statuses(inputs))
    else:
        is_input = False
    if is_input:
        raise CoresetError(f"{display_name(path)} is the input, which is never overwritten. Choose another output.")


def _statuses(paths: Inputs) -> Iterator[os.stat_result]:
    """Yield the status of each local file or folder that exists. URLs, pipes and devices are skipped."""
    for path in paths:
        try:
            status = os.stat(path)  # noqa: PTH116
        except (OSError, ValueError):
            continue
        if stat.S_ISREG(status.st_mode) or stat.S_ISDIR(status.st_mode):
            yield status


def check_distinct(outputs: Iterable[Path | str]) -> None:
    """Refuse two outputs that would go to one place, or of which one would lie in the other."""
    for first, second in combinations(sorted(map(_destination, outputs)), 2):
        if first == second or second.startswith(first + os.sep):
            raise CoresetError(f"Two outputs would go to {first}. Give each its own file.")


def _destination(output: Path | str) -> str:
    if is_standard_output(output):
        return "standard output"
    return as_bucket_url(output) or os.path.realpath(as_local(output))


def already_exists_error(path: Path | str) -> CoresetError:
    return CoresetError(f"{path} exists. Add ", Option("force", True), " to replace it.")


def check_parent_folder(path: Path) -> None:
    """Refuse a path whose folder is missing or cannot be written to."""
    folder = Path(os.path.realpath(path)).parent
    if not folder.is_dir():
        raise CoresetError(f"Cannot write {path}: there is no folder {path.parent}.")
    if not os.access(folder, os.W_OK | os.X_OK):
        raise CoresetError(f"Cannot write {path}: no permission to write in {folder}.")


@contextmanager
def writing_errors(path: Path | str) -> Iterator[None]:
    """Turn an error of the operating system into a `CoresetError` that names the output."""
    try:
        yield
    except BrokenPipeError:
        raise  # The reader has stopped early, as `head` does. That is not the user's mistake.
    except OSError as error:
        raise CoresetError(f"Cannot write {path}: {error.strerror or error}.") from error


class _LocalChange:
    """The replacement of a local file or folder by a draft beside it."""

    def __init__(self, target: Path) -> None:
        self.target = target
        self.draft = _temporary_sibling(target)
        self._backup = _temporary_sibling(target)
        self._is_published = False

    def back_up(self) -> None:
        with writing_errors(self.target), suppress(FileNotFoundError):
            self.target.rename(self._backup)

    def publish(self) -> None:
        self._is_published = True
        with writing_errors(self.target):
            self.draft.replace(self.target)

    def restore(self) -> None:
        if self._is_published and not self.draft.exists():
            self.target.rename(self.draft)
        if os.path.lexists(self._backup):
            self._backup.rename(self.target)

    def discard_draft(self) -> None:
        _delete(self.draft)

    def discard_backup(self) -> None:
        _delete(self._backup)


class _LocalRemoval(_LocalChange):
    """The removal of a local file or folder, which is done once it has been moved to its backup."""

    def publish(self) -> None:
        pass


class _BucketChange:
    """The replacement of an object, or without a draft its removal. The draft and the backup are local files."""

    def __init__(self, url: str) -> None:
        self.target = url
        self._folder = TemporaryFolder()
        self.draft = self._folder.path / "draft"
        self._backup = self._folder.path / "backup"
        self._is_published = False

    def back_up(self) -> None:
        from coreset.io import remote

        if remote.object_exists(self.target):
            remote.download_object(self.target, self._backup)

    def publish(self) -> None:
        self._is_published = True
        self._make_like(self.draft)

    def restore(self) -> None:
        if self._is_published:
            self._make_like(self._backup)

    def _make_like(self, file: Path) -> None:
        """Upload the file, or remove the object if there is no such file."""
        from coreset.io import remote

        if file.exists():
            remote.upload_object(file, self.target)
        else:
            remote.remove_object(self.target)

    def discard_draft(self) -> None:
        _delete(self.draft)

    def discard_backup(self) -> None:
        _delete(self._backup)


_Change = _LocalChange | _BucketChange


@dataclass
class _Transaction:
    changes: list[_Change] = field(default_factory=list)
    new_folders: list[Path] = field(default_factory=list)

    def commit(self) -> None:
        """Put every draft in place, or else restore what was there."""
        check_distinct(change.target for change in self.changes if change.draft.exists())
        if len(self.changes) == 1 and self.changes[0].draft.is_file():
            self.changes[0].publish()  # One renaming or upload is atomic, and so needs no backup.
            return
        try:
            # Uploads are slow and likelier to fail, so they go first. Every old file leaves before a new one comes,
            # so that not even a killed process leaves the two side by side.
            for change_type in (_BucketChange, _LocalChange):
                changes = [change for change in self.changes if isinstance(change, change_type)]
                for change in changes:
                    change.back_up()
                for change in changes:
                    change.publish()
        except BaseException:
            for change in reversed(self.changes):
                with suppress(OSError, CoresetError):  # The first error is the one to report.
                    change.restore()
            raise
        for change in self.changes:
            change.discard_backup()

    def clean_up(self) -> None:
        for change in self.changes:
            change.discard_draft()
        for folder in reversed(self.new_folders):
            with suppress(OSError):  # A folder that has received its outputs is not empty, and stays.
                folder.rmdir()


_current_transaction: ContextVar[_Transaction | None] = ContextVar("current_transaction", default=None)


@contextmanager
def transaction() -> Iterator[None]:
    """Make all the outputs that are written in this block appear at its end, or none of them if it fails.

    A failure leaves every file as it was, also with `force=True`. What has gone to a stream cannot be taken back.
    """
    with _joining_transaction():
        yield


@contextmanager
def _joining_transaction() -> Iterator[_Transaction]:
    """Provide a new transaction. If the block succeeds, it joins the enclosing one, or else is committed."""
    enclosing = _current_transaction.get()
    inner = _Transaction()
    token = _current_transaction.set(inner)
    try:
        yield inner
        if enclosing is None:
            inner.commit()
        else:
            enclosing.changes += inner.changes
            enclosing.new_folders += inner.new_folders
            inner = _Transaction()
    finally:
        _current_transaction.reset(token)
        inner.clean_up()


@contextmanager
def _drafting(change: _Change) -> Iterator[Path]:
    with _joining_transaction() as current:
        current.changes.append(change)
        yield change.draft


@contextmanager
def atomic_file(path: Path | str, inputs: Inputs = ()) -> Iterator[IO[bytes]]:
    """Open a binary file that replaces `path` only if the block, and any enclosing transaction, succeeds.

    The file is readable by no one who cannot read the `inputs`, or the file that it replaces.
    """
    path = as_local(path)
    with writing_errors(path):
        if is_standard_output(path):
            yield sys.stdout.buffer
            sys.stdout.buffer.flush()
        elif url := as_bucket_url(path):
            with _drafting(_BucketChange(url)) as draft, draft.open("wb") as file:
                yield file
        elif is_stream(path):
            with Path(path).open("wb") as file:
                yield file
        else:
            target = Path(os.path.realpath(path))
            with _drafting(_LocalChange(target)) as draft, create_file_like(draft, [*inputs, target]) as new_file:
                yield new_file


@contextmanager
def atomic_folder(path: Path, input_folder: Path) -> Iterator[Path]:
    """Provide an empty local folder that replaces `path` only if the block, and any enclosing transaction, succeeds."""
    with writing_errors(path), _drafting(_LocalChange(path.resolve())) as draft:
        make_folder_like(draft, input_folder)
        yield draft


def remove_output(path: Path | str) -> None:
    """Remove a file, a folder or an object if the enclosing transaction succeeds. A link is not followed."""
    url = as_bucket_url(path)
    with _joining_transaction() as current:
        current.changes.append(_BucketChange(url) if url else _LocalRemoval(Path(path).absolute()))


def make_output_folder(folder: Path | str) -> None:
    """Create the folder if it is missing. It is removed again if the enclosing transaction leaves it empty."""
    if is_missing_folder(folder):
        path = Path(as_local(folder)).absolute()
        with writing_errors(folder), _joining_transaction() as current:
            current.new_folders.append(path)
            path.mkdir()


def create_file_like(path: Path, inputs: Inputs) -> IO[bytes]:
    """Open a new file that gives others no more access than any of the inputs does."""
    mode = _strictest_mode(inputs, 0o666)
    return open(path, "xb", opener=lambda name, flags: os.open(name, flags, mode))


def make_folder_like(folder: Path, input_folder: Path) -> None:
    """Create a folder, if it is missing, that gives others no more access than the input folder does."""
    folder.mkdir(_strictest_mode([input_folder], 0o777), exist_ok=True)


def _temporary_sibling(target: Path) -> Path:
    """Return an unused hidden path in the target's folder, from which renaming to the target is atomic."""
    return target.with_name(f".{target.name[:40]}.{secrets.token_hex(6)}.part")


def _delete(path: Path) -> None:
    if path.is_dir() and not path.is_symlink():
        shutil.rmtree(path, ignore_errors=True)
    else:
        with suppress(OSError):
            path.unlink()


def _strictest_mode(paths: Inputs, mode: int) -> int:
    """Take from `mode` each permission that any of these paths denies to others. The owner keeps all permissions."""
    for status in _statuses(paths):
        mode &= status.st_mode | 0o700
    return mode


def path_in(folder: Path | str, name: Path | str) -> Path | str:
    """Join a name to an output folder, which may be in a bucket."""
    url = as_bucket_url(folder)
    return f"{url.rstrip('/')}/{name}" if url else Path(as_local(folder), name)


def is_missing_folder(folder: Path | str) -> bool:
    """Return whether an output folder has yet to be created. A bucket needs no folders."""
    return not as_bucket_url(folder) and not Path(as_local(folder)).exists()
