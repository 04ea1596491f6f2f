"""Rows to points and bins."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from zlib import crc32

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from coreset.arrays import BinArray
from coreset.features.categorical import CategoricalAxis
from coreset.features.cell_values import distinct_words, fold_case
from coreset.features.embedder import Embedder
from coreset.features.numeric import NumericAxis
from coreset.features.projection import Projection
from coreset.features.type_inference import Column
from coreset.io.interop import ArrowArray, from_numpy
from coreset.io.table import Table
from coreset.io.value_formats import parse_numbers, unparsed_values
from coreset.runtime.compute import thread_map
from coreset.runtime.context import EmbeddingRuntime

Axis = NumericAxis | CategoricalAxis
Coordinates = NDArray[np.float32]  # (dimensions, rows)
UnparsedValues = dict[str, tuple[int, str]]  # for a column of numbers: how many cells are words, and the first of them

MOST_SEARCHED_AXES = 256
_SUMMARIES = 8
_ROWS_FOR_THREADS = 30_000


@dataclass(frozen=True)
class Block:
    """Many numbers that count as one thing: a text, image or vector column, or a table's wide run of numbers."""

    name: str  # empty for a run of columns
    projection: Projection
    summary_axes: list[NumericAxis]  # histogram axes: the first components, then the distance from them
    embedder: Embedder | None = None

    def points(
        self, cells: dict[str, ArrowArray], wide: Coordinates, table: Table, means: EmbeddingRuntime
    ) -> Coordinates:
        if self.embedder is None:
            return self.projection(wide.T)
        if self.name not in cells:
            return np.zeros((self.projection.count, wide.shape[1]), np.float32)
        return self.projection(self.embedder(cells[self.name], self.name, table, means))


@dataclass(frozen=True)
class EncodedRows:
    """Categories have no coordinates: their levels stand for one-hot columns."""

    coordinates: Coordinates
    bins: BinArray  # a row for each of the space's axes
    levels: BinArray  # a row for each category. Unlike its bins, they tell the levels that have no name apart.
    unparsed: UnparsedValues = field(default_factory=dict)

    def filter(self, mask: NDArray[np.bool_]) -> "EncodedRows":
        return EncodedRows(
            self.coordinates.compress(mask, 1), self.bins.compress(mask, 1), self.levels.compress(mask, 1)
        )


