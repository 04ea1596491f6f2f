"""`Problem`: the strata, quotas, row constraints and weights that a subset must satisfy, for any purpose.

The strata are numbered in three ways, from the finest to the coarsest:

1. *Counted* strata are the combinations of levels that the data has (`strata.py`).
2. *Pooled* strata merge the levels whose quota is under one row. They get the quotas (`quotas.py`).
3. *Search* strata are those within which rows are swapped. They may merge small pooled strata of one class.

A *segment* is the rows of one stratum in one partition. Here each pooled stratum's quota is divided among its segments.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from enum import IntEnum
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from coreset.arrays import BinArray, Float64Array, IntArray, factorize, sum_by_group
from coreset.dataset.dataset import Dataset
from coreset.divergence import FrequencyVectors
from coreset.errors import CoresetError, Option
from coreset.model.fitted import FittedModel
from coreset.optimize.allocation import allocate_proportionally
from coreset.optimize.pool import CandidatePool
from coreset.options import Options
from coreset.sampling.constraints import RowConstraints, RowStatus
from coreset.sampling.encoded import EncodedDataset, EncodedPartition
from coreset.sampling.quotas import QuotaRequest, Quotas, allocate_quotas, round_within_groups
from coreset.sampling.strata import DatasetCounts, count_dataset, row_status

if TYPE_CHECKING:
    from coreset.sampling.target import Target

Seed = tuple[int, ...]
Constrain = Callable[[EncodedDataset, RowConstraints, int], RowConstraints]  # Adds constraints, given the size.


class Stream(IntEnum):
    """Each step draws from a random stream of its own, so that a change to one step leaves the others as they were."""

    TRIALS = 0
    SAMPLING = 1  # Thinning a partition, or drawing from it a probability sample or the rows to learn from.
    REFINEMENT = 2
    GROUP_TRIALS = 3
    GROUP_SWAPS = 4
    TRAINING = 5
    LABELLING = 6
    REPRESENTATIVES = 10  # Choosing one row of each duplicate cluster for a probability sample.
    GROUP_QUOTAS = 11
    CLUSTERS = 12


@dataclass(frozen=True)
class PartitionQuota:
    """One partition's part of the problem."""

    seed: Seed
    constraints: RowConstraints  # The rows are numbered from the partition's start.
    stratum_levels: BinArray  # The levels of each counted stratum that the partition has: (columns, strata).
    stratum_segment: IntArray  # The segment of each of those strata.
    search_stratum: IntArray  # For each segment, the stratum within which its rows are swapped or drawn.
    expected: Float64Array  # Each segment's quota before rounding, without its kept rows.
    rounded: IntArray  # The same after rounding.

    def rng(self, stream: Stream) -> np.random.Generator:
        """Return one of the partition's random streams."""
        return np.random.default_rng((*self.seed, stream))

    def status(self, partition: EncodedPartition) -> RowStatus:
        return row_status(partition, self.constraints)

    def draw_probabilities(self, partition: EncodedPartition) -> tuple[IntArray, Float64Array]:
        """Return each row's segment, and its inclusion probability given the rounded quotas."""
        weight, is_free, _ = self.status(partition)
        segment = self.stratum_segment[partition.stratum]
        return segment, _inclusion_probabilities(weight * is_free, segment, self.rounded)

    def candidate_pool(self, partition: EncodedPartition) -> CandidatePool:
        """Return the partition's rows as candidates, with none selected yet.

        The probabilities follow the quotas before rounding. A free row's weight is its own weight over its inclusion
        probability. A kept row stands for itself alone.
        """
        weight, is_free, is_kept = self.status(partition)
        segment = self.stratum_segment[partition.stratum]
        mass = probability = _inclusion_probabilities(weight * is_free, segment, self.expected)
        if len(self.constraints.kept) or len(self.constraints.excluded):
            # These rows cannot be drawn, but they are still part of the reference.
            mass = _inclusion_probabilities(weight, segment, self.expected + np.bincount(segment, is_kept))
        return CandidatePool(
            rows=np.arange(partition.start, partition.start + len(partition)),
            coordinates=partition.features.coordinates,
            levels=partition.features.levels,
            bins=partition.features.bins,
            latent=partition.latent,
            stratum_levels=self.stratum_levels.take(partition.stratum, 1),
            stratum=self.search_stratum[segment],
            mass=mass,
            probability=probability,
            weight=np.divide(weight, probability, out=weight, where=probability > 0),
            kept=is_kept,
            selected=np.zeros(len(partition), bool),
        )


