"""Facts and notes, shared by the commands, on how a dataset's columns were read and how well a subset matches them."""

from collections import Counter
from collections.abc import Iterator, Sequence
from math import ceil
from typing import TYPE_CHECKING

import numpy as np

from coreset.arrays import Float64Array
from coreset.divergence import (
    FrequencyVectors,
    equivalent_random_size,
    histogram_distance,
    normalize,
    random_sample_distance,
)
from coreset.errors import pluralize
from coreset.features.columns import Column
from coreset.features.numeric import COARSE_BINS, FINE_BINS, NumericAxis, limit_bins
from coreset.features.space import FeatureSpace, UnparsedValues
from coreset.features.table_sample import TableSample
from coreset.io.table import Table
from coreset.io.value_formats import SUFFIXED
from coreset.model.fitted import FittedModel
from coreset.report.document import Facts, abbreviate_list, printable
from coreset.runtime.context import EmbeddingRuntime

if TYPE_CHECKING:
    from coreset.features.embedder import Embedder

_MAX_COLUMNS_NOTED = 5  # The notes on one subject name this many columns.
_MAX_WORST_COLUMNS = 5  # The facts list this many of the columns that a subset matches least well.
_MAX_COMPARED_AXES = 64  # The equivalent number of random rows is estimated from this many evenly spaced axes.


def describe_columns(columns: Sequence[Facts]) -> list[str]:
    """Say how many columns of each type are used, and name those that are ignored."""
    type_counts = Counter(column["kind"] for column in columns if column["kind"] != "ignored")
    types = ", ".join(f"{count:,} {column_type}" for column_type, count in type_counts.items())
    lines = [f"Used {pluralize(type_counts.total(), 'column')}: {types}." if types else "No column was used."]
    ignored = [
        f"{printable(column['name'], 24)} ({column['reason']})" for column in columns if column["kind"] == "ignored"
    ]
    if ignored:
        lines.append(f"Ignored {abbreviate_list(ignored)}.")
    return lines


def unparsed_notes(unparsed: UnparsedValues, sample_size: int | None = None) -> list[str]:
    """Return a note for each column in which some values could not be parsed. The counts may be those of a sample."""
    scope = f" in a sample of {sample_size:,} rows" if sample_size else ""
    notes = [
        f'"{name}" has {pluralize(count, "unparsed value")}{scope}, such as "{example[:40]}", treated as missing.'
        for name, (count, example) in unparsed.items()
    ]
    if len(notes) <= _MAX_COLUMNS_NOTED:
        return notes
    more = pluralize(len(notes) - _MAX_COLUMNS_NOTED, "more column")
    return [*notes[:_MAX_COLUMNS_NOTED], f"There are unparsed values in {more}."]


def unit_notes(columns: Sequence[Column]) -> list[str]:
    """Return a note that names the numeric columns whose values had a suffix, such as a unit, if there are any."""
    numeric = [column for column in columns if column.kind == "number"]
    names = [f'"{column.name}"' for column in numeric if column.format.notation == SUFFIXED]
    if not names:
        return []
    return [f"The units or flags after the numbers in {abbreviate_list(names)} were ignored."]


def text_embedders(space: FeatureSpace) -> dict[str, "Embedder"]:
    """Return the embedder of each text column, by the column's name."""
    return {block.name: block.embedder for block in space.blocks if block.embedder and block.embedder.kind == "text"}


def truncation_notes(table: Table, model: FittedModel, runtime: EmbeddingRuntime) -> Iterator[str]:
    """Say how many texts were longer than a pretrained model reads. A large table's count comes from a sample."""
    for name, embedder in text_embedders(model.space).items():
        if embedder.model is None or name not in model.sources:
            continue
        sample = TableSample(table, [model.sources[name]])
        truncated_in_sample = embedder.count_truncated(sample.cells[0], table, runtime)
        if not truncated_in_sample:
            continue
        truncated = round(truncated_in_sample * table.row_count / len(sample.rows))
        about = "About " if len(sample.rows) < table.row_count else ""
        yield (
            f'{about}{truncated:,} of the {table.row_count:,} texts in "{name}" were cut to fit the model, '
            "so only their start was used."
        )


