"""Get a model for a dataset: from the user's file, from the cache, or by fitting one on a uniform sample."""

from dataclasses import replace
from itertools import pairwise
from pathlib import Path

from coreset import __version__
from coreset.arrays import Float32Array
from coreset.dataset.dataset import Dataset
from coreset.divergence import FrequencyVectors
from coreset.errors import CoresetError, Option
from coreset.features.columns import ColumnSpec
from coreset.features.numeric import fit_numeric_axis
from coreset.features.space import fit_original_space, fit_space
from coreset.features.table_sample import (
    MAX_SAMPLE_CELLS,
    TableSample,
    count_cells_per_row,
    sample_size,
    working_row_bytes,
)
from coreset.io.atomic import register_inputs
from coreset.io.table import FolderTable, Table
from coreset.model.encoder import Encoder, choose_inputs, fit_pca_layers
from coreset.model.fitted import FittedModel, reconstruction_errors
from coreset.model.store import FORMAT_VERSION, to_bytes
from coreset.model.training_process import expect_training, train_autoencoder
from coreset.options import ModelOptions, Options
from coreset.runtime.compute import check_memory, current_limits, make_room, torch_import_bytes
from coreset.runtime.context import EmbeddingRuntime, embedding_runtime
from coreset.runtime.progress import report_progress
from coreset.runtime.storage import Cache

# This is part of the cache key. Raise it whenever the same data and options would give another model.
RECIPE_VERSION = 5
_AUTOENCODER_ROWS = 16_384  # The size of the sample that a model is fitted on.
_PCA_ROWS = 6_000  # Principal components settle on far fewer rows than a network.
_ORIGINAL_MAX_ROWS = 1_000_000  # `--preset original` fits on the whole dataset, up to these limits.
_ORIGINAL_MAX_CELLS = 48_000_000
_ERROR_BINS = 100  # The bins in the histogram of the reconstruction error.

# The memory that fitting needs, which is checked against the limit beforehand.
_MIN_WORKING_BYTES = 60 * 10**6
_BYTES_PER_WEIGHT = 28  # For the weight, its gradient, Adam's two moments, and their copies.
_PRETRAINED_BYTES = 600 * 10**6  # For a small pretrained model and its library.
_MAX_RESULT_BYTES_PER_ROW = 14


def load_or_fit(dataset: Dataset, options: Options, allow_no_columns: bool = False) -> FittedModel:
    """Return the model that `options` names, or else a cached one, or else a newly fitted one.

    A new model is not cached here. Each command caches it once it has counted the dataset's rows.
    """
    table, spec = dataset.table, dataset.model_spec
    if options.search.model is not None:
        return _load_given_model(options.search.model, table)
    cache = Cache(options.resources.cache_dir)
    path = _cache_path(cache, table, spec, options.model) if options.resources.cache else None
    model = _load_cached(cache, path, table, spec) if path else None
    if model is None:
        _check_memory_to_fit(table, spec, options.model)
        model = fit_model(table, spec, options.model, embedding_runtime(options.model, options.resources))
    if not model.space.matched and not allow_no_columns:
        raise CoresetError(
            f"{table.name} has nothing to match on: every column is an id, constant, empty or ignored. "
            "To use a column anyway, name it with ",
            Option("columns"),
            " or give its type with ",
            Option("kinds"),
            ".",
        )
    return replace(model, name=table.name, inputs=table.inputs, cache_path=path)


def cache_model(model: FittedModel) -> None:
    """Write the model to its entry in the cache, if it has one."""
    if model.cache_path:
        Cache(model.cache_path.parent).keep(model.cache_path, to_bytes(model))


def cache_frequencies(model: FittedModel, frequencies: FrequencyVectors) -> None:
    """Cache the model together with the dataset's frequency vectors, unless it came from the cache with them."""
    if model.frequencies is None:
        cache_model(replace(model, frequencies=frequencies))


def fit_model(table: Table, spec: ColumnSpec, options: ModelOptions, runtime: EmbeddingRuntime) -> FittedModel:
    """Infer the column types and scales from a uniform sample, and train the encoder on it."""
    is_limited = current_limits().memory is not None
    # Under a limit, torch and the sample take turns in memory. A pretrained model imports torch in this process anyway.
    if options.encoder != "pca" and not is_limited and not _runs_pretrained_model(table, spec):
        expect_training()
    report_progress("Sampling")
    sample = TableSample(table, spec.names, *_sample_limits(options))
    space = (fit_original_space if options.original else fit_space)(sample, spec, runtime)
    rows = space.encode(sample.cells, table, runtime)
    is_held_out = sample.is_held_out & (not options.original)  # `--preset original` trains on every row.
    training_rows, held_out_rows = rows.filter(~is_held_out), rows.filter(is_held_out)
    del sample, rows

    inputs = choose_inputs(space, training_rows)
    matrix = inputs(training_rows)
    if options.encoder == "pca" or not matrix.shape[1]:
        encoding, decoding = fit_pca_layers(matrix, options.latent_dim)
    else:
        make_room()
        _check_memory_to_train(matrix, options)
        encoding, decoding = train_autoencoder(matrix, options)
    encoder = Encoder(inputs, encoding, decoding, options.original)
    return FittedModel(
        space=space,
        encoder=encoder,
        latent_scale=encoder.fit_latent_scaling(matrix),
        bin_count=options.bins,
        error_axis=fit_numeric_axis("reconstruction error", reconstruction_errors(encoder, held_out_rows), _ERROR_BINS),
        sample_size=len(is_held_out),
        settings={"encoder": options.encoder, "preset": options.preset},
    )


