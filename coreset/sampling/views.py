"""What a selection's page shows beyond its figures: a map of the rows, and the chosen images."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from coreset.dataset.parts import Encoding
from coreset.features.embedder import present_cells
from coreset.features.image import open_image
from coreset.features.projection import principal_components
from coreset.features.table_sample import cell_count, stratified_rows
from coreset.runtime.compute import serial_blas

_MAP_ROWS, _LEAST_MAP_ROWS, _MAP_CELLS = 4_000, 256, 2_000_000
_MOST_IMAGES = 200


def map_of(encoding: Encoding, chosen: NDArray[np.int64]) -> list[NDArray[np.float32]]:
    """Some of the parent's rows and of the chosen ones, each (2, rows), on the encoder's inputs' first components."""
    table, inputs = encoding.table, encoding.reference.encoder.inputs
    most = min(_MAP_ROWS, max(_LEAST_MAP_ROWS, _MAP_CELLS // cell_count(table.schema, encoding.columns)))
    some = stratified_rows(table.row_count, most), chosen[stratified_rows(len(chosen), most // 4)]
    rows = np.union1d(*some)
    with serial_blas():
        points = np.pad(inputs(encoding.points(table.take(rows, encoding.columns))), ((0, 0), (0, 2)))
        points -= points.mean(0)
        places = principal_components(points)[1][:2] @ points.T
    return [places[:, np.searchsorted(rows, own)] for own in some]


def images_of(encoding: Encoding, chosen: NDArray[np.int64], side: int) -> Iterator[tuple[str, Any]]:
    """A name and a PIL image for an even spread of the chosen rows, from the first column of images."""
    table, rows = encoding.table, chosen[stratified_rows(len(chosen), _MOST_IMAGES)]
    for name in [own.name for own in encoding.reference.space.columns if own.kind == "image"][:1]:
        cells = table.take(rows, [encoding.sources[name]]).column(0)
        for place, cell in present_cells("image", cells).items():
            yield cell if isinstance(cell, str) else f"row {rows[place]}", open_image(cell, table, side)
