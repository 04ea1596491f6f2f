"""`--target`: match another table's distribution in place of the dataset's own.

The dataset's rows are sampled by importance weights, from an estimate of the ratio of the two densities. Refinement
then swaps them toward the target's own rows.
"""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np
from numpy.typing import NDArray

from coreset.arrays import Float64Array, IntArray
from coreset.dataset.auxiliary import AuxiliaryColumns
from coreset.divergence import FrequencyVectors, normalize
from coreset.errors import CoresetError, Option
from coreset.features.alignment import align, align_column
from coreset.features.categorical import fold_case
from coreset.features.columns import match_names
from coreset.features.space import EncodedRows
from coreset.features.table_sample import TableSample, stratified_rows
from coreset.io.table import Table
from coreset.model.fitted import FittedModel
from coreset.optimize.distance import PointCloud, cross_distances, nearest_anchors
from coreset.optimize.pool import CandidatePool, Metric
from coreset.runtime.compute import check_memory
from coreset.sampling.constraints import DensityRatio
from coreset.sampling.encoded import BatchEncoder, EncodedDataset, EncodedPartition

_MAX_TARGET_ROWS = 65_536
_MAX_TARGET_CELLS = 12_000_000
_ANCHORS = 256  # The density ratio is estimated in at most this many regions, so that a region's number is one byte.
_UNIFORM_SHARE = 0.02  # This share of the candidates is drawn without regard to the target.


@dataclass(frozen=True)
class Target:
    """The target's encoded rows, or a uniform sample of them if it is large."""

    rows: EncodedPartition
    density_ratio: DensityRatio  # Its regions are the Voronoi cells around some anchor rows.
    regions: NDArray[np.uint8]  # The region of each of the target's own rows.
    region_shares: Float64Array  # Each region's share of the dataset, after weighting by the ratios.
    has_classes: bool
    case_sensitive: bool  # Whether letter case tells its classes apart.

    def class_counts(self, class_names: list[str]) -> Float64Array | None:
        """Count its rows in each of the dataset's classes, if it has the label."""
        if not self.has_classes:
            return None
        counts = np.bincount(self._classes(class_names), minlength=len(class_names) + 1)[:-1]
        if not counts.any():
            raise CoresetError(
                Option("target"),
                " has none of the dataset's classes. Correct its classes, or remove that column from it.",
            )
        return counts.astype(float)

    def row_masses(self, class_names: list[str], class_quotas: Float64Array, size: int) -> Float64Array:
        """Return how many rows of the subset each of its rows stands for, so that each class adds up to its quota."""
        mass = np.ones(len(self.rows))
        counts = self.class_counts(class_names)
        if counts is not None:
            mass = np.append(class_quotas / np.maximum(counts, 1), 0)[self._classes(class_names)]
        return mass * (size / (mass.sum() or 1))

    def frequencies(self, model: FittedModel, mass: Float64Array | None = None) -> FrequencyVectors:
        return model.count(self.rows.features.bins, self.rows.latent, mass)

    def as_pool(self, mass: Float64Array, candidates: CandidatePool, is_only_round: bool) -> CandidatePool:
        """Return its rows as reference rows, which belong to no stratum and can never be chosen.

        When refinement takes several rounds, each round gets the share of every region that its candidates have.
        """
        features, count = self.rows.features, len(self.rows)
        if not is_only_round:
            candidate_regions = self.density_ratio.regions[candidates.rows]
            round_mass = np.bincount(candidate_regions, candidates.mass, len(self.region_shares))
            mass = mass * ((round_mass / np.maximum(self.region_shares, 1e-300))[self.regions] + 1e-9)
            mass *= candidates.mass.sum() / mass.sum()
        return CandidatePool(
            rows=np.full(count, -1),
            coordinates=features.coordinates,
            levels=features.levels,
            bins=features.bins,
            latent=self.rows.latent,
            stratum_levels=np.zeros((len(candidates.stratum_levels), count), np.uint16),
            stratum=np.full(count, -1),
            mass=mass,
            probability=np.zeros(count),
            weight=np.zeros(count),
            kept=np.zeros(count, bool),
            selected=np.zeros(count, bool),
        )

    def _classes(self, class_names: list[str]) -> IntArray:
        """Return each row's index in `class_names`, or one past the last for a class that the dataset lacks."""
        known = {fold_case(name, self.case_sensitive): index for index, name in enumerate(class_names)}
        names = self.rows.level_names[0]
        indices = np.array([known.get(fold_case(name, self.case_sensitive), len(class_names)) for name in names])
        return indices[self.rows.stratum_levels[0, self.rows.stratum]]


