"""`compare`: how far data sets differ, whether it matters, and where."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import chain
from pathlib import Path
from typing import Any, overload

from coreset.comparison.fit import fit_data, is_model, open_model
from coreset.comparison.fitted import FittedModel
from coreset.comparison.options import Judging
from coreset.comparison.result import Comparison, Comparisons, Other
from coreset.comparison.surveying import surveyor_of
from coreset.dataset.parent import open_parent
from coreset.dataset.parts import Encoding
from coreset.dataset.passes import running
from coreset.errors import CoresetError
from coreset.features.alignment import align
from coreset.options import Columns, Model, Resources, Scoring, sort_options
from coreset.report.columns import stray_notes
from coreset.runtime.device import Means, means_of
from coreset.tables.reading import Reading
from coreset.tables.table import Table

OPTIONS = (Columns, Model, Scoring, Judging, Reading, Resources)


@overload
def compare(p: Any, q: Any, **options: Any) -> Comparison: ...
@overload
def compare(p: Any, q: Any, second: Any, /, *more: Any, **options: Any) -> Comparisons: ...
def compare(p: Any, q: Any, *more: Any, **options: Any) -> Comparison | Comparisons:
    """Hold `q` against `p`. With several of them, the result is a list.

    Each is anything that `select` reads, and `p` may also be a model from `fit`, or its file. Every option of
    `coreset compare` is a keyword, such as `tolerance=0.05`. `measure` may be a function of two frequency vectors.
    `features`, and a `label` that is no column, take a list with an array for each data set.
    """
    columns, model, scoring, judging, reading, resources = sort_options(options, *OPTIONS)
    others, is_saved = [q, *more], is_model(p)
    if models := [own for own in others if is_model(own)]:
        raise CoresetError(f"{models[0]} is a model, which can stand only for the first data set. Name it first.")
    joined = _arrays_for_each(columns, len(others) + (not is_saved))
    with running(resources):
        tables = _open_in_turn(others, joined[-len(others) :], reading)
        if is_saved:
            parent = open_model(p, columns, model)
        else:
            parent = fit_data(p, replace(columns, **joined[0]), model, reading, resources)
        scoring, means = scoring.under(Model(preset=parent.reference.options["preset"])), means_of(model, resources)
        found = [Comparison(parent, _read(parent, table, means, resources), scoring, judging) for table in tables]
    return Comparisons(found) if more else found[0]


def _arrays_for_each(columns: Columns, count: int) -> list[dict[str, Any]]:
    """What is joined to each data set as further columns."""
    given = {"features": columns.features, "label": columns.label if _is_array(columns.label) else None}
    arrays = {name: own if isinstance(own, list | tuple) else [own] for name, own in given.items() if own is not None}
    for name, own in arrays.items():
        if len(own) != count:
            raise CoresetError(f"--{name} needs an array for each data set, in their order: {count}, not {len(own):,}.")
    return [{name: own[place] for name, own in arrays.items()} for place in range(count)]


def _is_array(value: Any) -> bool:
    return hasattr(value, "__len__") and not isinstance(value, str | Path)


def _open_in_turn(others: Sequence[Any], joined: list[dict[str, Any]], reading: Reading) -> Iterator[Table]:
    """The first is opened at once, so that a wrong name costs no training. An open table may hold memory."""
    tables = (open_parent(own, reading, Columns(**arrays)).table for own, arrays in zip(others, joined, strict=True))
    return chain([next(tables)], tables)


def _read(parent: FittedModel, table: Table, means: Means, resources: Resources) -> Other:
    aligned = align(parent.reference.space, table)
    if not aligned.sources and not aligned.retyped:
        wanted = parent.reference.space.matched[0].name
        raise CoresetError(
            f'{table.name} has none of the columns of {parent}, such as "{wanted}". '
            "Columns are matched by name, so check --header and --separator."
        )
    encoding = Encoding(table, replace(parent.reference, space=aligned.space), aligned.sources, means)
    profile = parent.reference.profiled
    survey, strays, _ = surveyor_of(encoding, profile.edges, profile.centres).survey(resources)
    return Other(table.name, table.paths, [*table.notes, *stray_notes(strays)], aligned, survey)
