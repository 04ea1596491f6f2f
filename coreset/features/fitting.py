"""A space, learnt from the sample: how much each column counts in the distance between two rows."""

from collections import Counter
from dataclasses import replace

import numpy as np

from coreset.features.blocks import fit_blocks
from coreset.features.categorical import CategoricalAxis, fit_categories
from coreset.features.cell_values import fold_case
from coreset.features.numeric import COARSE_BINS, FINE_BINS, NumericAxis, bins_for, fit_numbers, span_of
from coreset.features.space import MOST_SEARCHED_AXES, FeatureSpace
from coreset.features.table_sample import TableSample
from coreset.features.type_inference import Column, ColumnSpec, as_plain_number, infer_columns
from coreset.runtime.context import EmbeddingRuntime

_LABEL_SHARE = 0.7**2  # the label's variance, as a share of all the others'
_LEAST_SHARED = 48  # this many columns of like range are pixels or an embedding, and share one scale
_LEAST_BLOCK_VARIANCE = 4.0


def fit_space(sample: TableSample, wishes: ColumnSpec, means: EmbeddingRuntime) -> FeatureSpace:
    """Each number and category counts alike. A block counts as half of them all, and the label as 0.7 of the rest."""
    columns = infer_columns(sample, wishes)
    numbers, still, categories = _fit_axes(sample, columns)
    by_name = {column.name: column for column in columns}
    direct, wide = _split_wide(sample, numbers, by_name, wishes.label)
    spreads = {axis.name: 1.0 for axis in direct}
    spreads |= {axis.name: _spread(sample, by_name[axis.name]) for axis in categories}
    label_spread = spreads.pop(wishes.label or "", 0.0)
    scalars = sum(spreads.values())
    share = max(_LEAST_BLOCK_VARIANCE, scalars / 2)
    blocks, variances = fit_blocks(sample, columns, wide, share, wishes, means)
    boost = max(1.0, _LABEL_SHARE * (scalars + variances) / label_spread) if label_spread else 1.0
    categories = [_boosted(axis, boost) if axis.name == wishes.label else axis for axis in categories]
    stretch = np.array([boost**0.5 if axis.name == wishes.label else 1 for axis in direct], np.float32)
    return FeatureSpace(columns, direct, wide, still, categories, blocks, stretch, wishes.label)


def fit_original_space(sample: TableSample, wishes: ColumnSpec, means: EmbeddingRuntime) -> FeatureSpace:
    """Every column is kept. Features are brought to [0, 1] by one common range, and the label by its own."""
    columns = [as_plain_number(column) for column in infer_columns(sample, wishes)]
    numbers, still, categories = _fit_axes(sample, columns)
    values = {
        column.name: sample.numbers(column.name, column.format)
        for column in columns
        if column.kind in ("number", "date")
    }
    alone = {column.name for column in columns if column.kind == "date"} | {wishes.label}
    common = span_of([own for name, own in values.items() if name not in alone])
    spans = [span_of([values[axis.name]]) if axis.name in alone else common for axis in numbers]
    direct = [replace(axis, centre=low, scale=span) for axis, (low, span) in zip(numbers, spans, strict=True)]
    blocks, _ = fit_blocks(sample, columns, [], None, wishes, means)
    return FeatureSpace(columns, direct, [], still, categories, blocks, np.ones(len(direct), np.float32), wishes.label)


def _fit_axes(
    sample: TableSample, columns: list[Column]
) -> tuple[list[NumericAxis], list[NumericAxis], list[CategoricalAxis]]:
    """The matched numbers, the constant ones, and the categories."""
    scalars = [column for column in columns if column.is_tracked and column.kind not in ("text", "image", "vector")]
    most_bins = bins_for(sample.table.row_count, FINE_BINS if len(scalars) <= MOST_SEARCHED_AXES else COARSE_BINS)
    numbers, still, categories = list[NumericAxis](), list[NumericAxis](), list[CategoricalAxis]()
    for column in scalars:
        if column.kind == "category" or column.format.value_type in ("text", "boolean"):
            categories.append(
                fit_categories(column.name, sample.counts(column.name, column.format), column.case_sensitive)
            )
        else:
            axis = fit_numbers(column.name, sample.numbers(column.name, column.format), most_bins)
            (still if column.kind == "ignored" else numbers).append(axis)
    return numbers, still, categories


def _split_wide(
    sample: TableSample, numbers: list[NumericAxis], columns: dict[str, Column], label: str | None
) -> tuple[list[NumericAxis], list[NumericAxis]]:
    """Those that keep a coordinate each, and those that are projected together."""
    plain = [axis for axis in numbers if axis.name != label and not columns[axis.name].is_sequential]
    if len(plain) < _LEAST_SHARED:
        return numbers, []
    ranges = np.array([span_of([sample.numbers(axis.name, columns[axis.name].format)])[1] for axis in plain])
    usual = float(np.median(ranges))
    if np.mean((ranges > usual / 2) & (ranges < usual * 2)) >= 0.75:
        wide = [replace(axis, scale=usual / 4) for axis, own in zip(plain, ranges, strict=True) if own < usual * 4]
    else:
        wide = plain if len(plain) > MOST_SEARCHED_AXES else []
    taken = {axis.name for axis in wide}
    return [axis for axis in numbers if axis.name not in taken], wide


def _spread(sample: TableSample, column: Column) -> float:
    """The total variance of a category's one-hot columns."""
    rows = Counter[str]()
    for word, count in sample.counts(column.name, column.format).items():
        rows[fold_case(word, column.case_sensitive)] += count
    return 1 - sum((count / len(sample.rows)) ** 2 for count in rows.values())


def _boosted(axis: CategoricalAxis, boost: float) -> CategoricalAxis:
    return replace(axis, squared_distance=axis.squared_distance * min(boost, 1e4))
