"""Word of how far the work has come, for whoever listens. Notices go to the `coreset` logger."""

import logging
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar

Listener = Callable[[str, int, int], None]  # the stage, the rows done, the rows in all

log = logging.getLogger("coreset")
_listener: ContextVar[Listener | None] = ContextVar("listener", default=None)


@contextmanager
def progress_callback(listener: Listener | None) -> Iterator[None]:
    token = _listener.set(listener or _listener.get())
    try:
        yield
    finally:
        _listener.reset(token)


def report_progress(stage: str, done: int = 0, total: int = 0) -> None:
    """A total of 0 means that the stage's length is not known."""
    if listener := _listener.get():
        listener(stage, done, total)
