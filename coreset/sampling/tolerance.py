"""`--within`: find about the smallest subset in which every column is within a tolerance of the full dataset.

A column's distance is the Kolmogorov-Smirnov distance for numbers and dates, and total variation for categories.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from math import ceil

import numpy as np
import pyarrow as pa

from coreset.arrays import Float64Array, IntArray
from coreset.dataset.partitions import Partitions, as_read
from coreset.divergence import histogram_distance, normalize
from coreset.errors import CoresetError, Option
from coreset.features.categorical import factorize_levels, fold_case
from coreset.features.columns import Column
from coreset.features.numeric import NumericAxis
from coreset.io.interop import ArrowArray
from coreset.io.value_formats import parse_numbers
from coreset.options import Options, parse_share
from coreset.report.columns import worst_columns
from coreset.sampling.encoded import EncodedDataset
from coreset.sampling.problem import Problem
from coreset.sampling.sample import Sample, Within

_DISTANCE_TIMES_SIZE = 3  # A refined subset's largest distance is about this number divided by its size.
_CONVERGENCE_RATE = 0.8  # That distance falls as this power of the size. A random sample's falls as the square root.
_TARGET_SHARE = 0.9  # Each attempt aims at this share of the tolerance.
_CLOSE_ENOUGH = 0.8  # The search ends when an attempt comes between this share of the tolerance and all of it.
_MAX_ATTEMPTS = 3  # More are made only if none has met the tolerance.
_SIMULATIONS = 32  # This many random samples are simulated, to find the size that they would need.
_SIMULATED_ROWS = 10**8  # The size of each.


@dataclass(frozen=True)
class _ExactDistance:
    distance: float
    level_shares: Float64Array | None = None  # The dataset's share of each of the subset's levels, then of the rest.


@dataclass(frozen=True)
class _Attempt:
    sample: Sample
    distance: float  # The largest distance of any column.
    column: str
    exact_distances: dict[str, _ExactDistance]

    @property
    def size(self) -> int:
        return len(self.sample.chosen.rows)


def initial_size(options: Options, row_count: int) -> int:
    """Return the size from which the search starts."""
    return ceil(1 / (_parse_tolerance(options) / _DISTANCE_TIMES_SIZE + 1 / row_count))


def smallest_sample_within(problem: Problem, select: Callable[[Problem], Sample]) -> Sample:
    """Call `select` for several sizes. Each attempt's distance suggests the next size."""
    tolerance, total = _parse_tolerance(problem.options), problem.data.table.row_count
    kept = len(problem.constraints.kept)
    smallest, largest = max(1, kept), min(total - 1, kept + round(problem.counts.strata.free.sum()))
    size, best, last, attempts = problem.size, None, None, 0
    while smallest <= largest:
        sample = select(problem.with_size(min(max(size, smallest), largest)))
        last = _measure(problem, sample, tolerance)
        attempts += 1
        if last.distance <= tolerance:
            best, largest = last, last.size - 1
        else:
            smallest = last.size + 1
        if best and (attempts >= _MAX_ATTEMPTS or best.distance >= _CLOSE_ENOUGH * tolerance):
            break
        size = _next_size(last, tolerance * _TARGET_SHARE, total)
    if best is None:
        option = Option("within", str(problem.options.constraints.within))
        cause = f"No subset of fewer than all {total:,} rows of {problem.data.table.name} meets "
        closest = ""
        if last:
            closest = f' With {last.size:,} rows, the distance is {100 * last.distance:.2g}% in "{last.column}".'
        raise CoresetError(cause, option, f".{closest} Allow a larger distance.")
    random_rows = _equivalent_random_size(problem, best, tolerance)
    return replace(best.sample, within=Within(tolerance, best.distance, best.column, random_rows))


def _parse_tolerance(options: Options) -> float:
    given = options.constraints.within
    tolerance = parse_share(given)
    if not 0 < tolerance < 1:
        raise CoresetError(Option("within"), f' takes a distance below 100%, such as 1% or 0.01, not "{given}".')
    return tolerance


def _measure(problem: Problem, sample: Sample, tolerance: float) -> _Attempt:
    """Find the sample's largest distance.

    Histograms can show that the tolerance is missed, but not that it is met, so the values themselves are then read.
    Text, images and vectors have only histograms.
    """
    chosen = sample.chosen
    binned = worst_columns(problem.data.model.space, problem.counts.frequencies, chosen.frequencies, len(chosen.rows))
    distances = [(column["gap"], column["name"]) for column in binned]
    may_be_within = all(distance <= tolerance for distance, _ in distances)
    exact = _exact_distances(problem.data, chosen.rows) if may_be_within else {}
    distances += [(result.distance, name) for name, result in exact.items()]
    largest, column = max(distances, default=(0.0, ""))
    return _Attempt(sample, largest, column, exact)


