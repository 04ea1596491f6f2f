"""Each row's part. The parts are chosen in turn, and the last is what is left."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from coreset.arrays import BoolArray, Float64Array, IntArray, no_rows
from coreset.dataset.encoded import EncodedParent
from coreset.dataset.marks import Marks
from coreset.dataset.parts import Part
from coreset.errors import CoresetError, pluralize
from coreset.model.reference import FrequencyVectors, Reference
from coreset.optimize.allocation import allocate_proportionally
from coreset.optimize.groups import Groups
from coreset.options import ScoringOptions
from coreset.sampling.choosing import Choice, balanced
from coreset.sampling.planning import make_plan
from coreset.sampling.quotas import QuotaRequest, Strata
from coreset.sampling.trials import run_trials
from coreset.splitting.units import Units, as_groups

if TYPE_CHECKING:
    from coreset.sampling.group_list import Swapper

# Rare classes are seen to only if that moves no more rows or groups than these, or than this share of the part.
_MOST_MOVED, _MOST_MOVED_SHARE = 3, 0.05
# A unit of more rows than these, and than this share of the smallest part, would sway a score. It is trained on.
_SMALL_UNIT, _LARGE_SHARE = 10, 0.1
_LEAST_ALONE = 2  # rows for each part
_NOTABLE_MISS = 0.05  # of a part's size

Numbers = NDArray[np.uint8]


@dataclass(frozen=True)
class Parts:
    numbers: Numbers  # for each row, its part's place in `counts`
    counts: dict[str, FrequencyVectors]
    notes: tuple[str, ...] = ()

    def rows_of(self, name: str) -> IntArray:
        return np.flatnonzero(self.numbers == list(self.counts).index(name))


def part_rows(parent: EncodedParent, sizes: dict[str, int], seed: int, settled: list[IntArray] | None = None) -> Parts:
    """`settled` has the rows that each part must get. The others make up its size, its classes and its columns."""
    numbers = np.full(parent.parent.table.row_count, len(sizes) - 1, np.uint8)
    settled, counts = settled or [no_rows()] * len(sizes), list[FrequencyVectors]()
    for number, size in enumerate(list(sizes.values())[:-1]):
        promised = np.sort(np.concatenate(settled[number + 1 :]))
        census = parent.count(Marks(settled[number], promised, removed=np.flatnonzero(numbers < number)))
        bounds = _row_bounds(census.strata, size, len(sizes) - number, "train" in sizes)
        plan = make_plan(census, QuotaRequest(size, bounds=bounds), (seed, number))
        subset = balanced(Choice(parent, plan, run_trials(parent, plan, 1, ScoringOptions())))
        numbers[subset.rows] = number
        counts.append(subset.counts)
    return Parts(numbers, dict(zip(sizes, [*counts, census.counts - sum(counts[1:], counts[0])], strict=True)))


def _row_bounds(strata: Strata, size: int, parts: int, has_train: bool) -> tuple[Float64Array, Float64Array] | None:
    """The classes' bounds, as far as the settled rows allow them."""
    rows, pinned, free = (np.bincount(strata.classes, sums) for sums in (strata.weight, strata.pinned, strata.free))
    if not (bounds := _class_bounds(rows, size, parts, has_train)):
        return None
    least, most = np.clip(bounds, pinned, pinned + free)
    return (least, most) if least.sum() <= size <= most.sum() else None


def _class_bounds(
    available: Float64Array, size: float, parts: int, has_train: bool
) -> tuple[Float64Array, Float64Array] | None:
    """The least and the most of each class for the first of so many parts, if rare classes need any.

    A class gives every part one if it can, and in any case keeps one for training. With very many rare classes that
    would bend the shares, and then the shares win.
    """
    is_enough, owed = available >= parts, available * size / available.sum()
    spare = np.maximum(available - has_train, 0)
    for least, most in ((is_enough * 1.0, np.where(is_enough, available - parts + 1, spare)), (0 * spare, spare)):
        moved = np.abs(owed.clip(least, most) - owed).sum()
        if moved <= max(_MOST_MOVED, _MOST_MOVED_SHARE * size) and least.sum() <= size <= most.sum():
            return least, most
    return None


