"""Parts by time: every row of a later part comes after every row of those before it."""

from dataclasses import dataclass, field, replace
from functools import partial
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

from coreset.arrays import IntArray, no_rows, rows_in_range
from coreset.dataset.encoded import EncodedParent
from coreset.dataset.marks import Marks
from coreset.dataset.parts import Part
from coreset.errors import CoresetError, pluralize
from coreset.model.reference import FrequencyVectors, Reference
from coreset.splitting.times import Times
from coreset.splitting.units import Units

_NOTABLE_MISS = 0.1  # of a part's size


@dataclass(frozen=True)
class Period:
    start: float
    stop: float  # the first time that is no longer in it
    repeats: IntArray = field(default_factory=no_rows)  # rows that are left out, since an earlier part has their unit


@dataclass(frozen=True)
class Timeline:
    """Rolling folds overlap, so each part's rows are found when they are asked for."""

    times: Times
    periods: dict[str, Period]
    asked: dict[str, int]  # rows
    counts: dict[str, FrequencyVectors] = field(default_factory=dict)

    def rows_of(self, name: str) -> IntArray:
        return np.setdiff1d(_rows_between(self.times, self.periods[name]), self.periods[name].repeats, True)

    def facts_of(self, name: str) -> dict[str, Any]:
        values = self.times.values[self.rows_of(name)]
        span = {"from": self.times.spelt(float(values.min())), "to": self.times.spelt(float(values.max()))}
        return span | {"repeats": len(self.periods[name].repeats)}

    def notes(self) -> list[str]:
        is_used, notes = np.zeros(len(self.times.values), bool), []
        for name, period in self.periods.items():
            is_used[rows := _rows_between(self.times, period)] = True
            if len(period.repeats):
                left_out = pluralize(len(period.repeats), "row")
                notes.append(f"{name} leaves out {left_out} with a copy or a group in an earlier part.")
            if name in self.asked and abs(len(rows) - self.asked[name]) > _NOTABLE_MISS * self.asked[name]:
                notes.append(f"Whole instants and any gap give {name} {len(rows):,} rows for {self.asked[name]:,}.")
        gap_rows = int((~is_used).sum())
        return [f"--gap leaves {pluralize(gap_rows, 'row')} in no part."] * bool(gap_rows) + notes


def period_names(sizes: dict[str, int]) -> list[str]:
    """Each fold has a part to train on and one to test on."""
    names = [f"{name}.{side}" for name in sizes if name.startswith("fold") for side in ("train", "test")]
    held = [name for name in ("validation", "test") if name in sizes]
    return [*names, *(["train", *held] if held else [])]


def plan_periods(times: Times, sizes: dict[str, int], gap: float) -> Timeline:
    """With folds, the earliest rows form one more block, which is only trained on."""
    held: dict[str, int] = {name: sizes[name] for name in ("validation", "test") if name in sizes}
    folds, rest = [name for name in sizes if name.startswith("fold")], len(times.values) - sum(held.values())
    blocks = dict.fromkeys(["train", *(f"{fold}.test" for fold in folds)], rest / (len(folds) + 1)) | held
    starts = dict(zip(blocks, _starts(times, list(blocks.values())), strict=True))
    stops = dict(zip(blocks, [*list(starts.values())[1:], np.inf], strict=True))
    if held and folds:
        stops[f"{folds[-1]}.test"] -= gap
    periods = {}
    for fold in folds:
        periods[f"{fold}.train"] = Period(-np.inf, starts[f"{fold}.test"] - gap)
        periods[f"{fold}.test"] = Period(starts[f"{fold}.test"], stops[f"{fold}.test"])
    if held:
        bounds = pairwise([-np.inf, *(starts[name] for name in held), np.inf])
        periods |= {
            name: Period(start, stop - gap) for name, (start, stop) in zip(["train", *held], bounds, strict=True)
        }
    if empty := [name for name, period in periods.items() if not len(_rows_between(times, period))]:
        raise CoresetError(f"--gap is so long that it leaves {empty[0]} no rows. Shorten it.")
    return Timeline(times, periods, held)


def _starts(times: Times, sizes: list[float]) -> list[float]:
    """Each block's first instant: the one nearest to where its rows should begin that leaves every block one."""
    instants, counts = np.unique(times.values, return_counts=True)
    if len(instants) < len(sizes):
        raise CoresetError(
            f"--time finds {pluralize(len(instants), 'instant')} in {times.words}, too few for {len(sizes)} parts in "
            "a row, as none is ever cut through. Ask for fewer, or name a finer column."
        )
    before, places = np.cumsum(counts) - counts, [0]
    for later, wanted in zip(range(len(sizes) - 1, 0, -1), np.cumsum(sizes), strict=False):
        places.append(int(np.clip(np.abs(before - wanted).argmin(), places[-1] + 1, len(instants) - later)))
    return list(instants[places])


def _rows_between(times: Times, period: Period) -> IntArray:
    return np.flatnonzero((times.values >= period.start) & (times.values < period.stop))


def without_repeats(timeline: Timeline, units: Units) -> Timeline:
    """The past stays whole. A later part loses the rows of the units that were seen before it."""
    periods, is_seen = {}, np.zeros(units.numbers.max() + 1, bool)
    for name, period in timeline.periods.items():
        if name.endswith("train"):
            is_seen[:] = False
        rows = _rows_between(timeline.times, period)
        repeats = rows[is_seen[units.numbers[rows]]]
        if 2 * len(repeats) > len(rows):
            raise CoresetError(
                f"--time cannot keep whole the {units.noun}: {len(repeats):,} of the {len(rows):,} rows of {name} "
                f"continue earlier ones. Split with no --time, or with {units.way_out}."
            )
        is_seen[units.numbers[rows]] = True
        periods[name] = replace(period, repeats=repeats)
    return replace(timeline, periods=periods)


def with_counts(timeline: Timeline, parent: EncodedParent) -> Timeline:
    starts = parent.count(Marks()).starts
    each = (_within(timeline, start, start + starts.step) for start in starts)
    totals = list[FrequencyVectors]()
    for counts in parent.run("Collecting", partial(_counts_in, parent.reference), each):
        totals = list(map(FrequencyVectors.__add__, totals, counts)) or counts
    return replace(timeline, counts=dict(zip(timeline.periods, totals, strict=True)))


def _within(timeline: Timeline, start: int, stop: int) -> list[NDArray[np.bool_]]:
    """For each part, which rows of a partition it has."""
    values, masks = timeline.times.values[start:stop], []
    for period in timeline.periods.values():
        masks.append((values >= period.start) & (values < period.stop))
        masks[-1][rows_in_range(period.repeats, start, stop)] = False
    return masks


def _counts_in(reference: Reference, part: Part, masks: list[NDArray[np.bool_]]) -> list[FrequencyVectors]:
    return [reference.count(part.points.bins.compress(mask, 1), part.latent.compress(mask, 1)) for mask in masks]
