"""The options in options.py, the types in keywords.py, the flags and `help()` all agree."""

import ast
import inspect
import re
import subprocess
import sys
from dataclasses import fields
from pathlib import Path
from typing import get_args, get_type_hints

import pytest
import typer

import coreset
from coreset import keywords
from coreset.cli import build_app
from coreset.option_spec import spec_of
from coreset.options import Options

FUNCTIONS = ["select", "split", "compare", "fit", "inspect", "evaluate", "estimate"]
OPTIONS = {option.name: option for group in fields(Options) for option in fields(group.type)}
ONLY_ON_THE_COMMAND_LINE = {"output", "indices", "report", "as_json", "force", "link", "only_new"}


def documented_keywords(function):
    return set(re.findall(r"^    (\w+)(?: \(default .*?\))?: \S", function.__doc__.partition("\nOptions:")[2], re.M))


def named_parameters(function):
    parameters = inspect.signature(function).parameters.values()
    return {parameter.name for parameter in parameters if parameter.kind != parameter.VAR_KEYWORD}


def typed_keywords(function):
    """Return the types in the TypedDict that the function's `**options` unpacks."""
    *_, options = inspect.signature(function).parameters.values()
    (reference,) = get_args(options.annotation)
    typed_dict = getattr(keywords, reference.__forward_arg__)
    assert not typed_dict.__required_keys__
    return get_type_hints(typed_dict)


@pytest.mark.parametrize("name", FUNCTIONS)
def test_every_flag_is_a_keyword_that_help_shows(name):
    command = typer.main.get_command(build_app()).commands[name]
    flags = {option.name for option in command.params if option.opts[0].startswith("-")}
    expected = {flag for flag in flags - ONLY_ON_THE_COMMAND_LINE if not flag.startswith(("write_", "fail_"))}
    function = getattr(coreset, name)
    assert expected <= documented_keywords(function) | named_parameters(function)


@pytest.mark.parametrize("name", FUNCTIONS)
def test_type_checkers_see_each_keyword_with_the_type_of_its_option(name):
    function = getattr(coreset, name)
    types = typed_keywords(function)
    assert set(types) == documented_keywords(function) - named_parameters(function)
    for keyword, keyword_type in types.items():
        option = OPTIONS[keyword]
        expected = option.type
        if spec_of(option).many and get_args(option.type):
            expected |= get_args(option.type)[0]
        assert keyword_type == expected, keyword


def test_help_in_python_names_no_flag():
    for name in FUNCTIONS:
        assert "--" not in getattr(coreset, name).__doc__


def test_type_checkers_see_the_names_that_are_imported_on_first_use():
    tree = ast.parse(Path(coreset.__file__).read_text(encoding="utf-8"))
    imports = [node for node in ast.walk(tree) if isinstance(node, ast.ImportFrom)]
    modules = {alias.asname: node.module for node in imports for alias in node.names if alias.asname}
    assert modules == {name: getattr(coreset, name).__module__ for name in dir(coreset) if name != "__version__"}


def test_importing_the_package_loads_nothing_heavy():
    script = "import sys, coreset; print(*sys.modules)"
    modules = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True).stdout.split()
    assert {name for name in modules if name.startswith(("coreset", "numpy"))} == {"coreset"}
