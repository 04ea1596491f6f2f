"""A sample by lot: one row from each cell, so that every row has a known chance and estimates have intervals."""

from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from coreset.arrays import Float64Array, IntArray, run_starts
from coreset.dataset.parts import Part
from coreset.errors import CoresetError
from coreset.estimation.design import SampleDesign
from coreset.optimize.clustering import score_stratified_sample, spatially_balanced_sample
from coreset.optimize.pool import CandidatePool, Metric
from coreset.sampling.choosing import Choice
from coreset.sampling.planning import PartitionQuota, Plan
from coreset.sampling.subset import Recorder, Subset, collect

_SURE = 1 - 1e-9


class _Lots(NamedTuple):
    """For each of the chosen rows, in the parent's order."""

    chance: Float64Array
    stratum: IntArray
    partition: IntArray  # its first row
    turn: IntArray  # when it was drawn there


def drawn_by_lot(choice: Choice) -> Subset:
    task = partial(_draw, choice.recorder, choice.parent.metric, choice.parent.passes.inner_jobs)
    subsets, lots = zip(*choice.parent.run("Drawing", task, choice.plan.partitions), strict=True)
    subset = collect(subsets)
    joined = _Lots(*map(np.concatenate, zip(*lots, strict=True)))
    excluded = len(choice.plan.census.marks.excluded)
    return replace(subset, design=SampleDesign(subset.weights, joined.chance, _number_cells(joined), excluded))


def design_of(subset: Subset, plan: Plan) -> SampleDesign:
    """Refuses a subset whose chances are unknown, or do not cover what it is meant to stand for."""
    if subset.design is None:
        raise CoresetError("Only rows that were drawn by lot give an estimate. Select them with --for evaluation.")
    if plan.census.marks.tilt:
        raise CoresetError("The chances only approximate --target, so no interval would hold. Leave it out.")
    if plan.leaves_rows_no_chance:
        raise CoresetError("The kept rows leave some others no chance, so no interval would hold. Raise --size.")
    return subset.design


def lot_facts(design: SampleDesign) -> dict[str, Any]:
    """How many rows were drawn and not sure to be, and the least and the greatest of their chances."""
    chances = design.probabilities[design.probabilities < 1]
    return {"drawn": len(chances), "least_chance": chances.min(initial=1), "most_chance": chances.max(initial=0)}


def _draw(record: Recorder, metric: Metric, jobs: int, part: Part, quota: PartitionQuota) -> tuple[Subset, _Lots]:
    pool = quota.pool(part)
    cell, chance = quota.draws(part)
    by_cell = replace(pool, stratum=cell)
    if part.certainty is None:
        drawn = spatially_balanced_sample(by_cell, metric, chance, quota.random(1), jobs)
    else:
        drawn = score_stratified_sample(by_cell, metric, chance, part.certainty, quota.random(1), jobs)
    pool.selected[drawn] = True
    pool.weight[drawn] *= pool.probability[drawn] / chance[drawn] * _rounding(pool, cell, quota)[cell[drawn]]
    if part.lean is not None:
        pool = replace(pool, weight=pool.weight / part.lean)
    return record(pool), _lots_in(pool, drawn, part.start)


def _rounding(pool: CandidatePool, cell: IntArray, quota: PartitionQuota) -> Float64Array:
    """A factor of mean 1 for each cell's weights, which are unbiased for its quota in whole rows.

    It keeps weights equal across cells, and makes up for a cell that may get no row. A cell of sure rows, which may be
    very heavy, is left as it is.
    """
    has_sure_rows = np.bincount(cell, pool.probability > _SURE, len(quota.share)) > 0
    return np.where(has_sure_rows & (quota.share >= 2), 1, quota.rows / np.maximum(quota.share, 1e-300))


def _lots_in(pool: CandidatePool, drawn: IntArray, start: int) -> _Lots:
    chosen = np.flatnonzero(pool.selected | pool.kept)
    turn = np.zeros(len(pool), np.int64)
    turn[drawn] = np.arange(len(drawn))
    chance = np.where(pool.kept | (pool.probability > _SURE), 1, pool.probability)
    return _Lots(chance[chosen], pool.stratum[chosen], np.full(len(chosen), start), turn[chosen])


def _number_cells(lots: _Lots) -> IntArray:
    """From 1, in the order of the draw. Every other run goes backwards, so that like ends meet."""
    order = np.lexsort((lots.turn, lots.partition, lots.stratum))
    starts = np.union1d(run_starts(lots.stratum[order]), run_starts(lots.partition[order]))
    runs = [run[::-1] if number % 2 else run for number, run in enumerate(np.split(order, starts[1:]))]
    return np.argsort(np.concatenate(runs)) + 1