def read_target(table: Table, data: EncodedDataset) -> Target:
    """Encode the target with the dataset's model, and estimate the ratio of the two densities."""
    alignment = align(data.model.space, table)
    for column in data.model.space.matched:
        if column.name not in alignment.sources:
            raise CoresetError(
                Option("target"),
                f' has no column "{column.name}" of the same type as in {data.table.name}. Add one, or skip it with ',
                Option("ignore"),
                ".",
            )
    class_column = data.auxiliary.strata[:1]
    label_names = list(match_names([stratum.column.name for stratum in class_column], table.schema.names).values())
    names = list(dict.fromkeys([*alignment.sources.values(), *label_names]))
    sample = TableSample(table, names, _MAX_TARGET_ROWS, _MAX_TARGET_CELLS)
    auxiliary, case_sensitive = AuxiliaryColumns(), False
    if label_names:
        label = align_column(class_column[0].column, sample, label_names[0]) or class_column[0].column
        auxiliary = AuxiliaryColumns((replace(class_column[0], column=replace(label, name=label_names[0])),))
        case_sensitive = label.case_sensitive
    encoder = BatchEncoder(table, data.model.aligned_to(alignment), data.batch_encoder.runtime, auxiliary)
    rows = encoder.encode(sample.cells, 0)

    anchors = _choose_anchors(rows.features, data)
    dataset_regions, dataset_counts = _find_dataset_regions(anchors, data)
    regions = _nearest_anchor(anchors, data.metric, rows)
    ratios = normalize(np.bincount(regions, minlength=len(anchors))) / np.maximum(normalize(dataset_counts), 1e-300)
    ratios = ratios * (dataset_counts > 0) + _UNIFORM_SHARE
    region_shares = normalize(ratios * dataset_counts)
    return Target(
        rows, DensityRatio(ratios, dataset_regions), regions, region_shares, bool(label_names), case_sensitive
    )


def _choose_anchors(target: EncodedRows, data: EncodedDataset) -> PointCloud:
    """Half of the anchors are the dataset's rows nearest to the target's, so regions are small where it is dense."""
    sample = TableSample(data.table, data.batch_encoder.columns)
    dataset_cloud = data.metric.shared_cloud(data.batch_encoder.encode_features(sample.cells))
    target_cloud = data.metric.shared_cloud(target)
    probes = target_cloud.take(stratified_rows(len(target_cloud), _ANCHORS // 2))
    nearest = np.hstack(list(cross_distances(probes, dataset_cloud))).argmin(1)
    return dataset_cloud.take(np.union1d(nearest, stratified_rows(len(dataset_cloud), _ANCHORS // 2)))


def _find_dataset_regions(anchors: PointCloud, data: EncodedDataset) -> tuple[NDArray[np.uint8], Float64Array]:
    """Return the region of each of the dataset's rows, and the number of rows in each region."""
    check_memory(2 * data.table.row_count, data.resources.memory, Option("target"))
    by_partition = list(data.partitions.map("Counting", partial(_nearest_anchor, anchors, data.metric)))
    counts = sum((np.bincount(regions, minlength=len(anchors)) for regions in by_partition), np.zeros(len(anchors)))
    return np.concatenate(by_partition), counts


def _nearest_anchor(anchors: PointCloud, metric: Metric, partition: EncodedPartition) -> NDArray[np.uint8]:
    return nearest_anchors(anchors, metric.shared_cloud(partition.features)).astype(np.uint8)