def worst_columns(
    space: FeatureSpace,
    reference: FrequencyVectors,
    subset: FrequencyVectors,
    row_count: int,
    count: int = _MAX_WORST_COLUMNS,
) -> list[Facts]:
    """Return the matched columns in which a subset is farthest from its reference, the farthest first.

    `gap` is the Kolmogorov-Smirnov distance for numbers and the total variation distance for categories. `random` is
    the distance to expect of a random sample of the subset's size, out of `row_count` rows.
    """
    ks_distances = histogram_distance(reference.columns, subset.columns, ordered=True)
    tv_distances = histogram_distance(reference.columns, subset.columns, ordered=False)
    is_numeric = [isinstance(axis, NumericAxis) for axis in space.axes]
    distances = [
        float(ks_distances[index] if numeric else tv_distances[index]) for index, numeric in enumerate(is_numeric)
    ]

    # A column may have several axes, and the farthest of them stands for it.
    matched = {column.name for column in space.matched}
    worst_axis: dict[str, int] = {}
    for index, axis in enumerate(space.axes):
        if axis.name not in matched:
            continue
        if axis.name not in worst_axis or distances[index] >= distances[worst_axis[axis.name]]:
            worst_axis[axis.name] = index

    facts = []
    for index in sorted(worst_axis.values(), key=lambda index: -distances[index])[:count]:
        expected = random_sample_distance(reference.columns[index], round(subset.rows), row_count, is_numeric[index])
        facts.append({"name": space.axes[index].name, "gap": distances[index], "random": expected})
    return facts


def equivalent_random_rows(space: FeatureSpace, dataset: FrequencyVectors, subset: FrequencyVectors) -> int | None:
    """Return how many random rows would be as close to the dataset as the subset is, on average over the columns.

    The result is rounded down to two significant digits. Rare categories count only by the bins that they share.
    It is None if no column is matched.
    """
    matched = {column.name for column in space.matched}
    indices = [index for index, axis in enumerate(space.axes) if axis.name in matched]
    row_count, size = round(dataset.rows), round(subset.rows)
    if not indices:
        return None
    if size >= row_count:
        return row_count
    column_bins = FINE_BINS if len(space.searched_axes) >= len(indices) else COARSE_BINS  # A very wide table has few.
    total_distance, ordered, unordered = 0.0, list[Float64Array](), list[Float64Array]()
    for index in indices[:: ceil(len(indices) / _MAX_COMPARED_AXES)]:
        axis, counts = space.axes[index], dataset.columns[index]
        distance = float(histogram_distance(counts, subset.columns[index], isinstance(axis, NumericAxis)))
        if isinstance(axis, NumericAxis):
            max_bins = COARSE_BINS if axis.part else min(column_bins, limit_bins(row_count, FINE_BINS))
            distance = float(np.hypot(distance, _distance_within_bins(normalize(counts), max_bins, size, row_count)))
        (ordered if isinstance(axis, NumericAxis) else unordered).append(normalize(counts))
        total_distance += distance
    rows = int(equivalent_random_size(total_distance, ordered, unordered, row_count))
    return rows - rows % 10 ** max(0, len(str(rows)) - 2)


def _distance_within_bins(shares: Float64Array, max_bins: int, size: int, row_count: int) -> float:
    """Estimate the Kolmogorov-Smirnov distance that a histogram hides, if the rows within each bin are random ones.

    A bin with far more than its share of the rows holds one repeated value, and hides nothing. Each of the others has
    a Brownian bridge of its own, and the highest one counts.
    """
    mixed = shares[(shares > 0) & (shares < 3 / max_bins)]
    if not len(mixed):
        return 0.0
    return float(np.sqrt(np.log(2 * len(mixed)) / 2 * mixed.mean() * (1 / size - 1 / row_count)))
