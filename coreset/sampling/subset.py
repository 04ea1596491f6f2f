"""Chosen rows, gathered from the partitions."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from coreset.arrays import BinArray, Float64Array, IntArray
from coreset.estimation.design import SampleDesign
from coreset.model.reference import FrequencyVectors, Reference
from coreset.optimize.pool import CandidatePool
from coreset.sampling.lesson import Lesson


@dataclass(frozen=True)
class Subset:
    rows: IntArray  # sorted
    counts: FrequencyVectors
    class_rows: IntArray
    weights: Float64Array  # as the chances give them, on the scale of the parent's rows
    bins: BinArray  # on the axes that weights may be mended on
    is_refined: bool = False
    unreached: float = 0.0  # the share of the parent that had no chance, as its groups are larger than the subset
    design: SampleDesign | None = None  # if the rows were drawn by lot
    lesson: Lesson | None = None  # if a teacher chose the rows


@dataclass(frozen=True)
class Recorder:
    """Notes down a pool's chosen rows, so that the pool can go."""

    reference: Reference
    class_count: int
    axes: list[int]  # those on which each row's bin is kept

    def __call__(self, pool: CandidatePool) -> Subset:
        chosen = pool.take(np.flatnonzero(pool.selected | pool.kept))
        counts = self.reference.count(chosen.bins, chosen.latent)
        class_rows = np.bincount(chosen.keys[0], minlength=self.class_count)
        return Subset(chosen.rows, counts, class_rows, _packed(chosen.weight), chosen.bins[self.axes])


def collect(pieces: Iterable[Subset]) -> Subset:
    """A bytearray grows in place, where joining a list of arrays would hold a large subset twice."""
    rows, weights, bins, counts, class_rows = bytearray(), [], [], None, np.zeros(1, np.int64)
    for piece in pieces:
        rows += piece.rows.astype(np.int64, copy=False).tobytes()
        counts = counts + piece.counts if counts else piece.counts
        class_rows = class_rows + piece.class_rows
        weights.append(piece.weights)
        bins.append(piece.bins)
    assert counts is not None
    return Subset(np.frombuffer(rows, np.int64), counts, class_rows, _joined(weights), np.hstack(bins))


def _packed(weights: Float64Array) -> Float64Array:
    """Equal weights take no memory."""
    if len(weights) and np.ptp(weights) <= 1e-9 * weights[0]:
        return np.broadcast_to(weights[0], len(weights))
    return weights


def _joined(weights: list[Float64Array]) -> Float64Array:
    ends = np.array([(piece.min(), piece.max()) for piece in weights if len(piece)])
    if np.ptp(ends) <= 1e-9 * ends.max():
        return np.broadcast_to(ends.max(), sum(map(len, weights)))
    return np.concatenate(weights)
