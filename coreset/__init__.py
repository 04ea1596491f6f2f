"""Pick the few rows that stand for a whole data set, and say how far two data sets differ."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from coreset.errors import CoresetError as CoresetError
from coreset.version import __version__ as __version__

if TYPE_CHECKING:
    from coreset.comparison.compare import compare as compare
    from coreset.comparison.fit import fit as fit
    from coreset.comparison.fitted import FittedModel as FittedModel
    from coreset.comparison.result import Comparison as Comparison
    from coreset.estimation.estimate import estimate as estimate
    from coreset.estimation.result import Estimate as Estimate
    from coreset.evaluation.evaluate import evaluate as evaluate
    from coreset.evaluation.result import Evaluation as Evaluation
    from coreset.examples import example as example
    from coreset.inspection.inspect import Inspection as Inspection
    from coreset.inspection.inspect import inspect as inspect
    from coreset.runtime.cache import Cache as Cache
    from coreset.sampler import CoresetKFold as CoresetKFold
    from coreset.sampler import CoresetSampler as CoresetSampler
    from coreset.selection.result import Selection as Selection
    from coreset.selection.select import select as select
    from coreset.splitting.result import Split as Split
    from coreset.splitting.split import split as split

# Each name is imported on first use, so that `import coreset` loads nothing heavy.
_HOMES = {
    "Cache": "runtime.cache",
    "Comparison": "comparison.result",
    "CoresetKFold": "sampler",
    "CoresetSampler": "sampler",
    "Estimate": "estimation.result",
    "Evaluation": "evaluation.result",
    "FittedModel": "comparison.fitted",
    "Inspection": "inspection.inspect",
    "Selection": "selection.result",
    "Split": "splitting.result",
    "compare": "comparison.compare",
    "estimate": "estimation.estimate",
    "evaluate": "evaluation.evaluate",
    "example": "examples",
    "fit": "comparison.fit",
    "inspect": "inspection.inspect",
    "select": "selection.select",
    "split": "splitting.split",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'coreset' has no attribute '{name}'")
    return getattr(import_module(f"coreset.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return [*_HOMES, "CoresetError", "__version__"]
