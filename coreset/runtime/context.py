"""Where torch runs, and where a run keeps what pretrained models compute."""

import shutil
import tempfile
import weakref
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

from coreset.options import ModelOptions, ResourceOptions
from coreset.runtime.cache import Cache, Entry
from coreset.runtime.compute import job_count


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
