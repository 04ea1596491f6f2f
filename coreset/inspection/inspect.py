"""`inspect`: how a data set will be read."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa

from coreset.dataset.parent import open_parent
from coreset.features.keys import MISSING
from coreset.features.kinds import Column, describe_columns
from coreset.features.sample import Sample
from coreset.features.space import Strays, strays_in
from coreset.options import Columns, sort_options
from coreset.report.columns import column_facts, stray_notes
from coreset.tables.reading import Reading

_EXAMPLES, _EXAMPLE_LENGTH = 3, 60


@dataclass(frozen=True)
class Inspection:
    data: str
    format: str
    rows: int
    columns: list[dict[str, Any]]  # name, kind, reason, missing and examples
    notes: list[str]

    def to_dict(self) -> dict[str, Any]:
        """What `--json` prints."""
        return dict(vars(self))


def inspect(data: Any, **options: Any) -> Inspection:
    """The format, the rows, what was passed over, and each column's kind. Missing shares are those of the sample."""
    columns, reading = sort_options(options, Columns, Reading)
    parent = open_parent(data, reading, columns)
    table = parent.table
    sample, strays = Sample(table, table.schema.names), Strays()
    described = describe_columns(sample, parent.wishes)
    for column in described:
        strays |= strays_in(sample.cells[column.name], column) if column.kind in ("number", "date") else {}
    facts = [own | _contents(sample, column) for own, column in zip(column_facts(described), described, strict=True)]
    return Inspection(table.name, table.format, table.row_count, facts, [*table.notes, *stray_notes(strays)])


def _contents(sample: Sample, column: Column) -> dict[str, Any]:
    cells = sample.cells[column.name]
    if pa.types.is_nested(cells.type):
        missing, words = cells.null_count, [str(cell) for cell in cells.drop_null()[:_EXAMPLES].to_pylist()]
    elif column.spelling.kind in ("number", "date"):
        is_missing = np.isnan(sample.numbers(column.name, column.spelling))
        some = np.flatnonzero(~is_missing)[:20].tolist()
        missing, words = int(is_missing.sum()), list(dict.fromkeys(str(cells[row].as_py()).strip() for row in some))
    else:
        counts = sample.counts(column.name, column.spelling)
        missing, words = counts[MISSING], [word for word, _ in counts.most_common(_EXAMPLES + 1) if word != MISSING]
    return {"missing": missing / len(cells), "examples": [word[:_EXAMPLE_LENGTH] for word in words[:_EXAMPLES]]}
