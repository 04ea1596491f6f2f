"""The column of `--time` as numbers, and `--gap` in the same unit."""

import re
from datetime import timedelta
from typing import Any

import numpy as np

from coreset.arrays import Float64Array
from coreset.dataset.parent import open_parent
from coreset.errors import CoresetError, pluralize
from coreset.features.serials import is_clock
from coreset.features.space import FeatureSpace
from coreset.features.table_sample import TableSample
from coreset.io.dates import TIME_OF_DAY
from coreset.io.table import Table
from coreset.io.value_formats import parse_numbers
from coreset.options import ColumnOptions, ConstraintOptions, ReadOptions

_SECONDS = {"s": 1, "second": 1, "min": 60, "minute": 60, "h": 3_600, "hour": 3_600}
_SECONDS |= {"d": 86_400, "day": 86_400, "w": 604_800, "week": 604_800}
_SPAN = re.compile(r"(\d+(?:\.\d+)?) ?(?:(s|min|h|d|w)|(second|minute|hour|day|week)s?)?")


class Times:
    """A value for each row: seconds for dates, and otherwise the column's own numbers."""

    def __init__(self, table: Table, given: Any) -> None:
        opened = open_parent(
            table.original, ReadOptions(), ColumnOptions(), ConstraintOptions(group=given)
        )  # a name or an array
        table, self.name = opened.table, str(opened.group)
        self.words = f'"{self.name}"' if table is table.original else "the times"
        self.spelling = TableSample(table, [self.name]).infer_format(self.name)
        if self.spelling.value_type not in ("date", "number") or self.spelling.date_order == TIME_OF_DAY:
            raise CoresetError(f"--time takes dates or numbers, and {self.words} holds neither.")
        batches = table.batches(table.batch_size, 0, [self.name])
        self.values: Float64Array = np.concatenate(
            [parse_numbers(batch[self.name], self.spelling) for batch in batches]
        )
        if len(unknown := np.flatnonzero(~np.isfinite(self.values))):
            raise CoresetError(
                f"--time needs a time in every row, and {self.words} has none in {pluralize(len(unknown), 'row')}, "
                f"such as row {unknown[0]}. Fill them in or remove them."
            )

    def span(self, gap: Any) -> float:
        if gap is None:
            return 0.0
        found = _SPAN.fullmatch(f"{gap.total_seconds():f}s" if isinstance(gap, timedelta) else str(gap).strip().lower())
        unit = found and (found[2] or found[3])
        if found and (bool(unit) == (self.spelling.value_type == "date") or not float(found[1])):
            return float(found[1]) * _SECONDS.get(unit or "", 1)
        if self.spelling.value_type == "date":
            raise CoresetError(f'--gap takes a span such as 7d, in s, min, h, d or w, not "{gap}".')
        raise CoresetError(f'--gap takes a plain number, as {self.words} holds numbers, not "{gap}".')

    def spelt(self, value: float) -> str | float:
        if self.spelling.value_type != "date":
            return int(value) if value.is_integer() else value
        return str(np.datetime64(round(value), "s")).removesuffix("T00:00:00")


def time_hints(space: FeatureSpace) -> list[str]:
    """For a split that ignores time."""
    columns = [(space.by_name[axis.name], axis.centre) for axis in space.numbers]
    names = [
        column.name
        for column, centre in columns
        if column.is_sequential and (column.kind == "date" or is_clock(column.name, centre, centre))
    ]
    hint = 'The parts mix the dates of "{0}", which flatters a forecast. --time "{0}" tests on the latest rows.'
    return [hint.format(name) for name in names[:1]]
