"""A split's summary for the terminal."""

from typing import Any

from coreset.report.terminal import column_lines, grid, lines, plain, show


def show_split(facts: dict[str, Any]) -> None:
    parts = [(part["name"], f"{part['rows']:,}", *_worst(part["worst_columns"])) for part in facts["parts"]]
    sections = [
        ("Columns", lines(column_lines(facts["columns"]))),
        ("Parts", grid([("", "rows", "worst column", "gap", "random"), *parts], right=[1, 3, 4])),
        ("Note", lines(facts["notes"])),
        ("Wrote", lines(facts["output"].values())),
    ]
    show(f"Split the {facts['rows']:,} rows of {facts['data']}.", sections)


def _worst(columns: list[dict[str, Any]]) -> tuple[str, ...]:
    return (plain(columns[0]["name"], 24), f"{columns[0]['gap']:.4f}", f"{columns[0]['random']:.4f}") if columns else ()
