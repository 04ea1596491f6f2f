import gc
import os
import tempfile
from pathlib import Path

import pytest
from hypothesis import settings

from coreset.sources import open_table
from tests.servers import postgres_url  # noqa: F401

# Property tests try the same examples on every run, and few enough of them to stay quick.
settings.register_profile("seeded", derandomize=True, max_examples=50, deadline=None, database=None)
settings.load_profile("seeded")


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """Leave every third seed of a test to `make test-slow`, so that the usual run stays short."""
    for item in items:
        seed = item.callspec.params.get("seed") if hasattr(item, "callspec") else None
        if isinstance(seed, int) and seed % 3 == 2:
            item.add_marker(pytest.mark.slow)


def pytest_collection_finish():
    """Keep the garbage collector from walking the imported libraries again and again."""
    gc.freeze()


@pytest.fixture(autouse=True)
def private_cache(tmp_path_factory, monkeypatch):
    """`mktemp` would list all the earlier folders for each test."""
    monkeypatch.setenv("CORESET_CACHE_DIR", tempfile.mkdtemp(prefix="cache", dir=tmp_path_factory.getbasetemp()))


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
def brief_training(monkeypatch):
    """Train briefly, for the tests that do not judge how good a model or a training subset is."""
    monkeypatch.setattr("coreset.teacher_student.students._ROUNDS", 2)
    monkeypatch.setattr("coreset.teacher_student.calibration._BOOSTING_SUBSETS", 1)
    monkeypatch.setattr("coreset.evaluation.evaluator._BOOSTING_ROUNDS", 3)
    monkeypatch.setattr("coreset.evaluation.evaluator._FOREST_TREES", 5)


@pytest.fixture
def few_components(monkeypatch):
    """Reduce texts to few principal components, for the tests that do not judge how well texts are matched."""
    monkeypatch.setattr("coreset.features.projection._RANDOMIZED_COMPONENTS", 16)


@pytest.fixture
def small_partitions(monkeypatch):
    """Returns a function that makes partitions of about so many cells, so that a small table has many."""
    return lambda cells: monkeypatch.setattr("coreset.dataset.partitions.PARTITION_CELLS", cells)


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
    from coreset.io import files, table, text_files

    monkeypatch.setattr(files, "BLOCK_BYTES", 257)
    monkeypatch.setattr(text_files, "_MIN_LAST_BLOCK_BYTES", 100)
    monkeypatch.setattr(text_files, "_BLOCK_BYTES_PER_COLUMN", 0)
    monkeypatch.setattr(text_files, "_SPAN_ROWS", 3)
    monkeypatch.setattr(table, "BATCH_BYTES", 1000)
