"""The parts of a comparison's report that show the periods: their table, their alarms, and charts over time."""

from collections.abc import Sequence

import numpy as np

from coreset.drift.figures import KINDS
from coreset.drift.findings import Alarm
from coreset.drift.monitoring import Norms, PeriodCheck, Ranges
from coreset.errors import pluralize
from coreset.report.document import Band, BandChart, Facts, Grid, printable

_MAX_CHARTS = 24
_MIN_CHARTS = 4  # The page has this many even if no figure raised an alarm.
_MIN_HISTORY_PERIODS = 60  # A chart shows this many of the history's last periods, or as many as the current data.
_MAX_SUMMARY_ALARMS = 6


def _describe_alarm(alarm: Facts) -> str:
    return str(Alarm(**alarm))


def period_records(periods: list[Facts]) -> list[Facts]:
    """Return a table's row for each period."""
    return [
        {
            "period": period["period"],
            "rows": period["rows"],
            "outcome": period["outcome"],
            "drifting": list(dict.fromkeys(alarm["column"] for alarm in period["alarms"] if alarm["column"])),
            "alarms": [_describe_alarm(alarm) for alarm in period["alarms"]],
        }
        for period in periods
    ]


def period_grid(facts: Facts) -> Grid:
    """Tabulate the periods, each with its first alarm, if there are several."""
    rows = []
    for record in period_records(facts["periods"]) if len(facts["periods"]) > 1 else []:
        alarms = record["alarms"]
        more = f" (and {len(alarms) - 1:,} more)" if len(alarms) > 1 else ""
        rows.append((record["period"], f"{record['rows']:,}", record["outcome"], "".join(alarms[:1]) + more))
    return Grid(rows, (str(facts["period"]).capitalize(), "Rows", "Outcome", "Alarm"), right_aligned=[1])


def list_alarms(facts: Facts, max_count: int = _MAX_SUMMARY_ALARMS) -> list[str]:
    """Return a line for each of the first alarms, unless the table of several periods has them."""
    alarms = facts["alarms"] if len(facts["periods"]) == 1 else []
    lines = [_describe_alarm(alarm) for alarm in alarms[:max_count]]
    return [*lines, f"and {pluralize(len(alarms) - max_count, 'more alarm')}"] if len(alarms) > max_count else lines


def timeline_charts(checks: Sequence[PeriodCheck]) -> list[BandChart]:
    """Chart the worst figure of each column that raised an alarm, the worst first."""
    if not checks:
        return []
    norms = checks[0].norms
    current = Ranges.join([check.ranges for check in checks if check.norms is norms])
    history = norms.judge_history()
    worst_excess = current.excess.max(axis=1)

    # Of a column's figures, the one that the verdict names is the likeliest cause.
    by_column: dict[str, int] = {}
    for index in norms.rank_figures(worst_excess):
        figure = norms.figures[index]
        by_column.setdefault(figure.column or f" {figure.kind}", index)
    chosen = sorted(by_column.values(), key=lambda index: -worst_excess[index])
    count = np.clip(np.count_nonzero(worst_excess[chosen] > 1), _MIN_CHARTS, _MAX_CHARTS)
    return [_chart_figure(norms, index, history, current) for index in chosen[:count]]


def _chart_figure(norms: Norms, index: int, history: Ranges, current: Ranges) -> BandChart:
    def to_band(ranges: Ranges, shown: slice) -> Band:
        indices = ranges.indices[shown]
        arrays = (array[index, shown] for array in (ranges.values, ranges.low, ranges.high))
        return Band(norms.period.start(indices), norms.period.start(indices + 1), *arrays)

    figure, excess = norms.figures[index], current.excess[index]
    name = norms.namer.name(figure)
    caption = "No alarm."
    if alarm_count := int(np.count_nonzero(excess > 1)):
        worst = int(excess.argmax())
        when = norms.period.label(current.indices[worst])
        caption = f"{when}: {norms.make_alarm(current, index, worst).message}."
        if alarm_count > 1:
            caption = f"{pluralize(alarm_count, 'alarm')}. The worst is {caption}"
    return BandChart(
        title=f"{printable(figure.column, 40)}: {name}" if figure.column else name.capitalize(),
        reference=to_band(history, slice(-max(_MIN_HISTORY_PERIODS, len(current.indices)), None)),
        other=to_band(current, slice(None)),
        is_marked=excess > 1,
        legend=("reference", "current", "normal range", "alarm"),
        is_share=KINDS[figure.kind].scale == "share",
        caption=caption,
    )
