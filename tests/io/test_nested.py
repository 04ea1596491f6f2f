"""Columns of Arrow's rarer types."""

from uuid import UUID

import numpy as np
import pyarrow as pa
import pytest
from pyarrow import feather

import coreset
from coreset.sources import open_table

ROWS = 60
NUMBERS = np.random.default_rng(0).random((ROWS, 2, 3))
MAPS = [None, *([(1, row[0, 0]), (7, row[0, 1])] for row in NUMBERS[1:])]
STATES = pa.RunEndEncodedArray.from_arrays([20, 45, ROWS], ["idle", "busy", "off"])
TENSORS = pa.FixedShapeTensorArray.from_numpy_ndarray(NUMBERS)
EITHER = pa.UnionArray.from_sparse(pa.array([0, 1] * 30, pa.int8()), [pa.array(range(ROWS)), pa.array(["low"] * ROWS)])
OFFSETS = list(range(ROWS + 1))

# Each column, and what its last cell is matched as.
COLUMNS = {
    "map": (pa.array(MAPS, pa.map_(pa.int32(), pa.float64())), [{"key": k, "value": v} for k, v in MAPS[-1]]),
    "tensor": (TENSORS, NUMBERS[-1].ravel().tolist()),
    "run-end": (STATES, "off"),
    "union": (EITHER, "low"),
    "uuid": (pa.array([UUID(int=row).bytes for row in range(ROWS)], pa.uuid()), str(UUID(int=59))),
    "list view": (pa.array(NUMBERS[:, 0].tolist(), pa.list_view(pa.float64())), NUMBERS[-1, 0].tolist()),
    "list of unions": (pa.ListArray.from_arrays(OFFSETS, EITHER), ["low"]),
    "fixed list of unions": (pa.FixedSizeListArray.from_arrays(EITHER, 1), ["low"]),
    "list of tensors": (pa.ListArray.from_arrays(OFFSETS, TENSORS), [NUMBERS[-1].ravel().tolist()]),
    "struct": (pa.StructArray.from_arrays([STATES], ["state"]), "off"),
    "interval": (pa.array([(1, row % 3, 0) for row in range(ROWS)], pa.month_day_nano_interval()), "P1M2DT0S"),
}


@pytest.mark.parametrize("name", COLUMNS)
def test_a_rare_type_is_matched_by_its_values_and_written_as_it_was(tmp_path, name):
    column, last = COLUMNS[name]
    feather.write_feather(pa.table({"x": NUMBERS[:, 1, 1], "extra": column}), tmp_path / "data.arrow", chunksize=25)
    assert open_table(tmp_path / "data.arrow").take(np.array([0, ROWS - 1])).column(1).to_pylist()[1] == last
    chosen = coreset.select(tmp_path / "data.arrow", 10, encoder="pca", trials=2, refine=False)
    chosen.write(tmp_path / "out.arrow")
    written = feather.read_table(tmp_path / "out.arrow")["extra"]
    assert written.type == column.type
    assert written.to_pylist() == [column.to_pylist()[row] for row in chosen.indices]
