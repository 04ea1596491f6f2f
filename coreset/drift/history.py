"""Find the reference's time column and its periods, and measure its figures in each of them."""

from collections.abc import Collection
from dataclasses import replace

import numpy as np

from coreset.drift.figures import choose_figures, holds_dates
from coreset.drift.measuring import FigureMeter, Grouping, relation_values
from coreset.drift.normal import MIN_PERIODS
from coreset.drift.relations import find_relations
from coreset.drift.sketches import sketched_names
from coreset.drift.timeline import DAY_SECONDS, PERIODS, Clock, PeriodLength, Timeline
from coreset.errors import CoresetError, Option, pluralize
from coreset.features.alignment import ALIGNMENT_SAMPLE_ROWS
from coreset.features.columns import Column
from coreset.features.space import FeatureSpace
from coreset.features.table_sample import TableSample, training_rows
from coreset.features.type_inference import is_unix_time
from coreset.io.table import Table
from coreset.model.fitted import FittedModel
from coreset.model.profile import Figure, History, PeriodSeries
from coreset.options import Options
from coreset.runtime.context import embedding_runtime

NO_PERIOD = "none"
_MANY_PERIODS = 10  # Unless an option asks for a history, it needs this many periods.
_MIN_USUAL_ROWS = 20  # Unless an option names the period, most periods must have this many rows.
_MAX_PERIODS = 1_100  # Only the latest periods are kept. These are three years of days, or six weeks of hours.
_UNIX_UNITS = (1.0, 1e-3, 1e-6, 1e-9)  # These are the seconds in each usual unit of Unix time.
_MAX_UNIX_SECONDS = 1e10


def learn_relations(space: FeatureSpace, table: Table) -> list[Figure]:
    """Find the related columns in a sample. Dates and their parts are left out, since a period holds few of them."""
    names = [column.name for column in space.columns if _can_be_related(column)]
    if len(names) < 2:
        return []
    sample = TableSample(table, names, ALIGNMENT_SAMPLE_ROWS)
    return find_relations(relation_values(space, sample.cells, {name: name for name in names}))


def _can_be_related(column: Column) -> bool:
    is_scalar = column.kind in ("number", "category", "text") or column.reason == "id"
    return is_scalar and not column.date_part and column.format.value_type != "date"


