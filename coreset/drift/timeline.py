"""Place a table's rows in time: the periods of the calendar, and how many rows fall in each."""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import pyarrow as pa

from coreset.arrays import BoolArray, Float64Array, IntArray, no_rows, run_starts
from coreset.dataset.partitions import Partitions, as_read
from coreset.io.table import Table
from coreset.io.value_formats import ValueFormat, parse_numbers
from coreset.options import ResourceOptions

HOUR_SECONDS = 3_600
DAY_SECONDS = 86_400
_TICK_SECONDS = 600  # A timeline counts the rows in steps of this length.
_MAX_SECONDS = 1e12  # No calendar reaches further from 1970.
_FIRST_MONDAY = -3 * DAY_SECONDS  # The first of January 1970 was a Thursday.
_MIN_SHARE_IN_PERIOD = 0.85  # Data is one period if this share of its rows fits in one. The rest may be late.
_TAIL_SHARE = 0.02  # The extent of the times leaves out this share of the rows at each end.
_FENCE_RANGES = 10  # A time is an outlier if it lies this many interquartile ranges beyond the quartiles.
_PARTIAL_MARGIN = 0.1  # A first or last period may be partial if it is shorter than the others by this share.
_PARTIAL_ROW_SHARE = 0.9  # It is partial if it also has less than this share of their usual rows.


@dataclass(frozen=True)
class PeriodLength:
    """A length of period. Periods are in UTC if the times have a zone, and weeks start on Monday."""

    name: str
    seconds: int  # A month counts as 31 days.
    cycles: tuple[int, ...]  # A pattern may repeat after this many periods. Each divides the last.
    window: int  # The slow level of a figure is its median over this many periods.

    @property
    def with_article(self) -> str:
        return f"an {self.name}" if self.name == "hour" else f"a {self.name}"

    def index(self, seconds: Float64Array) -> IntArray:
        """Return the number of the period in which each time lies."""
        if self.name == "month":
            return seconds.astype(np.int64).astype("datetime64[s]").astype("datetime64[M]").astype(np.int64)
        return ((seconds - _FIRST_MONDAY) // self.seconds).astype(np.int64)

    def start(self, indices: IntArray) -> np.ndarray:
        """Return the time at which each period starts."""
        if self.name == "month":
            return indices.astype("datetime64[M]").astype("datetime64[s]")
        return (indices * self.seconds + _FIRST_MONDAY).astype("datetime64[s]")

    def label(self, index: int) -> str:
        """Name a period by its start, such as "2024-03-01 14:00", "2024-03-01" or "2024-03"."""
        start = self.start(np.array([index]))[0]
        if self.name == "hour":
            return str(start.astype("datetime64[m]")).replace("T", " ")
        return str(start.astype("datetime64[M]" if self.name == "month" else "datetime64[D]"))


PERIODS = {
    "hour": PeriodLength("hour", HOUR_SECONDS, (24, 168), 49),
    "day": PeriodLength("day", DAY_SECONDS, (7,), 15),
    "week": PeriodLength("week", 7 * DAY_SECONDS, (), 7),
    "month": PeriodLength("month", 31 * DAY_SECONDS, (), 5),
}


@dataclass(frozen=True)
class Clock:
    """Reads a table's time column."""

    source: str
    format: ValueFormat
    seconds_per_unit: float

    def read(self, batch: pa.Table) -> Float64Array:
        """Return each row's seconds since 1970, or NaN."""
        seconds = parse_numbers(batch[self.source], self.format) * self.seconds_per_unit
        return np.where(np.abs(seconds) < _MAX_SECONDS, seconds, np.nan)


@dataclass(frozen=True)
class Timeline:
    """How a table's rows are spread over time, to the nearest ten minutes."""

    seconds: IntArray  # These are the starts of the steps that have rows, in order.
    counts: IntArray
    total: int  # This includes the rows that have no time, and those that were left out.

    @classmethod
    def read(cls, table: Table, clock: Clock, resources: ResourceOptions) -> "Timeline":
        partitions = Partitions(table, [clock.source], as_read, resources)
        ticks, counts = no_rows(), no_rows()
        for batch_ticks, batch_counts in partitions.map("Reading the times", partial(_count_ticks, clock)):
            ticks, positions = np.unique(np.append(ticks, batch_ticks), return_inverse=True)
            counts = np.bincount(positions, np.append(counts, batch_counts), len(ticks)).astype(np.int64)
        return cls(ticks * _TICK_SECONDS, counts, table.row_count)

    @property
    def rows(self) -> int:
        return int(self.counts.sum())

    @property
    def resolution(self) -> float:
        """The usual step from one time to the next, or 0 if that is too short to see."""
        step = float(np.median(np.diff(self.seconds))) if len(self.seconds) > 1 else 0.0
        return step if step > _TICK_SECONDS else 0.0

    @property
    def extent(self) -> float:
        """The seconds between the first and the last of the bulk of the rows."""
        return self.quantile(1 - _TAIL_SHARE) - self.quantile(_TAIL_SHARE)

    def quantile(self, share: float) -> float:
        return float(self.seconds[np.searchsorted(self.counts.cumsum(), share * self.rows)])

    def between(self, first: float, last: float) -> "Timeline":
        is_inside = (self.seconds >= first) & (self.seconds <= last)
        return replace(self, seconds=self.seconds[is_inside], counts=self.counts[is_inside])

    def without_outliers(self) -> "Timeline":
        """Leave out the times that are far from all the others, such as those that were reset to 1970."""
        low, high = self.quantile(0.25), self.quantile(0.75)
        margin = _FENCE_RANGES * (high - low + DAY_SECONDS)
        return self.between(low - margin, high + margin)

    def fits_in(self, period: PeriodLength, resolution: float) -> bool:
        """Tell whether nearly all rows lie within the length of one period, wherever it starts."""
        ends = np.searchsorted(self.seconds, self.seconds + period.seconds - resolution, side="right")
        cumulative = np.append(0, self.counts.cumsum())
        return bool((cumulative[ends] - cumulative[:-1]).max() >= _MIN_SHARE_IN_PERIOD * self.rows)

    def count_periods(self, period: PeriodLength) -> tuple[IntArray, IntArray, BoolArray]:
        """Return the periods that have rows, how many each has, and whether the data starts or ends within it."""
        indices = period.index(self.seconds)
        starts = run_starts(indices)
        rows = np.add.reduceat(self.counts, starts)
        offsets = self.seconds - period.start(indices).astype(np.int64)
        openings, closings = offsets[starts], np.maximum.reduceat(offsets, starts)
        is_partial = np.zeros(len(starts), bool)
        if len(starts) > 1:
            margin = _PARTIAL_MARGIN * period.seconds
            is_partial[0] = openings[0] > np.quantile(openings[1:], 0.9) + margin
            is_partial[-1] = closings[-1] < np.quantile(closings[:-1], 0.1) - margin
            is_partial &= rows < _PARTIAL_ROW_SHARE * np.quantile(rows, 0.5, method="higher")
        return indices[starts], rows, is_partial


def _count_ticks(clock: Clock, batch: pa.Table) -> tuple[IntArray, IntArray]:
    seconds = clock.read(batch)
    return np.unique((seconds[~np.isnan(seconds)] // _TICK_SECONDS).astype(np.int64), return_counts=True)
