"""A temporary file for the coordinates of text and images, which are too large to hold and slow to work out again."""

import shutil
import tempfile
import weakref
from collections.abc import Callable
from dataclasses import replace
from threading import Lock

import numpy as np

from coreset.dataset.parts import Part
from coreset.features.space import FeatureSpace

_MOST_BYTES = 4 * 10**9


def shelf_for(space: FeatureSpace, rows: int) -> "Shelf | None":
    """None for a plain table, which is as quick to encode again, and if the disk has too little room."""
    if not any(column.kind in ("text", "image") for column in space.columns):
        return None
    room = min(_MOST_BYTES, shutil.disk_usage(tempfile.gettempdir()).free / 2)
    return Shelf(4 * space.dimensions) if rows * 4 * space.dimensions < room else None


class Shelf:
    def __init__(self, row_bytes: int):
        self.row_bytes = row_bytes  # that it takes off each row in memory
        self._lock = Lock()
        self._file = tempfile.TemporaryFile()  # noqa: SIM115
        weakref.finalize(self, self._file.close)

    def put(self, part: Part) -> Callable[[], Part]:
        """Gives the function that fetches it again."""
        with self._lock:
            start = self._file.seek(0, 2)
            np.save(self._file, part.points.coordinates, allow_pickle=False)
        light = replace(part, points=replace(part.points, coordinates=np.empty((0, 0), np.float32)))

        def fetch() -> Part:
            with self._lock:
                self._file.seek(start)
                return replace(light, points=replace(light.points, coordinates=np.load(self._file)))

        return fetch
