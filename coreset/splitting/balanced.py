"""Assign rows, groups or duplicate clusters to parts, so that every part has the same classes and column histograms.

The parts are chosen in turn, and the last one is what is left. Only histograms are matched: matching whole rows would
give each test row a close neighbour in the training set, and scores would be optimistic.

`split_rows` chooses each part as `select` would. `split_groups` keeps the user's groups whole, and `split_units` also
the duplicate clusters. In the code that those two share, a "group" is either.
"""

from dataclasses import dataclass, replace
from functools import partial
from math import isqrt

import numpy as np
from numpy.typing import NDArray

from coreset.arrays import BoolArray, Float64Array, IntArray, no_rows
from coreset.divergence import FrequencyVectors
from coreset.errors import CoresetError, Option, pluralize
from coreset.io.derived import RowSubset
from coreset.model.fitted import FittedModel
from coreset.optimize.allocation import allocate_proportionally
from coreset.optimize.groups import Groups
from coreset.optimize.refine import RefinementGoal
from coreset.options import Options, SearchOptions
from coreset.sampling.constraints import RowConstraints
from coreset.sampling.encoded import EncodedDataset, EncodedPartition
from coreset.sampling.group_swaps import GroupIndex, GroupSwapper, HistogramFeatures
from coreset.sampling.groups import list_groups
from coreset.sampling.problem import Problem, Seed
from coreset.sampling.quotas import QuotaRequest, Strata
from coreset.sampling.refinement import refine_best_trial
from coreset.sampling.sample import RowRecorder
from coreset.sampling.strata import count_dataset
from coreset.sampling.trials import run_trials
from coreset.splitting.units import Units, classify_units, find_units

# Rare classes are spread over the parts only if that moves at most this many rows or groups, or this share of a part.
_MAX_MOVED = 3
_MAX_MOVED_SHARE = 0.05
# A unit would dominate a test score if it has more rows than this, and more than this share of the smallest part.
_LARGE_UNIT_ROWS = 10
_LARGE_UNIT_SHARE = 0.1
_MIN_SINGLE_ROWS_PER_PART = 2  # Fewer single rows cannot restore the balance that larger units upset.
_MAX_PARTS_IN_TURN = 16  # Choosing a part takes a pass over all the rows, so more parts are split in two stages.
_NOTABLE_SIZE_ERROR = 0.05  # A part whose size is off by more than this share gets a note.

PartLabels = NDArray[np.uint8]  # The index of each row's or each group's part.


@dataclass(frozen=True)
class BalancedParts:
    """The part of every row."""

    labels: PartLabels  # Each row's part, as a position among the keys of `frequencies`.
    frequencies: dict[str, FrequencyVectors]
    total_frequencies: FrequencyVectors
    notes: tuple[str, ...] = ()

    def rows_of(self, name: str) -> IntArray:
        return np.flatnonzero(self.labels == list(self.frequencies).index(name))


def split_rows(
    data: EncodedDataset, sizes: dict[str, int], seed: int, fixed_rows: list[IntArray] | None = None
) -> BalancedParts:
    """Split row by row. Each part gets its `fixed_rows`, and other rows restore its size, classes and columns."""
    fixed_rows = fixed_rows or [no_rows()] * len(sizes)
    if len(sizes) <= _MAX_PARTS_IN_TURN:
        return _choose_in_turn(data, sizes, (seed,), fixed_rows)

    # The rows are first split into a few blocks, each of which is then split into some of the parts.
    names, blocks = list(sizes), np.array_split(np.arange(len(sizes)), isqrt(len(sizes)))
    block_sizes = {names[block[0]]: sum(sizes[names[part]] for part in block) for block in blocks}
    block_fixed_rows = [np.sort(np.concatenate([fixed_rows[part] for part in block])) for block in blocks]
    outer = _choose_in_turn(data, block_sizes, (seed,), block_fixed_rows, list(map(len, blocks)))
    labels = np.empty_like(outer.labels)
    frequencies: dict[str, FrequencyVectors] = {}
    for number, block in enumerate(blocks):
        rows = np.flatnonzero(outer.labels == number)
        inner = _choose_in_turn(
            EncodedDataset(replace(data.dataset, table=RowSubset(data.table, rows)), data.model, data.options),
            {names[part]: sizes[names[part]] for part in block},
            (seed, len(sizes) + number),
            [np.searchsorted(rows, fixed_rows[part]) for part in block],
        )
        labels[rows] = block[inner.labels]
        frequencies |= inner.frequencies
    return BalancedParts(labels, frequencies, outer.total_frequencies)


