"""How work uses the machine: threads, compiled kernels, torch devices and the memory limit.

Results must not depend on the number of cores, so tasks are gathered in order and libraries are held to one thread.
numba and torch are slow to import, and are imported only by the functions that need them.
"""

import ctypes
import os
import re
import sys
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from functools import cache
from importlib.util import find_spec
from math import inf
from pathlib import Path
from threading import Lock
from typing import TYPE_CHECKING, NamedTuple, TypeVar

import psutil
from threadpoolctl import ThreadpoolController

from coreset.errors import CoresetError, Option, first_line

if TYPE_CHECKING:
    import torch

Item = TypeVar("Item")
Result = TypeVar("Result")


class Limits(NamedTuple):
    """The `jobs` and `memory` options, for code that has no options at hand, such as that which reads files."""

    jobs: int | None = None
    memory: str | int | None = None


_limits: ContextVar[Limits] = ContextVar("limits", default=Limits())  # noqa: B039
current_limits = _limits.get


@contextmanager
def limited(jobs: int | None, memory: str | int | None) -> Iterator[None]:
    """Make these the `current_limits` of the work inside."""
    if memory is not None:
        parse_bytes(memory)  # A malformed size is refused before any work is done.
    token = _limits.set(Limits(jobs, memory))
    try:
        yield
    finally:
        _limits.reset(token)


# Threads

_CGROUP_QUOTA_FILES = (Path("/sys/fs/cgroup/cpu.max"), Path("/sys/fs/cgroup/cpu/cpu.cfs_quota_us"))
_blas_lock = Lock()
_blas_restorers: list[Callable[[], None]] = []  # One for each caller that is inside `serial_blas`.


def thread_map(task: Callable[[Item], Result], items: Iterable[Item], jobs: int, spare: int = 0) -> Iterator[Result]:
    """Run the task on each item in `jobs` threads, and yield the results in the order of the items.

    At most `jobs + spare` items are held at once, however slowly the results are taken. Spare items keep the threads
    busy when tasks differ in length.
    """
    if jobs < 2:
        yield from map(task, items)
        return
    executor = ThreadPoolExecutor(jobs, initializer=_limits.set, initargs=(current_limits(),))
    pending: deque[Future[Result]] = deque()
    try:
        for item in items:
            pending.append(executor.submit(task, item))
            if len(pending) >= jobs + spare:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
    finally:
        executor.shutdown(cancel_futures=True)


def job_count(jobs: int | None) -> int:
    """Return the number of threads by joblib's convention: None and -1 mean every core, and -2 all but one."""
    if jobs is not None and jobs > 0:
        return jobs
    return max(1, _core_count() + 1 + (jobs or -1))


@contextmanager
def serial_blas() -> Iterator[None]:
    """Hold BLAS to one thread, since its rounding depends on their number and our own threads fill the cores.

    The setting belongs to the process, so only the last caller to leave restores it.
    """
    with _blas_lock:
        limiter = _threadpool_controller().limit(limits=1, user_api="blas")
        _blas_restorers.append(limiter.restore_original_limits)
    try:
        yield
    finally:
        with _blas_lock:
            restore = _blas_restorers.pop()
            restore()


@cache
def _core_count() -> int:
    """Return the number of cores that this process may use. joblib is slow to import, and is asked only if need be."""
    quotas = [path.read_text().split()[0] for path in _CGROUP_QUOTA_FILES if path.exists()]
    if hasattr(os, "sched_getaffinity") and not any(map(str.isdigit, quotas)):
        return len(os.sched_getaffinity(0))
    from joblib import cpu_count

    return int(cpu_count())


@cache
def _threadpool_controller() -> ThreadpoolController:
    return ThreadpoolController()


# Compiled kernels

# Sums may be reordered, so that they vectorise. NaN and infinity keep their meaning.
_NUMBA_OPTIONS = {
    "nogil": True,
    "error_model": "numpy",
    "fastmath": {"reassoc", "contract", "nsz"},
    "no_cfunc_wrapper": True,
}


def kernel(function: Callable[..., Result]) -> Callable[..., Result]:
    """Compile a function with numba on its first call. It releases the GIL, so threads run it side by side."""
    from numba import njit

    try:
        return njit(cache=True, **_NUMBA_OPTIONS)(function)
    except RuntimeError:  # numba found no folder in which to keep the machine code.
        return njit(**_NUMBA_OPTIONS)(function)


def kernel_step(function: Callable[..., Result]) -> Callable[..., Result]:
    """Mark a function that only kernels call. It compiles sooner, as it has no entry point: Python must not call it.

    It is always inlined. Otherwise a process that has just compiled a kernel calls another copy of the step than one
    that loads numba's cache. The two copies add in different orders, and so the first run would choose other rows.
    """
    from numba import njit

    return njit(forceinline=True, no_cpython_wrapper=True, **_NUMBA_OPTIONS)(function)


@contextmanager
def on_first_compile(action: Callable[[], None]) -> Iterator[None]:
    """Call `action` when numba first starts to compile something within this context."""
    from numba.core import event

    class FirstCompileListener(event.Listener):
        has_acted = False

        def on_start(self, _: object) -> None:
            if not self.has_acted:
                self.has_acted = True
                action()

        def on_end(self, _: object) -> None:
            pass

    with event.install_listener("numba:compile", FirstCompileListener()):
        yield


# torch


