"""A selection's summary for the terminal."""

from typing import Any

from coreset.report.terminal import bar, column_lines, grid, lines, listing, plain, show
from coreset.selection.removed import removal_lines

_WORST = 3


def show_selection(facts: dict[str, Any], stderr: bool = False) -> None:
    title = f"Chose {facts['size']:,} of the {facts['rows']:,} rows of {facts['data']}."
    if facts["kept"]:
        title += f" {facts['kept']:,} were kept, and {facts['size'] - facts['kept']:,} are new."
    worst = [
        (plain(own["name"], 30), f"gap {own['gap']:.4f}", f"random {own['random']:.4f}")
        for own in facts["worst_columns"][:_WORST]
    ]
    outputs = "output", "indices", "report", "removed_file"
    written = [str(facts[name]) for name in outputs if facts.get(name) not in (None, "-")]
    sections = [
        ("Columns", lines(column_lines(facts["columns"]))),
        ("Label", lines(_label_lines(facts))),
        ("Kept out", lines(removal_lines(facts["removed"]))),
        ("Divergence", grid(_divergence_rows(facts), right=[1])),
        ("Worst", grid(worst)),
        ("Note", lines(facts["notes"])),
        ("Wrote", lines(written)),
    ]
    show(title, sections, stderr)


def _label_lines(facts: dict[str, Any]) -> list[str]:
    label, classes = facts["label"], facts["classes"]
    counts = [f"{plain(own['name'] or '(empty)', 20)} {own['chosen']:,} of {own['rows']:,}" for own in classes]
    if not label:
        return [listing(counts)] if counts else []
    if label["as"] == "number":
        return [f"{label['name']}, read as a number to predict"]
    return [f"{label['name']}, read as {len(classes):,} classes", listing(counts)] if classes else [label["name"]]


def _divergence_rows(facts: dict[str, Any]) -> list[tuple[Any, ...]]:
    names = {"median_trial": "median trial", "best_trial": f"best of {facts['trials']:,}", "coreset": "coreset"}
    values = facts["divergence"]
    return [(name, f"{values[key]:.6f}", bar(values[key], max(values.values()))) for key, name in names.items()]