class HistoryLearner:
    """Learns a dataset's history. Measuring reads every row, so it is done only for the periods that are needed."""

    def __init__(self, model: FittedModel, table: Table, options: Options):
        self.model = model
        self.table = table
        self.options = options.history
        self.resources = options.resources
        self.runtime = embedding_runtime(options.model, options.resources)
        self._groupings: dict[str, Grouping] = {}

    def outline(self) -> History | None:
        """Read only the time column. Return a history without figures, or None if the data has none."""
        column = None if self.options.period == NO_PERIOD else self._find_time_column()
        if column is None:
            return None
        is_requested = bool(self.options.given())
        seconds_per_unit = _seconds_per_unit(self.model.space, column)
        assert seconds_per_unit is not None
        all_times = Timeline.read(self.table, Clock(column.name, column.format, seconds_per_unit), self.resources)
        timeline = all_times.without_outliers()
        for name in [self.options.period] if self.options.period else PERIODS:
            if grouping := _whole_periods(timeline, PERIODS[name], is_requested, bool(self.options.period)):
                self._groupings[name] = grouping
        if not self._groupings:
            if is_requested:
                raise self._too_short_error(column, timeline)
            return None
        return History(
            time=column.name,
            seconds_per_unit=seconds_per_unit,
            first=float(timeline.seconds[0]),
            last=float(timeline.seconds[-1]),
            resolution=timeline.resolution,
            undated_share=1 - timeline.rows / timeline.total,
            is_requested=is_requested,
            series=[PeriodSeries(name, grouping.indices) for name, grouping in self._groupings.items()],
            figures=[],
        )

    def measure(self, history: History, periods: Collection[str] = PERIODS) -> History:
        """Return the history with the figures of its periods of these lengths."""
        space = self.model.space.with_edges(self.model.profiled.edges)
        clock = Clock(history.time, space.by_name[history.time].format, history.seconds_per_unit)
        sources = {name: name for name in sketched_names(space)}
        figures = history.figures or self._choose_figures(space, clock, list(sources))
        names = [series.period for series in history.series if series.period in periods and series.values is None]
        trained_rows = training_rows(self.table.row_count, self.model.sample_size)
        meter = FigureMeter(self.model, figures, self.table, sources, history.time, clock, self.runtime, trained_rows)
        measured = dict(
            zip(names, meter.measure([self._groupings[name] for name in names], self.resources), strict=True)
        )
        all_series = [
            replace(series, values=measured[series.period][0]) if series.period in measured else series
            for series in history.series
        ]
        return replace(history, series=all_series, figures=figures)

    def _choose_figures(self, space: FeatureSpace, clock: Clock, names: list[str]) -> list[Figure]:
        sample = TableSample(self.table, names, ALIGNMENT_SAMPLE_ROWS)
        seconds = clock.read(sample.cells)
        figures = choose_figures(space, sample, clock.source, seconds)
        relations = [
            relation
            for relation in self.model.profiled.relations or ()
            if clock.source not in (relation.column, relation.other_column)
        ]
        # A shift of the clock may leave the hours as full as before, but not their relation with other columns.
        numbers = {figure.column for figure in figures if figure.kind == "spread"}
        hours = {clock.source: seconds % DAY_SECONDS}
        for name, values in relation_values(space, sample.cells, {name: name for name in sorted(numbers)}).items():
            relations += [each for each in find_relations(hours | {name: values}) if each.kind == "correlation"]
        return figures + relations

    def _find_time_column(self) -> Column | None:
        space, given = self.model.space, self.options.time
        if given is not None:
            if not isinstance(given, str | int):
                raise CoresetError(Option("time"), " takes the name or the position of a column.")
            column = space.by_name[self.table.find_column(given)]
            if column.reason == "by request":
                raise CoresetError(Option("time"), f' names "{column.name}", which is left out. Include that column.')
            if _seconds_per_unit(space, column) is None:
                advice = " If they are seconds since 1970, add "
                cause = f' takes a column of dates, and "{column.name}" holds something else.{advice}'
                raise CoresetError(Option("time"), cause, Option("kinds", f"{column.name}=date"), ".")
            return column
        candidates = [column for column in space.columns if _seconds_per_unit(space, column) is not None]
        if len(candidates) == 1:
            return candidates[0]
        if self.options.period:
            found = pluralize(len(candidates), "date column")
            cause = f" needs exactly one date column, and {self.table.name} has {found}. Name one with "
            raise CoresetError(Option("period"), cause, Option("time"), ".")
        return None

    def _too_short_error(self, column: Column, timeline: Timeline) -> CoresetError:
        period = PERIODS[self.options.period or "day"]
        covered = pluralize(int(np.count_nonzero(~timeline.count_periods(period)[2])), f"whole {period.name}")
        return CoresetError(
            f'"{column.name}" in {self.table.name} covers {covered}, and a history '
            f"needs at least {MIN_PERIODS} consecutive ones. Give a longer history, or a shorter ",
            Option("period"),
            ".",
        )


def count_time_columns(space: FeatureSpace) -> int:
    return sum(_seconds_per_unit(space, column) is not None for column in space.columns)


def _seconds_per_unit(space: FeatureSpace, column: Column) -> float | None:
    """Return the seconds in one unit of a column of dates or of Unix time, and None for any other column."""
    is_candidate = column.is_sequential or "date" in (column.kind, column.format.value_type)
    axis = next((axis for axis in space.numbers if axis.name == column.name), None) if is_candidate else None
    if axis is None:
        return None
    if column.format.value_type == "date":
        return 1.0 if holds_dates(column, axis) else None
    centre = axis.centre
    if column.kind != "date" and not is_unix_time(column.name, centre, centre):
        return None
    return next((unit for unit in _UNIX_UNITS if abs(centre) * unit < _MAX_UNIX_SECONDS), None)


def _whole_periods(timeline: Timeline, period: PeriodLength, is_requested: bool, is_named: bool) -> Grouping | None:
    """Return the latest whole periods of one length, or None if they cannot serve as a history."""
    indices, rows, is_partial = timeline.count_periods(period)
    indices, rows = indices[~is_partial][-_MAX_PERIODS:], rows[~is_partial][-_MAX_PERIODS:]
    if len(indices) < (MIN_PERIODS if is_requested else _MANY_PERIODS) or np.median(np.diff(indices)) > 1:
        return None
    return Grouping(period, indices, rows) if is_named or np.median(rows) >= _MIN_USUAL_ROWS else None
