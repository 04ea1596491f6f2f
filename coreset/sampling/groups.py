"""`--group`: choose whole groups of rows, by random trials and then by swaps (`group_swaps.py`).

The size is a number of rows, or with `--group-count` a number of groups. For estimates, see `cluster_sample.py`.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np
from joblib import Parallel, delayed

from coreset.arrays import (
    BoolArray,
    Float32Array,
    Float64Array,
    HashArray,
    IntArray,
    factorize,
    factorize_jointly,
    frequency_ranks,
    max_by_group,
    shuffled_argsort,
)
from coreset.dataset.auxiliary import hash_row_numbers
from coreset.divergence import DivergenceScorer, normalize
from coreset.errors import CoresetError, Option, pluralize
from coreset.optimize.allocation import allocate_proportionally, systematic_round
from coreset.optimize.groups import Groups
from coreset.report.document import Facts
from coreset.runtime.compute import check_memory, current_limits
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

_Draw = Callable[[np.random.Generator], BoolArray]  # Marks a random choice among the free groups.


@dataclass(frozen=True)
class GroupListing:
    """Every group of the dataset, in the order of their hashes."""

    hashes: HashArray
    groups: Groups
    strata: IntArray  # The rarest stratum among the rows of the group's class.
    is_kept: BoolArray  # Whether any row of the group is kept.
    is_excluded: BoolArray
    is_unnamed: BoolArray  # Whether it is a single row whose cell is empty.
    latent_counts: Float32Array  # The shape is (groups, latent axes, bins).

    @property
    def group_index(self) -> GroupIndex:
        return partial(_index_by_hash, self.hashes)

    def count_latent(self, is_chosen: BoolArray) -> Float64Array:
        return self.latent_counts[is_chosen].sum(0, dtype=float)


@dataclass(frozen=True)
class GroupProblem:
    """Which groups may be chosen, and which the choice must represent."""

    problem: Problem  # Given a number of groups, its size is the rows that they have on average.
    listing: GroupListing
    group_count: int | None
    is_in_population: BoolArray  # Rows with no group are not, if a number of groups is asked for.

    @classmethod
    def of(cls, problem: Problem) -> "GroupProblem":
        """List the groups, and refuse a size that they cannot meet."""
        count = problem.options.constraints.group_count
        if count is None:
            _ = problem.quotas  # Allocating them refuses a size that cannot be met, before the groups are listed.
        listing = list_groups(problem.data, problem.counts, problem.constraints, count_latent=True)
        grouped = cls(problem, listing, count, ~listing.is_unnamed | listing.is_kept | (count is None))
        _check_groups(grouped)
        if count is None:
            return grouped
        sizes = listing.groups.sizes
        kept_rows, free_rows = sizes[listing.is_kept].sum(), sizes[grouped.is_free].sum()
        size = round(np.clip(count * sizes[~listing.is_unnamed].mean(), kept_rows, kept_rows + free_rows))
        grouped = replace(grouped, problem=problem.with_size(size))
        if grouped.is_in_population.all():
            return grouped
        population = grouped.collect_rows(grouped.is_in_population, np.ones(len(sizes)))
        counts = replace(problem.counts, frequencies=population.frequencies, class_counts=population.class_counts)
        return replace(grouped, problem=replace(grouped.problem, counts=counts))

    @cached_property
    def is_free(self) -> BoolArray:
        return self.is_in_population & ~self.listing.is_kept & ~self.listing.is_excluded

    @cached_property
    def strata(self) -> IntArray:
        """Each group's stratum, numbered class by class. A class's strata with a quota under 1 are merged."""
        groups, strata = self.listing.groups, self.listing.strata
        share = self.problem.size / groups.sizes[self.is_in_population].sum()
        has_whole_quota = np.bincount(strata, self.is_in_population) * share >= 1
        return factorize_jointly(np.array([groups.classes, has_whole_quota[strata] * (strata + 1)]))

    @property
    def new_group_count(self) -> int:
        """How many groups `--group-count` asks for in addition to the kept ones."""
        assert self.group_count is not None
        return self.group_count - int((self.listing.is_kept & ~self.listing.is_unnamed).sum())

    def run_trials(self) -> tuple[Trials, BoolArray]:
        """Score random choices of groups. Also return the best one."""
        problem, free = self.problem, np.flatnonzero(self.is_free)
        scorer = DivergenceScorer(problem.counts.frequencies.latent, problem.options.scoring)
        draw_free = _draw_by_rows(self) if self.group_count is None else _draw_by_count(self)

        def draw(trial: int) -> BoolArray:
            is_chosen = self.listing.is_kept.copy()
            if len(free):
                is_chosen[free] = draw_free(problem.rng(Stream.GROUP_TRIALS, trial))
            if not is_chosen.any():  # Every group is far larger than the size.
                is_chosen[free[self.listing.groups.sizes[free].argmin()]] = True
            return is_chosen

        def score(trial: int) -> float:
            return float(scorer(self.listing.count_latent(draw(trial))))

        tasks = (delayed(score)(trial) for trial in range(problem.options.search.trials))
        scores = np.array(Parallel(problem.data.jobs, backend="threading")(tasks))
        trials = Trials(scores, scorer, problem.counts.frequencies)
        return trials, draw(trials.best)

    def collect_rows(self, is_chosen: BoolArray, weights: Float64Array) -> ChosenRows:
        """Return the rows of the chosen groups. `weights` has an entry for every group."""
        problem = self.problem
        recorder = RowRecorder.for_problem(problem, raking_axes(problem))
        task = partial(_record_groups, recorder, self.listing.hashes[is_chosen], weights[is_chosen])
        return concatenate_chosen(problem.data.partitions.map("Collecting", task, problem.partition_quotas))

    def facts(self, is_chosen: BoolArray) -> Facts:
        """Count the chosen groups, for the summary."""
        is_unnamed = self.listing.is_unnamed
        groups = {
            "column": self.problem.data.dataset.group,
            "total": int((~is_unnamed).sum()),
            "chosen": int((is_chosen & ~is_unnamed).sum()),
            "ungrouped_rows": int(is_unnamed.sum()),
            "chosen_ungrouped_rows": int((is_chosen & is_unnamed).sum()),
        }
        return {"groups": groups}

    def notes(self, chosen: ChosenRows) -> list[str]:
        """Say how far whole groups missed the size, and which rows they do not represent."""
        rows, size = len(chosen.rows), self.problem.size
        if self.group_count is None and rows != size:
            return [f"Groups must stay whole, so the subset has {pluralize(rows, 'row')} instead of {size:,}."]
        if outside := int((~self.is_in_population).sum()):
            return [f"Skipped {pluralize(outside, 'row')} with no group. The subset does not represent them."]
        return []


def select_groups(problem: Problem) -> Sample:
    """Score random choices of groups, and refine the best one."""
    grouped = GroupProblem.of(problem)
    problem, sizes, is_kept = grouped.problem, grouped.listing.groups.sizes, grouped.listing.is_kept
    trials, best_trial = grouped.run_trials()
    is_chosen = _refine_groups(grouped, trials, best_trial) if problem.options.search.refine else best_trial

    # A kept group stands for itself, and the other chosen groups stand for all the rest.
    weight = sizes[grouped.is_in_population & ~is_kept].sum() / max(1, sizes[is_chosen & ~is_kept].sum())
    chosen = grouped.collect_rows(is_chosen, np.where(is_kept, 1, weight))
    weights, residual_error = calibrate_weights(problem, chosen)
    if grouped.group_count is None:
        residual_error = max(residual_error, float(sizes[(sizes > problem.size) & ~is_chosen].sum() / sizes.sum()))
    notes = [*weight_notes(problem, weights, residual_error), *grouped.notes(chosen)]
    share_error = np.abs(normalize(chosen.class_counts) - normalize(problem.counts.class_counts)).max()
    if share_error > NOTABLE_SHARE:
        notes.append(f"Groups must stay whole, so a class's share is off by {100 * share_error:.1f} percentage points.")
    is_refined = is_chosen is not best_trial
    return Sample(chosen, weights, problem.quotas, trials, notes, is_refined, grouped.facts(is_chosen))


def list_groups(
    data: EncodedDataset, counts: DatasetCounts, constraints: RowConstraints, count_latent: bool
) -> GroupListing:
    """Find every group in one pass. A group's class is the rarest one among its rows."""
    strata, bin_count = counts.strata, data.model.bin_count
    by_rarity = np.lexsort((-strata.weight, frequency_ranks(counts.class_counts)[strata.classes]))
    task = partial(_list_partition, bin_count if count_latent else 0)
    local_constraints = constraints.by_partition(data.partitions.starts)
    stratum_ranks = counts.by_partition(np.argsort(by_rarity))
    pieces, held_bytes = [], 0
    for piece in data.partitions.map("Listing groups", task, local_constraints, stratum_ranks):
        pieces.append(piece)
        held_bytes += sum(array.nbytes for array in piece)
        bytes_to_come = held_bytes * (len(data.partitions.starts) - len(pieces)) // len(pieces)
        check_memory(3 * held_bytes, data.resources.memory, Option("group"), later=4 * bytes_to_come)

    piece_hashes, piece_ranks, piece_sums = map(np.concatenate, zip(*pieces, strict=True))
    hashes, group = np.unique(piece_hashes, return_inverse=True)
    sums = summing_matrix(group, len(hashes)) @ piece_sums
    rarest = by_rarity[max_by_group(piece_ranks, group, len(hashes))]
    (is_kept, is_excluded, is_unnamed), flat_counts = sums[:, 1:4].T > 0, sums[:, 4:]
    latent_counts = flat_counts.reshape(len(hashes), flat_counts.shape[1] // bin_count, bin_count)
    groups = Groups(sums[:, 0].astype(np.int64), strata.classes[rarest])
    return GroupListing(hashes, groups, rarest, is_kept, is_excluded, is_unnamed, latent_counts)


class _PartitionGroups(NamedTuple):
    hashes: HashArray
    rarest_rank: IntArray  # The rank of each group's rarest stratum.
    sums: Float32Array  # Each group's rows, and its kept, excluded and unnamed ones, and then any latent counts.


def _list_partition(
    bin_count: int, partition: EncodedPartition, constraints: RowConstraints, stratum_ranks: IntArray
) -> _PartitionGroups:
    assert partition.groups is not None
    hashes, group = np.unique(partition.groups, return_inverse=True)
    is_unnamed = partition.groups == hash_row_numbers(partition.start, len(partition))
    members = group, group[constraints.kept], group[constraints.excluded], group[is_unnamed]
    sums = [np.bincount(rows, minlength=len(hashes)) for rows in members]
    if bin_count:
        check_memory(20 * len(hashes) * len(partition.latent) * bin_count, current_limits().memory, Option("group"))
        sums += [crosstab(group, len(hashes), bins, bin_count) for bins in partition.latent]
    rarest_rank = max_by_group(stratum_ranks[partition.stratum], group, len(hashes))
    return _PartitionGroups(hashes, rarest_rank, np.column_stack(sums).astype(np.float32))


def _index_by_hash(hashes: HashArray, partition: EncodedPartition) -> IntArray:
    assert partition.groups is not None
    return np.searchsorted(hashes, partition.groups)


def _check_groups(grouped: GroupProblem) -> None:
    listing, size, keep = grouped.listing, grouped.problem.size, Option("keep_rows")
    if in_both := (listing.is_kept & listing.is_excluded).sum():
        raise CoresetError(f"{in_both:,} groups have rows in both ", keep, " and ", Option("exclude_rows"), ".")
    if listing.is_excluded.all():
        raise CoresetError(
            f"All {len(listing.groups):,} groups of ", Option("group"), " are excluded, so none is left to choose."
        )
    if grouped.group_count is None:
        kept_rows = listing.groups.sizes[listing.is_kept].sum()
        if kept_rows > size:
            cause = f" have {kept_rows:,} rows, more than "
            raise CoresetError("The groups in ", keep, cause, Option("size", size), ".")
        return
    count, kept_count = Option("group_count", grouped.group_count), grouped.group_count - grouped.new_group_count
    if grouped.new_group_count < 0:
        raise CoresetError(keep, f" has rows of {kept_count:,} groups, more than ", count, ", which includes them.")
    if grouped.new_group_count > grouped.is_free.sum():
        available = pluralize(kept_count + int(grouped.is_free.sum()), "group")
        ending = " that the exclusions leave." if listing.is_excluded.any() else "."
        raise CoresetError(count, f' is more than the {available} of "{grouped.problem.data.dataset.group}"{ending}')


def _allocate_groups(grouped: GroupProblem, strata: IntArray, amounts: IntArray, total: int) -> Float64Array:
    """Share a total of rows or groups among the strata. Return how much of each one's free groups it then takes."""
    everything, kept, free = (
        np.bincount(strata, amounts * mask)
        for mask in (grouped.is_in_population, grouped.listing.is_kept, grouped.is_free)
    )
    one_group = np.zeros(len(kept), np.int64)
    return allocate_proportionally(everything, one_group, np.array([total]), kept, kept + free) - kept


def _draw_by_rows(grouped: GroupProblem) -> _Draw:
    """Return a function that draws random groups, so that each stratum gets its share of the rows."""
    groups = Groups(grouped.listing.groups.sizes, grouped.strata)
    rows_in = _allocate_groups(grouped, groups.classes, groups.sizes, grouped.problem.size)
    quotas = np.column_stack([rows_in, np.bincount(groups.classes, groups.sizes * grouped.is_free) - rows_in])
    free_groups = groups.take(np.flatnonzero(grouped.is_free))
    if quotas.sum(0).min() < 0.5:
        return lambda rng: np.full(len(free_groups), rows_in.sum() >= 0.5)
    return lambda rng: free_groups.assign(quotas, np.zeros(len(quotas), bool), rng) == 0


def _counted_classes(grouped: GroupProblem) -> tuple[IntArray, IntArray]:
    """Return each group's class, and how many free groups each class gives to `--group-count`.

    The classes with a quota of under half a group are pooled. The others get the nearest whole number, by largest
    remainders, so that twelve days of a year come from twelve months.
    """
    classes, free_count = grouped.listing.groups.classes, grouped.new_group_count
    shares = _allocate_groups(grouped, classes, np.ones_like(classes), free_count + int(grouped.listing.is_kept.sum()))
    pooled = factorize((shares >= 0.5) * np.arange(1, len(shares) + 1))[1]
    shares = np.bincount(pooled, shares)
    quotas = shares.astype(np.int64)
    tie_breaks = grouped.problem.rng(Stream.GROUP_QUOTAS).random(len(shares))
    quotas[np.lexsort((tie_breaks, quotas - shares))[: free_count - quotas.sum()]] += 1
    return pooled[classes], quotas


def _draw_by_count(grouped: GroupProblem) -> _Draw:
    """Return a function that draws a class's groups with equal probabilities, spread over its strata and sizes."""
    classes, quotas = _counted_classes(grouped)
    classes = classes[grouped.is_free]
    probability = quotas[classes] / np.bincount(classes)[classes]
    keys = np.array([classes, grouped.strata[grouped.is_free], grouped.listing.groups.sizes[grouped.is_free]])
    ranks = factorize_jointly(keys) if len(classes) else classes

    def draw(rng: np.random.Generator) -> BoolArray:
        order, is_drawn = shuffled_argsort(ranks, rng), np.empty(len(ranks), bool)
        is_drawn[order] = systematic_round(probability[order], classes[order], rng)
        return is_drawn

    return draw


def _refine_groups(grouped: GroupProblem, trials: Trials, best_trial: BoolArray) -> BoolArray:
    """Return the improved choice, or the best trial if swaps bring neither its size nor its divergence closer.

    Only the swaps hold the shares of several stratum columns, so with those they always count as an improvement.
    """
    problem, listing, groups = grouped.problem, grouped.listing, grouped.listing.groups
    data, is_size_exact = problem.data, grouped.group_count is None
    if not is_size_exact:
        groups = Groups(groups.sizes, _counted_classes(grouped)[0])
    features = HistogramFeatures.fit(data.metric, problem.counts.frequencies), EnergyFeatures.fit(data)
    swapper = GroupSwapper(data, problem.counts, groups, listing.group_index, is_size_exact)
    rng = problem.rng(Stream.GROUP_SWAPS)
    improved = swapper.improve(features, best_trial, grouped.is_free, grouped.is_in_population, problem.size, rng)
    error_before, error_after = (abs(groups.sizes[mask].sum() - problem.size) for mask in (best_trial, improved))
    is_closer = len(data.auxiliary.strata) > 1 or (is_size_exact and error_after < error_before)
    return improved if is_closer or trials.are_beaten_by(listing.count_latent(improved)) else best_trial


def _record_groups(
    recorder: RowRecorder, hashes: HashArray, weights: Float64Array, partition: EncodedPartition, quota: PartitionQuota
) -> ChosenRows:
    group = _index_by_hash(hashes, partition).clip(max=len(hashes) - 1)
    pool = replace(quota.candidate_pool(partition), selected=hashes[group] == partition.groups, weight=weights[group])
    return recorder.record(pool)
