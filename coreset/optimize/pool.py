"""The input of the search: the candidate rows, and the metric that says how their columns are compared."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, fields

import numpy as np
from numpy.typing import NDArray

from coreset.arrays import BinArray, BoolArray, Float32Array, Float64Array, IntArray
from coreset.features.numeric import MAX_SCORE, expand_tails
from coreset.features.space import EncodedRows, FeatureSpace
from coreset.optimize.distance import CODE_COUNT, CodeArray, PointCloud

OUTLIER_THRESHOLD = 2  # A row whose outlyingness is above this, which is 6 standard deviations, is an outlier.
_TAIL_START = 3.0  # A column's tails begin this many standard deviations from its mean.
_RARE_CODE = CODE_COUNT - 1  # The code that all the rare levels of a category share.
_WINSORIZED_COUNT = 3  # This many values at each end of a column do not count in full towards its scale.
_ERROR_RATIO = 10  # A value this many times as far out as the next is taken for a data error.


@dataclass(frozen=True)
class CandidatePool:
    """The rows that the search can see, as arrays whose last axis runs over the rows.

    A row can have two roles. With a `mass` it is part of the reference, which is the distribution that the subset
    should match. With a `probability` it is a candidate for the subset.
    """

    rows: IntArray  # Each row's number in the dataset.
    coordinates: Float32Array  # The scaled numeric features: (coordinates, rows).
    levels: NDArray[np.uint16]  # The level of each categorical feature: (categories, rows).
    bins: BinArray  # The bin in each column's histogram: (axes, rows).
    latent: BinArray  # The bin on each of the encoder's latent axes: (latent axes, rows).
    stratum_levels: NDArray[np.uint16]  # The class, then the level of each other stratified column: (columns, rows).
    stratum: IntArray  # Rows are swapped only within a stratum. The rows of a target dataset have -1.
    mass: Float64Array  # The reference distribution, scaled so that it adds up to the subset's size.
    probability: Float64Array  # The inclusion probability. A stratum's probabilities add up to its quota.
    weight: Float64Array  # The sampling weight that the row gets if it is selected.
    kept: BoolArray  # The rows that the user has forced into the subset.
    selected: BoolArray  # The subset so far, without the kept rows.

    def __len__(self) -> int:
        return len(self.rows)

    @property
    def classes(self) -> NDArray[np.uint16]:
        return self.stratum_levels[0]

    def take(self, indices: IntArray) -> "CandidatePool":
        return CandidatePool(*(getattr(self, field.name).take(indices, -1) for field in fields(self)))


def concatenate_pools(pools: Sequence[CandidatePool]) -> CandidatePool:
    """Return one pool with the rows of all the given ones, in their order."""
    if len(pools) == 1:
        return pools[0]
    names = [field.name for field in fields(CandidatePool)]
    return CandidatePool(*(np.concatenate([getattr(pool, name) for pool in pools], -1) for name in names))


@dataclass(frozen=True)
class Metric:
    """What the search needs to know about the columns: their scales, and which histograms it should match."""

    mismatch_costs: Float32Array  # For each category, the squared distance between two different levels.
    scales: Float32Array  # For each numeric column, its coordinate divided by its standard score.
    ordered_axes: list[int]  # The histograms of numbers that are to be matched.
    unordered_axes: list[int]  # The histograms of categories that are to be matched.
    axis_weights: Float64Array  # All columns weigh the same. The axes of a text or image column share its weight.
    label_category: int | None = None  # The label's index among the categories, if it has classes.
    label_coordinate: int | None = None  # The label's index among the coordinates, if it is a number.

    @classmethod
    def of(cls, space: FeatureSpace) -> "Metric":
        category_axes = range(len(space.axes))[space.category_axes]
        axes_per_column = Counter(space.axes[axis].name for axis in space.searched_axes)
        column_count = len(axes_per_column)
        categories = [axis.name for axis in space.categories]
        numbers = [axis.name for axis in space.direct]
        return cls(
            mismatch_costs=np.array([axis.squared_distance for axis in space.categories], np.float32),
            scales=space.coordinate_weights,
            ordered_axes=[axis for axis in space.searched_axes if axis not in category_axes],
            unordered_axes=[axis for axis in space.searched_axes if axis in category_axes],
            axis_weights=np.array([1 / max(1, column_count * axes_per_column[axis.name]) for axis in space.axes]),
            label_category=categories.index(space.label) if space.label in categories else None,
            label_coordinate=numbers.index(space.label) if space.label in numbers else None,
        )

    @property
    def has_label(self) -> bool:
        return self.label_category is not None or self.label_coordinate is not None

    def spaced_axes(self, max_count: int) -> list[int]:
        """Return the axes whose histograms are matched, or evenly spaced ones among them if there are too many."""
        axes = sorted(self.ordered_axes + self.unordered_axes)
        return axes[:: len(axes) // max_count + 1]

    def cloud(self, pool: CandidatePool, mass: Float64Array) -> PointCloud:
        """Return the pool's rows as points, for a subset that is expected to take `mass` of each row.

        Rare levels share a code and long-tailed columns are rescaled, so the points of two pools are not comparable.
        """
        codes = np.empty(pool.levels.shape, np.uint8)
        for category, levels in enumerate(pool.levels):
            codes[category] = recode_levels(np.bincount(levels, mass)).take(levels)
        coordinates = np.array(pool.coordinates, order="C")
        for values, scale in zip(coordinates, self.scales, strict=False):
            if np.abs(values).max(initial=0) > OUTLIER_THRESHOLD * _TAIL_START * scale:
                values[:] = scale * _restandardize(values / scale, mass)
        return PointCloud(coordinates, codes, self.mismatch_costs)

    def shared_cloud(self, points: EncodedRows | CandidatePool) -> PointCloud:
        """Return the rows as points that are comparable between batches. Levels unknown to the model share a code."""
        codes = np.minimum(points.levels, _RARE_CODE).astype(np.uint8)
        return PointCloud(points.coordinates, codes, self.mismatch_costs)

    def outlyingness(self, coordinates: Float32Array) -> Float32Array:
        """Return each row's largest standard score, as a multiple of the start of the tails and at least 1."""
        largest = np.full(coordinates.shape[1], _TAIL_START, np.float32)
        for values, scale in zip(coordinates, self.scales, strict=False):
            np.maximum(largest, np.abs(values) / scale, out=largest)
        return largest / np.float32(_TAIL_START)

    def tail_excesses(self, coordinates: Float32Array) -> Float32Array:
        """Return how many standard deviations each row lies into each long tail of a column: (1 + tails, rows).

        Entry 0 of the first axis marks the outliers. Matching their number stops many moderate values from standing in
        for a few extreme ones.
        """
        is_outlier = self.outlyingness(coordinates) > OUTLIER_THRESHOLD
        excesses = [is_outlier * 4 * _TAIL_START]
        for values, scale in zip(coordinates, self.scales, strict=False):
            for scores in (values / scale, -values / scale):
                if scores.max() > OUTLIER_THRESHOLD * _TAIL_START:
                    tail = _without_data_errors(expand_tails(scores.clip(_TAIL_START)))
                    if tail.max() > OUTLIER_THRESHOLD * _TAIL_START:
                        excesses.append(tail - _TAIL_START)
        return np.array(excesses, np.float32)


