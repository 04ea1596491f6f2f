"""`--for training`: the rows that models learn most from. The method itself is in `coreset.teacher_student`."""

from dataclasses import replace
from functools import partial
from math import floor, log10
from typing import Any

import numpy as np
from numpy.typing import NDArray

from coreset.arrays import BoolArray, Float64Array, IntArray
from coreset.dataset.auxiliary import has_classes
from coreset.dataset.dataset import Dataset
from coreset.errors import CoresetError, Option, pluralize
from coreset.features.categorical import factorize_levels
from coreset.io.derived import MultiLabelTable
from coreset.optimize import tuning
from coreset.optimize.clustering import thin_pool
from coreset.optimize.pool import CandidatePool
from coreset.optimize.refine import RefinementGoal, refine
from coreset.option_spec import find_conflict
from coreset.options import Options
from coreset.report.document import Facts, Grid, Section
from coreset.sampling.constraints import RowConstraints
from coreset.sampling.encoded import EncodedDataset
from coreset.sampling.problem import Problem, Stream
from coreset.sampling.purposes import Purpose, labelling, likeness
from coreset.sampling.report import PurposeReport
from coreset.sampling.sample import RowRecorder, Sample
from coreset.sampling.supervised import (
    check_is_estimator,
    draw_learning_sample,
    find_unlabelled_rows,
    input_matrix,
    label_column,
    label_values,
    wrap_student,
)
from coreset.sampling.trials import run_trials
from coreset.teacher_student.models import LearningTask, UserStudent
from coreset.teacher_student.students import StratumQuotas, select_by_reducible_loss

_MAX_CLASSES_SHOWN = 10
_TRAINING = Option("purpose", "training")
_HEADLINE = (
    "These are the rows that models learn most from. They do not represent the full dataset, so never use them to "
    "score a model or to estimate a statistic."
)


def select_for_training(problem: Problem) -> Sample:
    """Choose rows by a teacher and students. The trials serve only as a baseline for their divergence.

    Excluded rows are not in the teacher's sample, so the labels of a test set never reach it.
    """
    data = problem.data
    if data.dataset.label is None:
        # The first batch for labelling has no quotas, groups or weights, so with those the rows are merely typical.
        given = problem.options.constraints.given_values() | {"purpose": "labelling"}
        purpose = likeness if find_conflict(given) else labelling
        typical = purpose.PURPOSE.select(problem)
        note = f"There is no label, so these are only typical rows. With {Option('label')}, they would train better."
        return replace(typical, notes=[note, *typical.notes])
    trials = run_trials(problem)
    pool = draw_learning_sample(problem)
    labelled, task, class_names = _build_task(data, pool)
    rng = problem.rng(Stream.TRAINING)
    result = select_by_reducible_loss(
        task,
        _stratum_quotas(problem, labelled, unlabelled_count=len(pool) - len(labelled)),
        partial(_typical_rows, problem, labelled, rng),
        student=_user_student(problem, labelled, task),
        calibrate=not problem.quotas.is_disproportionate,  # Balanced classes are meant to change the predicted rates.
        seed=int(rng.integers(2**31)),
        jobs=data.jobs,
    )
    is_selected = np.isin(pool.rows, labelled.rows[result.rows])
    chosen = RowRecorder.for_problem(problem).record(replace(pool, selected=is_selected))
    facts = {
        "judged": len(labelled),
        "sampled": bool(len(pool) < problem.counts.strata.capacity.sum()),
        "set_aside": len(result.suspected_errors),
        "set_aside_by_class": _count_by_class(task, result.suspected_errors, class_names),
        "unlabelled": len(problem.constraints.ignored),
    }
    suspected_errors = {
        "row": labelled.rows[result.suspected_errors],
        "label_error_score": result.error_scores.astype(np.float64).round(4),
        "suggested_label": _format_labels(task, result.suggested_labels, class_names),
    }
    return Sample(chosen, None, problem.quotas, trials, facts={"teacher": facts}, suspected_errors=suspected_errors)


def _count_by_class(task: LearningTask, suspects: IntArray, class_names: list[str]) -> list[Facts]:
    """Count the suspected errors of each class that has any. The class that lost the largest share comes first."""
    if not task.has_classes:
        return []
    classes = task.labels.astype(np.int64)
    totals, counts = np.bincount(classes), np.bincount(classes[suspects])
    affected = sorted(np.flatnonzero(counts), key=lambda code: -counts[code] / totals[code])
    return [
        {"name": class_names[code], "judged": int(totals[code]), "set_aside": int(counts[code])} for code in affected
    ]


def _format_labels(task: LearningTask, labels: Float64Array, class_names: list[str]) -> NDArray[Any]:
    """Return the names of the classes, or the numbers rounded to a thousandth of their standard deviation."""
    if task.has_classes:
        return np.array(["" if np.isnan(code) else class_names[int(code)] for code in labels], object)
    return labels.round(3 - floor(log10(task.scale)))


def _check_options(dataset: Dataset, options: Options) -> None:
    """These rules depend on whether there is a label, which the dataset itself may supply."""
    if options.search.student is not None:
        if dataset.label is None:
            raise CoresetError(Option("student"), " needs a label to learn. Give ", Option("label"), ".")
        check_is_estimator(options.search.student)
    if dataset.label is None:
        return
    fix = ". Use ", Option("purpose", "likeness"), "."
    for option in options.constraints.given():
        if option.keyword in ("group", "weights", "target"):
            reason = "chooses single rows" if option.keyword == "group" else "does not match a distribution"
            raise CoresetError(option, " does not combine with ", _TRAINING, f", which {reason}", *fix)
    if isinstance(dataset.table, MultiLabelTable):
        raise CoresetError(_TRAINING, " needs one label for each row, but this label holds lists of tags", *fix)


