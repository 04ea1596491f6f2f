"""Flags built from the option classes, and those that several commands share."""

import inspect
from collections import Counter
from collections.abc import Callable, Collection, Mapping
from dataclasses import Field, fields
from pathlib import Path
from typing import Annotated, Any, Optional

import typer
from typer.core import TyperCommand, TyperOption

from coreset.errors import CoresetError
from coreset.options import OptionGroup, flag_of

Command = Callable[..., None]

Data = Annotated[
    list[str],
    typer.Argument(
        metavar="DATA", help="A file, several, a glob, a folder, or - for standard input.", show_default=False
    ),
]
Force = Annotated[bool, typer.Option("--force", help="Replace files that exist.")]
AsJson = Annotated[bool, typer.Option("--json", help="Print one JSON object instead of the summary.")]
Link = Annotated[bool, typer.Option("--link", help="Link images instead of copying them.", rich_help_panel="Output")]
Report = Annotated[Path | None, typer.Option(metavar="FILE.html", help="Also write a page with charts.")]

# The options that are shown with the command's own, on the first screen.
_FIRST = {"label", "purpose", "stratify", "group", "trials", "seed", "test", "validation", "folds", "time", "sizes"}
_FIRST |= {"tolerance", "by", "total", "minus"}
_COMMA_SEPARATED = ("layers", "sizes")


class StrictCommand(TyperCommand):
    """Refuses a flag that takes one value and is given two, where typer would drop the first."""

    def format_help(self, ctx: Any, formatter: Any) -> None:
        for option in self.get_params(ctx):
            if isinstance(option, TyperOption) and option.is_flag:
                option.metavar = ""  # typer would show <bool>, as if a switch took a value
        super().format_help(ctx, formatter)

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        *_, given = self.make_parser(ctx).parse_args(list(args))
        for option, count in Counter(given).items():
            if count > 1 and isinstance(option, TyperOption) and not option.multiple and not option.is_flag:
                raise CoresetError(f"{option.opts[0]} takes one value, and is given {count} times. Give it once.")
        return super().parse_args(ctx, args)


def with_options(
    *groups: type[OptionGroup],
    without: Collection[str] = (),
    some: Mapping[type[OptionGroup], Collection[str]] | None = None,
) -> Callable[[Command], Command]:
    """Give a command that takes `**options` a flag for each field of these classes, and for `some` of others."""

    def extend(command: Command) -> Command:
        declared = [
            parameter for parameter in inspect.signature(command).parameters.values() if parameter.name != "options"
        ]
        items = [
            (item, group)
            for group in groups
            for item in fields(group)
            if "help" in item.metadata and item.name not in without
        ]
        items += [
            (item, group) for group, names in (some or {}).items() for item in fields(group) if item.name in names
        ]
        added = [_parameter(item, None if item.name in _FIRST else group.title) for item, group in items]
        command.__signature__ = inspect.Signature([*declared, *added])  # type: ignore[attr-defined]
        command.__annotations__ = {parameter.name: parameter.annotation for parameter in [*declared, *added]}
        return command

    return extend


def _parameter(item: Field[Any], panel: str | None) -> inspect.Parameter:
    rules, flag, default = item.metadata, flag_of(item), item.default
    kind: Any = type(rules["least"]) if "least" in rules else str
    text = f"{rules['help']} One of: {', '.join(rules['choices'])}." if "choices" in rules else rules["help"]
    callback = _split_at_commas if item.name in _COMMA_SEPARATED else _lower if "choices" in rules else None
    if rules.get("many"):
        kind, default = list[str], None
    elif item.type in (bool, bool | None):
        kind, flag = bool, flag if default is False else f"{flag}/--no-{flag[2:]}"
    metavar = None if kind is bool else rules["takes"] or "NAME"
    option = typer.Option(
        flag, help=text, metavar=metavar, rich_help_panel=panel, callback=callback, show_default=kind is not bool
    )
    annotation = Annotated[Optional[kind], option]  # noqa: UP045
    return inspect.Parameter(item.name, inspect.Parameter.KEYWORD_ONLY, default=default, annotation=annotation)


def _split_at_commas(values: list[str] | None) -> list[str]:
    return [part.strip() for value in values or () for part in value.split(",") if part.strip()]


def _lower(value: str | None) -> str | None:
    return value and value.lower()
