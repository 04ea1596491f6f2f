"""Judge the current data by the reference's history: cut it into periods, and check each figure's normal range."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields
from functools import cached_property

import numpy as np

from coreset.arrays import BoolArray, Float64Array, IntArray
from coreset.drift.figures import (
    KINDS,
    MOVED_BY_TREND,
    OF_WHOLE_PERIODS,
    ONLY_TOO_HIGH,
    RELATIONS,
    FigureNamer,
    from_scale,
    to_scale,
)
from coreset.drift.findings import CURRENT_PREFIX, DRIFT, PASS, TOO_FEW_ROWS, Alarm, PeriodFinding, Thresholds
from coreset.drift.history import HistoryLearner
from coreset.drift.measuring import FigureMeter, Grouping, relation_values
from coreset.drift.normal import Decomposition, decompose
from coreset.drift.period_samples import MIN_PERIOD_ROWS
from coreset.drift.relations import CodedColumn, measure_relation
from coreset.drift.timeline import DAY_SECONDS, PERIODS, Clock, PeriodLength, Timeline
from coreset.errors import pluralize
from coreset.features.table_sample import TableSample
from coreset.io.table import Table
from coreset.model.fitted import FittedModel
from coreset.model.profile import Figure, History
from coreset.options import DEFAULT_TOLERANCE, ResourceOptions
from coreset.report.document import abbreviate_list
from coreset.report.histograms import format_percent
from coreset.runtime.context import EmbeddingRuntime

_STANDARD_ERRORS = 4  # A change that sampling could explain never raises an alarm.
_SHARE_PER_DEVIATION = 0.6  # Moving values by a standard deviation changes a share by about this, on its scale.
_YEARLY_GROWTH = 2  # The volume may grow by this factor, since a falling season can hide its growth in the history.
_MIN_FILLED_SHARE = 0.55  # Data that spans less of a week or a month is cut into shorter periods.
_MIN_LENGTH_RATIO = 4  # By default, longer data is cut into periods only if the history is this many times as long.
_MIN_DAYS_BEFORE = 90  # A date may lie this long before the history, or as long as the history is.
_MIN_DAYS_AFTER = 730  # It may lie this long after it, or three times as long as the history is.
_MIN_END_PERIOD_SHARE = 0.02  # Periods at either end with less than this share of the usual rows are skipped.
_EXPECTED_SHARE = 0.9  # A weekday or an hour is expected to have rows if it did in this share of the history.
_KIND_ORDER = {kind: rank for rank, kind in enumerate(KINDS)}


@dataclass(frozen=True)
class Ranges:
    """Figures with their normal ranges. Each array has the shape (figures, periods)."""

    indices: IntArray
    values: Float64Array
    low: Float64Array
    high: Float64Array
    excess: Float64Array  # This is the distance from the centre over that of the range's end. Above 1, it is an alarm.

    @classmethod
    def join(cls, parts: Sequence["Ranges"]) -> "Ranges":
        """Put the periods of several datasets in order of time."""
        arrays = [np.concatenate([getattr(part, field.name) for part in parts], axis=-1) for field in fields(cls)]
        order = np.argsort(arrays[0], kind="stable")
        return cls(*(array[..., order] for array in arrays))


class Norms:
    """What is normal for a period of one length."""

    def __init__(self, history: History, period: PeriodLength, thresholds: Thresholds, namer: FigureNamer):
        series = next(series for series in history.series if series.period == period.name)
        assert series.values is not None
        self.period = period
        self.figures = history.figures
        self.namer = namer
        self.indices = series.indices
        self.values = series.values
        self._parts: Decomposition = decompose(self._to_scale(series.values), series.indices, period)
        kinds = [KINDS[figure.kind] for figure in self.figures]
        spreads = np.array([figure.spread for figure in self.figures])
        tolerances = np.array([_tolerance_of(figure, thresholds) for figure in self.figures])
        self._min_change = (spreads * tolerances * [kind.min_change for kind in kinds])[:, None]
        self._noise = (spreads * [kind.noise for kind in kinds])[:, None]
        self._max_extreme = np.array([kind.max_extreme for kind in kinds])[:, None]
        self._extreme = _share_bursts(self.figures, self._parts.extreme)
        self._is_load = np.array([kind.is_load for kind in kinds])[:, None]
        self._is_judged = np.array([_is_judged(figure, period, thresholds) for figure in self.figures])

    def _to_scale(self, values: Float64Array) -> Float64Array:
        return np.array([to_scale(figure, row) for figure, row in zip(self.figures, values, strict=True)])

    def _from_scale(self, values: Float64Array) -> Float64Array:
        return np.array([from_scale(figure, row) for figure, row in zip(self.figures, values, strict=True)])

    def judge(self, indices: IntArray, values: Float64Array, rows: Float64Array) -> Ranges:
        """Find the normal ranges in these periods. `rows` counts the rows behind each of the values."""
        parts = self._parts
        centre = parts.centre(indices)
        rows = np.vstack([np.exp(centre[:1]), rows[1:]])  # The noise of a count depends on what is expected.
        sampling = _STANDARD_ERRORS * self._noise / np.sqrt(np.fmax(rows, 1))
        usual = np.maximum(parts.noise[:, None], np.minimum(self._extreme[:, :, None], self._max_extreme))
        noise = np.maximum(usual, sampling)
        reach = parts.reach(indices, self.period.window)
        # No slow trend, not even a fault that lasted for weeks of the history, excuses a plainly broken load.
        reach = np.where(self._is_load, np.clip(self._max_extreme - noise, 0, reach), reach)
        below, above = np.maximum(noise + reach, self._min_change)
        years_after = np.maximum(indices - self.indices[-1], 0) * self.period.seconds / (365 * DAY_SECONDS)
        level_moves: dict[str, Float64Array] = {}
        for index, figure in enumerate(self.figures):
            if figure.kind == "typical":
                level_moves[figure.column] = np.nan_to_num(reach[:, index].max(axis=0)) / figure.spread
            elif figure.kind in ("rows", "distinct"):
                above[index] += years_after * np.log(_YEARLY_GROWTH)
            elif figure.kind in MOVED_BY_TREND:
                for side in (below, above):
                    side[index] = np.hypot(side[index], _SHARE_PER_DEVIATION * level_moves[figure.column])
            elif figure.kind in ONLY_TOO_HIGH:
                below[index] = np.inf
            elif figure.kind in RELATIONS:
                # A relation may grow stronger. Its noise has a long tail the other way, since it cannot exceed 1.
                weaker, stronger = (below, above) if figure.value > 0 else (above, below)
                weaker[index] = np.maximum(weaker[index], np.minimum(2 * usual[:, index].max(), abs(centre[index]) / 2))
                stronger[index] = np.inf

        change = self._to_scale(values) - centre
        excess = np.abs(change) / np.maximum(np.where(change < 0, below, above), 1e-9)
        excess = np.where(self._is_judged[:, None] & ~np.isnan(excess), excess, 0)
        return Ranges(indices, values, self._from_scale(centre - below), self._from_scale(centre + above), excess)

    def judge_history(self) -> Ranges:
        """Return the history's own periods with their ranges."""
        return self.judge(self.indices, self.values, np.broadcast_to(self.values[0], self.values.shape))

    def rank_figures(self, excess: Float64Array) -> list[int]:
        """List the figures that raised an alarm, the likeliest cause first, and then the others, the nearest first."""
        ranks = np.where(excess > 1, [_KIND_ORDER[figure.kind] for figure in self.figures], len(KINDS))
        return np.lexsort((-excess, ranks)).tolist()

    def find_alarms(self, ranges: Ranges, position: int) -> list[Alarm]:
        excess = ranges.excess[:, position]
        count = int(np.count_nonzero(excess > 1))
        failed = self.rank_figures(excess)[:count] if count else []
        return [self.make_alarm(ranges, index, position) for index in failed]

    def make_alarm(self, ranges: Ranges, index: int, position: int) -> Alarm:
        value, low, high = (float(array[index, position]) for array in (ranges.values, ranges.low, ranges.high))
        return _make_alarm(self.namer, self.figures[index], value, low, high, f"a normal {self.period.name}")

    def missing_periods(self, indices: IntArray) -> IntArray:
        """Return the periods that these skip, except those such as Sundays that the history usually lacks too."""
        cycle = max(self.period.cycles, default=1)
        calendar = np.arange(self.indices[0], self.indices[-1] + 1)
        filled, total = (np.bincount(each % cycle, minlength=cycle) for each in (self.indices, calendar))
        skipped = np.setdiff1d(np.arange(indices[0], indices[-1]), indices)
        return skipped[(filled > _EXPECTED_SHARE * total)[skipped % cycle]]

    @cached_property
    def allows_missing_periods(self) -> bool:
        """Whether the history itself has periods without rows, such as holidays, beyond those that recur."""
        cycle = max(self.period.cycles, default=1)
        skipped = np.setdiff1d(np.arange(self.indices[0], self.indices[-1]), self.indices)
        return bool(np.isin(skipped % cycle, self.indices % cycle).any())


