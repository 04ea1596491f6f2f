"""`--for labelling`: active learning, or the rows to label next. The method itself is in `coreset.active_learning`."""

from dataclasses import replace
from difflib import get_close_matches
from functools import partial

import numpy as np

from coreset.active_learning.batch import choose_batch
from coreset.active_learning.uncertainty import MAX_LABELS, NOTABLE_CHANGE, Assessment, Predictor
from coreset.arrays import Float32Array, IntArray, rows_in_range
from coreset.dataset.dataset import Dataset
from coreset.dataset.label_sources import open_pool
from coreset.dataset.labels import NO_LABELS, KnownLabels
from coreset.errors import CoresetError, Option, pluralize
from coreset.features.space import EncodedRows
from coreset.io.value_formats import parse_numbers
from coreset.optimize.pool import CandidatePool, concatenate_pools
from coreset.options import Options
from coreset.report.document import Facts, Section, abbreviate_list, printable
from coreset.runtime.compute import check_memory
from coreset.runtime.progress import report_progress
from coreset.sampling.constraints import RowConstraints
from coreset.sampling.encoded import EncodedDataset, EncodedPartition
from coreset.sampling.problem import PartitionQuota, Problem, Stream
from coreset.sampling.purposes import Purpose
from coreset.sampling.report import PurposeReport
from coreset.sampling.sample import RowRecorder, Sample
from coreset.sampling.supervised import check_is_estimator, wrap_student
from coreset.sampling.trials import draw_trial, run_trials
from coreset.teacher_student.models import MAX_CLASSES, UserStudent

_LABELLING = Option("purpose", "labelling")
_MAX_CANDIDATES = 30_000  # A larger pool gives a random sample of this many rows, or fewer if they are wide.
_MAX_CANDIDATE_VALUES = 8_000_000
_CANDIDATES_PER_ROW = 8  # However large the batch is, the sample leaves this much choice.
_MAX_UNPROJECTED_COLUMNS = 512
# The memory that a batch needs, which is checked against the limit beforehand.
_BYTES_PER_VALUE = 16
_BYTES_FOR_MODELS = 150_000_000


def select_for_labelling(problem: Problem) -> Sample:
    """Choose a varied batch of the rows that a model is least certain of, or typical rows if there is no model yet.

    The trials serve only as a baseline for the batch's divergence.
    """
    data, dataset = problem.data, problem.data.dataset
    trials, rng = run_trials(problem), problem.rng(Stream.LABELLING)
    labels = _usable_labels(dataset, problem.constraints)
    learnt = labels.filter(rng.permutation(len(labels.rows)) < MAX_LABELS)
    pool = _draw_candidates(problem, learnt)
    points = _input_matrix(data, pool)
    is_labelled = np.isin(pool.rows, learnt.rows)
    is_free = ~is_labelled & ~pool.kept
    size = problem.size - len(problem.constraints.kept)

    report_progress("Choosing rows to label")
    predictor = Predictor(
        points,
        labelled=np.flatnonzero(is_labelled),
        labels=learnt.values,
        has_classes=learnt.class_names is not None,
        seed=int(rng.integers(2**31)),
        student=_user_student(problem, pool, points),
    )
    assessment = predictor.assess(dataset.probabilities.read(pool.rows) if dataset.probabilities else None)
    batch = choose_batch(points, is_free, size, assessment, rng)

    chosen = RowRecorder.for_problem(problem).record(replace(pool, selected=np.isin(np.arange(len(pool)), batch)))
    facts = _label_facts(labels) | {
        "has_model": assessment is not None,
        "candidates": int(is_free.sum()),
        "sampled": bool(is_free.sum() < problem.counts.strata.free.sum()),
        "change": None,
    }
    if assessment and not dataset.probabilities:
        facts["change"] = _change_facts(predictor, assessment, learnt, size, rng)
    is_absent = labels.name is not None and _is_absent(dataset, labels.name, problem.options)
    blank_columns = [str(labels.name)] if is_absent else []
    notes = [_describe_absent_column(dataset, name) for name in blank_columns if not len(labels.rows)]
    return Sample(chosen, None, problem.quotas, trials, notes, facts={"labelling": facts}, blank_columns=blank_columns)


def _usable_labels(dataset: Dataset, constraints: RowConstraints) -> KnownLabels:
    """Leave out the rows that the user has excluded, so that the labels of a test set never reach the model."""
    labels = dataset.known_labels or NO_LABELS
    for exclusion in constraints.exclusions:
        labels = labels.filter(~np.isin(labels.rows, exclusion.rows))
    return labels


