"""Swap whole groups of rows, by the sums of features that say how each group would move a subset's distribution."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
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
_SIZE_BINS = 128  # The swaps favour the smaller groups within each bin of sizes, as they are easier to fit.
_SIZE_HISTOGRAM_SCALE = 0.25
_MAX_LEVELS = 64  # The rows of any rarer levels of a stratum column are counted together.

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
        sample = TableSample(data.table, data.batch_encoder.columns)
        rows = data.batch_encoder.encode_features(sample.take(stratified_rows(len(sample.rows), _ANCHORS)))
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
    is_size_exact: bool = True  # Whether a number of rows was asked for, and not a number of groups.
    max_movable: int = 3_072  # Only this many groups take part in the swaps. At most a third of them are chosen ones.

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
        movable_chosen = order[is_chosen[order]][: self.max_movable // 3]
        movable = np.concatenate([movable_chosen, order[~is_chosen[order]][: self.max_movable - len(movable_chosen)]])
        if not 0 < len(movable_chosen) < len(movable):
            return is_chosen

        # Each movable group has a bucket of its own. The other groups share these three.
        outside_population, fixed_out, fixed_in = range(len(movable), len(movable) + 3)
        bucket = np.select([is_chosen, is_in_population], [fixed_in, fixed_out], outside_population)
        bucket[movable] = np.arange(len(movable))
        feature_sums, counts = self._sum_by_bucket(features, bucket, fixed_in + 1)
        feature_sums[outside_population], counts[outside_population] = 0, 0
        rows = counts.sum(1, keepdims=True) / len(self.counts.strata.levels)
        feature_sums -= rows * feature_sums.sum(0) / rows.sum()

        level_quotas = counts.sum(0) * size / rows.sum()
        target = GroupSums(-feature_sums[fixed_in], level_quotas - counts[fixed_in], size - rows[fixed_in])
        sums = GroupSums(*(values[: len(movable)] for values in (feature_sums, counts, rows)))
        if not self.is_size_exact:
            extra = _group_level_features(sums, self.groups.sizes[is_in_population])
            sums = replace(sums, features=np.hstack([sums.features, extra]))
            target = replace(target, features=np.append(target.features, np.zeros(extra.shape[1])))
        improved = is_chosen.copy()
        groups = self.groups.take(movable)
        improved[movable] = improve_groups(groups, sums, is_chosen[movable], target, self.is_size_exact)
        return improved

    def _sum_by_bucket(
        self, features: Sequence[RowFeatures], bucket: IntArray, bucket_count: int
    ) -> tuple[Float64Array, Float64Array]:
        """Add up the features, and count the rows in each level of each stratum column, by their groups' buckets."""
        strata = self.counts.strata
        ranks = np.column_stack(
            [frequency_ranks(np.bincount(column, strata.weight))[column] for column in strata.levels]
        )
        ranks = np.minimum(ranks, _MAX_LEVELS - 1)
        level_counts = (ranks.max(0) + 1).tolist()
        task = partial(_sum_partition, features, self.group_index, bucket, bucket_count, level_counts)
        sums = sum(self.data.partitions.map("Refining", task, self.counts.by_partition(ranks)), np.zeros(1))
        return sums[:, : -sum(level_counts)], sums[:, -sum(level_counts) :]


def _group_level_features(sums: GroupSums, population_sizes: IntArray) -> Float64Array:
    """Return centred features in which every group counts alike: its mean features, and a histogram of its size.

    With them, 500 customers resemble the customers, in addition to their rows resembling the rows.
    """
    means = sums.features / sums.sizes
    edges = np.quantile(population_sizes, np.arange(1, _SIZE_BINS) / _SIZE_BINS)
    population_shares = [np.mean(population_sizes <= edge) for edge in edges]
    size_histogram = ((sums.sizes <= edges) - np.array(population_shares)) * _SIZE_HISTOGRAM_SCALE
    return population_sizes.mean() * np.hstack([means - means.mean(0), size_histogram])


def _sum_partition(
    features: Sequence[RowFeatures],
    group_index: GroupIndex,
    group_bucket: IntArray,
    bucket_count: int,
    level_counts: list[int],
    partition: EncodedPartition,
    stratum_ranks: IntArray,
) -> Float64Array:
    bucket = group_bucket[group_index(partition)]
    blocks = [block for feature in features for block in feature.sums(partition, bucket, bucket_count)]
    for ranks, level_count in zip(stratum_ranks.T, level_counts, strict=True):
        blocks.append(crosstab(bucket, bucket_count, ranks[partition.stratum], level_count))
    return np.column_stack(blocks).astype(float, copy=False)
