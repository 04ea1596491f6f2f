"""Text, image and vector columns as matrices."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from hashlib import sha256
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from coreset.errors import CoresetError
from coreset.features.boilerplate import Boilerplate, find_boilerplate, without_boilerplate
from coreset.features.embeddings import content_keys, count_cut, embeddings_of
from coreset.features.image import is_image
from coreset.features.magnitudes import Magnitudes, fit_magnitudes
from coreset.features.model_files import Pretrained, find_model
from coreset.features.ngrams import fit_rarity, ngram_rows
from coreset.features.table_sample import TableSample
from coreset.features.text import is_binary, or_else, texts_of
from coreset.io.interop import ArrowArray, combine_chunks, from_numpy, to_floats, view_values
from coreset.io.table import IMAGE_PATHS_KEY, SPARSE_WIDTH_KEY, Table
from coreset.io.value_formats import is_missing
from coreset.runtime.context import EmbeddingRuntime

_WIDEST_SPARSE = 1 << 15  # further columns are folded onto these


@dataclass(frozen=True)
class Embedder:
    """How a column's cells become rows of a matrix. It is stored with the model, so it holds none of them."""

    kind: str  # "text", "image" or "vector"
    width: int = 0  # of a vector, or of a pretrained model's embedding
    model: str | None = None  # the pretrained one's name,
    model_digest: str = ""  # and a hash of its files
    idf: NDArray[np.float32] | None = None  # the n-grams' weights, for text with no such model
    image_digest: str = ""  # a hash of the image files that the parent's column names
    roles: Sequence[str] = ()  # those that are matched in a chat, if not all are
    boilerplate: Boilerplate | None = None  # hashes of the text that most rows share
    scaler: Magnitudes | None = None  # of a vector's numbers

    def __call__(self, cells: ArrowArray, name: str, table: Table, means: EmbeddingRuntime) -> Any:
        """(rows, width) float32, dense or sparse."""
        cells = self.preprocess(cells)
        if self.idf is not None:
            return ngram_rows(cells, self.idf)
        if self.model is not None:
            return self._embeddings(cells, table, means)
        rows = _plain_rows(cells, self.width, name)
        return self.scaler(rows) if self.scaler else rows.astype(np.float32, copy=False)

    def preprocess(self, cells: ArrowArray) -> ArrowArray:
        """Of a text, what the roles said less the boilerplate, unless it has nothing else."""
        if self.kind != "text":
            return cells
        texts = texts_of(cells, self.roles)
        return or_else(without_boilerplate(texts, self.boilerplate), texts)

    def count_truncated(self, cells: ArrowArray, table: Table, means: EmbeddingRuntime) -> int:
        """How many of the texts are longer than the pretrained model reads."""
        texts = list(present_cells("text", self.preprocess(cells)).values())
        return count_cut(find_model(str(self.model), ["text"]), texts, table, means) if texts else 0

    def is_current(self, name: str, table: Table, model: Pretrained | None) -> bool:
        """Whether all that the table's fingerprint leaves out is as it was: the model's files, and the images."""
        is_same_model = model is None or (model.name, model.digest) == (self.model, self.model_digest)
        return is_same_model and self.image_digest == _linked(self.kind, name, table)

    def _embeddings(self, cells: ArrowArray, table: Table, means: EmbeddingRuntime) -> NDArray[np.float32]:
        """A missing cell is all zeros."""
        model = find_model(str(self.model), [self.kind])
        if model.digest != self.model_digest:
            raise CoresetError(f"{self.model} has changed since the --model file was made. Run 'coreset fit' again.")
        rows, present = np.zeros((len(cells), self.width), np.float32), present_cells(self.kind, cells)
        if present:
            rows[list(present)] = embeddings_of(model, list(present.values()), table, means)
        return rows


def fit_embedder(
    kind: str,
    name: str,
    sample: TableSample,
    model: Pretrained | None,
    means: EmbeddingRuntime,
    roles: Sequence[str] = (),
) -> Embedder:
    cells, field, embedder = sample.cells[name], sample.table.schema.field(name), Embedder(kind)
    if kind == "text":
        embedder = Embedder(kind, roles=roles, boilerplate=find_boilerplate(texts_of(cells, roles)))
        cells = embedder.preprocess(cells)
    if model is not None:
        if not (present := present_cells(kind, cells)):
            raise CoresetError(f'Column "{name}" is empty, so there is nothing to embed. Try --ignore.')
        linked = _linked(kind, name, sample.table)  # first, so that a missing file stops the run at once
        width = embeddings_of(model, list(present.values()), sample.table, means).shape[1]
        return replace(embedder, width=width, model=model.name, model_digest=model.digest, image_digest=linked)
    if kind == "text":
        return replace(embedder, idf=fit_rarity(cells))
    is_sparse = pa.types.is_map(field.type)
    width = min(_WIDEST_SPARSE, int(field.metadata[SPARSE_WIDTH_KEY])) if is_sparse else vector_width(cells)
    return Embedder(kind, width, scaler=fit_magnitudes(_plain_rows(cells, width, name)))


