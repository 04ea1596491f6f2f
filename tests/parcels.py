"""Fixtures for one table of parcels, from which every source must give the same selection as a Parquet file does."""

from datetime import UTC, datetime, timedelta
from decimal import Decimal

import numpy as np
import pyarrow as pa
import pytest
from pyarrow import parquet

import coreset

ROW_COUNT = 600


@pytest.fixture(scope="session")
def parcels():
    rng = np.random.default_rng(0)
    start = datetime(2024, 1, 1, tzinfo=UTC)
    return pa.table(
        {
            "depot": rng.choice(["north", "south", "east"], ROW_COUNT),
            "weight": pa.array(rng.gamma(4, 2, ROW_COUNT), mask=rng.random(ROW_COUNT) < 0.1),
            "items": rng.poisson(30, ROW_COUNT),
            "price": pa.array(
                [Decimal(int(c)) / 100 for c in rng.integers(9_999, size=ROW_COUNT)], pa.decimal128(8, 2)
            ),
            "sent": [start + timedelta(seconds=int(second)) for second in rng.integers(10**7, size=ROW_COUNT)],
        }
    )


@pytest.fixture(scope="session")
def choose():
    return lambda data, **options: coreset.select(data, 40, encoder="pca", trials=5, cache=False, **options)


@pytest.fixture(scope="session")
def parquet_file(parcels, tmp_path_factory):
    path = tmp_path_factory.mktemp("dataset") / "parcels.parquet"
    parquet.write_table(parcels, path)
    return path


@pytest.fixture(scope="session")
def expected(choose, parquet_file):
    """The rows that are chosen from the Parquet file."""
    return choose(parquet_file).indices.tolist()


@pytest.fixture(autouse=True)
def small_row_groups(monkeypatch):
    """Spool even a small table as many row groups."""
    monkeypatch.setattr("coreset.io.streams._ROW_GROUP_BYTES", 5_000)
