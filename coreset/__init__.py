"""Pick the few rows that stand for a whole data set, and say how far two data sets differ."""

from importlib import import_module
from typing import Any

from coreset.errors import CoresetError as CoresetError
from coreset.version import __version__ as __version__

# Each name is imported on first use, so that `import coreset` loads nothing heavy.
# Editors and type checkers read __init__.pyi, which `make stub` writes.
_HOMES = {
    "Cache": "runtime.cache",
    "Comparison": "drift.result",
    "CoresetKFold": "sklearn",
    "CoresetSampler": "sklearn",
    "Estimate": "estimation.result",
    "Evaluation": "evaluation.result",
    "FittedModel": "drift.fitted",
    "Inspection": "inspection.inspect",
    "Selection": "sampling.result",
    "Split": "splitting.result",
    "compare": "drift.compare",
    "estimate": "estimation.estimate",
    "evaluate": "evaluation.evaluate",
    "example": "examples",
    "fit": "drift.fit",
    "inspect": "inspection.inspect",
    "select": "sampling.select",
    "split": "splitting.split",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'coreset' has no attribute '{name}'")
    return getattr(import_module(f"coreset.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return [*_HOMES, "CoresetError", "__version__"]
