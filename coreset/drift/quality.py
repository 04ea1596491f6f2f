"""Data-quality checks: is some type of value common in one dataset and almost absent from the other?

Missing values, outliers, a sentinel, a new or lost category and new wording are such types. A few percent of them
leave the distance between a column's histograms small, although no ordinary sample would have them.
"""

from collections import Counter
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass
from itertools import compress

import numpy as np

from coreset.arrays import Float64Array
from coreset.divergence import normalize
from coreset.drift.continuing import plausible_time_range
from coreset.drift.significance import excess_p_value
from coreset.drift.sketches import (
    column_axis_indices,
    count_outliers,
    count_values,
    hash_values,
    sketches_from_histograms,
    without_levels,
)
from coreset.drift.text import Terms, count_novelty, find_new_terms, quote_commonest_terms, sample_terms
from coreset.features.categorical import MISSING, CategoricalAxis
from coreset.features.columns import Column
from coreset.features.date_parts import is_calendar_word
from coreset.features.numeric import NumericAxis
from coreset.features.space import FeatureSpace
from coreset.features.table_sample import TableSample
from coreset.model.profile import ColumnSketch, Histograms, Profile
from coreset.report.columns import text_embedders
from coreset.report.histograms import (
    describe_new_levels,
    describe_share_change,
    format_percent,
    format_value,
    quote_level,
)

_LARGE_RATIO = 10  # A share that changes by this factor gets a tolerance that is as many times smaller.
_SAME_VALUE_RADIUS = 0.05  # A common value that moved by less than this share of itself is not a new one.
_MAX_CODES = 32  # A numeric column with no more distinct values than this may hold the codes of categories.
_MIN_CODE_SHARE = 0.9  # The codes must then cover this share of its values.
_MISSING_BIN = -1  # The last bin of a numeric axis holds the missing values.
_PRESENT_BINS = slice(-1)


@dataclass(frozen=True)
class Proportion:
    """A number of rows, out of a total."""

    count: float
    total: float

    @classmethod
    def of_bins(cls, counts: Float64Array, bins: int | slice) -> "Proportion":
        return cls(counts[bins].sum(), counts.sum())

    @property
    def value(self) -> float:
        return min(1.0, float(self.count / self.total))


@dataclass(frozen=True)
class QualityCheck:
    """A one-sided test of whether a type of value is much more common in one dataset than in the other."""

    description: str  # This is what the user is told if the check fails.
    higher: Proportion  # This is the proportion that must not be much the higher of the two.
    lower: Proportion
    candidate_count: int = 1  # The type was picked as the worst of this many, which the p-value allows for.
    own_p_value: float | None = None  # A check that needs another test than the binomial one gives its result here.

    @property
    def difference(self) -> float:
        return self.higher.value - self.lower.value

    def exceeds(self, tolerance: float) -> bool:
        if self.higher.value >= _LARGE_RATIO * self.lower.value:
            tolerance /= _LARGE_RATIO
        return self.difference > 0 and self.difference >= tolerance

    @property
    def p_value(self) -> float:
        if self.own_p_value is not None:
            return self.own_p_value
        higher, lower = self.higher, self.lower
        return self.candidate_count * excess_p_value(higher.count, lower.count, higher.total, lower.total)


def run_quality_checks(
    space: FeatureSpace,
    profile: Profile,
    current: Histograms,
    sample: TableSample,
    sources: Mapping[str, str],
    continuing: Collection[str],
) -> dict[str, list[QualityCheck]]:
    """Run each column's checks on the histograms and on a sample of the current data.

    `sources` gives each readable column's name in the sample. The `continuing` columns, such as dates, are expected
    to have new values, and get fewer checks.
    """
    embedders = text_embedders(space)
    axis_indices = column_axis_indices(space)
    checks_by_column = {}
    for sketch in profile.sketches or sketches_from_histograms(space, profile.histograms):
        name = sketch.name
        if name not in sources:
            continue
        column, source = space.by_name[name], sources[name]
        checks: list[QualityCheck] = []
        if sketch.term_counts is not None:
            checks += _check_wording(sketch, sample_terms(sample, source, embedders[name]))

        checker: _NumericChecker | _ValueChecker
        if name in axis_indices:
            axis = space.axes[axis_indices[name]]
            bins = axis_indices[name], slice(axis.bin_count)
            counts = profile.histograms.counts[bins], current.counts[bins]
            if isinstance(axis, NumericAxis):
                checker = _NumericChecker(column, sketch, sample.numbers(source, column.format), axis, *counts)
            else:
                checker = _ValueChecker(column, sketch, count_values(sample, source, column), axis, *counts)
        else:
            checker = _ValueChecker(column, sketch, count_values(sample, source, column))
        checks += checker.run(continues=name in continuing)
        checks_by_column[name] = checks
    return checks_by_column


