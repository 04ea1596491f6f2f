"""The fitted autoencoder, which maps encoded rows to latent values. It runs in NumPy, so using it needs no torch."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from coreset.arrays import BinArray, Float32Array, Float64Array, IntArray
from coreset.divergence import count_bins
from coreset.features.space import EncodedRows, FeatureSpace

Layer = tuple[Float32Array, Float32Array]  # The weights, with shape (inputs, outputs), and the biases.
LatentScaling = tuple[Float32Array, Float32Array]  # A centre and a factor for each latent axis.

_MAX_CHUNK_VALUES = 1 << 18  # The widest layer's values for a chunk of rows then stay in the processor's cache.
_MAX_LAYER_VALUES = 1 << 23  # This bounds the memory where the cache does not matter.
_MIN_LEVEL_SHARE = 0.002  # A rarer level of a category gets no one-hot input.
_MAX_ONE_HOT_INPUTS = 1_024
_LOGISTIC_SCALE = 1.7  # sigmoid(1.7 z) is within 0.01 of the normal distribution function, so the bins fill evenly.


@dataclass(frozen=True)
class EncoderInputs:
    """What the encoder sees of a row: some of its coordinates, and then one-hot columns for the frequent levels."""

    coordinates: IntArray  # The indices of the coordinates.
    one_hot_axes: IntArray  # For each one-hot column, the index of its category among the space's axes.
    one_hot_bins: BinArray  # For each one-hot column, the bin of its level.
    one_hot_values: Float32Array  # For each one-hot column, its value where the row has that level.

    def __call__(self, encoded: EncodedRows, rows: slice = slice(None)) -> Float32Array:
        """Return the inputs for a range of the rows, with shape (rows, inputs)."""
        bins = encoded.bins[:, rows]
        coordinate_count = len(self.coordinates)
        inputs = np.empty((coordinate_count + len(self.one_hot_axes), bins.shape[1]), np.float32)
        inputs[:coordinate_count] = encoded.coordinates[self.coordinates, rows]
        inputs[coordinate_count:] = bins[self.one_hot_axes] == self.one_hot_bins[:, None]
        inputs[coordinate_count:] *= self.one_hot_values[:, None]
        return inputs.T


def choose_inputs(space: FeatureSpace, encoded: EncodedRows) -> EncoderInputs:
    """Choose the encoder's inputs from its training rows.

    Dates and counters are left out unless there is nothing else, because later data lies beyond their range.
    """
    row_count = encoded.bins.shape[1]
    level_counts = count_bins(encoded.bins[space.category_axes], space.max_bin_count)
    largest_counts = np.sort(level_counts, axis=None)[-_MAX_ONE_HOT_INPUTS:]
    min_count = max(_MIN_LEVEL_SHARE * row_count, largest_counts[0] if len(largest_counts) else 0)
    categories, bins = np.nonzero((level_counts >= min_count) & (level_counts < row_count))
    values = np.sqrt(np.array([axis.squared_distance / 2 for axis in space.categories], np.float32))

    all_coordinates = np.arange(len(encoded.coordinates))
    sequential = [index for index, axis in enumerate(space.direct) if space.by_name[axis.name].is_sequential]
    stationary = np.setdiff1d(all_coordinates, sequential)
    return EncoderInputs(
        coordinates=stationary if len(stationary) or len(categories) else all_coordinates,
        one_hot_axes=categories + space.category_axes.start,
        one_hot_bins=bins.astype(np.uint16),
        one_hot_values=values[categories],
    )


@dataclass(frozen=True)
class Encoder:
    """An autoencoder with fully connected layers. Principal components are the special case with one layer a side.

    By default the hidden layers use ReLU, and the latent and output layers are linear. With `uses_sigmoid`, as in the
    "original" preset, the hidden layers use tanh, and the latent and output layers a sigmoid.
    """

    inputs: EncoderInputs
    encoder_layers: list[Layer]
    decoder_layers: list[Layer]
    uses_sigmoid: bool = False

    def latent_bins(self, encoded: EncodedRows, bin_count: int, scaling: LatentScaling) -> BinArray:
        """Return each row's bin on each latent axis, with shape (latent axes, rows).

        A sigmoid maps the latent values to [0, 1], which is cut into bins of equal width.
        """
        centres, factors = scaling
        bins = np.empty((len(centres), encoded.bins.shape[1]), np.uint16)
        for rows in self._chunks(encoded):
            latent = self._forward(self.encoder_layers, self.inputs(encoded, rows)).T
            if not self.uses_sigmoid:
                latent = _sigmoid((latent - centres[:, None]) * factors[:, None])
            bins[:, rows] = np.minimum(latent * bin_count, bin_count - 1)
        return bins

    def fit_latent_scaling(self, inputs: Float32Array) -> LatentScaling:
        """Return the scaling that spreads the latent values of these rows evenly over the bins."""
        chunk_count = 1 + len(inputs) * max(len(biases) for _, biases in self.encoder_layers) // _MAX_LAYER_VALUES
        latent = np.vstack([self._forward(self.encoder_layers, rows) for rows in np.array_split(inputs, chunk_count)])
        # The spread is measured by quantiles where possible, since outliers would leave most bins nearly empty.
        low, median, high = np.quantile(latent, [0.16, 0.5, 0.84], axis=0)
        deviations = latent.std(0)
        spreads = np.where(high - low > 0.02 * deviations, (high - low) / 2, deviations)
        is_informative = spreads > 1e-3 * spreads.max()  # Any other axis varies only by rounding.
        factors = np.where(is_informative, _LOGISTIC_SCALE / np.maximum(spreads, 1e-20), 0)
        centres = (low + median + high) / 3
        return centres.astype(np.float32), factors.astype(np.float32)

    def reconstruction_errors(self, encoded: EncodedRows) -> Float64Array:
        """Return each row's mean squared reconstruction error."""
        errors = np.empty(encoded.bins.shape[1])
        for rows in self._chunks(encoded):
            inputs = self.inputs(encoded, rows)
            latent = self._forward(self.encoder_layers, inputs)
            residuals = self._forward(self.decoder_layers, latent) - inputs
            errors[rows] = np.einsum("ij,ij->i", residuals, residuals) / max(1, inputs.shape[1])
        return errors

    def _chunks(self, encoded: EncodedRows) -> Iterator[slice]:
        widest = max(max(weights.shape) for weights, _ in self.encoder_layers)
        chunk_rows = max(256, _MAX_CHUNK_VALUES // max(16, widest))
        return (slice(start, start + chunk_rows) for start in range(0, encoded.bins.shape[1], chunk_rows))

    def _forward(self, layers: list[Layer], values: Float32Array) -> Float32Array:
        """Apply the layers to values of shape (rows, inputs)."""
        values = values.T  # NumPy's loops are fastest along a long last axis.
        zeros = np.zeros(values.shape[1], np.float32)  # It also compares with an array faster than with a scalar.
        for depth, (weights, biases) in enumerate(layers, 1):
            values = weights.T @ values
            values += biases[:, None]
            if depth < len(layers):
                values = np.tanh(values, out=values) if self.uses_sigmoid else np.maximum(values, zeros, out=values)
        return (_sigmoid(values) if self.uses_sigmoid else values).T


def _sigmoid(values: Float32Array) -> Float32Array:
    with np.errstate(over="ignore"):  # An infinite denominator rightly gives 0.
        return np.asarray(1 / (1 + np.exp(-values)), np.float32)


def fit_pca_layers(inputs: Float32Array, latent_dim: int) -> tuple[list[Layer], list[Layer]]:
    """Return the encoder and decoder layers of the best linear autoencoder: the leading principal components."""
    from coreset.features.projection import principal_components

    centre = inputs.mean(0)
    _, components = principal_components(inputs - centre)
    components = components[:latent_dim]
    components = np.pad(components, ((0, latent_dim - len(components)), (0, 0)))  # There may be too few inputs.
    encoder_layer = np.ascontiguousarray(components.T), -(components @ centre)
    decoder_layer = np.ascontiguousarray(components), centre
    return [encoder_layer], [decoder_layer]
