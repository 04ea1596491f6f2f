"""The objective that the swaps minimise: an energy distance, whose distance between two rows is a sum of terms.

Each term makes the subset match something of the reference.

- The Euclidean distance matches the joint distribution.
- On an ordered histogram, the difference between two bins' positions makes the energy Cramér's distance.
- On an unordered histogram, a constant for two different bins makes the energy the squared error of the counts.
- The squared difference in a long tail matches the column's total, which ranks do not see. The swap loop
  calls these terms `moments`.

The Euclidean term favours rows in the midst of their neighbours, which models find easy. So we also match the
histograms of two measures of hardness: a row's isolation, and its label's disagreement with its neighbours' labels.
A model's score on the subset then stays close to its score on the dataset.

A candidate's *potential* is the sum of its distances to the reference's rows, each weighted by its mass. No swap
changes it, so it is computed here.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from math import ceil

import numpy as np
from numpy.typing import NDArray

from coreset.arrays import BinArray, Float32Array, Float64Array, IntArray, run_starts, shuffled_argsort
from coreset.divergence import count_bins
from coreset.optimize import tuning
from coreset.optimize.clustering import bisect_clusters
from coreset.optimize.distance import CODE_COUNT, PointCloud, UInt16Array, padded_zeros, scan_pairs
from coreset.optimize.pool import CandidatePool, Metric, recode_levels
from coreset.optimize.shards import Shard
from coreset.optimize.swaps import DistanceTerms, HistogramTerms
from coreset.runtime.compute import kernel, thread_map

_MAX_UNITS = 2**16 - 1  # The histogram terms between two rows must add up within 16 bits.
_CATEGORY_WEIGHT = 1 / 3  # The mean difference in rank of two random rows, so that a category counts as a number does.
_HARDNESS_BINS = 256  # The bins in the histogram of a measure of hardness.
_MIN_SPACING = 0.02  # The least distance between neighbours, as a share of the typical one. Equal rows would give 0.
_MAX_TAIL_NORM = 32  # A tail is scaled down to this norm, or the other terms would be lost in its rounding error.
_NEIGHBOURHOOD_ROWS = 4_096  # The neighbours that a label is compared with are sought among this many rows.
_MAX_NEIGHBOUR_DIMENSIONS = 64  # Further coordinates hardly change who those neighbours are.


@dataclass(frozen=True)
class HistogramTargets:
    """Histograms that the subset should match, on several axes with the same number of bins."""

    bins: BinArray  # (axes, rows)
    target: Float64Array  # The counts to reach: (axes, bins).
    weights: Float64Array  # The largest distance that each axis can add.
    positions: Float64Array  # The positions of ordered bins, from 0 to 1: (axes, bins). It is empty for unordered ones.
    in_spacing_units: bool = False  # Whether the weights are in units of the distance between neighbours in a shard.

    @classmethod
    def ordered(cls, bins: BinArray, target: Float64Array, weight: Float64Array | float) -> "HistogramTargets":
        """A bin's width is the square root of its count, so that one frequent value does not take all the weight."""
        widths = np.sqrt(np.maximum(target, 0))
        widths /= np.maximum(widths.sum(1, keepdims=True), 1e-300)
        return cls(bins, target, np.full(len(bins), weight, float), positions=np.cumsum(widths, 1) - widths / 2)

    @classmethod
    def unordered(cls, bins: BinArray, target: Float64Array, weight: Float64Array | float) -> "HistogramTargets":
        return cls(bins, target, np.full(len(bins), weight, float), positions=np.empty((0, 0)))

    @classmethod
    def categorical(cls, levels: BinArray, target: Float64Array, weight: Float64Array | float) -> "HistogramTargets":
        """Return unordered histograms in which each category's rare levels share a bin."""
        codes = np.empty(levels.shape, np.uint16)
        pooled_target = np.empty((len(levels), CODE_COUNT))
        for axis, counts in enumerate(target):
            level_codes = recode_levels(counts)
            codes[axis] = level_codes.take(levels[axis])
            pooled_target[axis] = np.bincount(level_codes, counts, CODE_COUNT)
        return cls.unordered(codes, pooled_target, weight)

    @property
    def is_ordered(self) -> bool:
        return len(self.positions) > 0

    def count(self, mass: Float64Array) -> Float64Array:
        """Return the histograms of the rows, each counted by its mass: (axes, bins)."""
        return count_bins(self.bins, self.target.shape[1], mass)

    def add_potential(self, counts: Float64Array, potential: Float64Array) -> None:
        """Update the potentials of the candidates, which are the first rows, for these counts added to the target."""
        _add_potential(counts, self.weights, self.positions, self.bins, np.empty(counts.shape[1]), potential)

    def reweighted(self, factor: float) -> "HistogramTargets":
        return replace(self, weights=factor * self.weights)

    def for_shard(self, shard: Shard, spacing: float) -> "HistogramTargets":
        """Restrict the histograms to a shard's rows, whose candidates are `spacing` from their neighbours."""
        weights = spacing * self.weights if self.in_spacing_units else self.weights
        return HistogramTargets(self.bins.take(shard.indices, 1), self.target, weights, self.positions)


