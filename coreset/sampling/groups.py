"""`--group`: choose whole groups of rows, by random trials and then by swaps (`group_swaps.py`)."""

from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import numpy as np
from joblib import Parallel, delayed

from coreset.arrays import BoolArray, Float32Array, Float64Array, HashArray, IntArray, frequency_ranks, max_by_group
from coreset.divergence import DivergenceScorer, normalize
from coreset.errors import CoresetError, Option, pluralize
from coreset.optimize.allocation import allocate_proportionally
from coreset.optimize.groups import Groups
from coreset.runtime.compute import check_memory
from coreset.sampling.constraints import RowConstraints
from coreset.sampling.encoded import EncodedDataset, EncodedPartition
from coreset.sampling.group_swaps import (
    EnergyFeatures,
    GroupIndex,
    GroupSwapper,
    HistogramFeatures,
    crosstab,
    summing_matrix,
)
from coreset.sampling.problem import PartitionQuota, Problem, Stream
from coreset.sampling.sample import (
    NOTABLE_SHARE,
    ChosenRows,
    RowRecorder,
    Sample,
    calibrate_weights,
    concatenate_chosen,
    raking_axes,
    weight_notes,
)
from coreset.sampling.strata import DatasetCounts
from coreset.sampling.trials import Trials


@dataclass(frozen=True)
class GroupListing:
    """Every group of the dataset, in the order of their hashes."""

    hashes: HashArray
    groups: Groups
    is_kept: BoolArray  # Whether any row of the group is kept.
    is_excluded: BoolArray
    latent_counts: Float32Array  # The shape is (groups, latent axes, bins).

    @property
    def is_free(self) -> BoolArray:
        return ~self.is_kept & ~self.is_excluded

    @property
    def group_index(self) -> GroupIndex:
        return partial(_index_by_hash, self.hashes)

    def count_latent(self, is_chosen: BoolArray) -> Float64Array:
        return self.latent_counts[is_chosen].sum(0, dtype=float)


def select_groups(problem: Problem) -> Sample:
    """Score random choices of groups, and refine the best one."""
    data, frequencies, search = problem.data, problem.counts.frequencies, problem.options.search
    stratum_quotas = problem.quotas  # Allocating them refuses a size that cannot be met, before the groups are listed.
    listing = list_groups(data, problem.counts, problem.constraints, count_latent=True)
    _check_groups(listing, problem.size)
    quotas = _class_quotas(listing, problem.size)
    scorer = DivergenceScorer(frequencies.latent, problem.options.scoring)

    def draw(trial: int) -> BoolArray:
        return _draw_groups(listing, quotas, problem.rng(Stream.GROUP_TRIALS, trial))

    def score(trial: int) -> float:
        return float(scorer(listing.count_latent(draw(trial))))

    scores = Parallel(data.jobs, backend="threading")(delayed(score)(trial) for trial in range(search.trials))
    trials = Trials(np.array(scores), scorer, frequencies)
    best_trial = draw(trials.best)
    is_chosen = _refine_groups(problem, listing, trials, best_trial) if search.refine else best_trial

    chosen = _collect_rows(problem, listing, is_chosen)
    weights, residual_error = calibrate_weights(problem, chosen)
    sizes = listing.groups.sizes
    share_too_large = float(sizes[(sizes > problem.size) & ~is_chosen].sum() / sizes.sum())
    notes = [*weight_notes(problem, weights, max(residual_error, share_too_large)), *_size_notes(problem, chosen)]
    return Sample(chosen, weights, stratum_quotas, trials, notes, is_refined=is_chosen is not best_trial)