def part_groups(parent: EncodedParent, sizes: dict[str, int], seed: int) -> Parts:
    from coreset.sampling.group_list import list_groups

    listed = list_groups(parent, parent.count(Marks()), with_latent=False)
    if len(listed.groups) < len(sizes):
        groups = pluralize(len(listed.groups), "group")
        raise CoresetError(f"{parent.parent.table.name} has {groups}, too few for {len(sizes)} parts. Ask for fewer.")
    return _with_size_note(_part_by_swaps(listed, sizes, seed), sizes, listed.groups, "groups")


def part_units(parent: EncodedParent, units: Units, sizes: dict[str, int], seed: int) -> Parts:
    """If most rows are alone in their units, the others are dealt out first, and those rows restore the balance."""
    from coreset.sampling.group_list import Swapper

    groups = as_groups(units, parent, least_rows=len(units.numbers) / min(sizes.values()))
    if len(groups) < len(sizes):
        raise CoresetError(
            f"{parent.parent.table.name} has too few {units.noun} for {len(sizes)} parts: {len(groups)}. "
            f"Ask for fewer, or split with {units.way_out}."
        )
    is_alone = groups.sizes[units.numbers] == 1
    if 2 * is_alone.sum() < len(is_alone) or is_alone.sum() < _LEAST_ALONE * len(sizes):
        swapper = Swapper(parent, parent.count(Marks()), groups, partial(_units_in, units))
        return _with_size_note(_part_by_swaps(swapper, sizes, seed), sizes, groups, units.noun)
    dealt = _deal(groups, np.array(list(sizes.values())), np.random.default_rng(seed))[0]
    if "train" in sizes:
        dealt[groups.sizes > max(_SMALL_UNIT, _LARGE_SHARE * min(sizes.values()))] = len(sizes) - 1
    settled = [np.flatnonzero((dealt[units.numbers] == number) & ~is_alone) for number in range(len(sizes))]
    return _with_size_note(part_rows(parent, _holding(sizes, settled), seed, settled), sizes, groups, units.noun)


def _with_size_note(parts: Parts, sizes: dict[str, int], groups: Groups, noun: str) -> Parts:
    if all(abs(parts.counts[name].rows - size) <= max(1, _NOTABLE_MISS * size) for name, size in sizes.items()):
        return parts
    note = f"The sizes are not those asked for, as the {noun} stay whole. The largest has {groups.sizes.max():,} rows."
    return replace(parts, notes=(note, *parts.notes))


def _units_in(units: Units, part: Part) -> IntArray:
    return units.numbers[part.start : part.start + len(part)]


def _holding(sizes: dict[str, int], settled: list[IntArray]) -> dict[str, int]:
    """A part that its settled rows overfill grows, and the others shrink alike."""
    wanted, least = np.array(list(sizes.values()), float), np.array([max(1, len(rows)) for rows in settled])
    ends = allocate_proportionally(wanted, np.zeros(len(sizes), np.int64), wanted.sum(keepdims=True), least).cumsum()
    return dict(zip(sizes, np.diff((ends + 1e-4).astype(int), prepend=0).tolist(), strict=True))


