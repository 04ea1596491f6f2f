"""`Selection`: what `select` returns."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from functools import cached_property
from pathlib import Path
from statistics import median
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from coreset.arrays import BoolArray
from coreset.dataset.auxiliary import has_classes
from coreset.dataset.dataset import Dataset, check_index_order
from coreset.errors import CoresetError, Option, pluralize
from coreset.io.atomic import atomic_file, check_writable
from coreset.io.table import Table
from coreset.io.write import Output, holds_extra_columns, is_tabular, write_ranked_rows, write_rows
from coreset.model.fitted import column_facts
from coreset.option_spec import check_requirements
from coreset.report import Reportable, make_data_frame
from coreset.report.columns import equivalent_random_rows, truncation_notes, unit_notes, unparsed_notes, worst_columns
from coreset.report.document import Document, Facts
from coreset.sampling.constraints import RowConstraints, exclusion_columns, exclusion_facts
from coreset.sampling.encoded import BatchEncoder
from coreset.sampling.problem import Problem
from coreset.sampling.purposes import load_purpose
from coreset.sampling.report import selection_document
from coreset.sampling.sample import Sample, Within
from coreset.sampling.strata import DatasetCounts
from coreset.sources import open_table

if TYPE_CHECKING:
    from pandas import DataFrame

    from coreset.dataset.lookup import EarlierRows
    from coreset.estimation.design import SampleDesign
    from coreset.estimation.result import Estimate
    from coreset.sampling.figures import SelectionFigures

NO_SUSPECTED_ERRORS = (
    "Suspected label errors are found only when rows are chosen with both ",
    Option("purpose", "training"),
    " and ",
    Option("label"),
    ".",
)
_LINES_PER_WRITE = 1 << 16
_MAX_SNAPSHOT_BYTES = 64 << 20


@dataclass(frozen=True)
class Divergences:
    """The coreset's divergence from the full dataset, beside those of the random trials."""

    median_trial: float
    best_trial: float
    coreset: float


