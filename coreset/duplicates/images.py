"""Recognise one photo in its flipped, turned and renamed exports, wherever a row refers to it."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from coreset.arrays import Float32Array, IntArray
from coreset.duplicates.signatures import RandomGrid, Signatures
from coreset.errors import CoresetError
from coreset.features.categorical import is_binary
from coreset.features.chat import holds_chats, read_turns
from coreset.features.image import ImageCell, is_image, open_image
from coreset.features.table_sample import stratified_rows
from coreset.features.text import extract_texts, nested_values
from coreset.features.type_inference import IMAGE_SUFFIX
from coreset.io.interop import ArrowArray
from coreset.io.table import Table
from coreset.io.value_formats import is_missing
from coreset.runtime.compute import thread_map

_SIDE = 16  # A thumbnail has this many pixels on each side.
_COSINES = np.cos(np.outer(np.arange(_SIDE), np.arange(_SIDE) + 0.5) * np.pi / _SIDE)  # The DCT-II's basis.
_WIDTH = 3 * _SIDE * _SIDE
_FITTED_IMAGES = 512
_PROBED_VALUES = 16
_MAX_PATH_LENGTH = 4_096  # A longer reference is the image's data.
_IMAGE_REFERENCE = re.compile(rf"^data:image/|{IMAGE_SUFFIX}(\?\S*)?$", re.IGNORECASE)
_ROBOFLOW_EXPORT = re.compile(r"([^/\\]+)\.rf\.[0-9a-zA-Z]{20,}\.\w+$")  # The group names the original photo.


@dataclass(frozen=True)
class PhotoHasher:
    """Computes a signature of each image that stays the same when the image is flipped or turned by right angles."""

    names: list[str]
    grid: RandomGrid
    table: Table  # The paths of images are relative to it.
    jobs: int

    @classmethod
    def fit(cls, sample: pa.Table, table: Table, jobs: int) -> "PhotoHasher":
        references = list(dict.fromkeys(list_images(sample)[0]))
        fitted = [references[index] for index in stratified_rows(len(references), _FITTED_IMAGES)]
        return cls(sample.schema.names, RandomGrid.fit(_spectra(fitted, table, jobs)), table, jobs)

    @property
    def embedding_width(self) -> int:
        return _WIDTH * len(self.names)

    def __call__(self, batch: pa.Table) -> tuple[Signatures, IntArray]:
        """Return the signatures, and the row of the batch that each one is from."""
        references, rows = list_images(batch.select(self.names))
        return self.grid.hash_vectors(_spectra(references, self.table, self.jobs)), rows


def holds_image_references(cells: ArrowArray) -> bool:
    """Return whether a column holds the paths, URLs or bytes of images, singly or in lists."""
    return any(_are_images(values) for _, values, _ in nested_values("", cells))


def list_images(batch: pa.Table) -> tuple[list[ImageCell], IntArray]:
    """Return the path, URL or bytes of each image in these columns or in their chats, and the row that it is in."""
    found: list[tuple[int, ImageCell]] = []
    for cells in batch.columns:
        if holds_chats(cells):
            found += read_turns(cells).attachments
            continue
        fields = [(values, rows) for _, values, rows in nested_values("", cells)]
        if len(fields) > 1:
            # Hugging Face stores a file name beside the bytes, and different images may have the same name.
            fields = [field for field in fields if _are_images(field[0])]
            fields = [field for field in fields if is_binary(field[0].type)] or fields
        for values, rows in fields:
            references = (values if is_binary(values.type) else extract_texts(values)).to_pylist()
            found += zip(rows.tolist(), references, strict=True)
    found = [(row, image) for row, image in found if image and (isinstance(image, bytes) or not is_missing(image))]
    return [image for _, image in found], np.array([row for row, _ in found], np.int64)


def photo_name(reference: ImageCell) -> ImageCell:
    """Return what all exports of one photo have in common. Roboflow's are named PHOTO.rf.HASH.jpg."""
    export = isinstance(reference, str) and ".rf." in reference and _ROBOFLOW_EXPORT.search(reference)
    return export[1] if export else reference


def _are_images(values: pa.Array) -> bool:
    if pa.types.is_nested(values.type) or pa.types.is_temporal(values.type):
        return False
    probe = values.drop_null()[:_PROBED_VALUES].to_pylist()
    image_count = sum(
        is_image(value) if isinstance(value, bytes) else bool(_IMAGE_REFERENCE.search(str(value)) and "\n" not in value)
        for value in probe
        if isinstance(value, str | bytes)
    )
    return image_count > len(probe) / 2


def _spectra(references: Sequence[ImageCell], table: Table, jobs: int) -> Float32Array:
    distinct = list(dict.fromkeys(references))
    spectra = dict(zip(distinct, thread_map(lambda image: _spectrum(image, table), distinct, jobs), strict=True))
    return np.array([spectra[reference] for reference in references], np.float32).reshape(-1, _WIDTH)


def _spectrum(reference: ImageCell, table: Table) -> Float32Array:
    """Return the magnitudes of a thumbnail's discrete cosine transform, or zeros if the image cannot be read.

    A flip changes only the coefficients' signs. A quarter turn also transposes them, so each pair is put in order.
    """
    if isinstance(reference, str) and ("://" in reference or len(reference) > _MAX_PATH_LENGTH):
        return np.zeros(_WIDTH, np.float32)
    try:
        thumbnail = open_image(reference, table, min_side=4 * _SIDE).resize((_SIDE, _SIDE))
    except CoresetError:
        return np.zeros(_WIDTH, np.float32)  # Rows that refer to it are still linked by the reference.
    magnitudes = np.abs(_COSINES @ np.asarray(thumbnail).transpose(2, 0, 1) @ _COSINES.T)
    transposed = magnitudes.transpose(0, 2, 1)
    ordered = np.triu(np.maximum(magnitudes, transposed)) + np.tril(np.minimum(magnitudes, transposed), -1)
    return ordered.astype(np.float32).ravel()
