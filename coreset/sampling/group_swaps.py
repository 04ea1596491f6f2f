"""Swap whole groups of rows, by the sums of features that say how each group would move a subset's distribution."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Protocol

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array

from coreset.arrays import BoolArray, Float64Array, IntArray, frequency_ranks
from coreset.divergence import FrequencyVectors, normalize
from coreset.features.table_sample import TableSample, stratified_rows
from coreset.optimize import tuning
from coreset.optimize.distance import PointCloud, cross_distances
from coreset.optimize.groups import Groups, GroupSums, improve_groups
from coreset.optimize.pool import Metric
from coreset.sampling.encoded import EncodedDataset, EncodedPartition
from coreset.sampling.strata import DatasetCounts

_ANCHORS = 512  # The rows that `EnergyFeatures` measures distances to.
_COARSE_BINS = 16  # The bins in each histogram of `HistogramFeatures`.
_MAX_AXES = 64  # The limit on the number of those histograms.
_MAX_MOVABLE = 3_072  # Only this many groups take part in the swaps.
_MAX_MOVABLE_CHOSEN = 1_024  # At most this many of them are chosen ones.
_MAX_CLASSES = 64  # The rows of any rarer classes are counted together.

GroupIndex = Callable[[EncodedPartition], IntArray]  # Gives the index of each row's group.


class RowFeatures(Protocol):
    """Features of rows, such that two sets of rows with equal mean features are alike."""

    def sums(self, partition: EncodedPartition, bucket: IntArray, bucket_count: int) -> list[Float64Array]:
        """Add up the features of the rows that share a `bucket`. Each array has shape (buckets, features)."""


@dataclass(frozen=True)
class HistogramFeatures:
    """A coarse histogram of each column, which is cumulative for numbers."""

    axes: list[int]
    is_ordered: BoolArray
    coarse_bins: IntArray  # The coarse bin of each fine bin, with shape (axes, bins).

    @classmethod
    def fit(cls, metric: Metric, frequencies: FrequencyVectors) -> "HistogramFeatures":
        axes = metric.spaced_axes(_MAX_AXES)
        shares, is_ordered = normalize(frequencies.columns[axes]), np.isin(axes, metric.ordered_axes)
        midranks = np.cumsum(shares, 1) - shares / 2
        coarse_bins = np.minimum(midranks * _COARSE_BINS, _COARSE_BINS - 1).astype(np.int64)
        coarse_bins[~is_ordered] = np.arange(shares.shape[1]) % _COARSE_BINS
        return cls(axes, is_ordered, coarse_bins)

    def sums(self, partition: EncodedPartition, bucket: IntArray, bucket_count: int) -> list[Float64Array]:
        blocks = []
        for axis, is_ordered, coarse_bins in zip(self.axes, self.is_ordered, self.coarse_bins, strict=True):
            counts = crosstab(bucket, bucket_count, coarse_bins[partition.features.bins[axis]], _COARSE_BINS)
            features = np.cumsum(counts, 1) / _COARSE_BINS**0.5 if is_ordered else counts / 2
            blocks.append(features * (tuning.COLUMN_WEIGHT / len(self.axes)) ** 0.5)
        return blocks


@dataclass(frozen=True)
class EnergyFeatures:
    """The latent histograms, and whitened distances to some anchor rows (the Nyström method).

    The squared distance between two sets' mean whitened distances approximates their energy distance.
    """

    metric: Metric
    bin_count: int
    anchors: PointCloud
    whitening: Float64Array

    @classmethod
    def fit(cls, data: EncodedDataset) -> "EnergyFeatures":
        sample = TableSample(data.table, data.encoder.columns)
        rows = data.encoder.encode_features(sample.take(stratified_rows(len(sample.rows), _ANCHORS)))
        anchors = data.metric.shared_cloud(rows)
        distances = next(cross_distances(anchors, anchors)).astype(float)
        centred_kernel = distances.mean(0) + distances.mean(1)[:, None] - distances - distances.mean()
        eigenvalues, eigenvectors = np.linalg.eigh(centred_kernel)
        is_stable = eigenvalues > 1e-5 * eigenvalues[-1] + 1e-12
        whitening = eigenvectors[:, is_stable] / np.sqrt(eigenvalues[is_stable] * distances.mean())
        return cls(data.metric, data.model.bin_count, anchors, whitening)

    def sums(self, partition: EncodedPartition, bucket: IntArray, bucket_count: int) -> list[Float64Array]:
        distance_sums, start = np.zeros((bucket_count, len(self.anchors))), 0
        for distances in cross_distances(self.anchors, self.metric.shared_cloud(partition.features)):
            stop = start + distances.shape[1]
            distance_sums += summing_matrix(bucket[start:stop], bucket_count) @ distances.T
            start = stop
        weight = (tuning.LATENT_WEIGHT / len(partition.latent)) ** 0.5
        latent_counts = [weight * crosstab(bucket, bucket_count, bins, self.bin_count) for bins in partition.latent]
        return [distance_sums @ self.whitening, *latent_counts]


def summing_matrix(bucket: IntArray, bucket_count: int) -> csr_array:
    """Return the sparse matrix whose product with another adds up that matrix's rows by bucket."""
    ones = np.ones(len(bucket), np.float32)
    return csr_array((ones, (bucket, np.arange(len(bucket)))), (bucket_count, len(bucket)))


