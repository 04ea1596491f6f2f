"""The API as help(), editors and errors show it."""

import inspect

import pytest
import typer

import coreset
from coreset.cli import build_app
from coreset.errors import CoresetError

ONLY_ON_THE_COMMAND_LINE = {"output", "indices", "report", "as_json", "force", "link", "only_new"}


@pytest.mark.parametrize("name", ["select", "split", "compare", "fit", "inspect", "evaluate", "estimate"])
def test_every_flag_is_a_keyword_that_help_shows(name):
    flags = {
        option.name for option in typer.main.get_command(build_app()).commands[name].params if option.opts[0][0] == "-"
    }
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
