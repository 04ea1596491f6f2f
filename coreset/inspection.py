"""`inspect`: how a dataset will be read, and the report on it."""

import shlex
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, Unpack

import numpy as np
import pyarrow as pa

from coreset.dataset.dataset import Dataset, open_dataset
from coreset.duplicates.clusters import DuplicateClusters, cluster_facts, cluster_lines
from coreset.duplicates.finder import DuplicateFinder
from coreset.errors import Option, pluralize
from coreset.features.categorical import MISSING
from coreset.features.columns import Column
from coreset.features.pretrained_files import PIXELS
from coreset.features.space import UnparsedValues, find_unparsed
from coreset.features.table_sample import TableSample
from coreset.features.type_inference import infer_columns
from coreset.io.interop import to_python_values
from coreset.option_spec import document_options
from coreset.options import ColumnOptions, DuplicateOptions, Options, ReadOptions, ResourceOptions, parse_options
from coreset.report import Displayable, Record, make_data_frame
from coreset.report.columns import describe_columns, unit_notes, unparsed_notes
from coreset.report.document import Document, Facts, Grid, Page, Section, printable
from coreset.runtime.context import running

if TYPE_CHECKING:
    from pandas import DataFrame

    from coreset.keywords import InspectKeywords

_EXAMPLE_COUNT = 3  # How many example values each column shows.
_MAX_EXAMPLE_LENGTH = 60  # In characters.
_EXAMPLE_CANDIDATES = 20  # The examples of numbers and dates are the first distinct ones among this many.
_MAX_LISTED_COLUMNS = 100  # The report on a wider table lists only its first and last columns.
_OPTION_GROUPS = (ColumnOptions, DuplicateOptions, ReadOptions)


@dataclass(frozen=True)
class ColumnFacts(Record):
    """How one column will be read."""

    name: str
    kind: str  # The column type, such as "number" or "category".
    reason: str | None  # Why the column is ignored, if it is.
    missing: float  # The share of missing values in a sample of the rows.
    examples: list[str]


@dataclass(frozen=True, repr=False)
class Inspection(Displayable):
    """How a dataset will be read: its format, its number of rows, its columns, and what is skipped."""

    data: str
    format: str
    rows: int
    columns: list[ColumnFacts]
    notes: list[str]
    copies: Facts | None  # The counts of duplicates, or None if they were not looked for.
    plan: dict[str, str | int]  # What was detected about the file, as the equivalent keywords.

    def __repr__(self) -> str:
        parts = [f"{self.data}, {pluralize(self.rows, 'row')}", *describe_columns(self.columns), *self.notes]
        return f"Inspection({'; '.join(parts)})"

    def to_frame(self) -> "DataFrame":
        """Return `columns` as a pandas table."""
        return make_data_frame(self.columns)

    def to_dict(self) -> Facts:
        """Return the facts that `--json` prints."""
        return vars(self) | {"columns": [dict(column) for column in self.columns]}

    def to_document(self, **outputs: object) -> Document:
        """Return the report, whose main part is a table of the columns."""
        listed = self.columns
        notes = list(self.notes)
        if len(listed) > _MAX_LISTED_COLUMNS:
            listed = listed[:20] + listed[-5:]
            notes.append(f"{len(self.columns) - len(listed):,} columns are not shown. The JSON report lists them all.")
        grid = _column_grid(listed)
        duplicates = Section("Duplicates", cluster_lines(self.copies) if self.copies else [])
        title = f"{self.data}: {pluralize(self.rows, 'row')}, {pluralize(len(self.columns), 'column')}"
        flags = " ".join(f"{Option(key).as_flag()} {shlex.quote(str(value))}" for key, value in self.plan.items())
        plan = Section("Read as", [flags] if flags else [])
        summary = [Section("Format", [self.format]), plan, duplicates, Section("Note", notes), Section("", grid=grid)]
        page = Page(title, f"Format: {self.format}.", [Section("Columns", notes, grid), plan, duplicates])
        return Document(self.to_dict() | outputs, title, summary, lambda: [page])


