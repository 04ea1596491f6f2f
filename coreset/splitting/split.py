"""`split`: parts of a data set with the same columns and classes, which flatter no model."""

from dataclasses import replace
from typing import Any

from coreset.dataset.encoded import EncodedParent
from coreset.dataset.parent import load_or_learn, open_parent
from coreset.dataset.passes import running
from coreset.duplicates.clusters import DuplicateClusters
from coreset.duplicates.finder import DuplicateFinder
from coreset.errors import CoresetError
from coreset.io.table import Table, check_not_split
from coreset.options import (
    ColumnOptions,
    ConstraintOptions,
    DuplicateOptions,
    ModelOptions,
    ReadOptions,
    ResourceOptions,
    SearchOptions,
    SplitOptions,
    document_options,
    parse_size,
    sort_options,
)
from coreset.runtime.compute import check_memory
from coreset.runtime.context import embedding_runtime
from coreset.splitting.parting import Parts, part_groups, part_rows, part_units
from coreset.splitting.periods import Timeline, period_names, plan_periods, with_counts, without_repeats
from coreset.splitting.result import Split
from coreset.splitting.times import Times
from coreset.splitting.units import find_units

_DEFAULT_TEST = "20%"
_BYTES_A_LISTED_ROW = 14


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
    device: str = "auto",
    **options: Any,
) -> Split:
    """Part `data` into train and `test` (20% unless told), and a `validation` part or `folds` if asked for.

    Copies of a text or an image stay on one side, and with `unique` so do equal rows. Only the columns' histograms and
    the classes are balanced. Matching whole rows would give each test row a near twin in training, and scores would
    read too high. With `time` nothing is balanced: the test rows are the latest.
    """
    given = {"label": label, **options}
    columns, copies, reading, resources = sort_options(
        given, ColumnOptions, DuplicateOptions, ReadOptions, ResourceOptions
    )
    wishes, constraints = SplitOptions(test, validation, folds, time, gap), ConstraintOptions(stratify, group=group)
    model, seed = ModelOptions("pca", device=device), SearchOptions(seed=seed).seed
    with running(resources):
        parent = open_parent(data, reading, columns, constraints)
        finder = DuplicateFinder(parent, copies, embedding_runtime(model, resources), resources, unique)
        sizes = part_sizes(parent.table, wishes)
        timeline = _plan_timeline(parent.table, sizes, wishes, constraints)
        encoded = _encode(finder, sizes, model)
        finder = replace(finder, columns=encoded.reference.space.columns)
        families = finder.clusters if unique or finder.finds_leakage else None
        parts = _part_by_time(encoded, families, timeline) if timeline else _part(encoded, families, sizes, seed)
        return Split(finder.detached(), encoded.encoding, parts, families)


def _plan_timeline(
    table: Table, sizes: dict[str, int], wishes: SplitOptions, constraints: ConstraintOptions
) -> Timeline | None:
    if wishes.time is None:
        return None
    if constraints.stratify:
        raise CoresetError("--time settles each row's part, so no shares can be kept. Leave out --stratify.")
    times = Times(table, wishes.time)
    return plan_periods(times, sizes, times.span(wishes.gap))


def _encode(finder: DuplicateFinder, sizes: dict[str, int], model: ModelOptions) -> EncodedParent:
    check_memory(_BYTES_A_LISTED_ROW * max(sizes.values()), finder.resources.memory, "Listing the largest part")
    fitted = load_or_learn(finder.parent, model, finder.resources, may_be_empty=True)
    return EncodedParent(finder.parent, fitted, finder.means, finder.resources, max([*sizes.values()][:-1]))


def _part(parent: EncodedParent, families: DuplicateClusters | None, sizes: dict[str, int], seed: int) -> Parts:
    if families and families.duplicate_count and (units := find_units(parent, families)):
        return part_units(parent, units, sizes, seed)
    return (part_groups if parent.parent.group else part_rows)(parent, sizes, seed)


def _part_by_time(parent: EncodedParent, families: DuplicateClusters | None, timeline: Timeline) -> Timeline:
    units = find_units(parent, families)
    return with_counts(without_repeats(timeline, units) if units else timeline, parent)


def part_names(table: Table, wishes: SplitOptions) -> list[str]:
    sizes = part_sizes(table, wishes)
    return list(sizes) if wishes.time is None else period_names(sizes)


def part_sizes(table: Table, wishes: SplitOptions) -> dict[str, int]:
    """Each part's name and rows, in the order in which they are chosen. The last is what is left."""
    check_not_split(table)
    asked = {
        "test": _DEFAULT_TEST if wishes.test is None and not wishes.folds else wishes.test,
        "validation": wishes.validation,
    }
    sizes = {
        name: parse_size(size, table.row_count, table.name, name) for name, size in asked.items() if size is not None
    }
    left, count = table.row_count - sum(sizes.values()), wishes.folds or 1
    if left < count:
        flags = [f"--{name} {asked[name]}" for name in sizes] + [f"--folds {count}"] * (count > 1)
        raise CoresetError(f"The {table.row_count:,} rows of {table.name} are too few for {' and '.join(flags)}.")
    if not wishes.folds:
        return {**sizes, "train": left}
    return sizes | {f"fold{number + 1}": left // count + (number < left % count) for number in range(count)}
