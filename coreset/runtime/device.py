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
from threading import Lock
from typing import Any

from coreset.errors import CoresetError
from coreset.options import ModelOptions, ResourceOptions
from coreset.runtime.cache import Cache, Entry
from coreset.runtime.parallel import job_count


def torch_device(name: str) -> Any:
    """Imports torch. 'auto' is the first of CUDA, Apple's GPU and the processor that is there."""
    import torch

    present = {"cuda": torch.cuda.is_available, "mps": torch.backends.mps.is_available, "cpu": lambda: True}
    if name == "auto":
        return torch.device(next(device for device, is_there in present.items() if is_there()))
    if not present[name]():
        raise CoresetError(f"torch finds no {name} device on this machine. Use --device cpu.")
    return torch.device(name)


class _OneThread:
    """torch keeps a count for each thread, and gives new threads the last one that was set in any."""

    def __init__(self) -> None:
        self.lock = Lock()
        self.users = 0
        self.threads = 1  # the count before the first of the present users came

    @contextmanager
    def __call__(self) -> Iterator[None]:
        """Results must not depend on the number of cores, and small matrices gain little from more."""
        import torch

        with self.lock:
            threads = torch.get_num_threads()  # the first call in a thread also settles that thread's count
            self.threads = self.threads if self.users else threads
            self.users += 1
            torch.set_num_threads(1)
        try:
            yield
        finally:
            with self.lock:
                self.users -= 1
                torch.set_num_threads(self.threads)


one_thread = _OneThread()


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
