"""The feature space: how rows are encoded, and how much each column counts in the distance between two rows.

A row is encoded in two ways. Its *coordinates* and level codes define the distance to other rows. Its *bins*, one on
each *axis*, define the histograms that a subset should match. A number, a date or a category has one axis. A *block*
(a text, image or vector column, or a wide set of numeric columns) is reduced to principal components, and has axes for
the first few of them.
"""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np
import pyarrow as pa

from coreset.arrays import BinArray, BoolArray, Float32Array, Float64Array
from coreset.features.categorical import CategoricalAxis, factorize_values, fit_categorical_axis, one_hot_variance
from coreset.features.columns import EMBEDDED_KINDS, Column, ColumnSpec
from coreset.features.numeric import COARSE_BINS, FINE_BINS, NumericAxis, finite_range, fit_numeric_axis, limit_bins
from coreset.features.table_sample import TableSample
from coreset.features.type_inference import as_plain_number, infer_columns
from coreset.io.interop import ArrowArray, from_numpy
from coreset.io.table import Table
from coreset.io.value_formats import parse_numbers, unparsed_values
from coreset.runtime.compute import thread_map
from coreset.runtime.context import EmbeddingRuntime

if TYPE_CHECKING:
    from coreset.features.blocks import Block

Axis = NumericAxis | CategoricalAxis
Coordinates = Float32Array  # The shape is (dimensions, rows).
UnparsedValues = dict[str, tuple[int, str]]  # For a numeric column: how many cells are not numbers, and the first one.

_MAX_SEARCHED_AXES = 256  # The search matches at most this many columns of a wide block one by one.
_MIN_ROWS_FOR_THREADS = 30_000
_MIN_WIDE_COLUMNS = 48  # This many columns of similar range are pixels or an embedding, and share one scale.
_MIN_BLOCK_VARIANCE = 4.0
_LABEL_VARIANCE_SHARE = 0.7**2  # The label's variance is this share of the total variance of all other columns.
_MAX_CLASS_WEIGHT = 1e4  # This limits the weight of a label in which nearly all rows have one class.


@dataclass(frozen=True)
class EncodedRows:
    """A batch of rows in the feature space. Categories have no coordinates: level codes stand for one-hot columns."""

    coordinates: Coordinates
    bins: BinArray  # The shape is (axes, rows).
    levels: BinArray  # The level codes, with shape (categories, rows).
    unparsed: UnparsedValues = field(default_factory=dict)

    def filter(self, mask: BoolArray) -> "EncodedRows":
        """Return the rows for which the mask is true."""
        return EncodedRows(
            self.coordinates.compress(mask, axis=1),
            self.bins.compress(mask, axis=1),
            self.levels.compress(mask, axis=1),
        )


