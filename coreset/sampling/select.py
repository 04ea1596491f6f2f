"""`select`: choose a small subset of rows that represents a whole dataset."""

from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any, Unpack

from coreset.dataset.dataset import Dataset
from coreset.errors import CoresetError, Option
from coreset.io.atomic import register_inputs
from coreset.io.table import Table
from coreset.model.fitting import cache_frequencies, load_or_fit
from coreset.option_spec import check_requirements, document_options
from coreset.options import (
    ROW_SOURCES,
    ColumnOptions,
    ConstraintOptions,
    DuplicateOptions,
    ModelOptions,
    Options,
    ReadOptions,
    ResourceOptions,
    ScoringOptions,
    SearchOptions,
    parse_options,
)
from coreset.runtime.context import running
from coreset.sampling.constraints import RowConstraints
from coreset.sampling.problem import build_problem
from coreset.sampling.purposes import load_purpose
from coreset.sampling.quotas import parse_size
from coreset.sampling.selection import Selection, build_selection

if TYPE_CHECKING:
    from coreset.keywords import SelectKeywords

OPTIONS = (
    ColumnOptions,
    SearchOptions,
    ConstraintOptions,
    ModelOptions,
    ScoringOptions,
    ReadOptions,
    ResourceOptions,
    DuplicateOptions,
)
DEFAULT_SIZE = 1000


@document_options(*OPTIONS)
def select(
    data: Any,
    size: int | float | str | None = None,
    *,
    label: Any = None,
    trials: int = 200,
    seed: int = 0,
    encoder: str = "autoencoder",
    cache: bool = True,
    **keywords: Unpack["SelectKeywords"],
) -> Selection:
    """Choose `size` rows whose distribution is as close as possible to that of all of `data`.

    `data` is a path, an array, a tensor, a torch or Hugging Face dataset, or a pandas, polars or Arrow table. `size` is
    a count or a share such as "5%", and is 1,000 by default. `label` is a column or an array, whose classes keep their
    shares. `purpose` chooses rows for another use, such as "training". The result has the `rows` and their `indices`.

    Every option of the `coreset select` command is a keyword, such as `min_per_class=20` or `refine=False`.
    """
    named = {"label": label, "trials": trials, "seed": seed, "encoder": encoder, "cache": cache}
    options, given = parse_select_options({**named, **keywords}, size)
    purpose = load_purpose(options.search.purpose)
    with running(options.resources):
        dataset = purpose.open(data, options)
        purpose.check(dataset, options)
        row_count = _resolve_size(size, dataset, options)
        constraints = _resolve_constraints(dataset, options)
        if purpose.only_new:
            row_count += len(constraints.kept)
        model = load_or_fit(dataset, options, allow_no_columns=row_count == dataset.table.row_count)
        problem = build_problem(dataset, model, row_count, constraints, options, purpose.constrain)
        cache_frequencies(model, problem.counts.frequencies)
        sample = purpose.select(problem)
        # The command line and `evaluate` pass an open table, and never look for these rows in other data.
        return build_selection(problem, sample, given, take_snapshot=not isinstance(data, Table))


def parse_select_options(keywords: Mapping[str, Any], size: object) -> tuple[Options, dict[str, object]]:
    """Return the checked options, and those that were given, on which the options for writing the result depend."""
    options = parse_options(keywords, *OPTIONS, size=size)
    # An empty list of rows counts as given, since the first pass of a user's loop has none yet.
    listed = {keyword: keywords[keyword] for keyword in ROW_SOURCES if isinstance(keywords.get(keyword), list)}
    # The result keeps these, so a placeholder stands for anything that could be large, such as a table.
    given: dict[str, object] = {
        keyword: value if isinstance(value, str | bool) else "..."
        for keyword, value in (listed | options.given_values()).items()
    }
    check_requirements(given)
    return options, given


def _resolve_size(size: int | float | str | None, dataset: Dataset, options: Options) -> int:
    """Return the number of rows that was asked for, or the one from which `--within` starts its search."""
    table = dataset.table
    if options.constraints.group_count is not None:
        return 1  # The size follows from the groups, once they are listed.
    if size is not None:
        return parse_size(size, table.row_count, table.name)
    if options.constraints.within is None:
        if table.row_count < DEFAULT_SIZE:
            cause = f"The default size of {DEFAULT_SIZE:,} is more than the {table.row_count:,} rows of {table.name}."
            raise CoresetError(cause, " Give a smaller ", Option("size"), ".")
        return DEFAULT_SIZE
    from coreset.sampling.tolerance import initial_size

    return initial_size(options, table.row_count)


def _resolve_constraints(dataset: Dataset, options: Options) -> RowConstraints:
    """Find the kept, excluded and duplicate rows. This comes before training, so that a wrong file costs no time."""
    given = options.constraints
    if not (given.keep_rows or given.exclude_rows or given.key or given.exclude_like or given.unique):
        return RowConstraints()
    from coreset.sampling.exclusion import find_row_constraints

    # A file of row numbers is never opened as a table, which would register it.
    register_inputs(rows for rows in (*given.keep_rows, *given.exclude_rows) if isinstance(rows, str | Path))
    return find_row_constraints(dataset, options)
