"""A split's summary for the terminal."""

from typing import Any

from rich.console import RenderableType

from coreset.report.columns import describe_columns
from coreset.report.terminal import grid, lines, printable, show
from coreset.splitting.copies import copy_lines


def show_split(facts: dict[str, Any]) -> None:
    sections = [
        ("Columns", lines(describe_columns(facts["columns"]))),
        ("Parts", _periods(facts["parts"]) if facts["time"] else _balance(facts["parts"])),
        ("Copies", lines(copy_lines(facts["copies"]))),
        ("Note", lines(facts["notes"])),
        ("Wrote", lines(facts["output"].values())),
    ]
    show(f"Split the {facts['rows']:,} rows of {facts['data']}.", sections)


def _balance(parts: list[dict[str, Any]]) -> RenderableType | None:
    rows = [(part["name"], f"{part['rows']:,}", *_worst(part["worst_columns"])) for part in parts]
    return grid([("", "rows", "worst column", "gap", "random"), *rows], right=[1, 3, 4])


def _periods(parts: list[dict[str, Any]]) -> RenderableType | None:
    rows = [(part["name"], f"{part['rows']:,}", str(part["from"]), str(part["to"])) for part in parts]
    return grid([("", "rows", "from", "to"), *rows], right=[1])


def _worst(columns: list[dict[str, Any]]) -> tuple[str, ...]:
    return (
        (printable(columns[0]["name"], 24), f"{columns[0]['gap']:.4f}", f"{columns[0]['random']:.4f}")
        if columns
        else ()
    )
