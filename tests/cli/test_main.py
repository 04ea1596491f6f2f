"""The entry point in a pipeline: exit statuses, closed pipes and signals."""

import gc
import os
import signal
import subprocess
import sys

import pytest
from numba.extending import is_jitted

import coreset
from coreset.optimize import distance, swaps
from coreset.optimize.precompile import precompile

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


INTERRUPTER = """
import runpy, signal, sys, time

class Finalised:
    def __del__(self):
        signal.raise_signal(signal.SIGINT)

def interrupt(event, arguments, module=sys.argv.pop(1), library=sys.argv.pop(1)):
    if event == "import" and arguments[0] == module:
        if library == "is finalising":
            Finalised()
            time.sleep(1)
            return
        try:
            signal.raise_signal(signal.SIGINT)
        except KeyboardInterrupt:
            if library == "passes it on":
                raise
            if library == "fails":
                raise ImportError from None

signal.signal(signal.SIGINT, signal.default_int_handler)
sys.addaudithook(interrupt)
runpy.run_module("coreset", run_name="__main__")
"""


@posix_only
@pytest.mark.parametrize(
    ("module", "library"),
    [
        ("dataclasses", "passes it on"),
        ("typer", "passes it on"),
        ("numpy", "fails"),
        ("numpy", "swallows it"),
        ("typer", "is finalising"),
    ],
)
def test_ctrl_c_during_an_import_gives_one_line(write, tmp_path, module, library):
    data = write("a,b\n1,2\n3,4\n")
    command = [sys.executable, "-c", INTERRUPTER, module, library, "select", data, "--size=1", "--encoder=pca"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (130, "coreset: Interrupted.\n")
    assert os.listdir(tmp_path) == [data.name]


def test_the_python_api_leaves_the_process_as_it_was():
    before = gc.get_freeze_count(), gc.get_threshold(), signal.getsignal(signal.SIGINT)
    coreset.select(coreset.example(200), 10, encoder="pca")
    assert (gc.get_freeze_count(), gc.get_threshold(), signal.getsignal(signal.SIGINT)) == before


def test_the_second_process_compiles_the_signatures_that_a_search_needs():
    coreset.select(coreset.example(200), 10, encoder="pca")
    kernels = [value for module in (swaps, distance) for value in vars(module).values() if is_jitted(value)]
    kernels = [kernel for kernel in kernels if kernel.stats.cache_path]  # Steps are compiled into their callers.
    needed = [list(kernel.signatures) for kernel in kernels]
    precompile()
    assert [kernel.signatures for kernel in kernels] == needed
