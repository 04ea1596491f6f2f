"""Give each column and each learnt axis a status, from the tests of its histograms and its data-quality checks."""

from collections import Counter
from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace

import numpy as np

from coreset.arrays import Float64Array
from coreset.drift.quality import QualityCheck
from coreset.drift.significance import compare_histograms, compare_learnt_histograms
from coreset.features.alignment import Alignment
from coreset.model.fitted import FittedModel
from coreset.model.profile import Histograms
from coreset.report import Record
from coreset.report.histograms import HistogramPair

# These are the statuses of a column or a learnt axis.
LOST = "lost"  # The current data has no such column.
RETYPED = "retyped"  # It holds another type of value there.
LARGE = "large"  # The distance is significant, and reaches the tolerance.
BROKEN = "broken"  # A data-quality check failed.
DETECTABLE = "detectable"  # The distance is significant, but within the tolerance.
USUAL = "usual"  # The distance is significant, but the periods of the history differed as much.
ALIKE = "alike"  # The distance is not significant.
CONTINUES = "continues"  # The column is a date or a counter that has moved on to another period.
NOT_JUDGED = "not judged"  # The learnt axis depends on a column that was allowed to change.
DRIFTING = (LOST, RETYPED, LARGE, BROKEN)
_WORST_FIRST = (*DRIFTING, DETECTABLE, USUAL, ALIKE, CONTINUES, NOT_JUDGED)

# These are the outcomes of a whole comparison.
DRIFT = "drift"
TOO_FEW_ROWS = "too few rows"
PASS = "pass"

# A note on one of the two datasets starts with one of these.
REFERENCE_PREFIX = "Reference: "
CURRENT_PREFIX = "Current data: "

ERROR_AXIS = -2  # This is the index of the reconstruction error among the histograms.
CLUSTER_AXIS = -1
_UNNAMED = ""  # The axes that summarise a wide run of columns belong to no column, and have this name.

# The weighted Bonferroni correction divides alpha among the groups of axes in these shares.
_COLUMNS_ALPHA_SHARE = 0.4
_LATENT_ALPHA_SHARE = 0.2
_ERROR_ALPHA_SHARE = 0.2
_CLUSTERS_ALPHA_SHARE = 0.2
_QUALITY_ALPHA_SHARE = 0.1  # All data-quality checks together get this share on top.

_MAX_DRIVERS = 3
_MIN_DRIVER_INFLUENCE = 0.05  # A driver explains at least this share of a latent axis's variance.


@dataclass(frozen=True)
class ColumnFinding(Record):
    """How one column differs."""

    name: str
    kind: str
    status: str  # It is "lost", "retyped", "large", "broken", "detectable", "usual", "alike" or "continues".
    gap: float  # This is the distance between the column's distributions, from 0 to 1.
    p_value: float | None  # It is None for a column that could not be read.
    change: str  # This describes the difference in words.


@dataclass(frozen=True)
class AxisFinding(Record):
    """How a latent axis, the reconstruction error or the clusters differ."""

    name: str
    status: str  # It is "large", "detectable", "alike" or "not judged".
    gap: float  # This is the distance between the distributions, from 0 to 1.
    p_value: float
    drivers: list[str]  # These columns explain most of a latent axis.


@dataclass(frozen=True)
class Alarm(Record):
    """A statistic of the current data that lies outside its normal range. `figure` is its name."""

    column: str  # It is empty for a statistic of whole rows, such as their number.
    figure: str
    value: float
    low: float
    high: float
    message: str  # This says what was seen and what is normal.
    is_load: bool  # Whether it concerns how the data was loaded, as opposed to its distribution.

    def __str__(self) -> str:
        return f'"{self.column[:40]}" has {self.message}' if self.column else self.message


@dataclass(frozen=True)
class PeriodFinding(Record):
    """The outcome for one period of the current data."""

    period: str  # This is its start, such as "2024-03-01".
    rows: int
    outcome: str
    alarms: list[Alarm]  # The likeliest cause comes first.


