"""`--for evaluation`: a probability sample, from which estimates have confidence intervals.

The rows are divided into compact strata with a total inclusion probability of 1, and one row is drawn from each.
These design strata subdivide the strata of the quotas. The `evaluate` command is another thing, in `evaluation/`.
"""

from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from coreset.arrays import Float64Array, IntArray, run_starts
from coreset.errors import CoresetError, Option, pluralize
from coreset.estimation.design import SampleDesign
from coreset.optimize.clustering import score_stratified_sample, spatially_balanced_sample
from coreset.optimize.pool import CandidatePool, Metric
from coreset.report.document import Facts, Section, abbreviate_list, printable
from coreset.sampling.encoded import EncodedPartition
from coreset.sampling.problem import PartitionQuota, Problem, Stream
from coreset.sampling.purposes import Purpose
from coreset.sampling.report import PurposeReport
from coreset.sampling.sample import (
    ChosenRows,
    RowRecorder,
    Sample,
    concatenate_chosen,
    normalize_weights,
    small_class_notes,
    weight_notes,
)
from coreset.sampling.trials import run_trials

_CERTAIN = 1 - 1e-9  # A row with a higher inclusion probability is taken with certainty.


class _Draws(NamedTuple):
    """How each chosen row was drawn, in the order of the dataset."""

    probability: Float64Array
    stratum: IntArray  # Its search stratum.
    partition_start: IntArray
    draw_number: IntArray  # Its position in the order of the draws from its partition.


def select_for_evaluation(problem: Problem) -> Sample:
    """Draw a probability sample. The trials serve only as a yardstick for its divergence."""
    problem = replace(problem, request=replace(problem.request, is_probability_sample=True))
    data, trials = problem.data, run_trials(problem)
    task = partial(_draw_partition, RowRecorder.for_problem(problem), data.metric, data.partitions.inner_jobs)
    pieces, piece_draws = zip(*data.partitions.map("Drawing", task, problem.partition_quotas), strict=True)
    chosen = concatenate_chosen(pieces)
    draws = _Draws(*map(np.concatenate, zip(*piece_draws, strict=True)))
    excluded_count = len(problem.constraints.excluded)
    design = SampleDesign(chosen.design_weights, draws.probability, _number_design_strata(draws), excluded_count)

    weights = normalize_weights(chosen.design_weights)
    notes = [_validity_note(problem, has_equal_weights=weights.min() == weights.max())]
    if data.auxiliary.confidence:
        notes.append("Doubtful rows had higher chances, so a plain mean of these rows is wrong.")
    else:
        notes += weight_notes(problem, weights)
    notes += small_class_notes(problem, chosen)
    uncertain = draws.probability[draws.probability < 1]
    facts = {"drawn": len(uncertain), "least_chance": uncertain.min(initial=1), "most_chance": uncertain.max(initial=0)}
    return Sample(
        chosen,
        weights,
        problem.quotas,
        trials,
        notes,
        facts={"lots": facts},
        design=design,
        design_error=_design_error(problem),
    )


def _draw_partition(
    recorder: RowRecorder, metric: Metric, jobs: int, partition: EncodedPartition, quota: PartitionQuota
) -> tuple[ChosenRows, _Draws]:
    pool = quota.candidate_pool(partition)
    segment, probability = quota.draw_probabilities(partition)
    by_segment = replace(pool, stratum=segment)  # `probability` follows the rounded quotas, and the pool's does not.
    if partition.confidence is None:
        drawn = spatially_balanced_sample(by_segment, metric, probability, quota.rng(Stream.SAMPLING), jobs)
    else:
        drawn = score_stratified_sample(
            by_segment, metric, probability, partition.confidence, quota.rng(Stream.SAMPLING), jobs
        )
    pool.selected[drawn] = True
    correction = _rounding_correction(pool, segment, quota)[segment[drawn]]
    pool.weight[drawn] *= pool.probability[drawn] / probability[drawn] * correction
    if partition.oversampling is not None:
        pool = replace(pool, weight=pool.weight / partition.oversampling)

    chosen = np.flatnonzero(pool.selected | pool.kept)
    draw_number = np.zeros(len(pool), np.int64)
    draw_number[drawn] = np.arange(len(drawn))
    inclusion = np.where(pool.kept | (pool.probability > _CERTAIN), 1, pool.probability)
    draws = _Draws(inclusion[chosen], pool.stratum[chosen], np.full(len(chosen), partition.start), draw_number[chosen])
    return recorder.record(pool), draws