def _column_grid(columns: list[ColumnFacts]) -> Grid:
    rows = []
    for column in columns:
        examples = printable(", ".join(column.examples), 33)
        rows.append((printable(column.name, 22), column.reason or column.kind, f"{column.missing:.1%}", examples))
    return Grid(rows, ("column", "type", "missing", "examples"), right_aligned=[2])


@document_options(*_OPTION_GROUPS)
def inspect(data: Any, **keywords: Unpack["InspectKeywords"]) -> Inspection:
    """Show how `data` will be read: its format, its rows, what was skipped, each column's type, and its duplicates.

    Nothing is trained. The shares of missing values come from a sample of the rows.
    """
    options = parse_options(keywords, *_OPTION_GROUPS)
    dataset = open_dataset(data, options)
    table = dataset.table
    sample = TableSample(table, table.schema.names)
    columns = infer_columns(sample, dataset.column_spec)
    unparsed = UnparsedValues()
    for column in columns:
        if column.kind in ("number", "date"):
            unparsed |= find_unparsed(sample.cells[column.name], column)
    sample_size = len(sample.rows) if len(sample.rows) < table.row_count else None
    notes = [*table.notes, *unparsed_notes(unparsed, sample_size), *unit_notes(columns)]
    column_facts = [_inspect_column(sample, column) for column in columns]
    clusters, duplicate_notes = _find_duplicates(dataset, columns, options.duplicates)
    duplicates = cluster_facts(clusters) if clusters else None
    conventions = {"decimal": table.decimal, "dates": table.dates}
    plan = {**table.read_plan, **{keyword: value for keyword, value in conventions.items() if value}}
    return Inspection(
        table.name, table.format, table.row_count, column_facts, notes + duplicate_notes, duplicates, plan
    )


def _inspect_column(sample: TableSample, column: Column) -> ColumnFacts:
    """Count a column's missing values in the sample, and pick a few examples of the others."""
    cells = sample.cells[column.name]
    if pa.types.is_nested(cells.type):
        missing_count = cells.null_count
        examples = _as_texts(cells.drop_null()[:_EXAMPLE_COUNT])
    elif column.format.value_type in ("number", "date"):
        is_missing = np.isnan(sample.numbers(column.name, column.format))
        missing_count = int(is_missing.sum())
        rows = np.flatnonzero(~is_missing)[:_EXAMPLE_CANDIDATES].tolist()
        examples = list(dict.fromkeys(text for row in rows for text in _as_texts(cells.slice(row, 1))))
    else:
        counts = sample.counts(column.name, column.format)
        missing_count = counts[MISSING]
        examples = [value for value, _ in counts.most_common(_EXAMPLE_COUNT + 1) if value != MISSING]
    examples = [example[:_MAX_EXAMPLE_LENGTH] for example in examples[:_EXAMPLE_COUNT]]
    return ColumnFacts(column.name, column.kind, column.reason or None, missing_count / len(cells), examples)


def _as_texts(cells: pa.Array) -> list[str]:
    return [str(value).strip() for value in to_python_values(cells)]


def _find_duplicates(
    dataset: Dataset, columns: list[Column], options: DuplicateOptions
) -> tuple[DuplicateClusters | None, list[str]]:
    """Return the duplicate clusters, or None and a note if finding them would take long."""
    # Images are compared by their pixels unless a model is named, so that none is downloaded.
    if any(column.kind == "image" for column in columns):
        spec = dataset.column_spec
        dataset = replace(dataset, column_spec=replace(spec, embed=spec.embed or PIXELS))
    resources = ResourceOptions(cache=False)
    with running(resources):
        finder = DuplicateFinder(dataset, Options(duplicates=options, resources=resources), columns=columns)
        return finder.count_if_cheap(lambda: finder.clusters)
