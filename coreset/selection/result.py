"""What `select` returns."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from coreset.dataset.job import Done
from coreset.dataset.parent import Parent
from coreset.dataset.parts import Encoding
from coreset.divergence.gaps import gap
from coreset.divergence.measures import shares
from coreset.errors import CoresetError
from coreset.report.columns import column_facts, stray_notes, worst_columns
from coreset.report.histograms import Pair
from coreset.report.reportable import Reportable
from coreset.tables.table import counted
from coreset.tables.writing.atomic import atomic_file, check_writable
from coreset.tables.writing.output import Output, write_rows

if TYPE_CHECKING:
    from coreset.report.page import Page

_FEW_IN_CLASS = 10
_CHARTED_COLUMNS = 4


@dataclass(frozen=True)
class Divergences:
    median_trial: float
    best_trial: float
    coreset: float


class Selection(Reportable):
    """The coreset, and how well it stands for its parent."""

    def __init__(
        self,
        parent: Parent,
        encoding: Encoding,
        done: Done,
        kept: NDArray[np.int64],
        cached: bool,
        for_evaluation: bool,
    ):
        outcome = done.outcome
        self._parent, self._encoding, self._done, self._kept, self._for_evaluation = (
            parent,
            encoding,
            done,
            kept,
            for_evaluation,
        )
        self.indices: NDArray[np.int64] = outcome.chosen.rows
        """The chosen rows' positions in the parent, sorted."""
        self.trial_scores: NDArray[np.float64] = outcome.trial_scores
        self.per_axis: NDArray[np.float64] = outcome.scorer.per_axis(outcome.chosen.counts.latent)
        scores = np.sort(outcome.trial_scores)
        median = (scores[len(scores) // 2] + scores[(len(scores) - 1) // 2]) / 2
        self.divergence = Divergences(
            float(median), float(scores[0]), float(outcome.scorer(outcome.chosen.counts.latent))
        )
        self.cached, self.refined, self._inputs = cached, outcome.refined, parent.table.paths
        if not parent.table.original.paths:  # now, since the caller may go on to change their data
            self.__dict__["rows"] = self.rows

    def __len__(self) -> int:
        return len(self.indices)

    def __repr__(self) -> str:
        rows, divergence = self._parent.table.row_count, self.divergence
        scores = f"divergence {divergence.coreset:.2g}, median trial {divergence.median_trial:.2g}"
        return f"Selection({len(self):,} of {rows:,} rows, {scores})"

    @cached_property
    def rows(self) -> Any:
        """The chosen rows in the caller's own type. For a file, an Arrow table."""
        return self._parent.table.subset(self.indices, self._parent.drop)

    @property
    def new_indices(self) -> NDArray[np.int64]:
        """Those that were not in `keep_rows`."""
        return self.indices[~np.isin(self.indices, self._kept)]

    @cached_property
    def weights(self) -> NDArray[np.float64]:
        """For each chosen row, the weight that restores the parent's class shares: 1 unless they were bent."""
        if not self._is_bent:
            return np.ones(len(self))
        strata = self._done.census.strata
        by_class = np.bincount(strata.classes, strata.weight) / np.maximum(self._class_rows, 1)
        by_class *= len(self) / (by_class @ self._class_rows)
        return np.asarray(by_class[self._done.plan.classes][self._done.outcome.chosen.strata])

    def write(
        self,
        path: Path | str,
        *,
        force: bool = False,
        only_new: bool = False,
        write_weights: str | None = None,
        link: bool = False,
    ) -> None:
        """Write the parent's own rows, in the format that the extension names."""
        table, is_written = self._parent.table, ~np.isin(self.indices, self._kept) if only_new else slice(None)
        if write_weights in table.original.schema.names and write_weights not in self._parent.drop:
            raise CoresetError(
                f'{table.name} already has a column "{write_weights}". Give --write-weights another name.'
            )
        extra = {write_weights: self.weights[is_written]} if write_weights else {}
        write_rows(table, self.indices[is_written], Output(path, force, self._parent.drop, link), extra)

    def write_indices(self, path: Path | str, *, force: bool = False, only_new: bool = False) -> None:
        """Write the 0-based numbers of the data rows, one a line."""
        write_row_numbers(self.new_indices if only_new else self.indices, path, force, self._parent.table.paths)

    def to_dict(self) -> dict[str, Any]:
        """What `--json` prints."""
        table, scoring, space = self._parent.table, self._done.outcome.scorer.scoring, self._encoding.reference.space
        outcome = self._done.outcome
        label = space.by_name.get(self._parent.label or "")
        is_number = label is not None and label.kind in ("number", "date")
        return {
            "data": table.name,
            "rows": table.row_count,
            "size": len(self),
            "asked": self._done.plan.size,
            "kept": len(self._kept),
            "cached": self.cached,
            "refined": self.refined,
            "trials": len(self.trial_scores),
            "measure": scoring.measure if isinstance(scoring.measure, str) else "custom",
            "divergence": asdict(self.divergence),
            "per_axis": self.per_axis.tolist(),
            "label": self._parent.label and {"name": self._parent.label, "as": "number" if is_number else "classes"},
            "classes": self._class_facts(),
            "bent": self._is_bent,
            "columns": column_facts(space.columns),
            "worst_columns": worst_columns(space, outcome.wanted, outcome.chosen.counts, table.row_count),
            "notes": [*table.notes, *stray_notes(self._done.census.strays), *self._notes()],
        }

    def _pages(self) -> "list[Page]":
        from coreset.report.page import THUMBNAIL
        from coreset.selection.page import selection_page
        from coreset.selection.views import images_of, map_of

        facts, wanted, counts = self.to_dict(), self._done.outcome.wanted, self._done.outcome.chosen.counts
        columns = [self._worst_pair(own["name"]).bars() | own for own in facts["worst_columns"][:_CHARTED_COLUMNS]]
        latent, places = (shares(wanted.latent), shares(counts.latent)), map_of(self._encoding, self.indices)
        images = images_of(self._encoding, self.indices, THUMBNAIL)
        return [selection_page(facts, self.trial_scores, latent, columns, places, images)]

    def _worst_pair(self, name: str) -> Pair:
        space, outcome = self._encoding.reference.space, self._done.outcome
        found = zip(space.axes, outcome.wanted.columns, outcome.chosen.counts.columns, strict=True)
        pairs = [Pair(axis, space.by_name[name], ours, theirs) for axis, ours, theirs in found if axis.name == name]
        return max(pairs, key=lambda pair: float(gap(pair.ours, pair.theirs, ordered=True)))

    @property
    def _is_bent(self) -> bool:
        return self._done.plan.quotas.bent and self._done.plan.target is None

    @cached_property
    def _class_rows(self) -> NDArray[np.int64]:
        strata, rows = np.unique(self._done.outcome.chosen.strata, return_counts=True)
        return np.bincount(self._done.plan.classes[strata], rows, len(self._done.census.class_names)).astype(np.int64)

    def _class_facts(self) -> list[dict[str, Any]]:
        census = self._done.census
        if not self._encoding.roles.keys:
            return []
        found = zip(census.class_names, census.class_rows.tolist(), self._class_rows.tolist(), strict=True)
        return sorted(
            ({"name": name, "rows": rows, "chosen": chosen} for name, rows, chosen in found),
            key=lambda own: -own["rows"],
        )

    def _notes(self) -> list[str]:
        notes, asked = [], self._done.plan.size
        if self._for_evaluation:
            notes.append("The rows were drawn by lot from equal, compact cells, so scores on them are unbiased.")
        if self._is_bent:
            notes.append(
                "The class shares are bent on purpose. --write-weights NAME adds weights that restore the parent's."
            )
        if self._encoding.roles.group:
            miss = np.abs(shares(self._class_rows) - shares(self._done.census.class_rows)).max()
            of_shares = f", and class shares within {100 * miss:.1f} points" if self._encoding.roles.keys else ""
            notes.append(f"Whole groups give {counted(len(self), 'row')} where {asked:,} were asked for{of_shares}.")
        few = int(((self._class_rows < _FEW_IN_CLASS) & (self._class_rows < self._done.census.class_rows)).sum())
        if few and self._encoding.roles.keys and not self._encoding.roles.group:
            notes.append(f"{few:,} of the classes got under {_FEW_IN_CLASS} rows. --min-per-class N gives each more.")
        return notes


def write_row_numbers(rows: NDArray[np.int64], path: Path | str, force: bool, inputs: Sequence[Path]) -> None:
    check_writable(path, force, inputs)
    with atomic_file(path, inputs) as file:
        for start in range(0, len(rows), 1 << 16):
            file.write("".join(f"{row}\n" for row in rows[start : start + (1 << 16)].tolist()).encode())
