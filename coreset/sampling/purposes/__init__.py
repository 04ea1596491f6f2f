"""The purposes that `--for` names. Each is a module here that defines `PURPOSE`, and a name in `options.PURPOSES`."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from importlib import import_module

from coreset.dataset.dataset import Dataset, open_dataset
from coreset.options import Options
from coreset.report.document import Facts
from coreset.sampling.problem import Constrain, Problem
from coreset.sampling.report import PurposeReport
from coreset.sampling.sample import Sample


@dataclass(frozen=True)
class Purpose:
    """A way of choosing rows."""

    select: Callable[[Problem], Sample]
    # Builds the purpose's own part of the report, from the facts of the result.
    report: Callable[[Facts], PurposeReport]
    # Opens the data, and finds the columns that the options name.
    open: Callable[[object, Options], Dataset] = partial(open_dataset, expand_tags=True)
    # Refuses, before any work is done, what does not suit this dataset. option_spec.py has the rules on options alone.
    check: Callable[[Dataset, Options], None] = lambda dataset, options: None
    # Adds the purpose's own constraints on rows, before the strata are counted.
    constrain: Constrain = lambda data, given, size: given
    # Whether the size counts only the rows that are not kept, and only those are written.
    only_new: bool = False


def load_purpose(name: str) -> Purpose:
    """Import only the purpose that is used, since some need scikit-learn."""
    purpose: Purpose = import_module(f"{__name__}.{name}").PURPOSE
    return purpose
