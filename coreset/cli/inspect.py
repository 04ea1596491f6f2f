"""`coreset inspect`"""

from typing import Any

import coreset
from coreset.cli.common import open_data, tell
from coreset.cli.flags import AsJson, Data, with_options
from coreset.options import ColumnOptions, DuplicateOptions, ReadOptions


@with_options(ColumnOptions, DuplicateOptions, ReadOptions, without=("embed",))
def inspect(data: Data, as_json: AsJson = False, **options: Any) -> None:
    """Show how a file will be read, without training anything."""
    from coreset.inspection.summary import show_inspection

    tell(coreset.inspect(open_data(data, options), **options).to_dict(), as_json, show_inspection)
