"""Points to latent values, by one NumPy forward pass over the saved weights."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from coreset.arrays import BinArray, Float32Array
from coreset.divergence.divergence import count_bins
from coreset.features.projection import principal_components
from coreset.features.space import EncodedRows, FeatureSpace

Layer = tuple[Float32Array, Float32Array]  # weights of shape (inputs, outputs), and biases

_VALUES_AT_ONCE = 1 << 18  # so that the hidden layer stays in the processor's cache
_LEAST_LEVEL_SHARE, _MOST_LEVELS = 0.002, 1_024
_LOGISTIC_SCALE = 1.7  # sigmoid(1.7 z) is within 0.01 of the normal distribution function, so the bins fill evenly


@dataclass(frozen=True)
class EncoderInputs:
    """Which coordinates and which levels of the categories the encoder sees."""

    coordinates: NDArray[np.int64]
    one_hot_axes: NDArray[np.int64]  # for each one-hot input, its axis,
    one_hot_bins: NDArray[np.uint16]  # its bin,
    one_hot_values: Float32Array  # and the value that stands for 1

    def __call__(self, points: EncodedRows, rows: slice = slice(None)) -> Float32Array:
        """(rows, inputs)"""
        inputs = np.empty((len(self.coordinates) + len(self.one_hot_axes), points.bins[:0, rows].shape[1]), np.float32)
        inputs[: len(self.coordinates)] = points.coordinates[self.coordinates, rows]
        is_level = points.bins[self.one_hot_axes, rows] == self.one_hot_bins[:, None]
        np.multiply(is_level, self.one_hot_values[:, None], out=inputs[len(self.coordinates) :])
        return inputs.T


def choose_inputs(space: FeatureSpace, points: EncodedRows) -> EncoderInputs:
    """Dates and counters stay out, since later data lies beyond their range, unless there is nothing else."""
    counts = count_bins(points.bins[space.category_axes], space.max_bin_count)
    least = max(_LEAST_LEVEL_SHARE * points.bins.shape[1], np.sort(counts, None)[-_MOST_LEVELS:][:1].sum())
    axes, bins = np.nonzero((counts >= least) & (counts < points.bins.shape[1]))
    heights = np.sqrt(np.array([axis.squared_distance / 2 for axis in space.categories], np.float32))
    every = np.arange(len(points.coordinates))
    steady = np.setdiff1d(
        every, [place for place, axis in enumerate(space.direct) if space.by_name[axis.name].is_sequential]
    )
    coordinates = steady if len(steady) or len(axes) else every
    return EncoderInputs(coordinates, axes + space.category_axes.start, bins.astype(np.uint16), heights[axes])


@dataclass(frozen=True)
class Encoder:
    """With `squashed`, hidden layers use tanh and the latent and output layers a sigmoid. Otherwise ReLU and none."""

    inputs: EncoderInputs
    encoder_layers: list[Layer]
    decoder_layers: list[Layer]
    uses_sigmoid: bool = False

    def latent_bins(self, points: EncodedRows, bin_count: int, standard: Layer) -> BinArray:
        """Each row's bin on each latent axis: equal bins of [0, 1], the last closed."""
        bins = np.empty((len(standard[0]), points.bins.shape[1]), np.uint16)
        for rows in self._runs(points):
            values = np.ascontiguousarray(self._through(self.encoder_layers, self.inputs(points, rows)).T)
            unit = values if self.uses_sigmoid else _sigmoid((values - standard[0][:, None]) * standard[1][:, None])
            bins[:, rows] = np.minimum(unit * bin_count, bin_count - 1)
        return bins

    def fit_latent_scaling(self, inputs: Float32Array) -> Layer:
        """The centre and the factor that spread these rows' latent values evenly. An axis of mere rounding gets 0."""
        values = self._through(self.encoder_layers, inputs)
        # By quantiles, since outliers would leave most bins nearly empty.
        low, centre, high = np.quantile(values, [0.16, 0.5, 0.84], axis=0)
        spread = np.where(high - low > 0.02 * values.std(0), (high - low) / 2, values.std(0))
        factor = np.where(spread > 1e-3 * spread.max(), _LOGISTIC_SCALE / np.maximum(spread, 1e-20), 0)
        return ((low + centre + high) / 3).astype(np.float32), factor.astype(np.float32)

    def reconstruction_errors(self, points: EncodedRows) -> NDArray[np.float64]:
        """Each row's mean squared reconstruction error."""
        errors = np.empty(points.bins.shape[1])
        for rows in self._runs(points):
            inputs = self.inputs(points, rows)
            gaps = self._through(self.decoder_layers, self._through(self.encoder_layers, inputs)) - inputs
            errors[rows] = np.einsum("ij,ij->i", gaps, gaps) / max(1, inputs.shape[1])
        return errors

    def _runs(self, points: EncodedRows) -> Iterator[slice]:
        step = max(256, _VALUES_AT_ONCE // max(16, *(max(weights.shape) for weights, _ in self.encoder_layers)))
        return (slice(start, start + step) for start in range(0, points.bins.shape[1], step))

    def _through(self, layers: list[Layer], values: Float32Array) -> Float32Array:
        for depth, (weights, biases) in enumerate(layers, 1):
            values = values @ weights
            values += biases
            if depth < len(layers):
                values = np.tanh(values, out=values) if self.uses_sigmoid else np.maximum(values, 0, out=values)
        return _sigmoid(values) if self.uses_sigmoid else values


def principal_layers(inputs: Float32Array, latent_dim: int) -> tuple[list[Layer], list[Layer]]:
    """The best linear autoencoder: the leading principal components."""
    centre = inputs.mean(0)
    found = principal_components(inputs - centre)[1][:latent_dim]
    directions = np.pad(found, ((0, latent_dim - len(found)), (0, 0)))
    return [(np.ascontiguousarray(directions.T), -(directions @ centre))], [(np.ascontiguousarray(directions), centre)]


def _sigmoid(values: Float32Array) -> Float32Array:
    return np.asarray(np.tanh(values / 2) / 2 + 0.5, np.float32)
