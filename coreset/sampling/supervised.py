"""The data as supervised models take it: labels, input matrices, and a bounded sample of rows to learn from."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np
import pyarrow as pa
from sklearn.base import BaseEstimator

from coreset.arrays import Float32Array, Float64Array, IntArray
from coreset.dataset.auxiliary import has_classes, label_in_model
from coreset.dataset.dataset import Dataset
from coreset.errors import CoresetError, Option
from coreset.features.categorical import MISSING, factorize_levels
from coreset.features.columns import Column
from coreset.features.space import EncodedRows
from coreset.features.table_sample import TableSample
from coreset.features.type_inference import infer_column
from coreset.io.interop import ArrowArray
from coreset.io.value_formats import parse_numbers
from coreset.model.encoder import EncoderInputs
from coreset.optimize.pool import CandidatePool, concatenate_pools
from coreset.runtime.compute import check_memory
from coreset.runtime.progress import report_progress
from coreset.sampling.encoded import EncodedDataset, EncodedPartition
from coreset.sampling.problem import PartitionQuota, Problem, Stream
from coreset.sampling.trials import draw_trial
from coreset.sources import open_table
from coreset.teacher_student.models import MAX_CLASSES, UserStudent

MAX_SAMPLE_ROWS = 100_000  # The usual limit on the sample that the teacher and the students learn from.
_MAX_SAMPLE_VALUES = 25_000_000
_CANDIDATES_PER_ROW = 4  # However large the subset or a stratum's quota is, the sample leaves this much choice.
_MIN_ROWS_PER_CLASS = 20
_PREDICTION_COPIES = 7  # How many arrays of class probabilities the teacher holds at once.
# The memory that selection for training needs, which is checked against the limit beforehand.
_BYTES_PER_VALUE = 12
_BYTES_PER_ROW = 400
_BYTES_FOR_MODELS = 100_000_000
_BYTES_PER_UNLABELLED_ROW = 32


def label_column(data: EncodedDataset) -> Column:
    """Return the label as the model reads it, or else as a sample of the table shows it."""
    name = str(data.dataset.label)
    spec = replace(data.dataset.column_spec, forced=frozenset([name]))
    return label_in_model(data.dataset, data.model.space) or infer_column(TableSample(data.table, [name]), name, spec)


def label_values(cells: ArrowArray, label: Column) -> Float64Array:
    """Return the numbers, or the classes numbered in order of appearance. A row with no label has NaN."""
    if has_classes(label):
        codes, names = factorize_levels(cells, label.format, label.case_sensitive)
        return np.array([np.nan if name == MISSING else code for code, name in enumerate(names)])[codes]
    numbers = parse_numbers(cells, label.format)
    return np.where(np.isfinite(numbers), numbers, np.nan)


def find_unlabelled_rows(data: EncodedDataset) -> IntArray:
    """Read the label of every row, and return the rows that have none."""
    label, partitions, pieces = label_column(data), data.partitions, []
    for start, batch in zip(partitions.starts, data.table.batches(partitions.rows, 0, [label.name]), strict=True):
        pieces.append(start + np.flatnonzero(np.isnan(label_values(batch[label.name], label))))
        needed = _BYTES_PER_UNLABELLED_ROW * sum(map(len, pieces))
        check_memory(needed, data.resources.memory, Option("purpose", "training"))
        report_progress("Reading the label", start + len(batch), data.table.row_count)
    return np.concatenate(pieces)


def check_is_estimator(student: object) -> None:
    if isinstance(student, type) or not hasattr(student, "__sklearn_tags__"):
        raise CoresetError(Option("student"), f" takes a scikit-learn estimator, such as SVC(), not {student!r}.")


def wrap_student(estimator: BaseEstimator, dataset: Dataset, rows: IntArray, points: Float32Array) -> UserStudent:
    """Pair the user's estimator with its inputs: the encoded `points` of some rows, or their own columns."""
    if is_pipeline(estimator):
        return UserStudent(estimator, raw_inputs(dataset, rows), needs_sorted_rows=True)
    return UserStudent(estimator, points.__getitem__)


def is_pipeline(estimator: object) -> bool:
    """Return whether this is a pipeline, which does its own encoding and so is given the data's own columns."""
    return hasattr(estimator, "steps")


def raw_inputs(dataset: Dataset, rows: IntArray) -> Callable[[IntArray], object]:
    """Load the matched columns of some rows, without the label.

    The result takes sorted positions among those rows, and returns them in the caller's own container, or for a file
    as a pandas frame.
    """
    table = dataset.table.original
    hidden = [name for name in table.schema.names if name == dataset.label or name not in dataset.column_spec.names]
    subset = table.subset(rows, hidden)
    return open_table(subset.to_pandas() if isinstance(subset, pa.Table) else subset).subset


