"""What the commands ask about copies. Each question is answered at most once."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TypeVar

from coreset.dataset.parent import Parent
from coreset.duplicates.clusters import DuplicateClusters, families_in
from coreset.duplicates.columns import EMBEDDINGS, IMAGES, ROWS, TEXTS, Content, DuplicateCriteria, find_content
from coreset.errors import CoresetError
from coreset.features.type_inference import Column
from coreset.io.table import Table
from coreset.options import DuplicateOptions, ResourceOptions
from coreset.runtime.context import EmbeddingRuntime

Count = TypeVar("Count")

# A count that only informs is taken unasked up to these sizes, at which it costs a few seconds, or for plain rows less.
_MOST_ROWS = {IMAGES: 20_000, TEXTS: 250_000, EMBEDDINGS: 100_000}
_MOST_CELLS = 2_000_000


@dataclass(frozen=True)
class DuplicateFinder:
    parent: Parent
    options: DuplicateOptions
    means: EmbeddingRuntime
    resources: ResourceOptions
    unique: bool = False  # whether equal rows of a plain table are copies too
    columns: Sequence[Column] = ()  # if they are known already, a table of numbers needs no further sample

    def __post_init__(self) -> None:
        if self.unique and self.is_off:
            raise CoresetError("--unique needs to know the copies. Leave out --no-find-copies.")

    @property
    def is_off(self) -> bool:
        return self.options.find_copies is False

    @property
    def criteria(self) -> DuplicateCriteria:
        return DuplicateCriteria(self.parent.wishes, self.means, self.options.near, self.parent.wishes.roles)

    @cached_property
    def content(self) -> Content:
        return find_content(self.parent.table, self.parent.wishes, self.parent.wishes.roles)

    @cached_property
    def clusters(self) -> DuplicateClusters:
        return families_in(self.content, self.criteria, self.resources)

    @property
    def _way(self) -> str:
        has_words = any(column.format.value_type == "text" for column in self.columns if column.kind != "ignored")
        return ROWS if self.columns and not has_words else self.content.basis

    @property
    def finds_leakage(self) -> bool:
        """Equal rows of a plain table may be separate observations."""
        return not self.is_off and self._way != ROWS

    def detached(self) -> "DuplicateFinder":
        """For a result to keep: it holds no sample, and reports no progress."""
        return replace(self, resources=replace(self.resources, progress=None, scheduler=None))

    def count_if_cheap(self, count: Callable[[], Count], *others: Table) -> tuple[Count | None, list[str]]:
        """A count that only informs, or else a note on why there is none. Unless it was asked for, it stops no run."""
        if self.is_off:
            return None, []
        if self.options.find_copies:
            return count(), []
        try:
            if self._is_quick(self.parent.table.row_count + sum(table.row_count for table in others)):
                return count(), []
            return None, ["Copies were not counted in so many rows. --find-copies counts them."]
        except CoresetError as error:
            return None, [f"Copies were not counted. {error.with_flags}"]

    def _is_quick(self, rows: int) -> bool:
        if self._way == ROWS:
            return rows * len(self.parent.wishes.names) <= _MOST_CELLS
        return rows <= _MOST_ROWS[self._way]
