"""A status for each column."""

from dataclasses import dataclass, replace

from coreset.drift.sides import ALIKE, BROKEN, CONTINUES, LARGE, LOST, RETYPED, Sides, rank
from coreset.report import Record

_BREAKAGE_ALLOWANCE = 0.1  # of alpha, for the false alarms of all tests of breakage together


@dataclass(frozen=True)
class ColumnFinding(Record):
    """How one column differs."""

    name: str
    kind: str
    status: str  # "lost", "retyped", "large", "broken", "detectable", "alike" or "continues"
    gap: float  # from 0 to 1
    p_value: float | None  # None for a column that could not be read
    change: str  # in words


def judge_columns(sides: Sides) -> list[ColumnFinding]:
    """Worst first. An id is among them only if it is lost or broken."""
    other = sides.other
    found = {name: _judge_gap(sides, name) for name in other.aligned.sources}
    for broken in _broken_columns(sides):
        by_gap = found.get(broken.name)
        found[broken.name] = _joined(by_gap, broken) if by_gap else broken
    found |= {name: _unread(sides, name, LOST, "Q has no such column") for name in other.aligned.missing}
    found |= {name: _unread(sides, name, RETYPED, "Q holds another kind of value") for name in other.aligned.retyped}
    return sorted(found.values(), key=lambda finding: rank(finding.status, finding.gap))


def _judge_gap(sides: Sides, name: str) -> ColumnFinding:
    column, place = sides.space.by_name[name], sides.worst_place(name)
    status = sides.status_at(place, sides.rules.tolerance_of(name))
    change = sides.pair_at(place).describe_change(sides.means[place])
    if name in sides.other.continuing:
        return ColumnFinding(name, column.kind, ALIKE if status == ALIKE else CONTINUES, 0.0, 1.0, change)
    p_value = float(sides.evidence.p_values[sides.places[name]].min())
    return ColumnFinding(name, column.kind, status, float(sides.evidence.gaps[place]), p_value, change)


def _broken_columns(sides: Sides) -> list[ColumnFinding]:
    """Each is described by its largest suspect that matters, and that chance does not explain."""
    factor = sum(map(len, sides.other.suspects.values())) / _BREAKAGE_ALLOWANCE
    found = []
    for name, suspects in sides.other.suspects.items():
        weighty = [suspect for suspect in suspects if suspect.matters(sides.rules.tolerance_of(name))]
        if sure := [suspect for suspect in weighty if factor * suspect.p_value < sides.rules.alpha]:
            worst = max(sure, key=lambda suspect: round(suspect.size, 2))
            p_value = factor * min(suspect.p_value for suspect in sure)
            found.append(ColumnFinding(name, sides.space.by_name[name].kind, BROKEN, worst.size, p_value, worst.change))
    return found


def _joined(by_gap: ColumnFinding, broken: ColumnFinding) -> ColumnFinding:
    """A large gap tells more than the breakage that comes with it, except of a text, whose axes have no names."""
    if by_gap.status == LARGE:
        return replace(by_gap, change=broken.change) if by_gap.kind == "text" else by_gap
    p_value = min(finding.p_value for finding in (by_gap, broken) if finding.p_value is not None)
    return replace(broken, gap=max(by_gap.gap, broken.gap), p_value=p_value)


def _unread(sides: Sides, name: str, status: str, change: str) -> ColumnFinding:
    return ColumnFinding(name, sides.space.by_name[name].kind, status, 1.0, None, change)