def _rounding_correction(pool: CandidatePool, segment: IntArray, quota: PartitionQuota) -> Float64Array:
    """Return a factor with an expectation of 1 for each segment's weights: its rounded quota over its expected one.

    It keeps the weights equal across segments, and makes up for a segment that may get no row. A segment that has rows
    taken with certainty, which may be very heavy, is left as it is.
    """
    has_certain_rows = np.bincount(segment, pool.probability > _CERTAIN, len(quota.expected)) > 0
    return np.where(has_certain_rows & (quota.expected >= 2), 1, quota.rounded / np.maximum(quota.expected, 1e-300))


def _number_design_strata(draws: _Draws) -> IntArray:
    """Number the chosen rows from 1 in the order of the draws, so that rows with adjacent numbers are similar.

    The variance estimator compares such neighbours. Every other run is reversed, so that similar ends meet.
    """
    order = np.lexsort((draws.draw_number, draws.partition_start, draws.stratum))
    starts = np.union1d(run_starts(draws.stratum[order]), run_starts(draws.partition_start[order]))
    runs = [run[::-1] if number % 2 else run for number, run in enumerate(np.split(order, starts[1:]))]
    return np.argsort(np.concatenate(runs)) + 1


def _has_unreachable_rows(problem: Problem) -> bool:
    """Whether kept rows fill the quota of some stratum, so that its other rows cannot be drawn."""
    quotas = problem.quotas
    return bool((quotas.expected < 1e-6)[quotas.strata.free > 0].any())


def _design_error(problem: Problem) -> CoresetError | None:
    """Return the reason why no confidence interval would hold, if there is one."""
    if problem.target:
        return CoresetError(
            "The chances only approximate ", Option("target"), ", so no interval would hold. Leave it out."
        )
    if _has_unreachable_rows(problem):
        return CoresetError(
            "The kept rows leave some others no chance, so no interval would hold. Raise ", Option("size"), "."
        )
    return None


def _validity_note(problem: Problem, has_equal_weights: bool) -> str:
    """Say which population the sample represents: only the rows that had a positive inclusion probability.

    Where the sum of the weights varies from draw to draw, a weighted mean is a ratio, and is not quite unbiased.
    """
    constraints, drawn = problem.constraints, "The rows were drawn by lot from compact cells"
    scores = "scores" if has_equal_weights else "weighted scores"
    if problem.target:
        return f"{drawn}, by chances that only approximate the target, so scores on them may be off."
    if _has_unreachable_rows(problem):
        return f"{drawn}, but the kept rows leave some others no chance, so scores on them may be off. Raise --size."
    if len(constraints.excluded):
        excluded = pluralize(len(constraints.excluded), "excluded row")
        return f"{drawn}. Their {scores} stand for the data without its {excluded}, and not for the whole."
    if constraints.representatives is not None:
        return f"{drawn}. Their {scores} stand for the whole if each row's duplicates score as it does."
    is_oversampled = problem.data.auxiliary.confidence is not None or problem.quotas.is_disproportionate
    if is_oversampled or (problem.is_reweighted and not has_equal_weights):
        return f"{drawn}, by known chances, so their {scores} stand for the whole."
    return f"{drawn}, so {scores} on them are unbiased."


def _report(facts: Facts) -> PurposeReport:
    """Report the inclusion probabilities and strata. Such a sample promises those, and not a low divergence."""
    probabilities = _describe_probabilities(facts["lots"])
    if facts["certainty"]:
        strata = f"along {abbreviate_list([printable(name, 24) for name in facts['certainty']])}"
    else:
        strata = "along the matched columns. If a model's confidence or scores predict the answer, give --certainty."
    if facts.get("write_design"):
        next_step = "Add a column of answers, then: coreset estimate FILE COLUMN"
    else:
        next_step = "For an interval, add --write-design and see coreset estimate."
    summary = [Section("Chances", [probabilities]), Section("Cells", [strata]), Section("Next", [next_step])]
    return PurposeReport(f"A sample to estimate from. {probabilities}", summary)


def _describe_probabilities(design: Facts) -> str:
    if not design["drawn"]:
        return "Every row was sure to be chosen."
    lowest = _format_probability(design["least_chance"])
    highest = _format_probability(design["most_chance"])
    if lowest == highest:
        return f"Each drawn row had a chance of {lowest}."
    return f"Each drawn row had a chance from {lowest} to {highest}."


def _format_probability(probability: float) -> str:
    return f"1 in {1 / probability:,.1f}".removesuffix(".0")


PURPOSE = Purpose(
    select_for_evaluation,
    _report,
    own_options=("certainty", "write_design"),
    refuses={"group": "draws single rows"},
)
