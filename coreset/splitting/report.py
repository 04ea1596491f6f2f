"""The report on a split: the size and balance of each part, and whether duplicates cross the parts."""

from functools import partial

from coreset.duplicates.clusters import cluster_lines
from coreset.errors import Option, pluralize
from coreset.report.columns import describe_columns
from coreset.report.document import Document, Facts, Grid, Page, Section, printable, records_page

_LEGEND = "The distance is Kolmogorov-Smirnov for numbers, and total variation for categories."


def split_document(facts: Facts) -> Document:
    """Build the report from `Split.to_dict()`. If the parts were written, `output` has each one's path."""
    parts = facts["parts"]
    summary = [
        Section("Columns", describe_columns(facts["columns"])),
        Section("Parts", grid=_period_grid(parts))
        if facts["time"]
        else Section("Parts", [_LEGEND], _balance_grid(parts)),
        Section("Duplicates", _describe_duplicates(facts["copies"])),
        Section("Note", facts["notes"]),
        Section("Wrote", list(facts.get("output", {}).values())),
    ]
    return Document(facts, _headline(facts), summary, partial(_build_pages, facts))


def part_record(part: Facts) -> Facts:
    """Return a part's size, and the column in which it is farthest from the full dataset, as a table's row."""
    worst = part["worst_columns"][0] if part["worst_columns"] else {}
    return {"part": part["name"], "rows": part["rows"], "worst_column": worst.get("name"), "gap": worst.get("gap")}


def _headline(facts: Facts) -> str:
    """Say what the parts are, and how well they represent the full dataset."""
    parts = facts["parts"]
    fold_count = len({part["name"].partition(".")[0] for part in parts if part["name"].startswith("fold")})
    names = [f"{fold_count} folds"] if fold_count else []
    names += [f"{part['name']} ({part['rows']:,})" for part in parts if not part["name"].startswith("fold")]
    listed = f"{', '.join(names[:-1])} and {names[-1]}" if len(names) > 1 else names[0]
    headline = f"Split the {facts['rows']:,} rows of {facts['data']} into {listed}."
    if facts["time"]:
        return f"{headline} Each held-out part is later than its training rows."
    columns = [column | {"part": part["name"]} for part in parts for column in part["worst_columns"]]
    if not columns:
        return headline
    worst = max(columns, key=lambda column: column["gap"])
    return (
        f"{headline} The largest distance from the full dataset is {worst['gap']:.2%} "
        f"({printable(worst['name'], 24)} in {worst['part']}), against about {worst['random']:.2%} in a random split."
    )


def _describe_duplicates(facts: Facts | None) -> list[str]:
    """Say how many duplicates there are, and whether any leak from the training set into a held-out part."""
    if facts is None or not (facts["rows"] or facts["kept_together"]):
        return []
    lines = cluster_lines(facts)
    if facts["twins_in_train"]:
        leaked = pluralize(facts["twins_in_train"], "held-out row")
        lines.append(
            f"For {leaked}, the training set has a duplicate. That is data leakage if equal rows are one "
            f"observation. {Option('unique', True)} keeps them in one part."
        )
    elif facts["rows"] and not facts["unlinked"]:
        lines.append("No held-out row has a duplicate in the training set.")
    return lines


def _balance_grid(parts: list[Facts]) -> Grid:
    rows = []
    for part in parts:
        row = [part["name"], f"{part['rows']:,}"]
        if part["worst_columns"]:
            worst = part["worst_columns"][0]
            row += [printable(worst["name"], 24), f"{worst['gap']:.2%}", f"{worst['random']:.2%}"]
        rows.append(row)
    return Grid(rows, ("", "rows", "worst column", "distance", "if random"), right_aligned=[1, 3, 4])


def _period_grid(parts: list[Facts]) -> Grid:
    rows = [(part["name"], f"{part['rows']:,}", str(part["from"]), str(part["to"])) for part in parts]
    return Grid(rows, ("", "rows", "from", "to"), right_aligned=[1])


def _build_pages(facts: Facts) -> list[Page]:
    records = [part_record(part) for part in facts["parts"]]
    return [records_page(f"Parts of {facts['data']}", _headline(facts), records, facts["notes"])]