def _ignore_unlabelled_rows(data: EncodedDataset, constraints: RowConstraints, size: int) -> RowConstraints:
    """Nothing can be learnt from a row with no label, so it is ignored unless it must be kept."""
    if data.dataset.label is None:
        return constraints
    unlabelled = np.setdiff1d(find_unlabelled_rows(data), constraints.kept, assume_unique=True)
    usable = data.table.row_count - len(unlabelled)
    if size > usable:
        raise CoresetError(
            _TRAINING,
            f' takes only rows with a label, and only {usable:,} have a value of "{data.dataset.label}". '
            "That is fewer than ",
            Option("size", size),
            ".",
        )
    return replace(constraints, ignored=unlabelled)


def _build_task(data: EncodedDataset, pool: CandidatePool) -> tuple[CandidatePool, LearningTask, list[str]]:
    """Return the pool's labelled rows, the task of predicting their labels, and the names of any classes.

    Only kept rows can lack a label.
    """
    label = label_column(data)
    cells = data.table.take(pool.rows, [label.name])[label.name]
    values = label_values(cells, label)
    class_names = factorize_levels(cells, label.format, label.case_sensitive)[1] if has_classes(label) else []
    positions = np.flatnonzero(~np.isnan(values))
    if len(np.unique(values[positions])) < 2:
        raise CoresetError(_TRAINING, f' needs a label with two or more values, and "{label.name}" has fewer.')
    labelled = pool if len(positions) == len(pool) else pool.take(positions)
    return labelled, LearningTask.of(input_matrix(data, labelled), values[positions], has_classes(label)), class_names


def _stratum_quotas(problem: Problem, labelled: CandidatePool, unlabelled_count: int) -> StratumQuotas:
    """Quotas hold only if an option asks for them. Otherwise the classes that are harder to learn get more rows."""
    request, rounded = problem.request, problem.quotas.rounded
    size, kept = request.size - unlabelled_count, np.flatnonzero(labelled.kept)
    if not (problem.data.dataset.stratify or request.balance or request.min_per_class):
        return StratumQuotas(size, kept)
    kept_counts = np.bincount(labelled.stratum[kept], minlength=len(rounded))
    return StratumQuotas(size, kept, labelled.stratum, rounded + kept_counts)


def _user_student(problem: Problem, labelled: CandidatePool, task: LearningTask) -> UserStudent | None:
    estimator = problem.options.search.student
    return None if estimator is None else wrap_student(estimator, problem.data.dataset, labelled.rows, task.points)


def _typical_rows(
    problem: Problem, labelled: CandidatePool, rng: np.random.Generator, mask: BoolArray, size: int
) -> IntArray:
    """Return the positions of `size` of the masked rows that represent them all, as `likeness` would choose them."""
    data, positions = problem.data, np.flatnonzero(mask)
    probability = np.full(len(positions), size / len(positions))
    pool = replace(
        labelled.take(positions),
        rows=positions,
        stratum=np.zeros(len(positions), np.int64),
        mass=probability,
        probability=probability,
        selected=rng.permutation(len(positions)) < size,
    )
    if not problem.options.search.refine:
        return pool.rows[pool.selected]
    pool = thin_pool(pool, data.metric, tuning.search_budget(size).pool_factor, rng, data.jobs)
    reference = data.model.count(pool.bins, pool.latent, pool.mass).scaled(size)
    return pool.rows[refine(pool, data.metric, reference, RefinementGoal(), rng, data.jobs)]


def _report(facts: Facts) -> PurposeReport:
    """Report the suspected label errors. These rows differ on purpose, so a divergence would read as a failure."""
    teacher = facts["teacher"]
    if not teacher:
        return (labelling if "labelling" in facts else likeness).PURPOSE.report(facts)
    judged = f"a sample of {teacher['judged']:,}" if teacher["sampled"] else f"{teacher['judged']:,}"
    suspects = pluralize(teacher["set_aside"], "suspected label error")
    lines = [f"Found {suspects} in {judged} rows. Those labels are wrong or hard to predict."]
    if teacher["set_aside"] and not facts.get("doubtful_file"):
        lines[0] += f" {Option('write_doubtful')} writes their rows."
    if teacher["unlabelled"]:
        lines.append(f"Skipped {pluralize(teacher['unlabelled'], 'row')} with no label.")
    classes = teacher["set_aside_by_class"]
    if len(classes) > _MAX_CLASSES_SHOWN:
        lines.append(f"Of the {len(classes):,} classes with suspected errors, these have the largest share.")
    rows = [
        [
            counts["name"],
            f"{counts['set_aside']:,}",
            f"{counts['judged']:,}",
            f"{counts['set_aside'] / counts['judged']:.1%}",
        ]
        for counts in classes[:_MAX_CLASSES_SHOWN]
    ]
    sections = [Section("Set aside", lines, Grid(rows, ["class", "suspected", "of", "share"], right_aligned=[1, 2, 3]))]
    return PurposeReport(_HEADLINE, sections, sections, shows_histograms=False)


PURPOSE = Purpose(select_for_training, _report, check=_check_options, constrain=_ignore_unlabelled_rows)
