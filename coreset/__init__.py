"""Pick the few rows that stand for a whole data set, and say how far two data sets differ."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from coreset.errors import CoresetError as CoresetError
from coreset.version import __version__ as __version__

if TYPE_CHECKING:
    from coreset.examples import example as example
    from coreset.inspection import Inspection as Inspection
    from coreset.inspection import inspect as inspect
    from coreset.results.selection import Selection as Selection
    from coreset.runtime.cache import Cache as Cache
    from coreset.selection import select as select

# Each name is imported on first use, so that `import coreset` loads nothing heavy.
_HOMES = {
    "Cache": "runtime.cache",
    "Inspection": "inspection",
    "Selection": "results.selection",
    "example": "examples",
    "inspect": "inspection",
    "select": "selection",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'coreset' has no attribute '{name}'")
    return getattr(import_module(f"coreset.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return [*_HOMES, "CoresetError", "__version__"]
