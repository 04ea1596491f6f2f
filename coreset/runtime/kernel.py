"""The one way in which loops are compiled."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from numba import njit
from numba.core import event
from numba.extending import register_jitable

from coreset.runtime.progress import log

# Sums may be reordered, so that they vectorise. NaN and infinity keep their meaning.
_OPTIONS = {
    "nogil": True,
    "error_model": "numpy",
    "fastmath": {"reassoc", "contract", "nsz"},
    "no_cfunc_wrapper": True,
}


def kernel(function: Callable[..., Any]) -> Any:
    """Compile a function on its first call. It releases the GIL, so threads run it side by side."""
    try:
        return njit(cache=True, **_OPTIONS)(function)
    except RuntimeError:  # numba found no folder to keep the machine code in
        return njit(**_OPTIONS)(function)


def kernel_step(function: Callable[..., Any]) -> Any:
    """For a function that only kernels call. It compiles sooner, as it needs no way in from Python."""
    return register_jitable(**_OPTIONS)(function)


@contextmanager
def announcing_compiles() -> Iterator[None]:
    """Say once why the first run waits."""
    with event.install_listener("numba:compile", _FirstCompile()):
        yield


class _FirstCompile(event.Listener):
    is_said = False

    def on_start(self, _: Any) -> None:
        if not self.is_said:
            self.is_said = True
            log.info("Compiling the search for this machine. Later runs skip this.")

    def on_end(self, _: Any) -> None:
        pass
