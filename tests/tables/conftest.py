import pytest

from coreset.tables import storage, table
from coreset.tables.source import open_table
from coreset.tables.text import indexed


@pytest.fixture
def write(tmp_path):
    def write(content, name="data.csv"):
        path = tmp_path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    return write


@pytest.fixture
def read():
    """Every cell of some data, as a list for each column."""

    def read(data, *reading):
        opened = open_table(data, *reading)
        return next(opened.batches(opened.row_count)).to_pydict()

    return read


@pytest.fixture
def small_blocks(monkeypatch):
    """Makes a small file cross as many boundaries as a huge one."""
    monkeypatch.setattr(storage, "BLOCK_BYTES", 257)
    monkeypatch.setattr(indexed, "_TAIL_BYTES", 100)
    monkeypatch.setattr(indexed, "_COLUMN_BYTES", 0)
    monkeypatch.setattr(table, "PASS_BYTES", 1000)
