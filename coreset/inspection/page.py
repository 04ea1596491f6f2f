"""A notebook's view of a file as it will be read."""

from typing import Any

from coreset.inspection.summary import HEADER, column_rows, copy_lines, notes_of, title_of
from coreset.report.page import Grid, Page, Section


def inspection_page(facts: dict[str, Any]) -> Page:
    columns = Section("Columns", notes_of(facts), Grid(HEADER, column_rows(facts), right=(2,)))
    return Page(title_of(facts), f"Format: {facts['format']}.", [columns, Section("Copies", copy_lines(facts))])
