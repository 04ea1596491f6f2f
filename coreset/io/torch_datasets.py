"""Tables of torch datasets, whose items may be slow to load. The chosen rows are given back as a `Subset`."""

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, TypeAlias

import numpy as np
import pyarrow as pa

from coreset.arrays import IntArray
from coreset.errors import CoresetError, Option
from coreset.io.interop import to_numpy
from coreset.io.numpy import ArrayTable, NamedArrays
from coreset.io.table import ExtraColumns, NativeRows

if TYPE_CHECKING:
    import torch

Items: TypeAlias = "torch.utils.data.Dataset | Sequence[object]"

POSITION_COLUMN = "position"  # This is the only column of a dataset whose items are not loaded.


class TorchDatasetTable(ArrayTable):
    """A map-style torch dataset. It has columns for the parts of its items in `arrays`, or else only their position."""

    name = "the dataset"
    format = "torch dataset"
    suffix = ".npz"

    def __init__(self, dataset: Items, arrays: NamedArrays, is_complete: bool = True) -> None:
        super().__init__(arrays or {POSITION_COLUMN: np.arange(_count_items(dataset))})
        self._dataset = dataset
        self._is_complete = is_complete
        self.has_item_columns = bool(arrays)
        self.label = "y" if "y" in self.schema.names else None

    def subset(self, rows: IntArray, drop: Sequence[str] = ()) -> NativeRows:
        from torch.utils.data import Subset

        return Subset(self._dataset, rows.tolist())

    def export_chunks(
        self, rows: IntArray, drop: Sequence[str], extra: ExtraColumns, typed: bool
    ) -> Iterator[pa.Table]:
        if self._is_complete or not len(rows):
            return super().export_chunks(rows, drop, extra, typed)
        return load_items(self.subset(rows)).export_chunks(np.arange(len(rows)), drop, extra, typed)


def open_without_loading(dataset: Items) -> TorchDatasetTable:
    """Open a dataset for which the caller gives all that is to be matched, so that no item has to be loaded."""
    return TorchDatasetTable(dataset, {}, is_complete=False)


def load_items(dataset: Items, skip_ragged: bool = False) -> TorchDatasetTable:
    """Open a dataset whose items are x, (x, y) or dicts.

    Each item is fetched once and kept, because random transforms would give different values on every pass. A part
    whose shape differs between items is refused, or with `skip_ragged` is left out.
    """
    count = _count_items(dataset)
    first_item = _item_arrays(dataset[0])
    arrays = {name: np.empty((count, *value.shape), value.dtype) for name, value in first_item.items()}
    for row in range(count):
        item = _item_arrays(dataset[row]) if row else first_item
        ragged = [name for name in arrays if name not in item or item[name].shape != arrays[name].shape[1:]]
        if not skip_ragged and (ragged or item.keys() != arrays.keys()):
            problem = f"Item {row} of the dataset differs in shape from item 0."
            raise CoresetError(f"{problem} Resize the items to one shape, or pass ", Option("features"), ".")
        for name in ragged:
            del arrays[name]
        for name in arrays:
            arrays[name] = arrays[name].astype(np.result_type(arrays[name], item[name]), copy=False)
            arrays[name][row] = item[name]
    return TorchDatasetTable(dataset, arrays, is_complete=len(arrays) == len(first_item))


def _count_items(dataset: Items) -> int:
    if not hasattr(dataset, "__len__") or not len(dataset):
        raise CoresetError("The torch dataset is empty, or has no length. Give one with __len__ and __getitem__.")
    return len(dataset)


def _item_arrays(item: object) -> dict[str, np.ndarray]:
    """Return the parts of an item by name. A part with one element becomes a scalar."""
    if isinstance(item, dict):
        parts = item
    elif isinstance(item, tuple | list):
        parts = dict(zip(("x", "y"), item, strict=False))
    else:
        parts = {"x": item}
    arrays = {str(name): to_numpy(value) for name, value in parts.items()}
    return {name: array.reshape(()) if array.size == 1 else array for name, array in arrays.items()}
