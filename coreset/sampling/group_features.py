"""Features of rows, whose sums over a group say how that group would move a subset's distribution."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array

from coreset.arrays import Float64Array, IntArray
from coreset.dataset.encoded import EncodedParent
from coreset.dataset.parts import Part
from coreset.divergence.divergence import normalize
from coreset.features.table_sample import TableSample, stratified_rows
from coreset.model.reference import FrequencyVectors
from coreset.optimize import tuning
from coreset.optimize.distance import PointCloud, cross_distances
from coreset.optimize.pool import Metric

_ANCHORS, _COARSE_BINS, _MOST_AXES = 512, 16, 64


@dataclass(frozen=True)
class Histograms:
    """Coarse counts of the columns, and for numbers cumulative ones."""

    axes: list[int]
    is_ordered: NDArray[np.bool_]
    coarse: IntArray  # (axes, width): each bin's coarse one

    @classmethod
    def of(cls, metric: Metric, counts: FrequencyVectors) -> "Histograms":
        axes = metric.spaced_axes(_MOST_AXES)
        parent, is_ordered = normalize(counts.columns[axes]), np.isin(axes, metric.ordered_axes)
        coarse = np.minimum((np.cumsum(parent, 1) - parent / 2) * _COARSE_BINS, _COARSE_BINS - 1).astype(np.int64)
        coarse[~is_ordered] = np.arange(parent.shape[1]) % _COARSE_BINS
        return cls(axes, is_ordered, coarse)

    def sums(self, part: Part, which: IntArray, count: int) -> list[Float64Array]:
        """`which` of `count` sums each row joins."""
        found = []
        for axis, is_ordered, coarse in zip(self.axes, self.is_ordered, self.coarse, strict=True):
            counts = counts_by(which, count, coarse[part.points.bins[axis]], _COARSE_BINS)
            features = np.cumsum(counts, 1) / _COARSE_BINS**0.5 if is_ordered else counts / 2
            found.append(features * (tuning.COLUMN_WEIGHT / len(self.axes)) ** 0.5)
        return found


@dataclass(frozen=True)
class Geometry:
    """The latent counts, and whitened distances to some anchor rows (Nyström's method).

    The squared length of a difference of the latter's sums is about the energy distance.
    """

    metric: Metric
    bin_count: int
    anchors: PointCloud
    whitening: Float64Array

    @classmethod
    def of(cls, parent: EncodedParent) -> "Geometry":
        sample = TableSample(parent.encoding.table, parent.encoding.columns)
        points = parent.encoding.points(sample.take(stratified_rows(len(sample.rows), _ANCHORS)))
        anchors = parent.metric.shared_cloud(points)
        apart = next(cross_distances(anchors, anchors)).astype(float)
        values, vectors = np.linalg.eigh(apart.mean(0) + apart.mean(1)[:, None] - apart - apart.mean())
        kept = values > 1e-5 * values[-1] + 1e-12
        whitening = vectors[:, kept] / np.sqrt(values[kept] * apart.mean())
        return cls(parent.metric, parent.reference.bin_count, anchors, whitening)

    def sums(self, part: Part, which: IntArray, count: int) -> list[Float64Array]:
        """`which` of `count` sums each row joins."""
        total, done = np.zeros((count, len(self.anchors))), 0
        for apart in cross_distances(self.anchors, self.metric.shared_cloud(part.points)):
            total += sum_by(which[done : done + apart.shape[1]], count) @ apart.T
            done += apart.shape[1]
        weight = (tuning.LATENT_WEIGHT / len(part.latent)) ** 0.5
        return [
            total @ self.whitening,
            *(weight * counts_by(which, count, bins, self.bin_count) for bins in part.latent),
        ]


def sum_by(which: IntArray, count: int) -> csr_array:
    """The matrix that adds up rows by `which` of `count` sums each joins."""
    return csr_array((np.ones(len(which), np.float32), (which, np.arange(len(which)))), (count, len(which)))


def counts_by(which: IntArray, count: int, bins: NDArray[np.integer], width: int) -> IntArray:
    return np.bincount(which * width + bins, minlength=count * width).reshape(count, width)