def vector_width(cells: ArrowArray) -> int:
    return int(pc.max(pc.list_value_length(flat_lists(cells))).as_py())


def flat_lists(cells: ArrowArray) -> pa.Array:
    """Lists of lists, such as a pose's points, as one list a row."""
    cells = combine_chunks(cells)
    if not (_is_list(cells.type) and _is_list(cells.type.value_type)):
        return cells
    inner = cells.flatten()
    offsets = _offsets(inner)[_offsets(cells)]
    return flat_lists(pa.LargeListArray.from_arrays(from_numpy(offsets), inner.flatten()))


def _is_list(kind: pa.DataType) -> bool:
    return bool(pa.types.is_list(kind) or pa.types.is_large_list(kind) or pa.types.is_fixed_size_list(kind))


def _offsets(lists: pa.Array) -> NDArray[np.int64]:
    """Where each list starts among the flattened items, and where the last ends."""
    lengths = np.nan_to_num(to_floats(pc.list_value_length(lists)))
    return np.append(0, lengths.cumsum()).astype(np.int64)


def present_cells(kind: str, cells: ArrowArray) -> dict[int, Any]:
    """The texts, paths or files' bytes that are not missing, by their rows."""
    values = (cells if kind == "image" and is_binary(cells.type) else texts_of(cells)).to_pylist()
    return {row: own for row, own in enumerate(values) if own and not (isinstance(own, str) and is_missing(own))}


def _linked(kind: str, name: str, table: Table) -> str:
    """A folder's own fingerprint covers its images, as a table's covers the bytes in its cells."""
    field = table.schema.field(name)
    if kind != "image" or is_binary(field.type) or IMAGE_PATHS_KEY in (field.metadata or {}):
        return ""
    digest = sha256()
    for batch in table.batches(table.batch_size, 0, [name]):
        digest.update(content_keys(kind, list(present_cells(kind, batch[name]).values()), table).tobytes())
    return digest.hexdigest()


def nested_kind(cells: ArrowArray) -> str:
    """Lists of equally many numbers, at any depth, are vectors. Other nested values are text, and bytes images."""
    kind = cells.type
    if not pa.types.is_nested(kind):
        probe = cells.drop_null()[:16].to_pylist() if is_binary(kind) else []
        return "image" if 2 * sum(map(is_image, probe)) > len(probe) else "ignored"
    if pa.types.is_map(kind):
        return "vector" if kind.key_type == pa.int32() and pa.types.is_floating(kind.item_type) else "text"
    cells = flat_lists(cells)
    item = getattr(cells.type, "value_type", pa.null())
    if not (pa.types.is_floating(item) or pa.types.is_integer(item) or pa.types.is_boolean(item)):
        return "text"
    lengths = set(pc.list_value_length(cells).unique().to_pylist()) - {None, 0}
    return "vector" if len(lengths) == 1 else "text"


def _plain_rows(cells: ArrowArray, width: int, name: str) -> Any:
    if pa.types.is_map(cells.type):
        return _sparse_rows(combine_chunks(cells), width)
    return _dense_rows(flat_lists(cells), width, name)


def _dense_rows(cells: pa.Array, width: int, name: str) -> Any:
    """A missing vector, and a missing number within one, is zero."""
    lengths = np.nan_to_num(to_floats(pc.list_value_length(cells)))
    if len(odd := lengths[(lengths != width) & (lengths > 0)]):
        raise CoresetError(f'Column "{name}" has vectors of {width} and of {odd[0]:.0f} numbers. Try --ignore.')
    flat = cells.flatten()
    values = view_values(flat, np.float32) if flat.type == pa.float32() and not flat.null_count else to_floats(flat)
    if not np.isfinite(values).all():
        values = np.nan_to_num(values, posinf=0, neginf=0)
    if lengths.all():
        return values.reshape(-1, width)
    rows = np.zeros((len(cells), width), values.dtype)
    rows[lengths > 0] = values.reshape(-1, width)
    return rows


def _sparse_rows(cells: pa.MapArray, width: int) -> Any:
    from scipy.sparse import csr_array

    offsets = view_values(cells.offsets, np.int32)
    entries = slice(offsets[0], offsets[-1])
    values = np.nan_to_num(to_floats(cells.items)[entries], posinf=0, neginf=0)
    rows = csr_array(
        (values, view_values(cells.keys, np.int32)[entries] % width, offsets - offsets[0]), (len(cells), width)
    )
    rows.sum_duplicates()
    return rows
