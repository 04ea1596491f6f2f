"""`--for likeness`, the default: the subset whose distribution is closest to that of the full dataset."""

from dataclasses import replace

import numpy as np

from coreset.optimize.refine import RefinementGoal
from coreset.report.document import Bar, Facts, Grid, Section, printable
from coreset.sampling.problem import Problem
from coreset.sampling.purposes import Purpose
from coreset.sampling.refinement import collect_best_trial, refine_best_trial
from coreset.sampling.report import PurposeReport
from coreset.sampling.sample import RowRecorder, Sample, calibrate_weights, raking_axes, small_class_notes, weight_notes
from coreset.sampling.trials import run_trials

_MAX_SUMMARY_COLUMNS = 3  # The terminal lists this many of the columns that are matched least well.
# Refinement must not raise the divergence above the best trial's. If it does, the next goal is tried, which holds the
# latent axes more tightly. The last one keeps the trial's latent counts exactly.
_GOALS = (
    RefinementGoal(),
    RefinementGoal(latent_weight=8, freeze_latent_below=2),
    RefinementGoal(freeze_latent_below=np.inf),
)


def select_for_likeness(problem: Problem) -> Sample:
    """Choose whole groups, or the fewest rows that meet a tolerance, or else the given number of rows."""
    if problem.data.dataset.group:
        from coreset.sampling.groups import select_groups

        return select_groups(problem)
    if problem.options.constraints.within is not None:
        from coreset.sampling.tolerance import smallest_sample_within

        return smallest_sample_within(problem, _select_rows)
    return _select_rows(problem)


def _select_rows(problem: Problem) -> Sample:
    """Take the least divergent of many random subsets, and improve it by swapping rows."""
    trials = run_trials(problem)
    recorder = RowRecorder.for_problem(problem, raking_axes(problem))
    is_refined = problem.options.search.refine
    if is_refined:
        for goal in _GOALS:
            chosen = refine_best_trial(problem, trials, replace(goal, effort=problem.options.search.effort), recorder)
            if trials.are_beaten_by(chosen.frequencies.latent):
                break
    else:
        chosen = collect_best_trial(problem, trials, recorder)
    weights, residual_error = calibrate_weights(problem, chosen)
    notes = [*weight_notes(problem, weights, residual_error), *small_class_notes(problem, chosen)]
    return Sample(chosen, weights, problem.quotas, trials, notes, is_refined)


def _report(facts: Facts) -> PurposeReport:
    """Report how close the subset is to the full dataset, beside random subsets."""
    divergence = facts["divergence"]
    names = {"median_trial": "median trial", "best_trial": f"best of {facts['trials']:,}", "coreset": "coreset"}
    largest = max(divergence.values())
    divergence_rows = [(name, f"{divergence[key]:.6f}", Bar(divergence[key], largest)) for key, name in names.items()]
    column_rows = [
        (printable(column["name"], 30), f"gap {column['gap']:.4f}", f"random {column['random']:.4f}")
        for column in facts["worst_columns"][:_MAX_SUMMARY_COLUMNS]
    ]
    summary = [
        Section("Divergence", grid=Grid(divergence_rows, right_aligned=[1])),
        Section("Worst", grid=Grid(column_rows)),
    ]
    if facts["within"]:
        headline = _describe_tolerance(facts["within"])
        summary.insert(0, Section("Within", [headline]))
    else:
        headline = (
            f"The coreset's divergence is {divergence['coreset']:.2g}. Of {facts['trials']:,} random subsets, "
            f"the median scored {divergence['median_trial']:.2g} and the best {divergence['best_trial']:.2g}."
        )
    return PurposeReport(headline, summary, shows_trials=True)


def _describe_tolerance(within: Facts) -> str:
    return (
        f"Every column is within {100 * within['tolerance']:g}% of the parent, and the farthest is "
        f'"{printable(within["column"], 30)}" at {100 * within["gap"]:.3g}%. '
        f"That would take about {within['random_rows']:,} random rows."
    )


PURPOSE = Purpose(select_for_likeness, _report, own_options=("within", "effort"))