def input_matrix(data: EncodedDataset, pool: CandidatePool) -> Float32Array:
    """Return the pool's rows without the label, with shape (rows, inputs).

    One factor scales all inputs so that the coordinates have a mean variance of 1, as the quick models expect.
    """
    inputs = _inputs_without_label(data)
    matrix = inputs(EncodedRows(pool.coordinates, pool.bins, pool.levels))
    varies = np.ptp(matrix, axis=0) > 0
    if not varies.any():
        raise CoresetError(f'{data.table.name} has no column to predict "{data.dataset.label}" from.')
    variances = matrix[:, : len(inputs.coordinates)].var(axis=0)
    scale = np.sqrt(variances[variances > 0].mean()) if variances.any() else 1
    return np.ascontiguousarray(matrix[:, varies] / scale, np.float32)


def _inputs_without_label(data: EncodedDataset) -> EncoderInputs:
    """Return the encoder's inputs less the label, plus the dates and counters that the encoder leaves out."""
    space, inputs = data.model.space, data.model.encoder.inputs
    label_names = [name for name, source in data.model.sources.items() if source == data.dataset.label]
    projected = {axis.name for axis in space.wide} | {block.name for block in space.blocks}
    if projected.intersection(label_names):
        raise CoresetError(
            f'The model mixes the label "{label_names[0]}" with other columns. Leave out ', Option("model"), "."
        )
    label_coordinates = [index for index, axis in enumerate(space.direct) if axis.name in label_names]
    is_input = np.array([space.axes[axis].name not in label_names for axis in inputs.one_hot_axes], bool)
    return EncoderInputs(
        np.setdiff1d(np.arange(space.dimensions), label_coordinates),
        inputs.one_hot_axes[is_input],
        inputs.one_hot_bins[is_input],
        inputs.one_hot_values[is_input],
    )


def draw_learning_sample(problem: Problem) -> CandidatePool:
    """Return all rows that may be chosen, or a bounded sample of a large dataset, in the strata of the quotas.

    The sample depends on the data and the seed, and never on the memory.
    """
    data, strata = problem.data, problem.counts.strata
    values_per_row = _values_per_row(problem)
    max_rows = min(MAX_SAMPLE_ROWS, _MAX_SAMPLE_VALUES // values_per_row)
    free_rows = np.bincount(strata.classes, strata.free)
    # Every row has the same probability, except that a rare class must not be missed.
    min_rows = min(_MIN_ROWS_PER_CLASS, max_rows / len(free_rows))
    class_probabilities = np.maximum(max_rows / max(1, free_rows.sum()), min_rows / np.maximum(free_rows, 1))

    class_rows = np.maximum(class_probabilities * free_rows, _CANDIDATES_PER_ROW * problem.quotas.class_quotas)
    expected_rows = int(np.minimum(class_rows, free_rows).sum()) + len(problem.constraints.kept)
    needed = _BYTES_FOR_MODELS + expected_rows * (_BYTES_PER_VALUE * values_per_row + _BYTES_PER_ROW)
    check_memory(needed, data.resources.memory, Option("purpose", "training"), " with ", Option("size", problem.size))

    task = partial(_sample_partition, class_probabilities)
    pooled_strata = problem.counts.by_partition(problem.quotas.pooled_index)
    pools = data.partitions.map("Sampling rows to learn from", task, problem.partition_quotas, pooled_strata)
    return concatenate_pools(list(pools))


def _values_per_row(problem: Problem) -> int:
    """Count the 4-byte values that a row of the sample takes. A bin takes half of one."""
    model = problem.data.model
    inputs = model.space.dimensions + len(model.encoder.inputs.one_hot_axes)
    predictions = _PREDICTION_COPIES * min(len(problem.counts.class_names), MAX_CLASSES)
    return inputs + len(model.space.axes) // 2 + predictions


def _sample_partition(
    class_probabilities: Float64Array, partition: EncodedPartition, quota: PartitionQuota, pooled_strata: IntArray
) -> CandidatePool:
    """The kept rows and one whole trial are always included, so that every quota can be met."""
    pool = replace(quota.candidate_pool(partition), stratum=pooled_strata[partition.stratum])
    probability = np.maximum(class_probabilities[pool.classes], _CANDIDATES_PER_ROW * pool.probability)
    is_taken = quota.status(partition).is_free & (quota.rng(Stream.SAMPLING).random(len(partition)) < probability)
    is_taken[draw_trial(partition, quota, 0)] = True
    return pool.take(np.flatnonzero(is_taken | pool.kept))