def column_histograms(
    pool: CandidatePool, metric: Metric, target: Float64Array, weight: float
) -> list[HistogramTargets]:
    """Return the histograms of the numeric and of the categorical columns, which share `weight` between them."""
    weights = weight * metric.axis_weights
    ordered, unordered = metric.ordered_axes, metric.unordered_axes
    return [
        HistogramTargets.ordered(pool.bins[ordered], target[ordered], weights[ordered]),
        HistogramTargets.categorical(pool.bins[unordered], target[unordered], _CATEGORY_WEIGHT * weights[unordered]),
    ]


def stratification_histograms(pool: CandidatePool, weight: float) -> HistogramTargets:
    """Return the histograms of the columns that are stratified on, other than the class.

    Quotas alone cannot hold those columns' shares where the strata are tiny. With `--target` there are no such
    histograms, since its rows belong to no stratum.
    """
    has_target_rows = (pool.stratum < 0).any()
    levels = pool.stratum_levels[:0] if has_target_rows else pool.stratum_levels[1:]
    target = count_bins(levels, int(levels.max(initial=0)) + 1, pool.probability + pool.kept)
    return HistogramTargets.categorical(levels, target, weight / max(1, len(levels)) ** 0.5)


def latent_histograms(pool: CandidatePool, target: Float64Array, weight: float) -> HistogramTargets:
    """Return the histograms of the latent axes. They share `weight`, in units of what a swap of neighbours costs."""
    return replace(HistogramTargets.unordered(pool.latent, target, weight / len(target)), in_spacing_units=True)


def _hardness_histogram(hardness: Float32Array, mass: Float64Array, weight: float) -> HistogramTargets:
    """Return the histogram of a value that is known only for the candidates, whose `mass` represents the reference.

    The positions follow the values as well as their ranks, since the few hardest rows make much of a model's loss.
    """
    ranks = np.arange(1, _HARDNESS_BINS + 1) * len(hardness) // (_HARDNESS_BINS + 1)
    order = np.argsort(hardness)
    quantiles = hardness[order[ranks]]
    bins = np.empty((1, len(hardness)), np.uint16)
    bins[0, order] = np.searchsorted(quantiles[:-1], hardness[order])  # Sorted values are found several times as fast.
    by_rank = HistogramTargets.ordered(bins, count_bins(bins, _HARDNESS_BINS, mass), weight)
    positions = by_rank.positions + (quantiles - quantiles[0]) / (4 * hardness.std() or 1)
    return replace(by_rank, weights=weight * positions[:, -1], positions=positions / positions[:, -1:])