@dataclass(frozen=True)
class Thresholds:
    """How much difference the user allows. Columns have their names in the reference."""

    alpha: float
    tolerance: float
    column_tolerances: Mapping[str, float]
    ignored: frozenset[str]

    def tolerance_of(self, name: str) -> float:
        return self.column_tolerances.get(name, self.tolerance)


class AxisTests:
    """The two-sample tests of the current data's histograms against the reference's, with an entry for each axis.

    Attributes:
        reference_counts: The counts that were tested against. On a learnt axis, they are the nearest plausible ones.
        distances: The Kolmogorov-Smirnov or total variation distances.
        effect_sizes: The distances as they are compared with the tolerance, less the part due to sampling noise.
        p_values: Each is adjusted for all the others, so the smallest is the p-value of the whole comparison.
    """

    def __init__(
        self,
        reference: FittedModel,
        current: Histograms,
        alignment: Alignment,
        thresholds: Thresholds,
        unnamed_values: Mapping[str, Mapping[int, list[str]]],
    ):
        """`unnamed_values` has, for a categorical column, the current values in each of its bins that has no name."""
        profile = reference.profiled
        self.reference = reference
        self.current = current
        self.alignment = alignment
        self.thresholds = thresholds
        self.space = reference.space.with_edges(profile.edges)
        self.axes_by_column: dict[str, list[int]] = {}
        for index, axis in enumerate(self.space.axes):
            self.axes_by_column.setdefault(axis.name, []).append(index)
        self._unnamed_values = unnamed_values
        self._means = list(zip(profile.histograms.means, current.means, strict=True))

        counts = profile.histograms.counts.copy()
        is_ordered = np.ones(len(counts), bool)
        is_ordered[self.space.category_axes] = False
        is_ordered[CLUSTER_AXIS] = False
        p_values, self.distances, self.effect_sizes = compare_histograms(counts, current.counts, is_ordered)

        learnt = reference.learnt_axes
        statistics, counts[learnt] = compare_learnt_histograms(
            counts[learnt], profile.training_counts, current.counts[learnt], is_ordered[learnt]
        )
        p_values[learnt], self.distances[learnt], self.effect_sizes[learnt] = statistics
        self.reference_counts = counts

        weights = _bonferroni_weights(reference, unreadable={*alignment.missing, *alignment.retyped})
        adjusted = np.divide(p_values, weights, out=np.ones(len(counts)), where=weights > 0)
        self.p_values = np.minimum(adjusted, 1)

    def status(self, axis: int, tolerance: float) -> str:
        if self.p_values[axis] >= self.thresholds.alpha:
            return ALIKE
        return LARGE if self.effect_sizes[axis] >= tolerance - 1e-12 else DETECTABLE

    def worst_axis(self, name: str) -> int:
        """Return the index of the column's axis that differs most."""
        tolerance = self.thresholds.tolerance_of(name)
        return min(
            self.axes_by_column[name],
            key=lambda axis: _severity_rank(self.status(axis, tolerance), float(self.distances[axis])),
        )

    def counts(self, axis: int) -> tuple[Float64Array, Float64Array]:
        """Return the reference's counts and the current ones on an axis."""
        return self.reference_counts[axis], self.current.counts[axis]

    def means(self, axis: int) -> tuple[float, float]:
        """Return the reference's mean and the current one, or NaN for an axis that is not a numeric column."""
        return self._means[axis] if axis < len(self._means) else (np.nan, np.nan)

    def column_histograms(self, name: str) -> HistogramPair | None:
        """Return both histograms on the column's worst axis, or None if it has no axis."""
        if name not in self.axes_by_column:
            return None
        axis = self.worst_axis(name)
        unnamed_values = self._unnamed_values.get(name, {})
        return HistogramPair(self.space.axes[axis], self.space.by_name[name], *self.counts(axis), unnamed_values)


