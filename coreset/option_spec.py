"""How an option is declared and checked: its help, the rules for its value, and the options that it works with."""

import inspect
from collections.abc import Callable, Mapping, Sequence
from dataclasses import Field, dataclass, field, fields
from typing import Any, ClassVar, NamedTuple, TypeVar

from coreset.errors import CoresetError, Message, Option, format_with_keywords

_Function = TypeVar("_Function", bound=Callable[..., object])


@dataclass(frozen=True)
class OptionSpec:
    """An option's help, and the rules that its value must follow."""

    help: str | Message
    metavar: str = "NAME"  # What the command line's help calls the value.
    choices: Sequence[str] = ()
    minimum: float | None = None  # Makes the option a number, and a whole number if the minimum is an int.
    maximum: float | None = None
    many: bool = False  # The option takes one value or several, and holds a tuple.
    python_only: bool = False

    @property
    def description(self) -> Message:
        """The help, followed by the choices if there are any."""
        parts = (self.help,) if isinstance(self.help, str) else self.help
        return (*parts, f" One of: {', '.join(self.choices)}.") if self.choices else parts

    def check(self, option: Option, value: Any) -> None:
        """Refuse a value that is not one of the choices, or not a number in the range."""
        if self.choices and value not in self.choices:
            *others, last = self.choices
            choices = f"{', '.join(others)} or {last}" if others else last
            raise CoresetError(option, f' takes {choices}, not "{value}".')
        if self.minimum is None:
            return
        is_whole = isinstance(self.minimum, int)
        if not hasattr(value, "__index__" if is_whole else "__float__"):
            raise CoresetError(option, f" takes a {'whole ' if is_whole else ''}number, not {value!r}.")
        if self.maximum is None and not self.minimum <= value:
            raise CoresetError(option, f" must be {self.minimum} or more, not {value}.")
        if self.maximum is not None and not self.minimum <= value <= self.maximum:
            raise CoresetError(option, f" must be from {self.minimum} to {self.maximum:,}, not {value}.")


def declare(default: object, *spec: Any, **rules: Any) -> Any:
    """Declare a field of an option group. The arguments after the default are those of `OptionSpec`."""
    return field(default=default, metadata={"spec": OptionSpec(*spec, **rules)})


def spec_of(option_field: Field[object]) -> OptionSpec:
    return option_field.metadata["spec"]


@dataclass(frozen=True)
class OptionGroup:
    """Related options, each checked against its rules. A field typed `Any` takes a name, an array or a table."""

    title: ClassVar[str]  # The heading of these options in the command line's help.

    def __post_init__(self) -> None:
        for item in fields(self):
            value = getattr(self, item.name)
            is_unset = value is None and item.default is None
            if spec_of(item).many:
                self._set(item.name, _as_collection(value))
            elif not is_unset and not callable(value):
                spec_of(item).check(Option(item.name), value)

    def _set(self, name: str, value: object) -> None:
        """Put a field in its normal form while the frozen group is being built."""
        object.__setattr__(self, name, value)

    def has(self, item: Field[Any]) -> bool:
        """Return whether an option differs from its default. Its value may be an array, which `!=` cannot test."""
        value = getattr(self, item.name)
        if isinstance(value, tuple | dict):
            return len(value) > 0
        is_scalar = isinstance(value, str | int | float) or getattr(value, "shape", None) == ()
        return bool(value != item.default) if is_scalar else value is not item.default

    def given_values(self) -> dict[str, object]:
        """Return the keyword and the value of each option that differs from its default, in the order of the fields."""
        return {item.name: getattr(self, item.name) for item in fields(self) if self.has(item)}

    def given(self) -> list[Option]:
        """Return the same options as parts for an error."""
        return [Option(keyword) for keyword in self.given_values()]


def _as_collection(value: Any) -> tuple[object, ...] | Mapping[object, object]:
    if isinstance(value, str | int | float):
        return (value,)
    if isinstance(value, Mapping):
        return value
    return () if value is None else tuple(value)


class Conflict(NamedTuple):
    """An option that leaves some others without effect, or that cannot be met together with them."""

    cause: Option  # With no value, it stands for any value.
    reason: str  # This continues "..., which".
    refused: tuple[str, ...]
    unless: tuple[str, ...] = ()  # With any of these options, the refused ones have an effect after all.


_NETWORK = ("layers", "steps", "epochs", "batch_size")
_QUOTAS = ("stratify", "balance", "min_per_class")
_SEARCHES_DUPLICATES = ("unique", "exclude_rows", "exclude_like")
_EVALUATION, _TRAINING, _COVERAGE, _LABELLING = (
    Option("purpose", name) for name in ("evaluation", "training", "coverage", "labelling")
)