def histogram_terms(histograms: Sequence[HistogramTargets], count: int) -> tuple[HistogramTerms, Float64Array]:
    """Turn histograms into the swap loop's terms for their first `count` rows, which are the candidates.

    Also return each candidate's potential: the sum of its terms to the target counts, up to a constant.
    """
    weights = np.concatenate([np.empty(0), *(histogram.weights for histogram in histograms)])
    span = max(weights.sum(), 2 * weights.max(initial=0))  # A difference on one axis must leave a bit for its sign.
    unit = span / max(_MAX_UNITS - len(weights) - 2, 1) or 1.0  # Rounding may add a unit on each axis.
    ordered_count = sum(len(histogram.bins) for histogram in histograms if histogram.is_ordered)
    positions = padded_zeros(ordered_count, count, np.uint16)
    codes = padded_zeros(len(weights) - ordered_count, count, np.uint8)
    mismatch_weights = np.zeros(len(codes), np.uint16)
    potential = np.zeros(count)
    next_ordered = next_unordered = 0
    for histogram in histograms:
        # The potential must come from the rounded terms, or it would not cancel against those of the subset.
        unit_weights, axis_count = histogram.weights / unit, len(histogram.bins)
        if histogram.is_ordered:
            by_bin, by_row = np.empty(histogram.positions.shape), positions[next_ordered:]
            _round_positions(histogram.positions, unit_weights, histogram.bins, count, by_bin, by_row)
            rounded = replace(histogram, weights=np.full(axis_count, unit), positions=by_bin)
            next_ordered += axis_count
        else:
            axes = slice(next_unordered, next_unordered + axis_count)
            codes[axes, :count] = histogram.bins[:, :count]
            mismatch_weights[axes] = np.rint(unit_weights)
            rounded = replace(histogram, weights=unit * mismatch_weights[axes])
            next_unordered += axis_count
        rounded.add_potential(histogram.target, potential)
    return HistogramTerms(positions, codes, mismatch_weights, np.float32(unit)), potential


@kernel
def _round_positions(
    positions: Float64Array, scales: Float64Array, bins: BinArray, count: int, by_bin: Float64Array, by_row: UInt16Array
) -> None:
    """Scale and round each axis's positions, and note them for every bin and for the first `count` rows."""
    for axis in range(len(bins)):
        for index in range(by_bin.shape[1]):
            by_bin[axis, index] = np.rint(positions[axis, index] * scales[axis])
        for row in range(count):
            by_row[axis, row] = np.uint16(by_bin[axis, bins[axis, row]])


@kernel
def _add_potential(
    counts: Float64Array,
    weights: Float64Array,
    positions: Float64Array,
    bins: BinArray,
    by_bin: Float64Array,
    potential: Float64Array,
) -> None:
    """Add to each row's potential its sum of distances to the counted rows, up to a constant. `by_bin` is scratch."""
    for axis in range(len(bins)):
        if len(positions):
            slope = 0.0  # The rows below a step, minus the rows above it.
            for index in range(len(by_bin)):
                slope -= counts[axis, index]
            by_bin[0] = total = 0.0
            for step in range(len(by_bin) - 1):
                slope += 2 * counts[axis, step]
                total += slope * (positions[axis, step + 1] - positions[axis, step])
                by_bin[step + 1] = total
        else:
            for index in range(len(by_bin)):
                by_bin[index] = -counts[axis, index]
        weight = weights[axis]
        for row in range(len(potential)):
            potential[row] += weight * by_bin[bins[axis, row]]


@dataclass(frozen=True)
class ShardObjective:
    """The fixed part of one shard's objective. The target counts of the shared histograms depend on other shards."""

    shard: Shard
    cloud: PointCloud  # The candidates as points.
    tails: Float32Array  # (tails, candidates)
    hardness: list[HistogramTargets]
    potential: Float64Array  # Each candidate's sum of Euclidean and tail terms to the reference.
    spacing: float  # The mean distance from a candidate to its nearest neighbour.

    @classmethod
    def blank(cls, shard: Shard, spacing: float) -> "ShardObjective":
        """Return an objective that matches nothing but the shared histograms."""
        count = len(shard.candidates)
        return cls(shard, PointCloud.blank(count), np.empty((0, count), np.float32), [], np.zeros(count), spacing)

    def with_histograms(self, histograms: Sequence[HistogramTargets]) -> tuple[DistanceTerms, Float64Array]:
        """Return the whole objective as the swap loop takes it: the distance's terms, and each candidate's potential.

        The histograms cover the shard's rows, and their targets are the counts that it should reach.
        """
        terms, potential = histogram_terms([*histograms, *self.hardness], len(self.cloud))
        return DistanceTerms.of(self.cloud, terms, self.tails), self.potential + potential


