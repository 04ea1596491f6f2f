"""Frequency vectors: the histograms by which a subset is compared with the full dataset."""

from dataclasses import dataclass

from coreset.arrays import Float64Array


@dataclass(frozen=True)
class FrequencyVectors:
    """The number of rows in each bin of each axis. The vectors of several batches add up to those of the whole."""

    latent: Float64Array  # The shape is (latent axes, bins).
    columns: Float64Array  # The shape is (the feature space's axes, its width).

    def __add__(self, other: "FrequencyVectors") -> "FrequencyVectors":
        return FrequencyVectors(self.latent + other.latent, self.columns + other.columns)

    def __sub__(self, other: "FrequencyVectors") -> "FrequencyVectors":
        return FrequencyVectors(self.latent - other.latent, self.columns - other.columns)

    @property
    def rows(self) -> float:
        return float(self.latent[0].sum())

    def scaled(self, rows: float) -> "FrequencyVectors":
        """Return the same shares for a total of this many rows."""
        factor = rows / (self.rows or 1)
        return FrequencyVectors(self.latent * factor, self.columns * factor)
