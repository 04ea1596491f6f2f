"""Divide rows into compact clusters, and draw spatially balanced samples across those clusters.

The clusters come from bisecting 2-means. Their labels follow the tree of bisections, so a systematic sample in the
order of the labels is spread evenly over the space, while every row keeps its exact inclusion probability.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from coreset.arrays import Float32Array, Float64Array, IntArray, shuffled_argsort
from coreset.optimize import tuning
from coreset.optimize.allocation import systematic_round
from coreset.optimize.distance import CODE_COUNT, CodeArray, PointCloud
from coreset.optimize.pool import CandidatePool, Metric
from coreset.runtime.compute import kernel, kernel_step, thread_map

RowArray = NDArray[np.uint32]  # Indices of rows. They are unsigned, so that numba need not allow for negative ones.

_MAX_THINNED_SHARE = 0.7  # Thinning that would keep more of the rows costs more time than it saves.
_MIN_PROBABILITY = 1e-9  # This keeps a selected row a candidate, although thinning did not draw it.
_MAX_DIMENSIONS = 32  # Clusters are found in this many of the coordinates.
_MAX_PROBE_ROWS = 256  # The direction of a bisection is found from at most this many rows.
_POWER_STEPS = 4  # The search for a direction takes this many steps of power iteration before it turns to 2-means.
_MIN_SIDE_SHARE = 0.42  # Each side of a bisection gets at least this share of the weight.
_MAX_DEPTH = 4_096  # The deepest tree of bisections.
_NOISE_LENGTH = 4_096  # How many random numbers are drawn, to be used over and over. It is a power of two.
_BRANCH_COUNT = 6  # A large job is first cut into about this many branches, which threads finish side by side.
_MIN_ROWS_FOR_BRANCHES = 8_000  # A job is large if it has this many rows, and more clusters than branches.


def spatially_balanced_sample(
    pool: CandidatePool,
    metric: Metric,
    probability: Float64Array,
    rng: np.random.Generator,
    jobs: int,
    rows_per_cluster: float = 1,
) -> IntArray:
    """Draw about `rows_per_cluster` rows from each compact cluster, and return their indices cluster by cluster.

    Each row is drawn with exactly its inclusion probability, so weighted means are unbiased.
    """
    clusters = bisect_clusters(metric.cloud(pool, probability), probability, rows_per_cluster, rng, jobs)
    return _systematic_sample(pool.stratum, clusters, probability, rng)


def score_stratified_sample(
    pool: CandidatePool,
    metric: Metric,
    probability: Float64Array,
    score: Float64Array,
    rng: np.random.Generator,
    jobs: int,
) -> IntArray:
    """Draw one row from each narrow band of `score`, and return their indices band by band.

    Each row is drawn with exactly its inclusion probability. The columns only order the rows that tie on the score.
    """
    clusters = bisect_clusters(metric.cloud(pool, probability), probability, 1, rng, jobs)
    order = np.lexsort((rng.random(len(score)), clusters, score, pool.stratum))
    midpoints = np.cumsum(probability[order]) - probability[order] / 2
    bands = np.empty(len(order), np.int64)
    bands[order] = midpoints.astype(np.int64)
    return _systematic_sample(pool.stratum, bands, probability, rng)


def _systematic_sample(
    stratum: IntArray, clusters: IntArray, probability: Float64Array, rng: np.random.Generator
) -> IntArray:
    """Sample each stratum systematically, in the order of the clusters and in random order within each."""
    order = shuffled_argsort(stratum * (clusters.max(initial=0) + 1) + clusters, rng)
    is_drawn = systematic_round(probability[order], stratum[order], rng) > 0
    return order[is_drawn]


def thin_pool(pool: CandidatePool, metric: Metric, factor: float, rng: np.random.Generator, jobs: int) -> CandidatePool:
    """Reduce the pool to about `factor` rows for each row of the subset, reweighted to represent the same reference.

    Rows in the tails are drawn more often, and count for less.
    """
    if factor * pool.probability.sum() > _MAX_THINNED_SHARE * len(pool):
        return pool
    importance = np.maximum(pool.mass, pool.probability) * metric.outlyingness(pool.coordinates)
    probability = np.minimum(1, factor * importance)
    first_stage = np.minimum(1, max(factor, tuning.PRESAMPLE_FACTOR) * importance)
    if first_stage.mean() < _MAX_THINNED_SHARE / 2:
        # Clustering takes time, so a cheap Poisson sample first removes most of the rows.
        presample = np.flatnonzero(rng.random(len(pool)) < first_stage)
        second_stage = probability[presample] / first_stage[presample]
        drawn = presample[
            spatially_balanced_sample(pool.take(presample), metric, second_stage, rng, jobs, tuning.ROWS_PER_CLUSTER)
        ]
    else:
        drawn = spatially_balanced_sample(pool, metric, probability, rng, jobs, tuning.ROWS_PER_CLUSTER)
    return _take_reweighted(pool, drawn, probability[drawn])


def _take_reweighted(pool: CandidatePool, drawn: IntArray, probability: Float64Array) -> CandidatePool:
    """Return the drawn rows with inverse-probability weights. Kept and selected rows come too, if with no mass."""
    factors = np.zeros(len(pool))
    factors[drawn] = 1 / probability
    indices = np.flatnonzero((factors > 0) | pool.kept | pool.selected)
    thinned = pool.take(indices)
    factors = factors[indices]
    return replace(
        thinned,
        mass=thinned.mass * factors,
        probability=np.maximum(thinned.probability * factors, thinned.selected * _MIN_PROBABILITY),
    )


class _RowMajorCloud(NamedTuple):
    """A point cloud with its rows along the first axis, since bisection visits scattered rows one at a time."""

    coordinates: Float32Array
    codes: CodeArray
    mismatch_costs: Float32Array


class _Direction(NamedTuple):
    """A direction in the space of the coordinates and the one-hot categories."""

    numeric: Float32Array  # (coordinates,)
    one_hot: Float32Array  # (categories, codes)


class _Workspace(NamedTuple):
    """The arrays that one run of `_bisect` works in."""

    projections: Float64Array  # Each row's position along the direction.
    weights: Float64Array  # The weights of the rows that are being split, in their order.
    spare_rows: RowArray
    noise: Float64Array  # Random numbers around zero, which start the power iteration and break ties.
    stops: IntArray  # A stack of the positions at which the unfinished clusters end.


def bisect_clusters(
    cloud: PointCloud, weight: Float64Array, max_weight: float, rng: np.random.Generator, jobs: int = 1
) -> IntArray:
    """Return each row's cluster. A cluster weighs at most `max_weight`, unless it is a single row.

    Clusters are numbered from 0 without gaps, and those with near numbers lie near each other.
    """
    row_count = len(weight)
    if weight.sum() <= max_weight:
        return np.zeros(row_count, np.int64)
    coordinates = cloud.top_coordinates(_MAX_DIMENSIONS).coordinates
    points = _RowMajorCloud(
        np.ascontiguousarray(coordinates.T), np.ascontiguousarray(cloud.codes.T), cloud.mismatch_costs
    )
    noise = rng.random(_NOISE_LENGTH) - 0.5
    labels = np.empty(row_count, np.int64)

    def label_rows(rows: RowArray, limit: float = max_weight) -> int:
        """Label these rows from 0, sort them by their labels in place, and return the number of clusters."""
        direction = _Direction(
            numeric=np.empty(len(coordinates), np.float32),
            one_hot=np.zeros((len(cloud.codes), CODE_COUNT), np.float32),
        )
        stops = np.full(_MAX_DEPTH, len(rows))
        workspace = _Workspace(np.empty(len(rows)), np.empty(len(rows)), np.empty_like(rows), noise, stops)
        return _bisect(points, direction, workspace, weight, float(limit), rows, labels)

    order = np.arange(row_count, dtype=np.uint32)
    branch_weight = weight.sum() / _BRANCH_COUNT
    if row_count < _MIN_ROWS_FOR_BRANCHES or branch_weight < max_weight:
        label_rows(order)
        return labels
    label_rows(order, branch_weight)
    branch = labels.copy()
    branches = np.split(order, np.cumsum(np.bincount(branch))[:-1])
    cluster_counts = list(thread_map(label_rows, branches, jobs, spare=len(branches)))
    first_labels = np.cumsum(cluster_counts) - cluster_counts
    return labels + first_labels[branch]


@kernel
def _bisect(
    points: _RowMajorCloud,
    direction: _Direction,
    workspace: _Workspace,
    weight: Float64Array,
    max_weight: float,
    order: RowArray,
    labels: IntArray,
) -> int:
    """Split the rows in `order` depth first until every cluster is light enough, and return the number of clusters."""
    projections, weights, spare_rows, noise, stops = workspace
    start = depth = cluster_count = 0
    while depth >= 0:
        rows = order[start : stops[depth]]
        total = 0.0
        left_count = 0
        for i in range(len(rows)):
            weights[i] = weight[rows[i]]
            total += weights[i]
        if total > max_weight and len(rows) > 1 and depth + 1 < len(stops):
            probe = spare_rows[: min(len(rows), 8 + len(rows) // 16, _MAX_PROBE_ROWS)]
            for i in range(len(probe)):
                probe[i] = rows[i * len(rows) // len(probe)]
                projections[i] = noise[i]
            boundary = _find_direction(points, probe, direction, projections[: len(probe)])
            _project(points, rows, direction, projections)
            _clear_one_hot(points.codes, probe, direction.one_hot)
            left_count = _partition(rows, projections, weights, total, boundary, noise, spare_rows)
        if 0 < left_count < len(rows):
            depth += 1
            stops[depth] = start + left_count
        else:
            for row in rows:
                labels[row] = cluster_count
            cluster_count += 1
            start = stops[depth]
            depth -= 1
    return cluster_count


@kernel_step
def _find_direction(points: _RowMajorCloud, rows: RowArray, direction: _Direction, projections: Float64Array) -> float:
    """Fill in the direction that best separates the rows, and return the position of the boundary along it.

    Power iteration turns the random `projections` towards the first principal component. Replacing them by the side
    that each row is on makes the same update a step of 2-means.
    """
    coordinates, codes, mismatch_costs = points
    numeric, one_hot = direction
    boundary = 0.0
    for step in range(6 if len(rows) > 16 else 3):
        mean = 0.0
        norm = 1e-30
        for i in range(len(rows)):
            projections[i] = projections[i] if step < _POWER_STEPS else np.float64(projections[i] > boundary)
            mean += projections[i] / len(rows)
        for i in range(len(rows)):
            norm += abs(projections[i] - mean)
        _clear_one_hot(codes, rows, one_hot)
        for k in range(len(numeric)):
            numeric[k] = 0
        for i in range(len(rows)):
            row = rows[i]
            loading = np.float32((projections[i] - mean) / norm)
            for k in range(len(numeric)):
                numeric[k] += loading * coordinates[row, k]
            for k in range(len(mismatch_costs)):
                one_hot[k, codes[row, k]] += loading * mismatch_costs[k] * np.float32(0.5)
        _project(points, rows, direction, projections)
        boundary = _two_means_boundary(projections)
    return boundary


@kernel_step
def _clear_one_hot(codes: CodeArray, rows: RowArray, one_hot: Float32Array) -> None:
    """Zero the direction's categorical part, in which only the levels of these rows can have been set."""
    for row in rows:
        for k in range(len(one_hot)):
            one_hot[k, codes[row, k]] = 0


