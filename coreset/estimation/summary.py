"""Estimates for the terminal."""

from collections.abc import Sequence

from coreset.estimation.result import Estimate
from coreset.report.terminal import grid, lines, printable, show

_MOST_SLICES = 40


def show_estimates(name: str, size: int, estimates: Sequence[Estimate]) -> None:
    rows = [("", "", f"{100 * estimates[0].level:g}% interval", "rows", "worth")]
    notes = [note for found in estimates for note in found.notes]
    for found in estimates:
        rows.append(_row(printable(found.name, 24), found))
        slices = list(found.slices.items())
        rows += [_row(f"  {printable(value or '(empty)', 22)}", part) for value, part in slices[:_MOST_SLICES]]
        if len(slices) > _MOST_SLICES:
            notes.append(f"These are the {_MOST_SLICES} largest of {len(slices):,} slices. --json has them all.")
    notes.append(f"Worth is the size of a random sample that would do as well as these {size:,} rows.")
    heading = "Total" if estimates[0].kind == "total" else "Mean"
    sections = [(heading, grid(rows, right=[1, 2, 3, 4])), ("Note", lines(dict.fromkeys(notes)))]
    show(f"Estimated for the parent of {name}.", sections)


def _row(name: str, found: Estimate) -> tuple[str, str, str, str, str]:
    return name, *found.in_words(), f"{found.rows:,}", "" if found.worth is None else f"{found.worth:,}"