@dataclass(frozen=True, repr=False, eq=False)
class Selection(Reportable):
    """The chosen rows, and how well they represent the full dataset.

    Attributes:
        indices: The sorted positions of the chosen rows.
        purpose: What the rows were chosen for.
        divergence: The divergence on the latent axes of the coreset, and of the best and the median random trial.
        per_axis: The coreset's divergence on each latent axis.
        trial_scores: The divergence of every trial.
        cached: Whether the encoder came from the cache or from `model`, and so was not fitted again.
        refined: Whether the best trial was then improved by swapping rows.
        within: With `within=`, the tolerance, the largest distance, and the size of a random sample that would meet it.
        radius: For coverage, the largest distance from a row to its nearest chosen row.
    """

    indices: NDArray[np.int64]
    purpose: str
    divergence: Divergences
    per_axis: NDArray[np.float64]
    trial_scores: NDArray[np.float64]
    cached: bool
    refined: bool
    within: Within | None
    radius: float | None
    _dataset: Dataset
    _batch_encoder: BatchEncoder
    _constraints: RowConstraints
    _counts: DatasetCounts
    _sample: Sample
    _given: Mapping[str, object]  # The options that were given.
    _inputs: Sequence[Path | str]
    _snapshot: Table | None = None

    def __len__(self) -> int:
        return len(self.indices)

    def __repr__(self) -> str:
        detail = f"for {self.purpose}"
        if self.random_rows is not None:
            detail = f"as close as about {self.random_rows:,} random rows"
        if self._sample.suspected_errors is not None:
            detail = f"for {self.purpose}, {pluralize(len(self.doubtful), 'suspected label error')}"
        if self.radius is not None:
            detail = f"for {self.purpose}, radius {self.radius:.3g}"
        return f"Selection({len(self):,} of {self._dataset.table.row_count:,} rows, {detail})"

    @cached_property
    def random_rows(self) -> int | None:
        """About how many random rows it would take to match the dataset's columns as closely, on average.

        The figure errs on the low side. With `within=`, it is how many would meet that tolerance. It is None for
        any other purpose than likeness, and if an option such as `balance`, `weights` or `target` changes the shares.
        """
        sample, dataset = self._sample, self._dataset
        if self.within:
            return self.within.random_rows
        is_reweighted = sample.quotas.is_disproportionate or dataset.weights or dataset.target is not None
        if self.purpose != "likeness" or is_reweighted:
            return None
        space = self._batch_encoder.model.space
        return equivalent_random_rows(space, self._counts.frequencies, sample.chosen.frequencies)

    @cached_property
    def rows(self) -> Any:
        """The chosen rows, of the same type as the data that was passed. For a file, they are an Arrow table."""
        return self._dataset.table.subset(self.indices, self._dataset.drop)

    @property
    def new_indices(self) -> NDArray[np.int64]:
        """The positions of the chosen rows that were not in `keep_rows`."""
        return self.indices[self._is_new]

    @cached_property
    def weights(self) -> NDArray[np.float64]:
        """Each row's weight, with a mean of 1. A weighted mean then estimates that of the dataset, or of the target.

        Rows that were chosen for training or labelling estimate nothing, and all have a weight of 1. For coverage, a
        row's weight is the number of the dataset's rows that it is nearest to.
        """
        return np.ones(len(self)) if self._sample.weights is None else np.array(self._sample.weights)

    @property
    def removed(self) -> dict[str, NDArray[Any]]:
        """The excluded rows, as the columns `row`, `reason`, `source`, `source_row` and `similarity`."""
        return exclusion_columns(self._constraints.exclusions)

    @property
    def doubtful(self) -> NDArray[np.int64]:
        """The positions of the rows that were set aside as suspected label errors, the most suspect first."""
        return self.label_errors["row"]

    @property
    def label_errors(self) -> dict[str, NDArray[Any]]:
        """The suspected label errors, as the columns `row`, `label_error_score` and `suggested_label`."""
        if self._sample.suspected_errors is None:
            raise CoresetError(*NO_SUSPECTED_ERRORS)
        return dict(self._sample.suspected_errors)

    def estimate(self, values: ArrayLike, **options: Any) -> "Estimate":
        """Estimate a statistic of the dataset, with a confidence interval, from a value for each of `indices`.

        The options are those of `coreset.estimate`. `predicted`, `minus` and `by` also hold a value for each row.
        """
        from coreset.estimation.estimate import estimate_values

        index = self._dataset.table.original.index
        if index is not None:
            for given in (values, *map(options.get, ("predicted", "minus", "by"))):
                check_index_order("answer", given, index[self.indices], "selection.rows")
        return estimate_values(self._design(), values, **options)

    def write(
        self,
        path: Path | str,
        *,
        force: bool = False,
        only_new: bool = False,
        write_weights: str | None = None,
        write_design: bool | None = None,
        link: bool = False,
    ) -> None:
        """Write the chosen rows unchanged, in the format that the path's extension names.

        `force` replaces an existing file, `only_new` leaves out the rows of `keep_rows`, and `write_weights` names an
        added column of weights. `link` links to images instead of copying them. A probability sample gets the two
        columns that `estimate` needs, unless `write_design` is False.
        """
        dataset = self._dataset
        output = Output(path, force, dataset.drop, link)
        is_written = self._find_written(only_new)
        extra_columns = {}
        if self._sample.carried_columns and holds_extra_columns(dataset.table, output):
            carried = {
                name: values for name, values in self._sample.carried_columns.items() if name not in dataset.drop
            }
            extra_columns = {name: values[is_written] for name, values in carried.items()}
            # A column of the dataset that was filled in since is replaced.
            output = replace(output, drop=[*dataset.drop, *carried.keys() & dataset.table.original.schema.names])
        if write_weights:
            self._check_weights_column(write_weights)
            extra_columns[write_weights] = self.weights[is_written]
        if writes_design(self, output) if write_design is None else write_design:
            extra_columns |= {name: values[is_written] for name, values in self._design_columns(only_new).items()}
        rows = self.indices[is_written]
        if self._sample.blank_columns and is_tabular(dataset.table, output):
            extra_columns |= dict.fromkeys(self._sample.blank_columns, np.full(len(rows), ""))
        write_rows(dataset.table, rows, output, extra_columns)

    def write_indices(self, path: Path | str, *, force: bool = False, only_new: bool = False) -> None:
        """Write the numbers of the chosen rows, counted from 0, one on each line."""
        rows = self.indices[self._find_written(only_new)]
        check_writable(path, force, self._inputs)
        with atomic_file(path, self._inputs) as file:
            for start in range(0, len(rows), _LINES_PER_WRITE):
                file.write("".join(f"{row}\n" for row in rows[start : start + _LINES_PER_WRITE].tolist()).encode())

    def write_removed(self, path: Path | str, *, force: bool = False) -> None:
        """Write the excluded rows, with the columns of `removed` after their own."""
        check_requirements(self._given, write_removed=path)
        extra_columns = {f"removed_{name}": values for name, values in self.removed.items()}
        output = Output(path, force, self._dataset.drop)
        write_rows(self._dataset.table, extra_columns["removed_row"], output, extra_columns)

    def write_doubtful(self, path: Path | str, *, force: bool = False, link: bool = False) -> None:
        """Write the suspected label errors, the most suspect first, each with its score and the suggested label."""
        table, columns = self._dataset.table, self.label_errors
        rows = columns.pop("row")
        # A file of corrected labels may still have these columns from an earlier run.
        drop = [*self._dataset.drop, *(name for name in columns if name in table.original.schema.names)]
        write_ranked_rows(table, rows, Output(path, force, drop, link), columns)

    def to_dict(self) -> Facts:
        """Return the result as plain values, which are those that the command prints as JSON."""
        table, sample, space = self._dataset.table, self._sample, self._batch_encoder.model.space
        measure = sample.trials.scorer.scoring.measure
        facts = {
            "data": table.name,
            "rows": table.row_count,
            "size": len(self),
            "asked": sample.quotas.request.size,
            "purpose": self.purpose,
            "random_rows": self.random_rows,
            "certainty": list(self._dataset.certainty),
            "within": asdict(self.within) if self.within else None,
            "lots": None,  # A probability sample puts its inclusion probabilities here.
            "groups": None,  # With `--group`, the numbers of groups go here.
            "kept": len(self._constraints.kept),
            "departed": self._constraints.departed,
            "removed": exclusion_facts(self._constraints.exclusions),
            "cached": self.cached,
            "refined": self.refined,
            "trials": len(self.trial_scores),
            "measure": measure if isinstance(measure, str) else "custom",
            "divergence": asdict(self.divergence),
            "per_axis": self.per_axis.tolist(),
            "label": self._label_facts(),
            "classes": self._class_facts(),
            "teacher": None,  # Selection for training puts its suspected label errors here.
            "coverage": None,  # Selection for coverage puts its radius here.
            "bent": sample.quotas.is_disproportionate,
            "columns": column_facts(space.columns, self._dataset),
            "worst_columns": worst_columns(space, sample.trials.reference, sample.chosen.frequencies, table.row_count),
            "notes": self._notes(),
        }
        return facts | dict(sample.facts)

    def to_frame(self) -> "DataFrame":
        """Return each chosen row's `position` and `weight`. The rows themselves are in `rows`."""
        return make_data_frame({"position": self.indices, "weight": self.weights})

    def to_document(self, **outputs: object) -> Document:
        facts: Facts = self.to_dict() | outputs
        return selection_document(facts, load_purpose(self.purpose).report(facts), self._load_figures)

    def _load_figures(self) -> "SelectionFigures":
        from coreset.sampling.figures import load_figures

        return load_figures(self._batch_encoder, self._sample)

    @property
    def _is_new(self) -> BoolArray:
        return ~np.isin(self.indices, self._constraints.kept)

    def _find_written(self, only_new: bool) -> BoolArray | slice:
        if not only_new and not load_purpose(self.purpose).only_new:
            return slice(None)
        check_requirements(self._given, only_new=True)
        if not self._is_new.any():
            cause = f"There is no new row to write, because the {len(self):,} kept rows count toward "
            raise CoresetError(cause, Option("size"), ". Raise it by the number of new rows that you want.")
        return self._is_new

    def _design(self) -> "SampleDesign":
        """Return the sampling design, or refuse if confidence intervals cannot be computed from one."""
        if self._sample.design is None:
            raise CoresetError(
                "Only a probability sample gives an estimate. Select it with ",
                Option("purpose", "evaluation"),
                ".",
            )
        if self._sample.design_error:
            raise CoresetError(*self._sample.design_error.parts)
        return self._sample.design

    def _check_weights_column(self, name: str) -> None:
        table, option = self._dataset.table, Option("write_weights")
        if self._sample.weights is None:
            purpose = Option("purpose", self.purpose)
            cause = " have no weights, because they do not represent the full dataset. Leave out "
            raise CoresetError("Rows that are chosen with ", purpose, cause, option, ".")
        if name in table.original.schema.names and name not in self._dataset.drop:
            raise CoresetError(f'{table.name} already has a column "{name}". Give ', option, " another name.")

    def _design_columns(self, only_new: bool) -> dict[str, NDArray[Any]]:
        design, leave_out = self._design(), Option("write_design", False)
        if only_new and (design.is_latest & ~self._is_new).any():
            cause = "An estimate needs the kept rows, unless they are all from an earlier round. Leave out "
            raise CoresetError(cause, Option("only_new", True), ", or give ", leave_out, ".")
        table, columns = self._dataset.table, design.columns()
        for name in columns:
            if name in table.schema.names and name not in self._dataset.drop:
                cause = f'{table.name} is itself a sample, with a column "{name}". Draw from the full dataset, or give '
                raise CoresetError(cause, leave_out, ".")
        return columns

    def _label_facts(self) -> dict[str, str] | None:
        name = self._dataset.label
        if not name:
            return None
        column = self._batch_encoder.model.space.by_name.get(name)
        return {"name": name, "as": "classes" if column is None or has_classes(column) else "number"}

    def _class_facts(self) -> list[dict[str, Any]]:
        """Count the rows of each class in the dataset and in the coreset, the commonest class first."""
        if not self._batch_encoder.auxiliary.strata:
            return []
        totals, chosen = self._counts.class_counts.tolist(), self._sample.chosen.class_counts.tolist()
        classes = zip(self._counts.class_names, totals, chosen, strict=True)
        facts = [{"name": name, "rows": total, "chosen": count} for name, total, count in classes]
        return sorted(facts, key=lambda fact: -fact["rows"])

    def _notes(self) -> list[str]:
        table, model = self._dataset.table, self._batch_encoder.model
        notes = [*table.notes, *unparsed_notes(self._counts.unparsed), *self._sample.notes]
        if self._constraints.representatives is not None:
            duplicates = pluralize(table.row_count - len(self._constraints.representatives), "duplicate row")
            notes.append(f"{Option('unique', True)} skipped {duplicates}.")
        return [*notes, *truncation_notes(table, model, self._batch_encoder.runtime), *unit_notes(model.space.columns)]


