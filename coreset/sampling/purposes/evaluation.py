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
from coreset.sampling.constraints import RowConstraints
from coreset.sampling.encoded import EncodedDataset, EncodedPartition
from coreset.sampling.problem import PartitionQuota, Problem, Stream
from coreset.sampling.purposes import Purpose
from coreset.sampling.report import PurposeReport
from coreset.sampling.rounds import NotPooledError, carry_answers, pool_rounds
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
_FILLED_QUOTA = "some rows cannot be drawn because the kept rows fill their quota"


class _Draws(NamedTuple):
    """How each chosen row was drawn, in the order of the dataset."""

    probability: Float64Array
    stratum: IntArray  # Its search stratum.
    partition_start: IntArray
    draw_number: IntArray  # Its position in the order of the draws from its partition.
    oversampling: Float64Array
    amount: Float64Array


def select_for_evaluation(problem: Problem) -> Sample:
    """Draw a probability sample. The trials serve only as a baseline for its divergence."""
    constraints, data = problem.constraints, problem.data
    problem = replace(problem, request=replace(problem.request, is_probability_sample=True))
    if constraints.earlier_samples:  # The rounds must be independent, although they are usually given the same seed.
        problem = replace(problem, seed=(*problem.seed, len(constraints.kept)))
    group_facts: Facts = {}
    if data.dataset.group:
        from coreset.sampling.cluster_sample import draw_clusters
        from coreset.sampling.groups import GroupProblem

        grouped = GroupProblem.of(problem)
        problem, trials = grouped.problem, grouped.run_trials()[0]
        chosen, design, group_facts = draw_clusters(grouped)
        oversampling, notes = np.ones(len(design)), grouped.notes(chosen)
    else:
        trials, notes = run_trials(problem), []
        chosen, design, oversampling = _draw_rows(problem)
        design = replace(design, excluded=len(constraints.excluded))
    design = replace(design, dataset_size=data.table.row_count, is_weighted=data.auxiliary.weights is not None)
    facts = _design_facts(problem, design)
    design_error = _design_error(problem)
    if constraints.earlier_samples and not design_error:
        try:
            design = pool_rounds(constraints.earlier_samples, chosen.rows, design, oversampling)
        except NotPooledError as reason:
            notes.append(f"The earlier sample is not pooled, so its rows represent only themselves: {reason}.")

    weights = normalize_weights(design.weights)
    notes.append(_validity_note(problem, design.excluded, has_equal_weights=np.ptp(weights) < 1e-6))
    if data.auxiliary.is_oversampled:
        notes.append("The inclusion probabilities are unequal, so an unweighted mean of these rows is biased.")
    elif np.ptp(weights) >= 1e-6:
        notes += weight_notes(problem, weights)
    return Sample(
        chosen,
        weights,
        problem.quotas,
        trials,
        notes + small_class_notes(problem, chosen),
        facts={"lots": facts | {"rounds": len(design.shares)}, **group_facts},
        design=design,
        design_error=design_error,
        carried_columns=carry_answers(constraints.earlier_samples, data.table.original, chosen.rows),
    )


def _choose_representatives(data: EncodedDataset, given: RowConstraints, size: int) -> RowConstraints:
    """Under `--unique`, a random row stands for each duplicate cluster, since their answers may differ."""
    if given.duplicate_clusters is None:
        return given
    rng = np.random.default_rng((data.options.search.seed, Stream.REPRESENTATIVES))
    return given.with_representatives(data.read_weights(), rng)


def _draw_rows(problem: Problem) -> tuple[ChosenRows, SampleDesign, Float64Array]:
    """Return the chosen rows, their design, and the factor by which each was oversampled."""
    data, constraints = problem.data, problem.constraints
    task = partial(_draw_partition, RowRecorder.for_problem(problem), data.metric, data.partitions.inner_jobs)
    pieces, piece_draws = zip(*data.partitions.map("Drawing", task, problem.partition_quotas), strict=True)
    chosen = concatenate_chosen(pieces)
    draws = _Draws(*map(np.concatenate, zip(*piece_draws, strict=True)))
    design = SampleDesign(chosen.design_weights, draws.probability, _number_design_strata(draws))
    if data.auxiliary.amounts:
        design = replace(design, sizes=data.auxiliary.amounts.sizes(draws.amount))
    if constraints.representatives is not None and constraints.cluster_sizes is not None:
        positions = np.searchsorted(constraints.representatives, chosen.rows)
        is_kept = np.isin(chosen.rows, constraints.kept)
        design = replace(design, duplicates=np.where(is_kept, 1, constraints.cluster_sizes[positions]))
    return chosen, design, draws.oversampling