def _share_bursts(figures: list[Figure], extreme: Float64Array) -> Float64Array:
    """Let the share of each of a column's categories rise as far as that of any of them has.

    Where rows come in clusters, as the lines of one large order do, the next burst may well be in another category.
    """
    extreme = extreme.copy()
    for column in {figure.column for figure in figures if figure.kind == "level"}:
        is_category = [figure.column == column and figure.kind in ("level", "rare") for figure in figures]
        extreme[1, is_category] = np.fmax.reduce(extreme[1, is_category])
    return extreme


def _make_alarm(namer: FigureNamer, figure: Figure, value: float, low: float, high: float, subject: str) -> Alarm:
    if figure.kind in ("rows", "distinct"):  # Rounding must not put a count that is too low or high within the range.
        low, high = float(np.ceil(low)), float(np.floor(high))
    normal = " to ".join(dict.fromkeys(namer.format(figure, end) for end in (low, high)))
    message = f"{namer.describe(figure, value)}, but {subject} has {normal}"
    return Alarm(figure.column, namer.name(figure), value, low, high, message, KINDS[figure.kind].is_load)


def _tolerance_of(figure: Figure, thresholds: Thresholds) -> float:
    return max(thresholds.tolerance_of(name) for name in (figure.column, figure.other_column or figure.column))


