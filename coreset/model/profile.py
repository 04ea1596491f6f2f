"""The part of a fitted model that stands in for the reference data in `compare`.

These classes are stored in model files, so a renamed field needs an entry in `coreset.model.store`.
"""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from coreset.arrays import Float32Array, Float64Array, IntArray


@dataclass(frozen=True)
class Histograms:
    """A table's histograms on every axis that a comparison tests. Those of several batches can be added.

    The axes are, in this order, those of the feature space, the latent axes, the reconstruction error and the clusters.
    """

    counts: Float64Array  # The shape is (axes, bins).
    totals: Float64Array  # The sum and the number of the finite values, of shape (2, numeric axes).

    def __add__(self, other: "Histograms") -> "Histograms":
        return Histograms(self.counts + other.counts, self.totals + other.totals)

    @property
    def rows(self) -> int:
        return int(self.counts[-1].sum())

    @property
    def means(self) -> Float64Array:
        """The mean on each numeric axis, or NaN where no value is finite."""
        sums, finite_counts = self.totals
        return np.where(finite_counts > 0, sums / np.maximum(finite_counts, 1), np.nan)


@dataclass(frozen=True)
class ColumnSketch:
    """What a sample shows of a column beyond its histogram. The data-quality checks use it."""

    name: str
    sample_size: int
    counts: Float64Array  # Numbers have their low and high outliers here. Other values are counted in hash buckets.
    term_counts: NDArray[np.int32] | None = None  # For text, this counts the texts that have a term in each bucket.
    novelty_counts: IntArray | None = None  # For text, this counts the texts with few, some or many unique words.


@dataclass(frozen=True)
class Figure:
    """A summary statistic that is measured in every period, such as one column's share of missing values."""

    kind: str  # This names the statistic, and is a key of `coreset.drift.figures.KINDS`.
    column: str = ""  # It is empty for a figure of whole rows.
    other_column: str = ""  # A relation is between two columns.
    position: int = 0  # This is the number of a level, of a quarter of the day, or of an embedded column's axis.
    value: float = 1.0  # This is the scale of a numeric column, an outlier fence, or a relation's strength.
    spread: float = 1.0  # This is the standard deviation of the values that the figure averages.


@dataclass(frozen=True)
class PeriodSeries:
    """The figures of the reference's periods of one length."""

    period: str  # It is "hour", "day", "week" or "month".
    indices: IntArray  # The periods are numbered from 1970 on. Those without rows are left out.
    values: Float64Array | None = None  # The shape is (figures, periods). It is None until they have been measured.


@dataclass(frozen=True)
class History:
    """How the reference varied from one period to the next."""

    time: str  # This column says to which period a row belongs.
    seconds_per_unit: float  # It is less than 1 for Unix time in milliseconds or finer.
    first: float  # This and the next two are in seconds.
    last: float
    resolution: float  # This is the usual step between times, such as a day for dates. It is 0 for fine ones.
    undated_share: float
    is_requested: bool  # Whether an option asked for it, so that data of any length is judged by period.
    series: list[PeriodSeries]  # There is one for each length of period that the data allows, the shortest first.
    figures: list[Figure]

    @property
    def period_counts(self) -> dict[str, int]:
        return {series.period: len(series.indices) for series in self.series}


@dataclass(frozen=True)
class Profile:
    """Everything that a comparison needs to know about the reference data."""

    edges: list[Float64Array]  # Each numeric axis has finer bins here than selection needs.
    cluster_centres: Float32Array  # The shape is (clusters, encoder inputs).
    histograms: Histograms  # These count every row.
    training_counts: Float64Array  # These count the encoder's training rows alone, on the learnt axes.
    influence: Float32Array  # The share of each latent axis's variance that each axis of the feature space explains.
    sketches: list[ColumnSketch] | None = None  # Model files of the first release have none.
    relations: list[Figure] | None = None  # The pairs of columns that are most closely related. Format 3 added them.
    history: History | None = None  # Only a reference with a time column and enough periods has one.