@dataclass(frozen=True)
class FeatureSpace:
    """The fitted encoding of a table's columns.

    The axes are in the order `direct`, `wide`, `constant`, `categories`, and then the blocks' summary axes. The
    coordinates are in the order `direct`, an indicator for each of those that has missing values, and then the blocks.
    """

    columns: list[Column]  # Every column of the table, including the ignored ones.
    direct: list[NumericAxis]  # The numeric columns that have a coordinate each.
    wide: list[NumericAxis]  # The numeric columns that are projected together, as one block.
    constant: list[NumericAxis]  # The constant and empty numeric columns, which have bins but no coordinates.
    categories: list[CategoricalAxis]
    blocks: "list[Block]"
    coordinate_weights: Float32Array  # A factor for each direct coordinate.
    label: str | None = None

    @property
    def numbers(self) -> list[NumericAxis]:
        """The axes of all numeric and date columns."""
        return [*self.direct, *self.wide, *self.constant]

    @cached_property
    def axes(self) -> list[Axis]:
        summary_axes = [axis for block in self.blocks for axis in block.summary_axes]
        return [*self.numbers, *self.categories, *summary_axes]

    @property
    def category_axes(self) -> slice:
        """The positions of the categories in `axes`."""
        start = len(self.direct) + len(self.wide) + len(self.constant)
        return slice(start, start + len(self.categories))

    @cached_property
    def searched_axes(self) -> list[int]:
        """The positions of the axes that the search matches. A very wide block is matched through its summary axes."""
        skipped = {column.name for column in self.columns if column.kind == "ignored"}
        if len(self.wide) > _MAX_SEARCHED_AXES:
            skipped |= {axis.name for axis in self.wide}
        return [index for index, axis in enumerate(self.axes) if axis.name not in skipped]

    @cached_property
    def max_bin_count(self) -> int:
        return max((axis.bin_count for axis in self.axes), default=1)

    @property
    def dimensions(self) -> int:
        """The number of coordinates of a row."""
        indicator_count = sum(axis.has_missing for axis in self.direct)
        return len(self.direct) + indicator_count + sum(block.projection.count for block in self.blocks)

    @cached_property
    def by_name(self) -> dict[str, Column]:
        return {column.name: column for column in self.columns}

    @property
    def names(self) -> list[str]:
        """The names of the columns that `encode` reads."""
        return [column.name for column in self.columns if column.is_tracked]

    @property
    def matched(self) -> list[Column]:
        """The columns that are not ignored."""
        return [column for column in self.columns if column.kind != "ignored"]

    def with_edges(self, edges: list[Float64Array]) -> "FeatureSpace":
        """Return a space with the same coordinates, and with these bin edges for the axes in `numbers`."""
        remaining = iter(edges)

        def rebin(axes: list[NumericAxis]) -> list[NumericAxis]:
            return [replace(axis, edges=next(remaining)) for axis in axes]

        return replace(self, direct=rebin(self.direct), wide=rebin(self.wide), constant=rebin(self.constant))

    def is_current(self, table: Table, embed: str | None) -> bool:
        """Return whether the files outside the table, which are images and pretrained models, are as when fitted."""
        embedders = {block.name: block.embedder for block in self.blocks if block.embedder}
        if not embedders:
            return True
        from coreset.features.pretrained_files import choose_models

        models = choose_models(embed, {column.kind for column in self.columns})
        return all(embedder.is_current(name, table, models.get(embedder.kind)) for name, embedder in embedders.items())

    def encode(self, batch: pa.Table, table: Table, runtime: EmbeddingRuntime) -> EncodedRows:
        """Encode a batch of the table. A column of `names` that the batch lacks is read as missing in every row."""
        cells = dict(zip(batch.column_names, batch.columns, strict=True))
        all_missing = pa.nulls(len(batch), pa.float64())
        bins = np.empty((len(self.axes), len(batch)), np.uint16)
        scores = np.empty((len(self.numbers), len(batch)), np.float32)
        levels = np.empty((len(self.categories), len(batch)), np.uint16)

        def encode_axis(index: int) -> UnparsedValues:
            axis = self.axes[index]
            column = self.by_name[axis.name]
            column_cells = cells.get(axis.name, all_missing)
            if isinstance(axis, NumericAxis):
                return _encode_numbers(column_cells, column, axis, scores[index], bins[index])
            _encode_categories(column_cells, column, axis, levels[index - self.category_axes.start], bins[index])
            return {}

        # A table of several batches already keeps the cores busy with one batch each.
        is_whole_table = len(batch) == table.row_count
        jobs = runtime.jobs if is_whole_table and len(batch) >= _MIN_ROWS_FOR_THREADS else 1
        unparsed: UnparsedValues = {}
        for column_unparsed in thread_map(encode_axis, range(self.category_axes.stop), jobs, len(self.axes)):
            unparsed |= column_unparsed

        direct = scores[: len(self.direct)]
        direct *= self.coordinate_weights[:, None]
        indicators = [bins[index] == axis.missing_bin for index, axis in enumerate(self.direct) if axis.has_missing]
        wide_scores = scores[len(self.direct) : len(self.direct) + len(self.wide)]
        coordinates = [direct, *indicators]
        first_axis = self.category_axes.stop
        for block in self.blocks:
            coordinates.append(block.project(cells, wide_scores, table, runtime))
            block.assign_bins(coordinates[-1], bins[first_axis : first_axis + len(block.summary_axes)])
            first_axis += len(block.summary_axes)
        return EncodedRows(np.vstack(coordinates), bins, levels, unparsed)


