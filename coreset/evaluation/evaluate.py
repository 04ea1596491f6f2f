"""`evaluate`: whether a coreset trains better models than random rows do, on the user's own data."""

import warnings
from collections.abc import Sequence
from typing import Any

import numpy as np

from coreset.dataset.parent import open_parent
from coreset.dataset.passes import running
from coreset.evaluation.exam import Exam, metric_for, quick_boosting, quick_models
from coreset.evaluation.labelled import Labelled, hold_out
from coreset.evaluation.result import Evaluation, Runs
from coreset.evaluation.subsets import Chooser, Subsets, random_subsets, sizes_to_try
from coreset.options import (
    ColumnOptions,
    EvaluateOptions,
    ModelOptions,
    ReadOptions,
    ResourceOptions,
    SearchOptions,
    document_options,
    sort_options,
)
from coreset.runtime.compute import job_count, thread_map
from coreset.runtime.context import EmbeddingRuntime, embedding_runtime
from coreset.runtime.progress import report_progress
from coreset.sampling.learning_inputs import own_columns, wants_own_columns


@document_options(EvaluateOptions, ColumnOptions, ModelOptions, ReadOptions, ResourceOptions)
def evaluate(
    data: Any,
    label: Any = None,
    sizes: Sequence[int | float | str] = (),
    *,
    estimator: Any = None,
    repeats: int = 3,
    training: bool = True,
    seed: int = 0,
    **options: Any,
) -> Evaluation:
    """Hold rows out at random, then train on coresets of both purposes, on random subsets and on all the rest.

    `estimator` takes the place of the quick models. A pipeline gets the data's own columns, and any other
    estimator their encoded numbers. `training=False` leaves out the coresets for training, which take most of the time.
    """
    columns, model, reading, resources = sort_options(
        {"label": label, **options}, ColumnOptions, ModelOptions, ReadOptions, ResourceOptions
    )
    wishes = EvaluateOptions(sizes, repeats, training)
    random = np.random.default_rng(SearchOptions(seed=seed).seed)
    with running(resources):
        labelled = hold_out(open_parent(data, reading, columns), random)
        counts = sizes_to_try(wishes, labelled)
        exam = _set_exam(labelled, estimator, embedding_runtime(model, resources))
        chooser = Chooser(labelled, model, resources, seed)
        for_likeness = chooser.coresets("likeness", counts, repeats)
        for_training = chooser.coresets("training", counts, repeats) if training else {}
        randoms = random_subsets(labelled, counts, repeats, random)
        runs = _sit(exam, [for_likeness, for_training, randoms], job_count(resources.jobs))
        return Evaluation(labelled.parent, exam, *runs)


def _set_exam(labelled: Labelled, estimator: Any, means: EmbeddingRuntime) -> Exam:
    if estimator is None:
        models = quick_boosting(labelled.truth, labelled.has_classes) | quick_models(labelled.has_classes)
    else:
        models = {type(estimator).__name__: estimator}
    inputs = own_columns(labelled.parent, labelled.rows) if wants_own_columns(estimator) else labelled.encoded(means)
    return Exam(models, inputs, labelled.truth, labelled.test, metric_for(labelled.truth, labelled.has_classes))


def _sit(exam: Exam, kinds: list[Subsets], jobs: int) -> list[dict[int, Runs]]:
    subsets = [rows for kind in kinds for repeats in kind.values() for rows in repeats]
    total = sum(map(len, subsets))
    marks = []
    report_progress("Training models", 0, total)
    # A quick model need not converge. The filters belong to the process, so no thread may set them.
    with warnings.catch_warnings(action="ignore"):
        for mark in thread_map(exam.sit, subsets, jobs):
            marks.append(mark)
            report_progress("Training models", sum(map(len, subsets[: len(marks)])), total)
    found = iter(marks)
    return [{size: Runs.of([next(found) for _ in repeats]) for size, repeats in kind.items()} for kind in kinds]