def _exclude_labelled_rows(data: EncodedDataset, constraints: RowConstraints, size: int) -> RowConstraints:
    """No row is asked for twice, and under `--unique` neither is a duplicate of it."""
    labels = data.dataset.known_labels or NO_LABELS
    if any(data.model.sources.get(column.name) == labels.name for column in data.model.space.matched):
        raise CoresetError(f'The model takes the label "{labels.name}" as an input. Leave out ', Option("model"), ".")
    labelled = labels.rows
    if (clusters := constraints.duplicate_clusters) is not None:
        labelled = np.flatnonzero(np.isin(clusters, clusters[labelled]))
    excluded = np.union1d(constraints.excluded, np.setdiff1d(labelled, constraints.kept))
    left = data.table.row_count - len(excluded) - len(constraints.kept)
    if len(labelled) == data.table.row_count:
        raise CoresetError(
            f"Every row of {data.table.name} has a label. Leave the label empty in the rows that have none, or use ",
            Option("purpose", "training"),
            ".",
        )
    if (new_count := size - len(constraints.kept)) > left:
        cause = f" is more than the {pluralize(left, 'row')} of {data.table.name} left to label."
        raise CoresetError(Option("size", new_count), cause)
    return replace(constraints, excluded=excluded)


def _draw_candidates(problem: Problem, labels: KnownLabels) -> CandidatePool:
    """Return the labelled and the kept rows, with all the free rows or a uniform sample of them.

    The sample depends on the data and the seed, and never on the memory.
    """
    data, model = problem.data, problem.data.model
    class_count = min(len(labels.class_names or ()), MAX_CLASSES)
    values_per_row = (
        model.space.dimensions + len(model.space.axes) + len(model.encoder.inputs.one_hot_axes) + class_count
    )
    free_count = int(problem.counts.strata.free.sum())
    wanted = max(min(_MAX_CANDIDATES, _MAX_CANDIDATE_VALUES // values_per_row), _CANDIDATES_PER_ROW * problem.size)
    row_count = min(wanted, free_count) + len(labels.rows) + len(problem.constraints.kept)
    needed = _BYTES_FOR_MODELS + _BYTES_PER_VALUE * row_count * values_per_row
    check_memory(needed, data.resources.memory, _LABELLING, " with ", Option("size", problem.size))

    task = partial(_sample_partition, wanted / free_count, labels.rows)
    return concatenate_pools(list(data.partitions.map("Sampling rows to label", task, problem.partition_quotas)))


def _sample_partition(
    probability: float, labelled: IntArray, partition: EncodedPartition, quota: PartitionQuota
) -> CandidatePool:
    """One whole trial is always included, so that there are enough rows for the batch."""
    pool = quota.candidate_pool(partition)
    is_taken = quota.status(partition).is_free & (quota.rng(Stream.SAMPLING).random(len(partition)) < probability)
    is_taken[draw_trial(partition, quota, 0)] = True
    is_taken[rows_in_range(labelled, partition.start, partition.start + len(partition))] = True
    return pool.take(np.flatnonzero(is_taken | pool.kept))


def _input_matrix(data: EncodedDataset, pool: CandidatePool) -> Float32Array:
    """Return the pool's rows with shape (rows, inputs).

    The model projects many numeric columns of similar range together, which mixes those that bear on the label with
    those that do not. So they are read again as they are, unless they are as many as an image's pixels.
    """
    space = data.model.space
    coordinates, wide_columns = np.arange(space.dimensions), []
    if 0 < len(space.wide) <= _MAX_UNPROJECTED_COLUMNS:
        projection = space.blocks[0].projection
        start = space.dimensions - sum(block.projection.count for block in space.blocks)
        coordinates = np.delete(coordinates, np.s_[start : start + projection.count])
        cells = data.table.take(pool.rows, [data.model.sources[axis.name] for axis in space.wide])
        scores, unused_bins = np.empty((len(space.wide), len(pool)), np.float32), np.empty(len(pool), np.uint16)
        for axis, column, axis_scores in zip(space.wide, cells.columns, scores, strict=True):
            axis.transform(parse_numbers(column, space.by_name[axis.name].format), axis_scores, unused_bins)
        wide_columns.append(scores.T * np.float32(projection.scale))
    inputs = replace(data.model.encoder.inputs, coordinates=coordinates)
    matrix = np.hstack([inputs(EncodedRows(pool.coordinates, pool.bins, pool.levels)), *wide_columns])
    return np.ascontiguousarray(matrix, np.float32)


def _user_student(problem: Problem, pool: CandidatePool, points: Float32Array) -> UserStudent | None:
    estimator = problem.options.search.student
    return None if estimator is None else wrap_student(estimator, problem.data.dataset, pool.rows, points)


def _label_facts(labels: KnownLabels) -> Facts:
    """Count the labels so far, with the commonest class first."""
    facts: Facts = {"label": labels.name, "labelled": len(labels.rows), "classes": None}
    if labels.class_names is not None:
        counts = np.bincount(labels.values.astype(np.int64))
        order = np.argsort(-counts, kind="stable")[: np.count_nonzero(counts)]
        facts["classes"] = [{"name": labels.class_names[code], "rows": int(counts[code])} for code in order]
    return facts


def _change_facts(
    predictor: Predictor, assessment: Assessment, labels: KnownLabels, size: int, rng: np.random.Generator
) -> Facts | None:
    """Measure how much the last batch changed the predictions. If it is unknown, random labels stand in for it."""
    is_known = bool(labels.is_latest.any())
    is_latest = labels.is_latest if is_known else rng.permutation(len(labels.rows)) < size
    share = predictor.measure_change(assessment, is_latest)
    return None if share is None else {"labels": int(is_latest.sum()), "is_last_batch": is_known, "share": share}


def _is_absent(dataset: Dataset, name: str, options: Options) -> bool:
    """Return whether the user named a label column that the pool lacks."""
    return isinstance(options.columns.label, str) and name not in dataset.table.schema.names


def _describe_absent_column(dataset: Dataset, name: str) -> str:
    """A misspelt name would silently start the labelling afresh, so a similar column is pointed out."""
    similar = get_close_matches(name, dataset.table.schema.names, n=1, cutoff=0.75)
    hint = f' Did you mean "{similar[0]}"?' if similar else ""
    return f'{dataset.table.name} has no column "{name}" yet.{hint}'


def _check_options(dataset: Dataset, options: Options) -> None:
    if options.search.student is not None:
        check_is_estimator(options.search.student)


def _report(facts: Facts) -> PurposeReport:
    """Report the labels so far. These rows differ from the pool on purpose, so a divergence would read as a failure."""
    labelling = facts["labelling"]
    if labelling["has_model"]:
        headline = "Label these rows next. They are a varied batch of those that the model is least certain of."
    elif labelling["labelled"]:
        headline = "The labels so far are too few or too alike to learn from, so these rows cover what they miss."
    else:
        headline = "No row has a label yet, so these are typical rows from every large region of the dataset."
    lines = ["These rows do not represent the full dataset, so never score a model on them."]
    if labelling["sampled"]:
        lines.append(f"They were chosen from a random sample of {labelling['candidates']:,} rows.")
    sections = [
        Section("Labels", _describe_labels(labelling)),
        Section("Progress", _describe_change(labelling)),
        Section("Batch", lines),
    ]
    return PurposeReport(headline, sections, sections, shows_histograms=False)


def _describe_labels(labelling: Facts) -> list[str]:
    classes = labelling["classes"]
    if not labelling["labelled"]:
        return []
    if classes is None:
        return [f"{labelling['labelled']:,} so far, read as a number to predict"]
    counts = abbreviate_list([f"{printable(entry['name'], 20)} {entry['rows']:,}" for entry in classes])
    return [
        f"{labelling['labelled']:,} so far, in {len(classes):,} {'class' if len(classes) == 1 else 'classes'}",
        counts,
    ]


def _describe_change(labelling: Facts) -> list[str]:
    change = labelling["change"]
    if not change:
        return []
    labels = pluralize(change["labels"], "label")
    cause = f"The last batch of {labels}" if change["is_last_batch"] else f"Leaving out {labels} at random"
    extent = "" if labelling["classes"] else f" by more than {NOTABLE_CHANGE:g} standard deviations"
    return [f"{cause} changed {change['share']:.1%} of the predictions{extent}."]


PURPOSE = Purpose(
    select_for_labelling,
    _report,
    open=open_pool,
    check=_check_options,
    constrain=_exclude_labelled_rows,
    only_new=True,
)
