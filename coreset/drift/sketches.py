"""Sketch what a sample shows of each column beyond its histogram: outliers, rare values, and the terms of texts.

Values and terms are counted in hash buckets, so a model file reveals none of them.
"""

import re
from collections import Counter
from collections.abc import Iterable
from functools import lru_cache
from zlib import crc32

import numpy as np
import pyarrow as pa

from coreset.arrays import Float64Array, IntArray
from coreset.drift.continuing import plausible_time_range
from coreset.drift.text import count_novelty, count_terms, sample_terms
from coreset.features.categorical import MISSING, CategoricalAxis, fold_case
from coreset.features.columns import EMBEDDED_KINDS, Column
from coreset.features.embedder import non_missing_cells
from coreset.features.numeric import NumericAxis
from coreset.features.space import Axis, FeatureSpace
from coreset.features.table_sample import TableSample
from coreset.features.type_inference import ID_NAME
from coreset.io.table import Table
from coreset.model.profile import ColumnSketch, Histograms
from coreset.report.columns import text_embedders

_MIN_BUCKETS = 251
_ID_PREFIX = re.compile(r"(\D{1,8})\d")
_FILLED = "filled"  # This value stands for any text, image or vector that is present.
_MAX_NAMED_VALUES = 512  # This many of a column's commonest values are kept for messages and charts.


def sketched_names(space: FeatureSpace) -> list[str]:
    """List the columns that get a sketch. Ids have no histogram, but they can go missing or change their format."""
    return [column.name for column in space.columns if column.is_tracked or column.reason == "id"]


def column_axis_indices(space: FeatureSpace) -> dict[str, int]:
    """Return the index of each numeric or categorical column's own axis."""
    return {axis.name: index for index, axis in enumerate(space.axes[: space.category_axes.stop])}


def sketch_columns(space: FeatureSpace, table: Table) -> list[ColumnSketch]:
    """Sketch the columns of the reference data, from a sample."""
    names = sketched_names(space)
    sample = TableSample(table, names)
    axes = {name: space.axes[index] for name, index in column_axis_indices(space).items()}
    embedders = text_embedders(space)
    sketches = []
    for name in names:
        counts = _sketch_counts(sample, space.by_name[name], axes.get(name))
        term_counts = novelty_counts = None
        if name in embedders:
            texts = sample_terms(sample, name, embedders[name])
            term_counts = count_terms(texts)
            novelty_counts = count_novelty(texts, term_counts, is_counted=True)
        sketches.append(ColumnSketch(name, len(sample.rows), counts, term_counts, novelty_counts))
    return sketches


def _sketch_counts(sample: TableSample, column: Column, axis: Axis | None) -> Float64Array:
    if isinstance(axis, NumericAxis):
        return count_outliers(sample.numbers(column.name, column.format), column, axis)
    values = without_levels(count_values(sample, column.name, column), axis)
    # With two buckets for each value most stay empty, yet too many are filled to prove that a given value was there.
    bucket_count = max(_MIN_BUCKETS, 2 * len(values) + 1)
    buckets = hash_values(values, column, bucket_count)
    return np.bincount(buckets, weights=list(values.values()), minlength=bucket_count).astype(float)


def sketches_from_histograms(space: FeatureSpace, histograms: Histograms) -> list[ColumnSketch]:
    """Approximate the sketches of a model file that has none.

    The end bins of a numeric axis bound its outliers, and the unnamed bins of a categorical one are hash buckets.
    """
    counts = {axis.name: histograms.counts[index, : axis.bin_count] for index, axis in enumerate(space.axes)}
    sketches = [ColumnSketch(axis.name, histograms.rows, counts[axis.name][[0, -2]]) for axis in space.numbers]
    for axis in space.categories:
        sketches.append(ColumnSketch(axis.name, histograms.rows, counts[axis.name][len(axis.levels) :]))
    return sketches


def count_outliers(values: Float64Array, column: Column, axis: NumericAxis) -> Float64Array:
    """Count the values that lie far below the reference's range, and those that lie far above it."""
    low, high = _outlier_fences(column, axis)
    return np.array([np.count_nonzero(values < low), np.count_nonzero(values > high)], float)


def _outlier_fences(column: Column, axis: NumericAxis) -> tuple[float, float]:
    """Put the fences as far beyond the outer bin edges as those are apart.

    The lower fence of a positive column is at least a tenth of its lowest edge.
    """
    if not len(axis.edges):
        return -np.inf, np.inf
    if time_range := plausible_time_range(column, axis):
        return time_range
    low, high = float(axis.edges[0]), float(axis.edges[-1])
    floor = low / 10 if low > 0 else -np.inf
    return max(floor, low - (high - low)), high + (high - low)


def count_values(sample: TableSample, source: str, column: Column) -> Counter[str]:
    """Count the values of a column that is not numeric. `source` is its name in the sample.

    An id is counted by its format. A text, an image or a vector is counted only as filled or missing.
    """
    cells = sample.cells[source]
    if column.kind in EMBEDDED_KINDS or pa.types.is_nested(cells.type):
        if column.kind in ("text", "image"):
            filled_count = len(non_missing_cells(column.kind, cells))
        else:
            filled_count = len(cells) - cells.null_count
        counts = {_FILLED: filled_count, MISSING: len(cells) - filled_count}
        return Counter({value: count for value, count in counts.items() if count})

    values = sample.counts(source, column.format)
    if column.reason != "id":
        return values
    # Only a column whose name says that it is an id may change its prefix freely.
    keeps_prefix = not ID_NAME.search(column.name)
    formats = Counter[str]()
    for value, count in values.items():
        prefix = _id_prefix(value) if keeps_prefix else ""
        formats[prefix + _character_classes(value)] += count
    return formats


def _id_prefix(value: str) -> str:
    """Return what comes before the first digit: "AX-" for "AX-120"."""
    match = _ID_PREFIX.match(value)
    return match[1] if match else ""


def _character_classes(value: str) -> str:
    """Return the classes of character that a value has: "-9a" for "AX-120"."""
    return "".join(sorted(set(map(_character_class, value))))


@lru_cache(4_096)
def _character_class(character: str) -> str:
    return re.sub(r"\d", "9", re.sub(r"[^\W\d_]", "a", character))


def without_levels(values: Counter[str], axis: CategoricalAxis | None) -> Counter[str]:
    """Leave out the values that have a named bin on the axis."""
    if axis is None:
        return values
    levels = {fold_case(level, axis.case_sensitive) for level in axis.levels}
    return Counter({value: n for value, n in values.items() if fold_case(value, axis.case_sensitive) not in levels})


def values_by_unnamed_bin(values: Counter[str], axis: CategoricalAxis) -> dict[int, list[str]]:
    """List the values that fall in each bin that has no name, the commonest first."""
    commonest = sorted(values, key=lambda value: (-values[value], value))[:_MAX_NAMED_VALUES]
    by_bin: dict[int, list[str]] = {}
    for bin_index, value in zip(axis.bins_of(commonest).tolist(), commonest, strict=True):
        if bin_index >= len(axis.levels):
            by_bin.setdefault(bin_index, []).append(value)
    return by_bin


def hash_values(values: Iterable[str], column: Column, bucket_count: int) -> IntArray:
    """Return each value's hash bucket."""
    hashes = [crc32(fold_case(value, column.case_sensitive).encode()) for value in values]
    return np.array(hashes, np.int64) % bucket_count
