"""Select whole groups of rows: assign the groups to parts at random, then swap them on the sums of their features."""

from dataclasses import dataclass

import numpy as np

from coreset.arrays import BoolArray, Float64Array, IntArray, factorize_jointly, shuffled_argsort, stable_argsort
from coreset.optimize import tuning
from coreset.optimize.swaps import DistanceTerms, Slots, SwapDescent
from coreset.runtime.compute import kernel, kernel_step

# For each round of swaps, the penalties on a row too many in a level and in all, relative to the features' error.
# They grow, so that the features are matched first and the size dominates in the end.
_SIZE_PENALTIES = ((1.0, 1.0), (10.0, 10.0), (100.0, 300.0))
_MAX_OVERSAMPLING = 2  # Tiny groups, which could make up any size, get at most this many times their share.


@dataclass(frozen=True)
class Groups:
    """Groups of rows that must stay together."""

    sizes: IntArray  # The number of rows in each group.
    classes: IntArray  # The rarest class among each group's rows.

    def __len__(self) -> int:
        return len(self.sizes)

    def take(self, indices: IntArray) -> "Groups":
        return Groups(self.sizes[indices], self.classes[indices])

    def assign(
        self, quotas: Float64Array, in_every_part: BoolArray, rng: np.random.Generator, has_remainder: bool = True
    ) -> IntArray:
        """Return each group's part, given how many rows of each class each part should get: (classes, parts).

        The largest groups go first, so that small ones can make up the sizes. Each part takes its share of the groups
        of every size, and at least one group of each class that is marked in `in_every_part`. With `has_remainder`
        the last part is what is left over, and the other parts are samples, which tiny groups must not fill up.
        """
        group_counts = np.bincount(self.classes, minlength=len(quotas))
        fractions = quotas / np.maximum(quotas.sum(1, keepdims=True), 1e-300)
        is_scarce = in_every_part & (group_counts * fractions.min(1) < 2)
        size_ranks = self.sizes.max() - self.sizes
        order = shuffled_argsort(2 * size_ranks + ~is_scarce[self.classes], rng)  # Scarce classes win ties in size.
        needs_class = np.repeat(in_every_part[:, None], quotas.shape[1], 1)
        uniforms, capacity = rng.random(len(self)), quotas.sum(0)
        goes_last = self._held_back(capacity[:-1], rng) if has_remainder else np.zeros(len(self), bool)
        parts = np.empty(len(self), np.int64)
        sizes, classes = self.sizes[order], self.classes[order]
        parts[order] = _assign_in_order(
            sizes, classes, uniforms, goes_last[order], fractions, capacity, needs_class, group_counts
        )
        return parts

    def _held_back(self, sample_sizes: Float64Array, rng: np.random.Generator) -> BoolArray:
        """Draw the tiny groups that must stay out of the samples. They are under half of the median row's group."""
        rows_up_to_size = np.cumsum(np.bincount(self.sizes, self.sizes * (self.sizes <= sample_sizes.max())))
        is_tiny = 2 * self.sizes < np.searchsorted(rows_up_to_size, rows_up_to_size[-1] / 2)
        share = sample_sizes.sum() / max(1, rows_up_to_size[-1])
        oversampling = np.clip(share * is_tiny.sum(), 1, _MAX_OVERSAMPLING)
        return is_tiny & (rng.random(len(self)) >= oversampling * share)


