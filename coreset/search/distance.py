"""The distance between rows: Euclidean, with each category standing for its one-hot columns."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from coreset.runtime.kernel import kernel
from coreset.search.shares import Floats, Ints

_OTHER = 255  # no category has so many bins
_UNROLLED = 4
_ROWS_AT_ONCE = 4_096


class Cloud(NamedTuple):
    """Rows along the last axis, so that one row's distances to all the others vectorise."""

    coordinates: NDArray[np.float32]
    codes: NDArray[np.uint8]
    gaps: NDArray[np.float32]  # the squared distance that a mismatch of each code adds

    def take(self, places: Ints) -> "Cloud":
        return Cloud(self.coordinates.take(places, 1), self.codes.take(places, 1), self.gaps)

    def padded(self) -> "Cloud":
        """With zeros added so that `distances` can take several dimensions at a step."""
        return Cloud(*(_pad(part, step) for part, step in zip(self, (_UNROLLED, 2, 2), strict=True)))


@dataclass(frozen=True)
class Metric:
    """What the search needs to know about the columns."""

    category_axes: slice
    gaps: NDArray[np.float32]
    searched_axes: list[int]
    width: int  # the most bins on a column's axis
    bin_count: int  # on a latent axis
    label: int | None = None  # which of the categories is the label

    def pooling(self, wanted: Floats) -> NDArray[np.uint8]:
        """Each category's code for each bin. Levels that are owed under one row share one, or none would be picked."""
        owed = wanted[self.category_axes, :_OTHER]
        codes = np.where(owed < 1, _OTHER, np.arange(owed.shape[1])).astype(np.uint8)
        if self.label is not None:
            codes[self.label] = np.arange(owed.shape[1])
        return codes

    def cloud(self, coordinates: NDArray[np.float32], bins: NDArray[np.uint16], wanted: Floats | None = None) -> Cloud:
        wanted = np.ones((len(bins), self.width)) if wanted is None else wanted
        codes = np.empty((len(self.gaps), bins.shape[1]), np.uint8)
        for table, own, out in zip(self.pooling(wanted), bins[self.category_axes], codes, strict=True):
            table.take(own, out=out, mode="clip")
        return Cloud(np.ascontiguousarray(coordinates), codes, self.gaps)


def cross_distances(anchors: Cloud, cloud: Cloud) -> Iterator[NDArray[np.float32]]:
    """(anchors, rows), for a run of rows at a time."""
    count = anchors.coordinates.shape[1]
    for start in range(0, cloud.coordinates.shape[1], _ROWS_AT_ONCE):
        rows = slice(start, start + _ROWS_AT_ONCE)
        both = Cloud(
            np.hstack([anchors.coordinates, cloud.coordinates[:, rows]]),
            np.hstack([anchors.codes, cloud.codes[:, rows]]),
            cloud.gaps,
        ).padded()
        result = np.empty((count, both.coordinates.shape[1] - count), np.float32)
        for anchor, out in enumerate(result):
            distances(*both, anchor, count, out)
        yield result


@kernel
def distances(coordinates: Any, codes: Any, gaps: Any, query: int, start: int, out: Any) -> None:
    """From one row of a padded cloud to `len(out)` rows from `start` on."""
    for i in range(len(out)):
        out[i] = 0
    for k in range(0, len(coordinates), _UNROLLED):
        a, b, c, d = (
            coordinates[k, start:],
            coordinates[k + 1, start:],
            coordinates[k + 2, start:],
            coordinates[k + 3, start:],
        )
        p, q, r, s = (
            coordinates[k, query],
            coordinates[k + 1, query],
            coordinates[k + 2, query],
            coordinates[k + 3, query],
        )
        for i in range(len(out)):
            w, x, y, z = a[i] - p, b[i] - q, c[i] - r, d[i] - s
            out[i] += w * w + x * x + y * y + z * z
    for k in range(0, len(codes), 2):
        e, f, t, u, g, h = (
            codes[k, start:],
            codes[k + 1, start:],
            codes[k, query],
            codes[k + 1, query],
            gaps[k],
            gaps[k + 1],
        )
        for i in range(len(out)):
            out[i] += (g if e[i] != t else np.float32(0)) + (h if f[i] != u else np.float32(0))
    for i in range(len(out)):
        out[i] = np.sqrt(out[i])


def _pad(array: NDArray[Any], step: int) -> NDArray[Any]:
    missing = -len(array) % step
    return np.concatenate([array, np.zeros((missing, *array.shape[1:]), array.dtype)]) if missing else array
