"""`--group` with `--for evaluation`: a one-stage cluster sample, in which each group has a known inclusion probability.

Large groups get higher probabilities, or a few of them would decide a mean and the sample would mostly miss them. For a
number of groups, probabilities are proportional to size. A number of rows would then buy very few groups. If a group
costs as much as its rows, the square root of its size gives the least variance (Cochran, 1977), but leaves a skewed
error whose intervals cover too seldom. So the power of the size is halfway between.

A sample that misses an extreme group shows no sign of it. So groups that dominate the rows, or the total of a numeric
column, are taken with certainty, as a take-all stratum.
"""

from dataclasses import replace
from functools import partial

import numpy as np

from coreset.arrays import BoolArray, Float32Array, Float64Array, IntArray, factorize_jointly, shuffled_argsort
from coreset.errors import CoresetError, Option
from coreset.estimation.design import SampleDesign
from coreset.features.numeric import expand_tails
from coreset.optimize.allocation import allocate_proportionally, systematic_round
from coreset.optimize.clustering import bisect_clusters
from coreset.optimize.distance import PointCloud
from coreset.report.document import Facts
from coreset.runtime.compute import check_memory
from coreset.sampling.encoded import EncodedPartition
from coreset.sampling.group_swaps import GroupIndex, summing_matrix
from coreset.sampling.groups import GroupProblem
from coreset.sampling.problem import Stream
from coreset.sampling.sample import ChosenRows

# No interval can allow for missing a group that has this share of the rows, and this many times the mean size.
_DOMINANT_SHARE = 0.05
_DOMINANT_FACTOR = 4
_MAX_UNSEEN_ERROR = 0.5  # A group is extreme if missing it would shift a total by this many standard errors.
_MAX_EXTREME_SHARE = 0.2  # Extreme groups may take this share of the sample.
_CERTAIN = 1 - 1e-9
_SIZE_POWER = 0.75  # For a number of rows, the probabilities follow this power of a group's size.
# A region of similar groups gives this many draws. With fewer, neighbouring draws overstate the variance.
_DRAWS_PER_REGION = 8
_BINS_PER_OCTAVE = 1.5  # Twice the size is as far away as this many latent bins.


def draw_clusters(grouped: GroupProblem) -> tuple[ChosenRows, SampleDesign, Facts]:
    """Return the rows of the drawn groups and of the kept ones, their design, and the counts for the summary."""
    sizes, is_kept = grouped.listing.groups.sizes, grouped.listing.is_kept
    probability, chosen_groups = is_kept.astype(float), np.flatnonzero(is_kept)
    if grouped.is_free.any():
        probability[grouped.is_free] = _inclusion_probabilities(grouped)
        chosen_groups = np.append(_draw_systematically(grouped, probability[grouped.is_free]), chosen_groups)
    units = np.zeros(len(sizes))
    units[chosen_groups] = np.arange(1, len(chosen_groups) + 1)

    # The rows are collected with their group's number as their weight, which tells each row's group.
    chosen = grouped.collect_rows(units > 0, units)
    row_units = chosen.design_weights.astype(np.int64)
    row_probability = probability[chosen_groups][row_units - 1]
    design = SampleDesign(1 / row_probability, row_probability, row_units, int(sizes[probability == 0].sum()))
    return replace(chosen, design_weights=design.weights), design, grouped.facts(units > 0)


def _inclusion_probabilities(grouped: GroupProblem) -> Float64Array:
    """Return the free groups' probabilities, which add up to a whole number and give the size on average."""
    sizes = grouped.listing.groups.sizes[grouped.is_free]
    is_dominant = sizes >= max(_DOMINANT_SHARE * sizes.sum(), _DOMINANT_FACTOR * sizes.mean())
    probability = _allocate_probabilities(grouped, is_dominant)
    costs = sizes if grouped.group_count is None else np.ones_like(sizes)
    is_extreme = _find_extreme_groups(_sum_numbers(grouped), probability, costs)
    return _allocate_probabilities(grouped, is_dominant | is_extreme) if is_extreme.any() else probability


