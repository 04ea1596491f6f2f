"""Tell the user how far the work has come. Progress goes to a callback, and notices go to the `coreset` logger."""

import logging
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar

# It is called with the stage's name, the work done and the work in all. Most stages count their work in rows.
Listener = Callable[[str, int, int], None]

log = logging.getLogger("coreset")
_listener: ContextVar[Listener | None] = ContextVar("listener", default=None)


@contextmanager
def progress_callback(listener: Listener | None) -> Iterator[None]:
    """Send the progress of the work inside to `listener`. With None, any enclosing listener stays in place."""
    token = _listener.set(listener or _listener.get())
    try:
        yield
    finally:
        _listener.reset(token)


def report_progress(stage: str, done: int = 0, total: int = 0) -> None:
    """Call the current listener, if there is one. A total of 0 means that the stage's length is not known."""
    if listener := _listener.get():
        listener(stage, done, total)
