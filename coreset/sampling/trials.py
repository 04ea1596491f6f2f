"""Random trials: stratified random subsets, drawn in parallel and scored by their divergence on the latent axes."""

from dataclasses import dataclass
from functools import partial
from math import ceil

import numpy as np
from numpy.typing import NDArray

from coreset.arrays import BinArray, Float64Array, IntArray, shuffled_argsort
from coreset.divergence import DivergenceScorer, FrequencyVectors, count_bins
from coreset.model.fitted import FittedModel
from coreset.runtime.compute import kernel
from coreset.sampling.encoded import EncodedPartition
from coreset.sampling.problem import PartitionQuota, Problem, Stream

_PROBABILITY_RANKS = 1_024
_MIN_DRAWS_PER_TASK = 4_000_000  # Fewer draws take less time than starting a thread.
_SCORED_CELLS = 1 << 19  # Scoring takes many times the memory of the counts, so it gets this many of them at a time.
_MAX_CELLS_PER_PASS = 1 << 25

_TrialCounts = tuple[NDArray[np.int32], FrequencyVectors | None]


@dataclass(frozen=True)
class Trials:
    """The divergence of every trial. A trial's rows are not stored, since its number and the seed reproduce them."""

    scores: Float64Array
    scorer: DivergenceScorer
    reference: FrequencyVectors  # The frequency vectors that the trials were scored against.

    @property
    def best(self) -> int:
        return int(np.argmin(self.scores))

    def are_beaten_by(self, latent_counts: Float64Array) -> bool:
        """Whether a subset with these counts diverges no more than the best trial."""
        return bool(self.scorer(latent_counts) <= self.scores.min())


