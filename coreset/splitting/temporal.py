"""Split by time, so that every row of a later part comes after every row of the earlier parts."""

import re
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from datetime import timedelta
from functools import partial
from itertools import pairwise
from typing import Any

import numpy as np
import pyarrow as pa

from coreset.arrays import BoolArray, Float64Array, IntArray, no_rows, rows_in_range
from coreset.dataset.dataset import resolve_column
from coreset.dataset.hashing import has_nanoseconds, is_text, plain_array, read_nanoseconds
from coreset.divergence import FrequencyVectors
from coreset.errors import CoresetError, Option, pluralize
from coreset.features.space import FeatureSpace
from coreset.features.table_sample import TableSample
from coreset.features.type_inference import choose_format, is_unix_time
from coreset.io.dates import TIME_OF_DAY, numbers_to_seconds
from coreset.io.interop import view_values
from coreset.io.numbers import match_regex
from coreset.io.table import Table
from coreset.io.value_formats import ValueFormat, parse_numbers
from coreset.sampling.constraints import RowConstraints
from coreset.sampling.encoded import EncodedDataset
from coreset.sampling.strata import count_dataset
from coreset.splitting.balanced import add_by_part, count_by_part
from coreset.splitting.units import Units

_TIME = Option("time")
_GAP = Option("gap")
_SECONDS = {"s": 1, "second": 1, "min": 60, "minute": 60, "h": 3_600, "hour": 3_600}
_SECONDS |= {"d": 86_400, "day": 86_400, "w": 604_800, "week": 604_800}
_DURATION = re.compile(r"(\d+(?:\.\d+)?) ?(?:(s|min|h|d|w)|(second|minute|hour|day|week)s?)?")
_NOTABLE_SIZE_ERROR = 0.1


@dataclass(frozen=True)
class TimeColumn:
    """The time of every row: seconds for dates, and otherwise the column's own numbers."""

    name: str
    description: str  # This is what messages call it.
    is_date: bool
    values: Float64Array  # They are counted from `origin`.
    origin: int = 0  # It is not 0 only if floats that count from 0 would merge different instants.

    @classmethod
    def read(cls, table: Table, given: object, kinds: Mapping[str, str]) -> "TimeColumn":
        """Read the column that a name or a position refers to, or take an array. `kinds` are the declared types."""
        table, name = resolve_column(table.original, "time", given)
        description = f'"{name}"' if table is table.original else "the array"
        sample = TableSample(table, [name])
        declared = kinds.get(name) if kinds.get(name) in ("date", "number") else None
        value_format = choose_format(sample, name, declared)
        cells = plain_array(sample.cells[name])
        if _are_long_integers(cells):  # In a text file, nanoseconds since 1970 look like ids.
            value_format = ValueFormat("number")
        if value_format.value_type not in ("date", "number") or value_format.date_order == TIME_OF_DAY:
            raise CoresetError(_TIME, f" needs dates or numbers, but {description} holds neither.")
        batches = table.batches(table.batch_size, 0, [name])
        values = np.concatenate([parse_numbers(batch[name], value_format) for batch in batches])
        missing = np.flatnonzero(~np.isfinite(values))
        if len(missing):
            raise CoresetError(
                _TIME,
                f" needs a time in every row, but {description} has none in {pluralize(len(missing), 'row')}, "
                f"such as row {missing[0]}. Fill them in or remove them.",
            )
        if declared == "date" and value_format.value_type == "number":
            return cls(name, description, True, numbers_to_seconds(values))
        origin = 0
        if has_nanoseconds(cells) or _are_long_integers(cells):
            with suppress(pa.ArrowInvalid):  # If some cell has another form, the nearest floats have to do.
                values, origin = _read_from_origin(table, name, value_format, values)
        return cls(name, description, value_format.value_type == "date", values, origin)

    def parse_gap(self, gap: object) -> float:
        """Convert `--gap` to the unit of the values. It has a unit exactly if they are dates, unless it is 0."""
        if gap is None:
            return 0.0
        text = f"{gap.total_seconds():f}s" if isinstance(gap, timedelta) else str(gap).strip().lower()
        if match := _DURATION.fullmatch(text):
            amount, unit = float(match[1]), match[2] or match[3]
            if bool(unit) == self.is_date or not amount:
                return amount * _SECONDS.get(unit, 1)
        if self.is_date:
            raise CoresetError(_GAP, f' needs a duration such as 7d, not "{gap}". The units are s, min, h, d and w.')
        raise CoresetError(_GAP, f' needs a plain number, not "{gap}", because {self.description} holds numbers.')

    def format(self, value: float) -> str | float:
        """Return a time as the report shows it."""
        if self.is_date:
            return str(np.datetime64(self.origin + round(value), "s")).removesuffix("T00:00:00")
        return self.origin + int(value) if value.is_integer() else value