def _draw_partition(
    recorder: RowRecorder, metric: Metric, jobs: int, partition: EncodedPartition, quota: PartitionQuota
) -> tuple[ChosenRows, _Draws]:
    pool = quota.candidate_pool(partition)
    segment, probability = quota.draw_probabilities(partition)
    by_segment = replace(pool, stratum=segment)  # `probability` follows the rounded quotas, and the pool's does not.
    score = partition.amounts if partition.confidence is None else partition.confidence
    if score is None:
        drawn = spatially_balanced_sample(by_segment, metric, probability, quota.rng(Stream.SAMPLING), jobs)
    else:
        drawn = score_stratified_sample(by_segment, metric, probability, score, quota.rng(Stream.SAMPLING), jobs)
    pool.selected[drawn] = True
    inclusion = np.ones(len(pool))
    inclusion[drawn] = probability[drawn] / _rounding_correction(pool, segment, quota)[segment[drawn]]
    pool.weight[drawn] *= pool.probability[drawn] / inclusion[drawn]
    oversampling = np.ones(len(pool)) if partition.oversampling is None else partition.oversampling
    pool = replace(pool, weight=pool.weight / oversampling)

    chosen = np.flatnonzero(pool.selected | pool.kept)
    draw_number = np.zeros(len(pool), np.int64)
    draw_number[drawn] = np.arange(len(drawn))
    draws = _Draws(
        probability=np.where(inclusion[chosen] > _CERTAIN, 1, inclusion[chosen]),
        stratum=pool.stratum[chosen],
        partition_start=np.full(len(chosen), partition.start),
        draw_number=draw_number[chosen],
        oversampling=oversampling[chosen],
        amount=np.zeros(len(chosen)) if partition.amounts is None else partition.amounts[chosen],
    )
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
    return not problem.data.dataset.group and bool((quotas.expected < 1e-6)[quotas.strata.free > 0].any())


def _design_error(problem: Problem) -> CoresetError | None:
    """Return the reason why no confidence interval would hold, if there is one."""
    consequence = ", so no confidence interval would hold. "
    if problem.target:
        return CoresetError(
            "The inclusion probabilities only approximate ", Option("target"), consequence, "Leave it out."
        )
    if _has_unreachable_rows(problem):
        return CoresetError(_FILLED_QUOTA.capitalize(), consequence, "Raise ", Option("size"), ".")
    return None


def _validity_note(problem: Problem, excluded_count: int, has_equal_weights: bool) -> str:
    """Say which population the sample represents: only the rows that had a positive inclusion probability.

    Where the sum of the weights varies from draw to draw, a weighted mean is a ratio, and is not quite unbiased.
    """
    constraints, has_clusters = problem.constraints, problem.data.dataset.group is not None
    drawn = "This is a cluster sample" if has_clusters else "This is a stratified sample"
    means = "means" if has_equal_weights else "weighted means"
    if problem.target:
        return f"{drawn}, but it only approximates the target, so its {means} may be biased."
    if _has_unreachable_rows(problem):
        return f"{drawn}, but {_FILLED_QUOTA}, so it may be biased. Raise {Option('size')}."
    if excluded_count:
        excluded = pluralize(excluded_count, "excluded row")
        return f"{drawn}. Its {means} estimate those of the dataset without its {excluded}."
    is_oversampled = has_clusters or problem.data.auxiliary.is_oversampled or problem.quotas.is_disproportionate
    if is_oversampled or constraints.representatives is not None or (problem.is_reweighted and not has_equal_weights):
        return f"{drawn}, so its {means} estimate those of the full dataset."
    return f"{drawn}, so its {means} are unbiased."


def _design_facts(problem: Problem, design: SampleDesign) -> Facts:
    """Return the facts about the rows of this round."""
    uncertain = design.probabilities[design.probabilities < 1]
    return {
        "drawn": len(uncertain),
        "least_chance": uncertain.min(initial=1),
        "most_chance": uncertain.max(initial=0),
        "certain": len(design) - len(uncertain) - len(problem.constraints.kept),
        "proportional_to": problem.data.dataset.amounts,
    }


def _report(facts: Facts) -> PurposeReport:
    """Report the inclusion probabilities and strata. Such a sample promises those, and not a low divergence."""
    design = facts["lots"]
    probabilities = _describe_probabilities(design)
    if scores := facts["certainty"] or list(filter(None, [design["proportional_to"]])):
        strata = [f"The sample is stratified by {abbreviate_list([printable(name, 24) for name in scores])}."]
    else:
        strata = [
            "The sample is stratified by the columns that were used.",
            f"If a model's confidence predicts what you will measure, give it as {Option('certainty')}.",
            f"To estimate a total of money, give the known amounts as {Option('proportional_to')}.",
        ]
    if facts.get("write_design"):
        next_step = "Add a column with what you measure, and run: coreset estimate FILE COLUMN"
    else:
        next_step = "coreset estimate needs two design columns, which this output lacks. A .csv file can hold them."
    rounds = [f"{design['rounds']} rounds are pooled, so estimate from all of them."] if design["rounds"] > 1 else []
    sections = [Section("Design", [probabilities, *strata]), Section("Rounds", rounds)]
    headline = "This is a probability sample, so estimates from it have confidence intervals."
    return PurposeReport(headline, [*sections, Section("Next", [next_step])], sections)


def _describe_probabilities(design: Facts) -> str:
    if not design["drawn"]:
        return "Every row was taken with certainty."
    lowest, highest = (_format_probability(design[key]) for key in ("least_chance", "most_chance"))
    text = (
        f"The inclusion probability is {lowest}."
        if lowest == highest
        else f"The inclusion probabilities range from {lowest} to {highest}."
    )
    if design["certain"]:
        text += f" It is 1 for {pluralize(design['certain'], 'other row')}."
    return text


def _format_probability(probability: float) -> str:
    return f"1 in {1 / probability:,.1f}".removesuffix(".0")


PURPOSE = Purpose(select_for_evaluation, _report, constrain=_choose_representatives)
