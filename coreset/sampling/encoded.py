"""A dataset as the sampler sees it: partitions of coordinates, histogram bins, strata and weights."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from coreset.arrays import BinArray, Float64Array, HashArray, IntArray, factorize, factorize_jointly
from coreset.dataset.auxiliary import AuxiliaryColumns, infer_auxiliary_columns
from coreset.dataset.dataset import Dataset
from coreset.dataset.partitions import Partitions
from coreset.features.space import EncodedRows
from coreset.io.table import Table
from coreset.model.fitted import FittedModel
from coreset.optimize.distance import Scalar
from coreset.optimize.pool import Metric
from coreset.options import Options
from coreset.runtime.compute import job_count
from coreset.runtime.context import EmbeddingRuntime, embedding_runtime

_BYTES_PER_CHOSEN_ROW = 11  # The memory that is reserved for each row of the result.
_CANDIDATES_PER_CHOSEN_ROW = 50
_VALUES_PER_ROUND = 10_000_000  # How many numbers the optimiser holds at once, in one round of refinement.
_ROUND_ROW_BOUNDS = (40_000, 300_000)  # The lowest and the highest limit on the rows of a round.
_ROUND_OVERHEAD_BYTES = 480  # A round has masses, labels and orders for each row, and its thread keeps what it frees.


@dataclass(frozen=True)
class EncodedPartition:
    """Consecutive rows of the dataset, encoded by the model."""

    start: int  # The number of its first row.
    features: EncodedRows
    latent: BinArray  # Each row's bin on each latent axis.
    stratum: IntArray  # Each row's stratum, numbered within this partition.
    stratum_levels: IntArray  # Each stratum's level of each stratum column, with shape (columns, strata).
    level_names: list[list[str]]  # The names of those levels, for each column.
    weights: Float64Array | None  # From `--weights`.
    groups: HashArray | None  # The hash of each row's `--group`.
    confidence: Float64Array | None  # From `--certainty`.
    oversampling: Float64Array | None  # The factor that the confidence and the amount give to each row's probability.
    amounts: Float64Array | None = None  # From `--proportional-to`.

    def __len__(self) -> int:
        return len(self.stratum)


@dataclass(frozen=True)
class BatchEncoder:
    """Turns batches of a table into encoded partitions. It is small enough to send to a cluster's workers."""

    table: Table
    model: FittedModel
    runtime: EmbeddingRuntime
    auxiliary: AuxiliaryColumns = AuxiliaryColumns()

    @property
    def columns(self) -> list[str]:
        """The columns that a batch must have. There is always one, so that the batch has a length."""
        names = list(dict.fromkeys([*self.model.sources.values(), *self.auxiliary.names]))
        return names or self.table.schema.names[:1]

    def encode_features(self, batch: pa.Table) -> EncodedRows:
        return self.model.encode(batch, self.table, self.runtime)

    def encode(self, batch: pa.Table, start: int) -> EncodedPartition:
        auxiliary, features = self.auxiliary, self.encode_features(batch)
        columns = [column.levels(batch) for column in auxiliary.strata] or [(np.zeros(len(batch), np.int64), [""])]
        row_levels = np.array([levels for levels, _ in columns], np.int64)
        stratum = factorize(factorize_jointly(row_levels))[1]
        example_rows = np.empty(stratum.max() + 1, np.int64)
        example_rows[stratum] = np.arange(len(batch))
        confidence = oversampling = amounts = None
        if auxiliary.confidence:
            confidence = auxiliary.confidence.read(batch)
            oversampling = auxiliary.confidence.oversampling(confidence)
        if auxiliary.amounts:
            amounts = auxiliary.amounts.read(batch)
            by_amount = auxiliary.amounts.sizes(amounts) / auxiliary.amounts.mean_magnitude
            oversampling = by_amount if oversampling is None else oversampling * by_amount
        return EncodedPartition(
            start=start,
            features=features,
            latent=self.model.latent_bins(features),
            stratum=stratum,
            stratum_levels=row_levels[:, example_rows],
            level_names=[names for _, names in columns],
            weights=auxiliary.read_weights(batch, start) if auxiliary.weights else None,
            groups=auxiliary.read_groups(batch, start) if auxiliary.group else None,
            confidence=confidence,
            oversampling=oversampling,
            amounts=amounts,
        )


class EncodedDataset:
    """A dataset with its model. Encoded partitions are cached if they fit, so that many passes cost one reading."""

    def __init__(self, dataset: Dataset, model: FittedModel, options: Options, subset_size: int = 0):
        """Memory is reserved for finding and holding a subset of `subset_size` rows."""
        table, space = dataset.table, model.space
        self.dataset = dataset
        self.table = table
        self.model = model
        self.options = options
        self.resources = options.resources
        self.jobs = job_count(options.resources.jobs)
        self.auxiliary = infer_auxiliary_columns(dataset, space)
        runtime = embedding_runtime(options.model, options.resources)
        self.batch_encoder = BatchEncoder(table, model, runtime, self.auxiliary)
        self.metric = Metric.of(space)
        bin_arrays = len(space.axes) + len(space.categories) + model.latent_dim
        row_bytes = 4 * space.dimensions + 2 * bin_arrays + _auxiliary_row_bytes(self.auxiliary)
        values_per_row = max(1, space.dimensions + len(space.axes) // 2)
        self.round_rows = int(np.clip(_VALUES_PER_ROUND // values_per_row, *_ROUND_ROW_BOUNDS))
        # A round holds each of its rows twice, and their coordinates twice more.
        self.candidate_bytes = 2 * (row_bytes + 4 * space.dimensions) + _ROUND_OVERHEAD_BYTES
        candidate_count = min(self.round_rows, table.row_count, _CANDIDATES_PER_CHOSEN_ROW * subset_size)
        self.partitions = Partitions(
            table,
            self.batch_encoder.columns,
            self.batch_encoder.encode,
            options.resources,
            width=model.encoded_width(table),
            prepared_row_bytes=row_bytes,
            result_bytes=_BYTES_PER_CHOSEN_ROW * subset_size + self.candidate_bytes * candidate_count,
        )

    def read_weights(self) -> Float64Array | None:
        """Read the weight of every row, if there is a column of weights."""
        column = self.auxiliary.weights
        return None if column is None else self.read_column(column.name, self.auxiliary.read_weights)

    def read_column(self, name: str, parse: Callable[[pa.Table, int], NDArray[Scalar]]) -> NDArray[Scalar]:
        """Read a value for every row from one column. `parse` takes a batch and the number of its first row."""
        rows = self.table.batch_size
        batches = enumerate(self.table.batches(rows, 0, [name]))
        return np.concatenate([parse(batch, number * rows) for number, batch in batches])


def _auxiliary_row_bytes(auxiliary: AuxiliaryColumns) -> int:
    """Return the size of a row's stratum and of the other values that an `EncodedPartition` has beside its features."""
    optional = auxiliary.weights, auxiliary.group, auxiliary.confidence, auxiliary.amounts, auxiliary.is_oversampled
    return 8 * (1 + sum(map(bool, optional)))