def _are_long_integers(cells: pa.Array) -> bool:
    """Whether these are integers, of which some have more digits than a float keeps."""
    if not (pa.types.is_integer(cells.type) or is_text(cells.type)):
        return False
    texts = cells.cast(pa.large_string())
    return bool(match_regex(texts, r"^-?\d+$").all() and match_regex(texts, r"\d{16}").any())


def _read_from_origin(
    table: Table, name: str, value_format: ValueFormat, rounded: Float64Array
) -> tuple[Float64Array, int]:
    """Return the times as counted from an origin near them, which keeps their last digits, and that origin."""
    batches = [plain_array(batch[name]) for batch in table.batches(table.batch_size, 0, [name])]
    if value_format.value_type == "number":
        wholes = np.concatenate([view_values(cells.cast(pa.int64()), np.int64) for cells in batches])
        return (wholes - wholes.min()).view(np.uint64).astype(np.float64), int(wholes.min())
    fractions = np.concatenate([read_nanoseconds(cells) for cells in batches]) / 1e9
    wholes = np.rint(rounded - fractions)
    return wholes - wholes.min() + fractions, int(wholes.min())


@dataclass(frozen=True)
class Period:
    """The half-open range of time that one part covers."""

    start: float
    stop: float
    repeats: IntArray = field(default_factory=no_rows)  # These rows are left out, since an earlier part has their unit.

    def contains(self, times: Float64Array) -> BoolArray:
        return (times >= self.start) & (times < self.stop)


@dataclass(frozen=True)
class TemporalParts:
    """The period of every part. Rolling folds overlap, so a part's rows are found only when they are asked for."""

    times: TimeColumn
    periods: dict[str, Period]
    requested_sizes: dict[str, int]
    frequencies: dict[str, FrequencyVectors]
    total_frequencies: FrequencyVectors

    def rows_of(self, name: str) -> IntArray:
        period = self.periods[name]
        return np.setdiff1d(np.flatnonzero(period.contains(self.times.values)), period.repeats, assume_unique=True)

    def period_facts(self, name: str) -> dict[str, Any]:
        values = self.times.values[self.rows_of(name)]
        first, last = self.times.format(float(values.min())), self.times.format(float(values.max()))
        return {"from": first, "to": last, "repeats": len(self.periods[name].repeats)}

    @property
    def notes(self) -> list[str]:
        is_used, notes = np.zeros(len(self.times.values), bool), []
        for name, period in self.periods.items():
            is_inside = period.contains(self.times.values)
            is_used |= is_inside
            if len(period.repeats):
                left_out = pluralize(len(period.repeats), "row")
                notes.append(
                    f"To prevent data leakage, {name} leaves out {left_out} with a duplicate or a group member in an "
                    "earlier part."
                )
            size, requested = int(is_inside.sum()), self.requested_sizes.get(name)
            if requested and abs(size - requested) > _NOTABLE_SIZE_ERROR * requested:
                cause = "rows with the same time stay together"
                if name == "validation" and period.stop < self.periods.get("test", period).start:
                    cause += f", and {_GAP} shortens it"
                notes.append(f"The {name} set has {pluralize(size, 'row')} instead of {requested:,}, because {cause}.")
        if not is_used.all():
            notes.insert(0, f"{_GAP} leaves {pluralize(int((~is_used).sum()), 'row')} out of every part.")
        return notes


def period_names(sizes: dict[str, int]) -> list[str]:
    """Name the parts of a split by time, in which each fold has one part to train on and one to test on."""
    names = [f"{name}.{side}" for name in sizes if name.startswith("fold") for side in ("train", "test")]
    held_out = _held_out_sizes(sizes)
    return [*names, "train", *held_out] if held_out else names


def _held_out_sizes(sizes: dict[str, int]) -> dict[str, int]:
    return {name: sizes[name] for name in ("validation", "test") if name in sizes}


