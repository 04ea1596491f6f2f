"""The terminal's view of a file as it will be read."""

from typing import Any

from coreset.duplicates.clusters import cluster_lines
from coreset.report.terminal import grid, lines, printable, show

HEADER = ("column", "kind", "missing", "examples")
_MOST_LISTED = 100


def show_inspection(facts: dict[str, Any]) -> None:
    listed = grid([HEADER, *column_rows(facts)], right=[2])
    sections = {"Format": [facts["format"]], "Copies": copy_lines(facts), "Note": notes_of(facts)}
    show(title_of(facts), [(name, lines(texts)) for name, texts in sections.items()], below=listed)


def copy_lines(facts: dict[str, Any]) -> list[str]:
    return cluster_lines(facts["copies"]) if facts["copies"] else []


def title_of(facts: dict[str, Any]) -> str:
    return f"{facts['data']}: {facts['rows']:,} rows, {len(facts['columns']):,} columns"


def notes_of(facts: dict[str, Any]) -> list[str]:
    hidden = len(facts["columns"]) - len(_shown(facts["columns"]))
    return [*facts["notes"], *([f"{hidden:,} more columns are in --json."] if hidden else [])]


def column_rows(facts: dict[str, Any]) -> list[tuple[str, ...]]:
    return [
        (
            printable(column["name"], 22),
            column["reason"] or column["kind"],
            f"{column['missing']:.1%}",
            printable(", ".join(column["examples"]), 33),
        )
        for column in _shown(facts["columns"])
    ]


def _shown(columns: list[dict[str, Any]]) -> list[dict[str, Any]]:
    return columns if len(columns) <= _MOST_LISTED else [*columns[:20], *columns[-5:]]
