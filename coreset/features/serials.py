"""Ids, counters and clocks among numbers. Each takes a name or a run of whole numbers, never a shape alone."""

import re

import numpy as np
from numpy.typing import NDArray

from coreset.features.date_parts import name_words

LEAST_FOR_ID = 20  # in fewer rows, being all different says nothing
MOST_KEYS_AS_LEVELS = 200  # a column named like an id, with more values, points to customers or orders
ID_NAME = re.compile(r"(?i:(^|[\W_])(id|uid|[ug]uid|key|ssn|phone|e-?mail)$)|[a-z]I[dD]$")
_SERIAL_NAME = re.compile(r"(^| )(no|nr|num|number|index|idx|row|rowid|serial|seq|sequence)$|^unnamed")
_CLOCK_NAME = re.compile(r"time|stamp|date|epoch|clock|unix|utc|created|updated|modified|(^| )(t|ts|dt|at|when)$")


def is_id(name: str, values: NDArray[np.float64], row_count: int) -> bool:
    """Whole numbers that all differ and are named so or form a run, or very many under the name of a key."""
    if not _are_whole(values):
        return False
    if ID_NAME.search(name):
        return _all_differ(values) or len(np.unique(values)) > MOST_KEYS_AS_LEVELS
    is_named = bool(_SERIAL_NAME.search(" ".join(name_words(name))))
    return (is_named or is_run(_span(values), row_count)) and _all_differ(values)


def is_counter(values: NDArray[np.float64], row_count: int) -> bool:
    """A run of whole numbers that rises through the rows and may repeat, as a batch's number does."""
    return is_run(_span(values), row_count) and bool((values[1:] >= values[:-1]).all()) and _are_whole(values)


def is_clock(name: str, low: float, high: float) -> bool:
    """Whether a column is named as a time, and could be recent seconds since 1970 or their thousandths."""
    is_recent = any(9e8 * unit < low and high < 2.5e9 * unit for unit in (1, 1e3, 1e6, 1e9))
    return is_recent and bool(_CLOCK_NAME.search(" ".join(name_words(name))))


def is_run(span: float, row_count: int) -> bool:
    """Whether so many rows could fill this span of whole numbers with few gaps."""
    return bool(span < 2 * row_count)


def _span(values: NDArray[np.float64]) -> float:
    return float(values.max()) - float(values.min())


def _are_whole(values: NDArray[np.float64]) -> bool:
    return bool(np.isfinite(values).all() and (values == np.floor(values)).all())


def _all_differ(values: NDArray[np.float64]) -> bool:
    return all(len(np.unique(some)) == len(some) for some in (values[:256], values))
