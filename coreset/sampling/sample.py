"""`Sample`: the rows that a purpose chose, and the weights under which a mean over them estimates the population's.

A row's design weight is its sampling weight over its inclusion probability (Horvitz and Thompson, 1952). Kept rows,
excluded rows and a target leave parts of the population with too little probability, so the weights are then raked to
the population's histograms (Deming and Stephan, 1940). `kept_surplus` belongs to refinement, and is here because it
uses the same margins.
"""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from coreset.arrays import BinArray, BoolArray, Float64Array, IntArray
from coreset.divergence import FrequencyVectors
from coreset.errors import CoresetError, Option
from coreset.model.fitted import FittedModel
from coreset.optimize.pool import CandidatePool, Metric
from coreset.sampling.problem import Problem
from coreset.sampling.quotas import Quotas
from coreset.sampling.trials import Trials

if TYPE_CHECKING:
    from coreset.estimation.design import SampleDesign

_MAX_AXES = 64  # The weights are raked on at most this many histograms.
_MAX_MARGIN_CATEGORIES = 20  # The bins of each are merged into at most this many categories.
_MIN_ROWS_PER_CATEGORY = 20  # Thinner categories would give extreme weights.
_ITERATIONS = 8  # Both raking and `kept_surplus` take this many steps toward their fixed point.
_MIN_WEIGHT = 1e-9  # With it, a kept row of no weight can still stand in where there is no other row.
_FEW_ROWS_IN_CLASS = 10  # A class that gets fewer rows gets a note.
_WEIGHT_TOLERANCE = 1e-9  # Weights that differ by less than this share differ only by rounding.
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
    gap: float  # The largest distance (KS or total variation) of a column from the full dataset's.
    column: str  # The column that has it.
    random_rows: int  # The size at which half of all random samples meet the tolerance.


@dataclass(frozen=True)
class Sample:
    """What a purpose returns: row numbers and weights, with the evidence that the result reports."""

    chosen: ChosenRows
    weights: Float64Array | None  # They are None if no weights make the rows representative.
    quotas: Quotas
    trials: Trials
    notes: Sequence[str] = ()
    is_refined: bool = False
    facts: Mapping[str, Any] = field(default_factory=dict)  # The purpose's own entries in the result's JSON.
    within: Within | None = None  # How the size was found from a tolerance.
    radius: float | None = None  # The covering radius, if the rows were chosen to make it small.
    design: "SampleDesign | None" = None  # The inclusion probabilities, if it is a probability sample.
    design_error: CoresetError | None = None  # Why no confidence interval from that design would hold, if none would.
    carried_columns: Mapping[str, NDArray[Any]] = field(default_factory=dict)  # The answers of earlier rounds.
    suspected_errors: Mapping[str, NDArray[Any]] | None = None  # The columns of `Selection.label_errors`.
    blank_columns: Sequence[str] = ()  # A tabular output gets these empty columns, for the user to fill in.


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
            class_counts=np.bincount(chosen.classes, minlength=self.class_count),
            design_weights=_broadcast_if_equal(chosen.weight),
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


def _broadcast_if_equal(weights: Float64Array) -> Float64Array:
    """Weights that are equal but for rounding become one broadcast value, which takes no memory."""
    if len(weights) and np.ptp(weights) <= _WEIGHT_TOLERANCE * weights[0]:
        return np.broadcast_to(weights[0], len(weights))
    return weights


def _concatenate_weights(pieces: list[Float64Array]) -> Float64Array:
    """Join the partitions' weights, as one broadcast value if they are all equal."""
    extremes = np.array([(piece.min(), piece.max()) for piece in pieces if len(piece)])
    if np.ptp(extremes) <= _WEIGHT_TOLERANCE * extremes.max():
        return np.broadcast_to(extremes.max(), sum(map(len, pieces)))
    return np.concatenate(pieces)


def small_class_notes(problem: Problem, chosen: ChosenRows) -> list[str]:
    """Say so if proportional allocation left some classes with very few rows."""
    auxiliary, request = problem.data.auxiliary, problem.request
    if not auxiliary.strata or auxiliary.group or request.min_per_class or request.balance:
        return []
    is_small = (chosen.class_counts < _FEW_ROWS_IN_CLASS) & (chosen.class_counts < problem.counts.class_counts)
    if not is_small.any():
        return []
    fix = Option("min_per_class")
    return [f"{is_small.sum():,} of the classes got fewer than {_FEW_ROWS_IN_CLASS} rows. {fix} sets a minimum."]


class _Margin(NamedTuple):
    """One histogram axis, with its bins merged into a few categories for raking."""

    category: IntArray  # Each row's category.
    totals: Float64Array  # The number of rows that each category should have.


def normalize_weights(weights: Float64Array) -> Float64Array:
    """Scale weights to a mean of 1. Equal weights take no memory."""
    return np.broadcast_to(1.0, len(weights)) if weights.min() == weights.max() else weights / weights.mean()


def raking_axes(problem: Problem) -> list[int]:
    """Return the histogram axes to rake on. There are none if the design weights need no correction."""
    if len(problem.constraints.kept) or len(problem.constraints.excluded) or problem.target:
        return problem.data.metric.spaced_axes(_MAX_AXES)
    return []


