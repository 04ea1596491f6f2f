"""The rows that the search can see."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, fields

import numpy as np
from numpy.typing import NDArray

from coreset.arrays import BoolArray, Float32Array, Float64Array, IntArray
from coreset.features.numeric import FARTHEST, uncompressed
from coreset.features.space import EncodedRows, FeatureSpace
from coreset.optimize.distance import PointCloud


@dataclass(frozen=True)
class CandidatePool:
    """The candidates, the reference, the pinned rows and the quotas, as arrays whose last axis is the rows."""

    rows: IntArray  # each one's number in the parent
    coordinates: NDArray[np.float32]
    levels: NDArray[np.uint16]  # of each category
    bins: NDArray[np.uint16]  # on each column's axis
    latent: NDArray[np.uint16]  # on each latent axis
    keys: NDArray[np.uint16]  # the class, then the level of each further column that is stratified on
    stratum: IntArray  # a row gives way only to one of its own; -1 for a target's rows
    mass: Float64Array  # the reference: how many subset rows each stands for
    probability: Float64Array  # of being drawn, 0 unless it is a candidate
    weight: Float64Array  # what it counts for if it is chosen, so that weighted means are the reference's
    kept: BoolArray
    selected: BoolArray  # the subset so far, less the pinned rows

    def __len__(self) -> int:
        return len(self.rows)

    def take(self, places: IntArray) -> "CandidatePool":
        return CandidatePool(*(getattr(self, item.name).take(places, -1) for item in fields(self)))


def concatenate_pools(pools: Sequence[CandidatePool]) -> CandidatePool:
    if len(pools) == 1:
        return pools[0]
    return CandidatePool(
        *(np.concatenate([getattr(pool, item.name) for pool in pools], -1) for item in fields(CandidatePool))
    )


"""What the search needs to know about the columns."""


_POOLED = 255  # the code of all rare levels
_TAIL = 3.0  # standard deviations
FAR = 2  # a row is far if its farness is above this, which is 6 standard deviations
_LONE = 3
_WILD = 10  # a value so many times as far out as the next is taken for a mistake


@dataclass(frozen=True)
class Metric:
    gaps: Float32Array  # for each category, the squared distance between two levels
    stretch: Float32Array  # for each column of numbers, the factor in its coordinate
    ordered_axes: list[int]  # the histograms to match: those of numbers,
    unordered_axes: list[int]  # and those of categories
    axis_shares: Float64Array  # for every axis: each column has an equal share, and one of text or images parts it
    label_category: int | None = None  # which of the categories is the label,
    label_coordinate: int | None = None  # or which of the coordinates

    @classmethod
    def of(cls, space: FeatureSpace) -> "Metric":
        categories = range(len(space.axes))[space.category_axes]
        axis_counts = Counter(space.axes[axis].name for axis in space.searched_axes)
        return cls(
            np.array([axis.squared_distance for axis in space.categories], np.float32),
            space.coordinate_weights,
            [axis for axis in space.searched_axes if axis not in categories],
            [axis for axis in space.searched_axes if axis in categories],
            np.array([1 / max(1, len(axis_counts) * axis_counts[axis.name]) for axis in space.axes]),
            next((place for place, axis in enumerate(space.categories) if axis.name == space.label), None),
            next((place for place, axis in enumerate(space.direct) if axis.name == space.label), None),
        )

    @property
    def has_label(self) -> bool:
        return self.label_category is not None or self.label_coordinate is not None

    def spaced_axes(self, most: int) -> list[int]:
        """The histograms to match, or an even spread of them."""
        axes = sorted(self.ordered_axes + self.unordered_axes)
        return axes[:: len(axes) // most + 1]

    def cloud(self, coordinates: Float32Array, levels: NDArray[np.uint16], mass: Float64Array) -> PointCloud:
        """`mass` is the subset rows that each row stands for."""
        codes = np.empty(levels.shape, np.uint8)
        for category, level in enumerate(levels):
            codes[category] = pooled_codes(np.bincount(level, mass)).take(level)
        coordinates = np.array(coordinates, order="C")
        for values, stretch in zip(coordinates, self.stretch, strict=False):
            if np.abs(values).max(initial=0) > FAR * _TAIL * stretch:
                values[:] = stretch * _standard(values / stretch, mass)
        return PointCloud(coordinates, codes, self.gaps)

    def shared_cloud(self, points: EncodedRows | CandidatePool) -> PointCloud:
        """With codes that mean the same in any batch. Levels that the model does not name are one."""
        return PointCloud(points.coordinates, np.minimum(points.levels, _POOLED).astype(np.uint8), self.gaps)

    def farness(self, coordinates: Float32Array) -> Float32Array:
        """For each row, 1 or more: how far into a tail its most extreme number lies."""
        farthest = np.full(coordinates.shape[1], _TAIL, np.float32)
        for values, stretch in zip(coordinates, self.stretch, strict=False):
            np.maximum(farthest, np.abs(values) / stretch, out=farthest)
        return farthest / np.float32(_TAIL)

    def tails(self, coordinates: Float32Array) -> Float32Array:
        """For each long tail of a column, how far into it each row lies, in standard deviations.

        The first line marks the far rows, or many of the less far would stand in for the farthest.
        """
        found = [(self.farness(coordinates) > FAR) * 4 * _TAIL]
        for values, stretch in zip(coordinates, self.stretch, strict=False):
            for scores in (values / stretch, -values / stretch):
                if scores.max() > FAR * _TAIL:
                    found.append(_tamed(uncompressed(scores.clip(_TAIL))) - _TAIL)
        return np.array(found, np.float32)


def pooled_codes(owed: Float64Array) -> NDArray[np.uint8]:
    """A code for each level. Those that are owed under one row share one, or none of them would ever be picked."""
    common = np.flatnonzero(owed >= 1)
    common = common[np.argsort(-owed[common], kind="stable")[:_POOLED]]
    codes = np.full(len(owed), _POOLED, np.uint8)
    codes[common] = np.arange(len(common))
    return codes


def _standard(scores: Float32Array, mass: Float64Array) -> Float32Array:
    """A long-tailed column in its true standard deviations. The model's scale is from a sample, and discounts spikes.

    The few farthest values are drawn in, so that no lone mistake flattens the rest.
    """
    full = np.where(np.abs(scores) < FARTHEST - 1, uncompressed(scores), 0)  # the rest are as good as infinite
    lone = min(_LONE, len(full) // 2)
    low, high = np.partition(full, (lone, -1 - lone))[[lone, -1 - lone]]
    full = full.clip(_TAIL * min(low, -_TAIL), _TAIL * max(high, _TAIL))
    weights = mass / (mass.sum() or 1)
    variance = float(weights @ (full - weights @ full) ** 2)
    return np.asarray(full / max(1, variance) ** 0.5, np.float32)


def _tamed(scores: Float32Array) -> Float32Array:
    """No subset can match a total that a wild value rules, and trying would fill it with outliers."""
    far = np.sort(np.append(scores[scores > _TAIL], _TAIL))
    return np.where(scores > far[:-1][far[1:] > _WILD * far[:-1]].min(initial=np.inf), _TAIL, scores)
