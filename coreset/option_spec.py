"""How an option is declared: its help, the rules for its value, and the group that checks them."""

import inspect
from collections.abc import Callable, Mapping, Sequence
from dataclasses import Field, dataclass, field, fields
from typing import Any, ClassVar, TypeVar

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
            raise CoresetError(option, f' takes {", ".join(self.choices)}, not "{value}".')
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
        if isinstance(value, tuple):
            return len(value) > 0
        return value != item.default if isinstance(value, str | int | float) else value is not item.default

    def given(self) -> list[Option]:
        """Return the options that differ from their defaults, in the order of the fields, as parts for an error."""
        return [Option(item.name) for item in fields(self) if self.has(item)]


def _as_collection(value: Any) -> tuple[object, ...] | Mapping[object, object]:
    if isinstance(value, str | int | float):
        return (value,)
    if isinstance(value, Mapping):
        return value
    return () if value is None else tuple(value)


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
