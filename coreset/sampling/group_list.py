"""Every group of a parent, and swaps among them that take one pass over it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from coreset.arrays import BoolArray, Float64Array, HashArray, IntArray
from coreset.dataset.census import Census
from coreset.dataset.encoded import EncodedParent
from coreset.dataset.marks import Marks
from coreset.dataset.parts import Part
from coreset.optimize.groups import Groups, GroupSums, improve_groups
from coreset.runtime.compute import check_memory
from coreset.sampling.group_features import Geometry, Histograms, counts_by, sum_by

_MOVABLE_CHOSEN, _MOVABLE = 1_024, 3_072
_MOST_CLASSES = 64  # the rows of any rarer ones are counted together


@dataclass(frozen=True)
class Swapper:
    """Swaps whole groups, however a row's group is known."""

    parent: EncodedParent
    census: Census
    groups: Groups
    groups_of: Callable[[Part], IntArray]  # each row's place among them

    def improve(
        self,
        features: Sequence[Histograms | Geometry],
        chosen: BoolArray,
        free: BoolArray,
        counted: BoolArray,
        size: float,
        random: np.random.Generator,
    ) -> BoolArray:
        """Swap `free` groups, so that the chosen ones come to `size` rows that look like the `counted` ones'."""
        order = random.permutation(np.flatnonzero(free))
        inside = order[chosen[order]][:_MOVABLE_CHOSEN]
        movable = np.concatenate([inside, order[~chosen[order]][: _MOVABLE - len(inside)]])
        if not 0 < len(inside) < len(movable):
            return chosen
        # The other groups are added up as three: those that are not counted, those left out and those chosen.
        joins = len(movable) + counted.astype(np.int64) + chosen
        joins[movable] = np.arange(len(movable))
        values, class_rows = self._sums(features, joins, len(movable) + 3)
        values[-3], class_rows[-3] = 0, 0
        values -= class_rows.sum(1, keepdims=True) * values.sum(0) / class_rows.sum()
        wanted = GroupSums(-values[-1], class_rows.sum(0) * size / class_rows.sum() - class_rows[-1])
        improved = chosen.copy()
        sums = GroupSums(values[:-3], class_rows[:-3])
        improved[movable] = improve_groups(self.groups.take(movable), sums, chosen[movable], wanted)
        return improved

    def _sums(self, features: Sequence[Histograms | Geometry], joins: IntArray, count: int) -> list[Float64Array]:
        """The features and the rows in each class, added up by which of `count` sums each group joins."""
        ranks = np.minimum(_commonness(self.census), _MOST_CLASSES - 1)
        task = partial(_sums_in, features, self.groups_of, joins, count, int(ranks.max()) + 1)
        each = (ranks[classes] for classes in self.census.classes_across())
        sums = sum(self.parent.run("Refining", task, each), np.zeros(1))
        return np.hsplit(sums, [sums.shape[1] - ranks.max() - 1])


@dataclass(frozen=True)
class GroupList(Swapper):
    """In the order of their hashes."""

    hashes: HashArray
    pinned: BoolArray  # whether any row of each is
    excluded: BoolArray
    latent: NDArray[np.float32]  # (groups, latent axes, bins)


def list_groups(parent: EncodedParent, census: Census, with_latent: bool) -> GroupList:
    ranks, bin_count, found = _commonness(census), parent.reference.bin_count, []
    each = zip(census.marks.across(census.starts), (ranks[classes] for classes in census.classes_across()), strict=True)
    for listed in parent.run("Listing groups", partial(_groups_in, bin_count * with_latent), each):
        found.append(listed)
        check_memory(3 * sum(array.nbytes for arrays in found for array in arrays), parent.resources.memory, "--group")
    hashes, rarest, sums = _merged(*map(np.concatenate, zip(*found, strict=True)))
    groups = Groups(sums[:, 0].astype(np.int64), np.argsort(ranks)[rarest])
    latent = sums[:, 3:].reshape(len(hashes), sums[:, 3:].shape[1] // bin_count, bin_count)
    return GroupList(parent, census, groups, partial(_by_hash, hashes), hashes, sums[:, 1] > 0, sums[:, 2] > 0, latent)


def _by_hash(hashes: HashArray, part: Part) -> IntArray:
    assert part.groups is not None
    return np.searchsorted(hashes, part.groups)


class _Listed(NamedTuple):
    hashes: HashArray
    rarest: IntArray  # the rank of each one's rarest class
    sums: NDArray[np.float32]  # rows, pinned rows, excluded rows, then any latent counts


def _groups_in(bin_count: int, part: Part, given: tuple[Marks, IntArray]) -> _Listed:
    marks, ranks = given
    assert part.groups is not None
    hashes, which = np.unique(part.groups, return_inverse=True)
    marked = [np.bincount(rows, minlength=len(hashes)) for rows in (which, which[marks.pinned], which[marks.excluded])]
    latent = [counts_by(which, len(hashes), bins, bin_count) for bins in part.latent if bin_count]
    sums = np.column_stack([*marked, *latent]).astype(np.float32)
    return _Listed(hashes, _highest(ranks[part.stratum], which, len(hashes)), sums)


def _merged(hashes: HashArray, rarest: IntArray, sums: NDArray[np.float32]) -> _Listed:
    hashes, which = np.unique(hashes, return_inverse=True)
    return _Listed(hashes, _highest(rarest, which, len(hashes)), sum_by(which, len(hashes)) @ sums)


def _highest(values: IntArray, which: IntArray, count: int) -> IntArray:
    highest = np.zeros(count, np.int64)
    np.maximum.at(highest, which, values)
    return highest


def _commonness(census: Census) -> IntArray:
    """Each class's rank, from 0 for the commonest."""
    return np.argsort(np.argsort(-census.class_rows, kind="stable"))


def _sums_in(
    features: Sequence[Histograms | Geometry],
    groups_of: Callable[[Part], IntArray],
    joins: IntArray,
    count: int,
    width: int,
    part: Part,
    ranks: IntArray,
) -> Float64Array:
    which = joins[groups_of(part)]
    sums = [block for feature in features for block in feature.sums(part, which, count)]
    return np.column_stack([*sums, counts_by(which, count, ranks[part.stratum], width)])