def _part_by_swaps(swapper: "Swapper", sizes: dict[str, int], seed: int) -> Parts:
    from coreset.sampling.group_features import Histograms

    features, random = [Histograms.of(swapper.parent.metric, swapper.census.counts)], np.random.default_rng(seed)
    numbers = np.full(len(swapper.groups), len(sizes) - 1, np.uint8)
    stays = _must_train(swapper.groups, sizes)
    for number in range(len(sizes) - 1):
        is_left, chosen = numbers >= number, np.zeros(len(numbers), bool)
        is_free = is_left & ~stays
        wanted = np.array(list(sizes.values())[number:])
        wanted[-1] -= swapper.groups.sizes[stays].sum()
        dealt, size = _deal(swapper.groups.take(np.flatnonzero(is_free)), wanted, random)
        chosen[is_free] = dealt == 0
        numbers[swapper.improve(features, chosen, is_free, is_left, size, random)] = number
    parts = _collect(swapper, numbers, list(sizes))
    return replace(parts, notes=_untrained_notes(swapper, numbers == len(sizes) - 1)) if "train" in sizes else parts


def _untrained_notes(swapper: "Swapper", is_trained: BoolArray) -> tuple[str, ...]:
    """A group is known only by its rarest class, so the rows are read again if some class may be missing."""
    census = swapper.census
    if len(set(swapper.groups.classes[is_trained])) == len(census.class_names):
        return ()
    task = partial(_classes_in, swapper.groups_of, is_trained)
    trained = set().union(*swapper.parent.run("Collecting", task, census.classes_across()))
    lacking = [f'"{name}"' for number, name in enumerate(census.class_names) if number not in trained]
    note = f"Whole groups leave train without {len(lacking):,} of the classes, such as {', '.join(lacking[:3])}."
    return (note,) if lacking else ()


def _classes_in(
    groups_of: Callable[[Part], IntArray], is_trained: BoolArray, part: Part, classes: IntArray
) -> set[int]:
    return set(classes[np.unique(part.stratum[is_trained[groups_of(part)]])].tolist())


def _must_train(groups: Groups, sizes: dict[str, int]) -> BoolArray:
    """A class's only group, since no model could learn the class otherwise. If those are many, the shares win."""
    is_only = np.bincount(groups.classes)[groups.classes] == 1
    fits = groups.sizes[is_only].sum() < sizes.get("train", 0) / 2 and (~is_only).sum() >= len(sizes)
    return is_only & fits


def _deal(groups: Groups, sizes: IntArray, random: np.random.Generator) -> tuple[IntArray, float]:
    """Each group's part, and the rows to aim at for the first part, given that one group may overfill another."""
    shares, class_groups = sizes / sizes.sum(), np.bincount(groups.classes).astype(float)
    bounds = _class_bounds(class_groups, max(1, shares.min() * len(groups)), len(sizes), has_train=False)
    in_every_part = bounds[0] > 0 if bounds else np.zeros(len(class_groups), bool)
    dealt = groups.assign(np.outer(np.bincount(groups.classes, groups.sizes), shares), in_every_part, random)
    rows = np.bincount(dealt, groups.sizes)
    is_open = (np.bincount(dealt) > 1) | (rows <= shares * rows.sum())
    return dealt, rows[is_open].sum() * shares[0] / shares[is_open].sum() if is_open[0] else rows[0]


def _collect(swapper: "Swapper", numbers: Numbers, names: list[str]) -> Parts:
    task = partial(_parts_in, swapper.parent.reference, swapper.groups_of, numbers, len(names))
    found, totals = [], list[FrequencyVectors]()
    for row_numbers, counts in swapper.parent.passes.run("Collecting", task):
        found.append(row_numbers)
        totals = list(map(FrequencyVectors.__add__, totals, counts)) or counts
    return Parts(np.concatenate(found), dict(zip(names, totals, strict=True)))


def _parts_in(
    reference: Reference, groups_of: Callable[[Part], IntArray], numbers: Numbers, count: int, part: Part, _: None
) -> tuple[Numbers, list[FrequencyVectors]]:
    row_numbers = numbers[groups_of(part)]
    members = (np.flatnonzero(row_numbers == number) for number in range(count))
    return row_numbers, [reference.count(part.points.bins.take(rows, 1), part.latent.take(rows, 1)) for rows in members]