# These two tables hold every rule on combinations of options that can be checked without reading the data.
_CONFLICTS = (
    *(
        Conflict(cause, "trains no autoencoder", ("preset", *_NETWORK))
        for cause in (_TRAINING, _COVERAGE, _LABELLING, Option("encoder", "pca"))
    ),
    Conflict(_EVALUATION, "draws rows at random", ("within", "effort", "refine")),
    Conflict(_TRAINING, "does not match a distribution", ("within", "effort")),
    Conflict(_COVERAGE, "does not match a distribution", ("within", "effort", "refine", "target")),
    Conflict(_COVERAGE, "takes every category and has no quotas", _QUOTAS),
    Conflict(_LABELLING, "does not match a distribution", ("within", "effort", "refine", "target", "weights")),
    Conflict(_LABELLING, "has no quotas because the classes are unknown", _QUOTAS),
    *(Conflict(cause, "chooses single rows", ("group", "group_count")) for cause in (_COVERAGE, _LABELLING)),
    Conflict(Option("model"), "has its encoder already", ("encoder", "latent_dim", "bins", *_NETWORK)),
    Conflict(
        Option("model"),
        "has its columns already",
        ("columns", "ignore", "embed", "roles"),
        unless=(*_SEARCHES_DUPLICATES, "student"),
    ),
    Conflict(Option("epochs"), "also sets the length of the training", ("steps",)),
    *(Conflict(Option("measure", name), "needs no smoothing", ("smoothing",)) for name in ("squared-error", "ks")),
    *(Conflict(cause, "swaps no rows", ("effort",)) for cause in (Option("refine", False), Option("preset"))),
    Conflict(
        Option("group"),
        "keeps groups whole",
        ("effort", "balance", "min_per_class", "weights", "unique", "target", "certainty", "proportional_to", "within"),
    ),
    *(Conflict(Option(keyword), "also sets the size", ("size",)) for keyword in ("group_count", "within")),
    Conflict(Option("within"), "matches the dataset as it is", ("balance", "min_per_class", "weights", "target")),
    Conflict(Option("probabilities"), "also gives a model", ("student",)),
    Conflict(Option("find_copies", False), "looks for no duplicates", ("near",), unless=("exclude_like",)),
    Conflict(Option("time"), "alone decides each row's part", ("stratify", "effort", "seed")),
    Conflict(Option("period", "none"), "does not use the dates", ("time",)),
)
# Each of these options of `select` has an effect only together with one of some others.
_REQUIREMENTS: dict[str, Sequence[Option]] = {
    **dict.fromkeys(("certainty", "proportional_to", "write_design"), (_EVALUATION,)),
    **dict.fromkeys(("labels", "probabilities"), (_LABELLING,)),
    **dict.fromkeys(("find_copies", "near"), tuple(map(Option, _SEARCHES_DUPLICATES))),
    "student": (_TRAINING, _LABELLING),
    "group_count": (Option("group"),),
    "key": (Option("keep_rows"), Option("exclude_rows"), Option("labels")),
    "only_new": (Option("keep_rows"), _LABELLING),
    "write_doubtful": (_TRAINING,),
    "write_removed": (Option("exclude_rows"), Option("exclude_like")),
}


def _is_given(option: Option, given: Mapping[str, object]) -> bool:
    value = given.get(option.keyword)
    return value is not None and (option.value is None or value == option.value)


def _as_given(keyword: str, given: Mapping[str, object]) -> Option:
    """Name an option alone, or a switch as it was set."""
    return Option(keyword, given[keyword] if isinstance(given[keyword], bool) else None)


def find_conflict(given: Mapping[str, object]) -> CoresetError | None:
    """Return the error for the first two of these options that conflict. They are those not left at their defaults."""
    for cause, reason, refused, unless in _CONFLICTS:
        keyword = next((keyword for keyword in refused if keyword in given), None)
        if keyword and _is_given(cause, given) and given.keys().isdisjoint(unless):
            ending = f", which {reason}. Leave out one of them."
            return CoresetError(_as_given(keyword, given), " does not combine with ", cause, ending)
    return None


def check_requirements(given: Mapping[str, object], **outputs: object) -> None:
    """Refuse an option of `select`, or one for writing its result, that has no effect without another."""
    given = {**given, **{keyword: value for keyword, value in outputs.items() if value is not None}}
    for keyword, needed in _REQUIREMENTS.items():
        if keyword not in given or any(_is_given(option, given) for option in needed):
            continue
        option, choices = _as_given(keyword, given), [part for other in needed for part in (" or ", other)][1:]
        if needed[0].keyword == "purpose" and "purpose" in given:
            purpose = Option("purpose", given["purpose"])
            raise CoresetError(option, " does not combine with ", purpose, ". Use ", *choices, ".")
        raise CoresetError(option, " has no effect on its own. Add ", *choices, ", or leave it out.")


def trains_autoencoder(keywords: Mapping[str, object]) -> bool:
    """Return whether a call with these options trains an autoencoder, unless the cache has one."""
    return not any("layers" in conflict.refused and _is_given(conflict.cause, keywords) for conflict in _CONFLICTS)


def document_options(*groups: type[OptionGroup]) -> Callable[[_Function], _Function]:
    """Add a line for each option of the groups to a function's docstring, so that `help()` lists its keywords."""
    lines = ["", "Options:"]
    for item in (item for group in groups for item in fields(group)):
        default = "" if item.default in (None, ()) else f" (default {item.default!r})"
        lines.append(f"    {item.name}{default}: {format_with_keywords(spec_of(item).description)}")

    def decorate(function: _Function) -> _Function:
        function.__doc__ = "\n".join([inspect.getdoc(function) or "", *lines])
        return function

    return decorate
