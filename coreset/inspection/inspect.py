"""`inspect`: how a data set will be read."""

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import numpy as np
import pyarrow as pa

from coreset.dataset.parent import Parent, open_parent
from coreset.dataset.passes import running
from coreset.duplicates.clusters import DuplicateClusters, cluster_facts
from coreset.duplicates.finder import DuplicateFinder
from coreset.errors import pluralize
from coreset.features.cell_values import MISSING
from coreset.features.model_files import PIXELS
from coreset.features.space import UnparsedValues, find_unparsed
from coreset.features.table_sample import TableSample
from coreset.features.type_inference import Column, infer_columns
from coreset.keywords import with_keywords
from coreset.options import ColumnOptions, DuplicateOptions, ReadOptions, ResourceOptions, sort_options
from coreset.report.columns import describe_columns, unit_notes, unparsed_notes
from coreset.report.records import Record, make_data_frame
from coreset.runtime.context import EmbeddingRuntime

if TYPE_CHECKING:
    from pandas import DataFrame

_EXAMPLES, _EXAMPLE_LENGTH = 3, 60


@dataclass(frozen=True)
class ColumnFacts(Record):
    """How one column will be read."""

    name: str
    kind: str
    reason: str | None  # why it is ignored
    missing: float  # the share of the sample
    examples: list[str]


@dataclass(frozen=True, repr=False)
class Inspection:
    data: str
    format: str
    rows: int
    columns: list[ColumnFacts]
    notes: list[str]
    copies: dict[str, Any] | None  # None if they were not counted

    def __repr__(self) -> str:
        facts = [f"{self.data}, {pluralize(self.rows, 'row')}", *describe_columns(list(self.columns))]
        return f"Inspection({'; '.join([*facts, *self.notes])})"

    def _repr_html_(self) -> str:
        from coreset.inspection.page import inspection_page
        from coreset.report.page import render

        return render([inspection_page(self.to_dict())], whole=False)

    def to_frame(self) -> "DataFrame":
        """`columns` as a pandas table."""
        return make_data_frame(self.columns)

    def to_dict(self) -> dict[str, Any]:
        """What `--json` prints."""
        return vars(self) | {"columns": [dict(column) for column in self.columns]}


@with_keywords(ColumnOptions, DuplicateOptions, ReadOptions)
def inspect(data: Any, **options: Any) -> Inspection:
    """The format, the rows, what was passed over, each column's kind, and the copies.

    Missing shares are those of the sample.
    """
    columns, copies, reading = sort_options(options, ColumnOptions, DuplicateOptions, ReadOptions)
    parent = open_parent(data, reading, columns)
    table = parent.table
    sample, strays = TableSample(table, table.schema.names), UnparsedValues()
    described = infer_columns(sample, parent.wishes)
    for column in described:
        strays |= find_unparsed(sample.cells[column.name], column) if column.kind in ("number", "date") else {}
    facts = [_facts_of(sample, column) for column in described]
    notes = [*table.notes, *unparsed_notes(strays), *unit_notes(described)]
    families, uncounted = _find_families(parent, described, copies)
    copy_facts = cluster_facts(families) if families else None
    return Inspection(table.name, table.format, table.row_count, facts, notes + uncounted, copy_facts)


def _find_families(
    parent: Parent, columns: list[Column], copies: DuplicateOptions
) -> tuple[DuplicateClusters | None, list[str]]:
    """Images are compared by their pixels unless a model is named, so that none is downloaded."""
    if any(column.kind == "image" for column in columns):
        parent = replace(parent, wishes=replace(parent.wishes, embed=parent.wishes.embed or PIXELS))
    resources = ResourceOptions(cache=False)
    with running(resources):
        finder = DuplicateFinder(parent, copies, EmbeddingRuntime(), resources, columns=columns)
        return finder.count_if_cheap(lambda: finder.clusters)


def _facts_of(sample: TableSample, column: Column) -> ColumnFacts:
    cells = sample.cells[column.name]
    if pa.types.is_nested(cells.type):
        missing, words = cells.null_count, [str(cell) for cell in cells.drop_null()[:_EXAMPLES].to_pylist()]
    elif column.format.value_type in ("number", "date"):
        is_missing = np.isnan(sample.numbers(column.name, column.format))
        some = np.flatnonzero(~is_missing)[:20].tolist()
        missing, words = int(is_missing.sum()), list(dict.fromkeys(str(cells[row].as_py()).strip() for row in some))
    else:
        counts = sample.counts(column.name, column.format)
        missing, words = counts[MISSING], [word for word, _ in counts.most_common(_EXAMPLES + 1) if word != MISSING]
    examples = [word[:_EXAMPLE_LENGTH] for word in words[:_EXAMPLES]]
    return ColumnFacts(column.name, column.kind, column.reason or None, missing / len(cells), examples)
