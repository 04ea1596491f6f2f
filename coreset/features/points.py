"""Encode rows as points with as little loss as possible, for finding outliers and edge cases.

The feature space of `space.py` serves to match distributions, so it compresses tails, projects wide tables and gives
the label more weight. This space has the same columns and scales, and does none of that.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from zlib import crc32

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from coreset.arrays import Float32Array, Float64Array
from coreset.features.categorical import factorize_levels, fold_case
from coreset.features.numeric import fit_numeric_axis
from coreset.features.space import FeatureSpace
from coreset.features.table_sample import TableSample
from coreset.io.interop import ArrowArray
from coreset.io.table import Table
from coreset.io.value_formats import parse_numbers
from coreset.runtime.context import EmbeddingRuntime

_MAX_COORDINATE = 1e15  # Coordinates are clipped here, so that squared distances fit in single precision.


@dataclass(frozen=True)
class ParsedBatch:
    """Some rows of a table, by the names that the feature space has for the columns."""

    row_count: int
    cells: Mapping[str, ArrowArray]
    numbers: Mapping[str, Float64Array]  # The numbers and dates, with NaN where there is none.
    levels: Mapping[str, tuple[NDArray[np.int32], list[str]]]  # A category's codes, and the level for each code.


def parse_batch(batch: pa.Table, space: FeatureSpace, sources: Mapping[str, str]) -> ParsedBatch:
    """Parse the columns. `sources` has the batch's name for each, and a column that it lacks is read as missing."""
    cells: dict[str, ArrowArray] = {name: pa.nulls(len(batch), pa.float64()) for name in space.names}
    cells |= {name: batch[source] for name, source in sources.items()}
    numbers = {axis.name: parse_numbers(cells[axis.name], space.by_name[axis.name].format) for axis in space.numbers}
    levels = {}
    for axis in space.categories:
        codes, names = factorize_levels(cells[axis.name], space.by_name[axis.name].format, axis.case_sensitive)
        levels[axis.name] = codes, [fold_case(name, axis.case_sensitive) for name in names]
    return ParsedBatch(len(batch), cells, numbers, levels)


@dataclass(frozen=True)
class PointSpace:
    """Gives a row a standard score for each number and date, a hash for each category, and its embeddings."""

    space: FeatureSpace
    wide_spread: float  # The typical standard deviation of the wide columns, in the scale that they share.

    @classmethod
    def fit(cls, space: FeatureSpace, table: Table, sources: Mapping[str, str]) -> "PointSpace":
        if not space.wide:
            return cls(space, 1.0)
        sample = TableSample(table, [sources[axis.name] for axis in space.wide])
        spreads = np.zeros(len(space.wide))
        for index, axis in enumerate(space.wide):
            values = sample.numbers(sources[axis.name], space.by_name[axis.name].format)
            if np.fmin.reduce(values) < np.fmax.reduce(values):
                spreads[index] = fit_numeric_axis(axis.name, values, max_bins=2).scale / axis.scale
        return cls(space, float(np.sqrt(np.mean(spreads**2))) or 1.0)

    def coordinates(self, batch: ParsedBatch, table: Table, runtime: EmbeddingRuntime) -> Float32Array:
        """Return an array of shape (rows, dimensions). A missing number gets its column's mean and an indicator."""
        space = self.space
        spreads = {axis.name: self.wide_spread for axis in space.wide}
        scores = np.empty((len(space.numbers), batch.row_count), np.float32)
        for axis, axis_scores in zip(space.numbers, scores, strict=True):
            with np.errstate(over="ignore"):
                axis_scores[:] = (batch.numbers[axis.name] - axis.centre) / (axis.scale * spreads.get(axis.name, 1))
        is_missing = np.isnan(scores)
        scores[is_missing] = 0
        parts = [scores.T, is_missing[np.flatnonzero([axis.has_missing for axis in space.numbers])].T]
        for block in space.blocks:
            if block.embedder:
                matrix = block.embedder(batch.cells[block.name], block.name, table, runtime)
                if isinstance(matrix, np.ndarray):
                    parts.append((matrix - block.projection.centre) * block.projection.scale)
                else:  # A sparse matrix has too many dimensions to keep.
                    parts.append(block.projection(matrix).T)
        coordinates = np.empty((batch.row_count, sum(part.shape[1] for part in parts)), np.float32)
        np.concatenate(parts, axis=1, out=coordinates)
        return coordinates.clip(-_MAX_COORDINATE, _MAX_COORDINATE, out=coordinates)


def hash_levels(batch: ParsedBatch) -> NDArray[np.uint32]:
    """Return a number for each row's level of each category, which is the same in every batch: (rows, categories)."""
    hashes = np.empty((batch.row_count, len(batch.levels)), np.uint32)
    for column, (codes, names) in zip(hashes.T, batch.levels.values(), strict=True):
        column[:] = np.array([crc32(name.encode()) for name in names], np.uint32)[codes]
    return hashes
