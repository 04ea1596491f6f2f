"""What is set up for the length of one command: thread limits, progress, a Dask client, and what embeddings run on."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from functools import partial

from coreset.errors import CoresetError, Option
from coreset.options import ModelOptions, ResourceOptions
from coreset.runtime.compute import job_count, limited, on_first_compile, serial_blas
from coreset.runtime.process import PROCESS
from coreset.runtime.progress import log, progress_callback
from coreset.runtime.storage import Cache, TemporaryCache, recording_inputs

_COMPILING_NOTICE = "Compiling code that this job needs. Later runs reuse it."


@dataclass(frozen=True)
class SharedEmbeddingState:
    """What every `EmbeddingRuntime` of one command shares, so that no cell is embedded twice and no GPU fails twice."""

    temporary_cache: TemporaryCache = field(default_factory=TemporaryCache)
    gpu_failures: list[str] = field(default_factory=list)  # Why each batch size that was given up has failed.


_shared_state: ContextVar[SharedEmbeddingState | None] = ContextVar("shared_state", default=None)


@contextmanager
def running(resources: ResourceOptions) -> Iterator[None]:
    """Set up progress reports, thread limits, a temporary folder, the register of inputs and any Dask client."""
    with ExitStack() as stack:
        stack.enter_context(limited(resources.jobs, resources.memory))
        stack.enter_context(progress_callback(resources.progress))
        PROCESS.finish_start_up(allow_second_process=job_count(resources.jobs) > 1 and resources.memory is None)
        stack.enter_context(on_first_compile(partial(log.info, _COMPILING_NOTICE)))
        stack.enter_context(serial_blas())
        stack.callback(_shared_state.reset, _shared_state.set(_current_shared_state()))
        stack.enter_context(recording_inputs())
        if resources.scheduler:
            from joblib import parallel_config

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


def _current_shared_state() -> SharedEmbeddingState:
    return _shared_state.get() or SharedEmbeddingState()


@dataclass(frozen=True)
class EmbeddingRuntime:
    """What pretrained models run on, and where their embeddings are stored."""

    device: str = "auto"
    cache: Cache | None = None  # The cache that outlives the run, unless the user has turned it off.
    cores: int | None = None  # The `jobs` option. Each worker resolves it against its own cores.
    shared: SharedEmbeddingState = field(default_factory=_current_shared_state)

    @property
    def jobs(self) -> int:
        return job_count(self.cores)


def embedding_runtime(model: ModelOptions, resources: ResourceOptions) -> EmbeddingRuntime:
    """Return the runtime that a command's options ask for."""
    cache = Cache(resources.cache_dir) if resources.cache else None
    return EmbeddingRuntime(model.device, cache, resources.jobs)