def _allocate_probabilities(grouped: GroupProblem, is_certain: BoolArray) -> Float64Array:
    """Give some of the free groups a probability of 1, and the others one that grows with their size."""
    all_sizes = grouped.listing.groups.sizes
    sizes = all_sizes[grouped.is_free].astype(float)
    one_group = np.zeros(len(sizes), np.int64)
    if grouped.group_count is None:
        rows = grouped.problem.size - all_sizes[grouped.listing.is_kept].sum()
        _check_quota(rows, sizes[is_certain].sum(), Option("size", grouped.problem.size))
        weights = sizes ** (1 + _SIZE_POWER)
        shares = allocate_proportionally(weights, one_group, np.array([rows]), sizes * is_certain, sizes) / sizes
        count = max(round(shares.sum()), is_certain.sum() + 1)
    else:
        shares, count = sizes, grouped.new_group_count
        _check_quota(count, is_certain.sum(), Option("group_count", grouped.group_count))
    probability = allocate_proportionally(shares, one_group, np.array([count]), is_certain * 1.0, 1.0)
    return np.where(probability > _CERTAIN, 1.0, probability)


def _sum_numbers(grouped: GroupProblem) -> Float32Array:
    """Return each free group's total of the standard scores in each numeric column, with shape (columns, groups)."""
    data, listing = grouped.problem.data, grouped.listing
    space = data.model.space
    shape = len(space.direct), len(listing.hashes)
    check_memory(12 * shape[0] * shape[1], data.resources.memory, Option("group"))
    totals = np.zeros(shape, np.float32)
    task = partial(_sum_partition, listing.group_index, space.coordinate_weights)
    for groups, sums in data.partitions.map("Summing groups", task):
        totals[:, groups] += sums.T
    is_number = np.array([space.by_name[axis.name].kind == "number" for axis in space.direct], bool)
    return totals[np.ix_(is_number, grouped.is_free)]


def _sum_partition(
    group_index: GroupIndex, coordinate_weights: Float32Array, partition: EncodedPartition
) -> tuple[IntArray, Float32Array]:
    groups, group = np.unique(group_index(partition), return_inverse=True)
    scores = partition.features.coordinates[: len(coordinate_weights)] / coordinate_weights[:, None]
    return groups, summing_matrix(group, len(groups)) @ expand_tails(scores).T


def _find_extreme_groups(totals: Float32Array, probability: Float64Array, costs: IntArray) -> BoolArray:
    """Mark the groups whose absence would shift a column's total by more than a confidence interval allows for.

    The standard error is that which a usual sample shows, so it leaves out the largest terms, up to one expected draw.
    A column with more extreme groups than the sample can afford gets none, since a part of them would not help.
    """
    is_extreme = np.zeros(len(probability), bool)
    budget = _MAX_EXTREME_SHARE * (costs * probability)[probability < 1].sum()
    for column_totals in totals:
        shifts = np.abs(column_totals) * (1 - probability)
        order = np.argsort(-shifts / probability, kind="stable")
        usual = order[np.cumsum(probability[order]) > 1]
        standard_error = np.sqrt((shifts * np.abs(column_totals) / probability)[usual].sum())
        with_column = is_extreme | (shifts > _MAX_UNSEEN_ERROR * standard_error)
        if costs[with_column].sum() <= budget:
            is_extreme = with_column
    return is_extreme


def _check_quota(quota: float, needed: float, size: Option) -> None:
    if quota <= needed:
        certain = "the largest groups, which an estimate needs" if needed else "the kept groups"
        raise CoresetError(size, f" is filled by {certain}, so no other group could be drawn. Raise it.")


def _draw_systematically(grouped: GroupProblem, probability: Float64Array) -> IntArray:
    """Draw from the free groups, in an order in which neighbours are similar: by stratum, and then by size and rows."""
    free, rng = np.flatnonzero(grouped.is_free), grouped.problem.rng(Stream.CLUSTERS)
    sizes, counts = grouped.listing.groups.sizes[free], grouped.listing.latent_counts[free]
    octaves = np.log2(sizes.max() / sizes)
    mean_bins = counts @ np.arange(counts.shape[2]) / sizes[:, None]
    coordinates = np.vstack([mean_bins.T, _BINS_PER_OCTAVE * octaves], dtype=np.float32)
    cloud = replace(PointCloud.blank(len(free)), coordinates=coordinates)
    regions = bisect_clusters(cloud, probability, _DRAWS_PER_REGION, rng)
    size_classes = octaves.round() * (grouped.group_count is None)  # They keep the number of rows near the size.
    order = shuffled_argsort(factorize_jointly(np.array([grouped.strata[free], regions, size_classes], np.int64)), rng)
    return free[order[systematic_round(probability[order], np.zeros(len(order), np.int64), rng) > 0]]
