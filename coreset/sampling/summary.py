"""A selection's summary for the terminal."""

from typing import Any

from coreset.report.columns import describe_columns
from coreset.report.terminal import Section, abbreviate_list, bar, grid, lines, printable, show
from coreset.sampling.lesson import UNLIKE, set_aside_lines
from coreset.sampling.removed import removal_lines

_WORST = 3


def show_selection(facts: dict[str, Any], stderr: bool = False) -> None:
    title = f"Chose {facts['size']:,} of the {facts['rows']:,} rows of {facts['data']}."
    if facts["kept"]:
        title += f" {facts['kept']:,} were kept, and {facts['size'] - facts['kept']:,} are new."
    outputs = "output", "indices", "report", "removed_file", "doubtful_file"
    written = [str(facts[name]) for name in outputs if facts.get(name) not in (None, "-")]
    sections = [
        ("Columns", lines(describe_columns(facts["columns"]))),
        ("Label", lines(_label_lines(facts))),
        ("Kept out", lines(removal_lines(facts["removed"]))),
        *_purpose_sections(facts),
        ("Note", lines(facts["notes"])),
        ("Wrote", lines(written)),
    ]
    show(title, sections, stderr)


def _purpose_sections(facts: dict[str, Any]) -> list[Section]:
    if facts["teacher"]:
        return [("Training", lines([UNLIKE])), ("Set aside", lines(set_aside_lines(facts["teacher"])))]
    return _lot_sections(facts) if facts["lots"] else _likeness_sections(facts)


def _likeness_sections(facts: dict[str, Any]) -> list[Section]:
    worst = [
        (printable(column["name"], 30), f"gap {column['gap']:.4f}", f"random {column['random']:.4f}")
        for column in facts["worst_columns"][:_WORST]
    ]
    return [
        ("Within", lines([within_sentence(facts["within"])] if facts["within"] else [])),
        ("Divergence", grid(_divergence_rows(facts), right=[1])),
        ("Worst", grid(worst)),
    ]


def _lot_sections(facts: dict[str, Any]) -> list[Section]:
    """A sample by lot promises known chances, and not a low divergence."""
    if facts["write_design"]:
        step = "Add a column of answers, then: coreset estimate FILE COLUMN"
    else:
        step = "For an interval, add --write-design and see coreset estimate."
    if facts["certainty"]:
        cells = f"along {abbreviate_list([printable(name, 24) for name in facts['certainty']])}"
    else:
        cells = "along the matched columns. If a model's confidence or scores predict the answer, give --certainty."
    return [("Chances", lines([chance_sentence(facts["lots"])])), ("Cells", lines([cells])), ("Next", lines([step]))]


def within_sentence(within: dict[str, Any]) -> str:
    tolerance, gap = f"{100 * within['tolerance']:g}%", f"{100 * within['gap']:.3g}%"
    return (
        f'Every column is within {tolerance} of the parent, and the farthest is "{printable(within["column"], 30)}" at '
        f"{gap}. That would take about {within['random_rows']:,} random rows."
    )


def chance_sentence(lots: dict[str, Any]) -> str:
    if not lots["drawn"]:
        return "Every row was sure to be chosen."
    most, least = (f"1 in {1 / lots[name]:,.1f}".removesuffix(".0") for name in ("most_chance", "least_chance"))
    chances = f"a chance of {least}" if least == most else f"a chance from {least} to {most}"
    return f"Each drawn row had {chances}."


def _label_lines(facts: dict[str, Any]) -> list[str]:
    label, classes = facts["label"], facts["classes"]
    counts = [f"{printable(own['name'] or '(empty)', 20)} {own['chosen']:,} of {own['rows']:,}" for own in classes]
    if not label:
        return [abbreviate_list(counts)] if counts else []
    if label["as"] == "number":
        return [f"{label['name']}, read as a number to predict"]
    return (
        [f"{label['name']}, read as {len(classes):,} classes", abbreviate_list(counts)] if classes else [label["name"]]
    )


def _divergence_rows(facts: dict[str, Any]) -> list[tuple[Any, ...]]:
    names = {"median_trial": "median trial", "best_trial": f"best of {facts['trials']:,}", "coreset": "coreset"}
    values = facts["divergence"]
    return [(name, f"{values[key]:.6f}", bar(values[key], max(values.values()))) for key, name in names.items()]
