"""Files that appear whole or not at all."""

import os
import secrets
import shutil
import sys
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO

from coreset.errors import CoresetError
from coreset.io.paths import BUCKETS, as_local, as_url, display_name, scheme_of
from coreset.runtime.temporary import Scratch

STANDARD_STREAM = "-"


def check_writable(path: Path | str, force: bool, inputs: Sequence[Path] = ()) -> None:
    """Refuse, before any work is done, a file that may not or cannot be written."""
    if str(path) == STANDARD_STREAM:
        return
    if url := remote(path):
        _check_object(url, force, inputs)
        return
    path = Path(as_local(path))
    with writing_errors(path):
        if path.exists() and any(path.samefile(source) for source in inputs if Path(source).exists()):
            raise CoresetError(f"{path} is the input, which is never written to. Name another file.")
        if path.is_dir():
            raise CoresetError(f"{path} is a folder. Name a file to write.")
        if path.is_file() and not force:
            raise CoresetError(f"{path} exists. Add --force to replace it.")
        if not is_stream(path):
            check_parent_folder(path)


def remote(path: Path | str) -> str | None:
    """The URL, if this is a place in an object store."""
    url = as_url(as_local(path))
    if url and scheme_of(url) not in BUCKETS:
        raise CoresetError(f"Cannot write to {display_name(url)}. Name a file, or an s3://, gs:// or az:// URL.")
    return url


def _check_object(url: str, force: bool, inputs: Sequence[Path]) -> None:
    from coreset.connectors import buckets

    if any(
        as_url(source) == url or Path(source).as_posix().endswith(f"/{buckets.copy_place(url)}") for source in inputs
    ):
        raise CoresetError(f"{display_name(url)} is the input, which is never written to. Name another file.")
    if buckets.exists(url) and not force:
        raise CoresetError(f"{url} exists. Add --force to replace it.")


def check_parent_folder(path: Path) -> None:
    folder = Path(os.path.realpath(path)).parent
    if not folder.is_dir():
        raise CoresetError(f"Cannot write {path}: there is no folder {path.parent}.")
    if not os.access(folder, os.W_OK | os.X_OK):
        raise CoresetError(f"Cannot write {path}: no permission to write in {folder}.")


def is_stream(path: Path | str) -> bool:
    """Whether this is standard output, a device or a pipe, which is written to and never replaced."""
    target = Path(path)
    return str(path) == STANDARD_STREAM or (target.exists() and not target.is_file() and not target.is_dir())


@contextmanager
def atomic_file(path: Path | str, like: Sequence[Path] = ()) -> Iterator[IO[bytes]]:
    """A binary file that takes the place of `path` on success, no more widely readable than the `like` files."""
    path = as_local(path)
    with writing_errors(path):
        if str(path) == STANDARD_STREAM:
            yield sys.stdout.buffer
            sys.stdout.buffer.flush()
        elif url := remote(path):
            with _uploaded(url) as file:
                yield file
        elif is_stream(path):
            with Path(path).open("wb") as file:
                yield file
        else:
            target = Path(os.path.realpath(path))
            mode, scratch = narrowest_mode([*like, target]), scratch_beside(target)
            try:
                with open(scratch, "xb", opener=lambda name, flags: os.open(name, flags, mode)) as file:
                    yield file
                scratch.replace(target)
            finally:
                scratch.unlink(missing_ok=True)


@contextmanager
def _uploaded(url: str) -> Iterator[IO[bytes]]:
    from coreset.connectors import buckets

    scratch = Scratch(url)
    with scratch.path.open("wb") as file:
        yield file
    buckets.upload(scratch.path, url)


def scratch_beside(target: Path) -> Path:
    return target.with_name(f".{target.name[:40]}.{secrets.token_hex(6)}.part")


def narrowest_mode(like: Sequence[Path], widest: int = 0o666) -> int:
    """The owner keeps full use of the result; others get only what every one of these files gives them."""
    for path in map(Path, like):
        if path.exists():
            widest &= path.stat().st_mode | 0o700
    return widest


@contextmanager
def writing_errors(path: Path | str) -> Iterator[None]:
    try:
        yield
    except BrokenPipeError:
        raise  # the reader has had enough, as `head` does, which is no fault of the input
    except OSError as error:
        raise CoresetError(f"Cannot write {path}: {error.strerror or error}.") from error


"""Several outputs in one folder, which may be in an object store. A failure leaves none that was not there before."""


def path_in(folder: Path | str, name: Path | str) -> Path | str:
    url = remote(folder)
    return f"{url.rstrip('/')}/{name}" if url else Path(as_local(folder), name)


def is_missing_folder(folder: Path | str) -> bool:
    """Whether the folder has yet to be made. An object store needs none."""
    return not remote(folder) and not Path(as_local(folder)).exists()


@contextmanager
def all_or_none(folder: Path | str, places: Collection[Path | str]) -> Iterator[None]:
    """For writing to these places in the folder, which is made if need be."""
    if is_missing_folder(folder):
        Path(as_local(folder)).mkdir()
    fresh = [place for place in places if not _exists(place)]
    try:
        yield
    except BaseException:
        for place in fresh:
            with suppress(CoresetError):  # it was not written, or the store is out of reach
                _remove(place)
        raise


def _exists(place: Path | str) -> bool:
    if not remote(place):
        return Path(place).exists()
    from coreset.connectors import buckets

    return buckets.exists(str(place))


def _remove(place: Path | str) -> None:
    if remote(place):
        from coreset.connectors import buckets

        buckets.remove(str(place))
    elif Path(place).is_dir():  # of images
        shutil.rmtree(place)
    else:
        Path(place).unlink(missing_ok=True)
