"""Blocks: groups of many numbers that count as one feature, and are reduced to principal components.

Each text, image or vector column is a block. So are the numeric columns of a wide table, such as pixels, together.
"""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from coreset.arrays import BinArray, Float32Array, Float64Array
from coreset.features.columns import EMBEDDED_KINDS, Column, ColumnSpec
from coreset.features.numeric import COARSE_BINS, NumericAxis, finite_range, fit_numeric_axis
from coreset.features.projection import Matrix, Projection, fit_projection
from coreset.features.table_sample import TableSample
from coreset.io.interop import ArrowArray
from coreset.io.table import Table
from coreset.runtime.context import EmbeddingRuntime

if TYPE_CHECKING:
    from coreset.features.embedder import Embedder

_MAX_SUMMARY_AXES = 8
_WIDE_COLUMN_VARIANCE = 1 / 8  # The wide block gets at least this much variance for each of its columns.
_MAX_SHORT_TEXT_BYTES = 20  # Shorter texts are names or titles, which count as one column and not as a document.
_MAX_UNPROJECTED_WIDTH = 4_096  # The "original" preset projects only the vectors that are wider than this.


@dataclass(frozen=True)
class Block:
    """The fitted encoding of one block."""

    name: str  # The column's name. It is empty for the block of wide numeric columns.
    projection: Projection
    summary_axes: list[NumericAxis]  # The histogram axes: the leading components, and then the residual norm.
    embedder: "Embedder | None" = None  # The block of wide numeric columns has none.

    def project(
        self, cells: Mapping[str, ArrowArray], wide_scores: Float32Array, table: Table, runtime: EmbeddingRuntime
    ) -> Float32Array:
        """Return a batch's coordinates, with shape (dimensions, rows). They are zero if it lacks the column.

        `cells` holds the batch's columns by name. `wide_scores` has the shape (wide columns, rows).
        """
        if self.embedder is None:
            return self.projection(wide_scores.T)
        if self.name not in cells:
            return np.zeros((self.projection.count, wide_scores.shape[1]), np.float32)
        return self.projection(self.embedder(cells[self.name], self.name, table, runtime))

    def assign_bins(self, coordinates: Float32Array, bins: BinArray) -> None:
        """Fill `bins`, which has the shape (summary axes, rows)."""
        unused_scores = np.empty(bins.shape[1], np.float32)
        for axis, values, axis_bins in zip(self.summary_axes, _summarize(coordinates), bins, strict=True):
            axis.transform(values, unused_scores, axis_bins)


def fit_wide_block(
    sample: TableSample, columns: list[Column], wide: list[NumericAxis], min_variance: float | None
) -> tuple[Block, float]:
    """Return the block of the wide numeric columns, and the variance that it is scaled to."""
    formats = {column.name: column.format for column in columns}
    scores = np.empty((len(wide), len(sample.rows)), np.float32)
    unused_bins = np.empty(len(sample.rows), np.uint16)
    for axis, axis_scores in zip(wide, scores, strict=True):
        axis.transform(sample.numbers(axis.name, formats[axis.name]), axis_scores, unused_bins)
    variance = max(min_variance or 0, len(wide) * _WIDE_COLUMN_VARIANCE)
    projection = fit_projection(scores.T[~sample.is_held_out], variance)
    return Block("", projection, _fit_summary_axes("", projection(scores.T))), variance


def fit_embedded_blocks(
    sample: TableSample, columns: list[Column], variance: float | None, spec: ColumnSpec, runtime: EmbeddingRuntime
) -> Iterator[tuple[Block, float]]:
    """Yield the block of each text, image and vector column, with the variance that it is scaled to.

    With no `variance`, as in the "original" preset, dense vectors are scaled to [0, 1] instead of being projected.
    """
    from coreset.features.chat import check_roles
    from coreset.features.embedder import fit_embedder
    from coreset.features.pretrained_files import choose_models

    embedded = [column for column in columns if column.kind in EMBEDDED_KINDS]
    models = choose_models(spec.embed, {column.kind for column in embedded})
    check_roles(spec.roles, (sample.cells[column.name] for column in embedded if column.kind == "text"))
    for column in embedded:
        cells = sample.cells[column.name]
        embedder = fit_embedder(column.kind, column.name, sample, models.get(column.kind), runtime, spec.roles)
        matrix = embedder(cells, column.name, sample.table, runtime)
        block_variance = 1.0 if variance is None or _is_short_text(column, cells) else variance
        if variance is None and isinstance(matrix, np.ndarray) and matrix.shape[1] <= _MAX_UNPROJECTED_WIDTH:
            projection = _fit_min_max_scaling(matrix)
        else:
            projection = fit_projection(matrix[~sample.is_held_out], block_variance)
        summary_axes = _fit_summary_axes(column.name, projection(matrix))
        yield Block(column.name, projection, summary_axes, embedder), block_variance


def _fit_summary_axes(name: str, coordinates: Float32Array) -> list[NumericAxis]:
    summaries = _summarize(coordinates)
    parts = [f"component {number}" for number in range(1, len(summaries))] + ["unusual content"]
    return [fit_numeric_axis(name, values, COARSE_BINS, part) for values, part in zip(summaries, parts, strict=True)]


def _summarize(coordinates: Float32Array) -> Float64Array:
    """Return the coordinates that get histograms: the leading components, and the residual norm, which is the last."""
    component_count = min(_MAX_SUMMARY_AXES, len(coordinates)) - 1
    return coordinates[[*range(component_count), -1]].astype(float)


def _is_short_text(column: Column, cells: pa.ChunkedArray) -> bool:
    if column.kind != "text" or cells.type not in (pa.string(), pa.large_string()):
        return False
    mean_bytes = pc.mean(pc.binary_length(cells)).as_py() or 0
    return mean_bytes < _MAX_SHORT_TEXT_BYTES


def _fit_min_max_scaling(matrix: Matrix) -> Projection:
    """Return a projection that keeps every dimension, and maps the range of the whole matrix to [0, 1]."""
    low, span = finite_range([matrix])
    width = matrix.shape[1]
    return Projection(np.full(width, low, np.float32), np.eye(width, dtype=np.float32), 1 / span)