def selection_design(selection: Selection) -> "SampleDesign | None":
    """Return the design of a selection that is a probability sample from which valid estimates can be made."""
    return None if selection._sample.design_error else selection._sample.design


def writes_design(selection: Selection, output: Output) -> bool:
    """Return whether the design is written by default. A format such as .npy omits it, unless that would mislead."""
    if selection_design(selection) is None:
        return False
    return selection._batch_encoder.auxiliary.is_oversampled or holds_extra_columns(selection._dataset.table, output)


def earlier_rows(selection: Selection) -> "EarlierRows":
    """Return a selection's rows as they were when it was made, so that they can be found in other data."""
    from coreset.dataset.lookup import EarlierRows

    source = selection._dataset.table.original
    if selection._snapshot:
        table = selection._snapshot
    elif source.paths or source.spooled:
        try:
            table = _copy_rows(source, selection.indices)
        except CoresetError as error:
            raise CoresetError(
                f"The rows of the earlier selection were too many to keep in memory, and {source.name} has changed. "
                "Write a large selection to a file before its data changes, and pass that file instead."
            ) from error
    else:
        table = open_table(selection.rows)
    table.name = "the earlier selection"
    return EarlierRows(table, selection.indices, None if source.index is None else source.index[selection.indices])


def build_selection(
    problem: Problem, sample: Sample, given: Mapping[str, object], take_snapshot: bool = False
) -> Selection:
    """Build the result. It keeps no reference to the problem, whose encoded partitions may be large.

    With `take_snapshot`, it keeps a copy of the rows if they are few, to recognise them after their source has changed.
    """
    data, trials, latent_counts = problem.data, sample.trials, sample.chosen.frequencies.latent
    divergence = Divergences(
        median_trial=median(trials.scores.tolist()),
        best_trial=float(trials.scores.min()),
        coreset=float(trials.scorer(latent_counts)),
    )
    source, rows = data.table.original, sample.chosen.rows
    take_snapshot &= not source.spooled and len(rows) * source.row_bytes <= _MAX_SNAPSHOT_BYTES
    selection = Selection(
        indices=sample.chosen.rows,
        purpose=problem.options.search.purpose,
        divergence=divergence,
        per_axis=trials.scorer.per_axis(latent_counts),
        trial_scores=trials.scores,
        cached=data.model.cached,
        refined=sample.is_refined,
        within=sample.within,
        radius=sample.radius,
        _dataset=data.dataset,
        _batch_encoder=data.batch_encoder,
        _constraints=problem.constraints,
        _counts=problem.counts,
        _sample=sample,
        _inputs=data.table.inputs,
        _given=given,
        _snapshot=_copy_rows(source, rows) if take_snapshot else None,
    )
    if not source.paths and not source.spooled:
        _ = selection.rows  # Rows in memory are copied now, since the caller may go on to change their data.
    return selection


def _copy_rows(source: Table, rows: np.ndarray) -> Table:
    from coreset.io.derived import InMemorySubset

    return InMemorySubset(source, rows)