def _next_size(last: _Attempt, target_distance: float, total: int) -> int:
    """Distances follow a power of 1/size - 1/total, which vanishes as the subset becomes the whole dataset."""
    ratio = target_distance / max(last.distance, 1e-9)
    variance_factor = (1 / last.size - 1 / total) * ratio ** (1 / _CONVERGENCE_RATE)
    return ceil(1 / (variance_factor + 1 / total))


def _equivalent_random_size(problem: Problem, best: _Attempt, tolerance: float) -> int:
    """Return the size at which half of all random samples meet the tolerance.

    It is extrapolated from simulations of very large samples, in which the columns are drawn independently.
    """
    rng, largest = np.random.default_rng(0), np.zeros(_SIMULATIONS)
    space, frequencies = problem.data.model.space, problem.counts.frequencies
    matched = {column.name for column in space.matched}
    for axis, counts in zip(space.axes, frequencies.columns, strict=True):
        if axis.name not in matched:
            continue
        exact = best.exact_distances.get(axis.name)
        if exact and exact.level_shares is not None:  # The histogram pools the rare levels, and these shares do not.
            counts = exact.level_shares
        counts = counts[counts > 1e-12]
        draws = rng.multinomial(_SIMULATED_ROWS, normalize(counts), _SIMULATIONS).astype(float)
        largest = np.maximum(largest, histogram_distance(counts, draws, isinstance(axis, NumericAxis)))
    with_replacement = _SIMULATED_ROWS * (float(np.median(largest)) / tolerance) ** 2
    return ceil(with_replacement / (1 + with_replacement / frequencies.rows))


class _KolmogorovSmirnov:
    """The distance is largest at or just before one of the subset's values, so only those need counting."""

    def __init__(self, column: Column, subset_cells: ArrowArray):
        self.column = column
        self.values = np.unique(parse_numbers(subset_cells, column.format))

    def count(self, cells: ArrowArray) -> IntArray:
        """Count the cells below each value, and those up to and including it. Missing values sort last."""
        ordered = np.sort(parse_numbers(cells, self.column.format))
        return np.array([np.searchsorted(ordered, self.values, "left"), np.searchsorted(ordered, self.values, "right")])

    def distance(self, subset_shares: Float64Array, dataset_shares: Float64Array) -> _ExactDistance:
        return _ExactDistance(float(np.abs(subset_shares - dataset_shares).max()))


class _TotalVariation:
    """The distance is the share that the subset has in excess, so only the subset's own levels need counting."""

    def __init__(self, column: Column, subset_cells: ArrowArray):
        self.column = column
        self.levels = list(self._count_all_levels(subset_cells))

    def count(self, cells: ArrowArray) -> IntArray:
        counts = self._count_all_levels(cells)
        return np.array([counts.get(level, 0) for level in self.levels])

    def distance(self, subset_shares: Float64Array, dataset_shares: Float64Array) -> _ExactDistance:
        excess = float((subset_shares - dataset_shares).clip(0).sum())
        return _ExactDistance(excess, np.append(dataset_shares, 1 - dataset_shares.sum()))

    def _count_all_levels(self, cells: ArrowArray) -> dict[str, int]:
        codes, names = factorize_levels(cells, self.column.format, self.column.case_sensitive)
        levels = [fold_case(name, self.column.case_sensitive) for name in names]
        return dict(zip(levels, np.bincount(codes).tolist(), strict=True))


_Statistic = _KolmogorovSmirnov | _TotalVariation
_STATISTICS: dict[str, type[_Statistic]] = {
    "number": _KolmogorovSmirnov,
    "date": _KolmogorovSmirnov,
    "category": _TotalVariation,
}


def _exact_distances(data: EncodedDataset, rows: IntArray) -> dict[str, _ExactDistance]:
    """Measure each matched column of numbers, dates or categories from its values, in one pass over the table."""
    sources = data.model.sources
    columns = {sources[column.name]: column for column in data.model.space.matched if column.kind in _STATISTICS}
    if not columns:
        return {}
    subset = data.table.take(rows, list(columns))
    statistics = [_STATISTICS[column.kind](column, subset[name]) for name, column in columns.items()]
    partitions = Partitions(data.table, list(columns), as_read, data.resources)
    by_partition = partitions.map("Checking", partial(_count_batch, statistics))
    totals = next(by_partition)
    for counts in by_partition:
        totals = list(map(np.add, totals, counts))
    return {
        statistic.column.name: statistic.distance(in_subset / len(rows), in_dataset / data.table.row_count)
        for statistic, in_subset, in_dataset in zip(statistics, _count_batch(statistics, subset), totals, strict=True)
    }


def _count_batch(statistics: Sequence[_Statistic], batch: pa.Table) -> list[IntArray]:
    return [statistic.count(cells) for statistic, cells in zip(statistics, batch.columns, strict=True)]
