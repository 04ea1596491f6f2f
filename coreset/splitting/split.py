"""`split`: divide a dataset into parts that have the same distribution, with no data leakage between them."""

from dataclasses import replace
from typing import TYPE_CHECKING, Any, Unpack

from coreset.dataset.dataset import open_dataset
from coreset.duplicates.clusters import DuplicateClusters
from coreset.duplicates.finder import DuplicateFinder
from coreset.errors import CoresetError, Option, pluralize
from coreset.io.table import Table, check_not_split
from coreset.model.fitting import cache_frequencies, load_or_fit
from coreset.option_spec import document_options, find_conflict
from coreset.options import (
    ColumnOptions,
    ConstraintOptions,
    DuplicateOptions,
    ModelOptions,
    ReadOptions,
    ResourceOptions,
    SearchOptions,
    SplitOptions,
    parse_options,
)
from coreset.runtime.compute import check_memory
from coreset.runtime.context import running
from coreset.sampling.encoded import EncodedDataset
from coreset.sampling.quotas import parse_size
from coreset.splitting.balanced import BalancedParts, split_groups, split_rows, split_units
from coreset.splitting.result import Split
from coreset.splitting.temporal import TemporalParts, TimeColumn, period_names, plan_periods, split_by_time
from coreset.splitting.units import find_units

if TYPE_CHECKING:
    from coreset.keywords import SplitKeywords


_DEFAULT_TEST = "20%"
_BYTES_PER_LISTED_ROW = 14


@document_options(SplitOptions, ColumnOptions, DuplicateOptions, ReadOptions, ResourceOptions)
def split(
    data: Any,
    test: int | float | str | None = None,
    *,
    validation: int | float | str | None = None,
    folds: int | None = None,
    label: Any = None,
    group: Any = None,
    stratify: Any = (),
    time: Any = None,
    gap: Any = None,
    unique: bool = False,
    seed: int = 0,
    effort: int = 1,
    device: str = "auto",
    **keywords: Unpack["SplitKeywords"],
) -> Split:
    """Split `data` into a training set and a `test` set (20% by default), and optionally `validation` or `folds`.

    Every part gets the same class shares and the same histogram of each column. Whole rows are not matched, because
    that would give each test row a close neighbour in the training set, and scores would be optimistic.

    To prevent data leakage, rows that share a text or an image, or a near-duplicate of one, stay in one part. With
    `unique`, so do equal rows. With `time`, nothing is balanced, and the latest rows are the test set.
    """
    options = replace(
        parse_options({"label": label, **keywords}, ColumnOptions, DuplicateOptions, ReadOptions, ResourceOptions),
        split=SplitOptions(test, validation, folds, time, gap),
        constraints=ConstraintOptions(stratify, group=group, unique=unique),
        model=ModelOptions("pca", device=device),
        search=SearchOptions(seed=seed, effort=effort),
    )
    given = options.given_values()
    given.pop("unique", None)  # Unlike a selection, a split can keep both groups and duplicate clusters whole.
    if conflict := find_conflict(given):
        raise conflict
    with running(options.resources):
        dataset = open_dataset(data, options, expand_tags=True)
        finder = DuplicateFinder(dataset, options)
        sizes = part_sizes(dataset.table, options.split)
        times = None if time is None else TimeColumn.read(dataset.table, time, dataset.column_spec.kinds)
        periods = plan_periods(times, sizes, times.parse_gap(gap)) if times else {}

        check_memory(_BYTES_PER_LISTED_ROW * max(sizes.values()), options.resources.memory, "Listing the largest part")
        model = load_or_fit(dataset, options, allow_no_columns=True)
        encoded = EncodedDataset(dataset, model, options, subset_size=max(list(sizes.values())[:-1]))
        finder = replace(finder, columns=model.space.columns)
        clusters = finder.link_for_split(max_cluster_rows=max(sizes.values()))
        parts: BalancedParts | TemporalParts
        if times:
            parts = split_by_time(encoded, times, periods, find_units(encoded, clusters), sizes)
        else:
            parts = _split_balanced(encoded, clusters, sizes, options.search.seed)
        cache_frequencies(model, parts.total_frequencies)
        return Split(dataset, encoded.batch_encoder, parts, clusters, finder.detached())


def _split_balanced(
    data: EncodedDataset, clusters: DuplicateClusters | None, sizes: dict[str, int], seed: int
) -> BalancedParts:
    if clusters and clusters.duplicate_count and (units := find_units(data, clusters)):
        return split_units(data, units, sizes, seed)
    if data.dataset.group:
        return split_groups(data, sizes, seed)
    return split_rows(data, sizes, seed)


def part_names(table: Table, options: SplitOptions) -> list[str]:
    """Name the parts that a split will have, so that its outputs can be checked before the work starts."""
    sizes = part_sizes(table, options)
    return list(sizes) if options.time is None else period_names(sizes)


def part_sizes(table: Table, options: SplitOptions) -> dict[str, int]:
    """Return each part's number of rows, in the order in which the parts are chosen. The last is what is left."""
    check_not_split(table)
    test = _DEFAULT_TEST if options.test is None and not options.folds else options.test
    asked = {name: size for name, size in (("test", test), ("validation", options.validation)) if size is not None}
    sizes = {name: parse_size(size, table.row_count, table.name, name) for name, size in asked.items()}
    remaining, fold_count = table.row_count - sum(sizes.values()), options.folds or 1
    if remaining < fold_count:
        causes: list[str | Option] = [Option(name, str(size)) for name, size in asked.items()]
        if test is not None and options.test is None:
            causes[0] = f"the default test set of {test}"
        if options.folds:
            causes.append(Option("folds", fold_count))
        listed = [part for cause in causes for part in (" and ", cause)][1:]
        rows = pluralize(table.row_count, "row")
        raise CoresetError(f"{table.name} has {rows}, too few for ", *listed, ". Every part needs at least one row.")
    if not options.folds:
        return {**sizes, "train": remaining}
    fold_size, extra_rows = divmod(remaining, fold_count)
    return sizes | {f"fold{number + 1}": fold_size + (number < extra_rows) for number in range(fold_count)}