def plan_periods(times: TimeColumn, sizes: dict[str, int], gap: float) -> dict[str, Period]:
    """Cut time into a block for each part. With folds, the earliest rows are one more block, used only for training."""
    held_out, folds = _held_out_sizes(sizes), [name for name in sizes if name.startswith("fold")]
    block_size = (len(times.values) - sum(held_out.values())) / (len(folds) + 1)
    blocks = dict.fromkeys(["train", *(f"{fold}.test" for fold in folds)], block_size) | held_out
    starts = dict(zip(blocks, _block_starts(times, list(blocks.values())), strict=True))
    stops = dict(zip(blocks, [*list(starts.values())[1:], np.inf], strict=True))
    if held_out and folds:
        stops[f"{folds[-1]}.test"] -= gap

    periods = {}
    for fold in folds:
        periods[f"{fold}.train"] = Period(-np.inf, starts[f"{fold}.test"] - gap)
        periods[f"{fold}.test"] = Period(starts[f"{fold}.test"], stops[f"{fold}.test"])
    if held_out:
        bounds = pairwise([-np.inf, *(starts[name] for name in held_out), np.inf])
        for name, (start, stop) in zip(["train", *held_out], bounds, strict=True):
            periods[name] = Period(start, stop - gap)
    for name, period in periods.items():
        if not period.contains(times.values).any():
            raise CoresetError(_GAP, f" is so long that it leaves {name} no rows. Shorten it.")
    return periods


def _block_starts(times: TimeColumn, sizes: list[float]) -> list[float]:
    """Start each block at the instant nearest to where its rows should begin, while leaving every block an instant."""
    instants, counts = np.unique(times.values, return_counts=True)
    if len(instants) < len(sizes):
        raise CoresetError(
            _TIME,
            f" finds only {pluralize(len(instants), 'distinct time')} in {times.description}, too few for "
            f"{len(sizes)} consecutive periods. Ask for fewer parts, or name a column with finer times.",
        )
    rows_before, starts = np.cumsum(counts) - counts, [0]
    for number, ideal_start in enumerate(np.cumsum(sizes)[:-1], 1):
        nearest = np.abs(rows_before - ideal_start).argmin()
        starts.append(int(np.clip(nearest, starts[-1] + 1, len(instants) - (len(sizes) - number))))
    return list(instants[starts])


def split_by_time(
    data: EncodedDataset, times: TimeColumn, periods: dict[str, Period], units: Units | None, sizes: dict[str, int]
) -> TemporalParts:
    """Keep each unit out of the later parts, and count every part's frequency vectors."""
    if units:
        periods = _without_repeats(times, periods, units)
    total = count_dataset(data, RowConstraints()).frequencies
    starts = data.partitions.starts
    masks = (_partition_masks(times, periods, start, start + starts.step) for start in starts)
    totals: list[FrequencyVectors] = []
    for frequencies in data.partitions.map("Collecting", partial(count_by_part, data.model), masks):
        totals = add_by_part(totals, frequencies)
    return TemporalParts(times, periods, _held_out_sizes(sizes), dict(zip(periods, totals, strict=True)), total)


def _without_repeats(times: TimeColumn, periods: dict[str, Period], units: Units) -> dict[str, Period]:
    """Remove from each held-out part the rows whose unit is in an earlier part. Training sets keep all their rows."""
    result, is_seen = {}, np.zeros(units.labels.max() + 1, bool)
    for name, period in periods.items():
        if name.endswith("train"):
            is_seen[:] = False
        rows = np.flatnonzero(period.contains(times.values))
        repeats = rows[is_seen[units.labels[rows]]]
        if 2 * len(repeats) > len(rows):
            raise CoresetError(
                f"A split by time would drop {len(repeats):,} of the {len(rows):,} rows of {name}, because they "
                f"belong to {units.noun} that began in an earlier part. Leave out ",
                _TIME,
                ", or ",
                *units.alternative,
                ".",
            )
        is_seen[units.labels[rows]] = True
        result[name] = replace(period, repeats=repeats)
    return result


def _partition_masks(times: TimeColumn, periods: dict[str, Period], start: int, stop: int) -> list[BoolArray]:
    """For each part, mark the rows that it has in one partition."""
    masks = []
    for period in periods.values():
        mask = period.contains(times.values[start:stop])
        mask[rows_in_range(period.repeats, start, stop)] = False
        masks.append(mask)
    return masks


def time_leakage_notes(space: FeatureSpace) -> list[str]:
    """Warn that a split which ignores a column of dates leaks the future into training."""
    for axis in space.numbers:
        column = space.by_name[axis.name]
        if column.is_sequential and (column.kind == "date" or is_unix_time(column.name, axis.centre, axis.centre)):
            return [
                f'Every part covers the same dates of "{column.name}", which makes a forecast\'s score optimistic. '
                f"To test on the latest rows, use {Option('time', column.name, quoted=True)}."
            ]
    return []
