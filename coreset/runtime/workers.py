"""Worker processes for calls that hold the GIL, such as scikit-learn's fits. Threads do not speed those up."""

import gc
import multiprocessing
import os
import signal
import warnings
from collections.abc import Callable, Sequence
from concurrent.futures import BrokenExecutor
from functools import lru_cache
from threading import Semaphore
from typing import Self, TypeVar

from joblib.externals.loky import ProcessPoolExecutor
from joblib.externals.loky.process_executor import ShutdownExecutorError
from threadpoolctl import ThreadpoolController

from coreset.runtime.compute import current_limits, thread_map

Result = TypeVar("Result")

_IDLE_SECONDS = 30  # A worker waits this long for the next selection, which is then spared its imports.
_OBJECTS_PER_COLLECTION = 50_000  # By default, a worker would collect garbage for much of its imports.
_THREAD_VARIABLES = ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "VECLIB_MAXIMUM_THREADS")


class Workers:
    """Runs tasks in `jobs` threads, which can hand their slowest calls to some processes.

    This process computes too, so it needs one process fewer than threads, and it is busy while they start.
    """

    def __init__(self, jobs: int = 1, processes: int = 0) -> None:
        self._jobs = jobs
        processes = 0 if multiprocessing.current_process().daemon else processes  # A daemon may have no children.
        self._idle_processes = Semaphore(processes)
        self._executor = _shared_executor(processes, os.getpid()) if processes else None
        self._libraries = ThreadpoolController()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, error_type: type[BaseException] | None, *_: object) -> None:
        if error_type or current_limits().memory is not None:  # Idle processes would hold memory beyond the call.
            self._stop_processes()

    def run(self, tasks: Sequence[Callable[[], Result]], on_done: Callable[[int], None] | None = None) -> list[Result]:
        """Return the tasks' results in order. `on_done` is told how many there are so far."""
        results = []
        for result in thread_map(self._run_task, tasks, self._jobs, spare=len(tasks)):
            results.append(result)
            if on_done:
                on_done(len(results))
        return results

    def call(self, function: Callable[..., Result], *arguments: object) -> Result:
        """Call the function in an idle process. If there is none, or it dies, call it here."""
        if self._executor and self._idle_processes.acquire(blocking=False):
            try:
                return self._executor.submit(function, *arguments).result()
            except (BrokenExecutor, ShutdownExecutorError, OSError):
                self._stop_processes()
            finally:
                self._idle_processes.release()
        return function(*arguments)

    def _stop_processes(self) -> None:
        if self._executor:
            _shared_executor.cache_clear()
            self._executor.shutdown(kill_workers=True)

    def _run_task(self, task: Callable[[], Result]) -> Result:
        with self._libraries.select(user_api="openmp").limit(limits=1):  # Each thread has an OpenMP limit of its own.
            return task()


@lru_cache(maxsize=1)
def _shared_executor(processes: int, owner_pid: int) -> ProcessPoolExecutor | None:
    """Return the processes that successive selections share. A forked process has another id, and gets its own.

    The libraries in each process get one thread, since their rounding depends on the number of threads.
    """
    try:
        variables = dict.fromkeys(_THREAD_VARIABLES, "1")
        return ProcessPoolExecutor(processes, timeout=_IDLE_SECONDS, initializer=_prepare_worker, env=variables)
    except (OSError, NotImplementedError):  # Some sandboxes have no semaphores.
        return None


def _prepare_worker() -> None:
    """Only the main process prints, and it alone handles Ctrl-C."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    warnings.simplefilter("ignore")
    gc.set_threshold(_OBJECTS_PER_COLLECTION)
