"""The `coreset inspect` command."""

from typing import Any

import coreset
from coreset.cli.files import open_data, print_report
from coreset.cli.flags import AsJson, Data, add_flags
from coreset.options import ColumnOptions, DuplicateOptions, ReadOptions


@add_flags(ColumnOptions, DuplicateOptions, ReadOptions, exclude=["embed"])
def inspect(data: Data, as_json: AsJson = False, **options: Any) -> None:
    """Show how a dataset is read: its format, its column types and its duplicates."""
    table, options = open_data(data, options)
    inspection = coreset.inspect(table, **options)
    print_report(inspection.to_document(), as_json)
