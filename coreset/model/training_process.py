"""Where the autoencoder is trained: here, or in a second process that imports torch while this one reads.

The second process suits a command, which trains once. A Python session would pay for the import on every call.
"""

import multiprocessing
import signal
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from multiprocessing.connection import Connection
from typing import Any

from coreset.options import ModelOptions
from coreset.runtime.progress import progress_callback, report_progress


class _SecondProcess:
    def __init__(self) -> None:
        context = multiprocessing.get_context("spawn")
        self._ours, self._theirs = context.Pipe()
        self._process = context.Process(target=_serve, args=(self._theirs,), daemon=True)

    def start(self) -> None:
        if self._theirs.closed:
            return
        # The new process inherits this. The first one answers Ctrl-C, and ends it.
        usual = signal.signal(signal.SIGINT, signal.SIG_IGN)
        try:
            self._process.start()
        finally:
            signal.signal(signal.SIGINT, usual)
        self._theirs.close()

    def stop(self) -> None:
        if self._process.pid:
            self._process.kill()
        self._theirs.close()
        self._ours.close()

    def train(self, inputs: Any, options: ModelOptions) -> Any:
        """It trains once, and then gives its memory back."""
        self.start()
        try:
            self._ours.send((inputs, options))
            while isinstance(answer := self._ours.recv(), tuple):
                report_progress(*answer)
            return answer
        finally:
            self.stop()


_second: ContextVar[_SecondProcess | None] = ContextVar("second", default=None)


@contextmanager
def training_elsewhere() -> Iterator[None]:
    """Allow a second process. It starts only when training is expected."""
    process = _SecondProcess()
    token = _second.set(process)
    try:
        yield
    finally:
        _second.reset(token)
        process.stop()


def _second_process() -> _SecondProcess | None:
    """None unless one is allowed and would spare this process the import of torch."""
    return None if "torch" in sys.modules else _second.get()


def expect_training() -> None:
    """The earlier this is said, the more of torch's import passes beside other work."""
    if process := _second_process():
        process.start()


def trained_layers(inputs: Any, options: ModelOptions) -> Any:
    """The encoding and the decoding layers, the same in either place. If the other fails, training here shows why."""
    report_progress("Training")
    if process := _second_process():
        with suppress(EOFError, OSError):
            return process.train(inputs, options)
    from coreset.model.training import train

    return train(inputs, options)


def _serve(connection: Connection) -> None:
    """Sends progress as tuples, then the layers as a list."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # where it is not inherited
    from coreset.model.training import train

    with suppress(Exception), progress_callback(lambda *progress: connection.send(progress)):
        connection.send(list(train(*connection.recv())))