def _bonferroni_weights(reference: FittedModel, unreadable: Collection[str]) -> Float64Array:
    """Return each axis's share of alpha.

    All readable columns get the same share, however many axes each has. The summaries of a wide run of columns count
    as latent axes.
    """
    names = [axis.name for axis in reference.space.axes] + [_UNNAMED] * reference.latent_dim
    axis_counts = Counter(name for name in names if name not in unreadable)
    column_share = _COLUMNS_ALPHA_SHARE / max(1, len(axis_counts) - 1)
    shares = []
    for name in names:
        group_share = _LATENT_ALPHA_SHARE if name == _UNNAMED else column_share
        shares.append(group_share / axis_counts[name] if name in axis_counts else 0.0)
    weights = np.array([*shares, _ERROR_ALPHA_SHARE, _CLUSTERS_ALPHA_SHARE])
    return weights / weights.sum()


def _severity_rank(status: str, distance: float) -> tuple[int, float]:
    """Sort the worst first. The status comes first, so that sampling noise never outranks a real change."""
    return _WORST_FIRST.index(status), -distance


def judge_columns(
    tests: AxisTests, checks: Mapping[str, list[QualityCheck]], continuing: Collection[str]
) -> list[ColumnFinding]:
    """Return a finding for each column, the worst first. An id column has one only if it is lost or broken."""
    findings = {name: _judge_distance(tests, name, name in continuing) for name in tests.alignment.sources}
    for broken in _judge_quality(tests, checks):
        by_distance = findings.get(broken.name)
        findings[broken.name] = _combine(by_distance, broken) if by_distance else broken
    for names, status, change in (
        (tests.alignment.missing, LOST, "the current data has no such column"),
        (tests.alignment.retyped, RETYPED, "the current data holds another type of value"),
    ):
        for name in names:
            findings[name] = ColumnFinding(name, tests.space.by_name[name].kind, status, 1.0, None, change)
    return sorted(findings.values(), key=lambda finding: _severity_rank(finding.status, finding.gap))


def _judge_distance(tests: AxisTests, name: str, continues: bool) -> ColumnFinding:
    column_type = tests.space.by_name[name].kind
    axis = tests.worst_axis(name)
    status = tests.status(axis, tests.thresholds.tolerance_of(name))
    histograms = tests.column_histograms(name)
    assert histograms is not None
    change = histograms.describe_change(tests.means(axis))
    if continues:
        return ColumnFinding(name, column_type, ALIKE if status == ALIKE else CONTINUES, 0.0, 1.0, change)
    p_value = float(tests.p_values[tests.axes_by_column[name]].min())
    return ColumnFinding(name, column_type, status, float(tests.distances[axis]), p_value, change)


def _judge_quality(tests: AxisTests, checks_by_column: Mapping[str, list[QualityCheck]]) -> list[ColumnFinding]:
    """Return a finding for each column that fails a check. The failure with the largest difference describes it."""
    thresholds = tests.thresholds
    bonferroni_factor = sum(len(checks) for checks in checks_by_column.values()) / _QUALITY_ALPHA_SHARE
    findings = []
    for name, checks in checks_by_column.items():
        too_large = [check for check in checks if check.exceeds(thresholds.tolerance_of(name))]
        failed = [check for check in too_large if bonferroni_factor * check.p_value < thresholds.alpha]
        if failed:
            worst = max(failed, key=lambda check: round(check.difference, 2))
            p_value = bonferroni_factor * min(check.p_value for check in failed)
            column_type = tests.space.by_name[name].kind
            findings.append(ColumnFinding(name, column_type, BROKEN, worst.difference, p_value, worst.description))
    return findings


def _combine(by_distance: ColumnFinding, broken: ColumnFinding) -> ColumnFinding:
    """Merge a column's two findings.

    A large distance says more than the failed check that comes with it, except for text, whose axes have no names.
    """
    if by_distance.status == LARGE:
        return replace(by_distance, change=broken.change) if by_distance.kind == "text" else by_distance
    p_value = min(finding.p_value for finding in (by_distance, broken) if finding.p_value is not None)
    return replace(broken, gap=max(by_distance.gap, broken.gap), p_value=p_value)


