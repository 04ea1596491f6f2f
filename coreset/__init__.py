"""Pick the few rows that stand for a whole data set, and say how far two data sets differ."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from coreset.errors import CoresetError as CoresetError
from coreset.version import __version__ as __version__

if TYPE_CHECKING:
    from coreset.comparison import compare as compare
    from coreset.evaluation import evaluate as evaluate
    from coreset.examples import example as example
    from coreset.inspection import Inspection as Inspection
    from coreset.inspection import inspect as inspect
    from coreset.modelling import fit as fit
    from coreset.results.comparison import Comparison as Comparison
    from coreset.results.evaluation import Evaluation as Evaluation
    from coreset.results.fitted import FittedModel as FittedModel
    from coreset.results.selection import Selection as Selection
    from coreset.results.splitting import Split as Split
    from coreset.runtime.cache import Cache as Cache
    from coreset.sampler import CoresetKFold as CoresetKFold
    from coreset.sampler import CoresetSampler as CoresetSampler
    from coreset.selection import select as select
    from coreset.splitting import split as split

# Each name is imported on first use, so that `import coreset` loads nothing heavy.
_HOMES = {
    "Cache": "runtime.cache",
    "Comparison": "results.comparison",
    "CoresetKFold": "sampler",
    "CoresetSampler": "sampler",
    "Evaluation": "results.evaluation",
    "FittedModel": "results.fitted",
    "Inspection": "inspection",
    "Selection": "results.selection",
    "Split": "results.splitting",
    "compare": "comparison",
    "evaluate": "evaluation",
    "example": "examples",
    "fit": "modelling",
    "inspect": "inspection",
    "select": "selection",
    "split": "splitting",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'coreset' has no attribute '{name}'")
    return getattr(import_module(f"coreset.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return [*_HOMES, "CoresetError", "__version__"]