def list_groups(
    data: EncodedDataset, counts: DatasetCounts, constraints: RowConstraints, count_latent: bool
) -> GroupListing:
    """Find every group in one pass. A group's class is the rarest one among its rows."""
    ranks, bin_count = frequency_ranks(counts.class_counts), data.model.bin_count
    task = partial(_list_partition, bin_count if count_latent else 0)
    local_constraints = constraints.by_partition(data.partitions.starts)
    stratum_ranks = counts.by_partition(ranks[counts.strata.classes])
    pieces, held_bytes = [], 0
    for piece in data.partitions.map("Listing groups", task, local_constraints, stratum_ranks):
        pieces.append(piece)
        held_bytes += sum(array.nbytes for array in piece)
        check_memory(3 * held_bytes, data.resources.memory, Option("group"))

    piece_hashes, piece_ranks, piece_sums = map(np.concatenate, zip(*pieces, strict=True))
    hashes, group = np.unique(piece_hashes, return_inverse=True)
    sums = summing_matrix(group, len(hashes)) @ piece_sums
    classes = np.argsort(ranks)[max_by_group(piece_ranks, group, len(hashes))]
    (sizes, kept_counts, excluded_counts), flat_counts = sums[:, :3].T, sums[:, 3:]
    latent_counts = flat_counts.reshape(len(hashes), flat_counts.shape[1] // bin_count, bin_count)
    groups = Groups(sizes.astype(np.int64), classes)
    return GroupListing(hashes, groups, kept_counts > 0, excluded_counts > 0, latent_counts)


class _PartitionGroups(NamedTuple):
    hashes: HashArray
    rarest_rank: IntArray  # The frequency rank of each group's rarest class.
    sums: Float32Array  # Each group's rows, kept rows and excluded rows, and then any latent counts.


def _list_partition(
    bin_count: int, partition: EncodedPartition, constraints: RowConstraints, stratum_ranks: IntArray
) -> _PartitionGroups:
    assert partition.groups is not None
    hashes, group = np.unique(partition.groups, return_inverse=True)
    members = group, group[constraints.kept], group[constraints.excluded]
    sums = [np.bincount(rows, minlength=len(hashes)) for rows in members]
    if bin_count:
        sums += [crosstab(group, len(hashes), bins, bin_count) for bins in partition.latent]
    rarest_rank = max_by_group(stratum_ranks[partition.stratum], group, len(hashes))
    return _PartitionGroups(hashes, rarest_rank, np.column_stack(sums).astype(np.float32))


def _index_by_hash(hashes: HashArray, partition: EncodedPartition) -> IntArray:
    assert partition.groups is not None
    return np.searchsorted(hashes, partition.groups)


def _check_groups(listing: GroupListing, size: int) -> None:
    keep, exclude = Option("keep_rows"), Option("exclude_rows")
    in_both = (listing.is_kept & listing.is_excluded).sum()
    if in_both:
        raise CoresetError(f"{in_both:,} groups have rows in both ", keep, " and ", exclude, ".")
    kept_rows = listing.groups.sizes[listing.is_kept].sum()
    if kept_rows > size:
        raise CoresetError("The groups in ", keep, f" have {kept_rows:,} rows, more than ", Option("size", size), ".")
    if listing.is_excluded.all():
        raise CoresetError(
            f"All {len(listing.groups):,} groups of ", Option("group"), " are excluded, so none is left to choose."
        )


def _class_quotas(listing: GroupListing, size: int) -> Float64Array:
    """Return how many rows of each class's free groups go in and how many stay out, with shape (classes, 2)."""
    groups = listing.groups
    rows, kept, excluded = (
        np.bincount(groups.classes, groups.sizes * mask) for mask in (1, listing.is_kept, listing.is_excluded)
    )
    quotas = allocate_proportionally(rows, np.zeros(len(rows), np.int64), np.array([size]), kept, rows - excluded)
    return np.column_stack([quotas - kept, rows - excluded - quotas])


def _draw_groups(listing: GroupListing, quotas: Float64Array, rng: np.random.Generator) -> BoolArray:
    free, is_chosen = np.flatnonzero(listing.is_free), listing.is_kept.copy()
    rows_in, rows_out = quotas.sum(0)
    if rows_in >= 0.5 and rows_out >= 0.5:
        is_chosen[free] = listing.groups.take(free).assign(quotas, np.zeros(len(quotas), bool), rng) == 0
    else:
        is_chosen[free] = rows_in >= 0.5
    return is_chosen


def _refine_groups(problem: Problem, listing: GroupListing, trials: Trials, best_trial: BoolArray) -> BoolArray:
    """Return the improved choice, or the best trial if swaps bring neither its size nor its divergence closer."""
    data = problem.data
    features = HistogramFeatures.fit(data.metric, problem.counts.frequencies), EnergyFeatures.fit(data)
    swapper = GroupSwapper(data, problem.counts, listing.groups, listing.group_index)
    every_group = np.ones(len(best_trial), bool)
    improved = swapper.improve(
        features, best_trial, listing.is_free, every_group, problem.size, problem.rng(Stream.GROUP_SWAPS)
    )
    sizes = listing.groups.sizes
    error_before, error_after = (abs(sizes[mask].sum() - problem.size) for mask in (best_trial, improved))
    is_better = error_after < error_before or trials.are_beaten_by(listing.count_latent(improved))
    return improved if is_better else best_trial


def _collect_rows(problem: Problem, listing: GroupListing, is_chosen: BoolArray) -> ChosenRows:
    """A kept group stands for itself, and the other chosen groups stand for all the rest."""
    sizes, is_kept = listing.groups.sizes, listing.is_kept
    weights = np.where(is_kept, 1, sizes[~is_kept].sum() / max(1, sizes[is_chosen & ~is_kept].sum()))
    recorder = RowRecorder.for_problem(problem, raking_axes(problem))
    task = partial(_record_groups, recorder, listing.hashes[is_chosen], weights[is_chosen])
    return concatenate_chosen(problem.data.partitions.map("Collecting", task, problem.partition_quotas))


def _record_groups(
    recorder: RowRecorder, hashes: HashArray, weights: Float64Array, partition: EncodedPartition, quota: PartitionQuota
) -> ChosenRows:
    group = _index_by_hash(hashes, partition).clip(max=len(hashes) - 1)
    pool = replace(quota.candidate_pool(partition), selected=hashes[group] == partition.groups, weight=weights[group])
    return recorder.record(pool)


def _size_notes(problem: Problem, chosen: ChosenRows) -> list[str]:
    """Say how far whole groups missed the size and the class shares."""
    notes = []
    if len(chosen.rows) != problem.size:
        notes.append(f"Whole groups give {pluralize(len(chosen.rows), 'row')} where {problem.size:,} were asked for.")
    share_error = np.abs(normalize(chosen.class_counts) - normalize(problem.counts.class_counts)).max()
    if share_error > NOTABLE_SHARE:
        notes.append(f"Whole groups leave a class's share {100 * share_error:.1f} points off.")
    return notes