@kernel_step
def _project(points: _RowMajorCloud, rows: RowArray, direction: _Direction, out: Float64Array) -> None:
    """Fill `out` with each row's position along the direction."""
    coordinates, codes, _ = points
    numeric, one_hot = direction
    for i in range(len(rows)):
        row = rows[i]
        projection = np.float32(0)
        for k in range(len(numeric)):
            projection += numeric[k] * coordinates[row, k]
        for k in range(len(one_hot)):
            projection += one_hot[k, codes[row, k]]
        out[i] = projection


@kernel_step
def _two_means_boundary(values: Float64Array) -> float:
    """Return the boundary between two clusters of numbers, after three steps of Lloyd's algorithm."""
    total = 0.0
    for i in range(len(values)):
        total += values[i]
    boundary = total / len(values)
    for _ in range(3):
        upper_sum = 0.0
        upper_count = 0
        for i in range(len(values)):
            upper_sum += values[i] if values[i] > boundary else 0.0
            upper_count += values[i] > boundary
        if 0 < upper_count < len(values):
            boundary = (upper_sum / upper_count + (total - upper_sum) / (len(values) - upper_count)) / 2
    return boundary


@kernel_step
def _partition(
    rows: RowArray,
    projections: Float64Array,
    weights: Float64Array,
    total: float,
    boundary: float,
    noise: Float64Array,
    spare_rows: RowArray,
) -> int:
    """Move the rows below the boundary to the front, and return their number.

    If one side would be too light, a binary search first shifts the boundary.
    """
    max_shift = 1e-9
    for i in range(len(rows)):
        projections[i] += 1e-4 * noise[i & (_NOISE_LENGTH - 1)] - boundary  # The noise separates equal rows.
        max_shift += abs(projections[i]) * weights[i] * (4 / total)
    low, high = -max_shift, max_shift
    shift = 0.0
    for _ in range(48):
        weight_below = 0.0
        for i in range(len(rows)):
            weight_below += weights[i] * (projections[i] < shift)
        if abs(weight_below - total / 2) <= max(0.5, (0.5 - _MIN_SIDE_SHARE) * total):
            break
        low, high = (shift, high) if weight_below < total / 2 else (low, shift)
        shift = (low + high) / 2

    # Each row is written to both sides, and only one of them advances. That avoids an unpredictable branch.
    left = right = np.uint64(0)
    for i in range(len(rows)):
        rows[left] = spare_rows[right] = rows[i]
        left += np.uint64(projections[i] < shift)
        right += np.uint64(not projections[i] < shift)
    for i in range(right):
        rows[left + i] = spare_rows[i]
    return int(np.int64(left))
