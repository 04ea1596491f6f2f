"""Dates, their parts and counters, which another period's rows continue instead of repeating."""

import numpy as np

from coreset.arrays import Float64Array
from coreset.divergence.divergence import normalize
from coreset.divergence.significance import share_p_value
from coreset.features.date_parts import PARTS, YEAR
from coreset.features.numeric import NumericAxis
from coreset.features.serials import is_clock, is_run
from coreset.features.space import FeatureSpace
from coreset.features.type_inference import Column
from coreset.io.dates import TIME_OF_DAY
from coreset.model.profile import Survey

_SURELY_FULLER = 0.001
_MOST_SPANS, _MOST_OF_EPOCH = 3, 0.25  # farther off lie mistakes: a date reset to 1970, or milliseconds for seconds
_MOST_YEARS = 13
_EVEN_SPREAD = 0.15


def continuing_columns(space: FeatureSpace, parent: Survey, other: Survey) -> frozenset[str]:
    """A month or a weekday comes round again, so any of its values may be the next period's."""
    cyclic = [column.name for column in space.columns if column.date_part not in ("", YEAR)]
    running_on = [
        axis.name
        for place, axis in enumerate(space.numbers)
        if _runs_on(space.by_name[axis.name], axis, place, parent, other)
    ]
    return frozenset([*cyclic, *running_on])


def range_of_periods(column: Column, axis: NumericAxis) -> tuple[float, float] | None:
    """The values that a time or a part of a date may take in another period. None for other columns."""
    if column.date_part not in ("", YEAR):
        return 0, PARTS[column.date_part].maximum
    if not column.date_part and not _is_time(column, axis):
        return None
    least_reach = _MOST_YEARS if column.date_part else _MOST_OF_EPOCH * abs(axis.centre)
    reach = max(_MOST_SPANS * np.ptp(axis.edges), least_reach)
    return axis.edges[0] - reach, axis.edges[-1] + reach


def _runs_on(column: Column, axis: NumericAxis, place: int, parent: Survey, other: Survey) -> bool:
    """Whether the other's values lie past one end of the parent's, as a later or an earlier period's would."""
    if not len(axis.edges):
        return False
    ours = parent.counts[place, : axis.bin_count - 1]
    theirs = other.counts[place, : axis.bin_count - 1]
    if span := range_of_periods(column, axis):
        is_near = bool(span[0] < other.means[place] < span[1])
        is_same_year = bool(column.date_part) and _is_from_last_year(ours, theirs)
        is_later = _is_fuller(ours, theirs, -1) and not _is_fuller(ours, theirs, 0)
        return is_near and (is_same_year or is_later or _is_mostly_beyond(ours, theirs))
    is_counter = (
        column.is_sequential and is_run(np.ptp(axis.edges), parent.rows) and _is_evenly_spread(axis.edges, ours)
    )
    return is_counter and _is_mostly_beyond(ours, theirs)


def _is_time(column: Column, axis: NumericAxis) -> bool:
    if "date" in (column.kind, column.format.value_type):
        return column.format.date_order != TIME_OF_DAY
    return (column.is_sequential or column.reason == "constant") and is_clock(column.name, axis.centre, axis.centre)


def _is_fuller(ours: Float64Array, theirs: Float64Array, end: int) -> bool:
    is_more = normalize(theirs)[end] > normalize(ours)[end]
    return bool(is_more) and share_p_value(ours[end], theirs[end], ours.sum(), theirs.sum()) < _SURELY_FULLER


def _is_mostly_beyond(ours: Float64Array, theirs: Float64Array) -> bool:
    return any(_is_fuller(ours, theirs, end) and normalize(theirs)[end] > 0.5 for end in (0, -1))


def _is_from_last_year(ours: Float64Array, theirs: Float64Array) -> bool:
    """The next period may still fall in the parent's last year."""
    last = np.flatnonzero(ours).max(initial=0)
    return bool(normalize(theirs)[last:].sum() > 0.9)


def _is_evenly_spread(edges: Float64Array, counts: Float64Array) -> bool:
    """This tells a counter from a measurement by which the file happens to be sorted."""
    even = (edges - edges[0]) / (edges[-1] - edges[0] or 1)
    return bool(np.abs(normalize(counts).cumsum()[:-1] - even).max() < _EVEN_SPREAD)
