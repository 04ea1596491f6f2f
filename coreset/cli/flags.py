"""Build a command's flags from the option groups in options.py, and declare the flags that several commands share."""

import inspect
from collections import Counter
from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import suppress
from dataclasses import Field, fields
from itertools import pairwise
from pathlib import Path
from typing import Annotated, Any, get_args

import typer
from typer.core import TyperCommand, TyperGroup, TyperOption

from coreset import __version__
from coreset.errors import CoresetError, Option, format_with_flags
from coreset.option_spec import OptionGroup, spec_of
from coreset.options import ROW_SOURCES

Command = Callable[..., None]

Data = Annotated[
    list[str],
    typer.Argument(metavar="DATA", help="Files, a glob, a folder, a URL, or - for standard input.", show_default=False),
]
Force = Annotated[bool, typer.Option("--force", help="Overwrite existing files.")]
AsJson = Annotated[bool, typer.Option("--json", help="Print one JSON object instead of the summary.")]
Link = Annotated[bool, typer.Option("--link", help="Link to images instead of copying them.", rich_help_panel="Output")]
Report = Annotated[Path | None, typer.Option(metavar="FILE.html", help="Also write an HTML report with charts.")]

# The help shows these options on its first screen, with the command's own, and the others under their group's title.
_COMMON_OPTIONS = {
    *("label", "purpose", "stratify", "group", "trials", "seed"),
    *("test", "validation", "folds", "time"),
    *("sizes", "tolerance", "period", "by", "total", "minus"),
}
_CONVERTERS: dict[object, Callable[[Any], object]] = {
    value_type | None: value_type for value_type in (bool, int, float, str, Path, list[str])
}


class StrictCommand(TyperCommand):
    """A command that refuses what typer would silently misread, such as a flag of one value that is given twice."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        items = list(self._classify(args))
        for option, count in Counter(item for item in items if isinstance(item, TyperOption)).items():
            if count > 1 and not option.multiple:
                raise CoresetError(f"{option.opts[0]} takes one value, and is given {count} times. Give it once.")
        if sum(isinstance(item, str) for item in items) > 1:
            _check_no_file_follows_rows(items)
        # typer converts values with pydantic, whose import takes a tenth of a cached run. So typer gets only the
        # command lines that need more than `int` or `float`: those with an error or --help.
        with suppress(KeyError, ValueError):
            ctx.params = self._convert_values(ctx, args)
            return []
        return super().parse_args(ctx, args)

    def _convert_values(self, context: Any, arguments: list[str]) -> dict[str, Any]:
        """Return the value of each parameter. Raise KeyError or ValueError if anything is missing, extra or wrong."""
        given, extra, _ = self.make_parser(context).parse_args(list(arguments))
        if extra or "help" in given:
            raise ValueError
        values = {}
        for parameter in self.params:
            name = str(parameter.name)
            value = parameter.default if given.get(name) in (None, ()) else given[name]
            if value is not None:
                declared_type = get_args(self.callback.__annotations__[name])[0]
                value = _CONVERTERS[declared_type | None](value)
            elif parameter.required:
                raise ValueError
            values[name] = parameter.callback(context, parameter, value) if parameter.callback else value
        return values

    def _classify(self, arguments: list[str]) -> Iterator[TyperOption | str | None]:
        """Yield each option that takes a value, the text of each positional argument, and None for each switch.

        A value may be written as in `--size 5`, `--size=5`, `-o FILE` or `-oFILE`.
        """
        options: dict[str, TyperOption] = {}
        for option in self.params:
            if isinstance(option, TyperOption) and not option.is_flag:
                options |= dict.fromkeys(option.opts, option)
        known_flags = {
            flag for option in self.params for flag in (*option.opts, *option.secondary_opts) if flag[0] == "-"
        }
        remaining = iter(arguments)
        for argument in remaining:
            if argument == "--":
                break
            flag = argument.partition("=")[0] if argument.startswith("--") else argument[:2]
            yield options.get(flag) if argument.startswith("-") and argument != "-" else argument
            # typer would take the next argument as the value, even if it is another flag.
            if argument in options and (value := next(remaining, "")).partition("=")[0] in known_flags:
                raise CoresetError(
                    f"{argument} needs a value, and the flag {value.partition('=')[0]} follows it. "
                    f"Write {argument} {options[argument].metavar or 'VALUE'}."
                )

    def format_help(self, ctx: Any, formatter: Any) -> None:
        _hide_switch_types(self.get_params(ctx))
        super().format_help(ctx, formatter)


def _check_no_file_follows_rows(items: list[TyperOption | str | None]) -> None:
    """In `--exclude-rows a.csv b.csv`, typer would add b.csv to the dataset, so that its rows could be chosen."""
    for option, following in pairwise(items):
        if isinstance(option, TyperOption) and option.name in ROW_SOURCES and isinstance(following, str):
            raise CoresetError(
                f"{option.opts[0]} takes one file, and {following} follows it. "
                "Repeat the flag before each such file, and name the dataset's own files first."
            )


class Program(TyperGroup):
    """The group of all the commands, whose help shows switches as a command's help does."""

    def format_help(self, ctx: Any, formatter: Any) -> None:
        _hide_switch_types(self.get_params(ctx))
        super().format_help(ctx, formatter)


