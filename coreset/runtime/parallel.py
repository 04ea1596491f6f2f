"""Tasks on threads, with results that do not depend on how many there are."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from functools import cache
from threading import Lock
from typing import Any, TypeVar

from joblib import cpu_count
from threadpoolctl import ThreadpoolController

Result = TypeVar("Result")

_lock = Lock()
_holds: list[Any] = []


def thread_map(task: Callable[[Any], Result], items: Iterable[Any], jobs: int, spare: int = 0) -> Iterator[Result]:
    """The task's result for each item, in order.

    At most `jobs` items and `spare` more are held at once, however slowly the results are taken. Spare ones keep
    the threads busy when tasks differ in length.
    """
    if jobs < 2:
        yield from map(task, items)
        return
    threads = ThreadPoolExecutor(jobs)
    waiting: deque[Future[Result]] = deque()
    try:
        for item in items:
            waiting.append(threads.submit(task, item))
            if len(waiting) >= jobs + spare:
                yield waiting.popleft().result()
        while waiting:
            yield waiting.popleft().result()
    finally:
        threads.shutdown(cancel_futures=True)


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
