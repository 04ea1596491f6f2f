"""The terminal's view of a file as it will be read, and of the cache."""

from datetime import datetime
from typing import Any

from coreset.report.terminal import console, grid, lines, plain, show

_MOST_LISTED = 100


def show_inspection(facts: dict[str, Any]) -> None:
    columns = facts["columns"]
    shown = columns if len(columns) <= _MOST_LISTED else [*columns[:20], *columns[-5:]]
    notes = [
        *facts["notes"],
        *([f"{len(columns) - len(shown):,} more columns are in --json."] * (shown is not columns)),
    ]
    title = f"{facts['data']}: {facts['rows']:,} rows, {len(columns):,} columns"
    show(title, [("Format", lines([facts["format"]])), ("Note", lines(notes))])
    rows = [
        (
            plain(own["name"], 22),
            own["reason"] or own["kind"],
            f"{own['missing']:.1%}",
            plain(", ".join(own["examples"]), 33),
        )
        for own in shown
    ]
    console().print(grid([("column", "kind", "missing", "examples"), *rows], right=[2]))


def show_cache(facts: dict[str, Any]) -> None:
    entries = facts["entries"]
    rows = [
        (own["kind"], f"{own['bytes'] / 1e6:.2f} MB", f"used {datetime.fromtimestamp(own['used']):%Y-%m-%d %H:%M}")
        for own in entries
    ]
    megabytes = sum(own["bytes"] for own in entries) / 1e6
    total = f"{len(entries):,} {'entry' if len(entries) == 1 else 'entries'}, {megabytes:.1f} MB"
    sections = [("Folder", lines([facts["folder"]])), ("Entries", None if facts["cleared"] else grid(rows, right=[1]))]
    show(f"Removed {total}." if facts["cleared"] else f"The cache holds {total}.", sections)