@kernel
def _assign_in_order(
    sizes: IntArray,
    classes: IntArray,
    uniforms: Float64Array,
    goes_last: BoolArray,
    fractions: Float64Array,
    capacity: Float64Array,
    needs_class: BoolArray,
    groups_left: IntArray,
) -> IntArray:
    """Give each group in turn a part. The last three arrays are used up in the process.

    `capacity` is the rows that each part can still take, `needs_class` marks the parts that still need a group of each
    class, and `groups_left` counts each class's groups to come.
    """
    parts = np.empty(len(sizes), np.int64)
    deficits = np.zeros(fractions.shape)  # How far each part is behind its share of each class's rows so far.
    is_empty = np.ones(len(capacity), np.bool_)
    fits = np.empty(len(capacity), np.bool_)
    for group in range(len(sizes)):
        size, label = sizes[group], classes[group]
        for part in range(len(capacity)):
            deficits[label, part] += fractions[label, part] * size
            fits[part] = capacity[part] >= size - 1e-6
        if is_empty.sum() >= len(sizes) - group:
            part = _masked_argmax(capacity, is_empty)
        elif needs_class[label].sum() >= groups_left[label]:
            part = _masked_argmax(capacity, needs_class[label])
        elif goes_last[group]:
            part = len(capacity) - 1
        elif fits.any():
            part = _draw_by_deficit(deficits[label], fits, size, uniforms[group])
        else:
            part = int(capacity.argmax())
        parts[group] = part
        is_empty[part] = False
        needs_class[label, part] = False
        capacity[part] -= size
        deficits[label, part] -= size
        groups_left[label] -= 1
    return parts


@kernel_step
def _masked_argmax(values: Float64Array, is_allowed: BoolArray) -> int:
    best = -1
    for index in range(len(values)):
        if is_allowed[index] and (best < 0 or values[index] > values[best]):
            best = index
    return best


@kernel_step
def _draw_by_deficit(deficits: Float64Array, is_allowed: BoolArray, size: int, uniform: float) -> int:
    """Return the part that is a whole group behind its share, or else draw one in proportion to the deficits."""
    best = _masked_argmax(deficits, is_allowed)
    if not 0 < deficits[best] < size:
        return best
    total = 0.0
    for part in range(len(deficits)):
        total += max(deficits[part], 0) * is_allowed[part]
    remaining = uniform * total
    for part in range(len(deficits)):
        remaining -= max(deficits[part], 0) * is_allowed[part]
        if remaining < 0:
            return part
    return best


@dataclass(frozen=True)
class GroupSums:
    """Sums over the rows of each group, with the groups along the first axis, or over the rows of a whole subset."""

    features: Float64Array  # The sums of the features, each of which is centred on its mean in the reference.
    level_counts: Float64Array  # The rows in each level of each stratum column.
    sizes: Float64Array  # All the rows, along a last axis of length 1.

    def as_points(self, level_penalty: float, size_penalty: float) -> Float64Array:
        """Return vectors whose squared error is the features' error plus the penalties on the counts of rows."""
        counts = level_penalty**0.5 * self.level_counts, size_penalty**0.5 * self.sizes
        return np.concatenate([self.features, *counts], -1)


def improve_groups(
    groups: Groups, sums: GroupSums, selected: BoolArray, target: GroupSums, is_size_exact: bool
) -> BoolArray:
    """Swap groups to bring the total of the selected ones' sums to the target, and return the new mask.

    A group is swapped only for one of its class and of about its size. Small groups are easier to fit, and would
    otherwise crowd out the large ones. Without `is_size_exact`, the counts of rows weigh no more than the features.
    """
    strata = factorize_jointly(np.array([groups.classes, np.log2(groups.sizes)], np.int64))
    order = stable_argsort(strata)
    strata = strata[order]
    starts = np.searchsorted(strata, strata)
    stops = np.searchsorted(strata, strata, "right")
    initial = np.flatnonzero(selected[order])
    slots = Slots(initial, starts[initial], stops[initial])
    for penalties in _SIZE_PENALTIES if is_size_exact else _SIZE_PENALTIES[:1]:
        points = sums.as_points(*penalties)[order]
        deficit = target.as_points(*penalties) - points[slots.selected].sum(0)
        points -= points[starts]  # Only differences within a stratum matter, and small numbers round well.
        shifted_target = points[slots.selected].sum(0) + deficit
        potential = len(slots.selected) * (points**2).sum(1) - 2 * points @ shifted_target
        terms = DistanceTerms.squared_euclidean(points.astype(np.float32))
        SwapDescent(terms, potential, slots).sweep(np.zeros(tuning.SWEEPS))
    return np.isin(np.arange(len(groups)), order[slots.selected])
