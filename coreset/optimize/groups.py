"""Whole groups: dealt into parts at random, then swapped on the sums of their rows' features."""

from dataclasses import dataclass

import numpy as np

from coreset.arrays import BoolArray, Float64Array, IntArray, factorize_jointly, shuffled_argsort, stable_argsort
from coreset.optimize import tuning
from coreset.optimize.swaps import Slots, Terms, descend
from coreset.runtime.compute import kernel, kernel_step

# The weight of a row too many in a class, and in all, beside the features'. The size comes to rule.
_STAKES = ((1.0, 1.0), (10.0, 10.0), (100.0, 300.0))


@dataclass(frozen=True)
class Groups:
    sizes: IntArray
    classes: IntArray  # for each, the rarest among its rows

    def __len__(self) -> int:
        return len(self.sizes)

    def take(self, places: IntArray) -> "Groups":
        return Groups(self.sizes[places], self.classes[places])

    def assign(self, owed: Float64Array, in_every_part: BoolArray, random: np.random.Generator) -> IntArray:
        """Each group's part, given the rows that each class owes each part: (classes, parts).

        The largest go first, so that small ones can make up the sizes. Each part takes its share of the groups of
        every size, and one of each class that is marked as `in_every_part`.
        """
        counts = np.bincount(self.classes, minlength=len(owed))
        fractions = owed / np.maximum(owed.sum(1, keepdims=True), 1e-300)
        is_scarce = in_every_part & (counts * fractions.min(1) < 2)
        order = shuffled_argsort(2 * (self.sizes.max() - self.sizes) + ~is_scarce[self.classes], random)
        parts = np.empty(len(self), np.int64)
        lacks = np.repeat(in_every_part[:, None], owed.shape[1], 1)
        draws = random.random(len(self))
        parts[order] = _deal(self.sizes[order], self.classes[order], draws, fractions, owed.sum(0), lacks, counts)
        return parts


@kernel
def _deal(
    sizes: IntArray,
    classes: IntArray,
    draws: Float64Array,
    fractions: Float64Array,
    room: Float64Array,
    lacks: BoolArray,
    left: IntArray,
) -> IntArray:
    """`lacks` marks the parts that still need a group of a class, and `left` counts the class's groups to come."""
    parts, behind = np.empty(len(sizes), np.int64), np.zeros(fractions.shape)
    is_empty, fits = np.ones(len(room), np.bool_), np.empty(len(room), np.bool_)
    for group in range(len(sizes)):
        size, kind = sizes[group], classes[group]
        for part in range(len(room)):
            behind[kind, part] += fractions[kind, part] * size
            fits[part] = room[part] >= size - 1e-6
        if is_empty.sum() >= len(sizes) - group:
            part = _largest(room, is_empty)
        elif lacks[kind].sum() >= left[kind]:
            part = _largest(room, lacks[kind])
        elif fits.any():
            part = _next_in_turn(behind[kind], fits, size, draws[group])
        else:
            part = int(room.argmax())
        parts[group], is_empty[part], lacks[kind, part] = part, False, False
        room[part] -= size
        behind[kind, part] -= size
        left[kind] -= 1
    return parts


@kernel_step
def _largest(values: Float64Array, allowed: BoolArray) -> int:
    best = -1
    for place in range(len(values)):
        if allowed[place] and (best < 0 or values[place] > values[best]):
            best = place
    return best


@kernel_step
def _next_in_turn(behind: Float64Array, allowed: BoolArray, size: int, draw: float) -> int:
    """The part that is a whole group behind its share or, failing that, one drawn by how far behind each is."""
    best = _largest(behind, allowed)
    if not 0 < behind[best] < size:
        return best
    total = 0.0
    for part in range(len(behind)):
        total += max(behind[part], 0) * allowed[part]
    mark = draw * total
    for part in range(len(behind)):
        mark -= max(behind[part], 0) * allowed[part]
        if mark < 0:
            return part
    return best


@dataclass(frozen=True)
class GroupSums:
    """Over each group's rows, or over a whole subset's."""

    features: Float64Array  # each less its mean in the reference
    class_rows: Float64Array

    def weighed(self, class_stake: float, size_stake: float) -> Float64Array:
        sizes = self.class_rows.sum(-1, keepdims=True)
        return np.concatenate([self.features, class_stake**0.5 * self.class_rows, size_stake**0.5 * sizes], -1)


def improve_groups(groups: Groups, sums: GroupSums, chosen: BoolArray, wanted: GroupSums) -> BoolArray:
    """Bring the chosen groups' sums to those `wanted`.

    A group gives way only to one of its class and of about its size. Small groups are easier to fit, and would
    otherwise crowd out the large.
    """
    kind = factorize_jointly(np.array([groups.classes, np.log2(groups.sizes)], np.int64))
    order = stable_argsort(kind)
    kind, places = kind[order], np.flatnonzero(chosen[order])
    slots = Slots(places, np.searchsorted(kind, kind[places]), np.searchsorted(kind, kind[places], "right"))
    for stakes in _STAKES:
        points = sums.weighed(*stakes)[order]
        lacking = wanted.weighed(*stakes) - points[slots.chosen].sum(0)
        points -= points[np.searchsorted(kind, kind)]  # only gaps within a kind matter, and small numbers round well
        field = len(places) * (points**2).sum(1) - 2 * points @ (points[slots.chosen].sum(0) + lacking)
        descend(Terms.of_squared_gaps(points.astype(np.float32)), field, slots, np.zeros(tuning.SWEEPS))
    return np.isin(np.arange(len(groups)), order[slots.chosen])
