"""Recognise the dates, date parts and counters that continue from one period to the next instead of repeating.

Such a column always differs between periods, so its distribution says nothing about drift.
"""

import numpy as np

from coreset.arrays import Float64Array
from coreset.divergence import normalize
from coreset.drift.significance import two_proportion_p_value
from coreset.features.columns import Column
from coreset.features.date_parts import DATE_PARTS, YEAR
from coreset.features.numeric import NumericAxis
from coreset.features.space import FeatureSpace
from coreset.features.type_inference import is_dense_range, is_unix_time
from coreset.io.dates import TIME_OF_DAY
from coreset.model.profile import Histograms

_ALPHA = 0.001  # This is the significance level at which an end bin has grown.
_MAX_SPANS = 3  # A time may lie this many times the reference's span beyond it.
_MAX_EPOCH_SHARE = 0.25  # It may also move by this share of its distance from 1970.
_MAX_YEARS = 13  # A year may move by this much.
_MAX_COUNTER_DISTANCE = 0.15  # A counter is within this Kolmogorov-Smirnov distance of a uniform distribution.
_LOWEST_BIN = 0
_HIGHEST_BIN = -1


def find_continuing_columns(space: FeatureSpace, reference: Histograms, current: Histograms) -> frozenset[str]:
    """Name the columns whose current values are those of a later or an earlier period.

    A month or a weekday comes round again, so any of its values may be the next period's.
    """
    names = [column.name for column in space.columns if _is_cyclic(column)]
    current_means = current.means
    for index, axis in enumerate(space.numbers):
        if not len(axis.edges):
            continue
        column = space.by_name[axis.name]
        # The last bin, which holds the missing values, is left out.
        reference_counts = reference.counts[index, : axis.bin_count - 1]
        current_counts = current.counts[index, : axis.bin_count - 1]
        if time_range := plausible_time_range(column, axis):
            is_plausible = time_range[0] < current_means[index] < time_range[1]
            continues = is_plausible and _is_other_period(column, reference_counts, current_counts)
        else:
            is_counter = _is_counter(column, axis, reference_counts, reference.rows)
            continues = is_counter and _is_mostly_out_of_range(reference_counts, current_counts)
        if continues:
            names.append(axis.name)
    return frozenset(names)


def plausible_time_range(column: Column, axis: NumericAxis) -> tuple[float, float] | None:
    """Return the values that a time or a date part may take in another period, or None for any other column.

    Values beyond that range are mistakes, such as a date that was reset to 1970, or milliseconds given for seconds.
    """
    if _is_cyclic(column):
        return 0, DATE_PARTS[column.date_part].maximum
    if column.date_part == YEAR:
        min_margin: float = _MAX_YEARS
    elif _is_timestamp(column, axis):
        min_margin = _MAX_EPOCH_SHARE * abs(axis.centre)
    else:
        return None
    margin = max(_MAX_SPANS * np.ptp(axis.edges), min_margin)
    return axis.edges[0] - margin, axis.edges[-1] + margin


def _is_cyclic(column: Column) -> bool:
    return column.date_part not in ("", YEAR)


def _is_timestamp(column: Column, axis: NumericAxis) -> bool:
    if "date" in (column.kind, column.format.value_type):
        return column.format.date_order != TIME_OF_DAY
    return (column.is_sequential or column.reason == "constant") and is_unix_time(column.name, axis.centre, axis.centre)


def _is_other_period(column: Column, reference: Float64Array, current: Float64Array) -> bool:
    """Tell from a time's counts whether the current values lie past one end of the reference's."""
    if column.date_part and _stays_in_last_year(reference, current):
        return True
    is_later = _has_grown(reference, current, _HIGHEST_BIN) and not _has_grown(reference, current, _LOWEST_BIN)
    return is_later or _is_mostly_out_of_range(reference, current)


def _stays_in_last_year(reference: Float64Array, current: Float64Array) -> bool:
    """The next period may still fall in the last year of the reference."""
    last_bin = np.flatnonzero(reference).max(initial=0)
    return bool(normalize(current)[last_bin:].sum() > 0.9)


def _is_mostly_out_of_range(reference: Float64Array, current: Float64Array) -> bool:
    shares = normalize(current)
    return any(_has_grown(reference, current, end) and shares[end] > 0.5 for end in (_LOWEST_BIN, _HIGHEST_BIN))


def _has_grown(reference: Float64Array, current: Float64Array, bin_index: int) -> bool:
    """Tell whether a bin's share of the rows is significantly larger in the current data."""
    if normalize(current)[bin_index] <= normalize(reference)[bin_index]:
        return False
    return two_proportion_p_value(reference[bin_index], current[bin_index], reference.sum(), current.sum()) < _ALPHA


def _is_counter(column: Column, axis: NumericAxis, counts: Float64Array, row_count: int) -> bool:
    """A counter is evenly spread, unlike a measurement by which the file merely happens to be sorted."""
    if not (column.is_sequential and is_dense_range(np.ptp(axis.edges), row_count)):
        return False
    uniform_cdf = (axis.edges - axis.edges[0]) / (np.ptp(axis.edges) or 1)
    return bool(np.abs(normalize(counts).cumsum()[:-1] - uniform_cdf).max() < _MAX_COUNTER_DISTANCE)