def _choose_in_turn(
    data: EncodedDataset,
    sizes: dict[str, int],
    seed: Seed,
    fixed_rows: list[IntArray],
    part_counts: list[int] | None = None,
) -> BalancedParts:
    """Choose each part from the rows that are left. `part_counts` says into how many each will be split again."""
    labels = np.full(data.table.row_count, len(sizes) - 1, np.uint8)
    part_counts = part_counts or [1] * len(sizes)
    options = Options(search=SearchOptions(trials=1))  # Refinement does the balancing, from any random start.
    frequencies: list[FrequencyVectors] = []
    total = None
    for number, size in enumerate(list(sizes.values())[:-1]):
        fixed_later = np.sort(np.concatenate(fixed_rows[number + 1 :]))
        in_earlier_parts = np.flatnonzero(labels < number)
        constraints = RowConstraints(kept=fixed_rows[number], excluded=fixed_later, ignored=in_earlier_parts)
        counts = count_dataset(data, constraints, known_frequencies=total)
        total = counts.frequencies
        bounds = _feasible_class_bounds(counts.strata, size, part_counts[number:], "train" in sizes)
        problem = Problem(data, options, constraints, counts, QuotaRequest(size, class_bounds=bounds), (*seed, number))
        goal = RefinementGoal(match_joint=False, effort=data.options.search.effort)
        chosen = refine_best_trial(problem, run_trials(problem), goal, RowRecorder.for_problem(problem))
        labels[chosen.rows] = number
        frequencies.append(chosen.frequencies)
    assert total is not None
    frequencies.append(total - sum(frequencies[1:], frequencies[0]))
    return BalancedParts(labels, dict(zip(sizes, frequencies, strict=True)), total)


def _feasible_class_bounds(
    strata: Strata, size: int, part_counts: list[int], has_train: bool
) -> tuple[Float64Array, Float64Array] | None:
    """Return the bounds on the classes, as far as the fixed rows allow them."""
    rows, kept, free = (np.bincount(strata.classes, sums) for sums in (strata.weight, strata.kept, strata.free))
    bounds = _class_bounds(rows, size, part_counts, has_train)
    if bounds is None:
        return None
    lower, upper = np.clip(bounds, kept, kept + free)
    return (lower, upper) if lower.sum() <= size <= upper.sum() else None


def _class_bounds(
    available: Float64Array, size: float, part_counts: list[int], has_train: bool
) -> tuple[Float64Array, Float64Array] | None:
    """Return the fewest and the most of each class that the first of several parts may take.

    A class gives every part one member if it can, and in any case keeps one for training. With very many rare classes
    that would distort the proportions, and then there are no bounds. `part_counts` says into how many parts each
    remaining part will be split again.
    """
    proportional = available * size / available.sum()
    has_one_for_each = available >= sum(part_counts)
    not_for_training = np.maximum(available - (1 if has_train else 0), 0)
    not_for_later_parts = np.where(has_one_for_each, available - sum(part_counts[1:]), not_for_training)
    one_in_each_part = has_one_for_each * float(part_counts[0]), not_for_later_parts
    one_in_training = np.zeros(len(available)), not_for_training
    for lower, upper in (one_in_each_part, one_in_training):
        moved = np.abs(proportional.clip(lower, upper) - proportional).sum()
        if moved <= max(_MAX_MOVED, _MAX_MOVED_SHARE * size) and lower.sum() <= size <= upper.sum():
            return lower, upper
    return None


def split_groups(data: EncodedDataset, sizes: dict[str, int], seed: int) -> BalancedParts:
    """Split by the values of the group column."""
    counts = count_dataset(data, RowConstraints())
    listing = list_groups(data, counts, RowConstraints(), count_latent=False)
    if len(listing.groups) < len(sizes):
        groups = pluralize(len(listing.groups), "group")
        raise CoresetError(f"{data.table.name} has {groups}, too few for {len(sizes)} parts. Ask for fewer parts.")
    # Each part takes a pass, so with many of them it pays to hold every row's group and not to look it up again.
    units = find_units(data, None) if len(sizes) > _MAX_PARTS_IN_TURN else None
    group_index = units.in_partition if units else listing.group_index
    parts = _split_by_swaps(GroupSwapper(data, counts, listing.groups, group_index), sizes, seed)
    return _with_size_note(parts, sizes, listing.groups, "groups")


