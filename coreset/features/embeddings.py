"""Embeddings by content: read from the run's own folder or from the cache, and only failing that computed."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import lru_cache
from hashlib import sha256
from pathlib import Path
from threading import Lock
from typing import Any

import numpy as np
from numpy.typing import NDArray
from safetensors import SafetensorError, safe_open
from safetensors.numpy import save

from coreset.features.image import image_bytes
from coreset.features.model_files import Pretrained
from coreset.features.pretrained import Places, Vectors, embed
from coreset.io.table import Table
from coreset.runtime.cache import Cache
from coreset.runtime.context import EmbeddingRuntime
from coreset.runtime.progress import report_progress

Keys = NDArray[np.uint64]

_RECIPE = 3  # raise it when the same model would give other embeddings
_ROWS_A_FILE = 2_048  # an interrupted run loses at most these
_embedding = Lock()  # one caller's batches fill the cores, and the next finds what it has left


def embeddings_of(
    model: Pretrained, cells: Sequence[Any], table: Table, means: EmbeddingRuntime
) -> NDArray[np.float32]:
    """A row for each cell, of which there is at least one. Equal cells are embedded once."""
    stored = _stored(model, cells, table, means)
    return (stored[:, :-1] if model.kind == "text" else stored).astype(np.float32)


def count_cut(model: Pretrained, texts: Sequence[str], table: Table, means: EmbeddingRuntime) -> int:
    """How many are longer than the model reads. That is stored with the embeddings, so a cached run knows it too."""
    return int(np.count_nonzero(_stored(model, texts, table, means)[:, -1]))


def _stored(model: Pretrained, cells: Sequence[Any], table: Table, means: EmbeddingRuntime) -> Vectors:
    keys, firsts, which = np.unique(content_keys(model.kind, cells, table), return_index=True, return_inverse=True)
    family = "embeddings-" + sha256(repr((_RECIPE, model.digest, means.device)).encode()).hexdigest()[:16]
    with _embedding:
        stores, is_missing = [means.scratch.cache, *filter(None, [means.cache])], np.ones(len(keys), bool)
        found = [part for store in stores for part in _recall(store, family, keys, is_missing)]
        if len(missing := np.flatnonzero(is_missing)):
            report_progress("Embedding", 0, len(missing))
            batches = embed(model, [cells[at] for at in firsts[missing]], table, means)
            for places, vectors in _in_runs(batches, len(missing)):
                _keep(stores, family, keys[missing[places]], vectors)
                found.append((missing[places], vectors))
    order = np.argsort(np.concatenate([places for places, _ in found]))
    return np.vstack([vectors for _, vectors in found])[order[which]]


def content_keys(kind: str, cells: Sequence[Any], table: Table) -> Keys:
    """An image is known by its bytes, wherever it lies."""
    contents = (cell.encode() if kind == "text" else image_bytes(cell, table) for cell in cells)
    return np.frombuffer(b"".join(sha256(content).digest()[:8] for content in contents), np.uint64)


def _recall(store: Cache, family: str, keys: Keys, is_missing: NDArray[np.bool_]) -> Iterator[tuple[Places, Vectors]]:
    """Those of the sorted keys that the store has, which it strikes off `is_missing`. A damaged file is passed over."""
    for path in store.paths(family) if is_missing.any() else ():
        with suppress(SafetensorError, OSError):
            held = _keys_in(path)
            places = np.searchsorted(keys, held).clip(max=len(keys) - 1)
            if len(rows := np.flatnonzero((keys[places] == held) & is_missing[places])) and store.has(path):
                yield places[rows], _vectors_in(path, rows)
                is_missing[places[rows]] = False


@lru_cache(2_048)
def _keys_in(path: Path) -> Keys:
    """A file is named for its keys, so they never change."""
    with safe_open(path, "numpy") as file:
        return np.array(file.get_tensor("keys"))


def _vectors_in(path: Path, rows: Places) -> Vectors:
    with safe_open(path, "numpy") as file:
        if len(rows) > _ROWS_A_FILE // 32:
            return np.asarray(file.get_tensor("vectors")[rows])
        vectors = file.get_slice("vectors")
        return np.vstack([vectors[row : row + 1] for row in rows.tolist()])


def _in_runs(batches: Iterator[tuple[Places, Vectors]], total: int) -> Iterator[tuple[Places, Vectors]]:
    """Small batches joined into a file's worth."""
    run, done, given = [], 0, 0
    for batch in batches:
        run.append(batch)
        done += len(batch[0])
        report_progress("Embedding", done, total)
        if done - given >= _ROWS_A_FILE or done == total:
            yield np.concatenate([places for places, _ in run]), np.vstack([vectors for _, vectors in run])
            run, given = [], done


def _keep(stores: list[Cache], family: str, keys: Keys, vectors: Vectors) -> None:
    content = save({"keys": keys, "vectors": vectors})
    for store in stores:
        store.keep(store.path(family, keys.tobytes()), content)
