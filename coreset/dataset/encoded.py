"""A parent with its model, ready to have subsets chosen from it."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from typing import Any, TypeVar

from coreset.dataset.census import Census, take_census
from coreset.dataset.marks import Marks
from coreset.dataset.parent import Fitted, Parent
from coreset.dataset.parts import Encoding, Part
from coreset.dataset.roles import find_roles
from coreset.dataset.shelf import shelf_for
from coreset.model.reference import Reference
from coreset.optimize.pool import Metric
from coreset.options import ResourceOptions
from coreset.runtime.compute import job_count
from coreset.runtime.context import EmbeddingRuntime

Result = TypeVar("Result")

_BYTES_A_LISTED_ROW = 11


class EncodedParent:
    """Holds the encoded partitions that fit in memory, so that several passes and subsets cost one reading."""

    def __init__(
        self, parent: Parent, fitted: Fitted, means: EmbeddingRuntime, resources: ResourceOptions, listed: int = 0
    ):
        """`listed` is how many rows' numbers will be held at once."""
        space = fitted.reference.space
        self.parent, self.fitted, self.resources = parent, fitted, resources
        self.encoding = Encoding(parent.table, fitted.reference, fitted.sources, means, find_roles(parent, space))
        self.passes = self.encoding.passes(resources, _BYTES_A_LISTED_ROW * listed)
        self.passes.shelf = shelf_for(space, parent.table.row_count)
        self.metric = Metric.of(space)

    @property
    def reference(self) -> Reference:
        return self.encoding.reference

    @property
    def jobs(self) -> int:
        return job_count(self.resources.jobs)

    def run(self, stage: str, task: Callable[[Part, Any], Result], each: Iterable[Any]) -> Iterator[Result]:
        """The task's result for every partition, which comes with its own item of `each`."""
        return self.passes.run(stage, task, each)

    def count(self, marks: Marks) -> Census:
        """The first census also completes the model with the parent's frequency vectors, and caches it."""
        census = take_census(self.passes, self.encoding, marks)
        if self.reference.counts is None:
            counted = self.fitted.keep(replace(self.reference, counts=census.counts), self.resources)
            self.encoding = replace(self.encoding, reference=counted)
        return census
