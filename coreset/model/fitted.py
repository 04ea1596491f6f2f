"""`FittedModel`: everything that is learnt from a dataset."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pyarrow as pa

from coreset.arrays import BinArray, Float64Array
from coreset.divergence import FrequencyVectors, count_bins
from coreset.features.columns import Column
from coreset.features.numeric import NumericAxis
from coreset.features.space import EncodedRows, FeatureSpace
from coreset.io.atomic import atomic_file, check_writable, lasting_name
from coreset.io.table import Table
from coreset.model.encoder import Encoder, LatentScaling
from coreset.model.store import FORMAT_VERSION, NOT_STORED, load_model_fields, to_bytes
from coreset.runtime.context import EmbeddingRuntime

if TYPE_CHECKING:
    from coreset.dataset.dataset import Dataset
    from coreset.features.alignment import Alignment
    from coreset.model.profile import Profile

_TEXT_BYTES_PER_NUMBER = 16


@dataclass(frozen=True, repr=False, eq=False)
class FittedModel:
    """A dataset's column types and scales, its encoder and its frequency vectors. It holds none of the rows.

    It is immutable: a model that gains frequency vectors or a profile is a new object.
    """

    space: FeatureSpace
    encoder: Encoder
    latent_scale: LatentScaling  # The centre and the factor that standardise the latent values.
    bin_count: int  # The number of bins on each latent axis.
    error_axis: NumericAxis  # The bins of the reconstruction error, fitted on rows that training did not see.
    sample_size: int  # The size of the sample that it was fitted on, which determines those rows.
    settings: dict[str, Any]  # The options that shaped it.
    frequencies: FrequencyVectors | None = None  # The full dataset's histograms, once its rows have been counted.
    profile: "Profile | None" = None  # What `compare` needs, once `fit` or `compare` has computed it.

    # The remaining fields say where the model came from. A model file does not hold them.
    name: str = field(default="", metadata=NOT_STORED)
    inputs: Sequence[Path | str] = field(default=(), metadata=NOT_STORED)
    cached: bool = field(default=False, metadata=NOT_STORED)
    cache_path: Path | None = field(default=None, metadata=NOT_STORED)
    notes: Sequence[str] = field(default=(), metadata=NOT_STORED)
    aligned_names: Mapping[str, str] | None = field(default=None, metadata=NOT_STORED)

    @classmethod
    def load(cls, path: Path) -> "FittedModel":
        """Read a model file of any released format."""
        return cls(**load_model_fields(path), inputs=[lasting_name(path)], cached=True)

    def save(self, path: Path | str, *, force: bool = False) -> None:
        """Write the model as one safetensors file."""
        check_writable(path, force, self.inputs)
        with atomic_file(Path(path), self.inputs) as file:
            file.write(to_bytes(self))

    def to_dict(self) -> dict[str, Any]:
        """Return the facts that `--json` prints."""
        history = self.profiled.history
        return {
            "data": self.name,
            "rows": self.rows,
            "cached": self.cached,
            "format": FORMAT_VERSION,
            "encoder": self.settings["encoder"],
            "latent_dim": self.latent_dim,
            "bins": self.bin_count,
            "columns": column_facts(self.space.columns),
            "history": history and {"time": history.time, "periods": history.period_counts},
            "notes": list(self.notes),
        }

    def __str__(self) -> str:
        return self.name

    def __repr__(self) -> str:
        return f"FittedModel({self.name}, {self.rows:,} rows)" if self.profile else f"FittedModel({self.name})"

    @property
    def rows(self) -> int:
        """The number of rows in the dataset that it was fitted on."""
        return self.profiled.histograms.rows

    @property
    def profiled(self) -> "Profile":
        """The profile of a model that is known to have one."""
        assert self.profile is not None
        return self.profile

    @property
    def latent_dim(self) -> int:
        return len(self.latent_scale[0])

    @property
    def latent_axes(self) -> slice:
        """The positions of the latent axes among a profile's histograms."""
        return slice(len(self.space.axes), len(self.space.axes) + self.latent_dim)

    @property
    def learnt_axes(self) -> slice:
        """The positions of the axes that depend on training, which are the blocks' components and all later axes."""
        return slice(self.space.category_axes.stop, None)

    @property
    def sources(self) -> Mapping[str, str]:
        """For each column that the model reads, its name in the table that the model is applied to."""
        return {name: name for name in self.space.names} if self.aligned_names is None else self.aligned_names

    def aligned_to(self, alignment: "Alignment") -> "FittedModel":
        """Return this model for another table, which has the same columns under other names or in other formats."""
        return replace(self, space=alignment.space, aligned_names=alignment.sources, frequencies=None, cache_path=None)

    def encoded_width(self, table: Table) -> int:
        """Estimate how many numbers a row of the table becomes while it is encoded."""
        width = len(self.space.direct) + sum(block.projection.count for block in self.space.blocks)
        if any(column.kind in ("text", "image") for column in self.space.columns):
            width += table.row_bytes // _TEXT_BYTES_PER_NUMBER
        return width

    def encode(self, batch: pa.Table, table: Table, runtime: EmbeddingRuntime) -> EncodedRows:
        """Turn a batch of the table into coordinates and histogram bins."""
        sources = self.sources
        cells = batch.select(list(sources.values()))
        if sources:  # Renaming no columns would lose the number of rows.
            cells = cells.rename_columns(list(sources))
        return self.space.encode(cells, table, runtime)

    def latent_bins(self, rows: EncodedRows) -> BinArray:
        """Return each row's bin on each latent axis."""
        return self.encoder.latent_bins(rows, self.bin_count, self.latent_scale)

    def error_bins(self, rows: EncodedRows) -> BinArray:
        """Return the bin of each row's reconstruction error."""
        bins = np.empty(rows.bins.shape[1], np.uint16)
        self.error_axis.transform(reconstruction_errors(self.encoder, rows), np.empty(len(bins), np.float32), bins)
        return bins

    def count(self, bins: BinArray, latent: BinArray, weights: Float64Array | None = None) -> FrequencyVectors:
        """Count the frequency vectors of some rows, given their bins on the columns' axes and on the latent axes."""
        latent_counts = count_bins(latent, self.bin_count, weights)
        return FrequencyVectors(latent_counts, count_bins(bins, self.space.max_bin_count, weights))


def reconstruction_errors(encoder: Encoder, rows: EncodedRows) -> Float64Array:
    """Return each row's root mean squared error.

    It is rounded because its last bits vary with the size of the batch, and they must not decide a row's bin.
    """
    return np.sqrt(encoder.reconstruction_errors(rows)).round(4)


def column_facts(columns: Sequence[Column], dataset: "Dataset | None" = None) -> list[dict[str, Any]]:
    """Describe how each column was read, as every command's JSON does. `dataset` tells which have another use."""
    uses = {dataset.group: "used as the group", dataset.weights: "used as the weights"} if dataset else {}
    reasons = (column.reason and uses.get(column.name, column.reason) for column in columns)
    return [
        {"name": column.name, "kind": column.kind, "reason": reason or None}
        for column, reason in zip(columns, reasons, strict=True)
    ]