def overrule_distances(
    columns: list[ColumnFinding], learnt: list[AxisFinding]
) -> tuple[list[ColumnFinding], list[AxisFinding]]:
    """Withdraw the findings that rest on two-sample tests, because a history decides what is normal instead."""
    columns = [replace(column, status=USUAL) if column.status in (LARGE, DETECTABLE) else column for column in columns]
    return columns, [axis if axis.status == ALIKE else replace(axis, status=NOT_JUDGED) for axis in learnt]


def apply_alarms(tests: AxisTests, columns: list[ColumnFinding], alarms: list[Alarm]) -> list[ColumnFinding]:
    """Describe each column by its first alarm. Those columns come right after any that could not be read."""
    findings = {column.name: column for column in columns}
    alarmed: dict[str, ColumnFinding] = {}
    for alarm in alarms:
        name = alarm.column
        if name and name not in alarmed:
            before = findings.get(name) or ColumnFinding(name, tests.space.by_name[name].kind, ALIKE, 0.0, 1.0, "")
            alarmed[name] = replace(before, status=BROKEN if alarm.is_load else LARGE, change=alarm.message)
    others = [column for column in columns if column.name not in alarmed]
    unreadable = [column for column in others if column.status in (LOST, RETYPED)]
    others = sorted(others[len(unreadable) :], key=lambda column: _severity_rank(column.status, column.gap))
    return [*unreadable, *alarmed.values(), *others]


def judge_learnt_axes(tests: AxisTests, columns: list[ColumnFinding]) -> list[AxisFinding]:
    """Return a finding for each axis that sees the rows as a whole.

    A change that is allowed in a column moves these axes too. If such a column feeds the encoder, they are not judged.
    """
    reference = tests.reference
    findings = []
    for latent in range(reference.latent_dim):
        axis = reference.latent_axes.start + latent
        findings.append(_judge_axis(tests, f"latent axis {latent + 1}", axis, _find_drivers(tests, latent)))
    findings.append(_judge_axis(tests, "reconstruction error", ERROR_AXIS, []))
    findings.append(_judge_axis(tests, "clusters of rows", CLUSTER_AXIS, []))
    if _UNNAMED in tests.axes_by_column:
        findings.append(_judge_axis(tests, "the wide columns together", tests.worst_axis(_UNNAMED), []))

    allowed_changes = {column.name for column in columns if _is_allowed_change(column, tests.thresholds)}
    if allowed_changes.isdisjoint(_encoded_columns(reference)):
        return findings
    return [
        finding if finding.status == ALIKE else replace(finding, status=NOT_JUDGED, p_value=1.0) for finding in findings
    ]


def _judge_axis(tests: AxisTests, name: str, axis: int, drivers: list[str]) -> AxisFinding:
    status = tests.status(axis, tests.thresholds.tolerance)
    return AxisFinding(name, status, float(tests.distances[axis]), float(tests.p_values[axis]), drivers)


def _is_allowed_change(column: ColumnFinding, thresholds: Thresholds) -> bool:
    """Tell whether a column differs, but is ignored, continues, or stays within a wider tolerance of its own."""
    if column.name in thresholds.ignored:
        return column.status != ALIKE
    has_wider_tolerance = thresholds.tolerance_of(column.name) > thresholds.tolerance
    return column.status == CONTINUES or (column.status == DETECTABLE and has_wider_tolerance)


def _encoded_columns(model: FittedModel) -> set[str]:
    """Name the columns that feed the encoder."""
    coordinates = set(model.encoder.inputs.coordinates.tolist())
    left_out = {axis.name for index, axis in enumerate(model.space.direct) if index not in coordinates}
    return {column.name for column in model.space.matched} - left_out


def _find_drivers(tests: AxisTests, latent: int) -> list[str]:
    """Name the columns that explain most of a latent axis in the reference. Those that have changed come first."""
    influence = tests.reference.profiled.influence[latent]
    axes = tests.space.axes
    is_alike = tests.p_values[: len(axes)] >= tests.thresholds.alpha
    order = np.lexsort((-influence, is_alike))
    names = [axes[index].name for index in order if influence[index] >= _MIN_DRIVER_INFLUENCE]
    return [name for name in dict.fromkeys(names) if name != _UNNAMED][:_MAX_DRIVERS]
