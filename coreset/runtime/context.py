"""Where torch runs, and where a run keeps what pretrained models compute."""

import shutil
import tempfile
import weakref
from collections.abc import Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

from joblib import parallel_config

from coreset.errors import CoresetError, Option
from coreset.options import ModelOptions, ResourceOptions
from coreset.runtime.cache import Cache, Entry
from coreset.runtime.compute import announcing_compiles, job_count, parse_bytes, serial_blas
from coreset.runtime.progress import progress_callback


class _Unbounded(Cache):
    def shrink(self, most_bytes: int) -> list[Entry]:
        return []


class Scratch:
    """A private folder that is made on first use and removed with this object. Workers that can see it share it."""

    def __init__(self, shared: Path | None = None) -> None:
        self._shared = shared

    @cached_property
    def cache(self) -> Cache:
        if self._shared and self._shared.is_dir():
            return _Unbounded(self._shared)
        folder = tempfile.mkdtemp(prefix="coreset-")
        weakref.finalize(self, shutil.rmtree, folder, ignore_errors=True)
        return _Unbounded(folder)

    def __reduce__(self) -> tuple[Any, ...]:
        return Scratch, (self.cache.folder,)


_scratch: ContextVar[Scratch | None] = ContextVar("scratch", default=None)


@contextmanager
def sharing_scratch() -> Iterator[None]:
    """Every `EmbeddingRuntime` made inside shares one temporary folder, so that no cell is embedded twice."""
    token = _scratch.set(_scratch.get() or Scratch())
    try:
        yield
    finally:
        _scratch.reset(token)


@dataclass(frozen=True)
class EmbeddingRuntime:
    """What pretrained models run on, and where their embeddings are kept."""

    device: str = "auto"
    cache: Cache | None = None
    cores: int | None = None  # as --jobs gives them
    scratch: Scratch = field(default_factory=lambda: _scratch.get() or Scratch())

    @property
    def jobs(self) -> int:
        return job_count(self.cores)


def embedding_runtime(model: ModelOptions, resources: ResourceOptions) -> EmbeddingRuntime:
    return EmbeddingRuntime(model.device, Cache(resources.cache_dir) if resources.cache else None, resources.jobs)


@contextmanager
def running(resources: ResourceOptions) -> Iterator[None]:
    """Set up progress reports, thread limits, a temporary folder and any Dask client, and undo them all at the end."""
    if resources.memory is not None:
        parse_bytes(resources.memory)  # A malformed size is refused before any work is done.
    with ExitStack() as stack:
        stack.enter_context(progress_callback(resources.progress))
        stack.enter_context(announcing_compiles())
        stack.enter_context(serial_blas())
        stack.enter_context(sharing_scratch())
        if resources.scheduler:
            stack.enter_context(_dask_client(resources.scheduler))
            stack.enter_context(parallel_config(backend="dask"))
        yield


def _dask_client(address: str) -> AbstractContextManager[object]:
    try:
        from distributed import Client

        return Client(address, timeout=10)
    except ImportError:
        raise CoresetError(
            Option("scheduler"), ' needs Dask. Install it with: pip install "dask[distributed]"'
        ) from None
    except (OSError, ValueError):
        raise CoresetError(
            f"No Dask scheduler answers at {address}. Start one, or leave out ", Option("scheduler"), "."
        ) from None
