"""Compute figures from the sampled rows of some periods. Most take a few array operations for all periods at once."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import pairwise

import numpy as np

from coreset.arrays import BoolArray, Float64Array, HashArray
from coreset.drift.figures import QUARTER_SECONDS, RELATIONS, compress_values
from coreset.drift.relations import CodedColumn, measure_relation
from coreset.model.profile import Figure

MIN_PERIOD_ROWS = 10  # A smaller period is only counted, since its figures would be noisy and reveal its rows.
ABSENT = np.uint64(0)  # This is the hash of a missing value.

Feature = tuple[str, str]  # This is a column's name, and what is known of each of its cells, such as "number".
Features = dict[Feature, np.ndarray]
Measured = tuple[Float64Array, Float64Array]  # These are each period's value, or NaN, and the rows behind it.


@dataclass
class PeriodRows:
    """What some batches hold of one period. Each list has an entry for each batch."""

    rate: float  # This share of the rows is sampled, and this share of all possible hashes.
    rows: int = 0
    samples: list[Features] = field(default_factory=list)
    hashes: list[Features] = field(default_factory=list)


class PeriodSamples:
    """The samples of several periods, one after another."""

    def __init__(self, periods: Sequence[PeriodRows]):
        samples = [sample for period in periods for sample in period.samples]
        self._periods = periods
        self._features = {key: np.concatenate([sample[key] for sample in samples]) for key in samples[0]}
        any_key = next(iter(self._features))
        self._sizes = np.array([sum(len(sample[any_key]) for sample in period.samples) for period in periods])
        self._starts = self._sizes.cumsum() - self._sizes
        self._slices = [slice(*ends) for ends in pairwise([0, *self._sizes.cumsum().tolist()])]
        self._sorted: dict[str, tuple[Float64Array, Float64Array]] = {}
        self._coded: dict[str, list[CodedColumn]] = {}
        self._distinct: dict[str, Float64Array] = {}

    def measure(self, figure: Figure) -> Measured:
        name, features = figure.column, self._features
        match figure.kind:
            case kind if kind in RELATIONS:
                pairs = zip(self._code(name), self._code(figure.other_column), strict=True)
                values, rows = np.array([measure_relation(kind, *pair) for pair in pairs]).T
                return values, rows
            case "duplicates" | "repeats":
                distinct, rows = self._count_distinct(name)
                return 1 - _divide(distinct, rows), rows
            case "distinct":
                return self._estimate_distinct(name), self._sizes
            case "missing" if (name, "number") in features:
                return self._mean(np.isnan(features[name, "number"]), self._sizes)
            case "missing":
                return self._mean(features[name, "hash"] == ABSENT, self._sizes)
            case "lower" | "upper" | "padded":
                is_present = features[name, "hash"] != ABSENT
                return self._mean(features.get((name, figure.kind), np.zeros_like(is_present)), self._sum(is_present))
            case "level":
                return self._mean(features[name, "level"] == figure.position, self._sizes)
            case "rare":
                is_rare = (features[name, "level"] >= figure.position) & (features[name, "hash"] != ABSENT)
                return self._mean(is_rare, self._sizes)
            case "content":
                ranks = features[name, f"axis {figure.position}"]
                return self._mean(np.nan_to_num(ranks), self._sum(~np.isnan(ranks)))
        numbers, rows = self._sort(name)
        return np.where(rows >= MIN_PERIOD_ROWS, self._measure_numbers(figure, numbers, rows), np.nan), rows

    def _measure_numbers(self, figure: Figure, numbers: Float64Array, rows: Float64Array) -> Float64Array:
        match figure.kind:
            case "typical" | "lag":
                compressed = compress_values(numbers, figure.value)
                return np.sinh(_divide(self._sum(np.where(np.isnan(numbers), 0, compressed)), rows)) * figure.value
            case "spread":
                tails = rows // 20
                with np.errstate(over="ignore", invalid="ignore"):
                    widths = (numbers[self._starts + rows - 1 - tails] - numbers[self._starts + tails]) / figure.value
                return np.where(np.isfinite(widths), widths, np.nan)
            case "commonest":
                is_run_start = np.append(True, numbers[1:] != numbers[:-1])
                is_run_start[self._starts] = True
                runs = np.flatnonzero(is_run_start)
                longest = np.maximum.reduceat(np.diff(runs, append=len(numbers)), np.searchsorted(runs, self._starts))
                return _divide(longest, rows)
        return _divide(self._sum(_flag_numbers(figure, numbers)), rows)

    def _sum(self, values: np.ndarray) -> Float64Array:
        return np.add.reduceat(values, self._starts, dtype=np.int32 if values.dtype == bool else None)

    def _mean(self, values: np.ndarray, rows: Float64Array) -> Measured:
        return _divide(self._sum(values), rows), rows

    def _sort(self, name: str) -> tuple[Float64Array, Float64Array]:
        """Return a column's numbers, sorted within each period with NaN last, and how many are not NaN."""
        if name not in self._sorted:
            numbers = self._features[name, "number"].copy()
            for rows in self._slices:
                numbers[rows].sort()
            self._sorted[name] = numbers, self._sum(~np.isnan(numbers))
        return self._sorted[name]

    def _code(self, name: str) -> list[CodedColumn]:
        if name not in self._coded:
            values = self._features.get((name, "number"), self._features[name, "hash"])
            self._coded[name] = CodedColumn.of_periods(values, self._slices)
        return self._coded[name]

    def _count_distinct(self, name: str) -> Float64Array:
        """Return how many distinct hashes fell below each period's threshold, and how many rows have those."""
        key = name, "hash"
        if key not in self._periods[0].hashes[0]:
            return np.zeros((2, len(self._periods)))
        if name not in self._distinct:
            all_hashes = (np.concatenate([batch[key] for batch in period.hashes]) for period in self._periods)
            self._distinct[name] = np.array([_count_hashes(hashes) for hashes in all_hashes]).T
        return self._distinct[name]

    def _estimate_distinct(self, name: str) -> Float64Array:
        below_threshold = self._count_distinct(name)[0]
        estimates = below_threshold / [period.rate for period in self._periods]
        for index in np.flatnonzero(below_threshold < MIN_PERIOD_ROWS):
            # Too few values of a key pass the threshold if it has few distinct ones, but the row sample has them all.
            estimates[index] = _count_hashes(self._features[name, "hash"][self._slices[index]])[0]
        return estimates


def _flag_numbers(figure: Figure, numbers: Float64Array) -> BoolArray:
    """Mark the numbers that a share counts. NaN is never among them."""
    match figure.kind:
        case "quarter":
            start = figure.position * QUARTER_SECONDS
            return (numbers >= start) & (numbers < start + QUARTER_SECONDS)
        case "whole":
            return np.equal(numbers, np.floor(numbers))
        case "zeros" | "midnight":
            return np.equal(numbers, 0)
        case "negative":
            return numbers < 0
    return numbers < figure.value if figure.kind == "below" else numbers > figure.value


def _count_hashes(hashes: HashArray) -> tuple[int, int]:
    """Return the number of distinct values, and of all values, that are not missing."""
    present = np.sort(hashes[hashes != ABSENT])
    return int(np.count_nonzero(present[1:] != present[:-1])) + min(1, len(present)), len(present)


def _divide(totals: Float64Array, rows: Float64Array) -> Float64Array:
    return np.where(rows > 0, totals / np.maximum(rows, 1), np.nan)
