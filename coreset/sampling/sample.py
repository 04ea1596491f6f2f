"""`Sample`: the rows that a purpose chose, and how they are gathered from the partitions."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import numpy as np

from coreset.arrays import BinArray, Float64Array, IntArray
from coreset.errors import CoresetError
from coreset.model.fitted import FittedModel
from coreset.model.frequencies import FrequencyVectors
from coreset.optimize.pool import CandidatePool
from coreset.sampling.problem import Problem
from coreset.sampling.quotas import Quotas
from coreset.sampling.trials import Trials

if TYPE_CHECKING:
    from coreset.estimation.design import SampleDesign

_FEW_ROWS_IN_CLASS = 10
NOTABLE_SHARE = 0.02  # An error in a share of the data gets a note if it is larger than this.


@dataclass(frozen=True)
class ChosenRows:
    """Row numbers, with the little that must be remembered of the rows once their partitions are gone."""

    rows: IntArray  # They are sorted.
    frequencies: FrequencyVectors
    class_counts: IntArray
    design_weights: Float64Array  # How many rows of the dataset each one stands for, before any raking.
    raking_bins: BinArray  # Their bins on the axes that the weights will be raked on.


@dataclass(frozen=True)
class Within:
    """How a subset met the tolerance of `--within`."""

    tolerance: float
    gap: float  # The largest distance between a column of the subset and that of the dataset.
    column: str  # The column that has it.
    random_rows: int  # The size at which half of all random samples meet the tolerance.


@dataclass(frozen=True)
class Sample:
    """What a purpose returns: row numbers and weights, with the evidence that the result reports."""

    chosen: ChosenRows
    weights: Float64Array | None  # They have a mean of 1. They are None if no weights make the rows representative.
    quotas: Quotas
    trials: Trials
    notes: Sequence[str] = ()
    is_refined: bool = False
    facts: Mapping[str, Any] = field(default_factory=dict)  # The purpose's own entries in the result's JSON.
    within: Within | None = None  # How the size was found from a tolerance.
    design: "SampleDesign | None" = None  # The inclusion probabilities, if it is a probability sample.
    design_error: CoresetError | None = None  # Why no confidence interval from that design would hold, if none would.
    suspected_errors: IntArray | None = None  # Rows with suspected label errors, the most suspect first.


@dataclass(frozen=True)
class RowRecorder:
    """Records the selected and the kept rows of a pool. It is small enough to send to a cluster's workers."""

    model: FittedModel
    class_count: int
    raking_axes: list[int]

    @classmethod
    def for_problem(cls, problem: Problem, raking_axes: Sequence[int] = ()) -> "RowRecorder":
        return cls(problem.data.model, len(problem.counts.class_names), list(raking_axes))

    def record(self, pool: CandidatePool) -> ChosenRows:
        chosen = pool.take(np.flatnonzero(pool.selected | pool.kept))
        return ChosenRows(
            rows=chosen.rows,
            frequencies=self.model.count(chosen.bins, chosen.latent),
            class_counts=np.bincount(chosen.keys[0], minlength=self.class_count),
            design_weights=_concatenate_weights([chosen.weight]),
            raking_bins=chosen.bins[self.raking_axes],
        )


def concatenate_chosen(pieces: Iterable[ChosenRows]) -> ChosenRows:
    """Join the chosen rows of consecutive partitions."""
    rows = bytearray()  # It grows in place, whereas joining a list of arrays would hold a large subset twice.
    weights, bins, frequencies, class_counts = [], [], None, np.zeros(1, np.int64)
    for piece in pieces:
        rows += piece.rows.astype(np.int64, copy=False).tobytes()
        frequencies = frequencies + piece.frequencies if frequencies else piece.frequencies
        class_counts = class_counts + piece.class_counts
        weights.append(piece.design_weights)
        bins.append(piece.raking_bins)
    assert frequencies is not None
    row_numbers = np.frombuffer(rows, np.int64)
    return ChosenRows(row_numbers, frequencies, class_counts, _concatenate_weights(weights), np.hstack(bins))


def _concatenate_weights(pieces: list[Float64Array]) -> Float64Array:
    """Weights that are equal but for rounding become one broadcast value, which takes no memory."""
    extremes = np.array([(piece.min(), piece.max()) for piece in pieces if len(piece)])
    if len(extremes) and np.ptp(extremes) <= 1e-9 * extremes.max():
        return np.broadcast_to(extremes.max(), sum(map(len, pieces)))
    return np.concatenate(pieces)


def small_class_notes(problem: Problem, chosen: ChosenRows) -> list[str]:
    """Say so if proportional allocation left some classes with very few rows."""
    if not problem.data.auxiliary.strata or problem.request.min_per_class or problem.request.balance:
        return []
    is_small = (chosen.class_counts < _FEW_ROWS_IN_CLASS) & (chosen.class_counts < problem.counts.class_counts)
    if not is_small.any():
        return []
    return [
        f"{is_small.sum():,} of the classes got under {_FEW_ROWS_IN_CLASS} rows. --min-per-class N gives each more."
    ]