@dataclass(frozen=True)
class FeatureSpace:
    """Coordinates come in the order: `direct` numbers, flags for their missing values, blocks."""

    columns: list[Column]
    direct: list[NumericAxis]  # a coordinate each
    wide: list[NumericAxis]  # together the input of the nameless block
    constant: list[NumericAxis]  # constant or empty: counted only
    categories: list[CategoricalAxis]
    blocks: list[Block]
    coordinate_weights: NDArray[np.float32]  # a factor for each direct coordinate
    label: str | None = None

    @property
    def numbers(self) -> list[NumericAxis]:
        return [*self.direct, *self.wide, *self.constant]

    def with_edges(self, edges: list[NDArray[np.float64]]) -> "FeatureSpace":
        """The same points, with other bins for each of `numbers`."""
        own = iter(edges)
        direct, wide, still = (
            [replace(axis, edges=next(own)) for axis in axes] for axes in (self.direct, self.wide, self.constant)
        )
        return replace(self, direct=direct, wide=wide, constant=still)

    @cached_property
    def axes(self) -> list[Axis]:
        summaries = [axis for block in self.blocks for axis in block.summary_axes]
        return [*self.numbers, *self.categories, *summaries]

    @cached_property
    def by_name(self) -> dict[str, Column]:
        return {column.name: column for column in self.columns}

    @property
    def names(self) -> list[str]:
        """The columns that `encode` reads."""
        return [column.name for column in self.columns if column.is_tracked]

    @property
    def matched(self) -> list[Column]:
        return [column for column in self.columns if column.kind != "ignored"]

    @cached_property
    def max_bin_count(self) -> int:
        """The most bins on any axis."""
        return max((axis.bin_count for axis in self.axes), default=1)

    @property
    def dimensions(self) -> int:
        """How many coordinates a row has."""
        return sum(1 + axis.has_missing for axis in self.direct) + sum(block.projection.count for block in self.blocks)

    @property
    def category_axes(self) -> slice:
        first = len(self.direct) + len(self.wide) + len(self.constant)
        return slice(first, first + len(self.categories))

    @cached_property
    def searched_axes(self) -> list[int]:
        """The axes whose histograms the search matches. A very wide run is matched through its summaries."""
        skipped = {axis.name for axis in self.wide} if len(self.wide) > MOST_SEARCHED_AXES else set()
        skipped |= {column.name for column in self.columns if column.kind == "ignored"}
        return [place for place, axis in enumerate(self.axes) if axis.name not in skipped]

    def is_current(self, table: Table, embed: str | None) -> bool:
        from coreset.features.blocks import is_current

        return is_current(self, table, embed)

    def encode(self, batch: pa.Table, table: Table, means: EmbeddingRuntime) -> EncodedRows:
        """`batch` has the columns in `names`. One that it lacks is read as missing throughout."""
        bins = np.empty((len(self.axes), len(batch)), np.uint16)
        scores = np.empty((len(self.numbers), len(batch)), np.float32)
        levels = np.empty((len(self.categories), len(batch)), np.uint16)
        cells = dict(zip(batch.column_names, batch.columns, strict=True))
        nothing = pa.nulls(len(batch), pa.float64())

        def fill(place: int) -> UnparsedValues:
            axis = self.axes[place]
            own, column = cells.get(axis.name, nothing), self.by_name[axis.name]
            if isinstance(axis, CategoricalAxis):
                which, words = distinct_words(own, column.format)
                word_bins = axis.bins_of(words)
                word_bins.take(which, out=bins[place])
                _levels(axis, words, word_bins).take(which, out=levels[place - self.category_axes.start])
            elif axis.transform(parse_numbers(own, column.format), scores[place], bins[place]) > own.null_count:
                return find_unparsed(own.filter(from_numpy(bins[place] == axis.bin_count - 1)), column)
            return {}

        jobs = means.jobs if _ROWS_FOR_THREADS <= len(batch) == table.row_count else 1  # else partitions fill the cores
        found = thread_map(fill, range(self.category_axes.stop), jobs, len(self.axes))
        strays = {name: stray for own in found for name, stray in own.items()}
        direct, wide = scores[: len(self.direct)], scores[len(self.direct) : len(self.direct) + len(self.wide)]
        flags = [bins[place] == axis.bin_count - 1 for place, axis in enumerate(self.direct) if axis.has_missing]
        blocks = [block.points(cells, wide, table, means) for block in self.blocks]
        self._place_blocks(blocks, bins[self.category_axes.stop :])
        return EncodedRows(
            np.vstack([direct * self.coordinate_weights[:, None], *flags, *blocks]), bins, levels, strays
        )

    def _place_blocks(self, points: list[Coordinates], bins: BinArray) -> None:
        scratch, free = np.empty(bins.shape[1], np.float32), iter(bins)
        for block, own in zip(self.blocks, points, strict=True):
            for axis, values in zip(block.summary_axes, summarise(own), strict=True):
                axis.transform(values, scratch, next(free))


def _levels(axis: CategoricalAxis, words: list[str], bins: BinArray) -> BinArray:
    """A named level is its bin. A model holds no other names, so those are hashed to all the numbers from 256 on."""
    levels = bins.copy()
    for place in np.flatnonzero(bins >= len(axis.levels)).tolist():
        levels[place] = 256 + crc32(fold_case(words[place], axis.case_sensitive).encode()) % (2**16 - 256)
    return levels


def summarise(points: Coordinates) -> NDArray[np.float64]:
    """A block's first coordinates and its last."""
    return points[[*range(min(_SUMMARIES, len(points)) - 1), -1]].astype(float)


def add_unparsed(strays: UnparsedValues, more: UnparsedValues) -> None:
    for name, (count, word) in more.items():
        strays[name] = (strays[name][0] + count, strays[name][1]) if name in strays else (count, word)


def find_unparsed(unread: ArrowArray, column: Column) -> UnparsedValues:
    words = unparsed_values(unread, column.format)
    return {column.name: (len(words), words[0].as_py().strip())} if len(words) else {}
