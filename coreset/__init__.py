"""Choose a small subset of rows that represents a whole dataset, and measure how far two datasets differ."""

from importlib import import_module
from typing import TYPE_CHECKING

# Editors and type checkers read these imports. At run time, `__getattr__` imports each name on first use, so that
# `import coreset` loads nothing heavy.
if TYPE_CHECKING:
    from coreset.database.result import DatabaseSubset as DatabaseSubset
    from coreset.database.subset import subset_database as subset_database
    from coreset.drift.compare import compare as compare
    from coreset.drift.fit import fit as fit
    from coreset.drift.result import Comparison as Comparison
    from coreset.errors import CoresetError as CoresetError
    from coreset.estimation.estimate import estimate as estimate
    from coreset.estimation.result import Estimate as Estimate
    from coreset.evaluation.evaluate import evaluate as evaluate
    from coreset.evaluation.result import Evaluation as Evaluation
    from coreset.examples import example as example
    from coreset.inspection import Inspection as Inspection
    from coreset.inspection import inspect as inspect
    from coreset.io.atomic import transaction as transaction
    from coreset.model.fitted import FittedModel as FittedModel
    from coreset.runtime.storage import Cache as Cache
    from coreset.sampling.select import select as select
    from coreset.sampling.selection import Selection as Selection
    from coreset.sklearn import CoresetKFold as CoresetKFold
    from coreset.sklearn import CoresetSampler as CoresetSampler
    from coreset.splitting.result import Split as Split
    from coreset.splitting.split import split as split

__version__ = "0.3.0"

_MODULES = {
    "Cache": "runtime.storage",
    "Comparison": "drift.result",
    "CoresetError": "errors",
    "CoresetKFold": "sklearn",
    "CoresetSampler": "sklearn",
    "DatabaseSubset": "database.result",
    "Estimate": "estimation.result",
    "Evaluation": "evaluation.result",
    "FittedModel": "model.fitted",
    "Inspection": "inspection",
    "Selection": "sampling.selection",
    "Split": "splitting.result",
    "compare": "drift.compare",
    "estimate": "estimation.estimate",
    "evaluate": "evaluation.evaluate",
    "example": "examples",
    "fit": "drift.fit",
    "inspect": "inspection",
    "select": "sampling.select",
    "split": "splitting.split",
    "subset_database": "database.subset",
    "transaction": "io.atomic",
}

if not TYPE_CHECKING:  # A type checker that saw this function would accept any misspelt name.

    def __getattr__(name: str) -> object:
        if name not in _MODULES:
            raise AttributeError(f"module 'coreset' has no attribute '{name}'")
        return getattr(import_module(f"coreset.{_MODULES[name]}"), name)


def __dir__() -> list[str]:
    return [*_MODULES, "__version__"]
