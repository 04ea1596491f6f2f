"""Blocks, learnt from the sample: a wide run of numbers, and each text, image or vector column."""

from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from coreset.features.embedder import fit_embedder
from coreset.features.model_files import Pretrained, choose_models
from coreset.features.numeric import COARSE_BINS, NumericAxis, fit_numbers, span_of
from coreset.features.projection import Projection, fit_projection
from coreset.features.space import Block, FeatureSpace, summarise
from coreset.features.table_sample import TableSample
from coreset.features.text import check_roles
from coreset.features.type_inference import Column, ColumnSpec
from coreset.io.table import Table
from coreset.runtime.context import EmbeddingRuntime

_SHORT_TEXT = 20  # bytes: a name or a title counts as one column, not as a document
_WIDEST_ORIGINAL = 4_096


def fit_blocks(
    sample: TableSample,
    columns: list[Column],
    wide: list[NumericAxis],
    share: float | None,
    wishes: ColumnSpec,
    means: EmbeddingRuntime,
) -> tuple[list[Block], float]:
    """The blocks, and their total variance. With no `share`, dense values are only brought to [0, 1]."""
    blocks, total = [], 0.0
    if wide:
        spellings = {column.name: column.format for column in columns}
        scores, scratch = np.empty((len(wide), len(sample.rows)), np.float32), np.empty(len(sample.rows), np.uint16)
        for axis, own in zip(wide, scores, strict=True):
            axis.transform(sample.numbers(axis.name, spellings[axis.name]), own, scratch)
        total = max(share or 0, len(wide) / 8)
        blocks.append(_block("", scores.T, fit_projection(scores.T[~sample.is_held_out], total)))
    models = _models_for(columns, wishes.embed)
    check_roles(wishes.roles, (sample.cells[column.name] for column in columns if column.kind == "text"))
    for column in (column for column in columns if column.kind in ("text", "image", "vector")):
        cells = sample.cells[column.name]
        embedder = fit_embedder(column.kind, column.name, sample, models.get(column.kind), means, wishes.roles)
        rows = embedder(cells, column.name, sample.table, means)
        variance = 1.0 if share is None or (column.kind == "text" and _is_short(cells)) else share
        is_kept = share is None and isinstance(rows, np.ndarray) and rows.shape[1] <= _WIDEST_ORIGINAL
        projection = _unit_range(rows) if is_kept else fit_projection(rows[~sample.is_held_out], variance)
        blocks.append(replace(_block(column.name, rows, projection), embedder=embedder))
        total += variance
    return blocks, total


def is_current(space: FeatureSpace, table: Table, embed: str | None) -> bool:
    """Whether a space that was learnt from this table still holds for the files that lie outside it."""
    models = _models_for(space.columns, embed)
    embedders = {block.name: block.embedder for block in space.blocks if block.embedder}
    return all(own.is_current(name, table, models.get(own.kind)) for name, own in embedders.items())


def _models_for(columns: list[Column], embed: str | None) -> dict[str, Pretrained]:
    return choose_models(embed, {column.kind for column in columns} & {"text", "image"})


def _block(name: str, rows: Any, projection: Projection) -> Block:
    values = summarise(projection(rows))
    parts = [*(f"component {place}" for place in range(1, len(values))), "unusual content"]
    return Block(
        name, projection, [fit_numbers(name, own, COARSE_BINS, part) for own, part in zip(values, parts, strict=True)]
    )


def _is_short(cells: pa.ChunkedArray) -> bool:
    is_string = cells.type in (pa.string(), pa.large_string())
    return is_string and (pc.mean(pc.binary_length(cells)).as_py() or 0) < _SHORT_TEXT


def _unit_range(rows: Any) -> Projection:
    low, span = span_of([rows])
    return Projection(np.full(rows.shape[1], low, np.float32), np.eye(rows.shape[1], dtype=np.float32), 1 / span)
