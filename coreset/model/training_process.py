"""Train the autoencoder in this process, or in a subprocess that imports torch while this one reads the data.

The subprocess suits the command line, which trains once. A Python session would pay for the import on every call.
"""

import gc
import signal
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from typing import TYPE_CHECKING

from coreset.options import ModelOptions
from coreset.runtime.progress import progress_callback, report_progress

if TYPE_CHECKING:
    from multiprocessing.connection import Connection

    from coreset.arrays import Float32Array
    from coreset.model.encoder import Layer


class _TrainingProcess:
    """A subprocess that trains one autoencoder. It then ends, which frees the memory that torch takes."""

    def __init__(self) -> None:
        import multiprocessing

        context = multiprocessing.get_context("spawn")
        self._connection, self._child_connection = context.Pipe()
        self._process = context.Process(target=_serve, args=(self._child_connection,), daemon=True)

    def start(self) -> None:
        """Start the subprocess, unless it has been started or stopped already."""
        if self._child_connection.closed:
            return
        # The subprocess inherits this setting and so ignores Ctrl-C. This process handles it, and ends the other.
        previous_handler = signal.signal(signal.SIGINT, signal.SIG_IGN)
        try:
            self._process.start()
        finally:
            signal.signal(signal.SIGINT, previous_handler)
        self._child_connection.close()

    def stop(self) -> None:
        if self._process.pid:
            self._process.kill()
        self._child_connection.close()
        self._connection.close()

    def train(self, inputs: "Float32Array", options: ModelOptions) -> "tuple[list[Layer], list[Layer]]":
        """Return the trained layers. Raise EOFError or OSError if the subprocess fails or was used before."""
        self.start()
        try:
            self._connection.send((inputs, options))
            while True:
                topic, content = self._connection.recv()
                if topic == "layers":
                    return content
                report_progress(*content)
        finally:
            self.stop()


def _serve(connection: "Connection") -> None:
    """Run in the subprocess: import torch, wait for the inputs, and send back the progress and then the layers."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Not every platform passes this setting on.
    gc.disable()  # torch's import creates many objects and no garbage.
    from coreset.model.training import train

    gc.freeze()
    gc.enable()
    with suppress(Exception), progress_callback(lambda *progress: connection.send(("progress", progress))):
        inputs, options = connection.recv()
        connection.send(("layers", train(inputs, options)))


# Where a subprocess is allowed, this list holds it from the time that it is first needed.
_allowed_process: ContextVar[list[_TrainingProcess] | None] = ContextVar("training_process", default=None)


@contextmanager
def allow_training_process() -> Iterator[None]:
    """Allow training in a subprocess within this context. None starts until it is needed."""
    processes: list[_TrainingProcess] = []
    token = _allowed_process.set(processes)
    try:
        yield
    finally:
        _allowed_process.reset(token)
        for process in processes:
            process.stop()


def _process_if_faster() -> _TrainingProcess | None:
    """Return the subprocess if one is allowed and would spare this process the import of torch."""
    processes = _allowed_process.get()
    if processes is None or "torch" in sys.modules:
        return None
    if not processes:
        processes.append(_TrainingProcess())
    return processes[0]


def expect_training() -> None:
    """Start the subprocess, if there is one. The earlier this is called, the more of its start overlaps other work."""
    if process := _process_if_faster():
        process.start()


def train_autoencoder(inputs: "Float32Array", options: ModelOptions) -> "tuple[list[Layer], list[Layer]]":
    """Return the encoder's layers and the decoder's, which are the same in whichever process they are trained."""
    report_progress("Training")
    if process := _process_if_faster():
        with suppress(EOFError, OSError):  # If the subprocess fails, training here raises the real error.
            return process.train(inputs, options)
    from coreset.model.training import train

    return train(inputs, options)