def calibrate_weights(problem: Problem, chosen: ChosenRows) -> tuple[Float64Array, float]:
    """Return weights with a mean of 1, and the largest total variation distance that they leave on any margin."""
    rows, design_weights, axes = chosen.rows, chosen.design_weights, raking_axes(problem)
    if not axes:
        return normalize_weights(design_weights), 0.0
    population = problem.population_frequencies
    totals = population.scaled(len(rows)).columns[axes]
    is_ordered = np.isin(axes, problem.data.metric.ordered_axes)
    margins = list(map(_build_margin, chosen.raking_bins, totals, is_ordered))
    weights = _rake(design_weights + _MIN_WEIGHT, np.isin(rows, problem.constraints.kept), margins)
    errors = [np.abs(np.bincount(category, weights, len(totals)) - totals).sum() / 2 for category, totals in margins]
    # No weights can reach the part of a target that lies where the dataset has no row.
    unsupported = (population.columns * (problem.counts.frequencies.columns == 0))[axes].sum(1).max() / population.rows
    return weights, float(max(max(errors) / len(rows), unsupported))


def weight_notes(problem: Problem, weights: Float64Array, residual_error: float = 0.0) -> list[str]:
    """Say so if a mean over the rows needs their weights, or is biased even with them."""
    notes = []
    if weights.min() != weights.max():
        cause = "Some rows represent more of the dataset than others"
        if problem.quotas.is_disproportionate:
            cause = "The class shares differ from the dataset's on purpose"
        notes.append(f"{cause}, so a mean needs weights. {Option('write_weights', 'NAME')} adds them.")
    if residual_error > NOTABLE_SHARE:
        unrepresented = f"{residual_error:.0%} of the rows to represent have no similar row in the subset"
        notes.append(f"{unrepresented}, so even weighted means may be biased.")
    return notes


def _rake(weights: Float64Array, is_kept: BoolArray, margins: list[_Margin]) -> Float64Array:
    """Fit the weights to the margins by iterative proportional fitting.

    Kept rows were not drawn at random and may be unlike any other, so they gain weight only where no drawn row can.
    """
    weights = weights / weights.mean()
    for _ in range(_ITERATIONS):
        for category, totals in margins:
            is_fixed = is_kept & (np.bincount(category, ~is_kept) > 0)[category]
            fixed = np.bincount(category, weights * is_fixed, len(totals))
            adjustable = np.bincount(category, weights * ~is_fixed, len(totals))
            factors = np.maximum(totals - fixed, 0) / np.maximum(adjustable, 1e-300)
            weights = np.where(is_fixed, weights, weights * factors[category] + _MIN_WEIGHT)
    return weights / weights.mean()


def _build_margin(bins: BinArray, bin_totals: Float64Array, is_ordered: bool) -> _Margin:
    category_size = max(_MIN_ROWS_PER_CATEGORY, bin_totals.sum() / _MAX_MARGIN_CATEGORIES)
    midpoints = _cumulative_totals(bin_totals, is_ordered) - bin_totals / 2
    last_category = max(0, int(bin_totals.sum() / category_size + 1e-6) - 1)
    bin_category = (midpoints // category_size).astype(np.int64).clip(max=last_category)
    return _Margin(bin_category[bins], np.bincount(bin_category, bin_totals))


def _cumulative_totals(bin_totals: Float64Array, is_ordered: bool) -> Float64Array:
    """Return the total up to the end of each bin. Unordered bins are taken from the commonest down."""
    order = np.arange(len(bin_totals)) if is_ordered else np.argsort(-bin_totals, kind="stable")
    return np.cumsum(bin_totals[order])[np.argsort(order)]


def kept_surplus(pool: CandidatePool, reference: FrequencyVectors, metric: Metric) -> Float64Array:
    """Return, for each kept row, the fraction of it that exceeds the quota of its region. Other rows get 0.

    New rows must not compensate for this surplus. They could do so only by leaving some region empty, and then no
    weights could make the subset representative.
    """
    kept = np.flatnonzero(pool.kept)
    allowance = np.full(len(kept), np.inf)
    for axis in metric.spaced_axes(_MAX_AXES):
        on_axis = _quota_per_kept_row(pool.bins[axis, kept], reference.columns[axis], axis in metric.ordered_axes)
        allowance = np.minimum(allowance, on_axis)
    surplus = np.zeros(len(pool))
    for _ in range(_ITERATIONS):  # The surplus shrinks every region's quota, which adds to the surplus.
        surplus[kept] = 1 - np.minimum(1, allowance * (1 - surplus.sum() / reference.rows))
    return surplus


def _quota_per_kept_row(bins: BinArray, bin_totals: Float64Array, is_ordered: bool) -> Float64Array:
    """Share among the kept rows of each category the quota of the range of bins that they span.

    So the largest values of a tail, if they are kept on purpose, do not stand for the rest of that tail.
    """
    category, totals = _build_margin(bins, bin_totals, is_ordered)
    ends = _cumulative_totals(bin_totals, is_ordered)
    first, last = np.full(len(totals), np.inf), np.zeros(len(totals))
    np.minimum.at(first, category, (ends - bin_totals)[bins])
    np.maximum.at(last, category, ends[bins])
    return np.minimum(totals, last - first + 1)[category] / np.bincount(category)[category]
