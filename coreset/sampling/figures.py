"""The data that a selection's page draws: histograms, a map of the rows, and the chosen images."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from coreset.arrays import Float32Array, Float64Array, IntArray
from coreset.divergence import histogram_distance, normalize
from coreset.features.embedder import non_missing_cells
from coreset.features.image import open_image
from coreset.features.numeric import NumericAxis
from coreset.features.projection import principal_components
from coreset.features.space import FeatureSpace
from coreset.features.table_sample import count_cells_per_row, stratified_rows
from coreset.report.columns import worst_columns
from coreset.report.document import THUMBNAIL_SIZE, Facts, Picture, make_picture
from coreset.report.histograms import HistogramPair
from coreset.runtime.compute import serial_blas
from coreset.sampling.encoded import BatchEncoder
from coreset.sampling.sample import Sample

_MAX_CHARTED_COLUMNS = 8
_RANDOM_SAMPLES = 15  # A chart shows the one of these whose distance is the median.
_MAX_URN_ROWS = 10**8  # NumPy draws without replacement only from a limited number of rows.
_MIN_MAP_ROWS = 256
_MAX_MAP_ROWS = 4_000
_MAX_MAP_CELLS = 2_000_000
_MAX_IMAGES = 200


@dataclass(frozen=True)
class SelectionFigures:
    """What the page draws beyond the facts. Each pair has the full dataset first, and then the subset."""

    trial_scores: Float64Array
    latent_shares: Sequence[Float64Array]  # A pair of frequency vectors, each of shape (axes, bins).
    columns: Sequence[tuple[Facts, HistogramPair]]  # The columns that are matched least well, with their distances.
    projections: Sequence[Float32Array]  # A pair of samples on two principal components, each of shape (2, rows).
    pictures: Sequence[Picture]


def load_figures(batch_encoder: BatchEncoder, sample: Sample) -> SelectionFigures:
    """Read what the page needs."""
    space, rows, row_count = batch_encoder.model.space, sample.chosen.rows, batch_encoder.table.row_count
    columns = worst_columns(space, sample.trials.reference, sample.chosen.frequencies, row_count, _MAX_CHARTED_COLUMNS)
    histograms = [_with_random_sample(_worst_histograms(space, sample, facts["name"]), row_count) for facts in columns]
    return SelectionFigures(
        trial_scores=sample.trials.scores,
        latent_shares=(normalize(sample.trials.reference.latent), normalize(sample.chosen.frequencies.latent)),
        columns=list(zip(columns, histograms, strict=True)),
        projections=_project_rows(batch_encoder, rows),
        pictures=_load_pictures(batch_encoder, rows),
    )


def _worst_histograms(space: FeatureSpace, sample: Sample, name: str) -> HistogramPair:
    """Return a column's histograms. Text and images have several axes, of which the one that differs most is taken."""
    histograms = zip(space.axes, sample.trials.reference.columns, sample.chosen.frequencies.columns, strict=True)
    pairs = [
        HistogramPair(axis, space.by_name[name], reference, subset)
        for axis, reference, subset in histograms
        if axis.name == name
    ]
    return max(pairs, key=lambda pair: float(histogram_distance(pair.reference_counts, pair.other_counts, True)))


def _with_random_sample(pair: HistogramPair, row_count: int) -> HistogramPair:
    """Add the histogram of a typical random sample of the subset's size."""
    urn = np.rint(normalize(pair.reference_counts) * min(row_count, _MAX_URN_ROWS)).astype(np.int64)
    size = min(round(pair.other_counts.sum()), int(urn.sum()))
    samples = np.random.default_rng(0).multivariate_hypergeometric(urn, size, _RANDOM_SAMPLES).astype(float)
    distances = histogram_distance(pair.reference_counts, samples, isinstance(pair.axis, NumericAxis))
    return replace(pair, baseline_counts=samples[np.argsort(distances)[_RANDOM_SAMPLES // 2]])


def _project_rows(batch_encoder: BatchEncoder, chosen: IntArray) -> list[Float32Array]:
    """Project some of the dataset's rows and some of the chosen ones on their first two principal components."""
    table = batch_encoder.table
    cells_per_row = count_cells_per_row(table.schema, batch_encoder.columns)
    count = min(_MAX_MAP_ROWS, max(_MIN_MAP_ROWS, _MAX_MAP_CELLS // cells_per_row))
    shown = stratified_rows(table.row_count, count), chosen[stratified_rows(len(chosen), count // 4)]
    rows = np.union1d(*shown)
    with serial_blas():
        features = batch_encoder.encode_features(table.take(rows, batch_encoder.columns))
        inputs = batch_encoder.model.encoder.inputs(features)
        inputs = np.pad(inputs, ((0, 0), (0, 2)))  # With two more columns, there are always two components.
        inputs -= inputs.mean(0)
        _, components = principal_components(inputs)
        projected = components[:2] @ inputs.T
    return [projected[:, np.searchsorted(rows, subset)] for subset in shown]


def _load_pictures(batch_encoder: BatchEncoder, chosen: IntArray) -> list[Picture]:
    """Load an even spread of the chosen rows' images, from the first column of images."""
    names = [column.name for column in batch_encoder.model.space.columns if column.kind == "image"]
    if not names:
        return []
    table, rows = batch_encoder.table, chosen[stratified_rows(len(chosen), _MAX_IMAGES)]
    cells = table.take(rows, [batch_encoder.model.sources[names[0]]]).column(0)
    return [
        make_picture(cell if isinstance(cell, str) else f"row {rows[index]}", open_image(cell, table, THUMBNAIL_SIZE))
        for index, cell in non_missing_cells("image", cells).items()
    ]
