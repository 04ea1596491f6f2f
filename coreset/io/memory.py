"""Data that Python already holds. Its rows go back in the caller's own type."""

import sys
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from coreset.arrays import IntArray
from coreset.errors import CoresetError
from coreset.io.arrow import ArrowTable
from coreset.io.interop import from_numpy, from_objects, from_strings, is_instance_of
from coreset.io.numpy import ArrayTable, object_columns
from coreset.io.sparse import SparseTable, SparseTensor
from coreset.io.table import ExtraColumns, Table, unique_names


def is_frame(data: object) -> bool:
    return is_instance_of(data, "pandas", "DataFrame") or (
        hasattr(data, "__arrow_c_stream__") and hasattr(data, "schema")
    )


def open_memory(data: Any) -> Table | None:
    """None for what does not hold its rows, and may yet be a stream of them."""
    if isinstance(data, pa.Table):
        return ArrowTable(data)
    if is_instance_of(data, "pandas", "DataFrame", "Series"):
        return PandasTable(data)
    if is_instance_of(data, "torch", "Tensor") and data.layout != sys.modules["torch"].strided:
        return SparseTensor(data)
    if isinstance(data, np.ndarray) or is_instance_of(data, "torch", "Tensor"):
        return _open_array(data)
    if is_instance_of(data, "scipy.sparse", "sparray", "spmatrix"):
        return SparseTable(data)
    if is_instance_of(data, "datasets", "Dataset"):
        return _open_hugging_face(data)
    if is_instance_of(data, "torch.utils.data", "Dataset"):
        return None if is_instance_of(data, "torch.utils.data", "IterableDataset") else TorchDataset(data)
    if isinstance(data, list | tuple):
        return None if data and all(map(is_frame, data)) else _open_list(data)
    return _open_frame(data)


class Held(ArrowTable):
    """An Arrow view of some other container."""

    name = "the data"

    def __init__(self, data: pa.Table, format: str, cut: Callable[[IntArray, Sequence[str]], Any]) -> None:
        super().__init__(data)
        self.format, self.cut = format, cut

    def __getstate__(self) -> dict[str, Any]:
        return self.__dict__ | {"cut": None}  # a worker reads rows and gives none back

    def subset(self, rows: IntArray, drop: Sequence[str] = ()) -> Any:
        return self.cut(rows, drop)


class PandasTable(Held):
    """The index is not matched. One with a name is data all the same, and is written."""

    def __init__(self, data: Any) -> None:
        frame = data.to_frame() if data.ndim == 1 else data
        names, self.index = unique_names(frame.columns), frame.index

        def cut(rows: IntArray, drop: Sequence[str]) -> Any:
            chosen = data.take(rows)
            return chosen.iloc[:, [name not in drop for name in names]] if drop and data.ndim == 2 else chosen

        super().__init__(pa.Table.from_arrays([pandas_column(own) for _, own in frame.items()], names), "pandas", cut)

    def export_chunks(
        self, rows: IntArray, drop: Sequence[str], extra: ExtraColumns, typed: bool
    ) -> Iterator[pa.Table]:
        levels = [(at, str(name)) for at, name in enumerate(self.index.names) if name and name not in self.schema.names]
        done = 0
        for piece in super().export_chunks(rows, drop, extra, typed):
            index, done = self.index[rows[done : done + len(piece)]], done + len(piece)
            for level, name in reversed(levels):
                piece = piece.add_column(0, name, pandas_column(index.get_level_values(level).to_series()))
            yield piece


def pandas_column(column: Any) -> pa.Array:
    if is_instance_of(column.dtype, "pandas", "SparseDtype"):
        column = column.sparse.to_dense()
    if isinstance(column.dtype, np.dtype) and column.dtype.kind in "biufc":
        return from_numpy(column.to_numpy())
    cells = from_objects(column)
    is_opaque = isinstance(cells.type, pa.ExtensionType) or pa.types.is_dictionary(cells.type)
    if is_opaque and isinstance(getattr(cells.type, "value_type", cells.type), pa.ExtensionType):
        return from_objects(column.astype(str).where(column.notna()))  # intervals and periods read best as text
    return cells


