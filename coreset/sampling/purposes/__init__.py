"""The purposes that `--for` names. Each is a module here that defines `PURPOSE`, and a name in `options.PURPOSES`."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import partial
from importlib import import_module

from coreset.dataset.dataset import Dataset, open_dataset
from coreset.errors import CoresetError, Option
from coreset.options import PURPOSES, Options, SearchOptions
from coreset.report.document import Facts
from coreset.sampling.problem import Constrain, Problem
from coreset.sampling.report import PurposeReport
from coreset.sampling.sample import Sample

# These options mean nothing to most purposes, so a purpose takes one only if it lists it among its `own_options`.
_SPECIAL_OPTIONS = ("certainty", "proportional_to", "within", "effort", "student", "labels", "probabilities")


@dataclass(frozen=True)
class Purpose:
    """A way of choosing rows."""

    select: Callable[[Problem], Sample]
    # Builds the purpose's own part of the report, from the facts of the result.
    report: Callable[[Facts], PurposeReport]
    # The keywords of the special options that it takes, and of the special outputs that it can write.
    own_options: tuple[str, ...] = ()
    # For the keyword of each ordinary option that it refuses, the reason, as in "chooses single rows".
    refuses: Mapping[str, str] = field(default_factory=dict)
    # Opens the data, and finds the columns that the options name.
    open: Callable[[object, Options], Dataset] = partial(open_dataset, expand_tags=True)
    # Refuses, before any work is done, whatever else it cannot be combined with.
    check: Callable[[Dataset, Options], None] = lambda dataset, options: None
    # Adds the purpose's own constraints on rows, before the strata are counted.
    constrain: Constrain = lambda data, given, size: given
    # Whether the size counts only the rows that are not kept, and only those are written.
    only_new: bool = False

    def find_refused(self, options: Options) -> Option | None:
        """Return the first of the given options that this purpose refuses."""
        return next((option for option in _given_options(options) if option.keyword in self.refuses), None)


def load_purpose(name: str) -> Purpose:
    """Import only the purpose that is used, since some need scikit-learn."""
    purpose: Purpose = import_module(f"{__name__}.{name}").PURPOSE
    return purpose


def check_purpose_options(options: Options) -> None:
    """Refuse the options that the chosen purpose does not take."""
    name = options.search.purpose
    purpose = load_purpose(name)
    for option in _given_options(options):
        if option.keyword in _SPECIAL_OPTIONS:
            check_own_option(name, option)
    if refused := purpose.find_refused(options):
        reason = purpose.refuses[refused.keyword]
        raise CoresetError(Option("purpose", name), f" {reason}, so it does not combine with ", refused, ".")


def check_own_option(name: str, option: Option) -> None:
    """Refuse a special option unless this purpose takes it, and name the purposes that do."""
    if option.keyword in load_purpose(name).own_options:
        return
    takers = [Option("purpose", other) for other in PURPOSES if option.keyword in load_purpose(other).own_options]
    choices = [part for taker in takers for part in (" or ", taker)][1:]
    fix = "Add " if name == SearchOptions.purpose else "Use "
    raise CoresetError(option, " does not combine with ", Option("purpose", name), f". {fix}", *choices, ".")


def _given_options(options: Options) -> list[Option]:
    return [*options.constraints.given(), *options.search.given(), *options.model.given()]
