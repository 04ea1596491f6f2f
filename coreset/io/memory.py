"""Tables of the data that a Python caller holds in memory: data frames, arrays, tensors, datasets and lists.

The chosen rows are given back in the caller's own type of container.
"""

import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
import pyarrow as pa

from coreset.arrays import IntArray
from coreset.errors import CoresetError
from coreset.io.arrow import ArrowTable
from coreset.io.interop import (
    ArrowArray,
    from_numpy,
    from_objects,
    from_strings,
    is_frame,
    is_instance_of,
    is_map_style_dataset,
    to_numpy,
)
from coreset.io.numpy import ArrayTable
from coreset.io.table import ExtraColumns, NativeRows, Table, unique_names
from coreset.io.torch_datasets import load_items

if TYPE_CHECKING:
    import datasets
    import pandas as pd
    import torch

TakeNative = Callable[[IntArray, Sequence[str]], NativeRows]  # Its arguments are the rows and the columns to drop.


def open_in_memory(data: Any) -> Table | None:
    """Open a container that holds all its rows. Return None for anything else, which may still be a stream of rows."""
    if isinstance(data, pa.Table):
        return ArrowTable(data)
    if is_instance_of(data, "pandas", "DataFrame", "Series"):
        return PandasTable(data)
    if is_instance_of(data, "torch", "Tensor") and data.layout != sys.modules["torch"].strided:
        from coreset.io.sparse import SparseTensorTable

        return SparseTensorTable(data)
    if isinstance(data, np.ndarray) or is_instance_of(data, "torch", "Tensor"):
        return _open_array(data)
    if is_instance_of(data, "scipy.sparse", "sparray", "spmatrix"):
        from coreset.io.sparse import SparseTable

        return SparseTable(data)
    if is_instance_of(data, "datasets", "Dataset"):
        return _open_hugging_face(data)
    if is_instance_of(data, "torch.utils.data", "Dataset"):
        return load_items(data) if is_map_style_dataset(data) else None
    if isinstance(data, list | tuple):
        is_stream_of_frames = bool(data) and all(map(is_frame, data))
        return None if is_stream_of_frames else _open_list(data)
    return _open_other_frame(data)


class ContainerTable(ArrowTable):
    """The Arrow form of a caller's container, with a function that takes rows from the container itself."""

    name = "the data"

    def __init__(self, data: pa.Table, format: str, take_native: TakeNative) -> None:
        super().__init__(data)
        self.format = format
        self._take_native = take_native

    def __getstate__(self) -> dict[str, object]:
        # A worker process only reads rows, so it needs no second copy of them in the caller's container.
        return self.__dict__ | {"_take_native": None}

    def subset(self, rows: IntArray, drop: Sequence[str] = ()) -> NativeRows:
        return self._take_native(rows, drop)


class PandasTable(ContainerTable):
    """A pandas data frame or series. Its index is not matched, but any named levels are written to outputs."""

    index: "pd.Index"

    def __init__(self, data: "pd.DataFrame | pd.Series") -> None:
        frame = data.to_frame() if data.ndim == 1 else data
        names = unique_names(frame.columns)
        self.index = frame.index

        def take_native(rows: IntArray, drop: Sequence[str]) -> NativeRows:
            chosen = data.take(rows)
            if drop and data.ndim == 2:
                return chosen.iloc[:, [name not in drop for name in names]]
            return chosen

        columns = [_from_series(series) for _, series in frame.items()]
        super().__init__(pa.Table.from_arrays(columns, names), "pandas", take_native)

    def export_chunks(
        self, rows: IntArray, drop: Sequence[str], extra: ExtraColumns, typed: bool
    ) -> Iterator[pa.Table]:
        named_levels = [
            (level, str(name)) for level, name in enumerate(self.index.names) if name and name not in self.schema.names
        ]
        offset = 0
        for chunk in super().export_chunks(rows, drop, extra, typed):
            index = self.index[rows[offset : offset + len(chunk)]]
            offset += len(chunk)
            for level, name in reversed(named_levels):
                chunk = chunk.add_column(0, name, _from_series(index.get_level_values(level).to_series()))
            yield chunk


def _from_series(series: "pd.Series") -> pa.Array:
    if is_instance_of(series.dtype, "pandas", "SparseDtype"):
        series = series.sparse.to_dense()
    if isinstance(series.dtype, np.dtype) and series.dtype.kind in "biufc":
        return from_numpy(series.to_numpy())
    array = from_objects(series)
    may_be_extension = isinstance(array.type, pa.ExtensionType) or pa.types.is_dictionary(array.type)
    if may_be_extension and isinstance(getattr(array.type, "value_type", array.type), pa.ExtensionType):
        # pandas' intervals and periods are easier to match as text than in their storage types.
        return from_objects(series.astype(str).where(series.notna()))
    return array


def _open_other_frame(data: object) -> Table | None:
    """Open a data frame or series of any other library that narwhals supports, such as Polars."""
    import narwhals

    wrapped = narwhals.from_native(data, pass_through=True, eager_only=True, allow_series=True)
    if not isinstance(wrapped, narwhals.DataFrame | narwhals.Series):
        return None
    frame = wrapped.to_frame() if isinstance(wrapped, narwhals.Series) else wrapped

    def take_native(rows: IntArray, drop: Sequence[str]) -> NativeRows:
        chosen = wrapped[rows]
        if isinstance(chosen, narwhals.DataFrame):
            chosen = chosen.drop(drop, strict=False)
        return chosen.to_native()

    return ContainerTable(from_frame(frame), str(wrapped.implementation), take_native)


