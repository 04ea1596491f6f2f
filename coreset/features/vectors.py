"""Text, image and vector columns as matrices."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from coreset.errors import CoresetError
from coreset.runtime.device import Means
from coreset.tables.bridge import Cells, raw_values, to_floats, whole
from coreset.tables.table import SPARSE_WIDTH, Table

_WIDEST_SPARSE = 1 << 15  # further columns are folded onto these


@dataclass(frozen=True)
class Embedder:
    """How a column's cells become rows of a matrix. It is stored with the model, so it holds none of them."""

    kind: str  # "text", "image" or "vector"
    width: int = 0
    model: str | None = None

    def __call__(self, cells: Cells, name: str, table: Table, means: Means) -> Any:
        """(rows, width) float32, dense or sparse."""
        if self.kind == "text":
            from sklearn.feature_extraction.text import HashingVectorizer

            hasher = HashingVectorizer(analyzer="char_wb", ngram_range=(3, 5), n_features=1 << 14, dtype=np.float32)
            return hasher.transform([str(cell or "") for cell in cells.to_pylist()])
        if pa.types.is_map(cells.type):
            return _sparse_rows(whole(cells), self.width)
        return _dense_rows(whole(cells), self.width, name)


def fit_embedder(kind: str, cells: Cells, field: pa.Field, model: str | None) -> Embedder:
    if kind != "vector":
        return Embedder(kind, model=model)
    if pa.types.is_map(field.type):
        return Embedder(kind, min(_WIDEST_SPARSE, int(field.metadata[SPARSE_WIDTH])))
    return Embedder(kind, pc.max(pc.list_value_length(cells)).as_py())


def nested_kind(cells: Cells) -> str:
    """Lists of numbers of one length are vectors. Other nested values are matched by their text."""
    kind = cells.type
    if not pa.types.is_nested(kind):
        return "ignored"
    if pa.types.is_map(kind):
        return "vector" if kind.key_type == pa.int32() and pa.types.is_floating(kind.item_type) else "text"
    item = getattr(kind, "value_type", pa.null())
    if not (pa.types.is_floating(item) or pa.types.is_integer(item) or pa.types.is_boolean(item)):
        return "text"
    lengths = set(pc.list_value_length(cells).unique().to_pylist()) - {None, 0}
    return "vector" if len(lengths) == 1 else "text"


def _dense_rows(cells: pa.Array, width: int, name: str) -> Any:
    """A missing vector, and a missing number within one, is zero."""
    lengths = np.nan_to_num(to_floats(pc.list_value_length(cells)))
    if len(odd := lengths[(lengths != width) & (lengths > 0)]):
        raise CoresetError(f'Column "{name}" has vectors of {width} and of {odd[0]:.0f} numbers. Try --ignore.')
    flat = cells.flatten()
    values = raw_values(flat, np.float32) if flat.type == pa.float32() and not flat.null_count else to_floats(flat)
    if not np.isfinite(values).all():
        values = np.nan_to_num(values, posinf=0, neginf=0)
    if lengths.all():
        return values.reshape(-1, width).astype(np.float32, copy=False)
    rows = np.zeros((len(cells), width), np.float32)
    rows[lengths > 0] = values.reshape(-1, width)
    return rows


def _sparse_rows(cells: pa.MapArray, width: int) -> Any:
    from scipy.sparse import csr_array

    offsets = raw_values(cells.offsets, np.int32)
    entries = slice(offsets[0], offsets[-1])
    values = np.nan_to_num(to_floats(cells.items)[entries], posinf=0, neginf=0).astype(np.float32)
    rows = csr_array(
        (values, raw_values(cells.keys, np.int32)[entries] % width, offsets - offsets[0]), (len(cells), width)
    )
    rows.sum_duplicates()
    return rows
