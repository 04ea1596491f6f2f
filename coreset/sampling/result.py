"""What `select` returns."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass
from functools import cached_property
from pathlib import Path
from statistics import median
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from coreset.dataset.parent import check_order
from coreset.divergence.divergence import histogram_distance, normalize
from coreset.errors import CoresetError
from coreset.io.atomic import atomic_file, check_writable
from coreset.io.write import Output, write_rows
from coreset.report import Reportable, make_data_frame
from coreset.report.columns import column_facts, truncation_notes, unit_notes, unparsed_notes, worst_columns
from coreset.report.document import THUMBNAIL_SIZE, Document, make_picture
from coreset.sampling.choosing import Choice
from coreset.sampling.lesson import NO_LABEL, NO_TEACHER
from coreset.sampling.lots import design_of, lot_facts
from coreset.sampling.notes import share_notes, weight_notes
from coreset.sampling.removed import removal_facts, removed_columns, unique_notes
from coreset.sampling.report import MAX_CHARTED_COLUMNS, SelectionFigures, purpose_report, selection_document
from coreset.sampling.subset import Subset
from coreset.sampling.weighting import weights_of
from coreset.sampling.within import Within

if TYPE_CHECKING:
    from pandas import DataFrame

    from coreset.estimation.result import Estimate
    from coreset.report.histograms import HistogramPair


@dataclass(frozen=True)
class Divergences:
    median_trial: float
    best_trial: float
    coreset: float


class Selection(Reportable):
    """The coreset, and how well it stands for its parent."""

    def __init__(self, choice: Choice, subset: Subset, purpose: str, within: Within | None = None):
        self._parent, self._encoding, self._plan = choice.parent.parent, choice.parent.encoding, choice.plan
        self._trials, self._subset, self._inputs = choice.trials, subset, self._parent.table.paths
        reference = choice.target.counts(choice.parent.reference) if choice.target else self._plan.census.weighted
        self._weights, self._misplaced = weights_of(subset, reference, choice.parent.metric, self._plan)
        self.purpose, self.cached, self.refined = purpose, choice.parent.fitted.cached, subset.is_refined
        self.within = within
        """The tolerance, the largest gap, and the size of a random sample that would meet it."""
        self.indices: NDArray[np.int64] = subset.rows
        """The chosen rows' positions in the parent, sorted."""
        self.trial_scores: NDArray[np.float64] = choice.trials.scores
        self.per_axis: NDArray[np.float64] = choice.trials.scorer.per_axis(subset.counts.latent)
        self.divergence = Divergences(
            median_trial=median(self.trial_scores.tolist()),
            best_trial=float(self.trial_scores.min()),
            coreset=float(choice.trials.scorer(subset.counts.latent)),
        )
        original = self._parent.table.original
        if not original.paths and not original.spooled:  # now, since the caller may go on to change their data
            self.__dict__["rows"] = self.rows

    def __len__(self) -> int:
        return len(self.indices)

    def __repr__(self) -> str:
        rows, divergence = self._parent.table.row_count, self.divergence
        scores = f"divergence {divergence.coreset:.2g}, median trial {divergence.median_trial:.2g}"
        if self._subset.lesson:
            scores = f"for training, {len(self.doubtful):,} set aside"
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
        """With a mean of 1. A mean over the chosen rows with these weights estimates the parent's, or the target's.

        Rows that a teacher chose estimate nothing, and have 1 each.
        """
        return np.array(self._weights)

    def estimate(self, values: Any, **options: Any) -> "Estimate":
        """The parent's mean or rate, with an interval, from a value for each of `indices`.

        The options are those of `coreset.estimate`. `minus` and `by` also hold a value for each row.
        """
        from coreset.estimation.estimate import estimate_values

        if (index := self._parent.table.original.index) is not None:
            for given in (values, options.get("minus"), options.get("by")):
                check_order("answer", given, index[self.indices])
        return estimate_values(design_of(self._subset, self._plan), values, **options)

    @property
    def removed(self) -> dict[str, NDArray[Any]]:
        """Columns for the rows that were kept out: `row`, `reason`, `source`, `source_row` and `similarity`."""
        return removed_columns(self._plan.census.marks.removals)

    def write_removed(self, path: Path | str, *, force: bool = False) -> None:
        """Write the rows that were kept out, with the columns of `removed` after their own."""
        extra = {f"removed_{name}": values for name, values in self.removed.items()}
        write_rows(self._parent.table, extra["removed_row"], Output(path, force, self._parent.drop), extra)

    @property
    def doubtful(self) -> NDArray[np.int64]:
        """The positions of the rows that the teacher set aside as likely label errors, most doubtful first."""
        if self._subset.lesson is None:
            raise CoresetError(NO_TEACHER)
        return self._subset.lesson.doubtful

    def write(
        self,
        path: Path | str,
        *,
        force: bool = False,
        only_new: bool = False,
        write_weights: str | None = None,
        write_design: bool = False,
        link: bool = False,
    ) -> None:
        """Write the parent's own rows, in the format that the extension names."""
        table, is_written = self._parent.table, ~np.isin(self.indices, self._kept) if only_new else slice(None)
        if write_weights and self._subset.lesson:
            raise CoresetError("No weights make rows --for training estimate the parent. Leave out --write-weights.")
        if write_weights in table.original.schema.names and write_weights not in self._parent.drop:
            raise CoresetError(
                f'{table.name} already has a column "{write_weights}". Give --write-weights another name.'
            )
        extra = {write_weights: self.weights[is_written]} if write_weights else {}
        if write_design or self._parent.certainty:
            extra |= self._design_columns(only_new)
        write_rows(table, self.indices[is_written], Output(path, force, self._parent.drop, link), extra)

    def write_indices(self, path: Path | str, *, force: bool = False, only_new: bool = False) -> None:
        """Write the 0-based numbers of the data rows, one a line."""
        write_row_numbers(self.new_indices if only_new else self.indices, path, force, self._parent.table.paths)

    def write_doubtful(self, path: Path | str, *, force: bool = False, link: bool = False) -> None:
        """Write the `doubtful` rows as `write` would, in the parent's order."""
        write_rows(self._parent.table, np.sort(self.doubtful), Output(path, force, self._parent.drop, link), {})

    def to_dict(self) -> dict[str, Any]:
        """What `--json` prints."""
        table, scoring, space = self._parent.table, self._trials.scorer.scoring, self._encoding.reference.space
        label = space.by_name.get(self._parent.label or "")
        is_number = label is not None and label.kind in ("number", "date")
        return {
            "data": table.name,
            "rows": table.row_count,
            "size": len(self),
            "asked": self._plan.demand.size,
            "purpose": self.purpose,
            "certainty": list(self._parent.certainty),
            "within": self.within and asdict(self.within),
            "lots": lot_facts(self._subset.design) if self._subset.design else None,
            "kept": len(self._kept),
            "removed": removal_facts(self._plan.census.marks.removals),
            "cached": self.cached,
            "refined": self.refined,
            "trials": len(self.trial_scores),
            "measure": scoring.measure if isinstance(scoring.measure, str) else "custom",
            "divergence": asdict(self.divergence),
            "per_axis": self.per_axis.tolist(),
            "label": self._parent.label and {"name": self._parent.label, "as": "number" if is_number else "classes"},
            "classes": self._class_facts(),
            "teacher": self._subset.lesson and self._subset.lesson.facts(),
            "bent": self._plan.quotas.bent,
            "columns": column_facts(space.columns),
            "worst_columns": worst_columns(space, self._trials.wanted, self._subset.counts, table.row_count),
            "notes": [*table.notes, *unparsed_notes(self._plan.census.strays), *self._notes()],
        }

    def to_frame(self) -> "DataFrame":
        """Each chosen row's `position` and `weight`. `rows` has the rows themselves."""
        return make_data_frame({"position": self.indices, "weight": self.weights})

    def to_document(self, **outputs: object) -> Document:
        facts: dict[str, Any] = self.to_dict() | outputs
        return selection_document(facts, purpose_report(facts), lambda: self._load_figures(facts["worst_columns"]))

    def _load_figures(self, worst: list[dict[str, Any]]) -> SelectionFigures:
        from coreset.sampling.views import images_of, map_of

        return SelectionFigures(
            trial_scores=self.trial_scores,
            latent_shares=(normalize(self._trials.wanted.latent), normalize(self._subset.counts.latent)),
            column_histograms=[self._worst_pair(column["name"]) for column in worst[:MAX_CHARTED_COLUMNS]],
            projections=map_of(self._encoding, self.indices),
            pictures=[make_picture(*named) for named in images_of(self._encoding, self.indices, THUMBNAIL_SIZE)],
        )

    def _worst_pair(self, name: str) -> "HistogramPair":
        from coreset.report.histograms import HistogramPair

        space = self._encoding.reference.space
        found = zip(space.axes, self._trials.wanted.columns, self._subset.counts.columns, strict=True)
        pairs = [
            HistogramPair(axis, space.by_name[name], ours, theirs) for axis, ours, theirs in found if axis.name == name
        ]
        return max(
            pairs, key=lambda pair: float(histogram_distance(pair.reference_counts, pair.other_counts, ordered=True))
        )

    @property
    def _kept(self) -> NDArray[np.int64]:
        return self._plan.census.marks.pinned

    def _design_columns(self, only_new: bool) -> dict[str, Any]:
        if only_new and len(self._kept):
            raise CoresetError("An estimate needs the kept rows beside the new ones. Leave out --only-new.")
        columns = design_of(self._subset, self._plan).columns()
        table = self._parent.table
        if taken := [name for name in columns if name in table.schema.names and name not in self._parent.drop]:
            raise CoresetError(f'{table.name} is itself a sample, with a column "{taken[0]}". Draw from its parent.')
        return columns

    def _class_facts(self) -> list[dict[str, Any]]:
        census = self._plan.census
        if not self._encoding.roles.keys:
            return []
        found = zip(census.class_names, census.class_rows.tolist(), self._subset.class_rows.tolist(), strict=True)
        facts = [{"name": name, "rows": rows, "chosen": chosen} for name, rows, chosen in found]
        return sorted(facts, key=lambda fact: -fact["rows"])

    def _notes(self) -> list[str]:
        return [
            *([NO_LABEL] if self.purpose == "training" and not self._subset.lesson else []),
            *weight_notes(self._plan, self._weights, self._misplaced),
            *([] if self._subset.lesson else share_notes(self._plan, self._subset, self._encoding.roles)),
            *unique_notes(self._plan.census.marks, self._parent.table.row_count),
            *truncation_notes(self._encoding),
            *unit_notes(self._encoding.reference.space.columns),
        ]


def write_row_numbers(rows: NDArray[np.int64], path: Path | str, force: bool, inputs: Sequence[Path]) -> None:
    check_writable(path, force, inputs)
    with atomic_file(path, inputs) as file:
        for start in range(0, len(rows), 1 << 16):
            file.write("".join(f"{row}\n" for row in rows[start : start + (1 << 16)].tolist()).encode())