def _open_frame(data: Any) -> Table | None:
    import narwhals

    own = narwhals.from_native(data, pass_through=True, eager_only=True, allow_series=True)
    if not isinstance(own, narwhals.DataFrame | narwhals.Series):
        return None
    frame = own.to_frame() if isinstance(own, narwhals.Series) else own

    def cut(rows: IntArray, drop: Sequence[str]) -> Any:
        chosen = own[rows]
        return (chosen.drop(drop, strict=False) if isinstance(chosen, narwhals.DataFrame) else chosen).to_native()

    return Held(frame.to_arrow(), str(own.implementation), cut)


def _open_hugging_face(data: Any) -> Table:
    def cut(rows: IntArray, drop: Sequence[str]) -> Any:
        return data.select(rows).remove_columns([name for name in drop if name in data.column_names])

    return Held(data.with_format("arrow")[:], "Hugging Face data set", cut)


def _open_list(data: Sequence[Any]) -> Table:
    def cut(rows: IntArray, drop: Sequence[str]) -> list[Any]:
        return [data[row] for row in rows.tolist()]

    if all(isinstance(item, str) for item in data):
        return Held(pa.table({"text": from_strings(data)}), "list", cut)
    if all(isinstance(item, dict) for item in data):
        return Held(records_table(data), "list", cut)
    return Held(object_columns(np.array(data, object)), "list", cut)


def records_table(records: Sequence[dict[Any, Any]]) -> pa.Table:
    names = dict.fromkeys(name for record in records for name in record)
    return pa.table({str(name): from_objects([record.get(name) for record in records]) for name in names})


def to_numpy(data: Any) -> np.ndarray:
    if not is_instance_of(data, "torch", "Tensor"):
        return data if isinstance(data, np.memmap) else np.asarray(data)
    tensor = data.detach().cpu()
    return (tensor.float() if tensor.is_floating_point() and tensor.element_size() < 4 else tensor).numpy()


def _open_array(data: Any) -> Table:
    if np.ma.is_masked(data):
        raise CoresetError("The array has masked values. Make them NaN with array.filled(numpy.nan).")
    if to_numpy(data).dtype.kind not in "OT":
        return OwnArray(data)
    names = [str(at) for at in range(data.shape[-1])]
    columns = object_columns(data.astype(object))
    return Held(columns, "array", lambda rows, drop: data[rows][:, ~np.isin(names, drop)] if drop else data[rows])


class OwnArray(ArrayTable):
    """A NumPy array or a torch tensor."""

    def __init__(self, data: Any) -> None:
        super().__init__({"": to_numpy(data)})
        self.data = data

    def subset(self, rows: IntArray, drop: Sequence[str] = ()) -> Any:
        if isinstance(self.data, np.ndarray):
            return self.less("", np.concatenate([self.data[:0], *(self.picked("", rows) if len(rows) else ())]), drop)
        chosen = self.data[rows.tolist()]
        return chosen[:, [name not in drop for name in self.schema.names]] if drop else chosen


class TorchDataset(ArrayTable):
    """Items x or (x, y). They are fetched once, since a data set with random transforms gives new ones each time."""

    name = "the data set"
    format = "torch data set"
    suffix = ".npz"

    def __init__(self, data: Any) -> None:
        if not hasattr(data, "__len__") or not len(data):
            raise CoresetError("A torch data set needs a length, some items, and access to them by position.")
        arrays = {name: np.empty((len(data), *part.shape), part.dtype) for name, part in _parts(data[0]).items()}
        for row in range(len(data)):
            for name, part in _parts(data[row]).items():
                if name not in arrays or part.shape != arrays[name].shape[1:]:
                    raise CoresetError(f"Item {row} of the data set differs in shape from item 0. Resize them alike.")
                arrays[name] = arrays[name].astype(np.result_type(arrays[name], part), copy=False)
                arrays[name][row] = part
        super().__init__(arrays)
        self.data, self.label = data, "y" if "y" in self.schema.names else None

    def subset(self, rows: IntArray, drop: Sequence[str] = ()) -> Any:
        return sys.modules["torch.utils.data"].Subset(self.data, rows.tolist())


def _parts(item: Any) -> dict[str, np.ndarray]:
    values = item if isinstance(item, tuple | list) else [item]
    named = item if isinstance(item, dict) else dict(zip(("x", "y"), values, strict=False))
    parts = {str(name): to_numpy(value) for name, value in named.items()}
    return {name: part.reshape(()) if part.size == 1 else part for name, part in parts.items()}
