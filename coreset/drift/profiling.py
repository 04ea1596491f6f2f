"""Count a table's histograms on every axis that a comparison tests, and build the reference data's profile.

Beside the columns and the latent axes, there are histograms of the reconstruction error and of k-means clusters. The
clusters show a type of row that appears or disappears, which may change no single axis much.
"""

from dataclasses import replace

import numpy as np
import pyarrow as pa

from coreset.arrays import BinArray, Float32Array, Float64Array, IntArray, no_rows, rows_in_range
from coreset.dataset.partitions import Partitions
from coreset.divergence import count_bins
from coreset.drift.sketches import sketch_columns
from coreset.features.numeric import NumericAxis
from coreset.features.space import EncodedRows, UnparsedValues, add_unparsed, find_unparsed
from coreset.features.table_sample import stratified_rows, training_rows
from coreset.io.interop import from_numpy
from coreset.io.table import Table
from coreset.io.value_formats import COMPACT_DATE, parse_numbers
from coreset.model.fitted import FittedModel
from coreset.model.profile import Histograms, Profile
from coreset.options import ResourceOptions
from coreset.runtime.context import EmbeddingRuntime

_MAX_FITTING_ROWS = 4_096  # The bins, the clusters and the influences are learnt from this many rows.
_MIN_COMMON_ROWS = 10  # A rarer value gets no bin of its own, because it could identify someone.
_MIN_COMMON_SHARE = 0.01  # Nor does a value that is in a smaller share of the rows.
_COMMON_BIN_RADIUS = 0.01  # Its bin reaches this many standard deviations, so that rounding moves no value out.

_MAX_CLUSTERS = 48
_ROWS_PER_CLUSTER = 30
_MIN_CLUSTER_ROWS = 10  # The centre of fewer rows would reveal them.
_KMEANS_ITERATIONS = 10
_ROWS_PER_CHUNK = 2_048  # This many rows are assigned to clusters at once.

# Each row's bin on every axis, the totals of the numeric axes, and the values that could not be parsed.
BinnedBatch = tuple[BinArray, Float64Array, UnparsedValues]


class HistogramCounter:
    """Counts the rows of a table in the bins of a profile."""

    def __init__(
        self,
        model: FittedModel,
        edges: list[Float64Array],
        cluster_centres: Float32Array,
        table: Table,
        runtime: EmbeddingRuntime,
    ):
        self.model = replace(model, space=model.space.with_edges(edges))
        self.cluster_centres = cluster_centres
        self.table = table
        self.runtime = runtime

    def count_table(
        self, resources: ResourceOptions, kept_rows: IntArray | None = None
    ) -> tuple[Histograms, UnparsedValues, BinArray]:
        """Read the table once. Return its histograms, its unparsed values, and the bins of the sorted `kept_rows`."""
        if kept_rows is None:
            kept_rows = no_rows()
        # If no column can be read, any one serves to count the rows.
        columns = list(self.model.sources.values()) or self.table.schema.names[:1]
        partitions = Partitions(self.table, columns, self.bin_batch, resources, self.model.encoded_width(self.table))
        kept_by_partition = (rows_in_range(kept_rows, start, start + partitions.rows) for start in partitions.starts)

        total = None
        all_unparsed = UnparsedValues()
        kept_bins = []
        for histograms, unparsed, bins in partitions.map("Counting", self._count_partition, kept_by_partition):
            total = histograms if total is None else total + histograms
            add_unparsed(all_unparsed, unparsed)
            kept_bins.append(bins)
        assert total is not None
        return total, all_unparsed, np.hstack(kept_bins)

    def _count_partition(self, batch: BinnedBatch, kept_rows: IntArray) -> tuple[Histograms, UnparsedValues, BinArray]:
        bins, totals, unparsed = batch
        return Histograms(self.count(bins), totals), unparsed, bins.take(kept_rows, axis=1)

    def count(self, bins: BinArray) -> Float64Array:
        """Count the rows in each bin: (axes, rows) in, (axes, bins of the widest axis) out."""
        model = self.model
        width = max(model.space.max_bin_count, model.bin_count, model.error_axis.bin_count, len(self.cluster_centres))
        return count_bins(bins, width)

    def bin_batch(self, batch: pa.Table, start: int = 0) -> BinnedBatch:
        parsed, totals, unparsed = self._parse_numbers(batch)
        rows = self.model.encode(parsed, self.table, self.runtime)
        cluster_bins = self._assign_clusters(rows)
        bins = np.vstack([rows.bins, self.model.latent_bins(rows), self.model.error_bins(rows), cluster_bins])
        return bins, totals, unparsed

    def _parse_numbers(self, batch: pa.Table) -> tuple[pa.Table, Float64Array, UnparsedValues]:
        """Return the batch with its numbers parsed, so that the means and the bins share one parsing."""
        space, sources = self.model.space, self.model.sources
        cells = dict(zip(batch.column_names, batch.columns, strict=True))
        totals = np.zeros((2, len(space.numbers)))
        unparsed = UnparsedValues()
        for index, axis in enumerate(space.numbers):
            if axis.name not in sources:
                continue
            column, source = space.by_name[axis.name], sources[axis.name]
            values = parse_numbers(cells[source], column.format)
            is_finite = np.isfinite(values)
            finite_count = np.count_nonzero(is_finite)
            with np.errstate(over="ignore"):
                totals[:, index] = values.sum(where=is_finite), finite_count
            if len(values) - finite_count > cells[source].null_count:
                unparsed |= find_unparsed(cells[source].filter(from_numpy(~is_finite)), column)
            if column.format.notation != COMPACT_DATE:  # Its seconds would be read as the digits of a date again.
                cells[source] = from_numpy(values)
        return pa.table(cells), totals, unparsed

    def _assign_clusters(self, rows: EncodedRows) -> BinArray:
        encoder_inputs = self.model.encoder.inputs
        chunks = (slice(start, start + _ROWS_PER_CHUNK) for start in range(0, rows.bins.shape[1], _ROWS_PER_CHUNK))
        return np.concatenate([_nearest_centre(encoder_inputs(rows, chunk), self.cluster_centres) for chunk in chunks])