def check_id_formats(
    space: FeatureSpace, profile: Profile, current: Histograms, sample: TableSample, sources: Mapping[str, str]
) -> dict[str, list[QualityCheck]]:
    """Run only the checks for ids of a format that the reference never had, which hold however its periods vary."""
    ids = {name: source for name, source in sources.items() if space.by_name[name].reason == "id"}
    checks = run_quality_checks(space, profile, current, sample, ids, continuing=())
    return {name: [check for check in checks[name] if not check.lower.count] for name in checks}


def _check_growth(subject: str, reference: Proportion, current: Proportion, candidate_count: int = 1) -> QualityCheck:
    description = describe_share_change(subject, reference.value, current.value)
    return QualityCheck(description, higher=current, lower=reference, candidate_count=candidate_count)


def _check_loss(subject: str, reference: Proportion, current: Proportion, candidate_count: int = 1) -> QualityCheck:
    description = describe_share_change(subject, reference.value, current.value)
    return QualityCheck(description, higher=reference, lower=current, candidate_count=candidate_count)


def _most_depleted_bin(reference: Float64Array, current: Float64Array, bins: slice) -> int:
    losses = normalize(reference) - _LARGE_RATIO * normalize(current)
    return int(bins.start + np.argmax(losses[bins]))


@dataclass(frozen=True)
class _NumericChecker:
    """The checks of a numeric column."""

    column: Column
    sketch: ColumnSketch
    values: Float64Array  # These are a sample of the current data.
    axis: NumericAxis
    reference_counts: Float64Array
    current_counts: Float64Array

    def run(self, continues: bool) -> Iterator[QualityCheck]:
        yield _check_growth("missing values", *self._proportions(_MISSING_BIN))
        yield _check_loss("missing values", *self._proportions(_MISSING_BIN))
        yield _check_growth("non-missing values", *self._proportions(_PRESENT_BINS))
        # A counter may run on without limit, whereas a time has a plausible range.
        is_counter = continues and len(self.axis.edges) > 0 and not plausible_time_range(self.column, self.axis)
        if not is_counter:
            yield from self._check_outliers()
        if not continues and self.reference_counts[_PRESENT_BINS].any():
            yield from self._check_repeated_value()
            if self._holds_codes():
                yield self._check_lost_code()

    def _proportions(self, bins: int | slice) -> tuple[Proportion, Proportion]:
        return Proportion.of_bins(self.reference_counts, bins), Proportion.of_bins(self.current_counts, bins)

    def _check_outliers(self) -> Iterator[QualityCheck]:
        counts = count_outliers(self.values, self.column, self.axis)
        for side, reference_count, current_count in zip(("below", "above"), self.sketch.counts, counts, strict=True):
            current = Proportion(current_count, len(self.values))
            description = f"{format_percent(current.value)} of rows lie far {side} the reference's range"
            yield QualityCheck(description, current, Proportion(reference_count, self.sketch.sample_size))

    def _check_repeated_value(self) -> Iterator[QualityCheck]:
        """Compare the rows that hold one value, such as a sentinel or a default, with the reference's rows near it."""
        distinct, counts = np.unique(self.values[np.isfinite(self.values)], return_counts=True)
        if not len(distinct):
            return
        radius = 0 if self._holds_codes() else _SAME_VALUE_RADIUS * np.abs(distinct)
        with np.errstate(over="ignore"):
            first_bins, last_bins = np.searchsorted(self.axis.edges, [distinct - radius, distinct + radius])
        cumulative = np.append(0, self.reference_counts.cumsum())
        nearby_counts = cumulative[last_bins + 1] - cumulative[first_bins]
        reference_size = self.reference_counts.sum()

        worst = np.argmax(counts / len(self.values) - _LARGE_RATIO * nearby_counts / reference_size)
        current = Proportion(counts[worst], len(self.values))
        value = format_value(distinct[worst], self.column)
        description = f"{format_percent(current.value)} of rows hold {value}, which is rare in the reference"
        yield QualityCheck(description, current, Proportion(nearby_counts[worst], reference_size), len(distinct))

    def _check_lost_code(self) -> QualityCheck:
        inner_bins = slice(1, -2)
        worst = _most_depleted_bin(self.reference_counts, self.current_counts, inner_bins)
        value = format_value(self.axis.edges[worst - 1 : worst + 1].mean(), self.column)
        return _check_loss(f"the value {value}", *self._proportions(worst), _MAX_CODES)

    def _holds_codes(self) -> bool:
        """Tell whether a few values, each with an empty bin on both sides, hold nearly all rows of the reference."""
        counts = self.reference_counts[_PRESENT_BINS]
        is_isolated = (counts[:-2] == 0) & (counts[2:] == 0)
        code_counts = counts[1:-1][is_isolated]
        return bool(np.count_nonzero(code_counts) <= _MAX_CODES and code_counts.sum() > _MIN_CODE_SHARE * counts.sum())