def crosstab(bucket: IntArray, bucket_count: int, bins: NDArray[np.integer], bin_count: int) -> IntArray:
    """Count the rows of each bucket in each bin."""
    return np.bincount(bucket * bin_count + bins, minlength=bucket_count * bin_count).reshape(bucket_count, bin_count)


@dataclass(frozen=True)
class GroupSwapper:
    """Improves a choice of whole groups, with one pass over the data."""

    data: EncodedDataset
    counts: DatasetCounts
    groups: Groups
    group_index: GroupIndex

    def improve(
        self,
        features: Sequence[RowFeatures],
        is_chosen: BoolArray,
        is_free: BoolArray,
        is_in_population: BoolArray,
        size: float,
        rng: np.random.Generator,
    ) -> BoolArray:
        """Swap free groups, so that the chosen ones add up to `size` rows that look like those of the population."""
        order = rng.permutation(np.flatnonzero(is_free))
        movable_chosen = order[is_chosen[order]][:_MAX_MOVABLE_CHOSEN]
        movable = np.concatenate([movable_chosen, order[~is_chosen[order]][: _MAX_MOVABLE - len(movable_chosen)]])
        if not 0 < len(movable_chosen) < len(movable):
            return is_chosen

        # Each movable group has a bucket of its own. The other groups share these three.
        outside_population, fixed_out, fixed_in = range(len(movable), len(movable) + 3)
        bucket = np.select([is_chosen, is_in_population], [fixed_in, fixed_out], outside_population)
        bucket[movable] = np.arange(len(movable))
        feature_sums, class_counts = self._sum_by_bucket(features, bucket, fixed_in + 1)
        feature_sums[outside_population], class_counts[outside_population] = 0, 0
        feature_sums -= class_counts.sum(1, keepdims=True) * feature_sums.sum(0) / class_counts.sum()

        class_quotas = class_counts.sum(0) * size / class_counts.sum()
        target = GroupSums(-feature_sums[fixed_in], class_quotas - class_counts[fixed_in])
        sums = GroupSums(feature_sums[: len(movable)], class_counts[: len(movable)])
        improved = is_chosen.copy()
        improved[movable] = improve_groups(self.groups.take(movable), sums, is_chosen[movable], target)
        return improved

    def _sum_by_bucket(
        self, features: Sequence[RowFeatures], bucket: IntArray, bucket_count: int
    ) -> tuple[Float64Array, Float64Array]:
        """Add up the features, and count the rows of each class, by the bucket of each row's group."""
        ranks = np.minimum(frequency_ranks(self.counts.class_counts), _MAX_CLASSES - 1)
        class_count = int(ranks.max()) + 1
        task = partial(_sum_partition, features, self.group_index, bucket, bucket_count, class_count)
        stratum_ranks = self.counts.by_partition(ranks[self.counts.strata.classes])
        sums = sum(self.data.partitions.map("Refining", task, stratum_ranks), np.zeros(1))
        return sums[:, :-class_count], sums[:, -class_count:]


def _sum_partition(
    features: Sequence[RowFeatures],
    group_index: GroupIndex,
    group_bucket: IntArray,
    bucket_count: int,
    class_count: int,
    partition: EncodedPartition,
    stratum_ranks: IntArray,
) -> Float64Array:
    bucket = group_bucket[group_index(partition)]
    blocks = [block for feature in features for block in feature.sums(partition, bucket, bucket_count)]
    return np.column_stack([*blocks, crosstab(bucket, bucket_count, stratum_ranks[partition.stratum], class_count)])
