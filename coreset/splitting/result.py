"""`Split`: what `split` returns."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from coreset.arrays import IntArray
from coreset.dataset.dataset import Dataset
from coreset.duplicates.clusters import DuplicateClusters, cluster_facts
from coreset.duplicates.finder import DuplicateFinder
from coreset.io.atomic import make_output_folder, remove_output, transaction
from coreset.io.table import FolderTable, PartOutput, PartsByRole
from coreset.io.write import Output, write_rows
from coreset.model.fitted import column_facts
from coreset.report import Displayable, make_data_frame
from coreset.report.columns import truncation_notes, worst_columns
from coreset.report.document import Document, Facts
from coreset.runtime.context import running
from coreset.sampling.encoded import BatchEncoder
from coreset.splitting.balanced import BalancedParts
from coreset.splitting.outputs import PathsByPart, assign_roles, plan_outputs
from coreset.splitting.report import part_record, split_document
from coreset.splitting.temporal import TemporalParts, time_leakage_notes

if TYPE_CHECKING:
    from pandas import DataFrame

_GROUPS_NOTE = "Groups stay whole, so the distances may exceed those of a random split that ignores the groups."
_HELD_OUT_PARTS = ("validation", "test")


@dataclass(frozen=True, repr=False, eq=False)
class Split(Displayable):
    """The parts of a dataset, as sorted row numbers. Every row is in exactly one part, unless the split is by time."""

    _dataset: Dataset
    _encoder: BatchEncoder
    _parts: BalancedParts | TemporalParts
    _clusters: DuplicateClusters | None  # The duplicate clusters, if they were kept together.
    _finder: DuplicateFinder  # Otherwise this counts them, when they are first asked for.

    def __repr__(self) -> str:
        return f"Split({', '.join(f'{name} {self._parts.frequencies[name].rows:,.0f}' for name in self.names)})"

    def __iter__(self) -> Iterator[Any]:
        """Yield each part's rows in the order of `names`, so that `train, test = split(data)` works."""
        return map(self.rows, self.names)

    def __getitem__(self, name: str) -> IntArray:
        """Return the row numbers of a part. Its name must be in `names`."""
        if name not in self.names:
            raise KeyError(name)
        return self._parts.rows_of(name)

    @property
    def names(self) -> list[str]:
        """The names of the parts: those to train on, then validation, then test."""
        return sorted(self._parts.frequencies, key=lambda name: (name in _HELD_OUT_PARTS, name == "test"))

    @property
    def train(self) -> IntArray:
        """The training set. With folds, it is all of them together."""
        if "train" in self.names:
            return self["train"]
        return self._union([name for name in self.names if name not in _HELD_OUT_PARTS])

    @property
    def test(self) -> IntArray:
        """The test set. It is empty if only folds were asked for."""
        return self._union(["test"])

    @property
    def validation(self) -> IntArray:
        """The validation set. It is empty unless one was asked for."""
        return self._union(["validation"])

    @property
    def folds(self) -> list[IntArray]:
        """The rows that each fold tests on."""
        return [self[name] for name in self._fold_names]

    def pairs(self) -> Iterator[tuple[IntArray, IntArray]]:
        """Yield each fold's rows to train on and to test on. A list of them is a `cv` for scikit-learn."""
        train = self.train
        for name in self._fold_names:
            if isinstance(self._parts, TemporalParts):
                yield self[name.replace(".test", ".train")], self[name]
            else:
                yield np.setdiff1d(train, self[name], assume_unique=True), self[name]

    @property
    def copies(self) -> dict[str, Any] | None:
        """The counts of duplicates, or None if they were not counted.

        `twins_in_train` is the number of held-out rows that have a duplicate in the training set.
        """
        facts, _ = self._duplicates
        return facts

    def rows(self, name: str) -> Any:
        """Return a part's rows in the same type as the input, or as an Arrow table if the input was a file."""
        return self._dataset.table.subset(self[name], self._dataset.drop)

    def write(self, folder: Path | str = ".", *, force: bool = False, link: bool = False) -> dict[str, Path | str]:
        """Write each part to a file such as NAME.train.EXT, and return the paths. If one fails, none is written.

        With `force`, the files replace an earlier split of the dataset, and its leftover parts are removed.
        """
        table = self._dataset.table
        paths, stale_parts = plan_outputs(table, self.names, folder, force)
        with transaction():
            make_output_folder(folder)
            for name, path in paths.items():
                parts = self._parts_by_role(name, paths) if isinstance(table.original, FolderTable) else {}
                write_rows(table, self[name], Output(path, force, self._dataset.drop, link, parts))
            for path in stale_parts:
                remove_output(path)
        return paths

    def to_dict(self) -> Facts:
        """Return the facts that `--json` prints."""
        table = self._dataset.table
        return {
            "data": table.name,
            "rows": table.row_count,
            "time": self._parts.times.name if isinstance(self._parts, TemporalParts) else None,
            "parts": [self._part_facts(name) for name in self.names],
            "copies": self.copies,
            "columns": column_facts(self._encoder.model.space.columns, self._dataset),
            "notes": self._notes(),
        }

    def to_frame(self) -> "DataFrame":
        """Return a row for each part, with its size and the column that is furthest from the full dataset's."""
        return make_data_frame(part_record(self._part_facts(name)) for name in self.names)

    def to_document(self, **outputs: object) -> Document:
        return split_document(self.to_dict() | outputs)

    @property
    def _fold_names(self) -> list[str]:
        return [name for name in self.names if name.startswith("fold") and not name.endswith(".train")]

    def _parts_by_role(self, name: str, paths: PathsByPart) -> PartsByRole:
        return {
            role: [PartOutput(Path(paths[part]), self[part]) for part in parts]
            for role, parts in assign_roles(name, self.names).items()
        }

    def _union(self, names: Iterable[str]) -> IntArray:
        is_member = np.zeros(self._dataset.table.row_count, bool)
        for name in set(names) & set(self.names):
            is_member[self[name]] = True
        return np.flatnonzero(is_member)

    @cached_property
    def _duplicates(self) -> tuple[dict[str, Any] | None, list[str]]:
        """The facts about duplicates, and any notes. Equal rows of a plain table are not looked for until now."""
        if self._clusters:
            return cluster_facts(self._clusters) | {"kept_together": True, "twins_in_train": 0}, []
        with running(self._finder.resources):
            clusters, notes = self._finder.count_if_cheap(lambda: self._finder.clusters)
        if clusters is None:
            return None, notes
        held_out = self._union(_HELD_OUT_PARTS)
        pairs = [(self.train, held_out)] if len(held_out) else self.pairs()
        leaked = sum(_count_leaked(clusters, *pair) for pair in pairs) if clusters.duplicate_count else 0
        return cluster_facts(clusters) | {"kept_together": False, "twins_in_train": leaked}, notes

    def _part_facts(self, name: str) -> dict[str, Any]:
        parts, frequencies = self._parts, self._parts.frequencies[name]
        space, row_count = self._encoder.model.space, self._dataset.table.row_count
        worst = worst_columns(space, parts.total_frequencies, frequencies, row_count)
        facts = {"name": name, "rows": round(frequencies.rows), "worst_columns": worst}
        return facts | parts.period_facts(name) if isinstance(parts, TemporalParts) else facts

    def _notes(self) -> list[str]:
        table, model = self._dataset.table, self._encoder.model
        notes = [*table.notes, *self._parts.notes]
        if isinstance(self._parts, BalancedParts):
            if self._dataset.group:
                notes.append(_GROUPS_NOTE)
            notes += time_leakage_notes(model.space)
        _, duplicate_notes = self._duplicates
        return [*notes, *duplicate_notes, *truncation_notes(table, model, self._encoder.runtime)]


def _count_leaked(clusters: DuplicateClusters, train: IntArray, test: IntArray) -> int:
    """Count the test rows that have a duplicate among the training rows."""
    is_trained_on = np.zeros(len(clusters.labels), bool)
    is_trained_on[clusters.labels[train]] = True
    return int(is_trained_on[clusters.labels[test]].sum())
