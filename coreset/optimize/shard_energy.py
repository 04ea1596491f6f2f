"""The terms of one shard's energy, and the swaps that lower it."""

from dataclasses import dataclass

import numpy as np

from coreset.arrays import Float32Array, Float64Array
from coreset.optimize import tuning
from coreset.optimize.axes import Axes, terms_of, trait_axis
from coreset.optimize.distance import PointCloud
from coreset.optimize.shards import Shard
from coreset.optimize.survey import survey
from coreset.optimize.swaps import Terms, descend
from coreset.optimize.traits import isolation

_LEAST_SPACING = 0.02  # as a share of the usual distance; among equal rows it would be 0
_MOST_TAIL = 32  # the root of a shard's sum of squared tails; more would drown the other terms in rounding


@dataclass(frozen=True)
class Rows:
    """What the energy needs to know of every row of a pool."""

    cloud: PointCloud
    scale: float  # the usual distance between any two
    tails: Float32Array
    disagreement: Float32Array | None  # with a label


@dataclass(frozen=True)
class ShardEnergy:
    """All but the histograms, whose wanted counts depend on the other shards."""

    shard: Shard
    cloud: PointCloud  # of the candidates
    tails: Float32Array
    traits: list[Axes]
    field: Float64Array  # for each candidate, the sum of its Euclidean and tail terms to the reference
    spacing: float  # the usual distance between neighbours

    @classmethod
    def of(cls, shard: Shard, rows: Rows) -> "ShardEnergy":
        cloud, count = rows.cloud.take(shard.places), len(shard.candidates)
        found = survey(cloud, shard.mass, count)
        spacing = max(float(np.minimum(found.apart.min(0), rows.scale).mean()), _LEAST_SPACING * rows.scale)
        traits = [trait_axis(isolation(found), shard.stands_for, tuning.ISOLATION_WEIGHT * spacing)]
        if rows.disagreement is not None:
            weight = tuning.DISAGREEMENT_WEIGHT * rows.scale
            traits.append(trait_axis(rows.disagreement[shard.candidates], shard.stands_for, weight))
        tails, tail_field = _tail_terms(rows.tails.take(shard.places, 1), shard)
        return cls(shard, cloud.first(count), tails, traits, found.field + tail_field, spacing)

    @classmethod
    def blank(cls, shard: Shard) -> "ShardEnergy":
        """For matching histograms alone."""
        count = len(shard.candidates)
        return cls(shard, PointCloud.blank(count), np.empty((0, count), np.float32), [], np.zeros(count), 0.0)

    def lower(self, histograms: list[Axes], slacks: Float64Array) -> None:
        """Swap the shard's chosen rows. The `histograms` are on the pool's rows, and want this shard's counts."""
        local = [axes.within(self.shard.candidates, self.spacing) for axes in histograms]
        axes, field = terms_of([*local, *self.traits])
        terms = Terms.of(self.cloud, axes, self.tails)
        descend(terms, self.field + field, self.shard.slots, slacks, self.spacing)


def _tail_terms(tails: Float32Array, shard: Shard) -> tuple[Float32Array, Float64Array]:
    """The candidates' tails, and for each the sum of its squared gaps to the reference's, less a constant."""
    tails = tails[tails.any(1)]
    sizes = np.sqrt(tails**2 @ np.abs(shard.mass))
    weighed = tails * (min(1, tuning.TAIL_ROWS / shard.peers) ** 0.5 / np.maximum(1, sizes / _MOST_TAIL))[:, None]
    totals = weighed @ shard.mass
    offered = weighed[:, : len(shard.candidates)]
    return offered.astype(np.float32), shard.mass.sum() * (offered**2).sum(0) - 2 * totals @ offered
