"""The distance between rows: Euclidean, with each category standing for its one-hot columns."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from math import prod
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from coreset.arrays import Float32Array, IntArray
from coreset.runtime.compute import kernel, kernel_step

Shorts = NDArray[np.uint16]
Codes = NDArray[np.uint8]

LANE = 64  # bytes in a cache line, and rows in a step of the widest vector instructions
UNROLLED = 4  # dimensions that a kernel's inner loop takes at once
_ROWS_AT_ONCE = 4_096


class Lanes(NamedTuple):
    """A cloud as `distances` wants it: padded with zeros, each dimension starting on a cache line. For one thread."""

    coordinates: Float32Array
    codes: Codes
    weights: Shorts  # half the squared distance that a mismatch of each code adds
    scratch: Shorts


@dataclass(frozen=True)
class PointCloud:
    """Rows along the last axis, so that one row's distances to all the others vectorise."""

    coordinates: Float32Array
    codes: Codes
    gaps: Float32Array  # the squared distance that a mismatch of each code adds

    def __len__(self) -> int:
        return self.codes.shape[1]

    @property
    def dimensions(self) -> int:
        return len(self.coordinates) + len(self.codes)

    def take(self, places: IntArray) -> "PointCloud":
        return PointCloud(self.coordinates.take(places, 1), self.codes.take(places, 1), self.gaps)

    def first(self, count: int) -> "PointCloud":
        return PointCloud(self.coordinates[:, :count].copy(), self.codes[:, :count].copy(), self.gaps)

    @classmethod
    def blank(cls, rows: int) -> "PointCloud":
        """Rows with no distance between them."""
        return cls(np.empty((0, rows), np.float32), np.empty((0, rows), np.uint8), np.empty(0, np.float32))

    def leading(self, count: int) -> "PointCloud":
        """With only the coordinates that vary most."""
        if len(self.coordinates) <= count:
            return self
        spreads = self.coordinates[:, :: len(self) // 256 + 1].var(1)
        return replace(self, coordinates=self.coordinates[np.argsort(-spreads, kind="stable")[:count]])

    def usual_distance(self) -> float:
        some = self.take(np.arange(0, len(self), len(self) // 128 + 1))
        return float(next(cross_distances(some, some)).mean()) or 1.0

    def lanes(self) -> Lanes:
        codes = padded(self.codes)
        weights = np.zeros(len(codes), np.uint16)
        weights[: len(self.gaps)] = np.minimum(np.rint(self.gaps / 2), 2**15 - len(self.gaps) // 4)
        return Lanes(padded(self.coordinates, least=UNROLLED), codes, weights, aligned(codes.shape[1:], np.uint16))


def cross_distances(anchors: PointCloud, cloud: PointCloud) -> Iterator[Float32Array]:
    """(anchors, rows), for a run of rows at a time."""
    for start in range(0, len(cloud), _ROWS_AT_ONCE):
        rows = slice(start, start + _ROWS_AT_ONCE)
        coordinates = np.hstack([cloud.coordinates[:, rows], anchors.coordinates])
        lanes = PointCloud(coordinates, np.hstack([cloud.codes[:, rows], anchors.codes]), cloud.gaps).lanes()
        result = np.empty((len(anchors), coordinates.shape[1] - len(anchors)), np.float32)
        _cross(lanes, result)
        yield result


def aligned(shape: tuple[int, ...], dtype: Any, make: Any = np.zeros) -> NDArray[Any]:
    """An array that starts on a cache line. A vector load that straddles two costs half as much again."""
    size = prod(shape) * np.dtype(dtype).itemsize
    raw = make(size + LANE, np.uint8)
    start = -raw.__array_interface__["data"][0] % LANE
    return raw[start : start + size].view(dtype).reshape(shape)


def padded(values: NDArray[Any], least: int = 0) -> NDArray[Any]:
    """(dimensions, rows), with zeros added so that a kernel can take both in whole steps."""
    dimensions, rows = values.shape
    result = aligned((max(least, dimensions + -dimensions % UNROLLED), whole_lanes(rows)), values.dtype)
    result[:dimensions, :rows] = values
    return result


def whole_lanes(rows: int) -> int:
    return rows + -rows % LANE


@kernel_step
def weigh_mismatches(codes: Codes, weights: Shorts, query: int, start: int, out: Shorts) -> None:
    """For `len(out)` rows from `start` on, the sum of the weights of the codes in which they differ from one row."""
    for i in range(len(out)):
        out[i] = 0
    for k in range(0, len(codes), UNROLLED):
        a, b, c, d = codes[k, start:], codes[k + 1, start:], codes[k + 2, start:], codes[k + 3, start:]
        p, q, r, s = codes[k, query], codes[k + 1, query], codes[k + 2, query], codes[k + 3, query]
        w, x, y, z = weights[k], weights[k + 1], weights[k + 2], weights[k + 3]
        for i in range(len(out)):
            out[i] += w * (a[i] != p) + x * (b[i] != q) + y * (c[i] != r) + z * (d[i] != s)


@kernel_step
def distances(lanes: Lanes, query: int, start: int, out: Float32Array) -> None:
    """From one row to `len(out)` rows from `start` on."""
    coordinates, codes, weights, unlike = lanes
    weigh_mismatches(codes, weights, query, start, unlike[: len(out)])
    for k in range(0, len(coordinates), UNROLLED):
        four = coordinates[k : k + UNROLLED]
        e, f, g, h = four[0, start:], four[1, start:], four[2, start:], four[3, start:]
        t, u, v, m = four[0, query], four[1, query], four[2, query], four[3, query]
        is_last = k + UNROLLED == len(coordinates)
        for i in range(len(out)):
            total = out[i] if k else np.float32(2) * np.float32(unlike[i])
            one, two, three, last = e[i] - t, f[i] - u, g[i] - v, h[i] - m
            total += one * one + two * two + three * three + last * last
            out[i] = np.sqrt(total) if is_last else total


@kernel
def _cross(lanes: Lanes, result: Float32Array) -> None:
    for anchor in range(len(result)):
        distances(lanes, result.shape[1] + anchor, np.int64(0), result[anchor])