def _inclusion_probabilities(weight: Float64Array, segment: IntArray, quotas: Float64Array) -> Float64Array:
    """Share each segment's quota among its rows in proportion to their weights, with at most 1 for a row."""
    probability = weight * (quotas / np.maximum(sum_by_group(weight, segment, len(quotas)), 1e-300))[segment]
    if probability.max() <= 1:
        return probability
    return allocate_proportionally(weight, segment, quotas, 0.0, (weight > 0).astype(float))


@dataclass(frozen=True)
class Problem:
    """Which rows may be chosen, how many from each stratum, and the distribution that they should match.

    The quotas follow from the fields, so `replace` gives the problem for another size or seed without another pass.
    """

    data: EncodedDataset
    options: Options
    constraints: RowConstraints
    counts: DatasetCounts
    request: QuotaRequest
    seed: Seed
    target: "Target | None" = None

    @property
    def size(self) -> int:
        return self.request.size

    @property
    def quotas(self) -> Quotas:
        """The quota of each stratum. They are allocated on first use, which refuses a size that cannot be met."""
        return self._allocation[0]

    @property
    def partition_quotas(self) -> list[PartitionQuota]:
        return self._allocation[1]

    @property
    def is_reweighted(self) -> bool:
        """Whether the distribution to match differs from the dataset's with every row counted once."""
        return (
            self.quotas.is_disproportionate
            or self.counts.weighted_frequencies is not None
            or self.data.auxiliary.is_oversampled
            or self.constraints.representatives is not None
            or len(self.constraints.ignored) > 0
        )

    @property
    def population_frequencies(self) -> FrequencyVectors:
        """The frequency vectors that the weighted subset should reproduce: the target's, or else the dataset's."""
        if self.target:
            return self.target.frequencies(self.data.model)
        return self.counts.weighted_frequencies or self.counts.frequencies

    @property
    def target_masses(self) -> Float64Array:
        """How many rows of the subset each of the target's rows stands for."""
        assert self.target is not None
        return self.target.row_masses(self.counts.class_names, self.quotas.class_quotas, self.size)

    def rng(self, *stream: int) -> np.random.Generator:
        """Return one of the problem's random streams."""
        return np.random.default_rng((*self.seed, *stream))

    def with_size(self, size: int) -> "Problem":
        return replace(self, request=replace(self.request, size=size))

    @cached_property
    def _allocation(self) -> tuple[Quotas, list[PartitionQuota]]:
        if not self.counts.strata.weight.any():
            raise CoresetError(Option("weights"), " is 0 for every row, which leaves nothing to match.")
        rng = self.rng()
        quotas = allocate_quotas(self.counts.strata, self.request, rng)
        return quotas, _allocate_to_partitions(self, quotas, rng)


def build_problem(
    dataset: Dataset, model: FittedModel, size: int, constraints: RowConstraints, options: Options, constrain: Constrain
) -> Problem:
    """Encode the rows and count the strata in one pass, and state the problem of choosing `size` rows."""
    if options.model.original:
        dataset = replace(dataset, label=None)  # `--preset original` does not stratify by the label.
    data = EncodedDataset(dataset, model, options, size)
    _check_has_classes(data, options)
    constraints = constrain(data, constraints, size)
    if constraints.duplicate_clusters is not None:
        constraints = constraints.with_representatives(data.read_weights())
    target = None
    if data.dataset.target is not None:
        from coreset.sampling.target import read_target

        target = read_target(data.dataset.target, data)
        constraints = replace(constraints, density_ratio=target.density_ratio)
    counts = count_dataset(data, constraints)
    request = QuotaRequest(
        size=size,
        min_per_class=options.constraints.min_per_class,
        balance=options.constraints.balance,
        class_weights=target.class_counts(counts.class_names) if target else None,
    )
    return Problem(data, options, constraints, counts, request, (options.search.seed,), target)


