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
class Profile:
    """Everything that a comparison needs to know about the reference data."""

    edges: list[Float64Array]  # Each numeric axis has finer bins here than selection needs.
    cluster_centres: Float32Array  # The shape is (clusters, encoder inputs).
    histograms: Histograms  # These count every row.
    training_counts: Float64Array  # These count the encoder's training rows alone, on the learnt axes.
    influence: Float32Array  # The share of each latent axis's variance that each axis of the feature space explains.
    sketches: list[ColumnSketch] | None = None  # Model files of the first release have none.
