"""`--for likeness`, the default: the subset whose distribution is closest to that of the full dataset."""

from dataclasses import replace

import numpy as np

from coreset.errors import pluralize
from coreset.features.columns import EMBEDDED_KINDS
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
    columns = facts["worst_columns"][:_MAX_SUMMARY_COLUMNS]
    rows = [(printable(column["name"], 30), f"{column['gap']:.2%}", f"{column['random']:.2%}") for column in columns]
    distances = Grid(rows, ("worst columns", "coreset", "random"), right_aligned=[1, 2])

    divergence = facts["divergence"]
    names = {"coreset": "coreset", "best_trial": f"best of {facts['trials']:,} trials", "median_trial": "median trial"}
    largest = max(divergence.values())
    bars = [(name, f"{divergence[key]:.6f}", Bar(divergence[key], largest)) for key, name in names.items()]
    summary = [Section("Distance", grid=distances), Section("Divergence", grid=Grid(bars, right_aligned=[1]))]
    return PurposeReport(_describe_match(facts), summary, shows_trials=True)


def _describe_match(facts: Facts) -> str:
    """Say how many random rows would do as well, unless the rows are not meant to look like random ones."""
    if within := facts["within"]:
        return (
            f"Every column is within {100 * within['tolerance']:g}% of the full dataset, which would take about "
            f'{within["random_rows"]:,} random rows. The farthest is "{printable(within["column"], 30)}", '
            f"at {100 * within['gap']:.3g}%."
        )
    if facts["size"] == facts["rows"]:
        return "These are all the rows of the dataset."
    if facts["random_rows"] is None:
        largest = max((column["gap"] for column in facts["worst_columns"]), default=0)
        return f"Every column is within about {largest:.2%} of the distribution that your options ask for."
    text = f"It would take about {pluralize(facts['random_rows'], 'random row')} to match the columns as closely."
    if any(column["kind"] in EMBEDDED_KINDS for column in facts["columns"]):
        text += " Text, images and vectors count only by their first principal components."
    return text


PURPOSE = Purpose(select_for_likeness, _report)
