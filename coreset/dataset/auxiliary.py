"""Read the auxiliary columns, which define the sampling design: strata, weights, groups, confidences and amounts."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from coreset.arrays import Float64Array, HashArray, splitmix64
from coreset.dataset.dataset import Dataset
from coreset.errors import CoresetError, Option
from coreset.features.categorical import MISSING, factorize_levels
from coreset.features.columns import Column
from coreset.features.space import FeatureSpace
from coreset.features.table_sample import TableSample
from coreset.features.type_inference import holds_long_codes, infer_column
from coreset.io.interop import from_numpy
from coreset.io.table import Table
from coreset.io.value_formats import ValueFormat, infer_answer_format, is_missing, parse_answers, parse_numbers

_QUANTILES = 10  # A numeric column is stratified by its deciles.
_UNIFORM_SHARE = 0.3  # This part of every inclusion probability ignores the confidence, which may be wrong.
_MIN_SIZE = 0.1  # A smaller amount, such as 0, is drawn as often as this share of the mean amount is.


@dataclass(frozen=True)
class StratumColumn:
    """A column whose values, or whose quantiles if it has `edges`, divide the rows into strata."""

    column: Column
    edges: tuple[float, ...] | None = None

    def levels(self, batch: pa.Table) -> tuple[NDArray[np.integer], list[str]]:
        """Return the number of each row's level, and the names of the levels."""
        cells = batch[self.column.name]
        if self.edges is None:
            return factorize_levels(cells, self.column.format, self.column.case_sensitive)
        values = parse_numbers(cells, self.column.format)
        names = [f"({low:.10g}, {high:.10g}]" for low, high in pairwise([-np.inf, *self.edges, np.inf])]
        return np.where(np.isnan(values), len(names), np.searchsorted(self.edges, values)), [*names, MISSING]


@dataclass(frozen=True)
class ConfidenceColumns:
    """A model's confidence in each row (`--certainty`), by which uncertain rows are sampled more often.

    An answer that is right with probability p has a standard deviation of sqrt(p(1 - p)). Inclusion probabilities in
    that proportion give the narrowest confidence interval (Neyman, 1934).
    """

    formats: dict[str, ValueFormat]  # One column, or the scores of several models, which are averaged.
    mean_deviation: float = 0.0

    @classmethod
    def fit(cls, table: Table, names: Sequence[str]) -> "ConfidenceColumns":
        cells = TableSample(table, names).cells
        columns = cls({name: infer_answer_format(cells[name], name, table.decimal) for name in names})
        return replace(columns, mean_deviation=float(_bernoulli_deviation(columns.read(cells)).mean()))

    def read(self, batch: pa.Table) -> Float64Array:
        """Return each row's confidence.

        A few models that all agree do not make an answer certain, so their mean is smoothed with one more score of 0.5.
        """
        scores = [self._read_column(batch, name) for name in self.formats]
        return scores[0] if len(scores) == 1 else (np.sum(scores, axis=0) + 0.5) / (len(scores) + 1)

    def oversampling(self, confidence: Float64Array) -> Float64Array:
        """Return the factor in each row's inclusion probability. It is about 1 on average, and never 0."""
        if not self.mean_deviation:
            return np.ones(len(confidence))
        return _UNIFORM_SHARE + (1 - _UNIFORM_SHARE) * _bernoulli_deviation(confidence) / self.mean_deviation

    def _read_column(self, batch: pa.Table, name: str) -> Float64Array:
        values = parse_answers(batch[name], self.formats[name])
        is_valid = (values >= 0) & (values <= 1 + 1e-6)
        if not is_valid.all():
            cell = batch[name][int(is_valid.argmin())].as_py()
            content = "an empty cell" if cell is None or is_missing(str(cell)) else f'"{cell}"'
            raise CoresetError(
                Option("certainty"),
                f' needs a probability from 0 to 1 in every row, but "{name}" has {content}. '
                "Name a column of probabilities, and use 0.5 where one is unknown.",
            )
        return np.minimum(values, 1)


def _bernoulli_deviation(probabilities: Float64Array) -> Float64Array:
    return np.sqrt(probabilities * (1 - probabilities))


@dataclass(frozen=True)
class AmountColumn:
    """A known amount, to which inclusion probabilities are proportional, as in monetary-unit sampling."""

    name: str
    format: ValueFormat
    mean_magnitude: float = 1.0

    @classmethod
    def fit(cls, table: Table, name: str) -> "AmountColumn":
        """Find the mean magnitude. It takes the whole column, because a few rows may hold most of the amount."""
        column = cls(name, infer_answer_format(TableSample(table, [name]).cells[name], name, table.decimal))
        total = sum(np.nansum(np.abs(column.read(batch))) for batch in table.batches(table.batch_size, 0, [name]))
        if not total:
            raise CoresetError(Option("proportional_to"), f' needs amounts, but "{name}" is 0 or empty in every row.')
        return replace(column, mean_magnitude=float(total) / table.row_count)

    def read(self, batch: pa.Table) -> Float64Array:
        """Return each row's amount, with NaN where it is empty."""
        amounts = parse_numbers(batch[self.name], self.format)
        for cell in batch[self.name].filter(from_numpy(~np.isfinite(amounts))).unique().to_pylist():
            if cell is not None and not is_missing(str(cell)):
                cause = f' needs numbers, but "{self.name}" holds "{str(cell)[:40]}". Fix or empty that cell.'
                raise CoresetError(Option("proportional_to"), cause)
        return amounts

    def sizes(self, amounts: Float64Array) -> Float64Array:
        """Return each row's measure of size. A credit counts by its magnitude, and an unknown amount as the mean."""
        return np.maximum(np.nan_to_num(np.abs(amounts), nan=self.mean_magnitude), _MIN_SIZE * self.mean_magnitude)


