"""An image cell, which is a path or a file's bytes, as pixels."""

import io
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from coreset.errors import CoresetError
from coreset.io.table import Table

if TYPE_CHECKING:
    from PIL.Image import Image

ImageCell = str | bytes

# Pillow knows many more, and hands some of them to other programs.
_FORMATS = ("PNG", "JPEG", "WEBP", "BMP", "GIF", "TIFF", "PPM", "AVIF")
_LEAST_SPAN = 1 / 16  # of a type's range, which leaves 16 greys


def open_image(cell: ImageCell, table: Table, least_side: int | None = None) -> "Image":
    """RGB and upright, with transparency on white. With `least_side`, a large JPEG is decoded smaller."""
    from PIL import Image, ImageOps, UnidentifiedImageError

    content = image_bytes(cell, table)
    Image.init()
    try:
        image = Image.open(io.BytesIO(content), formats=[known for known in _FORMATS if known in Image.OPEN])
        if least_side:
            image.draft(None, (least_side, least_side))
        return _to_rgb(ImageOps.exif_transpose(image))
    except Exception as error:  # a damaged file raises whatever its decoder stumbles on
        cause = "its format is unknown" if isinstance(error, UnidentifiedImageError) else str(error).partition("\n")[0]
        name = find_image(cell, table) if isinstance(cell, str) else f"A cell of {len(cell):,} bytes in {table.name}"
        raise CoresetError(f"{name} is a broken image: {cause.rstrip('.')}. Mend or remove it.") from error


def is_image(content: bytes) -> bool:
    """By its first bytes."""
    from PIL import Image

    Image.init()
    return any(Image.OPEN[known][1](content[:32]) for known in _FORMATS if known in Image.OPEN)  # type: ignore[misc]


def image_bytes(cell: ImageCell, table: Table) -> bytes:
    if isinstance(cell, bytes):
        return cell
    path = find_image(cell, table)
    try:
        if path.is_file():
            return path.read_bytes()
        cause = "there is no such file"
    except OSError as error:
        cause = str(error.strerror)
    raise CoresetError(f"Cannot read the image {path}: {cause}. Mend its path, or --ignore its column.")


def find_image(cell: str, table: Table) -> Path:
    """A relative path starts from the table's own folder, or for data in memory from the current one."""
    path = Path(cell.strip())
    if path.is_absolute():
        return path
    places = [folder / path for folder in dict.fromkeys(file.parent for file in table.original.paths)] or [path]
    found = [place for place in places if place.exists()] if places[1:] else places
    if len({place.resolve() for place in found[1:] and found}) > 1:
        raise CoresetError(f'"{cell}" in {table.name} may be {found[0]} or {found[1]}. Make the paths absolute.')
    return (found or places)[0]


def _to_rgb(image: "Image") -> "Image":
    from PIL import Image

    if image.mode.startswith(("I", "F")):  # Pillow would clip these at 255
        values = np.nan_to_num(np.asarray(image, np.float32), posinf=0, neginf=0).astype(float)
        greys = _greys(values, white=65_535 if image.mode.startswith("I") else 1)
        image = Image.fromarray(np.rint(greys * 255).astype(np.uint8))
    if image.has_transparency_data:
        image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
    return image.convert("RGB")


def _greys(values: NDArray[np.float64], white: float) -> NDArray[np.float64]:
    """From 0 to 1. Sensors seldom fill their type's range, and 8 bits of that range would leave such an image blank.

    So its own range is spread over half of the greys, and its mean places them, so that brightness still shows.
    """
    low, high = values.min(), values.max()
    if low >= 0 and high <= white and (low == high or high - low >= _LEAST_SPAN * white):
        return values / white
    level = np.clip(np.arcsinh(values.mean()) / np.arcsinh(65_535), -1, 1)
    return np.asarray((values - low) / (high - low or 1) / 2 + (level + 1) / 4)
