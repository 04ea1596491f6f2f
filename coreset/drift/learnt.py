"""A status for each learnt axis, which sees the rows as a whole."""

from dataclasses import dataclass, replace

import numpy as np

from coreset.drift.findings import ColumnFinding
from coreset.drift.rules import Rules
from coreset.drift.sides import ALIKE, CONTINUES, DETECTABLE, UNJUDGED, Sides
from coreset.report import Record

_DRIVERS, _LEAST_INFLUENCE = 3, 0.05


@dataclass(frozen=True)
class AxisFinding(Record):
    """How a latent axis, the reconstruction error or the clusters differ."""

    name: str
    status: str  # "large", "detectable", "alike" or "not judged"
    gap: float
    p_value: float
    drivers: list[str]  # the columns that settle most of a latent axis


def judge_learnt_axes(sides: Sides, columns: list[ColumnFinding]) -> list[AxisFinding]:
    """A change that is allowed in a column moves these axes too. Where one feeds the encoder, they are not judged."""
    latent = sides.parent.latent_axes
    found = [
        _judge(sides, f"latent axis {axis + 1}", place, _drivers(sides, axis))
        for axis, place in enumerate(range(latent.start, latent.stop))
    ]
    found.append(_judge(sides, "reconstruction error", latent.stop, []))
    found.append(_judge(sides, "clusters of rows", latent.stop + 1, []))
    if "" in sides.places:
        found.append(_judge(sides, "the wide columns together", sides.worst_place(""), []))
    allowed = {column.name for column in columns if _is_allowed_change(column, sides.rules)}
    if allowed & _encoded_columns(sides):
        return [finding if finding.status == ALIKE else _unjudged(finding) for finding in found]
    return found


def _judge(sides: Sides, name: str, place: int, drivers: list[str]) -> AxisFinding:
    status = sides.status_at(place, sides.rules.tolerance)
    return AxisFinding(name, status, float(sides.evidence.gaps[place]), float(sides.evidence.p_values[place]), drivers)


def _unjudged(finding: AxisFinding) -> AxisFinding:
    return replace(finding, status=UNJUDGED, p_value=1.0)


def _is_allowed_change(column: ColumnFinding, rules: Rules) -> bool:
    """Whether it differs, but is ignored, continues, or stays within a wider tolerance of its own."""
    if column.name in rules.ignored:
        return column.status != ALIKE
    is_tolerated = column.status == DETECTABLE and rules.tolerance_of(column.name) > rules.tolerance
    return is_tolerated or column.status == CONTINUES


def _encoded_columns(sides: Sides) -> set[str]:
    space = sides.space
    inputs = set(sides.parent.encoder.inputs.coordinates.tolist())
    left_out = {axis.name for place, axis in enumerate(space.direct) if place not in inputs}
    return {column.name for column in space.matched} - left_out


def _drivers(sides: Sides, axis: int) -> list[str]:
    """The columns that settle most of a latent axis in P. Those that differ in Q come first."""
    influence, axes = sides.parent.profiled.influence[axis], sides.space.axes
    is_alike = sides.evidence.p_values[: len(axes)] >= sides.rules.alpha
    order = np.lexsort((-influence, is_alike))
    names = (axes[place].name for place in order[influence[order] >= _LEAST_INFLUENCE])
    return [name for name in dict.fromkeys(names) if name][:_DRIVERS]
