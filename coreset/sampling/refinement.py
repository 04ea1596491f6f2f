"""Improve the best trial, by handing the optimiser (`optimize/refine.py`) pools of candidates that fit its memory.

Each pool holds the candidates of some consecutive partitions, and is refined in a *round* of its own. Rounds do not
depend on one another, so they run side by side.
"""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from math import ceil

import numpy as np

from coreset.divergence import FrequencyVectors
from coreset.optimize import tuning
from coreset.optimize.clustering import thin_pool
from coreset.optimize.pool import CandidatePool, Metric, concatenate_pools
from coreset.optimize.refine import RefinementGoal, refine
from coreset.runtime.compute import release_memory, thread_map
from coreset.runtime.progress import report_progress
from coreset.sampling.encoded import EncodedPartition
from coreset.sampling.problem import PartitionQuota, Problem, Stream
from coreset.sampling.sample import ChosenRows, RowRecorder, concatenate_chosen, kept_surplus
from coreset.sampling.trials import Trials, draw_trial

_RESERVED_SHARD_BYTES = 32e6  # The memory that is set aside for a round includes this much for shards.
_SHARDS_PER_JOB = 3  # Each thread works on one shard, while others wait for their turn.


def collect_best_trial(problem: Problem, trials: Trials, recorder: RowRecorder) -> ChosenRows:
    """Return the best trial as it is."""
    task = partial(_record_trial, recorder, trials.best)
    return concatenate_chosen(problem.data.partitions.map("Collecting", task, problem.partition_quotas))


def refine_best_trial(problem: Problem, trials: Trials, goal: RefinementGoal, recorder: RowRecorder) -> ChosenRows:
    """Thin each partition to some candidates, and refine together as many partitions as fit in one round."""
    data, quotas = problem.data, problem.partition_quotas
    round_rows = data.round_rows
    budget = tuning.search_budget(problem.size, goal.effort)
    pool_factor = budget.pool_factor
    round_count = min(len(quotas), ceil(min(data.table.row_count, pool_factor * problem.size) / round_rows))
    # Thinning across partitions gives better candidates, so each partition passes on as many rows as a round can hold.
    partition_factor = pool_factor if len(quotas) == 1 else max(pool_factor, round_rows / 2 / problem.size)
    task = partial(_thin_partition, data.metric, trials.best, partition_factor, data.partitions.inner_jobs)
    pools = data.partitions.map("Thinning" if round_count == 1 else "Refining", task, quotas)

    spare_bytes = max(0, data.partitions.spare_bytes)
    affordable_rounds = 1 + int(spare_bytes // (data.candidate_bytes * round_rows))
    parallel_rounds = min(data.jobs, round_count, affordable_rounds)
    affordable_shards = (_RESERVED_SHARD_BYTES + spare_bytes / parallel_rounds) / budget.shard_bytes(problem.size)
    affordable_jobs = max(1, int(affordable_shards / _SHARDS_PER_JOB))

    def gather_rounds() -> Iterator[tuple[list[CandidatePool], PartitionQuota, int]]:
        for number, members in enumerate(np.array_split(np.arange(len(quotas)), round_count)):
            # Rounds start in waves, whose members share the cores. The last wave may be smaller than the others.
            wave_size = min(parallel_rounds, round_count - number // parallel_rounds * parallel_rounds)
            jobs = min(affordable_jobs, ceil(data.jobs / wave_size))
            yield [next(pools) for _ in members], quotas[members[0]], jobs
        next(pools, None)  # This lets the pass finish and release its threads.

    def refine_round(item: tuple[list[CandidatePool], PartitionQuota, int]) -> ChosenRows:
        partition_pools, first_quota, jobs = item
        pool = concatenate_pools(partition_pools)
        partition_pools.clear()  # This frees them.
        if round_count == 1:
            report_progress("Refining")
        if pool.selected.any():
            rng = first_quota.rng(Stream.REFINEMENT)
            pool = thin_pool(pool, data.metric, pool_factor, rng, jobs)
            pool, reference = _add_reference(problem, trials, pool, is_only_round=round_count == 1)
            pool = replace(pool, selected=refine(pool, data.metric, reference, goal, rng, jobs))
        return recorder.record(pool)

    chosen = concatenate_chosen(thread_map(refine_round, gather_rounds(), parallel_rounds))
    if data.resources.memory is not None:
        release_memory()  # Writing the rows cannot reuse what the threads have freed.
    return chosen


def _add_reference(
    problem: Problem, trials: Trials, pool: CandidatePool, is_only_round: bool
) -> tuple[CandidatePool, FrequencyVectors]:
    """Return the pool with the distribution to match as its masses, and the frequency vectors to reach."""
    model, size = problem.data.model, pool.selected.sum() + pool.kept.sum()
    if problem.target:
        target_rows = problem.target.as_pool(problem.target_masses, pool, is_only_round)
        pool = concatenate_pools([replace(pool, mass=np.zeros(len(pool))), target_rows])
    reference = trials.reference if is_only_round else model.count(pool.bins, pool.latent, pool.mass)
    reference = reference.scaled(size)
    if pool.kept.any():
        # Kept rows beyond their region's quota join the reference, so that the new rows need not make up for them.
        surplus = kept_surplus(pool, reference, problem.data.metric)
        pool = replace(pool, mass=pool.mass * (1 - surplus.sum() / size) + surplus)
        reference = reference.scaled(size - surplus.sum()) + model.count(pool.bins, pool.latent, surplus)
    return pool, reference


def _pool_with_trial(trial: int, partition: EncodedPartition, quota: PartitionQuota) -> CandidatePool:
    pool = quota.candidate_pool(partition)
    pool.selected[draw_trial(partition, quota, trial)] = True
    return pool


def _thin_partition(
    metric: Metric, trial: int, factor: float, jobs: int, partition: EncodedPartition, quota: PartitionQuota
) -> CandidatePool:
    return thin_pool(_pool_with_trial(trial, partition, quota), metric, factor, quota.rng(Stream.SAMPLING), jobs)


def _record_trial(recorder: RowRecorder, trial: int, partition: EncodedPartition, quota: PartitionQuota) -> ChosenRows:
    return recorder.record(_pool_with_trial(trial, partition, quota))