def _runs_pretrained_model(table: Table, spec: ColumnSpec) -> bool:
    """Predict whether a pretrained model will run. This misses image columns, since types are not yet inferred."""
    return spec.embed != "pixels" and bool(spec.embed or isinstance(table.original, FolderTable))


def _sample_limits(options: ModelOptions) -> tuple[int, int]:
    """Return the most rows and the most cells that the sample may have."""
    if options.original:
        return _ORIGINAL_MAX_ROWS, _ORIGINAL_MAX_CELLS
    return _PCA_ROWS if options.encoder == "pca" else _AUTOENCODER_ROWS, MAX_SAMPLE_CELLS


def _check_memory_to_fit(table: Table, spec: ColumnSpec, options: ModelOptions) -> None:
    """Refuse too low a memory limit before the sample is read. The error suggests enough for the whole command."""
    rows = sample_size(table, spec.names, *_sample_limits(options))
    cells = count_cells_per_row(table.schema, spec.names)
    sampling = rows * working_row_bytes([table.row_bytes], cells) + table.buffer_bytes
    training = 0 if options.encoder == "pca" else torch_import_bytes()
    later = _MAX_RESULT_BYTES_PER_ROW * table.row_count + _network_bytes(0, options)
    if _runs_pretrained_model(table, spec):
        later += torch_import_bytes() + _PRETRAINED_BYTES
    check_memory(max(sampling, training, _MIN_WORKING_BYTES), current_limits().memory, table.name, later=later)


def _check_memory_to_train(inputs: Float32Array, options: ModelOptions) -> None:
    needed = torch_import_bytes() + 3 * inputs.nbytes + _network_bytes(inputs.shape[1], options)
    check_memory(needed, current_limits().memory, "Training the autoencoder")


def _network_bytes(input_count: int, options: ModelOptions) -> int:
    """Estimate the memory for the weights of the encoder and the decoder, and for the values of one batch."""
    widths = [input_count, *options.layers, options.latent_dim]
    weight_count = 2 * sum(left * right for left, right in pairwise(widths))
    batch_rows = min(options.batch_size or 128, _sample_limits(options)[0])
    return _BYTES_PER_WEIGHT * (weight_count + batch_rows * sum(widths))


def _cache_path(cache: Cache, table: Table, spec: ColumnSpec, options: ModelOptions) -> Path:
    """Return the model's path in the cache. The key is the table's content and every setting that shapes a model."""
    recipe = __version__, RECIPE_VERSION, FORMAT_VERSION, options
    types = [(field.name, str(field.type), field.metadata) for field in table.schema]
    columns = spec.names, sorted(spec.forced), sorted(spec.kinds.items()), spec.label, spec.embed, spec.roles
    return cache.path("model", recipe, table.fingerprint(), types, columns)


def _load_cached(cache: Cache, path: Path, table: Table, spec: ColumnSpec) -> FittedModel | None:
    """Return None if the entry is absent, damaged or out of date."""
    if not cache.has(path):
        return None
    try:
        model = FittedModel.load(path)
        return model if model.space.is_current(table, spec.embed) else None
    except CoresetError:
        return None


def _load_given_model(given: FittedModel | Path | str, table: Table) -> FittedModel:
    """Apply the result of `fit`, or its file, to a table that has the same columns."""
    from coreset.features.alignment import align

    model = given if isinstance(given, FittedModel) else FittedModel.load(Path(given))
    register_inputs(model.inputs)
    alignment = align(model.space, table)
    for column in model.space.matched:
        if column.name not in alignment.sources:
            if column.name in alignment.retyped:
                cause = f'Column "{column.name}" has a different type in {table.name} than in the model from {given}'
            else:
                cause = f'{table.name} has no column "{column.name}", which the model from {given} needs'
            raise CoresetError(f"{cause}. Leave out ", Option("model"), " to fit a new model.")
    return replace(model.aligned_to(alignment), cached=True)
