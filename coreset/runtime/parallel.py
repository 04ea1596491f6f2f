"""Tasks on joblib's threads, with results that do not depend on how many there are."""

import warnings
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import cache
from threading import Lock
from typing import Any, TypeVar

from joblib import Parallel, cpu_count, delayed
from threadpoolctl import ThreadpoolController

Result = TypeVar("Result")

_lock = Lock()
_holds: list[Any] = []


def in_threads(task: Callable[[Any], Result], items: Iterable[Any], jobs: int) -> Iterator[Result]:
    """The task's result for each item, in order. Items are drawn only as threads come free."""
    pool = Parallel(jobs, require="sharedmem", return_as="generator", batch_size=1, pre_dispatch="n_jobs")
    return abandonable(pool(delayed(task)(item) for item in items))


def abandonable(results: Generator[Result, None, None]) -> Iterator[Result]:
    """joblib warns of results that go unused, which would follow every error raised between two of them."""
    for result in results:
        try:
            yield result
        except GeneratorExit:
            with warnings.catch_warnings(action="ignore"):
                results.close()
            raise


def side_by_side(task: Callable[[Any], Result], items: Sequence[Any], jobs: int) -> list[Result]:
    """The same for work of milliseconds, to which joblib's polling would add up to ten."""
    if min(jobs, len(items)) < 2:
        return list(map(task, items))
    with ThreadPoolExecutor(jobs) as threads:
        return list(threads.map(task, items))


def job_count(jobs: int | None) -> int:
    """joblib's convention: None and -1 are every core, -2 all but one."""
    return jobs if jobs and jobs > 0 else max(1, _cores() + 1 + (jobs or -1))


@contextmanager
def serial_blas() -> Iterator[None]:
    """Hold BLAS to one thread, since its rounding depends on their number and our own threads fill the cores.

    The setting belongs to the process, so only the last caller to leave puts it back.
    """
    with _lock:
        _holds.append(_libraries().limit(limits=1, user_api="blas"))
    try:
        yield
    finally:
        with _lock:
            _holds.pop().restore_original_limits()


@cache
def _cores() -> int:
    return int(cpu_count())


@cache
def _libraries() -> ThreadpoolController:
    return ThreadpoolController()
