"""The flags that the commands get from the option groups."""

from itertools import pairwise

import pytest
import typer
from hypothesis import given, settings
from hypothesis import strategies as st
from typer.core import TyperCommand

from coreset.cli import build_app

COMMANDS = typer.main.get_command(build_app()).commands


@pytest.mark.parametrize("command", COMMANDS)
def test_a_flag_that_takes_one_value_is_refused_two(cli, command):
    options = [option for option in COMMANDS[command].params if option.opts[0].startswith("-")]
    single = [option.opts for option in options if not option.multiple and not option.is_flag]
    assert single
    for flags in single:
        status, _, error = cli(command, "a.csv", f"{flags[0]}=1", flags[-1], "2")
        assert (status, error) == (2, f"coreset: {flags[0]} takes one value, and is given 2 times. Give it once.\n")


@pytest.mark.parametrize("command", COMMANDS)
def test_a_flag_without_its_value_does_not_swallow_the_next_flag(cli, command):
    options = [option for option in COMMANDS[command].params if option.opts[0].startswith("-")]
    for option, following in pairwise(options):
        flag, next_flag = option.opts[-1], following.opts[-1]
        if not option.is_flag:
            status, _, error = cli(command, "a.csv", flag, next_flag, "b.csv")
            assert status == 2 and error.startswith(f"coreset: {flag} needs a value, and the flag {next_flag} follows")


@pytest.mark.parametrize("arguments", [("--label", "-x"), ("--label=--json",)])
def test_a_value_may_start_with_a_dash(cli, tmp_path, arguments):
    (tmp_path / "a.csv").write_text("-x,--json\n1,2\n4,5\n7,1\n")
    assert cli("inspect", "a.csv", *arguments)[0] == 0


def test_a_flag_that_takes_many_values_may_be_repeated(cli, tmp_path):
    (tmp_path / "a.csv").write_text("a,b,c\n1,2,3\n4,5,9\n7,1,2\n")
    assert cli("inspect", "a.csv", "--ignore", "a", "--ignore", "b", "--json", "--json")[0] == 0


def test_a_short_flag_counts_with_its_value_attached(cli):
    assert "--output takes one value" in cli("select", "a.csv", "-ox.csv", "--output", "y.csv")[2]


@pytest.mark.parametrize("arguments", [("--label", "--label"), ("--label", "b", "--", "--label")])
def test_a_value_that_looks_like_a_flag_is_not_counted(cli, arguments):
    assert "takes one value" not in cli("inspect", "a.csv", *arguments)[2]


@pytest.mark.parametrize(
    ("command", "flags"),
    [
        ("select", "--size --output --label --for --stratify --group --trials"),
        ("split", "--test --folds --label --group --time"),
        ("compare", "--fail-on-drift --tolerance --report"),
        ("estimate", "--by --total"),
    ],
)
def test_the_first_panel_of_help_has_the_common_options(cli, command, flags):
    first_panel = cli(command, "--help")[1].split("─ Options")[1].split("╰")[0]
    assert set(flags.split()) <= set(first_panel.split())
    assert len(first_panel.splitlines()) <= 30
    assert "<bool>" not in first_panel


def test_the_help_of_the_program_shows_no_type_for_a_switch(cli):
    status, out, _ = cli("--help")
    assert status == 0
    assert "--version" in out
    assert "<bool>" not in out


@pytest.mark.parametrize("name", COMMANDS)
@settings(max_examples=15)
@given(st.data())
def test_values_are_converted_as_typer_would(name, data):
    command = COMMANDS[name]
    options = [option for option in command.params if option.opts[0].startswith("-")]
    arguments = ["a.csv", "b.csv", "c.csv"][: data.draw(st.integers(0, 3))]
    for option in data.draw(st.lists(st.sampled_from(options), max_size=3, unique=True)):
        arguments.append(data.draw(st.sampled_from(option.opts + option.secondary_opts)))
        if not option.is_flag:
            arguments.append(data.draw(st.sampled_from(["7", "-1", "2.0", "0.5", "1e3", "A,b", ""])))

    def outcome(parse):
        context = typer.Context(command)
        try:
            parse(command, context, list(arguments))
        except typer.TyperException as error:
            return error.format_message()
        return {name: repr(value) for name, value in context.params.items()}

    assert outcome(type(command).parse_args) == outcome(TyperCommand.parse_args)
