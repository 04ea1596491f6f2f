"""`evaluate`: train models on coresets and on random subsets, and compare their scores on held-out rows."""

import warnings
from collections.abc import Sequence
from dataclasses import replace
from itertools import product
from typing import TYPE_CHECKING, Any, Unpack

import numpy as np
from sklearn.base import is_classifier, is_regressor

from coreset.arrays import IntArray
from coreset.dataset.dataset import open_dataset
from coreset.errors import CoresetError, Option
from coreset.evaluation.evaluator import Evaluator, choose_metric, quick_boosting, quick_models
from coreset.evaluation.holdout import Holdout, hold_out
from coreset.evaluation.result import Evaluation, Runs
from coreset.model.fitting import cache_frequencies, load_or_fit
from coreset.option_spec import document_options
from coreset.options import (
    ColumnOptions,
    ConstraintOptions,
    EvaluateOptions,
    ModelOptions,
    Options,
    ReadOptions,
    ResourceOptions,
    SearchOptions,
    parse_options,
)
from coreset.runtime.compute import job_count, thread_map
from coreset.runtime.context import embedding_runtime, running
from coreset.runtime.progress import progress_callback, report_progress
from coreset.sampling.constraints import RowConstraints
from coreset.sampling.encoded import EncodedDataset
from coreset.sampling.problem import Problem
from coreset.sampling.purposes import load_purpose
from coreset.sampling.quotas import QuotaRequest, parse_size
from coreset.sampling.strata import count_dataset
from coreset.sampling.supervised import is_pipeline, raw_inputs

if TYPE_CHECKING:
    from coreset.keywords import EvaluateKeywords

Subsets = dict[int, list[IntArray]]  # For each size, the rows of every repeat, as positions among the labelled rows.

_DEFAULT_SIZES = (250, 1_000, 4_000)
_MIN_SIZE = 3  # The 3-NN model needs this many rows.
_CURVE_FACTORS = (0.5, 1, 2, 4)  # The learning curve of random subsets has these multiples of each size.


@document_options(EvaluateOptions, ColumnOptions, ModelOptions, ReadOptions, ResourceOptions)
def evaluate(
    data: Any,
    label: Any = None,
    sizes: Sequence[int | float | str] = (),
    *,
    group: Any = None,
    estimator: Any = None,
    repeats: int = 3,
    training: bool = True,
    seed: int = 0,
    **keywords: Unpack["EvaluateKeywords"],
) -> Evaluation:
    """Measure whether coresets of your data train better models than random rows do.

    Some rows are held out at random. Models are trained on coresets for likeness and for training, on random subsets
    and on all the other rows, and are scored on the held-out rows. `estimator` replaces the built-in models. A pipeline
    gets the data's own columns, and any other estimator gets them encoded as numbers. `training=False` skips the
    coresets for training, which take most of the time.

    If several rows belong to one patient or customer, name that column as `group`, or pass a value for each row. Whole
    groups are then held out, so that no model gains by recognising one.
    """
    options = replace(
        parse_options({"label": label, **keywords}, ColumnOptions, ModelOptions, ReadOptions, ResourceOptions),
        evaluate=EvaluateOptions(sizes, repeats, training),
        search=SearchOptions(seed=seed),
    )
    rng = np.random.default_rng(options.search.seed)
    with running(options.resources):
        holdout = hold_out(open_dataset(data, replace(options, constraints=ConstraintOptions(group=group))), rng)
        row_counts = _resolve_sizes(options.evaluate, holdout)
        evaluator = _build_evaluator(holdout, estimator, options)
        problem = _build_problem(holdout, row_counts[0], options)
        for_likeness = _select_coresets(holdout, problem, "likeness", row_counts, repeats)
        for_training = _select_coresets(holdout, problem, "training", row_counts, repeats) if training else {}
        at_random = _random_subsets(holdout, row_counts, repeats, rng)
        methods = [for_likeness, for_training, at_random]
        likeness_runs, training_runs, random_runs = _score_all(evaluator, methods, job_count(options.resources.jobs))
    return Evaluation(
        label=str(holdout.dataset.label),
        metric=evaluator.metric,
        models=list(evaluator.models),
        coresets=likeness_runs,
        trainings=training_runs,
        randoms=random_runs,
        _table=holdout.dataset.table,
        _test_size=len(holdout.test),
        _inputs=holdout.dataset.table.inputs,
    )


