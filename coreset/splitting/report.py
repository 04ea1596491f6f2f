"""The report on a split: the size and balance of each part, and whether duplicates cross the parts."""

from functools import partial

from coreset.duplicates.clusters import cluster_lines
from coreset.errors import pluralize
from coreset.report.columns import describe_columns
from coreset.report.document import Document, Facts, Grid, Page, Section, printable, records_page


def split_document(facts: Facts) -> Document:
    """Build the report from `Split.to_dict()`. If the parts were written, `output` has each one's path."""
    parts = facts["parts"]
    summary = [
        Section("Columns", describe_columns(facts["columns"])),
        Section("Parts", grid=_period_grid(parts) if facts["time"] else _balance_grid(parts)),
        Section("Copies", _describe_duplicates(facts["copies"])),
        Section("Note", facts["notes"]),
        Section("Wrote", list(facts.get("output", {}).values())),
    ]
    headline = f"Split the {facts['rows']:,} rows of {facts['data']}."
    return Document(facts, headline, summary, partial(_build_pages, facts))


def part_record(part: Facts) -> Facts:
    """Return a part's size, and the column in which it is farthest from the full dataset, as a table's row."""
    worst = part["worst_columns"][0] if part["worst_columns"] else {}
    return {"part": part["name"], "rows": part["rows"], "worst_column": worst.get("name"), "gap": worst.get("gap")}


def _describe_duplicates(facts: Facts | None) -> list[str]:
    """Say how many duplicates there are, and whether any leak from the training set into a held-out part."""
    if facts is None or not (facts["rows"] or facts["kept_together"]):
        return []
    lines = cluster_lines(facts)
    if facts["twins_in_train"]:
        leaked = pluralize(facts["twins_in_train"], "held-out row")
        lines.append(f"Training has a twin of {leaked}. If twins are one observation, --unique keeps them together.")
    elif facts["rows"] and not facts["unlinked"]:
        lines.append("No held-out row has a copy in training.")
    return lines


def _balance_grid(parts: list[Facts]) -> Grid:
    rows = []
    for part in parts:
        row = [part["name"], f"{part['rows']:,}"]
        if part["worst_columns"]:
            worst = part["worst_columns"][0]
            row += [printable(worst["name"], 24), f"{worst['gap']:.4f}", f"{worst['random']:.4f}"]
        rows.append(row)
    return Grid(rows, ("", "rows", "worst column", "gap", "random"), right_aligned=[1, 3, 4])


def _period_grid(parts: list[Facts]) -> Grid:
    rows = [(part["name"], f"{part['rows']:,}", str(part["from"]), str(part["to"])) for part in parts]
    return Grid(rows, ("", "rows", "from", "to"), right_aligned=[1])


def _build_pages(facts: Facts) -> list[Page]:
    records = [part_record(part) for part in facts["parts"]]
    return [records_page(f"Parts of {facts['data']}", f"{facts['rows']:,} rows.", records, facts["notes"])]
