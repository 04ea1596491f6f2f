"""`evaluate`: whether a coreset trains better models than random rows do, on the user's own data."""

import warnings
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from coreset.dataset.census import Census
from coreset.dataset.encoded import EncodedParent
from coreset.dataset.marks import Marks
from coreset.dataset.parent import Parent, load_or_learn, open_parent
from coreset.dataset.passes import running
from coreset.errors import CoresetError
from coreset.evaluation.exam import R2, Exam, metric_for, quick_models
from coreset.evaluation.options import Evaluating
from coreset.evaluation.result import Evaluation, Runs
from coreset.features.fitting import fit_space
from coreset.features.keys import MISSING, distinct_keys
from coreset.features.kinds import describe
from coreset.features.sample import Sample, cell_count
from coreset.model.encoder import choose_inputs
from coreset.options import Columns, Model, Resources, Scoring, Search, row_count_of, sort_options
from coreset.runtime.device import Means, means_of
from coreset.runtime.parallel import in_threads, job_count
from coreset.runtime.progress import advance
from coreset.search.quotas import Demand
from coreset.search.shares import Ints
from coreset.selection.planning import make_plan
from coreset.selection.select import choose
from coreset.tables.excerpt import Excerpt
from coreset.tables.reading import Reading

_MOST_ROWS, _MOST_CELLS = 100_000, 20_000_000
_HELD_OUT, _MOST_HELD_OUT, _LEAST_ROWS = 0.25, 10_000, 40
_DEFAULT_SIZES, _CURVE = (250, 1_000, 4_000), (0.5, 1, 2, 4)


def evaluate(
    data: Any,
    label: Any = None,
    sizes: Sequence[int | float | str] = (),
    *,
    estimator: Any = None,
    repeats: int = 5,
    seed: int = 0,
    **options: Any,
) -> Evaluation:
    """Hold rows out at random, then train on coresets, on random subsets and on all the rest, and score each.

    `estimator` takes the place of the quick models. A pipeline gets the data's own columns, and any other
    estimator their encoded numbers.
    """
    columns, model, reading, resources = sort_options({"label": label, **options}, Columns, Model, Reading, Resources)
    wishes, random = Evaluating(sizes, repeats), np.random.default_rng(Search(seed=seed).seed)
    with running(resources):
        parent = open_parent(data, reading, columns)
        rows, truth, has_classes = _labelled_rows(parent)
        order = random.permutation(len(rows))
        test, train = map(np.sort, np.split(order, [min(_MOST_HELD_OUT, int(_HELD_OUT * len(rows)))]))
        counts = _sizes(wishes, len(train), parent)
        seen = replace(parent, table=Excerpt(parent.table, rows[train]))
        inputs = (
            _own_rows(parent, rows)
            if hasattr(estimator, "steps")
            else _encoded(parent, seen, rows, means_of(model, resources))
        )
        models = quick_models(has_classes) if estimator is None else {type(estimator).__name__: estimator}
        exam = Exam(models, inputs, truth, test, metric_for(truth, has_classes))
        encoded = EncodedParent(seen, load_or_learn(seen, model, resources), means_of(model, resources), resources)
        census = encoded.count(Marks())
        coresets = {
            size: [train[_coreset(encoded, census, size, (seed, run))] for run in range(repeats)] for size in counts
        }
        curve = sorted(
            {size for count in counts for factor in _CURVE if 3 <= (size := int(count * factor)) < len(train)}
        )
        randoms = {size: [_stratified(exam, train, size, random) for _ in range(repeats)] for size in curve}
        # A quick model need not converge. The filters belong to the process, so no thread may set them.
        with warnings.catch_warnings(action="ignore"):
            found = _sit(exam, [coresets, {**randoms, len(train): [train]}], job_count(resources.jobs))
        return Evaluation(parent.table, str(parent.label), exam.metric, list(models), len(test), *found)


