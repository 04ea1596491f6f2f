"""One pass over a table, counted on every axis that a comparison weighs."""

from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from coreset.arrays import BinArray, Float32Array, Float64Array, rows_in_range
from coreset.dataset.partitions import Partitions
from coreset.divergence.divergence import count_bins
from coreset.drift.sketching import take_sketches
from coreset.features.numeric import NumericAxis
from coreset.features.space import UnparsedValues, add_unparsed, find_unparsed
from coreset.features.table_sample import stratified_rows, training_rows
from coreset.io.interop import from_numpy
from coreset.io.value_formats import COMPACT_DATE, parse_numbers
from coreset.model.clusters import cluster_bins, fit_centres
from coreset.model.fitted import FittedModel
from coreset.model.profile import Profile, Survey
from coreset.options import ResourceOptions
from coreset.sampling.encoded import BatchEncoder

_LEAST_FENCED_ROWS, _LEAST_FENCED_SHARE = 10, 0.01  # a rarer value could identify someone
_FENCE = 0.01  # standard deviations, so that rounding moves no value out
_MOST_LESSONS = 4_096  # rows to learn the bins and the influences from


@dataclass(frozen=True)
class Placed:
    """A batch, encoded."""

    bins: BinArray  # on each axis of a survey
    totals: Float64Array
    strays: UnparsedValues


@dataclass(frozen=True)
class Surveyor:
    encoding: BatchEncoder  # with the fenced edges
    centres: Float32Array

    def __call__(self, batch: pa.Table, start: int = 0) -> Placed:
        reference = self.encoding.model
        parsed, totals, strays = self._parse(batch)
        points = self.encoding.encode_features(parsed)
        clusters = cluster_bins(points, reference.encoder.inputs, self.centres)
        bins = np.vstack([points.bins, reference.latent_bins(points), reference.error_bins(points), clusters])
        return Placed(bins, totals, strays)

    def _parse(self, batch: pa.Table) -> tuple[pa.Table, Float64Array, UnparsedValues]:
        """The batch with its numbers parsed, so that the means and the bins need one reading between them."""
        space, sources = self.encoding.model.space, self.encoding.model.sources
        cells = dict(zip(batch.column_names, batch.columns, strict=True))
        totals, strays = np.zeros((2, len(space.numbers))), UnparsedValues()
        for place, axis in enumerate(space.numbers):
            if axis.name in sources:
                column, source = space.by_name[axis.name], sources[axis.name]
                values = parse_numbers(cells[source], column.format)
                is_finite = np.isfinite(values)
                with np.errstate(over="ignore"):
                    totals[:, place] = values.sum(where=is_finite), np.count_nonzero(is_finite)
                if len(values) - totals[1, place] > cells[source].null_count:
                    strays |= find_unparsed(cells[source].filter(from_numpy(~is_finite)), column)
                if column.format.notation != COMPACT_DATE:  # its seconds would be read as digits of a date again
                    cells[source] = from_numpy(values)
        return pa.table(cells), totals, strays

    def count(self, bins: BinArray) -> Float64Array:
        reference = self.encoding.model
        return count_bins(
            bins,
            max(reference.space.max_bin_count, reference.bin_count, reference.error_axis.bin_count, len(self.centres)),
        )

    def survey(
        self, resources: ResourceOptions, marked: NDArray[np.int64] | None = None
    ) -> tuple[Survey, UnparsedValues, BinArray]:
        """The table's counts, its stray words, and the bins of the `marked` rows."""
        encoding, marked = self.encoding, np.empty(0, np.int64) if marked is None else marked
        passes = Partitions(
            encoding.table, encoding.columns, self, resources, encoding.model.encoded_width(encoding.table)
        )
        briefs = (rows_in_range(marked, start, start + passes.rows) for start in passes.starts)
        total, strays, kept = None, UnparsedValues(), []
        for found, more_strays, bins in passes.map("Counting", self._tally, briefs):
            total = total + found if total else found
            add_unparsed(strays, more_strays)
            kept.append(bins)
        assert total is not None
        return total, strays, np.hstack(kept)

    def _tally(self, placed: Placed, marked: NDArray[np.int64]) -> tuple[Survey, UnparsedValues, BinArray]:
        return Survey(self.count(placed.bins), placed.totals), placed.strays, placed.bins.take(marked, 1)


def surveyor_of(encoding: BatchEncoder, edges: list[Float64Array], centres: Float32Array) -> Surveyor:
    reference = replace(encoding.model, space=encoding.model.space.with_edges(edges))
    return Surveyor(replace(encoding, model=reference), centres)


def take_profile(encoding: BatchEncoder, resources: ResourceOptions) -> tuple[Profile, UnparsedValues]:
    """All that a comparison needs of the parent."""
    reference, trained = encoding.model, training_rows(encoding.table.row_count, encoding.model.sample_size)
    edges, centres = _learn_bins(encoding, trained[stratified_rows(len(trained), _MOST_LESSONS)])
    surveyor = surveyor_of(encoding, edges, centres)
    survey, strays, bins = surveyor.survey(resources, trained)
    learnt = surveyor.count(bins[reference.learnt_axes])
    sketches = take_sketches(reference.space.with_edges(edges), encoding.table)
    return Profile(edges, centres, survey, learnt, _influence(reference, bins), sketches), strays


def _learn_bins(encoding: BatchEncoder, rows: NDArray[np.int64]) -> tuple[list[Float64Array], Float32Array]:
    """The numbers' edges, and the clusters' centres."""
    space, cells = encoding.model.space, encoding.table.take(rows, encoding.columns)
    edges = [_fenced(axis, parse_numbers(cells[axis.name], space.by_name[axis.name].format)) for axis in space.numbers]
    return edges, fit_centres(encoding.model.encoder.inputs(encoding.encode_features(cells)))


def _fenced(axis: NumericAxis, values: Float64Array) -> Float64Array:
    """A common value gets a bin to itself. Else whole numbers could all move by 0.4 and leave every count as it was."""
    distinct, counts = np.unique(values[np.isfinite(values)], return_counts=True)
    common = distinct[counts >= max(_LEAST_FENCED_ROWS, _LEAST_FENCED_SHARE * len(values))]
    if not len(common) or len(distinct) == 1:
        return axis.edges
    reach = min(_FENCE * min(axis.scale, distinct[-1] - distinct[0]), np.diff(common).min(initial=np.inf) / 4)
    return np.union1d(axis.edges, [common - reach, common + reach])


def _influence(reference: FittedModel, bins: BinArray) -> NDArray[np.float32]:
    """(latent axes, the space's axes): the share of each latent axis's variance that an axis's bins explain."""
    some = bins[:, :: bins.shape[1] // _MOST_LESSONS + 1]
    column_bins = np.ascontiguousarray(some[: len(reference.space.axes)])
    width = int(column_bins.max(initial=0)) + 1
    rows = column_bins.shape[1]
    counts = count_bins(column_bins, width)
    explained = []
    freedom = rows - (counts > 0).sum(1)
    for latent in some[reference.latent_axes]:
        values = latent - latent.mean()
        between = (count_bins(column_bins, width, values) ** 2 / np.maximum(counts, 1)).sum(1) / (values @ values or 1)
        explained.append(np.where(freedom > 0, 1 - (1 - between) * (rows - 1) / np.maximum(freedom, 1), 0))
    return np.clip(explained, 0, 1).astype(np.float32)
