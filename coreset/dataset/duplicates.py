"""`--unique`: of each family of copies only one row may be drawn, and it stands for them all."""

from dataclasses import replace

import numpy as np

from coreset.arrays import Float64Array, IntArray
from coreset.dataset.marks import Marks
from coreset.dataset.parts import Encoding
from coreset.errors import CoresetError


def with_originals(marks: Marks, families: IntArray, encoding: Encoding) -> Marks:
    """`families` has each row's. Its original is a kept row if it has one, and failing that one that may be drawn."""
    count = len(families)
    weight, free, pinned = marks.standing(count, _weights(encoding))
    pins = np.bincount(families[pinned])
    if repeats := int(pins[pins > 1].sum()):
        raise CoresetError(f"--keep-rows holds {repeats:,} rows that repeat one another, which --unique forbids.")
    ranks = np.arange(count) + count * ~pinned * (1 + ~free)
    best = np.full(families.max() + 1, 3 * count)
    np.minimum.at(best, families, ranks)
    originals = np.sort(best % count)
    return replace(marks, originals=originals, copies=np.bincount(families, weight)[families[originals]])


def _weights(encoding: Encoding) -> Float64Array | None:
    table, roles = encoding.table, encoding.roles
    if roles.weights is None:
        return None
    batches = table.batches(table.batch_size, 0, [roles.weights.name])
    return np.concatenate([roles.weights_in(batch, number * table.batch_size) for number, batch in enumerate(batches)])
