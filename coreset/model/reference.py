"""What is learnt from a parent: its space, its encoder and its frequency vectors. It holds none of the rows."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from coreset.arrays import BinArray
from coreset.divergence.divergence import count_bins
from coreset.features.fitting import fit_original_space, fit_space
from coreset.features.numeric import NumericAxis, fit_numbers
from coreset.features.space import EncodedRows, FeatureSpace
from coreset.features.table_sample import TableSample
from coreset.features.type_inference import ColumnSpec
from coreset.io.table import Table
from coreset.model.encoder import Encoder, Layer, choose_inputs, principal_layers
from coreset.model.profile import Profile
from coreset.model.training_process import expect_training, trained_layers
from coreset.options import ModelOptions
from coreset.runtime.context import EmbeddingRuntime
from coreset.runtime.progress import report_progress

RECIPE = 5  # part of the cache's key: raise it whenever the same data and options would give another model
_ROWS_FOR_PCA, _ROWS_FOR_NETWORK = 6_000, 16_384  # principal components settle on far fewer rows
_ERROR_BINS = 100
_ORIGINAL_ROWS, _ORIGINAL_CELLS = 1_000_000, 48_000_000


@dataclass(frozen=True)
class FrequencyVectors:
    """Frequency vectors, as rows in each bin. They add across batches."""

    latent: NDArray[np.float64]  # (latent axes, bins)
    columns: NDArray[np.float64]  # (the space's axes, its width)

    def __add__(self, other: "FrequencyVectors") -> "FrequencyVectors":
        return FrequencyVectors(self.latent + other.latent, self.columns + other.columns)

    def __sub__(self, other: "FrequencyVectors") -> "FrequencyVectors":
        return FrequencyVectors(self.latent - other.latent, self.columns - other.columns)

    @property
    def rows(self) -> float:
        return float(self.latent[0].sum())

    def scaled(self, rows: float) -> "FrequencyVectors":
        factor = rows / (self.rows or 1)
        return FrequencyVectors(self.latent * factor, self.columns * factor)


@dataclass(frozen=True)
class Reference:
    space: FeatureSpace
    encoder: Encoder
    standard: Layer  # the centre and factor of the latent values
    bin_count: int
    error: NumericAxis  # the reconstruction error's axis, fitted on rows that training did not see
    sampled: int  # how many rows the sample had, which settles the ones that training saw
    options: dict[str, Any]  # those that shaped it
    counts: FrequencyVectors | None = None  # of every row of the parent, once they have been read
    profile: Profile | None = None  # once `fit` or `compare` has read them

    @property
    def profiled(self) -> Profile:
        assert self.profile is not None
        return self.profile

    @property
    def latent_axes(self) -> slice:
        """Their places in a survey's counts."""
        return slice(len(self.space.axes), len(self.space.axes) + len(self.standard[0]))

    @property
    def learnt_axes(self) -> slice:
        """Those that depend on training: the blocks' summaries, and all that follow them."""
        return slice(self.space.category_axes.stop, None)

    def latent_bins(self, points: EncodedRows) -> BinArray:
        return self.encoder.latent_bins(points, self.bin_count, self.standard)

    def count(self, bins: BinArray, latent: BinArray, weights: NDArray[Any] | None = None) -> FrequencyVectors:
        return FrequencyVectors(
            count_bins(latent, self.bin_count, weights), count_bins(bins, self.space.max_bin_count, weights)
        )

    def error_bins(self, points: EncodedRows) -> NDArray[np.uint16]:
        bins = np.empty(points.bins.shape[1], np.uint16)
        self.error.transform(_errors(self.encoder, points), np.empty(len(bins), np.float32), bins)
        return bins


def fit_model(table: Table, wishes: ColumnSpec, options: ModelOptions, means: EmbeddingRuntime) -> Reference:
    """Everything but the counts, from a uniform sample."""
    if options.encoder != "pca":
        expect_training()
    report_progress("Sampling")
    if options.original:
        sample = TableSample(table, wishes.names, _ORIGINAL_ROWS, _ORIGINAL_CELLS)
        space = fit_original_space(sample, wishes, means)
    else:
        sample = TableSample(table, wishes.names, _ROWS_FOR_PCA if options.encoder == "pca" else _ROWS_FOR_NETWORK)
        space = fit_space(sample, wishes, means)
    points = space.encode(sample.cells, table, means)
    is_held = sample.is_held_out & (not options.original)  # the original recipe trains on every row
    seen, unseen = points.filter(~is_held), points.filter(is_held)
    inputs = choose_inputs(space, seen)
    rows = inputs(seen)
    is_linear = options.encoder == "pca" or not rows.shape[1]
    encoding, decoding = principal_layers(rows, options.latent_dim) if is_linear else trained_layers(rows, options)
    encoder = Encoder(inputs, encoding, decoding, uses_sigmoid=options.original)
    error = fit_numbers("reconstruction error", _errors(encoder, unseen), _ERROR_BINS)
    settings = {"encoder": options.encoder, "preset": options.preset}
    standard = encoder.fit_latent_scaling(rows)
    return Reference(space, encoder, standard, options.bins, error, len(sample.rows), settings)


def _errors(encoder: Encoder, points: EncodedRows) -> NDArray[np.float64]:
    """Root mean squares, rounded so that the last bits, which vary with a batch's size, never decide a row's bin."""
    return np.sqrt(encoder.reconstruction_errors(points)).round(4)
