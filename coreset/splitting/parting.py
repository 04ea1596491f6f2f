"""Each row's part. The parts are chosen in turn, and the last is what is left."""

from dataclasses import dataclass
from functools import partial

import numpy as np
from numpy.typing import NDArray

from coreset.dataset.encoded import EncodedParent
from coreset.dataset.hashing import Hashes
from coreset.dataset.marks import Marks
from coreset.dataset.parts import Part
from coreset.errors import CoresetError
from coreset.model.reference import Counts, Reference
from coreset.options import Scoring
from coreset.search.groups import Groups
from coreset.search.quotas import Demand
from coreset.search.shares import Floats, Ints
from coreset.selection.choosing import Choice, balanced
from coreset.selection.planning import make_plan
from coreset.selection.trials import run_trials
from coreset.tables.table import counted

# Rare classes are seen to only if that moves no more rows or groups than these, or than this share of the part.
_MOST_MOVED, _MOST_MOVED_SHARE = 3, 0.05


@dataclass(frozen=True)
class Parts:
    numbers: NDArray[np.uint8]  # for each row, its part's place in `counts`
    counts: dict[str, Counts]


def part_rows(parent: EncodedParent, sizes: dict[str, int], seed: int) -> Parts:
    numbers = np.full(parent.parent.table.row_count, len(sizes) - 1, np.uint8)
    counts: list[Counts] = []
    for number, size in enumerate(list(sizes.values())[:-1]):
        census = parent.count(Marks(removed=np.flatnonzero(numbers < number)))
        class_rows = np.bincount(census.strata.classes, census.strata.free)
        bounds = _class_bounds(class_rows, size, len(sizes) - number, "train" in sizes)
        plan = make_plan(census, Demand(size, bounds=bounds), (seed, number))
        subset = balanced(Choice(parent, plan, run_trials(parent, plan, 1, Scoring())))
        numbers[subset.rows] = number
        counts.append(subset.counts)
    return Parts(numbers, dict(zip(sizes, [*counts, census.counts - sum(counts[1:], counts[0])], strict=True)))


def _class_bounds(available: Floats, size: float, parts: int, has_train: bool) -> tuple[Floats, Floats] | None:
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
    from coreset.selection.group_features import Histograms
    from coreset.selection.group_list import list_groups

    census, random = parent.count(Marks()), np.random.default_rng(seed)
    listed, features = list_groups(parent, census, with_latent=False), [Histograms.of(parent.metric, census.counts)]
    if len(listed.groups) < len(sizes):
        groups = counted(len(listed.groups), "group")
        raise CoresetError(f"{parent.parent.table.name} has {groups}, too few for {len(sizes)} parts. Ask for fewer.")
    numbers = np.full(len(listed.groups), len(sizes) - 1, np.uint8)
    for number in range(len(sizes) - 1):
        is_left, chosen = numbers >= number, np.zeros(len(numbers), bool)
        left = listed.groups.take(np.flatnonzero(is_left))
        dealt, size = _deal(left, np.array(list(sizes.values())[number:]), random)
        chosen[is_left] = dealt == 0
        numbers[listed.improve(features, chosen, is_left, is_left, size, random)] = number
    return _collect(parent, listed.hashes, numbers, list(sizes))


def _deal(groups: Groups, sizes: Ints, random: np.random.Generator) -> tuple[Ints, float]:
    """Each group's part, and the rows to aim at for the first part, given that one group may overfill another."""
    shares, class_groups = sizes / sizes.sum(), np.bincount(groups.classes).astype(float)
    bounds = _class_bounds(class_groups, max(1, shares.min() * len(groups)), len(sizes), has_train=False)
    in_every_part = bounds[0] > 0 if bounds else np.zeros(len(class_groups), bool)
    dealt = groups.deal(np.outer(np.bincount(groups.classes, groups.sizes), shares), in_every_part, random)
    rows = np.bincount(dealt, groups.sizes)
    is_open = (np.bincount(dealt) > 1) | (rows <= shares * rows.sum())
    return dealt, rows[is_open].sum() * shares[0] / shares[is_open].sum() if is_open[0] else rows[0]


def _collect(parent: EncodedParent, hashes: Hashes, numbers: NDArray[np.uint8], names: list[str]) -> Parts:
    task = partial(_parts_in, parent.reference, hashes, numbers, len(names))
    found, totals = [], list[Counts]()
    for row_numbers, counts in parent.passes.run("Collecting", task):
        found.append(row_numbers)
        totals = list(map(Counts.__add__, totals, counts)) or counts
    return Parts(np.concatenate(found), dict(zip(names, totals, strict=True)))


def _parts_in(
    reference: Reference, hashes: Hashes, numbers: NDArray[np.uint8], count: int, part: Part, _: None
) -> tuple[NDArray[np.uint8], list[Counts]]:
    assert part.groups is not None
    row_numbers = numbers[np.searchsorted(hashes, part.groups)]
    members = (np.flatnonzero(row_numbers == number) for number in range(count))
    return row_numbers, [reference.count(part.points.bins.take(rows, 1), part.latent.take(rows, 1)) for rows in members]
