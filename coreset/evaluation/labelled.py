"""The labelled rows that an evaluation uses, parted at random, and the models' view of them."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from coreset.arrays import IntArray
from coreset.dataset.parent import Parent
from coreset.errors import CoresetError
from coreset.features.fitting import fit_space
from coreset.features.table_sample import TableSample, cell_count
from coreset.features.type_inference import infer_column
from coreset.io.derived import InMemorySubset
from coreset.model.encoder import choose_inputs
from coreset.runtime.context import EmbeddingRuntime
from coreset.sampling.labels import has_classes, label_values

_MOST_ROWS, _MOST_CELLS = 100_000, 20_000_000
_HELD_OUT, _MOST_HELD_OUT, _LEAST_ROWS = 0.25, 10_000, 40


@dataclass(frozen=True)
class Labelled:
    parent: Parent
    rows: IntArray  # their numbers in the parent
    truth: NDArray[Any]  # numbers, or classes numbered from 0
    has_classes: bool
    train: IntArray  # sorted places among `rows`: those to choose from,
    test: IntArray  # and those that are held out

    @cached_property
    def seen(self) -> Parent:
        """The rows to choose from, as a parent of their own."""
        return replace(self.parent, table=InMemorySubset(self.parent.table, self.rows[self.train]))

    def encoded(self, means: EmbeddingRuntime) -> Callable[[IntArray], Any]:
        """Scales and categories are learnt from the training rows alone, and never from the label."""
        table, label, wishes = self.parent.table, self.parent.label, self.parent.wishes
        names = tuple(name for name in wishes.names if name != label)
        space = fit_space(TableSample(self.seen.table, names), replace(wishes, names=names, label=None), means)
        if not space.matched:
            raise CoresetError(f'{table.name} has no column to predict "{label}" from.')
        points = space.encode(table.take(self.rows, space.names), table, means)
        inputs = replace(choose_inputs(space, points), coordinates=np.arange(len(points.coordinates)))
        return np.ascontiguousarray(inputs(points)).__getitem__

    def stratified(self, size: int, random: np.random.Generator) -> IntArray:
        """Random training rows, with each class at its share."""
        order = random.permutation(self.train)
        if self.has_classes:
            order = order[np.argsort(self.truth[order], kind="stable")]
        return np.sort(order[((np.arange(size) + random.random()) * len(order) / size).astype(int)])


def hold_out(parent: Parent, random: np.random.Generator) -> Labelled:
    rows, truth, are_classes = _labelled_rows(parent)
    held_count = min(_MOST_HELD_OUT, int(_HELD_OUT * len(rows)))
    test, train = map(np.sort, np.split(random.permutation(len(rows)), [held_count]))
    return Labelled(parent, rows, truth, are_classes, train, test)


def _labelled_rows(parent: Parent) -> tuple[IntArray, NDArray[Any], bool]:
    """The rows to use, their labels as numbers, and whether those are classes."""
    table, name = parent.table, parent.label
    if name is None:
        raise CoresetError("evaluate needs the column to predict, with one value a row. Give --label.")
    most = min(_MOST_ROWS, _MOST_CELLS // cell_count(table.schema, table.schema.names))
    sample = TableSample(table, [name], most)
    label = infer_column(sample, name, parent.wishes)
    truth = label_values(sample.cells[name], label)
    is_known = ~np.isnan(truth)
    values, classes = np.unique(truth[is_known], return_inverse=True)
    if is_known.sum() < _LEAST_ROWS or len(values) < 2:
        raise CoresetError(f'evaluate needs {_LEAST_ROWS} rows with a label, and two values of it. "{name}" has fewer.')
    return sample.rows[is_known], classes if has_classes(label) else truth[is_known], has_classes(label)
