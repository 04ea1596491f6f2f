"""What is set up for the length of one command: thread limits, progress, a Dask client, and what embeddings run on."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field

from joblib import parallel_config

from coreset.errors import CoresetError, Option
from coreset.options import ModelOptions, ResourceOptions
from coreset.runtime.compute import announcing_compiles, job_count, parse_bytes, serial_blas
from coreset.runtime.progress import progress_callback
from coreset.runtime.storage import Cache, TemporaryCache, recording_inputs

_shared_cache: ContextVar[TemporaryCache | None] = ContextVar("shared_cache", default=None)


@contextmanager
def running(resources: ResourceOptions) -> Iterator[None]:
    """Set up progress reports, thread limits, a temporary folder, the register of inputs and any Dask client."""
    if resources.memory is not None:
        parse_bytes(resources.memory)  # A malformed size is refused before any work is done.
    with ExitStack() as stack:
        stack.enter_context(progress_callback(resources.progress))
        stack.enter_context(announcing_compiles())
        stack.enter_context(serial_blas())
        stack.enter_context(_sharing_temporary_cache())
        stack.enter_context(recording_inputs())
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


def _current_temporary_cache() -> TemporaryCache:
    return _shared_cache.get() or TemporaryCache()


@contextmanager
def _sharing_temporary_cache() -> Iterator[None]:
    """Give one temporary cache to every `EmbeddingRuntime` that is made inside, so that no cell is embedded twice."""
    token = _shared_cache.set(_current_temporary_cache())
    try:
        yield
    finally:
        _shared_cache.reset(token)


@dataclass(frozen=True)
class EmbeddingRuntime:
    """What pretrained models run on, and where their embeddings are stored."""

    device: str = "auto"
    cache: Cache | None = None  # The cache that outlives the run, unless the user has turned it off.
    cores: int | None = None  # The `jobs` option. Each worker resolves it against its own cores.
    temporary_cache: TemporaryCache = field(default_factory=_current_temporary_cache)

    @property
    def jobs(self) -> int:
        return job_count(self.cores)


def embedding_runtime(model: ModelOptions, resources: ResourceOptions) -> EmbeddingRuntime:
    """Return the runtime that a command's options ask for."""
    cache = Cache(resources.cache_dir) if resources.cache else None
    return EmbeddingRuntime(model.device, cache, resources.jobs)
