"""Living in a pipeline: statuses, signals and flags."""

import os
import signal
import subprocess
import sys

import pytest
import typer

from coreset.cli import build_app

COMMANDS = typer.main.get_command(build_app()).commands
posix_only = pytest.mark.skipif(os.name != "posix", reason="needs POSIX pipes and signals")


@pytest.mark.parametrize("command", COMMANDS)
def test_a_flag_that_takes_one_value_is_refused_two(cli, command):
    options = [option for option in COMMANDS[command].params if option.opts[0].startswith("-")]
    single = [option.opts for option in options if not option.multiple and not option.is_flag]
    assert single
    for flags in single:
        status, _, error = cli(command, "a.csv", f"{flags[0]}=1", flags[-1], "2")
        assert (status, error) == (2, f"coreset: {flags[0]} takes one value, and is given 2 times. Give it once.\n")


def test_a_flag_that_takes_many_values_may_be_repeated(cli, tmp_path):
    (tmp_path / "a.csv").write_text("a,b,c\n1,2,3\n4,5,9\n7,1,2\n")
    assert cli("inspect", "a.csv", "--ignore", "a", "--ignore", "b", "--json", "--json")[0] == 0


@pytest.mark.parametrize("fault", [ZeroDivisionError, EOFError])
def test_an_unexpected_exception_is_not_taken_for_drift(cli, monkeypatch, fault):
    def fail(*_, **__):
        raise fault

    monkeypatch.setattr("coreset.compare", fail)
    status, _, error = cli("compare", "p.csv", "q.csv", "--fail-on-drift")
    assert status == 2
    assert fault.__name__ in error


@posix_only
@pytest.mark.parametrize("arguments", [["--help"], ["--version"], ["cache", "--json"]], ids=str)
def test_a_closed_pipe_is_not_taken_for_drift(arguments):
    reader, writer = os.pipe()
    os.close(reader)
    done = subprocess.run([sys.executable, "-m", "coreset", *arguments], stdout=writer, stderr=subprocess.PIPE)
    os.close(writer)
    assert (done.returncode, done.stderr) == (141, b"")


WRITER = """
import signal, sys
from coreset import cli
from coreset.io.atomic import atomic_file

def write():
    with atomic_file(sys.argv[1]):
        signal.raise_signal(int(sys.argv[2]))

signal.signal(int(sys.argv[2]), signal.Handlers[sys.argv[3]])
cli.run = write
cli.main()
"""


@posix_only
@pytest.mark.parametrize("name", ["SIGTERM", "SIGHUP"])
def test_a_signal_leaves_no_half_written_file(tmp_path, name):
    number = signal.Signals[name].value
    done = subprocess.run([sys.executable, "-c", WRITER, tmp_path / "out.csv", str(number), "SIG_DFL"])
    assert (done.returncode, os.listdir(tmp_path)) == (128 + number, [])


@posix_only
def test_a_run_under_nohup_outlives_its_terminal(tmp_path):
    done = subprocess.run([sys.executable, "-c", WRITER, tmp_path / "out.csv", str(signal.SIGHUP.value), "SIG_IGN"])
    assert (done.returncode, os.listdir(tmp_path)) == (0, ["out.csv"])