def build_profile(
    model: FittedModel, table: Table, runtime: EmbeddingRuntime, resources: ResourceOptions
) -> tuple[Profile, UnparsedValues]:
    """Compute all that a comparison needs of the table that the model was fitted on."""
    trained_rows = training_rows(table.row_count, model.sample_size)
    fitting_rows = trained_rows[stratified_rows(len(trained_rows), _MAX_FITTING_ROWS)]
    edges, cluster_centres = _fit_bins(model, table, fitting_rows, runtime)

    counter = HistogramCounter(model, edges, cluster_centres, table, runtime)
    histograms, unparsed, trained_bins = counter.count_table(resources, trained_rows)
    profile = Profile(
        edges=edges,
        cluster_centres=cluster_centres,
        histograms=histograms,
        training_counts=counter.count(trained_bins[model.learnt_axes]),
        influence=_explained_variance(model, trained_bins),
        sketches=sketch_columns(model.space.with_edges(edges), table),
    )
    return profile, unparsed


def _fit_bins(
    model: FittedModel, table: Table, rows: IntArray, runtime: EmbeddingRuntime
) -> tuple[list[Float64Array], Float32Array]:
    """Return the bin edges of each numeric axis, and the centres of the clusters."""
    cells = table.take(rows, list(model.sources.values()))
    edges = []
    for axis in model.space.numbers:
        values = parse_numbers(cells[axis.name], model.space.by_name[axis.name].format)
        edges.append(_isolate_common_values(axis, values))
    return edges, fit_kmeans(model.encoder.inputs(model.encode(cells, table, runtime)))


def _isolate_common_values(axis: NumericAxis, values: Float64Array) -> Float64Array:
    """Return the axis's edges, with a narrow bin added around each common value.

    Without those, whole numbers could all move by 0.4 and leave every count as it was.
    """
    distinct, counts = np.unique(values[np.isfinite(values)], return_counts=True)
    common = distinct[counts >= max(_MIN_COMMON_ROWS, _MIN_COMMON_SHARE * len(values))]
    if not len(common) or len(distinct) == 1:
        return axis.edges
    spread = min(axis.scale, distinct[-1] - distinct[0])
    radius = min(_COMMON_BIN_RADIUS * spread, np.diff(common).min(initial=np.inf) / 4)
    return np.union1d(axis.edges, [common - radius, common + radius])


def fit_kmeans(rows: Float32Array) -> Float32Array:
    """Find cluster centres by Lloyd's algorithm: (rows, inputs) in, (clusters, inputs) out.

    Small clusters are dropped. If none is left, the result is a single centre of zeros.
    """
    cluster_count = min(_MAX_CLUSTERS, len(rows) // _ROWS_PER_CLUSTER + 1)
    centres = rows[stratified_rows(len(rows), cluster_count)]
    for _ in range(_KMEANS_ITERATIONS):
        membership = _nearest_centre(rows, centres) == np.arange(len(centres))[:, None]
        membership = membership[membership.sum(axis=1) >= _MIN_CLUSTER_ROWS].astype(np.float32)
        if not len(membership):
            return np.zeros((1, rows.shape[1]), np.float32)
        centres = membership @ rows / membership.sum(axis=1, keepdims=True)
    return centres


def _nearest_centre(rows: Float32Array, centres: Float32Array) -> BinArray:
    # Each centre has a slight penalty of its own, so that rounding errors never have to break a tie.
    penalties = (centres**2).sum(axis=1) / 2 + np.arange(len(centres), dtype=np.float32) / 10_000
    return np.asarray((rows @ centres.T - penalties).argmax(axis=1), np.uint16)


def _explained_variance(model: FittedModel, bins: BinArray) -> Float32Array:
    """Return the share of each latent axis's variance that the bins of each axis of the feature space explain.

    This is the adjusted R² of a one-way analysis of variance. The shape is (latent axes, axes of the feature space).
    """
    bins = bins[:, :: bins.shape[1] // _MAX_FITTING_ROWS + 1]
    feature_bins = np.ascontiguousarray(bins[: len(model.space.axes)])
    width = int(feature_bins.max(initial=0)) + 1
    row_count = feature_bins.shape[1]
    counts = count_bins(feature_bins, width)
    degrees_of_freedom = row_count - (counts > 0).sum(axis=1)

    explained = []
    for latent_bins in bins[model.latent_axes]:
        centred = latent_bins - latent_bins.mean()
        between_bins = (count_bins(feature_bins, width, centred) ** 2 / np.maximum(counts, 1)).sum(axis=1)
        r_squared = between_bins / (centred @ centred or 1)
        adjusted = 1 - (1 - r_squared) * (row_count - 1) / np.maximum(degrees_of_freedom, 1)
        explained.append(np.where(degrees_of_freedom > 0, adjusted, 0))
    return np.clip(explained, 0, 1).astype(np.float32)