def run_trials(problem: Problem) -> Trials:
    """Draw and score the trials. Each partition draws its quota of every trial, and their counts are added up.

    A pass counts as many trials as memory holds, which is usually all of them. That never changes a score.
    """
    data, trial_count = problem.data, problem.options.search.trials
    cells_per_trial = data.model.latent_dim * data.model.bin_count
    affordable_cells = data.partitions.spare_bytes // (4 * (data.partitions.jobs + 3))
    trials_per_pass = max(1, min(max(affordable_cells, _SCORED_CELLS), _MAX_CELLS_PER_PASS) // cells_per_trial)
    trials_per_scoring = max(1, _SCORED_CELLS // cells_per_trial)
    reference = None if problem.is_reweighted else problem.counts.frequencies
    if problem.target:
        reference = problem.target.frequencies(data.model, problem.target_masses)

    scores = []
    for first in range(0, trial_count, trials_per_pass):
        trials = range(first, min(first + trials_per_pass, trial_count))
        counts, counted_reference = _count_trials(problem, trials, needs_reference=reference is None)
        reference = reference or counted_reference
        assert reference is not None
        scorer = DivergenceScorer(reference.latent, problem.options.scoring)
        for start in range(0, len(trials), trials_per_scoring):
            scores.append(scorer(counts[start : start + trials_per_scoring].astype(float)))
    assert reference is not None
    return Trials(np.concatenate(scores), scorer, reference)


def draw_trial(partition: EncodedPartition, quota: PartitionQuota, trial: int) -> IntArray:
    """Return the positions in the partition of one trial's rows, without the kept rows."""
    return _sampler_for(partition, quota).draw(trial)


def _count_trials(problem: Problem, trials: range, needs_reference: bool) -> _TrialCounts:
    """Return the latent counts of these trials, with shape (trials, axes, bins), and the reference if it is needed."""
    data = problem.data
    task = partial(_count_in_partition, data.model, trials, data.partitions.inner_jobs, needs_reference)
    results = data.partitions.map("Trials", task, problem.partition_quotas)
    counts, reference = next(results)
    for more_counts, more_reference in results:
        counts = counts + more_counts
        if reference and more_reference:
            reference = reference + more_reference
    return counts, reference


def _count_in_partition(
    model: FittedModel,
    trials: range,
    jobs: int,
    needs_reference: bool,
    partition: EncodedPartition,
    quota: PartitionQuota,
) -> _TrialCounts:
    counts = _sampler_for(partition, quota).count(partition.latent, model.bin_count, trials, jobs)
    counts += count_bins(partition.latent.take(quota.constraints.kept, 1), model.bin_count).astype(np.int32)
    if not needs_reference:
        return counts, None
    return counts, model.count(partition.features.bins, partition.latent, quota.candidate_pool(partition).mass)


def _sampler_for(partition: EncodedPartition, quota: PartitionQuota) -> "TrialSampler":
    return make_trial_sampler(*quota.draw_probabilities(partition), quota.rng(Stream.TRIALS))


@dataclass(frozen=True)
class TrialSampler:
    """The candidates, shuffled and cut into zones of one stratum and a total probability of 1.

    A trial takes one row from each zone. It depends only on its number and the seed, so more trials or more jobs never
    change the earlier ones.
    """

    order: IntArray  # The positions of the candidates, zone by zone.
    edges: IntArray  # Where each zone begins in `order`, and where the last one ends.
    key: np.uint64

    def draw(self, trial: int) -> IntArray:
        picks = np.empty(len(self.edges) - 1, np.int64)
        _draw_one_per_zone(self.edges, self.key, trial, picks)
        return self.order[picks]

    def count(self, latent: BinArray, bin_count: int, trials: range, jobs: int) -> NDArray[np.int32]:
        """Count these trials' rows in each latent bin. The shape is (trials, axes, bins)."""
        trial_count = len(trials)
        counts = np.zeros((trial_count, len(latent), bin_count), np.int32)
        shuffled = latent.take(self.order, 1)
        task_count = min(jobs, 1 + trial_count * len(self.edges) // _MIN_DRAWS_PER_TASK)
        if task_count == 1:  # joblib would take longer to import than the trials take.
            _draw_and_count(self.edges, self.key, trials[0], shuffled, counts)
            return counts
        from joblib import Parallel, delayed

        step = ceil(trial_count / task_count)
        Parallel(task_count, backend="threading")(
            delayed(_draw_and_count)(self.edges, self.key, trials[first], shuffled, counts[first : first + step])
            for first in range(0, trial_count, step)
        )
        return counts


def make_trial_sampler(stratum: IntArray, probability: Float64Array, rng: np.random.Generator) -> TrialSampler:
    """Put rows of similar probability in one zone, so that a uniform draw within it gives each row its probability."""
    rank = ((1 - probability / (probability.max() or 1)) * (_PROBABILITY_RANKS - 1)).round().astype(np.int64)
    keys = np.where(probability > 0, stratum, stratum.max() + 1) * (rank.max() + 1) + rank
    order = shuffled_argsort(keys, rng)[: np.count_nonzero(probability)]
    ordered = probability[order]
    midpoints = np.cumsum(ordered) - ordered / 2
    zones = np.arange(round(probability.sum()) + 1)
    edges = np.searchsorted(midpoints, zones)
    edges = np.maximum.accumulate(edges - zones) + zones  # No zone may be empty.
    return TrialSampler(order, edges, rng.integers(2**63, dtype=np.uint64))


@kernel
def _draw_one_per_zone(edges: IntArray, key: np.uint64, trial: int, picks: IntArray) -> None:
    """The random bits are SplitMix64, used as a counter-based generator of the trial and the zone."""
    start = key + (np.uint64(trial) << np.uint64(32))
    for zone in range(len(picks)):
        bits = (start + np.uint64(zone)) * np.uint64(0x9E3779B97F4A7C15)
        bits = (bits ^ (bits >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
        bits = (bits ^ (bits >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
        picks[zone] = edges[zone] + (np.int64(bits >> np.uint64(33)) * (edges[zone + 1] - edges[zone]) >> 31)


@kernel
def _draw_and_count(
    edges: IntArray, key: np.uint64, first_trial: int, latent: BinArray, counts: NDArray[np.int32]
) -> None:
    picks = np.empty(len(edges) - 1, np.int64)
    for trial in range(len(counts)):
        _draw_one_per_zone(edges, key, first_trial + trial, picks)
        for axis in range(len(latent)):
            bins, bin_counts = latent[axis], counts[trial, axis]
            for zone in range(len(picks)):
                bin_counts[bins[np.uint64(picks[zone])]] += 1
