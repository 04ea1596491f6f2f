"""A partition, encoded."""

from dataclasses import dataclass, field

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from coreset.arrays import BinArray, Float64Array, IntArray, factorize, factorize_jointly
from coreset.dataset.marks import Marks, Standing
from coreset.dataset.passes import Passes
from coreset.dataset.roles import Roles
from coreset.features.space import EncodedRows
from coreset.io.table import Table
from coreset.model.reference import Reference
from coreset.options import ResourceOptions
from coreset.runtime.context import EmbeddingRuntime

_BYTES_OF_TEXT_A_CELL = 16


@dataclass(frozen=True)
class Part:
    start: int
    points: EncodedRows
    latent: BinArray
    stratum: IntArray  # each row's, numbered within the partition
    keys: IntArray  # (keys, strata): each stratum's level of each
    levels: list[list[str]]  # each key's names for its levels
    weights: Float64Array | None
    groups: NDArray[np.uint64] | None
    certainty: Float64Array | None = None  # a model's confidence in each row,
    lean: Float64Array | None = None  # and the factor that this gives its chance

    def __len__(self) -> int:
        return len(self.stratum)

    def standing(self, marks: Marks) -> Standing:
        standing = marks.standing(len(self), self.weights)
        if self.lean is not None:
            standing = standing._replace(weight=standing.weight * self.lean)
        return standing._replace(weight=standing.weight * marks.tilt(self.points)) if marks.tilt else standing


@dataclass(frozen=True)
class Encoding:
    """All that a worker needs to turn a batch of a table into a `Part`."""

    table: Table
    reference: Reference
    sources: dict[str, str]  # the table's name for each column that the model reads
    means: EmbeddingRuntime
    roles: Roles = field(default_factory=Roles)

    @property
    def columns(self) -> list[str]:
        return list(dict.fromkeys([*self.sources.values(), *self.roles.names])) or self.table.schema.names[:1]

    @property
    def width(self) -> int:
        """About how many numbers a row becomes."""
        space = self.reference.space
        width = sum(block.projection.count for block in space.blocks) + len(space.direct)
        if any(column.kind in ("text", "image") for column in space.columns):
            width += self.table.row_bytes // _BYTES_OF_TEXT_A_CELL
        return width

    def passes(self, resources: ResourceOptions, result_bytes: int) -> Passes[Part]:
        space = self.reference.space
        kept_bytes = (
            4 * space.dimensions + 2 * (len(space.axes) + len(space.categories) + len(self.reference.standard[0])) + 24
        )
        return Passes(self.table, self.columns, self, resources, self.width, kept_bytes, result_bytes)

    def points(self, batch: pa.Table) -> EncodedRows:
        own = batch.select(list(self.sources.values()))
        own = own.rename_columns(list(self.sources)) if self.sources else own  # renaming no columns loses the rows
        return self.reference.space.encode(own, self.table, self.means)

    def __call__(self, batch: pa.Table, start: int) -> Part:
        points, found = self.points(batch), [key.levels(batch) for key in self.roles.keys]
        keys = np.array([which for which, _ in found] or [np.zeros(len(batch), np.int64)], np.int64)
        stratum = factorize(factorize_jointly(keys))[1]
        member = np.empty(stratum.max() + 1, np.int64)
        member[stratum] = np.arange(len(batch))
        levels = [names for _, names in found] or [[""]]
        weights, groups = self.roles.weights_in(batch, start), self.roles.groups_in(batch, start)
        latent = self.reference.latent_bins(points)
        certainty, lean = self.roles.certainty_in(batch)
        return Part(start, points, latent, stratum, keys[:, member], levels, weights, groups, certainty, lean)