def _check_has_classes(data: EncodedDataset, options: Options) -> None:
    constraints, label = options.constraints, data.dataset.label
    if data.auxiliary.strata or not (constraints.balance or constraints.min_per_class):
        return
    option = Option("balance", True) if constraints.balance else Option("min_per_class")
    if options.model.original:
        preset, fix = Option("preset", "original"), Option("stratify")
        raise CoresetError(option, " needs classes, and ", preset, " ignores the label. Add ", fix, ".")
    if label is None:
        raise CoresetError(option, " needs classes. Give ", Option("label"), ".")
    fix = Option("kinds", f"{label}=category")
    raise CoresetError(option, " needs classes, and the label is read as a number. Add ", fix, ".")


def _allocate_to_partitions(problem: Problem, quotas: Quotas, rng: np.random.Generator) -> list[PartitionQuota]:
    """Divide each stratum's quota among the partitions that hold its rows."""
    counts, starts = problem.counts, problem.data.partitions.starts
    stratum_count = len(quotas.rounded)
    # Pooling rare strata merges some of the segments that were counted.
    partition_numbers = np.repeat(np.arange(len(starts)), np.diff(counts.segment_bounds))
    segment_keys, pooled_segment = factorize(
        partition_numbers * stratum_count + quotas.pooled_index[counts.segment_stratum]
    )
    stratum = segment_keys % stratum_count
    pooled_bounds = np.searchsorted(segment_keys // stratum_count, np.arange(len(starts) + 1))
    expected, rounded = _allocate_to_segments(problem, quotas, pooled_segment, stratum, rng)
    search_stratum = _search_strata(problem, quotas)[stratum]
    levels = counts.strata.levels.astype(np.uint16)

    partition_quotas = []
    for number, constraints in enumerate(problem.constraints.by_partition(starts)):
        counted = slice(*counts.segment_bounds[number : number + 2])
        pooled = slice(*pooled_bounds[number : number + 2])
        quota = PartitionQuota(
            seed=(*problem.seed, number),
            constraints=constraints,
            stratum_levels=levels[:, counts.segment_stratum[counted]],
            stratum_segment=pooled_segment[counted] - pooled.start,
            search_stratum=search_stratum[pooled],
            expected=expected[pooled],
            rounded=rounded[pooled],
        )
        partition_quotas.append(quota)
    return partition_quotas


def _allocate_to_segments(
    problem: Problem, quotas: Quotas, pooled_segment: IntArray, stratum: IntArray, rng: np.random.Generator
) -> tuple[Float64Array, IntArray]:
    """Return the quota of each pooled segment, before and after rounding."""
    segments = problem.counts.segments
    weight, free_weight, free, kept = (
        np.bincount(pooled_segment, sums)
        for sums in (segments.weight, segments.free_weight, segments.free, segments.kept)
    )
    if problem.request.is_probability_sample:
        proportions = free_weight
    else:
        rows_per_weight = (quotas.expected + quotas.strata.kept) / np.maximum(quotas.strata.weight, 1e-300)
        proportions = np.maximum(weight * rows_per_weight[stratum] - kept, 0)
    expected = allocate_proportionally(proportions, stratum, quotas.expected, 0.0, free)
    unrounded = allocate_proportionally(proportions, stratum, quotas.rounded, 0.0, free)
    return expected, round_within_groups(unrounded, stratum, rng)


def _search_strata(problem: Problem, quotas: Quotas) -> IntArray:
    """For each pooled stratum, return the stratum within which its rows are swapped or drawn."""
    if problem.request.is_probability_sample:
        return quotas.rounding_order
    if problem.target:  # The search cannot hold the shares of small strata against a target, which has no strata.
        return np.arange(len(quotas.rounded))
    return quotas.search_strata()