def _labelled_rows(parent: Parent) -> tuple[Ints, NDArray[Any], bool]:
    """The rows to use, their labels as numbers, and whether those are classes."""
    table, name = parent.table, parent.label
    if name is None:
        raise CoresetError("evaluate needs the column to predict, with one value a row. Give --label.")
    most = min(_MOST_ROWS, _MOST_CELLS // cell_count(table.schema, table.schema.names))
    sample = Sample(table, [name], most)
    column = describe(sample, name, parent.wishes)
    has_classes = column.kind not in ("number", "date")
    if has_classes:
        which, names = distinct_keys(sample.cells[name], column.spelling, column.cased)
        truth = np.where(np.array(names) == MISSING, np.nan, np.arange(len(names)))[which]
    else:
        truth = sample.numbers(name, column.spelling)
    is_known = np.isfinite(truth)
    values, classes = np.unique(truth[is_known], return_inverse=True)
    if is_known.sum() < _LEAST_ROWS or len(values) < 2:
        raise CoresetError(f'evaluate needs {_LEAST_ROWS} rows with a label, and two values of it. "{name}" has fewer.')
    return sample.rows[is_known], classes if has_classes else truth[is_known], has_classes


def _sizes(wishes: Evaluating, rows: int, parent: Parent) -> list[int]:
    if not wishes.sizes:
        return [size for size in _DEFAULT_SIZES if size <= rows / 2] or [rows // 4]
    name = f"{parent.table.name} that are not held out"
    sizes = sorted({row_count_of(size, rows, name, "--sizes") for size in wishes.sizes})
    if sizes[0] < 3 or sizes[-1] == rows:
        raise CoresetError(f"--sizes must be from 3 to {rows - 1:,}, one less than the rows that are not held out.")
    return sizes


def _own_rows(parent: Parent, rows: Ints) -> Callable[[Ints], Any]:
    table = parent.table.original
    unseen = [name for name in table.schema.names if name == parent.label or name not in parent.wishes.names]

    def take(places: Ints) -> Any:
        own = table.subset(rows[places], unseen)
        return own.to_pandas() if isinstance(own, pa.Table) else own

    return take


def _encoded(parent: Parent, seen: Parent, rows: Ints, means: Means) -> Callable[[Ints], Any]:
    """Scales and categories are learnt from the training rows alone, and never from the label."""
    names = tuple(name for name in parent.wishes.names if name != parent.label)
    space = fit_space(Sample(seen.table, names), replace(parent.wishes, names=names, label=None), means)
    if not space.matched:
        raise CoresetError(f'{parent.table.name} has no column to predict "{parent.label}" from.')
    points = space.encode(parent.table.take(rows, space.names), parent.table, means)
    inputs = replace(choose_inputs(space, points), coordinates=np.arange(len(points.coordinates)))
    return np.ascontiguousarray(inputs(points)).__getitem__


def _coreset(parent: EncodedParent, census: Census, size: int, seed: tuple[int, int]) -> Ints:
    return choose(parent, make_plan(census, Demand(size), seed), Search(), Scoring())[1].rows


def _stratified(exam: Exam, train: Ints, size: int, random: np.random.Generator) -> Ints:
    order = random.permutation(train)
    if exam.metric != R2:
        order = order[np.argsort(exam.truth[order], kind="stable")]
    return np.sort(order[((np.arange(size) + random.random()) * len(order) / size).astype(int)])


def _sit(exam: Exam, kinds: list[dict[int, list[Ints]]], jobs: int) -> list[dict[int, Runs]]:
    subsets = [rows for kind in kinds for runs in kind.values() for rows in runs]
    total, done, marks = sum(map(len, subsets)), 0, []
    advance("Training models", done, total)
    for rows, mark in zip(subsets, in_threads(exam.sit, subsets, jobs), strict=True):
        advance("Training models", done := done + len(rows), total)
        marks.append(mark)
    found = iter(marks)
    return [{size: Runs.of([next(found) for _ in runs]) for size, runs in kind.items()} for kind in kinds]