def _hide_switch_types(parameters: Collection[object]) -> None:
    for option in parameters:
        if isinstance(option, TyperOption) and option.is_flag:
            option.metavar = ""  # typer would show <bool>, as if a switch took a value.


def show_version_or_help(
    context: typer.Context, version: Annotated[bool, typer.Option("--version", help="Print the version.")] = False
) -> None:
    """Choose a small subset of rows that represents a whole dataset, and measure how far two datasets differ."""
    if version or not context.invoked_subcommand:
        typer.echo(__version__ if version else context.get_help())
        raise typer.Exit


def add_flags(
    *groups: type[OptionGroup],
    exclude: Collection[str] = (),
    include: Mapping[type[OptionGroup], Collection[str]] | None = None,
) -> Callable[[Command], Command]:
    """Give a command that takes `**options` a flag for each option of the groups.

    `exclude` names options to leave out, and `include` names single options to add from other groups. typer reads a
    command's flags from its signature, so the decorator puts a parameter for each in place of `**options`.
    """
    chosen = [(group, field) for group in groups for field in fields(group) if field.name not in exclude]
    for group, names in (include or {}).items():
        chosen += [(group, field) for field in fields(group) if field.name in names]
    flags = [_make_parameter(group, field) for group, field in chosen if not spec_of(field).python_only]

    def decorate(command: Command) -> Command:
        *declared, _ = inspect.signature(command).parameters.values()
        parameters = declared + flags
        command.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
        command.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
        return command

    return decorate


def _make_parameter(group: type[OptionGroup], field: Field[object]) -> inspect.Parameter:
    """Return the annotated parameter from which typer makes the flag of an option."""
    spec = spec_of(field)
    flag = Option(field.name).as_flag()
    default = field.default
    is_switch = field.type in (bool, bool | None)
    value_type: Any
    if is_switch:
        value_type = bool
        if default is not False:
            flag += "/" + Option(field.name, False).as_flag()
    elif spec.many:
        value_type = list[str]
        default = None
    elif spec.minimum is not None:
        value_type = type(spec.minimum)
    else:
        value_type = str

    callback: Callable[..., object] | None = None
    if spec.choices:
        callback = _to_lower_case
    elif field.name == "sizes":
        # Only the command line splits these. In Python, "1,000" is one size.
        callback = _split_at_commas

    option = typer.Option(
        flag,
        help=format_with_flags(spec.description),
        metavar=None if is_switch else spec.metavar,
        rich_help_panel=None if field.name in _COMMON_OPTIONS else group.title,
        callback=callback,
        show_default=not is_switch,
    )
    annotation = Annotated[value_type | None, option]
    return inspect.Parameter(field.name, inspect.Parameter.KEYWORD_ONLY, default=default, annotation=annotation)


def _split_at_commas(values: list[str] | None) -> list[str]:
    parts = [part.strip() for value in values or () for part in value.split(",")]
    return [part for part in parts if part]


def _to_lower_case(value: str | None) -> str | None:
    return None if value is None else value.lower()
