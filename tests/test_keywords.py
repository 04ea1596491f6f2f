"""The API as help(), editors and errors show it."""

import ast
import inspect
from pathlib import Path

import pytest
import typer

import coreset
from coreset.cli import app
from coreset.errors import CoresetError
from tests.stub import stub

ONLY_ON_THE_COMMAND_LINE = {"output", "indices", "report", "as_json", "force", "link", "only_new"}


def functions_in(source):
    found = (node for node in ast.parse(source).body if isinstance(node, ast.FunctionDef))
    return [(node.name, ast.dump(node.args), ast.get_docstring(node).split()) for node in found]


def test_the_stub_is_what_make_stub_writes():
    assert functions_in(Path(coreset.__file__).with_suffix(".pyi").read_text(encoding="utf-8")) == functions_in(stub())


@pytest.mark.parametrize("name", ["select", "split", "compare", "fit", "inspect", "evaluate", "estimate"])
def test_every_flag_is_a_keyword_that_help_shows(name):
    flags = {option.name for option in typer.main.get_command(app).commands[name].params if option.opts[0][0] == "-"}
    keywords = {flag for flag in flags - ONLY_ON_THE_COMMAND_LINE if not flag.startswith(("write_", "fail_"))}
    assert keywords <= set(inspect.signature(getattr(coreset, name)).parameters)


@pytest.mark.parametrize(
    ("written", "shown"),
    [
        ("--size 5,000 is more than the 90 rows.", "size=5_000 is more than the 90 rows."),
        ("--min-per-class needs classes. Give --label.", "`min_per_class` needs classes. Give `label`."),
        ("Add --for evaluation, or --no-header.", 'Add purpose="evaluation", or header=False.'),
        ("--memory 1GB is too little. Use --force.", 'memory="1GB" is too little. Use force=True.'),
        ('a--b.csv has no column "--size".', 'a--b.csv has no column "--size".'),
        ("Make it again with: coreset fit DATA --force", "Make it again with: coreset fit DATA --force"),
    ],
)
def test_an_error_in_python_names_keywords(written, shown):
    assert (str(CoresetError(written)), CoresetError(written).with_flags) == (shown, written)
