"""The distance between rows: Euclidean, with each category standing for its one-hot columns."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from math import prod
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from coreset.runtime.kernel import kernel
from coreset.search.shares import Floats, Ints

LANE = 64  # bytes in a cache line, and rows in a step of the widest vector instructions
_OTHER = 255  # no category has so many bins
_UNROLLED = 4
_ROWS_AT_ONCE = 4_096


class Lanes(NamedTuple):
    """A cloud as `distances` wants it: padded with zeros, each dimension starting on a cache line. For one thread."""

    coordinates: NDArray[np.float32]
    codes: NDArray[np.uint8]
    weights: NDArray[np.uint16]  # half the squared distance that a mismatch of each code adds
    scratch: NDArray[np.uint16]
    bend: np.float32

    def for_thread(self) -> "Lanes":
        return self._replace(scratch=aligned(self.scratch.shape, np.uint16))


@dataclass(frozen=True)
class Cloud:
    """Rows along the last axis, so that one row's distances to all the others vectorise."""

    coordinates: NDArray[np.float32]
    codes: NDArray[np.uint8]
    gaps: NDArray[np.float32]  # the squared distance that a mismatch of each code adds
    bend: float = 0.0  # a distance d counts as d / (1 + bend d), so that near rows matter more and far ones less

    def __len__(self) -> int:
        return self.codes.shape[1]

    @property
    def dimensions(self) -> int:
        return len(self.coordinates) + len(self.codes)

    def take(self, places: Ints) -> "Cloud":
        return Cloud(self.coordinates.take(places, 1), self.codes.take(places, 1), self.gaps, self.bend)

    def leading(self, count: int) -> "Cloud":
        """With only the coordinates that vary most."""
        if len(self.coordinates) <= count:
            return self
        spreads = self.coordinates[:, :: len(self) // 256 + 1].var(1)
        return replace(self, coordinates=self.coordinates[np.argsort(-spreads, kind="stable")[:count]])

    def lanes(self) -> Lanes:
        width = whole_lanes(len(self))
        coordinates = aligned((max(_UNROLLED, _rounded_up(len(self.coordinates), _UNROLLED)), width), np.float32)
        codes = aligned((_rounded_up(len(self.codes), _UNROLLED), width), np.uint8)
        weights = np.zeros(len(codes), np.uint16)
        coordinates[: len(self.coordinates), : len(self)] = self.coordinates
        codes[: len(self.codes), : len(self)] = self.codes
        weights[: len(self.gaps)] = np.minimum(np.rint(self.gaps / 2), 2**15 - len(self.gaps) // 4)
        return Lanes(coordinates, codes, weights, aligned((width,), np.uint16), np.float32(self.bend))


@dataclass(frozen=True)
class Metric:
    """What the search needs to know about the columns."""

    category_axes: slice
    gaps: NDArray[np.float32]
    searched_axes: list[int]
    width: int  # the most bins on a column's axis
    bin_count: int  # on a latent axis
    label: int | None = None  # which of the categories is the label,
    target: int | None = None  # or which of the coordinates

    @property
    def has_label(self) -> bool:
        return self.label is not None or self.target is not None

    def parted(self, factor: float) -> NDArray[np.float32]:
        """The gaps, with that between classes so many times as large."""
        return np.where(np.arange(len(self.gaps)) == self.label, factor * self.gaps, self.gaps)

    def pooling(self, wanted: Floats) -> NDArray[np.uint8]:
        """Each category's code for each bin. Levels that are owed under one row share one, or none would be picked."""
        owed = wanted[self.category_axes, :_OTHER]
        codes = np.where(owed < 1, _OTHER, np.arange(owed.shape[1])).astype(np.uint8)
        if self.label is not None:
            codes[self.label] = np.arange(owed.shape[1])
        return codes

    def cloud(self, coordinates: NDArray[np.float32], bins: NDArray[np.uint16], wanted: Floats | None = None) -> Cloud:
        codes = bins[self.category_axes].astype(np.uint8)
        for table, own in zip(() if wanted is None else self.pooling(wanted), codes, strict=False):
            own[:] = table.take(own)
        return Cloud(np.ascontiguousarray(coordinates), codes, self.gaps)


def cross_distances(anchors: Cloud, cloud: Cloud) -> Iterator[NDArray[np.float32]]:
    """(anchors, rows), for a run of rows at a time."""
    for start in range(0, len(cloud), _ROWS_AT_ONCE):
        rows = slice(start, start + _ROWS_AT_ONCE)
        coordinates = np.hstack([cloud.coordinates[:, rows], anchors.coordinates])
        lanes = Cloud(coordinates, np.hstack([cloud.codes[:, rows], anchors.codes]), cloud.gaps).lanes()
        result = np.empty((len(anchors), coordinates.shape[1] - len(anchors)), np.float32)
        _cross(lanes, result)
        yield result


def aligned(shape: tuple[int, ...], dtype: Any, make: Any = np.zeros) -> NDArray[Any]:
    """An array that starts on a cache line. A vector load that straddles two costs half as much again."""
    size = prod(shape) * np.dtype(dtype).itemsize
    raw = make(size + LANE, np.uint8)
    start = -raw.__array_interface__["data"][0] % LANE
    return raw[start : start + size].view(dtype).reshape(shape)


def whole_lanes(rows: int) -> int:
    return _rounded_up(rows, LANE)


def _rounded_up(count: int, step: int) -> int:
    return count + -count % step


@kernel
def distances(lanes: Any, query: int, start: int, out: Any) -> None:
    """From one row to `len(out)` rows from `start` on."""
    coordinates, codes, weights, unlike, bend = lanes
    for i in range(len(out)):
        unlike[i] = 0
    for k in range(0, len(codes), _UNROLLED):
        a, b, c, d = codes[k, start:], codes[k + 1, start:], codes[k + 2, start:], codes[k + 3, start:]
        p, q, r, s = codes[k, query], codes[k + 1, query], codes[k + 2, query], codes[k + 3, query]
        w, x, y, z = weights[k], weights[k + 1], weights[k + 2], weights[k + 3]
        for i in range(len(out)):
            unlike[i] += w * (a[i] != p) + x * (b[i] != q) + y * (c[i] != r) + z * (d[i] != s)
    for k in range(0, len(coordinates), _UNROLLED):
        four = coordinates[k : k + _UNROLLED]
        e, f, g, h = four[0, start:], four[1, start:], four[2, start:], four[3, start:]
        t, u, v, m = four[0, query], four[1, query], four[2, query], four[3, query]
        is_last = k + _UNROLLED == len(coordinates)
        for i in range(len(out)):
            total = out[i] if k else np.float32(2) * np.float32(unlike[i])
            one, two, three, last = e[i] - t, f[i] - u, g[i] - v, h[i] - m
            total += one * one + two * two + three * three + last * last
            out[i] = np.sqrt(total) if is_last else total
    for i in range(len(out) if bend else 0):
        out[i] /= np.float32(1) + bend * out[i]


@kernel
def _cross(lanes: Any, result: Any) -> None:
    for anchor in range(len(result)):
        distances(lanes, result.shape[1] + anchor, np.int64(0), result[anchor])