@dataclass(frozen=True)
class AuxiliaryColumns:
    """All the auxiliary columns of a dataset, with the formats in which their cells are read."""

    strata: tuple[StratumColumn, ...] = ()  # The levels of the first one are the classes.
    weights: Column | None = None
    group: str | None = None
    confidence: ConfidenceColumns | None = None
    amounts: AmountColumn | None = None

    @property
    def is_oversampled(self) -> bool:
        """Whether some rows get higher inclusion probabilities than their weights ask for."""
        return self.confidence is not None or self.amounts is not None

    @property
    def names(self) -> list[str]:
        names = [stratum.column.name for stratum in self.strata]
        others = self.weights and self.weights.name, self.group, self.amounts and self.amounts.name
        names += [name for name in others if name]
        return [*names, *self.confidence.formats] if self.confidence else names

    def read_weights(self, batch: pa.Table, start: int) -> Float64Array:
        """Return the weight of each row of a batch that begins at row `start`."""
        assert self.weights is not None
        cells = batch[self.weights.name]
        weights = parse_numbers(cells, self.weights.format)
        is_valid = (weights >= 0) & (weights < 1e100)
        if not is_valid.all():
            row = int(is_valid.argmin())
            cell = cells[row].as_py()
            content = "an empty cell" if cell in (None, "") else f'"{cell}"'
            raise CoresetError(
                Option("weights"), f" needs numbers of 0 or more, but row {start + row:,} has {content}. Fix that cell."
            )
        return weights

    def read_groups(self, batch: pa.Table, start: int) -> HashArray:
        """Return a hash of each row's group.

        A row with an empty cell is a group of its own. A word such as "null" may be a name, so its rows are one group.
        """
        from coreset.dataset.hashing import hash_groups

        hashes = hash_groups(batch[self.group])
        return np.where(hashes == 0, hash_row_numbers(start, len(batch)), hashes)


def hash_row_numbers(start: int, count: int) -> HashArray:
    """Return the groups that consecutive rows would have if their cells were empty."""
    return splitmix64(~np.arange(start, start + count, dtype=np.uint64))


def require_scalar_columns(table: Table, names: list[str | None]) -> None:
    for name in filter(None, names):
        if pa.types.is_nested(table.schema.field(name).type):
            raise CoresetError(f'Column "{name}" holds lists, but strata, weights and groups need one value a row.')


def infer_auxiliary_columns(dataset: Dataset, space: FeatureSpace) -> AuxiliaryColumns:
    """Find how to read the dataset's auxiliary columns. The label gives classes, unless it is a number to predict."""
    label = label_in_model(dataset, space)
    names = [None if label else dataset.label, *dataset.stratify, dataset.weights]
    require_scalar_columns(dataset.table, [name for name in (*names, dataset.group) if name != dataset.label])
    names_to_infer = list(dict.fromkeys(name for name in names if name))
    if names_to_infer:
        auxiliary = _infer_from_sample(dataset, label, names_to_infer)
    else:
        auxiliary = AuxiliaryColumns((StratumColumn(label),) if label and label.kind == "category" else ())
    confidence = ConfidenceColumns.fit(dataset.table, dataset.certainty) if dataset.certainty else None
    amounts = AmountColumn.fit(dataset.table, dataset.amounts) if dataset.amounts else None
    return replace(auxiliary, group=dataset.group, confidence=confidence, amounts=amounts)


def label_in_model(dataset: Dataset, space: FeatureSpace) -> Column | None:
    """Return the label as the model reads it, if the model matches this column as its label."""
    if dataset.label is None or space.label != dataset.label:
        return None
    label = space.by_name.get(dataset.label)
    return label if label and label.kind != "ignored" else None


def has_classes(label: Column) -> bool:
    """Whether predicting this label is classification, as opposed to regression."""
    return label.kind not in ("number", "date")


def _infer_from_sample(dataset: Dataset, label: Column | None, names: list[str]) -> AuxiliaryColumns:
    sample = TableSample(dataset.table, names)
    spec = replace(dataset.model_spec, label=dataset.label, forced=frozenset(names))
    columns: dict[str | None, Column] = {name: infer_column(sample, name, spec) for name in names}
    label = label or columns.get(dataset.label)
    strata = [StratumColumn(label)] if label and has_classes(label) else []
    further_names = [name for name in dataset.stratify if not strata or name != dataset.label]
    strata += [_stratum_column(sample, columns[name]) for name in further_names]
    weights = columns.get(dataset.weights)
    if weights and weights.format.value_type == "text":
        weights = replace(weights, format=ValueFormat("number"))
    return AuxiliaryColumns(tuple(strata), weights)


def _stratum_column(sample: TableSample, column: Column) -> StratumColumn:
    """Numbers with many distinct values are stratified by quantiles, and any other column by its values."""
    if has_classes(column) or holds_long_codes(sample, column):
        return StratumColumn(column)
    values = sample.numbers(column.name, column.format)
    values = values[np.isfinite(values)]
    if len(np.unique(values)) <= 2 * _QUANTILES:
        return StratumColumn(column)
    edges = np.unique(np.quantile(values, np.arange(1, _QUANTILES) / _QUANTILES, method="lower"))
    return StratumColumn(column, tuple(edges.tolist()))