def _encode_numbers(
    cells: ArrowArray, column: Column, axis: NumericAxis, scores: Float32Array, bins: BinArray
) -> UnparsedValues:
    """Fill `scores` and `bins` for one column, and report the values that could not be parsed."""
    missing_count = axis.transform(parse_numbers(cells, column.format), scores, bins)
    if missing_count <= cells.null_count:
        return {}
    return find_unparsed(cells.filter(from_numpy(bins == axis.missing_bin)), column)


def _encode_categories(
    cells: ArrowArray, column: Column, axis: CategoricalAxis, levels: BinArray, bins: BinArray
) -> None:
    """Fill `levels` and `bins` for one column."""
    codes, values = factorize_values(cells, column.format)
    value_bins = axis.bins_of(values)
    value_bins.take(codes, out=bins)
    axis.level_codes(values, value_bins).take(codes, out=levels)


def find_unparsed(cells: ArrowArray, column: Column) -> UnparsedValues:
    """Report the cells of a numeric column that are neither numbers nor markers of a missing value."""
    values = unparsed_values(cells, column.format)
    return {column.name: (len(values), values[0].as_py().strip())} if len(values) else {}


def add_unparsed(totals: UnparsedValues, more: UnparsedValues) -> None:
    """Add a batch's counts of unparsed values to `totals`, which keeps its first example for each column."""
    for name, (count, example) in more.items():
        earlier_count, first_example = totals.get(name, (0, example))
        totals[name] = (earlier_count + count, first_example)


def fit_space(sample: TableSample, spec: ColumnSpec, runtime: EmbeddingRuntime) -> FeatureSpace:
    """Infer the column types and fit the feature space.

    A numeric column has variance 1, and a category has the variance of its one-hot columns. Each block gets half the
    total of these. The label is scaled up until its standard deviation is 0.7 of that of all other columns together.
    """
    columns = infer_columns(sample, spec)
    by_name = {column.name: column for column in columns}
    numbers, constant, categories = _fit_axes(sample, columns)
    direct, wide = _split_off_wide(sample, numbers, by_name, spec.label)

    variances = {axis.name: 1.0 for axis in direct}
    for axis in categories:
        counts = sample.counts(axis.name, by_name[axis.name].format)
        variances[axis.name] = one_hot_variance(counts, axis.case_sensitive)
    label_variance = variances.pop(spec.label or "", 0.0)
    scalar_variance = sum(variances.values())
    variance_per_block = max(_MIN_BLOCK_VARIANCE, scalar_variance / 2)
    blocks, block_variance = _fit_blocks(sample, columns, wide, variance_per_block, spec, runtime)

    label_weight = 1.0
    if label_variance:
        label_weight = max(1.0, _LABEL_VARIANCE_SHARE * (scalar_variance + block_variance) / label_variance)
    class_weight = min(label_weight, _MAX_CLASS_WEIGHT)
    categories = [
        replace(axis, squared_distance=axis.squared_distance * class_weight) if axis.name == spec.label else axis
        for axis in categories
    ]
    weights = np.array([label_weight**0.5 if axis.name == spec.label else 1 for axis in direct], np.float32)
    return FeatureSpace(columns, direct, wide, constant, categories, blocks, weights, spec.label)