def split_units(data: EncodedDataset, units: Units, sizes: dict[str, int], seed: int) -> BalancedParts:
    """Split by units. If most are single rows, the others are assigned first, and those rows restore the balance."""
    groups = classify_units(units, data, min_stratum_rows=len(units.labels) / min(sizes.values()))
    if len(groups) < len(sizes):
        raise CoresetError(
            f"{data.table.name} has too few {units.noun} ({len(groups)}) for {len(sizes)} parts. "
            "Ask for fewer parts, or ",
            *units.alternative,
            ".",
        )
    is_single = groups.sizes[units.labels] == 1
    swapper = GroupSwapper(data, count_dataset(data, RowConstraints()), groups, units.in_partition)
    if 2 * is_single.sum() < len(is_single) or is_single.sum() < _MIN_SINGLE_ROWS_PER_PART * len(sizes):
        if data.options.search.effort > 1:
            cause = f" applies only to swapping single rows, but most rows are in {units.noun}, which stay whole."
            raise CoresetError(Option("effort"), cause, " Leave it out.")
        return _with_size_note(_split_by_swaps(swapper, sizes, seed), sizes, groups, units.noun)

    is_large = groups.sizes > max(_LARGE_UNIT_ROWS, _LARGE_UNIT_SHARE * min(sizes.values()))
    stays_in_training = is_large & ("train" in sizes)
    # The clusters are balanced among themselves, since they may fill a tail in which no single row can offset them.
    unit_parts = _assign_by_swaps(swapper, sizes, seed, is_swapped=(groups.sizes > 1) & ~stays_in_training)
    unit_parts[stays_in_training] = len(sizes) - 1
    fixed_rows = [np.flatnonzero((unit_parts[units.labels] == number) & ~is_single) for number in range(len(sizes))]
    parts = split_rows(data, _sizes_that_fit(sizes, fixed_rows), seed, fixed_rows)
    return _with_size_note(parts, sizes, groups, units.noun)


def _sizes_that_fit(sizes: dict[str, int], fixed_rows: list[IntArray]) -> dict[str, int]:
    """Grow any part that its fixed rows overfill, and shrink the others in proportion."""
    asked = np.array(list(sizes.values()), float)
    minimum = np.array([max(1, len(rows)) for rows in fixed_rows])
    shares = allocate_proportionally(asked, np.zeros(len(sizes), np.int64), asked.sum(keepdims=True), minimum)
    ends = (shares.cumsum() + 1e-4).astype(int)  # Rounding the running total keeps the sum of the sizes.
    return dict(zip(sizes, np.diff(ends, prepend=0).tolist(), strict=True))


def _with_size_note(parts: BalancedParts, sizes: dict[str, int], groups: Groups, noun: str) -> BalancedParts:
    errors = {name: abs(parts.frequencies[name].rows - size) for name, size in sizes.items()}
    if all(errors[name] <= max(1, _NOTABLE_SIZE_ERROR * size) for name, size in sizes.items()):
        return parts
    note = (
        f"The parts differ from the requested sizes, because the {noun} are never divided. "
        f"The largest has {groups.sizes.max():,} rows."
    )
    return replace(parts, notes=(note, *parts.notes))


def _split_by_swaps(swapper: GroupSwapper, sizes: dict[str, int], seed: int) -> BalancedParts:
    group_parts = _assign_by_swaps(swapper, sizes, seed, is_swapped=np.ones(len(swapper.groups), bool))
    parts = _collect_parts(swapper, group_parts, list(sizes))
    if "train" not in sizes:
        return parts
    return replace(parts, notes=_missing_class_notes(swapper, group_parts == len(sizes) - 1))


def _assign_by_swaps(swapper: GroupSwapper, sizes: dict[str, int], seed: int, is_swapped: BoolArray) -> PartLabels:
    """Assign whole groups to each part at random, and then swap the marked ones with others that are unassigned."""
    groups, last_part, rng = swapper.groups, len(sizes) - 1, np.random.default_rng(seed)
    features = [HistogramFeatures.fit(swapper.data.metric, swapper.counts.frequencies)]
    group_parts = np.full(len(groups), last_part, np.uint8)
    if len(sizes) > _MAX_PARTS_IN_TURN:  # A part's swaps take a time that grows as the square of the groups in them.
        swapper = replace(swapper, max_movable=int(swapper.max_movable * (_MAX_PARTS_IN_TURN / len(sizes)) ** 0.5))
    must_train = _must_be_in_training(groups, sizes)
    for number in range(last_part):
        is_left = group_parts >= number
        is_free = is_left & ~must_train
        remaining_sizes = np.array(list(sizes.values())[number:])
        remaining_sizes[-1] -= groups.sizes[must_train].sum()
        assigned, size = _assign_groups(groups.take(np.flatnonzero(is_free)), remaining_sizes, "train" in sizes, rng)
        is_chosen = np.zeros(len(groups), bool)
        is_chosen[is_free] = assigned == 0
        is_settled = is_chosen & ~is_swapped
        size -= groups.sizes[is_settled].sum()
        improved = swapper.improve(
            features, is_chosen & is_swapped, is_free & is_swapped, is_left & is_swapped, size, rng
        )
        group_parts[is_settled | improved] = number
    return group_parts


