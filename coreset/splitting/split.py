"""`split`: divide a dataset into parts with the same columns and classes, and with no leakage between them."""

from dataclasses import replace
from typing import TYPE_CHECKING, Any, Unpack

from coreset.dataset.dataset import Dataset, open_dataset
from coreset.duplicates.clusters import DuplicateClusters
from coreset.duplicates.finder import DuplicateFinder
from coreset.errors import CoresetError, Option
from coreset.io.table import Table, check_not_split
from coreset.model.fitting import cache_frequencies, load_or_fit
from coreset.option_spec import document_options
from coreset.options import (
    ColumnOptions,
    ConstraintOptions,
    DuplicateOptions,
    ModelOptions,
    Options,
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
from coreset.sampling.refinement import check_no_effort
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
    """Split `data` into train and `test` (20% by default), and a `validation` part or `folds` if asked for.

    Rows that share any text or image stay on one side, and with `unique` so do equal rows. Only the columns'
    histograms and the classes are balanced. Matching whole rows would give each test row a close neighbour in training,
    and scores would be optimistic. With `time` nothing is balanced: the test rows are the latest.
    """
    options = replace(
        parse_options({"label": label, **keywords}, ColumnOptions, DuplicateOptions, ReadOptions, ResourceOptions),
        split=SplitOptions(test, validation, folds, time, gap),
        constraints=ConstraintOptions(stratify, group=group, unique=unique),
        model=ModelOptions("pca", device=device),
        search=SearchOptions(seed=seed, effort=effort),
    )
    if time is not None:
        check_no_effort(options, "the times decide each row's part")
    with running(options.resources):
        dataset = open_dataset(data, options, expand_tags=True)
        finder = DuplicateFinder(dataset, options)
        sizes = part_sizes(dataset.table, options.split)
        times = _read_times(dataset, options)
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


def _read_times(dataset: Dataset, options: Options) -> TimeColumn | None:
    if options.split.time is None:
        return None
    if options.constraints.stratify:
        raise CoresetError(
            Option("time"), " settles each row's part, so no shares can be kept. Leave out ", Option("stratify"), "."
        )
    return TimeColumn.read(dataset.table, options.split.time, dataset.column_spec.kinds)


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
        causes = [Option(name, str(size)) for name, size in asked.items()]
        if options.folds:
            causes.append(Option("folds", fold_count))
        listed = [part for cause in causes for part in (" and ", cause)][1:]
        raise CoresetError(f"The {table.row_count:,} rows of {table.name} are too few for ", *listed, ".")
    if not options.folds:
        return {**sizes, "train": remaining}
    fold_size, extra_rows = divmod(remaining, fold_count)
    return sizes | {f"fold{number + 1}": fold_size + (number < extra_rows) for number in range(fold_count)}
