"""How the `coreset` program runs its own process: it starts and ends quickly, and stops cleanly on a signal.

These settings belong to a whole process, so the Python API, which runs in someone else's, never applies them.
"""

import gc
import os
import signal
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from subprocess import DEVNULL, Popen
from threading import Timer
from typing import Any

# numba tests for these optional libraries by importing them, which takes as long as the rest of its start.
# No kernel calls BLAS or C code.
_UNUSED_BY_KERNELS = ("scipy.linalg.cython_blas", "cffi")
_START_UP_OBJECTS = 1_000_000  # Until start-up is over, garbage is collected only once in this many new objects.
_RETRY_SECONDS = 0.05


class ProgramProcess:
    """The process of the `coreset` program. There is only one, `PROCESS`."""

    def __init__(self) -> None:
        self.was_interrupted = False  # A library may turn the KeyboardInterrupt into an error of its own.
        self._is_starting = False
        self._usual_thresholds = gc.get_threshold()
        self._compiler_module: str | None = None
        self._compiler: Popen[bytes] | None = None
        self._at_exit = ExitStack()

    @contextmanager
    def own(self, compiler_module: str | None = None) -> Iterator[None]:
        """Run the whole program inside this context.

        If kernels turn out to need compiling, `compiler_module` is run in a second process to share that work.
        """
        self._handle_signals()
        # Imports create many objects and no garbage, so looking for garbage among them is wasted time.
        gc.set_threshold(_START_UP_OBJECTS)
        # BLAS is held to one thread anyway, and the threads that it starts on import would spin beside ours.
        os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
        self._is_starting = True
        self._compiler_module = compiler_module
        try:
            with self._at_exit:
                yield
        finally:
            # The outcome is settled, so only a second Ctrl-C may cut Python's exit short.
            signal.signal(signal.SIGINT, signal.SIG_DFL if self.was_interrupted else signal.SIG_IGN)
            gc.freeze()

    def finish_start_up(self, allow_second_process: bool) -> None:
        """Load numba, and collect garbage as usual. This does nothing outside `own`, or when it is called again."""
        if not self._is_starting:
            return
        self._is_starting = False
        from coreset.runtime.compute import kernel, on_first_compile

        first_kernel: Any = kernel(_do_nothing)
        if self._compiler_module and allow_second_process and first_kernel.stats.cache_path:
            self._at_exit.enter_context(on_first_compile(self._start_compiler))
        with _hiding_modules(*_UNUSED_BY_KERNELS):
            first_kernel()  # numba loads most of itself with the first kernel.
        gc.freeze()
        gc.set_threshold(*self._usual_thresholds)
        if self.was_interrupted:  # A library that was being imported has swallowed the exception.
            raise KeyboardInterrupt

    def wait_for_compiler(self) -> None:
        """Call this before a kernel that the second process compiles, so that it is not compiled twice."""
        if self._compiler:
            self._compiler.wait()

    def _start_compiler(self) -> None:
        """Start the process that fills numba's cache. If it fails, this one compiles those kernels as it needs them."""
        command = [sys.executable, "-P", "-m", str(self._compiler_module)]
        environment = os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)}
        with suppress(OSError):
            self._compiler = Popen(command, stdin=DEVNULL, stdout=DEVNULL, stderr=DEVNULL, env=environment)
            self._at_exit.enter_context(self._compiler)
            self._at_exit.callback(self._compiler.kill)

    def _handle_signals(self) -> None:
        """Turn the signals that stop a program into exceptions, so that any half-written files are removed."""
        for number in signal.Signals:
            # A signal that is ignored, as SIGHUP is under nohup, must stay so.
            if number.name in ("SIGINT", "SIGTERM", "SIGHUP") and signal.getsignal(number) != signal.SIG_IGN:
                signal.signal(number, self._stop)
        sys.unraisablehook = _retry_interrupt

    def _stop(self, number: int, _: object) -> None:
        if number != signal.SIGINT:
            sys.exit(128 + number)
        self.was_interrupted = True
        raise KeyboardInterrupt


PROCESS = ProgramProcess()


def _retry_interrupt(unraisable: "sys.UnraisableHookArgs") -> None:
    """Repeat a Ctrl-C that came during a finaliser or a callback from C, where Python would print it and carry on."""
    if unraisable.exc_type is KeyboardInterrupt:
        Timer(_RETRY_SECONDS, signal.raise_signal, [signal.SIGINT]).start()
    else:
        sys.__unraisablehook__(unraisable)


@contextmanager
def _hiding_modules(*names: str) -> Iterator[None]:
    """Make these modules seem not to be installed, unless they are loaded already."""
    hidden = [name for name in names if name not in sys.modules]
    sys.modules.update(dict.fromkeys(hidden))  # type: ignore[arg-type]
    try:
        yield
    finally:
        for name in hidden:
            del sys.modules[name]


def _do_nothing() -> None:
    pass
