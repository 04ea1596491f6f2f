"""What `split` returns."""

from collections.abc import Iterator
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from coreset.dataset.parts import Encoding
from coreset.dataset.passes import running
from coreset.duplicates.clusters import DuplicateClusters
from coreset.duplicates.finder import DuplicateFinder
from coreset.io.atomic import all_or_none, check_parent_folder, is_missing_folder, path_in
from coreset.io.paths import as_local
from coreset.io.table import Table
from coreset.io.write import Output, check_output, default_output, write_rows
from coreset.report import Displayable, make_data_frame
from coreset.report.columns import column_facts, truncation_notes, worst_columns
from coreset.report.document import Document
from coreset.splitting.copies import copy_facts
from coreset.splitting.parting import Parts
from coreset.splitting.periods import Timeline
from coreset.splitting.report import part_record, split_document
from coreset.splitting.times import time_hints

if TYPE_CHECKING:
    from pandas import DataFrame

Positions = NDArray[np.int64]

_GROUPS_NOTE = "Whole groups may leave larger gaps than the random rows shown beside them."


class Split(Displayable):
    """Positions are sorted. Every row is in exactly one part, unless the parts go by time."""

    def __init__(
        self, finder: DuplicateFinder, encoding: Encoding, parts: Parts | Timeline, families: DuplicateClusters | None
    ):
        """`families` are those that were kept together."""
        self._finder, self._parent, self._families = finder, finder.parent, families
        self._encoding, self._reference = encoding, encoding.reference
        self._parts, self._counts = parts, parts.counts
        self._timeline = parts if isinstance(parts, Timeline) else None
        self.names = sorted(parts.counts, key=lambda name: (name in ("validation", "test"), name == "test"))

    def __repr__(self) -> str:
        return f"Split({', '.join(f'{name} {self._counts[name].rows:,.0f}' for name in self.names)})"

    def __iter__(self) -> Iterator[Any]:
        """Each part's rows in the order of `names`, so that `train, test = split(data)` works."""
        return map(self.rows, self.names)

    def __getitem__(self, name: str) -> Positions:
        """A part by one of `names`."""
        if name not in self.names:
            raise KeyError(name)
        return self._parts.rows_of(name)

    @property
    def train(self) -> Positions:
        """With folds, all of them together."""
        if "train" in self.names:
            return self["train"]
        return self._positions([name for name in self.names if name not in ("test", "validation")])

    @property
    def test(self) -> Positions:
        return self._positions(["test"])

    @property
    def validation(self) -> Positions:
        return self._positions(["validation"])

    @property
    def folds(self) -> list[Positions]:
        """The rows that each fold tests on."""
        return [self[name] for name in self._fold_names]

    def pairs(self) -> Iterator[tuple[Positions, Positions]]:
        """For each fold, the rows to train on and those to test on. A list of them is a `cv` for scikit-learn."""
        train = self.train
        for name in self._fold_names:
            if self._timeline:
                yield self[name.replace(".test", ".train")], self[name]
            else:
                yield np.setdiff1d(train, self[name], assume_unique=True), self[name]

    @property
    def copies(self) -> dict[str, Any] | None:
        """How many there are, and `twins_in_train`: the held-out rows that have one there. None if not counted."""
        return self._copies[0]

    @cached_property
    def _copies(self) -> tuple[dict[str, Any] | None, list[str]]:
        """Equal rows of a plain table only inform, so they are not looked for until now."""
        if self._families:
            return copy_facts(self._families, True, ()), []
        with running(self._finder.resources):
            families, notes = self._finder.count_if_cheap(lambda: self._finder.clusters)
        held_out = self._positions(["validation", "test"])
        pairs = [(self.train, held_out)] if len(held_out) else self.pairs()
        return copy_facts(families, False, pairs) if families else None, notes

    @property
    def _fold_names(self) -> list[str]:
        return [name for name in self.names if name.startswith("fold") and not name.endswith(".train")]

    def rows(self, name: str) -> Any:
        """A part in the caller's own type. For a file, an Arrow table."""
        return self._parent.table.subset(self[name], self._parent.drop)

    def write(self, folder: Path | str = ".", *, force: bool = False, link: bool = False) -> dict[str, Any]:
        """Write NAME.train.EXT and so on, and return their paths. A failure leaves none that was not there before."""
        paths = check_parts(self._parent.table, self.names, folder, force)
        with all_or_none(folder, paths.values()):
            for name, path in paths.items():
                write_rows(self._parent.table, self[name], Output(path, force, self._parent.drop, link))
        return paths

    def to_dict(self) -> dict[str, Any]:
        """What `--json` prints."""
        table = self._parent.table
        return {
            "data": table.name,
            "rows": table.row_count,
            "time": self._timeline and self._timeline.times.name,
            "parts": [self._part_facts(name) for name in self.names],
            "copies": self.copies,
            "columns": column_facts(self._reference.space.columns),
            "notes": [*table.notes, *self._notes(), *self._copies[1], *truncation_notes(self._encoding)],
        }

    def to_frame(self) -> "DataFrame":
        """A row for each part: its size, and the column that is furthest from the parent's."""
        return make_data_frame(map(part_record, map(self._part_facts, self.names)))

    def to_document(self, **outputs: object) -> Document:
        return split_document(self.to_dict() | outputs)

    def _part_facts(self, name: str) -> dict[str, Any]:
        whole, counts = self._reference.counts, self._counts[name]
        assert whole is not None
        worst = worst_columns(self._reference.space, whole, counts, self._parent.table.row_count)
        facts = {"name": name, "rows": round(counts.rows), "worst_columns": worst}
        return facts | self._timeline.facts_of(name) if self._timeline else facts

    def _notes(self) -> list[str]:
        if isinstance(self._parts, Timeline):
            return self._parts.notes()
        return [*self._parts.notes, *[_GROUPS_NOTE] * bool(self._parent.group), *time_hints(self._reference.space)]

    def _positions(self, names: list[str]) -> Positions:
        is_in = np.zeros(self._parent.table.row_count, bool)
        for name in set(names) & set(self.names):
            is_in[self[name]] = True
        return np.flatnonzero(is_in)


def check_parts(table: Table, names: list[str], folder: Path | str, force: bool) -> dict[str, Path | str]:
    """Each part's path, once it is known that all can be written."""
    paths = {name: path_in(folder, default_output(table, name)) for name in names}
    if is_missing_folder(folder):
        check_parent_folder(Path(as_local(folder)))
        return paths
    for path in paths.values():
        check_output(table, Output(path, force))
    return paths
