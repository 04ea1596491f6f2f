"""Chosen rows, gathered from the partitions."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from coreset.divergence.counting import Bins
from coreset.estimation.design import Design
from coreset.model.reference import Counts, Reference
from coreset.search.pool import Pool
from coreset.search.shares import Floats, Ints
from coreset.selection.lesson import Lesson


@dataclass(frozen=True)
class Subset:
    rows: Ints  # sorted
    counts: Counts
    class_rows: Ints
    weights: Floats  # as the chances give them, on the scale of the parent's rows
    bins: Bins  # on the axes that weights may be mended on
    is_refined: bool = False
    unreached: float = 0.0  # the share of the parent that had no chance, as its groups are larger than the subset
    design: Design | None = None  # if the rows were drawn by lot
    lesson: Lesson | None = None  # if a teacher chose the rows


@dataclass(frozen=True)
class Recorder:
    """Notes down a pool's chosen rows, so that the pool can go."""

    reference: Reference
    class_count: int
    axes: list[int]  # those on which each row's bin is kept

    def __call__(self, pool: Pool) -> Subset:
        chosen = pool.take(np.flatnonzero(pool.drawn | pool.pinned))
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


def _packed(weights: Floats) -> Floats:
    """Equal weights take no memory."""
    if len(weights) and np.ptp(weights) <= 1e-9 * weights[0]:
        return np.broadcast_to(weights[0], len(weights))
    return weights


def _joined(weights: list[Floats]) -> Floats:
    ends = np.array([(piece.min(), piece.max()) for piece in weights if len(piece)])
    if np.ptp(ends) <= 1e-9 * ends.max():
        return np.broadcast_to(ends.max(), sum(map(len, weights)))
    return np.concatenate(weights)