def fit_original_space(sample: TableSample, spec: ColumnSpec, runtime: EmbeddingRuntime) -> FeatureSpace:
    """Fit the space of the "original" preset, which keeps every numeric column and scales to [0, 1].

    The numeric features share one minimum and maximum, as pixels do. The label and each date have their own.
    """
    columns = [as_plain_number(column) for column in infer_columns(sample, spec)]
    numbers, constant, categories = _fit_axes(sample, columns)
    values = {
        column.name: sample.numbers(column.name, column.format)
        for column in columns
        if column.kind in ("number", "date")
    }
    scaled_alone = {column.name for column in columns if column.kind == "date"} | {spec.label}
    shared_range = finite_range(values[name] for name in values if name not in scaled_alone)
    direct = []
    for axis in numbers:
        low, span = finite_range([values[axis.name]]) if axis.name in scaled_alone else shared_range
        direct.append(replace(axis, centre=low, scale=span))
    blocks, _ = _fit_blocks(sample, columns, [], None, spec, runtime)
    weights = np.ones(len(direct), np.float32)
    return FeatureSpace(columns, direct, [], constant, categories, blocks, weights, spec.label)


def _fit_axes(
    sample: TableSample, columns: list[Column]
) -> tuple[list[NumericAxis], list[NumericAxis], list[CategoricalAxis]]:
    """Return the axes of the matched numeric columns, of the constant ones, and of the categories."""
    scalars = [column for column in columns if column.is_tracked and column.kind not in EMBEDDED_KINDS]
    max_bins = limit_bins(sample.table.row_count, FINE_BINS if len(scalars) <= _MAX_SEARCHED_AXES else COARSE_BINS)
    numbers, constant, categories = [], [], []
    for column in scalars:
        if column.kind == "category" or column.format.value_type in ("text", "boolean"):
            counts = sample.counts(column.name, column.format)
            categories.append(fit_categorical_axis(column.name, counts, column.case_sensitive))
            continue
        axis = fit_numeric_axis(column.name, sample.numbers(column.name, column.format), max_bins)
        if column.kind == "ignored":
            constant.append(axis)
        else:
            numbers.append(axis)
    return numbers, constant, categories


def _split_off_wide(
    sample: TableSample, numbers: list[NumericAxis], columns: dict[str, Column], label: str | None
) -> tuple[list[NumericAxis], list[NumericAxis]]:
    """Return the numeric axes that keep a coordinate each, and those that are projected together.

    Many columns of similar range get one common scale, since standardising them would magnify the nearly constant ones.
    Columns of unlike ranges are projected only if there are very many.
    """
    candidates = [axis for axis in numbers if axis.name != label and not columns[axis.name].is_sequential]
    if len(candidates) < _MIN_WIDE_COLUMNS:
        return numbers, []
    values = (sample.numbers(axis.name, columns[axis.name].format) for axis in candidates)
    spans = np.array([finite_range([column_values])[1] for column_values in values])
    typical_span = float(np.median(spans))
    is_typical = (spans > typical_span / 2) & (spans < typical_span * 2)
    if is_typical.mean() >= 0.75:
        wide = [
            replace(axis, scale=typical_span / 4)
            for axis, span in zip(candidates, spans, strict=True)
            if span < typical_span * 4
        ]
    else:
        wide = candidates if len(candidates) > _MAX_SEARCHED_AXES else []
    wide_names = {axis.name for axis in wide}
    return [axis for axis in numbers if axis.name not in wide_names], wide


def _fit_blocks(
    sample: TableSample,
    columns: list[Column],
    wide: list[NumericAxis],
    variance: float | None,
    spec: ColumnSpec,
    runtime: EmbeddingRuntime,
) -> "tuple[list[Block], float]":
    """Return the blocks and their total variance. Most tables have none, and never import the code for them."""
    blocks = []
    total_variance = 0.0
    if wide:
        from coreset.features.blocks import fit_wide_block

        block, total_variance = fit_wide_block(sample, columns, wide, variance)
        blocks.append(block)
    # The options for text and images are checked there too, so that one without such a column is refused.
    if spec.embed or spec.roles or any(column.kind in EMBEDDED_KINDS for column in columns):
        from coreset.features.blocks import fit_embedded_blocks

        for block, block_variance in fit_embedded_blocks(sample, columns, variance, spec, runtime):
            blocks.append(block)
            total_variance += block_variance
    return blocks, total_variance