def recode_levels(expected_counts: Float64Array) -> CodeArray:
    """Return a code for each level of a category, given how many rows of each level the subset should have.

    Levels that should have less than one row share a code. Otherwise none of them would ever be selected.
    """
    common = np.flatnonzero(expected_counts >= 1)
    common = common[np.argsort(-expected_counts[common], kind="stable")[:_RARE_CODE]]
    codes = np.full(len(expected_counts), _RARE_CODE, np.uint8)
    codes[common] = np.arange(len(common))
    return codes


def _restandardize(scores: Float32Array, mass: Float64Array) -> Float32Array:
    """Express a long-tailed column in its true standard deviations.

    The model's scale comes from a sample and discounts spikes. Here only the few most extreme values are clipped, so
    that a single error cannot flatten the rest.
    """
    is_finite = np.abs(scores) < MAX_SCORE - 1  # Larger scores are as good as infinite.
    values = np.where(is_finite, expand_tails(scores), 0)
    rank = min(_WINSORIZED_COUNT, len(values) // 2)
    low, high = np.sort(values)[[rank, -1 - rank]]  # NumPy sorts faster than it partitions at two ranks.
    values = values.clip(_TAIL_START * min(low, -_TAIL_START), _TAIL_START * max(high, _TAIL_START))
    weights = mass / (mass.sum() or 1)
    variance = float(weights @ (values - weights @ values) ** 2)
    return np.asarray(values / max(1, variance) ** 0.5, np.float32)


def _without_data_errors(scores: Float32Array) -> Float32Array:
    """Take the scores beyond a large jump out of the tail.

    No subset can match a total that one wild value dominates, and trying to would fill the subset with outliers.
    """
    tail = np.sort(np.append(scores[scores > _TAIL_START], _TAIL_START))
    is_before_jump = tail[1:] > _ERROR_RATIO * tail[:-1]
    largest_plausible = tail[:-1][is_before_jump].min(initial=np.inf)
    return np.where(scores > largest_plausible, _TAIL_START, scores)
