import json
import string
import struct
from datetime import datetime

import pyarrow as pa
import pytest
from pyarrow import parquet

from coreset.io.write import default_output
from coreset.sources import open_table

deltalake = pytest.importorskip("deltalake")


@pytest.mark.parametrize("remote", [False, True])
def test_the_current_version_gives_the_rows_that_parquet_does(request, tmp_path, parcels, choose, expected, remote):
    location = "s3://lake/parcels" if remote and request.getfixturevalue("s3") else tmp_path / "parcels"
    deltalake.write_deltalake(location, parcels[:50])
    deltalake.write_deltalake(location, parcels[:200], mode="overwrite")
    deltalake.write_deltalake(location, parcels[200:], mode="append")
    assert choose(location).indices.tolist() == expected
    assert default_output(open_table(location)).name == "parcels.coreset.parquet"


@pytest.mark.parametrize("vectors", ["false", "true"])
def test_deleted_rows_stay_deleted_and_partitions_are_columns(tmp_path, read, vectors):
    rows = pa.table({"n": range(6), "place": ["a/b", "c"] * 3})
    settings = {"delta.enableDeletionVectors": vectors}
    deltalake.write_deltalake(tmp_path, rows, partition_by="place", configuration=settings)
    deltalake.DeltaTable(tmp_path).delete("n < 3")
    assert pa.table(read(tmp_path)).sort_by("n").equals(rows[3:])
    assert read(tmp_path) == read(tmp_path)


def amend_file_entry(folder, **changes):
    [log] = folder.glob("_delta_log/*.json")
    actions = list(map(json.loads, log.read_text().splitlines()))
    next(action["add"] for action in actions if "add" in action).update(changes)
    log.write_text("\n".join(map(json.dumps, actions)))


@pytest.mark.parametrize("vectors", ["false", "true"])
def test_sparks_far_dates_are_kept(tmp_path, read, vectors):
    rows = pa.table({"until": pa.array([datetime(9999, 12, 31)], pa.timestamp("us", "UTC"))})
    deltalake.write_deltalake(tmp_path, rows, configuration={"delta.enableDeletionVectors": vectors})
    [file] = tmp_path.glob("*.parquet")
    parquet.write_table(rows, file, use_deprecated_int96_timestamps=True, store_schema=False)
    amend_file_entry(tmp_path, size=file.stat().st_size)
    assert read(tmp_path) == rows.to_pydict()


def test_a_deletion_vector_is_obeyed(tmp_path, read):
    """deltalake writes none, so this one is built as the protocol lays it out: a roaring bitmap, in Z85."""
    deltalake.write_deltalake(
        tmp_path, pa.table({"n": range(5)}), configuration={"delta.enableDeletionVectors": "true"}
    )
    bitmap = struct.pack("<IQIIIHHIHH", 1681511377, 1, 0, 12346, 1, 0, 1, 16, 1, 3)
    z85 = string.digits + string.ascii_letters + ".-:+=^!/*?&<>()[]{}@%$#"
    words = struct.unpack(f">{len(bitmap) // 4}I", bitmap)
    encoded = "".join(z85[word // 85**digit % 85] for word in words for digit in range(4, -1, -1))
    vector = {"storageType": "i", "pathOrInlineDv": encoded, "sizeInBytes": len(bitmap), "cardinality": 2}
    amend_file_entry(tmp_path, deletionVector=vector)
    assert read(tmp_path) == {"n": [0, 2, 4]}


def test_a_table_that_is_empty_or_lacks_a_file_is_refused(tmp_path, select_error):
    deltalake.write_deltalake(tmp_path / "table", pa.table({"n": [1, 2]}))
    next(tmp_path.glob("table/*.parquet")).unlink()
    assert "Cannot read the Delta table" in select_error("table")
    deltalake.DeltaTable(tmp_path / "table").delete()
    assert "has no rows" in select_error("table")
