import os
from pathlib import Path

import pytest


@pytest.fixture(autouse=True)
def private_cache(tmp_path_factory, monkeypatch):
    monkeypatch.setenv("CORESET_CACHE_DIR", str(tmp_path_factory.mktemp("cache")))


@pytest.fixture(scope="session")
def real_data():
    """The folder of public data sets that CORESET_DATA names. Tests that need it skip without it."""
    folder = os.environ.get("CORESET_DATA")
    if not folder or not Path(folder).is_dir():
        pytest.skip("CORESET_DATA names no folder of real data")
    return Path(folder)
