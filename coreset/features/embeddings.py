"""Get the embeddings of texts and images from a cache that is keyed by their content, and compute only what it lacks.

Embeddings go to the run's temporary cache, so that no run embeds a cell twice, and to the user's cache if it is on.
A cache file holds two tensors: the content hashes ("keys"), and an embedding for each ("vectors").
"""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import lru_cache
from hashlib import sha256
from pathlib import Path
from threading import Lock

import numpy as np
from safetensors import SafetensorError, safe_open
from safetensors.numpy import save

from coreset.arrays import BoolArray, Float32Array, HashArray, IntArray
from coreset.features.image import image_digest
from coreset.features.pretrained_files import PretrainedModel
from coreset.features.pretrained_networks import Cell, EmbeddedBatch, Float16Array, run_model
from coreset.io.files import FILES_PER_HASHING_TASK
from coreset.io.table import Table
from coreset.runtime.compute import thread_map
from coreset.runtime.context import EmbeddingRuntime
from coreset.runtime.progress import report_progress
from coreset.runtime.storage import Cache

_CACHE_VERSION = 3  # Raise it whenever the same model would give other embeddings.
_ROWS_PER_FILE = 2_048  # An interrupted run loses at most about this many embeddings.
_MAX_ROWS_READ_SINGLY = 64  # For more rows than this, reading the whole file is quicker.

# One caller's batches already fill the cores, and the next caller can reuse what the first has cached.
_embedding_lock = Lock()


def embed_cells(model: PretrainedModel, cells: Sequence[Cell], table: Table, runtime: EmbeddingRuntime) -> Float32Array:
    """Return the embeddings of one or more cells, with shape (cells, width). Equal cells are embedded once."""
    vectors = _load_or_compute(model, cells, table, runtime)
    if model.kind == "text":
        vectors = vectors[:, :-1]  # The last value says whether the text was truncated.
    return vectors.astype(np.float32)


def count_truncated(model: PretrainedModel, texts: Sequence[Cell], table: Table, runtime: EmbeddingRuntime) -> int:
    """Count the texts that are longer than the model reads. The cache records this, so no model need be loaded."""
    is_truncated = _load_or_compute(model, texts, table, runtime)[:, -1]
    return int(np.count_nonzero(is_truncated))


def content_hashes(kind: str, cells: Sequence[Cell], table: Table, jobs: int = 1) -> HashArray:
    """Hash each text or image. An image's hash depends on its bytes, and not on its path."""

    def hash_images(start: int) -> bytes:
        return b"".join(image_digest(cell, table)[:8] for cell in cells[start : start + FILES_PER_HASHING_TASK])

    if kind == "text":
        return np.frombuffer(b"".join(sha256(str(cell).encode()).digest()[:8] for cell in cells), np.uint64)
    starts = range(0, len(cells), FILES_PER_HASHING_TASK)
    return np.frombuffer(b"".join(thread_map(hash_images, starts, jobs)), np.uint64)


def _load_or_compute(
    model: PretrainedModel, cells: Sequence[Cell], table: Table, runtime: EmbeddingRuntime
) -> Float16Array:
    """Return the vector of each cell, in the form that `run_model` gives and the cache holds."""
    hashes = content_hashes(model.kind, cells, table, runtime.jobs)
    keys, first_cells, key_indices = np.unique(hashes, return_index=True, return_inverse=True)
    prefix = "embeddings-" + sha256(repr((_CACHE_VERSION, model.digest, runtime.device)).encode()).hexdigest()[:16]
    with _embedding_lock:
        caches = [cache for cache in (runtime.shared.temporary_cache, runtime.cache) if cache]
        is_missing = np.ones(len(keys), bool)
        batches = [batch for cache in caches for batch in _read_cached(cache, prefix, keys, is_missing)]
        missing = np.flatnonzero(is_missing)
        if len(missing):
            report_progress("Embedding", 0, len(missing))
            computed = run_model(model, [cells[index] for index in first_cells[missing]], table, runtime)
            for indices, vectors in _group_into_files(computed, len(missing)):
                _write_cached(caches, prefix, keys[missing[indices]], vectors)
                batches.append(EmbeddedBatch(missing[indices], vectors))
    indices, vectors = _concatenate(batches)
    return vectors[np.argsort(indices)[key_indices]]


def _read_cached(cache: Cache, prefix: str, keys: HashArray, is_missing: BoolArray) -> Iterator[EmbeddedBatch]:
    """Yield what the cache has for the missing ones of the sorted keys, and clear their flags in `is_missing`.

    A damaged file is skipped.
    """
    if not is_missing.any():
        return
    for path in cache.paths(prefix):
        with suppress(SafetensorError, OSError):
            file_keys = _read_keys(path)
            indices = np.searchsorted(keys, file_keys).clip(max=len(keys) - 1)
            file_rows = np.flatnonzero((keys[indices] == file_keys) & is_missing[indices])
            if len(file_rows) and cache.has(path):
                yield EmbeddedBatch(indices[file_rows], _read_vectors(path, file_rows))
                is_missing[indices[file_rows]] = False


@lru_cache(2_048)
def _read_keys(path: Path) -> HashArray:
    """Return a file's keys. They can be remembered, because the file's name is a hash of them."""
    with safe_open(path, "numpy") as file:
        return np.array(file.get_tensor("keys"))


def _read_vectors(path: Path, rows: IntArray) -> Float16Array:
    with safe_open(path, "numpy") as file:
        if len(rows) > _MAX_ROWS_READ_SINGLY:
            return np.asarray(file.get_tensor("vectors")[rows])
        vectors = file.get_slice("vectors")
        return np.vstack([vectors[row : row + 1] for row in rows.tolist()])


def _write_cached(caches: list[Cache], prefix: str, keys: HashArray, vectors: Float16Array) -> None:
    content = save({"keys": keys, "vectors": vectors})
    for cache in caches:
        cache.keep(cache.path(prefix, keys.tobytes()), content)


def _group_into_files(batches: Iterator[EmbeddedBatch], total_rows: int) -> Iterator[EmbeddedBatch]:
    """Join small batches into ones of a file's size, and report the progress."""
    pending = []
    done_rows = yielded_rows = 0
    for batch in batches:
        pending.append(batch)
        done_rows += len(batch.indices)
        report_progress("Embedding", done_rows, total_rows)
        if done_rows - yielded_rows >= _ROWS_PER_FILE or done_rows == total_rows:
            yield _concatenate(pending)
            pending = []
            yielded_rows = done_rows


def _concatenate(batches: list[EmbeddedBatch]) -> EmbeddedBatch:
    indices = np.concatenate([batch.indices for batch in batches])
    return EmbeddedBatch(indices, np.vstack([batch.vectors for batch in batches]))
