"""The commands' entry point to duplicate detection in a dataset."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TypeVar

from coreset.dataset.dataset import Dataset
from coreset.duplicates.clusters import DuplicateClusters, find_clusters
from coreset.duplicates.columns import (
    EMBEDDINGS,
    IMAGES,
    ROWS,
    TEXTS,
    DuplicateCriteria,
    TableContent,
    find_numbered_columns,
    infer_content,
)
from coreset.duplicates.linkage import link_duplicates
from coreset.duplicates.lsh import MIN_OVERSIZED_ROWS, OVERSIZED_SHARE
from coreset.errors import CoresetError, Option
from coreset.features.columns import Column
from coreset.io.table import Table
from coreset.options import DEFAULT_SIMILARITY, Options, ResourceOptions
from coreset.runtime.context import embedding_runtime

Count = TypeVar("Count")

# By default, duplicates are counted for a report only up to these sizes, at which it takes a few seconds at most.
_MAX_CHEAP_ROWS = {IMAGES: 20_000, TEXTS: 250_000, EMBEDDINGS: 100_000}
_MAX_CHEAP_CELLS = 2_000_000
_MAX_CLASSES = 20


@dataclass(frozen=True)
class DuplicateFinder:
    """Finds a dataset's duplicates when they are first needed, and keeps the result."""

    dataset: Dataset
    options: Options
    columns: Sequence[Column] = ()  # If the columns are already known, a table of numbers needs no further sample.

    def __post_init__(self) -> None:
        if self.options.constraints.unique and self.is_off:
            raise CoresetError(
                Option("unique", True),
                " needs the search for duplicates. Leave out ",
                Option("find_copies", False),
                ".",
            )
        if self.options.duplicates.near != DEFAULT_SIMILARITY and self.content.linked_basis == ROWS:
            raise CoresetError(
                Option("near"),
                f" has no effect, because {self.dataset.table.name} has no texts, images or embeddings, and other "
                "rows are duplicates only if they are equal. Leave it out.",
            )

    @property
    def is_off(self) -> bool:
        return self.options.duplicates.find_copies is False

    @property
    def resources(self) -> ResourceOptions:
        return self.options.resources

    @cached_property
    def criteria(self) -> DuplicateCriteria:
        column_spec = self.dataset.column_spec
        runtime = embedding_runtime(self.options.model, self.resources)
        return DuplicateCriteria(column_spec, runtime, self.options.duplicates.near, column_spec.roles)

    @cached_property
    def content(self) -> TableContent:
        criteria = self.criteria
        return infer_content(self.dataset.table, criteria.column_spec, criteria.roles)

    @cached_property
    def clusters(self) -> DuplicateClusters:
        """The rows that are duplicates as a whole, of which `--unique` takes one."""
        return find_clusters(self.content, self.criteria, self.resources, self._class_names())

    def link_for_split(self, max_cluster_rows: int) -> DuplicateClusters | None:
        """Return the rows that a split must keep together, or None if it may place each row on its own."""
        is_unique = self.options.constraints.unique
        if self.is_off or self._is_numeric or self.content.linked_basis == ROWS:
            return self.clusters if is_unique else None
        return link_duplicates(self.content, self.criteria, self.resources, max_cluster_rows, is_unique)

    def link_for_exclusion(self) -> DuplicateClusters | None:
        """Return the clusters that are excluded as a whole. A short text, such as a product's title, links no rows."""
        if self.is_off:
            return None
        content = replace(self.content, short_texts=[])
        if content.linked_basis == ROWS:
            return None
        max_cluster_rows = max(MIN_OVERSIZED_ROWS, round(OVERSIZED_SHARE * content.table.row_count))
        return link_duplicates(content, self.criteria, self.resources, max_cluster_rows)

    @property
    def finds_leakage(self) -> bool:
        """Whether duplicates would be data leakage. The equal rows of a plain table may be separate observations."""
        return not self.is_off and self._basis != ROWS

    def detached(self) -> "DuplicateFinder":
        """Return a finder that a result can keep: it holds no sample, and has no callback or Dask scheduler."""
        resources = replace(self.resources, progress=None, scheduler=None)
        return replace(self, options=replace(self.options, resources=resources))

    def count_if_cheap(self, count: Callable[[], Count], *other_tables: Table) -> tuple[Count | None, list[str]]:
        """Run a count of duplicates that is only for a report. Return its result, or else None and a note on why.

        Unless the user asked for the count, it is skipped on large data, and its failure does not stop the run.
        """
        if self.is_off:
            return None, []
        if self.options.duplicates.find_copies:
            return count(), []
        row_count = self.dataset.table.row_count + sum(table.row_count for table in other_tables)
        try:
            if self._is_cheap(row_count):
                return count(), []
        except CoresetError as error:
            return None, ["Duplicates were not counted. " + "".join(map(str, error.parts))]
        return None, [
            f"Duplicates were not counted, because the data is large. {Option('find_copies', True)} counts them."
        ]

    def _is_cheap(self, row_count: int) -> bool:
        if self._basis == ROWS:
            return row_count * len(self.criteria.column_spec.names) <= _MAX_CHEAP_CELLS
        return row_count <= _MAX_CHEAP_ROWS[self._basis]

    def _class_names(self) -> list[str]:
        """Return the label and the columns to stratify by, except those that are cut into ranges."""
        dataset, sample = self.dataset, self.content.sample
        binned = {column.name for column in self.content.matched if column.kind in ("number", "date")}
        strata = [
            name for name in dataset.stratify if name not in binned or len(sample.cells[name].unique()) <= _MAX_CLASSES
        ]
        return [dataset.label, *strata] if dataset.label else strata

    @property
    def _basis(self) -> str:
        return ROWS if self._is_numeric else self.content.basis

    @property
    def _is_numeric(self) -> bool:
        """Whether the columns are known to hold nothing but measurements, so that no sample is needed."""
        has_words = any(column.format.value_type == "text" for column in self.columns if column.kind != "ignored")
        return bool(self.columns) and not has_words and not find_numbered_columns(self.columns)
