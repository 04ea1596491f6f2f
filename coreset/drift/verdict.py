"""Reach a comparison's outcome, and explain it in a sentence that starts with "Passed", "Drift" or "Too few rows"."""

import math
from dataclasses import dataclass

from coreset.drift.findings import (
    BROKEN,
    DRIFT,
    DRIFTING,
    LARGE,
    LOST,
    NOT_JUDGED,
    PASS,
    RETYPED,
    TOO_FEW_ROWS,
    Alarm,
    AxisFinding,
    AxisTests,
    ColumnFinding,
    Thresholds,
)
from coreset.drift.monitoring import PeriodCheck
from coreset.drift.text import PhraseFinding
from coreset.errors import pluralize
from coreset.report.document import Facts

_OBVIOUS_DISTANCE = 0.3  # If even this distance would not be significant, there are too few rows to pass.
_WEAK_P_VALUE = 0.05  # The verdict calls a p-value between alpha and this weak evidence.
_MAX_NAMED_DRIFTING = 3  # The verdict names this many columns of each status.
_MAX_NAMED_NOT_JUDGED = 8
_MAX_NAME_LENGTH = 40
_MAX_NAMED_ALARMS = 2  # The verdict quotes the first alarm of this many columns.


@dataclass(frozen=True)
class Findings:
    """All that a comparison found. With a `period_check`, the reference's history decides the outcome."""

    columns: list[ColumnFinding]
    learnt: list[AxisFinding]
    alarms: list[Alarm]
    period_check: PeriodCheck | None
    phrases: list[PhraseFinding]
    duplicates: Facts | None
    notes: list[str]

    @property
    def p_value(self) -> float:
        findings: list[ColumnFinding | AxisFinding] = [*self.columns, *self.learnt]
        return min(finding.p_value for finding in findings if finding.p_value is not None)

    @property
    def has_drift(self) -> bool:
        statuses = [column.status for column in self.columns] + [axis.status for axis in self.learnt]
        return bool(self.alarms) or any(status in DRIFTING for status in statuses)


def judge_samples(tests: AxisTests, findings: Findings) -> tuple[str, str, bool]:
    """Return the outcome of the two-sample tests, its explanation, and whether there were enough rows."""
    rows = tests.reference.rows, tests.current.rows
    enough_rows = _has_enough_rows(*rows, tests.thresholds.alpha)
    if findings.has_drift:
        reasons = _list_reasons(findings.columns, findings.p_value) or [_describe_learnt(findings)]
        outcome, text = DRIFT, f"Drift: {'; '.join(reasons)}."
    elif not enough_rows:
        outcome, text = TOO_FEW_ROWS, _describe_too_few_rows(*rows)
    else:
        outcome, text = PASS, _describe_pass(tests.thresholds, findings.p_value)
    return outcome, f"{text} The datasets were compared as two random samples.", enough_rows


def judge_periods(check: PeriodCheck, findings: Findings) -> tuple[str, str, bool]:
    """Return the outcome by the reference's history, its explanation, and whether there were enough rows."""
    periods, unit = check.periods, check.norms.period
    judged = [period for period in periods if period.outcome != TOO_FEW_ROWS]
    rule = f"The normal ranges come from {pluralize(len(check.norms.indices), unit.name)} of the reference."
    if len(periods) > len(judged) > 0:
        rule += f" {pluralize(len(periods) - len(judged), unit.name)} had too few rows to judge."
    if findings.has_drift:
        return DRIFT, f"Drift: {'; '.join(_list_period_reasons(check, findings))}. {rule}", bool(judged)
    if not judged:
        rows = pluralize(max(period.rows for period in periods), "row")
        cause = f"no {unit.name} of the current data has more than {rows}"
        return TOO_FEW_ROWS, f"Too few rows to tell: {cause}. {rule}", False
    scope = f"for {unit.with_article}" if len(periods) == 1 else f"in all {pluralize(len(judged), unit.name)}"
    return PASS, f"Passed: every statistic is normal {scope}. {rule}", True


