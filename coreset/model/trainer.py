"""Where the autoencoder is trained: here, or in a second process that imports torch while this one reads.

The second process suits a command, which trains once. A Python session would pay for the import on every call.
"""

import multiprocessing
import signal
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from multiprocessing.connection import Connection
from typing import Any

from coreset.options import Model
from coreset.runtime.progress import advance, listening

Train = Callable[[Any], Any]  # the encoder's inputs in, its encoding and decoding layers out

is_one_run: ContextVar[bool] = ContextVar("is_one_run", default=False)


@contextmanager
def trainer(options: Model) -> Iterator[Train]:
    """Enter it as early as it is known that there will be training. Either place gives the same weights."""
    if not is_one_run.get() or options.encoder == "pca" or "torch" in sys.modules:
        yield lambda inputs: _train_here(inputs, options)
        return
    context = multiprocessing.get_context("spawn")
    ours, theirs = context.Pipe()
    process = context.Process(target=_serve, args=(theirs, options), daemon=True)
    process.start()
    theirs.close()
    try:
        yield lambda inputs: _train_there(ours, inputs, options)
    finally:
        process.kill()
        ours.close()


def _train_here(inputs: Any, options: Model) -> Any:
    from coreset.model.training import train

    return train(inputs, options)


def _train_there(connection: Connection, inputs: Any, options: Model) -> Any:
    """If the other process fails, training here shows why."""
    advance("Training")
    try:
        connection.send(inputs)
        while isinstance(answer := connection.recv(), tuple):
            advance(*answer)
    except (EOFError, OSError):
        return _train_here(inputs, options)
    return answer


def _serve(connection: Connection, options: Model) -> None:
    """Sends progress as tuples, then the layers as a list."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the first process answers Ctrl-C, and ends this one
    from coreset.model.training import train

    with suppress(Exception), listening(lambda *progress: connection.send(progress)):
        connection.send(list(train(connection.recv(), options)))
