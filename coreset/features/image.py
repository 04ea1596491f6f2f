"""Read and decode the image in a cell, which holds either a path or the bytes of a file."""

import io
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from hashlib import sha256
from pathlib import Path
from threading import Lock
from typing import TYPE_CHECKING

import numpy as np

from coreset.arrays import Float64Array
from coreset.errors import CoresetError, Option
from coreset.io.files import hash_file
from coreset.io.table import Table
from coreset.runtime.compute import check_memory, current_limits, job_count, spare_bytes

if TYPE_CHECKING:
    from PIL.Image import Image

ImageCell = str | bytes

# Pillow knows many more formats, but it hands some of them to other programs.
_FORMATS = ("PNG", "JPEG", "WEBP", "BMP", "GIF", "TIFF", "PPM", "AVIF")
_SIGNATURE_BYTES = 32
_DECODING_BYTES_PER_PIXEL = 20  # Making an image upright and opaque takes several copies of it.
_MAX_UNCHECKED_PIXELS = 10**6
_MAX_16_BIT = 65_535
_MIN_RANGE_SHARE = 1 / 16  # An image that uses less of its type's range would have under 16 shades in 8 bits.

_large_image_lock = Lock()


def open_image(cell: ImageCell, table: Table, min_side: int | None = None) -> "Image":
    """Return the image in RGB, upright, and with white behind any transparency.

    With `min_side`, a large JPEG may be decoded at a lower resolution that has at least so many pixels on each side.
    """
    from PIL import Image, ImageOps, UnidentifiedImageError

    def name() -> str:
        return (
            str(_resolve_path(cell, table))
            if isinstance(cell, str)
            else f"A cell of {len(cell):,} bytes in {table.name}"
        )

    content = image_bytes(cell, table)
    formats = _supported_formats()
    try:
        image = Image.open(io.BytesIO(content), formats=formats)
        if min_side:
            image.draft(None, (min_side, min_side))
        with _memory_to_decode(image.width * image.height, name):
            image.load()
            ImageOps.exif_transpose(image, in_place=True)
            return _to_rgb(image)
    except CoresetError:
        raise
    except Exception as error:  # Each decoder raises its own errors for a damaged file.
        cause = "its format is unknown" if isinstance(error, UnidentifiedImageError) else str(error).partition("\n")[0]
        raise CoresetError(f"{name()} is a broken image: {cause.rstrip('.')}. Replace or remove it.") from error


@contextmanager
def _memory_to_decode(pixels: int, name: Callable[[], str]) -> Iterator[None]:
    """Let threads take turns at images so large that memory could not hold one for each thread."""
    jobs, memory = current_limits()
    needed = _DECODING_BYTES_PER_PIXEL * pixels
    if pixels <= _MAX_UNCHECKED_PIXELS or needed * job_count(jobs) < spare_bytes(memory):
        yield
        return
    with _large_image_lock:
        check_memory(needed, memory, name())
        yield


def is_image(content: bytes) -> bool:
    """Return whether the content starts with the signature of a supported image format."""
    from PIL import Image

    for image_format in _supported_formats():
        _, accepts = Image.OPEN[image_format]
        if accepts and accepts(content[:_SIGNATURE_BYTES]):
            return True
    return False


def _supported_formats() -> list[str]:
    from PIL import Image

    Image.init()
    return [image_format for image_format in _FORMATS if image_format in Image.OPEN]


def image_bytes(cell: ImageCell, table: Table) -> bytes:
    """Return the bytes of the image's file."""
    if isinstance(cell, bytes):
        return cell
    with _image_file(cell, table) as path:
        return path.read_bytes()


def image_digest(cell: ImageCell, table: Table) -> bytes:
    """Return the SHA-256 hash of the image's file."""
    if isinstance(cell, bytes):
        return sha256(cell).digest()
    with _image_file(cell, table) as path:
        return hash_file(path)


@contextmanager
def _image_file(cell: str, table: Table) -> Iterator[Path]:
    """Provide the path of an image's file, and turn a failure to read it into a `CoresetError`."""
    path = _resolve_path(cell, table)
    try:
        if path.is_file():
            yield path
            return
        cause = "there is no such file"
    except OSError as error:
        cause = str(error.strerror)
    raise CoresetError(
        f"Cannot read the image {path}: {cause}. Fix its path, or skip its column with ", Option("ignore"), "."
    )


def _resolve_path(cell: str, table: Table) -> Path:
    """Resolve a relative path from the folder of the table's file, or for data in memory from the current folder.

    If the table's files lie in several folders, the image must be in just one of them.
    """
    path = Path(cell.strip())
    if path.is_absolute():
        return path
    folders = dict.fromkeys(file.parent for file in table.original.paths)
    candidates = [folder / path for folder in folders] or [path]
    if len(candidates) == 1:
        return candidates[0]
    existing = [candidate for candidate in candidates if candidate.exists()]
    if len(existing) > 1 and len({candidate.resolve() for candidate in existing}) > 1:
        raise CoresetError(f'"{cell}" in {table.name} may be {existing[0]} or {existing[1]}. Make the paths absolute.')
    return existing[0] if existing else candidates[0]


def _to_rgb(image: "Image") -> "Image":
    from PIL import Image

    if image.mode.startswith(("I", "F")):  # Pillow would clip these integers and floats at 255.
        values = np.nan_to_num(np.asarray(image, np.float32), posinf=0, neginf=0).astype(float)
        shades = _scale_to_unit_range(values, white=_MAX_16_BIT if image.mode.startswith("I") else 1)
        image = Image.fromarray(np.rint(shades * 255).astype(np.uint8))
    if image.has_transparency_data:
        foreground = image if image.mode == "RGBA" else image.convert("RGBA")
        image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), foreground)
    return image if image.mode == "RGB" else image.convert("RGB")


def _scale_to_unit_range(values: Float64Array, white: float) -> Float64Array:
    """Scale an image of high bit depth to [0, 1].

    Sensors seldom fill their type's range, and such an image would be blank in 8 bits. So its own range is stretched
    over half of the shades. Its mean decides which half, so that differences in brightness still show.
    """
    low, high = values.min(), values.max()
    fits_type = low >= 0 and high <= white
    if fits_type and (low == high or high - low >= _MIN_RANGE_SHARE * white):
        return values / white
    brightness = np.clip(np.arcsinh(values.mean()) / np.arcsinh(_MAX_16_BIT), -1, 1)
    stretched = (values - low) / (high - low or 1)
    return np.asarray(stretched / 2 + (brightness + 1) / 4)
