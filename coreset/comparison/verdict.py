"""A comparison's finding, in plain words."""

from typing import Any

from coreset.comparison.options import Judging

Finding = dict[str, Any]  # of a column or a learnt axis: its name, status, gap and p-value

BROKEN, LARGE, DETECTABLE, ALIKE, CONTINUES = ("lost", "retyped"), "large", "detectable", "alike", "continues"
_WORST_FIRST = (*BROKEN, LARGE, DETECTABLE, ALIKE, CONTINUES)
_NAMED, _HINT = 3, 0.05


def worst_first(findings: list[Finding]) -> list[Finding]:
    """By gap within each status, so that a gap of mere chance never outranks a real one."""
    return sorted(findings, key=lambda own: (_WORST_FIRST.index(own["status"]), -own["gap"]))


def is_drift(findings: list[Finding]) -> bool:
    return any(own["status"] in (*BROKEN, LARGE) for own in findings)


def verdict_of(columns: list[Finding], learnt: list[Finding], p_value: float, judging: Judging) -> str:
    """Each list is worst first."""
    faults = zip(BROKEN, ("lacks", "holds another kind of value in"), strict=True)
    if broken := [f"{fault} {_named(own)}" for status, fault in faults if (own := _with(columns, status))]:
        return f"Drift: Q {', and '.join(broken)}."
    chance = spelt_p_value(p_value)
    if large := _with(columns, LARGE):
        size = f"{'up to ' if large[1:] else ''}{large[0]['gap']:.2f}"
        return f"Drift: the gap is large in {_named(large)} ({size}, {chance})."
    if large := _with(learnt, LARGE):
        return (
            f"Drift: no single column's gap is large, but the rows as a whole differ "
            f"({large[0]['name']}: gap {large[0]['gap']:.2f}, {chance})."
        )
    if p_value < judging.alpha:
        return f"Detectable but small: the data differ ({chance}), yet no sure gap reaches {judging.tolerance:g}."
    if p_value < _HINT:
        return f"No sure difference: {chance} is a hint, and detectable means below {judging.alpha:g}."
    return f"No detectable difference ({chance})."


def spelt_p_value(p_value: float) -> str:
    return "p < 1e-10" if p_value < 1e-10 else f"p = {p_value:.2g}"


def _with(findings: list[Finding], status: str) -> list[Finding]:
    return [own for own in findings if own["status"] == status]


def _named(findings: list[Finding]) -> str:
    names = [f'"{own["name"][:40]}"' for own in findings[:_NAMED]]
    names += [f"{len(findings) - _NAMED:,} more"] if findings[_NAMED:] else []
    return f"{', '.join(names[:-1])} and {names[-1]}" if names[1:] else names[0]
