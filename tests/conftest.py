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


@pytest.fixture
def cli(tmp_path, monkeypatch, capsys):
    """Run the command line in an empty folder. Gives the exit status, standard output and standard error."""
    from coreset.cli import run

    monkeypatch.chdir(tmp_path)

    def call(*arguments):
        capsys.readouterr()
        status = run([str(argument) for argument in arguments])
        return status, *capsys.readouterr()

    return call


@pytest.fixture
def small_partitions(monkeypatch):
    """Returns a function that makes partitions of about so many cells, so that a small table has many."""
    return lambda cells: monkeypatch.setattr("coreset.dataset.passes.PARTITION_CELLS", cells)