def _resolve_sizes(options: EvaluateOptions, holdout: Holdout) -> list[int]:
    available = len(holdout.train)
    if not options.sizes:
        return [size for size in _DEFAULT_SIZES if size <= available / 2] or [available // 4]
    name = f"{holdout.dataset.table.name} that are not held out"
    sizes = sorted({parse_size(size, available, name, "sizes") for size in options.sizes})
    if sizes[0] < _MIN_SIZE or sizes[-1] == available:
        raise CoresetError(
            Option("sizes"),
            f" must be from {_MIN_SIZE} to {available - 1:,}, since only {available:,} rows are left to train on.",
        )
    return sizes


def _build_evaluator(holdout: Holdout, estimator: object, options: Options) -> Evaluator:
    if estimator is None:
        models = quick_boosting(holdout.labels, holdout.has_classes) | quick_models(holdout.has_classes)
    else:
        _check_estimator(estimator, holdout)
        models = {type(estimator).__name__: estimator}
    if is_pipeline(estimator):
        inputs = raw_inputs(holdout.dataset, holdout.rows)
    else:
        inputs = holdout.encoded_inputs(embedding_runtime(options.model, options.resources))
    return Evaluator(models, inputs, holdout.labels, holdout.test, choose_metric(holdout.labels, holdout.has_classes))


def _check_estimator(estimator: object, holdout: Holdout) -> None:
    """Refuse an estimator that cannot learn the label, before any time is spent on selecting."""
    is_estimator = hasattr(estimator, "get_params") and not isinstance(estimator, type)
    is_other_type = is_regressor if holdout.has_classes else is_classifier
    if not is_estimator or is_other_type(estimator):
        values, example = ("classes", "LogisticRegression()") if holdout.has_classes else ("numbers", "Ridge()")
        cause = f' must be a scikit-learn model for the {values} in "{holdout.dataset.label}", such as {example}.'
        raise CoresetError(Option("estimator"), cause)


def _build_problem(holdout: Holdout, size: int, options: Options) -> Problem:
    """Encode and count the training rows once, for the coresets of every size, which use the default search."""
    model = load_or_fit(holdout.training_dataset, options)
    data = EncodedDataset(holdout.training_dataset, model, options)
    counts = count_dataset(data, RowConstraints())
    cache_frequencies(model, counts.frequencies)
    return Problem(data, Options(), RowConstraints(), counts, QuotaRequest(size), (options.search.seed,))


def _select_coresets(holdout: Holdout, problem: Problem, purpose: str, sizes: list[int], repeats: int) -> Subsets:
    """Choose from the training rows as `select` would."""
    subsets: Subsets = {size: [] for size in sizes}
    stage, total = f"Choosing for {purpose}", len(sizes) * repeats
    report_progress(stage, 0, total)
    for done, (size, repeat) in enumerate(product(sizes, range(repeats)), 1):
        with progress_callback(lambda *_: None):  # The stages of one selection would hide how many are left.
            sample = load_purpose(purpose).select(replace(problem.with_size(size), seed=(*problem.seed, repeat)))
        subsets[size].append(holdout.train[sample.chosen.rows])
        report_progress(stage, done, total)
    return subsets


def _random_subsets(holdout: Holdout, sizes: list[int], repeats: int, rng: np.random.Generator) -> Subsets:
    """Draw subsets for a learning curve around the sizes, which ends with all the training rows."""
    available = len(holdout.train)
    curve = sorted({int(size * factor) for size in sizes for factor in _CURVE_FACTORS})
    curve = [size for size in curve if _MIN_SIZE <= size < available]
    subsets = {size: [holdout.random_subset(size, rng) for _ in range(repeats)] for size in curve}
    return subsets | {available: [holdout.train]}


def _score_all(evaluator: Evaluator, methods: list[Subsets], jobs: int) -> list[dict[int, Runs]]:
    """Train and score on the subsets of all methods in parallel, and group the results as the subsets are."""
    subsets = [rows for method in methods for repeats in method.values() for rows in repeats]
    results, done, total = [], 0, sum(map(len, subsets))
    report_progress("Training models", 0, total)
    # A quick model need not converge. Warning filters belong to the process, so no thread may set them itself.
    with warnings.catch_warnings(action="ignore"):
        for result, rows in zip(thread_map(evaluator.fit_and_score, subsets, jobs), subsets, strict=True):
            results.append(result)
            done += len(rows)
            report_progress("Training models", done, total)
    remaining = iter(results)
    return [
        {size: Runs.from_results([next(remaining) for _ in repeats]) for size, repeats in method.items()}
        for method in methods
    ]