def _list_period_reasons(check: PeriodCheck, findings: Findings) -> list[str]:
    alarmed_columns = {alarm.column for alarm in findings.alarms}
    reasons = _list_reasons([column for column in findings.columns if column.name not in alarmed_columns], 1.0)
    reasons += map(str, check.date_alarms)
    failed = [period for period in check.periods if period.alarms]
    if failed and len(check.periods) > 1:
        count = f"{len(failed):,} of {pluralize(len(check.periods), check.norms.period.name)} raised an alarm"
        reasons.append(f"{count}, most recently {failed[-1].period} ({failed[-1].alarms[0]})")
    elif failed:
        first_by_column: dict[str, Alarm] = {}
        for alarm in failed[0].alarms:
            first_by_column.setdefault(alarm.column, alarm)
        named = list(first_by_column.values())[:_MAX_NAMED_ALARMS]
        reasons += map(str, named)
        if unnamed_count := len(failed[0].alarms) - len(named):
            reasons.append(f"and {pluralize(unnamed_count, 'more alarm')}")
    return reasons


def _has_enough_rows(reference_rows: int, current_rows: int, alpha: float) -> bool:
    """Tell whether an obvious distance in one column would be significant, by the Kolmogorov-Smirnov tail bound."""
    effective_rows = reference_rows * current_rows / (reference_rows + current_rows)
    return 2 * math.exp(-2 * effective_rows * _OBVIOUS_DISTANCE**2) < alpha


def _list_reasons(columns: list[ColumnFinding], p_value: float) -> list[str]:
    by_status = {status: [column for column in columns if column.status == status] for status in DRIFTING}
    reasons = []
    if lost := by_status[LOST]:
        reasons.append(f"the current data lacks {_list_columns(lost)}")
    if retyped := by_status[RETYPED]:
        reasons.append(f"the column type has changed in {_list_columns(retyped)}")
    if large := by_status[LARGE]:
        distance = f"{large[0].gap:.2f}" if len(large) == 1 else f"up to {large[0].gap:.2f}"
        evidence = f"distance {distance}, {_format_p_value(p_value)}"
        reasons.append(f"the distribution of {_list_columns(large)} has changed ({evidence})")
    if broken := by_status[BROKEN]:
        detail = broken[0].change if len(broken) == 1 else f"in {_quote(broken[0].name)}, {broken[0].change}"
        reasons.append(f"{_list_columns(broken)} failed a data-quality check ({detail})")
    return reasons


def _describe_learnt(findings: Findings) -> str:
    axis = max((axis for axis in findings.learnt if axis.status == LARGE), key=lambda axis: axis.gap)
    evidence = f"{axis.name}: distance {axis.gap:.2f}, {_format_p_value(findings.p_value)}"
    return f"no single column has changed much, but the rows as a whole differ ({evidence})"


def _describe_too_few_rows(reference_rows: int, current_rows: int) -> str:
    rows = f"{pluralize(current_rows, 'current row')} and {pluralize(reference_rows, 'reference row')}"
    return f"Too few rows to tell: with {rows}, even a distance of {_OBVIOUS_DISTANCE} could be sampling noise."


def _describe_pass(thresholds: Thresholds, p_value: float) -> str:
    evidence = _format_p_value(p_value)
    if p_value < thresholds.alpha:
        limit = "its tolerance" if thresholds.column_tolerances else f"the tolerance of {thresholds.tolerance:g}"
        return f"Passed: the datasets differ slightly ({evidence}), but no column exceeds {limit}."
    if p_value < _WEAK_P_VALUE:
        return f"Passed: there is only weak evidence of a difference ({evidence}, not below {thresholds.alpha:g})."
    return f"Passed: the datasets do not differ significantly ({evidence})."


def describe_not_judged(names: list[str], findings: Findings) -> str:
    items = _quote_first(names, _MAX_NAMED_NOT_JUDGED)
    if not findings.period_check and any(axis.status == NOT_JUDGED for axis in findings.learnt):
        items.append("the rows as a whole")
    return f" Not judged: {_join_with_and(items)}." if items else ""


def _format_p_value(p_value: float) -> str:
    return "p < 1e-10" if p_value < 1e-10 else f"p = {p_value:.2g}"


def _list_columns(columns: list[ColumnFinding]) -> str:
    return _join_with_and(_quote_first([column.name for column in columns], _MAX_NAMED_DRIFTING))


def _quote_first(names: list[str], count: int) -> list[str]:
    """Quote the first few names, and add an item that counts the rest."""
    items = [_quote(name) for name in names[:count]]
    if len(names) > count:
        items.append(f"{len(names) - count:,} more")
    return items


def _quote(name: str) -> str:
    return f'"{name[:_MAX_NAME_LENGTH]}"'


def _join_with_and(items: list[str]) -> str:
    *others, last = items
    return f"{', '.join(others)} and {last}" if others else last