def from_frame(data: Any) -> pa.Table:
    """Convert a data frame that narwhals supports. Arrow has no 128-bit integers, so those become text."""
    import narwhals

    frame = narwhals.from_native(data, eager_only=True)
    huge = [name for name, dtype in frame.schema.items() if dtype in (narwhals.Int128, narwhals.UInt128)]
    return frame.with_columns(frame[name].cast(narwhals.String) for name in huge).to_arrow()


def _open_hugging_face(dataset: "datasets.Dataset") -> Table:
    def take_native(rows: IntArray, drop: Sequence[str]) -> NativeRows:
        return dataset.select(rows).remove_columns([name for name in drop if name in dataset.column_names])

    return ContainerTable(dataset.with_format("arrow")[:], "Hugging Face dataset", take_native)


def _open_list(items: Sequence[Any]) -> Table:
    """Open a list of strings, of dicts, or of rows of any values."""

    def take_native(rows: IntArray, drop: Sequence[str]) -> NativeRows:
        chosen = [items[row] for row in rows.tolist()]
        if drop and all(isinstance(item, dict) for item in chosen):
            return [{key: value for key, value in item.items() if str(key) not in drop} for item in chosen]
        return chosen

    if all(isinstance(item, str) for item in items):
        data = pa.table({"text": from_strings(items)})
    elif all(isinstance(item, dict) for item in items):
        data = from_records(items)
    else:
        data = _from_object_array(np.array(items, object))
    return ContainerTable(data, "list", take_native)


def from_records(records: Sequence[Mapping[object, object]]) -> pa.Table:
    """Return an Arrow table with a column for each key that any of the records has."""
    keys = dict.fromkeys(key for record in records for key in record)
    return pa.table({str(key): from_objects([record.get(key) for record in records]) for key in keys})


def _from_object_array(array: np.ndarray) -> pa.Table:
    """Convert an array of Python objects. Each column gets the type of its own values."""
    columns = [array] if array.ndim == 1 else array.reshape(len(array), -1).T
    return pa.table({str(position): from_objects(column) for position, column in enumerate(columns)})


def _open_array(data: "np.ndarray | torch.Tensor") -> Table:
    if np.ma.is_masked(data):
        raise CoresetError("The array has masked values. Replace them with NaN by calling array.filled(numpy.nan).")
    if isinstance(data, np.ndarray) and data.dtype.names and data.dtype.hasobject:
        return _open_records(data, data.dtype.names)
    holds_objects = to_numpy(data).dtype.kind in "OT"  # "T" is NumPy's string type of variable length.
    if not holds_objects:
        return TensorTable(data)
    names = [str(position) for position in range(data.shape[-1])]

    def take_native(rows: IntArray, drop: Sequence[str]) -> NativeRows:
        return data[rows][:, ~np.isin(names, drop)] if drop else data[rows]

    return ContainerTable(_from_object_array(data.astype(object)), "array", take_native)


def _open_records(data: np.ndarray, fields: Sequence[str]) -> Table:
    """Open a structured array in which some fields hold Python objects, as `DataFrame.to_records` makes for text."""

    def take_native(rows: IntArray, drop: Sequence[str]) -> NativeRows:
        return data[rows][[name for name in fields if name not in drop]]

    return ContainerTable(pa.table({name: from_numpy(data[name]) for name in fields}), "array", take_native)


class TensorTable(ArrayTable):
    """One NumPy array or dense torch tensor."""

    def __init__(self, data: "np.ndarray | torch.Tensor") -> None:
        super().__init__({"": to_numpy(data)})
        self._data = data

    def subset(self, rows: IntArray, drop: Sequence[str] = ()) -> NativeRows:
        if isinstance(self._data, np.ndarray):
            chunks = self._take_from_array("", rows) if len(rows) else ()
            return self._drop_columns("", np.concatenate([self._data[:0], *chunks]), drop)
        chosen = self._data[rows.tolist()]
        return chosen[:, [name not in drop for name in self.schema.names]] if drop else chosen


def as_column(name: str, values: Any) -> ArrowArray:
    """Convert one value for each row, such as labels or weights, from any container. Messages call them `name`."""
    if isinstance(values, pa.Array | pa.ChunkedArray):
        return values
    if is_instance_of(values, "pandas", "Series"):
        return _from_series(values)
    if is_instance_of(values, "polars", "Series"):
        return from_frame(values.to_frame()).column(0)
    if isinstance(values, list | tuple):
        if any(isinstance(value, str) for value in values):
            return from_objects(values)
        if _are_tag_collections(values):
            return from_objects([None if tags is None else list(tags) for tags in values])
    array = to_dense(values)
    if is_indicator_matrix(array):
        return from_numpy(array.astype(bool))
    if array.ndim == 0 or array.size != len(array):
        raise CoresetError(f"The {name} needs one value for each row, but its shape is {array.shape}.")
    return from_numpy(np.ravel(array))


def to_dense(values: Any) -> np.ndarray:
    """Convert an array-like, a tensor or a sparse matrix."""
    return values.toarray() if is_instance_of(values, "scipy.sparse", "sparray", "spmatrix") else to_numpy(values)


def is_indicator_matrix(array: np.ndarray) -> bool:
    """Return whether this is scikit-learn's form of a multi-label target: a column of 0 and 1 for each label."""
    return array.ndim == 2 and array.shape[1] > 1 and bool(((array == 0) | (array == 1)).all())


def _are_tag_collections(values: Sequence[Any]) -> bool:
    """Return whether each row has a collection of tags. Lists that all hold one value are a column vector instead."""
    present = [value for value in values if value is not None]
    if not all(isinstance(value, list | tuple | set | frozenset) for value in present):
        return False
    return any(len(value) != 1 or isinstance(value, set | frozenset) for value in present)