@dataclass(frozen=True)
class JointObjective:
    """What is measured once for a whole pool, so that each shard's joint distribution can be matched."""

    cloud: PointCloud
    tails: Float32Array  # How far each row lies into each long tail: (tails, rows).
    disagreement: Float32Array | None  # From `label_disagreement`, if there is a label.
    weight_factor: float  # A factor on the usual weights of the tails and of isolation.
    pairs_per_job: float  # A shard with more pairs of rows than this is measured in several threads.

    def for_shard(self, shard: Shard) -> ShardObjective:
        """Build one shard's objective. This measures the distance from each of its candidates to each of its rows."""
        cloud = self.cloud.take(shard.indices)
        candidate_count = len(shard.candidates)
        scan = scan_pairs(cloud, shard.mass, candidate_count, ceil(shard.pair_count / self.pairs_per_job))
        neighbour_distances = scan.neighbour_distances
        nearest = np.minimum(neighbour_distances.min(0), self.cloud.typical_distance)
        spacing = max(float(nearest.mean()), _MIN_SPACING * self.cloud.typical_distance)

        isolation = neighbour_distances.mean(0)
        weight = self.weight_factor * tuning.ISOLATION_WEIGHT * spacing
        hardness = [_hardness_histogram(isolation, shard.candidate_mass, weight)]
        if self.disagreement is not None:
            weight = tuning.DISAGREEMENT_WEIGHT * self.cloud.typical_distance
            hardness.append(_hardness_histogram(self.disagreement[shard.candidates], shard.candidate_mass, weight))

        tails, tail_potential = _tail_terms(self.tails.take(shard.indices, 1), shard, self.weight_factor)
        potential = scan.potential + tail_potential
        return ShardObjective(shard, cloud.head(candidate_count), tails, hardness, potential, spacing)


def _tail_terms(tails: Float32Array, shard: Shard, factor: float) -> tuple[Float32Array, Float64Array]:
    """Weight the tails that reach this shard, and return the candidates' values in them: (tails, candidates).

    Also return each candidate's sum of squared differences from the reference's values, up to a constant.
    """
    tails = tails[tails.any(1)]
    norms = np.sqrt(tails**2 @ np.abs(shard.mass))
    weight = factor * min(1, tuning.FULL_TAIL_SIZE / shard.matched_size)
    weights = weight**0.5 / np.maximum(1, norms / _MAX_TAIL_NORM)
    weighted = tails * weights[:, None]
    totals = weighted @ shard.mass
    candidates = weighted[:, : len(shard.candidates)]
    potential = shard.mass.sum() * (candidates**2).sum(0) - 2 * totals @ candidates
    return candidates.astype(np.float32), potential


def label_disagreement(
    pool: CandidatePool, cloud: PointCloud, metric: Metric, rng: np.random.Generator, jobs: int
) -> Float32Array:
    """Return how far each row's label is from the labels of its neighbours, which are found without the label."""
    coordinates = cloud.coordinates.copy()
    mismatch_costs = cloud.mismatch_costs.copy()
    if metric.label_category is not None:
        labels = pool.levels[metric.label_category]
        mismatch_costs[metric.label_category] = 0
    else:
        labels = cloud.coordinates[metric.label_coordinate]
        coordinates[metric.label_coordinate] = 0
    features = PointCloud(coordinates, cloud.codes, mismatch_costs).top_coordinates(_MAX_NEIGHBOUR_DIMENSIONS)

    def measure_cluster(indices: IntArray) -> Float32Array:
        return _neighbour_disagreement(features.take(indices), labels[indices])

    cluster_labels = bisect_clusters(features, np.ones(len(pool)), _NEIGHBOURHOOD_ROWS, rng)
    order = shuffled_argsort(cluster_labels, rng)
    clusters = np.split(order, run_starts(cluster_labels[order])[1:])
    disagreement = np.empty(len(pool), np.float32)
    disagreement[order] = np.concatenate(list(thread_map(measure_cluster, clusters, jobs, spare=len(clusters))))
    return disagreement


def _neighbour_disagreement(features: PointCloud, labels: Float32Array | NDArray[np.uint16]) -> Float32Array:
    """Compare each label, a number or a class, with its neighbours' labels. The k-th nearest has the weight 1/k."""
    neighbours = scan_pairs(features, np.zeros(len(labels)), len(labels)).neighbours
    weights = 1 / np.arange(1, neighbours.shape[1] + 1, dtype=np.float32)
    is_numeric = labels.dtype == np.float32
    differences = labels[neighbours] - labels[:, None] if is_numeric else labels[neighbours] != labels[:, None]
    return np.abs(differences @ weights) / weights.sum()
