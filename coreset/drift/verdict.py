"""A comparison's outcome, and its finding in plain words."""

import math
from dataclasses import dataclass

from coreset.drift.findings import ColumnFinding
from coreset.drift.learnt import AxisFinding
from coreset.drift.sides import BROKEN, CONTINUES, DRIFTING, LARGE, LOST, RETYPED, UNJUDGED, Sides
from coreset.errors import pluralize

DRIFT, TOO_FEW_ROWS, PASS = "drift", "too few rows", "pass"

_GROSS_GAP = 0.3  # rows that could not show even this are too few to pass
_HINT = 0.05
_NAMED, _NAMED_UNJUDGED = 3, 8


@dataclass(frozen=True)
class Verdict:
    outcome: str  # DRIFT, TOO_FEW_ROWS or PASS
    p_value: float
    not_judged: list[str]
    has_enough_rows: bool
    text: str


def reach_verdict(sides: Sides, columns: list[ColumnFinding], learnt: list[AxisFinding]) -> Verdict:
    findings: list[ColumnFinding | AxisFinding] = [*columns, *learnt]
    p_value = min(finding.p_value for finding in findings if finding.p_value is not None)
    has_enough_rows = _are_enough(sides.parent.rows, sides.other.survey.rows, sides.rules.alpha)
    if any(finding.status in DRIFTING for finding in findings):
        outcome, text = DRIFT, _drift_text(columns, learnt, p_value)
    elif not has_enough_rows:
        outcome, text = TOO_FEW_ROWS, _too_few_text(sides)
    else:
        outcome, text = PASS, _pass_text(sides, p_value)
    not_judged = _columns_not_judged(sides, columns)
    return Verdict(outcome, p_value, not_judged, has_enough_rows, text + _not_judged_text(not_judged, learnt))


def _are_enough(our_rows: int, their_rows: int, alpha: float) -> bool:
    """Whether a gross gap in one column would be detectable, by the Kolmogorov-Smirnov tail."""
    effective_rows = our_rows * their_rows / (our_rows + their_rows)
    return 2 * math.exp(-2 * effective_rows * _GROSS_GAP**2) < alpha


def _columns_not_judged(sides: Sides, columns: list[ColumnFinding]) -> list[str]:
    judged = {column.name for column in columns if column.status != CONTINUES}
    return [*(name for name in sides.space.by_name if name not in judged), *sides.other.aligned.extra]


def _drift_text(columns: list[ColumnFinding], learnt: list[AxisFinding], p_value: float) -> str:
    lost, retyped, large, broken = (_with(columns, status) for status in (LOST, RETYPED, LARGE, BROKEN))
    faults = []
    if lost:
        faults.append(f"Q lacks {_named(lost)}")
    if retyped:
        faults.append(f"Q holds another kind of value in {_named(retyped)}")
    if large:
        size = f"{'up to ' if large[1:] else ''}{large[0].gap:.2f}"
        faults.append(f"the gap is large in {_named(large)} ({size}, {spelt_p_value(p_value)})")
    if broken:
        example = f'in "{broken[0].name[:40]}", ' if broken[1:] else ""
        faults.append(f"{_named(broken)} {'are' if broken[1:] else 'is'} broken ({example}{broken[0].change})")
    return f"Drift: {'; '.join(faults) or _whole_rows_text(learnt, p_value)}."


def _whole_rows_text(learnt: list[AxisFinding], p_value: float) -> str:
    worst = max((axis for axis in learnt if axis.status == LARGE), key=lambda axis: axis.gap)
    size = f"{worst.name}: gap {worst.gap:.2f}, {spelt_p_value(p_value)}"
    return f"no single column's gap is large, but the rows as a whole differ ({size})"


def _too_few_text(sides: Sides) -> str:
    rows = f"{pluralize(sides.other.survey.rows, 'row')} in Q and {sides.parent.rows:,} in P"
    return f"Too few rows to tell: with {rows}, even a gap of {_GROSS_GAP} could be chance."


def _pass_text(sides: Sides, p_value: float) -> str:
    rules, chance = sides.rules, spelt_p_value(p_value)
    if p_value < rules.alpha:
        limit = "its tolerance" if rules.column_tolerances else f"{rules.tolerance:g}"
        return f"Detectable but small: the data differ ({chance}), yet no sure gap reaches {limit}."
    if p_value < _HINT:
        return f"No sure difference: {chance} is a hint, and detectable means below {rules.alpha:g}."
    return f"No detectable difference ({chance})."


def _not_judged_text(names: list[str], learnt: list[AxisFinding]) -> str:
    things = _quoted(names, _NAMED_UNJUDGED)
    if any(axis.status == UNJUDGED for axis in learnt):
        things.append("the rows as a whole")
    return f" Not judged: {_in_prose(things)}." if things else ""


def spelt_p_value(p_value: float) -> str:
    return "p < 1e-10" if p_value < 1e-10 else f"p = {p_value:.2g}"


def _with(columns: list[ColumnFinding], status: str) -> list[ColumnFinding]:
    return [column for column in columns if column.status == status]


def _named(columns: list[ColumnFinding]) -> str:
    return _in_prose(_quoted([column.name for column in columns], _NAMED))


def _quoted(names: list[str], most: int) -> list[str]:
    more = [f"{len(names) - most:,} more"] if names[most:] else []
    return [*(f'"{name[:40]}"' for name in names[:most]), *more]


def _in_prose(things: list[str]) -> str:
    return f"{', '.join(things[:-1])} and {things[-1]}" if things[1:] else things[0]