def _is_judged(figure: Figure, period: PeriodLength, thresholds: Thresholds) -> bool:
    if period.name == "hour" and figure.kind == "quarter":
        return False
    return thresholds.ignored.isdisjoint((figure.column, figure.other_column))


@dataclass(frozen=True)
class PeriodCheck:
    """The current data's periods, judged by the history."""

    norms: Norms
    ranges: Ranges
    periods: list[PeriodFinding]
    date_alarms: list[Alarm]  # These concern rows in no period. Data of a single period has them among its own.
    notes: list[str]

    @property
    def alarms(self) -> list[Alarm]:
        return [*self.date_alarms, *(alarm for period in self.periods for alarm in period.alarms)]


class Monitor:
    """Judges tables by a reference's history. With a `learner`, the history is measured when it is first needed."""

    def __init__(
        self,
        reference: FittedModel,
        history: History,
        learner: HistoryLearner | None,
        thresholds: Thresholds,
        resources: ResourceOptions,
    ):
        self.history = history
        self._learner = learner
        self._thresholds = thresholds
        self._resources = resources
        self._namer = FigureNamer(reference.space)
        self._norms: dict[str, Norms] = {}

    def check(
        self, model: FittedModel, table: Table, sources: Mapping[str, str], runtime: EmbeddingRuntime
    ) -> PeriodCheck | None:
        """Judge a table to which the model is aligned, or return None if the history does not apply to it."""
        time = self.history.time
        if time not in sources:
            return None
        clock = Clock(sources[time], model.space.by_name[time].format, self.history.seconds_per_unit)
        all_times = Timeline.read(table, clock, self._resources)
        plausible = all_times.between(*self._plausible_range())
        timeline = plausible if plausible.rows else all_times
        period = self._choose_period(timeline) if timeline.rows else None
        if period is None:
            return None
        norms = self._learn_norms(period)
        grouping, is_partial, notes = self._cut(timeline, norms, is_whole=not plausible.rows)

        meter = FigureMeter(model, self.history.figures, table, sources, time, clock, runtime)
        ((values, rows),) = meter.measure([grouping], self._resources)
        ranges = norms.judge(grouping.indices, values, rows)
        needs_whole = [each.kind in OF_WHOLE_PERIODS or not KINDS[each.kind].is_load for each in norms.figures]
        ranges.excess[np.ix_(np.array(needs_whole), is_partial)] = 0
        date_alarms = self._check_dates(all_times, plausible)
        first_alarms, date_alarms = ([], date_alarms) if grouping.period else (date_alarms, [])

        periods = []
        for position, (index, count) in enumerate(zip(grouping.indices.tolist(), grouping.rows.tolist(), strict=True)):
            alarms = first_alarms + norms.find_alarms(ranges, position)
            outcome = DRIFT if alarms else TOO_FEW_ROWS if is_partial[position] or count < MIN_PERIOD_ROWS else PASS
            periods.append(PeriodFinding(period.label(index), count, outcome, alarms))
        return PeriodCheck(norms, ranges, periods, date_alarms, notes)

    def _plausible_range(self) -> tuple[float, float]:
        first, last = self.history.first, self.history.last
        before = max(last - first, _MIN_DAYS_BEFORE * DAY_SECONDS)
        return first - before, last + max(3 * (last - first), _MIN_DAYS_AFTER * DAY_SECONDS)

    def _choose_period(self, timeline: Timeline) -> PeriodLength | None:
        """Return the length of period that the data fills, or else a shorter one to cut it into."""
        history = self.history
        known = [PERIODS[series.period] for series in history.series]
        extent = timeline.extent + history.resolution
        # Times that were cut off are all at midnight, which must not pass for one hour's load.
        is_dates = not (timeline.seconds % DAY_SECONDS).any() and len(known) > 1
        usable = [period for period in known if not (is_dates and period.name == "hour")]
        for period in usable:
            is_filled = period.seconds <= DAY_SECONDS or extent >= _MIN_FILLED_SHARE * period.seconds
            if is_filled and timeline.fits_in(period, history.resolution):
                return period
        shorter = [period for period in usable if period.seconds <= extent]
        if not history.is_requested and (not shorter or _MIN_LENGTH_RATIO * extent > history.last - history.first):
            return None
        return PERIODS["day"] if PERIODS["day"] in shorter else (shorter or usable)[0]

    def _learn_norms(self, period: PeriodLength) -> Norms:
        if period.name not in self._norms:
            if self._learner:
                self.history = self._learner.measure(self.history, [period.name])
            self._norms[period.name] = Norms(self.history, period, self._thresholds, self._namer)
        return self._norms[period.name]

    def _cut(self, timeline: Timeline, norms: Norms, is_whole: bool) -> tuple[Grouping, BoolArray, list[str]]:
        """Return the periods to judge, which of them are partial, and notes on what was left out.

        A load that is one period long is judged whole, even if it does not start when the calendar's period does.
        """
        period = norms.period
        if is_whole or timeline.fits_in(period, self.history.resolution):
            index = period.index(np.array([timeline.quantile(0.5)]))
            return Grouping(None, index, np.array([timeline.total])), np.zeros(1, bool), []
        indices, rows, _ = timeline.count_periods(period)
        usual_rows = np.sort(rows)[np.searchsorted(np.sort(rows).cumsum(), rows.sum() / 2)]
        first, last = indices[rows >= _MIN_END_PERIOD_SHARE * usual_rows][[0, -1]]
        start, stop = period.start(np.array([first, last + 1])).astype(np.int64)
        inner = timeline.between(start, stop - 1)
        indices, rows, is_partial = inner.count_periods(period)
        notes = []
        if outside_rows := timeline.rows - inner.rows:
            skipped = pluralize(outside_rows, "row")
            notes.append(f"{CURRENT_PREFIX}{skipped} before or after the periods did not count towards the verdict.")
        missing = norms.missing_periods(indices)
        if len(missing):
            notes.append(f"{CURRENT_PREFIX}There are no rows for {abbreviate_list(list(map(period.label, missing)))}.")
        if not norms.allows_missing_periods:  # Each missing period is then judged, as one that has no rows.
            at = np.searchsorted(indices, missing)
            indices, rows, is_partial = (
                np.insert(indices, at, missing),
                np.insert(rows, at, 0),
                np.insert(is_partial, at, 0),
            )
        return Grouping(period, indices, rows), is_partial, notes

    def _check_dates(self, all_times: Timeline, plausible: Timeline) -> list[Alarm]:
        """Check the share of rows whose date is missing, or far from the history's."""
        time = self.history.time
        figure = Figure("missing", time)
        share = 1 - plausible.rows / plausible.total
        margin = max(
            self._thresholds.tolerance_of(time), _STANDARD_ERRORS * KINDS["missing"].noise / plausible.total**0.5
        )
        high = float(from_scale(figure, to_scale(figure, np.array(self.history.undated_share)) + margin))
        if share <= high or time in self._thresholds.ignored:
            return []
        if all_times.rows - plausible.rows <= all_times.total - all_times.rows:
            return [_make_alarm(self._namer, figure, share, 0.0, high, "the history")]
        day = PERIODS["day"]
        example = np.setdiff1d(all_times.seconds, plausible.seconds)[0]
        seen, first, last = map(day.label, day.index(np.array([example, self.history.first, self.history.last])))
        message = f"{format_percent(share)} dates far outside the history of {first} to {last}, such as {seen}"
        return [Alarm(time, "dates far off", share, 0.0, high, message, True)]


def check_relations(
    model: FittedModel, sample: TableSample, sources: Mapping[str, str], thresholds: Thresholds
) -> list[Alarm]:
    """Check in a sample that the reference's related columns are still related, for data without a history."""
    namer = FigureNamer(model.space)
    alarms = []
    for relation in model.profiled.relations or ():
        names = relation.column, relation.other_column
        if not all(name in sources and name not in thresholds.ignored for name in names):
            continue
        values = relation_values(model.space, sample.cells, {name: sources[name] for name in names})
        strength, rows = measure_relation(relation.kind, *(CodedColumn.of(values[name]) for name in names))
        tolerance = max(_tolerance_of(relation, thresholds), DEFAULT_TOLERANCE)
        margin = KINDS[relation.kind].min_change * tolerance + _STANDARD_ERRORS / max(rows, 1) ** 0.5
        weakest = relation.value - np.copysign(margin, relation.value)
        if (weakest - strength) * relation.value > 0:
            low, high = sorted((weakest, np.sign(relation.value)))
            alarms.append(_make_alarm(namer, relation, strength, float(low), float(high), "a sample of the reference"))
    return alarms