def torch_device(name: str) -> "torch.device":
    """Return the named device. "auto" is the first that is available of CUDA, Apple's GPU and the CPU."""
    import torch

    checks = {"cuda": torch.cuda.is_available, "mps": torch.backends.mps.is_available, "cpu": lambda: True}
    if name == "auto":
        return torch.device(next(device for device, is_available in checks.items() if is_available()))
    if not checks[name]():
        raise CoresetError(f"torch finds no {name} device on this machine. Use ", Option("device", "cpu"), ".")
    return torch.device(name)


def gpu_error(device: "torch.device", network: str, error: Exception) -> CoresetError:
    """Return the error for a GPU that the user named, and that turned out to be full or unsupported."""
    return CoresetError(
        f"The {device.type} device cannot run {network}: {first_line(error)}. Use ", Option("device", "cpu"), "."
    )


class _TorchThreadLimit:
    """Holds torch to one thread, so that results do not depend on the cores. Small matrices gain little from more.

    torch keeps a count for each thread, and gives a new thread the last count that was set in any. So callers that
    overlap all restore the count that the first of them found.
    """

    def __init__(self) -> None:
        self._lock = Lock()
        self._callers = 0
        self._original_count = 1

    @contextmanager
    def __call__(self) -> Iterator[None]:
        import torch

        with self._lock:
            count = torch.get_num_threads()  # The first call in a thread also settles that thread's count.
            if not self._callers:
                self._original_count = count
            self._callers += 1
            torch.set_num_threads(1)
        try:
            yield
        finally:
            with self._lock:
                self._callers -= 1
                torch.set_num_threads(self._original_count)


one_thread = _TorchThreadLimit()


# Memory

_UNITS = {"": 1, "k": 10**3, "m": 10**6, "g": 10**9, "t": 10**12, "ki": 2**10, "mi": 2**20, "gi": 2**30, "ti": 2**40}
_CGROUP_LIMIT_FILES = (Path("/sys/fs/cgroup/memory.max"), Path("/sys/fs/cgroup/memory/memory.limit_in_bytes"))
_SAFE_SHARE = 0.7  # The share of the free memory that a run takes when no limit is given.
_MAX_UNCHECKED_BYTES = 50 * 10**6  # Smaller needs are met from memory that the process has freed but still holds.
_MIN_USED_BYTES = 280 * 10**6  # Every command comes to take this much, once its libraries and kernels are loaded.
_LATER_STEPS_BYTES = 450 * 10**6  # A refusal asks for this much more, which is enough for the usual later steps.


def parse_bytes(size: str | int) -> int:
    """Return the number of bytes in a size such as "2GB" or "512MiB"."""
    match = re.fullmatch(r"(\d+(?:\.\d+)?) ?([kmgt]i?|)b?", str(size).strip().lower())
    if not match:
        raise CoresetError(Option("memory"), f' takes a size such as 2GB or 800MB, not "{size}".')
    return int(float(match[1]) * _UNITS[match[2]])


def spare_bytes(memory: str | int | None) -> int:
    """Return how much more this process may take: up to the `memory` limit, or else a safe share of what is free."""
    used = _used_bytes()
    if memory is not None:
        return int(parse_bytes(memory) - used)
    free = psutil.virtual_memory().available
    for limit in _container_limits():
        free = min(free, limit - used)
    return int(_SAFE_SHARE * free)


def check_memory(needed: int, memory: str | int | None, *cause: str | Option, later: int = 0) -> None:
    """Refuse an allocation that grows with the data and would not fit. `cause` is the feature that needs it.

    `later` is what the command is known to need afterwards, beyond the usual. It only raises the amount to ask for.
    """
    if needed > _MAX_UNCHECKED_BYTES and needed > spare_bytes(memory):
        release_memory()
        if needed > spare_bytes(memory):
            raise memory_error(needed + later, memory, *cause)


def memory_error(needed: int, memory: str | int | None, *cause: str | Option) -> CoresetError:
    """Return the refusal of a step that needs so many more bytes. It names an amount with which the command can end."""
    amount = f"{(_used_bytes() + needed + _LATER_STEPS_BYTES) // 10**7 * 10}MB"
    if memory is None:
        return CoresetError(*cause, f" needs up to {amount}, and less is free. Raise ", Option("memory"), " to try.")
    return CoresetError(
        *cause, " needs more memory, so ", Option("memory", memory), f" is too little. Give it {amount} or more."
    )


def release_memory() -> None:
    """Hand back to the system the freed memory that Arrow's and C's allocators keep for reuse."""
    import pyarrow as pa

    pa.default_memory_pool().release_unused()
    with suppress(AttributeError, OSError, TypeError):  # Only glibc has this function.
        ctypes.CDLL(None).malloc_trim(0)


def make_room(needed: float = inf) -> None:
    """Release what earlier steps have freed, if a step that needs so many bytes could otherwise pass a given limit."""
    limit = current_limits().memory
    if limit is not None and needed > spare_bytes(limit):
        release_memory()


def torch_import_bytes() -> int:
    """Estimate the memory that importing torch would add. A build for CUDA loads far larger libraries."""
    spec = None if "torch" in sys.modules else find_spec("torch")
    if spec is None:
        return 0
    has_cuda = any(Path(str(spec.origin)).parent.glob("lib/*torch_cuda.*"))
    return (560 if has_cuda else 260) * 10**6


def _used_bytes() -> int:
    return int(max(_MIN_USED_BYTES, psutil.Process().memory_info().rss))


def _container_limits() -> list[int]:
    texts = (path.read_text().strip() for path in _CGROUP_LIMIT_FILES if path.exists())
    return [int(text) for text in texts if text.isdigit()]
