"""Shows a function's `**options` as keywords, each with its type and its line of docs, to help() and notebooks."""

import inspect
from collections.abc import Callable, Collection
from dataclasses import Field, fields
from typing import Any, TypeVar, get_args

from coreset.errors import in_python_terms

Function = TypeVar("Function", bound=Callable[..., Any])


def with_keywords(*groups: type, without: Collection[str] = ()) -> Callable[[Function], Function]:
    """The keywords are the fields of these option classes."""
    items = [item for group in groups for item in fields(group) if item.name not in without]

    def show(function: Function) -> Function:
        function.__signature__ = spelt_out(inspect.signature(function), items)  # type: ignore[attr-defined]
        function.__doc__ = "\n".join([inspect.getdoc(function) or "", "", "Options:", *map(_line_of, items)])
        return function

    return show


def spelt_out(signature: inspect.Signature, items: list[Field[Any]]) -> inspect.Signature:
    declared = [parameter for parameter in signature.parameters.values() if parameter.kind != parameter.VAR_KEYWORD]
    added = [
        inspect.Parameter(item.name, inspect.Parameter.KEYWORD_ONLY, default=item.default, annotation=_type_of(item))
        for item in items
        if item.name not in signature.parameters
    ]
    return signature.replace(parameters=[*declared, *added])


def _type_of(item: Field[Any]) -> Any:
    """An option that takes many values also takes one."""
    declared: Any = item.type
    return declared | get_args(declared)[0] if item.metadata.get("many") and get_args(declared) else declared


def _line_of(item: Field[Any]) -> str:
    choices = f" One of: {', '.join(item.metadata['choices'])}." if "choices" in item.metadata else ""
    return f"    {item.name}: {in_python_terms(item.metadata.get('help') or item.metadata['doc'])}{choices}"
