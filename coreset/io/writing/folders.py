"""Several outputs in one folder, which may be in an object store. A failure leaves none that was not there before."""

import shutil
from collections.abc import Collection, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from coreset.errors import CoresetError
from coreset.io.addresses import as_local
from coreset.io.writing.atomic import remote


def place_in(folder: Path | str, name: Path | str) -> Path | str:
    url = remote(folder)
    return f"{url.rstrip('/')}/{name}" if url else Path(as_local(folder), name)


def is_missing(folder: Path | str) -> bool:
    """Whether the folder has yet to be made. An object store needs none."""
    return not remote(folder) and not Path(as_local(folder)).exists()


@contextmanager
def all_or_none(folder: Path | str, places: Collection[Path | str]) -> Iterator[None]:
    """For writing to these places in the folder, which is made if need be."""
    if is_missing(folder):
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
