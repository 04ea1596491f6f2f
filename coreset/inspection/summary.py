"""The terminal's view of a file as it will be read."""

from typing import Any

from coreset.report.terminal import grid, lines, plain, show

_MOST_LISTED = 100


def show_inspection(facts: dict[str, Any]) -> None:
    columns = facts["columns"]
    shown = columns if len(columns) <= _MOST_LISTED else [*columns[:20], *columns[-5:]]
    notes = [
        *facts["notes"],
        *([f"{len(columns) - len(shown):,} more columns are in --json."] * (shown is not columns)),
    ]
    title = f"{facts['data']}: {facts['rows']:,} rows, {len(columns):,} columns"
    rows = [
        (
            plain(own["name"], 22),
            own["reason"] or own["kind"],
            f"{own['missing']:.1%}",
            plain(", ".join(own["examples"]), 33),
        )
        for own in shown
    ]
    listed = grid([("column", "kind", "missing", "examples"), *rows], right=[2])
    show(title, [("Format", lines([facts["format"]])), ("Note", lines(notes))], below=listed)
