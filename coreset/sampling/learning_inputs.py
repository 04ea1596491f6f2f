"""Rows as models take them, always without the label."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pyarrow as pa

from coreset.arrays import Float32Array, IntArray
from coreset.dataset.encoded import EncodedParent
from coreset.dataset.parent import Parent
from coreset.errors import CoresetError
from coreset.features.space import EncodedRows
from coreset.model.encoder import EncoderInputs
from coreset.optimize.pool import CandidatePool
from coreset.sources import open_table


def wants_own_columns(estimator: Any) -> bool:
    """A pipeline does its own encoding."""
    return hasattr(estimator, "steps")


def own_columns(parent: Parent, rows: IntArray) -> Callable[[IntArray], Any]:
    """Gives those of `rows` at some sorted places, in the caller's own type, or for a file as a pandas frame."""
    table = parent.table.original
    unseen = [name for name in table.schema.names if name == parent.label or name not in parent.wishes.names]
    held = table.subset(rows, unseen)
    return open_table(held.to_pandas() if isinstance(held, pa.Table) else held).subset


def encoded_numbers(encoded: EncodedParent, pool: CandidatePool) -> Float32Array:
    """(rows, columns), on one scale at which the coordinates have a mean variance of 1, as quick models expect."""
    inputs = _inputs_without_label(encoded)
    numbers = inputs(EncodedRows(pool.coordinates, pool.bins, pool.levels))
    varies = np.ptp(numbers, axis=0) > 0
    if not varies.any():
        raise CoresetError(f'{encoded.parent.table.name} has no column to predict "{encoded.parent.label}" from.')
    variances = numbers[:, : len(inputs.coordinates)].var(axis=0)
    scale = np.sqrt(variances[variances > 0].mean()) if variances.any() else 1
    return np.ascontiguousarray(numbers[:, varies] / scale, np.float32)


def _inputs_without_label(encoded: EncodedParent) -> EncoderInputs:
    """The encoder's inputs, and the dates and counters that it leaves out."""
    space, inputs = encoded.reference.space, encoded.reference.encoder.inputs
    label = [name for name, source in encoded.encoding.sources.items() if source == encoded.parent.label]
    mixed = {axis.name for axis in space.wide} | {block.name for block in space.blocks}
    if mixed.intersection(label):
        raise CoresetError(f'The model mixes the label "{label[0]}" with other columns. Leave out --model.')
    coordinate = [place for place, axis in enumerate(space.direct) if axis.name in label]
    is_other = np.array([space.axes[axis].name not in label for axis in inputs.one_hot_axes], bool)
    return EncoderInputs(
        coordinates=np.setdiff1d(np.arange(space.dimensions), coordinate),
        one_hot_axes=inputs.one_hot_axes[is_other],
        one_hot_bins=inputs.one_hot_bins[is_other],
        one_hot_values=inputs.one_hot_values[is_other],
    )
