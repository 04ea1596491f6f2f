"""The labelled rows that an evaluation uses, split at random into training and test rows, by class and by group."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from coreset.arrays import BoolArray, Float32Array, IntArray
from coreset.dataset.auxiliary import AuxiliaryColumns, has_classes, require_scalar_columns
from coreset.dataset.dataset import Dataset
from coreset.errors import CoresetError, Option, pluralize
from coreset.features.space import fit_space
from coreset.features.table_sample import TableSample, count_cells_per_row
from coreset.features.type_inference import infer_column
from coreset.io.derived import InMemorySubset
from coreset.model.encoder import choose_inputs
from coreset.runtime.context import EmbeddingRuntime
from coreset.sampling.supervised import label_values

_MAX_ROWS = 100_000  # An evaluation uses a uniform sample of at most this many rows, and this many cells.
_MAX_CELLS = 20_000_000
_MIN_ROWS = 40
_TEST_SHARE = 0.25
_MAX_TEST_ROWS = 10_000


@dataclass(frozen=True)
class Holdout:
    """A train and test split of the labelled rows. `train` and `test` are sorted positions among `rows`."""

    dataset: Dataset
    rows: IntArray  # The numbers of the labelled rows in the dataset.
    labels: NDArray[Any]  # Numbers, or classes numbered from 0.
    has_classes: bool
    train: IntArray
    test: IntArray

    @cached_property
    def training_dataset(self) -> Dataset:
        """The training rows as a dataset of their own. Its subsets are of rows, and need not keep groups whole."""
        return replace(self.dataset, table=InMemorySubset(self.dataset.table, self.rows[self.train]), group=None)

    def encoded_inputs(self, runtime: EmbeddingRuntime) -> Callable[[IntArray], Float32Array]:
        """Encode all rows without the label, and return a function that gives those at some positions.

        The scales and categories are learnt from the training rows alone.
        """
        table, label, spec = self.dataset.table, self.dataset.label, self.dataset.column_spec
        names = tuple(name for name in spec.names if name != label)
        sample = TableSample(self.training_dataset.table, names)
        space = fit_space(sample, replace(spec, names=names, label=None), runtime)
        if not space.matched:
            raise CoresetError(f'{table.name} has no column to predict "{label}" from.')
        encoded = space.encode(table.take(self.rows, space.names), table, runtime)
        inputs = replace(choose_inputs(space, encoded), coordinates=np.arange(len(encoded.coordinates)))
        return np.ascontiguousarray(inputs(encoded)).__getitem__

    def random_subset(self, size: int, rng: np.random.Generator) -> IntArray:
        """Draw random training rows, stratified by class."""
        return _draw_stratified(self.train, self.labels if self.has_classes else None, size, rng)


def _draw_stratified(items: IntArray, strata: IntArray | None, size: int, rng: np.random.Generator) -> IntArray:
    """Draw a sorted systematic sample of the items, which index `strata`."""
    order = rng.permutation(items)
    if strata is not None:
        order = order[np.argsort(strata[order], kind="stable")]
    systematic = ((np.arange(size) + rng.random()) * len(order) / size).astype(int)
    return np.sort(order[systematic])


def hold_out(dataset: Dataset, rng: np.random.Generator) -> Holdout:
    """Take the labelled rows of a bounded uniform sample, and hold some of them out at random."""
    table, name = dataset.table, dataset.label
    if name is None:
        raise CoresetError(
            "evaluate needs a column to predict, with one value per row. Name one with ", Option("label"), "."
        )
    require_scalar_columns(table, [dataset.group])
    sample = TableSample(
        table,
        sorted({name, dataset.group or name}),
        min(_MAX_ROWS, _MAX_CELLS // count_cells_per_row(table.schema, table.schema.names)),
    )
    label = infer_column(sample, name, dataset.column_spec)
    values = label_values(sample.cells[name], label)
    is_labelled = ~np.isnan(values)
    rows, values = sample.rows[is_labelled], values[is_labelled]
    distinct, classes = np.unique(values, return_inverse=True)
    if len(rows) < _MIN_ROWS or len(distinct) < 2:
        raise CoresetError(
            f'"{name}" has {pluralize(len(distinct), "distinct value")} in {pluralize(len(rows), "labelled row")}, '
            f"and evaluate needs at least two values and {_MIN_ROWS} rows. Give another label or more rows."
        )
    groups = np.arange(len(rows))
    if dataset.group:
        hashes = AuxiliaryColumns(group=dataset.group).read_groups(sample.cells, 0)
        groups = np.unique(hashes[is_labelled], return_inverse=True)[1]
    is_test = _choose_test_rows(groups, classes if has_classes(label) else None, rng)
    labels = classes if has_classes(label) else values
    holdout = Holdout(dataset, rows, labels, has_classes(label), np.flatnonzero(~is_test), np.flatnonzero(is_test))
    _check_can_be_scored(holdout)
    return holdout


def _choose_test_rows(groups: IntArray, classes: IntArray | None, rng: np.random.Generator) -> BoolArray:
    """Mark the rows of some whole groups, which are numbered from 0. A group's stratum is its rarest class."""
    group_count = int(groups.max()) + 1
    strata = None
    if classes is not None:
        ranks = np.bincount(classes).argsort(kind="stable").argsort()
        strata = np.full(group_count, len(ranks))
        np.minimum.at(strata, groups, ranks[classes])
    size = min(_MAX_TEST_ROWS * group_count // len(groups), int(_TEST_SHARE * group_count))
    return np.isin(groups, _draw_stratified(np.arange(group_count), strata, max(1, size), rng))


def _check_can_be_scored(holdout: Holdout) -> None:
    """Refuse a holdout on which the scores would say nothing about the training rows."""
    dataset = holdout.dataset
    if len(holdout.train) < _MIN_ROWS * (1 - _TEST_SHARE):
        left = pluralize(len(holdout.train), "row")
        cause = f' leaves {left} to train on, once whole groups of "{dataset.group}" are held out. Name smaller groups.'
        raise CoresetError(Option("group"), cause)
    scored = np.unique(holdout.labels[holdout.test])
    if holdout.has_classes:
        scored = np.intersect1d(scored, holdout.labels[holdout.train])
    if len(scored) < 2:
        units = f'groups of "{dataset.group}"' if dataset.group else "rows"
        raise CoresetError(
            f'"{dataset.label}" cannot be scored, because it does not have two values that are common enough both to '
            f"train on and to hold out. Give more {units} with its rarer values, or another ",
            Option("label"),
            ".",
        )
