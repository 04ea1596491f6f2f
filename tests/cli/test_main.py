"""The entry point in a pipeline: exit statuses, closed pipes and signals."""

import os
import signal
import subprocess
import sys

import pytest

posix_only = pytest.mark.skipif(os.name != "posix", reason="needs POSIX pipes and signals")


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
