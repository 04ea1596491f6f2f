"""Outputs that appear whole or not at all, and the checks that are made on their paths before any work is done.

An output may be a local file, standard output, a device or pipe, or an object in a bucket.
"""

import os
import secrets
import shutil
import sys
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO

from coreset.errors import CoresetError, Option
from coreset.io.paths import BUCKET_SCHEMES, STANDARD_STREAM, as_local, as_url, display_name, scheme_of
from coreset.runtime.storage import TemporaryFolder


def as_bucket_url(path: Path | str) -> str | None:
    """Return the URL of an output in a bucket, or None for a local output. Any other URL is refused."""
    url = as_url(as_local(path))
    if url and scheme_of(url) not in BUCKET_SCHEMES:
        raise CoresetError(f"Cannot write to {display_name(url)}. Name a file, or an s3://, gs:// or az:// URL.")
    return url


def is_stream(path: Path | str) -> bool:
    """Return whether this is standard output, a device or a pipe. Those are written to, and never replaced."""
    if str(path) == STANDARD_STREAM:
        return True
    target = Path(path)
    return target.exists() and not target.is_file() and not target.is_dir()


def check_writable(path: Path | str, force: bool, inputs: Sequence[Path] = ()) -> None:
    """Refuse a file that cannot be written, that is one of the inputs, or that exists unless `force` is set."""
    if str(path) == STANDARD_STREAM:
        return
    if url := as_bucket_url(path):
        _check_object_writable(url, force, inputs)
        return
    path = Path(as_local(path))
    with writing_errors(path):
        if path.exists() and any(path.samefile(source) for source in inputs if Path(source).exists()):
            raise CoresetError(f"{path} is the input, which is never written to. Name another file.")
        if path.is_dir():
            raise CoresetError(f"{path} is a folder. Name a file to write.")
        if path.is_file() and not force:
            raise already_exists_error(path)
        if not is_stream(path):
            check_parent_folder(path)


def _check_object_writable(url: str, force: bool, inputs: Sequence[Path]) -> None:
    from coreset.io import remote

    # An input in a bucket is known either by its URL or by the path of its temporary copy.
    copy_ending = f"/{remote.relative_copy_path(url)}"
    if any(as_url(source) == url or Path(source).as_posix().endswith(copy_ending) for source in inputs):
        raise CoresetError(f"{display_name(url)} is the input, which is never written to. Name another file.")
    if remote.object_exists(url) and not force:
        raise already_exists_error(url)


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


@contextmanager
def atomic_file(path: Path | str, inputs: Sequence[Path] = ()) -> Iterator[IO[bytes]]:
    """Open a binary file that replaces `path` only if the block succeeds.

    The file is readable by no one who cannot read the `inputs`, or the file that it replaces.
    """
    path = as_local(path)
    with writing_errors(path):
        if str(path) == STANDARD_STREAM:
            yield sys.stdout.buffer
            sys.stdout.buffer.flush()
        elif url := as_bucket_url(path):
            with _upload_on_success(url) as file:
                yield file
        elif is_stream(path):
            with Path(path).open("wb") as file:
                yield file
        else:
            with _replace_on_success(Path(os.path.realpath(path)), inputs) as file:
                yield file


@contextmanager
def _replace_on_success(target: Path, inputs: Sequence[Path]) -> Iterator[IO[bytes]]:
    mode = _strictest_mode([*inputs, target], 0o666)
    draft = _temporary_sibling(target)
    try:
        with open(draft, "xb", opener=lambda name, flags: os.open(name, flags, mode)) as file:
            yield file
        draft.replace(target)
    finally:
        draft.unlink(missing_ok=True)


@contextmanager
def _upload_on_success(url: str) -> Iterator[IO[bytes]]:
    from coreset.io import remote

    folder = TemporaryFolder()
    draft = folder.path / "upload"
    with draft.open("wb") as file:
        yield file
    remote.upload_object(draft, url)


@contextmanager
def atomic_folder(path: Path, input_folder: Path) -> Iterator[Path]:
    """Provide an empty local folder that replaces `path` only if the block succeeds."""
    target = path.resolve()
    draft = _temporary_sibling(target)
    backup = _temporary_sibling(target)
    try:
        with writing_errors(target):
            make_folder_like(draft, input_folder)
            yield draft
            if target.exists():
                target.rename(backup)
            draft.rename(target)
    finally:
        if backup.exists() and not target.exists():
            backup.rename(target)
        shutil.rmtree(draft, ignore_errors=True)
        shutil.rmtree(backup, ignore_errors=True)


def make_folder_like(folder: Path, input_folder: Path) -> None:
    """Create a folder, if it is missing, that gives others no more access than the input folder does."""
    folder.mkdir(_strictest_mode([input_folder], 0o777), exist_ok=True)


def _temporary_sibling(target: Path) -> Path:
    """Return an unused hidden path in the target's folder, from which renaming to the target is atomic."""
    return target.with_name(f".{target.name[:40]}.{secrets.token_hex(6)}.part")


def _strictest_mode(paths: Sequence[Path], mode: int) -> int:
    """Take from `mode` each permission that any of these paths denies to others. The owner keeps all permissions."""
    for path in map(Path, paths):
        if path.exists():
            mode &= path.stat().st_mode | 0o700
    return mode


def path_in(folder: Path | str, name: Path | str) -> Path | str:
    """Join a name to an output folder, which may be in a bucket."""
    url = as_bucket_url(folder)
    return f"{url.rstrip('/')}/{name}" if url else Path(as_local(folder), name)


def is_missing_folder(folder: Path | str) -> bool:
    """Return whether an output folder has yet to be created. A bucket needs no folders."""
    return not as_bucket_url(folder) and not Path(as_local(folder)).exists()


@contextmanager
def all_or_none(folder: Path | str, outputs: Collection[Path | str]) -> Iterator[None]:
    """Create the folder if necessary. If the block fails, remove those of the outputs that did not exist before it."""
    if is_missing_folder(folder):
        Path(as_local(folder)).mkdir()
    new_outputs = [output for output in outputs if not _output_exists(output)]
    try:
        yield
    except BaseException:
        for output in new_outputs:
            with suppress(CoresetError):  # The object was never written, or the bucket cannot be reached.
                _remove_output(output)
        raise


def _output_exists(output: Path | str) -> bool:
    if not as_bucket_url(output):
        return Path(output).exists()
    from coreset.io import remote

    return remote.object_exists(str(output))


def _remove_output(output: Path | str) -> None:
    if as_bucket_url(output):
        from coreset.io import remote

        remote.remove_object(str(output))
    elif Path(output).is_dir():
        shutil.rmtree(output)
    else:
        Path(output).unlink(missing_ok=True)