@dataclass(frozen=True)
class _ValueChecker:
    """The checks of a column that is not numeric. Only a categorical one has an axis and counts on it."""

    column: Column
    sketch: ColumnSketch
    values: Counter[str]  # These count a sample of the current data.
    axis: CategoricalAxis | None = None
    reference_counts: Float64Array | None = None
    current_counts: Float64Array | None = None

    def run(self, continues: bool) -> Iterator[QualityCheck]:
        yield self._check_most_grown([MISSING])
        if not continues:
            yield self._check_most_grown(list(self.values))
            yield from self._check_new_values(self.values)
            yield from self._check_lost_category()
        elif self._has_calendar_categories():
            # Another month or weekday is expected, but any other new value is not.
            unexpected = Counter({value: count for value, count in self.values.items() if not is_calendar_word(value)})
            yield from self._check_new_values(unexpected)

    def _has_calendar_categories(self) -> bool:
        if self.axis is None or not self.axis.levels:
            return False
        return all(is_calendar_word(level) for level in self.axis.levels if level != MISSING)

    def _check_most_grown(self, candidates: list[str]) -> QualityCheck:
        reference_counts, reference_totals = self._count_in_reference(candidates)
        current_counts = np.array([self.values[value] for value in candidates])
        current_total = self.values.total()
        worst = int(np.argmax(current_counts / current_total - _LARGE_RATIO * reference_counts / reference_totals))

        is_id_format = self.column.reason == "id" and candidates[worst] != MISSING
        subject = "ids of another format" if is_id_format else quote_level(candidates[worst])
        reference = Proportion(reference_counts[worst], reference_totals[worst])
        return _check_growth(subject, reference, Proportion(current_counts[worst], current_total), len(candidates))

    def _count_in_reference(self, values: list[str]) -> tuple[Float64Array, Float64Array]:
        """Return each value's rows in the reference, and out of how many.

        A value that has no named bin is given the count of its whole hash bucket in the sketch.
        """
        counts = self.sketch.counts[hash_values(values, self.column, len(self.sketch.counts))]
        totals = np.full(len(values), float(self.sketch.sample_size))
        if self.axis is None or self.reference_counts is None:
            return counts, totals
        bins = self.axis.bins_of(values)
        is_level = bins < len(self.axis.levels)
        counts = np.where(is_level, self.reference_counts[bins], counts)
        return counts, np.where(is_level, self.reference_counts.sum(), totals)

    def _check_new_values(self, values: Counter[str]) -> Iterator[QualityCheck]:
        """Compare the share of unseen values with its Good-Turing estimate (Good, 1953).

        Without drift, new rows fall in an empty bucket about as often as reference rows are alone in theirs.
        """
        bucket_counts = self.sketch.counts
        values = without_levels(values, self.axis)
        is_new = bucket_counts[hash_values(values, self.column, len(bucket_counts))] == 0
        new_values = Counter(dict(compress(values.items(), is_new)))
        if not new_values:
            return
        # Buckets of two rows add to the variance of the estimate, so there is a margin for them.
        expected = np.count_nonzero(bucket_counts == 1) + 3 * np.sqrt(2 * np.count_nonzero(bucket_counts == 2))
        # A new value is noticed only if it falls in an empty bucket.
        detection_rate = float(np.mean(bucket_counts == 0))
        current = Proportion(new_values.total(), detection_rate * self.values.total())
        reference = Proportion(expected, detection_rate * self.sketch.sample_size)
        examples = [] if self.column.reason == "id" else [value for value, _ in new_values.most_common()]
        yield QualityCheck(describe_new_levels(current.value, examples), current, reference)

    def _check_lost_category(self) -> Iterator[QualityCheck]:
        if self.axis is None or self.reference_counts is None or self.current_counts is None or not self.axis.levels:
            return
        levels = self.axis.levels
        worst = _most_depleted_bin(self.reference_counts, self.current_counts, slice(0, len(levels)))
        reference = Proportion.of_bins(self.reference_counts, worst)
        current = Proportion.of_bins(self.current_counts, worst)
        yield _check_loss(quote_level(levels[worst]), reference, current, len(levels))


def _check_wording(sketch: ColumnSketch, texts: list[Terms]) -> Iterator[QualityCheck]:
    """Check a text column for recurring new terms, and for texts of many unknown words, as in another language."""
    assert sketch.term_counts is not None
    assert sketch.novelty_counts is not None
    reference_size = int(sketch.novelty_counts.sum())
    new_by_text, p_value = find_new_terms(texts, sketch.term_counts, reference_size)
    if new_by_text:
        current = Proportion(len(new_by_text), len(texts))
        examples = quote_commonest_terms(new_by_text)
        description = f"{format_percent(current.value)} of rows have wording that is rare in the reference: {examples}"
        yield QualityCheck(description, current, Proportion(0, reference_size), own_p_value=p_value)

    novelty_counts = count_novelty(texts, sketch.term_counts, is_counted=False)
    for first_bin in range(1, len(sketch.novelty_counts)):
        novel_bins = slice(first_bin, None)
        current = Proportion.of_bins(novelty_counts, novel_bins)
        description = f"{format_percent(current.value)} of rows consist largely of words that the reference lacks"
        yield QualityCheck(description, current, Proportion.of_bins(sketch.novelty_counts, novel_bins))