def _must_be_in_training(groups: Groups, sizes: dict[str, int]) -> BoolArray:
    """Mark each class's only group, without which no model could learn the class, unless such groups are too many."""
    is_only = np.bincount(groups.classes)[groups.classes] == 1
    are_few = groups.sizes[is_only].sum() < sizes.get("train", 0) / 2 and (~is_only).sum() >= len(sizes)
    return is_only & are_few


def _assign_groups(
    groups: Groups, sizes: IntArray, has_train: bool, rng: np.random.Generator
) -> tuple[IntArray, float]:
    """Return a random part for each group, and the size that the first part should then aim at.

    That size allows for parts that a single group overfills.
    """
    shares, groups_per_class = sizes / sizes.sum(), np.bincount(groups.classes).astype(float)
    bounds = _class_bounds(groups_per_class, max(1, shares.min() * len(groups)), [1] * len(sizes), has_train=False)
    in_every_part = bounds[0] > 0 if bounds else np.zeros(len(groups_per_class), bool)
    assigned = groups.assign(np.outer(np.bincount(groups.classes, groups.sizes), shares), in_every_part, rng, has_train)
    rows = np.bincount(assigned, groups.sizes)
    is_adjustable = (np.bincount(assigned) > 1) | (rows <= shares * rows.sum())
    if not is_adjustable[0]:
        return assigned, rows[0]
    return assigned, rows[is_adjustable].sum() * shares[0] / shares[is_adjustable].sum()


def _collect_parts(swapper: GroupSwapper, group_parts: PartLabels, names: list[str]) -> BalancedParts:
    task = partial(_label_partition, swapper.data.model, swapper.group_index, group_parts, len(names))
    labels = []
    totals: list[FrequencyVectors] = []
    for partition_labels, frequencies in swapper.data.partitions.map("Collecting", task):
        labels.append(partition_labels)
        totals = add_by_part(totals, frequencies)
    return BalancedParts(np.concatenate(labels), dict(zip(names, totals, strict=True)), swapper.counts.frequencies)


def _label_partition(
    model: FittedModel, group_index: GroupIndex, group_parts: PartLabels, part_count: int, partition: EncodedPartition
) -> tuple[PartLabels, list[FrequencyVectors]]:
    labels = group_parts[group_index(partition)]
    return labels, count_by_part(model, partition, [labels == number for number in range(part_count)])


def count_by_part(model: FittedModel, partition: EncodedPartition, masks: list[BoolArray]) -> list[FrequencyVectors]:
    """Count the frequency vectors of each part's rows in one partition."""
    return [
        model.count(partition.features.bins.compress(mask, 1), partition.latent.compress(mask, 1)) for mask in masks
    ]


def add_by_part(totals: list[FrequencyVectors], more: list[FrequencyVectors]) -> list[FrequencyVectors]:
    """Add one partition's frequency vectors to each part's totals, which may still be an empty list."""
    return [total + frequencies for total, frequencies in zip(totals, more, strict=True)] if totals else more


def _missing_class_notes(swapper: GroupSwapper, is_in_training: BoolArray) -> tuple[str, ...]:
    """Name the classes that training lacks. A group is known only by its rarest class, so that may take a pass."""
    counts = swapper.counts
    if len(set(swapper.groups.classes[is_in_training])) == len(counts.class_names):
        return ()
    task = partial(_classes_in_training, swapper.group_index, is_in_training)
    present = set().union(*swapper.data.partitions.map("Collecting", task, counts.by_partition(counts.strata.classes)))
    missing = [f'"{name}"' for number, name in enumerate(counts.class_names) if number not in present]
    if not missing:
        return ()
    examples = ", ".join(missing[:3])
    return (f"The training set lacks {len(missing):,} of the classes, such as {examples}, since groups stay whole.",)


def _classes_in_training(
    group_index: GroupIndex, is_in_training: BoolArray, partition: EncodedPartition, stratum_classes: IntArray
) -> set[int]:
    strata = np.unique(partition.stratum[is_in_training[group_index(partition)]])
    return set(stratum_classes[strata].tolist())
