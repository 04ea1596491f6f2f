"""The first pass over the data, which counts the rows in each stratum and the dataset's frequency vectors."""

from dataclasses import dataclass
from functools import partial

import numpy as np

from coreset.arrays import Float64Array, IntArray, sum_by_group
from coreset.dataset.auxiliary import AuxiliaryColumns
from coreset.divergence import FrequencyVectors
from coreset.errors import CoresetError
from coreset.features.categorical import fold_case
from coreset.features.space import UnparsedValues, add_unparsed
from coreset.model.fitted import FittedModel
from coreset.sampling.constraints import RowConstraints, RowStatus
from coreset.sampling.encoded import EncodedDataset, EncodedPartition
from coreset.sampling.quotas import Strata

MAX_STRATA = 60_000


@dataclass(frozen=True)
class DatasetCounts:
    """The totals of the whole dataset, and those of each stratum within each partition.

    The latter are the segments, which are numbered partition by partition.
    """

    frequencies: FrequencyVectors  # Every row counts once.
    weighted_frequencies: FrequencyVectors | None  # Every row counts by `--weights`, if that is given.
    unparsed: UnparsedValues
    class_names: list[str]
    class_counts: IntArray
    strata: Strata
    segments: Strata  # The same totals for each segment.
    segment_stratum: IntArray  # Each segment's index in `strata`.
    segment_bounds: IntArray  # Each partition's first segment, and then the number of segments.

    def by_partition(self, stratum_values: IntArray) -> list[IntArray]:
        """Given a value for each stratum, return for each partition the values of its own strata."""
        return np.split(stratum_values[self.segment_stratum], self.segment_bounds[1:-1])


def row_status(partition: EncodedPartition, constraints: RowConstraints) -> RowStatus:
    """Return the rows' status under the partition's own constraints, with their final sampling weights."""
    weight, is_free, is_kept = constraints.status(len(partition), partition.weights)
    if partition.oversampling is not None:
        weight = weight * partition.oversampling
    if ratio := constraints.density_ratio:
        weight = weight * ratio.ratios[ratio.regions]
    return RowStatus(weight, is_free, is_kept)


def count_dataset(
    data: EncodedDataset,
    constraints: RowConstraints,
    known_frequencies: FrequencyVectors | None = None,
) -> DatasetCounts:
    """Count the rows in each stratum. The frequency vectors are counted too, unless they are given or cached."""
    frequencies, weighted = known_frequencies or data.model.frequencies, None
    case_rules = [stratum.column.case_sensitive for stratum in data.auxiliary.strata] or [True]
    numberings = [_LevelNumbering(case_sensitive) for case_sensitive in case_rules]
    unparsed, segment_levels, segment_sums = UnparsedValues(), [], []
    task = partial(_count_partition, data.model, frequencies is None)
    for counts in data.partitions.map("Counting", task, constraints.by_partition(data.partitions.starts)):
        frequencies = _add_optional(frequencies, counts.frequencies)
        weighted = _add_optional(weighted, counts.weighted_frequencies)
        add_unparsed(unparsed, counts.unparsed)
        columns = zip(numberings, counts.stratum_levels, counts.level_names, strict=True)
        segment_levels.append(np.array([numbering.renumber(levels, names) for numbering, levels, names in columns]))
        segment_sums.append(counts.sums)
        level_count = max(len(numbering.names) for numbering in numberings)
        _check_stratum_count(max(level_count, counts.stratum_levels.shape[1]), data.auxiliary)
    assert frequencies is not None

    row_counts, *sums = np.hstack(segment_sums)
    segments = Strata(np.hstack(segment_levels), *sums)
    strata, segment_stratum = segments.merged(segments.levels)
    _check_stratum_count(len(strata.weight), data.auxiliary)
    return DatasetCounts(
        frequencies=frequencies,
        weighted_frequencies=weighted,
        unparsed=unparsed,
        class_names=numberings[0].names,
        class_counts=np.bincount(segments.classes, row_counts).astype(np.int64),
        strata=strata,
        segments=segments,
        segment_stratum=segment_stratum,
        segment_bounds=np.cumsum([0, *(levels.shape[1] for levels in segment_levels)]),
    )


@dataclass(frozen=True)
class _PartitionCounts:
    frequencies: FrequencyVectors | None
    weighted_frequencies: FrequencyVectors | None
    unparsed: UnparsedValues
    stratum_levels: IntArray
    level_names: list[list[str]]
    sums: Float64Array  # For each stratum, its number of rows and then the four totals of `Strata`.


def _count_partition(
    model: FittedModel,
    needs_frequencies: bool,
    partition: EncodedPartition,
    constraints: RowConstraints,
) -> _PartitionCounts:
    weight, is_free, is_kept = row_status(partition, constraints)
    summed = (np.ones(len(partition), bool), weight, weight * is_free, is_free, is_kept)
    sums = [sum_by_group(values, partition.stratum, partition.stratum_levels.shape[1]) for values in summed]
    bins, latent = partition.features.bins, partition.latent
    return _PartitionCounts(
        frequencies=model.count(bins, latent) if needs_frequencies else None,
        weighted_frequencies=None if partition.weights is None else model.count(bins, latent, partition.weights),
        unparsed=partition.features.unparsed,
        stratum_levels=partition.stratum_levels,
        level_names=partition.level_names,
        sums=np.array(sums, float),
    )


def _add_optional(total: FrequencyVectors | None, more: FrequencyVectors | None) -> FrequencyVectors | None:
    if total is None or more is None:
        return total or more
    return total + more


class _LevelNumbering:
    """Numbers the levels of one column across all partitions, in the order in which they first appear."""

    def __init__(self, case_sensitive: bool):
        self.names: list[str] = []
        self._case_sensitive = case_sensitive
        self._numbers: dict[str, int] = {}

    def renumber(self, levels: IntArray, names: list[str]) -> IntArray:
        """Translate a partition's own level numbers into those of the whole dataset."""
        numbers = np.zeros(len(names), np.int64)
        for level in np.unique(levels).tolist():
            key = fold_case(names[level], self._case_sensitive)
            if key not in self._numbers:
                self._numbers[key] = len(self.names)
                self.names.append(names[level])
            numbers[level] = self._numbers[key]
        return numbers[levels]


def _check_stratum_count(count: int, auxiliary: AuxiliaryColumns) -> None:
    if count > MAX_STRATA:
        names = " and ".join(f'"{stratum.column.name}"' for stratum in auxiliary.strata)
        raise CoresetError(
            f"The values of {names} make over {MAX_STRATA:,} strata. Stratify by columns that have fewer values."
        )
